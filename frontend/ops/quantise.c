/* To and from quantised tensors. */
#include "frontend/ops/common/quantisation.h"

enum {
    STORED_TYPES = BYTES | 1 << TYPE_I16 | 1 << TYPE_U16 | SMALL_INTEGERS | FLOAT8S | SMALL_FLOATS,
    REAL_TYPES = 1 << TYPE_F16 | 1 << TYPE_BF16 | 1 << TYPE_F32,
    I32S = 1 << TYPE_I32,
    SCALE_TYPES = REAL_TYPES | I32S | 1 << TYPE_F8E8M0
};

/* The scale or zero point that applies at the map's position: one for the whole tensor, for each
 * slice along the axis, or for each block along it. */
static expr load_parameter(struct op *op, int input, unsigned types, const struct nest *map)
{
    struct graph *g = op->g;
    const struct shape *shape = &map->shape;
    const int64_t block = attr_size(op, "block_size", 0, 0);
    const int64_t named_axis = attr_int(op, "axis", 1);
    if (!op_has_input(op, input))
        return NULL;
    struct value *x = op_input_of(op, input, types);
    if (has_one_element(g, x))
        return load_flat(g, x, expr_index(g, 0));
    const int axis = op_axis(op, named_axis, shape->rank);
    const char *what = "the scales or zero points given and those that the tensor needs";
    if (block == 0) {
        op_expect_rank(op, input, 1, 1);
        op_require_equal(op, x->shape.dims[0], shape->dims[axis], what);
        return expr_load(g, x, &map->at[axis]);
    }
    op_expect_rank(op, input, shape->rank, shape->rank);
    struct position position = {0};
    for (int d = 0; d < shape->rank; d++) {
        const expr step = expr_index(g, d == axis ? block : 1);
        op_require_equal(op, x->shape.dims[d], expr_ceil_div(g, shape->dims[d], step), what);
        position.at[d] = expr_floor_div(g, map->at[d], step);
    }
    return expr_load(g, x, position.at);
}

/* A type attribute for which 0 means `fallback`. */
static enum dtype attr_type_among(struct op *op, const char *name, unsigned types,
                                  enum dtype fallback)
{
    const enum dtype type = attr_int(op, name, 0) ? attr_type(op, name, fallback) : fallback;
    if (!(types & 1U << type))
        op_refuse(op, "attribute '%s' cannot be %s here", name, dtype_name(type));
    return type;
}

static enum dtype real_type_of(expr scale)
{
    return REAL_TYPES & 1U << scale->type ? scale->type : TYPE_F32;
}

static struct value *lower_quantise(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    const expr scale = load_parameter(op, 1, SCALE_TYPES, &map);
    const expr zero = load_parameter(op, 2, STORED_TYPES, &map);
    const enum dtype type = attr_type_among(
        op, "output_dtype", zero ? 1U << zero->type : STORED_TYPES, zero ? zero->type : TYPE_U8);
    /* Earlier opsets leave the precision open. */
    const enum dtype precision =
        attr_type_among(op, "precision", FLOATS, op->opset < 23 ? TYPE_F32 : real_type_of(scale));
    map.node->rounds = precision == TYPE_F16;
    const expr quotient = divide(g, expr_cast(g, precision, expr_load(g, x, map.at)), scale);
    const bool saturates = attr_flag(op, "saturate", true);
    const expr scaled = widen(g, quotient);
    if (!dtype_is_float(type))
        return nest_store(g, &map, quantise(g, type, scaled, zero));
    const expr shifted =
        zero && !expr_is(zero, 0) ? expr_add(g, scaled, expr_cast(g, scaled->type, zero)) : scaled;
    return nest_store(g, &map, (saturates ? cast_saturating : expr_cast)(g, type, shifted));
}

static struct value *lower_dequantise(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const struct nest map = map_begin(op, &x->shape);
    const expr scale = load_parameter(op, 1, SCALE_TYPES & ~I32S, &map);
    const expr zero = load_parameter(op, 2, 1U << x->type, &map);
    const enum dtype type = attr_type_among(op, "output_dtype", REAL_TYPES, real_type_of(scale));
    const expr real = expr_mul(g, centre(g, expr_load(g, x, map.at), zero), widen(g, scale));
    return nest_store_as(g, &map, type, real);
}

static struct value *lower_dynamic_quantise(struct graph *g, struct op *op)
{
    (void)g;
    const struct quantised q = quantise_dynamically(op, op_input(op, 0));
    op_set_output(op, 1, q.scale);
    op_set_output(op, 2, q.zero);
    return q.stored;
}

const struct op_row quantise_ops[] = {
    {"DequantizeLinear", 10, 2, 3, STORED_TYPES | I32S, lower_dequantise, 0},
    {"DynamicQuantizeLinear", 11, 1, 1, 1 << TYPE_F32, lower_dynamic_quantise, 0},
    {"QuantizeLinear", 10, 2, 3, REAL_TYPES | I32S, lower_quantise, 0},
    {"com.microsoft.DequantizeLinear", 1, 2, 3, STORED_TYPES | I32S, lower_dequantise, 0},
    {"com.microsoft.QuantizeLinear", 1, 2, 3, REAL_TYPES, lower_quantise, 0},
    {0},
};
