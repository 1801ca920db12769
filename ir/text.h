/* The IR as text, for `dump_ir`, messages and tests. */
#ifndef IR_TEXT_H
#define IR_TEXT_H

#include "ir/graph.h"

/* The results live in the graph's arena. */
const char *graph_to_text(struct graph *g);
const char *expr_to_text(struct graph *g, expr e);
/* Such as "[batch, 3, 224, 224]". */
const char *shape_to_text(struct graph *g, const struct shape *shape);

/* Fills an empty graph from what graph_to_text() writes. */
bool graph_from_text(struct graph *g, const char *text, struct error *err);

#endif
