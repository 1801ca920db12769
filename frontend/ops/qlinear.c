/* ONNX Runtime's operators that stand for DequantizeLinear, a float operator and QuantizeLinear. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"

#include <string.h>

enum {
    FLOAT_OPSET = 19
};

/* The float operator has the node's own name, less the prefix. */
static struct value *in_floats(struct op *op, int64_t opset, struct value **inputs, int count)
{
    return lower_as(op, op->proto->op_type + strlen("QLinear"), opset, inputs, count);
}

static expr zero_point(struct op *op, int input, enum dtype type)
{
    return op_has_input(op, input) ? op_scalar(op, input, 1U << type) : NULL;
}

/* The scale and the zero point are the two inputs after the tensor. */
static struct value *dequantised_input(struct op *op, int input)
{
    struct graph *g = op->g;
    struct value *x = op_input_of(op, input, BYTES);
    const expr scale = op_scalar(op, input + 1, 1 << TYPE_F32);
    const expr zero = zero_point(op, input + 2, x->type);
    const struct nest map = map_begin(op, &x->shape);
    return nest_store(g, &map, expr_mul(g, centre(g, expr_load(g, x, map.at), zero), scale));
}

/* The zero point is the input after the scale. */
static struct value *quantised_result(struct op *op, struct value *y, int scale_input,
                                      enum dtype type)
{
    struct graph *g = op->g;
    const expr scale = op_scalar(op, scale_input, 1 << TYPE_F32);
    const expr zero = zero_point(op, scale_input + 1, type);
    const struct nest map = map_begin(op, &y->shape);
    return nest_store(g, &map, quantise(g, type, divide(g, expr_load(g, y, map.at), scale), zero));
}

static struct value *lower_unary(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = dequantised_input(op, 0);
    return quantised_result(op, in_floats(op, FLOAT_OPSET, &x, 1), 3, op_input(op, 0)->type);
}

static struct value *lower_binary(struct graph *g, struct op *op)
{
    (void)g;
    struct value *operands[2];
    for (int i = 0; i < COUNT_OF(operands); i++)
        operands[i] = dequantised_input(op, 3 * i);
    struct value *y = in_floats(op, FLOAT_OPSET, operands, 2);
    return quantised_result(op, y, 6, op_input_alike(op, 3)->type);
}

static struct value *lower_pool(struct graph *g, struct op *op)
{
    if (!attr_flag(op, "channels_last", false))
        return lower_unary(g, op);
    const int last = op_expect_rank(op, 0, 3, MAX_RANK)->shape.rank - 1;
    struct value *x = move_dimension(op, dequantised_input(op, 0), last, 1);
    struct value *y = move_dimension(op, in_floats(op, FLOAT_OPSET, &x, 1), 1, last);
    return quantised_result(op, y, 3, op_input(op, 0)->type);
}

static struct value *lower_softmax(struct graph *g, struct op *op)
{
    (void)g;
    struct value *x = dequantised_input(op, 0);
    /* Unlike Softmax's, its default axis is the last one at every opset. */
    const int64_t opset = attr_size(op, "opset", 1, 0);
    struct value *y = in_floats(op, attr_present(op, "axis") ? opset : FLOAT_OPSET, &x, 1);
    return quantised_result(op, y, 3, op_input(op, 0)->type);
}

static struct value *lower_concat(struct graph *g, struct op *op)
{
    if (op->input_count % 3 != 2)
        op_refuse(op, "each tensor needs a scale and a zero point after it");
    const int count = op->input_count / 3;
    struct value **parts = arena_array(g->arena, (size_t)count, sizeof *parts);
    for (int i = 0; i < count; i++)
        parts[i] = dequantised_input(op, 2 + 3 * i);
    struct value *y = in_floats(op, FLOAT_OPSET, parts, count);
    return quantised_result(op, y, 0, op_input_of(op, 1, BYTES)->type);
}

static struct value *lower_where(struct graph *g, struct op *op)
{
    (void)g;
    struct value *operands[3] = {op_input(op, 0)};
    for (int i = 1; i < COUNT_OF(operands); i++)
        operands[i] = dequantised_input(op, 3 * i - 2);
    struct value *y = in_floats(op, FLOAT_OPSET, operands, 3);
    return quantised_result(op, y, 7, op_input(op, 1)->type);
}

const struct op_row qlinear_ops[] = {
    {"com.microsoft.QLinearAdd", 1, 2, 8, BYTES, lower_binary, 0},
    {"com.microsoft.QLinearAveragePool", 1, 2, 5, BYTES, lower_pool, 0},
    {"com.microsoft.QLinearConcat", 1, 4, VARIADIC, 1 << TYPE_F32, lower_concat, 0},
    {"com.microsoft.QLinearGlobalAveragePool", 1, 2, 5, BYTES, lower_pool, 0},
    {"com.microsoft.QLinearLeakyRelu", 1, 2, 5, BYTES, lower_unary, 0},
    {"com.microsoft.QLinearMul", 1, 2, 8, BYTES, lower_binary, 0},
    {"com.microsoft.QLinearSigmoid", 1, 2, 5, BYTES, lower_unary, 0},
    {"com.microsoft.QLinearSoftmax", 1, 2, 5, BYTES, lower_softmax, 0},
    {"com.microsoft.QLinearWhere", 1, 3, 9, BOOLS, lower_where, 0},
    {0},
};
