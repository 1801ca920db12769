/* Checks the rules that ir/graph.h and ir/expr.h state. A failure is a fault in clonx. */
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

bool graph_verify(struct graph *g, struct error *err);
/* Whether an operator from OP_ADD on is defined for operands of `type`. */
bool op_accepts(enum expr_op op, enum dtype type);

#endif
