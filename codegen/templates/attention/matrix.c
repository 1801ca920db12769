/* Attention on a matrix unit, in halves, as in FlashAttention-2. A subgroup takes the rows of one
 * instruction and `item_n` keys of each tile. Its scores come out of the first product as the
 * second wants its operand, so the weights never leave registers (units/derived.h). Values arrive
 * while scores are computed, and the next keys while values are summed. Slices of the group may
 * take different keys, each with a softmax of its own, and are merged at the end. An instruction
 * with a main loop of its own reads the tiles itself, and takes each product whole. */
#include "codegen/templates/attention/attention.h"

#include "base/integers.h"
#include "codegen/tile/slices.h"
#include "codegen/units/derived.h"
#include "codegen/units/fragments.h"
#include "codegen/units/unit.h"

#include <math.h>

enum {
    MOST_SUMS = 160, /* scores and results, in a work-item */
    MOST_OWN = 8,    /* of the values in a fragment of sums, that one lane holds */
    SPARE_REGISTERS = 56,
    MOST_SLICES = 4,
    FEWEST_ITEMS = 128,
    WISHED_KEYS = 128,
    LONG_WALK = 512,
    MOST_LOCAL_BYTES = 48 << 10
};

/* The queries, the keys or the values. */
struct factor {
    struct stage stage;
    struct fragments fragments;
};

struct matrix {
    struct attention_writer w;
    struct subgroup subgroup;
    struct factor queries;
    struct factor keys;
    struct factor values;
    int rows; /* a lane holds `rows` x `columns` of each fragment of scores or sums */
    int columns;
    int width; /* of the vectors in which results are merged and stored */
    struct softmax softmax[MOST_OWN];
    expr slice;
    expr subgroup_row; /* the first, within the group's */
    expr group_row;
};

/* The target's instruction for so many lanes, or with 0 its first, as this kernel uses it. */
static bool find_chained(const struct target *target, int lanes, struct mma *chained)
{
    const struct mma *mma = find_instruction(target->matrix_unit, TYPE_F16, lanes);
    return mma && chain_instruction(mma, chained) && count_values(&chained->sums) <= MOST_OWN;
}

/* Keys, depth and features are padded to whole instructions and whole loads. */
static int padded(const struct mma *mma, int length)
{
    const int block = larger(mma->k, loaded_rows(mma, &mma->b));
    return divide_up(length, block) * block;
}

static int factor_chunks(const struct mma *mma, bool is_across_k, int rows, int depth)
{
    const struct shared_tile tile = fragment_tile(mma, is_across_k, rows, depth);
    return tile_chunks(&tile);
}

static int slice_size(const struct schedule *s)
{
    return s->tile_m / s->item_m * s->width;
}

/* The slices' results take the operands' place: see merge_softmaxes(). */
static int local_bytes(const struct mma *mma, const struct attention_sizes *sizes,
                       const struct schedule *s)
{
    const int depth = padded(mma, sizes->depth);
    const int features = padded(mma, sizes->features);
    const int chunks = factor_chunks(mma, false, s->tile_m, depth) +
                       factor_chunks(mma, false, s->tile_n, depth) +
                       factor_chunks(mma, true, features, s->tile_n);
    const int merged = s->tile_m * (2 * s->slices + (s->slices - 1) * features);
    return larger(chunks * CHUNK_BYTES, merged * (int)sizeof(float));
}

static bool may_multiply_halves(const struct target *target, const struct node *node)
{
    return suits_matrix_unit(target->matrix_unit, node) && matrix_operand_type(node) == TYPE_F16;
}

static expr match(struct problem *p)
{
    const struct target *target = p->gen.target;
    struct mma mma;
    expr sizes = match_attention(p, may_multiply_halves(target, p->attention->products) &&
                                        may_multiply_halves(target, p->attention->mixture) &&
                                        find_chained(target, 0, &mma));
    if (!expr_is(sizes, 0))
        ((struct attention_sizes *)p->view)->stages_halves = true;
    return sizes;
}

static bool suits_instruction(const struct mma *mma, const struct attention_sizes *sizes,
                              const struct schedule *s)
{
    if (!mma->main_loop)
        return true;
    const int multiple = mma->main_loop->head_multiple;
    return s->slices == 1 && sizes->depth % multiple == 0 && sizes->features % multiple == 0;
}

/* So that a compute unit holds several groups. */
static int most_local_bytes(const struct mma *mma)
{
    return MOST_LOCAL_BYTES * (mma->main_loop ? 2 : 1);
}

/* Without asynchronous copies, a work-item also holds its share of the next tile. Each score needs
 * a second register, for its mask and then for its weight. */
static bool has_registers(const struct target *target, const struct mma *mma,
                          const struct attention_sizes *sizes, const struct schedule *s)
{
    const int scores = s->item_n * mma->m / mma->lanes;
    const int sums = scores + sizes->features * mma->m / mma->lanes;
    const int limit = target->gpu->matrix->item_registers;
    const int staged = s->tile_n * padded(mma, larger(sizes->depth, sizes->features)) / 2 /
                       (slice_size(s) * s->slices);
    return sums <= MOST_SUMS &&
           (mma->copy || !limit || sums + scores + staged + SPARE_REGISTERS <= limit);
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    const struct attention_sizes *sizes = p->view;
    struct mma mma;
    return s->width > 0 && find_chained(target, s->width, &mma) &&
           suits_instruction(&mma, sizes, s) && s->item_m == mma.m && s->tile_k == 0 &&
           s->item_n > 0 && s->item_n == padded(&mma, s->item_n) && s->tile_m > 0 &&
           s->tile_m % mma.m == 0 && s->slices > 0 && s->slices <= MOST_SLICES &&
           s->tile_n == s->item_n * s->slices && slice_size(s) <= target->group_size / s->slices &&
           has_registers(target, &mma, sizes, s) &&
           local_bytes(&mma, sizes, s) <=
               smaller(most_local_bytes(&mma), target->matrix_local_bytes);
}

/* An instruction that takes whole tiles is faster where a walk is long, and there are rows enough.
 * All zeros otherwise. */
static struct schedule choose_whole_tiles(const struct problem *p)
{
    const struct attention_sizes *sizes = p->view;
    const struct mma *const *instructions = p->gen.target->matrix_unit->instructions;
    const int many = p->gen.target->gpu->attention->many_queries;
    if (sizes->batch * sizes->rows < many || sizes->rows < LONG_WALK ||
        p->attention->extents[ATTENTION_KEY]->max < LONG_WALK)
        return (struct schedule){0};
    for (int i = 0; i < MOST_INSTRUCTIONS && instructions[i]; i++) {
        const struct mma *mma = instructions[i];
        const int keys = sizes->features > mma->m ? WISHED_KEYS / 2 : WISHED_KEYS;
        const struct schedule s = {"attention", mma->lanes, mma->m,     keys,
                                   mma->m,      keys,       .slices = 1};
        if (mma->main_loop && fits(p, &s))
            return s;
    }
    return (struct schedule){0};
}

/* So many subgroups divide the rows, and as many as fit of the others divide the keys. */
static struct schedule choose_keys(const struct problem *p, const struct mma *mma, int down,
                                   int slices)
{
    struct schedule s = {"attention", mma->lanes, mma->m, .tile_m = down * mma->m};
    for (s.slices = slices; s.slices > 0; s.slices /= 2) {
        for (s.item_n = WISHED_KEYS / larger(s.slices, 2); s.item_n > 0; s.item_n /= 2) {
            s.tile_n = s.item_n * s.slices;
            if (fits(p, &s))
                return s;
        }
    }
    return (struct schedule){0};
}

/* A group's subgroups divide the rows, if there are enough to fill the device, and else the keys.
 */
static struct schedule choose(const struct problem *p)
{
    const struct target *target = p->gen.target;
    const struct attention_sizes *sizes = p->view;
    struct schedule s = choose_whole_tiles(p);
    struct mma mma;
    if (s.width > 0 || !find_chained(target, 0, &mma))
        return s;
    const int subgroups = larger(MOST_SLICES, FEWEST_ITEMS / mma.lanes);
    const double row_blocks = ceil(sizes->rows / mma.m);
    const double schedulers = target->gpu->units.count * floor(target->gpu->lanes / mma.lanes);
    int down = subgroups / MOST_SLICES;
    while (down < subgroups && down < row_blocks &&
           sizes->batch * row_blocks * subgroups > 1.5 * schedulers * down)
        down *= 2;
    s = choose_keys(p, &mma, down, subgroups / down);
    /* A smaller group has more to prefetch in each work-item, and a larger one more queries. */
    for (down = subgroups; s.width == 0 && !mma.copy && down > 0; down /= 2)
        s = choose_keys(p, &mma, down, 1);
    return s;
}

/* Starts to fill the stage's tile, from line `first` on. */
static void fill(const struct matrix *t, struct stage stage, expr first)
{
    expr origin[MAX_AXES] = {t->w.batch};
    origin[stage.lines.variable] = first;
    if (stage.registers)
        prefetch(&stage, origin);
    else
        fill_tile(&stage, origin, t->subgroup.mma->copy);
}

/* The stage is the one that was last filled. */
static void await_tiles(const struct matrix *t, const struct stage *stage)
{
    const struct async_copy *copy = t->subgroup.mma->copy;
    if (stage->registers)
        put_prefetched(stage);
    if (copy) {
        kernel_line(t->w.k, "%s();", copy->commit);
        kernel_line(t->w.k, "%s(0);", copy->await);
    }
    if (t->subgroup.mma->main_loop)
        kernel_line(t->w.k, "%s();", t->subgroup.mma->main_loop->publish);
    kernel_barrier(t->w.k);
}

/* Adds the product of `a` and all rows of `b`, from `first` on, to an array of fragments. */
static void multiply(const struct matrix *t, const char *sums, struct fragment a,
                     struct fragments b, struct place first)
{
    struct graph *g = t->w.g;
    const struct mma *mma = t->subgroup.mma;
    const int at_once = count_parts(mma) > 1 ? mma->k : loaded_rows(mma, &mma->b);
    expr block = kernel_unrolled_loop(t->w.k, "block", b.rows / at_once);
    b.rows = at_once;
    load_fragments(&t->subgroup, &b, index_combine(g, block, at_once, first.row), first.column);
    const int count = at_once / mma->n;
    for (int i = 0; i < count * count_parts(mma); i++) {
        expr own = expr_index(g, i % count);
        emit_mma(&t->subgroup, (struct fragment){sums, index_combine(g, block, count, own)}, a,
                 (struct fragment){b.array, own}, i / count);
    }
}

/* How many a lane holds of its subgroup's scores or sums, in so many columns. */
static int own_share(const struct matrix *t, int columns)
{
    return columns / t->subgroup.mma->n * t->rows * t->columns;
}

static void multiply_queries_by_keys(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct mma *mma = t->subgroup.mma;
    const int outside = kernel_depth(k);
    const struct fragments keys = t->keys.fragments;
    kernel_line(k, "float scores[%d] = {0};", own_share(t, keys.rows));
    if (mma->main_loop) {
        mma->main_loop->multiply(
            &(struct whole_product){"scores", keys.rows, t->keys.stage.columns.size, NULL,
                                    &t->queries.stage, t->subgroup_row, .b = &t->keys.stage});
        return;
    }
    expr depth = expr_scale(
        g, kernel_unrolled_loop(k, "depth", t->keys.stage.columns.size / mma->k), mma->k);
    load_fragments(&t->subgroup, &t->queries.fragments, t->subgroup_row, depth);
    multiply(t, "scores", (struct fragment){"queries", expr_index(g, 0)}, keys,
             (struct place){expr_scale(g, t->slice, keys.rows), depth});
    kernel_close_to(k, outside);
}

static void multiply_weights_by_values(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct mma *mma = t->subgroup.mma;
    const int outside = kernel_depth(k);
    const int keys = t->w.s->item_n;
    const struct fragments values = t->values.fragments;
    if (mma->main_loop) {
        mma->main_loop->multiply(&(struct whole_product){
            "sums", values.rows, keys, "weights", .b = &t->values.stage, .b_is_transposed = true});
        return;
    }
    expr step = kernel_unrolled_loop(k, "step", keys / mma->k);
    expr key = index_combine(g, t->slice, keys, expr_scale(g, step, mma->k));
    multiply(t, "sums", (struct fragment){"weights", step}, values,
             (struct place){expr_index(g, 0), key});
    kernel_close_to(k, outside);
}

/* Opens a loop over the fragments of scores or sums that cover so many columns. */
static expr open_fragments(const struct matrix *t, int columns)
{
    return kernel_unrolled_loop(t->w.k, "fragment", columns / t->subgroup.mma->n);
}

/* The C lvalue of the lane's `i`th value in a fragment. Those run along its columns first. */
static const char *own_value(const struct matrix *t, const char *array, expr fragment, int i)
{
    expr index = index_combine(t->w.g, fragment, t->rows * t->columns, expr_index(t->w.g, i));
    return kernel_format(t->w.k, "%s[%s]", array, emit_scalar(t->w.k, index));
}

/* The lane's row `r`, within the group's. */
static expr own_row(const struct matrix *t, int r)
{
    struct graph *g = t->w.g;
    const struct subgroup *s = &t->subgroup;
    return expr_add(
        g, t->subgroup_row,
        locate_value(g, &s->mma->sums, s->lane, expr_index(g, (int64_t)r * t->columns)).row);
}

/* The first of the lane's keys or features in a fragment, if B's tile has those in such runs. */
static expr own_column(const struct matrix *t, expr fragment, int run)
{
    struct graph *g = t->w.g;
    const struct subgroup *s = &t->subgroup;
    expr column = locate_value(g, &s->mma->sums, s->lane, expr_index(g, 0)).column;
    return column_in_runs(g, s->mma, run, index_combine(g, fragment, s->mma->n, column));
}

static void finish_scores(const struct matrix *t, expr first_key)
{
    const struct attention_writer *w = &t->w;
    struct graph *g = w->g;
    const int depth = kernel_depth(w->k);
    expr rows[MOST_OWN];
    for (int r = 0; r < t->rows; r++) {
        rows[r] = kernel_clamp(w->k, "row", expr_add(g, t->group_row, own_row(t, r)),
                               w->a->extents[ATTENTION_ROW]);
        softmax_begin_tile(&t->softmax[r]);
    }
    expr fragment = open_fragments(t, w->s->item_n);
    expr own = own_column(t, fragment, chained_run(t->subgroup.mma));
    expr first = expr_add(g, first_key, index_combine(g, t->slice, w->s->item_n, own));
    for (int c = 0; c < t->columns; c++) {
        expr wanted = expr_offset(g, first, c);
        expr key = kernel_clamp(w->k, "key", wanted, w->a->extents[ATTENTION_KEY]);
        for (int r = 0; r < t->rows; r++)
            emit_score(w, &t->softmax[r], rows[r], wanted, key,
                       own_value(t, "scores", fragment, r * t->columns + c));
    }
    kernel_close_to(w->k, depth);
}

/* The lanes that share a row agree on its largest score, or else on its total. */
static void reduce_across_lanes(const struct matrix *t, enum expr_op op)
{
    const struct mma *mma = t->subgroup.mma;
    for (const struct digit *d = mma->sums.column; d < mma->sums.column + MOST_DIGITS; d++) {
        for (int bit = 1; d->is_of_lane && bit < d->count; bit *= 2) {
            for (const struct softmax *row = t->softmax; row < t->softmax + t->rows; row++) {
                kernel_line(t->w.k, "%s(other, %s, %d);", mma->exchange,
                            op == OP_MAX ? row->top : row->total, bit * d->stride);
                if (op == OP_MAX)
                    softmax_observe(row, "other");
                else
                    kernel_line(t->w.k, "%s += other;", row->total);
            }
        }
    }
}

/* Where a lane holds whole rows, a branch keeps Intel's compiler from holding their sums twice. */
static void rescale_sums(const struct matrix *t, int r)
{
    const int depth = kernel_depth(t->w.k);
    const char *fade = softmax_rescale(&t->softmax[r]);
    if (t->columns == t->subgroup.mma->n)
        kernel_open(t->w.k, "if (%s != 1)", fade);
    expr fragment = open_fragments(t, t->values.stage.columns.size);
    for (int c = 0; c < t->columns; c++)
        kernel_line(t->w.k, "%s *= %s;", own_value(t, "sums", fragment, r * t->columns + c), fade);
    kernel_close_to(t->w.k, depth);
}

static const char *weights_word(const struct matrix *t, expr fragment, int words, int i)
{
    expr word = index_combine(t->w.g, fragment, words, expr_index(t->w.g, i));
    return kernel_format(t->w.k, "weights[%s]", emit_scalar(t->w.k, word));
}

/* Sets the `i`th of the lane's words in a fragment. Where two lanes need the same operand, each has
 * computed half of it. */
static void put_weights(const struct matrix *t, expr fragment, int i, const char *word)
{
    struct kernel *k = t->w.k;
    const struct mma *mma = t->subgroup.mma;
    const int words = t->rows * t->columns / 2;
    const int twin = twin_lane(mma);
    if (!twin) {
        kernel_line(k, "%s = %s;", weights_word(t, fragment, words, i), word);
        return;
    }
    const char *is_second = emit_scalar(k, index_digit(t->w.g, t->subgroup.lane, twin, 2));
    kernel_line(k, "const uint own_%d = %s;", i, word);
    kernel_line(k, "%s(other, as_float(own_%d), %d);", mma->exchange, i, twin);
    kernel_line(k, "%s = %s ? as_uint(other) : own_%d;", weights_word(t, fragment, 2 * words, i),
                is_second, i);
    kernel_line(k, "%s = %s ? own_%d : as_uint(other);",
                weights_word(t, fragment, 2 * words, words + i), is_second, i);
}

/* Each fragment is packed as soon as it is weighed. With a second loop for that, NVIDIA's compiler
 * moves the next barrier ahead of the exponentials, and the kernel is slower. */
static void weigh_scores(const struct matrix *t)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    const int count = t->rows * t->columns;
    for (int r = 0; r < t->rows; r++)
        rescale_sums(t, r);
    kernel_line(k, "uint weights[%d];",
                own_share(t, t->w.s->item_n) / (twin_lane(t->subgroup.mma) ? 1 : 2));
    expr fragment = open_fragments(t, t->w.s->item_n);
    const char *scores[MOST_OWN];
    for (int i = 0; i < count; i++)
        scores[i] = own_value(t, "scores", fragment, i);
    for (int i = 0; i < count; i += t->columns)
        softmax_weigh(&t->softmax[i / t->columns], &scores[i], t->columns);
    for (int i = 0; i + 1 < count; i += 2)
        put_weights(t, fragment, i / 2, pack_pair(&t->subgroup, scores[i], scores[i + 1]));
    kernel_close_to(k, depth);
}

static void walk_keys(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    expr tiles = t->w.tile_count;
    expr zero = expr_index(g, 0);
    kernel_guard(k, "tile", zero, tiles);
    fill(t, t->queries.stage, t->group_row);
    fill(t, t->keys.stage, first_key_in(&t->w, zero));
    kernel_close_to(k, 0);
    expr tile = kernel_loop(k, "tile", tiles);
    const int depth = kernel_depth(k);
    expr first_key = first_key_in(&t->w, tile);
    await_tiles(t, &t->keys.stage);
    fill(t, t->values.stage, first_key);
    multiply_queries_by_keys(t);
    finish_scores(t, first_key);
    reduce_across_lanes(t, OP_MAX);
    weigh_scores(t);
    await_tiles(t, &t->values.stage);
    if (tiles->max > 1) {
        fill(t, t->keys.stage,
             first_key_in(&t->w, kernel_guard(k, "tile", expr_offset(g, tile, 1), tiles)));
        kernel_close_to(k, depth);
    }
    multiply_weights_by_values(t);
    kernel_close_to(k, 0);
    reduce_across_lanes(t, OP_ADD);
}

/* The slices' results in `tiles`, as vectors of `width` floats, from float number `start` on. */
static struct partials partials_from(const struct matrix *t, int start, int width, enum expr_op op,
                                     int stride)
{
    struct kernel *k = t->w.k;
    const char *array =
        kernel_format(k, "((local %s *)tiles + %d)",
                      kernel_type(k, TYPE_F32, kernel_lane(k, width)), start / width);
    return (struct partials){k, t->w.g, array, TYPE_F32, width, op, t->w.s->slices, 1, stride, 0};
}

/* A lane's sums in a fragment make so many vectors, row after row. */
static int count_vectors(const struct matrix *t)
{
    return t->rows * t->columns / t->width;
}

/* The `i`th of those, in C. */
static const char *own_sums(const struct matrix *t, expr fragment, int i)
{
    struct kernel *k = t->w.k;
    const char *list = own_value(t, "sums", fragment, i * t->width);
    for (int c = 1; c < t->width; c++)
        list = kernel_format(k, "%s, %s", list, own_value(t, "sums", fragment, i * t->width + c));
    return kernel_format(k, "(%s)(%s)", kernel_type(k, TYPE_F32, kernel_lane(k, t->width)), list);
}

/* Where it lies among the slices' results. The first slice keeps its own, so it has no room. */
static expr place_of_sums(const struct matrix *t, const struct partials *sums, expr fragment, int i)
{
    struct graph *g = t->w.g;
    const int items = slice_size(t->w.s);
    expr vector = index_combine(g, fragment, count_vectors(t), expr_index(g, i));
    return expr_offset(g, index_combine(g, vector, items, index_digit(g, t->w.item, 1, items)),
                       -sums->stride);
}

/* The slices agree on each row's largest score, scale their results to it, and hand those to the
 * first slice, for which a block is left open. The scores are exchanged where the queries were,
 * which no subgroup still reads. */
static void merge_softmaxes(const struct matrix *t, const struct partials *sums)
{
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const struct partials largest = partials_from(t, 0, 1, OP_MAX, s->tile_m);
    const struct partials totals = partials_from(t, s->slices * s->tile_m, 1, OP_ADD, s->tile_m);
    for (int r = 0; r < t->rows; r++)
        kernel_line(k, "%s = %s;", partial_result(&largest, own_row(t, r), t->slice),
                    t->softmax[r].largest);
    kernel_barrier(k);
    kernel_open(k, "%s", ""); /* the only tile of keys may have declared `top` outside any loop */
    for (int r = 0; r < t->rows; r++) {
        softmax_begin_tile(&t->softmax[r]);
        merge_slices(&largest, own_row(t, r), t->softmax[r].top);
        rescale_sums(t, r);
        kernel_line(k, "%s = %s;", partial_result(&totals, own_row(t, r), t->slice),
                    t->softmax[r].total);
    }
    kernel_open(k, "if (%s > 0)", emit_scalar(k, t->slice));
    expr fragment = open_fragments(t, t->values.stage.columns.size);
    for (int i = 0; i < count_vectors(t); i++)
        kernel_line(k, "%s = %s;",
                    partial_result(sums, place_of_sums(t, sums, fragment, i), t->slice),
                    own_sums(t, fragment, i));
    kernel_close_to(k, 0);
    kernel_barrier(k);
    kernel_open(k, "if (%s == 0)", emit_scalar(k, t->slice));
    for (int r = 0; r < t->rows; r++)
        merge_other_slices(&totals, own_row(t, r), t->softmax[r].total);
}

static void finish_row(const struct matrix *t, const struct partials *sums, int r)
{
    const struct attention_writer *w = &t->w;
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    expr number = expr_add(w->g, t->group_row, own_row(t, r));
    const struct finished_row row = {kernel_guard(k, "row", number, w->a->extents[ATTENTION_ROW]),
                                     t->softmax[r].largest, t->softmax[r].total};
    const char *scale = emit_scale(w, &t->softmax[r], row.number);
    expr fragment = open_fragments(t, t->values.stage.columns.size);
    const int vectors = t->columns / t->width;
    for (int i = 0; i < vectors; i++) {
        const char *results = i > 0 ? kernel_format(k, "results_%d", i) : "results";
        kernel_line(k, "%s %s = %s;", kernel_type(k, TYPE_F32, kernel_lane(k, t->width)), results,
                    own_sums(t, fragment, r * vectors + i));
        merge_other_slices(sums, place_of_sums(t, sums, fragment, r * vectors + i), results);
        kernel_line(k, "%s *= %s;", results, scale);
        expr run = index_quotient(w->g, own_column(t, fragment, t->columns), t->width);
        emit_results(w, &row, expr_offset(w->g, run, i), results, t->width);
    }
    kernel_close_to(k, depth);
}

/* Its tile follows that of the factor before, if there is one. */
static void stage_factor(const struct matrix *t, struct factor *f, enum attention_axis lines,
                         enum attention_axis columns, const struct factor *before)
{
    const struct attention_writer *w = &t->w;
    const struct mma *mma = t->subgroup.mma;
    const bool is_query = lines == ATTENTION_ROW;
    const bool is_value = columns == ATTENTION_FEATURE;
    const int length = padded(mma, (int)w->a->extents[columns]->min);
    f->stage = stage_for(w, lines, columns,
                         swizzled_tile(TYPE_F16, is_query ? w->s->tile_m : w->s->tile_n,
                                       length / chunk_elements(TYPE_F16)));
    f->fragments.layout = is_query ? &mma->a : &mma->b;
    f->fragments.rows = is_query ? mma->m : is_value ? length : w->s->item_n;
    f->fragments.tile = &f->stage.tile;
    stage_fragments(&f->stage, mma, &f->fragments, is_value,
                    is_query   ? 0
                    : is_value ? t->columns
                               : chained_run(mma));
    f->stage.tile.start =
        before ? expr_offset(w->g, before->stage.tile.start, tile_chunks(&before->stage.tile))
               : expr_index(w->g, 0);
    f->stage.overflow =
        operand_overflow(w->g, is_value ? w->a->mixture : w->a->products, f->stage.element);
    if (!mma->copy && !is_query)
        declare_prefetched(&f->stage, is_value ? "next_values" : "next_keys");
}

static void place_work_item(struct matrix *t, const struct mma *mma)
{
    struct graph *g = t->w.g;
    const struct schedule *s = t->w.s;
    t->group_row = place_attention_group(&t->w, slice_size(s) * s->slices);
    t->subgroup =
        (struct subgroup){t->w.k, g, mma, .lane = index_digit(g, t->w.item, 1, mma->lanes)};
    t->subgroup_row =
        expr_scale(g, index_digit(g, t->w.item, mma->lanes, s->tile_m / mma->m), mma->m);
    t->slice = index_digit(g, t->w.item, slice_size(s), s->slices);
    t->columns = values_along(mma->sums.column);
    t->rows = values_along(mma->sums.row);
    t->width = s->slices > 1 ? smaller(t->columns, chunk_elements(TYPE_F32)) : t->columns;
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct matrix t = {.w = begin_attention(p, s, "matrix_attention"),
                       .queries.fragments.array = "queries",
                       .keys.fragments.array = "keys",
                       .values.fragments.array = "values"};
    struct kernel *k = t.w.k;
    struct mma mma;
    const bool is_found = find_chained(t.w.target, s->width, &mma);
    ensure(p->gen.g->arena, is_found);
    place_work_item(&t, &mma);
    declare_tiles(k, &mma, local_bytes(&mma, p->view, s));
    stage_factor(&t, &t.queries, ATTENTION_ROW, ATTENTION_DEPTH, NULL);
    stage_factor(&t, &t.keys, ATTENTION_KEY, ATTENTION_DEPTH, &t.queries);
    stage_factor(&t, &t.values, ATTENTION_KEY, ATTENTION_FEATURE, &t.keys);
    const int features = t.values.stage.columns.size;
    kernel_line(k, "float sums[%d] = {0}, largest[%d], totals[%d], other;", own_share(&t, features),
                t.rows, t.rows);
    for (int r = 0; r < t.rows; r++) {
        t.softmax[r] = softmax_for(&t.w, "", r, 1);
        t.softmax[r].is_rough = true;
        softmax_start(&t.softmax[r]);
    }
    walk_keys(&t);
    const struct partials sums = partials_from(&t, 2 * s->slices * s->tile_m, t.width, OP_ADD,
                                               s->tile_m * features / t.width);
    if (s->slices > 1)
        merge_softmaxes(&t, &sums);
    for (int r = 0; r < t.rows; r++)
        finish_row(&t, &sums, r);
    add_launch(p, k, out);
}

const struct kernel_template matrix_attention_template = {
    LIKE_ANY_ATTENTION, .match = match, .fits = fits, .choose = choose, .write = write};
