/* Prepares each attention (ir/attention.h) to run as one fused kernel.
 *
 * A mask over queries and keys takes memory that grows with the square of the length. All the
 * layers share it, so no other pass would recompute it. This one recomputes it inside each
 * attention, from the padding mask and the positions. It also moves scales from the queries and
 * keys to their product. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/attention.h"
#include "passes/usage.h"

#include <math.h>

enum {
    MOST_MASK_OPERATIONS = 24,
    MOST_ROUNDS = 4 /* a mask may be made of others */
};

/* Moving a factor far from 1 could make the product overflow. */
static const double most_moved_factor = 1024;

static bool is_cheap_map(struct graph *g, const struct node *node)
{
    if (!is_simple_map(node))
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

static expr inline_map(struct graph *g, expr e, const expr *args, void *value)
{
    if (e->op != OP_LOAD || e->source != value || (e->has & HAS_CHECK))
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

/* The masks that the attentions could recompute, by value id; NULL if there are none. */
static bool *find_masks(struct graph *g, const struct attention_list *found)
{
    const uint64_t square = var_bit(ATTENTION_ROW) | var_bit(ATTENTION_KEY);
    const struct region **regions = find_regions(g);
    bool *is_mask = arena_array(g->arena, (size_t)g->values.count, sizeof *is_mask);
    bool has_any = false;
    for (int i = 0; i < found->count; i++) {
        const struct attention *a = &found->items[i];
        const struct region *region = regions[a->softmax->stores.items[0].target->id];
        const struct expr_list parts = expr_parts(g, g->arena, &a->score, 1);
        for (int j = 0; j < parts.count; j++) {
            const struct value *mask = parts.items[j]->source;
            if (mask && (parts.items[j]->vars & square) == square &&
                is_cheap_map(g, mask->producer) && regions[mask->id] == region)
                has_any = is_mask[mask->id] = true;
        }
    }
    return has_any ? is_mask : NULL;
}

/* Exporters gather a padding mask through indices that need checks. That is done once, by a map of
 * its own, for each part that is smaller than the mask and that no condition guards. */
static expr store_lookups(struct graph *g, const struct node *map, expr e, int depth)
{
    if (!(e->has & HAS_CHECK) || e->type == TYPE_INDEX || depth > MOST_MASK_OPERATIONS / 4)
        return e;
    if (e->vars != map->stores.items[0].element->vars) {
        expr stored = store_separately(g, map, e);
        return stored ? stored : e;
    }
    if (e->op == OP_LOAD)
        return e;
    expr args[3];
    for (int i = 0; i < e->count; i++) {
        const bool is_guarded = e->op == OP_SELECT && i > 0;
        args[i] = is_guarded ? e->args[i] : store_lookups(g, map, e->args[i], depth + 1);
    }
    return expr_rebuild(g, e, args);
}

static void store_masks_lookups(struct graph *g, const bool *is_mask)
{
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        struct store *store = node->stores.items;
        if (node->stores.count == 1 && is_mask[store->target->id])
            store->element = store_lookups(g, node, store->element, 0);
        list_push(g->arena, &g->nodes, node);
    }
}

static void try_inlining(struct graph *g, struct node *reader, struct value *value)
{
    struct node *changed = node_copy(g, reader);
    node_rewrite(g, changed, inline_map, value);
    if (fits_one_kernel(g, changed))
        *reader = *changed;
}

static void inline_masks(struct graph *g, struct node *reader, const bool *is_mask)
{
    const struct value_list sources = node_sources(g, reader);
    for (int i = 0; i < sources.count; i++) {
        if (is_mask[sources.items[i]->id])
            try_inlining(g, reader, sources.items[i]);
    }
}

/* Keys that several layers share are stored as the exporter scaled them: transposed, and repeated
 * for each head of a group. */
static void inline_scaled_keys(struct graph *g, const struct attention *a,
                               const struct region *const *regions)
{
    struct value *keys = a->key->source;
    if (!keys || !is_cheap_map(g, keys->producer) ||
        regions[keys->id] != regions[a->softmax->stores.items[0].target->id])
        return;
    expr element = keys->producer->stores.items[0].element;
    if (element->op == OP_MUL && element->args[0]->op == OP_LOAD && expr_is_const(element->args[1]))
        try_inlining(g, a->products, keys);
}

static expr take_out_factor(struct graph *g, expr operand, expr *product)
{
    for (int i = 0; i < 2 && operand->op == OP_MUL; i++) {
        const double size =
            expr_is_const(operand->args[i]) ? fabs(operand->args[i]->constant.f) : 0;
        if (size <= most_moved_factor && size * most_moved_factor >= 1) {
            *product = expr_mul(g, *product, operand->args[i]);
            return operand->args[1 - i];
        }
    }
    return operand;
}

/* An operand that is a plain load can be fetched ahead, or copied by a matrix unit. */
static void move_scales(struct graph *g, struct node *products)
{
    struct accumulator *sum = &products->accumulators.items[0];
    expr factor = expr_number(g, TYPE_F32, 1);
    sum->term = take_out_factor(g, sum->term, &factor);
    sum->factor = take_out_factor(g, sum->factor, &factor);
    expr *element = &products->stores.items[0].element;
    expr product = expr_acc(g, 0, TYPE_F32);
    *element = expr_replace(g, *element, product, expr_mul(g, product, factor));
}

bool prepare_attention(struct graph *g, struct error *err)
{
    (void)err;
    struct attention_list found = find_attentions(g);
    const struct region **regions = find_regions(g);
    for (int i = 0; i < found.count; i++) {
        inline_scaled_keys(g, &found.items[i], regions);
        move_scales(g, found.items[i].products);
    }
    for (int round = 0; round < MOST_ROUNDS && found.count > 0; round++) {
        const bool *is_mask = find_masks(g, &found);
        if (!is_mask)
            break;
        store_masks_lookups(g, is_mask);
        for (int i = 0; i < found.count; i++) {
            inline_masks(g, found.items[i].products, is_mask);
            inline_masks(g, found.items[i].softmax, is_mask);
        }
        found = find_attentions(g);
    }
    return true;
}
