/* Staging of quantised weights, which have no float copy in global memory. A work-item prefetches
 * whole words, with their scales and zero points, and touches none of them until it puts them in
 * the tile, since that would wait for the loads. */
#ifndef CODEGEN_TILE_WORDS_H
#define CODEGEN_TILE_WORDS_H

#include "codegen/tile/staging.h"

/* Turns a stage that has its tile into one of words, if they lie along its lines and its block is
 * wide enough. Past the operand's end it then repeats the last ones, so along k the other operand
 * must have zeros there. */
void stage_as_words(struct stage *s, struct weight_layout words);

static inline bool stages_words(const struct stage *s)
{
    return s->words.field.value != NULL;
}

/* As declare_prefetched() and prefetch(). */
void declare_prefetched_words(struct stage *s, const char *name);
void prefetch_words(struct stage *s, const expr *origin);

/* A copy of what was prefetched, so that the next block can be fetched while this one is put. */
struct held_words {
    const struct stage *stage;
    expr *shared;
};

/* It declares variables, so a scope may have only one call. */
struct held_words hold_words(const struct stage *s);
/* `origin` is the one at which they were prefetched. */
void put_words(const struct held_words *held, const expr *origin);

#endif
