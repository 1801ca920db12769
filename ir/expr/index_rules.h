/* Inside ir/ only: how operators on indices simplify. */
#ifndef IR_EXPR_INDEX_RULES_H
#define IR_EXPR_INDEX_RULES_H

#include "ir/graph.h"

/* Past this many nested rules, expressions are left as they are. */
enum {
    MAX_RULE_NESTING = 12
};

/* ir/expr/index_sum.c */
expr index_add(struct graph *g, expr a, expr b);
expr index_mul(struct graph *g, expr a, expr b);
/* ir/expr/index_divide.c */
expr index_floor_div(struct graph *g, expr x, expr d);
expr index_floor_mod(struct graph *g, expr x, expr d);
/* ir/expr/index_compare.c */
expr index_less(struct graph *g, expr a, expr b);
expr index_less_equal(struct graph *g, expr a, expr b);
expr index_equal(struct graph *g, expr a, expr b);

#endif
