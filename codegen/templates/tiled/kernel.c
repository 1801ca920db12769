/* The GEMM for any GPU. A work-group stages both operands in local memory as [k][m] and [k][n], and
 * each work-item keeps item_m x item_n sums in registers. Where the output is too small to fill the
 * device, `slices` sets of work-items each take a part of every step along k (split-K). */
#include "codegen/templates/tiled/tiled.h"

#include "base/integers.h"
#include "codegen/tile/words.h"

enum {
    FETCHED_DEPTH = 16 /* floats along k that neighbouring work-items fetch together */
};

struct tiled {
    struct gemm gemm;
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

int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand)
{
    const enum flat_axis axis = operand->runs_along_own ? operand->own : AXIS_K;
    return loads_vectors_along(g, c, operand, axis, QUAD) ? QUAD : 1;
}

/* `readers` work-items divide the operand's own axis when they multiply. What lies past its end
 * only reaches sums that are never stored. */
static struct stage make_stage(const struct gemm *gemm, const struct operand *operand, int readers)
{
    const int depth = gemm->s->tile_k;
    struct stage stage =
        stage_operand(gemm, operand, operand->runs_along_own ? operand->own : AXIS_K,
                      staging_width(gemm->g, gemm->c, operand));
    struct staged_axis *own = operand->runs_along_own ? &stage.columns : &stage.lines;
    own->is_clamped = true;
    stage.tile = (struct shared_tile){TYPE_F32, .rows = depth, .row_chunks = own->size / QUAD,
                                      .pitch = own->size / QUAD};
    stage.transposes = !operand->runs_along_own;
    stage_as_words(&stage, operand_words(gemm->g, gemm->c, operand));
    if (operand->runs_along_own)
        return stage;

    /* Vectors along k are written down the tile's columns, so each needs a swizzle of its own. */
    stage.run = larger(1, smaller(depth, FETCHED_DEPTH) / stage.width);
    stage.band = own->size;
    stage.tile.swizzle.span = smaller(readers, CHUNKS_ACROSS_BANKS);
    stage.tile.swizzle.patterns =
        smaller(smaller(depth, FETCHED_DEPTH) / QUAD, stage.tile.swizzle.span);
    stage.tile.swizzle.period = QUAD;
    return stage;
}

static void read_quads(const struct stage *stage, char name, expr k, expr first, int readers)
{
    struct graph *g = stage->g;
    for (int i = 0; i < stage->tile.row_chunks / readers; i++) {
        expr column = expr_scale(g, expr_offset(g, first, (int64_t)i * readers), QUAD);
        kernel_line(stage->k, "const float4 %c_%d = %s;", name, i,
                    tile_elements(stage->k, g, &stage->tile, k, column, QUAD));
    }
}

static void multiply(const struct tiled *t)
{
    const struct gemm *gemm = &t->gemm;
    const struct schedule *s = gemm->s;
    const int depth = s->tile_k / s->slices;
    expr k = index_combine(gemm->g, t->slice, depth, kernel_unrolled_loop(gemm->k, "k", depth));
    read_quads(&gemm->a, 'a', k, t->y, t->down);
    read_quads(&gemm->b, 'b', k, t->x, t->across);
    for (int i = 0; i < s->item_m; i++) {
        for (int j = 0; j < s->item_n / QUAD; j++)
            kernel_line(gemm->k, "acc[%d][%d] += a_%d.s%d * b_%d;", i, j, i / QUAD, i % QUAD, j);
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
    struct tiled t = {begin_gemm(k, p->gen.g, c, s, tiled_group_size(s)),
                      .down = s->tile_m / s->item_m, .across = s->tile_n / s->item_n};
    kernel_local_array(k, TYPE_F32, QUAD, "tiles",
                       gemm_local_bytes(s, TYPE_F32, t.gemm.steps->max > 1 ? 2 : 1) / CHUNK_BYTES);
    place_work_item(&t);
    t.gemm.a = make_stage(&t.gemm, &c->a, t.down);
    t.gemm.b = make_stage(&t.gemm, &c->b, t.across);
    expr row;
    expr quad;
    kernel_line(k, "float4 acc[%d][%d];", s->item_m, s->item_n / QUAD);
    kernel_line(k, "%s = 0;", open_sums(&t, &row, &quad));
    kernel_close_to(k, 0);
    open_prefetching_loop(&t.gemm, p->gen.target->gpu->rolled_steps);
    multiply(&t);
    kernel_close_to(k, 0);
    finish(&t);
    add_launch(p, k, out);
}
