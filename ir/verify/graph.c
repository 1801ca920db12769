#include "ir/verify.h"

#include "ir/text.h"
#include "ir/verify/verifier.h"

static bool verify_symbols(struct verifier *v)
{
    const struct graph *g = v->g;
    for (int i = 0; i < g->symbols.count; i++) {
        const struct symbol *symbol = &g->symbols.items[i];
        if ((symbol->min < 0 && symbol->size->moment == 0) || symbol->min > symbol->typical ||
            symbol->typical > symbol->max)
            return error_set(v->err, "symbol '%s' needs 0 <= min <= typical <= max", symbol->name);
    }
    return verify_requirements(v, &g->requirements);
}

static bool verify_port(struct verifier *v, const struct port *port)
{
    if (!port->name)
        return error_set(v->err, "it has no name");
    if (!verify_value(v, port->value) || !verify_shape(v, &port->shape))
        return false;
    const struct shape *actual = &port->value->shape;
    if (port->type != port->value->type) {
        if (port->value->type != TYPE_U8 || actual->rank != 1)
            return error_set(v->err, "it is packed, but its value is not a list of bytes");
        return true;
    }
    bool agrees = port->shape.rank == actual->rank;
    for (int d = 0; agrees && d < actual->rank; d++)
        if (expr_is_const(actual->dims[d]) && expr_is_const(port->shape.dims[d]))
            agrees = actual->dims[d] == port->shape.dims[d];
    if (!agrees)
        return error_set(v->err, "it is declared as %s, but its value is %s",
                         shape_to_text(v->g, &port->shape), shape_to_text(v->g, actual));
    return true;
}

static bool verify_all(struct verifier *v)
{
    const struct graph *g = v->g;
    if (!verify_symbols(v))
        return false;
    for (int i = 0; i < g->inputs.count; i++)
        if (!verify_port(v, &g->inputs.items[i]) ||
            !verify_new_value(v, g->inputs.items[i].value, NULL))
            return error_wrap(v->err, "input %d", i);
    for (int i = 0; i < g->nodes.count; i++) {
        v->node = g->nodes.items[i];
        if (verify_node(v))
            continue;
        if (v->node->origins.count > 0)
            return error_wrap(v->err, "node %d, from %s", i, v->node->origins.items[0]);
        return error_wrap(v->err, "node %d", i);
    }
    if (v->region->outer || v->last_loop)
        return error_set(v->err, "a region is never closed");
    for (int i = 0; i < g->outputs.count; i++)
        if (!verify_port(v, &g->outputs.items[i]) || !verify_source(v, g->outputs.items[i].value))
            return error_wrap(v->err, "output %d", i);
    return true;
}

bool graph_verify(struct graph *g, struct error *err)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct verifier v = {.g = g, .err = err, .scratch = &scratch};
    v.region = region_of_graph(&scratch);
    v.value_homes =
        (const struct region **)arena_array(&scratch, (size_t)g->values.count, sizeof(void *));
    v.symbol_homes =
        (const struct region **)arena_array(&scratch, (size_t)g->symbols.count, sizeof(void *));
    v.accumulators_needed.arena = &scratch;
    const bool ok = verify_all(&v);
    arena_free(&scratch);
    return ok;
}

bool finish_pass(struct graph *g, const char *pass, const struct pass_observer *observer,
                 struct error *err)
{
    if (!graph_verify(g, err))
        return error_wrap(err, "internal error in pass %s; please report it", pass);
    return !observer || observer->after_pass(observer->context, g, pass, err);
}
