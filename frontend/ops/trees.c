/* TreeEnsemble. Every row walks every tree at once, one level in each iteration of a loop. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/guards.h"

#include "ir/control.h"

#include <math.h>

enum mode {
    LESS_EQUAL,
    LESS,
    GREATER_EQUAL,
    GREATER,
    EQUAL,
    NOT_EQUAL,
    MEMBER
};

/* A node is a row of integers. Leaves follow the nodes, as rows that lead back to themselves. */
enum field {
    IF_FALSE,
    IF_TRUE,
    FEATURE,
    ACCEPTS,     /* the outcomes of the comparison that count as true */
    FIRST_SPLIT, /* the values that it compares with: one, or the members of a set */
    SPLIT_COUNT,
    FIELDS
};

enum outcome {
    IS_BELOW = 1,
    IS_EQUAL = 2,
    IS_ABOVE = 4,
    IS_NAN = 8
};

struct forest {
    int nodes;
    int leaves;
    int32_t (*table)[FIELDS];
    LIST(double) splits;
    int widest; /* the most splits of a node */
    int64_t features;
};

static struct ints read_list(struct op *op, const char *name, int count, int64_t limit)
{
    const struct ints list = attr_ints(op, name);
    if (list.count != count)
        op_refuse(op, "attribute '%s' has %d entries, but needs %d", name, list.count, count);
    for (int i = 0; i < count; i++)
        if (list.items[i] < 0 || list.items[i] >= limit)
            op_refuse(op, "entry %d of attribute '%s' is out of range", i, name);
    return list;
}

static struct value *read_vector(struct op *op, const char *name, enum dtype type)
{
    struct value *vector = attr_tensor(op, name);
    if (vector->type != type || vector->shape.rank != 1 || vector->shape.dims[0]->min >= 1 << 28)
        op_refuse(op, "attribute '%s' must be a vector of %s", name, dtype_name(type));
    return vector;
}

static int length_of(const struct value *vector)
{
    return vector ? (int)vector->shape.dims[0]->min : 0;
}

static void read_branch(struct op *op, struct forest *f, enum field field, const char *ids,
                        const char *flags)
{
    const struct ints children = read_list(op, ids, f->nodes, INT32_MAX);
    const struct ints is_leaf = read_list(op, flags, f->nodes, 2);
    for (int n = 0; n < f->nodes; n++) {
        if (children.items[n] >= (is_leaf.items[n] ? f->leaves : f->nodes))
            op_refuse(op, "entry %d of attribute '%s' is out of range", n, ids);
        f->table[n][field] = (int32_t)(children.items[n] + (is_leaf.items[n] ? f->nodes : 0));
    }
    for (int n = f->nodes; n < f->nodes + f->leaves; n++)
        f->table[n][field] = n;
}

/* Takes the next set, which a NaN ends. */
static void read_members(struct op *op, struct forest *f, const struct value *members, int *next)
{
    for (; *next < length_of(members); ++*next) {
        const double member = scalar_load(members->type, members->data, *next).f;
        if (isnan(member)) {
            ++*next;
            return;
        }
        list_push(op->g->arena, &f->splits, member);
    }
    op_refuse(op, "attribute 'membership_values' needs a set, ended by NaN, for each such node");
}

static void read_tests(struct op *op, struct forest *f, const struct value *splits)
{
    static const int accepted[] = {
        [LESS_EQUAL] = IS_BELOW | IS_EQUAL,
        [LESS] = IS_BELOW,
        [GREATER_EQUAL] = IS_ABOVE | IS_EQUAL,
        [GREATER] = IS_ABOVE,
        [EQUAL] = IS_EQUAL,
        [NOT_EQUAL] = IS_BELOW | IS_ABOVE | IS_NAN,
        [MEMBER] = IS_EQUAL,
    };
    const char *missing = "nodes_missing_value_tracks_true";
    const struct ints nan_is_true =
        read_list(op, missing, attr_present(op, missing) ? f->nodes : 0, 2);
    const struct ints features = read_list(op, "nodes_featureids", f->nodes, INT32_MAX);
    const struct value *modes = read_vector(op, "nodes_modes", TYPE_U8);
    const struct value *members = attr_present(op, "membership_values")
                                      ? read_vector(op, "membership_values", splits->type)
                                      : NULL;
    int next_member = 0;
    for (int n = 0; n < f->nodes; n++) {
        const int mode = n < length_of(modes) ? ((const uint8_t *)modes->data)[n] : -1;
        if (mode < 0 || mode > MEMBER)
            op_refuse(op, "attribute 'nodes_modes' has no valid entry %d", n);
        int32_t *row = f->table[n];
        row[FEATURE] = (int32_t)features.items[n];
        row[ACCEPTS] = accepted[mode] | (nan_is_true.count && nan_is_true.items[n] ? IS_NAN : 0);
        row[FIRST_SPLIT] = f->splits.count;
        if (mode == MEMBER)
            read_members(op, f, members, &next_member);
        else
            list_push(op->g->arena, &f->splits, scalar_load(splits->type, splits->data, n).f);
        row[SPLIT_COUNT] = f->splits.count - row[FIRST_SPLIT];
        f->widest = row[SPLIT_COUNT] > f->widest ? row[SPLIT_COUNT] : f->widest;
        f->features = row[FEATURE] < f->features ? f->features : row[FEATURE] + 1;
    }
}

/* The most nodes on a path. Nodes are visited level by level, each after all its parents. */
static int count_levels(struct op *op, const struct forest *f, struct ints roots)
{
    struct arena *arena = op->g->arena;
    int *parents = arena_array(arena, (size_t)f->nodes + (size_t)f->leaves, sizeof *parents);
    int *levels = arena_array(arena, (size_t)f->nodes + (size_t)f->leaves, sizeof *levels);
    int *ready = arena_array(arena, (size_t)f->nodes, sizeof *ready);
    int count = 0;
    int deepest = 0;
    for (int n = 0; n < f->nodes; n++)
        for (int side = IF_FALSE; side <= IF_TRUE; side++)
            parents[f->table[n][side]]++;
    for (int n = 0; n < f->nodes; n++)
        if (parents[n] == 0)
            ready[count++] = n;
    for (int i = 0; i < count; i++) {
        deepest = levels[ready[i]] + 1;
        for (int side = IF_FALSE; side <= IF_TRUE; side++) {
            const int child = f->table[ready[i]][side];
            levels[child] = deepest;
            if (--parents[child] == 0 && child < f->nodes)
                ready[count++] = child;
        }
    }
    if (count < f->nodes || roots.count == 0)
        op_refuse(op, "there must be at least one tree, and no cycle");
    return deepest;
}

static struct value *make_vector(struct graph *g, enum dtype type, int count, const void *items,
                                 enum dtype from)
{
    void *data = arena_array(g->arena, (size_t)count, dtype_size(type));
    for (int i = 0; i < count; i++)
        scalar_store(type, data, i, scalar_cast(type, from, scalar_load(from, items, i)));
    return graph_add_constant(g, type, &(struct shape){1, {expr_index(g, count)}}, data);
}

static expr look_up(struct graph *g, struct value *table, expr row, int column)
{
    const expr at[] = {nearest_index(g, row, table->shape.dims[0]), expr_index(g, column)};
    return expr_load(g, table, at);
}

static expr flag_if(struct graph *g, expr condition, enum outcome outcome)
{
    return zero_unless(g, condition, expr_number(g, TYPE_I32, outcome));
}

/* Moves each of the [row, tree] places down one level. */
static struct value *descend(struct op *op, const struct forest *f, struct value *table,
                             struct value *splits, struct value *places)
{
    struct graph *g = op->g;
    struct value *input = op_input(op, 0);
    const struct nest nest = nest_begin(op, NODE_REDUCE, &places->shape);
    const expr node = expr_load(g, places, nest.at);
    const expr feature = nearest_index(g, look_up(g, table, node, FEATURE), input->shape.dims[1]);
    const expr x = load_wide(g, input, (expr[]){nest.at[0], feature});
    const expr i = expr_cast(g, TYPE_I32, node_add_inner(g, nest.node, expr_index(g, f->widest)));
    const expr split = look_up(g, splits, expr_add(g, look_up(g, table, node, FIRST_SPLIT), i), 0);
    expr outcome = flag_if(g, expr_less(g, x, split), IS_BELOW);
    outcome = expr_or(g, outcome, flag_if(g, expr_equal(g, x, split), IS_EQUAL));
    outcome = expr_or(g, outcome, flag_if(g, expr_less(g, split, x), IS_ABOVE));
    outcome = zero_unless(g, expr_less(g, i, look_up(g, table, node, SPLIT_COUNT)), outcome);
    outcome = expr_or(g, outcome, flag_if(g, is_nan(g, x), IS_NAN));
    const expr accepted = expr_and(g, outcome, look_up(g, table, node, ACCEPTS));
    const expr holds = at_least(g, node_accumulate(g, nest.node, OP_MAX, accepted), 1);
    return nest_store(
        g, &nest,
        expr_select(g, holds, look_up(g, table, node, IF_TRUE), look_up(g, table, node, IF_FALSE)));
}

/* The leaf that each row reaches in each tree. */
static struct value *find_leaves(struct graph *g, struct op *op, const struct forest *f)
{
    const struct value *x = op_input(op, 0);
    const struct ints roots =
        read_list(op, "tree_roots", attr_ints(op, "tree_roots").count, f->nodes);
    const int levels = count_levels(op, f, roots);
    const struct shape shape = {2, {expr_index(g, f->nodes + f->leaves), expr_index(g, FIELDS)}};
    struct value *table = graph_add_constant(g, TYPE_I32, &shape, f->table);
    struct value *splits =
        make_vector(g, dtype_for_arithmetic(x->type), f->splits.count, f->splits.items, TYPE_F64);
    struct value *starts = make_vector(g, TYPE_I32, roots.count, roots.items, TYPE_I64);
    const struct nest map =
        nest_begin(op, NODE_MAP, &(struct shape){2, {x->shape.dims[0], starts->shape.dims[0]}});
    struct value *places = nest_store(g, &map, expr_load(g, starts, &map.at[1]));
    struct loop *loop = loop_begin(g, expr_index(g, levels));
    places = descend(op, f, table, splits, loop_carry(g, loop, places, 0));
    return loop_end(g, loop, expr_bool(g, true), &places, NULL, 0)[0];
}

enum aggregate {
    AVERAGE,
    SUM,
    SMALLEST,
    LARGEST
};

/* A target that no leaf names gets 0. */
static struct value *aggregate(struct op *op, const struct forest *f, struct value *weights,
                               struct value *places)
{
    static const enum expr_op folds[] = {OP_ADD, OP_ADD, OP_MIN, OP_MAX};
    struct graph *g = op->g;
    const int64_t how = attr_size(op, "aggregate_function", AVERAGE, SUM);
    if (how > LARGEST)
        op_refuse(op, "attribute 'aggregate_function' must be from 0 to 3");
    const int64_t count = attr_size(op, "n_targets", 1, 0);
    const struct ints ids = read_list(op, "leaf_targetids", f->leaves, count);
    struct value *targets = make_vector(g, TYPE_I32, ids.count, ids.items, TYPE_I64);
    const expr *dims = places->shape.dims;
    const struct nest nest =
        nest_begin(op, NODE_REDUCE, &(struct shape){2, {dims[0], expr_index(g, count)}});
    const expr tree = node_add_inner(g, nest.node, dims[1]);
    const expr leaf = plus(g, expr_load(g, places, (expr[]){nest.at[0], tree}), -f->nodes);
    const expr named =
        expr_equal(g, look_up(g, targets, leaf, 0), expr_cast(g, TYPE_I32, nest.at[1]));
    const struct accumulator fold = {.op = folds[how],
                                     .term = widen(g, look_up(g, weights, leaf, 0))};
    const expr neutral = expr_const(g, fold.term->type, accumulator_identity(&fold));
    expr y = node_accumulate(g, nest.node, fold.op, expr_select(g, named, fold.term, neutral));
    y = zero_unless(g, expr_not(g, expr_equal(g, y, neutral)), y);
    return nest_store(g, &nest,
                      expr_cast(g, weights->type, how == AVERAGE ? divide(g, y, dims[1]) : y));
}

static struct value *lower_tree_ensemble(struct graph *g, struct op *op)
{
    static const char *const transforms[] = {NULL, "Softmax", "Sigmoid"};
    const struct value *x = op_input(op, 0);
    op_expect_rank(op, 0, 2, 2);
    /* A hint for the order of a walk's code. */
    attr_ignore(op, "nodes_hitrates");
    const int64_t transform = attr_size(op, "post_transform", 0, 0);
    if (transform >= COUNT_OF(transforms))
        op_refuse(op, "attribute 'post_transform' must be 0 (none), 1 (softmax) or 2 (logistic)");
    const struct value *splits = read_vector(op, "nodes_splits", x->type);
    struct value *weights = read_vector(op, "leaf_weights", x->type);
    struct forest f = {.nodes = length_of(splits), .leaves = length_of(weights), .widest = 1};
    f.table = arena_array(g->arena, (size_t)f.nodes + (size_t)f.leaves, sizeof *f.table);
    /* Leaves and empty sets read a split too. */
    list_push(g->arena, &f.splits, 0);
    read_branch(op, &f, IF_FALSE, "nodes_falsenodeids", "nodes_falseleafs");
    read_branch(op, &f, IF_TRUE, "nodes_truenodeids", "nodes_trueleafs");
    read_tests(op, &f, splits);
    op_require(op, at_least(g, x->shape.dims[1], (double)f.features),
               "the trees test more features than the input has");
    struct value *y = aggregate(op, &f, weights, find_leaves(g, op, &f));
    return transform ? delegate_plain(op, transforms[transform], y, NULL) : y;
}

static const struct op_row rows[] = {
    {"TreeEnsemble", 5, 1, 1, FLOATS, lower_tree_ensemble, 0},
};

const struct op_family tree_ops = {"ai.onnx.ml", rows, COUNT_OF(rows)};
