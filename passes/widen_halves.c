/* Makes a float16 model a float32 one that may be stored as halves: its intermediates become f32,
 * and choose_precision() narrows those that can bear it. Inputs, outputs, weights, the results of
 * the model's own casts, and copies of any of these stay f16.
 *
 * A value that is widened lives on as a rounded copy of the wide one, for the outputs and the nodes
 * that still want halves. Most such copies are dead. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/usage.h"

enum {
    MOST_NESTED_MOVES = 12
};

struct widener {
    struct graph *g;
    /* By value id. */
    bool *is_output; /* or what a branch gives for one */
    bool *is_used;   /* in arithmetic, directly or through copies */
    struct value **wide;
};

/* Whether some of the elements are those of an input, unchanged. */
static bool passes_input_on(expr e, int depth)
{
    if (depth == 0)
        return false;
    if (e->op == OP_SELECT && e->args[0]->op != OP_LOAD)
        return passes_input_on(e->args[1], depth - 1) || passes_input_on(e->args[2], depth - 1);
    if (e->op != OP_LOAD || e->source->data)
        return false;
    const struct node *producer = e->source->producer;
    return !producer || (is_simple_map(producer) &&
                         passes_input_on(producer->stores.items[0].element, depth - 1));
}

/* An output that extends an input, as a KV cache does, is too large to keep in two types. */
static bool is_cache(const struct widener *w, const struct node *node, const struct store *store)
{
    if (!w->is_output[store->target->id])
        return false;
    if (node->kind != NODE_SCATTER)
        return store->element->op == OP_SELECT &&
               passes_input_on(store->element, MOST_NESTED_MOVES);
    expr base = expr_load(w->g, node->moves.items[0].from, store->position.at);
    return node->combine == COMBINE_REPLACE && passes_input_on(base, MOST_NESTED_MOVES);
}

/* All arithmetic on a half starts with a cast. */
static bool computes_with_halves(struct graph *g, const struct node *node)
{
    const struct expr_list parts = node_parts_briefly(g, node);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_CAST && parts.items[i]->args[0]->type == TYPE_F16)
            return true;
    }
    return false;
}

static void find_kernel_uses(struct widener *w, const struct node *node)
{
    bool uses_sources = computes_with_halves(w->g, node);
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        bool *is_used = &w->is_used[store->target->id];
        if (store->target->type != TYPE_F16)
            continue;
        *is_used |= node->kind == NODE_SCATTER && node->combine != COMBINE_REPLACE;
        uses_sources |= *is_used;
        *is_used &= !is_cache(w, node, store);
    }
    if (!uses_sources || node->rounds)
        return;
    const struct value_list sources = node_sources(w->g, node);
    for (int i = 0; i < sources.count; i++)
        w->is_used[sources.items[i]->id] = true;
}

/* What a loop carries counts as used, since its readers come before its REPEAT. */
static void find_move_uses(struct widener *w, const struct node *node,
                           const struct move_list *moves)
{
    const bool ends_branch = node->kind == NODE_ELSE || node->kind == NODE_END_IF;
    for (int i = 0; i < moves->count; i++) {
        const int from = moves->items[i].from->id;
        const int to = moves->items[i].to->id;
        w->is_used[to] |= !ends_branch && moves == &node->moves;
        w->is_used[from] |= w->is_used[to];
        w->is_output[from] |= ends_branch && w->is_output[to];
    }
}

static void find_uses(struct widener *w)
{
    const struct graph *g = w->g;
    for (int i = 0; i < g->outputs.count; i++)
        w->is_output[g->outputs.items[i].value->id] = true;
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        const struct node *node = g->nodes.items[i];
        if (node_is_control(node)) {
            find_move_uses(w, node, &node->moves);
            find_move_uses(w, node, &node->stacks);
        } else {
            find_kernel_uses(w, node);
        }
    }
}

/* A half that is computed becomes an f32. One that is only moved stays as it is. */
static expr without_rounding(struct graph *g, expr e, const expr *args, void *widener)
{
    const struct widener *w = widener;
    if (e->op == OP_LOAD && w->wide[e->source->id])
        return expr_load(g, w->wide[e->source->id], args);
    if (e->op == OP_CAST && e->type == TYPE_F16)
        return expr_cast(g, TYPE_F32, args[0]);
    if (e->op == OP_BITCAST)
        return expr_bitcast(g, e->type, expr_cast(g, e->args[0]->type, args[0]));
    if (e->op == OP_SELECT && args[1]->type != args[2]->type)
        return expr_select(g, args[0], expr_cast(g, TYPE_F32, args[1]),
                           expr_cast(g, TYPE_F32, args[2]));
    return NULL;
}

static struct value *add_wide(struct widener *w, const struct value *half)
{
    struct value *wide = graph_add_value(w->g, TYPE_F32, &half->shape);
    wide->name = half->name;
    wide->producer = half->producer;
    wide->may_be_half = true;
    w->wide[half->id] = wide;
    return wide;
}

/* Appends a map that stores `from` in `to`, as its type. */
static void convert(struct graph *g, struct value *to, struct value *from, const struct node *owner)
{
    struct node *map = node_create_from(g, NODE_MAP, owner);
    const struct position at = node_add_outers(g, map, &from->shape);
    node_add_store(g, map,
                   (struct store){to, at, expr_cast(g, to->type, expr_load(g, from, at.at))});
}

static struct value *wide_or_copy(struct widener *w, struct value *half, const struct node *reader)
{
    if (w->wide[half->id])
        return w->wide[half->id];
    struct value *copy = graph_add_value(w->g, TYPE_F32, &half->shape);
    convert(w->g, copy, half, reader);
    return copy;
}

/* Both add to `results` the halves whose wide values the node makes. */
static void widen_moves(struct widener *w, struct node *node, struct move_list *moves,
                        struct value_list *results)
{
    for (int i = 0; i < moves->count; i++) {
        struct move *move = &moves->items[i];
        if (move->to->type != TYPE_F16 || !w->is_used[move->to->id])
            continue;
        if (!w->wide[move->to->id])
            list_push(w->g->arena, results, move->to);
        move->from = wide_or_copy(w, move->from, node);
        move->to = w->wide[move->to->id] ? w->wide[move->to->id] : add_wide(w, move->to);
    }
}

static bool touches_halves(struct graph *g, const struct node *node)
{
    const struct expr_list parts = node_parts_briefly(g, node);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->type == TYPE_F16)
            return true;
    }
    return false;
}

static void widen_kernel(struct widener *w, struct node *node, struct value_list *results)
{
    struct graph *g = w->g;
    if (node->rounds || !touches_halves(g, node))
        return;
    if (node->accumulators.count > 0)
        node->precision = PRECISION_FP16;
    node_rewrite(g, node, without_rounding, w);
    widen_moves(w, node, &node->moves, results);
    for (int i = 0; i < node->stores.count; i++) {
        struct store *store = &node->stores.items[i];
        struct value *half = store->target;
        if (w->wide[half->id]) {
            store->target = w->wide[half->id];
        } else if (w->is_used[half->id] && store->element->type != half->type) {
            store->target = add_wide(w, half);
            list_push(g->arena, results, half);
        }
        store->element = expr_cast(g, store->target->type, store->element);
    }
}

/* Rounds the results that this node is the producer of. A branch's or a stack's come later. */
static void round_results(struct widener *w, const struct node *node, struct value_list *results)
{
    int kept = 0;
    for (int i = 0; i < results->count; i++) {
        struct value *half = results->items[i];
        if (half->producer == node)
            convert(w->g, half, w->wide[half->id], node);
        else
            results->items[kept++] = half;
    }
    results->count = kept;
}

static bool has_halves(const struct graph *g)
{
    for (int i = 0; i < g->values.count; i++) {
        if (g->values.items[i]->type == TYPE_F16)
            return true;
    }
    return false;
}

bool widen_halves(struct graph *g, struct error *err)
{
    (void)err;
    if (!has_halves(g))
        return true;
    const size_t count = (size_t)g->values.count;
    struct widener w = {g, arena_array(g->arena, count, sizeof(bool)),
                        arena_array(g->arena, count, sizeof(bool)),
                        arena_array(g->arena, count, sizeof(struct value *))};
    find_uses(&w);
    const struct node_list nodes = take_nodes(g);
    struct value_list results = {0};
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        if (node_is_control(node)) {
            widen_moves(&w, node, &node->moves, &results);
            widen_moves(&w, node, &node->stacks, &results);
        } else {
            widen_kernel(&w, node, &results);
        }
        list_push(g->arena, &g->nodes, node);
        round_results(&w, node, &results);
    }
    return true;
}
