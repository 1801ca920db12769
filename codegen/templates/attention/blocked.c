/* Attention with no local memory and no barrier. Vectors lie along the rows, so the softmax never
 * reduces across lanes, and keys and values are read as scalars in whatever layout they have. A
 * work-item keeps `tile_m` transposed queries and their sums in private memory, in blocks of
 * `item_m`. If it has several blocks, it copies each tile of keys and values there for them all. */
#include "codegen/templates/attention/attention.h"

#include "base/integers.h"
#include "ir/address.h"

enum {
    NARROWEST = 4,
    LINE_FLOATS = 16,
    WISHED_SCALARS = 8,
    WISHED_LINES = 64, /* of queries, and of keys, in private memory */
    FEW_LINES = 16,
    MOST_VECTORS = 4,
    MOST_SCALARS = 12,
    MOST_PRIVATE_FLOATS = 40 * 1024
};

struct blocked {
    struct attention_writer w;
    int depth;
    int features;
    int vectors; /* in a block */
    bool copies;
    expr lane;
    const char *type; /* of a vector */
    expr first_row;
    expr blocks;
    expr first_key;
    expr keys; /* in this tile */
    const char *fades[MOST_VECTORS];
};

/* Rows that cannot fill a vector have few scores, and other templates go along the keys. */
static expr match(struct problem *p)
{
    const struct target *target = p->gen.target;
    return match_attention(p,
                           !target->has_local_memory &&
                               p->attention->extents[ATTENTION_ROW]->max >= target->vector_width);
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    const struct attention_sizes *sizes = p->view;
    if (s->width < 2 || s->width > target->vector_width || !is_power_of_two(s->width) ||
        s->item_m < s->width || s->item_n < 1 || s->tile_m < s->item_m || s->tile_n < s->item_n)
        return false;
    const int64_t lines = (int64_t)s->tile_m + (s->tile_m > s->item_m ? s->tile_n : 0);
    return s->item_m % s->width == 0 && s->item_m / s->width <= MOST_VECTORS &&
           s->item_n <= MOST_SCALARS && s->tile_m % s->item_m == 0 && s->tile_n % s->item_n == 0 &&
           s->tile_k == 0 && s->slices == 0 &&
           lines * (sizes->depth + sizes->features) + (int64_t)s->item_m * s->tile_n <=
               MOST_PRIVATE_FLOATS;
}

/* Two vectors of rows by as many scalars as the registers hold. More than one such block needs a
 * large private memory. */
static struct schedule choose(const struct problem *p)
{
    const struct target *target = p->gen.target;
    const struct attention_sizes *sizes = p->view;
    struct schedule s = {.kind = "attention", .width = target->vector_width};
    while (s.width > NARROWEST && 2 * sizes->rows <= s.width)
        s.width /= 2;
    const int vectors = sizes->rows > s.width ? 2 : 1;
    s.item_m = vectors * s.width;
    s.item_n = smaller((target->vector_registers - 3) / vectors, WISHED_SCALARS);
    const bool has_room = target->has_large_private_memory;
    for (int lines = has_room ? WISHED_LINES : FEW_LINES; lines >= s.item_n; lines /= 2) {
        const bool has_blocks = has_room && sizes->rows > s.item_m && lines > s.item_m;
        s.tile_m = has_blocks ? lines : s.item_m;
        s.tile_n = (lines + s.item_n - 1) / s.item_n * s.item_n;
        if (fits(p, &s))
            return s;
    }
    return (struct schedule){0};
}

/* The widest vector that divides `count`. */
static int width_for(const struct blocked *b, int count)
{
    int width = b->w.s->width;
    while (count % width)
        width /= 2;
    return width;
}

static const char *text_of(const struct blocked *b, expr e)
{
    return emit_scalar(b->w.k, e);
}

/* How many of `most` lie between `first` and `end`. */
static expr count_up_to(const struct blocked *b, expr first, expr end, int most)
{
    struct graph *g = b->w.g;
    if (expr_divisible(g, end, most))
        return expr_index(g, most);
    return expr_min(g, expr_sub(g, end, first), expr_index(g, most));
}

static expr open_loop(const struct blocked *b, const char *name, expr count)
{
    return kernel_strided_loop(b->w.k, name, expr_index(b->w.g, 0), count, 1);
}

static expr rows_of(const struct blocked *b, expr block, int v)
{
    struct graph *g = b->w.g;
    expr first = expr_floor_div(g, b->first_row, b->lane->extent);
    expr vector = expr_offset(g, expr_add(g, first, expr_scale(g, block, b->vectors)), v);
    return rows_in_lanes(&b->w, vector, b->lane);
}

static struct softmax softmax_of(const struct blocked *b, expr block, int v)
{
    return softmax_for(&b->w, kernel_format(b->w.k, "[%s]", text_of(b, block)), v, b->w.s->width);
}

static expr key_in_tile(const struct blocked *b, expr j)
{
    return kernel_clamp(b->w.k, "key", expr_add(b->w.g, b->first_key, j),
                        b->w.a->extents[ATTENTION_KEY]);
}

static void begin_blocks(const struct blocked *b)
{
    const struct attention_writer *w = &b->w;
    struct kernel *k = w->k;
    expr block = open_loop(b, "block", b->blocks);
    const char *name = text_of(b, block);
    for (int v = 0; v < b->vectors; v++) {
        expr rows = rows_of(b, block, v);
        const struct softmax softmax = softmax_of(b, block, v);
        softmax_start(&softmax);
        expr depth = kernel_loop(k, "depth", w->a->extents[ATTENTION_DEPTH]);
        kernel_line(
            k, "queries[%s][%s][%d] = %s;", name, text_of(b, depth), v,
            emit_vector(k, element_at(w, ATTENTION_ROW, rows, ATTENTION_DEPTH, depth), b->lane));
        kernel_close_to(k, 1);
        expr feature = kernel_loop(k, "feature", w->a->extents[ATTENTION_FEATURE]);
        kernel_line(k, "sums.vectors[%s][%s][%d] = 0;", name, text_of(b, feature), v);
        kernel_close_to(k, 1);
    }
    kernel_close_to(k, 0);
}

static const char *copy_name(enum attention_axis columns)
{
    return columns == ATTENTION_DEPTH ? "keys" : "values";
}

static void declare_copies(const struct blocked *b, enum attention_axis columns, int count)
{
    struct kernel *k = b->w.k;
    const int width = width_for(b, count);
    kernel_line(k, "union { %s vectors[%d][%d]; float scalars[%d][%d]; } %s;",
                kernel_type(k, TYPE_F32, kernel_lane(k, width)), b->w.s->tile_n, count / width,
                b->w.s->tile_n, count, copy_name(columns));
}

static void copy_line(const struct blocked *b, enum attention_axis columns, expr j)
{
    struct graph *g = b->w.g;
    struct kernel *k = b->w.k;
    const int depth = kernel_depth(k);
    const int count = (int)b->w.a->extents[columns]->min;
    const int width = width_for(b, count);
    expr lane = kernel_lane(k, width);
    expr key = key_in_tile(b, j);
    expr i = kernel_loop(k, "i", expr_index(g, count / width));
    expr element = element_at(&b->w, ATTENTION_KEY, key, columns, index_combine(g, i, width, lane));
    kernel_line(k, "%s.vectors[%s][%s] = %s;", copy_name(columns), text_of(b, j), text_of(b, i),
                emit_vector(k, element, lane));
    kernel_close_to(k, depth);
}

/* The keys of a tile are scored `item_n` at a time. The last one repeats to fill the last round. */
static expr count_rounds(const struct blocked *b)
{
    return index_ceiling(b->w.g, b->keys, b->w.s->item_n);
}

static void copy_tile(const struct blocked *b)
{
    const int depth = kernel_depth(b->w.k);
    expr j = open_loop(b, "j", expr_scale(b->w.g, count_rounds(b), b->w.s->item_n));
    copy_line(b, ATTENTION_DEPTH, j);
    copy_line(b, ATTENTION_FEATURE, j);
    kernel_close_to(b->w.k, depth);
}

/* Adds vectors to the `i`th row of `acc`, times a number of the tile's `j`th key or value. */
static void multiply_by_scalar(const struct blocked *b, int i, const char *vectors, expr j,
                               expr key, enum attention_axis columns, expr column)
{
    const char *scalar = b->copies
                             ? kernel_format(b->w.k, "%s.scalars[%s][%s]", copy_name(columns),
                                             text_of(b, j), text_of(b, column))
                             : text_of(b, element_at(&b->w, ATTENTION_KEY, key, columns, column));
    for (int v = 0; v < b->vectors; v++)
        kernel_line(b->w.k, "acc[%d][%d] += %s * %s[%d];", i, v, scalar, vectors, v);
}

static void prefetch_line(const struct blocked *b, expr key, enum attention_axis columns)
{
    struct graph *g = b->w.g;
    for (int i = 0; i < b->w.a->extents[columns]->min; i += LINE_FLOATS) {
        expr load = expr_as_load(element_at(&b->w, ATTENTION_KEY, key, columns, expr_index(g, i)));
        if (load && !(load_address(g, load)->has & HAS_LOAD))
            emit_prefetch(b->w.k, load->source, load_address(g, load));
    }
}

/* Few rows leave too little work to hide the wait for a cache that the weights have evicted. */
static void prefetch_round(const struct blocked *b, expr first)
{
    const int depth = kernel_depth(b->w.k);
    const int count = b->w.s->item_n;
    if (b->w.s->tile_m > FEW_QUERIES || b->w.target->cache_bytes == 0)
        return;
    expr j = expr_add(b->w.g, first, kernel_short_loop(b->w.k, "ahead", count, false));
    prefetch_line(b, key_in_tile(b, expr_offset(b->w.g, j, count)), ATTENTION_DEPTH);
    prefetch_line(b, key_in_tile(b, j), ATTENTION_FEATURE);
    kernel_close_to(b->w.k, depth);
}

static void score_keys(const struct blocked *b, expr block)
{
    const struct attention_writer *w = &b->w;
    struct kernel *k = w->k;
    const int outside = kernel_depth(k);
    const int count = w->s->item_n;
    expr first = expr_scale(w->g, open_loop(b, "round", count_rounds(b)), count);
    expr keys[MOST_SCALARS];
    for (int i = 0; i < count; i++)
        keys[i] = key_in_tile(b, expr_offset(w->g, first, i));
    prefetch_round(b, first);
    declare_zeros(k, b->type, "acc", count, b->vectors);
    expr depth = kernel_loop(k, "depth", w->a->extents[ATTENTION_DEPTH]);
    const char *queries = kernel_format(k, "queries[%s][%s]", text_of(b, block), text_of(b, depth));
    for (int i = 0; i < count; i++)
        multiply_by_scalar(b, i, queries, expr_offset(w->g, first, i), keys[i], ATTENTION_DEPTH,
                           depth);
    kernel_close_to(k, outside + 1);
    for (int i = 0; i < count; i++) {
        for (int v = 0; v < b->vectors; v++)
            kernel_line(k, "weights[%s][%d] = acc[%d][%d];",
                        text_of(b, expr_offset(w->g, first, i)), v, i, v);
    }
    kernel_close_to(k, outside);
}

/* Turns the block's products into scores, and then those into weights. */
static void weigh_scores(struct blocked *b, expr block)
{
    struct kernel *k = b->w.k;
    const int depth = kernel_depth(k);
    expr rows[MOST_VECTORS];
    struct softmax softmax[MOST_VECTORS];
    for (int v = 0; v < b->vectors; v++) {
        rows[v] = rows_of(b, block, v);
        softmax[v] = softmax_of(b, block, v);
        softmax_begin_tile(&softmax[v]);
    }
    expr j = open_loop(b, "j", b->keys);
    expr key = key_in_tile(b, j);
    for (int v = 0; v < b->vectors; v++)
        emit_score(&b->w, &softmax[v], rows[v], key, key,
                   kernel_format(k, "weights[%s][%d]", text_of(b, j), v));
    kernel_close_to(k, depth);
    for (int v = 0; v < b->vectors; v++)
        b->fades[v] = softmax_rescale(&softmax[v]);
    j = open_loop(b, "j", b->keys);
    for (int v = 0; v < b->vectors; v++) {
        const char *held = kernel_format(k, "weights[%s][%d]", text_of(b, j), v);
        softmax_weigh(&softmax[v], &held, 1);
    }
    kernel_close_to(k, depth);
}

/* Sums `count` features at a time, `rounds` times, from `first` on. */
static void sum_values(const struct blocked *b, expr block, int first, int count, int rounds)
{
    const struct attention_writer *w = &b->w;
    struct graph *g = w->g;
    struct kernel *k = w->k;
    const int outside = kernel_depth(k);
    if (count == 0 || rounds == 0)
        return;
    expr round = open_loop(b, "round", expr_index(g, rounds));
    expr features[MOST_SCALARS];
    const char *sums[MOST_SCALARS];
    kernel_line(k, "%s acc[%d][%d];", b->type, count, b->vectors);
    for (int i = 0; i < count; i++) {
        features[i] = expr_offset(g, expr_scale(g, round, count), first + i);
        sums[i] =
            kernel_format(k, "sums.vectors[%s][%s]", text_of(b, block), text_of(b, features[i]));
        for (int v = 0; v < b->vectors; v++)
            kernel_line(k, "acc[%d][%d] = %s[%d] * %s;", i, v, sums[i], v, b->fades[v]);
    }
    expr j = open_loop(b, "j", b->keys);
    const char *weights = kernel_format(k, "weights[%s]", text_of(b, j));
    for (int i = 0; i < count; i++)
        multiply_by_scalar(b, i, weights, j, expr_add(g, b->first_key, j), ATTENTION_FEATURE,
                           features[i]);
    kernel_close_to(k, outside + 1);
    for (int i = 0; i < count; i++) {
        for (int v = 0; v < b->vectors; v++)
            kernel_line(k, "%s[%d] = acc[%d][%d];", sums[i], v, i, v);
    }
    kernel_close_to(k, outside);
}

static void walk_keys(struct blocked *b)
{
    const struct schedule *s = b->w.s;
    expr keys = b->w.a->extents[ATTENTION_KEY];
    expr tile = kernel_loop(b->w.k, "tile", b->w.tile_count);
    b->first_key = first_key_in(&b->w, tile);
    b->keys = count_up_to(b, b->first_key, keys, s->tile_n);
    if (b->copies)
        copy_tile(b);
    expr block = open_loop(b, "block", b->blocks);
    score_keys(b, block);
    weigh_scores(b, block);
    const int left_over = b->features % s->item_n;
    sum_values(b, block, 0, s->item_n, b->features / s->item_n);
    sum_values(b, block, b->features - left_over, left_over, 1);
    kernel_close_to(b->w.k, 0);
}

static void store_row(const struct blocked *b, expr block, expr i, expr row)
{
    struct graph *g = b->w.g;
    struct kernel *k = b->w.k;
    const int width = width_for(b, b->features);
    expr lane = kernel_lane(k, width);
    expr vector = kernel_loop(k, "features", expr_index(g, b->features / width));
    expr first = expr_scale(g, vector, width);
    struct writer lanes = {.arena = g->arena};
    for (int f = 0; f < width; f++)
        writer_printf(&lanes, "%ssums.scalars[%s][%s][%s]", f > 0 ? ", " : "", text_of(b, block),
                      text_of(b, expr_offset(g, first, f)), text_of(b, i));
    const char *type = kernel_type(k, TYPE_F32, lane);
    kernel_line(k, "const %s results = (%s)(%s) * scales.scalars[%s];", type, type,
                writer_text(&lanes), text_of(b, i));
    const struct finished_row finished = {row, kernel_format(k, "tops.scalars[%s]", text_of(b, i)),
                                          kernel_format(k, "wholes.scalars[%s]", text_of(b, i))};
    emit_results(&b->w, &finished, vector, "results", width);
}

static void finish_blocks(const struct blocked *b)
{
    const struct attention_writer *w = &b->w;
    struct graph *g = w->g;
    struct kernel *k = w->k;
    expr rows = w->a->extents[ATTENTION_ROW];
    expr block = open_loop(b, "block", b->blocks);
    /* Each row reads its own lane of these. */
    kernel_line(k, "union { %s vectors[%d]; float scalars[%d]; } scales, tops, wholes;", b->type,
                b->vectors, w->s->item_m);
    for (int v = 0; v < b->vectors; v++) {
        const struct softmax softmax = softmax_of(b, block, v);
        kernel_line(k, "scales.vectors[%d] = %s;", v,
                    emit_scale(w, &softmax, rows_of(b, block, v)));
        kernel_line(k, "tops.vectors[%d] = %s;", v, softmax.largest);
        kernel_line(k, "wholes.vectors[%d] = %s;", v, softmax.total);
    }
    expr first = expr_add(g, b->first_row, expr_scale(g, block, w->s->item_m));
    expr i = open_loop(b, "i", count_up_to(b, first, rows, w->s->item_m));
    store_row(b, block, i, kernel_name(k, "row", expr_add(g, first, i), rows));
}

static void declare_arrays(const struct blocked *b)
{
    struct kernel *k = b->w.k;
    const struct schedule *s = b->w.s;
    const int blocks = s->tile_m / s->item_m;
    kernel_line(k, "%s queries[%d][%d][%d];", b->type, blocks, b->depth, b->vectors);
    kernel_line(k, "%s weights[%d][%d];", b->type, s->tile_n, b->vectors);
    kernel_line(k, "%s largest[%d][%d];", b->type, blocks, b->vectors);
    kernel_line(k, "%s totals[%d][%d];", b->type, blocks, b->vectors);
    kernel_line(k, "union { %s vectors[%d][%d][%d]; float scalars[%d][%d][%d]; } sums;", b->type,
                blocks, b->features, b->vectors, blocks, b->features, s->item_m);
    if (b->copies) {
        declare_copies(b, ATTENTION_DEPTH, b->depth);
        declare_copies(b, ATTENTION_FEATURE, b->features);
    }
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct attention_sizes *sizes = p->view;
    struct blocked b = {.w = begin_attention(p, s, "attention"),
                        .depth = sizes->depth,
                        .features = sizes->features,
                        .vectors = s->item_m / s->width,
                        .copies = s->tile_m > s->item_m};
    b.lane = kernel_lane(b.w.k, s->width);
    b.type = kernel_type(b.w.k, TYPE_F32, b.lane);
    b.first_row = place_attention_group(&b.w, 1);
    expr rows = count_up_to(&b, b.first_row, b.w.a->extents[ATTENTION_ROW], s->tile_m);
    b.blocks = b.copies ? index_ceiling(b.w.g, rows, s->item_m) : expr_index(b.w.g, 1);
    declare_arrays(&b);
    begin_blocks(&b);
    walk_keys(&b);
    finish_blocks(&b);
    add_launch(p, b.w.k, out);
}

const struct kernel_template blocked_attention_template = {
    LIKE_ANY_ATTENTION, .match = match, .fits = fits, .choose = choose, .write = write};
