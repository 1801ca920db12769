/* Builds a loop from a function that builds one iteration. */
#ifndef FRONTEND_OPS_COMMON_ITERATION_H
#define FRONTEND_OPS_COMMON_ITERATION_H

#include "frontend/op.h"

struct iteration {
    expr counter;
    struct value_list carried;

    /* For the function to fill. */
    struct value_list next; /* one for each carried value */
    struct value_list stacked;
    struct value_list gathered; /* stacked too, unless one dimension may change: then joined */
    expr again;                 /* true unless it is changed */
};

/* It may be called more than once, as it turns out which dimensions change. */
typedef void (*iteration_builder)(struct op *op, void *context, struct iteration *iteration);

struct loop_results {
    struct value_list tensors; /* the final carried values, and then the stacks */
    struct datum **gathered;   /* sequences of open length */
};

struct loop_results build_gathering_loop(struct op *op, expr trips, struct value_list initial,
                                         iteration_builder build, void *context);
/* Returns the final carried values, and then the stacks. */
struct value_list build_loop(struct op *op, expr trips, struct value_list initial,
                             iteration_builder build, void *context);

/* Lowers a body once, and returns its outputs. */
struct datum **call_body(struct op *op, const Onnx__GraphProto *graph,
                         struct datum *const *arguments);

#endif
