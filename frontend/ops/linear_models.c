/* Linear models and support vector machines, and the distances that the latter need. */
#include "frontend/ops/common/scores.h"

/* A list of floats that makes `count` equal rows. */
static struct value *attr_rows(struct op *op, const char *name, int64_t count)
{
    const int entries = attr_floats(op, name).count;
    if (entries == 0 || count == 0 || entries % count != 0)
        op_refuse(op, "attribute '%s' has %d entries, but needs a multiple of %lld", name, entries,
                  (long long)count);
    return attr_array(
        op, name,
        &(struct shape){2, {expr_index(op->g, count), expr_index(op->g, entries / count)}});
}

static struct value *attr_line(struct op *op, const char *name, int64_t count)
{
    return attr_array(op, name, &(struct shape){1, {expr_index(op->g, count)}});
}

static struct value *linear_scores(struct op *op, int64_t count)
{
    struct value *intercepts =
        attr_floats(op, "intercepts").count > 0 ? attr_line(op, "intercepts", count) : NULL;
    return weigh_rows(op, input_rows(op, 0, TYPE_F32), attr_rows(op, "coefficients", count),
                      intercepts);
}

static struct value *lower_linear_regressor(struct graph *g, struct op *op)
{
    (void)g;
    return finish_scores(op, linear_scores(op, attr_size(op, "targets", 1, 1)));
}

static struct value *lower_linear_classifier(struct graph *g, struct op *op)
{
    (void)g;
    /* It says how the model was trained. */
    attr_ignore(op, "multi_class");
    struct value *classes = read_classes(op, "classlabels_ints");
    const bool is_margin = length_of(classes) == 2 && attr_floats(op, "intercepts").count == 1;
    struct value *scores = linear_scores(op, is_margin ? 1 : length_of(classes));
    op_set_output(op, 1, is_margin ? finish_pair(op, scores, 1) : finish_scores(op, scores));
    return name_classes(op, classes,
                        is_margin ? scores_above(op, scores, 0, 0) : best_columns(op, scores));
}

/* Between each row of `a` and each of `b`. Expanding the square into a product would cancel. */
static struct value *distances(struct op *op, struct value *a, struct value *b, bool squared)
{
    struct graph *g = op->g;
    const expr width =
        op_require_equal(op, a->shape.dims[1], b->shape.dims[1], "the numbers of features");
    const struct nest nest =
        nest_begin(op, NODE_REDUCE, &(struct shape){2, {a->shape.dims[0], b->shape.dims[0]}});
    const expr k = node_add_inner(g, nest.node, width);
    const expr gap = expr_sub(g, load_wide(g, a, (expr[]){nest.at[0], k}),
                              load_wide(g, b, (expr[]){nest.at[1], k}));
    const expr sum = nest_sum(g, &nest, expr_mul(g, gap, gap));
    return nest_store_as(g, &nest, a->type, squared ? sum : expr_unary(g, OP_SQRT, sum));
}

static struct value *lower_distances(struct graph *g, struct op *op)
{
    (void)g;
    struct value *a = op_expect_rank(op, 0, 2, 2);
    struct value *b = op_input_ranked(op, 1, 2);
    return distances(op, a, b, attr_choice(op, "metric", "sqeuclidean|euclidean") == 0);
}

enum kernel {
    LINEAR,
    POLYNOMIAL,
    RADIAL,
    SIGMOID
};

/* [row, vector]: how alike each row and each of the `count` support vectors are. */
static struct value *similarities(struct op *op, int64_t count)
{
    struct graph *g = op->g;
    const int kernel = attr_choice(op, "kernel_type", "LINEAR|POLY|RBF|SIGMOID");
    const struct floats given = attr_floats(op, "kernel_params");
    if (given.count != 0 && given.count != 3)
        op_refuse(op, "attribute 'kernel_params' must hold gamma, coef0 and the degree");
    const float *parameters = given.count ? given.items : (const float[3]){0};
    struct value *rows = input_rows(op, 0, TYPE_F32);
    struct value *vectors = attr_rows(op, "support_vectors", count);
    struct value *raw =
        kernel == RADIAL ? distances(op, rows, vectors, true) : weigh_rows(op, rows, vectors, NULL);
    if (kernel == LINEAR)
        return raw;
    const struct nest map = map_begin(op, &raw->shape);
    const expr x = expr_load(g, raw, map.at);
    if (kernel == RADIAL)
        return nest_store(g, &map, expr_unary(g, OP_EXP, times(g, x, -parameters[0])));
    const expr y = plus(g, times(g, x, parameters[0]), parameters[1]);
    return nest_store(g, &map,
                      kernel == SIGMOID
                          ? expr_unary(g, OP_TANH, y)
                          : expr_binary(g, OP_POW, y, number_like(g, y, parameters[2])));
}

/* `count` weighted sums, plus the first rho. With no support vectors they weigh the features. */
static struct value *weigh_vectors(struct op *op, int64_t vectors, int64_t count)
{
    const struct floats rho = attr_floats(op, "rho");
    if (rho.count == 0)
        op_refuse(op, "attribute 'rho' is missing");
    attr_ignore(op, "kernel_type");
    attr_ignore(op, "kernel_params");
    attr_ignore(op, "support_vectors");
    struct value *rows = vectors > 0 ? similarities(op, vectors) : input_rows(op, 0, TYPE_F32);
    return weigh_rows(op, rows, attr_rows(op, "coefficients", count),
                      make_vector(op->g, TYPE_F32, 1, rho.items, TYPE_F32));
}

static struct value *lower_svm_regressor(struct graph *g, struct op *op)
{
    /* ONNX Runtime applies none. */
    read_transform(op);
    struct value *y = weigh_vectors(op, attr_size(op, "n_supports", 0, 0), 1);
    if (attr_int(op, "one_class", 0) == 0)
        return y;
    const struct nest map = map_begin(op, &y->shape);
    const expr x = expr_load(g, y, map.at);
    return nest_store(
        g, &map, expr_select(g, exceeds(g, x, 0), number_like(g, x, 1), number_like(g, x, -1)));
}

/* [row, class, rival]: what the class's support vectors add to its contest with the rival. Rivals
 * are numbered without the class itself. */
static struct value *sum_by_class(struct op *op, int classes)
{
    struct graph *g = op->g;
    const struct ints sizes = attr_indices(op, "vectors_per_class", classes, INT32_MAX / classes);
    int32_t *starts = arena_array(g->arena, (size_t)classes + 1, sizeof *starts);
    int64_t largest = 0;
    for (int c = 0; c < classes; c++) {
        starts[c + 1] = starts[c] + (int32_t)sizes.items[c];
        largest = sizes.items[c] > largest ? sizes.items[c] : largest;
    }
    struct value *alike = similarities(op, starts[classes]);
    const expr rivals = expr_index(g, classes - 1);
    struct value *weights =
        attr_array(op, "coefficients", &(struct shape){2, {rivals, alike->shape.dims[1]}});
    const struct nest nest =
        nest_begin(op, NODE_REDUCE,
                   &(struct shape){3, {alike->shape.dims[0], expr_index(g, classes), rivals}});
    const expr member = node_add_inner(g, nest.node, expr_index(g, largest));
    const expr vector = expr_add(g, look_up_index(g, starts, classes, nest.at[1]), member);
    const expr at = nearest_index(g, vector, alike->shape.dims[1]);
    const expr term = expr_mul(g, expr_load(g, alike, (expr[]){nest.at[0], at}),
                               expr_load(g, weights, (expr[]){nest.at[2], at}));
    const expr is_member = expr_less(g, vector, look_up_index(g, starts + 1, classes, nest.at[1]));
    return nest_store(g, &nest, nest_sum(g, &nest, zero_unless(g, is_member, term)));
}

/* [row, pair]: above 0 if the first class of the pair wins. */
static struct value *decide_pairs(struct op *op, int classes)
{
    struct graph *g = op->g;
    struct value *rho = attr_line(op, "rho", (int64_t)classes * (classes - 1) / 2);
    struct value *sums = sum_by_class(op, classes);
    int32_t *firsts = arena_array(g->arena, (size_t)length_of(rho), sizeof *firsts);
    int32_t *seconds = arena_array(g->arena, (size_t)length_of(rho), sizeof *seconds);
    for (int i = 0, pair = 0; i < classes; i++) {
        for (int j = i + 1; j < classes; j++, pair++) {
            firsts[pair] = i;
            seconds[pair] = j;
        }
    }
    const expr *dims = sums->shape.dims;
    const struct nest map = map_begin(op, &(struct shape){2, {dims[0], rho->shape.dims[0]}});
    const expr i = nearest_index(g, look_up_index(g, firsts, length_of(rho), map.at[1]), dims[2]);
    const expr j = nearest_index(
        g, expr_offset(g, look_up_index(g, seconds, length_of(rho), map.at[1]), -1), dims[2]);
    const expr sum = expr_add(g, expr_load(g, sums, (expr[]){map.at[0], i, j}),
                              expr_load(g, sums, (expr[]){map.at[0], expr_offset(g, j, 1), i}));
    return nest_store(g, &map, expr_add(g, sum, expr_load(g, rho, &map.at[1])));
}

/* The column for classes `a` and `b`, in either order. If they are equal it is just in range. */
static expr pair_of(struct graph *g, const struct value *decisions, int classes, expr a, expr b)
{
    const expr i = expr_min(g, a, b);
    const expr earlier = expr_floor_div(
        g, expr_mul(g, i, expr_sub(g, expr_index(g, 2 * classes - 3), i)), expr_index(g, 2));
    return nearest_index(g, expr_offset(g, expr_add(g, earlier, expr_max(g, a, b)), -1),
                         decisions->shape.dims[1]);
}

/* [row, class]: the contests that each class wins. */
static struct value *count_votes(struct op *op, struct value *decisions, int classes)
{
    struct graph *g = op->g;
    const expr count = expr_index(g, classes);
    const struct nest nest =
        nest_begin(op, NODE_REDUCE, &(struct shape){2, {decisions->shape.dims[0], count}});
    const expr own = nest.at[1];
    const expr rival = node_add_inner(g, nest.node, count);
    const expr decision =
        expr_load(g, decisions, (expr[]){nest.at[0], pair_of(g, decisions, classes, own, rival)});
    const expr wins =
        expr_select(g, exceeds(g, decision, 0), expr_less(g, own, rival), expr_less(g, rival, own));
    return nest_store(g, &nest, nest_sum(g, &nest, expr_cast(g, TYPE_I32, wins)));
}

/* [row, class, rival]: Platt's estimate that the class beats the rival; 0 against itself. */
static struct value *pairwise_chances(struct op *op, struct value *decisions, int classes)
{
    struct graph *g = op->g;
    struct value *slopes = attr_line(op, "prob_a", decisions->shape.dims[1]->min);
    struct value *offsets = attr_line(op, "prob_b", decisions->shape.dims[1]->min);
    const expr count = expr_index(g, classes);
    const struct nest map =
        map_begin(op, &(struct shape){3, {decisions->shape.dims[0], count, count}});
    const expr pair = pair_of(g, decisions, classes, map.at[1], map.at[2]);
    const expr x = expr_add(g,
                            expr_mul(g, expr_load(g, decisions, (expr[]){map.at[0], pair}),
                                     expr_load(g, slopes, &pair)),
                            expr_load(g, offsets, &pair));
    const expr one = number_like(g, x, 1);
    const expr first = clamp(g, divide(g, one, plus(g, expr_unary(g, OP_EXP, x), 1)),
                             number_like(g, x, 1e-7), number_like(g, x, 1 - 1e-7));
    const expr second = zero_unless(g, expr_less(g, map.at[2], map.at[1]), expr_sub(g, one, first));
    return nest_store(g, &map, expr_select(g, expr_less(g, map.at[1], map.at[2]), first, second));
}

static bool has_support_vectors(struct op *op)
{
    const struct ints sizes = attr_ints(op, "vectors_per_class");
    for (int c = 0; c < sizes.count; c++)
        if (sizes.items[c] != 0)
            return true;
    return false;
}

static struct value *lower_svm_classifier(struct graph *g, struct op *op)
{
    (void)g;
    struct value *classes = read_classes(op, "classlabels_ints");
    const int count = length_of(classes);
    const bool has_chances = attr_floats(op, "prob_a").count > 0;
    attr_ignore(op, "prob_b");
    if (!has_support_vectors(op)) {
        struct value *scores = weigh_vectors(op, 0, count);
        op_set_output(op, 1, finish_scores(op, scores));
        return name_classes(op, classes, best_columns(op, scores));
    }
    if (count < 2)
        op_refuse(op, "support vectors need at least two classes");
    struct value *decisions = decide_pairs(op, count);
    struct value *scores =
        has_chances ? couple_chances(op, pairwise_chances(op, decisions, count)) : decisions;
    if (count == 2 && !has_chances)
        op_set_output(op, 1, finish_pair(op, scores, read_transform(op) == TRANSFORM_NONE ? 0 : 1));
    else
        op_set_output(op, 1, finish_scores(op, scores));
    return name_classes(op, classes, best_columns(op, count_votes(op, decisions, count)));
}

const struct op_row linear_model_ops[] = {
    {"ai.onnx.ml.LinearClassifier", 1, 1, 1, NUMBERS, lower_linear_classifier, 0},
    {"ai.onnx.ml.LinearRegressor", 1, 1, 1, NUMBERS, lower_linear_regressor, 0},
    {"ai.onnx.ml.SVMClassifier", 1, 1, 1, NUMBERS, lower_svm_classifier, 0},
    {"ai.onnx.ml.SVMRegressor", 1, 1, 1, NUMBERS, lower_svm_regressor, 0},
    {"com.microsoft.CDist", 1, 2, 2, FLOATS, lower_distances, 0},
    {0},
};
