/* What keep_integers() knows of a graph's values, so that it can see the integers behind a float.
 * It runs before any fusion, where each operator is still a node of its own. */
#ifndef PASSES_INTEGERS_SURVEY_H
#define PASSES_INTEGERS_SURVEY_H

#include "ir/centred.h"

struct origin {
    /* Of its element, once that is expanded down to integers and constants; 0 if it cannot be. */
    int size;
    bool is_dequantised;   /* a scale times centred bytes that are no constant */
    bool is_byte_function; /* a byte that depends on nothing but one other byte */
    bool is_sum;           /* of an integer product, and less than SUM_LIMIT in magnitude */
};

enum {
    SUM_LIMIT = 1 << 30 /* leaves room in an i32 for a bias that is as large */
};

struct survey {
    struct graph *g;
    LIST(struct origin) origins; /* by value id */
};

/* The pointer lasts until the next call. */
struct origin *origin_of(struct survey *s, const struct value *value);
/* Notes whether the node's result can be expanded. Its sources must have been noted. */
void note_result(struct survey *s, struct node *node);
/* Replaces loads by the expressions of their maps, as far back as integers and constants. */
expr expand(struct survey *s, expr e);
/* Has the node convert dequantised bytes as it loads them, unless it is a product of floats. */
void inline_dequantised(struct survey *s, struct node *node);

/* Stands for centred * scale. */
struct scaled {
    struct centred centred;
    expr scale; /* f32 */
};

/* `e` is expanded. Neither the scale nor the zero point may use any of `summed_axes`. */
bool as_scaled(struct graph *g, expr e, uint64_t summed_axes, struct scaled *out);

/* Whether it is a literal or reads only constants. */
bool is_fixed(struct graph *g, expr e);
/* Computes a fixed expression of the node's axes now, and gives a literal or a load of the results.
 * Returns `e` itself if it is not fixed, or has too many. */
expr evaluate(struct graph *g, const struct node *node, expr e);
/* Whether a fixed condition holds at all of the node's points. */
bool always_holds(struct graph *g, const struct node *node, expr condition);

#endif
