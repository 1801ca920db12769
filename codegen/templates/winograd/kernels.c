/* Two kernels: one turns stored products into outputs, and one, for CPUs, does all the steps. */
#include "codegen/templates/winograd/winograd.h"

#include "codegen/templates/blocked/blocked.h"

enum {
    MAX_PRIVATE_FLOATS = 64 * 1024,
    WISHED_GROUP_SIZE = 64
};

struct winograd {
    struct graph *g;
    struct kernel *k;
    const struct convolution *c;
    const struct schedule *s;
    int points; /* along a side */
    expr lane;
    bool unrolls;
};

bool winograd_fits(const struct problem *p, const struct schedule *s)
{
    const struct convolution *c = p->view;
    if ((side_of(s) != 2 && side_of(s) != 4) || s->width < 1 ||
        s->width > p->gen.target->vector_width || c->filter_count->min % s->width != 0)
        return false;
    if (s->tile_m == 0)
        return true;
    const int points = winograd_points(side_of(s));
    return p->gen.target->has_large_private_memory && blocked_fits(p, s) && s->tile_n > 0 &&
           s->tile_k > 0 && s->tile_m % s->item_m == 0 && s->tile_n % s->item_n == 0 &&
           s->tile_k % s->width == 0 && c->filter_count->min % s->tile_n == 0 &&
           c->channel_count->min % s->tile_k == 0 &&
           (int64_t)points * points * s->tile_m * (s->tile_n + s->tile_k) <= MAX_PRIVATE_FLOATS;
}

static struct image_tile find_tile(const struct winograd *w, expr number)
{
    static const char *const names[] = {"image", "down", "across"};
    const struct shape grid = tile_grid(w->g, w->c, side_of(w->s));
    struct position p = shape_unflatten(w->g, &grid, number);
    for (int i = 0; i < COUNT_OF(names); i++)
        p.at[i] = kernel_name(w->k, names[i], p.at[i], grid.dims[i]);
    return tile_at(w->g, side_of(w->s), p.at);
}

static expr held_vector(const struct winograd *w, const char *text)
{
    return kernel_register(w->k, text, TYPE_F32, w->lane);
}

/* Loops over the tile's outputs that exist, and returns their number within the tile. */
static expr open_outputs(const struct winograd *w, const struct image_tile *tile, bool unrolls,
                         expr *point)
{
    expr number = expr_index(w->g, 0);
    for (int i = 0; i < 2; i++) {
        expr axis = w->c->windows[i].output;
        expr step = kernel_short_loop(w->k, "i", side_of(w->s), unrolls);
        point[axis->number] =
            kernel_guard(w->k, "at", expr_add(w->g, tile->starts[i], step), axis->extent);
        number = index_combine(w->g, number, side_of(w->s), step);
    }
    return number;
}

/* A GPU keeps an array in registers only if all its subscripts are constants. */
static void replace_output(const struct winograd *w, const char *number)
{
    if (!w->unrolls) {
        kernel_line(w->k, "outputs[%s] = sum;", number);
        return;
    }
    for (int i = 0; i < side_of(w->s) * side_of(w->s); i++)
        kernel_line(w->k, "outputs[%d] = %s == %d ? sum : outputs[%d];", i, number, i, i);
}

/* Replaces the outputs that have a bit in `redo`. */
static void convolve_directly(const struct winograd *w, const struct image_tile *tile, expr *point)
{
    struct graph *g = w->g;
    const struct accumulator *sum = &w->c->node->accumulators.items[0];
    const char *number = emit_scalar(w->k, open_outputs(w, tile, false, point));
    kernel_open(w->k, "if (redo >> (%s) & 1)", number);
    declare_accumulator(w->k, g, "sum", sum, w->lane);
    const int depth = kernel_depth(w->k);
    kernel_open(w->k, "if (!is_tame || !(blank >> (%s) & 1))", number);
    for (int i = 0; i < 2; i++) {
        expr tap = w->c->windows[i].tap;
        point[tap->number] = kernel_short_loop(w->k, "tap", WINOGRAD_TAPS, false);
    }
    expr channel = kernel_loop(w->k, "channel", w->c->channel_count);
    place_axes(g, &w->c->channels, channel, point);
    const struct accumulator here = accumulator_at(g, sum, point, NULL);
    emit_accumulate(w->k, "sum", &here, w->lane);
    kernel_close_to(w->k, depth);
    replace_output(w, number);
}

static const char *subscripts(const struct winograd *w, expr tile, expr point, expr last)
{
    const char *first = emit_scalar(w->k, tile);
    const char *second = emit_scalar(w->k, point);
    return kernel_format(w->k, "[%s][%s][%s]", first, second, emit_scalar(w->k, last));
}

/* `tile` and `vector` count within the private array, if the products are in one. */
static expr product_at(const struct winograd *w, expr tile, expr point, expr vector)
{
    if (w->s->tile_m > 0)
        return held_vector(w,
                           kernel_format(w->k, "products%s", subscripts(w, tile, point, vector)));
    const expr index[] = {point, tile, index_combine(w->g, vector, w->s->width, w->lane)};
    return expr_load(w->g, w->c->transformed, index);
}

/* Declares `rows`, which holds each row of the products, transformed. */
static void declare_rows(const struct winograd *w, expr tile, expr vector)
{
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "%s rows[%d][%d];", kernel_type(k, TYPE_F32, w->lane), w->points, side_of(w->s));
    expr row = kernel_short_loop(k, "row", w->points, w->unrolls);
    struct line line = {.count = w->points};
    for (int i = 0; i < w->points; i++)
        line.at[i] =
            product_at(w, tile, index_combine(w->g, row, w->points, expr_index(w->g, i)), vector);
    line = transform_products(w->g, side_of(w->s), &line);
    for (int i = 0; i < line.count; i++)
        kernel_line(k, "rows[%s][%d] = %s;", emit_scalar(k, row), i,
                    emit_vector(k, line.at[i], w->lane));
    kernel_close_to(k, depth);
}

/* Transforms the columns of `rows`. Declares `outputs`, and their sum, `total`. */
static void declare_outputs(const struct winograd *w)
{
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    const int side = side_of(w->s);
    kernel_line(k, "%s outputs[%d], total = 0;", kernel_type(k, TYPE_F32, w->lane), side * side);
    const char *column = emit_scalar(k, kernel_short_loop(k, "column", side, w->unrolls));
    struct line line = {.count = w->points};
    for (int i = 0; i < w->points; i++)
        line.at[i] = held_vector(w, kernel_format(k, "rows[%d][%s]", i, column));
    line = transform_products(w->g, side, &line);
    expr sum = NULL;
    for (int i = 0; i < side; i++) {
        kernel_line(k, "outputs[%d + %s] = %s;", i * side, column,
                    emit_vector(k, line.at[i], w->lane));
        sum = sum ? expr_add(w->g, sum, line.at[i]) : line.at[i];
    }
    kernel_line(k, "total += %s;", emit_vector(k, sum, w->lane));
    kernel_close_to(k, depth);
}

/* The transforms spread an infinity or a NaN over the tile, and may overflow on a huge number, such
 * as one that marks missing data. All of such a tile is computed afresh. */
static void finish_tile(const struct winograd *w, const struct image_tile *tile, expr filter)
{
    struct kernel *k = w->k;
    declare_outputs(w);
    kernel_line(k, "const bool is_tame = %s(fabs(total) < 1e15f);", w->s->width > 1 ? "all" : "");
    kernel_line(k, "const uint redo = is_tame ? spoilt : ~0U;");
    const int depth = kernel_depth(k);
    expr point[MAX_AXES] = {0};
    place_axes(w->g, &w->c->images, tile->image, point);
    place_axes(w->g, &w->c->filters, expr_add(w->g, filter, w->lane), point);
    kernel_open(k, "if (redo)");
    convolve_directly(w, tile, point);
    kernel_close_to(k, depth);
    const char *number = emit_scalar(k, open_outputs(w, tile, w->unrolls, point));
    expr result = held_vector(w, kernel_format(k, "outputs[%s]", number));
    for (int i = 0; i < w->c->node->stores.count; i++)
        emit_store_at(k, w->g, &w->c->node->stores.items[i], point, &result, w->lane);
    kernel_close_to(k, depth);
}

static void write_outputs(const struct winograd *w)
{
    struct graph *g = w->g;
    const struct convolution *c = w->c;
    const struct schedule *s = w->s;
    const struct shape grid = {
        2, {count_tiles(g, c, side_of(s)), expr_index(g, c->filter_count->min / s->width)}};
    const struct position p = shape_unflatten(
        g, &grid, kernel_independent_items(w->k, shape_size(g, &grid), WISHED_GROUP_SIZE));
    expr number = kernel_name(w->k, "tile", p.at[0], grid.dims[0]);
    expr vector = kernel_name(w->k, "vector", p.at[1], grid.dims[1]);
    const struct image_tile tile = find_tile(w, number);
    declare_spoilt_outputs(w->k, g, c, &tile, w->unrolls);
    declare_rows(w, number, vector);
    finish_tile(w, &tile, expr_scale(g, vector, s->width));
}

static expr rolled_loop(const struct winograd *w, const char *name, int extent)
{
    return kernel_short_loop(w->k, name, extent, false);
}

static const char *input_vector(const struct winograd *w, expr slot, expr row, expr column,
                                expr vector)
{
    expr point = index_combine(w->g, row, w->points, column);
    return kernel_format(w->k, "inputs.vectors%s", subscripts(w, slot, point, vector));
}

/* Transforms down each column, or else along each row, in place. */
static void transform_lines(const struct winograd *w, const struct image_tile *tile, expr slot,
                            expr first_channel)
{
    struct graph *g = w->g;
    const int depth = kernel_depth(w->k);
    expr across = rolled_loop(w, tile ? "column" : "row", w->points);
    expr vector = rolled_loop(w, "vector", w->s->tile_k / w->s->width);
    expr channel = expr_add(g, first_channel, index_combine(g, vector, w->s->width, w->lane));
    const char *places[MAX_POINTS];
    struct line line = {.count = w->points};
    for (int i = 0; i < w->points; i++) {
        expr along = expr_index(g, i);
        places[i] = input_vector(w, slot, tile ? along : across, tile ? across : along, vector);
        line.at[i] =
            tile ? tile_input(g, w->c, tile, along, across, channel) : held_vector(w, places[i]);
    }
    line = transform_inputs(g, side_of(w->s), &line);
    const char *results[MAX_POINTS];
    for (int i = 0; i < w->points; i++)
        results[i] = emit_vector(w->k, line.at[i], w->lane);
    for (int i = 0; i < w->points; i++)
        kernel_line(w->k, "%s = %s;", places[i], results[i]);
    kernel_close_to(w->k, depth);
}

static void transform_tiles(const struct winograd *w, expr first_tile, expr first_channel)
{
    const int depth = kernel_depth(w->k);
    expr slot = rolled_loop(w, "slot", w->s->tile_m);
    expr number = kernel_clamp(w->k, "tile", expr_add(w->g, first_tile, slot),
                               count_tiles(w->g, w->c, side_of(w->s)));
    const struct image_tile tile = find_tile(w, number);
    transform_lines(w, &tile, slot, first_channel);
    transform_lines(w, NULL, slot, first_channel);
    kernel_close_to(w->k, depth);
}

/* Where in `products` a register tile belongs. */
struct corner {
    expr slot;
    expr point;
    expr vector;
};

/* Opens loops over the register tile, and names the sum and its place in `products`. */
static const char *open_products(const struct winograd *w, const struct register_tile *sums,
                                 const struct corner *corner, const char **sum)
{
    expr i;
    expr j;
    *sum = kernel_format(w->k, "acc%s", open_register_loops(sums, &i, &j));
    return kernel_format(w->k, "products%s",
                         subscripts(w, expr_add(w->g, corner->slot, i), corner->point,
                                    expr_add(w->g, corner->vector, j)));
}

/* Every chunk but the first adds to the products so far. */
static void resume_sums(const struct winograd *w, const struct register_tile *sums,
                        const struct corner *corner, expr chunk)
{
    const int depth = kernel_depth(w->k);
    kernel_open(w->k, "if (%s > 0)", emit_scalar(w->k, chunk));
    const char *sum;
    const char *product = open_products(w, sums, corner, &sum);
    kernel_line(w->k, "%s = %s;", sum, product);
    kernel_close_to(w->k, depth);
}

static void multiply_points(const struct winograd *w, expr group, expr chunk)
{
    struct graph *g = w->g;
    struct kernel *k = w->k;
    const struct schedule *s = w->s;
    struct value *filters = w->c->transformed;
    const struct register_tile sums = register_tile_for(k, s);
    const int panels = s->tile_n / s->item_n;
    expr panel = rolled_loop(w, "panel", panels);
    expr point = rolled_loop(w, "point", w->points * w->points);
    expr pass = rolled_loop(w, "pass", s->tile_m / s->item_m);
    const struct corner corner = {expr_scale(g, pass, s->item_m), point,
                                  expr_scale(g, panel, sums.vectors)};
    declare_registers(&sums);
    const int depth = kernel_depth(k);
    if (!expr_is(chunk, 0))
        resume_sums(w, &sums, &corner, chunk);

    expr step = kernel_loop(k, "k", expr_index(g, s->tile_k));
    expr zero = expr_index(g, 0);
    expr index[] = {index_combine(g, group, panels, panel), chunk, point, zero, zero};
    prefetch_next_panel(&sums, g, expr_load(g, filters, index), expr_index(g, s->tile_k), step,
                        pass, s->tile_m / s->item_m);
    index[3] = step;
    for (int i = 0; i < sums.rows; i++) {
        const char *input = kernel_format(
            k, "inputs.scalars%s", subscripts(w, expr_offset(g, corner.slot, i), point, step));
        for (int j = 0; j < sums.vectors; j++) {
            index[4] = expr_offset(g, w->lane, (int64_t)j * s->width);
            add_product(&sums, i, j, input, emit_vector(k, expr_load(g, filters, index), w->lane));
        }
    }
    kernel_close_to(k, depth);
    const char *sum;
    const char *product = open_products(w, &sums, &corner, &sum);
    kernel_line(k, "%s = %s;", product, sum);
}

static void finish_tiles(const struct winograd *w, expr first_tile, expr first_filter)
{
    struct graph *g = w->g;
    expr slot = rolled_loop(w, "slot", w->s->tile_m);
    expr number = kernel_guard(w->k, "tile", expr_add(g, first_tile, slot),
                               count_tiles(g, w->c, side_of(w->s)));
    const struct image_tile tile = find_tile(w, number);
    declare_spoilt_outputs(w->k, g, w->c, &tile, w->unrolls);
    expr vector = rolled_loop(w, "vector", w->s->tile_n / w->s->width);
    declare_rows(w, slot, vector);
    finish_tile(w, &tile, expr_add(g, first_filter, expr_scale(g, vector, w->s->width)));
}

static void write_all_steps(const struct winograd *w)
{
    struct graph *g = w->g;
    const struct convolution *c = w->c;
    const struct schedule *s = w->s;
    /* Consecutive work-items share their filters. */
    const struct shape grid = {2,
                               {expr_index(g, c->filter_count->min / s->tile_n),
                                index_ceiling(g, count_tiles(g, c, side_of(s)), s->tile_m)}};
    const struct position p =
        shape_unflatten(g, &grid, kernel_independent_items(w->k, shape_size(g, &grid), 1));
    expr group = kernel_name(w->k, "group", p.at[0], grid.dims[0]);
    expr first_tile = expr_scale(g, kernel_name(w->k, "block", p.at[1], grid.dims[1]), s->tile_m);

    const char *type = kernel_type(w->k, TYPE_F32, w->lane);
    const char *size = kernel_format(w->k, "[%d][%d]", s->tile_m, w->points * w->points);
    kernel_line(w->k, "union { %s vectors%s[%d]; float scalars%s[%d]; } inputs;", type, size,
                s->tile_k / s->width, size, s->tile_k);
    kernel_line(w->k, "%s products%s[%d];", type, size, s->tile_n / s->width);
    expr chunk = rolled_loop(w, "chunk", (int)(c->channel_count->min / s->tile_k));
    transform_tiles(w, first_tile, expr_scale(g, chunk, s->tile_k));
    multiply_points(w, group, chunk);
    kernel_close_to(w->k, 0);
    finish_tiles(w, first_tile, expr_scale(g, group, s->tile_n));
}

void write_winograd(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct winograd w = {p->gen.g, begin_launch(p, "winograd"), p->view, .s = s};
    w.points = winograd_points(side_of(s));
    w.lane = kernel_lane(w.k, s->width);
    w.unrolls = !p->gen.target->runs_items_serially;
    (s->tile_m > 0 ? write_all_steps : write_outputs)(&w);
    add_launch(p, w.k, out);
}
