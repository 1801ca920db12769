#include "codegen/tile/gemm.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"
#include "codegen/tile/slices.h"

#include <limits.h>

int gemm_local_bytes(const struct schedule *s, enum dtype type, int buffers)
{
    const int tiles = buffers * (s->tile_m + s->tile_n) * s->tile_k * (int)dtype_size(type);
    const int sums = s->slices * s->tile_m * s->tile_n * (int)sizeof(float);
    return s->slices > 1 && sums > tiles ? sums : tiles;
}

struct gemm begin_gemm(struct kernel *k, struct graph *g, const struct contraction *c,
                       const struct schedule *s, int group_size)
{
    const expr *extents = c->extents;
    expr down = index_ceiling(g, extents[AXIS_M], s->tile_m);
    expr across = index_ceiling(g, extents[AXIS_N], s->tile_n);
    /* Groups that run together share a part of the larger operand, which is then fetched once. */
    const bool goes_down = typical_size(g, extents[AXIS_N]) > typical_size(g, extents[AXIS_M]);
    const struct shape grid = {
        3, {extents[AXIS_BATCH], goes_down ? across : down, goes_down ? down : across}};
    struct gemm t = {k, g, c, s, .group_size = group_size};
    t.steps = index_ceiling(g, extents[AXIS_K], s->tile_k);
    expr group;
    kernel_groups(k, shape_size(g, &grid), group_size, &group, &t.item);
    const struct position p = shape_unflatten(g, &grid, group);
    t.origin[AXIS_BATCH] = name_batch(k, g, c, p.at[0]);
    t.origin[AXIS_M] =
        expr_scale(g, kernel_name(k, "tile_m", p.at[1 + goes_down], down), s->tile_m);
    t.origin[AXIS_N] =
        expr_scale(g, kernel_name(k, "tile_n", p.at[2 - goes_down], across), s->tile_n);
    expr is_used = is_row_used(g, c, t.origin[AXIS_BATCH], t.origin[AXIS_M]);
    if (!expr_is(is_used, 1))
        t.steps = kernel_name(k, "steps", expr_select(g, is_used, t.steps, expr_index(g, 0)),
                              expr_offset(g, t.steps, 1));
    return t;
}

struct stage stage_operand(const struct gemm *t, const struct operand *operand, enum flat_axis axis,
                           int width)
{
    const int size = operand->own == AXIS_M ? t->s->tile_m : t->s->tile_n;
    const struct staged_axis own = {(int)operand->own, size, operand->readable, false};
    const struct staged_axis depth = {AXIS_K, t->s->tile_k, readable_extent(t->c, operand, AXIS_K),
                                      false};
    struct stage stage = {t->k, t->g, t->item, t->group_size, operand->element, .width = width};
    stage.lines = axis == AXIS_K ? own : depth;
    stage.columns = axis == AXIS_K ? depth : own;
    return stage;
}

struct weight_layout operand_words(struct graph *g, const struct contraction *c,
                                   const struct operand *operand)
{
    if (c->sum_type != TYPE_F32 || c->extents[AXIS_K]->min == 0 ||
        (operand->own == AXIS_M && operand_words(g, c, &c->b).field.value))
        return (struct weight_layout){0};
    return find_words(g, c, operand, INT32_MAX);
}

int widest_load(struct graph *g, const struct contraction *c, const struct operand *operand,
                enum flat_axis axis, enum dtype type)
{
    for (int width = chunk_elements(type); width * (int)dtype_size(type) >= WORD_BYTES;
         width /= 2) {
        if (loads_vectors_along(g, c, operand, axis, width))
            return width;
    }
    return 1;
}

bool can_copy_operand(struct graph *g, const struct contraction *c, const struct operand *operand,
                      enum flat_axis axis, enum dtype type)
{
    const int width = chunk_elements(type);
    return expr_divisible(g, readable_extent(c, operand, axis), width) &&
           can_be_copied(g, operand_vector(g, c, operand, axis, width), lane_variable(g, width),
                         type);
}

bool is_staged_across_k(const struct stage *stage)
{
    return stage->lines.variable == AXIS_K;
}

static void select_buffer(struct gemm *t, expr step, int buffers)
{
    const int a_chunks = tile_chunks(&t->a.tile);
    t->a.tile.start =
        expr_scale(t->g, index_digit(t->g, step, 1, buffers), a_chunks + tile_chunks(&t->b.tile));
    t->b.tile.start = expr_offset(t->g, t->a.tile.start, a_chunks);
}

/* Moves the origin to a step, under an `if` that is left open. False if there is no such step. */
static bool open_step(struct gemm *t, expr *step)
{
    if (expr_is(expr_less(t->g, *step, t->steps), 0))
        return false;
    *step = kernel_guard(t->k, "next", *step, t->steps);
    t->origin[AXIS_K] = expr_scale(t->g, *step, t->s->tile_k);
    return true;
}

static void declare_registers(struct stage *stage, const char *name)
{
    (stages_words(stage) ? declare_prefetched_words : declare_prefetched)(stage, name);
}

static void prefetch_operands(struct gemm *t)
{
    (stages_words(&t->a) ? prefetch_words : prefetch)(&t->a, t->origin);
    (stages_words(&t->b) ? prefetch_words : prefetch)(&t->b, t->origin);
}

static void put_operand(const struct gemm *t, const struct stage *stage)
{
    if (stages_words(stage)) {
        const struct held_words held = hold_words(stage);
        put_words(&held, t->origin);
    } else {
        put_prefetched(stage);
    }
}

static void put_operands(struct gemm *t, expr step)
{
    select_buffer(t, step, 2);
    t->origin[AXIS_K] = expr_scale(t->g, step, t->s->tile_k);
    put_operand(t, &t->a);
    put_operand(t, &t->b);
}

static void start_prefetching(struct gemm *t)
{
    declare_registers(&t->a, "next_a");
    declare_registers(&t->b, "next_b");
    prefetch_operands(t);
}

static void prefetch_next_step(struct gemm *t, expr step)
{
    const int depth = kernel_depth(t->k);
    kernel_barrier(t->k);
    expr next = expr_offset(t->g, step, 1);
    if (open_step(t, &next))
        prefetch_operands(t);
    kernel_close_to(t->k, depth);
}

static expr open_steps(const struct gemm *t, int rolled_steps)
{
    const int64_t count = expr_is_const(t->steps) ? t->steps->min : 0;
    return count > 1 && count <= rolled_steps
               ? kernel_partly_unrolled_loop(t->k, "step", (int)count, 1)
               : kernel_loop(t->k, "step", t->steps);
}

void open_prefetching_loop(struct gemm *t, int rolled_steps)
{
    start_prefetching(t);
    expr step = open_steps(t, rolled_steps);
    put_operands(t, step);
    prefetch_next_step(t, step);
}

expr open_overlapping_loop(struct gemm *t)
{
    const int depth = kernel_depth(t->k);
    start_prefetching(t);
    kernel_open(t->k, "%s", "");
    put_operands(t, expr_index(t->g, 0));
    kernel_close_to(t->k, depth);
    expr step = open_steps(t, INT_MAX);
    prefetch_next_step(t, step);
    select_buffer(t, step, 2);
    return step;
}

void put_next_step(struct gemm *t, expr step)
{
    expr next = expr_offset(t->g, step, 1);
    if (open_step(t, &next))
        put_operands(t, next);
}

static void fill_operand(const struct gemm *t, struct stage *stage, const struct async_copy *copy)
{
    if (!stages_words(stage))
        fill_tile(stage, t->origin, copy);
}

static void start_copies(const struct gemm *t, const struct async_copy *copy, expr step)
{
    const int depth = kernel_depth(t->k);
    /* Copies start first, so that they run while the other operand is computed. */
    const bool copies_a =
        can_copy_operand(t->g, t->c, &t->c->a, t->a.columns.variable, t->a.tile.type);
    struct gemm later = *t;
    if (open_step(&later, &step)) {
        select_buffer(&later, step, t->s->stages);
        fill_operand(&later, copies_a ? &later.a : &later.b, copy);
        fill_operand(&later, copies_a ? &later.b : &later.a, copy);
    }
    kernel_close_to(t->k, depth);
    kernel_line(t->k, "%s();", copy->commit);
}

/* NULL if neither operand is staged in words. */
static struct stage *stage_of_words(struct gemm *t)
{
    if (stages_words(&t->a))
        return &t->a;
    return stages_words(&t->b) ? &t->b : NULL;
}

void prefetch_weights(struct gemm *t, expr step)
{
    struct stage *stage = stage_of_words(t);
    if (!stage)
        return;
    const int depth = kernel_depth(t->k);
    t->held = hold_words(stage);
    struct gemm later = *t;
    step = expr_offset(t->g, step, 2);
    if (open_step(&later, &step))
        prefetch_words(stage, later.origin);
    kernel_close_to(t->k, depth);
}

static void put_held_weights(const struct gemm *t, expr step)
{
    const int depth = kernel_depth(t->k);
    struct gemm now = *t;
    now.held.stage = stage_of_words(&now);
    if (now.held.stage && open_step(&now, &step)) {
        select_buffer(&now, step, t->s->stages);
        put_words(&now.held, now.origin);
    }
    kernel_close_to(t->k, depth);
}

void fetch_ahead(const struct gemm *t, const struct async_copy *copy, expr step, int ahead)
{
    start_copies(t, copy, expr_offset(t->g, step, ahead));
    put_held_weights(t, expr_offset(t->g, step, 1));
}

expr open_copying_loop(struct gemm *t, const struct async_copy *copy, int ahead)
{
    const int depth = kernel_depth(t->k);
    struct stage *weights = stage_of_words(t);
    if (weights) {
        declare_prefetched_words(weights, "next_words");
        prefetch_words(weights, t->origin);
    }
    start_copies(t, copy, kernel_loop(t->k, "first", expr_index(t->g, ahead)));
    kernel_close_to(t->k, depth);
    if (weights) {
        kernel_open(t->k, "%s", "");
        prefetch_weights(t, expr_index(t->g, -1));
        put_held_weights(t, expr_index(t->g, 0));
        kernel_close_to(t->k, depth);
    }
    expr step = kernel_loop(t->k, "step", t->steps);
    kernel_line(t->k, "%s(%d);", copy->await, ahead - 1);
    select_buffer(t, step, t->s->stages);
    return step;
}

expr merge_runs(const struct gemm *t, expr slice, expr run, int width, const char *sums)
{
    struct kernel *k = t->k;
    const char *type = kernel_type(k, t->c->sum_type, kernel_lane(k, width));
    const int runs = t->s->tile_m * t->s->tile_n / width;
    struct partials partials = partial_sums(k, t->g, kernel_format(k, "((local %s *)tiles)", type),
                                            width, t->s->slices, runs);
    partials.type = t->c->sum_type;
    partials.unrolled = t->merged_floats / width;
    kernel_line(k, "%s = %s;", partial_result(&partials, run, slice), sums);
    kernel_close_to(k, 0);
    kernel_barrier(k);
    expr round = kernel_unrolled_loop(k, "round", (int)divide_up(runs, t->group_size));
    run = kernel_guard(k, "output", index_combine(t->g, round, t->group_size, t->item),
                       expr_index(t->g, runs));
    kernel_line(k, "%s total;", type);
    merge_slices(&partials, run, "total");
    return run;
}

expr guard_row(const struct gemm *t, expr row)
{
    return kernel_guard(t->k, "m", expr_add(t->g, t->origin[AXIS_M], row), t->c->extents[AXIS_M]);
}

void finish_run(const struct gemm *t, expr m, expr run, int width, const char *sums)
{
    struct graph *g = t->g;
    struct kernel *k = t->k;
    const int at_once = expr_divisible(g, t->c->extents[AXIS_N], width) ? width : 1;
    expr lane = kernel_lane(k, at_once);
    const int depth = kernel_depth(k);
    for (int i = 0; i < width; i += at_once) {
        expr column = expr_offset(g, index_combine(g, run, width, t->origin[AXIS_N]), i);
        expr n = kernel_guard(k, "n", index_quotient(g, column, at_once),
                              index_quotient(g, t->c->extents[AXIS_N], at_once));
        const expr position[] = {t->origin[AXIS_BATCH], m, index_combine(g, n, at_once, lane)};
        emit_epilogue(k, g, t->c, position,
                      at_once < width ? kernel_format(k, "%s.s%x", sums, (unsigned)i) : sums, lane);
        kernel_close_to(k, depth);
    }
}
