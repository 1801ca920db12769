#include "codegen/units/unit.h"

#include "ir/address.h"

const struct mma *find_instruction(const struct matrix_unit *unit, enum dtype operand, int lanes)
{
    for (int i = 0; unit && i < MOST_INSTRUCTIONS && unit->instructions[i]; i++) {
        const struct mma *mma = unit->instructions[i];
        if (mma->operand == operand && (lanes == 0 || mma->lanes == lanes))
            return mma;
    }
    return NULL;
}

static bool multiplies_halves(const struct node *node)
{
    const struct accumulator *sum = &node->accumulators.items[0];
    return expr_holds_halves(sum->term) && expr_holds_halves(sum->factor);
}

enum dtype matrix_operand_type(const struct node *node)
{
    if (is_integer_product(node))
        return TYPE_I8;
    return node->precision == PRECISION_FP16 || multiplies_halves(node) ? TYPE_F16 : TYPE_F32;
}

static bool may_narrow_floats(const struct node *node)
{
    return node->kind == NODE_CONTRACT && node->accumulators.items[0].term->type == TYPE_F32 &&
           (node->precision != PRECISION_FP32 || multiplies_halves(node));
}

bool suits_matrix_unit(const struct matrix_unit *unit, const struct node *node)
{
    return (is_integer_product(node) || may_narrow_floats(node)) &&
           find_instruction(unit, matrix_operand_type(node), 0);
}

bool suits_half_dots(const struct matrix_unit *unit, const struct node *node)
{
    return unit && unit->dots_halves && may_narrow_floats(node) &&
           matrix_operand_type(node) == TYPE_F16;
}

/* The compiler has measured the weights. */
int operand_overflow(struct graph *g, const struct node *node, expr operand)
{
    return expr_holds_halves(operand) || reads_only_constants(g, operand) ? 0 : node->overflow;
}
