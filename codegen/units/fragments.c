#include "codegen/units/fragments.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"

enum {
    PANEL_CHUNKS = 4,
    TRANSPOSED_BAND = 16
};

/* Narrow panels keep the banks apart, whether neighbouring lanes read one chunk of eight rows or
 * four chunks of two. */
struct shared_tile fragment_tile(const struct mma *mma, bool is_across_k, int rows, int depth)
{
    const int width = chunk_elements(mma->operand);
    if (is_transposed_on_load(mma, is_across_k))
        return swizzled_tile(mma->operand, depth, rows / width);
    struct shared_tile tile = swizzled_tile(mma->operand, rows, depth / width);
    if (!loads_by_lane(mma))
        return tile;
    const int widest = mma->block_load ? mma->k / width : PANEL_CHUNKS;
    tile.pitch = (int)smaller(tile.row_chunks & -tile.row_chunks, widest);
    tile.swizzle.span = tile.swizzle.patterns = mma->block_load ? 0 : tile.pitch;
    tile.swizzle.period = CHUNKS_ACROSS_BANKS / tile.pitch;
    return tile;
}

static expr variable_of(struct graph *g, const struct staged_axis *axis)
{
    return expr_var(g, axis->variable, expr_index(g, axis->size));
}

/* Neighbouring work-items write to different banks, and still fetch whole sectors. */
static void spread_over_banks(struct stage *s)
{
    const int vectors = s->columns.size / s->width;
    s->run = s->transposes ? (int)smaller(vectors & -vectors, 2) : s->tile.pitch;
    s->band = s->transposes ? TRANSPOSED_BAND : CHUNKS_ACROSS_BANKS / s->run;
    s->band = (int)smaller(s->band, s->lines.size & -s->lines.size);
}

void stage_fragments(struct stage *stage, const struct mma *mma, struct fragments *f,
                     bool is_across_k, int run)
{
    struct graph *g = stage->g;
    const struct staged_axis *rows = is_across_k ? &stage->columns : &stage->lines;
    const struct staged_axis *depth = is_across_k ? &stage->lines : &stage->columns;
    const enum dtype type = stage->tile.type;
    stage->tile = fragment_tile(mma, is_across_k, rows->size, depth->size);
    stage->tile.type = type;
    f->is_transposed = is_transposed_on_load(mma, is_across_k);
    stage->transposes = is_across_k && !f->is_transposed;
    if (run && stage->transposes)
        stage->column_order = row_for_runs(g, mma, run, variable_of(g, rows));
    else if (run && !is_across_k)
        stage->line_order = column_in_runs(g, mma, run, variable_of(g, rows));
    if (loads_by_lane(mma))
        spread_over_banks(stage);
}

/* Where a lane's value lies in the tile, in the fragment that starts at `first` in the operand. */
static struct place in_tile(struct graph *g, const struct fragments *f, struct place first,
                            expr lane, expr value)
{
    const struct place place = locate_value(g, f->layout, lane, value);
    expr row = expr_add(g, first.row, place.row);
    expr depth = expr_add(g, first.column, place.column);
    return f->is_transposed ? (struct place){depth, row} : (struct place){row, depth};
}

static int values_in_word(const struct mma *mma)
{
    return WORD_BYTES / (int)dtype_size(mma->operand);
}

static int fragment_rows(const struct mma *mma, const struct fragment_layout *layout)
{
    return layout == &mma->a ? mma->m : mma->n;
}

/* Each word's block starts where lane 0 has that word. */
static void load_at_once(const struct subgroup *s, const struct fragments *f, struct place first,
                         const char *words)
{
    struct graph *g = s->g;
    const struct mma *mma = s->mma;
    const int block_rows = mma->lanes / mma->load->words;
    const int count = fragment_words(mma, f->layout);
    first.row = index_combine(g, index_quotient(g, s->lane, block_rows * count),
                              fragment_rows(mma, f->layout), first.row);
    expr value = expr_scale(g, index_digit(g, s->lane, block_rows, count), values_in_word(mma));
    const struct place block = in_tile(g, f, first, expr_index(g, 0), value);
    expr row = expr_add(g, block.row, index_digit(g, s->lane, 1, block_rows));
    kernel_line(s->k, "%s(%s, %s);",
                f->is_transposed ? mma->load->transposed_call : mma->load->call, words,
                chunk_address(s->k, g, f->tile, row, block.column));
}

static void load_block(const struct subgroup *s, const struct fragments *f, struct place first,
                       const char *words)
{
    kernel_line(
        s->k, "%s(%s, &%s);", s->mma->block_load, words,
        tile_elements(s->k, s->g, f->tile, first.row, first.column, values_in_word(s->mma)));
}

/* Which of a lane's values lies so many elements after its first in the tile; -1 if none does. */
static int value_after(const struct fragments *f, int distance)
{
    for (int value = 0; value < count_values(f->layout); value++) {
        if (coordinate_of(f->layout->row, 0, value) == 0 &&
            coordinate_of(f->layout->column, 0, value) == distance)
            return value;
    }
    return -1;
}

/* The widest vector of the tile that has only one lane's values, and those of a word in order. */
static int loaded_width(const struct mma *mma, const struct fragments *f)
{
    int width = 1;
    while (
        width < chunk_elements(mma->operand) &&
        (width < values_in_word(mma) ? value_after(f, width) == width : value_after(f, width) > 0))
        width *= 2;
    return width;
}

static void load_vector(const struct subgroup *s, const struct fragments *f, const char *read,
                        int first, int width, const char *words)
{
    const int in_word = values_in_word(s->mma);
    if (width < in_word) {
        kernel_line(s->k, "(%s)[%d] %s (uint)%s << %d;", words, first / in_word,
                    first % in_word ? "|=" : "=", read,
                    first % in_word * dtype_bits(s->mma->operand));
    } else if (width == in_word) {
        kernel_line(s->k, "(%s)[%d] = as_uint(%s);", words, first / in_word, read);
    } else {
        const int count = width / in_word;
        kernel_line(s->k, "const uint%d %s_%d = as_uint%d(%s);", count, f->array, first, count,
                    read);
        for (int i = 0; i < count; i++)
            kernel_line(s->k, "(%s)[%d] = %s_%d.s%d;", words,
                        (first + value_after(f, i * in_word)) / in_word, f->array, first, i);
    }
}

/* Each lane reads its own values, in vectors as far as they lie side by side in the tile. */
static void load_by_lane(const struct subgroup *s, const struct fragments *f, struct place first,
                         const char *words)
{
    const int width = loaded_width(s->mma, f);
    const int within = value_after(f, width - 1); /* has the bits that vary in a vector */
    for (int i = 0; i < count_values(f->layout); i++) {
        if (i & within)
            continue;
        const struct place at = in_tile(s->g, f, first, s->lane, expr_index(s->g, i));
        load_vector(s, f, tile_elements(s->k, s->g, f->tile, at.row, at.column, width), i, width,
                    words);
    }
}

void load_fragments(const struct subgroup *s, const struct fragments *f, expr row, expr depth)
{
    const struct mma *mma = s->mma;
    const int outside = kernel_depth(s->k);
    const int rows = loaded_rows(mma, f->layout);
    const int count = rows / fragment_rows(mma, f->layout) * fragment_words(mma, f->layout);
    kernel_line(s->k, "uint %s[%d];", f->array, f->rows / rows * count);
    expr load = kernel_unrolled_loop(s->k, "i", f->rows / rows);
    const struct place first = {index_combine(s->g, load, rows, row), depth};
    const char *words = fragment_pointer(s, (struct fragment){f->array, load}, count);
    if (mma->block_load && f->layout == (mma->is_swapped ? &mma->b : &mma->a))
        load_block(s, f, first, words);
    else
        (mma->load ? load_at_once : load_by_lane)(s, f, first, words);
    for (int i = 0; mma->round && i < count; i++)
        kernel_line(s->k, "(%s)[%d] = %s((%s)[%d]);", words, i, mma->round, words, i);
    kernel_close_to(s->k, outside);
}
