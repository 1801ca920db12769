/* Sampling at coordinates from data takes far more work to find an element than to use it, and so
 * does a window's padding. Every channel repeats that work, unless vectors lie along the channels.
 * A model's inputs and outputs seldom have them last, so the node gets copies that do. */
#include "codegen/lower/passes.h"

#include "codegen/lower/axes.h"
#include "codegen/lower/windows.h"
#include "ir/address.h"
#include "ir/layout.h"

enum {
    FEWEST_CHANNELS = 8,
    CHANNEL_MULTIPLE = 4,
    FEWEST_SAMPLES = 4, /* for each result */
    FEWEST_TAPS = 26
};

/* The loads of the largest tensor that the node reads. */
struct image {
    struct value *value;
    expr load;     /* any of them */
    int64_t reads; /* for each result */
};

static int64_t typical_elements(struct graph *g, const struct value *value)
{
    return typical_size(g, shape_size(g, &value->shape));
}

static struct image find_image(struct graph *g, const struct node *node, struct expr_list parts)
{
    struct image image = {0};
    for (int i = 0; i < parts.count; i++) {
        struct value *source = parts.items[i]->source;
        if (source && !source->data &&
            (!image.value || typical_elements(g, source) > typical_elements(g, image.value)))
            image = (struct image){source, parts.items[i], 0};
        if (source && source == image.value)
            image.reads += typical_size(g, node_extent(g, node, node->inner));
    }
    return image;
}

/* Whether the axis is only ever a whole index of a load. */
static bool only_picks_elements(struct expr_list parts, expr axis)
{
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e != axis && e->type == TYPE_INDEX && (e->vars & axis->vars))
            return false;
        for (int a = 0; a < e->count && e->op != OP_LOAD; a++)
            if (e->args[a] == axis)
                return false;
    }
    return true;
}

/* The last dimension of the image whose index could be the lanes of a vector, or -1. */
static int find_channels(struct graph *g, const struct node *node, struct expr_list parts,
                         expr load)
{
    expr weights = node->kind == NODE_CONTRACT ? node->accumulators.items[0].factor : NULL;
    for (int d = load->count - 1; d >= 0; d--) {
        expr axis = load->args[d];
        if (axis->op == OP_VAR && !(axis->vars & node->inner) &&
            (!weights || (weights->vars & axis->vars)) &&
            typical_size(g, axis->extent) >= FEWEST_CHANNELS &&
            expr_divisible(g, axis->extent, CHANNEL_MULTIPLE) && only_picks_elements(parts, axis))
            return d;
    }
    return -1;
}

/* A GPU's neighbouring work-items read neighbouring pixels, so only a loop of samples gains there.
 */
static bool is_worthwhile(struct graph *g, const struct target *target, const struct node *node,
                          const struct image *image)
{
    if (load_address(g, image->load)->has & HAS_LOAD)
        return image->reads >= FEWEST_SAMPLES && (target->runs_items_serially || node->inner);
    return target->runs_items_serially && node->kind != NODE_MAP && image->reads >= FEWEST_TAPS &&
           find_windows(g, node).count > 0;
}

struct replacement {
    const struct value *original;
    struct value *copy;
    int dim;
};

static expr load_copy(struct graph *g, expr e, const expr *args, void *context)
{
    const struct replacement *r = context;
    return e->source == r->original ? load_with_dim_last(g, r->copy, args, r->dim) : NULL;
}

static void read_channels_last(struct graph *g, struct node *node, struct value *image, int dim)
{
    struct node *map = create_helper(g, NODE_MAP, node);
    struct shape shape = image->shape;
    struct position at = node_add_outers(g, map, &shape);
    expr element = expr_load(g, image, at.at);
    move_to_end(shape.dims, shape.rank, dim);
    move_to_end(at.at, shape.rank, dim);
    node_rewrite(g, node, load_copy,
                 &(struct replacement){image, node_store(g, map, &shape, at.at, element), dim});
}

void put_channels_last(struct graph *g, const struct target *target, struct node *node)
{
    if (node->kind > NODE_CONTRACT || node->stores.count != 1 || node_stores_inner(node) ||
        node->stores.items[0].target->is_assembled)
        return;
    const struct expr_list parts = node_parts(g, node);
    const struct image image = find_image(g, node, parts);
    if (!image.value || !dtype_is_float(image.value->type) ||
        !is_worthwhile(g, target, node, &image))
        return;
    const int dim = find_channels(g, node, parts, image.load);
    if (dim < 0)
        return;
    expr channel = image.load->args[dim];
    const int64_t results = typical_size(g, node_extent(g, node, ~node->inner));
    if (scattered_dimension(g, image.value, image.load->args, channel) >= 0 &&
        results >= typical_elements(g, image.value) / image.reads)
        read_channels_last(g, node, image.value, dim);
    const struct store *store = node->stores.items;
    const int stored = scattered_dimension(g, store->target, store->position.at, channel);
    if (stored < 0)
        return;
    struct node *moved = node_copy(g, node);
    list_push(g->arena, &g->nodes, moved);
    store_with_dim_last(g, moved, stored);
    node->stores.count = 0;
}
