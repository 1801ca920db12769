/* One expression for several that are alike but for their constants. Each has an axis of its own,
 * its columns, and the result has those of all of them, one after another. */
#ifndef PASSES_STACK_COLUMNS_H
#define PASSES_STACK_COLUMNS_H

#include "passes/usage.h"

enum {
    MAX_STACKED = 8
};

struct stack {
    struct graph *g;
    const struct usage *usage;
    int count;
    expr own[MAX_STACKED]; /* variables of one number, with constant extents */
    expr column;           /* the result's, of that number too */
    bool is_trial;         /* it makes no tensor, and tells only whether there would be a result */
};

/* NULL if they are not alike, or if a tensor of weights that another node reads would be copied.
 * Appends maps of constants to the graph. */
expr stack_columns(const struct stack *s, const expr *each);
/* `each[i]` in the columns that came from i. They use the result's axis, if any. */
expr select_by_column(const struct stack *s, const expr *each);

#endif
