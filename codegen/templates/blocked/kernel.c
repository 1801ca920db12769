/* Writes the blocked GEMM: the order of its work-items, prefetching, main loop and epilogue. */
#include "codegen/templates/blocked/blocked.h"

#include "ir/address.h"

enum {
    LEAST_BAND_ROWS = 192,
    MAX_ZEROS = 4095, /* few enough to be written once, at load */
    MAX_PRIVATE_FLOATS = 128 * 1024
};

struct blocked {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct schedule *s;
    struct register_tile sums;
    const struct target *target;
    int passes; /* of a work-item over its panel */
    bool unpacks;
    expr batch;
    expr panel;
    expr block;
    expr band_tile; /* counts the register tiles that share the panel while it is in the cache */
    int64_t band_tiles;
    expr first_row;
    expr rows[MAX_REGISTER_ROWS];
    struct value *zeros;
};

bool blocked_fits(const struct problem *p, const struct schedule *s)
{
    return s->width > 1 && s->width <= p->gen.target->vector_width && s->item_m > 0 &&
           s->item_m <= MAX_REGISTER_ROWS && s->item_n > 0 && s->tile_m % s->item_m == 0 &&
           (s->item_n % s->width == 0 || (expr_is(p->contraction->extents[AXIS_N], s->item_n) &&
                                          can_share_vectors(p, s->width)));
}

bool unpacks_panels(const struct target *target, const struct contraction *c,
                    const struct schedule *s)
{
    expr depth = c->extents[AXIS_K];
    return target->has_large_private_memory && s->tile_m > s->item_m && expr_is_const(depth) &&
           depth->min > 0 && depth->min * s->item_n <= MAX_PRIVATE_FLOATS;
}

/* An operand may take three quarters of a core's cache. */
static int cached_floats(const struct blocked *b)
{
    return b->target->cache_bytes / (int)sizeof(float) / 4 * 3;
}

static bool exceeds_cache(const struct blocked *b, enum flat_axis rows, enum flat_axis columns)
{
    return cached_floats(b) > 0 && (double)typical_size(b->g, b->c->extents[rows]) *
                                           (double)typical_size(b->g, b->c->extents[columns]) >
                                       cached_floats(b);
}

/* Each panel in turn meets a band of rows, which stays in the cache. If all of b does too, a band
 * is one work-item's rows. */
static expr blocks_in_band(const struct blocked *b, expr blocks)
{
    struct graph *g = b->g;
    expr one = expr_index(g, 1);
    if (!exceeds_cache(b, AXIS_K, AXIS_N))
        return one;
    const int64_t fitting = cached_floats(b) / typical_size(g, b->c->extents[AXIS_K]);
    const int64_t rows = fitting > LEAST_BAND_ROWS ? fitting : LEAST_BAND_ROWS;
    expr most = expr_index(g, rows / ((int64_t)b->passes * b->s->item_m) + 1);
    expr bands = expr_max(g, expr_floor_div(g, blocks, most), one);
    return expr_max(g, expr_ceil_div(g, blocks, bands), one);
}

static void find_block(struct blocked *b)
{
    struct graph *g = b->g;
    const struct contraction *c = b->c;
    expr blocks = index_ceiling(g, c->extents[AXIS_M], (int64_t)b->passes * b->s->item_m);
    expr panels = index_quotient(g, c->b.readable, b->s->item_n);
    expr band = blocks_in_band(b, blocks);
    const int groups = groups_in_vector(b->s);
    const struct shape grid = {4,
                               {index_quotient(g, c->extents[AXIS_BATCH], groups),
                                expr_ceil_div(g, blocks, band), panels, band}};
    expr item =
        kernel_independent_items(b->k, shape_size(g, &grid), b->target->efficient_group_size);
    const struct position p = shape_unflatten(g, &grid, item);
    b->batch = groups > 1
                   ? expr_scale(g, kernel_name(b->k, "groups", p.at[0], grid.dims[0]), groups)
                   : name_batch(b->k, g, c, p.at[0]);
    b->panel = kernel_name(b->k, "panel", p.at[2], panels);
    expr in_band = kernel_name(b->k, "in_band", p.at[3], band);
    expr first = expr_mul(g, kernel_name(b->k, "band", p.at[1], grid.dims[1]), band);
    b->block = kernel_guard(b->k, "block", expr_add(g, first, in_band), blocks);
    b->band_tile = expr_scale(g, in_band, b->passes);
    b->band_tiles = typical_size(g, band) * b->passes;
}

static void open_passes(struct blocked *b)
{
    struct graph *g = b->g;
    expr rows = b->c->extents[AXIS_M];
    expr pass = kernel_loop(b->k, "pass", expr_index(g, b->passes));
    expr tile = kernel_guard(b->k, "tile", index_combine(g, b->block, b->passes, pass),
                             index_ceiling(g, rows, b->s->item_m));
    b->band_tile = expr_add(g, b->band_tile, pass);
    b->first_row = expr_scale(g, tile, b->s->item_m);
    for (int i = 0; i < b->s->item_m; i++)
        b->rows[i] = kernel_clamp(b->k, "row", expr_offset(g, b->first_row, i), rows);
}

static expr first_column(const struct blocked *b)
{
    return expr_scale(b->g, b->panel, b->s->item_n);
}

static expr panel_at(const struct blocked *b, expr column, expr at)
{
    return operand_at(b->g, &b->c->b, b->batch, expr_add(b->g, first_column(b), column), at);
}

/* A loop along k, which is skipped if no row from `first_row` on is used. */
static expr loop_for_rows(const struct blocked *b, const char *name, expr first_row, expr count)
{
    kernel_if(b->k, is_row_used(b->g, b->c, b->batch, first_row));
    return kernel_loop(b->k, name, count);
}

/* Once for all the passes. */
static void unpack_panel(const struct blocked *b)
{
    struct kernel *k = b->k;
    const int depth = kernel_depth(k);
    expr lane = kernel_lane(k, b->s->width);
    kernel_line(k, "%s unpacked[%d][%d];", kernel_type(k, TYPE_F32, lane),
                (int)b->c->extents[AXIS_K]->min, b->sums.vectors);
    expr first_row = expr_scale(b->g, b->block, (int64_t)b->passes * b->s->item_m);
    expr at = loop_for_rows(b, "k", first_row, b->c->extents[AXIS_K]);
    expr j = kernel_unrolled_loop(k, "j", b->sums.vectors);
    expr column = index_combine(b->g, j, b->s->width, lane);
    const char *vector = emit_vector(k, panel_at(b, column, at), lane);
    kernel_line(k, "unpacked[%s][%s] = %s;", emit_scalar(k, at), emit_scalar(k, j), vector);
    kernel_close_to(k, depth);
}

static expr count_runs(struct graph *g, const struct contraction *c)
{
    return expr_is(c->k_run, 0) ? c->k_run : expr_floor_div(g, c->extents[AXIS_K], c->k_run);
}

int64_t stride_in_runs(struct graph *g, const struct contraction *c)
{
    expr step = expr_var(g, AXIS_K, c->k_run);
    expr run = expr_var(g, FLAT_AXES, count_runs(g, c));
    expr a = operand_at(g, &c->a, NULL, NULL, expr_add(g, expr_mul(g, run, c->k_run), step));
    const bool is_padded =
        a->op == OP_SELECT && expr_is(a->args[2], 0) && !(a->args[0]->vars & step->vars);
    expr load = is_padded ? a->args[1] : a;
    /* A constant's elements may become literals, which have no address. */
    if (load->op != OP_LOAD || load->source->data || c->k_run->min == 0)
        return 0;
    expr address = load_address(g, load);
    expr stride = address_stride(g, address, step);
    if (!stride || (address->has & (HAS_LOAD | HAS_CHECK)) || !expr_is_const(stride) ||
        stride->min < 0)
        return 0;
    return expr_mul(g, stride, c->k_run)->max <= (is_padded ? MAX_ZEROS : INT32_MAX) ? stride->min
                                                                                     : 0;
}

/* Rows in the padding read zeros instead, which leaves the innermost loop without a branch. */
static void point_at_rows(const struct blocked *b, expr run_start)
{
    const char *zeros = NULL;
    for (int i = 0; i < b->s->item_m; i++) {
        expr a = operand_at(b->g, &b->c->a, b->batch, b->rows[i], run_start);
        if (a->op != OP_LOAD && !zeros)
            zeros = emit_pointer(b->k, expr_load(b->g, b->zeros, (expr[]){expr_index(b->g, 0)}));
        const char *pointer = zeros;
        if (a->op == OP_LOAD) {
            pointer = emit_pointer(b->k, a);
        } else if (a->op == OP_SELECT) {
            const char *is_inside = emit_scalar(b->k, a->args[0]);
            pointer = kernel_format(b->k, "%s ? %s : %s", is_inside, emit_pointer(b->k, a->args[1]),
                                    zeros);
        }
        kernel_line(b->k, "global const float *a%d = %s;", i, pointer);
    }
}

static void prefetch_weights(const struct blocked *b, expr at)
{
    expr zero = expr_index(b->g, 0);
    expr start = panel_at(b, zero, zero);
    if (start->op == OP_CAST)
        start = start->args[0];
    if (b->c->b.packs_at_load && start->op == OP_LOAD && exceeds_cache(b, AXIS_K, AXIS_N))
        prefetch_next_panel(&b->sums, b->g, start, b->c->extents[AXIS_K], at, b->band_tile,
                            b->band_tiles);
}

static void multiply_groups(const struct blocked *b, expr run_start)
{
    struct graph *g = b->g;
    struct kernel *k = b->k;
    const struct schedule *s = b->s;
    expr lane = kernel_lane(k, s->width);
    expr group = expr_add(g, b->batch, index_quotient(g, lane, s->item_n));
    expr column = index_digit(g, lane, 1, s->item_n);
    for (int i = 0; i < s->item_m; i++)
        kernel_line(k, "const %s inputs%d = %s;", kernel_type(k, TYPE_F32, lane), i,
                    unaligned_vector(k, kernel_format(k, "a%d", i), s->width));
    for (int step = 0; step < s->item_n; step++) {
        expr weights = operand_at(g, &b->c->b, group, column, expr_offset(g, run_start, step));
        for (int i = 0; i < s->item_m; i++)
            add_product(&b->sums, i, 0,
                        spread_over_groups(k, s, kernel_format(k, "inputs%d", i), step),
                        emit_vector(k, weights, lane));
    }
}

static void multiply_run(const struct blocked *b, expr run_start, int64_t stride)
{
    struct graph *g = b->g;
    struct kernel *k = b->k;
    const struct contraction *c = b->c;
    expr lane = kernel_lane(k, b->s->width);
    expr step = kernel_loop(k, "k", c->k_run);
    expr at = expr_add(g, run_start, step);
    prefetch_weights(b, at);
    for (int i = 0; i < b->s->item_m; i++) {
        const char *a =
            stride ? kernel_format(k, "a%d[%s]", i, emit_scalar(k, expr_scale(g, step, stride)))
                   : emit_scalar(k, operand_at(g, &c->a, b->batch, b->rows[i], at));
        for (int j = 0; j < b->sums.vectors; j++) {
            expr column = expr_offset(g, lane, (int64_t)j * b->s->width);
            add_product(&b->sums, i, j, a,
                        b->unpacks ? kernel_format(k, "unpacked[%s][%d]", emit_scalar(k, at), j)
                                   : emit_vector(k, panel_at(b, column, at), lane));
        }
    }
}

static void multiply(const struct blocked *b)
{
    struct graph *g = b->g;
    const struct contraction *c = b->c;
    const int depth = kernel_depth(b->k);
    expr run_start = expr_mul(g, loop_for_rows(b, "run", b->first_row, count_runs(g, c)), c->k_run);
    const int64_t stride = stride_in_runs(g, c);
    if (stride)
        point_at_rows(b, run_start);
    if (groups_in_vector(b->s) > 1)
        multiply_groups(b, run_start);
    else
        multiply_run(b, run_start, stride);
    kernel_close_to(b->k, depth);
}

void write_blocked(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct contraction *c = p->contraction;
    struct kernel *k = begin_launch(p, "blocked");
    struct blocked b = {.g = p->gen.g,
                        .k = k,
                        .c = c,
                        .s = s,
                        .sums = register_tile_for(k, s),
                        .target = p->gen.target,
                        .passes = s->tile_m > 0 ? s->tile_m / s->item_m : 1,
                        .unpacks = !c->b.packs_at_load && c->b.element->op != OP_LOAD &&
                                   unpacks_panels(p->gen.target, c, s),
                        .zeros = p->view};
    find_block(&b);
    if (b.unpacks)
        unpack_panel(&b);
    open_passes(&b);
    const struct tile_place place = {b.batch, b.panel, b.first_row, groups_in_vector(s)};
    if (exceeds_cache(&b, AXIS_M, AXIS_N))
        prefetch_results(&b.sums, b.g, c, &place);
    declare_registers(&b.sums);
    multiply(&b);
    store_register_tile(&b.sums, b.g, b.target, c, &place);
    add_launch(p, k, out);
}
