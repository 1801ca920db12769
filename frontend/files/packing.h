/* Types of less than a byte. Inside the graph each element has a byte to itself; constants, inputs
 * and outputs are packed bytes, low bits first, with a map that unpacks or packs them. */
#ifndef FRONTEND_FILES_PACKING_H
#define FRONTEND_FILES_PACKING_H

#include "ir/graph.h"

/* Element `number` of a row of packed elements lies in this byte of the row... */
expr packed_byte(struct graph *g, enum dtype type, expr number);
/* ...and this takes it out of that byte. Both work for 8-bit integers, but not for 6-bit floats. */
expr unpack_element(struct graph *g, enum dtype type, expr byte, expr number);
expr shift_by(struct graph *g, enum expr_op how, expr x, expr places);
/* How many bytes hold `count` elements. */
expr packed_size(struct graph *g, enum dtype type, expr count);

/* Like graph_add_constant() and its kin, for every type, with data packed if the type is. */
struct value *add_constant(struct graph *g, enum dtype type, const struct shape *shape,
                           const void *data);
struct value *add_input(struct graph *g, const char *name, enum dtype type,
                        const struct shape *shape);
void add_output(struct graph *g, const char *name, struct value *value);

#endif
