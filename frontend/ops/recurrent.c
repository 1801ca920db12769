/* RNN, GRU and LSTM.
 *
 * One contraction projects the inputs of all steps. A counted loop then carries the states, as
 * [direction, batch, hidden], so that both directions advance in the same launches. */
#include "frontend/ops/activation.h"
#include "frontend/ops/common/iteration.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"

enum cell {
    CELL_RNN,
    CELL_GRU,
    CELL_LSTM
};

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_STATES,
    INPUT_PEEPHOLES = 7,
    INPUT_W_SCALE, /* each scale has its zero point after it */
    INPUT_R_SCALE = 10
};

enum direction {
    FORWARD,
    REVERSE,
    BIDIRECTIONAL
};

/* Gates, in the order of the weights. */
enum {
    GRU_UPDATE,
    GRU_RESET,
    GRU_CANDIDATE
};

enum {
    LSTM_INPUT,
    LSTM_OUTPUT,
    LSTM_FORGET,
    LSTM_CANDIDATE
};

enum {
    MAX_ACTIVATIONS = 3,
    /* Up to this batch size, a step is one launch, in which each entry reads the weights anew.
     * Beyond it, a contraction that shares them is worth a second launch. */
    LARGEST_FUSED_BATCH = 4
};

static const struct cell_kind {
    int gate_count;
    int state_count;
    int activation_count;
    const char *defaults[MAX_ACTIVATIONS];
} cells[] = {
    [CELL_RNN] = {1, 1, 1, {"Tanh"}},
    [CELL_GRU] = {3, 1, 2, {"Sigmoid", "Tanh"}},
    [CELL_LSTM] = {4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

struct network {
    struct op *op;
    const struct cell_kind *cell;
    enum direction direction;
    bool batch_first;
    bool resets_after; /* GRU's linear_before_reset */
    bool rounds_state; /* to 8 bits, where the weights multiply it */
    struct activation activations[2][MAX_ACTIVATIONS];
    expr steps;
    expr batch;
    expr directions;
    expr hidden;
    struct shape state_shape;
    struct value *lengths;   /* NULL if all sequences are whole */
    struct value *projected; /* [time, batch, direction, gate * hidden] */
};

/* A node that works on one element of the states, at one step. */
struct unit {
    const struct network *net;
    struct nest nest;
    expr step;
    struct value *source;   /* what the recurrent weights multiply */
    int first_gate;         /* of those that this node uses */
    struct value *products; /* the finished sums, or NULL if this node accumulates them... */
    expr inner;             /* ...over this axis */
};

/* The alphas and betas go, in order, to the activations that take them. */
static void read_activations(struct op *op, struct network *net)
{
    const struct name_list names = attr_strings(op, "activations");
    struct floats lists[] = {attr_floats(op, "activation_alpha"),
                             attr_floats(op, "activation_beta")};
    const int each = net->cell->activation_count;
    const int needed = net->direction == BIDIRECTIONAL ? 2 * each : each;
    /* RNN's documented default lists two, whatever the direction. */
    if (names.count != 0 && names.count != needed && !(each == 1 && names.count == 2))
        op_refuse(op, "it lists %d activations, but needs %d", names.count, needed);
    for (int i = 0; i < needed; i++) {
        const char *name = names.count > 0 ? names.items[i] : net->cell->defaults[i % each];
        net->activations[i / each][i % each] = find_activation(op, name, lists);
    }
}

static expr activate(const struct unit *unit, int which, expr x)
{
    const struct network *net = unit->net;
    struct graph *g = net->op->g;
    const expr first = apply_activation(g, &net->activations[0][which], x);
    if (net->direction != BIDIRECTIONAL)
        return first;
    const expr second = apply_activation(g, &net->activations[1][which], x);
    return expr_select(g, equals(g, unit->nest.at[0], 0), first, second);
}

static expr clip_and_activate(const struct unit *unit, int which, expr x)
{
    struct op *op = unit->net->op;
    if (attr_present(op, "clip")) {
        const float limit = attr_float(op, "clip", 0);
        x = clamp(op->g, x, number_like(op->g, x, -limit), number_like(op->g, x, limit));
    }
    return activate(unit, which, x);
}

static expr sequence_length(const struct network *net, expr entry)
{
    return net->lengths ? load_place(net->op->g, net->lengths, &entry) : net->steps;
}

/* The time that a step reads, and equally the step that reads a time. */
static expr mirror(const struct network *net, expr direction, expr entry, expr x)
{
    struct graph *g = net->op->g;
    const expr is_forward = net->direction == BIDIRECTIONAL
                                ? equals(g, direction, 0)
                                : expr_bool(g, net->direction == FORWARD);
    const expr last = expr_offset(g, sequence_length(net, entry), -1);
    return expr_select(g, is_forward, x, expr_max(g, expr_sub(g, last, x), expr_index(g, 0)));
}

static expr gate_rows(const struct network *net, int count)
{
    return expr_scale(net->op->g, net->hidden, count);
}

static expr load_bias(const struct network *net, bool recurrent, expr direction, expr row)
{
    struct graph *g = net->op->g;
    const expr first = gate_rows(net, recurrent ? net->cell->gate_count : 0);
    return load_wide(g, op_input(net->op, INPUT_BIAS),
                     (expr[]){direction, expr_add(g, first, row)});
}

/* Both biases, but for the one that a GRU may have to scale by its reset gate. */
static struct value *join_biases(const struct network *net)
{
    struct graph *g = net->op->g;
    const struct shape shape = {2, {net->directions, gate_rows(net, net->cell->gate_count)}};
    const struct nest map = map_begin(net->op, &shape);
    expr recurrent = load_bias(net, true, map.at[0], map.at[1]);
    if (net->resets_after)
        recurrent =
            zero_unless(g, expr_less(g, map.at[1], gate_rows(net, GRU_CANDIDATE)), recurrent);
    return nest_store(g, &map, expr_add(g, load_bias(net, false, map.at[0], map.at[1]), recurrent));
}

static struct value *project_inputs(const struct network *net)
{
    struct op *op = net->op;
    struct graph *g = op->g;
    struct value *x = op_input(op, INPUT_X);
    struct value *bias = op_has_input(op, INPUT_BIAS) ? join_biases(net) : NULL;
    const struct shape shape = {
        4, {net->steps, net->batch, net->directions, gate_rows(net, net->cell->gate_count)}};
    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr *at = nest.at;
    const expr k = node_add_inner(g, nest.node, x->shape.dims[2]);
    const expr term = load_wide(g, x, (expr[]){at[net->batch_first], at[!net->batch_first], k});
    const expr weight = load_wide(g, op_input(op, INPUT_W), (expr[]){at[2], at[3], k});
    const expr sum = node_contract(g, nest.node, term, weight);
    return nest_store(g, &nest, bias ? expr_add(g, sum, expr_load(g, bias, at + 2)) : sum);
}

static expr load_weight(const struct network *net, expr direction, expr row, expr k)
{
    return load_wide(net->op->g, op_input(net->op, INPUT_R), (expr[]){direction, row, k});
}

static struct value *multiply_gates(const struct unit *unit, int gate_count)
{
    const struct network *net = unit->net;
    struct graph *g = net->op->g;
    struct shape shape = net->state_shape;
    shape.dims[2] = gate_rows(net, gate_count);
    const struct nest nest = nest_begin(net->op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, net->hidden);
    const expr term = expr_load(g, unit->source, (expr[]){nest.at[0], nest.at[1], k});
    const expr row = expr_add(g, gate_rows(net, unit->first_gate), nest.at[2]);
    return nest_store(g, &nest,
                      node_contract(g, nest.node, term, load_weight(net, nest.at[0], row, k)));
}

static struct unit unit_begin(const struct network *net, expr step, struct value *source,
                              int first_gate, int gate_count)
{
    struct graph *g = net->op->g;
    struct unit unit = {.net = net, .step = step, .source = source, .first_gate = first_gate};
    if (typical_size(g, net->batch) > LARGEST_FUSED_BATCH)
        unit.products = multiply_gates(&unit, gate_count);
    unit.nest = nest_begin(net->op, unit.products ? NODE_MAP : NODE_REDUCE, &net->state_shape);
    if (!unit.products)
        unit.inner = node_add_inner(g, unit.nest.node, net->hidden);
    return unit;
}

static expr unit_row(const struct unit *unit, int gate)
{
    return expr_add(unit->net->op->g, gate_rows(unit->net, gate), unit->nest.at[2]);
}

static expr recurrent_part(const struct unit *unit, int gate)
{
    struct graph *g = unit->net->op->g;
    const expr *at = unit->nest.at;
    if (unit->products)
        return expr_load(g, unit->products,
                         (expr[]){at[0], at[1], unit_row(unit, gate - unit->first_gate)});
    const expr term = expr_load(g, unit->source, (expr[]){at[0], at[1], unit->inner});
    const expr weight = load_weight(unit->net, at[0], unit_row(unit, gate), unit->inner);
    return node_accumulate(g, unit->nest.node, OP_ADD, expr_mul(g, term, weight));
}

static expr input_part(const struct unit *unit, int gate)
{
    const expr *at = unit->nest.at;
    const expr time = mirror(unit->net, at[0], at[1], unit->step);
    return expr_load(unit->net->op->g, unit->net->projected,
                     (expr[]){time, at[1], at[0], unit_row(unit, gate)});
}

static expr gate_sum(const struct unit *unit, int gate)
{
    return expr_add(unit->net->op->g, input_part(unit, gate), recurrent_part(unit, gate));
}

/* A sequence that has ended keeps its states. */
static void store_state(const struct unit *unit, struct iteration *iteration, expr x)
{
    const struct network *net = unit->net;
    struct graph *g = net->op->g;
    if (net->lengths) {
        struct value *old = iteration->carried.items[iteration->next.count];
        const expr running = expr_less(g, unit->step, sequence_length(net, unit->nest.at[1]));
        x = expr_select(g, running, x, expr_load(g, old, unit->nest.at));
    }
    list_push(g->arena, &iteration->next, nest_store(g, &unit->nest, x));
}

static void step_rnn(const struct network *net, struct iteration *iteration)
{
    const struct unit unit = unit_begin(net, iteration->counter, iteration->carried.items[0], 0, 1);
    store_state(&unit, iteration, clip_and_activate(&unit, 0, gate_sum(&unit, 0)));
}

static expr complement(struct graph *g, expr x)
{
    return expr_sub(g, number_like(g, x, 1), x);
}

static void step_gru(const struct network *net, struct iteration *iteration)
{
    struct graph *g = net->op->g;
    struct value *state = iteration->carried.items[0];
    struct unit unit = unit_begin(net, iteration->counter, state, 0, net->resets_after ? 3 : 2);
    expr update = clip_and_activate(&unit, 0, gate_sum(&unit, GRU_UPDATE));
    const expr reset = clip_and_activate(&unit, 0, gate_sum(&unit, GRU_RESET));
    expr sum = NULL;
    if (net->resets_after) {
        sum = recurrent_part(&unit, GRU_CANDIDATE);
        if (op_has_input(net->op, INPUT_BIAS))
            sum = expr_add(g, sum,
                           load_bias(net, true, unit.nest.at[0], unit_row(&unit, GRU_CANDIDATE)));
        sum = expr_add(g, input_part(&unit, GRU_CANDIDATE), expr_mul(g, reset, sum));
    } else {
        struct value *updates = nest_store(g, &unit.nest, update);
        struct value *kept =
            nest_store(g, &unit.nest, expr_mul(g, reset, expr_load(g, state, unit.nest.at)));
        unit = unit_begin(net, iteration->counter, kept, GRU_CANDIDATE, 1);
        update = expr_load(g, updates, unit.nest.at);
        sum = gate_sum(&unit, GRU_CANDIDATE);
    }
    const expr fresh = expr_mul(g, complement(g, update), clip_and_activate(&unit, 1, sum));
    const expr old = expr_mul(g, update, expr_load(g, state, unit.nest.at));
    store_state(&unit, iteration, expr_add(g, fresh, old));
}

static expr lstm_gate(const struct unit *unit, int gate, expr cell)
{
    struct op *op = unit->net->op;
    expr sum = gate_sum(unit, gate);
    if (op_has_input(op, INPUT_PEEPHOLES)) {
        const expr at[] = {unit->nest.at[0], unit_row(unit, gate)};
        const expr weight = load_wide(op->g, op_input(op, INPUT_PEEPHOLES), at);
        sum = expr_add(op->g, sum, expr_mul(op->g, weight, cell));
    }
    return clip_and_activate(unit, 0, sum);
}

static void step_lstm(const struct network *net, struct iteration *iteration)
{
    struct graph *g = net->op->g;
    struct value *state = iteration->carried.items[0];
    if (net->rounds_state)
        state = round_to_bytes(net->op, state, axes_between(1, 3));
    const struct unit unit = unit_begin(net, iteration->counter, state, 0, 4);
    const expr old = expr_load(g, iteration->carried.items[1], unit.nest.at);
    const expr input = lstm_gate(&unit, LSTM_INPUT, old);
    const expr forget = attr_flag(net->op, "input_forget", false)
                            ? complement(g, input)
                            : lstm_gate(&unit, LSTM_FORGET, old);
    const expr candidate = clip_and_activate(&unit, 1, gate_sum(&unit, LSTM_CANDIDATE));
    const expr cell = expr_add(g, expr_mul(g, forget, old), expr_mul(g, input, candidate));
    const expr output = lstm_gate(&unit, LSTM_OUTPUT, cell);
    store_state(&unit, iteration, expr_mul(g, output, activate(&unit, 2, cell)));
    store_state(&unit, iteration, cell);
}

static void build_step(struct op *op, void *context, struct iteration *iteration)
{
    static void (*const steps[])(const struct network *net, struct iteration *iteration) = {
        [CELL_RNN] = step_rnn, [CELL_GRU] = step_gru, [CELL_LSTM] = step_lstm};
    steps[op->variant](context, iteration);
    if (op_wants_output(op, 0))
        list_push(op->g->arena, &iteration->stacked, iteration->next.items[0]);
}

/* The shape of a state as the model has it. */
static struct shape outer_state_shape(const struct network *net)
{
    const expr *dims = net->state_shape.dims;
    return (struct shape){3, {dims[net->batch_first], dims[!net->batch_first], dims[2]}};
}

static expr load_state(const struct network *net, struct value *state, const expr *at)
{
    return load_wide(net->op->g, state,
                     (expr[]){at[net->batch_first], at[!net->batch_first], at[2]});
}

static struct value *initial_state(const struct network *net, int i)
{
    struct op *op = net->op;
    const enum dtype type = op_input(op, INPUT_X)->type;
    const struct shape shape = outer_state_shape(net);
    struct value *given = op_has_input(op, i) ? op_input_shaped(op, i, 1U << type, &shape) : NULL;
    const struct nest map = map_begin(op, &net->state_shape);
    return nest_store(op->g, &map,
                      given ? load_state(net, given, map.at)
                            : expr_number(op->g, dtype_for_arithmetic(type), 0));
}

static struct value *give_if(struct op *op, const struct nest *map, expr valid, expr x)
{
    return nest_store_as(op->g, map, op_input(op, INPUT_X)->type, zero_unless(op->g, valid, x));
}

/* As in ONNX Runtime, an empty sequence ends in zeros and not in its initial state. */
static struct value *final_state(const struct network *net, struct value *state)
{
    const struct shape shape = outer_state_shape(net);
    const struct nest map = map_begin(net->op, &shape);
    const expr length = sequence_length(net, map.at[!net->batch_first]);
    return give_if(net->op, &map, at_least(net->op->g, length, 1), load_state(net, state, map.at));
}

static struct value *all_outputs(const struct network *net, struct value *stack)
{
    struct graph *g = net->op->g;
    const int time_axis = net->batch_first ? 1 : 0;
    const int entry_axis = net->batch_first ? 0 : 2;
    struct shape shape = {4, {[3] = net->hidden}};
    shape.dims[time_axis] = net->steps;
    shape.dims[time_axis + 1] = net->directions;
    shape.dims[entry_axis] = net->batch;
    const struct nest map = map_begin(net->op, &shape);
    const expr time = map.at[time_axis];
    const expr direction = map.at[time_axis + 1];
    const expr entry = map.at[entry_axis];
    const expr at[] = {mirror(net, direction, entry, time), direction, entry, map.at[3]};
    return give_if(net->op, &map, expr_less(g, time, sequence_length(net, entry)),
                   expr_load(g, stack, at));
}

static void check_weights(const struct network *net)
{
    struct op *op = net->op;
    const expr features = op_input(op, INPUT_X)->shape.dims[2];
    const unsigned type = 1U << op_input(op, INPUT_X)->type;
    const expr rows = gate_rows(net, net->cell->gate_count);
    const struct shape biases = {2, {net->directions, gate_rows(net, 2 * net->cell->gate_count)}};
    op_input_shaped(op, INPUT_W, type, &(struct shape){3, {net->directions, rows, features}});
    op_input_shaped(op, INPUT_R, type, &(struct shape){3, {net->directions, rows, net->hidden}});
    if (op_has_input(op, INPUT_BIAS))
        op_input_shaped(op, INPUT_BIAS, type, &biases);
    if (op_has_input(op, INPUT_PEEPHOLES))
        op_input_shaped(op, INPUT_PEEPHOLES, type,
                        &(struct shape){2, {net->directions, gate_rows(net, 3)}});
}

/* Checked once, ahead of the loop. */
static struct value *checked_lengths(const struct network *net)
{
    struct op *op = net->op;
    const struct shape shape = {1, {net->batch}};
    struct value *given = op_input_shaped(op, INPUT_LENGTHS, SIGNED, &shape);
    const struct nest map = map_begin(op, &shape);
    const expr length =
        op_checked_index(op, expr_load(op->g, given, map.at), expr_offset(op->g, net->steps, 1),
                         "a sequence's length is out of range");
    return nest_store_as(op->g, &map, TYPE_I32, length);
}

static struct network read_network(struct op *op)
{
    struct graph *g = op->g;
    struct network net = {.op = op, .cell = &cells[op->variant]};
    const struct value *x = op_expect_rank(op, INPUT_X, 3, 3);
    const struct value *r = op_expect_rank(op, INPUT_R, 3, 3);
    /* Before opset 7, this said whether the first output was there. */
    attr_ignore(op, "output_sequence");
    net.direction = attr_choice(op, "direction", "forward|reverse|bidirectional");
    net.batch_first = attr_flag(op, "layout", false);
    net.resets_after = op->variant == CELL_GRU && attr_int(op, "linear_before_reset", 0) != 0;
    net.steps = x->shape.dims[net.batch_first];
    net.batch = x->shape.dims[!net.batch_first];
    net.hidden = attr_present(op, "hidden_size") ? attr_count(op, "hidden_size") : r->shape.dims[2];
    net.directions = expr_index(g, net.direction == BIDIRECTIONAL ? 2 : 1);
    net.state_shape = (struct shape){3, {net.directions, net.batch, net.hidden}};
    read_activations(op, &net);
    check_weights(&net);
    if (op_has_input(op, INPUT_LENGTHS))
        net.lengths = checked_lengths(&net);
    return net;
}

static struct value *unfold(struct op *op, struct network net)
{
    struct graph *g = op->g;
    struct value_list states = {0};
    for (int i = 0; i < net.cell->state_count; i++)
        list_push(g->arena, &states, initial_state(&net, INPUT_STATES + i));
    net.projected = project_inputs(&net);
    const struct value_list results = build_loop(op, net.steps, states, build_step, &net);
    for (int i = 0; i < states.count; i++)
        op_set_output(op, 1 + i, final_state(&net, results.items[i]));
    return op_wants_output(op, 0) ? all_outputs(&net, results.items[states.count]) : NULL;
}

static struct value *lower_recurrent(struct graph *g, struct op *op)
{
    (void)g;
    return unfold(op, read_network(op));
}

/* A scale or zero point is given for each direction, or for each direction and row. */
static struct value *by_row(struct op *op, struct value *x)
{
    if (x->shape.rank != 1 && x->shape.rank != 2)
        op_refuse(op, "its scales and zero points must have rank 1 or 2");
    while (x->shape.rank < 3)
        x = add_dimension(op, x, x->shape.rank);
    return x;
}

/* They are stored as [direction, k, row]. */
static struct value *dequantise_weights(struct op *op, int input, int scale)
{
    static const int rows_first[] = {0, 2, 1};
    op_expect_rank(op, input, 3, 3);
    const struct quantised given = op_quantised(op, input, scale, scale + 1);
    const struct quantised weights = {transpose_value(op, given.stored, rows_first),
                                      by_row(op, given.scale),
                                      given.zero ? by_row(op, given.zero) : NULL};
    return dequantise(op, &weights);
}

static struct value *lower_quantised_lstm(struct graph *g, struct op *op)
{
    (void)g;
    op->inputs[INPUT_X] = round_to_bytes(op, op_expect_rank(op, INPUT_X, 3, 3), axes_between(0, 3));
    op->inputs[INPUT_W] = dequantise_weights(op, INPUT_W, INPUT_W_SCALE);
    op->inputs[INPUT_R] = dequantise_weights(op, INPUT_R, INPUT_R_SCALE);
    struct network net = read_network(op);
    net.rounds_state = true;
    return unfold(op, net);
}

const struct op_row recurrent_ops[] = {
    {"GRU", 3, 3, 6, FLOATS, lower_recurrent, CELL_GRU},
    {"LSTM", 1, 3, 8, FLOATS, lower_recurrent, CELL_LSTM},
    {"RNN", 1, 3, 6, FLOATS, lower_recurrent, CELL_RNN},
    {"com.microsoft.DynamicQuantizeLSTM", 1, 3, 12, 1 << TYPE_F32, lower_quantised_lstm, CELL_LSTM},
    {0},
};
