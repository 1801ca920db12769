/* Scans, such as running sums. Where rows are too few to fill the device, each is cut into parts.
 * One launch totals each part, and the next starts each part from the totals before it. */
#include "codegen/templates/ordered/ordered.h"

enum {
    SHORTEST_PART = 64,
    SHORTEST_PART_ON_CPU = 16384,
    LONGEST_PART = 32768,
    MOST_PARTS_WISHED = 512
};

struct scan {
    const struct ordered *o;
    expr part_length;
    expr parts;
    struct value **totals; /* by accumulator */
};

static void divide_rows(struct scan *scan)
{
    const struct ordered *o = scan->o;
    struct graph *g = o->g;
    const int64_t rows = typical_size(g, o->rows);
    int64_t wished = o->problem->gen.target->busy_items / (rows > 0 ? rows : 1);
    wished = wished < 1 ? 1 : (wished > MOST_PARTS_WISHED ? MOST_PARTS_WISHED : wished);
    const int shortest =
        o->problem->gen.target->runs_items_serially ? SHORTEST_PART_ON_CPU : SHORTEST_PART;
    expr even = expr_min(g, index_ceiling(g, o->length, wished), expr_index(g, LONGEST_PART));
    scan->part_length = expr_max(g, even, expr_index(g, shortest));
    scan->parts = o->length->max <= scan->part_length->min
                      ? expr_index(g, 1)
                      : expr_ceil_div(g, o->length, scan->part_length);
}

static const char *sum_name(struct kernel *k, int number)
{
    return kernel_format(k, "acc%d", number);
}

static struct task begin_part(const struct scan *scan, struct kernel *k)
{
    const struct ordered *o = scan->o;
    const struct task task = ordered_tasks(o, k, scan->parts, true);
    for (int i = 0; i < o->node->accumulators.count; i++)
        declare_accumulator(k, o->g, sum_name(k, i), &o->node->accumulators.items[i],
                            kernel_lane(k, 1));
    return task;
}

static void fold(const struct ordered *o, struct kernel *k, int number, expr term)
{
    const struct accumulator step = {o->node->accumulators.items[number].op, term, NULL};
    emit_accumulate(k, sum_name(k, number), &step, kernel_lane(k, 1));
}

/* Opens the loop along the part, and folds the terms at the place that it returns. */
static expr walk_part(const struct scan *scan, struct kernel *k, struct task task)
{
    const struct ordered *o = scan->o;
    const char *most = emit_scalar(k, scan->part_length);
    kernel_line(k, "const int first = %s * (%s);", emit_scalar(k, task.part), most);
    kernel_line(k, "const int end = first + min((int)(%s), (int)(%s) - first);", most,
                emit_scalar(k, o->length));
    expr place = ordered_loop(o, k, "at", "first", "end");
    for (int i = 0; i < o->node->accumulators.count; i++)
        fold(o, k, i, ordered_at(o, o->node->accumulators.items[i].term, task.row, place));
    return place;
}

static const expr *current_sums(const struct ordered *o, struct kernel *k)
{
    const int count = o->node->accumulators.count;
    expr *sums = arena_array(o->g->arena, (size_t)count, sizeof(expr));
    for (int i = 0; i < count; i++)
        sums[i] = kernel_register(k, sum_name(k, i), o->node->accumulators.items[i].term->type,
                                  kernel_lane(k, 1));
    return sums;
}

static void write_totals(struct scan *scan)
{
    const struct ordered *o = scan->o;
    struct graph *g = o->g;
    const int count = o->node->accumulators.count;
    struct kernel *k = begin_launch(o->problem, "scan_totals");
    const struct task task = begin_part(scan, k);
    walk_part(scan, k, task);
    kernel_close_to(k, 0);
    const expr *sums = current_sums(o, k);
    scan->totals = arena_array(g->arena, (size_t)count, sizeof(struct value *));
    for (int i = 0; i < count; i++) {
        scan->totals[i] = scratch_create(g, sums[i]->type, scan->parts, o->rows);
        scratch_store(k, g, scan->totals[i], task.part, task.row, sums[i]);
    }
    ordered_finish(o, k, expr_less(g, expr_index(g, 1), scan->parts));
}

static void fold_earlier_parts(const struct scan *scan, struct kernel *k, struct task task)
{
    const struct ordered *o = scan->o;
    kernel_open(k, "for (int earlier = 0; earlier < %s; earlier++)", emit_scalar(k, task.part));
    expr earlier = kernel_variable(k, "earlier", scan->parts);
    for (int i = 0; i < o->node->accumulators.count; i++) {
        expr total = scratch_load(o->g, scan->totals[i], earlier, task.row);
        fold(o, k, i, expr_cast(o->g, o->node->accumulators.items[i].term->type, total));
    }
    kernel_close_to(k, 0);
}

void write_scan(const struct ordered *o)
{
    struct scan scan = {.o = o};
    divide_rows(&scan);
    if (!expr_is(scan.parts, 1))
        write_totals(&scan);
    struct kernel *k = begin_launch(o->problem, "scan");
    const struct task task = begin_part(&scan, k);
    if (scan.totals)
        fold_earlier_parts(&scan, k, task);
    expr place = walk_part(&scan, k, task);
    ordered_store(o, k, task.row, place, current_sums(o, k));
    ordered_finish(o, k, expr_bool(o->g, true));
}
