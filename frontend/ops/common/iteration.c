#include "frontend/ops/common/iteration.h"

#include "ir/control.h"

static bool keeps_ranks(struct op *op, const struct iteration *iteration)
{
    for (int i = 0; i < iteration->carried.count; i++) {
        const struct value *before = iteration->carried.items[i];
        const struct value *after = iteration->next.items[i];
        if (after->type != before->type)
            op_refuse(op, "carried value %d changes its type from %s to %s", i,
                      dtype_name(before->type), dtype_name(after->type));
        if (after->shape.rank != before->shape.rank)
            return false;
    }
    return true;
}

/* Sets a bit in `varying` for each dimension that the iteration changes. Returns whether all those
 * were set already. */
static bool note_changes(struct graph *g, const struct iteration *iteration, unsigned *varying)
{
    bool settled = true;
    for (int i = 0; i < iteration->carried.count; i++) {
        const struct shape *before = &iteration->carried.items[i]->shape;
        const struct shape *after = &iteration->next.items[i]->shape;
        unsigned changed = 0;
        for (int d = 0; d < before->rank; d++)
            if (refresh(g, before->dims[d]) != refresh(g, after->dims[d]))
                changed |= 1U << d;
        settled = settled && !(changed & ~varying[i]);
        varying[i] |= changed;
    }
    return settled;
}

bool try_loop(struct op *op, expr trips, struct value_list initial, iteration_builder build,
              void *context, struct value_list *results)
{
    struct graph *g = op->g;
    unsigned *varying = arena_array(g->arena, (size_t)initial.count, sizeof *varying);
    const struct checkpoint outside = op_checkpoint(op);
    for (bool can_carry = true; can_carry;) {
        struct loop *loop = loop_begin(g, trips);
        struct iteration iteration = {.counter = loop_counter(loop), .again = expr_bool(g, true)};
        for (int i = 0; i < initial.count; i++)
            list_push(g->arena, &iteration.carried,
                      loop_carry(g, loop, initial.items[i], varying[i]));
        list_push(g->arena, &op->lowering->counters, iteration.counter);
        build(op, context, &iteration);
        op_leave_region(op, outside);
        can_carry = !iteration.gives_up && keeps_ranks(op, &iteration);
        if (can_carry && note_changes(g, &iteration, varying)) {
            results->count = results->capacity = iteration.next.count + iteration.stacked.count;
            results->items = loop_end(g, loop, iteration.again, iteration.next.items,
                                      iteration.stacked.items, iteration.stacked.count);
            if (!results->items)
                op_refuse(op, "the outputs that it stacks change their shape between iterations");
            return true;
        }
        loop_abandon(g, loop);
        op_abandon_region(op, outside);
    }
    return false;
}

struct value_list build_loop(struct op *op, expr trips, struct value_list initial,
                             iteration_builder build, void *context)
{
    struct value_list results = {0};
    if (!try_loop(op, trips, initial, build, context, &results))
        op_refuse(op, "a carried value changes its rank; give it its final rank before the loop");
    return results;
}
