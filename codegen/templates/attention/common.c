/* The parts of a kernel that all three templates write alike: where its operands come from, how a
 * product becomes a score, and the epilogue. */
#include "codegen/templates/attention/attention.h"

enum {
    MOST_INTERLEAVED = 8 /* batches, whose keys and values share the cache */
};

struct attention_writer begin_attention(const struct problem *p, const struct schedule *s,
                                        const char *kind)
{
    return (struct attention_writer){p->gen.g, begin_launch(p, kind), p->gen.target, p->attention,
                                     .s = s};
}

static expr count_all_key_tiles(const struct attention_writer *w)
{
    return index_ceiling(w->g, w->a->extents[ATTENTION_KEY], w->s->tile_n);
}

/* As one argument, the ranges' condition does not keep layers from sharing a kernel. */
static struct key_range stored_range(const struct attention_writer *w, expr first_row)
{
    struct graph *g = w->g;
    struct key_ranges ranges = *w->a->ranges;
    expr zero = expr_index(g, 0);
    if (!expr_is(ranges.exist, 1)) {
        const char *flag =
            kernel_argument(w->k, expr_select(g, ranges.exist, expr_index(g, 1), zero));
        ranges.exist = expr_less(g, zero, kernel_variable(w->k, flag, expr_index(g, 2)));
    }
    return visible_keys(g, &ranges, w->batch, first_row, w->s->tile_m);
}

static void find_key_tiles(struct attention_writer *w, expr first_row)
{
    struct graph *g = w->g;
    w->tile_count = count_all_key_tiles(w);
    const struct key_range all = {expr_index(g, 0), w->a->extents[ATTENTION_KEY]};
    struct key_range keys = all;
    if (w->s->tile_m <= FEW_QUERIES)
        keys = window_of_rows(w, first_row, w->s->tile_m);
    if (keys.first == all.first && keys.end == all.end) {
        if (!w->a->ranges)
            return;
        keys = stored_range(w, first_row);
    }
    expr limit = expr_offset(g, w->tile_count, 1);
    expr end = kernel_name(w->k, "end_tile", index_ceiling(g, keys.end, w->s->tile_n), limit);
    w->first_tile =
        kernel_name(w->k, "first_tile", index_quotient(g, keys.first, w->s->tile_n), limit);
    w->tile_count = kernel_name(w->k, "tile_count", expr_sub(g, end, w->first_tile), limit);
}

/* Under a causal mask the last rows take longest. They start first, in several batches at once, so
 * that a GPU does not end with a few long groups. */
static int count_interleaved(const struct attention_writer *w)
{
    int count = w->a->ranges && w->target->gpu ? MOST_INTERLEAVED : 1;
    while (count > 1 && !expr_divisible(w->g, w->a->extents[ATTENTION_BATCH], count))
        count--;
    return count;
}

expr place_attention_group(struct attention_writer *w, int group_size)
{
    struct graph *g = w->g;
    expr batches = w->a->extents[ATTENTION_BATCH];
    expr tiles = index_ceiling(g, w->a->extents[ATTENTION_ROW], w->s->tile_m);
    const int interleaved = count_interleaved(w);
    const struct shape grid = {
        3, {index_quotient(g, batches, interleaved), tiles, expr_index(g, interleaved)}};
    expr group;
    if (w->target->has_local_memory)
        kernel_groups(w->k, shape_size(g, &grid), group_size, &group, &w->item);
    else
        group =
            kernel_independent_items(w->k, shape_size(g, &grid), w->target->efficient_group_size);
    w->group_size = group_size;
    const struct position place = shape_unflatten(g, &grid, group);
    w->batch = kernel_name(w->k, "batch", index_combine(g, place.at[0], interleaved, place.at[2]),
                           batches);
    expr tile = w->a->ranges ? expr_sub(g, expr_offset(g, tiles, -1), place.at[1]) : place.at[1];
    expr first_row = expr_scale(g, kernel_name(w->k, "row_tile", tile, tiles), w->s->tile_m);
    find_key_tiles(w, first_row);
    return first_row;
}

expr first_key_in(const struct attention_writer *w, expr tile)
{
    if (w->first_tile)
        tile = kernel_name(w->k, "key_tile", expr_add(w->g, w->first_tile, tile),
                           count_all_key_tiles(w));
    return expr_scale(w->g, tile, w->s->tile_n);
}

static expr operand_with(const struct attention *a, enum attention_axis lines,
                         enum attention_axis columns)
{
    return lines == ATTENTION_ROW ? a->query : columns == ATTENTION_DEPTH ? a->key : a->value;
}

struct stage stage_for(const struct attention_writer *w, enum attention_axis lines,
                       enum attention_axis columns, struct shared_tile tile)
{
    const int width = chunk_elements(tile.type);
    return (struct stage){
        w->k,
        w->g,
        w->item,
        w->group_size,
        operand_with(w->a, lines, columns),
        .lines = {(int)lines, tile.rows, w->a->extents[lines], false},
        .columns = {(int)columns, tile.row_chunks * width, w->a->extents[columns], false},
        .width = width,
        .tile = tile};
}

expr element_at(const struct attention_writer *w, enum attention_axis lines, expr line,
                enum attention_axis columns, expr column)
{
    expr point[MAX_AXES] = {w->batch};
    point[lines] = line;
    point[columns] = column;
    return expr_at(w->g, operand_with(w->a, lines, columns), point, NULL);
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

struct softmax softmax_for(const struct attention_writer *w, const char *subscript, int number,
                           int width)
{
    return (struct softmax){w->k,
                            w->g,
                            w->target,
                            kernel_lane(w->k, width),
                            .largest = kernel_format(w->k, "largest%s[%d]", subscript, number),
                            .total = kernel_format(w->k, "totals%s[%d]", subscript, number),
                            .top = kernel_format(w->k, "top_%d", number),
                            .drops_nan = w->a->drops_nan};
}

void emit_score(const struct attention_writer *w, const struct softmax *softmax, expr row,
                expr wanted, expr key, const char *held)
{
    expr lane = softmax->lane;
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row, [ATTENTION_KEY] = key};
    expr product = kernel_register(w->k, held, TYPE_F32, lane);
    expr score = expr_at(w->g, w->a->score, point, &product);
    if (score != product)
        kernel_line(w->k, "%s = %s;", held, emit_vector(w->k, score, lane));
    if (wanted != key)
        kernel_line(w->k, "%s = %s ? %s : -INFINITY;", held,
                    emit_scalar(w->k, expr_less(w->g, wanted, w->a->extents[ATTENTION_KEY])), held);
    softmax_observe(softmax, held);
}

const char *emit_scale(const struct attention_writer *w, const struct softmax *softmax, expr row)
{
    expr lane = softmax->lane;
    const expr point[MAX_AXES] = {w->batch, [ATTENTION_ROW] = row};
    const expr results[] = {kernel_register(w->k, softmax->largest, TYPE_F32, lane),
                            kernel_register(w->k, softmax->total, TYPE_F32, lane)};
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
                         index_quotient(g, features, at_once));
        emit_result(w, row, index_combine(g, at, at_once, lane),
                    at_once < width ? kernel_format(w->k, "%s.s%x", results, i) : results, lane);
        kernel_close_to(w->k, depth);
    }
}
