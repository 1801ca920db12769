/* Staging: a work-group copies a block of an operand from global memory to a tile in local (shared)
 * memory. This decides which work-item fetches which vector, what happens at the operand's edges,
 * and where each element lies in the tile.
 *
 * A kernel keeps all its tiles in one local array of float4, called `tiles`. */
#ifndef CODEGEN_TILE_STAGING_H
#define CODEGEN_TILE_STAGING_H

#include "codegen/tile/fields.h"

/* A chunk is an element of `tiles`, and the widest access to local memory. */
enum {
    CHUNK_BYTES = 16,
    WORD_BYTES = 4,
    CHUNKS_ACROSS_BANKS = 8 /* what the swizzles are made for; they are correct with any banks */
};

static inline int chunk_elements(enum dtype type)
{
    return CHUNK_BYTES / (int)dtype_size(type);
}

/* A matrix in `tiles`. Without padding or a swizzle, a whole column would fall in one bank. */
struct shared_tile {
    enum dtype type; /* f32, f16, i8 or u8; or i32 for words of four bytes or two halves */
    expr start;      /* this, the row's length and the pitch count chunks */
    int rows;
    int row_chunks;
    /* From one row to the next. Rows that are longer are cut into panels of this width, which lie
     * one after another. */
    int pitch;
    /* Each `span` chunks of a row are permuted by an exclusive or, in one of `patterns` ways. The
     * pattern changes every `period` rows. All zeros is no swizzle. */
    struct {
        int span;
        int patterns;
        int period;
    } swizzle;
};

/* The layout in which any eight consecutive rows have a column's chunks in different banks. */
struct shared_tile swizzled_tile(enum dtype type, int rows, int row_chunks);
int tile_chunks(const struct shared_tile *tile);
/* The address of the chunk that holds an element, as a matrix unit's instructions take it. */
const char *chunk_address(struct kernel *k, struct graph *g, const struct shared_tile *tile,
                          expr row, expr column);
/* A C lvalue for `width` elements of a row, from a multiple of that. Narrow ones are packed. */
const char *tile_elements(struct kernel *k, struct graph *g, const struct shared_tile *tile,
                          expr row, expr column, int width);

struct staged_axis {
    int variable; /* its number in the stage's element */
    int size;     /* of the block */
    expr extent;  /* of the operand */
    /* Zeros are staged past the extent. Where nothing that is stored depends on those elements,
     * repeating the last one saves the test. */
    bool is_clamped;
};

struct clamped_index {
    expr wanted;
    expr clamped;
};

/* The functions of a device that computes with pairs of halves in a uint. */
struct half_pairs {
    const char *pack; /* (float low, float high) */
    /* (word, bytes, mask, flips, offsets, scales): each half takes the byte of `word` that its own
     * byte of `bytes` numbers. The result is ((those & mask ^ flips) - offsets) * scales. */
    const char *unpack;
};

/* How one operand is staged. Its block has lines, along which it is read in vectors. */
struct stage {
    struct kernel *k;
    struct graph *g;
    expr item; /* the work-item's number in its group */
    int group_size;

    expr element; /* f32 or a widened byte, over variables with numbers below MAX_AXES */
    int overflow; /* for emit_overflow_watch(), if the tile holds halves */
    bool is_hot;  /* many groups read the same few cache lines of it, and nothing writes those */
    struct staged_axis lines;
    struct staged_axis columns;
    int width; /* of the vectors; a whole chunk if the tile holds halves or bytes */

    /* Consecutive work-items take `run` vectors from each of `band` lines, and then the next `run`
     * from the same lines. With zeros here they take whole lines. */
    int run;
    int band;

    /* A word of two halves lies along the lines if the stage transposes. If not, it lies across
     * them: each row of the tile interleaves two lines, and `lines.size` counts those pairs. */
    struct shared_tile tile;
    bool transposes; /* lines become the tile's columns, not its rows; not for single bytes */
    expr line_order; /* NULL, or the line that each row holds, over the lines' variable */
    /* NULL, or for a transposed tile of halves, the row that holds each column, over its variable
     */
    expr column_order;

    /* For quantised weights; see words.h. `halves` may be NULL. */
    struct weight_layout words;
    const struct half_pairs *halves;
    struct early_load *shared; /* the scales and zero points of each fetch */

    /* Prefetched vectors wait in this private array, from `first_register` on. Stages that are not
     * in flight together may share one array of floats. */
    const char *registers;
    int first_register;
    bool prefetches_halves;
    LIST(struct clamped_index) clamps; /* those that are named already */
};

/* The type of the elements in its tile, also where those make words. */
enum dtype staged_element_type(const struct stage *s);
/* How many vectors each work-item fetches. */
int count_fetches(const struct stage *s);
/* Gives the stage an array of its own, in which halves and bytes stay packed. */
void declare_prefetched(struct stage *s, const char *name);

/* Below, `origin` has MAX_AXES entries: the values of the element's variables at the block's first
 * element. NULL counts as 0 for the lines and columns. The caller sees to the barriers. */

/* Loads the block into registers, so that other work can hide the latency before it is put. */
void prefetch(struct stage *s, const expr *origin);
void put_prefetched(const struct stage *s);

/* The steps of those two. A fetch is where a vector starts within the block. */
struct fetch {
    expr line;
    expr column;
};

/* This work-item's `i`th. If not all work-items have one, this leaves an `if` open. */
struct fetch open_fetch(const struct stage *s, int i);
/* Gives an expression over the element's variables the fetch's lanes, and zeros past an edge. */
expr locate_fetched(struct stage *s, expr e, const expr *origin, struct fetch fetch);
const char *emit_fetched(const struct stage *s, expr vector, bool as_halves);
void store_fetched(const struct stage *s, struct fetch fetch, const char *vector);

/* The macros of a device that copies from global to local memory in the background. */
struct async_copy {
    const char *start; /* (chunk_address(), pointer, is_inside): copies a chunk, or else zeros */
    const char *start_hot; /* the same, and keeps the chunk in the compute unit's own cache */
    const char *commit;    /* (): closes a batch of copies, which may be empty */
    const char *await;     /* (n): waits for all but this work-item's last n batches */
};

/* Fills the tile without keeping registers. Chunks that can be copied are, unless `copy` is NULL,
 * and the caller must then commit and await them. The others are stored at once. */
void fill_tile(struct stage *s, const expr *origin, const struct async_copy *copy);
/* Whether the lanes of a stage's element lie in memory as an aligned vector of that type, perhaps
 * under guards that give the same padding for all lanes. */
bool can_be_copied(struct graph *g, expr vector, expr lane, enum dtype type);

#endif
