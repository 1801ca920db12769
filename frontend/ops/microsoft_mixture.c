/* ONNX Runtime's mixtures of experts: MoE, and QMoE with quantised weights. */
#include "frontend/files/packing.h"
#include "frontend/ops/common/cuda_weights.h"
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/experts.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"
#include "frontend/ops/common/routing.h"

#include <math.h>

/* An expert computes FC2(activation(FC1(x)) * FC3(x)). FC3 is optional, or may be a part of FC1. */
enum layer {
    FC1,
    FC2,
    FC3
};

/* Each layer's weights, scales (in QMoE) and bias follow the scores. The rest are QMoE's. */
enum {
    SCORES = 1,
    ZERO_POINTS = 11,
    SHARES = 14,
    EXPERT_SCALES,
    ACTIVATION_SCALES = 17,
    INPUTS = 21
};

enum format {
    PLAIN,
    INTEGER,
    MXFP4,
    NVFP4,
    FP8
};

enum activation_type {
    RELU,
    GELU,
    SILU,
    IDENTITY,
    SQUARED_RELU,
    SWIGLU,
    GEGLU
};

/* Where the gate's and FC3's columns lie in a fused FC1. */
enum fusion {
    SEPARATE,
    INTERLEAVED,
    HALVES
};

struct mixture {
    struct op *op;
    enum format format;
    enum activation_type activation;
    enum fusion fusion;
    expr experts;
    expr hidden; /* the features of a token */
    expr inner;  /* and those within an expert */
    struct tiling tiling;
};

static int weights_input(const struct mixture *m, enum layer layer)
{
    return SCORES + 1 + (int)layer * (m->format == PLAIN ? 2 : 3);
}

/* Of the fields that the layer's bytes hold. */
static enum dtype weight_type(const struct mixture *m, enum layer layer)
{
    static const char *const names[] = {"fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                        "fc3_expert_weight_bits"};
    struct op *op = m->op;
    if (m->format == PLAIN)
        return op_input(op, 0)->type;
    const int64_t bits = attr_int(op, names[layer], attr_int(op, "expert_weight_bits", 4));
    if (m->format != INTEGER)
        return m->format == FP8 ? TYPE_F8E4M3FN : TYPE_F4E2M1;
    if (bits != 2 && bits != 4 && bits != 8)
        op_refuse(op, "the experts' weights must have 2, 4 or 8 bits; quantise to one of those");
    return bits == 8 ? TYPE_U8 : bits == 4 ? TYPE_U4 : TYPE_U2;
}

static expr count_weights(const struct mixture *m, enum layer layer)
{
    struct graph *g = m->op->g;
    const int bits = dtype_bits(weight_type(m, layer));
    const struct value *stored = op_expect_rank(m->op, weights_input(m, layer), 3, 3);
    return expr_scale(g, shape_size(g, &stored->shape), bits < 8 ? 8 / bits : 1);
}

/* The logical [expert, column, k]. */
static struct shape layer_shape(const struct mixture *m, enum layer layer)
{
    if (layer == FC2)
        return (struct shape){3, {m->experts, m->hidden, m->inner}};
    const expr columns = expr_scale(m->op->g, m->inner, m->fusion == SEPARATE ? 1 : 2);
    return (struct shape){3, {m->experts, columns, m->hidden}};
}

/* Exports for CUDA and for the CPU may both omit the attribute, which leaves the layout to the
 * provider. Those for CUDA are in 16 bits, and give the weights' shape as [expert, k, column]. */
static bool is_prepacked(const struct mixture *m)
{
    const int64_t stated = attr_int(m->op, "weights_prepacked", -1);
    if (stated != -1 || op_input(m->op, 0)->type == TYPE_F32)
        return stated == 1;
    for (enum layer layer = FC1; layer <= FC2; layer++) {
        const struct value *weights = op_input(m->op, weights_input(m, layer));
        const expr rows = weights->shape.dims[1];
        if (expr_is(expr_equal(m->op->g, rows, layer_shape(m, layer).dims[1]), 0))
            return true;
    }
    return false;
}

/* The element at `at` of a tensor of `shape`, whatever shape `x` states. Its last axis is packed if
 * `type` is narrower than a byte. */
static expr load_field(struct op *op, struct value *x, enum dtype type, struct shape shape,
                       struct position at, const char *what)
{
    struct graph *g = op->g;
    const int last = shape.rank - 1;
    const expr number = at.at[last];
    const bool is_packed = dtype_bits(type) < 8;
    if (is_packed) {
        shape.dims[last] = packed_size(g, type, shape.dims[last]);
        at.at[last] = packed_byte(g, type, number);
    }
    op_require_equal(op, shape_size(g, &x->shape), shape_size(g, &shape), what);
    const expr element = load_flat(g, x, shape_flatten(g, &shape, at.at));
    return is_packed ? unpack_element(g, type, element, number) : element;
}

/* The elements of a layer that share a scale, and the block that a weight lies in. */
struct blocks {
    struct shape shape;
    struct position at;
};

static struct blocks find_block(const struct mixture *m, enum layer layer, struct position at)
{
    struct graph *g = m->op->g;
    struct blocks b = {layer_shape(m, layer), at};
    const struct value *scales = op_expect_rank(m->op, weights_input(m, layer) + 1, 2, 3);
    const int64_t usual = m->format == MXFP4 ? 32 : m->format == NVFP4 ? 16 : 0;
    const int64_t size = attr_int(m->op, "block_size", usual);
    if (scales->shape.rank == 2) {
        b.shape.rank = 2;
        return b;
    }
    if (size > INT32_MAX)
        op_refuse(m->op, "attribute 'block_size' is too large");
    const expr block = size > 0 ? expr_index(g, size)
                                : op_divide_exactly(m->op, b.shape.dims[2], scales->shape.dims[2],
                                                    "the weights of a column");
    for (int d = m->format == FP8 ? 1 : 2; d < 3; d++) {
        b.shape.dims[d] = expr_ceil_div(g, b.shape.dims[d], block);
        b.at.at[d] = expr_floor_div(g, at.at[d], block);
    }
    return b;
}

static expr load_scale(const struct mixture *m, enum layer layer, const struct blocks *b)
{
    struct value *scales =
        op_input_of(m->op, weights_input(m, layer) + 1, FLOATS | FLOAT8S | 1U << TYPE_F8E8M0);
    return expr_cast(m->op->g, TYPE_F32,
                     load_field(m->op, scales, scales->type, b->shape, b->at,
                                "the numbers of scales and blocks"));
}

static expr dequantise_integer(const struct mixture *m, enum layer layer, struct position at,
                               expr code)
{
    struct op *op = m->op;
    const struct blocks b = find_block(m, layer, at);
    struct value *zeros = op_optional_input(op, ZERO_POINTS + (int)layer, 1U << TYPE_U8);
    const expr zero =
        zeros ? load_field(op, zeros, code->type, b.shape, b.at, "the zero points given and needed")
              : expr_number(op->g, code->type, 1 << (dtype_bits(code->type) - 1));
    return expr_mul(op->g, centre(op->g, code, zero), load_scale(m, layer, &b));
}

/* Narrow floats have scales for blocks, for whole experts, or both. */
static expr dequantise_float(const struct mixture *m, enum layer layer, struct position at,
                             expr code)
{
    struct op *op = m->op;
    struct graph *g = op->g;
    const bool has_blocks = m->format != FP8 || attr_int(op, "block_size", 0) > 0;
    expr scale = expr_number(g, TYPE_F32, 1);
    op_forbid_input(op, ZERO_POINTS + (int)layer, "for the zero points of floats");
    if (has_blocks) {
        const struct blocks b = find_block(m, layer, at);
        scale = load_scale(m, layer, &b);
    }
    if (m->format != FP8 || !has_blocks) {
        if (layer == FC3)
            op_refuse(op, "FC3 can have no global scale; fuse it into FC1");
        struct value *scales = op_input_shaped(op, EXPERT_SCALES + (int)layer, 1U << TYPE_F32,
                                               &(struct shape){1, {m->experts}});
        scale = expr_mul(g, scale, expr_load(g, scales, at.at));
    }
    return expr_mul(g, expr_cast(g, TYPE_F32, code), scale);
}

static expr load_weight(const struct mixture *m, enum layer layer, struct position at)
{
    struct op *op = m->op;
    const enum dtype type = weight_type(m, layer);
    const bool is_bytes = m->format != PLAIN && m->format != FP8;
    struct value *stored =
        op_input_of(op, weights_input(m, layer), 1U << (is_bytes ? TYPE_U8 : type));
    struct shape shape = layer_shape(m, layer);
    struct position place = at;
    if (m->format == INTEGER && is_prepacked(m))
        stored = restore_weight_order(op, stored, LAYOUT_SM80, type, shape.dims[2]);
    if (m->format == MXFP4 || (m->format == NVFP4 && attr_int(op, "weights_prepacked", -1) != 1)) {
        shape = (struct shape){3, {m->experts, shape.dims[2], shape.dims[1]}};
        place = (struct position){{at.at[0], at.at[2], at.at[1]}};
    }
    const expr code = load_field(op, stored, type, shape, place, "the weights given and needed");
    if (m->format == PLAIN)
        return widen(op->g, code);
    return (m->format == INTEGER ? dequantise_integer : dequantise_float)(m, layer, at, code);
}

static struct value *apply_layer(const struct mixture *m, enum layer layer, struct value *x)
{
    struct op *op = m->op;
    const struct shape biases = {2, {m->experts, layer_shape(m, layer).dims[1]}};
    const int input = weights_input(m, layer + 1) - 1;
    struct value *bias =
        op_has_input(op, input) ? op_input_shaped(op, input, 1U << x->type, &biases) : NULL;
    const struct expert_product p = expert_product_begin(op, &m->tiling, x, biases.dims[1]);
    const expr weight = load_weight(m, layer, (struct position){{p.expert, p.column, p.k}});
    return expert_product_store(op, &m->tiling, &p, weight, bias);
}

/* The gate's columns of a fused FC1 are part 0, and FC3's are part 1. */
static struct value *take_fused_part(const struct mixture *m, struct value *x, int part)
{
    struct graph *g = m->op->g;
    if (m->fusion == HALVES)
        return take_range(m->op, x, 2, expr_scale(g, m->inner, part), m->inner);
    const struct nest map = map_resized(m->op, x, 2, m->inner);
    const expr column = expr_offset(g, expr_scale(g, map.at[2], 2), part);
    return nest_store(g, &map, load_along(g, x, &map, 2, column));
}

/* clamp(x, low, high) + offset */
static struct value *limited(struct op *op, struct value *x, double low, double high, double offset)
{
    struct graph *g = op->g;
    const struct nest map = map_begin(op, &x->shape);
    expr y = load_wide(g, x, map.at);
    y = low > -INFINITY ? expr_max(g, y, number_like(g, y, low)) : y;
    y = high < INFINITY ? expr_min(g, y, number_like(g, y, high)) : y;
    return nest_store_as(g, &map, x->type, offset != 0 ? plus(g, y, offset) : y);
}

static struct value *swiglu(struct op *op, struct value *gate, struct value *linear)
{
    const float limit = attr_float(op, "swiglu_limit", INFINITY);
    const bool limits_after = attr_flag(op, "swiglu_limit_after_activation", false);
    const struct setting alpha = {"alpha", .number = attr_float(op, "activation_alpha", 1)};
    gate = limits_after ? gate : limited(op, gate, -INFINITY, limit, 0);
    gate =
        delegate(op, (struct delegation){.name = "Swish", .inputs = {gate}, .settings = {alpha}});
    gate = limits_after ? limited(op, gate, -INFINITY, limit, 0) : gate;
    linear = limited(op, linear, -limit, limit, attr_float(op, "activation_beta", 0));
    return delegate_plain(op, "Mul", gate, linear);
}

static struct value *activate(const struct mixture *m, struct value *x)
{
    struct op *op = m->op;
    switch (m->activation) {
    case RELU:
        return delegate_plain(op, "Relu", x, NULL);
    case SQUARED_RELU:
        x = delegate_plain(op, "Relu", x, NULL);
        return delegate_plain(op, "Mul", x, x);
    case GELU:
    case GEGLU:
        return delegate(op, (struct delegation){.name = "Gelu",
                                                .inputs = {x},
                                                .settings = {{"approximate", .text = "tanh"}}});
    case SILU:
        return delegate_plain(op, "Swish", x, NULL);
    default:
        return x;
    }
}

static struct value *apply_experts(const struct mixture *m, struct value *x)
{
    struct op *op = m->op;
    struct value *gate = apply_layer(m, FC1, x);
    struct value *linear = NULL;
    if (m->fusion != SEPARATE) {
        linear = take_fused_part(m, gate, 1);
        gate = take_fused_part(m, gate, 0);
    } else if (op_has_input(op, weights_input(m, FC3))) {
        linear = apply_layer(m, FC3, x);
    }
    if (m->activation == SWIGLU)
        return apply_layer(m, FC2, swiglu(op, gate, linear));
    gate = activate(m, gate);
    return apply_layer(m, FC2, linear ? delegate_plain(op, "Mul", gate, linear) : gate);
}

/* Early exports of gpt-oss interleave FC3 with FC1 without saying so. */
static enum fusion read_fusion(const struct mixture *m)
{
    const int64_t fusion = attr_size(m->op, "swiglu_fusion", 0, 0);
    const bool is_gated = m->activation == SWIGLU || m->activation == GEGLU;
    const bool has_third = op_has_input(m->op, weights_input(m, FC3));
    if (fusion > HALVES || (fusion != SEPARATE && is_gated && has_third))
        op_refuse(m->op, "attribute 'swiglu_fusion' must be from 0 to 2, and 0 with FC3's weights");
    if (!is_gated || has_third)
        return SEPARATE;
    return fusion == HALVES ? HALVES : INTERLEAVED;
}

static struct mixture read_mixture(struct op *op, expr hidden)
{
    /* Each applies to some activations or formats only. The last permits less precision. */
    static const char *const optional[] = {
        "activation_alpha",       "activation_beta",
        "swiglu_limit",           "swiglu_limit_after_activation",
        "fc3_expert_weight_bits", "weights_prepacked",
        "accuracy_level"};
    for (int i = 0; i < COUNT_OF(optional); i++)
        attr_ignore(op, optional[i]);
    for (int i = ACTIVATION_SCALES; i < INPUTS; i++)
        op_forbid_input(op, i, "for quantised activations");
    struct mixture m = {.op = op, .format = (enum format)op->variant, .hidden = hidden};
    if (m.format != PLAIN)
        m.format += attr_choice(op, "quant_type", "int|fp4|nvfp4|fp8");
    m.activation = attr_choice(op, "activation_type", "relu|gelu|silu|identity|relu2|swiglu|geglu");
    m.fusion = read_fusion(&m);
    m.experts = op_require_equal(op, op_input_ranked(op, SCORES, 2)->shape.dims[1],
                                 op_expect_rank(op, SCORES + 1, 3, 3)->shape.dims[0],
                                 "the numbers of scores and experts");
    const expr columns = expr_mul(op->g, m.experts, hidden);
    op_require(op, at_least(op->g, columns, 1), "there must be experts, and features");
    m.inner = op_divide_exactly(op, count_weights(&m, FC2), columns, "FC2's weights");
    return m;
}

static struct value *lower_mixture(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, 3);
    const int last = x->shape.rank - 1;
    struct mixture m = read_mixture(op, x->shape.dims[last]);
    const expr tokens = size_between(g, &x->shape, 0, last);
    const struct shape scored = {2, {tokens, m.experts}};
    struct value *scores = op_input_shaped(op, SCORES, FLOATS, &scored);
    struct value *shares =
        op_has_input(op, SHARES) ? op_input_shaped(op, SHARES, FLOATS, &scored) : NULL;
    const struct routes routes = route_tokens(op, scores, shares);
    m.tiling = tile_by_expert(op, routes.experts, m.experts);
    struct value *rows = reshape_value(op, x, &(struct shape){2, {tokens, m.hidden}});
    struct value *results = apply_experts(&m, gather_into_tiles(op, &m.tiling, rows));

    const struct nest nest = nest_begin(op, NODE_REDUCE, &x->shape);
    const struct shape leading = shape_between(&x->shape, 0, last);
    const expr at[] = {shape_flatten(g, &leading, nest.at),
                       node_add_inner(g, nest.node, routes.shares->shape.dims[1])};
    const expr result =
        widen(g, load_from_tiles(g, &m.tiling, results, at[0], at[1], nest.at[last]));
    const expr term = expr_mul(g, expr_load(g, routes.shares, at), result);
    return nest_store_as(g, &nest, x->type, nest_sum(g, &nest, term));
}

const struct op_row microsoft_mixture_ops[] = {
    {"com.microsoft.MoE", 1, 3, 8, FLOATS & ~(1 << TYPE_F64), lower_mixture, PLAIN},
    {"com.microsoft.QMoE", 1, 3, INPUTS, FLOATS & ~(1 << TYPE_F64), lower_mixture, INTEGER},
    {0},
};
