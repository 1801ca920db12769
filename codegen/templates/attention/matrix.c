/* Attention on NVIDIA's matrix units, in halves. A warp takes 16 rows and `item_n` keys of each
 * tile. The scores come out of one product in the layout that the next wants, so the weights never
 * leave registers. Values arrive while scores are computed, and the next keys while values are
 * summed. With several slices, each has a softmax of its own, and they are merged at the end. */
#include "codegen/templates/attention/attention.h"
#include "codegen/units/nvidia.h"

#include <math.h>

enum {
    BLOCK = 16, /* the rows, and the depth, of one instruction */
    CHUNK = 8,  /* halves */
    PAIR_BYTES = 8,
    MOST_SUMS = 160, /* scores and results, in a work-item */
    MOST_SLICES = 4,
    WISHED_KEYS = 128
};

struct matrix {
    struct attention_writer w;
    struct stage queries;
    struct stage keys;
    struct stage values;
    int depth_blocks;
    int feature_blocks;
    const struct mma *mma;
    expr item;
    expr lane;
    expr warp; /* among those of its slice */
    expr slice;
    expr first_row; /* of the group */
    expr key_tiles;
};

static int count_blocks(int64_t length)
{
    return (int)((length + BLOCK - 1) / BLOCK);
}

static struct shared_tile tile_for(int lines, int length)
{
    return swizzled_tile(TYPE_F16, lines, 2 * count_blocks(length));
}

static int swizzled_bytes(struct shared_tile tile)
{
    return tile_chunks(&tile) * CHUNK_BYTES;
}

static int slice_size(const struct schedule *s)
{
    return s->tile_m / BLOCK * WARP;
}

/* The pairs of floats that a slice hands over: its largest scores, its totals and its sums. */
static int count_pairs(int features)
{
    return 2 + 4 * count_blocks(features);
}

static int local_bytes(const struct attention_sizes *sizes, const struct schedule *s)
{
    const int operands = swizzled_bytes(tile_for(s->tile_m + s->tile_n, sizes->depth)) +
                         swizzled_bytes(tile_for(s->tile_n, sizes->features));
    const int partial = (s->slices - 1) * slice_size(s) * count_pairs(sizes->features) * PAIR_BYTES;
    return operands > partial ? operands : partial;
}

static bool fits(const struct target *target, const struct attention_sizes *sizes,
                 const struct schedule *s)
{
    return s->width == WARP && s->item_m == BLOCK && s->tile_k == 0 && s->item_n > 0 &&
           s->item_n % BLOCK == 0 && (s->item_n + sizes->features) / 2 <= MOST_SUMS &&
           s->tile_m > 0 && s->tile_m % BLOCK == 0 && s->slices > 0 && s->slices <= MOST_SLICES &&
           s->tile_n == s->item_n * s->slices && slice_size(s) <= target->group_size / s->slices &&
           local_bytes(sizes, s) <= 49152 && local_bytes(sizes, s) <= target->matrix_local_bytes;
}

/* Four warps: down the rows if there are enough of those to fill the device, else across keys. */
static struct schedule choose(const struct target *target, const struct attention_sizes *sizes)
{
    const double row_blocks = ceil(sizes->rows / BLOCK);
    const struct gpu *gpu = target->gpu;
    const double schedulers = gpu->units.count * floor(gpu->lanes / gpu->subgroup_size);
    int down = 1;
    while (down < MOST_SLICES && down < row_blocks &&
           sizes->batch * row_blocks * MOST_SLICES > 1.5 * schedulers * down)
        down *= 2;
    struct schedule s = {TEMPLATE_ATTENTION, WARP, BLOCK, .tile_m = down * BLOCK};
    for (s.slices = MOST_SLICES / down; s.slices > 0; s.slices /= 2) {
        s.item_n = WISHED_KEYS / (s.slices > 2 ? s.slices : 2);
        for (; s.item_n >= BLOCK; s.item_n /= 2) {
            s.tile_n = s.item_n * s.slices;
            if (fits(target, sizes, &s))
                return s;
        }
    }
    return (struct schedule){0};
}

/* Starts to fill the buffer from line `first` on. Zeros lie past the edges. */
static void fill(const struct matrix *t, const struct stage *buffer, expr first)
{
    struct stage stage = *buffer;
    expr origin[MAX_AXES] = {t->w.batch};
    origin[stage.lines.variable] = first;
    fill_tile(&stage, origin, t->mma->copy);
}

static void await_buffers(const struct matrix *t)
{
    kernel_line(t->w.k, "COMMIT_COPIES();");
    kernel_line(t->w.k, "AWAIT_COPIES(0);");
    kernel_barrier(t->w.k);
}

/* Loads a block of 16 lines by 16 columns. */
static void load_block(const struct matrix *t, const struct stage *buffer, const char *name,
                       expr lines, expr columns)
{
    struct graph *g = t->w.g;
    const struct subgroup warp = {t->w.k, g, t->mma, t->lane};
    const struct fragments f = {name, buffer == &t->queries ? &t->mma->a : &t->mma->b, BLOCK,
                                &buffer->tile, buffer == &t->values};
    load_fragments(&warp, &f, expr_scale(g, f.is_transposed ? columns : lines, BLOCK),
                   expr_scale(g, f.is_transposed ? lines : columns, BLOCK));
}

/* Adds a block's product to the `block`th 16 columns of the sums. */
static void multiply(const struct matrix *t, const char *sums, expr block, const char *a,
                     const char *b)
{
    for (int i = 0; i < 2; i++) {
        expr eighth = expr_offset(t->w.g, expr_scale(t->w.g, block, 2), i);
        kernel_line(t->w.k, "MULTIPLY_F16(%s[%s], %s, %s + %d);", sums, emit_scalar(t->w.k, eighth),
                    a, b, 2 * i);
    }
}

/* Within the tile. */
static expr key_block(const struct matrix *t, expr block)
{
    return expr_add(t->w.g, expr_scale(t->w.g, t->slice, t->w.s->item_n / BLOCK), block);
}

static void multiply_queries_by_keys(const struct matrix *t)
{
    struct kernel *k = t->w.k;
    const int outside = kernel_depth(k);
    kernel_line(k, "float scores[%d][4] = {{0}};", t->w.s->item_n / CHUNK);
    expr depth = kernel_unrolled_loop(k, "depth", t->depth_blocks);
    load_block(t, &t->queries, "queries", t->warp, depth);
    expr block = kernel_unrolled_loop(k, "block", t->w.s->item_n / BLOCK);
    load_block(t, &t->keys, "keys", key_block(t, block), depth);
    multiply(t, "scores", block, "queries", "keys");
    kernel_close_to(k, outside);
}

/* The work-item's upper or lower row, which may lie past the end. */
static expr own_row(const struct matrix *t, int half)
{
    struct graph *g = t->w.g;
    expr first = expr_add(g, t->first_row, expr_scale(g, t->warp, BLOCK));
    return expr_offset(g, expr_add(g, first, index_digit(g, t->lane, 4, 8)), (int64_t)half * CHUNK);
}

static expr readable_row(const struct matrix *t, int half)
{
    return kernel_clamp(t->w.k, "row", own_row(t, half), t->w.a->extents[ATTENTION_ROW]);
}

/* The first of the work-item's two columns in the `eighth`th eight. */
static expr own_column(const struct matrix *t, expr eighth)
{
    struct graph *g = t->w.g;
    return expr_add(g, expr_scale(g, eighth, CHUNK),
                    expr_scale(g, index_digit(g, t->lane, 1, 4), 2));
}

static void finish_scores(const struct matrix *t, expr first_key)
{
    const struct attention_writer *w = &t->w;
    struct graph *g = w->g;
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    const expr rows[] = {readable_row(t, 0), readable_row(t, 1)};
    kernel_line(k, "float top[2] = {largest[0], largest[1]};");
    expr eighth = kernel_unrolled_loop(k, "eighth", w->s->item_n / CHUNK);
    expr first = expr_add(g, first_key, expr_scale(g, t->slice, w->s->item_n));
    for (int column = 0; column < 2; column++) {
        expr wanted = expr_offset(g, expr_add(g, first, own_column(t, eighth)), column);
        expr key = kernel_clamp(k, "key", wanted, w->a->extents[ATTENTION_KEY]);
        for (int half = 0; half < 2; half++) {
            const char *held =
                kernel_format(k, "scores[%s][%d]", emit_scalar(k, eighth), 2 * half + column);
            emit_padded_score(w, rows[half], wanted, key, held, kernel_lane(k, 1));
            kernel_line(k, "top[%d] = fmax(top[%d], %s);", half, half, held);
        }
    }
    kernel_close_to(k, depth);
}

/* Four neighbouring lanes share a row. Leaves `combine`'s result over them in each. */
static void share_along_rows(const struct matrix *t, const char *name, const char *combine)
{
    for (int i = 0; i < 4; i++) {
        kernel_line(t->w.k, "EXCHANGE(other, %s[%d], %d);", name, i % 2, 1 + i / 2);
        kernel_line(t->w.k, "%s[%d] = %s(%s[%d]%s other);", name, i % 2, combine, name, i % 2,
                    *combine ? "," : " +");
    }
}

static const char *finite(const struct matrix *t, const char *weight)
{
    return t->w.a->drops_nan ? kernel_format(t->w.k, "fmin(%s, 1.0f)", weight) : weight;
}

/* Scales all that has been summed from `largest` to `top`. */
static void fade_sums(const struct matrix *t)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    const char *half = emit_scalar(k, kernel_unrolled_loop(k, "row", 2));
    kernel_line(k, "const float fade = exp2((largest[%s] - top[%s]) * M_LOG2E_F);", half, half);
    kernel_line(k, "largest[%s] = top[%s];", half, half);
    kernel_line(k, "totals[%s] *= fade;", half);
    const char *eighth = emit_scalar(k, kernel_unrolled_loop(k, "eighth", 2 * t->feature_blocks));
    for (int column = 0; column < 2; column++)
        kernel_line(k, "sums[%s][%s * 2 + %d] *= %s;", eighth, half, column, finite(t, "fade"));
    kernel_close_to(k, depth);
}

static void weigh_scores(const struct matrix *t)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    kernel_line(k, "uint weights[%d];", t->w.s->item_n / 4);
    const char *eighth = emit_scalar(k, kernel_unrolled_loop(k, "eighth", t->w.s->item_n / CHUNK));
    const char *half = emit_scalar(k, kernel_unrolled_loop(k, "row", 2));
    for (int column = 0; column < 2; column++)
        kernel_line(
            k, "const float %c = native_exp2((scores[%s][%s * 2 + %d] - top[%s]) * M_LOG2E_F);",
            "xy"[column], eighth, half, column, half);
    kernel_line(k, "totals[%s] += x + y;", half);
    kernel_line(k, "weights[%s * 2 + %s] = pack_halves(%s, %s);", eighth, half, finite(t, "x"),
                finite(t, "y"));
    kernel_close_to(k, depth);
}

static void multiply_weights_by_values(const struct matrix *t)
{
    struct kernel *k = t->w.k;
    const int depth = kernel_depth(k);
    expr block = kernel_unrolled_loop(k, "block", t->w.s->item_n / BLOCK);
    expr features = kernel_unrolled_loop(k, "features", t->feature_blocks);
    load_block(t, &t->values, "values", key_block(t, block), features);
    multiply(t, "sums", features, kernel_format(k, "weights + %s * 4", emit_scalar(k, block)),
             "values");
    kernel_close_to(k, depth);
}

static void walk_keys(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    const int tile_n = t->w.s->tile_n;
    expr zero = expr_index(g, 0);
    kernel_guard(k, "tile", zero, t->key_tiles);
    fill(t, &t->queries, t->first_row);
    fill(t, &t->keys, zero);
    kernel_close_to(k, 0);
    expr tile = kernel_loop(k, "tile", t->key_tiles);
    const int depth = kernel_depth(k);
    await_buffers(t);
    fill(t, &t->values, expr_scale(g, tile, tile_n));
    multiply_queries_by_keys(t);
    finish_scores(t, expr_scale(g, tile, tile_n));
    share_along_rows(t, "top", "fmax");
    fade_sums(t);
    weigh_scores(t);
    await_buffers(t);
    if (t->key_tiles->max > 1) {
        expr next = kernel_guard(k, "tile", expr_offset(g, tile, 1), t->key_tiles);
        fill(t, &t->keys, expr_scale(g, next, tile_n));
        kernel_close_to(k, depth);
    }
    multiply_weights_by_values(t);
    kernel_close_to(k, 0);
    share_along_rows(t, "totals", "");
}

/* Where the same work-item of slice 1 + `slice` leaves one of its pairs. */
static const char *pair_address(const struct matrix *t, expr slice, expr pair)
{
    struct graph *g = t->w.g;
    const int items = slice_size(t->w.s);
    expr set = expr_add(g, expr_scale(g, slice, count_pairs(t->feature_blocks * BLOCK)), pair);
    expr slot = expr_add(g, expr_scale(g, set, items), index_digit(g, t->item, 1, items));
    return kernel_format(t->w.k, "((local float2 *)tiles)[%s]", emit_scalar(t->w.k, slot));
}

static void hand_over_sums(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    kernel_barrier(k);
    kernel_open(k, "if (%s > 0)", emit_scalar(k, t->slice));
    expr slice = expr_offset(g, t->slice, -1);
    kernel_line(k, "%s = (float2)(largest[0], largest[1]);",
                pair_address(t, slice, expr_index(g, 0)));
    kernel_line(k, "%s = (float2)(totals[0], totals[1]);",
                pair_address(t, slice, expr_index(g, 1)));
    expr pair = kernel_unrolled_loop(k, "pair", 4 * t->feature_blocks);
    const char *i = emit_scalar(k, pair);
    kernel_line(k, "%s = (float2)(sums[%s / 2][%s %% 2], sums[%s / 2][%s %% 2 + 2]);",
                pair_address(t, slice, expr_offset(g, pair, 2)), i, i, i, i);
    kernel_close_to(k, 0);
    kernel_barrier(k);
}

/* Leaves a block open for the first slice, whose work-items then hold whole sums. Each pair has the
 * upper row's number and then the lower's. */
static void merge_slices(const struct matrix *t)
{
    struct graph *g = t->w.g;
    struct kernel *k = t->w.k;
    hand_over_sums(t);
    kernel_open(k, "if (%s == 0)", emit_scalar(k, t->slice));
    expr slice =
        kernel_strided_loop(k, "slice", expr_index(g, 0), expr_index(g, t->w.s->slices - 1), 1);
    kernel_line(k, "float2 pair; float x, y;");
    kernel_line(k, "pair = %s, x = pair.x, y = pair.y;", pair_address(t, slice, expr_index(g, 0)));
    kernel_line(k, "const float top[2] = {fmax(largest[0], x), fmax(largest[1], y)};");
    kernel_line(k, "const float2 fades = exp2((float2)(x - top[0], y - top[1]) * M_LOG2E_F);");
    fade_sums(t);
    kernel_line(k, "pair = %s, x = pair.x, y = pair.y;", pair_address(t, slice, expr_index(g, 1)));
    kernel_line(k, "totals[0] += x * fades.s0;");
    kernel_line(k, "totals[1] += y * fades.s1;");
    expr pair = kernel_unrolled_loop(k, "pair", 4 * t->feature_blocks);
    const char *i = emit_scalar(k, pair);
    kernel_line(k, "pair = %s, x = pair.x, y = pair.y;",
                pair_address(t, slice, expr_offset(g, pair, 2)));
    kernel_line(k, "sums[%s / 2][%s %% 2] += x * %s;", i, i, finite(t, "fades.s0"));
    kernel_line(k, "sums[%s / 2][%s %% 2 + 2] += y * %s;", i, i, finite(t, "fades.s1"));
    kernel_close_to(k, 1);
}

static void finish_row(const struct matrix *t, int half)
{
    const struct attention_writer *w = &t->w;
    struct graph *g = w->g;
    struct kernel *k = w->k;
    const int depth = kernel_depth(k);
    const struct finished_row row = {
        kernel_guard(k, "row", own_row(t, half), w->a->extents[ATTENTION_ROW]),
        kernel_format(k, "largest[%d]", half), kernel_format(k, "totals[%d]", half)};
    const char *scale = emit_scale(w, row.number, row.largest, row.total, kernel_lane(k, 1));
    expr eighth = kernel_unrolled_loop(k, "eighth", 2 * t->feature_blocks);
    const char *sums = kernel_format(k, "sums[%s]", emit_scalar(k, eighth));
    kernel_line(k, "const float2 results = (float2)(%s[%d], %s[%d]) * %s;", sums, 2 * half, sums,
                2 * half + 1, scale);
    emit_results(w, &row, expr_floor_div(g, own_column(t, eighth), expr_index(g, 2)), "results", 2);
    kernel_close_to(k, depth);
}

static struct stage make_stage(const struct matrix *t, const struct node *node, expr element,
                               int lines, int columns, int size, int start)
{
    const expr *extents = t->w.a->extents;
    struct stage stage = {
        t->w.k,
        t->w.g,
        t->item,
        slice_size(t->w.s) * t->w.s->slices,
        element,
        operand_overflow(t->w.g, node, element),
        {lines, size, extents[lines], false},
        {columns, count_blocks(extents[columns]->min) * BLOCK, extents[columns], false},
        CHUNK,
        .tile = tile_for(size, (int)extents[columns]->min)};
    stage.tile.start = expr_index(t->w.g, start);
    return stage;
}

static void place_buffers(struct matrix *t, const struct attention_sizes *sizes)
{
    const struct attention *a = t->w.a;
    const struct schedule *s = t->w.s;
    t->queries = make_stage(t, a->products, a->query, ATTENTION_ROW, ATTENTION_DEPTH, s->tile_m, 0);
    const int keys = tile_chunks(&t->queries.tile);
    t->keys = make_stage(t, a->products, a->key, ATTENTION_KEY, ATTENTION_DEPTH, s->tile_n, keys);
    t->values = make_stage(t, a->mixture, a->value, ATTENTION_KEY, ATTENTION_FEATURE, s->tile_n,
                           keys + tile_chunks(&t->keys.tile));
    declare_tiles(t->w.k, t->mma, local_bytes(sizes, s));
}

static struct launch *write_kernel(const struct generator *gen, const struct attention *a,
                                   const struct schedule *s)
{
    struct graph *g = gen->g;
    struct kernel *k = kernel_begin(g, "matrix_attention", gen->largest_sizes);
    const struct attention_sizes sizes = typical_attention_sizes(g, a);
    struct matrix t = {.w = {g, k, a, s, NULL},
                       .mma = find_instruction(gen->target->matrix_unit, TYPE_F16, WARP),
                       .depth_blocks = count_blocks(sizes.depth),
                       .feature_blocks = count_blocks(sizes.features),
                       .key_tiles =
                           expr_ceil_div(g, a->extents[ATTENTION_KEY], expr_index(g, s->tile_n))};
    t.first_row = place_attention_group(&t.w, slice_size(s) * s->slices, &t.item);
    t.lane = index_digit(g, t.item, 1, WARP);
    t.warp = index_digit(g, t.item, WARP, s->tile_m / BLOCK);
    t.slice = index_digit(g, t.item, slice_size(s), s->slices);
    place_buffers(&t, &sizes);
    kernel_line(k, "float sums[%d][4] = {{0}};", 2 * t.feature_blocks);
    kernel_line(k, "float largest[2] = {-FLT_MAX, -FLT_MAX};");
    kernel_line(k, "float totals[2] = {0};");
    kernel_line(k, "float other;");
    walk_keys(&t);
    if (s->slices > 1)
        merge_slices(&t);
    finish_row(&t, 0);
    finish_row(&t, 1);
    return kernel_finish(k);
}

const struct attention_template nvidia_attention = {choose, fits, write_kernel};
