/* EPContext nodes, with which ONNX Runtime saves a model that needs no more compiling. Each holds
 * a piece's bundle, or names its file. The node's inputs and outputs are in the bundle's order. */
#ifndef PROVIDER_PIECE_CONTEXT_H
#define PROVIDER_PIECE_CONTEXT_H

#include "provider/piece/piece.h"

/* Whether it is an EPContext node that this provider wrote. */
bool is_our_context(const struct scope *s, const struct node *node);

/* Opens the node's bundle as the piece's model. `g` is the graph that the node is in. */
void read_context(const struct scope *s, struct piece *piece, const struct node *node,
                  const OrtGraph *g);
/* The node that stands for a compiled piece. `number` tells its file from the other pieces'. */
OrtNode *write_context(const struct scope *s, const struct piece *piece, const char *name,
                       const OrtGraph *g, size_t number);

#endif
