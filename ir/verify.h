/* Checks the rules that ir/graph.h and ir/expr.h state. A failure is a fault in clonx. */
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

bool graph_verify(struct graph *g, struct error *err);
/* Whether an operator from OP_ADD on is defined for operands of `type`. */
bool op_accepts(enum expr_op op, enum dtype type);

/* Called after each pass, to show progress or the graph. Returning false stops the compilation. */
struct pass_observer {
    bool (*after_pass)(void *context, struct graph *g, const char *pass, struct error *err);
    void *context;
};

/* Follows every pass, shared or a target's own: verifies the graph, and shows it to the observer
 * unless that is NULL. */
bool finish_pass(struct graph *g, const char *pass, const struct pass_observer *observer,
                 struct error *err);

#endif
