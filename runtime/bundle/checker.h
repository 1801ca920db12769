/* Shared by the two halves of the validator. The checks return what is wrong, or NULL. */
#ifndef RUNTIME_BUNDLE_CHECKER_H
#define RUNTIME_BUNDLE_CHECKER_H

#include "runtime/bundle/bundle.h"

/* What is known of a formula. */
enum {
    IS_REAL = 1,
    VARIES = 2,
    IS_UNBOUND = 4, /* it depends on a symbol that no input gives a size */
    FOLLOWS_VARIABLES = 8
};

/* The run steps at which something has a value: from `first` up to but not including `end`. */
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
    size_t *output_buffers; /* how many each output has */
};

/* Checks a formula that is used as an integer, and that may have none of the `barred` traits. */
const char *clx_check_use(const struct clx_checker *c, uint32_t formula, unsigned barred);
/* Checks all steps of a plan whose buffers are right, and that they shape every output. */
const char *clx_check_steps(const struct clx_checker *c, const Bundle__Plan *plan);

#endif
