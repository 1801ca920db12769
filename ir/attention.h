/* Attention is no kind of node but a pattern of three: a contraction that gives scores, a softmax
 * over its columns, and a contraction over those. Here they are seen as one computation, in which
 * neither the scores nor the weights are stored:
 *
 *     s[key]  = score(sum over depth of query * key)
 *     largest = the largest s that is not NaN, and at least -FLT_MAX
 *     total   = sum over keys of exp(s - largest)
 *     result  = scale(largest, total) * sum over keys of exp(s - largest) * value
 *
 * Each way of treating a row that is wholly masked is a different `scale`. */
#ifndef IR_ATTENTION_H
#define IR_ATTENTION_H

#include "ir/graph.h"

/* The numbers of the variables in the expressions below. All rows of one batch share their keys and
 * values, so query heads that share a key head (GQA) count as further rows. */
enum attention_axis {
    ATTENTION_BATCH,
    ATTENTION_ROW,
    ATTENTION_KEY,
    ATTENTION_DEPTH,   /* of queries and keys */
    ATTENTION_FEATURE, /* of values and results */
    ATTENTION_AXES
};

struct attention {
    struct node *products; /* the three nodes, in order */
    struct node *softmax;
    struct node *mixture;
    expr extents[ATTENTION_AXES];
    expr query; /* over batch, row and depth */
    expr key;   /* over batch, key and depth */
    expr value; /* over batch, key and feature */
    expr score; /* over batch, row and key; accumulator 0 is the product */
    expr scale; /* over batch and row; accumulators 0 and 1 are `largest` and `total` */
    /* The scale may turn a row of NaN weights into zeros. A NaN weight then counts in the total,
     * and must be any finite number in the sum of values, which only a value may make NaN. */
    bool drops_nan;
    expr point[MAX_AXES];            /* the mixture's axes, for its stores */
    expr unflattened_score;          /* the score over those */
    const struct key_ranges *ranges; /* NULL, or what codegen has found of the mask */
};

struct attention_list LIST_OF(struct attention);

/* Finds every attention whose scores and weights no other node reads, in the graph's order. */
struct attention_list find_attentions(struct graph *g);
/* The one that the node is a part of, or NULL. */
const struct attention *attention_with(const struct attention_list *list, const struct node *node);
/* A contraction with as many multiply-adds, which stands for the three nodes in a profile. */
struct node *attention_summary(struct graph *g, const struct attention *a);

#endif
