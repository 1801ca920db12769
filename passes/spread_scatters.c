/* Exporters write an assignment to a slice as a scatter with constant indices. Those are distinct,
 * so its points need not run in order. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/interpret.h"

#include <stdlib.h>

enum {
    MAX_EXAMINED_POINTS = 1 << 24
};

static bool is_known_now(struct graph *g, expr e)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_LOAD && !parts.items[i]->source->data)
            return false;
    }
    return !(e->has & HAS_SYMBOL);
}

static int compare_offsets(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a;
    const int64_t right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

/* False too if an index is out of range, which the run reports. */
static bool are_distinct(struct interpreter run, const struct value *offsets)
{
    struct graph *g = run.graph;
    struct error ignored;
    if (!interpret_node(&run, offsets->producer, &ignored))
        return false;
    const size_t count = (size_t)shape_size(g, &offsets->shape)->min;
    int64_t *sorted = arena_copy(run.arena, run.data[offsets->id], count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_offsets);
    for (size_t i = 1; i < count; i++) {
        if (sorted[i] == sorted[i - 1])
            return false;
    }
    return true;
}

static bool never_collides(struct interpreter run, const struct node *node)
{
    struct graph *g = run.graph;
    expr offset = inner_store_address(g, node, &node->stores.items[0]);
    expr points = node_extent(g, node, node->inner);
    if (offset->vars != node->inner || !expr_is_const(points) || points->min < 2 ||
        points->min > MAX_EXAMINED_POINTS || !is_known_now(g, offset))
        return false;
    expr stored = store_separately(g, node, expr_cast(g, TYPE_I64, offset));
    struct arena scratch = {.heap = g->arena->heap};
    run.arena = &scratch;
    const bool distinct = stored && are_distinct(run, stored->source);
    arena_free(&scratch);
    if (stored)
        g->nodes.count--; /* the map was only for this */
    return distinct;
}

bool spread_scatters(struct graph *g, struct error *err)
{
    (void)err;
    struct interpreter run = {.graph = g};
    /* Each scatter adds one value at most. */
    run.data =
        arena_array(g->arena, (size_t)g->values.count + (size_t)g->nodes.count, sizeof *run.data);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        if (node->kind == NODE_SCATTER && never_collides(run, node))
            node->inner = 0;
    }
    return true;
}
