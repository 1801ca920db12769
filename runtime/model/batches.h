/* The caches keep whole programs, so a kernel is found there only together with the ones that it
 * was first built with: its batch. Which kernels a run adds depends on its shapes and on the runs
 * before it. So the cache also records the batches, and a later process builds the same ones,
 * whatever shapes it meets first. A record that is lost or damaged costs only time. */
#ifndef RUNTIME_MODEL_BATCHES_H
#define RUNTIME_MODEL_BATCHES_H

#include "runtime/model/kernels.h"

/* Gives each kernel that is not yet built the batch that the cache has for it, if any. */
void clx_recall_batches(struct clx_kernels *kernels);

enum clx_batch {
    CLX_NO_BATCH,       /* no kernel is wanted */
    CLX_RECORDED_BATCH, /* it has a wanted kernel, and now just its members are wanted */
    CLX_NEW_BATCH       /* of all the wanted kernels, since none had a batch */
};

enum clx_batch clx_choose_batch(struct clx_kernels *kernels);
void clx_record_batches(const struct clx_kernels *kernels);

#endif
