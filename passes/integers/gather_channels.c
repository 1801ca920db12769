/* An integer instruction takes four neighbouring bytes of an operand. A convolution whose input has
 * its channels apart, or not in whole fours, as a picture has, gets a copy that suits it. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/centred.h"
#include "passes/usage.h"

enum {
    QUAD = 4
};

/* The dimension whose index is a summed axis that no guard involves, plus its group's start. */
static int find_channels(struct graph *g, const struct node *node, const struct centred *input,
                         expr *channel)
{
    for (int d = 0; d < input->byte->count; d++) {
        expr index = input->byte->args[d];
        const uint64_t summed = index->vars & node->inner;
        const uint64_t outer = index->vars & ~node->inner;
        if (__builtin_popcountll(summed) != 1 || (index->vars & input->guard->vars) ||
            (outer & ~node->accumulators.items[0].factor->vars))
            continue;
        *channel = node->axes[__builtin_ctzll(summed)];
        if (address_stride(g, index, *channel) == expr_index(g, 1))
            return d;
    }
    return -1;
}

/* Returns the copy, whose last dimension has `count` channels. Any further ones hold anything. */
static struct value *copy_channels_last(struct graph *g, const struct node *reader,
                                        struct value *source, int dim, expr count,
                                        bool absorbs_producer)
{
    struct shape shape = source->shape;
    for (int d = dim; d + 1 < shape.rank; d++)
        shape.dims[d] = shape.dims[d + 1];
    shape.dims[shape.rank - 1] = count;
    struct node *map = node_create_from(g, NODE_MAP, reader);
    const struct position p = node_add_outers(g, map, &shape);
    struct position from;
    for (int d = 0; d < shape.rank; d++)
        from.at[d] = p.at[d == dim ? shape.rank - 1 : d - (d > dim)];
    from.at[dim] = expr_min(g, from.at[dim], expr_offset(g, source->shape.dims[dim], -1));
    expr element = absorbs_producer ? map_element(g, source->producer, from.at) : NULL;
    if (element)
        node_inherit_origins(g, map, source->producer);
    return node_store(g, map, &shape, p.at, element ? element : expr_load(g, source, from.at));
}

/* Returns the longer axis. The weights that are added are 0. */
static expr lengthen_axis(struct graph *g, struct node *node, expr axis, expr extent,
                          struct centred *weights)
{
    expr longer = expr_var(g, axis->number, extent);
    node->axes[axis->number] = longer;
    weights->byte = expr_replace(g, weights->byte, axis, longer);
    weights->guard = expr_less(g, longer, axis->extent);
    return longer;
}

static void gather_input(struct graph *g, struct node *node, struct centred c[2], bool is_own)
{
    expr load = c[0].byte;
    expr channel = NULL;
    const int dim = find_channels(g, node, &c[0], &channel);
    if (dim < 0 || !expr_is_const(channel->extent))
        return;
    expr index = load->args[dim];
    expr count = load->source->shape.dims[dim];
    const bool is_whole = expr_divisible(g, channel->extent, QUAD);
    if (is_whole && address_stride(g, load_address(g, load), channel) == expr_index(g, 1))
        return;
    if (!is_whole) {
        if (index != channel || count != channel->extent || !expr_is(c[1].guard, 1))
            return;
        count = expr_scale(g, expr_ceil_div(g, count, expr_index(g, QUAD)), QUAD);
        index = lengthen_axis(g, node, channel, count, &c[1]);
    }
    struct value *copy = copy_channels_last(g, node, load->source, dim, count,
                                            is_own && is_simple_map(load->source->producer));
    struct position at;
    for (int d = 0; d < load->count; d++)
        at.at[d] = d + 1 == load->count ? index : load->args[d + (d >= dim)];
    c[0].byte = expr_load(g, copy, at.at);
    node->accumulators.items[0].term = centred_element(g, &c[0]);
    node->accumulators.items[0].factor = centred_element(g, &c[1]);
}

/* Whether a window slides over the load, and no axis indexes two of its dimensions. */
static bool is_convolution(const struct node *node, expr load)
{
    const uint64_t pixels = ~node->inner & ~node->accumulators.items[0].factor->vars;
    uint64_t seen = 0;
    bool slides = false;
    for (int d = 0; d < load->count; d++) {
        const uint64_t axes = load->args[d]->vars;
        if (seen & axes)
            return false;
        seen |= axes;
        slides |= (axes & pixels) && (axes & node->inner);
    }
    return slides && !(load->has & HAS_CHECK);
}

bool gather_channels(struct graph *g, struct error *err)
{
    (void)err;
    const struct usage *usage = count_readers(g);
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        struct node *node = nodes.items[i];
        struct centred c[2];
        if (has_centred_operands(g, node, c) && c[0].byte->op == OP_LOAD &&
            is_convolution(node, c[0].byte))
            gather_input(g, node, c, usage[c[0].byte->source->id].readers == 1);
        list_push(g->arena, &g->nodes, node);
    }
    return true;
}
