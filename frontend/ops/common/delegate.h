/* Lowering an operator in terms of others, which are of the default domain. */
#ifndef FRONTEND_OPS_COMMON_DELEGATE_H
#define FRONTEND_OPS_COMMON_DELEGATE_H

#include "frontend/lowering/op.h"

/* Lowers operator `name` as of `opset`, with these inputs and the node's own attributes. Returns
 * its first output; its others become those of `op`. */
struct value *lower_as(struct op *op, const char *name, int64_t opset, struct value **inputs,
                       int input_count);

enum {
    MAX_DELEGATED = 3
};

/* An attribute: a string if it has `text`, else an integer or a float. */
struct setting {
    const char *name;
    double number;
    bool is_integer;
    const char *text;
};

/* The lists end at their first NULL. */
struct delegation {
    const char *name;
    struct value *inputs[MAX_DELEGATED];
    struct setting settings[MAX_DELEGATED];
    int opset; /* 0 for the newest */
};

/* Like lower_as(), with the settings in place of the node's attributes. */
struct value *delegate(struct op *op, struct delegation part);
/* For an operator with no settings. `b` may be NULL. */
struct value *delegate_plain(struct op *op, const char *name, struct value *a, struct value *b);

#endif
