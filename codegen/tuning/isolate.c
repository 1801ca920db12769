#include "codegen/tuning/isolate.h"

#include "ir/expr_map.h"
#include "ir/text.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct copier {
    struct isolated *to;
    const int64_t *typical_sizes;
    struct expr_map positions; /* from an original to 1 + the position of its copy */
    struct expr_list copies;
    LIST(const struct value *) originals; /* of `to->sources` */
};

static expr copy_expr(struct copier *c, expr e);

static struct value *copy_value(struct copier *c, const struct value *value)
{
    struct shape shape = {.rank = value->shape.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = copy_expr(c, value->shape.dims[i]);
    struct value *copy = graph_add_value(c->to->g, value->type, &shape);
    copy->data = value->data;
    return copy;
}

static struct value *copy_source(struct copier *c, const struct value *value)
{
    for (int i = 0; i < c->originals.count; i++) {
        if (c->originals.items[i] == value)
            return c->to->sources.items[i];
    }
    struct value *copy = copy_value(c, value);
    list_push(c->to->g->arena, &c->originals, value);
    list_push(c->to->g->arena, &c->to->sources, copy);
    return copy;
}

static expr rebuild(struct copier *c, expr e, const expr *args)
{
    struct graph *g = c->to->g;
    switch (e->op) {
    case OP_CONST:
        return expr_const(g, e->type, e->constant);
    case OP_VAR:
        return expr_var(g, e->number, copy_expr(c, e->extent));
    case OP_SYMBOL:
        return graph_add_symbol(g, arena_printf(g->arena, "s%d", g->symbols.count), e->min,
                                c->typical_sizes[e->number], e->max);
    case OP_ACC:
        return expr_acc(g, e->number, e->type);
    case OP_LOAD:
        return expr_load(g, copy_source(c, e->source), args);
    case OP_CHECKED:
        return expr_checked(g, args[0], args[1], 0);
    default:
        return expr_rebuild(g, e, args);
    }
}

static expr copy_expr(struct copier *c, expr e)
{
    struct arena *arena = c->to->g->arena;
    if (!expr_map_get(&c->positions, e)) {
        expr *args = arena_array(arena, (size_t)e->count, sizeof(expr));
        for (int i = 0; i < e->count; i++)
            args[i] = copy_expr(c, e->args[i]);
        expr copy = rebuild(c, e, args);
        list_push(arena, &c->copies, copy);
        expr_map_put(&c->positions, e, c->copies.count);
    }
    return c->copies.items[expr_map_get(&c->positions, e) - 1];
}

static void copy_store(struct copier *c, const struct store *store)
{
    struct store copy = {.element = copy_expr(c, store->element)};
    copy.target = copy_value(c, store->target);
    copy.target->producer = c->to->node;
    for (int i = 0; i < store->target->shape.rank; i++)
        copy.position.at[i] = copy_expr(c, store->position.at[i]);
    list_push(c->to->g->arena, &c->to->node->stores, copy);
}

struct isolated isolate_node(struct graph *from, const struct node *node, struct arena *arena)
{
    struct isolated to = {.g = graph_create(arena)};
    struct copier c = {&to, graph_typical_sizes(from), .positions = {.arena = arena}};
    graph_add_fault(to.g, "an index is out of range");
    to.node = node_create(to.g, node->kind);
    to.node->precision = node->precision;
    to.node->inner = node->inner;
    to.node->axis_count = node->axis_count;
    for (int i = 0; i < node->axis_count; i++)
        to.node->axes[i] = copy_expr(&c, node->axes[i]);
    for (int i = 0; i < node->accumulators.count; i++) {
        struct accumulator a = node->accumulators.items[i];
        a.term = copy_expr(&c, a.term);
        a.factor = a.factor ? copy_expr(&c, a.factor) : NULL;
        list_push(arena, &to.node->accumulators, a);
    }
    for (int i = 0; i < node->stores.count; i++)
        copy_store(&c, &node->stores.items[i]);
    return to;
}

uint64_t isolated_key(const struct isolated *alone)
{
    /* As inputs, constants are written without their elements. */
    struct graph view = *alone->g;
    list_push(view.arena, &view.nodes, alone->node);
    for (int i = 0; i < alone->sources.count; i++) {
        struct value *source = alone->sources.items[i];
        const struct port port = {source->data ? "weight" : "input", source, source->shape,
                                  source->type};
        list_push(view.arena, &view.inputs, port);
    }
    const char *text = graph_to_text(&view);
    return XXH3_64bits_withSeed(text, strlen(text), alone->node->precision);
}
