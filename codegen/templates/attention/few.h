/* Attention of a few queries over many keys on a GPU, as when decoding. Reading the keys and values
 * takes all the time and each is used once, so they go straight into registers, a tile ahead.
 * A work-group has `item_m` rows and takes `tile_n` keys at a time, of which each team of KEY_LANES
 * work-items multiplies `item_n`. */
#ifndef CODEGEN_TEMPLATES_ATTENTION_FEW_H
#define CODEGEN_TEMPLATES_ATTENTION_FEW_H

#include "codegen/templates/attention/attention.h"

enum {
    KEY_LANES = 8, /* neighbours that read one cache line of a key */
    FEW_WIDTH = 4,
    LARGEST_FEW_HEAD = 256,
    MOST_TURNS = 64
};

/* The template's view. Several work-groups may share a row's tiles of keys, by taking turns. */
struct key_turns {
    const struct attention *results; /* of each turn; or the whole attention */
    expr count;
    const struct key_turns *merged; /* for the launch that joins the results of these; else NULL */
};

/* In few_template.c. The shapes that the template serves. */
expr suits_few_queries(const struct problem *p);

/* In few_kernel.c. */
bool few_queries_fit(const struct problem *p, const struct schedule *s);
void write_few_queries(const struct problem *p, const struct schedule *s, struct step_list *out);

#endif
