/* Lowering an operator in terms of another. */
#ifndef FRONTEND_DELEGATE_H
#define FRONTEND_DELEGATE_H

#include "frontend/op.h"

/* Lowers the family's operator `name` as of `opset`, with these inputs and the node's own
 * attributes. Returns its first output. */
struct value *lower_as(struct op *op, const struct op_family *family, const char *name,
                       int64_t opset, struct value **inputs, int input_count);

#endif
