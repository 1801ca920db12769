/* Loop. Iterations are lowered one by one (peeled) while that is needed or cheap, and the rest
 * become a loop of the IR. */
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

enum {
    /* Iterations for ranks to settle in, as when a sum starts from a scalar 0. */
    MOST_SETTLING = 3
};

struct carried {
    struct datum *datum; /* after the iterations that are lowered so far */
    char *appended;      /* if the body only appends to this sequence: the name of what it adds */
    struct sequence_layout layout;
    struct datum *initial; /* as the loop of the IR carries it, or NULL if it does not */
};

struct loop_body {
    const Onnx__GraphProto *graph;
    struct carried *carried;
    int carried_count;
    struct value_list *stacks; /* the pieces so far of each output that is stacked */
    int done;
    expr trips;
    const struct value *decider; /* what keeps `trips` from being a constant */
    bool has_learnt;             /* of another way to carry a sequence */
};

/* A body may declare its counter and condition as vectors of one element. */
static struct datum *scalar_argument(struct op *op, const Onnx__ValueInfoProto *input, expr x)
{
    const Onnx__TypeProto *type = input->type;
    const bool is_vector = type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE &&
                           type->tensor_type->shape && type->tensor_type->shape->n_dim == 1;
    return tensor_datum(op->g->arena, scalar_value(op, x, is_vector));
}

static struct datum **loop_arguments(struct op *op, const struct loop_body *body, expr counter)
{
    struct graph *g = op->g;
    const Onnx__GraphProto *graph = body->graph;
    struct datum **arguments = arena_array(g->arena, graph->n_input, sizeof *arguments);
    arguments[LOOP_TRIPS] =
        scalar_argument(op, graph->input[LOOP_TRIPS], expr_cast(g, TYPE_I64, counter));
    arguments[LOOP_CONDITION] =
        scalar_argument(op, graph->input[LOOP_CONDITION], expr_bool(g, true));
    for (int i = 0; i < body->carried_count; i++)
        arguments[LOOP_CARRIED + i] = body->carried[i].datum;
    return arguments;
}

static int count_uses(const Onnx__GraphProto *graph, const char *name)
{
    int count = 0;
    for (size_t i = 0; i < graph->n_output; i++)
        count += strcmp(text_or_empty(graph->output[i]->name), name) == 0;
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__NodeProto *node = graph->node[n];
        for (size_t i = 0; i < node->n_input; i++)
            count += strcmp(node->input[i], name) == 0;
        for (size_t i = 0; i < node->n_attribute; i++)
            count += node->attribute[i]->g ? count_uses(node->attribute[i]->g, name) : 0;
    }
    return count;
}

/* Such tensors are stacked in place, where a carried sequence is copied by each iteration. */
static char *find_appended(const Onnx__GraphProto *graph, int i)
{
    const char *before = text_or_empty(graph->input[LOOP_CARRIED + i]->name);
    const char *after = text_or_empty(graph->output[1 + i]->name);
    for (size_t n = 0; n < graph->n_node; n++) {
        const Onnx__NodeProto *node = graph->node[n];
        if (strcmp(text_or_empty(node->op_type), "SequenceInsert") == 0 &&
            !*plain_domain(node->domain) && node->n_input == 2 && node->n_output == 1 &&
            strcmp(node->input[0], before) == 0 && strcmp(node->output[0], after) == 0)
            return count_uses(graph, before) == 1 && count_uses(graph, after) == 1 ? node->input[1]
                                                                                   : NULL;
    }
    return NULL;
}

/* The body, with what it appends in place of those sequences. */
static const Onnx__GraphProto *give_appended(struct arena *arena, const struct loop_body *body)
{
    Onnx__GraphProto *graph = arena_copy(arena, body->graph, sizeof *graph);
    graph->output = arena_copy(arena, graph->output, graph->n_output * sizeof *graph->output);
    for (int i = 0; i < body->carried_count; i++) {
        const Onnx__ValueInfoProto added = {.name = body->carried[i].appended};
        if (added.name)
            graph->output[1 + i] = arena_copy(arena, &added, sizeof added);
    }
    return graph;
}

static bool has_steady_shape(struct graph *g, const struct value *x, expr counter)
{
    for (int d = 0; d < x->shape.rank; d++)
        if (refresh(g, x->shape.dims[d])->moment >= counter->moment)
            return false;
    return true;
}

static void push_tensors(struct arena *arena, struct value_list *list, const struct datum *datum)
{
    for (int n = 0; n < datum->tensors.count; n++)
        list_push(arena, list, datum->tensors.items[n]);
}

static bool hand_on_sequence(struct op *op, struct loop_body *body, struct carried *carried,
                             const struct datum *next, struct iteration *iteration)
{
    const struct sequence_layout before = carried->layout;
    if (!widen_layout(op, &carried->layout, next))
        return false;
    confine_layout(op, &carried->layout, iteration->counter->moment - 1);
    body->has_learnt |=
        carried->layout.is_known != before.is_known || carried->layout.ragged != before.ragged;
    if (before.is_known && !body->has_learnt)
        push_tensors(op->g->arena, &iteration->next, open_sequence(op, next, &carried->layout));
    return true;
}

/* False if the loop cannot carry it. */
static bool hand_on(struct op *op, struct loop_body *body, struct carried *carried,
                    const struct datum *next, struct iteration *iteration)
{
    if (carried->appended) {
        struct value *added = datum_tensor(op, next, "what the body appends");
        list_push(op->g->arena, &iteration->stacked, added);
        if (!has_steady_shape(op->g, added, iteration->counter)) {
            carried->appended = NULL;
            body->has_learnt = true;
        }
        return true;
    }
    if (is_sequence(carried->datum))
        return hand_on_sequence(op, body, carried, next, iteration);
    push_tensors(op->g->arena, &iteration->next, next);
    return next->kind == carried->datum->kind;
}

static void build_iteration(struct op *op, void *context, struct iteration *iteration)
{
    struct arena *arena = op->g->arena;
    struct loop_body *body = context;
    struct datum **arguments =
        loop_arguments(op, body, expr_offset(op->g, iteration->counter, body->done));
    struct value **unused = iteration->carried.items;
    for (int i = 0; i < body->carried_count; i++)
        if (body->carried[i].initial)
            arguments[LOOP_CARRIED + i] = datum_like(arena, body->carried[i].initial, &unused);
    struct datum **results = call_body(op, give_appended(arena, body), arguments);
    iteration->again = fetch_condition(op, datum_tensor(op, results[0], "the body's condition"));
    for (int i = 0; i < body->carried_count; i++)
        iteration->gives_up |= !hand_on(op, body, &body->carried[i], results[1 + i], iteration);
    for (int i = body->carried_count; i < op->output_count; i++)
        list_push(arena, &iteration->stacked, datum_tensor(op, results[1 + i], "a stacked output"));
    iteration->gives_up |= body->has_learnt;
}

static void blame_decider(struct op *op, const struct loop_body *body, struct datum *datum)
{
    if (is_open_sequence(datum) && body->decider)
        datum->input_to_bind = find_deciding_input(op->g, body->decider);
}

static struct value_list list_initial(struct op *op, const struct loop_body *body)
{
    struct value_list initial = {0};
    for (int i = 0; i < body->carried_count; i++) {
        struct carried *carried = &body->carried[i];
        carried->initial = carried->datum->kind == DATUM_TENSOR ? carried->datum : NULL;
        if (carried->layout.is_known && !carried->appended) {
            carried->initial = open_sequence(op, carried->datum, &carried->layout);
            blame_decider(op, body, carried->initial);
        }
        if (carried->initial)
            push_tensors(op->g->arena, &initial, carried->initial);
    }
    return initial;
}

static void take_results(struct op *op, struct loop_body *body, struct value **results)
{
    struct arena *arena = op->g->arena;
    for (int i = 0; i < body->carried_count; i++)
        if (body->carried[i].initial)
            body->carried[i].datum = datum_like(arena, body->carried[i].initial, &results);
    for (int i = 0; i < body->carried_count; i++) {
        struct datum **datum = &body->carried[i].datum;
        if (body->carried[i].appended)
            *datum = splice_sequence(op, *datum, sequence_length(op, *datum), 0,
                                     sequence_of_rows(op, *results++));
        blame_decider(op, body, *datum);
    }
    for (int i = body->carried_count; i < op->output_count; i++)
        list_push(arena, &body->stacks[i], *results++);
}

/* All the iterations that are left. False if they change a rank, or the kind of what is carried. */
static bool try_rest(struct op *op, struct loop_body *body)
{
    for (int i = 0; i < body->carried_count; i++) {
        struct carried *carried = &body->carried[i];
        *carried = (struct carried){.datum = carried->datum};
        if (!is_sequence(carried->datum))
            continue;
        carried->appended = find_appended(body->graph, i);
        if (!widen_layout(op, &carried->layout, carried->datum))
            return false;
    }
    const expr left = expr_offset(op->g, body->trips, -body->done);
    struct value_list results;
    do {
        body->has_learnt = false;
        if (try_loop(op, left, list_initial(op, body), build_iteration, body, &results)) {
            take_results(op, body, results.items);
            return true;
        }
    } while (body->has_learnt);
    return false;
}

static void peel(struct op *op, struct loop_body *body)
{
    struct graph *g = op->g;
    struct datum **results =
        call_body(op, body->graph, loop_arguments(op, body, expr_index(g, body->done++)));
    for (int i = 0; i < body->carried_count; i++)
        body->carried[i].datum = results[1 + i];
    for (int i = body->carried_count; i < op->output_count; i++)
        list_push(g->arena, &body->stacks[i],
                  add_dimension(op, datum_tensor(op, results[1 + i], "a stacked output"), 0));
    if (expr_is(body->trips, body->done))
        return;
    struct value *condition = datum_tensor(op, results[0], "the body's condition");
    const expr again = fetch_condition(op, condition);
    body->decider = expr_is_const(body->trips) && !expr_is_const(again) ? condition : body->decider;
    body->trips = expr_select(g, again, body->trips, expr_index(g, 0));
}

static bool carries_only_tensors(const struct loop_body *body)
{
    for (int i = 0; i < body->carried_count; i++)
        if (body->carried[i].datum->kind != DATUM_TENSOR)
            return false;
    return true;
}

static _Noreturn void refuse_unsettled(struct op *op, const struct loop_body *body)
{
    static const char loop[] = "a loop that keeps changing a rank or an optional";
    if (!body->decider)
        op_refuse(op, "%s may run at most %d times", loop, MAX_SEQUENCE_LENGTH);
    op_refuse_unknown(op, body->decider, arena_printf(op->g->arena, "the trip count of %s", loop));
}

static void lower_iterations(struct op *op, struct loop_body *body)
{
    struct graph *g = op->g;
    for (int tries = 0;; peel(op, body)) {
        const bool can_unroll =
            expr_is_const(body->trips) && body->trips->max <= MAX_SEQUENCE_LENGTH;
        /* Unrolling keeps the lengths of sequences known, which an output needs. */
        const bool unrolls = can_unroll && (!carries_only_tensors(body) || tries > MOST_SETTLING);
        if (!unrolls && tries++ > MOST_SETTLING)
            refuse_unsettled(op, body);
        if (!unrolls && try_rest(op, body))
            return;
        if (!op_guess(op, expr_less(g, expr_index(g, body->done), body->trips),
                      "its first iterations change a rank"))
            return;
    }
}

static void read_trips(struct op *op, struct loop_body *body)
{
    struct graph *g = op->g;
    const expr most =
        op_operand_given(op, LOOP_TRIPS) ? op_index(op, LOOP_TRIPS) : expr_index(g, MAX_ELEMENTS);
    const expr starts = op_operand_given(op, LOOP_CONDITION)
                            ? fetch_condition(op, op_input(op, LOOP_CONDITION))
                            : expr_bool(g, true);
    body->trips = expr_select(g, starts, most, expr_index(g, 0));
    if (!expr_is_const(body->trips))
        body->decider = op_input(op, expr_is_const(starts) ? LOOP_TRIPS : LOOP_CONDITION);
}

static struct value *join_stack(struct op *op, struct value_list pieces)
{
    if (pieces.count == 0)
        op_refuse(op, "it never runs, so the shapes of the outputs that it stacks are unknown");
    for (int n = 1; n < pieces.count; n++)
        if (pieces.items[n]->shape.rank != pieces.items[0]->shape.rank ||
            pieces.items[n]->type != pieces.items[0]->type)
            op_refuse(op, "an output that it stacks changes its rank or type between iterations");
    return concat_values(op, pieces.items, pieces.count, 0);
}

static struct value *lower_loop(struct graph *g, struct op *op)
{
    const int input_count = op->input_count < LOOP_CARRIED ? LOOP_CARRIED : op->input_count;
    struct loop_body body = {.graph = attr_graph(op, "body", input_count, 1 + op->output_count),
                             .carried_count = input_count - LOOP_CARRIED};
    if (op->output_count < body.carried_count)
        op_refuse(op, "it has fewer outputs than carried values");
    body.carried = arena_array(g->arena, (size_t)body.carried_count, sizeof *body.carried);
    body.stacks = arena_array(g->arena, (size_t)op->output_count, sizeof *body.stacks);
    for (int i = 0; i < body.carried_count; i++)
        body.carried[i].datum = op_operand(op, LOOP_CARRIED + i);
    read_trips(op, &body);
    lower_iterations(op, &body);
    for (int i = 0; i < body.carried_count; i++)
        op_set_result(op, i, body.carried[i].datum);
    for (int i = body.carried_count; i < op->output_count; i++)
        if (op_wants_output(op, i))
            op_set_output(op, i, join_stack(op, body.stacks[i]));
    return NULL;
}

const struct op_row loop_ops[] = {
    {"Loop", 1, 0, VARIADIC, ANY_DATUM, lower_loop, 0},
    {0},
};
