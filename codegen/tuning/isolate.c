#include "codegen/tuning/isolate.h"

#include "ir/expr_map.h"
#include "ir/text.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct copier {
    struct isolated *to;
    const int64_t *typical_sizes;
    bool is_for_key;
    struct expr_map positions; /* from an original to 1 + the position of its copy */
    struct expr_list copies;
    LIST(const struct value *) original_values;
    struct value_list copied_values;
};

static expr copy_expr(struct copier *c, expr e);

static struct value *copy_value(struct copier *c, const struct value *value)
{
    struct shape shape = {.rank = value->shape.rank};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = copy_expr(c, value->shape.dims[i]);
    struct value *copy = graph_add_value(c->to->g, value->type, &shape);
    copy->data = value->data;
    list_push(c->to->g->arena, &c->original_values, value);
    list_push(c->to->g->arena, &c->copied_values, copy);
    return copy;
}

static struct value *copy_source(struct copier *c, const struct value *value)
{
    for (int i = 0; i < c->original_values.count; i++) {
        if (c->original_values.items[i] == value)
            return c->copied_values.items[i];
    }
    struct value *copy = copy_value(c, value);
    list_push(c->to->g->arena, &c->to->sources, copy);
    return copy;
}

/* The length of an input will stand for it, even if it is late and may be negative. */
static expr copy_symbol(struct copier *c, expr symbol)
{
    struct graph *g = c->to->g;
    int64_t range[] = {symbol->min, c->typical_sizes[symbol->number], symbol->max};
    for (int i = 0; i < COUNT_OF(range); i++)
        range[i] = range[i] > 0 ? range[i] : 0;
    return graph_add_symbol(g, arena_printf(g->arena, "s%d", g->symbols.count), range[0], range[1],
                            range[2]);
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
        return copy_symbol(c, e);
    case OP_ACC:
        return expr_acc(g, e->number, e->type);
    case OP_LOAD:
        return expr_load(g, copy_source(c, e->source), args);
    case OP_CHECKED:
        return expr_checked(g, args[0], args[1], 0);
    case OP_EXACT_DIV:
        return expr_binary(g, c->is_for_key ? OP_DIV : e->op, args[0], args[1]);
    case OP_EXACT_SQRT:
        return expr_unary(g, c->is_for_key ? OP_SQRT : e->op, args[0]);
    default:
        return expr_rebuild(g, e, args);
    }
}

static expr copy_expr(struct copier *c, expr e)
{
    struct arena *arena = c->to->g->arena;
    const int known = expr_map_get(&c->positions, e);
    if (known > 0 && known <= c->copies.count)
        return c->copies.items[known - 1];
    expr *args = arena_array(arena, (size_t)e->count, sizeof(expr));
    for (int i = 0; i < e->count; i++)
        args[i] = copy_expr(c, e->args[i]);
    expr copy = rebuild(c, e, args);
    list_push(arena, &c->copies, copy);
    expr_map_put(&c->positions, e, c->copies.count);
    return copy;
}

static void copy_store(struct copier *c, struct node *node, const struct store *store)
{
    struct store copy = {.element = copy_expr(c, store->element)};
    copy.target = copy_value(c, store->target);
    copy.target->producer = node;
    for (int i = 0; i < store->target->shape.rank; i++)
        copy.position.at[i] = copy_expr(c, store->position.at[i]);
    list_push(c->to->g->arena, &node->stores, copy);
}

static struct node *copy_node(struct copier *c, const struct node *node)
{
    struct node *copy = node_create(c->to->g, node->kind);
    copy->precision = node->precision;
    copy->inner = node->inner;
    copy->axis_count = node->axis_count;
    for (int i = 0; i < node->axis_count; i++)
        copy->axes[i] = copy_expr(c, node->axes[i]);
    for (int i = 0; i < node->accumulators.count; i++) {
        struct accumulator a = node->accumulators.items[i];
        a.term = copy_expr(c, a.term);
        a.factor = a.factor ? copy_expr(c, a.factor) : NULL;
        list_push(c->to->g->arena, &copy->accumulators, a);
    }
    for (int i = 0; i < node->stores.count; i++)
        copy_store(c, copy, &node->stores.items[i]);
    return copy;
}

struct isolated isolate(struct graph *from, const struct workload *workload, bool is_for_key,
                        struct arena *arena)
{
    struct isolated to = {.g = graph_create(arena), .workload.count = workload->count};
    struct copier c = {&to, graph_typical_sizes(from), is_for_key, .positions = {.arena = arena}};
    graph_add_fault(to.g, "an index is out of range");
    for (int i = 0; i < workload->count; i++)
        to.workload.nodes[i] = copy_node(&c, workload->nodes[i]);
    return to;
}

uint64_t isolated_key(const struct isolated *alone)
{
    /* As inputs, constants are written without their elements. */
    struct graph view = *alone->g;
    for (int i = 0; i < alone->workload.count; i++)
        list_push(view.arena, &view.nodes, alone->workload.nodes[i]);
    for (int i = 0; i < alone->sources.count; i++) {
        struct value *source = alone->sources.items[i];
        const struct port port = {source->data ? "weight" : "input", source, source->shape,
                                  source->type, NULL};
        list_push(view.arena, &view.inputs, port);
    }
    const char *text = graph_to_text(&view);
    return XXH3_64bits(text, strlen(text));
}
