/* Operators of ai.onnx.ml that prepare features, or present results. */
#include "frontend/lowering/labels.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/scores.h"

#include <math.h>
#include <stdlib.h>

static struct value *lower_array_feature_extractor(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 1, MAX_RANK);
    struct value *indices = op_input_of(op, 1, SIGNED);
    /* A vector is taken as one row. */
    if (x->shape.rank == 1)
        x = add_dimension(op, x, 0);
    const int last = x->shape.rank - 1;
    const struct nest map = map_resized(op, x, last, shape_size(g, &indices->shape));
    const expr index = op_checked_index(op, load_flat(g, indices, map.at[last]),
                                        x->shape.dims[last], "an index is out of range");
    return nest_store(g, &map, load_along(g, x, &map, last, index));
}

static struct value *lower_binarizer(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    const expr real =
        expr_cast(g, x->type == TYPE_F32 ? TYPE_F32 : TYPE_F64, expr_load(g, x, map.at));
    const expr above = exceeds(g, real, attr_float(op, "threshold", 0));
    return nest_store_as(g, &map, x->type, above);
}

/* The entry for the feature at `map`, of a list that has one for each feature or one for all. */
static expr per_feature(struct op *op, const char *name, const struct nest *map)
{
    struct value *list = attr_vector(op, name);
    if (length_of(list) == 0 || list->labels)
        op_refuse(op, "attribute '%s' must list numbers", name);
    return broadcast_load(op, list, &map->shape, map->at);
}

static struct value *lower_scaler(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 1, MAX_RANK);
    const enum dtype type = x->type == TYPE_F64 ? TYPE_F64 : TYPE_F32;
    const struct nest map = map_begin(op, &x->shape);
    expr y = expr_cast(g, type, expr_load(g, x, map.at));
    if (attr_present(op, "offset"))
        y = expr_sub(g, y, expr_cast(g, type, per_feature(op, "offset", &map)));
    if (attr_present(op, "scale"))
        y = expr_mul(g, y, expr_cast(g, type, per_feature(op, "scale", &map)));
    return nest_store_as(g, &map, TYPE_F32, y);
}

static struct value *lower_imputer(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 1, MAX_RANK);
    const struct nest map = map_begin(op, &x->shape);
    const expr element = expr_load(g, x, map.at);
    const float real = attr_float(op, "replaced_value_float", 0);
    const union scalar integer = {.i = attr_int(op, "replaced_value_int64", 0)};
    const bool is_real = dtype_is_float(x->type);
    expr is_missing = isnan(real) ? is_nan(g, element) : equals(g, element, real);
    if (!is_real)
        is_missing =
            expr_equal(g, expr_cast(g, TYPE_I64, element), expr_const(g, TYPE_I64, integer));
    const expr imputed =
        per_feature(op, is_real ? "imputed_value_floats" : "imputed_value_int64s", &map);
    return nest_store(g, &map, expr_select(g, is_missing, expr_cast(g, x->type, imputed), element));
}

/* A row whose norm is 0 stays as it is. As in ONNX Runtime, MAX is the largest value, with its
 * sign. */
static struct value *lower_normalizer(struct graph *g, struct op *op)
{
    enum {
        MAX,
        L1,
        L2
    };
    struct value *x = op_expect_rank(op, 0, 1, 2);
    const int kind = attr_choice(op, "norm", "MAX|L1|L2");
    const struct nest row = nest_along(g, NODE_REDUCE, &x->shape, x->shape.rank - 1);
    const expr element = expr_cast(g, TYPE_F32, expr_load(g, x, row.at));
    const expr terms[] = {
        expr_select(g, is_nan(g, element), number_like(g, element, -INFINITY), element),
        expr_unary(g, OP_ABS, element), expr_mul(g, element, element)};
    expr norm = node_accumulate(g, row.node, kind == MAX ? OP_MAX : OP_ADD, terms[kind]);
    if (kind == L2)
        norm = expr_unary(g, OP_SQRT, norm);
    return nest_store(g, &row,
                      expr_select(g, equals(g, norm, 0), element, divide(g, element, norm)));
}

/* Each input is cut, or padded with zeros, to its stated width. */
static struct value *lower_feature_vectorizer(struct graph *g, struct op *op)
{
    const struct ints widths = attr_indices(op, "inputdimensions", op->input_count, INT32_MAX);
    struct value **parts = arena_array(g->arena, (size_t)op->input_count, sizeof(struct value *));
    for (int i = 0; i < op->input_count; i++) {
        struct value *x = op_input_of(op, i, NUMBERS);
        op_expect_rank(op, i, 1, MAX_RANK);
        const int first = x->shape.rank > 1;
        const struct shape flat = {2,
                                   {size_between(g, &x->shape, 0, first),
                                    size_between(g, &x->shape, first, x->shape.rank)}};
        x = reshape_value(op, x, &flat);
        const struct nest map = map_resized(op, x, 1, expr_index(g, widths.items[i]));
        const expr element = expr_cast(g, TYPE_F32, expr_load(g, x, map.at));
        parts[i] =
            nest_store(g, &map, zero_unless(g, expr_less(g, map.at[1], flat.dims[1]), element));
    }
    return concat_values(op, parts, op->input_count, 1);
}

/* Only one of `real` and `integer` is used, and the other is 0. */
struct key {
    double real;
    int64_t integer;
    int32_t position;
};

static int compare_keys(const void *first, const void *second)
{
    const struct key *a = first;
    const struct key *b = second;
    if (a->real != b->real)
        return a->real < b->real ? -1 : 1;
    if (a->integer != b->integer)
        return a->integer < b->integer ? -1 : 1;
    return a->position - b->position;
}

/* The keys but NaN in rising order, where each stood, and where the first NaN stood or else -1. */
struct sorted_keys {
    struct value *keys;
    int32_t *positions;
    int nan_position;
};

static struct sorted_keys sort_keys(struct graph *g, const struct value *keys)
{
    const bool is_real = dtype_is_float(keys->type);
    struct key *all = arena_array(g->arena, (size_t)length_of(keys), sizeof *all);
    struct sorted_keys sorted = {.nan_position = -1};
    int count = 0;
    for (int i = length_of(keys) - 1; i >= 0; i--) {
        const union scalar key = scalar_load(keys->type, keys->data, i);
        if (is_real && isnan(key.f))
            sorted.nan_position = i;
        else
            all[count++] = (struct key){is_real ? key.f : 0, is_real ? 0 : key.i, i};
    }
    qsort(all, (size_t)count, sizeof *all, compare_keys);
    union scalar *items = arena_array(g->arena, (size_t)count, sizeof *items);
    sorted.positions = arena_array(g->arena, (size_t)count, sizeof *sorted.positions);
    for (int i = 0; i < count; i++) {
        items[i] = scalar_load(keys->type, keys->data, all[i].position);
        sorted.positions[i] = all[i].position;
    }
    sorted.keys = make_vector(g, keys->type, count, items, is_real ? TYPE_F64 : TYPE_I64);
    return sorted;
}

/* The position of the first key that is `x`, by bisection; or -1. NaN is a key like any other. */
static expr find_key(struct graph *g, const struct value *keys, expr x)
{
    const struct sorted_keys sorted = sort_keys(g, keys);
    const int count = length_of(sorted.keys);
    const expr absent =
        expr_select(g, is_nan(g, x), expr_index(g, sorted.nan_position), expr_index(g, -1));
    if (count == 0)
        return absent;
    expr low = expr_number(g, TYPE_I32, 0);
    for (int left = count; left > 1; left -= left / 2) {
        const int half = left / 2;
        const expr is_before = expr_less(g, look_up(g, sorted.keys, plus(g, low, half - 1)), x);
        low = expr_select(g, is_before, plus(g, low, half), low);
    }
    return expr_select(g, expr_equal(g, look_up(g, sorted.keys, low), x),
                       look_up_index(g, sorted.positions, count, low), absent);
}

/* The one of the attributes `prefix`_int64s, _floats, _strings and _tensor that is not empty. */
static struct value *read_one_list(struct op *op, const char *prefix)
{
    static const char *const kinds[] = {"int64s", "floats", "strings", "tensor"};
    struct value *found = NULL;
    for (int k = 0; k < COUNT_OF(kinds); k++) {
        struct value *list = attr_vector(op, arena_printf(op->g->arena, "%s_%s", prefix, kinds[k]));
        if (length_of(list) > 0 && found)
            op_refuse(op, "only one attribute '%s_*' may be given", prefix);
        found = length_of(list) > 0 ? list : found;
    }
    if (!found || !((SIGNED | FLOATS) & 1U << found->type))
        op_refuse(op, "an attribute '%s_*' must list signed numbers or strings", prefix);
    return found;
}

static void expect_like_keys(struct op *op, const struct value *x, const struct value *keys,
                             bool converts)
{
    if (x->labels != keys->labels || (x->type != keys->type && !converts))
        op_refuse(op, "the keys are %s, but the input holds %s",
                  keys->labels ? "strings" : dtype_name(keys->type),
                  x->labels ? "strings" : dtype_name(x->type));
}

/* What a key that is not listed becomes. */
static expr read_default(struct op *op, const struct value *values)
{
    struct graph *g = op->g;
    const expr real = expr_number(g, TYPE_F32, attr_float(op, "default_float", -0.0F));
    const expr integer =
        expr_const(g, TYPE_I64, (union scalar){.i = attr_int(op, "default_int64", -1)});
    const char *text =
        attr_present(op, "default_string") ? attr_text(op, "default_string") : "_Unused";
    struct value *given = attr_vector(op, "default_tensor");
    if (!given && values->labels)
        given = strings_to_constant(op->lowering, &(struct shape){1, {expr_index(g, 1)}},
                                    (struct name_list){&text, 1, 1});
    if (!given)
        return expr_cast(g, values->type, dtype_is_float(values->type) ? real : integer);
    if (length_of(given) != 1 || given->type != values->type || given->labels != values->labels)
        op_refuse(op, "attribute 'default_tensor' must hold one element of the values' type");
    return expr_const(g, given->type, scalar_load(given->type, given->data, 0));
}

static struct value *lower_label_encoder(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct value *keys = read_one_list(op, "keys");
    struct value *values = read_one_list(op, "values");
    expect_like_keys(op, x, keys, false);
    if (length_of(keys) != length_of(values))
        op_refuse(op, "there are %d keys, but %d values", length_of(keys), length_of(values));
    const struct nest map = map_begin(op, &x->shape);
    const expr position = find_key(g, keys, expr_load(g, x, map.at));
    const expr fallback = read_default(op, values);
    struct value *y = nest_store(
        g, &map, expr_select(g, at_least(g, position, 0), look_up(g, values, position), fallback));
    y->labels = values->labels;
    return y;
}

static struct value *lower_one_hot_encoder(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct value *categories = read_one_list(op, "cats");
    expect_like_keys(op, x, categories, true);
    struct shape shape = x->shape;
    shape_append(op, &shape, categories->shape.dims[0]);
    const struct nest map = map_begin(op, &shape);
    const expr element = expr_load(g, x, map.at);
    expr position = expr_select(g, is_nan(g, element), expr_index(g, -1),
                                find_key(g, categories, expr_cast(g, categories->type, element)));
    if (!attr_flag(op, "zeros", true))
        position = op_checked_index(op, position, categories->shape.dims[0],
                                    "a value is in none of the categories");
    return nest_store_as(g, &map, TYPE_F32, expr_equal(g, position, map.at[x->shape.rank]));
}

/* The result is the matrix itself, whose columns are labelled with the maps' keys. */
static struct value *lower_zip_map(struct graph *g, struct op *op)
{
    struct value *x = input_rows(op, 0, TYPE_F32);
    const struct name_list texts = attr_strings(op, "classlabels_strings");
    const struct ints integers = attr_ints(op, "classlabels_int64s");
    if ((texts.count > 0) == (integers.count > 0))
        op_refuse(op, "one of the attributes 'classlabels_strings' and 'classlabels_int64s' must "
                      "list the keys");
    const struct labels keys = {LABELS_OF_COLUMNS, texts.count + integers.count, texts.items,
                                texts.count ? NULL : integers.items};
    const expr count = op_require_equal(op, x->shape.dims[1], expr_index(g, keys.count),
                                        "the numbers of columns and keys");
    /* A copy, since the scores may be an output without labels too. */
    const struct nest map = map_begin(op, &(struct shape){2, {x->shape.dims[0], count}});
    struct value *maps = nest_store(g, &map, expr_load(g, x, map.at));
    maps->labels = arena_copy(g->arena, &keys, sizeof keys);
    return maps;
}

const struct op_row machine_learning_ops[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, 2, 2, NUMBERS, lower_array_feature_extractor, 0},
    {"ai.onnx.ml.Binarizer", 1, 1, 1, NUMBERS, lower_binarizer, 0},
    {"ai.onnx.ml.FeatureVectorizer", 1, 1, VARIADIC, NUMBERS, lower_feature_vectorizer, 0},
    {"ai.onnx.ml.Imputer", 1, 1, 1, NUMBERS, lower_imputer, 0},
    {"ai.onnx.ml.LabelEncoder", 2, 1, 1, NUMBERS, lower_label_encoder, 0},
    {"ai.onnx.ml.Normalizer", 1, 1, 1, NUMBERS, lower_normalizer, 0},
    {"ai.onnx.ml.OneHotEncoder", 1, 1, 1, NUMBERS, lower_one_hot_encoder, 0},
    {"ai.onnx.ml.Scaler", 1, 1, 1, NUMBERS, lower_scaler, 0},
    {"ai.onnx.ml.ZipMap", 1, 1, 1, FLOATS, lower_zip_map, 0},
    {0},
};
