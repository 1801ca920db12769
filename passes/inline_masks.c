/* A mask over queries and keys takes memory that grows with the square of the length, and all the
 * layers share it, so no other pass recomputes it. Attention does, from the padding mask and the
 * positions that it is made of. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/attention.h"
#include "passes/usage.h"

enum {
    MOST_MASK_OPERATIONS = 24,
    MOST_ROUNDS = 4 /* a mask may be made of others */
};

static bool is_cheap_map(struct graph *g, const struct node *node)
{
    if (!node || node->kind != NODE_MAP || node->stores.count != 1)
        return false;
    const struct expr_list parts = node_parts_briefly(g, node);
    int operations = 0;
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op >= OP_SQRT || e->op == OP_POW)
            return false;
        operations += e->count > 0 && e->type != TYPE_INDEX;
    }
    return operations <= MOST_MASK_OPERATIONS;
}

static expr inline_mask(struct graph *g, expr e, const expr *args, void *mask)
{
    if (e->op != OP_LOAD || e->source != mask || (e->has & HAS_CHECK))
        return NULL;
    const struct node *map = e->source->producer;
    const struct store *store = &map->stores.items[0];
    const struct shape *shape = &e->source->shape;
    expr axes[MAX_AXES] = {0};
    if (!solve_address(g, map, store_address(g, store), shape_size(g, shape),
                       shape_flatten(g, shape, args), axes))
        return NULL;
    return expr_substitute(g, store->element, axes, map->axis_count);
}

static bool try_inlining(struct graph *g, struct node *reader, struct value *mask)
{
    struct node *changed = node_copy(g, reader);
    node_rewrite(g, changed, inline_mask, mask);
    if (!fits_one_kernel(g, changed))
        return false;
    *reader = *changed;
    return true;
}

static bool inline_masks_of(struct graph *g, const struct attention *a,
                            const struct region *const *regions)
{
    const uint64_t square = var_bit(ATTENTION_ROW) | var_bit(ATTENTION_KEY);
    const struct region *region = regions[a->softmax->stores.items[0].target->id];
    const struct expr_list parts = expr_parts(g, g->arena, &a->score, 1);
    bool changed = false;
    for (int i = 0; i < parts.count; i++) {
        struct value *mask = parts.items[i]->source;
        if (!mask || (parts.items[i]->vars & square) != square ||
            !is_cheap_map(g, mask->producer) || regions[mask->id] != region)
            continue;
        changed |= try_inlining(g, a->products, mask);
        changed |= try_inlining(g, a->softmax, mask);
    }
    return changed;
}

bool inline_masks(struct graph *g, struct error *err)
{
    (void)err;
    const struct region **regions = find_regions(g);
    bool changed = true;
    for (int round = 0; round < MOST_ROUNDS && changed; round++) {
        const struct attention_list found = find_attentions(g);
        changed = false;
        for (int i = 0; i < found.count; i++)
            changed |= inline_masks_of(g, &found.items[i], regions);
    }
    return true;
}
