/* Attention through local memory. For each tile of keys, a work-group multiplies queries by keys a
 * step of the depth at a time, agrees on each row's largest score, and then multiplies the weights
 * by the values a few keys at a time. Each stage is fetched while the one before is multiplied.
 *
 * `tiles` holds either [row or key][depth], or weights as [key][row] and then [key][feature]. */
#include "codegen/templates/attention/tiled.h"

struct tiled {
    struct attention_writer w;
    struct attention_tiles tiles;
    int unrolled_steps;
    expr item;
    expr first_quad; /* of the group's rows */
    expr y;
    expr x;
    expr column; /* x is also a slice and a column of quads of the values */
    expr slice;
    expr key_tiles;
};

/* A block of an operand that the group stages together. */
struct panel {
    int lines;
    int quads; /* in a line */
    int pitch;
    int offset; /* in `tiles` */
    int first_fetch;
};

static int group_size(const struct tiled *t)
{
    return t->tiles.across * t->tiles.down;
}

static int row_quads(const struct tiled *t)
{
    return t->w.s->item_m / QUAD;
}

static int fetch_count(const struct tiled *t, const struct panel *panel)
{
    return (panel->lines * panel->quads + group_size(t) - 1) / group_size(t);
}

static struct panel query_panel(const struct tiled *t)
{
    const struct schedule *s = t->w.s;
    return (struct panel){s->tile_m, s->tile_k / QUAD, t->tiles.depth_pitch, 0, 0};
}

static struct panel key_panel(const struct tiled *t)
{
    const struct panel queries = query_panel(t);
    return (struct panel){t->w.s->tile_n, queries.quads, queries.pitch,
                          queries.lines * queries.pitch, fetch_count(t, &queries)};
}

static struct panel value_panel(const struct tiled *t)
{
    return (struct panel){t->tiles.value_keys, t->tiles.value_quads, t->tiles.value_pitch,
                          t->w.s->tile_n * t->tiles.row_pitch, 0};
}

/* Its steps read local memory, and index no private array. */
static expr reading_loop(const struct tiled *t, const char *name, int extent)
{
    return kernel_partly_unrolled_loop(t->w.k, name, extent, t->unrolled_steps);
}

/* a * factor + b */
static expr combine(const struct tiled *t, expr a, int factor, expr b)
{
    return expr_add(t->w.g, expr_scale(t->w.g, a, factor), b);
}

static expr quotient(const struct tiled *t, expr x, int divisor)
{
    return expr_floor_div(t->w.g, x, expr_index(t->w.g, divisor));
}

static expr remainder_of(const struct tiled *t, expr x, int divisor)
{
    return expr_floor_mod(t->w.g, x, expr_index(t->w.g, divisor));
}

static const char *in_panel(const struct tiled *t, const struct panel *panel, expr line, expr quad)
{
    expr place = expr_offset(t->w.g, combine(t, line, panel->pitch, quad), panel->offset);
    return kernel_format(t->w.k, "tiles[%s]", emit_scalar(t->w.k, place));
}

/* Which of the panel's quads this work-item's `i`th fetch is. */
static expr fetched_quad(const struct tiled *t, int i)
{
    return expr_offset(t->w.g, t->item, (int64_t)i * group_size(t));
}

/* `at` is the first of the lanes' places on an axis. Zeros lie past its end. */
static expr padded(const struct tiled *t, expr element, enum attention_axis axis, expr at,
                   expr lane)
{
    struct graph *g = t->w.g;
    expr extent = t->w.a->extents[axis];
    expr tested = expr_divisible(g, extent, QUAD) ? at : expr_add(g, at, lane);
    return expr_select(g, expr_less(g, tested, extent), element, expr_number(g, TYPE_F32, 0));
}

/* Queries or keys. What lies past their end is never used, so the last one will do there. */
static void fetch_factors(const struct tiled *t, enum attention_axis axis, expr first, expr step)
{
    const struct attention_writer *w = &t->w;
    const bool is_query = axis == ATTENTION_ROW;
    const struct panel panel = is_query ? query_panel(t) : key_panel(t);
    expr lane = kernel_lane(w->k, QUAD);
    for (int i = 0; i < fetch_count(t, &panel); i++) {
        expr number = fetched_quad(t, i);
        expr line = kernel_clamp(w->k, is_query ? "row" : "key",
                                 expr_add(w->g, first, quotient(t, number, panel.quads)),
                                 w->a->extents[axis]);
        expr depth = expr_scale(
            w->g, combine(t, step, panel.quads, remainder_of(t, number, panel.quads)), QUAD);
        expr element = (is_query ? query_at : key_at)(w, line, expr_add(w->g, depth, lane));
        kernel_line(w->k, "next[%d] = %s;", panel.first_fetch + i,
                    emit_vector(w->k, padded(t, element, ATTENTION_DEPTH, depth, lane), lane));
    }
}

static void fetch_queries_and_keys(const struct tiled *t, expr tile, expr step)
{
    fetch_factors(t, ATTENTION_ROW, expr_scale(t->w.g, t->first_quad, QUAD), step);
    fetch_factors(t, ATTENTION_KEY, expr_scale(t->w.g, tile, t->w.s->tile_n), step);
}

static void fetch_values(const struct tiled *t, expr tile, expr part)
{
    const struct attention_writer *w = &t->w;
    struct graph *g = w->g;
    const struct panel panel = value_panel(t);
    expr lane = kernel_lane(w->k, QUAD);
    expr first = combine(t, tile, w->s->tile_n, expr_scale(g, part, panel.lines));
    for (int i = 0; i < fetch_count(t, &panel); i++) {
        expr number = fetched_quad(t, i);
        expr key = expr_add(g, first, quotient(t, number, panel.quads));
        expr feature = expr_scale(g, remainder_of(t, number, panel.quads), QUAD);
        expr element = value_at(w, key, expr_add(g, feature, lane));
        element = expr_select(g, expr_less(g, key, w->a->extents[ATTENTION_KEY]),
                              padded(t, element, ATTENTION_FEATURE, feature, lane),
                              expr_number(g, TYPE_F32, 0));
        kernel_line(w->k, "next[%d] = %s;", i, emit_vector(w->k, element, lane));
    }
}

static void put(const struct tiled *t, struct panel panel)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    expr total = expr_index(t->w.g, (int64_t)panel.lines * panel.quads);
    for (int i = 0; i < fetch_count(t, &panel); i++) {
        expr number = kernel_guard(k, "quad", fetched_quad(t, i), total);
        const char *place = in_panel(t, &panel, quotient(t, number, panel.quads),
                                     remainder_of(t, number, panel.quads));
        kernel_line(k, "%s = next[%d];", place, panel.first_fetch + i);
        kernel_close_to(k, depth);
    }
}

/* Opens the block that runs in the last round of a loop. */
static void open_last_round(const struct tiled *t, expr round, int rounds)
{
    if (rounds > 1)
        kernel_open(t->w.k, "if (%s == %d)", emit_scalar(t->w.k, round), rounds - 1);
}

/* Within the tile: this work-item's `r`th quad of rows, and its `j`th key. */
static expr own_quad(const struct tiled *t, int r)
{
    return expr_offset(t->w.g, t->y, (int64_t)r * t->tiles.down);
}

static expr own_key(const struct tiled *t, int j)
{
    return expr_offset(t->w.g, t->x, (int64_t)j * t->tiles.across);
}

static expr own_rows(const struct tiled *t, int r)
{
    return rows_in_lanes(&t->w, expr_add(t->w.g, t->first_quad, own_quad(t, r)),
                         kernel_lane(t->w.k, QUAD));
}

static void multiply_queries_by_keys(const struct tiled *t)
{
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const struct panel queries = query_panel(t);
    const struct panel keys = key_panel(t);
    const int depth = kernel_depth(k);
    expr quad = reading_loop(t, "depth", queries.quads);
    for (int i = 0; i < s->item_m; i++) {
        expr row = combine(t, own_quad(t, i / QUAD), QUAD, expr_index(t->w.g, i % QUAD));
        kernel_line(k, "const float4 query_%d = %s;", i, in_panel(t, &queries, row, quad));
    }
    for (int j = 0; j < s->item_n; j++) {
        kernel_line(k, "const float4 key_%d = %s;", j, in_panel(t, &keys, own_key(t, j), quad));
        for (int c = 0; c < QUAD; c++) {
            for (int r = 0; r < row_quads(t); r++) {
                const int i = r * QUAD;
                kernel_line(k,
                            "scores[%d][%d] += (float4)(query_%d.s%d, query_%d.s%d, query_%d.s%d, "
                            "query_%d.s%d) * key_%d.s%d;",
                            j, r, i, c, i + 1, c, i + 2, c, i + 3, c, j, c);
            }
        }
    }
    kernel_close_to(k, depth);
}

static void walk_depth(const struct tiled *t, expr tile)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const int outside = kernel_depth(k);
    expr steps = expr_index(g, t->tiles.depth_steps);
    declare_zeros(k, "float4", "scores", t->w.s->item_n, row_quads(t));
    expr step = kernel_loop(k, "step", steps);
    const int inside = kernel_depth(k);
    put(t, query_panel(t));
    put(t, key_panel(t));
    kernel_barrier(k);
    if (t->tiles.depth_steps > 1)
        fetch_queries_and_keys(t, tile, kernel_guard(k, "step", expr_offset(g, step, 1), steps));
    kernel_close_to(k, inside);
    open_last_round(t, step, t->tiles.depth_steps);
    fetch_values(t, tile, expr_index(g, 0));
    kernel_close_to(k, inside);
    multiply_queries_by_keys(t);
    kernel_barrier(k);
    kernel_close_to(k, outside);
}

/* Where the work-item `x` leaves its share of this one's `r`th quad of rows. */
static const char *share_of(const struct tiled *t, expr x, int r)
{
    expr place = combine(t, x, t->tiles.row_pitch, own_quad(t, r));
    return kernel_format(t->w.k, "shares[%s]", emit_scalar(t->w.k, place));
}

static void finish_scores(const struct tiled *t, expr tile)
{
    const struct attention_writer *w = &t->w;
    struct kernel *k = w->k;
    expr keys = w->a->extents[ATTENTION_KEY];
    expr rows[2];
    for (int r = 0; r < row_quads(t); r++) {
        rows[r] = own_rows(t, r);
        kernel_line(k, "float4 top_%d = largest[%d];", r, r);
    }
    for (int j = 0; j < w->s->item_n; j++) {
        expr wanted = combine(t, tile, w->s->tile_n, own_key(t, j));
        expr key = kernel_clamp(k, "key", wanted, keys);
        for (int r = 0; r < row_quads(t); r++) {
            const char *held = kernel_format(k, "scores[%d][%d]", j, r);
            emit_padded_score(w, rows[r], wanted, key, held, kernel_lane(k, QUAD));
            kernel_line(k, "top_%d = fmax(top_%d, %s);", r, r, held);
        }
    }
    for (int r = 0; r < row_quads(t); r++)
        kernel_line(k, "%s = top_%d;", share_of(t, t->x, r), r);
    kernel_barrier(k);
}

/* Scales all that has been summed to the new largest score, and stages the weights. */
static void weigh_scores(const struct tiled *t, int r)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    const char *finite = t->w.a->drops_nan ? "fmin(weight, (float4)(1))" : "weight";
    expr other = reading_loop(t, "other", t->tiles.across);
    kernel_line(k, "top_%d = fmax(top_%d, %s);", r, r, share_of(t, other, r));
    kernel_close_to(k, depth);
    kernel_line(k, "weight = exp2((largest[%d] - top_%d) * M_LOG2E_F);", r, r);
    kernel_line(k, "largest[%d] = top_%d;", r, r);
    kernel_line(k, "totals[%d] *= weight;", r);
    for (int i = 0; i < QUAD; i++) {
        for (int c = 0; c < t->tiles.item_quads; c++)
            kernel_line(k, "sums[%d][%d] *= %s.s%d;", r * QUAD + i, c, finite, i);
    }
    for (int j = 0; j < t->w.s->item_n; j++) {
        expr place = combine(t, own_key(t, j), t->tiles.row_pitch, own_quad(t, r));
        kernel_line(k, "weight = exp2((scores[%d][%d] - top_%d) * M_LOG2E_F);", j, r, r);
        kernel_line(k, "totals[%d] += weight;", r);
        kernel_line(k, "tiles[%s] = %s;", emit_scalar(k, place), finite);
    }
}

/* This work-item's `c`th quad of features, which may lie past the end. */
static expr own_features(const struct tiled *t, int c)
{
    return expr_offset(t->w.g, t->column, (int64_t)c * (t->tiles.across / t->w.s->slices));
}

static void multiply_weights_by_values(const struct tiled *t, expr part)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const struct panel values = value_panel(t);
    const int depth = kernel_depth(k);
    expr round = reading_loop(t, "round", values.lines / s->slices);
    expr key = combine(t, round, s->slices, t->slice);
    for (int r = 0; r < row_quads(t); r++) {
        expr place =
            combine(t, combine(t, part, values.lines, key), t->tiles.row_pitch, own_quad(t, r));
        kernel_line(k, "const float4 weights_%d = tiles[%s];", r, emit_scalar(k, place));
    }
    for (int c = 0; c < t->tiles.item_quads; c++) {
        expr quad = kernel_clamp(k, "quad", own_features(t, c), expr_index(g, values.quads));
        kernel_line(k, "const float4 value_%d = %s;", c, in_panel(t, &values, key, quad));
        for (int i = 0; i < s->item_m; i++)
            kernel_line(k, "sums[%d][%d] += weights_%d.s%d * value_%d;", i, c, i / QUAD, i % QUAD,
                        c);
    }
    kernel_close_to(k, depth);
}

static void walk_values(const struct tiled *t, expr tile)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const int outside = kernel_depth(k);
    const int count = t->w.s->tile_n / t->tiles.value_keys;
    expr parts = expr_index(g, count);
    expr part = kernel_loop(k, "part", parts);
    const int inside = kernel_depth(k);
    put(t, value_panel(t));
    kernel_barrier(k);
    if (count > 1)
        fetch_values(t, tile, kernel_guard(k, "part", expr_offset(g, part, 1), parts));
    kernel_close_to(k, inside);
    if (t->key_tiles->max > 1) {
        open_last_round(t, part, count);
        expr next = kernel_guard(k, "tile", expr_offset(g, tile, 1), t->key_tiles);
        fetch_queries_and_keys(t, next, expr_index(g, 0));
        kernel_close_to(k, inside);
    }
    multiply_weights_by_values(t, part);
    kernel_barrier(k);
    kernel_close_to(k, outside);
}

static void walk_keys(const struct tiled *t)
{
    struct kernel *k = t->w.k;
    expr zero = expr_index(t->w.g, 0);
    fetch_queries_and_keys(t, kernel_guard(k, "tile", zero, t->key_tiles), zero);
    kernel_close_to(k, 0);
    expr tile = kernel_loop(k, "tile", t->key_tiles);
    walk_depth(t, tile);
    finish_scores(t, tile);
    kernel_line(k, "float4 weight;");
    for (int r = 0; r < row_quads(t); r++)
        weigh_scores(t, r);
    walk_values(t, tile);
    kernel_close_to(k, 0);
}

/* Where the work-item of the same rows and features in slice 1 + `slice` leaves a sum. */
static const char *partial_sum(const struct tiled *t, expr slice, int i, int c)
{
    const int columns = t->tiles.across / t->w.s->slices;
    const int items = columns * t->tiles.down;
    expr place = combine(t, slice, items, combine(t, t->column, t->tiles.down, t->y));
    const int sum = i * t->tiles.item_quads + c;
    place = expr_offset(t->w.g, place, (int64_t)sum * (group_size(t) - items));
    return kernel_format(t->w.k, "tiles[%s]", emit_scalar(t->w.k, place));
}

/* Leaves a block open for the first slice, whose work-items then hold whole sums. */
static void gather_sums(const struct tiled *t)
{
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const int quads = t->tiles.item_quads;
    for (int r = 0; r < row_quads(t); r++)
        kernel_line(k, "%s = totals[%d];", share_of(t, t->x, r), r);
    if (s->slices == 1) {
        kernel_barrier(k);
        return;
    }
    kernel_open(k, "if (%s > 0)", emit_scalar(k, t->slice));
    for (int i = 0; i < s->item_m * quads; i++)
        kernel_line(k, "%s = sums[%d][%d];",
                    partial_sum(t, expr_offset(t->w.g, t->slice, -1), i / quads, i % quads),
                    i / quads, i % quads);
    kernel_close_to(k, 0);
    kernel_barrier(k);
    kernel_open(k, "if (%s == 0)", emit_scalar(k, t->slice));
    expr slice = reading_loop(t, "slice", s->slices - 1);
    for (int i = 0; i < s->item_m * quads; i++)
        kernel_line(k, "sums[%d][%d] += %s;", i / quads, i % quads,
                    partial_sum(t, slice, i / quads, i % quads));
    kernel_close_to(k, 1);
}

static void finish_rows(const struct tiled *t, int r)
{
    const struct attention_writer *w = &t->w;
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    const char *total = kernel_format(k, "totals[%d]", r);
    kernel_line(k, "%s = 0;", total);
    expr other = reading_loop(t, "other", t->tiles.across);
    kernel_line(k, "%s += %s;", total, share_of(t, other, r));
    kernel_close_to(k, depth);
    kernel_line(k, "const float4 scale_%d = %s;", r,
                emit_scale(w, own_rows(t, r), kernel_format(k, "largest[%d]", r), total,
                           kernel_lane(k, QUAD)));
    expr quad = expr_add(w->g, t->first_quad, own_quad(t, r));
    for (int i = 0; i < QUAD; i++) {
        const struct finished_row row = {
            kernel_guard(k, "row", combine(t, quad, QUAD, expr_index(w->g, i)),
                         w->a->extents[ATTENTION_ROW]),
            kernel_format(k, "largest[%d].s%d", r, i), kernel_format(k, "%s.s%d", total, i)};
        for (int c = 0; c < t->tiles.item_quads; c++) {
            const char *results = kernel_format(k, "sums[%d][%d]", r * QUAD + i, c);
            kernel_line(k, "%s *= scale_%d.s%d;", results, r, i);
            emit_results(w, &row, own_features(t, c), results, QUAD);
        }
        kernel_close_to(k, depth);
    }
}

/* Each work-item has one neighbour with the same keys and one with the same rows, and neighbours
 * that read the same quad of local memory are served together. */
static void place_work_item(struct tiled *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    t->first_quad = quotient(t, place_attention_group(&t->w, group_size(t), &t->item), QUAD);
    const int pair = t->tiles.down > 1 ? 2 : 1;
    expr y = combine(t, quotient(t, t->item, pair * t->tiles.across), pair,
                     remainder_of(t, t->item, pair));
    t->y = kernel_name(k, "y", y, expr_index(g, t->tiles.down));
    t->x = kernel_name(k, "x", remainder_of(t, quotient(t, t->item, pair), t->tiles.across),
                       expr_index(g, t->tiles.across));
    t->column = remainder_of(t, t->x, t->tiles.across / s->slices);
    t->slice = kernel_name(k, "slice", quotient(t, t->x, t->tiles.across / s->slices),
                           expr_index(g, s->slices));
}

static struct launch *write_kernel(const struct generator *gen, const struct attention *a,
                                   const struct schedule *s)
{
    struct graph *g = gen->g;
    struct kernel *k = kernel_begin(g, "attention", gen->largest_sizes);
    const struct attention_sizes sizes = typical_attention_sizes(g, a);
    struct tiled t = {.w = {g, k, a, s, NULL},
                      .unrolled_steps = gen->target->gpu->unrolled_steps,
                      .key_tiles =
                          expr_ceil_div(g, a->extents[ATTENTION_KEY], expr_index(g, s->tile_n))};
    lay_out_attention(gen->target, &sizes, s, &t.tiles);
    place_work_item(&t);
    kernel_local_array(k, TYPE_F32, QUAD, "tiles", t.tiles.local_quads);
    kernel_local_array(k, TYPE_F32, QUAD, "shares", t.tiles.across * t.tiles.row_pitch);
    kernel_line(k, "float4 next[%d];", t.tiles.fetches);
    declare_zeros(k, "float4", "sums", s->item_m, t.tiles.item_quads);
    declare_zeros(k, "float4", "totals", row_quads(&t), 0);
    kernel_line(k, "float4 largest[%d];", row_quads(&t));
    for (int r = 0; r < row_quads(&t); r++)
        kernel_line(k, "largest[%d] = -FLT_MAX;", r);
    walk_keys(&t);
    gather_sums(&t);
    for (int r = 0; r < row_quads(&t); r++)
        finish_rows(&t, r);
    return kernel_finish(k);
}

static bool fits(const struct target *target, const struct attention_sizes *sizes,
                 const struct schedule *s)
{
    struct attention_tiles tiles;
    return lay_out_attention(target, sizes, s, &tiles);
}

const struct attention_template tiled_attention = {choose_tiled_attention, fits, write_kernel};
