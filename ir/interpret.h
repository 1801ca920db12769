/* Runs the IR on the host: it folds constants and is the oracle for passes and kernels. */
#ifndef IR_INTERPRET_H
#define IR_INTERPRET_H

#include "ir/graph.h"

struct interpreter {
    struct graph *graph;
    struct arena *arena;  /* holds the results */
    const int64_t *sizes; /* one for each symbol; may be NULL if the nodes that run use none */
    const void **data;    /* by value id: the caller sets inputs; constants may stay NULL */
    bool has_failed_requirement;
};

/* Computes a kernel node's results into `data`. Fails when an OP_CHECKED does. */
bool interpret_node(struct interpreter *run, const struct node *node, struct error *err);
/* Checks the requirements and runs every node. Afterwards `data` has every output, and `sizes` is a
 * copy that has the late symbols too. */
bool interpret_graph(struct interpreter *run, struct error *err);

#endif
