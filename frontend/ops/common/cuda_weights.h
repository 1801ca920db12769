/* Quantised weights that were rearranged ahead of time for ONNX Runtime's CUDA kernels. */
#ifndef FRONTEND_OPS_COMMON_CUDA_WEIGHTS_H
#define FRONTEND_OPS_COMMON_CUDA_WEIGHTS_H

#include "frontend/lowering/op.h"

enum cuda_layout {
    LAYOUT_SM80 = 1,
    LAYOUT_SM90
};

/* The same weights in the usual order: bytes of [column, k], with fields of `type` along k. `bytes`
 * may have any shape, and hold several such matrices in a row. */
struct value *restore_weight_order(struct op *op, struct value *bytes, enum cuda_layout layout,
                                   enum dtype type, expr depth);

#endif
