/* Fused attention (ir/attention.h): both products and the softmax between them are one kernel,
 * which stores no scores. One template does that for few queries (few.h), and three for any
 * number: matrix.c, tiled.c and blocked.c. Those three share the name "attention", and these fields
 * of its schedule:
 *
 *   width             floats in a vector; on a matrix unit, work-items that share an instruction
 *   item_m x item_n   the rows and keys whose scores one work-item, or those, compute at once
 *   tile_m x tile_n   the rows of a work-group (without local memory, of a work-item), and the keys
 *                     that it takes at a time
 *   tile_k            tiled: how much of the depth is staged at once
 *   slices            with local memory: the work-items that split a result's sum over the keys */
#ifndef CODEGEN_TEMPLATES_ATTENTION_ATTENTION_H
#define CODEGEN_TEMPLATES_ATTENTION_ATTENTION_H

#include "codegen/lower/key_ranges.h"
#include "codegen/templates/common.h"
#include "codegen/tile/softmax.h"
#include "codegen/tile/staging.h"
#include "ir/attention.h"

enum {
    FEW_QUERIES = 8 /* rows, as when decoding one token with grouped heads */
};

/* The templates' view of a problem: the sizes for which a schedule is being chosen. */
struct attention_sizes {
    double batch;
    double rows;
    double keys;
    int depth;
    int features;
    bool stages_halves;
};

/* In template.c. A template's `choose` gives all zeros if no schedule fits. */
expr match_attention(struct problem *p, bool suits_target);
void choose_attention_variants(const struct problem *p, struct variants *out);

#define LIKE_ANY_ATTENTION                                                                         \
    .name = "attention", .is_for_attention = true, .candidates = offer_neighbours,                 \
    .choose_variants = choose_attention_variants

/* In parts.c. */
enum {
    PART_KEYS = 128, /* a part has a multiple of this */
    MOST_PARTS = 32
};

/* The stores of an attention over parts. */
enum part_result {
    PART_SUMS,
    PART_LARGEST,
    PART_TOTALS,
    PART_RESULTS
};

/* The shortest that needs no more parts than that. */
expr even_part_length(struct graph *g, const struct attention *a);
/* An attention over each of `count` parts of `length` keys. Its mixture also stores each row's
 * largest score and total, as accumulators 1 and 2. */
struct attention split_keys(struct graph *g, const struct attention *a, expr length, expr count);
/* The reduction that makes the whole result of those. It is not in the graph. */
struct node *merge_parts(struct graph *g, const struct attention *a, const struct attention *parts,
                         expr count);

/* In halves.c. Whether its keys or values cannot be copied to a tile of halves as they are. */
bool needs_halves(struct graph *g, const struct attention *a);
/* Adds launches that store those as halves where `applies` holds. The result reads the copies. */
struct problem with_halves(const struct problem *p, expr applies, struct variants *out);

/* In common.c. */
/* Sets the mixture's outer axes in `point`, given the batch, row and feature in `flat`. */
void place_mixture(struct graph *g, const struct attention *a, const expr *flat, expr *point);

/* What each of the templates knows while it writes a kernel. */
struct attention_writer {
    struct graph *g;
    struct kernel *k;
    const struct target *target;
    const struct attention *a;
    const struct schedule *s;
    expr batch;
    expr item; /* the work-item's number in its group, if groups cooperate */
    int group_size;
    /* The tiles of keys that the group walks. The mask hides the others from all its rows. */
    expr first_tile;
    expr tile_count;
};

/* In window.c. A range that has all the keys which so many rows can see, as far as the score's own
 * comparisons tell. Unlike lower/key_ranges.h it needs no launch, but its code grows with the rows.
 */
struct key_range window_of_rows(const struct attention_writer *w, expr first_row, int count);

/* Begins a kernel of that kind. */
struct attention_writer begin_attention(const struct problem *p, const struct schedule *s,
                                        const char *kind);
/* Gives each tile of rows a work-group, or without local memory a work-item. Returns the first row
 * of this one's. */
expr place_attention_group(struct attention_writer *w, int group_size);
/* The first key of one of the tiles that the group walks. */
expr first_key_in(const struct attention_writer *w, expr tile);
/* For the queries, keys or values, whichever has those two axes. */
struct stage stage_for(const struct attention_writer *w, enum attention_axis lines,
                       enum attention_axis columns, struct shared_tile tile);
/* An element of the queries, keys or values. */
expr element_at(const struct attention_writer *w, enum attention_axis lines, expr line,
                enum attention_axis columns, expr column);
/* The rows of the `vector`th vector of them. The last row stands in for those past the end. */
expr rows_in_lanes(const struct attention_writer *w, expr vector, expr lane);
/* The softmax of a work-item's `number`th vector of `width` rows. Its state is an element of the
 * arrays `largest` and `totals`, which the kernel declares. */
struct softmax softmax_for(const struct attention_writer *w, const char *subscript, int number,
                           int width);
/* Turns the product in the C variable `held` into the score, which the softmax observes. `key`
 * stands in for `wanted`, which may lie past the end and then scores -infinity. */
void emit_score(const struct attention_writer *w, const struct softmax *softmax, expr row,
                expr wanted, expr key, const char *held);
/* The factor that turns the rows' sums into results, once the softmax has seen all keys. */
const char *emit_scale(const struct attention_writer *w, const struct softmax *softmax, expr row);

struct finished_row {
    expr number;
    const char *largest; /* C floats, which only a part of the keys needs */
    const char *total;
};

/* Runs the epilogue on the `run`th set of `width` features, as far as they exist. */
void emit_results(const struct attention_writer *w, const struct finished_row *row, expr run,
                  const char *results, int width);

#endif
