/* Attention through local memory. For each tile of keys, a work-group multiplies queries by keys a
 * step of the depth at a time, agrees on each row's largest score, and then multiplies the weights
 * by the values a few keys at a time. Each stage is fetched while the one before is multiplied.
 *
 * `tiles` holds either [row or key][depth], or weights as [key][row] and then [key][feature].
 * Where the GPU has a dot product of halves, a word of two of them takes each float's place. Those
 * are neighbours along the depth in the first product, and neighbouring keys in the second. */
#include "codegen/templates/attention/tiled.h"

#include "codegen/tile/slices.h"
#include "codegen/units/dot.h"
#include "codegen/units/unit.h"

struct tiled {
    struct attention_writer w;
    struct attention_tiles tiles;
    struct stage queries;
    struct stage keys;
    struct stage values;
    struct shared_tile weights;
    const char *dot;           /* the function that multiplies words of halves, or NULL */
    struct softmax softmax[2]; /* for each quad of rows */
    struct partials shares;    /* what each work-item across knows of its rows' softmax */
    expr first_quad;           /* of the group's rows */
    expr y;
    expr x;
    expr column; /* x is also a slice and a column of quads of the values */
    expr slice;
};

static int row_quads(const struct tiled *t)
{
    return t->w.s->item_m / QUAD;
}

/* Its steps read local memory, and index no private array. */
static expr reading_loop(const struct tiled *t, const char *name, int extent)
{
    return kernel_partly_unrolled_loop(t->w.k, name, extent, t->w.target->gpu->unrolled_steps);
}

static const char *quad_in(const struct tiled *t, const struct shared_tile *tile, expr line,
                           expr quad)
{
    const int width = chunk_elements(tile->type);
    return tile_elements(t->w.k, t->w.g, tile, line, expr_scale(t->w.g, quad, width), width);
}

static void read_quad(const struct tiled *t, const char *name, int number,
                      const struct shared_tile *tile, expr line, expr quad)
{
    const char *read = quad_in(t, tile, line, quad);
    if (t->dot)
        kernel_line(t->w.k, "const uint4 %s_%d = as_uint4(%s);", name, number, read);
    else
        kernel_line(t->w.k, "const float4 %s_%d = %s;", name, number, read);
}

static void add_dot(const struct tiled *t, const char *sum, const char *a, const char *b)
{
    kernel_line(t->w.k, "%s = %s(%s, %s, %s);", sum, t->dot, a, b, sum);
}

/* Fetches the `step`th block of columns, from line `first` on. */
static void fetch(const struct tiled *t, struct stage stage, expr first, expr step)
{
    expr origin[MAX_AXES] = {t->w.batch};
    origin[stage.lines.variable] = first;
    origin[stage.columns.variable] = expr_scale(t->w.g, step, stage.columns.size);
    prefetch(&stage, origin);
}

static void fetch_queries_and_keys(const struct tiled *t, expr tile, expr step)
{
    fetch(t, t->queries, expr_scale(t->w.g, t->first_quad, QUAD), step);
    fetch(t, t->keys, first_key_in(&t->w, tile), step);
}

static void fetch_values(const struct tiled *t, expr tile, expr part)
{
    struct graph *g = t->w.g;
    expr first =
        index_combine(g, part, t->tiles.value_rows * t->tiles.in_word, first_key_in(&t->w, tile));
    fetch(t, t->values, first, expr_index(g, 0));
}

/* Opens the block that runs in the last round of a loop. */
static void open_last_round(const struct tiled *t, expr round, int rounds)
{
    if (rounds > 1)
        kernel_open(t->w.k, "if (%s == %d)", emit_scalar(t->w.k, round), rounds - 1);
}

/* Within the tile: this work-item's `r`th quad of rows, and the line with its `j`th key. */
static expr own_quad(const struct tiled *t, int r)
{
    return expr_offset(t->w.g, t->y, (int64_t)r * t->tiles.down);
}

static expr own_key(const struct tiled *t, int j)
{
    return expr_offset(t->w.g, t->x, (int64_t)j * t->tiles.across);
}

/* A work-item's keys come in whole words, but neighbouring work-items read neighbouring lines. */
static expr key_in_line(const struct tiled *t, expr line)
{
    struct graph *g = t->w.g;
    const int in_word = t->tiles.in_word;
    const int across = t->tiles.across;
    if (in_word == 1)
        return line;
    expr word = index_combine(g, index_quotient(g, line, across * in_word), across,
                              index_digit(g, line, 1, across));
    return index_combine(g, word, in_word, index_digit(g, line, across, in_word));
}

static expr own_rows(const struct tiled *t, int r)
{
    return rows_in_lanes(&t->w, expr_add(t->w.g, t->first_quad, own_quad(t, r)),
                         kernel_lane(t->w.k, QUAD));
}

/* Adds word `c` of key `j` times that of a quad of queries to their scores. */
static void add_to_scores(const struct tiled *t, int j, int r, int c)
{
    struct kernel *k = t->w.k;
    const int i = r * QUAD;
    if (!t->dot)
        kernel_line(k,
                    "scores[%d][%d] += (float4)(query_%d.s%d, query_%d.s%d, query_%d.s%d, "
                    "query_%d.s%d) * key_%d.s%d;",
                    j, r, i, c, i + 1, c, i + 2, c, i + 3, c, j, c);
    for (int n = 0; t->dot && n < QUAD; n++)
        add_dot(t, kernel_format(k, "scores[%d][%d].s%d", j, r, n),
                kernel_format(k, "query_%d.s%d", i + n, c), kernel_format(k, "key_%d.s%d", j, c));
}

static void multiply_queries_by_keys(const struct tiled *t)
{
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const int depth = kernel_depth(k);
    expr quad = reading_loop(t, "depth", t->keys.tile.row_chunks);
    for (int i = 0; i < s->item_m; i++) {
        expr row = index_combine(t->w.g, own_quad(t, i / QUAD), QUAD, expr_index(t->w.g, i % QUAD));
        read_quad(t, "query", i, &t->queries.tile, row, quad);
    }
    for (int j = 0; j < s->item_n; j++) {
        read_quad(t, "key", j, &t->keys.tile, own_key(t, j), quad);
        for (int c = 0; c < QUAD; c++) {
            for (int r = 0; r < row_quads(t); r++)
                add_to_scores(t, j, r, c);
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
    put_prefetched(&t->queries);
    put_prefetched(&t->keys);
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
    return partial_result(&t->shares, own_quad(t, r), x);
}

static void finish_scores(const struct tiled *t, expr tile)
{
    const struct attention_writer *w = &t->w;
    expr first_key = first_key_in(w, tile);
    struct kernel *k = w->k;
    expr keys = w->a->extents[ATTENTION_KEY];
    expr rows[2];
    for (int r = 0; r < row_quads(t); r++) {
        rows[r] = own_rows(t, r);
        softmax_begin_tile(&t->softmax[r]);
    }
    for (int j = 0; j < w->s->item_n; j++) {
        expr wanted = expr_add(t->w.g, first_key, key_in_line(t, own_key(t, j)));
        expr key = kernel_clamp(k, "key", wanted, keys);
        for (int r = 0; r < row_quads(t); r++)
            emit_score(w, &t->softmax[r], rows[r], wanted, key,
                       kernel_format(k, "scores[%d][%d]", j, r));
    }
    for (int r = 0; r < row_quads(t); r++)
        kernel_line(k, "%s = %s;", share_of(t, t->x, r), t->softmax[r].top);
    kernel_barrier(k);
}

/* The weights of this work-item's `j`th word of keys, as a quad of the tile. */
static const char *weigh_word(const struct tiled *t, int j, int r)
{
    struct kernel *k = t->w.k;
    const int in_word = t->tiles.in_word;
    const char *held[2] = {0};
    for (int i = 0; i < in_word; i++) {
        held[i] = kernel_format(k, "scores[%d][%d]", j * in_word + i, r);
        softmax_weigh(&t->softmax[r], &held[i], 1);
    }
    if (!t->dot)
        return held[0];
    expr lane = kernel_lane(k, 2 * QUAD);
    const char *pairs = kernel_format(k, "((float8)(%s, %s)).s04152637", held[0], held[1]);
    return kernel_format(k, "as_int4(%s)",
                         emit_packed(k, kernel_register(k, pairs, TYPE_F32, lane), lane));
}

/* Scales all that has been summed to the new largest score, and stages the weights. */
static void weigh_scores(const struct tiled *t, int r)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    const struct softmax *softmax = &t->softmax[r];
    softmax_observe(softmax, share_of(t, reading_loop(t, "other", t->tiles.across), r));
    kernel_close_to(k, depth);
    const char *fade = softmax_rescale(softmax);
    for (int i = 0; i < QUAD; i++) {
        for (int c = 0; c < t->tiles.item_quads; c++)
            kernel_line(k, "sums[%d][%d] *= %s.s%d;", r * QUAD + i, c, fade, i);
    }
    for (int j = 0; j < t->w.s->item_n / t->tiles.in_word; j++) {
        const char *held = weigh_word(t, j, r);
        kernel_line(k, "%s = %s;", quad_in(t, &t->weights, own_key(t, j), own_quad(t, r)), held);
    }
}

/* This work-item's `c`th quad of features, which may lie past the end. */
static expr own_features(const struct tiled *t, int c)
{
    return expr_offset(t->w.g, t->column, (int64_t)c * (t->tiles.across / t->w.s->slices));
}

static void add_to_sums(const struct tiled *t, int i, int c)
{
    struct kernel *k = t->w.k;
    const char *weight = kernel_format(k, "weights_%d.s%d", i / QUAD, i % QUAD);
    if (!t->dot)
        kernel_line(k, "sums[%d][%d] += %s * value_%d;", i, c, weight, c);
    for (int n = 0; t->dot && n < QUAD; n++)
        add_dot(t, kernel_format(k, "sums[%d][%d].s%d", i, c, n), weight,
                kernel_format(k, "value_%d.s%d", c, n));
}

static void multiply_weights_by_values(const struct tiled *t, expr part)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const int depth = kernel_depth(k);
    expr round = reading_loop(t, "round", t->tiles.value_rows / s->slices);
    expr key = index_combine(t->w.g, round, s->slices, t->slice);
    expr in_tile = index_combine(g, part, t->tiles.value_rows, key);
    for (int r = 0; r < row_quads(t); r++)
        read_quad(t, "weights", r, &t->weights, in_tile, own_quad(t, r));
    for (int c = 0; c < t->tiles.item_quads; c++) {
        expr quad =
            kernel_clamp(k, "quad", own_features(t, c), expr_index(g, t->tiles.value_quads));
        read_quad(t, "value", c, &t->values.tile, key, quad);
        for (int i = 0; i < s->item_m; i++)
            add_to_sums(t, i, c);
    }
    kernel_close_to(k, depth);
}

static void walk_values(const struct tiled *t, expr tile)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const int outside = kernel_depth(k);
    const int count = t->weights.rows / t->tiles.value_rows;
    expr parts = expr_index(g, count);
    expr part = kernel_loop(k, "part", parts);
    const int inside = kernel_depth(k);
    put_prefetched(&t->values);
    kernel_barrier(k);
    if (count > 1)
        fetch_values(t, tile, kernel_guard(k, "part", expr_offset(g, part, 1), parts));
    kernel_close_to(k, inside);
    if (t->w.tile_count->max > 1) {
        open_last_round(t, part, count);
        expr next = kernel_guard(k, "tile", expr_offset(g, tile, 1), t->w.tile_count);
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
    fetch_queries_and_keys(t, kernel_guard(k, "tile", zero, t->w.tile_count), zero);
    kernel_close_to(k, 0);
    expr tile = kernel_loop(k, "tile", t->w.tile_count);
    walk_depth(t, tile);
    finish_scores(t, tile);
    for (int r = 0; r < row_quads(t); r++)
        weigh_scores(t, r);
    walk_values(t, tile);
    kernel_close_to(k, 0);
}

/* Publishes the totals, and merges the sums into the first slice, for which an `if` stays open. */
static void gather_sums(const struct tiled *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const struct schedule *s = t->w.s;
    const int quads = t->tiles.item_quads;
    for (int r = 0; r < row_quads(t); r++)
        kernel_line(k, "%s = totals[%d];", share_of(t, t->x, r), r);
    if (s->slices == 1) {
        kernel_barrier(k);
        return;
    }
    /* The first slice keeps its own sums, so they have no room. */
    const int items = t->w.group_size / s->slices;
    const struct partials sums = {k,      g,         "tiles", TYPE_F32, QUAD,
                                  OP_ADD, s->slices, 1,       items,    t->shares.unrolled};
    expr own = expr_offset(g, index_combine(g, t->column, t->tiles.down, t->y), -items);
    const int64_t each = t->w.group_size - items;
    kernel_open(k, "if (%s > 0)", emit_scalar(k, t->slice));
    for (int i = 0; i < s->item_m * quads; i++)
        kernel_line(k, "%s = sums[%d][%d];",
                    partial_result(&sums, expr_offset(g, own, i * each), t->slice), i / quads,
                    i % quads);
    kernel_close_to(k, 0);
    kernel_barrier(k);
    kernel_open(k, "if (%s == 0)", emit_scalar(k, t->slice));
    for (int i = 0; i < s->item_m * quads; i++)
        merge_other_slices(&sums, expr_offset(g, own, i * each),
                           kernel_format(k, "sums[%d][%d]", i / quads, i % quads));
}

static void finish_rows(const struct tiled *t, int r)
{
    const struct attention_writer *w = &t->w;
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    merge_slices(&t->shares, own_quad(t, r), t->softmax[r].total);
    kernel_line(k, "const float4 scale_%d = %s;", r, emit_scale(w, &t->softmax[r], own_rows(t, r)));
    expr quad = expr_add(w->g, t->first_quad, own_quad(t, r));
    for (int i = 0; i < QUAD; i++) {
        const struct finished_row row = {
            kernel_guard(k, "row", index_combine(t->w.g, quad, QUAD, expr_index(w->g, i)),
                         w->a->extents[ATTENTION_ROW]),
            kernel_format(k, "largest[%d].s%d", r, i), kernel_format(k, "totals[%d].s%d", r, i)};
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
    const int across = t->tiles.across;
    t->first_quad = index_quotient(g, place_attention_group(&t->w, across * t->tiles.down), QUAD);
    expr item = t->w.item;
    const int pair = t->tiles.down > 1 ? 2 : 1;
    expr y = index_combine(g, index_quotient(g, item, pair * across), pair,
                           index_digit(g, item, 1, pair));
    t->y = kernel_name(k, "y", y, expr_index(g, t->tiles.down));
    t->x = kernel_name(k, "x", index_digit(g, item, pair, across), expr_index(g, across));
    t->column = index_digit(g, t->x, 1, across / s->slices);
    t->slice = kernel_name(k, "slice", index_quotient(g, t->x, across / s->slices),
                           expr_index(g, s->slices));
}

/* The three stages share the registers `next`, where halves wait as they are if widening them would
 * wait for the loads. */
static void declare_registers(struct tiled *t)
{
    const struct attention_writer *w = &t->w;
    struct stage *const stages[] = {&t->queries, &t->keys, &t->values};
    bool are_halves = w->target->waits_for_loads_early;
    for (int i = 0; i < COUNT_OF(stages); i++)
        are_halves &= expr_holds_halves(stages[i]->element);
    for (int i = 0; i < COUNT_OF(stages); i++) {
        const struct node *reader = stages[i] == &t->values ? w->a->mixture : w->a->products;
        stages[i]->registers = "next";
        stages[i]->prefetches_halves = t->dot || are_halves;
        stages[i]->overflow = operand_overflow(w->g, reader, stages[i]->element);
    }
    t->keys.first_register = count_fetches(&t->queries);
    const char *widened_later = are_halves ? "uint2" : "float4";
    kernel_line(w->k, "%s next[%d];", t->dot ? "uint4" : widened_later, t->tiles.fetches);
}

/* What lies past the last query or key is never used, so the last one will do there. */
static void lay_out_tiles(struct tiled *t)
{
    const struct attention_writer *w = &t->w;
    const struct schedule *s = w->s;
    const struct attention_tiles *l = &t->tiles;
    const enum dtype element = t->dot ? TYPE_F16 : TYPE_F32;
    const enum dtype word = t->dot ? TYPE_I32 : TYPE_F32;
    struct shared_tile tile = {element, expr_index(w->g, 0), s->tile_m,
                               s->tile_k / chunk_elements(element), .pitch = l->depth_pitch};
    t->weights = (struct shared_tile){word, tile.start, s->tile_n / l->in_word, s->tile_m / QUAD,
                                      .pitch = l->row_pitch};
    t->queries = stage_for(w, ATTENTION_ROW, ATTENTION_DEPTH, tile);
    tile.start = expr_index(w->g, tile_chunks(&tile));
    tile.rows = s->tile_n;
    t->keys = stage_for(w, ATTENTION_KEY, ATTENTION_DEPTH, tile);
    if (t->dot)
        t->keys.line_order =
            key_in_line(t, expr_var(w->g, ATTENTION_KEY, expr_index(w->g, s->tile_n)));
    tile = (struct shared_tile){word, expr_index(w->g, tile_chunks(&t->weights)), l->value_rows,
                                l->value_quads, .pitch = l->value_pitch};
    t->values = stage_for(w, ATTENTION_KEY, ATTENTION_FEATURE, tile);
    t->queries.lines.is_clamped = t->keys.lines.is_clamped = true;
    t->shares = (struct partials){
        w->k,   w->g,      "shares", TYPE_F32,     QUAD,
        OP_ADD, l->across, 1,        l->row_pitch, w->target->gpu->unrolled_steps};
    kernel_local_array(w->k, TYPE_F32, QUAD, "tiles", l->local_quads);
    kernel_local_array(w->k, TYPE_F32, QUAD, "shares", l->across * l->row_pitch);
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct tiled t = {.w = begin_attention(p, s, "attention")};
    struct kernel *k = t.w.k;
    lay_out_attention(p, s, &t.tiles);
    t.dot = t.tiles.in_word > 1 ? use_dot_product(k, TYPE_F16, TYPE_F16) : NULL;
    place_work_item(&t);
    lay_out_tiles(&t);
    declare_registers(&t);
    declare_zeros(k, "float4", "sums", s->item_m, t.tiles.item_quads);
    kernel_line(k, "float4 largest[%d], totals[%d];", row_quads(&t), row_quads(&t));
    for (int r = 0; r < row_quads(&t); r++) {
        t.softmax[r] = softmax_for(&t.w, "", r, QUAD);
        softmax_start(&t.softmax[r]);
    }
    walk_keys(&t);
    gather_sums(&t);
    for (int r = 0; r < row_quads(&t); r++)
        finish_rows(&t, r);
    add_launch(p, k, out);
}

static expr match(struct problem *p)
{
    expr sizes = match_attention(p, p->gen.target->has_local_memory);
    if (!expr_is(sizes, 0))
        ((struct attention_sizes *)p->view)->stages_halves = attention_dots_halves(p);
    return sizes;
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    struct attention_tiles tiles;
    return lay_out_attention(p, s, &tiles);
}

const struct kernel_template tiled_attention_template = {
    LIKE_ANY_ATTENTION, .match = match, .fits = fits, .choose = choose_tiled_attention,
    .write = write};
