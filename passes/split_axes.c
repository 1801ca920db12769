#include "passes/passes.h"

#include "ir/address.h"
#include "ir/expr/polynomial.h"

/* Tensors made from a node's axes must stay within the largest rank. */
enum {
    MAX_AXES_AFTER_SPLIT = MAX_RANK
};

static bool divides_axis_evenly(struct graph *g, expr e)
{
    if ((e->op != OP_FLOOR_DIV && e->op != OP_FLOOR_MOD) || e->args[0]->op != OP_VAR)
        return false;
    expr divisor = e->args[1];
    if (!expr_is_uniform(divisor) || divisor->min < 0)
        return false;
    expr times;
    expr left_over;
    split_multiple(g, e->args[0]->extent, divisor, &times, &left_over);
    return expr_is(left_over, 0) && times->min >= 0 && !expr_is(times, 1);
}

/* The order of points matters along the inner axes of scans, sorts, scatters and filters. */
static expr find_division(struct graph *g, const struct node *node, expr address)
{
    const uint64_t fixed_axes = node->kind >= NODE_SCAN ? node->inner : 0;
    const struct expr_list parts = expr_parts(g, g->arena, &address, 1);
    for (int i = 0; i < parts.count; i++) {
        if (!(parts.items[i]->vars & fixed_axes) && divides_axis_evenly(g, parts.items[i]))
            return parts.items[i];
    }
    return NULL;
}

static expr find_division_in_node(struct graph *g, const struct node *node)
{
    const struct expr_list parts = node_parts(g, node);
    expr division = NULL;
    for (int i = 0; i < parts.count && !division; i++) {
        if (parts.items[i]->op == OP_LOAD)
            division = find_division(g, node, load_address(g, parts.items[i]));
    }
    /* Dimension by dimension, as that is how a position is inverted. */
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        for (int d = 0; d < store->target->shape.rank && !division; d++)
            division = find_division(g, node, store->position.at[d]);
        if (!division)
            division = find_division(g, node, store_address(g, store));
    }
    return division;
}

static void split_axis(struct graph *g, struct node *node, expr axis, expr low_extent)
{
    struct node frame = {0};
    expr replacements[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        const bool is_inner = node->inner & var_bit(i);
        if (node->axes[i] != axis) {
            replacements[i] = node_add_axis(g, &frame, node->axes[i]->extent, is_inner);
            continue;
        }
        expr high = node_add_axis(g, &frame, expr_floor_div(g, axis->extent, low_extent), is_inner);
        expr low = node_add_axis(g, &frame, low_extent, is_inner);
        replacements[i] = expr_add(g, expr_mul(g, high, low_extent), low);
    }
    node_change_axes(g, node, &frame, replacements);
}

bool split_axes(struct graph *g, struct error *err)
{
    (void)err;
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        for (int count = node->axis_count; count < MAX_AXES_AFTER_SPLIT; count++) {
            expr division = find_division_in_node(g, node);
            if (!division)
                break;
            split_axis(g, node, division->args[0], division->args[1]);
        }
    }
    return true;
}
