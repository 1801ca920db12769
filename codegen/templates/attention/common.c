#include "codegen/templates/attention/attention.h"

expr place_attention_group(struct attention_writer *w, int group_size, expr *item)
{
    struct graph *g = w->g;
    expr tiles = expr_ceil_div(g, w->a->extents[ATTENTION_ROW], expr_index(g, w->s->tile_m));
    const struct shape grid = {2, {w->a->extents[ATTENTION_BATCH], tiles}};
    expr group;
    kernel_groups(w->k, shape_size(g, &grid), group_size, &group, item);
    const struct position place = shape_unflatten(g, &grid, group);
    w->batch = kernel_name(w->k, "batch", place.at[0], grid.dims[0]);
    return expr_scale(g, kernel_name(w->k, "row_tile", place.at[1], tiles), w->s->tile_m);
}

expr query_at(const struct attention_writer *w, expr row, expr depth)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row, [ATTENTION_DEPTH] = depth};
    return expr_at(w->g, w->a->query, point, NULL);
}

expr key_at(const struct attention_writer *w, expr key, expr depth)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_KEY] = key, [ATTENTION_DEPTH] = depth};
    return expr_at(w->g, w->a->key, point, NULL);
}

expr value_at(const struct attention_writer *w, expr key, expr feature)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_KEY] = key, [ATTENTION_FEATURE] = feature};
    return expr_at(w->g, w->a->value, point, NULL);
}

expr rows_in_lanes(const struct attention_writer *w, expr vector, expr lane)
{
    struct graph *g = w->g;
    expr rows = w->a->extents[ATTENTION_ROW];
    if (expr_divisible(g, rows, lane->extent->min)) {
        vector = kernel_clamp(w->k, "rows", vector, expr_floor_div(g, rows, lane->extent));
        return expr_add(g, expr_mul(g, vector, lane->extent), lane);
    }
    return expr_min(g, expr_add(g, expr_mul(g, vector, lane->extent), lane),
                    expr_offset(g, rows, -1));
}

void emit_padded_score(const struct attention_writer *w, expr row, expr wanted, expr key,
                       const char *held, expr lane)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row, [ATTENTION_KEY] = key};
    expr product = kernel_register(w->k, held, TYPE_F32, lane);
    expr score = expr_at(w->g, w->a->score, point, &product);
    if (score != product)
        kernel_line(w->k, "%s = %s;", held, emit_vector(w->k, score, lane));
    if (wanted != key)
        kernel_line(w->k, "%s = %s ? %s : -INFINITY;", held,
                    emit_scalar(w->k, expr_less(w->g, wanted, w->a->extents[ATTENTION_KEY])), held);
}

const char *emit_scale(const struct attention_writer *w, expr row, const char *largest,
                       const char *total, expr lane)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row};
    const expr results[] = {kernel_register(w->k, largest, TYPE_F32, lane),
                            kernel_register(w->k, total, TYPE_F32, lane)};
    return emit_vector(w->k, expr_at(w->g, w->a->scale, point, results), lane);
}

void place_mixture(struct graph *g, const struct attention *a, const expr *flat, expr *point)
{
    for (int i = 0; i < a->mixture->axis_count; i++) {
        if (!(a->mixture->inner & var_bit(i)))
            point[i] = expr_at(g, a->point[i], flat, NULL);
    }
}

static void emit_result(const struct attention_writer *w, const struct finished_row *row,
                        expr feature, const char *result, expr lane)
{
    const struct node *mixture = w->a->mixture;
    const expr flat[MAX_AXES] = {
        w->batch, [ATTENTION_ROW] = row->number, [ATTENTION_FEATURE] = feature};
    expr point[MAX_AXES] = {0};
    place_mixture(w->g, w->a, flat, point);
    expr scalar = kernel_lane(w->k, 1);
    const expr results[] = {kernel_register(w->k, result, TYPE_F32, lane),
                            kernel_register(w->k, row->largest, TYPE_F32, scalar),
                            kernel_register(w->k, row->total, TYPE_F32, scalar)};
    for (int i = 0; i < mixture->stores.count; i++)
        emit_store_at(w->k, w->g, &mixture->stores.items[i], point, results, lane);
}

void emit_results(const struct attention_writer *w, const struct finished_row *row, expr run,
                  const char *results, int width)
{
    struct graph *g = w->g;
    expr features = w->a->extents[ATTENTION_FEATURE];
    const int at_once = expr_divisible(g, features, width) ? width : 1;
    const int depth = kernel_depth(w->k);
    expr lane = kernel_lane(w->k, at_once);
    for (int i = 0; i < width / at_once; i++) {
        expr at =
            kernel_guard(w->k, "feature", expr_offset(g, expr_scale(g, run, width / at_once), i),
                         expr_floor_div(g, features, expr_index(g, at_once)));
        emit_result(w, row, expr_add(g, expr_scale(g, at, at_once), lane),
                    at_once < width ? kernel_format(w->k, "%s.s%x", results, i) : results, lane);
        kernel_close_to(w->k, depth);
    }
}
