/* Concatenates expressions that differ only in their constants, such as the weights of the Q, K and
 * V projections. Each has its own axis of columns, and the result has all their columns in a
 * row. */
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
    bool is_trial;         /* only find out whether it is possible, and make no tensor */
};

/* NULL if they are not alike, or if a tensor of weights that another node reads would be copied.
 * Appends maps of constants to the graph. */
expr stack_columns(const struct stack *s, const expr *each);
/* An expression that is `each[i]` in the columns that came from expression i. */
expr select_by_column(const struct stack *s, const expr *each);

#endif
