#include "frontend/ops/common/forest.h"

#include "frontend/ops/common/tables.h"

#include "base/integers.h"
#include "ir/control.h"

enum {
    LEVELS_PER_KERNEL = 10,
    MAX_TABLE_ENTRIES = 1 << 28
};

struct subtree {
    int depth; /* the most branches on a path down from here */
    int first; /* its leaves weigh targets from `first` up to, but not including, `end` */
    int end;
};

static const struct subtree *tree_at(const struct forest *f, int t)
{
    return &f->subtrees[f->roots.items[t]];
}

static void widen_targets(struct subtree *tree, int first, int end)
{
    if (first == end)
        return;
    tree->first = tree->first == tree->end || first < tree->first ? first : tree->first;
    tree->end = end > tree->end ? end : tree->end;
}

/* The branches, each after all its parents. */
static int *order_branches(struct op *op, const struct forest *f)
{
    struct arena *arena = op->g->arena;
    const int count = f->branches.count;
    int *parents = arena_array(arena, (size_t)f->leaves + (size_t)count, sizeof *parents);
    int *order = arena_array(arena, (size_t)count, sizeof *order);
    int ordered = 0;
    for (int b = 0; b < count; b++)
        for (int side = 0; side < 2; side++)
            parents[f->branches.items[b].next[side]]++;
    for (int b = 0; b < count; b++)
        if (parents[f->leaves + b] == 0)
            order[ordered++] = b;
    for (int i = 0; i < ordered; i++) {
        for (int side = 0; side < 2; side++) {
            const int child = f->branches.items[order[i]].next[side];
            if (--parents[child] == 0 && child >= f->leaves)
                order[ordered++] = child - f->leaves;
        }
    }
    if (ordered < count || f->roots.count == 0)
        op_refuse(op, "there must be at least one tree, and no cycle");
    return order;
}

static struct subtree *measure_subtrees(struct op *op, const struct forest *f)
{
    struct subtree *all =
        arena_array(op->g->arena, (size_t)f->leaves + (size_t)f->branches.count, sizeof *all);
    const int *order = order_branches(op, f);
    for (int i = 0; i < f->weights.count; i++) {
        const struct leaf_weight *w = &f->weights.items[i];
        widen_targets(&all[w->leaf], w->target, w->target + 1);
    }
    for (int i = f->branches.count - 1; i >= 0; i--) {
        struct subtree *own = &all[f->leaves + order[i]];
        for (int side = 0; side < 2; side++) {
            const struct subtree *child = &all[f->branches.items[order[i]].next[side]];
            own->depth = child->depth < own->depth ? own->depth : child->depth + 1;
            widen_targets(own, child->first, child->end);
        }
    }
    return all;
}

/* ---- The walk ---- */

/* On the device, a node is a row of integers. A leaf leads back to itself. */
enum field {
    IF_FALSE,
    IF_TRUE,
    FEATURE,
    ACCEPTS,
    FIELDS
};

struct walk {
    struct value *rows;
    struct value *nodes;
    struct value *splits;
    int all_accept; /* the outcomes that need no look at the node */
    int any_accepts;
};

static struct walk make_tables(struct op *op, const struct forest *f, struct value *rows)
{
    struct graph *g = op->g;
    const int count = f->leaves + f->branches.count;
    int32_t(*nodes)[FIELDS] = arena_array(g->arena, (size_t)count, sizeof *nodes);
    double *splits = arena_array(g->arena, (size_t)count, sizeof *splits);
    struct walk walk = {.rows = rows, .all_accept = ~0};
    int last_feature = -1;
    for (int n = 0; n < count; n++) {
        const struct branch b =
            n < f->leaves ? (struct branch){.next = {n, n}} : f->branches.items[n - f->leaves];
        nodes[n][IF_FALSE] = b.next[0];
        nodes[n][IF_TRUE] = b.next[1];
        nodes[n][FEATURE] = b.feature;
        nodes[n][ACCEPTS] = b.accepts;
        splits[n] = b.split;
        if (n < f->leaves)
            continue;
        walk.all_accept &= b.accepts;
        walk.any_accepts |= b.accepts;
        last_feature = b.feature > last_feature ? b.feature : last_feature;
    }
    op_require(op, at_least(g, rows->shape.dims[1], last_feature + 1.0),
               "the trees test more features than the input has");
    walk.nodes = graph_add_constant(
        g, TYPE_I32, &(struct shape){2, {expr_index(g, count), expr_index(g, FIELDS)}}, nodes);
    walk.splits = make_vector(g, f->type, count, splits, TYPE_F64);
    return walk;
}

static expr test_holds(struct graph *g, const struct walk *walk, expr accepts, expr x, expr split)
{
    const expr outcomes[] = {expr_less(g, x, split), expr_equal(g, x, split),
                             expr_less(g, split, x), is_nan(g, x)};
    expr holds = expr_bool(g, false);
    for (int i = 0; i < COUNT_OF(outcomes); i++) {
        const expr listed = at_least(g, expr_and(g, accepts, number_like(g, accepts, 1 << i)), 1);
        if (walk->any_accepts & 1 << i)
            holds =
                expr_or(g, holds,
                        walk->all_accept & 1 << i ? outcomes[i] : expr_and(g, outcomes[i], listed));
    }
    return holds;
}

/* The node one level below `node`, for a row. */
static expr step_down(struct graph *g, const struct walk *walk, expr row, expr node)
{
    const expr at = nearest_index(g, node, walk->nodes->shape.dims[0]);
    const expr feature = expr_load(g, walk->nodes, (expr[]){at, expr_index(g, FEATURE)});
    const expr x = expr_load(g, walk->rows,
                             (expr[]){row, nearest_index(g, feature, walk->rows->shape.dims[1])});
    const expr accepts = expr_load(g, walk->nodes, (expr[]){at, expr_index(g, ACCEPTS)});
    const expr holds = test_holds(g, walk, accepts, x, expr_load(g, walk->splits, &at));
    return expr_load(g, walk->nodes, (expr[]){at, expr_cast(g, TYPE_INDEX, holds)});
}

static struct value *descend(struct op *op, const struct walk *walk, struct value *places,
                             int levels)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &places->shape);
    expr node = expr_load(g, places, map.at);
    for (int level = 0; level < levels; level++)
        node = step_down(g, walk, map.at[1], node);
    return nest_store(g, &map, node);
}

void forest_walk(struct op *op, struct forest *f, struct value *rows)
{
    struct graph *g = op->g;
    f->type = rows->type;
    f->subtrees = measure_subtrees(op, f);
    int depth = 0;
    for (int t = 0; t < f->roots.count; t++)
        depth = (int)larger(depth, tree_at(f, t)->depth);
    struct value *roots = make_vector(g, TYPE_I32, f->roots.count, f->roots.items, TYPE_I32);
    const struct nest map =
        map_begin(op, &(struct shape){2, {roots->shape.dims[0], rows->shape.dims[0]}});
    f->reached = nest_store(g, &map, expr_load(g, roots, map.at));
    if (depth == 0)
        return;
    const struct walk walk = make_tables(op, f, rows);
    const int trips = (depth + LEVELS_PER_KERNEL - 1) / LEVELS_PER_KERNEL;
    struct loop *loop = loop_begin(g, expr_index(g, trips));
    struct value *places =
        descend(op, &walk, loop_carry(g, loop, f->reached, 0), (depth + trips - 1) / trips);
    f->reached = loop_end(g, loop, expr_bool(g, true), &places, NULL, 0)[0];
}

/* ---- The leaves' weights ---- */

static void check_table_size(struct op *op, int64_t entries)
{
    if (entries > MAX_TABLE_ENTRIES)
        op_refuse(op, "the leaves' weights need a table of over %d entries; use fewer targets",
                  MAX_TABLE_ENTRIES);
}

/* What a leaf gives a target. Each keeps a run of weights, from its first target to its last. */
static expr weight_of(struct op *op, const struct forest *f, enum expr_op fold, expr neutral,
                      expr leaf, expr target)
{
    struct graph *g = op->g;
    int32_t *starts = arena_array(g->arena, (size_t)f->leaves, sizeof *starts);
    int32_t *firsts = arena_array(g->arena, (size_t)f->leaves, sizeof *firsts);
    int32_t *counts = arena_array(g->arena, (size_t)f->leaves, sizeof *counts);
    int total = 0;
    for (int n = 0; n < f->leaves; n++) {
        starts[n] = total;
        firsts[n] = f->subtrees[n].first;
        counts[n] = f->subtrees[n].end - firsts[n];
        check_table_size(op, (int64_t)total + counts[n]);
        total += counts[n];
    }
    if (total == 0)
        return neutral;
    union scalar *weights = arena_array(g->arena, (size_t)total, sizeof *weights);
    for (int i = 0; i < total; i++)
        weights[i] = neutral->constant;
    for (int i = 0; i < f->weights.count; i++) {
        const struct leaf_weight *w = &f->weights.items[i];
        union scalar *entry = &weights[starts[w->leaf] + w->target - firsts[w->leaf]];
        *entry = op_apply(fold, TYPE_F64, *entry, (union scalar){.f = w->weight});
    }
    const expr place = expr_sub(g, target, look_up_index(g, firsts, f->leaves, leaf));
    const expr weight = look_up(g, make_vector(g, f->type, total, weights, TYPE_F64),
                                expr_add(g, look_up_index(g, starts, f->leaves, leaf), place));
    return expr_select(g, expr_within(g, place, look_up_index(g, counts, f->leaves, leaf)), weight,
                       neutral);
}

/* For each target, the trees that weigh it. A boosted classifier's each weigh only one. */
struct tree_lists {
    int32_t *counts;
    int longest;
    int32_t *trees; /* [target, longest]; NULL if every list holds all the trees */
};

static struct tree_lists list_trees(struct op *op, const struct forest *f)
{
    struct arena *arena = op->g->arena;
    int64_t pairs = 0;
    for (int t = 0; t < f->roots.count; t++)
        pairs += tree_at(f, t)->end - tree_at(f, t)->first;
    /* Lists pay only if they leave out most of the pairs of a tree and a target. */
    if (2 * pairs >= (int64_t)f->roots.count * f->targets)
        return (struct tree_lists){.longest = f->roots.count};
    check_table_size(op, pairs + f->targets);
    struct tree_lists lists = {.counts = arena_array(arena, (size_t)f->targets, sizeof(int32_t)),
                               .longest = 1};
    for (int t = 0; t < f->roots.count; t++)
        for (int c = tree_at(f, t)->first; c < tree_at(f, t)->end; c++)
            lists.longest = (int)larger(lists.longest, ++lists.counts[c]);
    check_table_size(op, (int64_t)lists.longest * f->targets);
    lists.trees = arena_array(arena, (size_t)lists.longest * (size_t)f->targets, sizeof(int32_t));
    int *filled = arena_array(arena, (size_t)f->targets, sizeof *filled);
    for (int t = 0; t < f->roots.count; t++)
        for (int c = tree_at(f, t)->first; c < tree_at(f, t)->end; c++)
            lists.trees[c * lists.longest + filled[c]++] = t;
    return lists;
}

/* Gives `nest`, which is [row, target], an inner axis over the trees. Returns each one's weight. */
static expr weigh_trees(struct op *op, const struct forest *f, const struct nest *nest,
                        enum expr_op fold)
{
    struct graph *g = op->g;
    const struct accumulator kind = {.op = fold, .term = expr_number(g, f->type, 0)};
    const expr neutral = expr_const(g, f->type, accumulator_identity(&kind));
    const struct tree_lists lists = list_trees(op, f);
    const expr target = nest->at[1];
    const expr entry = node_add_inner(g, nest->node, expr_index(g, lists.longest));
    expr tree = entry;
    expr is_listed = expr_bool(g, true);
    if (lists.trees) {
        const expr offset = expr_add(g, expr_scale(g, target, lists.longest), entry);
        tree = nearest_index(g, look_up_index(g, lists.trees, lists.longest * f->targets, offset),
                             f->reached->shape.dims[0]);
        is_listed = expr_less(g, entry, look_up_index(g, lists.counts, f->targets, target));
    }
    const expr leaf = nearest_index(g, expr_load(g, f->reached, (expr[]){tree, nest->at[0]}),
                                    expr_index(g, f->leaves));
    return expr_select(g, is_listed, weight_of(op, f, fold, neutral, leaf, target), neutral);
}

struct value *forest_fold(struct op *op, const struct forest *f, enum expr_op fold, bool in_order)
{
    struct graph *g = op->g;
    const struct shape shape = {2, {f->reached->shape.dims[1], expr_index(g, f->targets)}};
    struct value *zeros = in_order ? zeros_of(op, f->type, &shape) : NULL;
    const struct nest nest = nest_begin(op, in_order ? NODE_SCATTER : NODE_REDUCE, &shape);
    const expr weight = weigh_trees(op, f, &nest, fold);
    if (in_order)
        return node_scatter(g, nest.node, zeros, nest.at, weight, fold, NULL);
    return nest_store(g, &nest, node_accumulate(g, nest.node, fold, weight));
}
