#include "frontend/delegate.h"

#include <string.h>

struct value *lower_as(struct op *op, const struct op_family *family, const char *name,
                       int64_t opset, struct value **inputs, int input_count)
{
    const struct op_row *best = NULL;
    for (int i = 0; i < family->count; i++) {
        const struct op_row *row = &family->rows[i];
        if (row->since <= opset && (!best || row->since > best->since) &&
            strcmp(row->name, name) == 0)
            best = row;
    }
    if (!best)
        op_refuse(op, "it is defined by %s, which opset %lld lacks", name, (long long)opset);
    const struct op own = *op;
    op->opset = opset;
    op->variant = best->variant;
    op->inputs = inputs;
    op->input_count = input_count;
    struct value *result = best->lower(op->g, op);
    op->opset = own.opset;
    op->variant = own.variant;
    op->inputs = own.inputs;
    op->input_count = own.input_count;
    return result;
}
