/* How a node's axes move through memory. Shared by the passes and codegen. */
#ifndef IR_ADDRESS_H
#define IR_ADDRESS_H

#include "ir/graph.h"

expr load_address(struct graph *g, expr load);
expr store_address(struct graph *g, const struct store *store);
/* The part of that from the dimensions that use an inner axis. */
expr inner_store_address(struct graph *g, const struct node *node, const struct store *store);

/* How far `address` moves for each step of `var`; NULL unless that is uniform. */
expr address_stride(struct graph *g, expr address, expr var);

/* If `address` counts through 0..size-1 with some of the node's axes as its digits, sets
 * `axes[n]` to the digit n that makes it equal `wanted`, and returns true. */
bool solve_address(struct graph *g, const struct node *node, expr address, expr size, expr wanted,
                   expr *axes);

/* Sets `axes`, which start as NULL, to the outer point that stores `index`. False if it cannot. */
bool invert_position(struct graph *g, const struct node *node, const struct store *store,
                     const expr *index, expr *axes);
/* Whether it is a map with one result. `node` may be NULL. */
bool is_simple_map(const struct node *node);
/* The element of such a map's result at `index`, or NULL if its position cannot be inverted. */
expr map_element(struct graph *g, const struct node *map, const expr *index);

/* The extents of the axes in a mask, as a shape, and the axes themselves as a position in it.
 * False if there are more than MAX_RANK. */
bool axes_as_shape(const struct node *node, uint64_t axes, struct shape *shape,
                   struct position *position);

/* Has `e` computed by a new map over the node's axes that it uses, which is appended to the
 * graph, and returns a load of the result. NULL if it uses more than MAX_RANK axes. */
expr store_separately(struct graph *g, const struct node *node, expr e);
/* Appends a map that copies the value. It has the origins of `taker`, unless that is NULL. */
struct value *store_copy(struct graph *g, struct value *value, const struct node *taker);

/* Whether it loads something, and depends on nothing but constant tensors and static axes. */
bool reads_only_constants(struct graph *g, expr e);

#endif
