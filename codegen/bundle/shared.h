/* What the forms of a model share: kernels and weights in the bundle, and buffers on the device. */
#ifndef CODEGEN_BUNDLE_SHARED_H
#define CODEGEN_BUNDLE_SHARED_H

#include "codegen/plan/plan.h"
#include "ir/expr_map.h"
#include "runtime/bundle.pb-c.h"

/* A buffer that stays on the device after a form has loaded. */
struct holder {
    uint32_t form;
    uint32_t buffer;
};

struct shared {
    struct graph *g; /* whose constants serve as the keys of the three maps */
    LIST(Bundle__Kernel *) kernels;
    LIST(const struct launch *) launches; /* the first of each kernel */
    struct expr_map kernel_at;
    LIST(Bundle__Weight *) weights;
    LIST(const struct value *) values; /* the first of each weight */
    struct expr_map weight_at;
    uint64_t weight_bytes; /* with the padding between them */
    LIST(struct holder) holders;
    struct expr_map holder_at;
};

struct shared shared_create(struct graph *g);
/* Both return the position of one that is the same, which they add if need be. */
uint32_t shared_kernel(struct shared *shared, const struct launch *launch);
uint32_t shared_weight(struct shared *shared, const struct value *value);
/* Has `message`, which describes plan `position` of a form, borrow the weights and packed buffers
 * that this plan of an earlier form holds, and drops the prepare steps that this makes needless. */
void borrow_buffers(struct shared *shared, uint32_t form, int position, const struct plan *plan,
                    Bundle__Plan *message);

#endif
