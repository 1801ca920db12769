/* A language model often looks its embeddings up in the weights of its last product. If those are
 * packed, the lookup reads the packed copy too, so that the device need not keep the original. */
#include "codegen/lower/passes.h"

#include "ir/address.h"

const struct value *copied_weight(const struct node *node)
{
    expr element = is_simple_map(node) && !node->runs ? node->stores.items[0].element : NULL;
    return element && element->op == OP_LOAD && element->source->data ? element->source : NULL;
}

/* Packing fills its last panel with repeats of the last column, which no lookup needs. */
static expr unclamp(struct graph *g, expr e, const expr *args, void *context)
{
    (void)g, (void)context;
    if (e->op != OP_MIN || e->type != TYPE_INDEX)
        return NULL;
    return expr_is_const(args[0]) ? args[1] : expr_is_const(args[1]) ? args[0] : NULL;
}

/* Sets the copy's axes to the point that would copy the weight's element at that address. */
static bool find_point(struct graph *g, const struct node *copy, expr wanted, expr *point)
{
    expr address = expr_rewrite(g, load_address(g, copy->stores.items[0].element), unclamp, NULL);
    return solve_address(g, copy, address, node_extent(g, copy, UINT64_MAX), wanted, point);
}

/* A product may take only a slice of the weight, and then its copy lacks the rest. */
static bool copies_all(struct graph *g, const struct node *copy)
{
    expr load = copy->stores.items[0].element;
    expr size = shape_size(g, &load->source->shape);
    expr any = expr_var(g, 0, size);
    expr point[MAX_AXES] = {0};
    return node_extent(g, copy, UINT64_MAX)->min >= size->max && find_point(g, copy, any, point) &&
           expr_substitute(g, load_address(g, load), point, MAX_AXES) == any;
}

static expr load_from_copy(struct graph *g, expr e, const expr *args, void *context)
{
    const struct node *copy = context;
    const struct store *store = copy->stores.items;
    if (e->op != OP_LOAD || e->source != store->element->source)
        return NULL;
    expr wanted = shape_flatten(g, &e->source->shape, args);
    expr point[MAX_AXES] = {0};
    if (!(wanted->has & HAS_LOAD) || !copies_all(g, copy) || !find_point(g, copy, wanted, point))
        return NULL;
    return expr_substitute(g, expr_load(g, store->target, store->position.at), point, MAX_AXES);
}

bool look_up_in_copy(struct graph *g, struct node *reader, const struct node *copy)
{
    node_rewrite(g, reader, load_from_copy, (void *)copy);
    return node_reads(g, reader, copy->stores.items[0].target);
}
