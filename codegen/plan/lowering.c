#include "codegen/plan/lowering.h"

#include "codegen/lower/packing.h"
#include "codegen/lower/passes.h"

/* What a pass does to one node. The nodes that it appends to the graph end up before that node. */
typedef void (*node_pass)(struct lowering *l, struct lowered_node *n);

static bool has_kernel(struct graph *g, const struct lowered_node *n)
{
    const struct node *node = n->problem.node;
    return !node_is_control(node) && !is_absorbed(n) &&
           !expr_is(node_extent(g, node, ~node->inner), 0);
}

/* New nodes go through the pass too. A node that is left with no stores is dropped. */
static void lower_node(struct lowering *l, struct lowered_node *n, node_pass pass)
{
    struct graph *g = l->gen.g;
    struct node *node = n->problem.node;
    expr runs = node->runs;
    if (node_is_control(node))
        l->key_ranges.count = 0;
    if (has_kernel(g, n))
        pass(l, n);
    const struct node_list added = take_nodes(g);
    const bool is_replaced = !node_is_control(node) && node->stores.count == 0;
    for (int i = 0; i < added.count; i++) {
        struct lowered_node next = {{l->gen, .node = added.items[i]}, .is_helper = !is_replaced};
        if (is_replaced || !n->problem.is_tuned)
            next.problem.forced = n->problem.forced;
        next.problem.is_tuned = n->problem.is_tuned;
        node_restrict(g, added.items[i], runs);
        added.items[i]->batch = node->batch ? node->batch : added.items[i]->batch;
        next.problem.batch = added.items[i]->batch;
        lower_node(l, arena_copy(g->arena, &next, sizeof next), pass);
    }
    if (!is_replaced)
        list_push(g->arena, &l->nodes, n);
}

static void lower_each(struct lowering *l, node_pass pass)
{
    struct graph *g = l->gen.g;
    const struct lowering before = *l;
    l->nodes.count = l->nodes.capacity = 0;
    take_nodes(g);
    for (int i = 0; i < before.nodes.count; i++)
        lower_node(l, before.nodes.items[i], pass);
    for (int i = 0; i < l->nodes.count; i++)
        list_push(g->arena, &g->nodes, l->nodes.items[i]->problem.node);
}

static void join_concats(struct lowering *l, struct lowered_node *n)
{
    store_into_concats(l->concats, n->problem.node);
}

static void bound_keys(struct lowering *l, struct lowered_node *n)
{
    struct attention *attention = (struct attention *)n->problem.attention;
    if (attention)
        attention->ranges = find_key_ranges(l->gen.g, l->gen.target, attention, &l->key_ranges);
}

static void arrange_channels(struct lowering *l, struct lowered_node *n)
{
    if (!n->problem.attention)
        put_channels_last(l->gen.g, l->gen.target, n->problem.node);
}

static void separate_pools(struct lowering *l, struct lowered_node *n)
{
    if (!n->problem.attention)
        separate_windows(l->gen.g, n->problem.node);
}

static void keep_loops_short(struct lowering *l, struct lowered_node *n)
{
    if (!n->is_helper && !n->problem.attention)
        shorten_loops(l->gen.g, l->gen.target, n->problem.node);
}

static void cheapen_maths(struct lowering *l, struct lowered_node *n)
{
    struct graph *g = l->gen.g;
    struct attention *attention = (struct attention *)n->problem.attention;
    if (is_ordered(n->problem.node))
        return;
    if (!attention)
        roughen_half_results(g, n->problem.node);
    if (!l->gen.target->has_slow_builtins)
        return;
    spell_out_slow_functions(g, n->problem.node);
    if (attention)
        attention->score = without_slow_functions(g, attention->score);
}

static void reshape_reductions(struct lowering *l, struct lowered_node *n)
{
    if (n->problem.attention)
        return;
    split_phases(l->gen.g, n->problem.node);
    fold_zero_points(l->gen.g, l->gen.target, n->problem.node);
    pair_taps(l->gen.g, l->gen.target, n->problem.node);
    if (!n->is_helper)
        split_long_rows(l->gen.g, l->gen.target, n->problem.node);
    multiply_by_reciprocals(l->gen.g, n->problem.node);
}

/* How an operand is packed depends on the template and the schedule, so those are chosen here.
 * Other nodes' are chosen when the planner has settled where their results go. */
static void pack_operands(struct lowering *l, struct lowered_node *n)
{
    struct graph *g = l->gen.g;
    struct node *node = n->problem.node;
    if (n->problem.attention)
        return;
    pack_gates(g, l->gen.target, node);
    if (node->kind != NODE_CONTRACT)
        return;
    choose_kernels(&n->problem, expr_bool(g, true), &n->variants);
    const struct problem *chosen = n->variants.list.items[0].problem;
    if (!chosen->kind->prepare && !chosen->kind->pack) {
        n->variants = (struct variants){0};
        pad_filtered_rows(g, l->gen.target, node);
        pack_filter(g, node);
    } else if (chosen->contraction && g->nodes.count > 0 && !g->nodes.items[0]->runs) {
        unflatten_operands(g, chosen->contraction, node);
    }
}

/* Moves a node that reads only weights to the front, where all others can read its result. */
static void bring_forward(struct lowering *l, const struct node *node)
{
    struct node **nodes = l->gen.g->nodes.items;
    int place = 0;
    while (nodes[place] != node)
        place++;
    struct lowered_node *moved = l->nodes.items[place];
    for (; place >= 0; place--) {
        l->nodes.items[place] = place > 0 ? l->nodes.items[place - 1] : moved;
        nodes[place] = l->nodes.items[place]->problem.node;
    }
}

static void tie_weights(struct lowering *l)
{
    struct graph *g = l->gen.g;
    const struct node **copies = arena_array(g->arena, (size_t)g->values.count, sizeof(void *));
    for (int i = l->nodes.count - 1; i >= 0; i--) {
        const struct lowered_node *n = l->nodes.items[i];
        const struct value *weight = n->is_helper ? copied_weight(n->problem.node) : NULL;
        if (weight)
            copies[weight->id] = n->problem.node;
    }
    for (int i = 0; i < l->nodes.count; i++) {
        const struct lowered_node *n = l->nodes.items[i];
        struct node *node = n->problem.node;
        if (n->is_helper || n->problem.attention || node->kind > NODE_REDUCE)
            continue;
        const struct value_list sources = node_sources(g, node);
        for (int j = 0; j < sources.count; j++) {
            const struct node *copy = copies[sources.items[j]->id];
            if (copy && look_up_in_copy(g, node, copy))
                bring_forward(l, copy);
        }
    }
}

static const struct {
    const char *name;
    node_pass run;
} passes[] = {
    {"join-concats", join_concats},
    {"bound-keys", bound_keys},
    {"arrange-channels", arrange_channels},
    {"separate-pools", separate_pools},
    {"shorten-loops", keep_loops_short},
    {"cheapen-maths", cheapen_maths},
    {"reshape-reductions", reshape_reductions},
    {"pack-operands", pack_operands},
};

/* A symbol with no upper bound is taken to be typical; the runtime checks what that implies. */
static const int64_t *find_largest_sizes(struct graph *g)
{
    int64_t *sizes =
        arena_copy(g->arena, graph_typical_sizes(g), (size_t)g->symbols.count * sizeof *sizes);
    for (int i = 0; i < g->symbols.count; i++) {
        if (g->symbols.items[i].size->max < SYMBOL_UNBOUNDED)
            sizes[i] = g->symbols.items[i].size->max;
    }
    return sizes;
}

static void list_nodes(struct lowering *l)
{
    struct graph *g = l->gen.g;
    const struct plan_request *request = l->request;
    const struct attention_list fused = find_fused_attentions(&l->gen);
    for (int i = 0; i < g->nodes.count; i++) {
        struct lowered_node n = {.problem = {l->gen, .node = g->nodes.items[i]}};
        n.problem.attention = attention_with(&fused, n.problem.node);
        n.problem.is_tuned = request->tuned != NULL;
        n.problem.forced = request->tuned ? request->tuned[i] : request->forced;
        list_push(g->arena, &l->nodes, arena_copy(g->arena, &n, sizeof n));
    }
    l->concats = survey_concats(g, fused);
}

static bool finish(const struct lowering *l, const char *pass, struct error *err)
{
    const struct plan_request *request = l->request;
    const char *variety = request->tuned ? "-tuned" : request->piece_bytes ? "-pieces" : "";
    const char *name =
        arena_printf(l->gen.g->arena, "%s%s/%s", request->target->name, variety, pass);
    return finish_pass(l->gen.g, name, request->observer, err);
}

/* With so many targets, only the result is verified, unless an observer wants each pass. */
bool lower_graph(const struct graph *g, const struct plan_request *request, struct lowering *out,
                 struct error *err)
{
    struct graph *copy = graph_copy(request->arena ? request->arena : g->arena, g);
    *out = (struct lowering){request, .gen = {copy, request->target, find_largest_sizes(copy)}};
    if (request->piece_bytes) {
        split_weights(copy, request->piece_bytes);
        if (!finish(out, "split-weights", err))
            return false;
    }
    list_nodes(out);
    for (int i = 0; i < COUNT_OF(passes); i++) {
        lower_each(out, passes[i].run);
        if (request->observer && !finish(out, passes[i].name, err))
            return false;
    }
    tie_weights(out);
    return finish(out, request->observer ? "tie-weights" : "lowering", err);
}
