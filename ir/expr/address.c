#include "ir/address.h"

#include "ir/expr/polynomial.h"
#include "ir/expr/pool.h"

expr load_address(struct graph *g, expr load)
{
    return shape_flatten(g, &load->source->shape, load->args);
}

expr store_address(struct graph *g, const struct store *store)
{
    return shape_flatten(g, &store->target->shape, store->position.at);
}

expr inner_store_address(struct graph *g, const struct node *node, const struct store *store)
{
    struct position position = store->position;
    for (int d = 0; d < store->target->shape.rank; d++) {
        if (!(position.at[d]->vars & node->inner))
            position.at[d] = expr_index(g, 0);
    }
    return shape_flatten(g, &store->target->shape, position.at);
}

expr address_stride(struct graph *g, expr address, expr var)
{
    struct recent asked = pool_question(g->pool, OP_VAR, address, var);
    if (pool_recall(g->pool, &asked))
        return asked.result;
    expr stride;
    expr rest;
    split_multiple(g, address, var, &stride, &rest);
    return pool_answer(g->pool, asked,
                       expr_is_uniform(stride) && !(rest->vars & var->vars) ? stride : NULL);
}

static expr find_digit(struct graph *g, const struct node *node, expr address, expr stride)
{
    for (int i = 0; i < node->axis_count; i++) {
        if ((address->vars & var_bit(i)) && address_stride(g, address, node->axes[i]) == stride)
            return node->axes[i];
    }
    return NULL;
}

/* Takes the lowest digit off `*number`. The simplifier will not divide by a size such as n - 1,
 * whose bounds go below 0, but an axis with that extent is a digit all the same. */
static expr take_digit(struct graph *g, expr *number, expr extent)
{
    expr high;
    expr low;
    split_multiple(g, *number, extent, &high, &low);
    if (low->op != OP_VAR || low->extent != extent) {
        low = expr_floor_mod(g, *number, extent);
        high = expr_floor_div(g, *number, extent);
    }
    *number = high;
    return low;
}

bool solve_address(struct graph *g, const struct node *node, expr address, expr size, expr wanted,
                   expr *axes)
{
    expr stride = expr_index(g, 1);
    while (!expr_is(address, 0)) {
        expr digit = find_digit(g, node, address, stride);
        if (!digit)
            return false;
        address = expr_sub(g, address, expr_mul(g, digit, stride));
        stride = expr_mul(g, stride, digit->extent);
        axes[digit->number] = expr_is(address, 0) ? wanted : take_digit(g, &wanted, digit->extent);
    }
    return stride == size;
}

bool invert_position(struct graph *g, const struct node *node, const struct store *store,
                     const expr *index, expr *axes)
{
    const struct shape *shape = &store->target->shape;
    for (int i = 0; i < shape->rank; i++) {
        if (!solve_address(g, node, store->position.at[i], shape->dims[i], index[i], axes))
            return false;
    }
    for (int i = 0; i < node->axis_count; i++) {
        if (!axes[i] && !(node->inner & var_bit(i)))
            return false;
    }
    return true;
}

bool is_simple_map(const struct node *node)
{
    return node && node->kind == NODE_MAP && node->stores.count == 1;
}

expr map_element(struct graph *g, const struct node *map, const expr *index)
{
    const struct store *store = &map->stores.items[0];
    expr axes[MAX_AXES] = {0};
    if (!invert_position(g, map, store, index, axes))
        return NULL;
    return expr_substitute(g, store->element, axes, map->axis_count);
}

bool axes_as_shape(const struct node *node, uint64_t axes, struct shape *shape,
                   struct position *position)
{
    *shape = (struct shape){0};
    for (int i = 0; i < node->axis_count; i++) {
        if (!(axes & var_bit(i)))
            continue;
        if (shape->rank == MAX_RANK)
            return false;
        position->at[shape->rank] = node->axes[i];
        shape->dims[shape->rank++] = node->axes[i]->extent;
    }
    return true;
}

expr place_flat_axis(struct graph *g, const struct node *node, uint64_t axes, int number,
                     expr *point)
{
    struct shape shape;
    struct position position;
    if (!axes_as_shape(node, axes, &shape, &position))
        return NULL;
    expr extent = shape_size(g, &shape);
    const struct position digits = shape_unflatten(g, &shape, expr_var(g, number, extent));
    for (int i = 0; i < shape.rank; i++)
        point[position.at[i]->number] = digits.at[i];
    return extent;
}

expr store_separately(struct graph *g, const struct node *node, expr e)
{
    struct shape shape;
    struct position in_node;
    if (!axes_as_shape(node, e->vars, &shape, &in_node))
        return NULL;
    struct node *map = node_create_from(g, NODE_MAP, node);
    const struct position in_map = node_add_outers(g, map, &shape);
    expr renamed[MAX_AXES] = {0};
    for (int i = 0; i < shape.rank; i++)
        renamed[in_node.at[i]->number] = in_map.at[i];
    expr element = expr_substitute(g, e, renamed, node->axis_count);
    return expr_load(g, node_store(g, map, &shape, in_map.at, element), in_node.at);
}

struct value *store_copy(struct graph *g, struct value *value, const struct node *taker)
{
    struct node *copy = node_create(g, NODE_MAP);
    if (taker)
        node_inherit_origins(g, copy, taker);
    const struct position position = node_add_outers(g, copy, &value->shape);
    return node_store(g, copy, &value->shape, position.at, expr_load(g, value, position.at));
}

bool reads_only_constants(struct graph *g, expr e)
{
    if (!(e->has & HAS_LOAD) || (e->has & (HAS_SYMBOL | HAS_ACC | HAS_CHECK)))
        return false;
    const struct expr_list parts = walk_parts(g, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr part = parts.items[i];
        if (part->op == OP_LOAD && !part->source->data)
            return false;
        if (part->op == OP_VAR && !expr_is_const(part->extent))
            return false;
    }
    return true;
}
