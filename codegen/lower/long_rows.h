/* A few very long rows leave most of a device idle, and one running sum loses precision. */
#ifndef CODEGEN_LOWER_LONG_ROWS_H
#define CODEGEN_LOWER_LONG_ROWS_H

#include "codegen/target/target.h"
#include "ir/graph.h"

/* If the node has such rows, appends two nodes to the graph for each accumulator, which reduce
 * chunks and then the chunks' results, and leaves the node with only its stores to do. */
void split_long_rows(struct graph *g, const struct target *target, struct node *node);

/* The same, at the shapes where one work-item would pass the target's `most_loop_steps`. If only
 * some do, the chunked form is appended whole, and the node stays for the other shapes. */
void shorten_loops(struct graph *g, const struct target *target, struct node *node);

#endif
