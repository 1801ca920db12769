/* Inlining replaces a load of a map's result by the map's expression. This also prices that. */
#ifndef PASSES_INLINING_H
#define PASSES_INLINING_H

#include "ir/graph.h"

/* Costs are in units of one addition. */
enum {
    LOAD_COST = 2,
    FUNCTION_COST = 12
};

int element_cost(struct graph *g, const struct node *map);
/* Whether it is one load, perhaps padded with constants. */
bool only_moves_data(expr e);
/* What the load's simple map computes at `index`; NULL if that is unknown or would lose a check. */
expr inline_element(struct graph *g, expr load, const expr *index);
/* An expr_rule. `is_chosen` says, by value id, which results of simple maps to replace. */
expr inline_load(struct graph *g, expr e, const expr *args, void *is_chosen);

#endif
