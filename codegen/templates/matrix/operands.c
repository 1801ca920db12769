#include "codegen/templates/matrix/unit.h"

#include "ir/address.h"

static bool is_guard(expr e)
{
    return e->op == OP_SELECT && expr_is(e->args[2], 0);
}

static bool multiplies_halves(const struct node *node)
{
    const struct accumulator *sum = &node->accumulators.items[0];
    return expr_holds_halves(sum->term) && expr_holds_halves(sum->factor);
}

bool suits_matrix_units(const struct node *node)
{
    return node->kind == NODE_CONTRACT && node->accumulators.items[0].term->type == TYPE_F32 &&
           (node->precision != PRECISION_FP32 || multiplies_halves(node));
}

enum dtype matrix_operand_type(const struct node *node)
{
    return node->precision == PRECISION_FP16 || multiplies_halves(node) ? TYPE_F16 : TYPE_F32;
}

/* The compiler has measured the weights. */
int operand_overflow(struct graph *g, const struct node *node, expr operand)
{
    return expr_holds_halves(operand) || reads_only_constants(g, operand) ? 0 : node->overflow;
}

bool as_plain_read(struct graph *g, expr element, enum dtype type, struct plain_read *read)
{
    read->is_inside = expr_bool(g, true);
    while (is_guard(element) || (element->op == OP_CAST && element->type == TYPE_F32)) {
        if (element->op == OP_SELECT)
            read->is_inside = expr_and(g, read->is_inside, element->args[0]);
        element = element->args[element->op == OP_SELECT];
    }
    read->load = element;
    return element->op == OP_LOAD && element->type == type &&
           !((load_address(g, element)->has | read->is_inside->has) & (HAS_LOAD | HAS_CHECK));
}

static bool can_be_copied(struct graph *g, const struct contraction *c,
                          const struct operand *operand, enum flat_axis axis, int width)
{
    struct plain_read read;
    expr lane = lane_variable(g, width);
    return loads_vectors_along(g, c, operand, axis, width) &&
           as_plain_read(g, operand_vector(g, c, operand, axis, width),
                         matrix_operand_type(c->node), &read) &&
           !(read.is_inside->vars & lane->vars) && (read.load->vars & lane->vars);
}

struct staging matrix_staging(struct graph *g, const struct contraction *c,
                              const struct operand *operand, int width)
{
    /* Only halves can be transposed on their way out of local memory. */
    const bool is_transposed = matrix_operand_type(c->node) == TYPE_F16 &&
                               operand->runs_along_own &&
                               loads_vectors_along(g, c, operand, operand->own, width);
    const enum flat_axis axis = is_transposed ? operand->own : AXIS_K;
    return (struct staging){loads_vectors_along(g, c, operand, axis, width) ? width : 1,
                            is_transposed, !can_be_copied(g, c, operand, axis, width)};
}

void pack_matrix_operand(struct graph *g, const struct contraction *c, struct operand *operand,
                         int width)
{
    if (operand->packs_at_load && !can_be_copied(g, c, operand, AXIS_K, width))
        store_padded_operand(g, c, operand, matrix_operand_type(c->node), width);
}
