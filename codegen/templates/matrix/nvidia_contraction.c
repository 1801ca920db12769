#include "codegen/templates/matrix/nvidia.h"

#include <math.h>

enum {
    PAIR_BYTES = 8
};

struct matrix {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct schedule *s;
    struct tile tile;
    struct feed a;
    struct feed b;
    expr tiles;
    expr steps;
    expr slice;
    expr team_row; /* within the tile */
    expr team_column;
    expr lane;
};

static int slice_size(const struct schedule *s)
{
    return s->tile_m / s->item_m * (s->tile_n / s->item_n) * s->width;
}

int matrix_group_size(const struct schedule *s)
{
    return slice_size(s) * s->slices;
}

int matrix_local_bytes(const struct schedule *s, int element_bytes, double steps)
{
    const int stages = (int)fmax(1, fmin(steps, s->stages));
    const int ring = stages * (s->tile_m + s->tile_n) * s->tile_k * element_bytes;
    const int partial_sums = s->slices * s->tile_m * s->tile_n * (int)sizeof(float);
    return s->slices > 1 && partial_sums > ring ? partial_sums : ring;
}

/* A warpgroup with stages to spare leaves one tile's products running while it starts the next. */
static bool overlaps_products(const struct schedule *s)
{
    return s->width == WARPGROUP && s->stages > 3;
}

int matrix_tiles_ahead(const struct schedule *s)
{
    return s->stages - 1 - overlaps_products(s);
}

/* One instruction covers 16 rows for each warp of the team. */
static int block_rows(const struct schedule *s)
{
    return s->width / 2;
}

static int block_count(const struct schedule *s)
{
    return s->item_m / block_rows(s);
}

/* A work-item's sums are [block][eight columns][upper or lower row][pair]. */
static int sum_count(const struct schedule *s)
{
    return block_count(s) * s->item_n / 2;
}

static expr stage_address(const struct matrix *t, const struct feed *feed, expr step)
{
    const int a_bytes = swizzled_bytes(feed_tile(&t->a));
    const int stage_bytes = a_bytes + swizzled_bytes(feed_tile(&t->b));
    expr stage = expr_scale(t->g, index_digit(t->g, step, 1, t->s->stages), stage_bytes);
    return expr_add(t->g, t->tiles, expr_offset(t->g, stage, feed == &t->b ? a_bytes : 0));
}

static void fetch(struct matrix *t, expr step)
{
    const int depth = kernel_depth(t->k);
    if (!expr_is(expr_less(t->g, step, t->steps), 0)) {
        step = kernel_guard(t->k, "next", step, t->steps);
        const struct feed *const feeds[] = {&t->a, &t->b};
        /* Copies start first, so that they run while the other operand is computed. */
        for (int i = 0; i < COUNT_OF(feeds); i++) {
            const struct feed *feed = feeds[i ^ t->a.staging.is_computed];
            emit_feed(t->k, t->g, t->c, feed, &t->tile, matrix_group_size(t->s), step,
                      stage_address(t, feed, step));
        }
    }
    kernel_close_to(t->k, depth);
    kernel_line(t->k, "COMMIT_COPIES();");
}

/* Opens a loop over this slice's instructions along k. Gives the first of each one's two chunks. */
static expr open_depths(struct matrix *t)
{
    const int count = t->s->tile_k * (int)dtype_size(t->a.type) / (2 * CHUNK_BYTES) / t->s->slices;
    expr number = expr_add(t->g, expr_scale(t->g, t->slice, count),
                           kernel_unrolled_loop(t->k, "depth", count));
    return expr_scale(t->g, number, 2);
}

static void load_fragments(struct matrix *t, const struct feed *feed, expr step, expr chunk)
{
    const bool is_a = feed == &t->a;
    const int count = (is_a ? t->s->item_m : t->s->item_n) / 16;
    const int depth = kernel_depth(t->k);
    kernel_line(t->k, "uint %s[%d][4];", is_a ? "a" : "b", count);
    expr i = kernel_unrolled_loop(t->k, "i", count);
    expr own = expr_add(t->g, is_a ? t->team_row : t->team_column, expr_scale(t->g, i, 16));
    emit_fragments(t->k, t->g, feed,
                   kernel_format(t->k, "%s[%s]", is_a ? "a" : "b", emit_scalar(t->k, i)),
                   stage_address(t, feed, step), own, chunk, t->lane);
    kernel_close_to(t->k, depth);
}

static void multiply_in_warps(struct matrix *t, expr step)
{
    struct kernel *k = t->k;
    const int depth = kernel_depth(k);
    expr chunk = open_depths(t);
    load_fragments(t, &t->a, step, chunk);
    load_fragments(t, &t->b, step, chunk);
    const char *i = emit_scalar(k, kernel_unrolled_loop(k, "i", block_count(t->s)));
    const char *j = emit_scalar(k, kernel_unrolled_loop(k, "j", t->s->item_n / 8));
    kernel_line(k,
                "MULTIPLY_%s(sums + %s * %d + %s * 4, a[%s], b[%s / 2][%s %% 2 * 2], "
                "b[%s / 2][%s %% 2 * 2 + 1]);",
                t->a.type == TYPE_F16 ? "F16" : "TF32", i, t->s->item_n / 2, j, i, j, j, j, j);
    kernel_close_to(k, depth);
}

static const char *describe_tile(struct matrix *t, const struct feed *feed, expr step, expr own,
                                 expr chunk)
{
    struct graph *g = t->g;
    const struct swizzled_tile tile = feed_tile(feed);
    expr offset = feed->staging.is_transposed
                      ? swizzled_offset(g, tile, expr_scale(g, chunk, 8),
                                        expr_floor_div(g, own, expr_index(g, 8)))
                      : swizzled_offset(g, tile, own, chunk);
    const int panel_bytes =
        feed->staging.is_transposed ? tile.rows * PANEL_CHUNKS * CHUNK_BYTES : CHUNK_BYTES;
    return kernel_format(t->k, "DESCRIBE_TILE(%s, %d)",
                         emit_scalar(t->k, expr_add(g, stage_address(t, feed, step), offset)),
                         panel_bytes);
}

static void multiply_in_warpgroups(struct matrix *t, expr step)
{
    struct kernel *k = t->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "BEGIN_PRODUCTS();");
    expr chunk = open_depths(t);
    for (int i = 0; i < block_count(t->s); i++) {
        expr row = expr_offset(t->g, t->team_row, (int64_t)i * block_rows(t->s));
        const char *a = describe_tile(t, &t->a, step, row, chunk);
        const char *b = describe_tile(t, &t->b, step, t->team_column, chunk);
        kernel_line(k, "START_PRODUCT_%d(sums + %d, %s, %s, %d, %d);", t->s->item_n,
                    i * t->s->item_n / 2, a, b, t->a.staging.is_transposed,
                    t->b.staging.is_transposed);
    }
    kernel_close_to(k, depth);
    kernel_line(k, "COMMIT_PRODUCTS();");
}

static void for_each_sum(struct matrix *t, const char *before, const char *after)
{
    const char *i = emit_scalar(t->k, kernel_unrolled_loop(t->k, "i", sum_count(t->s)));
    kernel_line(t->k, "%ssums[%s]%s;", before, i, after);
    kernel_close_to(t->k, 0);
}

static void walk_k(struct matrix *t)
{
    struct kernel *k = t->k;
    const int ahead = matrix_tiles_ahead(t->s);
    const bool in_warpgroups = t->s->width == WARPGROUP;
    fetch(t, kernel_loop(k, "first", expr_index(t->g, ahead)));
    kernel_close_to(k, 0);
    kernel_line(k, "float sums[%d];", sum_count(t->s));
    for_each_sum(t, "", " = 0");
    if (in_warpgroups)
        for_each_sum(t, "SETTLE(", ")");

    expr step = kernel_loop(k, "step", t->steps);
    kernel_line(k, "AWAIT_COPIES(%d);", ahead - 1);
    if (in_warpgroups)
        kernel_line(k, "PUBLISH_TILES();");
    kernel_barrier(k);
    if (in_warpgroups)
        multiply_in_warpgroups(t, step);
    fetch(t, expr_offset(t->g, step, ahead));
    if (in_warpgroups)
        kernel_line(k, "AWAIT_PRODUCTS(%d);", overlaps_products(t->s));
    else
        multiply_in_warps(t, step);
    kernel_close_to(k, 0);
    if (in_warpgroups) {
        kernel_line(k, "AWAIT_PRODUCTS(0);");
        for_each_sum(t, "SETTLE(", ")");
    }
}

/* `half_block` counts the work-item's rows. Leaves an `if` open. */
static expr open_row(struct matrix *t, expr half_block)
{
    struct graph *g = t->g;
    expr block = expr_floor_div(g, half_block, expr_index(g, 2));
    expr warp = index_digit(g, t->tile.item, WARP, t->s->width / WARP);
    expr row = expr_add(g, expr_scale(g, block, block_rows(t->s)), expr_scale(g, warp, 16));
    row = expr_add(g, row, expr_scale(g, index_digit(g, half_block, 1, 2), 8));
    row = expr_add(g, row, expr_add(g, t->team_row, index_digit(g, t->lane, 4, 8)));
    return kernel_guard(t->k, "m", expr_add(g, t->tile.first_row, row), t->c->extents[AXIS_M]);
}

/* Which of the work-item's pairs of sums is the `pair`th of a run. */
static expr pair_number(const struct matrix *t, expr half_block, expr run, int pair)
{
    struct graph *g = t->g;
    expr block = expr_floor_div(g, half_block, expr_index(g, 2));
    expr eighth = expr_add(g, expr_scale(g, block, t->s->item_n / 8),
                           expr_offset(g, expr_scale(g, run, t->b.run / 2), pair));
    return expr_add(g, expr_scale(g, eighth, 2), index_digit(g, half_block, 1, 2));
}

static expr partial_sum_address(const struct matrix *t, expr slice, expr pair)
{
    struct graph *g = t->g;
    expr set = expr_add(g, expr_scale(g, slice, sum_count(t->s) / 2), pair);
    expr slot = expr_add(g, expr_scale(g, set, slice_size(t->s)),
                         index_digit(g, t->tile.item, 1, slice_size(t->s)));
    return expr_add(g, t->tiles, expr_scale(g, slot, PAIR_BYTES));
}

/* Adds one pair to the C vector `total`, from registers or from every slice's partial sums. */
static void gather_pair(struct matrix *t, expr number, int pair)
{
    struct kernel *k = t->k;
    const char *place = kernel_format(k, "total.s%d%d", 2 * pair, 2 * pair + 1);
    if (t->s->slices == 1) {
        const char *first = emit_scalar(k, expr_scale(t->g, number, 2));
        kernel_line(k, "%s = (float2)(sums[%s], sums[%s + 1]);", place, first, first);
        return;
    }
    const int depth = kernel_depth(k);
    expr slice = kernel_unrolled_loop(k, "slice", t->s->slices);
    kernel_line(k, "float x, y;");
    kernel_line(k, "LOAD_PAIR(x, y, %s);", emit_scalar(k, partial_sum_address(t, slice, number)));
    kernel_line(k, "%s += (float2)(x, y);", place);
    kernel_close_to(k, depth);
}

static void finish_sums(struct matrix *t, expr m, expr half_block, expr run)
{
    struct graph *g = t->g;
    kernel_line(t->k, "float%d total = 0;", t->b.run);
    for (int pair = 0; pair < t->b.run / 2; pair++)
        gather_pair(t, pair_number(t, half_block, run, pair), pair);
    expr first = expr_floor_div(g, t->team_column, expr_index(g, t->b.run));
    run = expr_add(g, first, expr_add(g, expr_scale(g, run, 4), index_digit(g, t->lane, 1, 4)));
    finish_run(t->k, g, t->c, &t->tile, m, run, t->b.run, "total");
}

static int runs_in_row(const struct matrix *t)
{
    return t->s->item_n / (4 * t->b.run);
}

static void finish_whole(struct matrix *t)
{
    expr half_block = kernel_unrolled_loop(t->k, "row", 2 * block_count(t->s));
    expr m = open_row(t, half_block);
    finish_sums(t, m, half_block, kernel_unrolled_loop(t->k, "run", runs_in_row(t)));
}

/* The slices add up one another's sums, and each runs the epilogue on its share. */
static void finish_slices(struct matrix *t)
{
    struct graph *g = t->g;
    struct kernel *k = t->k;
    kernel_barrier(k);
    expr pair = kernel_unrolled_loop(k, "pair", sum_count(t->s) / 2);
    const char *first = emit_scalar(k, expr_scale(g, pair, 2));
    kernel_line(k, "STORE_PAIR(%s, sums[%s], sums[%s + 1]);",
                emit_scalar(k, partial_sum_address(t, t->slice, pair)), first, first);
    kernel_close_to(k, 0);
    kernel_barrier(k);

    const int shares = sum_count(t->s) / t->b.run;
    expr round = kernel_unrolled_loop(k, "round", (shares + t->s->slices - 1) / t->s->slices);
    expr share = kernel_guard(k, "share", expr_add(g, expr_scale(g, round, t->s->slices), t->slice),
                              expr_index(g, shares));
    expr half_block = expr_floor_div(g, share, expr_index(g, runs_in_row(t)));
    finish_sums(t, open_row(t, half_block), half_block, index_digit(g, share, 1, runs_in_row(t)));
}

/* The longest that divides the columns, stores at most a chunk and leaves each slice a share. */
static int choose_run(const struct matrix *t)
{
    const int element_bytes = (int)dtype_size(t->c->stores.items[0].target->type);
    int run = t->b.staging.is_transposed ? 2 : 8;
    while (run > 2 &&
           (t->s->item_n % (4 * run) != 0 || run * element_bytes > CHUNK_BYTES ||
            sum_count(t->s) < run * t->s->slices || !stores_whole_vectors(t->g, t->c, run)))
        run /= 2;
    return run;
}

static struct feed make_feed(const struct matrix *t, const struct operand *operand)
{
    const enum dtype type = matrix_operand_type(t->c->node);
    const bool is_a = operand->own == AXIS_M;
    return (struct feed){
        .operand = operand,
        .staging = matrix_staging(t->g, t->c, operand, CHUNK_BYTES / (int)dtype_size(type)),
        .type = type,
        .tile_own = is_a ? t->s->tile_m : t->s->tile_n,
        .tile_k = t->s->tile_k,
        .run = 2,
        .first = is_a ? t->tile.first_row : t->tile.first_column};
}

static void place_team(struct matrix *t)
{
    struct graph *g = t->g;
    const struct schedule *s = t->s;
    const int across = s->tile_n / s->item_n;
    expr item = t->tile.item;
    t->lane = index_digit(g, item, 1, WARP);
    t->team_column = expr_scale(g, index_digit(g, item, s->width, across), s->item_n);
    t->team_row =
        expr_scale(g, index_digit(g, item, s->width * across, s->tile_m / s->item_m), s->item_m);
    t->slice = index_digit(g, item, slice_size(s), s->slices);
}

struct launch *write_matrix(const struct generator *gen, const struct contraction *c,
                            const struct schedule *s)
{
    struct graph *g = gen->g;
    struct kernel *k = kernel_begin(g, "matrix", gen->largest_sizes);
    struct matrix t = {.g = g, .k = k, .c = c, .s = s};
    t.tile = place_tile(k, g, c, s, matrix_group_size(s));
    t.steps = expr_ceil_div(g, c->extents[AXIS_K], expr_index(g, s->tile_k));
    t.a = make_feed(&t, &c->a);
    t.b = make_feed(&t, &c->b);
    t.b.run = choose_run(&t);
    t.tiles =
        declare_tiles(k, g, matrix_local_bytes(s, (int)dtype_size(t.a.type), (double)t.steps->max));
    place_team(&t);
    walk_k(&t);
    (s->slices > 1 ? finish_slices : finish_whole)(&t);
    struct launch *launch = kernel_finish(k);
    if (s->width == WARPGROUP)
        prepend_functions(g, launch, warpgroup_instructions(g->arena, s->item_n));
    prepend_functions(g, launch, warp_instructions());
    return launch;
}
