#include "codegen/units/mma.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"

static expr coordinate(struct graph *g, const struct digit *digits, expr lane, expr value)
{
    expr sum = expr_index(g, 0);
    for (int i = MOST_DIGITS - 1; i >= 0; i--) {
        const struct digit *d = &digits[i];
        if (d->count)
            sum = index_combine(g, sum, d->count,
                                index_digit(g, d->is_of_lane ? lane : value, d->stride, d->count));
    }
    return sum;
}

struct place locate_value(struct graph *g, const struct fragment_layout *layout, expr lane,
                          expr value)
{
    return (struct place){coordinate(g, layout->row, lane, value),
                          coordinate(g, layout->column, lane, value)};
}

static int values_along(const struct digit *digits)
{
    int count = 1;
    for (int i = 0; i < MOST_DIGITS && digits[i].count; i++)
        count *= digits[i].is_of_lane ? 1 : digits[i].count;
    return count;
}

int count_values(const struct fragment_layout *layout)
{
    return values_along(layout->row) * values_along(layout->column);
}

int adjacent_values(const struct digit *coordinate)
{
    return !coordinate->is_of_lane && coordinate->stride == 1 ? coordinate->count : 1;
}

static int values_in_word(const struct mma *mma)
{
    return WORD_BYTES / (int)dtype_size(mma->operand);
}

static int fragment_words(const struct mma *mma, const struct fragment_layout *layout)
{
    return count_values(layout) / values_in_word(mma);
}

static int fragment_rows(const struct mma *mma, const struct fragment_layout *layout)
{
    return layout == &mma->a ? mma->m : mma->n;
}

int loaded_rows(const struct mma *mma, const struct fragment_layout *layout)
{
    const int fragments = mma->load ? mma->load->words / fragment_words(mma, layout) : 1;
    return fragments * fragment_rows(mma, layout);
}

void declare_tiles(struct kernel *k, const struct mma *mma, int bytes)
{
    kernel_definitions(k, mma->definitions);
    if (mma->attribute)
        kernel_attribute(k, mma->attribute);
    if (mma->declare_tiles)
        mma->declare_tiles(k, bytes);
    else
        kernel_local_array(k, TYPE_F32, chunk_elements(TYPE_F32), "tiles", bytes / CHUNK_BYTES);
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

/* Each lane reads its own values, in vectors as far as they lie side by side in the tile. */
static void load_by_lane(const struct subgroup *s, const struct fragments *f, struct place first,
                         const char *words)
{
    const int in_word = values_in_word(s->mma);
    const int width =
        smaller(adjacent_values(f->is_transposed ? f->layout->row : f->layout->column),
                chunk_elements(s->mma->operand));
    for (int i = 0; i < count_values(f->layout); i += width) {
        const struct place at = in_tile(s->g, f, first, s->lane, expr_index(s->g, i));
        const char *read = tile_elements(s->k, s->g, f->tile, at.row, at.column, width);
        const int word = i / in_word;
        if (width > in_word)
            kernel_line(s->k, "vstore%d(as_uint%d(%s), 0, %s + %d);", width / in_word,
                        width / in_word, read, words, word);
        else if (width == in_word)
            kernel_line(s->k, "(%s)[%d] = as_uint(%s);", words, word, read);
        else
            kernel_line(s->k, "(%s)[%d] %s (uint)%s << %d;", words, word, i % in_word ? "|=" : "=",
                        read, i % in_word * dtype_bits(s->mma->operand));
    }
}

static const char *pointer_to(const struct subgroup *s, struct fragment f, int size)
{
    return kernel_format(s->k, "%s + %s", f.array,
                         emit_scalar(s->k, expr_scale(s->g, f.number, size)));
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
    const char *words = pointer_to(s, (struct fragment){f->array, load}, count);
    (mma->load ? load_at_once : load_by_lane)(s, f, first, words);
    for (int i = 0; mma->round && i < count; i++)
        kernel_line(s->k, "(%s)[%d] = %s((%s)[%d]);", words, i, mma->round, words, i);
    kernel_close_to(s->k, outside);
}

void emit_mma(const struct subgroup *s, struct fragment sums, struct fragment a, struct fragment b)
{
    const struct mma *mma = s->mma;
    const char *to = pointer_to(s, sums, count_values(&mma->sums));
    const char *left = pointer_to(s, a, fragment_words(mma, &mma->a));
    kernel_line(s->k, "%s(%s, %s, %s%s);", mma->call, to, left,
                pointer_to(s, b, fragment_words(mma, &mma->b)), s->signs ? s->signs : "");
}

int count_sums(const struct schedule *s)
{
    return s->item_m * s->item_n / s->width;
}

expr open_depths(const struct team *t)
{
    const struct subgroup *s = &t->subgroup;
    const int count = t->gemm->s->tile_k / t->gemm->s->slices / s->mma->k;
    expr number = index_combine(s->g, t->slice, count, kernel_unrolled_loop(s->k, "depth", count));
    return expr_scale(s->g, number, s->mma->k);
}
