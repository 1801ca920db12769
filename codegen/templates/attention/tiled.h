/* What the tiled attention template shares with its cost model. */
#ifndef CODEGEN_TEMPLATES_ATTENTION_TILED_H
#define CODEGEN_TEMPLATES_ATTENTION_TILED_H

#include "codegen/templates/attention/attention.h"

enum {
    QUAD = 4
};

struct attention_tiles {
    int in_word;     /* elements: one float, or two halves */
    int across;      /* work-items that share a quad of rows */
    int down;        /* those that share a key */
    int depth_steps; /* of tile_k */
    int depth_pitch; /* quads from one query or key to the next */
    int row_pitch;   /* and from one word of keys' weights to the next */
    int value_quads; /* in a value */
    int value_pitch;
    int item_quads; /* those that one work-item sums */
    int value_rows; /* words of keys whose values are staged at once */
    int fetches;    /* the most quads that a work-item stages at once */
    int local_quads;
};

bool attention_dots_halves(const struct problem *p);
/* False if the schedule does not fit. */
bool lay_out_attention(const struct problem *p, const struct schedule *s,
                       struct attention_tiles *tiles);
struct schedule choose_tiled_attention(const struct problem *p);

#endif
