/* A reduction makes passes along its row: one for each set of accumulators that do not depend on
 * one another, and a last one for the stores that span the row. `slices` work-items share a row,
 * and merge their results through local memory. Vectors lie along whichever of the row and the
 * column is contiguous. */
#include "codegen/templates/row/row.h"

#include "codegen/source/shuffles.h"
#include "codegen/tile/slices.h"
#include "ir/address.h"
#include "ir/expr_map.h"

enum {
    MAX_UNROLLED_STEPS = 8,
    MAX_UNROLLED_PARTS = 800,
    MAX_HOLDING_PARTS = 60,
    MAX_FLOATS_AHEAD = 8,
    MAX_COMBINED_AT_ONCE = 16,
    STRANDS = 4,
    LONG_ROW = 1024
};

struct row {
    struct graph *g;
    struct kernel *k;
    const struct node *node;
    struct axis_list inner;
    int slices;
    bool may_shuffle; /* the slices are neighbours, on a target that may */
    int rows;         /* in a group, counting a vector of columns as one */
    int width;        /* of the vectors along the row */
    bool has_vector_unit;
    bool has_strands;
    expr across; /* the lane of the vectors across rows */
    expr slice;
    expr place;     /* of this work-item's row in its group */
    expr is_inside; /* whether that row exists */
    expr point[MAX_AXES];
    expr *results;
    int held_count; /* a work-item's first vectors, which stay in registers between passes */
    expr held[MOST_ROW_REGISTERS];
    int vectors_in_registers; /* at most */
    int unrolled;             /* of its other vectors, those that it loads at once */
};

/* What a pass does at each point: add to these accumulators, or with none, store. */
struct pass {
    int first;
    int end;
    const char *sums; /* what their C variables are called, but for the number */
};

static int rows_in_group(struct graph *g, const struct node *node, const struct target *target,
                         int slices)
{
    const int group_size =
        rows_are_columns(g, node) ? target->group_size : target->efficient_group_size;
    return group_size > slices ? group_size / slices : 1;
}

expr row_run(struct graph *g, const struct node *node)
{
    expr address = row_address(g, node);
    const struct axis_list inner = axes_by_stride(g, node, node->inner, address);
    expr run = expr_index(g, 1);
    for (int i = inner.count - 1; i >= 0; i--) {
        expr stride = address_stride(g, address, inner.axes[i]);
        if (stride != run)
            return stride && !expr_is(run, 1) ? run : NULL;
        run = expr_mul(g, run, inner.axes[i]->extent);
    }
    return NULL;
}

bool row_fits(const struct problem *p, const struct schedule *s)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    if (s->slices > p->gen.target->group_size ||
        s->width > (accumulates_floats(node) ? widest_vector(p) : 1))
        return false;
    const bool is_across = rows_are_columns(g, node);
    const int items = s->slices * rows_in_group(g, node, p->gen.target, s->slices);
    const int bytes_each = is_across && s->width > 1 ? 4 * s->width : 8;
    if (s->slices > 1 && items * bytes_each * node->accumulators.count > p->gen.target->local_bytes)
        return false;
    return !is_across || expr_divisible(g, node_extent(g, node, ~node->inner), s->width);
}

static const char *sum_name(const struct row *r, const char *sums, int number)
{
    return kernel_format(r->k, "%s%d", sums, number);
}

static struct accumulator accumulator_here(const struct row *r, int number)
{
    return accumulator_at(r->g, &r->node->accumulators.items[number], r->point, r->results);
}

static void visit(struct row *r, const struct pass *pass, expr flat, expr lane, expr is_real)
{
    struct kernel *k = r->k;
    const int depth = kernel_depth(k);
    place_axes(r->g, &r->inner, flat, r->point);
    /* Ahead of the `if`, so that later passes find them still in scope. */
    for (int i = pass->first; i < pass->end; i++)
        emit_vector(k, accumulator_here(r, i).term, lane);
    kernel_if(k, is_real);
    for (int i = pass->first; i < pass->end; i++) {
        const struct accumulator here = accumulator_here(r, i);
        emit_accumulate(k, sum_name(r, pass->sums, i), &here, lane);
    }
    for (int i = 0; i < r->node->stores.count && !pass->sums; i++) {
        if (store_spans_inner(r->node, &r->node->stores.items[i]))
            emit_store_at(k, r->g, &r->node->stores.items[i], r->point, r->results, lane);
    }
    kernel_close_to(k, depth);
}

static expr count_vectors(const struct row *r)
{
    return index_quotient(r->g, axes_extent(r->g, &r->inner), r->width);
}

static void visit_vector(struct row *r, const struct pass *pass, expr vector, expr is_real)
{
    expr along = kernel_lane(r->k, r->width);
    visit(r, pass, index_combine(r->g, vector, r->width, along), r->width > 1 ? along : r->across,
          is_real);
}

/* Walks all whole sets of `unrolled` steps from the vector `first`, and returns where they end. */
static expr walk_unrolled(struct row *r, const struct pass *pass, expr first)
{
    struct graph *g = r->g;
    const int64_t stride = (int64_t)r->unrolled * r->slices;
    expr sets = index_quotient(g, expr_sub(g, count_vectors(r), first), stride);
    if (r->unrolled == 1 || expr_is(sets, 0))
        return first;
    const int depth = kernel_depth(r->k);
    expr start = expr_add(g, first, expr_scale(g, kernel_loop(r->k, "r", sets), stride));
    for (int64_t i = 0; i < stride; i += r->slices)
        visit_vector(r, pass, expr_offset(g, expr_add(g, start, r->slice), i), expr_bool(g, true));
    kernel_close_to(r->k, depth);
    return expr_add(g, first, expr_scale(g, sets, stride));
}

static expr held_vector(struct row *r, int number)
{
    expr wanted = expr_offset(r->g, r->slice, (int64_t)number * r->slices);
    if (!r->held[number])
        r->held[number] = kernel_clamp(r->k, "at", wanted, count_vectors(r));
    return r->held[number];
}

/* A CPU waits for each step of a long row's sum before it can take the next. So this walks the row
 * in strands with sums of their own, folds those into the pass's, and returns where they end. */
static expr walk_strands(struct row *r, const struct pass *pass)
{
    struct graph *g = r->g;
    struct kernel *k = r->k;
    const struct accumulator *all = r->node->accumulators.items;
    expr lane = kernel_lane(k, r->width);
    struct pass strands[STRANDS];
    for (int s = 0; s < STRANDS; s++) {
        strands[s] = (struct pass){pass->first, pass->end, kernel_format(k, "strand%d_", s)};
        for (int i = pass->first; i < pass->end; i++)
            declare_accumulator(k, g, sum_name(r, strands[s].sums, i), &all[i], lane);
    }
    const int depth = kernel_depth(k);
    expr sets = index_quotient(g, count_vectors(r), STRANDS);
    expr start = expr_scale(g, kernel_loop(k, "r", sets), STRANDS);
    for (int s = 0; s < STRANDS; s++)
        visit_vector(r, &strands[s], expr_offset(g, start, s), expr_bool(g, true));
    kernel_close_to(k, depth);
    for (int s = 0; s < STRANDS; s++) {
        for (int i = pass->first; i < pass->end; i++) {
            expr sum = kernel_register(k, sum_name(r, strands[s].sums, i), all[i].term->type, lane);
            emit_accumulate(k, sum_name(r, pass->sums, i),
                            &(struct accumulator){all[i].op, sum, NULL}, lane);
        }
    }
    return expr_scale(g, sets, STRANDS);
}

static void walk_vectors(struct row *r, const struct pass *pass)
{
    struct graph *g = r->g;
    expr vectors = count_vectors(r);
    for (int i = 0; i < r->held_count; i++) {
        expr wanted = expr_offset(g, r->slice, (int64_t)i * r->slices);
        visit_vector(r, pass, held_vector(r, i), expr_less(g, wanted, vectors));
    }
    expr done = expr_index(g, (int64_t)r->held_count * r->slices);
    if (r->has_strands && pass->sums)
        done = walk_strands(r, pass);
    else if (!expr_proves_less_equal(g, vectors, done))
        done = walk_unrolled(r, pass, done);
    if (expr_proves_less_equal(g, vectors, done))
        return;
    const int depth = kernel_depth(r->k);
    expr vector = kernel_strided_loop(r->k, "r", expr_add(g, done, r->slice), vectors, r->slices);
    visit_vector(r, pass, vector, expr_bool(g, true));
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
    expr done = expr_scale(g, index_quotient(g, length, r->width), r->width);
    expr element = kernel_strided_loop(r->k, "r", expr_add(g, done, r->slice), length, r->slices);
    visit(r, pass, element, r->across, expr_bool(g, true));
    kernel_close_to(r->k, depth);
}

static void fold_register(struct row *r, int number, const char *text)
{
    const struct accumulator *a = &r->node->accumulators.items[number];
    const struct accumulator step = {a->op, kernel_register(r->k, text, a->term->type, r->across),
                                     NULL};
    emit_accumulate(r->k, sum_name(r, "acc", number), &step, r->across);
}

/* Lane by lane, since Oclgrind takes `.hi` of 16 lanes for uninitialised. */
static const char *high_half(struct kernel *k, const char *vector, const char *type, int width)
{
    const char *lanes = kernel_format(k, "%s.s%x", vector, (unsigned)width / 2);
    for (int i = width / 2 + 1; i < width; i++)
        lanes = kernel_format(k, "%s, %s.s%x", lanes, vector, (unsigned)i);
    return kernel_format(k, "(%s)(%s)", type, lanes);
}

/* A core folds a vector's halves in one instruction. A GPU's lanes are scalars anyway. */
static void fold_lanes(struct row *r, int number)
{
    struct kernel *k = r->k;
    const struct accumulator *a = &r->node->accumulators.items[number];
    /* Magnitudes are in the order of their bits, with NaN last, and integers are quicker. */
    const bool compares_bits = a->op == OP_MAX && a->term->op == OP_ABS;
    const char *lanes = sum_name(r, "lanes", number);
    int width = r->width;
    for (; r->has_vector_unit && width > 2; width /= 2) {
        expr lane = kernel_lane(k, width / 2);
        const char *half = kernel_format(k, "%s_", lanes);
        const char *type = kernel_type(k, TYPE_F32, lane);
        const char *high = high_half(k, lanes, type, width);
        kernel_line(k, "%s %s = %s.lo;", type, half, lanes);
        if (compares_bits)
            kernel_line(k, "%s = as_%s(max(as_int%d(%s), as_int%d(%s)));", half, type, width / 2,
                        half, width / 2, high);
        else
            emit_accumulate(
                k, half,
                &(struct accumulator){a->op, kernel_register(k, high, TYPE_F32, lane), NULL}, lane);
        lanes = half;
    }
    for (int lane = 0; lane < width; lane++)
        fold_register(r, number, kernel_format(k, "%s.s%x", lanes, (unsigned)lane));
}

static struct partials partial_results(const struct row *r, int number, int slices)
{
    const struct accumulator *a = &r->node->accumulators.items[number];
    struct partials p =
        partial_sums(r->k, r->g, sum_name(r, "parts", number), (int)r->across->max + 1, slices,
                     rows_are_columns(r->g, r->node) ? r->rows : 1);
    p.type = a->term->type;
    p.op = a->op;
    p.unrolled = r->vectors_in_registers;
    return p;
}

static void combine_in_local_memory(struct row *r, const struct pass *pass)
{
    struct kernel *k = r->k;
    const int depth = kernel_depth(k);
    expr first = expr_scale(r->g, r->place, rows_are_columns(r->g, r->node) ? 1 : r->slices);
    int left = r->slices;
    for (int i = pass->first; i < pass->end; i++) {
        const struct partials p = partial_results(r, i, left);
        kernel_line(k, "%s = acc%d;", partial_result(&p, first, r->slice), i);
    }
    kernel_barrier(k);
    if (left > MAX_COMBINED_AT_ONCE) {
        left = MAX_COMBINED_AT_ONCE / (left > 4 * MAX_COMBINED_AT_ONCE ? 1 : 2);
        expr leader = kernel_guard(k, "leader", r->slice, expr_index(r->g, left));
        for (int i = pass->first; i < pass->end; i++) {
            const struct partials p = partial_results(r, i, r->slices);
            fold_slices(&p, partial_index(&p, first, leader), left, sum_name(r, "acc", i));
        }
        kernel_close_to(k, depth);
        kernel_barrier(k);
    }
    for (int i = pass->first; i < pass->end; i++) {
        const struct partials p = partial_results(r, i, left);
        merge_slices(&p, first, sum_name(r, "acc", i));
    }
}

static void combine_by_shuffles(struct row *r, const struct pass *pass)
{
    const int count = pass->end - pass->first;
    struct partials *each = arena_array(r->g->arena, (size_t)count, sizeof *each);
    const char **names = arena_array(r->g->arena, (size_t)count, sizeof *names);
    for (int i = 0; i < count; i++) {
        each[i] = partial_results(r, pass->first + i, r->slices);
        names[i] = sum_name(r, "acc", pass->first + i);
    }
    merge_neighbours(each, names, count, expr_scale(r->g, r->place, r->slices), r->slice);
}

/* Leaves the whole row's results with every work-item that shares it. */
static void combine_slices(struct row *r, const struct pass *pass)
{
    const int depth = kernel_depth(r->k);
    bool shuffles = r->may_shuffle;
    for (int i = pass->first; i < pass->end; i++)
        shuffles &= r->node->accumulators.items[i].term->type == TYPE_F32;
    if (shuffles) {
        kernel_if_shuffles(r->k, true);
        combine_by_shuffles(r, pass);
        kernel_close_to(r->k, depth);
        kernel_if_shuffles(r->k, false);
    }
    combine_in_local_memory(r, pass);
    kernel_close_to(r->k, depth);
}

static void accumulate(struct row *r, int first, int end)
{
    struct kernel *k = r->k;
    const struct accumulator *all = r->node->accumulators.items;
    const struct pass whole = {first, end, "acc"};
    const struct pass by_lane = {first, end, "lanes"};
    for (int i = first; i < end; i++) {
        declare_accumulator(k, r->g, sum_name(r, "acc", i), &all[i], r->across);
        if (r->width > 1)
            declare_accumulator(k, r->g, sum_name(r, "lanes", i), &all[i],
                                kernel_lane(k, r->width));
    }
    walk_vectors(r, r->width > 1 ? &by_lane : &whole);
    for (int i = first; i < end && r->width > 1; i++)
        fold_lanes(r, i);
    walk_tail(r, &whole);
    if (r->slices > 1)
        combine_slices(r, &whole);
    for (int i = first; i < end; i++)
        r->results[i] = kernel_register(k, sum_name(r, "acc", i), all[i].term->type, r->across);
}

static bool needs_result_from(struct graph *g, expr term, int first)
{
    const struct expr_list parts = expr_parts(g, g->arena, &term, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_ACC && parts.items[i]->number >= first)
            return true;
    }
    return false;
}

static int end_of_pass(const struct row *r, int first)
{
    int end = first + 1;
    while (end < r->node->accumulators.count &&
           !needs_result_from(r->g, r->node->accumulators.items[end].term, first))
        end++;
    return end;
}

static int count_spanning_stores(const struct node *node)
{
    int count = 0;
    for (int i = 0; i < node->stores.count; i++)
        count += store_spans_inner(node, &node->stores.items[i]);
    return count;
}

/* Holding much of a long row leaves room for so few groups that the rest stays in the cache. */
static void plan_registers(struct row *r)
{
    expr vectors = count_vectors(r);
    const int parts = node_parts_briefly(r->g, r->node).count;
    const int64_t steps = (typical_size(r->g, vectors) + r->slices - 1) / r->slices;
    const bool reads_again =
        count_spanning_stores(r->node) > 0 || end_of_pass(r, 0) < r->node->accumulators.count;
    while (2 * r->unrolled <= MAX_UNROLLED_STEPS && 2 * r->unrolled <= steps &&
           2 * r->unrolled * parts <= MAX_UNROLLED_PARTS)
        r->unrolled *= 2;
    /* In separate runs, each vector needs much code of its own to find its address. */
    const bool is_cheap = parts <= MAX_HOLDING_PARTS && !row_run(r->g, r->node);
    const int most = reads_again && is_cheap ? r->vectors_in_registers : 0;
    if (expr_is_const(vectors))
        r->held_count = steps <= MAX_UNROLLED_STEPS || steps <= most ? (int)steps : most;
}

/* The unguarded, unchecked loads of floats and of indices in the stores that span the row. */
static struct expr_list find_plain_loads(const struct row *r)
{
    struct graph *g = r->g;
    struct expr_map is_reached = {.arena = g->arena};
    for (int i = 0; i < r->node->stores.count; i++) {
        const struct store *store = &r->node->stores.items[i];
        if (store_spans_inner(r->node, store))
            expr_map_put(&is_reached, store->element, 1);
    }
    struct expr_list loads = {0};
    const struct expr_list parts = node_parts(g, r->node);
    for (int i = parts.count - 1; i >= 0; i--) {
        expr e = parts.items[i];
        if (!expr_map_get(&is_reached, e))
            continue;
        const bool is_lookup =
            e->op == OP_LOAD && e->type == TYPE_I64 && !(e->vars & r->node->inner);
        if (!(e->has & (HAS_CHECK | HAS_ACC)) &&
            (is_lookup || (e->type == TYPE_F32 && expr_as_load(e))))
            list_push(g->arena, &loads, e);
        for (int a = 0; a < (e->op == OP_SELECT ? 1 : e->count); a++)
            expr_map_put(&is_reached, e->args[a], 1);
    }
    return loads;
}

/* A few short rows take as long as their chain of cache misses, and no load crosses a barrier or a
 * check by itself. So a normalisation's scale and an embedding's indices are asked for first. */
static void load_ahead(struct row *r)
{
    struct graph *g = r->g;
    const struct expr_list loads = find_plain_loads(r);
    expr lane = kernel_lane(r->k, r->width);
    for (int i = 0; i < r->held_count; i++) {
        place_axes(g, &r->inner, index_combine(g, held_vector(r, i), r->width, lane), r->point);
        for (int j = 0; j < loads.count; j++) {
            expr load = expr_at(g, loads.items[j], r->point, NULL);
            emit_vector(r->k, load, load->vars & lane->vars ? lane : r->across);
        }
    }
}

static void store_results(struct row *r)
{
    struct kernel *k = r->k;
    const struct node *node = r->node;
    const int spanning = count_spanning_stores(node);
    kernel_if(k, r->is_inside);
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
    kernel_groups(r->k, index_ceiling(g, row_count, r->rows), r->rows * r->slices, &group, &item);
    for (int i = 0; i < r->node->accumulators.count; i++) {
        kernel_local_array(r->k, r->node->accumulators.items[i].term->type, across_width,
                           kernel_format(r->k, "parts%d", i), r->rows * r->slices);
    }
    const bool is_across = rows_are_columns(g, r->node);
    expr fastest = expr_index(g, is_across ? r->rows : r->slices);
    r->slice = expr_binary(g, is_across ? OP_FLOOR_DIV : OP_FLOOR_MOD, item, fastest);
    r->place = expr_binary(g, is_across ? OP_FLOOR_MOD : OP_FLOOR_DIV, item, fastest);
    expr row = index_combine(g, group, r->rows, r->place);
    r->is_inside = expr_less(g, row, row_count);
    return kernel_clamp(r->k, "row", row, row_count);
}

void write_row(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    struct kernel *k = begin_launch(p, node->kind == NODE_CONTRACT ? "matvec" : "row");
    expr address = row_address(g, node);
    const int across_width = rows_are_columns(g, node) ? s->width : 1;
    struct row r = {
        .g = g,
        .k = k,
        .node = node,
        .inner = axes_by_stride(g, node, node->inner, address),
        .slices = s->slices,
        .may_shuffle = p->gen.target->may_shuffle && !rows_are_columns(g, node),
        .rows = rows_in_group(g, node, p->gen.target, s->slices),
        .width = s->width / across_width,
        .has_vector_unit = p->gen.target->runs_items_serially,
        .across = kernel_lane(k, across_width),
        .slice = expr_index(g, 0),
        .is_inside = expr_bool(g, true),
        .unrolled = 1,
        .results = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr)),
    };
    const struct axis_list outer = axes_by_stride(g, node, ~node->inner, address);
    expr row_count = index_quotient(g, axes_extent(g, &outer), across_width);
    if (s->slices > 1)
        r.vectors_in_registers = p->gen.target->gpu->row_registers / s->width;
    expr row = s->slices > 1
                   ? share_rows(&r, row_count, across_width)
                   : kernel_independent_items(k, row_count, p->gen.target->efficient_group_size);
    place_axes(g, &outer, index_combine(g, row, across_width, r.across), r.point);
    if (s->slices > 1)
        plan_registers(&r);
    r.has_strands = p->gen.target->runs_items_serially && r.width > 1 &&
                    typical_size(g, axes_extent(g, &r.inner)) >= LONG_ROW;
    if (across_width == 1 && r.held_count * s->width <= MAX_FLOATS_AHEAD &&
        typical_size(g, row_count) * s->slices <= p->gen.target->busy_items)
        load_ahead(&r);
    for (int i = 0; i < node->accumulators.count; i = end_of_pass(&r, i))
        accumulate(&r, i, end_of_pass(&r, i));
    store_results(&r);
    add_launch(p, k, out);
}
