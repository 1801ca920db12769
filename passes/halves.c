#include "passes/halves.h"

#include "base/parallel.h"

#include <math.h>

union single {
    float number;
    uint32_t bits;
};

/* scalar_store() gives the same, but takes seconds over a large model. This has no branches, so
 * that a loop over it can be vectorised. */
static uint16_t round_to_half(float x)
{
    const uint32_t sign = (union single){x}.bits >> 16 & 0x8000;
    const int32_t rest = (int32_t)(union single){fabsf(x)}.bits;
    /* Beside 0.5, a float has room for just the digits of a subnormal half. */
    const int32_t subnormal = (int32_t)(union single){fabsf(x) + 0.5F}.bits & 0x7ff;
    const int32_t normal = (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;
    const int32_t is_small = -(rest < 0x38800000);
    const int32_t code = (subnormal & is_small) | (normal & ~is_small);
    const int32_t nan_bit = rest > 0x7f800000 ? 0x200 : 0;
    return (uint16_t)(sign | (uint32_t)((code < 0x7c00 ? code : 0x7c00) | nan_bit));
}

struct conversion {
    const float *singles;
    uint16_t *halves;
};

static void convert_range(void *context, size_t first, size_t end)
{
    const struct conversion c = *(const struct conversion *)context;
    for (size_t i = first; i < end; i++)
        c.halves[i] = round_to_half(c.singles[i]);
}

struct value *constant_as_halves(struct graph *g, const struct value *constant)
{
    const size_t count = (size_t)shape_size(g, &constant->shape)->min;
    uint16_t *halves = arena_array(g->arena, count + 1, sizeof *halves);
    split_in_parallel(g->arena, count, convert_range, &(struct conversion){constant->data, halves});
    struct value *result = graph_add_constant(g, TYPE_F16, &constant->shape, halves);
    result->name = constant->name;
    return result;
}

void scale_after_sum(struct graph *g, struct node *node, expr *operand)
{
    expr e = *operand;
    if ((e->op != OP_MUL && e->op != OP_DIV) || !expr_holds_halves(e->args[0]) ||
        !expr_is_const(e->args[1]))
        return;
    *operand = e->args[0];
    expr sum = expr_acc(g, 0, TYPE_F32);
    expr scaled = expr_binary(g, e->op, sum, e->args[1]);
    for (int i = 0; i < node->stores.count; i++)
        node->stores.items[i].element = expr_replace(g, node->stores.items[i].element, sum, scaled);
}
