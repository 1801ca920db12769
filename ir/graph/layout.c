#include "ir/layout.h"

#include "ir/address.h"

void move_to_end(expr *items, int count, int from)
{
    expr item = items[from];
    for (int i = from; i + 1 < count; i++)
        items[i] = items[i + 1];
    items[count - 1] = item;
}

expr load_with_dim_last(struct graph *g, struct value *moved, const expr *index, int dim)
{
    struct position position = {0};
    for (int d = 0; d < moved->shape.rank; d++)
        position.at[d] = index[d];
    move_to_end(position.at, moved->shape.rank, dim);
    return expr_load(g, moved, position.at);
}

int scattered_dimension(struct graph *g, const struct value *value, const expr *index, expr axis)
{
    if (address_stride(g, shape_flatten(g, &value->shape, index), axis) == expr_index(g, 1))
        return -1;
    int dim = value->shape.rank - 1;
    while (dim >= 0 && index[dim] != axis)
        dim--;
    return dim;
}

void store_with_dim_last(struct graph *g, struct node *node, int dim)
{
    struct store *store = node->stores.items;
    struct store copy = *store;
    struct shape shape = store->target->shape;
    move_to_end(shape.dims, shape.rank, dim);
    move_to_end(store->position.at, shape.rank, dim);
    store->target = graph_add_value(g, store->target->type, &shape);
    store->target->producer = node;
    struct node *map = node_create_from(g, NODE_MAP, node);
    copy.position = node_add_outers(g, map, &copy.target->shape);
    struct position from = copy.position;
    move_to_end(from.at, shape.rank, dim);
    copy.element = expr_load(g, store->target, from.at);
    node_add_store(g, map, copy);
}
