/* What the two forms of a filter share. Candidates are given as places along the row. */
#ifndef CODEGEN_TEMPLATES_ORDERED_FILTER_H
#define CODEGEN_TEMPLATES_ORDERED_FILTER_H

#include "codegen/templates/ordered/ordered.h"

enum {
    WORD_BITS = 32,
    MOST_CANDIDATES_IN_BANDS = 1 << 20 /* their bits grow with the square of that */
};

struct filter {
    const struct ordered *o;
    struct kernel *k;
    expr row;
};

/* The place in a C variable. */
expr candidate_named(const struct filter *f, const char *name);
const char *is_eligible(const struct filter *f, expr candidate);
const char *conflicts(const struct filter *f, expr candidate, expr rival);
void store_verdict(const struct filter *f, expr candidate, const char *is_kept);
/* Declares `count` and `limit`. */
void declare_counts(const struct filter *f);

/* In bands.c, for a target with local memory. */
void write_filter_in_bands(const struct ordered *o);

#endif
