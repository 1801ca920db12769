/* Updates a tensor in place, with no atomics. Rows never collide, so they run side by side. The
 * points of a row may, so one work-item takes them in order. Where that would leave a GPU idle, the
 * points are sorted by their destination, and one work-item takes each destination. */
#include "codegen/templates/ordered/ordered.h"

#include "ir/address.h"

enum {
    WORTH_SORTING_IN_FEW_ROWS = 256,
    WORTH_SORTING_ALWAYS = 16384
};

/* Rows that differ in nothing that decides a destination share one line of these tensors. */
struct destinations {
    struct axis_list axes;
    struct value *offsets; /* -1 where the condition fails */
    struct value *order;
};

static struct position position_at(const struct ordered *o, expr row, expr place)
{
    const struct store *store = &o->node->stores.items[0];
    struct position position = {0};
    for (int d = 0; d < store->target->shape.rank; d++)
        position.at[d] = ordered_at(o, store->position.at[d], row, place);
    return position;
}

/* What the point makes of the element that is there. */
static expr updated(const struct ordered *o, expr old, expr row, expr place)
{
    expr element = ordered_at(o, o->node->stores.items[0].element, row, place);
    return o->node->combine == COMBINE_REPLACE ? element
                                               : expr_binary(o->g, o->node->combine, old, element);
}

static void store_to(const struct ordered *o, struct kernel *k, const struct position *position,
                     expr element)
{
    const struct value *target = o->node->stores.items[0].target;
    emit_store(k, target, shape_flatten(o->g, &target->shape, position->at), element,
               kernel_lane(k, 1));
}

static void update(const struct ordered *o, struct kernel *k, expr row, expr place)
{
    struct value *target = o->node->stores.items[0].target;
    const struct position position = position_at(o, row, place);
    kernel_updates(k, target);
    store_to(o, k, &position, updated(o, expr_load(o->g, target, position.at), row, place));
}

/* Indices that a whole strip shares are loaded and checked first, which leaves a loop that
 * compilers vectorise. */
static void find_shared_indices(const struct ordered *o, struct kernel *k,
                                const struct strip *strip, expr place)
{
    const struct store *store = &o->node->stores.items[0];
    if (!strip->axis || !expr_is(o->node->condition, 1))
        return;
    for (int d = 0; d < store->target->shape.rank; d++) {
        if (!(store->position.at[d]->vars & ~o->node->inner))
            emit_scalar(k, ordered_at(o, store->position.at[d], expr_index(o->g, 0), place));
    }
}

static void write_in_order(const struct ordered *o, expr runs)
{
    struct kernel *k = begin_launch(o->problem, "scatter");
    const struct strip strip = strip_tasks(o, k, expr_index(o->g, 1));
    expr place = kernel_loop(k, "at", o->length);
    find_shared_indices(o, k, &strip, place);
    expr row = cross_strip(o, k, &strip);
    kernel_if(k, ordered_at(o, o->node->condition, row, place));
    update(o, k, row, place);
    ordered_finish(o, k, runs);
}

static struct destinations write_destinations(const struct ordered *o)
{
    struct graph *g = o->g;
    expr offset = inner_store_address(g, o->node, &o->node->stores.items[0]);
    struct ordered lines = *o;
    lines.outer = axes_by_stride(
        g, o->node, (offset->vars | o->node->condition->vars) & ~o->node->inner, offset);
    lines.rows = axes_extent(g, &lines.outer);
    const bool fits_int = shape_size(g, &o->node->stores.items[0].target->shape)->max <= INT32_MAX;
    struct value *offsets =
        scratch_create(g, fits_int ? TYPE_I32 : TYPE_I64, lines.rows, o->length);

    struct kernel *k = begin_launch(o->problem, "scatter_destinations");
    const struct task task = ordered_tasks(&lines, k, o->length, false);
    scratch_store(k, g, offsets, task.row, task.part, expr_index(g, -1));
    kernel_if(k, ordered_at(&lines, o->node->condition, task.row, task.part));
    scratch_store(k, g, offsets, task.row, task.part,
                  ordered_at(&lines, offset, task.row, task.part));
    ordered_finish(o, k, expr_bool(g, true));
    return (struct destinations){.axes = lines.outer, .offsets = offsets};
}

static struct value *sort_destinations(const struct ordered *o, struct value *offsets)
{
    struct graph *g = o->g;
    struct node *sort = node_create(g, NODE_SORT);
    expr line = node_add_outer(g, sort, offsets->shape.dims[0]);
    expr place = node_add_inner(g, sort, o->length);
    node_add_key(g, sort, scratch_load(g, offsets, line, place), false);
    const struct store store = {.target =
                                    scratch_create(g, TYPE_I32, offsets->shape.dims[0], o->length),
                                .position = {{line, place}},
                                .element = expr_acc(g, 0, TYPE_I32)};
    list_push(g->arena, &sort->stores, store);
    write_ordered(&(struct ordered){o->problem, g, o->steps, o->applies, .node = sort});
    return store.target;
}

/* The destination of the point that has the rank in the C variable `rank`. */
static const char *destination(const struct ordered *o, struct kernel *k,
                               const struct destinations *to, expr line, const char *rank)
{
    expr place = scratch_place(o, k, to->order, line, kernel_variable(k, rank, o->length));
    return emit_scalar(k, scratch_load(o->g, to->offsets, line, place));
}

/* Declares the `last` rank with the destination `own`, in steps that double and then halve. */
static void find_last(const struct ordered *o, struct kernel *k, const struct destinations *to,
                      expr line, const char *own)
{
    kernel_line(k, "int last = rank;");
    kernel_open(k, "for (uint step = 1, grows = 1; step > 0; step = grows ? 2 * step : step / 2)");
    kernel_line(k, "const int probe = last + min(step, (uint)(count - 1 - last));");
    kernel_line(k, "const bool is_same = probe > last && %s == %s;",
                destination(o, k, to, line, "probe"), own);
    kernel_line(k, "last = is_same ? probe : last;");
    kernel_line(k, "grows &= is_same;");
    kernel_close_to(k, 0);
}

/* The loop neither stores nor tests what it loads, so its loads can overlap. */
static void combine_up_to_last(const struct ordered *o, struct kernel *k,
                               const struct destinations *to, expr line, struct task task)
{
    struct value *target = o->node->stores.items[0].target;
    expr lane = kernel_lane(k, 1);
    const struct position position =
        position_at(o, task.row, scratch_place(o, k, to->order, line, task.part));
    kernel_updates(k, target);
    const char *start = emit_scalar(k, expr_load(o->g, target, position.at));
    kernel_line(k, "%s so_far = %s;", kernel_type(k, target->type, lane), start);
    expr place =
        scratch_place(o, k, to->order, line, ordered_loop(o, k, "next", "rank", "last + 1"));
    expr old = kernel_register(k, "so_far", target->type, lane);
    kernel_line(k, "so_far = %s;", emit_scalar(k, updated(o, old, task.row, place)));
    kernel_close_to(k, 0);
    store_to(o, k, &position, kernel_register(k, "so_far", target->type, lane));
}

/* Of the points that share a destination, the last replaces it, or the first combines them all. */
static void write_by_destination(const struct ordered *o, const struct destinations *to)
{
    const bool replaces = o->node->combine == COMBINE_REPLACE;
    struct kernel *k = begin_launch(o->problem, "scatter_sorted");
    const struct task task = ordered_tasks(o, k, o->length, true);
    expr line = ordered_at(o, flatten_axes(o->g, &to->axes), task.row, expr_index(o->g, 0));
    kernel_line(k, "const int count = %s;", emit_scalar(k, o->length));
    kernel_line(k, "const int rank = %s;", emit_scalar(k, task.part));
    kernel_line(k, "const int beside = %s;",
                replaces ? "min(rank + 1, count - 1)" : "max(rank - 1, 0)");
    const char *own = destination(o, k, to, line, "rank");
    kernel_line(k, "if (%s < 0 || (beside != rank && %s == %s))", own,
                destination(o, k, to, line, "beside"), own);
    kernel_line(k, "    return;");
    if (replaces) {
        update(o, k, task.row, scratch_place(o, k, to->order, line, task.part));
    } else {
        find_last(o, k, to, line, own);
        combine_up_to_last(o, k, to, line, task);
    }
    ordered_finish(o, k, expr_bool(o->g, true));
}

static expr is_worth_sorting(const struct ordered *o)
{
    struct graph *g = o->g;
    const struct target *target = o->problem->gen.target;
    /* Sorting cannot spread the points of a row that all have one destination. */
    const expr offset = inner_store_address(g, o->node, &o->node->stores.items[0]);
    if (target->runs_items_serially || !(offset->vars & o->node->inner))
        return expr_bool(g, false);
    const bool has_few_rows = typical_size(g, o->rows) < target->busy_items / 8;
    return expr_less(g,
                     expr_index(g, has_few_rows ? WORTH_SORTING_IN_FEW_ROWS : WORTH_SORTING_ALWAYS),
                     o->length);
}

void write_scatter(const struct ordered *o)
{
    struct ordered sorted = *o;
    expr sorts = is_worth_sorting(o);
    if (!expr_is(sorts, 1))
        write_in_order(o, expr_not(o->g, sorts));
    if (expr_is(sorts, 0))
        return;
    sorted.applies = expr_and(o->g, sorts, expr_less(o->g, expr_index(o->g, 0), o->rows));
    struct destinations to = write_destinations(&sorted);
    to.order = sort_destinations(&sorted, to.offsets);
    write_by_destination(&sorted, &to);
}
