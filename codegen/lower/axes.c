#include "codegen/lower/axes.h"

#include "codegen/source/kernel.h"
#include "ir/address.h"

#include <stdlib.h>

expr index_digit(struct graph *g, expr x, int stride, int count)
{
    return expr_floor_mod(g, expr_floor_div(g, x, expr_index(g, stride)), expr_index(g, count));
}

expr index_quotient(struct graph *g, expr x, int64_t divisor)
{
    return expr_floor_div(g, x, expr_index(g, divisor));
}

expr index_ceiling(struct graph *g, expr x, int64_t divisor)
{
    return expr_ceil_div(g, x, expr_index(g, divisor));
}

expr index_combine(struct graph *g, expr high, int64_t factor, expr low)
{
    return expr_add(g, expr_scale(g, high, factor), low);
}

/* An axis that does not move the address evenly, or at all, counts as the slowest. */
static int64_t sorting_stride(struct graph *g, expr address, expr axis)
{
    expr stride = address_stride(g, address, axis);
    const int64_t size = stride ? llabs(typical_size(g, stride)) : 0;
    return size ? size : INT64_MAX;
}

struct axis_list axes_by_stride(struct graph *g, const struct node *node, uint64_t mask,
                                expr address)
{
    struct axis_list list = {0};
    int64_t strides[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        if (!(mask & var_bit(i)))
            continue;
        const int64_t stride = sorting_stride(g, address, node->axes[i]);
        int slot = list.count++;
        for (; slot > 0 && strides[slot - 1] < stride; slot--) {
            strides[slot] = strides[slot - 1];
            list.axes[slot] = list.axes[slot - 1];
        }
        strides[slot] = stride;
        list.axes[slot] = node->axes[i];
    }
    return list;
}

expr axes_extent(struct graph *g, const struct axis_list *list)
{
    expr extent = expr_index(g, 1);
    for (int i = 0; i < list->count; i++)
        extent = expr_mul(g, extent, list->axes[i]->extent);
    return extent;
}

void place_axes(struct graph *g, const struct axis_list *list, expr flat, expr *point)
{
    for (int i = list->count - 1; i > 0; i--) {
        point[list->axes[i]->number] = expr_floor_mod(g, flat, list->axes[i]->extent);
        flat = expr_floor_div(g, flat, list->axes[i]->extent);
    }
    if (list->count > 0)
        point[list->axes[0]->number] = flat;
}

expr flatten_axes(struct graph *g, const struct axis_list *list)
{
    expr flat = expr_index(g, 0);
    for (int i = 0; i < list->count; i++)
        flat = expr_add(g, expr_mul(g, flat, list->axes[i]->extent), list->axes[i]);
    return flat;
}

expr main_address(struct graph *g, expr e)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    expr best = NULL;
    int64_t best_size = -1;
    for (int i = 0; i < parts.count; i++) {
        expr load = parts.items[i];
        if (load->op != OP_LOAD)
            continue;
        const bool is_weight = load->source->data && !(load_address(g, load)->has & HAS_LOAD);
        const int64_t size = is_weight ? 0 : typical_size(g, shape_size(g, &load->source->shape));
        if (size > best_size) {
            best = load;
            best_size = size;
        }
    }
    return best ? load_address(g, best) : expr_index(g, 0);
}

uint64_t unit_stride_axis(struct graph *g, const struct node *node, expr address)
{
    for (int i = node->axis_count - 1; i >= 0; i--) {
        if (address_stride(g, address, node->axes[i]) == expr_index(g, 1))
            return var_bit(i);
    }
    return 0;
}

bool loads_whole_vectors(struct graph *g, expr e, expr lane)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr part = parts.items[i];
        if (!(part->vars & lane->vars))
            continue;
        if (part->op == OP_LOAD && !is_aligned_vector(g, load_address(g, part), lane))
            return false;
        if (part->type == TYPE_BOOL && part->op == OP_LESS_EQUAL &&
            part->args[0]->type == TYPE_INDEX)
            return false;
    }
    return true;
}

struct binding {
    const expr *point;
    const expr *results;
};

static expr bind(struct graph *g, expr e, const expr *args, void *context)
{
    (void)g;
    (void)args;
    const struct binding *binding = context;
    if (e->op == OP_ACC && binding->results)
        return binding->results[e->number];
    return e->op == OP_VAR && e->number < MAX_AXES ? binding->point[e->number] : NULL;
}

expr expr_at(struct graph *g, expr e, const expr *point, const expr *results)
{
    return expr_rewrite(g, e, bind, &(struct binding){point, results});
}

struct accumulator accumulator_at(struct graph *g, const struct accumulator *a, const expr *point,
                                  const expr *results)
{
    return (struct accumulator){a->op, expr_at(g, a->term, point, results),
                                a->factor ? expr_at(g, a->factor, point, results) : NULL};
}

struct store store_at(struct graph *g, struct store store, const expr *point, const expr *results)
{
    store.element = expr_at(g, store.element, point, results);
    for (int d = 0; d < store.target->shape.rank; d++)
        store.position.at[d] = expr_at(g, store.position.at[d], point, NULL);
    return store;
}

struct axis_list output_axes(struct graph *g, const struct node *node)
{
    return axes_by_stride(g, node, ~node->inner, store_address(g, &node->stores.items[0]));
}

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

static expr end_under_guard(struct graph *g, const struct node *node, expr guard, expr axis)
{
    if (guard->op == OP_AND) {
        expr end = end_under_guard(g, node, guard->args[0], axis);
        return end ? end : end_under_guard(g, node, guard->args[1], axis);
    }
    if (guard->op != OP_LESS_EQUAL || guard->args[0]->type != TYPE_INDEX ||
        (guard->vars & node->inner) != axis->vars)
        return NULL;
    expr last = expr_add(g, axis, expr_sub(g, guard->args[1], guard->args[0]));
    return (last->has & HAS_LOAD) && !(last->vars & node->inner) ? expr_offset(g, last, 1) : NULL;
}

expr useful_extent(struct graph *g, const struct node *node, const struct accumulator *a, expr axis)
{
    if (a->factor || a->term->op != OP_SELECT ||
        a->term->args[2] != expr_const(g, a->term->type, accumulator_identity(a)))
        return NULL;
    return end_under_guard(g, node, a->term->args[0], axis);
}

struct node *slice_map(struct graph *g, const struct node *map, expr axis, expr first, expr extent)
{
    struct node frame = {0};
    expr point[MAX_AXES];
    for (int i = 0; i < map->axis_count; i++) {
        point[i] = node_add_outer(g, &frame, map->axes[i] == axis ? extent : map->axes[i]->extent);
        if (map->axes[i] == axis)
            point[i] = expr_add(g, first, point[i]);
    }
    struct node *slice = node_copy(g, map);
    node_change_axes(g, slice, &frame, point);
    return slice;
}

struct node *create_helper(struct graph *g, enum node_kind kind, const struct node *helped)
{
    struct node *node = node_create(g, kind);
    node_inherit_origins(g, node, helped);
    return node;
}

struct node *map_of_stores(struct graph *g, const struct node *node, const expr *results,
                           bool spanning)
{
    struct node *map = create_helper(g, NODE_MAP, node);
    map->runs = node->runs;
    expr point[MAX_AXES] = {0};
    for (int i = 0; i < node->axis_count; i++) {
        if (spanning || !(node->inner & var_bit(i)))
            point[i] = node_add_outer(g, map, node->axes[i]->extent);
    }
    expr *placed = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr));
    for (int i = 0; i < node->accumulators.count; i++)
        placed[i] = expr_at(g, results[i], point, NULL);
    for (int i = 0; i < node->stores.count; i++) {
        if (store_spans_inner(node, &node->stores.items[i]) == spanning)
            list_push(g->arena, &map->stores, store_at(g, node->stores.items[i], point, placed));
    }
    return map;
}
