/* Greedy selection, as in non-maximum suppression, a tile of candidates at a time. Without local
 * memory, one work-item takes a row, and tests the tile against each candidate that it has kept,
 * in branchless loops that compilers vectorise. Otherwise a work-group tests all the tile's
 * pairs at once, one work-item picks the winners from those bits, and the winners strike out
 * later candidates. */
#include "codegen/templates/ordered/ordered.h"

enum {
    WORD_BITS = 32,
    LONE_TILE = 64
};

struct filter {
    const struct ordered *o;
    struct kernel *k;
    expr row;
    int tile;
    struct value *in_race; /* of a work-group; an element is only ever used by one work-item */
};

static expr place_named(const struct filter *f, const char *name)
{
    return kernel_variable(f->k, name, f->o->length);
}

static const char *is_eligible(const struct filter *f, expr candidate)
{
    return emit_scalar(f->k, ordered_at(f->o, f->o->node->condition, f->row, candidate));
}

static const char *conflicts(const struct filter *f, expr candidate, expr rival)
{
    const struct ordered *o = f->o;
    expr term = expr_replace(o->g, o->node->accumulators.items[0].term, o->inner.axes[1], rival);
    return emit_scalar(f->k, ordered_at(o, term, f->row, candidate));
}

static void store_verdict(const struct filter *f, expr candidate, const char *is_kept)
{
    expr verdict = kernel_register(f->k, is_kept, TYPE_BOOL, kernel_lane(f->k, 1));
    ordered_store(f->o, f->k, f->row, candidate, &verdict);
}

static void declare_counts(const struct filter *f)
{
    const struct ordered *o = f->o;
    expr limit = ordered_at(o, ordered_limit(o), f->row, expr_index(o->g, 0));
    kernel_line(f->k, "const int count = %s;", emit_scalar(f->k, o->length));
    kernel_line(f->k, "const int limit = %s;", emit_scalar(f->k, limit));
    kernel_line(f->k, "int total = 0;");
}

/* Opens a loop over the tile's slots from `from` on, and returns the candidate in each. */
static expr each_slot(const struct filter *f, const char *from)
{
    kernel_open(f->k, "for (int slot = %s; slot < size; slot++)", from);
    kernel_line(f->k, "const int candidate = first + slot;");
    return place_named(f, "candidate");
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
    expr own = place_named(f, "own");
    store_verdict(f, own, "is_kept");
    kernel_open(k, "if (is_kept)");
    scratch_store(k, f->o->g, kept, f->row, place_named(f, "total"), own);
    kernel_line(k, "total++;");
    strike_out_slots(f, "turn + 1", own);
}

static void write_alone(struct filter *f)
{
    const struct ordered *o = f->o;
    struct kernel *k = f->k;
    struct value *kept = scratch_create(o->g, TYPE_I32, o->rows, o->length);
    kernel_updates(k, kept);
    f->row = ordered_tasks(o, k, expr_index(o->g, 1), true).row;
    declare_counts(f);
    kernel_open(k, "for (int first = 0, size = 0; first < count; first += size)");
    kernel_line(k, "size = min(%d, count - first);", LONE_TILE);
    kernel_line(k, "int stands[%d];", LONE_TILE);
    kernel_line(k, "int any_stands = 0;");
    kernel_line(k, "stands[slot] = total < limit && %s;", is_eligible(f, each_slot(f, "0")));
    kernel_line(k, "any_stands |= stands[slot];");
    kernel_close_to(k, 1);
    kernel_open(k, "for (int n = 0; n < total && any_stands; n++)");
    strike_out_slots(f, "0", scratch_place(o, k, kept, f->row, place_named(f, "n")));
    kernel_close_to(k, 1);
    choose_in_turn(f, kept);
}

/* Opens a loop over this work-item's candidates, which are a tile apart. */
static expr own_candidates(const struct filter *f, const char *first)
{
    kernel_open(f->k, "for (uint next = %s; next < count; next += %d)", first, f->tile);
    kernel_line(f->k, "const int own = next;");
    return place_named(f, "own");
}

static const char *is_in_race(const struct filter *f, expr candidate)
{
    return emit_scalar(f->k, scratch_load(f->o->g, f->in_race, f->row, candidate));
}

static void set_in_race(const struct filter *f, expr candidate, const char *holds)
{
    scratch_store(f->k, f->o->g, f->in_race, f->row, candidate,
                  kernel_register(f->k, holds, TYPE_BOOL, kernel_lane(f->k, 1)));
}

/* Sets a bit for each earlier candidate of the tile that this work-item's conflicts with. */
static void test_pairs(const struct filter *f, expr candidate)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_open(k, "for (int word = 0; word * %d <= item && stands[item]; word++)", WORD_BITS);
    kernel_line(k, "uint bits = 0;");
    kernel_open(k, "for (int bit = 0; bit < min(%d, item - word * %d); bit++)", WORD_BITS,
                WORD_BITS);
    kernel_line(k, "const int rival = first + word * %d + bit;", WORD_BITS);
    kernel_open(k, "if (stands[rival - first])");
    kernel_line(k, "bits |= (uint)%s << bit;", conflicts(f, candidate, place_named(f, "rival")));
    kernel_close_to(k, depth + 1);
    kernel_line(k, "clashes[word * %d + item] = bits;", f->tile);
    kernel_close_to(k, depth);
}

static void choose_winners(const struct filter *f)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_open(k, "if (item == 0)");
    declare_zeros(k, "uint", "chosen", f->tile / WORD_BITS, 0);
    kernel_line(k, "int found = 0;");
    kernel_open(k, "for (int slot = 0; slot < %d; slot++)", f->tile);
    kernel_line(k, "if (!stands[slot])");
    kernel_line(k, "    continue;");
    kernel_line(k, "uint beaten = total + found >= limit;");
    kernel_line(k, "for (int word = 0; word * %d <= slot; word++)", WORD_BITS);
    kernel_line(k, "    beaten |= clashes[word * %d + slot] & chosen[word];", f->tile);
    kernel_line(k, "stands[slot] = !beaten;");
    kernel_open(k, "if (!beaten)");
    kernel_line(k, "chosen[slot / %d] |= 1U << (slot %% %d);", WORD_BITS, WORD_BITS);
    kernel_line(k, "winners[found++] = first + slot;");
    kernel_close_to(k, depth + 1);
    kernel_line(k, "winner_count[0] = found;");
    kernel_close_to(k, depth);
}

static void strike_out_later(const struct filter *f)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_open(k, "if (won > 0 && total < limit)");
    expr later = own_candidates(f, kernel_format(k, "first + item + %d", f->tile));
    kernel_open(k, "if (%s)", is_in_race(f, later));
    kernel_line(k, "bool survives = true;");
    kernel_open(k, "for (int n = 0; n < won; n++)");
    kernel_line(k, "const int rival = winners[n];");
    kernel_line(k, "survives &= !%s;", conflicts(f, later, place_named(f, "rival")));
    kernel_close_to(k, depth + 3);
    set_in_race(f, later, "survives");
    kernel_close_to(k, depth);
}

static void judge_tile(const struct filter *f)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "const int candidate = min(first + item, (uint)count - 1);");
    expr candidate = place_named(f, "candidate");
    kernel_line(k, "stands[item] = 0;");
    kernel_open(k, "if (first + item < count && total < limit)");
    kernel_line(k, "stands[item] = %s;", is_in_race(f, candidate));
    kernel_close_to(k, depth);
    kernel_barrier(k);
    test_pairs(f, candidate);
    kernel_barrier(k);
    choose_winners(f);
    kernel_barrier(k);
    kernel_line(k, "const int won = winner_count[0];");
    kernel_line(k, "total += won;");
    kernel_open(k, "if (first + item < count)");
    store_verdict(f, candidate, "stands[item]");
    kernel_close_to(k, depth);
    strike_out_later(f);
}

static void write_together(struct filter *f)
{
    const struct ordered *o = f->o;
    struct kernel *k = f->k;
    expr item;
    f->in_race = scratch_create(o->g, TYPE_BOOL, o->rows, o->length);
    kernel_updates(k, f->in_race);
    kernel_groups(k, o->rows, f->tile, &f->row, &item);
    kernel_local_array(k, TYPE_U32, 1, "clashes", f->tile / WORD_BITS * f->tile);
    kernel_local_array(k, TYPE_I32, 1, "stands", f->tile);
    kernel_local_array(k, TYPE_I32, 1, "winners", f->tile);
    kernel_local_array(k, TYPE_I32, 1, "winner_count", 1);
    declare_counts(f);
    expr own = own_candidates(f, "item");
    set_in_race(f, own, is_eligible(f, own));
    kernel_close_to(k, 0);
    kernel_open(k, "for (uint first = 0; first < count; first += %d)", f->tile);
    judge_tile(f);
}

void write_filter(const struct ordered *o)
{
    struct filter f = {.o = o,
                       .k = begin_launch(o->problem, "filter"),
                       .tile = o->problem->gen.target->group_size};
    if (f.tile >= WORD_BITS)
        write_together(&f);
    else
        write_alone(&f);
    ordered_finish(o, f.k, expr_less(o->g, expr_index(o->g, 0), o->length));
}
