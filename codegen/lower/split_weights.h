/* Cuts large weights into pieces, for devices that cannot allocate them whole. */
#ifndef CODEGEN_LOWER_SPLIT_WEIGHTS_H
#define CODEGEN_LOWER_SPLIT_WEIGHTS_H

#include "ir/graph.h"

/* Has kernels read each constant of over `piece_bytes` in pieces of about that size, or of a
 * sixteenth of it if that is more. The pieces share the data of their `whole`. A contraction with
 * such an operand becomes one for each piece, so that it is also packed in pieces. */
void split_weights(struct graph *g, int64_t piece_bytes);

#endif
