/* The steps that every attention operator is made of: two contractions with a softmax between.
 *
 * Queries, keys and values are [batch, head, token, feature]. Scores and weights are [batch, query
 * head, query, key], in the type that arithmetic is done in. Each step is a node of its own, which
 * the passes later fuse with its neighbours. */
#ifndef FRONTEND_OPS_COMMON_ATTENTION_H
#define FRONTEND_OPS_COMMON_ATTENTION_H

#include "frontend/ops/common/pieces.h"

enum {
    BATCH,
    HEAD,
    TOKEN,
    FEATURE,
    QUERY = TOKEN,
    KEY = FEATURE
};

enum part {
    QUERIES,
    KEYS,
    VALUES,
    PARTS
};

/* Cuts the last dimension into the three parts. */
void take_parts(struct op *op, struct value *x, const expr *widths, struct value **parts);
/* From [batch, token, head * feature], and back. */
struct value *split_heads(struct op *op, struct value *x, expr heads);
struct value *merge_heads(struct op *op, struct value *x);
/* The tokens of `past`, then those of `fresh`. */
struct value *append_tokens(struct op *op, struct value *past, struct value *fresh);

/* A scale of 0 stands for 1 / sqrt(features), here and below. */
expr scale_product(struct graph *g, expr product, float scale, expr features);
/* Consecutive query heads share a key head. */
struct value *attention_scores(struct op *op, struct value *query, struct value *key, float scale);
/* Squashes the scores into the range that attribute 'softcap' gives, if any. */
struct value *cap_scores(struct op *op, struct value *scores);
struct value *bias_scores(struct op *op, struct value *scores, struct value *bias);
/* Stores `map`, which has the scores' shape: they become -infinity where not `visible`. */
struct value *hide_scores(struct graph *g, const struct nest *map, struct value *scores,
                          expr visible);
/* Query i sees the keys up to i + `past`. */
struct value *hide_future(struct op *op, struct value *scores, expr past);
/* The softmax. A query that sees no key gets weights of 0. `sinks` is NULL, or holds a further
 * score for each head, which takes its share but has no value. */
struct value *attention_weights(struct op *op, struct value *scores, struct value *sinks);
/* The weighted values. */
struct value *attention_result(struct op *op, struct value *weights, struct value *value,
                               enum dtype type);

/* Rotary position embeddings. Both tables are [batch, token, pair of features]. */
struct rotation {
    struct value *cos;
    struct value *sin;
    bool interleaved; /* a pair's features are neighbours, not one from each half */
};

/* The rows at `positions`, [batch, token], of the tables in inputs `first` and `first + 1`. */
struct rotation rotation_at(struct op *op, int first, struct value *positions, bool interleaved);
/* Features past those that the tables cover stay as they are. */
struct value *rotate(struct op *op, struct value *x, const struct rotation *rotation);

#endif
