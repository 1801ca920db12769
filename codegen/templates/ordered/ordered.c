/* What the scan, sort, scatter and filter templates share. */
#include "codegen/templates/ordered/ordered.h"

#include "ir/address.h"

enum {
    NARROWEST_STRIP = 4
};

void write_ordered(struct ordered *o)
{
    struct graph *g = o->g;
    const struct node *node = o->node;
    o->outer = output_axes(g, node);
    o->inner = axes_by_stride(g, node, node->inner, expr_index(g, 0));
    o->rows = axes_extent(g, &o->outer);
    o->length = node->kind == NODE_FILTER ? o->inner.axes[0]->extent : axes_extent(g, &o->inner);
    if (expr_is(o->rows, 0) || expr_is(o->length, 0))
        return;
    if (node->kind == NODE_SCAN)
        write_scan(o);
    else if (node->kind == NODE_SORT)
        write_sort(o);
    else if (node->kind == NODE_SCATTER)
        write_scatter(o);
    else
        write_filter(o);
}

static expr match(struct problem *p)
{
    return expr_bool(p->gen.g, is_ordered(p->node));
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    (void)s;
    write_ordered(&(struct ordered){p, p->gen.g, out, expr_bool(p->gen.g, true), .node = p->node});
}

const struct kernel_template ordered_template = {.name = "ordered", .match = match, .write = write};

void ordered_finish_with(const struct ordered *o, struct kernel *k, expr items, expr runs)
{
    struct graph *g = o->g;
    struct launch *launch = kernel_finish(k);
    if (o->length->max > INT32_MAX)
        list_push(g->arena, &launch->must_fit_int, o->length);
    items = expr_select(g, expr_and(g, o->applies, runs), items ? items : launch->items,
                        expr_index(g, 0));
    list_push(g->arena, o->steps, ((struct step){.launch = launch, .items = items}));
}

void ordered_finish(const struct ordered *o, struct kernel *k, expr runs)
{
    ordered_finish_with(o, k, NULL, runs);
}

struct task ordered_tasks(const struct ordered *o, struct kernel *k, expr parts, bool across_rows)
{
    struct graph *g = o->g;
    /* A few long tasks must spread over a CPU's cores. */
    const bool is_heavy = o->problem->gen.target->runs_items_serially &&
                          typical_size(g, expr_mul(g, o->rows, parts)) < 1024;
    expr item =
        kernel_independent_items(k, expr_mul(g, o->rows, parts), is_heavy ? 1 : ORDERED_GROUP);
    expr fastest = across_rows ? o->rows : parts;
    expr fast = expr_floor_mod(g, item, fastest);
    expr slow = expr_floor_div(g, item, fastest);
    expr row = kernel_name(k, "row", across_rows ? fast : slow, o->rows);
    return (struct task){row, kernel_name(k, "part", across_rows ? slow : fast, parts)};
}

void ordered_span(const struct ordered *o, struct kernel *k, expr part, expr part_length)
{
    const char *most = emit_scalar(k, part_length);
    kernel_line(k, "const int first = %s * (%s);", emit_scalar(k, part), most);
    kernel_line(k, "const int end = first + min((int)(%s), (int)(%s) - first);", most,
                emit_scalar(k, o->length));
}

static expr strip_axis(const struct ordered *o)
{
    struct graph *g = o->g;
    if (!o->problem->gen.target->runs_items_serially || o->outer.count == 0 || o->inner.count == 0)
        return NULL;
    expr axis = o->outer.axes[o->outer.count - 1];
    expr stride = address_stride(g, store_address(g, &o->node->stores.items[0]), axis);
    /* An index from data hides the stride, but not which dimension the axis moves along. */
    const struct store *store = &o->node->stores.items[0];
    const int rank = store->target->shape.rank;
    const bool is_last = rank > 0 && store->position.at[rank - 1] == axis;
    return (is_last || (stride && expr_is(stride, 1))) &&
                   typical_size(g, axis->extent) >= NARROWEST_STRIP
               ? axis
               : NULL;
}

expr count_strips(const struct ordered *o)
{
    expr axis = strip_axis(o);
    if (!axis)
        return o->rows;
    struct axis_list others = o->outer;
    others.count--;
    return expr_mul(o->g, axes_extent(o->g, &others),
                    index_ceiling(o->g, axis->extent, WIDEST_STRIP));
}

struct strip strip_tasks(const struct ordered *o, struct kernel *k, expr parts)
{
    struct ordered strips = *o;
    strips.rows = count_strips(o);
    return (struct strip){strip_axis(o), ordered_tasks(&strips, k, parts, true)};
}

expr cross_strip(const struct ordered *o, struct kernel *k, const struct strip *strip)
{
    struct graph *g = o->g;
    if (!strip->axis)
        return strip->task.row;
    expr columns = strip->axis->extent;
    expr in_line = index_ceiling(g, columns, WIDEST_STRIP);
    expr first = expr_scale(g, expr_floor_mod(g, strip->task.row, in_line), WIDEST_STRIP);
    expr width = expr_min(g, expr_sub(g, columns, first), expr_index(g, WIDEST_STRIP));
    kernel_open(k, "for (int across = 0; across < %s; across++)", emit_scalar(k, width));
    expr across = kernel_variable(k, "across", expr_index(g, WIDEST_STRIP));
    return expr_add(g, expr_mul(g, expr_floor_div(g, strip->task.row, in_line), columns),
                    kernel_name(k, "column", expr_add(g, first, across), columns));
}

expr ordered_loop(const struct ordered *o, struct kernel *k, const char *name, const char *first,
                  const char *end)
{
    kernel_open(k, "for (int %s = %s; %s < %s; %s++)", name, first, name, end, name);
    return kernel_variable(k, name, o->length);
}

expr ordered_limit(const struct ordered *o)
{
    if (!o->node->limit)
        return o->length;
    return expr_min(o->g, expr_max(o->g, o->node->limit, expr_index(o->g, 0)), o->length);
}

static void place_point(const struct ordered *o, expr row, expr place, expr *point)
{
    place_axes(o->g, &o->outer, row, point);
    if (o->node->kind == NODE_FILTER)
        point[o->inner.axes[0]->number] = place;
    else
        place_axes(o->g, &o->inner, place, point);
}

expr ordered_at(const struct ordered *o, expr e, expr row, expr place)
{
    expr point[MAX_AXES] = {0};
    place_point(o, row, place, point);
    return expr_at(o->g, e, point, NULL);
}

void ordered_store(const struct ordered *o, struct kernel *k, expr row, expr place,
                   const expr *results)
{
    expr point[MAX_AXES] = {0};
    place_point(o, row, place, point);
    for (int i = 0; i < o->node->stores.count; i++)
        emit_store_at(k, o->g, &o->node->stores.items[i], point, results, kernel_lane(k, 1));
}

struct value *scratch_create(struct graph *g, enum dtype type, expr rows, expr length)
{
    return graph_add_value(g, type == TYPE_INDEX ? TYPE_I64 : type,
                           &(struct shape){2, {rows, length}});
}

expr scratch_load(struct graph *g, struct value *scratch, expr row, expr place)
{
    return expr_load(g, scratch, (expr[]){row, place});
}

void scratch_store(struct kernel *k, struct graph *g, struct value *scratch, expr row, expr place,
                   expr element)
{
    emit_store(k, scratch, shape_flatten(g, &scratch->shape, (expr[]){row, place}),
               expr_cast(g, scratch->type, element), kernel_lane(k, 1));
}

expr scratch_place(const struct ordered *o, struct kernel *k, struct value *scratch, expr row,
                   expr place)
{
    return kernel_variable(k, emit_scalar(k, scratch_load(o->g, scratch, row, place)), o->length);
}
