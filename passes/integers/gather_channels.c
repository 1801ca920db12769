/* An integer instruction takes four neighbouring bytes of an operand. A convolution whose input has
 * its channels apart, or not in whole fours, as a picture has, gets a copy that suits it. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/centred.h"
#include "ir/layout.h"
#include "passes/usage.h"

#include <string.h>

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

/* Returns the same load from a copy, whose last dimension has `count` channels. Any further ones
 * hold anything. If the source `is_own`, and a map makes it, the copy takes that map's place. */
static expr load_channels_last(struct graph *g, const struct node *reader, expr load, int dim,
                               expr count, bool is_own)
{
    struct value *source = load->source;
    struct shape shape = source->shape;
    struct position at;
    memcpy(at.at, load->args, (size_t)shape.rank * sizeof(expr));
    shape.dims[dim] = count;
    move_to_end(shape.dims, shape.rank, dim);
    move_to_end(at.at, shape.rank, dim);
    const bool absorbs = is_own && is_simple_map(source->producer);
    struct node *map = node_create_from(g, NODE_MAP, absorbs ? source->producer : reader);
    const struct position p = node_add_outers(g, map, &shape);
    struct position from = {0};
    for (int d = 0; d < shape.rank; d++)
        from.at[d] = p.at[d == dim ? shape.rank - 1 : d - (d > dim)];
    from.at[dim] = expr_min(g, from.at[dim], expr_offset(g, source->shape.dims[dim], -1));
    expr element = absorbs ? map_element(g, source->producer, from.at) : NULL;
    element = element ? element : expr_load(g, source, from.at);
    return expr_load(g, node_store(g, map, &shape, p.at, element), at.at);
}

static void gather_input(struct graph *g, struct node *node, struct centred c[2], bool is_own)
{
    expr load = c[0].byte;
    expr channel = NULL;
    const int dim = find_channels(g, node, &c[0], &channel);
    if (dim < 0 || !expr_is_const(channel->extent))
        return;
    expr count = load->source->shape.dims[dim];
    const bool is_whole = expr_divisible(g, channel->extent, QUAD);
    if (is_whole ? address_stride(g, load_address(g, load), channel) == expr_index(g, 1)
                 : count != channel->extent || !expr_is(c[1].guard, 1))
        return;
    if (!is_whole)
        count = expr_scale(g, expr_ceil_div(g, count, expr_index(g, QUAD)), QUAD);
    c[0].byte = load_channels_last(g, node, load, dim, count, is_own);
    if (!is_whole) {
        /* The weights that are added are 0. */
        expr longer = node->axes[channel->number] = expr_var(g, channel->number, count);
        for (int i = 0; i < 2; i++)
            c[i].byte = expr_replace(g, c[i].byte, channel, longer);
        c[1].guard = expr_less(g, longer, channel->extent);
    }
    node->accumulators.items[0].term = centred_element(g, &c[0]);
    node->accumulators.items[0].factor = centred_element(g, &c[1]);
}

/* The axis of a depthwise convolution's channels, or NULL. */
static expr find_depthwise_channel(const struct node *node, const struct centred c[2])
{
    const uint64_t own = c[1].byte->vars & ~node->inner;
    const bool is_depthwise = __builtin_popcountll(own) == 1 && (own & c[0].byte->vars);
    return is_depthwise ? node->axes[__builtin_ctzll(own)] : NULL;
}

/* Appends the node. Its vectors lie along the channels, so both its input and its result need them
 * last. */
static void gather_depthwise(struct graph *g, struct node *node, struct centred *input,
                             expr channel, bool is_own)
{
    expr load = input->byte;
    int dim = scattered_dimension(g, load->source, load->args, channel);
    if (dim >= 0) {
        input->byte = load_channels_last(g, node, load, dim, load->source->shape.dims[dim], is_own);
        node->accumulators.items[0].term = centred_element(g, input);
    }
    list_push(g->arena, &g->nodes, node);
    const struct store *store = node->stores.items;
    dim = scattered_dimension(g, store->target, store->position.at, channel);
    if (dim >= 0 && node->stores.count == 1)
        store_with_dim_last(g, node, dim);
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
        const bool applies = has_centred_operands(g, node, c) && c[0].byte->op == OP_LOAD &&
                             is_convolution(node, c[0].byte);
        const bool is_own = applies && usage[c[0].byte->source->id].readers == 1;
        expr channel = applies ? find_depthwise_channel(node, c) : NULL;
        if (channel) {
            gather_depthwise(g, node, &c[0], channel, is_own);
            continue;
        }
        if (applies)
            gather_input(g, node, c, is_own);
        list_push(g->arena, &g->nodes, node);
    }
    return true;
}
