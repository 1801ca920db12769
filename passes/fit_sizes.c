/* Keeps typical sizes small enough for passes and cost models to multiply them in 64 bits. */
#include "passes/passes.h"

#include <math.h>

#define MOST_ELEMENTS 0x1p46
#define MOST_POINTS 0x1p50

/* A size of 0 counts as 1, since the others are multiplied without it too. */
static double typical_factor(struct graph *g, expr size)
{
    return fmax(fabs((double)typical_size(g, size)), 1);
}

static bool is_too_large(struct graph *g, const struct value *value)
{
    double elements = 1;
    for (int d = 0; d < value->shape.rank; d++)
        elements *= typical_factor(g, value->shape.dims[d]);
    return elements > MOST_ELEMENTS;
}

static bool has_too_much_work(struct graph *g, const struct node *node)
{
    double points = 1;
    for (int i = 0; i < node->axis_count; i++)
        points *= typical_factor(g, node->axes[i]->extent);
    for (int i = 0; i < node->stores.count; i++)
        if (is_too_large(g, node->stores.items[i].target))
            return true;
    return points > MOST_POINTS;
}

/* Names an input or a node that is too large, if there is one. */
static bool check_sizes(struct graph *g, struct error *err)
{
    for (int i = 0; i < g->inputs.count; i++)
        if (is_too_large(g, g->inputs.items[i].value))
            return error_set(err, "input '%s' is too large: it has over 2^46 elements",
                             g->inputs.items[i].name);
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        if (has_too_much_work(g, node))
            return error_set(err,
                             "node '%s' is too large: it makes over 2^46 elements, or takes over "
                             "2^50 steps; check its attributes and the inputs' shapes",
                             node->origins.count > 0 ? node->origins.items[0] : "");
    }
    return true;
}

/* False if none can be smaller. */
static bool halve_typical_sizes(struct graph *g)
{
    bool has_changed = false;
    for (int i = 0; i < g->symbols.count; i++) {
        struct symbol *symbol = &g->symbols.items[i];
        if (symbol->typical <= 1 || symbol->typical <= symbol->min)
            continue;
        symbol->typical = symbol->typical / 2 < symbol->min ? symbol->min : symbol->typical / 2;
        has_changed = true;
    }
    return has_changed;
}

bool fit_sizes(struct graph *g, struct error *err)
{
    while (!check_sizes(g, err))
        if (!halve_typical_sizes(g))
            return false;
    return true;
}
