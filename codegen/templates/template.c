#include "codegen/templates/template.h"

#include "ir/address.h"

bool accumulates_floats(const struct node *node)
{
    for (int i = 0; i < node->accumulators.count; i++) {
        if (node->accumulators.items[i].term->type != TYPE_F32)
            return false;
    }
    return true;
}

struct accumulator accumulator_at(struct graph *g, const struct accumulator *a, const expr *point,
                                  const expr *results)
{
    return (struct accumulator){a->op, expr_at(g, a->term, point, results),
                                a->factor ? expr_at(g, a->factor, point, results) : NULL};
}

void declare_accumulator(struct kernel *k, struct graph *g, const char *name,
                         const struct accumulator *a, expr lane)
{
    expr identity = expr_const(g, a->term->type, accumulator_identity(a));
    kernel_line(k, "%s %s = %s;", kernel_type(k, identity->type, lane), name,
                emit_scalar(k, identity));
}

static const char *element_text(struct kernel *k, const char *name, int row, int column,
                                int columns)
{
    return columns > 0 ? kernel_format(k, "%s[%d][%d]", name, row, column)
                       : kernel_format(k, "%s[%d]", name, row);
}

/* An initialiser would become a memset, which crashes Clover's compiler. */
void declare_zeros(struct kernel *k, const char *type, const char *name, int rows, int columns)
{
    kernel_line(k, "%s %s;", type, element_text(k, name, rows, columns, columns));
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column == 0 || column < columns; column++)
            kernel_line(k, "%s = 0;", element_text(k, name, row, column, columns));
    }
}

void emit_store_at(struct kernel *k, struct graph *g, const struct store *store, const expr *point,
                   const expr *results, expr lane)
{
    expr address = expr_at(g, store_address(g, store), point, NULL);
    emit_store(k, store->target, address, expr_at(g, store->element, point, results), lane);
}
