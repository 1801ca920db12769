#include "codegen/units/derived.h"

#include "base/integers.h"
#include "codegen/units/fragments.h"

#include <string.h>

/* This transposes the sums. */
static struct mma swap_operands(const struct mma *mma)
{
    struct mma swapped = *mma;
    swapped.m = mma->n;
    swapped.n = mma->m;
    swapped.a = mma->b;
    swapped.b = mma->a;
    memcpy(swapped.sums.row, mma->sums.column, sizeof mma->sums.row);
    memcpy(swapped.sums.column, mma->sums.row, sizeof mma->sums.row);
    swapped.is_swapped = !mma->is_swapped;
    return swapped;
}

/* Both operands must divide k alike between lanes and values, with room for one more digit. */
static bool can_reorder_depth(const struct mma *mma)
{
    bool can = loads_by_lane(mma) && !mma->block_load && !mma->a.column[MOST_DIGITS - 1].count;
    for (int i = 0; i < MOST_DIGITS; i++)
        can &= mma->a.column[i].is_of_lane == mma->b.column[i].is_of_lane &&
               mma->a.column[i].count == mma->b.column[i].count;
    return can;
}

static int count_joined(const struct mma *mma)
{
    if (!can_reorder_depth(mma))
        return 1;
    return (int)larger(1, chunk_elements(mma->operand) / values_along(mma->a.column));
}

int joined_depth(const struct mma *mma)
{
    return mma->k * count_joined(mma);
}

static struct digit *append_digits(struct digit *to, const struct digit *from, bool of_lanes)
{
    for (int i = 0; i < MOST_DIGITS && from[i].count; i++) {
        if (from[i].is_of_lane == of_lanes)
            *to++ = from[i];
    }
    return to;
}

static struct fragment_layout values_first(const struct fragment_layout *layout, int joined)
{
    struct fragment_layout result = {0};
    memcpy(result.row, layout->row, sizeof result.row);
    struct digit *next = append_digits(result.column, layout->column, false);
    if (joined > 1)
        *next++ = (struct digit)VALUE(count_values(layout), joined);
    append_digits(next, layout->column, true);
    return result;
}

struct mma join_instructions(const struct mma *mma)
{
    struct mma result = *mma;
    if (can_reorder_depth(mma)) {
        result.joined = count_joined(mma);
        result.k *= result.joined;
        result.a = values_first(&mma->a, result.joined);
        result.b = values_first(&mma->b, result.joined);
    }
    return result;
}

/* A fast load cannot reorder k. */
int chained_run(const struct mma *chained)
{
    const int fragments = loads_by_lane(chained) ? chained->k / chained->n : 1;
    return values_along(chained->sums.column) * fragments;
}

int twin_lane(const struct mma *chained)
{
    const struct digit *digits = chained->sums.column;
    if (count_values(&chained->a) <= count_values(&chained->sums) * chained->k / chained->n)
        return 0;
    for (int i = 0; i < MOST_DIGITS; i++) {
        if (digits[i].is_of_lane)
            return digits[i].stride;
    }
    return 0;
}

/* The k of a lane's value, counted through all the fragments of sums that make one of A. */
static int depth_of_sum(const struct mma *mma, int lane, int value)
{
    const int count = count_values(&mma->sums);
    const int values = values_along(mma->sums.column);
    const int run = chained_run(mma);
    struct digit lanes[MOST_DIGITS] = {0};
    append_digits(lanes, mma->sums.column, true);
    const int own = value / count * values + value % values;
    return (own / run * (mma->n / values) + coordinate_of(lanes, lane, 0)) * run + own % run;
}

static bool is_a_sum(const struct mma *mma, int lane, int value)
{
    const int own = count_values(&mma->sums) * mma->k / mma->n;
    const int twin = twin_lane(mma);
    const int holder = (lane & ~twin) | value / own * twin;
    return coordinate_of(mma->a.row, lane, value) ==
               coordinate_of(mma->sums.row, holder, value % own) &&
           coordinate_of(mma->a.column, lane, value) == depth_of_sum(mma, holder, value % own);
}

/* Layouts only move bits about, so it is enough to try each bit. */
static bool can_chain(const struct mma *mma)
{
    bool can = mma->k >= mma->n && loaded_rows(mma, &mma->a) == mma->m &&
               (mma->exchange || values_along(mma->sums.column) == mma->n) &&
               count_values(&mma->a) * mma->n <= 2 * count_values(&mma->sums) * mma->k;
    for (int lane = 1; can && lane < mma->lanes; lane *= 2)
        can = is_a_sum(mma, lane, 0);
    for (int value = 1; can && value < count_values(&mma->a); value *= 2)
        can = is_a_sum(mma, 0, value);
    return can;
}

bool chain_instruction(const struct mma *mma, struct mma *chained)
{
    *chained = join_instructions(mma);
    if (mma->main_loop || can_chain(chained))
        return true;
    *chained = swap_operands(chained);
    return loads_by_lane(mma) && can_chain(chained);
}
