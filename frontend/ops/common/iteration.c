#include "frontend/ops/common/iteration.h"

#include "frontend/ops/common/open_sequence.h"
#include "frontend/ops/common/pieces.h"
#include "ir/control.h"

/* A bit for each dimension that an iteration changes. */
static unsigned changed_dims(struct op *op, int i, const struct value *before,
                             const struct value *after)
{
    if (after->type != before->type)
        op_refuse(op, "carried value %d changes its type from %s to %s", i,
                  dtype_name(before->type), dtype_name(after->type));
    if (after->shape.rank != before->shape.rank)
        op_refuse(op,
                  "carried value %d changes its rank from %d to %d, but ranks are fixed when "
                  "compiling; give it its final rank before the loop",
                  i, before->shape.rank, after->shape.rank);
    unsigned changed = 0;
    for (int d = 0; d < before->shape.rank; d++)
        if (refresh(op->g, before->shape.dims[d]) != refresh(op->g, after->shape.dims[d]))
            changed |= 1U << d;
    return changed;
}

/* Returns whether `varying` already had every dimension that the iteration changes. */
static bool note_changes(struct op *op, const struct iteration *iteration, unsigned *varying)
{
    bool settled = true;
    for (int i = 0; i < iteration->carried.count; i++) {
        const unsigned changed =
            changed_dims(op, i, iteration->carried.items[i], iteration->next.items[i]);
        settled = settled && !(changed & ~varying[i]);
        varying[i] |= changed;
    }
    return settled;
}

/* Where a gathered value goes. */
struct gathering {
    struct shape row; /* its other dimensions, if it is joined */
    int axis;         /* that it is joined along, or -1 if it is stacked */
    int place;        /* among the carried values, or else among the stacks */
};

/* The only dimension that may differ between iterations, or -1. */
static int ragged_axis(struct graph *g, const struct value *x, expr counter)
{
    int axis = -1;
    int count = 0;
    for (int d = 0; d < x->shape.rank; d++) {
        if (refresh(g, x->shape.dims[d])->moment >= counter->moment) {
            axis = d;
            count++;
        }
    }
    return count == 1 ? axis : -1;
}

static struct shape without_dimension(struct op *op, const struct shape *shape, int axis)
{
    struct shape rest = {0};
    for (int d = 0; d < shape->rank; d++)
        if (d != axis)
            shape_append(op, &rest, refresh(op->g, shape->dims[d]));
    return rest;
}

/* Carries a matrix that starts empty, and gains a row for each index of `x` along `axis`. */
static struct value *grow_pile(struct op *op, struct loop *loop, struct value *x, int axis)
{
    struct graph *g = op->g;
    const expr zero = expr_index(g, 0);
    struct value *empty =
        graph_add_constant(g, x->type, &(struct shape){2, {zero, zero}}, arena_alloc(g->arena, 1));
    struct value *pile = loop_carry(g, loop, empty, axes_between(0, 2).mask);
    const struct shape row = without_dimension(op, &x->shape, axis);
    const struct shape added = {2, {x->shape.dims[axis], shape_size(g, &row)}};
    struct value *rows = reshape_value(op, move_dimension(op, x, axis, 0), &added);
    const expr height = pile->shape.dims[0];
    const struct nest map = nest_begin(
        op, NODE_MAP, &(struct shape){2, {expr_add(g, height, added.dims[0]), added.dims[1]}});
    const expr fresh = expr_load(g, rows, (expr[]){expr_sub(g, map.at[0], height), map.at[1]});
    return nest_store(
        g, &map,
        expr_select(g, expr_less(g, map.at[0], height), expr_load(g, pile, map.at), fresh));
}

static struct gathering *gather(struct op *op, struct loop *loop, struct iteration *iteration)
{
    struct graph *g = op->g;
    struct gathering *all = arena_array(g->arena, (size_t)iteration->gathered.count, sizeof *all);
    for (int i = 0; i < iteration->gathered.count; i++) {
        struct value *x = iteration->gathered.items[i];
        const int axis = ragged_axis(g, x, iteration->counter);
        struct value_list *list = axis < 0 ? &iteration->stacked : &iteration->next;
        all[i] = (struct gathering){axis < 0 ? (struct shape){0}
                                             : without_dimension(op, &x->shape, axis),
                                    axis, list->count};
        list_push(g->arena, list, axis < 0 ? x : grow_pile(op, loop, x, axis));
    }
    return all;
}

static struct datum *finish_gathering(struct op *op, const struct gathering *gathering,
                                      struct value *const *carried, struct value *const *stacks)
{
    struct graph *g = op->g;
    if (gathering->axis < 0)
        return open_sequence(op, DATUM_STACKED, stacks[gathering->place], 0);
    struct value *pile = carried[gathering->place];
    struct shape shape = {1, {pile->shape.dims[0]}};
    shape_extend(op, &shape, &gathering->row);
    op_check_shape(op, &shape);
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    const expr at[] = {map.at[0], shape_flatten(g, &gathering->row, map.at + 1)};
    struct value *rows = nest_store(g, &map, expr_load(g, pile, at));
    return open_sequence(op, DATUM_JOINED, move_dimension(op, rows, 0, gathering->axis),
                         gathering->axis);
}

static struct loop_results end_loop(struct op *op, struct loop *loop, struct iteration *iteration)
{
    struct graph *g = op->g;
    const int stack_count = iteration->stacked.count;
    const struct gathering *gatherings = gather(op, loop, iteration);
    struct value **carried = loop_end(g, loop, iteration->again, iteration->next.items,
                                      iteration->stacked.items, iteration->stacked.count);
    if (!carried)
        op_refuse(op, "the outputs that it stacks change their shape between iterations");
    struct value **stacks = carried + iteration->next.count;
    struct loop_results results = {
        .gathered =
            arena_array(g->arena, (size_t)iteration->gathered.count, sizeof(struct datum *))};
    for (int i = 0; i < iteration->carried.count; i++)
        list_push(g->arena, &results.tensors, carried[i]);
    for (int i = 0; i < stack_count; i++)
        list_push(g->arena, &results.tensors, stacks[i]);
    for (int i = 0; i < iteration->gathered.count; i++)
        results.gathered[i] = finish_gathering(op, &gatherings[i], carried, stacks);
    return results;
}

struct loop_results build_gathering_loop(struct op *op, expr trips, struct value_list initial,
                                         iteration_builder build, void *context)
{
    struct graph *g = op->g;
    unsigned *varying = arena_array(g->arena, (size_t)initial.count, sizeof *varying);
    const int fetched_outside = op->lowering->fetched.count;
    for (;;) {
        struct loop *loop = loop_begin(g, trips);
        struct iteration iteration = {.counter = loop_counter(loop), .again = expr_bool(g, true)};
        for (int i = 0; i < initial.count; i++)
            list_push(g->arena, &iteration.carried,
                      loop_carry(g, loop, initial.items[i], varying[i]));
        list_push(g->arena, &op->lowering->counters, iteration.counter);
        build(op, context, &iteration);
        op->lowering->counters.count--;
        op->lowering->fetched.count = fetched_outside;
        if (note_changes(op, &iteration, varying))
            return end_loop(op, loop, &iteration);
        loop_abandon(g, loop);
    }
}

struct value_list build_loop(struct op *op, expr trips, struct value_list initial,
                             iteration_builder build, void *context)
{
    return build_gathering_loop(op, trips, initial, build, context).tensors;
}

struct datum **call_body(struct op *op, const Onnx__GraphProto *graph,
                         struct datum *const *arguments)
{
    struct datum **results = arena_array(op->g->arena, graph->n_output, sizeof *results);
    op_check(op, lower_subgraph(op->scope, graph, arguments, results, op->err));
    return results;
}
