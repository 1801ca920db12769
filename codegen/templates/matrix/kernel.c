#include "codegen/templates/matrix/matrix.h"

#include "base/integers.h"
#include "codegen/tile/words.h"

#include <math.h>

enum {
    LONGEST_RUN = 16,
    ADDRESS_REGISTERS = 24,
    MOST_HOT_BYTES = 8192,
    LEAST_HOT_READERS = 256
};

/* In each row of an instruction's sums, a lane has `adjacent` columns, and `across` lanes lie side
 * by side. B's tile holds the columns in such an order that a lane's sums from several instructions
 * make a `run` of neighbours in the output, which the epilogue takes as one vector. */
struct matrix {
    struct gemm gemm;
    struct team team;
    const struct mma *mma;
    struct fragments a;
    struct fragments b;
    int adjacent;
    int across;
    int run;
};

static int slice_size(const struct schedule *s)
{
    return s->tile_m / s->item_m * (s->tile_n / s->item_n) * s->width;
}

int matrix_group_size(const struct schedule *s)
{
    return slice_size(s) * s->slices;
}

int matrix_local_bytes(const struct mma *mma, const struct schedule *s, double steps)
{
    return gemm_local_bytes(s, mma->operand, (int)fmax(1, fmin(steps, mma->copy ? s->stages : 2)));
}

int matrix_steps_ahead(const struct mma *mma, const struct schedule *s)
{
    if (mma->main_loop)
        return mma->main_loop->steps_ahead(s);
    return mma->copy ? s->stages - 1 : 1;
}

/* Its sums, its share of the next step, its team's fragments of B, and two of A. */
int held_registers(const struct mma *mma, const struct schedule *s, double steps)
{
    if (mma->copy)
        return 0;
    const int at_once = matrix_group_size(s) * chunk_elements(mma->operand);
    const int64_t chunks =
        divide_up(s->tile_m * s->tile_k, at_once) + divide_up(s->tile_n * s->tile_k, at_once);
    const int fragments =
        s->item_n / mma->n * fragment_words(mma, &mma->b) + 2 * fragment_words(mma, &mma->a);
    return count_sums(s) + (steps > 1 ? (int)chunks * CHUNK_BYTES / WORD_BYTES : 0) +
           fragments * joined_depth(mma) / mma->k + ADDRESS_REGISTERS;
}

/* A small weight lies in a few slices of the device's cache, where many groups would queue. */
static bool is_hot(const struct matrix *t, const struct operand *operand)
{
    struct graph *g = t->gemm.g;
    const expr *extents = t->gemm.c->extents;
    expr size = expr_mul(g, extents[AXIS_BATCH], expr_mul(g, extents[AXIS_N], extents[AXIS_K]));
    return operand->own == AXIS_N && operand->packs_at_load &&
           typical_size(g, size) <= MOST_HOT_BYTES / (int64_t)dtype_size(t->mma->operand) &&
           typical_size(g, extents[AXIS_M]) / t->gemm.s->tile_m >= LEAST_HOT_READERS;
}

/* Which work-item fetches which vector, where the tile does not decide that alone. */
static void share_fetches(const struct matrix *t, const struct operand *operand, struct staging how,
                          struct stage *stage)
{
    const int width = chunk_elements(t->mma->operand);
    if (stages_words(stage)) {
        /* Neighbouring work-items fill one panel's rows, so that they write to different banks. */
        const int panel = stage->transposes ? width : stage->tile.pitch * width;
        stage->run = larger(1, panel / stage->width);
        stage->band = CHUNKS_ACROSS_BANKS / stage->run;
        return;
    }
    /* In a small window, one line's elements lie further apart than neighbouring lines' do. Then
     * neighbouring work-items go down the tile. */
    const bool has_short_runs = how.width < width && t->gemm.c->k_run->max < width;
    if (!how.is_transposed && (operand->runs_along_own || has_short_runs)) {
        stage->run = 1;
        stage->band = t->gemm.group_size * width / stage->columns.size;
    }
}

/* `run` is as for stage_fragments(). */
static struct stage make_stage(const struct matrix *t, const struct operand *operand,
                               struct fragments *f, int run)
{
    const struct gemm *gemm = &t->gemm;
    const struct staging how = matrix_staging(gemm->g, gemm->c, operand);
    struct stage stage = stage_operand(gemm, operand, how.is_transposed ? operand->own : AXIS_K,
                                       chunk_elements(t->mma->operand));
    stage.tile.type = staged_type(gemm->c, operand);
    stage_fragments(&stage, t->mma, f, how.is_transposed, run);
    stage.is_hot = is_hot(t, operand);
    stage.overflow = operand_overflow(gemm->g, gemm->c->node, operand->element);
    stage.halves = t->mma->halves;
    stage_as_words(&stage, operand_words(gemm->g, gemm->c, operand));
    share_fetches(t, operand, how, &stage);
    return stage;
}

/* The longest that divides the columns, and that is stored in one access. With slices, it must
 * also leave each of them a share. */
static int choose_run(const struct matrix *t)
{
    const struct contraction *c = t->gemm.c;
    const struct schedule *s = t->gemm.s;
    const enum dtype stored = s->slices > 1 ? TYPE_F32 : c->stores.items[0].target->type;
    const bool is_across_k = matrix_staging(t->gemm.g, c, &c->b).is_transposed;
    int run = is_transposed_on_load(t->mma, is_across_k) ? t->adjacent : LONGEST_RUN;
    while (run > t->adjacent &&
           (s->item_n % (t->across * run) != 0 || run > chunk_elements(stored) ||
            count_sums(s) < run * s->slices || !stores_whole_vectors(t->gemm.g, c, run)))
        run /= 2;
    return run;
}

static struct team place_team(struct gemm *gemm, const struct mma *mma)
{
    struct graph *g = gemm->g;
    const struct schedule *s = gemm->s;
    const int across = s->tile_n / s->item_n;
    expr down = index_digit(g, gemm->item, s->width * across, s->tile_m / s->item_m);
    const char *signs = NULL;
    if (dtype_is_byte(mma->operand))
        signs = kernel_format(gemm->k, ", %s, %s", dtype_name(gemm->c->a.bytes),
                              dtype_name(gemm->c->b.bytes));
    return (struct team){{gemm->k, g, mma, index_digit(g, gemm->item, 1, s->width), signs},
                         gemm,
                         .first_row = expr_scale(g, down, s->item_m),
                         .first_column =
                             expr_scale(g, index_digit(g, gemm->item, s->width, across), s->item_n),
                         .slice = index_digit(g, gemm->item, slice_size(s), s->slices)};
}

/* Without asynchronous copies registers are scarce, so A's fragments are loaded as they are used.
 */
static void multiply(const struct matrix *t)
{
    struct graph *g = t->gemm.g;
    struct kernel *k = t->gemm.k;
    const struct mma *mma = t->mma;
    const struct subgroup *subgroup = &t->team.subgroup;
    struct fragments a = t->a;
    expr depth = open_depths(&t->team);
    if (mma->copy)
        load_fragments(subgroup, &a, t->team.first_row, depth);
    load_fragments(subgroup, &t->b, t->team.first_column, depth);
    expr block = expr_index(g, 0);
    if (!mma->copy) {
        a.rows = loaded_rows(mma, &mma->a);
        block = kernel_unrolled_loop(k, "block", t->a.rows / a.rows);
        load_fragments(subgroup, &a, index_combine(g, block, a.rows, t->team.first_row), depth);
    }
    const int outside = kernel_depth(k);
    for (int part = 0; part < count_parts(mma); part++) {
        expr i = kernel_unrolled_loop(k, "i", a.rows / mma->m);
        expr j = kernel_unrolled_loop(k, "j", t->b.rows / mma->n);
        expr row = index_combine(g, block, a.rows / mma->m, i);
        emit_mma(subgroup, (struct fragment){"sums", index_combine(g, row, t->b.rows / mma->n, j)},
                 (struct fragment){"a", i}, (struct fragment){"b", j}, part);
        kernel_close_to(k, outside);
    }
}

static void write_main_loop(struct matrix *t)
{
    struct gemm *gemm = &t->gemm;
    if (t->mma->copy) {
        const int ahead = matrix_steps_ahead(t->mma, gemm->s);
        expr step = open_copying_loop(gemm, t->mma->copy, ahead);
        prefetch_weights(gemm, step);
        kernel_barrier(gemm->k);
        fetch_ahead(gemm, t->mma->copy, step, ahead);
        multiply(t);
    } else {
        expr step = open_overlapping_loop(gemm);
        const int depth = kernel_depth(gemm->k);
        multiply(t);
        kernel_close_to(gemm->k, depth);
        put_next_step(gemm, step);
    }
    kernel_close_to(gemm->k, 0);
}

/* A work-item's sums make rows of runs. */
static int rows_in_fragment(const struct matrix *t)
{
    return count_values(&t->mma->sums) / t->adjacent;
}

static int runs_in_row(const struct matrix *t)
{
    return t->gemm.s->item_n / (t->across * t->run);
}

static expr open_rows(const struct matrix *t)
{
    return kernel_unrolled_loop(t->gemm.k, "row",
                                t->gemm.s->item_m / t->mma->m * rows_in_fragment(t));
}

/* Opens a loop over one of the work-item's rows. Returns the run, whose sums are in `total`. */
static expr open_runs(const struct matrix *t, expr row)
{
    struct graph *g = t->gemm.g;
    struct kernel *k = t->gemm.k;
    const struct schedule *s = t->gemm.s;
    const int rows = rows_in_fragment(t);
    const int values = count_values(&t->mma->sums);
    expr run = kernel_unrolled_loop(k, "run", runs_in_row(t));
    expr fragment = index_combine(g, index_quotient(g, row, rows), s->item_n / t->mma->n,
                                  expr_scale(g, run, t->run / t->adjacent));
    const char *first =
        emit_scalar(k, index_combine(g, fragment, values,
                                     expr_scale(g, index_digit(g, row, 1, rows), t->adjacent)));
    struct writer sums = {.arena = g->arena};
    for (int i = 0; i < t->run; i++)
        writer_printf(&sums, "%ssums[%s + %d]", i > 0 ? ", " : "", first,
                      i / t->adjacent * values + i % t->adjacent);
    const char *type = kernel_type(k, t->gemm.c->sum_type, kernel_lane(k, t->run));
    kernel_line(k, "const %s total = (%s)(%s);", type, type, writer_text(&sums));
    return run;
}

/* Where the first sum of one of the work-item's rows lies in its fragment. */
static struct place place_of_row(const struct matrix *t, expr row)
{
    struct graph *g = t->gemm.g;
    expr value = expr_scale(g, index_digit(g, row, 1, rows_in_fragment(t)), t->adjacent);
    return locate_value(g, &t->mma->sums, t->team.subgroup.lane, value);
}

static expr guard_own_row(const struct matrix *t, expr row)
{
    struct graph *g = t->gemm.g;
    expr fragment = index_quotient(g, row, rows_in_fragment(t));
    expr in_team = index_combine(g, fragment, t->mma->m, place_of_row(t, row).row);
    return guard_row(&t->gemm, expr_add(g, t->team.first_row, in_team));
}

static void finish_total(const struct matrix *t, expr m, expr row, expr run)
{
    struct graph *g = t->gemm.g;
    expr column = column_in_runs(g, t->mma, t->adjacent, place_of_row(t, row).column);
    run = index_combine(g, run, t->across, index_quotient(g, column, t->adjacent));
    finish_run(&t->gemm, m, expr_add(g, index_quotient(g, t->team.first_column, t->run), run),
               t->run, "total");
}

/* One guard for a whole row lets the loads of all its runs be under way together. */
static void finish_rows(const struct matrix *t)
{
    expr row = open_rows(t);
    expr m = guard_own_row(t, row);
    finish_total(t, m, row, open_runs(t, row));
}

/* Corresponding work-items of all slices have the same runs, and each finishes a share of those. */
static void finish_slices(const struct matrix *t)
{
    struct graph *g = t->gemm.g;
    const int items = slice_size(t->gemm.s);
    kernel_barrier(t->gemm.k);
    expr row = open_rows(t);
    expr own = index_combine(g, row, runs_in_row(t), open_runs(t, row));
    expr run = index_combine(g, own, items, index_digit(g, t->gemm.item, 1, items));
    own = index_quotient(g, merge_runs(&t->gemm, t->team.slice, run, t->run, "total"), items);
    row = index_quotient(g, own, runs_in_row(t));
    finish_total(t, guard_own_row(t, row), row, index_digit(g, own, 1, runs_in_row(t)));
}

void write_matrix(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct contraction *c = p->contraction;
    const struct mma joined = join_instructions(matrix_instruction(p, s));
    const struct mma *mma = &joined;
    struct kernel *k = begin_launch(p, "matrix");
    struct matrix t = {begin_gemm(k, p->gen.g, c, s, matrix_group_size(s)), .mma = mma,
                       .adjacent = values_along(mma->sums.column)};
    t.across = mma->n / t.adjacent;
    t.team = place_team(&t.gemm, mma);
    t.run = choose_run(&t);
    t.a = (struct fragments){"a", &mma->a, s->item_m, .tile = &t.gemm.a.tile};
    t.b = (struct fragments){"b", &mma->b, s->item_n, .tile = &t.gemm.b.tile};
    t.gemm.a = make_stage(&t, &c->a, &t.a, 0);
    t.gemm.b = make_stage(&t, &c->b, &t.b, t.run);
    declare_tiles(k, mma, matrix_local_bytes(mma, s, (double)t.gemm.steps->max));
    kernel_line(k, "%s sums[%d];", kernel_type(k, c->sum_type, kernel_lane(k, 1)), count_sums(s));
    kernel_line(k, "sums[%s] = 0;", emit_scalar(k, kernel_unrolled_loop(k, "i", count_sums(s))));
    kernel_close_to(k, 0);
    if (mma->main_loop)
        mma->main_loop->write(&t.team);
    else
        write_main_loop(&t);
    (s->slices > 1 ? finish_slices : finish_rows)(&t);
    add_launch(p, k, out);
}
