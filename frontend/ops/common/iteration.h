/* Builds a loop from a function that builds one iteration. */
#ifndef FRONTEND_OPS_COMMON_ITERATION_H
#define FRONTEND_OPS_COMMON_ITERATION_H

#include "frontend/lowering/op.h"

struct iteration {
    expr counter;
    struct value_list carried;

    /* For the function to fill. */
    struct value_list next; /* one for each carried value */
    struct value_list stacked;
    expr again;    /* true unless it is changed */
    bool gives_up; /* the loop cannot carry what the iteration makes */
};

/* The builder is called again whenever a carried dimension turns out to change. */
typedef void (*iteration_builder)(struct op *op, void *context, struct iteration *iteration);

/* `results` are the final carried values, and then the stacks. False, with nothing built, if the
 * iteration gives up or changes a rank. */
bool try_loop(struct op *op, expr trips, struct value_list initial, iteration_builder build,
              void *context, struct value_list *results);
/* The same, but it refuses the node instead of returning false. */
struct value_list build_loop(struct op *op, expr trips, struct value_list initial,
                             iteration_builder build, void *context);

#endif
