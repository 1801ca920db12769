/* The two ways to keep whole vectors where a row holds no whole number of them. */
#include "codegen/templates/pointwise/pointwise.h"

#include "ir/address.h"

bool lies_flat(struct graph *g, const struct node *node, int width)
{
    const struct axis_list outer = output_axes(g, node);
    if (node->kind != NODE_MAP || !expr_divisible(g, axes_extent(g, &outer), width))
        return false;
    expr lane = lane_variable(g, width);
    expr vector = expr_var(g, 0, index_quotient(g, axes_extent(g, &outer), width));
    expr point[MAX_AXES] = {0};
    place_axes(g, &outer, index_combine(g, vector, width, lane), point);
    for (int i = 0; i < node->stores.count; i++) {
        if (!loads_whole_vectors(g, expr_at(g, node->stores.items[i].element, point, NULL), lane))
            return false;
    }
    return true;
}

static bool moves_whole_vectors(struct graph *g, expr e, expr axis)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr part = parts.items[i];
        if (!(part->vars & axis->vars))
            continue;
        if (part->type == TYPE_BOOL && part->count > 0 && part->args[0]->type == TYPE_INDEX)
            return false;
        if (part->op == OP_LOAD &&
            (part->type != TYPE_F32 || !is_contiguous_vector(g, load_address(g, part), axis)))
            return false;
    }
    return true;
}

bool overlaps_vectors(const struct problem *p, int width)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    const struct axis_list outer = output_axes(g, node);
    if (!p->gen.target->has_unaligned_vectors || p->walk.first || outer.count == 0)
        return false;
    expr axis = outer.axes[outer.count - 1];
    bool overlaps = axis->extent->min > width && !expr_divisible(g, axis->extent, width);
    for (int i = 0; overlaps && i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        overlaps = store->target->type == TYPE_F32 && !node_reads(g, node, store->target) &&
                   is_contiguous_vector(g, store_address(g, store), axis) &&
                   moves_whole_vectors(g, store->element, axis);
    }
    for (int i = 0; overlaps && i < node->accumulators.count; i++) {
        const struct accumulator *a = &node->accumulators.items[i];
        overlaps = moves_whole_vectors(g, a->term, axis) &&
                   (!a->factor || moves_whole_vectors(g, a->factor, axis));
    }
    return overlaps && !lies_flat(g, node, width);
}
