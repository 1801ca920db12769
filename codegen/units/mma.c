#include "codegen/units/mma.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"

static expr join_digits(struct graph *g, const struct digit *digits, expr lane, expr value)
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
    return (struct place){join_digits(g, layout->row, lane, value),
                          join_digits(g, layout->column, lane, value)};
}

int coordinate_of(const struct digit *coordinate, int lane, int value)
{
    int sum = 0;
    for (int i = MOST_DIGITS - 1; i >= 0; i--) {
        const struct digit *d = &coordinate[i];
        if (d->count)
            sum = sum * d->count + (d->is_of_lane ? lane : value) / d->stride % d->count;
    }
    return sum;
}

int values_along(const struct digit *coordinate)
{
    int count = 1;
    for (int i = 0; i < MOST_DIGITS && coordinate[i].count; i++)
        count *= coordinate[i].is_of_lane ? 1 : coordinate[i].count;
    return count;
}

int count_values(const struct fragment_layout *layout)
{
    return values_along(layout->row) * values_along(layout->column);
}

int fragment_words(const struct mma *mma, const struct fragment_layout *layout)
{
    return count_values(layout) * (int)dtype_size(mma->operand) / WORD_BYTES;
}

int loaded_rows(const struct mma *mma, const struct fragment_layout *layout)
{
    const int fragments = mma->load ? mma->load->words / fragment_words(mma, layout) : 1;
    return fragments * (layout == &mma->a ? mma->m : mma->n);
}

/* Between the digits of the sums' own column, and those of a column in runs: first the values, then
 * the fragments of a run, then the lanes. */
static expr move_digits(struct graph *g, const struct mma *mma, int run, expr x, bool into_runs)
{
    const struct digit *digits = mma->sums.column;
    const int values = values_along(digits);
    const int fragments = run / values;
    if (fragments == 1 && coordinate_of(digits, 0, values - 1) == values - 1)
        return x;
    const int span = mma->n * fragments;
    expr moved = expr_index(g, 0);
    int in_runs[] = {1, run};
    for (int i = 0, own = 1; i < MOST_DIGITS && digits[i].count; own *= digits[i++].count) {
        int *other = &in_runs[digits[i].is_of_lane];
        moved = index_combine(g, index_digit(g, x, into_runs ? own : *other, digits[i].count),
                              into_runs ? *other : own, moved);
        *other *= digits[i].count;
    }
    moved = index_combine(g, index_quotient(g, x, span), span, moved);
    return index_combine(g, index_digit(g, x, into_runs ? mma->n : values, fragments),
                         into_runs ? values : mma->n, moved);
}

expr column_in_runs(struct graph *g, const struct mma *mma, int run, expr row)
{
    return move_digits(g, mma, run, row, true);
}

expr row_for_runs(struct graph *g, const struct mma *mma, int run, expr column)
{
    return move_digits(g, mma, run, column, false);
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

const char *pack_pair(const struct subgroup *s, const char *low, const char *high)
{
    struct kernel *k = s->k;
    if (s->mma->pack)
        return kernel_format(k, "%s(%s, %s)", s->mma->pack, low, high);
    expr lane = kernel_lane(k, 2);
    const char *pair = kernel_format(k, "(float2)(%s, %s)", low, high);
    return emit_packed(k, kernel_register(k, pair, TYPE_F32, lane), lane);
}

const char *fragment_pointer(const struct subgroup *s, struct fragment f, int size)
{
    return kernel_format(s->k, "%s + %s", f.array,
                         emit_scalar(s->k, expr_scale(s->g, f.number, size)));
}

int count_parts(const struct mma *mma)
{
    return (int)larger(mma->joined, 1);
}

static const char *part_pointer(const struct subgroup *s, struct fragment f,
                                const struct fragment_layout *layout, int part)
{
    const int parts = count_parts(s->mma);
    f.number = index_combine(s->g, f.number, parts, expr_index(s->g, part));
    return fragment_pointer(s, f, fragment_words(s->mma, layout) / parts);
}

void emit_mma(const struct subgroup *s, struct fragment sums, struct fragment a, struct fragment b,
              int part)
{
    const struct mma *mma = s->mma;
    const char *to = fragment_pointer(s, sums, count_values(&mma->sums));
    const char *left = part_pointer(s, a, &mma->a, part);
    const char *right = part_pointer(s, b, &mma->b, part);
    kernel_line(s->k, "%s(%s, %s, %s%s);", mma->call, to, mma->is_swapped ? right : left,
                mma->is_swapped ? left : right, s->signs ? s->signs : "");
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
