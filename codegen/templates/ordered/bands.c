/* A filter on a GPU, a band of candidates at a time. In one launch the whole device tests the
 * band's candidates against one another and against those that earlier bands have kept, and leaves
 * the clashes as bits. In the next, one work-group for each row picks the winners from the bits. */
#include "codegen/templates/ordered/filter.h"

enum {
    MOST_BANDS = 32,
    WISHED_BAND = 1024,
    WISHED_BAND_OF_MANY_ROWS = 256,
    MANY_ROWS = 64,
    MOST_SHARES = 32
};

struct bands {
    const struct ordered *o;
    expr words;  /* of a band, with a bit for each candidate */
    expr size;   /* of a band */
    expr shares; /* into which the kept candidates are dealt, to be tested side by side */
    /* For each candidate of the band, a word for each share, which is 0 unless it is beaten there,
     * and then the band's words up to its own. */
    struct value *clashes;
    struct value *kept;
    struct value *totals; /* how many have won by the end of each band; it may pass the limit */
};

static expr count_lines(const struct bands *b)
{
    return expr_add(b->o->g, b->shares, b->words);
}

static struct bands divide_rows(const struct ordered *o)
{
    struct graph *g = o->g;
    expr wished = expr_select(g, expr_less(g, o->rows, expr_index(g, MANY_ROWS)),
                              expr_index(g, WISHED_BAND), expr_index(g, WISHED_BAND_OF_MANY_ROWS));
    /* A longer row takes another kernel, and must not be given room for this one's bits. */
    expr length = expr_min(g, o->length, expr_index(g, MOST_CANDIDATES_IN_BANDS));
    expr size = expr_min(g, length, expr_max(g, wished, index_ceiling(g, length, MOST_BANDS)));
    struct bands b = {o, .words = expr_max(g, index_ceiling(g, size, WORD_BITS), expr_index(g, 1))};
    b.size = expr_scale(g, b.words, WORD_BITS);
    b.shares = expr_min(g, b.words, expr_index(g, MOST_SHARES));
    b.clashes = scratch_create(g, TYPE_U32, o->rows, expr_mul(g, count_lines(&b), b.size));
    b.kept = scratch_create(g, TYPE_I32, o->rows, o->length);
    b.totals = scratch_create(g, TYPE_I32, o->rows, expr_index(g, MOST_BANDS));
    return b;
}

static expr band_named(const struct filter *f, const char *name)
{
    return kernel_variable(f->k, name, expr_index(f->o->g, MOST_BANDS));
}

/* Declares `band`, `first`, `shares` and `total`, besides the filter's counts. */
static void begin_band(const struct bands *b, const struct filter *f, int band)
{
    struct kernel *k = f->k;
    declare_counts(f);
    kernel_line(k, "const int band = %s;", kernel_argument(k, expr_index(f->o->g, band)));
    kernel_line(k, "const int first = band * (%s);", emit_scalar(k, b->size));
    kernel_line(k, "const int shares = %s;", emit_scalar(k, b->shares));
    kernel_line(k, "int total = 0;");
    kernel_open(k, "if (band > 0)");
    kernel_line(k, "const int earlier = band - 1;");
    kernel_line(k, "total = %s;",
                emit_scalar(k, scratch_load(f->o->g, b->totals, f->row, band_named(f, "earlier"))));
    kernel_close_to(k, 0);
}

static void write_pairs(const struct bands *b, int band, expr runs)
{
    const struct ordered *o = b->o;
    struct graph *g = o->g;
    struct kernel *k = begin_launch(o->problem, "filter_pairs");
    const struct task task = ordered_tasks(o, k, b->clashes->shape.dims[1], false);
    const struct filter f = {o, k, task.row};
    begin_band(b, &f, band);
    kernel_line(k, "const int own = first + (%s);",
                emit_scalar(k, expr_floor_mod(g, task.part, b->size)));
    kernel_line(k, "const int line = %s;", emit_scalar(k, expr_floor_div(g, task.part, b->size)));
    kernel_line(k, "const int start = first + (line - shares) * %d;", WORD_BITS);
    kernel_line(k, "if (own >= count || start > own || total >= limit)");
    kernel_line(k, "    return;");
    expr own = candidate_named(&f, "own");
    kernel_line(k, "uint bits = line == 0 && !%s;", is_eligible(&f, own));
    kernel_line(k, "const bool is_share = line < shares;");
    kernel_line(k, "const int rivals = is_share ? (total - line + shares - 1) / shares");
    kernel_line(k, "                            : min(%d, own - start);", WORD_BITS);
    kernel_open(k, "for (int n = 0; n < rivals; n++)");
    kernel_line(k, "int rival = start + n;");
    kernel_open(k, "if (is_share)");
    kernel_line(k, "const int rank = line + n * shares;");
    kernel_line(k, "rival = %s;",
                emit_scalar(k, scratch_load(g, b->kept, f.row, candidate_named(&f, "rank"))));
    kernel_close_to(k, 1);
    kernel_line(k, "bits |= (uint)%s << (n & %d);",
                conflicts(&f, own, candidate_named(&f, "rival")), WORD_BITS - 1);
    kernel_close_to(k, 0);
    scratch_store(k, g, b->clashes, f.row, task.part,
                  kernel_register(k, "bits", TYPE_U32, kernel_lane(k, 1)));
    ordered_finish(o, k, runs);
}

/* That word of the candidate in `slot`. */
static const char *load_clashes(const struct bands *b, const struct filter *f, const char *line)
{
    struct graph *g = f->o->g;
    expr start = expr_mul(g, kernel_variable(f->k, line, count_lines(b)), b->size);
    expr place = expr_add(g, start, kernel_variable(f->k, "slot", b->size));
    return emit_scalar(f->k, scratch_load(g, b->clashes, f->row, place));
}

/* Declares `beaten`, from the earlier bands and the earlier tiles of this one. */
static void face_earlier_winners(const struct bands *b, const struct filter *f)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "uint beaten = slot >= size;");
    kernel_line(k, "const int lines = beaten ? 0 : shares + tile / %d;", WORD_BITS);
    kernel_open(k, "for (int line = 0; line < lines; line++)");
    kernel_line(k, "beaten |= %s & (line < shares ? ~0U : winners[line - shares]);",
                load_clashes(b, f, "line"));
    kernel_close_to(k, depth);
}

/* Every work-item works out the word's winners for itself, which saves a barrier. */
static void decide_word(const struct bands *b, const struct filter *f)
{
    struct kernel *k = f->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "const int turn = slot - word * %d;", WORD_BITS);
    kernel_line(k, "const bool is_in_word = turn >= 0 && turn < %d;", WORD_BITS);
    kernel_line(k, "uint bits = 0;");
    kernel_open(k, "if (turn >= 0 && !beaten)");
    kernel_line(k, "const int line = shares + word;");
    kernel_line(k, "bits = %s;", load_clashes(b, f, "line"));
    kernel_close_to(k, depth);
    kernel_line(k, "if (is_in_word)");
    kernel_line(k, "    standing[item] = beaten ? 0 : bits | 1U << turn;");
    kernel_barrier(k);
    kernel_line(k, "uint won = 0;");
    kernel_line(k, "int rank = 0;");
    kernel_open(k, "for (int bit = 0; bit < %d; bit++)", WORD_BITS);
    kernel_line(k, "const uint entry = standing[word * %d - tile + bit];", WORD_BITS);
    kernel_line(k, "const uint wins = entry & won ? 0 : entry & 1U << bit;");
    kernel_line(k, "rank = bit == turn ? total : rank;");
    kernel_line(k, "total += wins != 0;");
    kernel_line(k, "won |= wins;");
    kernel_close_to(k, depth);
    kernel_line(k, "beaten |= bits & won;");
    kernel_line(k, "if (item == 0)");
    kernel_line(k, "    winners[word] = won;");
    kernel_open(k, "if (is_in_word && slot < size)");
    kernel_line(k, "const int own = first + slot;");
    kernel_line(k, "const bool is_kept = !beaten && rank < limit;");
    expr own = candidate_named(f, "own");
    store_verdict(f, own, "is_kept");
    kernel_open(k, "if (is_kept)");
    scratch_store(k, f->o->g, b->kept, f->row, candidate_named(f, "rank"), own);
    kernel_close_to(k, depth);
}

static void write_winners(const struct bands *b, int band, expr runs)
{
    const struct ordered *o = b->o;
    const int tile = o->problem->gen.target->group_size / WORD_BITS * WORD_BITS;
    struct kernel *k = begin_launch(o->problem, "filter_winners");
    struct filter f = {o, k, NULL};
    expr item;
    kernel_updates(k, b->totals);
    kernel_groups(k, o->rows, tile, &f.row, &item);
    kernel_local_array(k, TYPE_U32, 1, "standing", tile);
    kernel_local_array(k, TYPE_U32, 1, "winners", (int)b->words->max);
    begin_band(b, &f, band);
    kernel_line(k, "const int end = min(first + (int)(%s), count);", emit_scalar(k, b->size));
    kernel_line(k, "const int size = total < limit ? end - first : 0;");
    kernel_open(k, "for (int late = first + size + item; late < end; late += %d)", tile);
    store_verdict(&f, candidate_named(&f, "late"), "false");
    kernel_close_to(k, 0);
    kernel_open(k, "for (int tile = 0; tile < size; tile += %d)", tile);
    kernel_line(k, "const int slot = tile + item;");
    face_earlier_winners(b, &f);
    kernel_open(k, "for (int word = tile / %d; word * %d < min(tile + %d, size); word++)",
                WORD_BITS, WORD_BITS, tile);
    decide_word(b, &f);
    kernel_close_to(k, 1);
    kernel_barrier(k);
    kernel_close_to(k, 0);
    kernel_open(k, "if (item == 0)");
    scratch_store(k, o->g, b->totals, f.row, band_named(&f, "band"),
                  kernel_register(k, "total", TYPE_I32, kernel_lane(k, 1)));
    ordered_finish(o, k, runs);
}

void write_filter_in_bands(const struct ordered *o)
{
    struct graph *g = o->g;
    const struct bands b = divide_rows(o);
    const int64_t least = o->rows->max < MANY_ROWS ? WISHED_BAND : WISHED_BAND_OF_MANY_ROWS;
    for (int band = 0; band < MOST_BANDS && band * least < o->length->max; band++) {
        expr runs = expr_less(g, expr_scale(g, b.size, band), o->length);
        if (expr_is(runs, 0))
            break;
        write_pairs(&b, band, runs);
        write_winners(&b, band, runs);
    }
}
