/* A few very long rows leave most of a device idle, and one running sum loses precision. */
#ifndef CODEGEN_LOWER_LONG_ROWS_H
#define CODEGEN_LOWER_LONG_ROWS_H

#include "codegen/target/target.h"
#include "ir/graph.h"

/* If the node has such rows, appends two nodes to the graph for each accumulator, which reduce
 * chunks and then the chunks' results, and leaves the node with only its stores to do. */
void split_long_rows(struct graph *g, const struct target *target, struct node *node);

/* At which sizes one work-item would pass the target's `most_loop_steps` in the node's rows. */
expr overruns_loops(struct graph *g, const struct target *target, const struct node *node);
/* As split_long_rows(), for the sizes where `applies` holds. False if the node allows no chunks. */
bool split_rows(struct graph *g, struct node *node, expr applies);

#endif
