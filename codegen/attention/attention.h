/* Attention (ir/attention.h) as one launch, with a softmax that is kept up to date as the keys go
 * by. Its schedule has the kind TEMPLATE_ATTENTION:
 *
 *   item_m x item_n   the rows and keys whose scores one work-item computes at once
 *   tile_m x tile_n   the rows of a work-group (without local memory, of a work-item), and the keys
 *                     that it takes at a time
 *   tile_k            with local memory: how much of the depth is staged at once
 *   slices            likewise: the work-items that share one result's sum over a tile of keys */
#ifndef CODEGEN_ATTENTION_ATTENTION_H
#define CODEGEN_ATTENTION_ATTENTION_H

#include "codegen/dispatch.h"
#include "ir/attention.h"

/* In dispatch.c. */
/* If not, its three nodes are planned one by one. */
bool is_worth_fusing(const struct generator *gen, const struct attention *a);
/* `mixture` is a copy of the attention's last node, perhaps with more stores. It comes to stand
 * for all three in the launches' descriptions. */
struct launches write_attention(const struct generator *gen, const struct attention *a,
                                struct node *mixture);

/* In cost.c. */
struct attention_sizes {
    double batch;
    double rows;
    double keys;
    int depth;
    int features;
};

struct attention_sizes typical_attention_sizes(struct graph *g, const struct attention *a);
/* Its kind is not TEMPLATE_ATTENTION if none fits. */
struct schedule choose_attention_schedule(const struct target *target,
                                          const struct attention_sizes *sizes);
/* In dispatch.c. */
bool attention_fits(const struct target *target, const struct attention_sizes *sizes,
                    const struct schedule *s);

/* In tiled.c: through local memory. */
struct attention_tiles {
    int across;      /* work-items that share a quad of rows */
    int down;        /* those that share a key */
    int depth_steps; /* of tile_k */
    int value_quads; /* in a value */
    int item_quads;  /* those that one work-item sums */
    int value_keys;  /* staged at once */
    int fetches;     /* the most quads that a work-item stages at once */
    int local_quads;
};

/* False if the schedule does not fit. */
bool lay_out_attention(const struct target *target, const struct attention_sizes *sizes,
                       const struct schedule *s, struct attention_tiles *tiles);
struct launch *write_tiled_attention(const struct generator *gen, const struct attention *a,
                                     const struct schedule *s);

/* In blocked.c: with no local memory. */
bool blocked_attention_fits(const struct target *target, const struct attention_sizes *sizes,
                            const struct schedule *s);
struct launch *write_blocked_attention(const struct generator *gen, const struct attention *a,
                                       const struct schedule *s);

/* In common.c: the attention's expressions in one batch, for the templates. */
struct attention_writer {
    struct graph *g;
    struct kernel *k;
    const struct attention *a;
    const struct schedule *s;
    expr batch;
};

expr query_at(const struct attention_writer *w, expr row, expr depth);
expr key_at(const struct attention_writer *w, expr key, expr depth);
expr value_at(const struct attention_writer *w, expr key, expr feature);
/* The rows of the `vector`th vector of them. The last row stands in for those past the end. */
expr rows_in_lanes(const struct attention_writer *w, expr vector, expr lane);
/* These take the names of C variables that hold all lanes. */
const char *emit_score(const struct attention_writer *w, expr row, expr key, const char *product,
                       expr lane);
const char *emit_scale(const struct attention_writer *w, expr row, const char *largest,
                       const char *total, expr lane);
void emit_result(const struct attention_writer *w, expr row, expr feature, const char *result,
                 expr lane);

#endif
