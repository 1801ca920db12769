/* How ONNX Runtime's mixtures choose each token's experts from its router's scores. */
#ifndef FRONTEND_OPS_COMMON_ROUTING_H
#define FRONTEND_OPS_COMMON_ROUTING_H

#include "frontend/lowering/op.h"

/* Both are [token, choice]. */
struct routes {
    struct value *experts; /* i32 */
    struct value *shares;  /* of the token's result; f32 */
};

/* `scores` is [token, expert]. The shares are the softmax of those, unless `given` has them, in the
 * same shape. The node's attributes say the rest. */
struct routes route_tokens(struct op *op, struct value *scores, struct value *given);

#endif
