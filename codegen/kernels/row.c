/* A reduction, one pass along the row for each accumulator and one for the stores that span it.
 * `slices` work-items share a row and combine their parts through local memory. Vectors lie along
 * the row, or across rows if that is how memory has them. */
#include "codegen/kernels/kernels.h"

#include "ir/address.h"

/* A row of at most this many vectors for each work-item stays in registers between passes. */
enum {
    MAX_HELD_VECTORS = 8,
    MAX_COMBINED_AT_ONCE = 32,
    SMALLEST_GROUP = 64
};

struct row {
    struct graph *g;
    struct kernel *k;
    const struct node *node;
    struct axis_list inner;
    int slices;
    int rows;    /* in a group, counting a vector of columns as one */
    int width;   /* of the vectors along the row */
    expr across; /* the lane of the vectors across rows */
    expr slice;
    expr place;     /* of this work-item's row in its group */
    expr is_inside; /* whether that row exists */
    expr point[MAX_AXES];
    expr *results;
    expr held[MAX_HELD_VECTORS];
};

/* What a pass does at each point: accumulate, or else store. */
struct pass {
    const struct accumulator *accumulator;
    const char *sum;
};

expr row_address(struct graph *g, const struct node *node)
{
    const struct accumulator *first = &node->accumulators.items[0];
    const bool factor_is_larger =
        first->factor && typical_size(g, node_extent(g, node, first->factor->vars)) >
                             typical_size(g, node_extent(g, node, first->term->vars));
    return main_address(g, factor_is_larger ? first->factor : first->term);
}

bool rows_are_columns(struct graph *g, const struct node *node)
{
    return unit_stride_axis(g, node, row_address(g, node)) & ~node->inner;
}

static int rows_in_group(struct graph *g, const struct node *node, const struct target *target,
                         int slices)
{
    const int group_size = rows_are_columns(g, node) ? target->group_size : SMALLEST_GROUP;
    return group_size > slices ? group_size / slices : 1;
}

bool row_fits(const struct generator *gen, const struct node *node, const struct schedule *s)
{
    struct graph *g = gen->g;
    if (node->kind == NODE_MAP || s->slices > gen->target->group_size)
        return false;
    if (s->width > 1 && !accumulates_floats(node))
        return false;
    const bool is_across = rows_are_columns(g, node);
    const int items = s->slices * rows_in_group(g, node, gen->target, s->slices);
    const int bytes_each = is_across && s->width > 1 ? 4 * s->width : 8;
    if (s->slices > 1 && items * bytes_each * node->accumulators.count > gen->target->local_bytes)
        return false;
    return !is_across || expr_divisible(g, node_extent(g, node, ~node->inner), s->width);
}

static void visit(struct row *r, const struct pass *pass, expr flat, expr lane, expr is_real)
{
    struct kernel *k = r->k;
    const int depth = kernel_depth(k);
    place_axes(r->g, &r->inner, flat, r->point);
    struct accumulator here = {0};
    if (pass->accumulator) {
        here = accumulator_at(r->g, pass->accumulator, r->point, r->results);
        /* Ahead of the `if`, so that later passes find it still in scope. */
        emit_vector(k, here.term, lane);
    }
    if (!expr_is(is_real, 1))
        kernel_open(k, "if (%s)", emit_scalar(k, is_real));
    if (pass->accumulator)
        emit_accumulate(k, pass->sum, &here, lane);
    for (int i = 0; i < r->node->stores.count && !pass->accumulator; i++) {
        if (store_spans_inner(r->node, &r->node->stores.items[i]))
            emit_store_at(k, r->g, &r->node->stores.items[i], r->point, r->results, lane);
    }
    kernel_close_to(k, depth);
}

static void walk_vectors(struct row *r, const struct pass *pass)
{
    struct graph *g = r->g;
    expr along = kernel_lane(r->k, r->width);
    expr lane = r->width > 1 ? along : r->across;
    expr vectors = expr_floor_div(g, axes_extent(g, &r->inner), expr_index(g, r->width));
    if (r->slices > 1 && expr_is_const(vectors) &&
        vectors->min <= (int64_t)r->slices * MAX_HELD_VECTORS) {
        for (int i = 0; (int64_t)i * r->slices < vectors->min; i++) {
            expr wanted = expr_offset(g, r->slice, (int64_t)i * r->slices);
            if (!r->held[i])
                r->held[i] = kernel_clamp(r->k, "at", wanted, vectors);
            visit(r, pass, expr_add(g, expr_scale(g, r->held[i], r->width), along), lane,
                  expr_less(g, wanted, vectors));
        }
        return;
    }
    const int depth = kernel_depth(r->k);
    expr vector = kernel_strided_loop(r->k, "r", r->slice, vectors, r->slices);
    visit(r, pass, expr_add(g, expr_scale(g, vector, r->width), along), lane, expr_bool(g, true));
    kernel_close_to(r->k, depth);
}

/* The elements after the last whole vector. */
static void walk_tail(struct row *r, const struct pass *pass)
{
    struct graph *g = r->g;
    expr length = axes_extent(g, &r->inner);
    if (expr_divisible(g, length, r->width))
        return;
    const int depth = kernel_depth(r->k);
    expr done = expr_scale(g, expr_floor_div(g, length, expr_index(g, r->width)), r->width);
    expr element = kernel_strided_loop(r->k, "r", expr_add(g, done, r->slice), length, r->slices);
    visit(r, pass, element, r->across, expr_bool(g, true));
    kernel_close_to(r->k, depth);
}

static void fold_register(struct row *r, const struct pass *pass, const char *text)
{
    const struct accumulator *a = pass->accumulator;
    const struct accumulator step = {a->op, kernel_register(r->k, text, a->term->type, r->across),
                                     NULL};
    emit_accumulate(r->k, pass->sum, &step, r->across);
}

static const char *part_of_slice(struct row *r, const char *parts, expr slice)
{
    struct graph *g = r->g;
    expr slot = rows_are_columns(g, r->node)
                    ? expr_add(g, expr_scale(g, slice, r->rows), r->place)
                    : expr_add(g, expr_scale(g, r->place, r->slices), slice);
    return kernel_format(r->k, "%s[%s]", parts, emit_scalar(r->k, slot));
}

static void fold_parts(struct row *r, const struct pass *pass, const char *parts, expr first,
                       int count, int step)
{
    const int depth = kernel_depth(r->k);
    kernel_line(r->k, "%s = %s;", pass->sum, part_of_slice(r, parts, first));
    expr i = kernel_unrolled_loop(r->k, "s", count - 1);
    expr slice = expr_add(r->g, first, expr_scale(r->g, expr_offset(r->g, i, 1), step));
    fold_register(r, pass, part_of_slice(r, parts, slice));
    kernel_close_to(r->k, depth);
}

/* Leaves the whole row's result with every work-item that shares it. */
static void combine_slices(struct row *r, const struct pass *pass, const char *parts)
{
    struct kernel *k = r->k;
    const int depth = kernel_depth(k);
    int left = r->slices;
    kernel_line(k, "%s = %s;", part_of_slice(r, parts, r->slice), pass->sum);
    kernel_barrier(k);
    if (left > MAX_COMBINED_AT_ONCE) {
        left = MAX_COMBINED_AT_ONCE / 2;
        expr leader = kernel_guard(k, "leader", r->slice, expr_index(r->g, left));
        fold_parts(r, pass, parts, leader, r->slices / left, left);
        kernel_line(k, "%s = %s;", part_of_slice(r, parts, leader), pass->sum);
        kernel_close_to(k, depth);
        kernel_barrier(k);
    }
    fold_parts(r, pass, parts, expr_index(r->g, 0), left, 1);
}

static void accumulate(struct row *r, int number)
{
    struct kernel *k = r->k;
    const struct accumulator *a = &r->node->accumulators.items[number];
    const struct pass whole = {a, kernel_format(k, "acc%d", number)};
    const struct pass by_lane = {a, kernel_format(k, "lanes%d", number)};
    declare_accumulator(k, r->g, whole.sum, a, r->across);
    if (r->width > 1)
        declare_accumulator(k, r->g, by_lane.sum, a, kernel_lane(k, r->width));
    walk_vectors(r, r->width > 1 ? &by_lane : &whole);
    for (int i = 0; i < r->width && r->width > 1; i++)
        fold_register(r, &whole, kernel_format(k, "%s.s%x", by_lane.sum, (unsigned)i));
    walk_tail(r, &whole);
    if (r->slices > 1)
        combine_slices(r, &whole, kernel_format(k, "parts%d", number));
    r->results[number] = kernel_register(k, whole.sum, a->term->type, r->across);
}

static void store_results(struct row *r)
{
    struct kernel *k = r->k;
    const struct node *node = r->node;
    int spanning = 0;
    for (int i = 0; i < node->stores.count; i++)
        spanning += store_spans_inner(node, &node->stores.items[i]);
    if (!expr_is(r->is_inside, 1))
        kernel_open(k, "if (%s)", emit_scalar(k, r->is_inside));
    if (spanning > 0) {
        walk_vectors(r, &(struct pass){0});
        walk_tail(r, &(struct pass){0});
    }
    if (spanning < node->stores.count)
        kernel_guard(k, "first", r->slice, expr_index(r->g, 1));
    for (int i = 0; i < node->stores.count; i++) {
        if (!store_spans_inner(node, &node->stores.items[i]))
            emit_store_at(k, r->g, &node->stores.items[i], r->point, r->results, r->across);
    }
}

/* Returns this work-item's row. Those past the end repeat the last, to reach every barrier. */
static expr share_rows(struct row *r, expr row_count, int across_width)
{
    struct graph *g = r->g;
    expr group;
    expr item;
    kernel_groups(r->k, expr_ceil_div(g, row_count, expr_index(g, r->rows)), r->rows * r->slices,
                  &group, &item);
    for (int i = 0; i < r->node->accumulators.count; i++) {
        kernel_local_array(r->k, r->node->accumulators.items[i].term->type, across_width,
                           kernel_format(r->k, "parts%d", i), r->rows * r->slices);
    }
    const bool is_across = rows_are_columns(g, r->node);
    expr fastest = expr_index(g, is_across ? r->rows : r->slices);
    r->slice = expr_binary(g, is_across ? OP_FLOOR_DIV : OP_FLOOR_MOD, item, fastest);
    r->place = expr_binary(g, is_across ? OP_FLOOR_MOD : OP_FLOOR_DIV, item, fastest);
    expr row = expr_add(g, expr_scale(g, group, r->rows), r->place);
    r->is_inside = expr_less(g, row, row_count);
    return kernel_clamp(r->k, "row", row, row_count);
}

struct launch *write_row(const struct generator *gen, const struct node *node,
                         const struct schedule *s)
{
    struct graph *g = gen->g;
    struct kernel *k =
        kernel_begin(g, node->kind == NODE_CONTRACT ? "matvec" : "row", gen->largest_sizes);
    expr address = row_address(g, node);
    const int across_width = rows_are_columns(g, node) ? s->width : 1;
    struct row r = {
        .g = g,
        .k = k,
        .node = node,
        .inner = axes_by_stride(g, node, node->inner, address),
        .slices = s->slices,
        .rows = rows_in_group(g, node, gen->target, s->slices),
        .width = s->width / across_width,
        .across = kernel_lane(k, across_width),
        .slice = expr_index(g, 0),
        .is_inside = expr_bool(g, true),
        .results = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr)),
    };
    const struct axis_list outer = axes_by_stride(g, node, ~node->inner, address);
    expr row_count = expr_floor_div(g, axes_extent(g, &outer), expr_index(g, across_width));
    const int wished_group_size = gen->target->suits == CPU_DEVICE ? 1 : SMALLEST_GROUP;
    expr row = s->slices > 1 ? share_rows(&r, row_count, across_width)
                             : kernel_independent_items(k, row_count, wished_group_size);
    place_axes(g, &outer, expr_add(g, expr_scale(g, row, across_width), r.across), r.point);
    for (int i = 0; i < node->accumulators.count; i++)
        accumulate(&r, i);
    store_results(&r);
    return kernel_finish(k);
}
