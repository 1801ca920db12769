/* What validate.c and validate_steps.c share. A check returns a description of the flaw that it
 * found, or NULL. */
#ifndef RUNTIME_BUNDLE_CHECKER_H
#define RUNTIME_BUNDLE_CHECKER_H

#include "runtime/bundle/bundle.h"

/* A formula's traits, as bits. */
enum {
    IS_REAL = 1,
    VARIES = 2,
    IS_UNBOUND = 4, /* it depends on a symbol that no input gives a size */
    FOLLOWS_VARIABLES = 8
};

/* The range of run steps in which a variable or a formula has a value. `end` is excluded. */
struct clx_scope {
    size_t first;
    size_t end;
};

struct clx_checker {
    const Bundle__Manifest *manifest;
    uint8_t *traits;
    bool *is_given;                    /* by symbol: whether it is a dimension of some input */
    struct clx_scope *variable_scopes; /* in the plan being checked */
    struct clx_scope *formula_scopes;
    size_t *output_buffers; /* for each output: how many buffers the plan gives it */
};

/* Checks a formula that is used as an integer, and that may have none of the `barred` traits. */
const char *clx_check_use(const struct clx_checker *c, uint32_t formula, unsigned barred);
/* Checks the steps of a plan whose buffers have been checked, and that every output has a shape by
 * the end of them. */
const char *clx_check_steps(const struct clx_checker *c, const Bundle__Plan *plan);

#endif
