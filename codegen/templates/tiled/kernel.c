/* A contraction through local memory. A work-group stages `tile_k` steps of both operands while it
 * multiplies the ones before, and each work-item keeps item_m x item_n sums in registers. Where
 * the output is too small to fill the device, `slices` sets of work-items each take a part of every
 * staged tile and add their sums at the end: split-K with no second launch and no atomics. */
#include "codegen/templates/tiled/tiling.h"

#include "base/integers.h"
#include "codegen/templates/tiled/tiled.h"

enum {
    QUAD = 4,
    MAX_FETCHES = 32,
    QUADS_ACROSS_BANKS = 8
};

/* One operand's way from global memory to `tiles`, where it lies as [k][own]. */
struct stage {
    const struct operand *operand;
    const char *name;
    int tile;    /* along its own axis */
    int workers; /* the work-items that divide that between them when they multiply */
    int offset;  /* in `tiles`, in quads */
    int width;
    bool holds_halves;
    bool along_k;
    int fetches;
    expr is_fetcher;
    expr own[MAX_FETCHES]; /* within the tile */
    expr k[MAX_FETCHES];
    expr source[MAX_FETCHES]; /* `own` within the operand */
};

struct tiled {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct schedule *s;
    struct tile tile;
    expr y; /* this work-item's first quad of rows, and of columns */
    expr x;
    expr slice;
    struct stage a;
    struct stage b;
};

int tiled_group_size(const struct schedule *s)
{
    return s->tile_m / s->item_m * (s->tile_n / s->item_n) * s->slices;
}

static int buffer_quads(const struct schedule *s)
{
    return (s->tile_m + s->tile_n) * s->tile_k / QUAD;
}

static int local_quads(const struct schedule *s, int buffers)
{
    const int partial_sums = s->slices > 1 ? s->slices * s->tile_m * s->tile_n / QUAD : 0;
    return partial_sums > buffers * buffer_quads(s) ? partial_sums : buffers * buffer_quads(s);
}

int tiled_local_bytes(const struct schedule *s)
{
    return local_quads(s, 2) * QUAD * (int)sizeof(float);
}

bool tiled_fits(const struct target *target, const struct schedule *s)
{
    const int sizes[] = {s->item_m, s->item_n, s->tile_m, s->tile_n, s->tile_k, s->slices * QUAD};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < QUAD || sizes[i] > 1024 || (sizes[i] & (sizes[i] - 1)))
            return false;
    }
    if (s->tile_m < s->item_m || s->tile_n < s->item_n || s->tile_k < s->slices * QUAD)
        return false;
    const int most_staged = (s->tile_m > s->tile_n ? s->tile_m : s->tile_n) * s->tile_k;
    return tiled_group_size(s) <= target->group_size &&
           tiled_local_bytes(s) <= target->local_bytes &&
           most_staged <= MAX_FETCHES * tiled_group_size(s);
}

int staging_width(struct graph *g, const struct contraction *c, const struct operand *operand)
{
    const enum flat_axis axis = operand->runs_along_own ? operand->own : AXIS_K;
    return loads_vectors_along(g, c, operand, axis, QUAD) ? QUAD : 1;
}

/* Neighbouring work-items fetch neighbours in memory: 64 bytes along k, or a row of the tile. */
static void assign_fetches(struct tiled *t, struct stage *stage, expr first)
{
    struct graph *g = t->g;
    const int group_size = tiled_group_size(t->s);
    const int total = stage->tile * t->s->tile_k / stage->width;
    const int own_width = stage->along_k ? 1 : stage->width;
    const int k_width = stage->width / own_width;
    const int k_run = stage->along_k ? smaller(t->s->tile_k, 16) / k_width : 1;
    const int own_count = stage->tile / own_width;
    stage->fetches = (total + group_size - 1) / group_size;
    stage->is_fetcher = expr_less(g, t->tile.item, expr_index(g, total));
    for (int i = 0; i < stage->fetches; i++) {
        expr number = expr_offset(g, t->tile.item, (int64_t)i * group_size);
        expr own = index_digit(g, number, k_run, own_count);
        expr k_high = index_digit(g, number, k_run * own_count, total / (k_run * own_count));
        stage->own[i] = expr_scale(g, own, own_width);
        stage->k[i] = expr_scale(
            g, expr_add(g, expr_scale(g, k_high, k_run), index_digit(g, number, 1, k_run)),
            k_width);
        stage->source[i] = NULL;
        for (int j = 0; j < i; j++)
            stage->source[i] = stage->own[j] == stage->own[i] ? stage->source[j] : stage->source[i];
        if (!stage->source[i]) {
            /* What lies past the edge is never stored, so any readable row will do there. */
            expr unit = expr_index(g, own_width);
            expr wanted = expr_add(g, expr_floor_div(g, first, unit), own);
            expr limit = expr_floor_div(g, stage->operand->readable, unit);
            stage->source[i] =
                expr_scale(g, kernel_clamp(t->k, stage->name, wanted, limit), own_width);
        }
    }
    expr lane = kernel_lane(t->k, stage->width);
    kernel_line(t->k, "%s next_%s[%d];",
                stage->holds_halves ? kernel_halves_type(t->k, lane)
                                    : kernel_type(t->k, TYPE_F32, lane),
                stage->name, stage->fetches);
}

static void begin_stage(struct tiled *t, struct stage *stage, expr first)
{
    stage->width = staging_width(t->g, t->c, stage->operand);
    stage->along_k = !stage->operand->runs_along_own;
    stage->holds_halves = expr_holds_halves(stage->operand->element);
    assign_fetches(t, stage, first);
}

static void open_for_fetchers(struct tiled *t, const struct stage *stage)
{
    if (!expr_is(stage->is_fetcher, 1))
        kernel_open(t->k, "if (%s)", emit_scalar(t->k, stage->is_fetcher));
}

static void fetch(struct tiled *t, const struct stage *stage, expr step)
{
    struct graph *g = t->g;
    const int depth = kernel_depth(t->k);
    expr lane = kernel_lane(t->k, stage->width);
    open_for_fetchers(t, stage);
    for (int i = 0; i < stage->fetches; i++) {
        expr at = expr_add(g, expr_scale(g, step, t->s->tile_k), stage->k[i]);
        expr element = stage->along_k ? operand_at(g, stage->operand, t->tile.batch,
                                                   stage->source[i], expr_add(g, at, lane))
                                      : operand_at(g, stage->operand, t->tile.batch,
                                                   expr_add(g, stage->source[i], lane), at);
        element = expr_select(g, expr_less(g, at, t->c->extents[AXIS_K]), element,
                              expr_number(g, TYPE_F32, 0));
        kernel_line(t->k, "next_%s[%d] = %s;", stage->name, i,
                    (stage->holds_halves ? emit_halves : emit_vector)(t->k, element, lane));
    }
    kernel_close_to(t->k, depth);
}

/* An operand that arrives along k is written down the tile's columns, which would all fall in one
 * bank. Permuting the quads of each row, differently every four rows, spreads them. */
static expr quad_in_tiles(const struct tiled *t, const struct stage *stage, expr buffer, expr k,
                          expr quad)
{
    struct graph *g = t->g;
    if (stage->along_k) {
        const int span = smaller(stage->workers, QUADS_ACROSS_BANKS);
        const int rows_at_once = smaller(smaller(t->s->tile_k / QUAD, 4), span);
        expr twist = expr_scale(g, index_digit(g, k, QUAD, rows_at_once), span / rows_at_once);
        expr low = index_digit(g, quad, 1, span);
        if (!expr_is(twist, 0))
            quad = expr_add(g, expr_sub(g, quad, low), expr_binary(g, OP_XOR, low, twist));
    }
    expr start = expr_offset(g, expr_scale(g, buffer, buffer_quads(t->s)), stage->offset);
    return expr_add(g, start, expr_add(g, expr_scale(g, k, stage->tile / QUAD), quad));
}

static void put(struct tiled *t, const struct stage *stage, expr buffer)
{
    struct graph *g = t->g;
    struct kernel *k = t->k;
    const int depth = kernel_depth(k);
    open_for_fetchers(t, stage);
    for (int i = 0; i < stage->fetches; i++) {
        expr quad = quad_in_tiles(t, stage, buffer, stage->k[i],
                                  expr_floor_div(g, stage->own[i], expr_index(g, QUAD)));
        const char *next = kernel_format(k, "next_%s[%d]", stage->name, i);
        if (stage->holds_halves)
            next = emit_widened(k, next, kernel_lane(k, stage->width));
        if (stage->width == QUAD && !stage->along_k) {
            kernel_line(k, "tiles[%s] = %s;", emit_scalar(k, quad), next);
            continue;
        }
        expr first = expr_add(g, expr_scale(g, quad, QUAD), index_digit(g, stage->own[i], 1, QUAD));
        for (int j = 0; j < stage->width; j++) {
            const char *place = emit_scalar(k, expr_offset(g, first, (int64_t)j * stage->tile));
            kernel_line(k, "((local float *)tiles)[%s] = %s%s;", place, next,
                        stage->width > 1 ? kernel_format(k, ".s%d", j) : "");
        }
    }
    kernel_close_to(k, depth);
}

static void read_quads(struct tiled *t, const struct stage *stage, expr buffer, expr k, expr first)
{
    for (int i = 0; i < stage->tile / stage->workers / QUAD; i++) {
        expr quad = quad_in_tiles(t, stage, buffer, k,
                                  expr_offset(t->g, first, (int64_t)i * stage->workers));
        kernel_line(t->k, "const float4 %s_%d = tiles[%s];", stage->name, i,
                    emit_scalar(t->k, quad));
    }
}

static void multiply(struct tiled *t, expr buffer)
{
    const struct schedule *s = t->s;
    const int depth = kernel_depth(t->k);
    const int steps = s->tile_k / s->slices;
    expr k =
        expr_add(t->g, expr_scale(t->g, t->slice, steps), kernel_unrolled_loop(t->k, "k", steps));
    read_quads(t, &t->a, buffer, k, t->y);
    read_quads(t, &t->b, buffer, k, t->x);
    for (int i = 0; i < s->item_m; i++) {
        for (int j = 0; j < s->item_n / QUAD; j++)
            kernel_line(t->k, "acc[%d][%d] += a_%d.s%d * b_%d;", i, j, i / QUAD, i % QUAD, j);
    }
    kernel_close_to(t->k, depth);
}

static expr open_steps(struct tiled *t, const struct gpu *gpu, expr steps)
{
    if (expr_is_const(steps) && steps->min > 1 && steps->min <= gpu->rolled_steps)
        return kernel_partly_unrolled_loop(t->k, "step", (int)steps->min, 1);
    return kernel_loop(t->k, "step", steps);
}

static void walk_k(struct tiled *t, const struct gpu *gpu, expr steps)
{
    struct graph *g = t->g;
    fetch(t, &t->a, expr_index(g, 0));
    fetch(t, &t->b, expr_index(g, 0));
    expr step = open_steps(t, gpu, steps);
    const int depth = kernel_depth(t->k);
    expr buffer = expr_floor_mod(g, step, expr_index(g, 2));
    put(t, &t->a, buffer);
    put(t, &t->b, buffer);
    kernel_barrier(t->k);
    if (steps->max > 1) {
        expr next = kernel_guard(t->k, "next", expr_offset(g, step, 1), steps);
        fetch(t, &t->a, next);
        fetch(t, &t->b, next);
        kernel_close_to(t->k, depth);
    }
    multiply(t, buffer);
    kernel_close_to(t->k, 0);
}

/* Opens loops over the work-item's sums; gives each one's row and quad of columns in the tile. */
static const char *open_sums(struct tiled *t, expr *row, expr *quad)
{
    struct graph *g = t->g;
    expr i = kernel_unrolled_loop(t->k, "i", t->s->item_m);
    expr j = kernel_unrolled_loop(t->k, "j", t->s->item_n / QUAD);
    expr row_quad =
        expr_add(g, t->y, expr_scale(g, expr_floor_div(g, i, expr_index(g, QUAD)), t->a.workers));
    *row = expr_add(g, expr_scale(g, row_quad, QUAD), index_digit(g, i, 1, QUAD));
    *quad = expr_add(g, t->x, expr_scale(g, j, t->b.workers));
    return kernel_format(t->k, "acc[%s][%s]", emit_scalar(t->k, i), emit_scalar(t->k, j));
}

static void finish_quad(struct tiled *t, expr row, expr quad, const char *sums)
{
    expr m = expr_add(t->g, t->tile.first_row, row);
    finish_run(t->k, t->g, t->c, &t->tile, kernel_guard(t->k, "m", m, t->c->extents[AXIS_M]), quad,
               QUAD, sums);
}

static void finish_slices(struct tiled *t)
{
    struct graph *g = t->g;
    struct kernel *k = t->k;
    const int quads_in_row = t->s->tile_n / QUAD;
    const int quads = t->s->tile_m * quads_in_row;
    expr row;
    expr quad;
    kernel_barrier(k);
    const char *sums = open_sums(t, &row, &quad);
    expr slot = expr_add(g, expr_scale(g, t->slice, quads),
                         expr_add(g, expr_scale(g, row, quads_in_row), quad));
    kernel_line(k, "tiles[%s] = %s;", emit_scalar(k, slot), sums);
    kernel_close_to(k, 0);
    kernel_barrier(k);

    const int group_size = tiled_group_size(t->s);
    expr round = kernel_unrolled_loop(k, "round", (quads + group_size - 1) / group_size);
    slot = kernel_guard(k, "slot", expr_add(g, expr_scale(g, round, group_size), t->tile.item),
                        expr_index(g, quads));
    const int depth = kernel_depth(k);
    kernel_line(k, "float4 sum = 0;");
    expr slice = kernel_unrolled_loop(k, "slice", t->s->slices);
    kernel_line(k, "sum += tiles[%s];",
                emit_scalar(k, expr_add(g, expr_scale(g, slice, quads), slot)));
    kernel_close_to(k, depth);
    finish_quad(t, index_digit(g, slot, quads_in_row, t->s->tile_m),
                index_digit(g, slot, 1, quads_in_row), "sum");
}

/* 32 neighbouring work-items cover 4 x 8 quads, so they read few distinct ones. */
static void place_work_item(struct tiled *t)
{
    struct graph *g = t->g;
    const int across = smaller(t->b.workers, 8);
    const int down = smaller(t->a.workers, 4);
    expr x = expr_add(
        g, index_digit(g, t->tile.item, 1, across),
        expr_scale(g, index_digit(g, t->tile.item, across * down, t->b.workers / across), across));
    expr y = expr_add(
        g, index_digit(g, t->tile.item, across, down),
        expr_scale(g, index_digit(g, t->tile.item, t->b.workers * down, t->a.workers / down),
                   down));
    t->x = kernel_name(t->k, "x", x, expr_index(g, t->b.workers));
    t->y = kernel_name(t->k, "y", y, expr_index(g, t->a.workers));
    t->slice = index_digit(g, t->tile.item, t->a.workers * t->b.workers, t->s->slices);
}

struct launch *write_tiled(const struct generator *gen, const struct contraction *c,
                           const struct schedule *s)
{
    struct graph *g = gen->g;
    struct kernel *k = kernel_begin(g, "tiled", gen->largest_sizes);
    struct tiled t = {.g = g, .k = k, .c = c, .s = s};
    t.a = (struct stage){
        .operand = &c->a, .name = "a", .tile = s->tile_m, .workers = s->tile_m / s->item_m};
    t.b = (struct stage){.operand = &c->b,
                         .name = "b",
                         .tile = s->tile_n,
                         .workers = s->tile_n / s->item_n,
                         .offset = s->tile_m * s->tile_k / QUAD};
    expr steps = expr_ceil_div(g, c->extents[AXIS_K], expr_index(g, s->tile_k));
    t.tile = place_tile(k, g, c, s, tiled_group_size(s));
    kernel_local_array(k, TYPE_F32, QUAD, "tiles", local_quads(s, steps->max > 1 ? 2 : 1));
    place_work_item(&t);
    begin_stage(&t, &t.a, t.tile.first_row);
    begin_stage(&t, &t.b, t.tile.first_column);
    expr row;
    expr quad;
    kernel_line(k, "float4 acc[%d][%d];", s->item_m, s->item_n / QUAD);
    kernel_line(k, "%s = 0;", open_sums(&t, &row, &quad));
    kernel_close_to(k, 0);
    walk_k(&t, gen->target->gpu, steps);
    if (s->slices > 1) {
        finish_slices(&t);
    } else {
        const char *sums = open_sums(&t, &row, &quad);
        finish_quad(&t, row, quad, sums);
    }
    return kernel_finish(k);
}
