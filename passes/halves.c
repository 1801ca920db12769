#include "passes/halves.h"

#include <math.h>

union single {
    float number;
    uint32_t bits;
};

/* scalar_store() gives the same, but takes seconds over a large model. */
static uint16_t round_to_half(float x)
{
    const uint32_t sign = (union single){x}.bits >> 16 & 0x8000;
    const uint32_t rest = (union single){fabsf(x)}.bits;
    if (isnan(x))
        return (uint16_t)(sign | 0x7e00);
    /* Beside 0.5, a float has room for just the digits of a subnormal half. */
    if (fabsf(x) < 0x1p-14F)
        return (uint16_t)(sign | ((union single){fabsf(x) + 0.5F}.bits & 0x7ff));
    const uint32_t code = (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
    return (uint16_t)(sign | (code < 0x7c00 ? code : 0x7c00));
}

struct value *constant_as_halves(struct graph *g, const struct value *constant)
{
    const size_t count = (size_t)shape_size(g, &constant->shape)->min;
    const float *singles = constant->data;
    uint16_t *halves = arena_array(g->arena, count + 1, sizeof *halves);
    for (size_t i = 0; i < count; i++)
        halves[i] = round_to_half(singles[i]);
    struct value *result = graph_add_constant(g, TYPE_F16, &constant->shape, halves);
    result->name = constant->name;
    return result;
}

static bool is_guard(expr e)
{
    return e->op == OP_SELECT && expr_is(e->args[2], 0);
}

bool is_widened_half(expr operand)
{
    if (is_guard(operand))
        operand = operand->args[1];
    return operand->op == OP_CAST && operand->type == TYPE_F32 &&
           operand->args[0]->type == TYPE_F16;
}

static expr with_guard_outside(struct graph *g, expr operand)
{
    if (operand->op != OP_CAST || !is_widened_half(operand) || !is_guard(operand->args[0]))
        return operand;
    expr guard = operand->args[0];
    return expr_select(g, guard->args[0], expr_cast(g, TYPE_F32, guard->args[1]),
                       expr_number(g, TYPE_F32, 0));
}

static void scale_after_sum(struct graph *g, struct node *node, expr *operand)
{
    expr e = *operand;
    if ((e->op != OP_MUL && e->op != OP_DIV) || !is_widened_half(e->args[0]) ||
        !expr_is_const(e->args[1]))
        return;
    *operand = e->args[0];
    expr sum = expr_acc(g, 0, TYPE_F32);
    expr scaled = expr_binary(g, e->op, sum, e->args[1]);
    for (int i = 0; i < node->stores.count; i++)
        node->stores.items[i].element = expr_replace(g, node->stores.items[i].element, sum, scaled);
}

void expose_half_operands(struct graph *g, struct node *node)
{
    struct accumulator *sum = &node->accumulators.items[0];
    if (node->precision == PRECISION_FP16) {
        scale_after_sum(g, node, &sum->term);
        scale_after_sum(g, node, &sum->factor);
    }
    sum->term = with_guard_outside(g, sum->term);
    sum->factor = with_guard_outside(g, sum->factor);
    if (is_widened_half(sum->term) && is_widened_half(sum->factor))
        node->precision = PRECISION_FP16;
}
