/* What the forms of a model share: kernels and weights in the bundle, and buffers on the device. */
#ifndef CODEGEN_BUNDLE_SHARED_H
#define CODEGEN_BUNDLE_SHARED_H

#include "base/names.h"
#include "codegen/plan/plan.h"
#include "runtime/bundle.pb-c.h"

/* To start one, zero it and set `arena`. */
struct shared {
    struct arena *arena;
    LIST(Bundle__Kernel *) kernels;
    struct names kernel_at; /* for each group size, a table of positions by definition */
    LIST(Bundle__Weight *) weights;
    LIST(const struct value *) values; /* the first of each weight */
    struct names weight_at;
    uint64_t weight_bytes; /* with the padding between them */
    struct names holders;  /* of the buffers that stay on the device, by a hash of their contents */
};

/* Both return the position of an equal kernel or weight, and add it if there is none. */
uint32_t shared_kernel(struct shared *shared, const struct launch *launch);
uint32_t shared_weight(struct shared *shared, const struct value *value);
/* `message` describes the plan at `position` in a form. This makes it borrow the weights and packed
 * buffers that an earlier form's plan at that position has loaded, and drops the prepare steps that
 * would have filled those. */
void borrow_buffers(struct shared *shared, uint32_t form, int position, const struct plan *plan,
                    Bundle__Plan *message);

#endif
