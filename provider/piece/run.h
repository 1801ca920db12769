/* Runs a piece for ONNX Runtime. Kernels use its tensors in place wherever they can. */
#ifndef PROVIDER_PIECE_RUN_H
#define PROVIDER_PIECE_RUN_H

#include "provider/piece/piece.h"

/* Makes the piece what ONNX Runtime calls to compute a fused node. */
OrtNodeComputeInfo *as_compute_info(struct piece *piece);

#endif
