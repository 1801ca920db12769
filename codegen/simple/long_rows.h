/* A few very long rows leave most of a device idle, and one running sum loses precision. */
#ifndef CODEGEN_SIMPLE_LONG_ROWS_H
#define CODEGEN_SIMPLE_LONG_ROWS_H

#include "codegen/target.h"
#include "ir/graph.h"

/* If the node has such rows, appends two nodes to the graph for each accumulator, which reduce
 * chunks and then the chunks' results, and leaves the node with only its stores to do. */
void split_long_rows(struct graph *g, const struct target *target, struct node *node);

#endif
