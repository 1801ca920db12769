/* Guesses from a graph's structure how large its numbers are, to tell which ones fit a half. */
#ifndef PASSES_MAGNITUDES_H
#define PASSES_MAGNITUDES_H

#include "ir/expr_map.h"
#include "ir/graph.h"

/* What a number is made from. A result has the last role in this list that an operand has. */
enum role {
    ROLE_CONSTANT,
    ROLE_POSITION,   /* made from integers or sizes */
    ROLE_STATISTIC,  /* of data, over some axes */
    ROLE_NORMALISER, /* the inverse of a statistic */
    ROLE_DATA
};

struct magnitude {
    enum role role;
    double low; /* these two bounds are proved; the other fields are guesses */
    double high;
    /* Its size relative to an ordinary activation, such as an input or a layer's result. It is
     * infinite for what may grow far faster than that, such as squares and exponentials. */
    double scale;
    int additions; /* the length of the chain of additions of data that made it */
};

struct magnitudes {
    struct graph *g;
    struct magnitude *of_values; /* by id */
    bool *is_known;
    struct expr_map slots; /* in `of_parts`, from 1, for the node in hand */
    LIST(struct magnitude) of_parts;
};

struct magnitudes *estimate_magnitudes(struct graph *g);
struct magnitude magnitude_of_value(struct magnitudes *m, const struct value *value);
/* Call this before magnitude_of() on the node's expressions. */
void magnitudes_enter(struct magnitudes *m, const struct node *node);
struct magnitude magnitude_of(struct magnitudes *m, expr e);

/* Whether it lies well inside the range of a half's normal numbers. */
bool is_moderate(struct magnitude x);
/* Whether no data can make it too large for a half. */
bool always_fits_half(struct magnitude x);

#endif
