/* A few queries over many keys, as when decoding a long text, would leave most of a GPU idle. So
 * the keys are cut into parts that count as batches of their own, and a reduction merges those.
 * Parts also keep loops short, for a target that limits them. */
#include "codegen/templates/attention/attention.h"

#include <math.h>

expr even_part_length(struct graph *g, const struct attention *a)
{
    expr most = expr_index(g, (int64_t)PART_KEYS * MOST_PARTS);
    expr multiple = expr_ceil_div(g, a->extents[ATTENTION_KEY], most);
    return expr_scale(g, expr_max(g, multiple, expr_index(g, 1)), PART_KEYS);
}

/* Each result is [batch and part][row][feature]. The last two repeat along the features. */
static struct node *store_parts(struct graph *g, struct attention *parts)
{
    const enum attention_axis axes[] = {ATTENTION_BATCH, ATTENTION_ROW, ATTENTION_FEATURE};
    struct node *node = node_create(g, NODE_CONTRACT);
    node->overflow = parts->mixture->overflow;
    struct shape shape = {COUNT_OF(axes), {0}};
    struct position position;
    for (int i = 0; i < COUNT_OF(axes); i++) {
        shape.dims[i] = parts->extents[axes[i]];
        position.at[i] = node_add_outer(g, node, shape.dims[i]);
        if (position.at[i]->op == OP_VAR)
            parts->point[position.at[i]->number] = expr_var(g, (int)axes[i], shape.dims[i]);
    }
    for (int i = 0; i < PART_RESULTS; i++) {
        const struct store store = {graph_add_value(g, TYPE_F32, &shape), position,
                                    expr_acc(g, i, TYPE_F32)};
        list_push(g->arena, &node->stores, store);
    }
    return node;
}

struct attention split_keys(struct graph *g, const struct attention *a, expr length, expr count)
{
    struct attention parts = *a;
    parts.ranges = NULL;
    parts.extents[ATTENTION_BATCH] = expr_mul(g, a->extents[ATTENTION_BATCH], count);
    parts.extents[ATTENTION_KEY] = length;
    expr batch = expr_var(g, ATTENTION_BATCH, parts.extents[ATTENTION_BATCH]);
    expr key =
        expr_add(g, expr_mul(g, expr_floor_mod(g, batch, count), parts.extents[ATTENTION_KEY]),
                 expr_var(g, ATTENTION_KEY, parts.extents[ATTENTION_KEY]));
    expr exists = expr_less(g, key, a->extents[ATTENTION_KEY]);
    const expr point[ATTENTION_AXES] = {
        [ATTENTION_BATCH] = expr_floor_div(g, batch, count),
        [ATTENTION_KEY] = expr_min(g, key, expr_offset(g, a->extents[ATTENTION_KEY], -1))};
    parts.query = expr_substitute(g, a->query, point, ATTENTION_AXES);
    parts.key = expr_substitute(g, a->key, point, ATTENTION_AXES);
    parts.value = expr_select(g, exists, expr_substitute(g, a->value, point, ATTENTION_AXES),
                              expr_number(g, TYPE_F32, 0));
    parts.score = expr_select(g, exists, expr_substitute(g, a->score, point, ATTENTION_AXES),
                              expr_number(g, TYPE_F32, -INFINITY));
    parts.scale = expr_number(g, TYPE_F32, 1);
    parts.mixture = store_parts(g, &parts);
    return parts;
}

/* The attention's result at `flat`, which is over the node's outer axes. */
static expr accumulate_parts(struct graph *g, struct node *node, const struct attention *a,
                             const struct attention *parts, const expr *flat, expr count)
{
    expr part = node_add_inner(g, node, count);
    const expr index[] = {expr_add(g, expr_mul(g, flat[ATTENTION_BATCH], count), part),
                          flat[ATTENTION_ROW], flat[ATTENTION_FEATURE]};
    expr loads[PART_RESULTS];
    for (int i = 0; i < PART_RESULTS; i++)
        loads[i] = expr_load(g, parts->mixture->stores.items[i].target, index);
    expr softmax[2] = {node_accumulate(g, node, OP_MAX, loads[PART_LARGEST])};
    expr fade = expr_unary(g, OP_EXP, expr_sub(g, loads[PART_LARGEST], softmax[0]));
    softmax[1] = node_accumulate(g, node, OP_ADD, expr_mul(g, loads[PART_TOTALS], fade));
    if (a->drops_nan)
        fade = expr_select(g, expr_equal(g, fade, fade), fade, expr_number(g, TYPE_F32, 1));
    expr sum = node_accumulate(g, node, OP_ADD, expr_mul(g, loads[PART_SUMS], fade));
    return expr_mul(g, sum, expr_at(g, a->scale, flat, softmax));
}

struct node *merge_parts(struct graph *g, const struct attention *a, const struct attention *parts,
                         expr count)
{
    struct node *node = node_create(g, NODE_REDUCE);
    expr flat[MAX_AXES] = {0};
    flat[ATTENTION_BATCH] = node_add_outer(g, node, a->extents[ATTENTION_BATCH]);
    flat[ATTENTION_ROW] = node_add_outer(g, node, a->extents[ATTENTION_ROW]);
    flat[ATTENTION_FEATURE] = node_add_outer(g, node, a->extents[ATTENTION_FEATURE]);
    expr result = accumulate_parts(g, node, a, parts, flat, count);
    expr point[MAX_AXES] = {0};
    place_mixture(g, a, flat, point);
    for (int i = 0; i < a->mixture->stores.count; i++)
        list_push(g->arena, &node->stores,
                  store_at(g, a->mixture->stores.items[i], point, &result));
    return node;
}
