/* The fused operators that ONNX Runtime's optimiser leaves in models, taken apart again. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"
#include <string.h>

static struct value *add_optional(struct op *op, struct value *x, int i)
{
    if (!op_has_input(op, i))
        return x;
    return delegate_plain(op, "Add", x, op_input_alike(op, i));
}

enum gelu {
    EXACT,
    FAST
};

static struct value *gelu(struct op *op, struct value *x, enum gelu form)
{
    const struct setting approximate = {.name = "approximate",
                                        .text = form == FAST ? "tanh" : "none"};
    return delegate(op,
                    (struct delegation){.name = "Gelu", .inputs = {x}, .settings = {approximate}});
}

static struct value *lower_gelu(struct graph *g, struct op *op)
{
    (void)g;
    return gelu(op, add_optional(op, op_input(op, 0), 1), (enum gelu)op->variant);
}

static struct value *lower_gemm_gelu(struct graph *g, struct op *op)
{
    (void)g;
    struct value *product = delegate_plain(op, "MatMul", op_input(op, 0), op_input(op, 1));
    return gelu(op, add_optional(op, product, 2), FAST);
}

/* The second half of the last dimension gates the first. */
static struct value *lower_split_gelu(struct graph *g, struct op *op)
{
    struct value *x = add_optional(op, op_expect_rank(op, 0, 1, MAX_RANK), 1);
    const int last = x->shape.rank - 1;
    const expr half = op_divide_exactly(op, x->shape.dims[last], expr_index(g, 2), "the features");
    struct value *gate = gelu(op, take_range(op, x, last, half, half), EXACT);
    return delegate_plain(op, "Mul", take_range(op, x, last, expr_index(g, 0), half), gate);
}

static struct value *lower_bias_add(struct graph *g, struct op *op)
{
    (void)g;
    return add_optional(op, add_optional(op, op_input(op, 0), 1), 2);
}

static struct value *lower_quick_gelu(struct graph *g, struct op *op)
{
    (void)g;
    const struct setting alpha = {.name = "alpha", .number = attr_float(op, "alpha", 1.702F)};
    return delegate(
        op, (struct delegation){.name = "Swish", .inputs = {op_input(op, 0)}, .settings = {alpha}});
}

static struct value *normalise(struct op *op, const char *name, struct value *x,
                               struct value *scale, struct value *shift)
{
    const struct setting epsilon = {.name = "epsilon", .number = attr_float(op, "epsilon", 1e-12F)};
    return delegate(
        op, (struct delegation){.name = name, .inputs = {x, scale, shift}, .settings = {epsilon}});
}

enum norm {
    CENTRED,
    RMS
};

static const char *const norm_names[] = {
    [CENTRED] = "LayerNormalization",
    [RMS] = "RMSNormalization",
};

/* What a simplified normalisation from `axis` on multiplies by. */
static struct value *inverse_root_mean_square(struct op *op, struct value *x, int axis,
                                              float epsilon)
{
    struct graph *g = op->g;
    const struct nest row =
        nest_across(g, NODE_REDUCE, &x->shape, axes_between(axis, x->shape.rank));
    const expr element = load_wide(g, x, row.at);
    const expr sum = nest_sum(g, &row, expr_mul(g, element, element));
    const expr root = expr_unary(
        g, OP_SQRT, plus(g, divide(g, sum, row.count), attr_float(op, "epsilon", epsilon)));
    return reduction_store(g, &row, true, divide(g, number_like(g, root, 1), root));
}

static struct value *lower_skip_norm(struct graph *g, struct op *op)
{
    (void)g;
    const bool centred = op->variant == CENTRED;
    struct value *x = op_expect_rank(op, 0, 1, MAX_RANK);
    struct value *sum = add_optional(op, add_optional(op, x, 1), centred ? 4 : 3);
    op_set_output(op, 3, sum);
    if (!centred && (op_wants_output(op, 1) || op_wants_output(op, 2))) {
        struct value *inverse = inverse_root_mean_square(op, sum, sum->shape.rank - 1, 1e-12F);
        /* No mean is subtracted. */
        op_set_output(op, 1, zeros_of(op, inverse->type, &inverse->shape));
        op_set_output(op, 2, inverse);
    }
    return normalise(op, norm_names[op->variant], sum, op_input_alike(op, 2),
                     centred ? op_optional_input(op, 3, ANY_TYPE) : NULL);
}

static struct value *lower_early_norm(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_input(op, 0);
    if (op->variant == RMS && op_wants_output(op, 1))
        op_set_output(op, 1,
                      inverse_root_mean_square(op, x, attr_axis(op, -1, x->shape.rank), 1e-5F));
    return lower_as(op, norm_names[op->variant], NEWEST_OPSET, op->inputs, op->input_count);
}

static struct value *channels_first(struct op *op, struct value *x)
{
    return move_dimension(op, x, x->shape.rank - 1, 1);
}

static struct value *channels_last(struct op *op, struct value *x)
{
    return move_dimension(op, x, 1, x->shape.rank - 1);
}

/* Adds input `i`, which is a picture like `x`, or [batch, channel], or [channel]. */
static struct value *add_to_picture(struct op *op, struct value *x, int i, bool is_last)
{
    if (!op_has_input(op, i))
        return x;
    struct value *term = op_input_alike(op, i);
    if (term->shape.rank == 1)
        term = add_dimension(op, term, 0);
    if (term->shape.rank != x->shape.rank)
        op_expect_rank(op, i, 1, 2);
    while (term->shape.rank < x->shape.rank)
        term = add_dimension(op, term, is_last ? 1 : 2);
    return delegate_plain(op, "Add", x, term);
}

static struct value *lower_group_norm(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_expect_rank(op, 0, 3, MAX_RANK);
    const bool is_last = attr_flag(op, "channels_last", true);
    struct value *sum = add_to_picture(op, add_to_picture(op, x, 3, is_last), 4, is_last);
    op_set_output(op, 1, sum);
    const struct delegation norm = {
        .name = "GroupNormalization",
        .inputs = {is_last ? channels_first(op, sum) : sum, op_input(op, 1), op_input(op, 2)},
        .settings = {{.name = "num_groups",
                      .number = (double)attr_size(op, "groups", 1, 0),
                      .is_integer = true},
                     {.name = "epsilon", .number = attr_float(op, "epsilon", 1e-5F)}}};
    struct value *y = delegate(op, norm);
    if (is_last)
        y = channels_last(op, y);
    return attr_flag(op, "activation", false) ? delegate_plain(op, "Swish", y, NULL) : y;
}

/* An element of the table in input `table`. The row is the token's entry in input `ids`, or
 * without that input, the token's position. */
static expr look_up(struct op *op, const struct nest *map, int table, int ids)
{
    struct graph *g = op->g;
    struct value *rows = op_input_of(op, table, 1U << op_input(op, 2)->type);
    op_expect_rank(op, table, 2, 2);
    op_require_equal(op, rows->shape.dims[1], map->shape.dims[2], "the embeddings' widths");
    expr row = map->at[1];
    if (op_has_input(op, ids)) {
        const struct shape tokens = shape_between(&map->shape, 0, 2);
        const expr id = broadcast_load(op, op_input_of(op, ids, SIGNED), &tokens, map->at);
        row = op_checked_index(op, id, rows->shape.dims[0], "an id has no embedding");
    } else {
        op_require(op, expr_less_equal(g, map->shape.dims[1], rows->shape.dims[0]),
                   "there are more tokens than position embeddings");
    }
    return load_wide(g, rows, (expr[]){row, map->at[2]});
}

static struct value *count_tokens(struct graph *g, struct op *op, const struct shape *tokens)
{
    const struct nest row = nest_along(g, NODE_REDUCE, tokens, 1);
    const expr present =
        op_has_input(op, 7)
            ? equals(g, expr_load(g, op_input_shaped(op, 7, SIGNED, tokens), row.at), 1)
            : expr_bool(g, false);
    const expr count = nest_sum(g, &row, expr_cast(g, TYPE_I32, present));
    return reduction_store(g, &row, false, count);
}

static struct value *lower_embed_norm(struct graph *g, struct op *op)
{
    const struct shape *tokens = &op_expect_rank(op, 0, 2, 2)->shape;
    const struct value *words = op_input_of(op, 2, FLOATS);
    op_expect_rank(op, 2, 2, 2);
    /* It only tells shape inference whether the second output is wanted. */
    attr_ignore(op, "mask_index_type");
    struct shape shape = *tokens;
    shape_append(op, &shape, words->shape.dims[1]);
    const struct nest map = map_begin(op, &shape);
    expr element = look_up(op, &map, 2, 0);
    element = expr_add(g, element, look_up(op, &map, 3, 8));
    if (op_has_input(op, 1))
        element = expr_add(g, element, look_up(op, &map, 4, 1));
    else
        op_forbid_input(op, 4, "segment embeddings with no segment ids");
    struct value *sum = nest_store_as(g, &map, words->type, element);
    struct value *y = normalise(op, "LayerNormalization", sum, op_input(op, 5), op_input(op, 6));
    op_set_output(op, 1, count_tokens(g, op, tokens));
    op_set_output(op, 2, sum);
    return y;
}

/* The three tables, the scale and the shift are bytes. Their scales and zero points come last. */
static struct value *lower_quantised_embed_norm(struct graph *g, struct op *op)
{
    enum {
        FIRST = 2,
        COUNT = 5,
        FIRST_SCALE = 8
    };
    for (int n = 0; n < COUNT; n++) {
        if (!op_has_input(op, FIRST + n))
            continue;
        const int scale = FIRST_SCALE + n;
        const struct quantised table = op_quantised(op, FIRST + n, scale, scale + COUNT);
        op->inputs[FIRST + n] = dequantise(op, &table);
    }
    op->input_count = op->input_count < FIRST_SCALE ? op->input_count : FIRST_SCALE;
    return lower_embed_norm(g, op);
}

/* With `batch`, the first dimension holds the rows. With `matrix`, rows and columns swap. */
static struct value *transpose_operand(struct op *op, int i, const char *matrix, const char *batch)
{
    struct value *x = op_input_alike(op, i);
    const int rank = x->shape.rank;
    const bool swaps = attr_flag(op, matrix, false) && rank > 1;
    const bool moves = attr_flag(op, batch, false);
    if (moves)
        op_expect_rank(op, i, 3, MAX_RANK);
    int order[MAX_RANK] = {0};
    for (int d = 0; d < rank; d++) {
        const int from = swaps && d >= rank - 2 ? 2 * rank - 3 - d : d;
        order[d] = moves && from < rank - 1 ? (from + 1) % (rank - 1) : from;
    }
    return transpose_value(op, x, order);
}

/* Parameters come as a list, or as attributes with a prefix. */
static struct value *activate(struct op *op, struct value *x)
{
    static const char *const plain[] = {"alpha", "beta", "gamma"};
    static const char *const bounds[] = {"min", "max"};
    enum {
        NONE,
        CLIP
    };
    const int choice = attr_choice(op, "activation",
                                   "none|Clip|Elu|HardSigmoid|HardSwish|LeakyRelu|Relu|Selu|"
                                   "Sigmoid|Softplus|Softsign|Tanh|ThresholdedRelu");
    if (choice == NONE)
        return x;
    struct delegation activation = {.name = attr_text(op, "activation"), .inputs = {x}};
    /* Clip's bounds were attributes then. */
    activation.opset = choice == CLIP ? 6 : 0;
    const struct floats list = attr_floats(op, "activation_params");
    if (list.count > COUNT_OF(bounds))
        op_refuse(op, "attribute 'activation_params' has too many entries");
    int count = 0;
    for (int i = 0; i < COUNT_OF(plain); i++) {
        const char *prefixed = arena_printf(op->g->arena, "activation_%s", plain[i]);
        if (i < list.count)
            activation.settings[count++] = (struct setting){
                .name = choice == CLIP ? bounds[i] : plain[i], .number = list.items[i]};
        else if (attr_present(op, prefixed))
            activation.settings[count++] =
                (struct setting){.name = plain[i], .number = attr_float(op, prefixed, 0)};
    }
    return delegate(op, activation);
}

static struct value *lower_fused_matmul(struct graph *g, struct op *op)
{
    struct value *a = transpose_operand(op, 0, "transA", "transBatchA");
    struct value *b = transpose_operand(op, 1, "transB", "transBatchB");
    struct value *product = delegate_plain(op, "MatMul", a, b);
    const struct nest map = map_begin(op, &product->shape);
    const expr y = times(g, load_wide(g, product, map.at), attr_float(op, "alpha", 1));
    return activate(op, nest_store_as(g, &map, a->type, y));
}

static struct value *lower_fused_product(struct graph *g, struct op *op)
{
    (void)g;
    const char *name = op->proto->op_type + strlen("Fused");
    const int count = op_has_input(op, 2) ? 3 : 2;
    struct value *product = lower_as(op, name, NEWEST_OPSET, op->inputs, count);
    return activate(op, add_optional(op, product, 3));
}

enum filter_order {
    CHANNELS_FIRST,
    CHANNELS_LAST
};

static struct value *lower_nhwc_conv(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = op_expect_rank(op, 0, 3, MAX_RANK);
    struct value *filter = op_expect_rank(op, 1, 3, MAX_RANK);
    struct value *inputs[] = {channels_first(op, x),
                              op->variant == CHANNELS_LAST ? channels_first(op, filter) : filter,
                              op_optional_input(op, 2, ANY_TYPE)};
    struct value *y = lower_as(op, "Conv", NEWEST_OPSET, inputs, inputs[2] ? 3 : 2);
    return activate(op, add_optional(op, channels_last(op, y), 3));
}

/* The windows of one dimension, whose elements become the last. */
static struct value *lower_unfold(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = op_axis(op, attr_int(op, "dim", -1), x->shape.rank);
    const expr size = attr_count(op, "size");
    const expr step = expr_index(g, attr_size(op, "step", 1, 1));
    const expr spare = expr_sub(g, x->shape.dims[axis], size);
    op_require(op, at_least(g, spare, 0), "the window is longer than the dimension");
    struct shape shape = x->shape;
    shape.dims[axis] = expr_offset(g, expr_floor_div(g, spare, step), 1);
    shape_append(op, &shape, size);
    const struct nest map = map_begin(op, &shape);
    const expr index = expr_add(g, expr_mul(g, map.at[axis], step), map.at[x->shape.rank]);
    return nest_store(g, &map, load_along(g, x, &map, axis, index));
}

static struct value *lower_expand_dims(struct graph *g, struct op *op)
{
    (void)g;
    return delegate_plain(op, "Unsqueeze", op_input(op, 0), op_input(op, 1));
}

/* An operator that ONNX adopted under the same name; the variant is the opset that did. */
static struct value *lower_adopted(struct graph *g, struct op *op)
{
    (void)g;
    return lower_as(op, op->proto->op_type, op->variant, op->inputs, op->input_count);
}

const struct op_row microsoft_ops[] = {
    {"com.microsoft.BiasAdd", 1, 3, 3, FLOATS, lower_bias_add, 0},
    {"com.microsoft.BiasGelu", 1, 2, 2, FLOATS, lower_gelu, EXACT},
    {"com.microsoft.BiasSplitGelu", 1, 2, 2, FLOATS, lower_split_gelu, 0},
    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, SIGNED, lower_embed_norm, 0},
    {"com.microsoft.ExpandDims", 1, 2, 2, ANY_TYPE, lower_expand_dims, 0},
    {"com.microsoft.FastGelu", 1, 1, 2, FLOATS, lower_gelu, FAST},
    {"com.microsoft.FusedConv", 1, 2, 4, FLOATS, lower_fused_product, 0},
    {"com.microsoft.FusedGemm", 1, 2, 3, FLOATS, lower_fused_product, 0},
    {"com.microsoft.FusedMatMul", 1, 2, 2, FLOATS, lower_fused_matmul, 0},
    {"com.microsoft.FusedMatMulActivation", 1, 2, 2, FLOATS, lower_fused_matmul, 0},
    {"com.microsoft.GatherND", 1, 2, 2, ANY_TYPE, lower_adopted, 11},
    {"com.microsoft.Gelu", 1, 1, 1, FLOATS, lower_gelu, EXACT},
    {"com.microsoft.GemmFastGelu", 1, 2, 3, FLOATS, lower_gemm_gelu, 0},
    {"com.microsoft.GridSample", 1, 2, 2, FLOATS, lower_adopted, 16},
    {"com.microsoft.GroupNorm", 1, 3, 3, FLOATS, lower_group_norm, 0},
    {"com.microsoft.NhwcConv", 1, 2, 3, FLOATS, lower_nhwc_conv, CHANNELS_LAST},
    {"com.microsoft.NhwcFusedConv", 1, 2, 4, FLOATS, lower_nhwc_conv, CHANNELS_FIRST},
    {"com.microsoft.QEmbedLayerNormalization", 1, 1, 18, SIGNED, lower_quantised_embed_norm, 0},
    {"com.microsoft.QuickGelu", 1, 1, 1, FLOATS, lower_quick_gelu, 0},
    {"com.microsoft.SkipGroupNorm", 1, 4, 5, FLOATS, lower_group_norm, 0},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, FLOATS, lower_skip_norm, CENTRED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, FLOATS, lower_skip_norm, RMS},
    {"com.microsoft.TransposeMatMul", 1, 2, 2, FLOATS, lower_fused_matmul, 0},
    {"com.microsoft.Trilu", 1, 1, 2, ANY_TYPE, lower_adopted, 14},
    {"com.microsoft.UnfoldTensor", 1, 1, 1, ANY_TYPE, lower_unfold, 0},
    /* ONNX Runtime registers these in ONNX's domain, at every opset. */
    {"LayerNormalization", 1, 2, 3, FLOATS, lower_early_norm, CENTRED},
    {"SimplifiedLayerNormalization", 1, 2, 2, FLOATS, lower_early_norm, RMS},
    {0},
};
