#include "frontend/ops/common/selection.h"

#include "ir/control.h"

struct nest line_begin(struct op *op, enum node_kind kind, expr length)
{
    const struct shape shape = {1, {length}};
    if (kind == NODE_SCAN || kind == NODE_SORT)
        return nest_along(op->g, kind, &shape, 0);
    return nest_begin(op, kind, &shape);
}

static void require_countable(struct op *op, expr length)
{
    op_require(op, expr_less_equal(op->g, length, expr_index(op->g, INT32_MAX)),
               "it takes at most %d elements at a time", INT32_MAX);
}

struct nest sort_begin(struct op *op, const struct shape *shape, int axis, expr wanted)
{
    require_countable(op, shape->dims[axis]);
    const struct nest sort = nest_along(op->g, NODE_SORT, shape, axis);
    sort.node->limit = wanted;
    return sort;
}

struct value *sorted_places(struct op *op, struct value *x, int axis, bool descending, expr wanted)
{
    struct graph *g = op->g;
    const struct nest sort = sort_begin(op, &x->shape, axis, wanted);
    node_add_key(g, sort.node, load_wide(g, x, sort.at), descending);
    return node_store_order(g, sort.node, &sort.shape, sort.at);
}

static expr is_nonzero_at(struct graph *g, struct value *flags, expr offset)
{
    return expr_cast(g, TYPE_BOOL, widen(g, load_flat(g, flags, offset)));
}

static expr read_total(struct op *op, struct value *so_far)
{
    struct graph *g = op->g;
    const expr length = so_far->shape.dims[0];
    if (expr_is(length, 0))
        return length;
    const expr last = expr_offset(g, length, -1);
    expr total =
        expr_select(g, at_least(g, last, 0), load_place(g, so_far, &last), expr_index(g, 0));
    const int64_t most = length->max < INT32_MAX ? length->max : INT32_MAX;
    const int64_t typical = typical_size(g, length);
    graph_read(g, arena_printf(g->arena, "%s.count", g->origin), &total, 1,
               (struct size_range){0, typical < most ? typical : most, most});
    return total;
}

struct selection select_nonzero(struct op *op, struct value *flags, expr length)
{
    struct graph *g = op->g;
    require_countable(op, length);
    const struct nest scan = line_begin(op, NODE_SCAN, length);
    const expr one_if_chosen = expr_cast(g, TYPE_I32, is_nonzero_at(g, flags, scan.at[0]));
    struct value *so_far = nest_store(g, &scan, nest_sum(g, &scan, one_if_chosen));
    const expr count = read_total(op, so_far);

    struct value *base = zeros_of(op, TYPE_I32, &(struct shape){1, {count}});
    const struct nest scatter = line_begin(op, NODE_SCATTER, length);
    const expr slot = expr_offset(g, load_place(g, so_far, scatter.at), -1);
    struct value *places =
        node_scatter(g, scatter.node, base, &slot, expr_cast(g, TYPE_I32, scatter.at[0]),
                     COMBINE_REPLACE, is_nonzero_at(g, flags, scatter.at[0]));
    return (struct selection){count, places, so_far};
}

expr pick_entry(struct graph *g, const expr *entries, int count, expr d)
{
    expr entry = expr_index(g, 0);
    for (int i = 0; i < count; i++)
        entry = expr_select(g, equals(g, d, i), entries[i], entry);
    return expr_cast(g, TYPE_I64, entry);
}
