/* Recognises the convolution, and builds the nodes of its Winograd form. */
#include "codegen/templates/winograd/winograd.h"

#include "ir/address.h"

static bool has_plain_weights(const struct node *node)
{
    if (node->kind != NODE_CONTRACT || node->precision != PRECISION_FP32)
        return false;
    expr weight = node->accumulators.items[0].factor;
    return weight->type == TYPE_F32 && weight->op == OP_LOAD;
}

bool view_as_convolution(struct graph *g, const struct node *node, struct convolution *c)
{
    if (!has_plain_weights(node))
        return false;
    const struct accumulator *sum = &node->accumulators.items[0];
    const bool has_groups = ~node->inner & sum->term->vars & sum->factor->vars;
    if (has_groups || !reads_only_constants(g, sum->factor))
        return false;
    const struct windows found = find_windows(g, node);
    if (found.count != 2)
        return false;
    expr output = store_address(g, &node->stores.items[0]);
    *c = (struct convolution){
        .node = node,
        .windows = {found.items[0], found.items[1]},
        .images = axes_by_stride(g, node, ~node->inner & ~found.axes & ~sum->factor->vars, output),
        .channels = axes_by_stride(g, node, node->inner & ~found.axes, main_address(g, sum->term)),
        .filters = axes_by_stride(g, node, ~node->inner & sum->factor->vars, output)};
    c->channel_count = axes_extent(g, &c->channels);
    c->filter_count = axes_extent(g, &c->filters);
    for (int i = 0; i < found.count; i++) {
        if (found.items[i].stride != 1 || !expr_is(found.items[i].tap->extent, WINOGRAD_TAPS))
            return false;
    }
    return expr_is_const(c->channel_count) && c->channel_count->min > 1 && c->filter_count->min > 1;
}

struct shape tile_grid(struct graph *g, const struct convolution *c, int side)
{
    return (struct shape){3,
                          {axes_extent(g, &c->images),
                           index_ceiling(g, c->windows[0].output->extent, side),
                           index_ceiling(g, c->windows[1].output->extent, side)}};
}

expr count_tiles(struct graph *g, const struct convolution *c, int side)
{
    const struct shape grid = tile_grid(g, c, side);
    return shape_size(g, &grid);
}

struct image_tile tile_at(struct graph *g, int side, const expr *in_grid)
{
    return (struct image_tile){in_grid[0],
                               {expr_scale(g, in_grid[1], side), expr_scale(g, in_grid[2], side)}};
}

expr tile_input(struct graph *g, const struct convolution *c, const struct image_tile *tile,
                expr down, expr across, expr channel)
{
    expr point[MAX_AXES] = {0};
    place_axes(g, &c->images, tile->image, point);
    place_axes(g, &c->channels, channel, point);
    expr is_inside = expr_bool(g, true);
    for (int i = 0; i < 2; i++) {
        const struct window *w = &c->windows[i];
        expr place = expr_add(g, tile->starts[i], i == 0 ? down : across);
        point[w->output->number] = expr_index(g, 0);
        point[w->tap->number] = place;
        is_inside = expr_and(g, is_inside, expr_less(g, place, w->span));
    }
    expr input = expr_at(g, c->node->accumulators.items[0].term, point, NULL);
    if (input->op == OP_SELECT && expr_is(input->args[2], 0) && !(input->args[0]->has & HAS_LOAD))
        return expr_select(g, expr_and(g, is_inside, input->args[0]), input->args[1],
                           input->args[2]);
    return expr_select(g, is_inside, input, expr_number(g, TYPE_F32, 0));
}

/* One store for each point, all into one tensor, so that they share their loads and sums. */
static struct value *store_points(struct graph *g, struct node *map, const struct shape *shape,
                                  struct position position, int dimension, const struct square *x)
{
    position.at[dimension] = expr_index(g, 0);
    struct value *target = node_store(g, map, shape, position.at, x->rows[0].at[0]);
    target->is_assembled = true;
    for (int i = 1; i < x->count * x->count; i++) {
        position.at[dimension] = expr_index(g, i);
        const struct store store = {target, position, x->rows[i / x->count].at[i % x->count]};
        list_push(g->arena, &map->stores, store);
    }
    return target;
}

static expr square_of_points(struct graph *g, int side)
{
    return expr_index(g, (int64_t)winograd_points(side) * winograd_points(side));
}

struct value *store_filters(struct graph *g, const struct convolution *c, int side,
                            expr channel_block, expr filter_block)
{
    struct shape shape = {5,
                          {expr_floor_div(g, c->filter_count, filter_block),
                           expr_floor_div(g, c->channel_count, channel_block), expr_index(g, 1),
                           channel_block, filter_block}};
    struct node *map = create_helper(g, NODE_MAP, c->node);
    const struct position p = node_add_outers(g, map, &shape);
    expr point[MAX_AXES] = {0};
    place_axes(g, &c->filters, expr_add(g, expr_mul(g, p.at[0], filter_block), p.at[4]), point);
    place_axes(g, &c->channels, expr_add(g, expr_mul(g, p.at[1], channel_block), p.at[3]), point);
    struct square taps = {.count = WINOGRAD_TAPS};
    for (int i = 0; i < WINOGRAD_TAPS * WINOGRAD_TAPS; i++) {
        point[c->windows[0].tap->number] = expr_index(g, i / WINOGRAD_TAPS);
        point[c->windows[1].tap->number] = expr_index(g, i % WINOGRAD_TAPS);
        struct line *row = &taps.rows[i / WINOGRAD_TAPS];
        row->at[row->count++] = expr_at(g, c->node->accumulators.items[0].factor, point, NULL);
    }
    const struct square transformed = transform_square(g, side, transform_taps, &taps);
    shape.dims[2] = square_of_points(g, side);
    return store_points(g, map, &shape, p, 2, &transformed);
}

/* As [point][tile][channel]. */
static struct value *store_inputs(struct graph *g, const struct convolution *c, int side)
{
    struct node *map = create_helper(g, NODE_MAP, c->node);
    const struct shape grid = tile_grid(g, c, side);
    const struct position in_grid = node_add_outers(g, map, &grid);
    expr channel = node_add_outer(g, map, c->channel_count);
    const struct image_tile tile = tile_at(g, side, in_grid.at);
    struct square inputs = {.count = winograd_points(side)};
    for (int i = 0; i < inputs.count; i++) {
        inputs.rows[i].count = inputs.count;
        for (int j = 0; j < inputs.count; j++)
            inputs.rows[i].at[j] =
                tile_input(g, c, &tile, expr_index(g, i), expr_index(g, j), channel);
    }
    const struct square transformed = transform_square(g, side, transform_inputs, &inputs);
    const struct shape shape = {
        3, {square_of_points(g, side), shape_size(g, &grid), c->channel_count}};
    const struct position position = {{NULL, shape_flatten(g, &grid, in_grid.at), channel}};
    return store_points(g, map, &shape, position, 0, &transformed);
}

struct value *store_products(struct graph *g, const struct convolution *c, int side)
{
    struct value *filters = store_filters(g, c, side, c->channel_count, c->filter_count);
    struct value *inputs = store_inputs(g, c, side);
    struct node *product = create_helper(g, NODE_CONTRACT, c->node);
    const struct shape shape = {
        3, {square_of_points(g, side), count_tiles(g, c, side), c->filter_count}};
    const struct position p = node_add_outers(g, product, &shape);
    expr channel = node_add_inner(g, product, c->channel_count);
    expr zero = expr_index(g, 0);
    expr input = expr_load(g, inputs, (expr[]){p.at[0], p.at[1], channel});
    expr filter = expr_load(g, filters, (expr[]){zero, zero, p.at[0], channel, p.at[2]});
    return node_store(g, product, &shape, p.at, node_contract(g, product, input, filter));
}
