/* What the two ways to make a sort's first runs share. */
#ifndef CODEGEN_TEMPLATES_ORDERED_SORT_H
#define CODEGEN_TEMPLATES_ORDERED_SORT_H

#include "codegen/templates/ordered/ordered.h"

/* A point is held as its keys, which are rising integers, followed by the place that it came from.
 * Each run of a row starts with its first `wanted` points, in order. */
struct sort {
    const struct ordered *o;
    int keys;
    expr wanted;           /* how many ranks matter, of the row and so of each run */
    expr first_run;        /* the length of the runs before any merge */
    struct value **runs;   /* the points so far */
    struct value **merged; /* where a merge writes them */
};

expr *new_point(const struct sort *sort);
const expr *compute_point(const struct sort *sort, expr row, expr place);
const expr *load_point(const struct sort *sort, expr row, expr place);
void store_point(const struct sort *sort, struct kernel *k, struct value **to, expr row, expr place,
                 const expr *point);
/* Whether point `a` goes before `b`; `on_tie` if their keys do not say. */
expr precedes(const struct sort *sort, const expr *a, const expr *b, expr on_tie);

/* In heap.c. Makes the first runs by selection, at the shapes where `runs` holds. */
void write_selected_runs(const struct sort *sort, expr runs);

#endif
