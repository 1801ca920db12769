/* Kernels are fastest when a vector's elements are adjacent in memory. A contraction with weights
 * is vectorised along the weights' own axis, so a convolution's result gets its channels last.
 * Every other node follows the load that it performs most often. Inputs and outputs keep their
 * layout. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/layout.h"
#include "passes/usage.h"

struct layouts {
    struct graph *g;
    bool *is_pinned;      /* by value id, as are the others */
    struct value **moved; /* its replacement, with one dimension moved to the end */
    int *moved_dim;
};

static expr load_moved(struct graph *g, expr e, const expr *args, void *context)
{
    const struct layouts *l = context;
    if (e->op != OP_LOAD || !l->moved[e->source->id])
        return NULL;
    return load_with_dim_last(g, l->moved[e->source->id], args, l->moved_dim[e->source->id]);
}

static expr last_axis_in(const struct node *node, uint64_t axes)
{
    return axes ? node->axes[63 - __builtin_clzll(axes)] : NULL;
}

static expr axis_of_weights(struct graph *g, const struct node *node)
{
    const struct accumulator *sum = &node->accumulators.items[0];
    const bool term_is_weights =
        reads_only_constants(g, sum->term) && !reads_only_constants(g, sum->factor);
    expr weights = term_is_weights ? sum->term : sum->factor;
    expr data = term_is_weights ? sum->factor : sum->term;
    /* Without weights, only a convolution (which sums over several axes) gains by it. */
    if (!reads_only_constants(g, weights) && __builtin_popcountll(node->inner) < 2)
        return NULL;
    expr own = last_axis_in(node, weights->vars & ~data->vars & ~node->inner);
    return own ? own : last_axis_in(node, weights->vars & ~node->inner);
}

static expr axis_of_main_load(struct graph *g, const struct node *node)
{
    const struct expr_list parts = node_parts(g, node);
    expr best = NULL;
    /* A load that is broadcast says nothing about the axes that it lacks. */
    int64_t best_size = typical_size(g, node_extent(g, node, ~node->inner)) / 2;
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op != OP_LOAD)
            continue;
        const int64_t size = typical_size(g, node_extent(g, node, e->vars));
        for (int a = 0; a < node->axis_count && size > best_size; a++) {
            if (address_stride(g, load_address(g, e), node->axes[a]) == expr_index(g, 1)) {
                best = node->axes[a];
                best_size = size;
            }
        }
    }
    return best;
}

static void store_with_axis_last(struct layouts *l, struct store *store, expr axis)
{
    struct value *old = store->target;
    struct shape shape = old->shape;
    int dim = shape.rank - 1;
    while (dim >= 0 && !(store->position.at[dim]->vars & axis->vars))
        dim--;
    if (l->is_pinned[old->id] || dim < 0 || dim == shape.rank - 1)
        return;
    move_to_end(shape.dims, shape.rank, dim);
    move_to_end(store->position.at, shape.rank, dim);
    store->target = graph_add_value(l->g, old->type, &shape);
    store->target->name = old->name;
    store->target->may_be_half = old->may_be_half;
    store->target->producer = old->producer;
    old->producer = NULL;
    l->moved[old->id] = store->target;
    l->moved_dim[old->id] = dim;
}

bool choose_layouts(struct graph *g, struct error *err)
{
    (void)err;
    const size_t count = (size_t)g->values.count;
    struct layouts l = {g, find_pinned(g), arena_array(g->arena, count, sizeof(struct value *)),
                        arena_array(g->arena, count, sizeof(int))};
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        node_rewrite(g, node, load_moved, &l);
        expr axis =
            node->kind == NODE_CONTRACT ? axis_of_weights(g, node) : axis_of_main_load(g, node);
        for (int j = 0; j < node->stores.count && axis; j++)
            store_with_axis_last(&l, &node->stores.items[j], axis);
    }
    return true;
}
