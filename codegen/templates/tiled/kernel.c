/* The GEMM for any GPU. A work-group stages both operands in local memory as [k][m] and [k][n], and
 * each work-item keeps item_m x item_n sums in registers. Where the output is too small to fill the
 * device, `slices` sets of work-items each take a part of every step along k (split-K).
 *
 * In an integer product, a word of four bytes along k takes the place of each float, and their dot
 * product that of a multiplication. So does a word of two halves, on a GPU with that product. */
#include "codegen/templates/tiled/tiled.h"

#include "base/integers.h"
#include "codegen/tile/words.h"
#include "codegen/units/dot.h"
#include "codegen/units/unit.h"

enum {
    FETCHED_DEPTH = 16 /* words along k that neighbouring work-items fetch together */
};

struct tiled {
    struct gemm gemm;
    int in_word;
    int down; /* how many work-items divide the tile's rows, and its columns */
    int across;
    expr y; /* this work-item's first quad of rows, and of columns */
    expr x;
    expr slice;
};

int tiled_group_size(const struct schedule *s)
{
    return s->tile_m / s->item_m * (s->tile_n / s->item_n) * s->slices;
}

struct schedule tiled_in_words(const struct problem *p, const struct schedule *s)
{
    struct schedule words = *s;
    words.tile_k /= elements_in_word(p);
    return words;
}

static enum flat_axis staging_axis(const struct contraction *c, const struct operand *operand)
{
    return operand->runs_along_own && c->sum_type == TYPE_F32 ? operand->own : AXIS_K;
}

int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand,
                  int in_word)
{
    const enum flat_axis axis = staging_axis(c, operand);
    return loads_vectors_along(g, c, operand, axis, axis == AXIS_K ? QUAD * in_word : QUAD) ? QUAD
                                                                                            : 1;
}

/* `readers` work-items divide the operand's own axis when they multiply. What lies past its end
 * only reaches sums that are never stored. */
static struct stage make_stage(const struct tiled *t, const struct operand *operand, int readers)
{
    const struct gemm *gemm = &t->gemm;
    const struct contraction *c = gemm->c;
    const int depth = gemm->s->tile_k / t->in_word;
    const int words = staging_width(gemm->g, c, operand, t->in_word);
    const enum flat_axis axis = staging_axis(c, operand);
    struct stage stage =
        stage_operand(gemm, operand, axis, axis == AXIS_K ? words * t->in_word : words);
    struct staged_axis *own = is_staged_across_k(&stage) ? &stage.columns : &stage.lines;
    own->is_clamped = true;
    stage.tile = (struct shared_tile){t->in_word > 1 ? TYPE_I32 : TYPE_F32, .rows = depth,
                                      .row_chunks = own->size / QUAD, .pitch = own->size / QUAD};
    stage.transposes = !is_staged_across_k(&stage);
    stage.overflow = operand_overflow(gemm->g, c->node, operand->element);
    if (!stage.transposes)
        stage.lines.size = depth;
    stage_as_words(&stage, operand_words(gemm->g, c, operand));
    if (!stage.transposes)
        return stage;

    /* Vectors along k are written down the tile's columns, so each needs a swizzle of its own. */
    const int fetched = smaller(depth, FETCHED_DEPTH) * t->in_word;
    stage.run = operand->runs_along_own ? 1 : larger(1, fetched / stage.width);
    stage.band = own->size;
    stage.tile.swizzle.span = smaller(readers, CHUNKS_ACROSS_BANKS);
    stage.tile.swizzle.patterns =
        smaller(smaller(depth, FETCHED_DEPTH) / QUAD, stage.tile.swizzle.span);
    stage.tile.swizzle.period = QUAD;
    return stage;
}

static const char *quad_type(const struct stage *stage)
{
    return kernel_type(stage->k, stage->tile.type, kernel_lane(stage->k, QUAD));
}

static void read_quads(const struct stage *stage, char name, expr k, expr first, int readers)
{
    struct graph *g = stage->g;
    for (int i = 0; i < stage->tile.row_chunks / readers; i++) {
        expr column = expr_scale(g, expr_offset(g, first, (int64_t)i * readers), QUAD);
        kernel_line(stage->k, "const %s %c_%d = %s;", quad_type(stage), name, i,
                    tile_elements(stage->k, g, &stage->tile, k, column, QUAD));
    }
}

/* `dot` is the function that multiplies words, or NULL for floats. */
static void multiply_quad(struct kernel *k, const char *dot, int i, int j)
{
    const char *sums = kernel_format(k, "acc[%d][%d]", i, j);
    const char *a = kernel_format(k, "a_%d.s%d", i / QUAD, i % QUAD);
    if (!dot)
        kernel_line(k, "%s += %s * b_%d;", sums, a, j);
    for (int n = 0; dot && n < QUAD; n++)
        kernel_line(k, "%s.s%d = %s(%s, b_%d.s%d, %s.s%d);", sums, n, dot, a, j, n, sums, n);
}

static void multiply(const struct tiled *t, int unrolled)
{
    const struct gemm *gemm = &t->gemm;
    const struct schedule *s = gemm->s;
    const struct contraction *c = gemm->c;
    const char *dot = NULL;
    if (c->sum_type == TYPE_I32)
        dot = use_dot_product(gemm->k, c->a.bytes, c->b.bytes);
    else if (t->in_word > 1)
        dot = use_dot_product(gemm->k, TYPE_F16, TYPE_F16);
    const int depth = gemm->a.tile.rows / s->slices;
    const int most = dot ? unrolled / 2 : unrolled; /* dot products take further registers */
    expr turn = kernel_partly_unrolled_loop(gemm->k, "k", depth, most ? most : depth);
    expr k = index_combine(gemm->g, t->slice, depth, turn);
    read_quads(&gemm->a, 'a', k, t->y, t->down);
    read_quads(&gemm->b, 'b', k, t->x, t->across);
    for (int i = 0; i < s->item_m; i++) {
        for (int j = 0; j < s->item_n / QUAD; j++)
            multiply_quad(gemm->k, dot, i, j);
    }
}

/* Opens loops over the work-item's sums; gives each one's row and quad of columns in the tile. */
static const char *open_sums(const struct tiled *t, expr *row, expr *quad)
{
    struct graph *g = t->gemm.g;
    struct kernel *k = t->gemm.k;
    expr i = kernel_unrolled_loop(k, "i", t->gemm.s->item_m);
    expr j = kernel_unrolled_loop(k, "j", t->gemm.s->item_n / QUAD);
    expr row_quad = index_combine(g, index_quotient(g, i, QUAD), t->down, t->y);
    *row = index_combine(g, row_quad, QUAD, index_digit(g, i, 1, QUAD));
    *quad = index_combine(g, j, t->across, t->x);
    return kernel_format(k, "acc[%s][%s]", emit_scalar(k, i), emit_scalar(k, j));
}

static void finish(const struct tiled *t)
{
    const struct gemm *gemm = &t->gemm;
    struct graph *g = gemm->g;
    const struct schedule *s = gemm->s;
    expr row;
    expr quad;
    if (s->slices > 1)
        kernel_barrier(gemm->k);
    const char *sums = open_sums(t, &row, &quad);
    if (s->slices > 1) {
        const int quads = s->tile_n / QUAD;
        expr run = merge_runs(gemm, t->slice, index_combine(g, row, quads, quad), QUAD, sums);
        row = index_quotient(g, run, quads);
        quad = index_digit(g, run, 1, quads);
        sums = "total";
    }
    finish_run(gemm, guard_row(gemm, row), quad, QUAD, sums);
}

/* Neighbouring work-items cover a patch of 4 x 8 quads, so a subgroup reads few distinct ones. */
static void place_work_item(struct tiled *t)
{
    struct graph *g = t->gemm.g;
    expr item = t->gemm.item;
    const int wide = smaller(t->across, CHUNKS_ACROSS_BANKS);
    const int high = smaller(t->down, 4);
    expr x = index_combine(g, index_digit(g, item, wide * high, t->across / wide), wide,
                           index_digit(g, item, 1, wide));
    expr y = index_combine(g, index_digit(g, item, t->across * high, t->down / high), high,
                           index_digit(g, item, wide, high));
    t->x = kernel_name(t->gemm.k, "x", x, expr_index(g, t->across));
    t->y = kernel_name(t->gemm.k, "y", y, expr_index(g, t->down));
    t->slice = index_digit(g, item, t->down * t->across, t->gemm.s->slices);
}

void write_tiled(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct contraction *c = p->contraction;
    struct kernel *k = begin_launch(p, "tiled");
    struct tiled t = {begin_gemm(k, p->gen.g, c, s, tiled_group_size(s)), elements_in_word(p),
                      .down = s->tile_m / s->item_m, .across = s->tile_n / s->item_n};
    const struct schedule words = tiled_in_words(p, s);
    const int bytes = gemm_local_bytes(&words, TYPE_F32, t.gemm.steps->max > 1 ? 2 : 1);
    kernel_local_array(k, TYPE_F32, QUAD, "tiles", bytes / CHUNK_BYTES);
    t.gemm.merged_floats = p->gen.target->gpu->row_registers;
    place_work_item(&t);
    t.gemm.a = make_stage(&t, &c->a, t.down);
    t.gemm.b = make_stage(&t, &c->b, t.across);
    expr row;
    expr quad;
    kernel_line(k, "%s acc[%d][%d];", kernel_type(k, c->sum_type, kernel_lane(k, QUAD)), s->item_m,
                s->item_n / QUAD);
    kernel_line(k, "%s = 0;", open_sums(&t, &row, &quad));
    kernel_close_to(k, 0);
    open_prefetching_loop(&t.gemm, p->gen.target->gpu->rolled_steps);
    multiply(&t, p->gen.target->gpu->unrolled_depth);
    kernel_close_to(k, 0);
    finish(&t);
    add_launch(p, k, out);
}
