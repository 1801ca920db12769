/* GroupQueryAttention's cache of keys and values, which may hold all tokens or only a window. */
#ifndef FRONTEND_OPS_COMMON_GROUPED_CACHE_H
#define FRONTEND_OPS_COMMON_GROUPED_CACHE_H

#include "frontend/ops/common/attention.h"

/* GroupQueryAttention's inputs, after the queries, keys and values. Most come in pairs. */
enum {
    PAST = PARTS,
    LASTS = 5,
    TOTAL,
    TABLES,
    POSITIONS = 9,
    BIAS,
    SINKS,
    CACHE_SCALES,
    NORMS = 14,
    QUERY_COUNTS = 16,
    INPUTS
};

/* Where the tokens lie among the keys that the queries meet, which may have room to spare. A
 * token's row there is its position in the sequence, less the tokens that have been evicted. */
struct cache {
    expr room;               /* the past's rows */
    expr length;             /* the rows that the queries meet */
    expr total;              /* the most tokens that a batch entry has, with the new ones */
    expr reused;             /* the queries whose keys the past holds already: none, or all */
    expr window;             /* of a cache that evicts; else NULL */
    struct value *positions; /* for each batch entry, the position of its first new token, */
    struct value *starts;    /* that token's row, */
    struct value *lasts;     /* and the row of its last one that is no padding */
    struct value *dropped;   /* the rows that this call evicts; NULL without a window */
};

struct cache read_cache(struct op *op, struct value *const *parts);
/* Sets the presents, and replaces the new keys and values by all those that the queries meet. */
void update_cache(struct op *op, const struct cache *cache, struct value **parts);

#endif
