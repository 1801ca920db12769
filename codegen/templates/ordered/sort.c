/* A stable merge sort. The first launch sorts short runs: each point counts those that precede it.
 * Each later launch merges pairs of runs. There a work-item finds, by bisection, where its segment
 * of the result starts in both runs, so all are independent however long the runs have grown. */
#include "codegen/templates/ordered/ordered.h"

/* Runs and segments are powers of two, and a segment is at most two runs. */
struct sort_sizes {
    int counted_whole; /* the longest row that is not worth merging */
    int first_run;
    int segment;
};

static const struct sort_sizes sizes_on_cpu = {32, 16, 32};
static const struct sort_sizes sizes_elsewhere = {512, 64, 8};

/* A point is held as its keys, followed by the place that it came from. */
struct sort {
    const struct ordered *o;
    struct sort_sizes sizes;
    int keys;
    expr wanted;           /* how many ranks matter, of the row and so of each run */
    struct value **runs;   /* the points so far */
    struct value **merged; /* where a merge writes them */
};

static expr is_below(struct graph *g, expr a, expr b)
{
    expr less = expr_less(g, a, b);
    if (!dtype_is_float(a->type))
        return less;
    return expr_or(g, less, expr_and(g, expr_equal(g, a, a), expr_not(g, expr_equal(g, b, b))));
}

/* Whether point `a` goes before `b`; `on_tie` if their keys do not say. */
static expr precedes(const struct sort *sort, const expr *a, const expr *b, expr on_tie)
{
    struct graph *g = sort->o->g;
    expr result = on_tie;
    for (int i = sort->keys - 1; i >= 0; i--) {
        const bool descends = sort->o->node->accumulators.items[i].op == OP_MAX;
        expr low = descends ? b[i] : a[i];
        expr high = descends ? a[i] : b[i];
        result = expr_or(g, is_below(g, low, high),
                         expr_and(g, expr_not(g, is_below(g, high, low)), result));
    }
    return result;
}

static expr *new_point(const struct sort *sort)
{
    return arena_array(sort->o->g->arena, (size_t)sort->keys + 1, sizeof(expr));
}

static const expr *compute_point(const struct sort *sort, expr row, expr place)
{
    const struct ordered *o = sort->o;
    expr *point = new_point(sort);
    for (int i = 0; i < sort->keys; i++) {
        expr key = ordered_at(o, o->node->accumulators.items[i].term, row, place);
        point[i] = expr_cast(
            o->g, key->type == TYPE_BOOL ? TYPE_U8 : dtype_for_arithmetic(key->type), key);
    }
    point[sort->keys] = expr_cast(o->g, TYPE_I32, place);
    return point;
}

static const expr *load_point(const struct sort *sort, expr row, expr place)
{
    expr *point = new_point(sort);
    for (int i = 0; i <= sort->keys; i++)
        point[i] = scratch_load(sort->o->g, sort->runs[i], row, place);
    return point;
}

static struct value **create_points(const struct sort *sort, const expr *like)
{
    const struct ordered *o = sort->o;
    struct value **points =
        arena_array(o->g->arena, (size_t)sort->keys + 1, sizeof(struct value *));
    for (int i = 0; i <= sort->keys; i++)
        points[i] = scratch_create(o->g, like[i]->type, o->rows, o->length);
    return points;
}

static void store_point(const struct sort *sort, struct kernel *k, struct value **to, expr row,
                        expr place, const expr *point)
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

static void store_origin(const struct sort *sort, struct kernel *k, expr row, expr rank,
                         expr origin)
{
    struct graph *g = sort->o->g;
    if (sort->wanted != sort->o->length)
        origin =
            expr_select(g, expr_less(g, rank, sort->wanted), origin, expr_number(g, TYPE_I32, 0));
    ordered_store(sort->o, k, row, rank, &origin);
}

static void write_counted_whole(const struct sort *sort)
{
    const struct ordered *o = sort->o;
    struct kernel *k = begin_launch(o->problem, "sort");
    const struct task task = ordered_tasks(o, k, o->length, false);
    kernel_line(k, "const int first = 0;");
    kernel_line(k, "const int end = %s;", emit_scalar(k, o->length));
    const expr *point = compute_point(sort, task.row, task.part);
    store_origin(sort, k, task.row, count_rank(sort, k, task, point), point[sort->keys]);
    ordered_finish(o, k, expr_bool(o->g, true));
}

static void write_first_runs(struct sort *sort)
{
    const struct ordered *o = sort->o;
    struct graph *g = o->g;
    struct kernel *k = begin_launch(o->problem, "sort_runs");
    const struct task task = ordered_tasks(o, k, o->length, false);
    const int run = sort->sizes.first_run;
    kernel_line(k, "const int first = %s & -%d;", emit_scalar(k, task.part), run);
    kernel_line(k, "const int end = first + min(%d, (int)(%s) - first);", run,
                emit_scalar(k, o->length));
    const expr *point = compute_point(sort, task.row, task.part);
    sort->runs = create_points(sort, point);
    sort->merged = create_points(sort, point);
    store_point(sort, k, sort->runs, task.row, count_rank(sort, k, task, point), point);
    ordered_finish(o, k, expr_bool(g, true));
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

static void write_merge(const struct sort *sort, expr run)
{
    const struct ordered *o = sort->o;
    struct graph *g = o->g;
    const int segment = sort->sizes.segment;
    struct kernel *k = begin_launch(o->problem, "sort_merge");
    const struct task task = ordered_tasks(o, k, index_ceiling(g, o->length, segment), false);
    kernel_line(k, "const int run = %s;", kernel_argument(k, run));
    kernel_line(k, "const int count = %s;", emit_scalar(k, o->length));
    kernel_line(k, "const int first = %s * %d;", emit_scalar(k, task.part), segment);
    kernel_line(k, "const int start = first & ~(run | (run - 1));");
    kernel_line(k, "const int middle = start + min(run, count - start);");
    kernel_line(k, "const int end = middle + min(run, count - middle);");
    kernel_line(k, "const int done = first - start;");
    kernel_line(k, "const int due = min((int)(%s), end - start) - done;",
                emit_scalar(k, sort->wanted));
    kernel_line(k, "if (due <= 0)");
    kernel_line(k, "    return;");
    find_segment(sort, k, task.row);
    kernel_line(k, "const int stop = first + min(%d, due);", segment);
    expr to = ordered_loop(o, k, "to", "first", "stop");
    kernel_line(k, "const int a = min(left, middle - 1);");
    kernel_line(k, "const int b = min(right, end - 1);");
    kernel_line(k, "const int takes_right = (left == middle) | ((right < end) & %s);",
                overtakes(sort, k, task.row));
    kernel_line(k, "const int from = takes_right ? right : left;");
    kernel_line(k, "right += takes_right;");
    kernel_line(k, "left += !takes_right;");
    store_point(sort, k, sort->merged, task.row, to,
                load_point(sort, task.row, kernel_variable(k, "from", o->length)));
    ordered_finish(o, k, expr_less(g, run, o->length));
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
    for (int64_t run = sort.sizes.first_run; run < o->length->max && run <= INT32_MAX; run *= 2) {
        write_merge(&sort, expr_index(g, run));
        swap_sides(&sort);
        is_odd = expr_binary(g, OP_XOR, is_odd, expr_less(g, expr_index(g, run), o->length));
    }
    return is_odd;
}

static void write_order(const struct sort *sort, expr runs)
{
    const struct ordered *o = sort->o;
    if (expr_is(runs, 0))
        return;
    struct kernel *k = begin_launch(o->problem, "sort_order");
    const struct task task = ordered_tasks(o, k, o->length, false);
    store_origin(sort, k, task.row, task.part, load_point(sort, task.row, task.part)[sort->keys]);
    ordered_finish(o, k, runs);
}

void write_sort(const struct ordered *o)
{
    struct sort sort = {
        .o = o,
        .sizes = o->problem->gen.target->runs_items_serially ? sizes_on_cpu : sizes_elsewhere,
        .keys = o->node->accumulators.count,
        .wanted = ordered_limit(o),
    };
    if (o->length->max <= sort.sizes.counted_whole) {
        write_counted_whole(&sort);
        return;
    }
    write_first_runs(&sort);
    expr has_swapped = write_merges(sort);
    write_order(&sort, expr_not(o->g, has_swapped));
    swap_sides(&sort);
    write_order(&sort, has_swapped);
}
