/* Analyses addresses, which are the row-major offsets that a node's loads and stores reach as its
 * axes advance. The passes and codegen share this. */
#ifndef IR_ADDRESS_H
#define IR_ADDRESS_H

#include "ir/graph.h"

expr load_address(struct graph *g, expr load);
expr store_address(struct graph *g, const struct store *store);
/* The part of that address that comes from dimensions indexed by an inner axis. */
expr inner_store_address(struct graph *g, const struct node *node, const struct store *store);

/* How far `address` moves for each step of `var`, or NULL if that differs from point to point. */
expr address_stride(struct graph *g, expr address, expr var);

/* Solves address == wanted for the node's axes, if `address` is a mixed-radix number from 0 to size
 * - 1 whose digits are some of those axes. It sets `axes[n]` to the digit for axis n. */
bool solve_address(struct graph *g, const struct node *node, expr address, expr size, expr wanted,
                   expr *axes);

/* Finds the values of the outer axes at which the store writes to `index`, and puts them in `axes`,
 * which must start as NULL. Returns false if it cannot. */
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
/* Walks the axes in a mask as one, which is variable `number`: sets `point[n]` to the digit for
 * each axis n. Returns the product of their extents, or NULL if there are more than MAX_RANK. */
expr place_flat_axis(struct graph *g, const struct node *node, uint64_t axes, int number,
                     expr *point);

/* Moves `e` into a new map over those of the node's axes that it uses, appends that to the graph,
 * and returns a load of its result. Returns NULL if `e` uses more than MAX_RANK axes. */
expr store_separately(struct graph *g, const struct node *node, expr e);
/* Appends a map that copies the value. It has the origins of `taker`, unless that is NULL. */
struct value *store_copy(struct graph *g, struct value *value, const struct node *taker);

/* Whether it loads something, and depends on nothing but constant tensors and static axes. */
bool reads_only_constants(struct graph *g, expr e);

#endif
