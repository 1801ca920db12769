#include "frontend/iteration.h"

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

struct value_list build_loop(struct op *op, expr trips, struct value_list initial,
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
        if (!note_changes(op, &iteration, varying)) {
            loop_abandon(g, loop);
            continue;
        }
        struct value **results = loop_end(g, loop, iteration.again, iteration.next.items,
                                          iteration.stacked.items, iteration.stacked.count);
        if (!results)
            op_refuse(op, "the outputs that it stacks change their shape between iterations");
        const int count = initial.count + iteration.stacked.count;
        return (struct value_list){results, count, count};
    }
}
