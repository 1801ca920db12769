/* A deep copy of a graph. Only what is still in use is copied, so after the passes a copy is much
 * smaller than its original. */
#include "ir/expr/pool.h"
#include "ir/expr_map.h"

struct copier {
    const struct graph *from;
    struct graph *to;
    struct expr_map position_of; /* from an original to 1 + the position of its copy */
    struct expr_list originals;
    struct expr_list exprs;
    struct value **values; /* by the original's id; NULL until it is copied */
    struct arena *scratch;
};

static expr copy_expr(struct copier *c, expr e);

static void copy_shape(struct copier *c, struct shape *shape)
{
    for (int d = 0; d < shape->rank; d++)
        shape->dims[d] = copy_expr(c, shape->dims[d]);
}

static struct value *copy_value(struct copier *c, const struct value *value)
{
    if (!value || c->values[value->id])
        return value ? c->values[value->id] : NULL;
    struct value *copy = arena_copy(c->to->arena, value, sizeof *value);
    c->values[value->id] = copy;
    copy->id = c->to->values.count;
    list_push(c->to->arena, &c->to->values, copy);
    copy->contents = NULL;
    copy->visit = 0;
    copy->whole = copy_value(c, value->whole);
    copy_shape(c, &copy->shape);
    return copy;
}

/* No rule of the simplifier applies, and the id stays, because ids decide the order of terms. */
static expr copy_expr(struct copier *c, expr e)
{
    if (!e)
        return NULL;
    const int known = expr_map_get(&c->position_of, e);
    if (known > 0 && known <= c->exprs.count)
        return c->exprs.items[known - 1];
    expr *args = arena_array(c->scratch, (size_t)e->count, sizeof(expr));
    for (int i = 0; i < e->count; i++)
        args[i] = copy_expr(c, e->args[i]);
    struct expr_node node = *e;
    node.args = args;
    node.extent = copy_expr(c, e->extent);
    node.source = copy_value(c, e->source);
    expr copy = pool_adopt(c->to, &node);
    list_push(c->scratch, &c->originals, e);
    list_push(c->scratch, &c->exprs, copy);
    expr_map_put(&c->position_of, e, c->exprs.count);
    return copy;
}

/* The simplifier goes on assuming what the requirements have taught it. */
static void copy_assumptions(struct copier *c)
{
    const struct expr_list *replaced = &c->from->pool->replaced;
    for (int i = 0; i < replaced->count; i++)
        list_push(c->to->arena, &c->to->pool->replaced, copy_expr(c, replaced->items[i]));
    for (int i = 0; i < c->originals.count; i++) {
        const struct pool_entry *original = pool_entry(c->originals.items[i]);
        struct pool_entry *copy = pool_entry(c->exprs.items[i]);
        copy->replacement = copy_expr(c, original->replacement);
        copy->quotient = copy_expr(c, original->quotient);
        copy->bounds_version = original->bounds_version;
    }
    c->to->pool->version = c->from->pool->version;
}

static void copy_requirements(struct copier *c, struct requirement_list *list)
{
    list_unshare(c->to->arena, list);
    for (int i = 0; i < list->count; i++)
        list->items[i].holds = copy_expr(c, list->items[i].holds);
}

static void copy_moves(struct copier *c, struct move_list *list)
{
    list_unshare(c->to->arena, list);
    for (int i = 0; i < list->count; i++) {
        list->items[i].from = copy_value(c, list->items[i].from);
        list->items[i].to = copy_value(c, list->items[i].to);
    }
}

static void copy_loop_nest(struct copier *c, const struct node *original, struct node *copy)
{
    for (int i = 0; i < copy->axis_count; i++)
        copy->axes[i] = copy_expr(c, copy->axes[i]);
    for (int i = 0; i < copy->accumulators.count; i++) {
        struct accumulator *a = &copy->accumulators.items[i];
        a->term = copy_expr(c, a->term);
        a->factor = copy_expr(c, a->factor);
    }
    for (int i = 0; i < copy->stores.count; i++) {
        struct store *store = &copy->stores.items[i];
        store->element = copy_expr(c, store->element);
        store->target = copy_value(c, store->target);
        if (store->target->producer == original)
            store->target->producer = copy;
        for (int d = 0; d < store->target->shape.rank; d++)
            store->position.at[d] = copy_expr(c, store->position.at[d]);
    }
}

static struct node *copy_node(struct copier *c, const struct node *original)
{
    struct node *copy = node_copy(c->to, original);
    copy_loop_nest(c, original, copy);
    copy->runs = copy_expr(c, copy->runs);
    copy->condition = copy_expr(c, copy->condition);
    copy->limit = copy_expr(c, copy->limit);
    copy->fetched = copy_value(c, copy->fetched);
    copy_moves(c, &copy->moves);
    copy_moves(c, &copy->stacks);
    copy_requirements(c, &copy->requirements);
    list_unshare(c->to->arena, &copy->definitions);
    for (int i = 0; i < copy->definitions.count; i++) {
        struct definition *definition = &copy->definitions.items[i];
        *definition =
            (struct definition){copy_expr(c, definition->symbol), copy_expr(c, definition->size)};
    }
    return copy;
}

static void copy_ports(struct copier *c, struct port *ports, int count)
{
    for (int i = 0; i < count; i++) {
        ports[i].value = copy_value(c, ports[i].value);
        copy_shape(c, &ports[i].shape);
    }
}

static void copy_interface(struct copier *c)
{
    struct graph *g = c->to;
    list_unshare(g->arena, &g->symbols);
    for (int i = 0; i < g->symbols.count; i++)
        g->symbols.items[i].size = copy_expr(c, g->symbols.items[i].size);
    for (int i = 0; i < KEY_WORDS; i++)
        g->key[i] = copy_expr(c, g->key[i]);
    copy_requirements(c, &g->requirements);
    list_unshare(g->arena, &g->faults);
    list_unshare(g->arena, &g->inputs);
    copy_ports(c, g->inputs.items, g->inputs.count);
    list_unshare(g->arena, &g->outputs);
    copy_ports(c, g->outputs.items, g->outputs.count);
    list_unshare(g->arena, &g->states);
    for (int i = 0; i < g->states.count; i++)
        copy_shape(c, &g->states.items[i].start);
}

static void copy_nodes(struct copier *c)
{
    struct graph *g = c->to;
    list_unshare(g->arena, &g->nodes);
    g->controls.items = arena_array(g->arena, (size_t)g->controls.count, sizeof(struct node *));
    g->controls.capacity = g->controls.count;
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i] = copy_node(c, g->nodes.items[i]);
        if (node_is_control(node))
            g->controls.items[node->moment - 1] = node;
    }
    for (int i = 0; i < g->values.count; i++) {
        struct value *value = g->values.items[i];
        if (value->producer && node_is_control(value->producer))
            value->producer = g->controls.items[value->producer->moment - 1];
    }
}

struct graph *graph_copy(struct arena *arena, const struct graph *from)
{
    struct arena scratch = {.heap = arena->heap};
    struct graph *g = arena_copy(arena, from, sizeof *from);
    g->arena = arena;
    struct copier c = {from, g, .position_of.arena = &scratch, .scratch = &scratch};
    c.values = arena_array(&scratch, (size_t)from->values.count, sizeof(struct value *));
    g->pool = arena_alloc(arena, sizeof *g->pool);
    g->pool->next_id = from->pool->next_id;
    g->memo = (struct names){0};
    g->values = (struct value_list){0};
    copy_interface(&c);
    copy_nodes(&c);
    copy_assumptions(&c);
    arena_free(&scratch);
    return g;
}
