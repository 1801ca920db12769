/* Scan: a loop over the slices of some tensors. */
#include "frontend/ops/common/iteration.h"
#include "frontend/ops/common/pieces.h"

/* A tensor that a Scan walks along or builds up. */
struct track {
    struct value *value;
    int axis;
    bool backwards;
};

struct scan {
    const Onnx__GraphProto *graph;
    struct value_list states;
    int input_count;
    struct track *inputs;
    expr length;
};

static expr step_index(struct graph *g, const struct track *track, expr step, expr length)
{
    return track->backwards ? expr_sub(g, expr_offset(g, length, -1), step) : step;
}

static void build_scan_iteration(struct op *op, void *context, struct iteration *iteration)
{
    struct graph *g = op->g;
    const struct scan *scan = context;
    struct datum **arguments = arena_array(g->arena, scan->graph->n_input, sizeof *arguments);
    for (int i = 0; i < scan->states.count; i++)
        arguments[i] = tensor_datum(g->arena, iteration->carried.items[i]);
    for (int i = 0; i < scan->input_count; i++) {
        const struct track *input = &scan->inputs[i];
        const expr index = step_index(g, input, iteration->counter, scan->length);
        arguments[scan->states.count + i] =
            tensor_datum(g->arena, take_slice(op, input->value, input->axis, index));
    }
    struct datum **results = call_body(op, scan->graph, arguments);
    for (int i = 0; i < op->output_count; i++) {
        struct value_list *list = i < scan->states.count ? &iteration->next : &iteration->stacked;
        list_push(g->arena, list, datum_tensor(op, results[i], "an output of the body"));
    }
}

static int64_t list_entry(struct op *op, const char *name, int i, int count)
{
    return attr_ints(op, name).count > 0 ? attr_counted(op, name, count).items[i] : 0;
}

/* The states and the scanned inputs begin at input `first`, and have `skipped` dimensions in front
 * of those that the attributes count. */
static struct scan read_scan(struct op *op, int first, int skipped)
{
    const int count = op->input_count - first;
    struct scan scan = {.graph = attr_graph(op, "body", count, op->output_count),
                        .input_count = (int)attr_size(op, "num_scan_inputs", 1, 0)};
    if (scan.input_count > count || count - scan.input_count > op->output_count)
        op_refuse(op, "attribute 'num_scan_inputs' does not fit its inputs and outputs");
    for (int i = first; i < op->input_count - scan.input_count; i++)
        list_push(op->g->arena, &scan.states, op_expect_rank(op, i, skipped, MAX_RANK));
    scan.inputs = arena_array(op->g->arena, (size_t)scan.input_count, sizeof *scan.inputs);
    const char *directions = op->opset < 9 ? "directions" : "scan_input_directions";
    for (int i = 0; i < scan.input_count; i++) {
        struct value *x = op_input(op, first + scan.states.count + i);
        const int64_t listed = list_entry(op, "scan_input_axes", i, scan.input_count);
        const int axis = op_axis(op, listed, x->shape.rank - skipped);
        const expr dim = x->shape.dims[skipped + axis];
        scan.inputs[i] = (struct track){x, axis, list_entry(op, directions, i, scan.input_count)};
        scan.length = i == 0 ? dim : op_require_equal(op, scan.length, dim, "the scanned lengths");
    }
    return scan;
}

/* Moves a stack's first dimension to the track's axis. */
static struct value *arrange_stack(struct op *op, const struct track *track)
{
    const struct shape *stack = &track->value->shape;
    if (track->axis == 0 && !track->backwards)
        return track->value;
    struct shape shape = *stack;
    for (int d = 0; d <= track->axis; d++)
        shape.dims[d] = stack->dims[d < track->axis ? d + 1 : 0];
    const struct nest map = map_begin(op, &shape);
    struct nest source = map;
    source.at[0] = step_index(op->g, track, map.at[track->axis], stack->dims[0]);
    for (int d = 0; d < track->axis; d++)
        source.at[d + 1] = map.at[d];
    return nest_store(op->g, &map, expr_load(op->g, track->value, source.at));
}

static struct value *give_all(struct op *op, struct value_list results)
{
    for (int i = 0; i < results.count; i++)
        op_set_output(op, i, results.items[i]);
    return NULL;
}

static struct value *lower_scan(struct graph *g, struct op *op)
{
    (void)g;
    struct scan scan = read_scan(op, 0, 0);
    const struct value_list results =
        build_loop(op, scan.length, scan.states, build_scan_iteration, &scan);
    const int count = results.count - scan.states.count;
    attr_ignore(op, "scan_output_axes");
    attr_ignore(op, "scan_output_directions");
    for (int i = 0; i < count; i++) {
        struct value **stack = &results.items[scan.states.count + i];
        const struct track track = {
            *stack, op_axis(op, list_entry(op, "scan_output_axes", i, count), (*stack)->shape.rank),
            list_entry(op, "scan_output_directions", i, count)};
        *stack = arrange_stack(op, &track);
    }
    return give_all(op, results);
}

/* At opset 8 everything has a batch dimension, and each of its entries a length of its own. */
static void build_batch_entry(struct op *op, void *context, struct iteration *iteration)
{
    struct graph *g = op->g;
    const struct scan *batch = context;
    struct scan entry = *batch;
    entry.states = (struct value_list){0};
    entry.inputs = arena_copy(g->arena, batch->inputs, batch->input_count * sizeof *batch->inputs);
    for (int i = 0; i < batch->states.count; i++)
        list_push(g->arena, &entry.states,
                  take_slice(op, batch->states.items[i], 0, iteration->counter));
    for (int i = 0; i < entry.input_count; i++)
        entry.inputs[i].value = take_slice(op, entry.inputs[i].value, 0, iteration->counter);
    if (op_operand_given(op, 0)) {
        struct value *length = take_slice(op, op_input(op, 0), 0, iteration->counter);
        entry.length = expr_cast(g, TYPE_INDEX, fetch_elements(op, length, 1).items[0]);
        op_require(op, expr_within(g, entry.length, expr_offset(g, batch->length, 1)),
                   "a sequence's length is out of range");
    }
    iteration->stacked = build_loop(op, entry.length, entry.states, build_scan_iteration, &entry);
    for (int i = entry.states.count; i < iteration->stacked.count; i++)
        iteration->stacked.items[i] =
            pad_with_zeros(op, iteration->stacked.items[i], 0, batch->length);
}

static struct value *lower_batched_scan(struct graph *g, struct op *op)
{
    (void)g;
    struct scan scan = read_scan(op, 1, 1);
    const expr batch = op_input(op, 1)->shape.dims[0];
    for (int i = 2; i < op->input_count; i++)
        op_require_equal(op, batch, op_input(op, i)->shape.dims[0], "the batch sizes");
    if (op_operand_given(op, 0))
        op_input_shaped(op, 0, SIGNED, &(struct shape){1, {batch}});
    return give_all(op, build_loop(op, batch, (struct value_list){0}, build_batch_entry, &scan));
}

const struct op_row scan_ops[] = {
    {"Scan", 8, 2, VARIADIC, ANY_DATUM, lower_batched_scan, 0},
    {"Scan", 9, 1, VARIADIC, ANY_TYPE, lower_scan, 0},
    {0},
};
