/* The three operators that describe a forest of decision trees. */
#include "frontend/ops/common/forest.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In the order of TreeEnsemble's numbers. */
static const struct {
    const char *name;
    int accepts;
} modes[] = {
    {"BRANCH_LEQ", IS_BELOW | IS_EQUAL},
    {"BRANCH_LT", IS_BELOW},
    {"BRANCH_GTE", IS_ABOVE | IS_EQUAL},
    {"BRANCH_GT", IS_ABOVE},
    {"BRANCH_EQ", IS_EQUAL},
    {"BRANCH_NEQ", IS_BELOW | IS_ABOVE | IS_NAN},
};

/* A branch for each node, with its feature and split, and IS_NAN if a missing value passes. */
static struct branch *read_tests(struct op *op, const struct value *splits)
{
    const int count = length_of(splits);
    const char *missing = "nodes_missing_value_tracks_true";
    const int flags = attr_ints(op, missing).count > 0 ? count : 0;
    const struct ints nan_passes = attr_indices(op, missing, flags, 2);
    const struct ints features = attr_counted(op, "nodes_featureids", count);
    /* Hints for the order of a walk's code. */
    attr_ignore(op, "nodes_hitrates");
    attr_ignore(op, "nodes_hitrates_as_tensor");
    struct branch *tests = arena_array(op->g->arena, (size_t)count, sizeof *tests);
    for (int n = 0; n < count; n++) {
        /* A leaf's feature may be anything, so only add_branch() refuses one. */
        const bool is_valid = features.items[n] >= 0 && features.items[n] < INT32_MAX;
        tests[n] = (struct branch){.feature = is_valid ? (int)features.items[n] : -1,
                                   .accepts = flags && nan_passes.items[n] ? IS_NAN : 0,
                                   .split = entry_of(splits, n)};
    }
    return tests;
}

/* Returns its node's number. */
static int add_branch(struct op *op, struct forest *f, struct branch branch)
{
    if (branch.feature < 0)
        op_refuse(op, "an entry of attribute 'nodes_featureids' is out of range");
    list_push(op->g->arena, &f->branches, branch);
    return f->leaves + f->branches.count - 1;
}

/* In the order of TreeEnsemble's numbers. */
enum aggregate {
    AVERAGE,
    SUM,
    SMALLEST,
    LARGEST
};

/* A target that no leaf weighs gets 0. */
static struct value *aggregate(struct op *op, const struct forest *f, enum aggregate how)
{
    static const enum expr_op folds[] = {OP_ADD, OP_ADD, OP_MIN, OP_MAX};
    struct graph *g = op->g;
    struct value *folded = forest_fold(op, f, folds[how], false);
    if (how == SUM)
        return folded;
    const struct nest map = map_begin(op, &folded->shape);
    const expr y = expr_load(g, folded, map.at);
    if (how == AVERAGE)
        return nest_store(g, &map, divide(g, y, expr_index(g, f->roots.count)));
    const expr is_unweighed = equals(g, y, how == SMALLEST ? INFINITY : -INFINITY);
    return nest_store(g, &map, zero_unless(g, expr_not(g, is_unweighed), y));
}

/* ---- TreeEnsemble, which lists branches and leaves apart ---- */

static struct value *read_vector(struct op *op, const char *name, enum dtype type)
{
    struct value *vector = attr_vector(op, name);
    if (!vector || vector->type != type)
        op_refuse(op, "attribute '%s' must be a vector of %s", name, dtype_name(type));
    return vector;
}

static void read_side(struct op *op, const struct forest *f, struct branch *tests, int count,
                      int side)
{
    const char *ids = side ? "nodes_truenodeids" : "nodes_falsenodeids";
    const struct ints children = attr_indices(op, ids, count, INT32_MAX);
    const struct ints is_leaf =
        attr_indices(op, side ? "nodes_trueleafs" : "nodes_falseleafs", count, 2);
    for (int n = 0; n < count; n++) {
        if (children.items[n] >= (is_leaf.items[n] ? f->leaves : count))
            op_refuse(op, "entry %d of attribute '%s' is out of range", n, ids);
        tests[n].next[side] = (int)children.items[n] + (is_leaf.items[n] ? 0 : f->leaves);
    }
}

static int compare_doubles(const void *a, const void *b)
{
    const double x = *(const double *)a;
    const double y = *(const double *)b;
    return (x > y) - (x < y);
}

/* A test for one of some sorted members, as a bisection that ends in tests for equality. */
static struct branch bisect(struct op *op, struct forest *f, struct branch test,
                            const double *members, int count)
{
    if (count <= 1) {
        test.accepts |= count ? IS_EQUAL : 0;
        test.split = count ? members[0] : 0;
        return test;
    }
    const int half = count / 2;
    const int above = add_branch(op, f, bisect(op, f, test, members + half, count - half));
    const int below = add_branch(op, f, bisect(op, f, test, members, half));
    return (struct branch){{above, below}, test.feature, IS_BELOW, members[half]};
}

/* Takes the set that starts at `*next`, and that a NaN ends. */
static struct branch test_membership(struct op *op, struct forest *f, struct branch test,
                                     const struct value *sets, int *next)
{
    LIST(double) members = {0};
    for (; *next < length_of(sets) && !isnan(entry_of(sets, *next)); ++*next)
        list_push(op->g->arena, &members, entry_of(sets, *next));
    if ((*next)++ >= length_of(sets))
        op_refuse(op,
                  "attribute 'membership_values' needs a set, ended by NaN, for each such node");
    if (members.count > 1)
        qsort(members.items, (size_t)members.count, sizeof(double), compare_doubles);
    return bisect(op, f, test, members.items, members.count);
}

static void read_branches(struct op *op, struct forest *f, enum dtype type)
{
    const struct value *splits = read_vector(op, "nodes_splits", type);
    const struct value *kinds = read_vector(op, "nodes_modes", TYPE_U8);
    const struct value *sets = attr_vector(op, "membership_values");
    const int count = length_of(splits);
    struct branch *tests = read_tests(op, splits);
    read_side(op, f, tests, count, 0);
    read_side(op, f, tests, count, 1);
    for (int n = 0; n < count; n++)
        add_branch(op, f, tests[n]);
    int next_member = 0;
    for (int n = 0; n < count; n++) {
        const int mode = n < length_of(kinds) ? (int)entry_of(kinds, n) : INT32_MAX;
        if (mode > COUNT_OF(modes))
            op_refuse(op, "attribute 'nodes_modes' has no valid entry %d", n);
        if (mode < COUNT_OF(modes))
            tests[n].accepts |= modes[mode].accepts;
        else
            tests[n] = test_membership(op, f, tests[n], sets, &next_member);
        f->branches.items[n] = tests[n];
    }
    const struct ints roots =
        attr_indices(op, "tree_roots", attr_ints(op, "tree_roots").count, count);
    for (int t = 0; t < roots.count; t++)
        list_push(op->g->arena, &f->roots, f->leaves + (int32_t)roots.items[t]);
}

static struct value *lower_tree_ensemble(struct graph *g, struct op *op)
{
    const enum dtype type = op_input(op, 0)->type;
    const int64_t how = attr_size(op, "aggregate_function", AVERAGE, SUM);
    if (how > LARGEST)
        op_refuse(op, "attribute 'aggregate_function' must be from 0 to 3");
    const int64_t transform = attr_size(op, "post_transform", 0, 0);
    if (transform > TRANSFORM_PROBIT)
        op_refuse(op, "attribute 'post_transform' must be from 0 to 4");
    const struct value *weights = read_vector(op, "leaf_weights", type);
    struct forest f = {.leaves = length_of(weights),
                       .targets = (int)attr_size(op, "n_targets", 1, 0)};
    const struct ints targets = attr_indices(op, "leaf_targetids", f.leaves, f.targets);
    for (int n = 0; n < f.leaves; n++)
        list_push(g->arena, &f.weights,
                  ((struct leaf_weight){n, (int)targets.items[n], entry_of(weights, n)}));
    read_branches(op, &f, type);
    forest_walk(op, &f, input_rows(op, 0, dtype_for_arithmetic(type)));
    struct value *scores = aggregate(op, &f, (enum aggregate)how);
    return convert_value(op, apply_transform(op, scores, (enum transform)transform), type);
}

/* ---- The classifier and the regressor, which name each node by its tree and an id ---- */

struct node_name {
    int64_t tree;
    int64_t id;
    int number; /* in the forest */
};

struct node_names {
    struct node_name *sorted;
    int count;
};

static int compare_names(const void *first, const void *second)
{
    const struct node_name *a = first;
    const struct node_name *b = second;
    return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree)
                              : (a->id > b->id) - (a->id < b->id);
}

static int find_node(struct op *op, const struct node_names *names, int64_t tree, int64_t id)
{
    const struct node_name wanted = {tree, id, 0};
    const struct node_name *found =
        bsearch(&wanted, names->sorted, (size_t)names->count, sizeof wanted, compare_names);
    if (!found)
        op_refuse(op, "tree %lld has no node %lld", (long long)tree, (long long)id);
    return found->number;
}

/* A list of floats, or the tensor that stands in for it; NULL if there is neither. */
static struct value *read_numbers(struct op *op, const char *name)
{
    struct value *list = attr_vector(op, name);
    struct value *tensor = attr_vector(op, arena_printf(op->g->arena, "%s_as_tensor", name));
    struct value *numbers = length_of(tensor) > 0 ? tensor : list;
    if (numbers && !dtype_is_float(numbers->type))
        op_refuse(op, "attribute '%s' must hold floats", name);
    return numbers;
}

/* Numbers the leaves and branches. A tree's root is the first of its nodes. */
static struct node_names name_nodes(struct op *op, struct forest *f, struct name_list kinds)
{
    const struct ints trees = attr_counted(op, "nodes_treeids", kinds.count);
    const struct ints ids = attr_counted(op, "nodes_nodeids", kinds.count);
    struct node_name *names = arena_array(op->g->arena, (size_t)kinds.count, sizeof *names);
    for (int n = 0; n < kinds.count; n++)
        f->leaves += strcmp(kinds.items[n], "LEAF") == 0;
    int leaves = 0;
    for (int n = 0; n < kinds.count; n++) {
        const int number = strcmp(kinds.items[n], "LEAF") == 0 ? leaves++ : f->leaves + n - leaves;
        names[n] = (struct node_name){trees.items[n], ids.items[n], number};
        if (n == 0 || trees.items[n] != trees.items[n - 1])
            list_push(op->g->arena, &f->roots, number);
    }
    qsort(names, (size_t)kinds.count, sizeof *names, compare_names);
    for (int n = 1; n < kinds.count; n++)
        if (compare_names(&names[n - 1], &names[n]) == 0)
            op_refuse(op, "tree %lld has node %lld twice", (long long)names[n].tree,
                      (long long)names[n].id);
    return (struct node_names){names, kinds.count};
}

static int outcomes_of(struct op *op, const char *mode)
{
    for (int m = 0; m < COUNT_OF(modes); m++)
        if (strcmp(modes[m].name, mode) == 0)
            return modes[m].accepts;
    op_refuse(op, "attribute 'nodes_modes' has the invalid entry '%.64s'", mode);
}

static struct node_names read_named_nodes(struct op *op, struct forest *f,
                                          const struct value *splits)
{
    const struct name_list kinds = attr_strings(op, "nodes_modes");
    if (kinds.count != length_of(splits))
        op_refuse(op, "attributes 'nodes_modes' and 'nodes_values' must have equally many entries");
    const struct node_names names = name_nodes(op, f, kinds);
    const struct ints trees = attr_ints(op, "nodes_treeids");
    const struct ints children[] = {attr_counted(op, "nodes_falsenodeids", kinds.count),
                                    attr_counted(op, "nodes_truenodeids", kinds.count)};
    struct branch *tests = read_tests(op, splits);
    for (int n = 0; n < kinds.count; n++) {
        if (strcmp(kinds.items[n], "LEAF") == 0)
            continue;
        tests[n].accepts |= outcomes_of(op, kinds.items[n]);
        for (int side = 0; side < 2; side++)
            tests[n].next[side] = find_node(op, &names, trees.items[n], children[side].items[n]);
        add_branch(op, f, tests[n]);
    }
    return names;
}

/* Reads the forest and walks it. The attributes of the weights start with `prefix`. */
static struct forest walk_named_forest(struct op *op, const char *prefix, int targets)
{
    struct arena *arena = op->g->arena;
    struct forest f = {.targets = targets};
    const struct value *splits = read_numbers(op, "nodes_values");
    const struct node_names names = read_named_nodes(op, &f, splits);
    const struct value *weights = read_numbers(op, arena_printf(arena, "%s_weights", prefix));
    const int count = length_of(weights);
    const struct ints trees = attr_counted(op, arena_printf(arena, "%s_treeids", prefix), count);
    const struct ints nodes = attr_counted(op, arena_printf(arena, "%s_nodeids", prefix), count);
    const struct ints ids = attr_indices(op, arena_printf(arena, "%s_ids", prefix), count, targets);
    for (int i = 0; i < count; i++) {
        const int node = find_node(op, &names, trees.items[i], nodes.items[i]);
        /* Old exporters weigh branches too, to no effect. */
        if (node < f.leaves)
            list_push(arena, &f.weights,
                      ((struct leaf_weight){node, (int)ids.items[i], entry_of(weights, i)}));
    }
    const bool is_double =
        op_input(op, 0)->type == TYPE_F64 || (splits && splits->type == TYPE_F64);
    forest_walk(op, &f, input_rows(op, 0, is_double ? TYPE_F64 : TYPE_F32));
    return f;
}

/* Column c gains entry c of `bases`, if there is one. */
static struct value *add_bases(struct op *op, struct value *scores, struct value *bases)
{
    struct graph *g = op->g;
    if (length_of(bases) == 0)
        return scores;
    if (length_of(bases) > scores->shape.dims[1]->min)
        op_refuse(op, "attribute 'base_values' has more entries than there are scores");
    const struct nest map = map_begin(op, &scores->shape);
    const expr base = zero_unless(g, expr_less(g, map.at[1], bases->shape.dims[0]),
                                  expr_load(g, bases, &map.at[1]));
    return nest_store(g, &map,
                      expr_add(g, expr_load(g, scores, map.at), expr_cast(g, scores->type, base)));
}

static struct value *lower_regressor(struct graph *g, struct op *op)
{
    static const enum aggregate choices[] = {SUM, AVERAGE, SMALLEST, LARGEST};
    (void)g;
    const struct forest f = walk_named_forest(op, "target", (int)attr_size(op, "n_targets", 1, 0));
    struct value *bases = read_numbers(op, "base_values");
    if (length_of(bases) != 0 && length_of(bases) != f.targets)
        op_refuse(op, "attribute 'base_values' must have one entry for each target");
    const int how = attr_choice(op, "aggregate_function", "SUM|AVERAGE|MIN|MAX");
    return finish_scores(op, add_bases(op, aggregate(op, &f, choices[how]), bases));
}

/* What a classifier's weights are like, which decides how its scores are read. */
struct weighting {
    bool weighs[2]; /* each of the first two classes */
    bool has_negative;
};

static struct weighting survey_weights(const struct forest *f)
{
    struct weighting w = {0};
    for (int i = 0; i < f->weights.count; i++) {
        if (f->weights.items[i].target < 2)
            w.weighs[f->weights.items[i].target] = true;
        w.has_negative |= f->weights.items[i].weight < 0;
    }
    return w;
}

/* `factor` * (column `from` + `base`), as a matrix of one column. */
static struct value *make_column(struct op *op, struct value *sums, int from, double base,
                                 double factor)
{
    struct graph *g = op->g;
    const struct nest map =
        map_begin(op, &(struct shape){2, {sums->shape.dims[0], expr_index(g, 1)}});
    const expr sum = expr_load(g, sums, (expr[]){map.at[0], expr_index(g, from)});
    return nest_store(g, &map, times(g, plus(g, sum, base), factor));
}

/* Sets the scores of two classes, and returns the position of the winner. Exporters mostly weigh
 * only class 0, and mean by that the probability of class 1, or its margin if any weight is
 * negative. The other cases are as in ONNX Runtime. */
static struct value *choose_of_two(struct op *op, struct value *sums, struct weighting w,
                                   const struct value *bases)
{
    const bool weighs_both = w.weighs[0] && w.weighs[1];
    const double threshold = w.has_negative || weighs_both ? 0 : 0.5;
    const double first_base = length_of(bases) > 0 && w.weighs[0] ? entry_of(bases, 0) : 0;
    const double second_base = length_of(bases) > 1 && w.weighs[1] ? entry_of(bases, 1) : 0;
    struct value *columns[] = {make_column(op, sums, 0, first_base, 1),
                               make_column(op, sums, 1, second_base, 1)};
    if (weighs_both && length_of(bases) > 1) {
        columns[0] = make_column(op, sums, 0, second_base, -1);
        columns[1] = make_column(op, sums, 0, second_base, 1);
    }
    if (w.weighs[1] || length_of(bases) > 1)
        op_set_output(op, 1, finish_scores(op, concat_values(op, columns, 2, 1)));
    else
        op_set_output(op, 1, finish_pair(op, columns[0], w.has_negative ? 0 : 1));
    return scores_above(op, columns[w.weighs[1]], 0, threshold);
}

/* A class that no leaf weighed scores 0, but must lose even to one with a negative score. */
static struct value *hide_unweighed(struct op *op, const struct forest *f, struct value *sums)
{
    struct graph *g = op->g;
    struct value *largest = forest_fold(op, f, OP_MAX, false);
    const struct nest map = map_begin(op, &sums->shape);
    const expr most = expr_load(g, largest, map.at);
    return nest_store(g, &map,
                      expr_select(g, equals(g, most, -INFINITY), most, expr_load(g, sums, map.at)));
}

static struct value *lower_classifier(struct graph *g, struct op *op)
{
    (void)g;
    struct value *classes = read_classes(op, "classlabels_int64s");
    struct value *bases = read_numbers(op, "base_values");
    const struct forest f = walk_named_forest(op, "class", length_of(classes));
    const struct weighting w = survey_weights(&f);
    struct value *sums = forest_fold(op, &f, OP_ADD, !w.has_negative);
    if (f.targets == 2)
        return name_classes(op, classes, choose_of_two(op, sums, w, bases));
    sums = add_bases(op, sums, bases);
    op_set_output(op, 1, finish_scores(op, sums));
    if (w.has_negative && length_of(bases) == 0)
        sums = hide_unweighed(op, &f, sums);
    return name_classes(op, classes, best_columns(op, sums));
}

const struct op_row tree_ops[] = {
    {"ai.onnx.ml.TreeEnsemble", 5, 1, 1, FLOATS, lower_tree_ensemble, 0},
    {"ai.onnx.ml.TreeEnsembleClassifier", 1, 1, 1, NUMBERS, lower_classifier, 0},
    {"ai.onnx.ml.TreeEnsembleRegressor", 1, 1, 1, NUMBERS, lower_regressor, 0},
    {0},
};
