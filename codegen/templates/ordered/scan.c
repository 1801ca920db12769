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
    const int64_t rows = typical_size(g, count_strips(o));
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

/* One of its kernels. */
struct walker {
    const struct scan *scan;
    struct kernel *k;
    struct strip strip;
};

static const char *sum_name(const struct walker *w, int number)
{
    return kernel_format(w->k, w->strip.axis ? "acc%d[across]" : "acc%d", number);
}

static struct walker begin_part(const struct scan *scan, const char *kind)
{
    const struct ordered *o = scan->o;
    struct kernel *k = begin_launch(o->problem, kind);
    const struct walker w = {scan, k, strip_tasks(o, k, scan->parts)};
    const struct accumulator *all = o->node->accumulators.items;
    for (int i = 0; i < o->node->accumulators.count; i++)
        kernel_line(k, "%s acc%d%s;", kernel_type(k, all[i].term->type, kernel_lane(k, 1)), i,
                    w.strip.axis ? kernel_format(k, "[%d]", WIDEST_STRIP) : "");
    cross_strip(o, k, &w.strip);
    for (int i = 0; i < o->node->accumulators.count; i++)
        kernel_line(
            k, "%s = %s;", sum_name(&w, i),
            emit_scalar(k, expr_const(o->g, all[i].term->type, accumulator_identity(&all[i]))));
    kernel_close_to(k, 0);
    return w;
}

static void fold(const struct walker *w, int number, expr term)
{
    const struct accumulator step = {w->scan->o->node->accumulators.items[number].op, term, NULL};
    emit_accumulate(w->k, sum_name(w, number), &step, kernel_lane(w->k, 1));
}

/* Opens the loops over the part, and folds the terms at the row and place that it returns. */
static struct task walk_part(const struct walker *w)
{
    const struct ordered *o = w->scan->o;
    ordered_span(o, w->k, w->strip.task.part, w->scan->part_length);
    expr place = ordered_loop(o, w->k, "at", "first", "end");
    expr row = cross_strip(o, w->k, &w->strip);
    for (int i = 0; i < o->node->accumulators.count; i++)
        fold(w, i, ordered_at(o, o->node->accumulators.items[i].term, row, place));
    return (struct task){row, place};
}

static const expr *current_sums(const struct walker *w)
{
    const struct ordered *o = w->scan->o;
    const int count = o->node->accumulators.count;
    expr *sums = arena_array(o->g->arena, (size_t)count, sizeof(expr));
    for (int i = 0; i < count; i++)
        sums[i] = kernel_register(w->k, sum_name(w, i), o->node->accumulators.items[i].term->type,
                                  kernel_lane(w->k, 1));
    return sums;
}

static void write_totals(struct scan *scan)
{
    const struct ordered *o = scan->o;
    struct graph *g = o->g;
    const int count = o->node->accumulators.count;
    const struct walker w = begin_part(scan, "scan_totals");
    walk_part(&w);
    kernel_close_to(w.k, 0);
    expr row = cross_strip(o, w.k, &w.strip);
    const expr *sums = current_sums(&w);
    scan->totals = arena_array(g->arena, (size_t)count, sizeof(struct value *));
    for (int i = 0; i < count; i++) {
        scan->totals[i] = scratch_create(g, sums[i]->type, scan->parts, o->rows);
        scratch_store(w.k, g, scan->totals[i], w.strip.task.part, row, sums[i]);
    }
    ordered_finish(o, w.k, expr_less(g, expr_index(g, 1), scan->parts));
}

static void fold_earlier_parts(const struct walker *w)
{
    const struct ordered *o = w->scan->o;
    kernel_open(w->k, "for (int earlier = 0; earlier < %s; earlier++)",
                emit_scalar(w->k, w->strip.task.part));
    expr earlier = kernel_variable(w->k, "earlier", w->scan->parts);
    expr row = cross_strip(o, w->k, &w->strip);
    for (int i = 0; i < o->node->accumulators.count; i++) {
        expr total = scratch_load(o->g, w->scan->totals[i], earlier, row);
        fold(w, i, expr_cast(o->g, o->node->accumulators.items[i].term->type, total));
    }
    kernel_close_to(w->k, 0);
}

void write_scan(const struct ordered *o)
{
    struct scan scan = {.o = o};
    divide_rows(&scan);
    if (!expr_is(scan.parts, 1))
        write_totals(&scan);
    const struct walker w = begin_part(&scan, "scan");
    if (scan.totals)
        fold_earlier_parts(&w);
    const struct task at = walk_part(&w);
    ordered_store(o, w.k, at.row, at.part, current_sums(&w));
    ordered_finish(o, w.k, expr_bool(o->g, true));
}
