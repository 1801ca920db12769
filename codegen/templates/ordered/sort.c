/* A stable merge sort. The first launch sorts short runs: each point counts those that precede it.
 * Each later launch merges pairs of runs. There a work-item finds, by bisection, where its segment
 * of the result starts in both runs, so all are independent however long the runs have grown. Where
 * a CPU wants few ranks, the first runs are long, and made by selection. */
#include "codegen/templates/ordered/sort.h"

#include <math.h>

enum {
    POINTS_PER_SELECTED = 8, /* at least */
    /* Each run fills a heap of its own, which is most of the work unless the run is this long. */
    SHORTEST_SELECTED_RUN = 65536,
    SELECTED_RUN_PER_RANK = 512
};

struct sort_sizes {
    int counted_whole; /* the longest row that is not worth merging */
    int counted_run;   /* a power of two */
    int segment;
};

static struct sort_sizes sizes_for(const struct ordered *o)
{
    return o->problem->gen.target->runs_items_serially ? (struct sort_sizes){32, 16, 32}
                                                       : (struct sort_sizes){512, 64, 8};
}

/* An integer in the same order as the float, with all NaNs at the top and both zeros at 0. */
static expr float_rank(struct graph *g, expr x)
{
    const enum dtype type = x->type == TYPE_F64 ? TYPE_I64 : TYPE_I32;
    expr bits = expr_bitcast(g, type, x);
    expr highest = expr_const(g, type, dtype_highest(type));
    expr magnitude = expr_and(g, bits, highest);
    expr infinity = expr_bitcast(g, type, expr_number(g, x->type, INFINITY));
    expr number = expr_select(g, expr_less(g, bits, expr_number(g, type, 0)),
                              expr_unary(g, OP_NEG, magnitude), magnitude);
    return expr_select(g, expr_less(g, infinity, magnitude), highest, number);
}

static expr rising_key(struct graph *g, expr key, bool descends)
{
    const enum dtype type = key->type == TYPE_BOOL    ? TYPE_U8
                            : key->type == TYPE_INDEX ? TYPE_I64
                                                      : dtype_for_arithmetic(key->type);
    key = expr_cast(g, type, key);
    key = dtype_is_float(type) ? float_rank(g, key) : key;
    return descends ? expr_not(g, key) : key;
}

expr precedes(const struct sort *sort, const expr *a, const expr *b, expr on_tie)
{
    struct graph *g = sort->o->g;
    expr result = on_tie;
    for (int i = sort->keys - 1; i >= 0; i--)
        result =
            expr_or(g, expr_less(g, a[i], b[i]), expr_and(g, expr_equal(g, a[i], b[i]), result));
    return result;
}

expr *new_point(const struct sort *sort)
{
    return arena_array(sort->o->g->arena, (size_t)sort->keys + 1, sizeof(expr));
}

const expr *compute_point(const struct sort *sort, expr row, expr place)
{
    const struct ordered *o = sort->o;
    expr *point = new_point(sort);
    for (int i = 0; i < sort->keys; i++) {
        const struct accumulator *key = &o->node->accumulators.items[i];
        point[i] = rising_key(o->g, ordered_at(o, key->term, row, place), key->op == OP_MAX);
    }
    point[sort->keys] = expr_cast(o->g, TYPE_I32, place);
    return point;
}

const expr *load_point(const struct sort *sort, expr row, expr place)
{
    expr *point = new_point(sort);
    for (int i = 0; i <= sort->keys; i++)
        point[i] = scratch_load(sort->o->g, sort->runs[i], row, place);
    return point;
}

static struct value **create_points(const struct sort *sort)
{
    const struct ordered *o = sort->o;
    const expr *like = compute_point(sort, expr_index(o->g, 0), expr_index(o->g, 0));
    struct value **points =
        arena_array(o->g->arena, (size_t)sort->keys + 1, sizeof(struct value *));
    for (int i = 0; i <= sort->keys; i++)
        points[i] = scratch_create(o->g, like[i]->type, o->rows, o->length);
    return points;
}

void store_point(const struct sort *sort, struct kernel *k, struct value **to, expr row, expr place,
                 const expr *point)
{
    for (int i = 0; i <= sort->keys; i++)
        scratch_store(k, sort->o->g, to[i], row, place, point[i]);
}

/* Where `point` belongs among those from `first` up to `end`, which are C variables. */
static expr count_rank(const struct sort *sort, struct kernel *k, struct task task,
                       const expr *point)
{
    const struct ordered *o = sort->o;
    for (int i = 0; i < sort->keys; i++)
        emit_scalar(k, point[i]);
    kernel_line(k, "int rank = first;");
    expr other = ordered_loop(o, k, "other", "first", "end");
    expr is_earlier = expr_less(o->g, other, task.part);
    kernel_line(
        k, "rank += %s;",
        emit_scalar(k, precedes(sort, compute_point(sort, task.row, other), point, is_earlier)));
    kernel_close_to(k, 0);
    return kernel_variable(k, "rank", o->length);
}

static void write_counted_whole(const struct sort *sort)
{
    const struct ordered *o = sort->o;
    struct kernel *k = begin_launch(o->problem, "sort");
    const struct task task = ordered_tasks(o, k, o->length, false);
    kernel_line(k, "const int first = 0;");
    kernel_line(k, "const int end = %s;", emit_scalar(k, o->length));
    const expr *point = compute_point(sort, task.row, task.part);
    ordered_store(o, k, task.row, count_rank(sort, k, task, point), &point[sort->keys]);
    ordered_finish(o, k, expr_bool(o->g, true));
}

static void write_counted_runs(const struct sort *sort, expr runs)
{
    const struct ordered *o = sort->o;
    struct kernel *k = begin_launch(o->problem, "sort_runs");
    const struct task task = ordered_tasks(o, k, o->length, false);
    const int run = sizes_for(o).counted_run;
    kernel_line(k, "const int first = %s & -%d;", emit_scalar(k, task.part), run);
    kernel_line(k, "const int end = first + min(%d, (int)(%s) - first);", run,
                emit_scalar(k, o->length));
    const expr *point = compute_point(sort, task.row, task.part);
    store_point(sort, k, sort->runs, task.row, count_rank(sort, k, task, point), point);
    ordered_finish(o, k, runs);
}

static void write_first_runs(struct sort *sort)
{
    const struct ordered *o = sort->o;
    struct graph *g = o->g;
    expr selects = expr_bool(g, false);
    if (o->problem->gen.target->runs_items_serially && o->node->limit)
        selects = expr_less_equal(g, expr_scale(g, sort->wanted, POINTS_PER_SELECTED), o->length);
    expr counted = expr_index(g, sizes_for(o).counted_run);
    expr selected = expr_max(g, expr_scale(g, sort->wanted, SELECTED_RUN_PER_RANK),
                             expr_index(g, SHORTEST_SELECTED_RUN));
    sort->first_run =
        expr_select(g, selects, expr_min(g, selected, expr_index(g, INT32_MAX)), counted);
    sort->runs = create_points(sort);
    sort->merged = create_points(sort);
    if (!expr_is(selects, 0))
        write_selected_runs(sort, selects);
    if (!expr_is(selects, 1))
        write_counted_runs(sort, expr_not(g, selects));
}

/* Whether the point at place `b` overtakes that at `a`. Both are C variables. */
static const char *overtakes(const struct sort *sort, struct kernel *k, expr row)
{
    const struct ordered *o = sort->o;
    const expr *a = load_point(sort, row, kernel_variable(k, "a", o->length));
    const expr *b = load_point(sort, row, kernel_variable(k, "b", o->length));
    return emit_scalar(k, precedes(sort, b, a, expr_bool(o->g, false)));
}

/* Leaves `left` and `right` at the first points of the two runs that do not go before `first`. */
static void find_segment(const struct sort *sort, struct kernel *k, expr row)
{
    kernel_line(k, "int left = start + max(0, done - (end - middle));");
    kernel_line(k, "int high = min(first, middle);");
    kernel_open(k, "while (left < high)");
    kernel_line(k, "const int a = left + (high - left) / 2;");
    kernel_line(k, "const int b = middle + (first - a - 1);");
    const char *is_past = overtakes(sort, k, row);
    kernel_line(k, "high = %s ? a : high;", is_past);
    kernel_line(k, "left = %s ? left : a + 1;", is_past);
    kernel_close_to(k, 0);
    kernel_line(k, "int right = middle + (first - left);");
}

/* Declares where the work-item's pair of runs has its `start`, and how much of the result is `done`
 * before its segment. Only the wanted segments get work-items. So that all merges share a kernel,
 * that is written for more of them, and finds their number for itself. */
static expr find_task(const struct sort *sort, struct kernel *k)
{
    const struct ordered *o = sort->o;
    const int segment = sizes_for(o).segment;
    const char *item = emit_scalar(
        k, kernel_independent_items(k, expr_mul(o->g, o->rows, o->length), ORDERED_GROUP));
    kernel_line(k, "const uint segments = (min((uint)wanted, 2U * run) + %d) / %d;", segment - 1,
                segment);
    kernel_line(k, "const uint parts = ((count - 1) / (2U * run) + 1) * segments;");
    kernel_line(k, "if (%s / parts >= %s)", item, emit_scalar(k, o->rows));
    kernel_line(k, "    return;");
    kernel_line(k, "const uint part = %s %% parts;", item);
    kernel_line(k, "const int start = part / segments * 2 * run;");
    kernel_line(k, "const int done = part %% segments * %d;", segment);
    return kernel_variable(k, kernel_format(k, "(int)(%s / parts)", item), o->rows);
}

static expr count_tasks(const struct sort *sort, expr run)
{
    const struct ordered *o = sort->o;
    struct graph *g = o->g;
    expr pair = expr_scale(g, run, 2);
    expr segments = index_ceiling(g, expr_min(g, sort->wanted, pair), sizes_for(o).segment);
    return expr_mul(g, expr_mul(g, o->rows, expr_ceil_div(g, o->length, pair)), segments);
}

static void write_merge(const struct sort *sort, expr run)
{
    const struct ordered *o = sort->o;
    struct graph *g = o->g;
    const int segment = sizes_for(o).segment;
    struct kernel *k = begin_launch(o->problem, "sort_merge");
    kernel_line(k, "const int run = %s;", kernel_argument(k, run));
    kernel_line(k, "const int count = %s;", emit_scalar(k, o->length));
    kernel_line(k, "const int wanted = %s;", emit_scalar(k, sort->wanted));
    expr row = find_task(sort, k);
    kernel_line(k, "const int middle = start + min(run, count - start);");
    kernel_line(k, "const int end = middle + min(run, count - middle);");
    kernel_line(k, "const int due = min(wanted, end - start) - done;");
    kernel_line(k, "if (due <= 0)");
    kernel_line(k, "    return;");
    kernel_line(k, "const int first = start + done;");
    find_segment(sort, k, row);
    kernel_line(k, "const int stop = first + min(%d, due);", segment);
    expr to = ordered_loop(o, k, "to", "first", "stop");
    kernel_line(k, "const int a = min(left, middle - 1);");
    kernel_line(k, "const int b = min(right, end - 1);");
    kernel_line(k, "const int takes_right = (left == middle) | ((right < end) & %s);",
                overtakes(sort, k, row));
    kernel_line(k, "const int from = takes_right ? right : left;");
    kernel_line(k, "right += takes_right;");
    kernel_line(k, "left += !takes_right;");
    store_point(sort, k, sort->merged, row, to,
                load_point(sort, row, kernel_variable(k, "from", o->length)));
    ordered_finish_with(o, k, count_tasks(sort, run), expr_less(g, run, o->length));
}

static void swap_sides(struct sort *sort)
{
    struct value **runs = sort->runs;
    sort->runs = sort->merged;
    sort->merged = runs;
}

/* Writes all that the longest row could need. Returns whether an odd number of them run. */
static expr write_merges(struct sort sort)
{
    const struct ordered *o = sort.o;
    struct graph *g = o->g;
    expr is_odd = expr_bool(g, false);
    expr longest = expr_index(g, o->length->max < INT32_MAX ? o->length->max : INT32_MAX);
    for (int64_t times = 1; times * sort.first_run->min < longest->max; times *= 2) {
        expr run = expr_min(g, expr_scale(g, sort.first_run, times), longest);
        write_merge(&sort, run);
        swap_sides(&sort);
        is_odd = expr_binary(g, OP_XOR, is_odd, expr_less(g, run, o->length));
    }
    return is_odd;
}

static void write_order(const struct sort *sort, expr runs)
{
    const struct ordered *o = sort->o;
    if (expr_is(runs, 0))
        return;
    struct kernel *k = begin_launch(o->problem, "sort_order");
    const struct task task = ordered_tasks(o, k, sort->wanted, false);
    ordered_store(o, k, task.row, task.part, &load_point(sort, task.row, task.part)[sort->keys]);
    ordered_finish(o, k, runs);
}

void write_sort(const struct ordered *o)
{
    struct sort sort = {.o = o, .keys = o->node->accumulators.count, .wanted = ordered_limit(o)};
    if (expr_is(sort.wanted, 0))
        return;
    struct ordered unless_none = *o;
    unless_none.applies =
        expr_and(o->g, o->applies, expr_less(o->g, expr_index(o->g, 0), sort.wanted));
    sort.o = &unless_none;
    if (o->length->max <= sizes_for(o).counted_whole) {
        write_counted_whole(&sort);
        return;
    }
    write_first_runs(&sort);
    expr has_swapped = write_merges(sort);
    write_order(&sort, expr_not(o->g, has_swapped));
    swap_sides(&sort);
    write_order(&sort, has_swapped);
}
