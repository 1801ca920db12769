/* Greedy selection, as in non-maximum suppression. Without local memory, one work-item takes a row.
 * It tests a tile of candidates against each one that it has kept, in branchless loops that
 * compilers vectorise. */
#include "codegen/templates/ordered/filter.h"

enum {
    TILE = 64
};

expr candidate_named(const struct filter *f, const char *name)
{
    return kernel_variable(f->k, name, f->o->length);
}

const char *is_eligible(const struct filter *f, expr candidate)
{
    return emit_scalar(f->k, ordered_at(f->o, f->o->node->condition, f->row, candidate));
}

const char *conflicts(const struct filter *f, expr candidate, expr rival)
{
    const struct ordered *o = f->o;
    expr term = expr_replace(o->g, o->node->accumulators.items[0].term, o->inner.axes[1], rival);
    return emit_scalar(f->k, ordered_at(o, term, f->row, candidate));
}

void store_verdict(const struct filter *f, expr candidate, const char *is_kept)
{
    expr verdict = kernel_register(f->k, is_kept, TYPE_BOOL, kernel_lane(f->k, 1));
    ordered_store(f->o, f->k, f->row, candidate, &verdict);
}

void declare_counts(const struct filter *f)
{
    const struct ordered *o = f->o;
    expr limit = ordered_at(o, ordered_limit(o), f->row, expr_index(o->g, 0));
    kernel_line(f->k, "const int count = %s;", emit_scalar(f->k, o->length));
    kernel_line(f->k, "const int limit = %s;", emit_scalar(f->k, limit));
}

/* Opens a loop over the tile's slots from `from` on, and returns the candidate in each. */
static expr each_slot(const struct filter *f, const char *from)
{
    kernel_open(f->k, "for (int slot = %s; slot < size; slot++)", from);
    kernel_line(f->k, "const int candidate = first + slot;");
    return candidate_named(f, "candidate");
}

static void strike_out_slots(const struct filter *f, const char *from, expr rival)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "any_stands = 0;");
    kernel_line(k, "stands[slot] &= !%s;", conflicts(f, each_slot(f, from), rival));
    kernel_line(k, "any_stands |= stands[slot];");
    kernel_close_to(k, depth);
}

static void choose_in_turn(const struct filter *f, struct value *kept)
{
    struct kernel *k = f->k;
    kernel_open(k, "for (int turn = 0; turn < size; turn++)");
    kernel_line(k, "const int own = first + turn;");
    kernel_line(k, "const bool is_kept = stands[turn] && total < limit;");
    expr own = candidate_named(f, "own");
    store_verdict(f, own, "is_kept");
    kernel_open(k, "if (is_kept)");
    scratch_store(k, f->o->g, kept, f->row, candidate_named(f, "total"), own);
    kernel_line(k, "total++;");
    strike_out_slots(f, "turn + 1", own);
}

static void write_alone(const struct ordered *o, expr runs)
{
    struct kernel *k = begin_launch(o->problem, "filter");
    struct value *kept = scratch_create(o->g, TYPE_I32, o->rows, o->length);
    kernel_updates(k, kept);
    const struct filter f = {o, k, ordered_tasks(o, k, expr_index(o->g, 1), true).row};
    declare_counts(&f);
    kernel_line(k, "int total = 0;");
    kernel_open(k, "for (int first = 0, size = 0; first < count; first += size)");
    kernel_line(k, "size = min(%d, count - first);", TILE);
    kernel_line(k, "int stands[%d];", TILE);
    kernel_line(k, "int any_stands = 0;");
    kernel_line(k, "stands[slot] = total < limit && %s;", is_eligible(&f, each_slot(&f, "0")));
    kernel_line(k, "any_stands |= stands[slot];");
    kernel_close_to(k, 1);
    kernel_open(k, "for (int n = 0; n < total && any_stands; n++)");
    strike_out_slots(&f, "0", scratch_place(o, k, kept, f.row, candidate_named(&f, "n")));
    kernel_close_to(k, 1);
    choose_in_turn(&f, kept);
    ordered_finish(o, k, runs);
}

void write_filter(const struct ordered *o)
{
    struct graph *g = o->g;
    const int most = o->problem->gen.target->group_size >= WORD_BITS ? MOST_CANDIDATES_IN_BANDS : 0;
    expr is_alone = expr_less(g, expr_index(g, most), o->length);
    if (!expr_is(is_alone, 0))
        write_alone(o, is_alone);
    struct ordered banded = *o;
    banded.applies = expr_and(g, o->applies, expr_not(g, is_alone));
    if (most > 0 && !expr_is(is_alone, 1))
        write_filter_in_bands(&banded);
}
