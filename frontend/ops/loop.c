/* Loop. */
#include "frontend/ops/common/guards.h"
#include "frontend/ops/common/iteration.h"
#include "frontend/ops/common/open_sequence.h"
#include "frontend/ops/common/pieces.h"

#include <string.h>

/* The inputs of a Loop, and those of its body, that come before the carried ones. */
enum {
    LOOP_TRIPS,
    LOOP_CONDITION,
    LOOP_CARRIED
};

struct loop_body {
    const Onnx__GraphProto *graph;
    int carried_count;
    /* If each sequence that it carries only gains one tensor: the body, with those for outputs. */
    const Onnx__GraphProto *appending;
    const char *deciding_input; /* that kept it from being unrolled, or NULL */
};

/* A body may declare its counter and condition as vectors of one element. */
static struct datum *scalar_argument(struct op *op, const Onnx__ValueInfoProto *input, expr x)
{
    const Onnx__TypeProto *type = input->type;
    const bool is_vector = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE &&
                           type->tensor_type->shape && type->tensor_type->shape->n_dim == 1;
    return tensor_datum(op->g->arena, scalar_value(op, x, is_vector));
}

static struct datum **loop_arguments(struct op *op, const Onnx__GraphProto *graph, expr counter)
{
    struct graph *g = op->g;
    struct datum **arguments = arena_array(g->arena, graph->n_input, sizeof *arguments);
    arguments[LOOP_TRIPS] =
        scalar_argument(op, graph->input[LOOP_TRIPS], expr_cast(g, TYPE_I64, counter));
    arguments[LOOP_CONDITION] =
        scalar_argument(op, graph->input[LOOP_CONDITION], expr_bool(g, true));
    return arguments;
}

static bool carries_tensor(const struct op *op, int i)
{
    return op_has_input(op, LOOP_CARRIED + i);
}

static void build_loop_iteration(struct op *op, void *context, struct iteration *iteration)
{
    struct arena *arena = op->g->arena;
    const struct loop_body *body = context;
    struct datum **arguments = loop_arguments(op, body->graph, iteration->counter);
    for (int i = 0, n = 0; i < body->carried_count; i++)
        arguments[LOOP_CARRIED + i] = carries_tensor(op, i)
                                          ? tensor_datum(arena, iteration->carried.items[n++])
                                          : empty_datum(arena, DATUM_GROWING);
    struct datum **results = call_body(op, body->appending, arguments);
    iteration->again = fetch_condition(op, datum_tensor(op, results[0], "the body's condition"));
    for (int i = 0; i < op->output_count; i++) {
        struct value_list *list = &iteration->stacked;
        if (i < body->carried_count)
            list = carries_tensor(op, i) ? &iteration->next : &iteration->gathered;
        list_push(arena, list, datum_tensor(op, results[1 + i], "an output of the body"));
    }
}

/* The name of the tensor that the body appends to carried value `i`, or NULL. */
static char *find_appended(const Onnx__GraphProto *graph, int i)
{
    const char *before = text_or_empty(graph->input[LOOP_CARRIED + i]->name);
    const char *after = text_or_empty(graph->output[1 + i]->name);
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__NodeProto *node = graph->node[n];
        if (strcmp(text_or_empty(node->op_type), "SequenceInsert") == 0 &&
            !*plain_domain(node->domain) && node->n_input == 2 && node->n_output == 1 &&
            strcmp(node->input[0], before) == 0 && strcmp(node->output[0], after) == 0)
            return node->input[1];
    }
    return NULL;
}

static const Onnx__GraphProto *give_appended(struct op *op, const struct loop_body *body)
{
    struct arena *arena = op->g->arena;
    Onnx__GraphProto *graph = arena_copy(arena, body->graph, sizeof *graph);
    graph->output = arena_copy(arena, graph->output, graph->n_output * sizeof *graph->output);
    for (int i = 0; i < body->carried_count; i++) {
        if (carries_tensor(op, i))
            continue;
        char *name = find_appended(body->graph, i);
        if (op_operand(op, LOOP_CARRIED + i)->kind != DATUM_SEQUENCE || !name)
            return NULL;
        graph->output[1 + i] =
            arena_copy(arena, &(Onnx__ValueInfoProto){.name = name}, sizeof **graph->output);
    }
    return graph;
}

/* A loop that can do without unrolling gives that up; another is refused. */
static bool can_unroll_by(struct op *op, struct loop_body *body, expr x, const struct value *source,
                          const char *what)
{
    if (expr_is_const(x))
        return true;
    if (!body->appending)
        op_refuse_unknown(
            op, source,
            arena_printf(op->g->arena,
                         "the %s of a loop that does more to a sequence or an optional than append",
                         what));
    body->deciding_input = source ? find_deciding_input(op->g, source) : NULL;
    return false;
}

static expr read_start(struct op *op)
{
    return op_operand_given(op, LOOP_CONDITION) ? fetch_condition(op, op_input(op, LOOP_CONDITION))
                                                : expr_bool(op->g, true);
}

static expr read_trips(struct op *op)
{
    struct graph *g = op->g;
    const expr most =
        op_operand_given(op, LOOP_TRIPS) ? op_index(op, LOOP_TRIPS) : expr_index(g, MAX_ELEMENTS);
    return expr_select(g, read_start(op), most, expr_index(g, 0));
}

static struct value *stack_values(struct op *op, struct value_list rows)
{
    if (rows.count == 0)
        op_refuse(op, "it never runs, so the shapes of the outputs that it stacks are unknown");
    for (int n = 0; n < rows.count; n++) {
        rows.items[n] = add_dimension(op, rows.items[n], 0);
        if (rows.items[n]->shape.rank != rows.items[0]->shape.rank ||
            rows.items[n]->type != rows.items[0]->type)
            op_refuse(op, "an output that it stacks changes its rank or type between iterations");
    }
    return concat_values(op, rows.items, rows.count, 0);
}

/* A sequence's length may change with each iteration, so each is lowered apart. False if their
 * number turns out to be open; what was built by then is unused. */
static bool unroll(struct op *op, struct loop_body *body, expr trips)
{
    struct graph *g = op->g;
    struct value_list *rows = arena_array(g->arena, (size_t)op->output_count, sizeof *rows);
    for (int i = 0; i < body->carried_count; i++)
        op_set_result(op, i, op_operand(op, LOOP_CARRIED + i));
    const int decider = expr_is_const(read_start(op)) ? LOOP_TRIPS : LOOP_CONDITION;
    if (!can_unroll_by(op, body, trips, op->inputs[decider], "trip count"))
        return false;
    for (int64_t n = 0; n < trips->constant.i; n++) {
        if (n == MAX_SEQUENCE_LENGTH)
            op_refuse(op, "a loop that carries a sequence or an optional may run at most %d times",
                      MAX_SEQUENCE_LENGTH);
        struct datum **arguments = loop_arguments(op, body->graph, expr_index(g, n));
        for (int i = 0; i < body->carried_count; i++)
            arguments[LOOP_CARRIED + i] = op->results[i];
        struct datum **results = call_body(op, body->graph, arguments);
        for (int i = 0; i < body->carried_count; i++)
            op_set_result(op, i, results[1 + i]);
        for (int i = body->carried_count; i < op->output_count; i++)
            list_push(g->arena, &rows[i], datum_tensor(op, results[1 + i], "a stacked output"));
        if (n + 1 == trips->constant.i)
            break;
        struct value *condition = datum_tensor(op, results[0], "the condition");
        const expr again = fetch_condition(op, condition);
        if (!can_unroll_by(op, body, again, condition, "condition"))
            return false;
        if (expr_is(again, 0))
            break;
    }
    for (int i = body->carried_count; i < op->output_count; i++)
        if (op_wants_output(op, i))
            op_set_output(op, i, stack_values(op, rows[i]));
    return true;
}

static void give_loop_results(struct op *op, const struct loop_body *body,
                              struct loop_results results)
{
    for (int i = 0; i < op->output_count; i++) {
        if (i >= body->carried_count || carries_tensor(op, i)) {
            op_set_result(op, i, tensor_datum(op->g->arena, *results.tensors.items++));
        } else {
            const struct value_list first = op_sequence(op, LOOP_CARRIED + i);
            struct datum *sequence = prepend_tensors(op, first, *results.gathered++);
            sequence->input_to_bind = body->deciding_input;
            op_set_result(op, i, sequence);
        }
    }
}

static struct value *lower_loop(struct graph *g, struct op *op)
{
    const int input_count = op->input_count < LOOP_CARRIED ? LOOP_CARRIED : op->input_count;
    struct loop_body body = {.graph = attr_graph(op, "body", input_count, 1 + op->output_count),
                             .carried_count = input_count - LOOP_CARRIED};
    if (op->output_count < body.carried_count)
        op_refuse(op, "it has fewer outputs than carried values");
    body.appending = give_appended(op, &body);
    struct value_list initial = {0};
    for (int i = 0; i < body.carried_count; i++)
        if (carries_tensor(op, i))
            list_push(g->arena, &initial, op_input(op, LOOP_CARRIED + i));
    const expr trips = read_trips(op);
    if (initial.count == body.carried_count || !unroll(op, &body, trips))
        give_loop_results(op, &body,
                          build_gathering_loop(op, trips, initial, build_loop_iteration, &body));
    return NULL;
}

static const struct op_row rows[] = {
    {"Loop", 1, 0, VARIADIC, ANY_DATUM, lower_loop, 0},
};

const struct op_family loop_ops = {"", rows, COUNT_OF(rows)};
