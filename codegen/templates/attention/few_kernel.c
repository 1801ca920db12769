/* Each tile of keys takes three steps, with barriers between. Teams multiply the keys by the
 * queries. Then a work-item for each score adds up its team's products. Last, slices of the group
 * divide the keys and weigh their values, each with an online softmax of its own.
 *
 * Where shuffles can add up a team's products, the first barrier goes. The scores then need two
 * buffers, which tiles take in turn. */
#include "codegen/templates/attention/few.h"

#include "base/integers.h"
#include "codegen/source/shuffles.h"
#include "codegen/tile/early_load.h"
#include "codegen/tile/slices.h"

#include <math.h>

enum {
    MOST_HELD = 16,            /* vectors of keys in a work-item, and of values */
    KEY_STRIDE = KEY_LANES + 1 /* between keys' products; the padding spreads them over the banks */
};

/* The sizes that follow from a schedule. */
struct geometry {
    int group_size;
    int teams;
    int depth_vectors;
    int team_vectors; /* that a work-item holds of one key */
    int feature_lanes;
    int slices;
    int slice_keys;
    int scratch_vectors; /* for a tile's products, and at the end for the slices' sums */
};

struct few {
    struct attention_writer w;
    const struct key_turns *turns;
    struct geometry sizes;
    struct softmax softmax; /* with a row in each lane */
    struct early_load keys[MOST_HELD];
    struct early_load values[MOST_HELD];
    expr lane;
    expr first_row;
    expr turn;
    expr first_score; /* the place in `scores` of this tile's first key */
    expr end;         /* of the keys that some row of the group can see */
};

static struct geometry measure(const struct attention *a, const struct schedule *s)
{
    struct geometry z = {.teams = s->tile_n / s->item_n, .feature_lanes = KEY_LANES};
    z.group_size = z.teams * KEY_LANES;
    z.depth_vectors = (int)a->extents[ATTENTION_DEPTH]->min / FEW_WIDTH;
    z.team_vectors = (int)divide_up(z.depth_vectors, KEY_LANES);
    while (z.feature_lanes * FEW_WIDTH < a->extents[ATTENTION_FEATURE]->min)
        z.feature_lanes *= 2;
    z.slices = z.group_size / z.feature_lanes;
    z.slice_keys = s->item_n * z.feature_lanes / KEY_LANES;
    z.scratch_vectors =
        s->item_m * (int)larger(divide_up(s->tile_n * KEY_STRIDE, FEW_WIDTH), z.group_size);
    return z;
}

static int count_scores(const struct target *target, const struct schedule *s)
{
    return s->tile_n * (target->may_shuffle ? 2 : 1);
}

bool few_queries_fit(const struct problem *p, const struct schedule *s)
{
    if (!is_power_of_two(s->item_m) || s->item_m > FEW_WIDTH || !is_power_of_two(s->item_n) ||
        !is_power_of_two(s->tile_n) || s->tile_n < s->item_n ||
        s->tile_n / s->item_n > p->gen.target->group_size / KEY_LANES || s->item_n > MOST_HELD)
        return false;
    const struct geometry z = measure(p->attention, s);
    const int floats = FEW_WIDTH * (z.scratch_vectors + s->item_m * z.team_vectors * KEY_LANES) +
                       s->item_m * (count_scores(p->gen.target, s) + 2 * z.slices);
    return z.slices > 0 && s->item_n * z.team_vectors <= MOST_HELD && z.slice_keys <= MOST_HELD &&
           floats * (int)sizeof(float) <= p->gen.target->local_bytes;
}

/* Rows come last in the grid, so that the groups that run together share their keys. */
static void place(struct few *f)
{
    struct attention_writer *w = &f->w;
    struct graph *g = w->g;
    const struct shape grid = {3,
                               {w->a->extents[ATTENTION_BATCH], f->turns->count,
                                index_ceiling(g, w->a->extents[ATTENTION_ROW], w->s->item_m)}};
    expr group;
    kernel_groups(w->k, shape_size(g, &grid), f->sizes.group_size, &group, &w->item);
    const struct position p = shape_unflatten(g, &grid, group);
    w->batch = kernel_name(w->k, "batch", p.at[0], grid.dims[0]);
    f->turn = kernel_name(w->k, "turn", p.at[1], grid.dims[1]);
    f->first_row =
        expr_scale(g, kernel_name(w->k, "row_tile", p.at[2], grid.dims[2]), w->s->item_m);
}

/* The last row stands in for those past the end. */
static expr row_at(const struct few *f, expr number)
{
    return kernel_clamp(f->w.k, "row", expr_add(f->w.g, f->first_row, number),
                        f->w.a->extents[ATTENTION_ROW]);
}

/* Sets `end`, and returns the first key of this group's first tile. */
static expr open_window(struct few *f)
{
    struct graph *g = f->w.g;
    const struct key_range all = window_of_rows(&f->w, f->first_row, f->w.s->item_m);
    expr places = expr_offset(g, f->w.a->extents[ATTENTION_KEY], 1);
    f->end = kernel_name(f->w.k, "end", all.end, places);
    return index_combine(g, f->turn, f->w.s->tile_n,
                         kernel_name(f->w.k, "first", all.first, places));
}

/* A vector of a query, a key or a value; zeros unless it exists. */
static expr vector_at(const struct few *f, enum attention_axis lines, expr line,
                      enum attention_axis columns, expr vector)
{
    struct graph *g = f->w.g;
    expr exists = expr_less(g, vector, index_quotient(g, f->w.a->extents[columns], FEW_WIDTH));
    if (lines == ATTENTION_KEY)
        exists = expr_and(g, exists, expr_less(g, line, f->end));
    expr column = index_combine(g, vector, FEW_WIDTH, f->lane);
    return expr_select(g, exists, element_at(&f->w, lines, line, columns, column),
                       expr_number(g, TYPE_F32, 0));
}

/* The place in the tile of a team's key. */
static expr team_key(const struct few *f, int number)
{
    return expr_offset(f->w.g, index_quotient(f->w.g, f->w.item, KEY_LANES),
                       (int64_t)number * f->sizes.teams);
}

static expr depth_vector(const struct few *f, int number)
{
    return expr_offset(f->w.g, index_digit(f->w.g, f->w.item, 1, KEY_LANES),
                       (int64_t)number * KEY_LANES);
}

static expr own_slice(const struct few *f)
{
    return index_quotient(f->w.g, f->w.item, f->sizes.feature_lanes);
}

static expr slice_key(const struct few *f, int number)
{
    return expr_offset(f->w.g, own_slice(f), (int64_t)number * f->sizes.slices);
}

static void fetch_into(struct early_load *held, const struct few *f, const char *name, expr vector)
{
    if (!held->name)
        *held = declare_early_load(f->w.k, name, vector, f->lane);
    load_early(held, vector);
}

static void fetch_keys(struct few *f, expr first)
{
    const int vectors = f->sizes.team_vectors;
    for (int i = 0; i < f->w.s->item_n * vectors; i++) {
        expr key = expr_add(f->w.g, first, team_key(f, i / vectors));
        fetch_into(&f->keys[i], f, kernel_format(f->w.k, "key%d", i),
                   vector_at(f, ATTENTION_KEY, key, ATTENTION_DEPTH, depth_vector(f, i % vectors)));
    }
}

static void fetch_values(struct few *f, expr first)
{
    struct graph *g = f->w.g;
    expr features = index_digit(g, f->w.item, 1, f->sizes.feature_lanes);
    for (int i = 0; i < f->sizes.slice_keys; i++)
        fetch_into(&f->values[i], f, kernel_format(f->w.k, "value%d", i),
                   vector_at(f, ATTENTION_KEY, expr_add(g, first, slice_key(f, i)),
                             ATTENTION_FEATURE, features));
}

static void stage_queries(const struct few *f)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    const int vectors = f->sizes.team_vectors * KEY_LANES;
    expr at = kernel_strided_loop(
        k, "at", f->w.item, expr_index(g, (int64_t)f->w.s->item_m * vectors), f->sizes.group_size);
    expr query = vector_at(f, ATTENTION_ROW, row_at(f, index_quotient(g, at, vectors)),
                           ATTENTION_DEPTH, index_digit(g, at, 1, vectors));
    const char *floats = emit_vector(k, query, f->lane);
    kernel_line(k, "queries[%s] = %s;", emit_scalar(k, at), floats);
    kernel_close_to(k, 0);
    kernel_barrier(k);
}

/* One row's lane of a vector of rows. */
static const char *of_row(const struct few *f, const char *vector, int row)
{
    return f->w.s->item_m > 1 ? kernel_format(f->w.k, "%s.s%d", vector, row) : vector;
}

/* Opens a block for devices on which teams add up their products in local memory, unless that is
 * all devices. */
static void open_unless_shuffled(const struct few *f)
{
    if (f->w.target->may_shuffle)
        kernel_if_lanes_cover(f->w.k, KEY_LANES, false);
}

/* A team's products are dealt out among its work-items. */
static void shuffle_products(const struct few *f, const char *products, int number)
{
    struct kernel *k = f->w.k;
    const int depth = kernel_depth(k);
    const char *lane = emit_scalar(k, depth_vector(f, 0));
    kernel_if_lanes_cover(k, KEY_LANES, true);
    for (int row = 0; row < f->w.s->item_m; row++) {
        const int job = number * f->w.s->item_m + row;
        const char *product = of_row(f, products, row);
        kernel_line(k, "%s = %s;", product, emit_team_sum(k, product, KEY_LANES));
        kernel_line(k, "if (%s == %d)", lane, job % KEY_LANES);
        kernel_line(k, "    dealt[%d] = %s;", job / KEY_LANES, product);
    }
    kernel_close_to(k, depth);
}

static void multiply_key(const struct few *f, int number)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    const int vectors = f->sizes.team_vectors;
    const char *type = kernel_type(k, TYPE_F32, f->softmax.lane);
    const char *products = kernel_format(k, "products%d", number);
    const char *key[MOST_HELD];
    for (int i = 0; i < vectors; i++)
        key[i] = emit_vector(k, take_early_load(&f->keys[number * vectors + i]), f->lane);
    kernel_line(k, "%s %s;", type, products);
    for (int row = 0; row < f->w.s->item_m; row++) {
        const char *sum = kernel_format(k, "%s_%d", products, row);
        kernel_line(k, "float4 %s = 0.0f;", sum);
        for (int i = 0; i < vectors; i++)
            kernel_line(k, "%s += queries[%s] * %s;", sum,
                        emit_scalar(k, depth_vector(f, row * vectors + i)), key[i]);
        kernel_line(k, "%s = %s;", of_row(f, products, row), sum_of_lanes(k, sum, FEW_WIDTH));
    }
    const int depth = kernel_depth(k);
    if (f->w.target->may_shuffle)
        shuffle_products(f, products, number);
    open_unless_shuffled(f);
    expr place = index_combine(g, team_key(f, number), KEY_STRIDE, depth_vector(f, 0));
    kernel_line(k, "((local %s *)scratch)[%s] = %s;", type, emit_scalar(k, place), products);
    kernel_close_to(k, depth);
}

static int count_rounds(const struct few *f)
{
    return (int)divide_up((int64_t)f->w.s->item_m * f->w.s->tile_n, f->sizes.group_size);
}

/* Opens an `if` for a work-item that has a score in this round. Returns that score's number. */
static expr open_score(const struct few *f, expr round)
{
    struct graph *g = f->w.g;
    const struct schedule *s = f->w.s;
    if (!f->w.target->may_shuffle)
        return kernel_guard(f->w.k, "job", index_combine(g, round, f->sizes.group_size, f->w.item),
                            expr_index(g, (int64_t)s->item_m * s->tile_n));
    expr own = kernel_guard(f->w.k, "job", index_combine(g, round, KEY_LANES, depth_vector(f, 0)),
                            expr_index(g, (int64_t)s->item_m * s->item_n));
    expr key = index_combine(g, index_quotient(g, own, s->item_m), f->sizes.teams, team_key(f, 0));
    return index_combine(g, key, s->item_m, index_digit(g, own, 1, s->item_m));
}

static void write_scores(const struct few *f, expr first)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    const int rows = f->w.s->item_m;
    const int depth = kernel_depth(k);
    expr round = kernel_unrolled_loop(k, "round", count_rounds(f));
    expr job = open_score(f, round);
    const int inside = kernel_depth(k);
    expr place = index_quotient(g, job, rows);
    expr row = index_digit(g, job, 1, rows);
    const struct partials products =
        partial_sums(k, g, "((local float *)scratch)", 1, KEY_LANES, rows);
    kernel_line(k, "float product;");
    if (f->w.target->may_shuffle)
        kernel_line(k, "product = dealt[%s];", emit_scalar(k, round));
    open_unless_shuffled(f);
    merge_slices(&products, index_combine(g, place, (int64_t)KEY_STRIDE * rows, row), "product");
    kernel_close_to(k, inside);
    expr key = expr_add(g, first, place);
    const expr point[MAX_AXES] = {f->w.batch, [ATTENTION_ROW] = row_at(f, row),
                                  [ATTENTION_KEY] =
                                      kernel_clamp(k, "key", key, f->w.a->extents[ATTENTION_KEY])};
    expr product = kernel_register(k, "product", TYPE_F32, kernel_lane(k, 1));
    const char *score = emit_scalar(k, expr_at(g, f->w.a->score, point, &product));
    kernel_line(k, "((local float *)scores)[%s] = %s ? %s : -INFINITY;",
                emit_scalar(k, index_combine(g, f->first_score, rows, job)),
                emit_scalar(k, expr_less(g, key, f->end)), score);
    kernel_close_to(k, depth);
}

static void rescale_sums(const struct few *f)
{
    const char *fade = softmax_rescale(&f->softmax);
    for (int row = 0; row < f->w.s->item_m; row++)
        kernel_line(f->w.k, "sums[%d] *= %s;", row, of_row(f, fade, row));
}

static void weigh_values(const struct few *f)
{
    struct kernel *k = f->w.k;
    const char *weights[MOST_HELD];
    softmax_begin_tile(&f->softmax);
    for (int i = 0; i < f->sizes.slice_keys; i++) {
        weights[i] = kernel_format(k, "weight%d", i);
        kernel_line(k, "%s %s = scores[%s];", kernel_type(k, TYPE_F32, f->softmax.lane), weights[i],
                    emit_scalar(k, expr_add(f->w.g, f->first_score, slice_key(f, i))));
        softmax_observe(&f->softmax, weights[i]);
    }
    rescale_sums(f);
    softmax_weigh(&f->softmax, weights, f->sizes.slice_keys);
    for (int i = 0; i < f->sizes.slice_keys; i++) {
        const char *value = emit_vector(k, take_early_load(&f->values[i]), f->lane);
        for (int row = 0; row < f->w.s->item_m; row++)
            kernel_line(k, "sums[%d] += %s * %s;", row, of_row(f, weights[i], row), value);
    }
}

static void walk_keys(struct few *f, expr start)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    expr step = expr_scale(g, f->turns->count, f->w.s->tile_n);
    const char *from = emit_scalar(k, start);
    const char *end = emit_scalar(k, f->end);
    if (f->w.target->may_shuffle) {
        kernel_line(k, "int buffer = 0;");
        declare_zeros(k, "float", "dealt", count_rounds(f), 0);
    }
    kernel_open(k, "for (int tile = %s; tile < %s; tile += %s)", from, end, emit_scalar(k, step));
    expr first = kernel_variable(k, "tile", f->w.a->extents[ATTENTION_KEY]);
    const int depth = kernel_depth(k);
    f->first_score = expr_index(g, 0);
    if (f->w.target->may_shuffle) {
        kernel_line(k, "buffer ^= 1;");
        f->first_score =
            expr_scale(g, kernel_variable(k, "buffer", expr_index(g, 2)), f->w.s->tile_n);
    }
    for (int i = 0; i < f->w.s->item_n; i++)
        multiply_key(f, i);
    fetch_keys(f, expr_add(g, first, step));
    open_unless_shuffled(f);
    kernel_barrier(k);
    kernel_close_to(k, depth);
    write_scores(f, first);
    kernel_barrier(k);
    weigh_values(f);
    fetch_values(f, expr_add(g, first, step));
    kernel_close_to(k, 0);
}

/* Brings all slices to the same largest score, and leaves their states in local memory. */
static void publish_slices(const struct few *f)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    const char *slice = emit_scalar(k, own_slice(f));
    const char *leads = emit_scalar(
        k, expr_equal(g, index_digit(g, f->w.item, 1, f->sizes.feature_lanes), expr_index(g, 0)));
    kernel_line(k, "if (%s)", leads);
    kernel_line(k, "    tops[%s] = largest;", slice);
    kernel_barrier(k);
    softmax_begin_tile(&f->softmax);
    expr other = kernel_unrolled_loop(k, "other", f->sizes.slices);
    softmax_observe(&f->softmax, kernel_format(k, "tops[%s]", emit_scalar(k, other)));
    kernel_close_to(k, 0);
    rescale_sums(f);
    kernel_line(k, "if (%s)", leads);
    kernel_line(k, "    totals[%s] = total;", slice);
    for (int row = 0; row < f->w.s->item_m; row++)
        kernel_line(k, "scratch[item + %d] = sums[%d];", row * f->sizes.group_size, row);
    kernel_barrier(k);
}

static void store_results(const struct few *f)
{
    struct graph *g = f->w.g;
    struct kernel *k = f->w.k;
    const struct geometry *z = &f->sizes;
    const int rows = f->w.s->item_m;
    expr job = kernel_strided_loop(k, "job", f->w.item,
                                   expr_index(g, (int64_t)rows * z->feature_lanes), z->group_size);
    expr row = index_quotient(g, job, z->feature_lanes);
    expr features = index_digit(g, job, 1, z->feature_lanes);
    const struct partials sums =
        partial_sums(k, g, "scratch", FEW_WIDTH, z->slices, z->feature_lanes);
    const struct partials totals =
        partial_sums(k, g, "((local float *)totals)", 1, z->slices, rows);
    struct partials tops = partial_sums(k, g, "((local float *)tops)", 1, z->slices, rows);
    tops.op = OP_MAX;
    kernel_line(k, "float4 result;");
    kernel_line(k, "float row_largest, row_total;");
    merge_slices(&sums, index_combine(g, row, z->group_size, features), "result");
    merge_slices(&totals, row, "row_total");
    merge_slices(&tops, row, "row_largest");

    struct attention_writer out = f->w;
    out.a = f->turns->results;
    out.batch = expr_add(g, expr_mul(g, f->w.batch, f->turns->count), f->turn);
    const struct finished_row finished = {
        kernel_guard(k, "row", expr_add(g, f->first_row, row), out.a->extents[ATTENTION_ROW]),
        "row_largest", "row_total"};
    const struct softmax whole = {.lane = kernel_lane(k, 1), finished.largest, finished.total};
    kernel_line(k, "result *= %s;", emit_scale(&out, &whole, finished.number));
    emit_results(&out, &finished, features, "result", FEW_WIDTH);
}

static void start_softmax(const struct few *f)
{
    kernel_line(f->w.k, "%s largest, total;", kernel_type(f->w.k, TYPE_F32, f->softmax.lane));
    softmax_start(&f->softmax);
    declare_zeros(f->w.k, "float4", "sums", f->w.s->item_m, 0);
}

static void attend(struct few *f)
{
    struct kernel *k = f->w.k;
    const int rows = f->w.s->item_m;
    kernel_local_array(k, TYPE_F32, FEW_WIDTH, "queries", rows * f->sizes.team_vectors * KEY_LANES);
    kernel_local_array(k, TYPE_F32, rows, "scores", count_scores(f->w.target, f->w.s));
    expr start = open_window(f);
    fetch_keys(f, start);
    fetch_values(f, start);
    stage_queries(f);
    start_softmax(f);
    walk_keys(f, start);
}

/* What one of this slice's turns has stored for the row, or `otherwise` if there is no such turn.
 */
static expr turn_result(const struct few *f, int number, enum part_result which, double otherwise)
{
    struct graph *g = f->w.g;
    const struct key_turns *turns = f->turns->merged;
    expr turn = slice_key(f, number);
    expr vector = expr_min(g, index_digit(g, f->w.item, 1, f->sizes.feature_lanes),
                           expr_index(g, f->w.a->extents[ATTENTION_FEATURE]->min / FEW_WIDTH - 1));
    const expr index[] = {expr_add(g, expr_mul(g, f->w.batch, turns->count), turn), f->first_row,
                          which == PART_SUMS ? index_combine(g, vector, FEW_WIDTH, f->lane)
                                             : expr_index(g, 0)};
    return expr_select(g, expr_less(g, turn, turns->count),
                       expr_load(g, turns->results->mixture->stores.items[which].target, index),
                       expr_number(g, TYPE_F32, otherwise));
}

/* A turn counts as a key, with its largest score, its sums as the value, and its own total. */
static void merge_turns(const struct few *f)
{
    struct kernel *k = f->w.k;
    const int count =
        (int)divide_up(smaller(f->turns->merged->count->max, MOST_TURNS), f->sizes.slices);
    const char *weights[MOST_TURNS];
    start_softmax(f);
    kernel_open(k, "%s", "");
    softmax_begin_tile(&f->softmax);
    for (int i = 0; i < count; i++) {
        weights[i] = kernel_format(k, "weight%d", i);
        kernel_line(k, "float %s = %s;", weights[i],
                    emit_scalar(k, turn_result(f, i, PART_LARGEST, -INFINITY)));
        softmax_observe(&f->softmax, weights[i]);
    }
    kernel_line(k, "largest = top;");
    softmax_weigh(&f->softmax, weights, count);
    kernel_line(k, "total = 0.0f;");
    for (int i = 0; i < count; i++) {
        kernel_line(k, "total += %s * %s;", weights[i],
                    emit_scalar(k, turn_result(f, i, PART_TOTALS, 0)));
        kernel_line(k, "sums[0] += %s * %s;", weights[i],
                    emit_vector(k, turn_result(f, i, PART_SUMS, 0), f->lane));
    }
    kernel_close_to(k, 0);
}

void write_few_queries(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct key_turns *turns = p->view;
    const struct schedule one_row = {.item_m = 1, .item_n = 1, .tile_n = s->tile_n / s->item_n};
    s = turns->merged ? &one_row : s;
    struct few f = {begin_attention(p, s, turns->merged ? "merge" : "attention_of_few"), turns,
                    .sizes = measure(p->attention, s)};
    struct kernel *k = f.w.k;
    f.lane = kernel_lane(k, FEW_WIDTH);
    f.softmax = (struct softmax){k,
                                 f.w.g,
                                 f.w.target,
                                 kernel_lane(k, s->item_m),
                                 "largest",
                                 "total",
                                 "top",
                                 f.w.a->drops_nan,
                                 f.w.a->mixture->precision == PRECISION_FP16};
    place(&f);
    kernel_local_array(k, TYPE_F32, FEW_WIDTH, "scratch", f.sizes.scratch_vectors);
    kernel_local_array(k, TYPE_F32, s->item_m, "tops", f.sizes.slices);
    kernel_local_array(k, TYPE_F32, s->item_m, "totals", f.sizes.slices);
    if (turns->merged)
        merge_turns(&f);
    else
        attend(&f);
    publish_slices(&f);
    store_results(&f);
    add_launch(p, k, out);
}
