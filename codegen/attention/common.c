#include "codegen/attention/attention.h"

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

const char *emit_score(const struct attention_writer *w, expr row, expr key, const char *product,
                       expr lane)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row, [ATTENTION_KEY] = key};
    expr result = kernel_register(w->k, product, TYPE_F32, lane);
    return emit_vector(w->k, expr_at(w->g, w->a->score, point, &result), lane);
}

const char *emit_scale(const struct attention_writer *w, expr row, const char *largest,
                       const char *total, expr lane)
{
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row};
    const expr results[] = {kernel_register(w->k, largest, TYPE_F32, lane),
                            kernel_register(w->k, total, TYPE_F32, lane)};
    return emit_vector(w->k, expr_at(w->g, w->a->scale, point, results), lane);
}

void emit_result(const struct attention_writer *w, expr row, expr feature, const char *result,
                 expr lane)
{
    const struct node *mixture = w->a->mixture;
    const expr flat[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row, [ATTENTION_FEATURE] = feature};
    expr point[MAX_AXES] = {0};
    for (int i = 0; i < mixture->axis_count; i++) {
        if (!(mixture->inner & var_bit(i)))
            point[i] = expr_at(w->g, w->a->point[i], flat, NULL);
    }
    expr sum = kernel_register(w->k, result, TYPE_F32, lane);
    for (int i = 0; i < mixture->stores.count; i++)
        emit_store_at(w->k, w->g, &mixture->stores.items[i], point, &sum, lane);
}
