/* Building, reading and changing nodes. */
#include "ir/expr/pool.h"

#include <string.h>

struct node *node_create(struct graph *g, enum node_kind kind)
{
    struct node *node = arena_alloc(g->arena, sizeof *node);
    node->kind = kind;
    if (g->origin)
        list_push(g->arena, &node->origins, g->origin);
    return node;
}

struct node *node_create_from(struct graph *g, enum node_kind kind, const struct node *from)
{
    struct node *node = node_create(g, kind);
    node_inherit_origins(g, node, from);
    return node;
}

expr node_add_outer(struct graph *g, struct node *node, expr extent)
{
    expr axis = expr_var(g, node->axis_count, pool_settle(extent));
    if (axis->op == OP_VAR) {
        ensure(g->arena, node->axis_count < MAX_AXES);
        node->axes[node->axis_count++] = axis;
    }
    return axis;
}

expr node_add_inner(struct graph *g, struct node *node, expr extent)
{
    expr axis = node_add_outer(g, node, extent);
    node->inner |= axis->vars;
    return axis;
}

expr node_add_axis(struct graph *g, struct node *node, expr extent, bool is_inner)
{
    return is_inner ? node_add_inner(g, node, extent) : node_add_outer(g, node, extent);
}

struct position node_add_outers(struct graph *g, struct node *node, const struct shape *shape)
{
    struct position position = {0};
    for (int i = 0; i < shape->rank; i++)
        position.at[i] = node_add_outer(g, node, shape->dims[i]);
    return position;
}

expr node_accumulate(struct graph *g, struct node *node, enum expr_op op, expr term)
{
    list_push(g->arena, &node->accumulators, ((struct accumulator){op, term, NULL}));
    return expr_acc(g, node->accumulators.count - 1, term->type);
}

expr node_contract(struct graph *g, struct node *node, expr term, expr factor)
{
    expr sum = node_accumulate(g, node, OP_ADD, term);
    node->accumulators.items[sum->number].factor = factor;
    return sum;
}

void node_add_store(struct graph *g, struct node *node, struct store store)
{
    store.target->producer = node;
    if (node->stores.count == 0)
        list_push(g->arena, &g->nodes, node);
    list_push(g->arena, &node->stores, store);
}

struct value *node_store(struct graph *g, struct node *node, const struct shape *shape,
                         const expr *index, expr element)
{
    struct store store = {.target = graph_add_value(g, element->type, shape), .element = element};
    for (int i = 0; i < shape->rank; i++)
        store.position.at[i] = index[i];
    node_add_store(g, node, store);
    return store.target;
}

void node_add_key(struct graph *g, struct node *node, expr key, bool descending)
{
    node_accumulate(g, node, descending ? OP_MAX : OP_MIN,
                    expr_cast(g, dtype_for_arithmetic(key->type), key));
}

struct value *node_store_order(struct graph *g, struct node *node, const struct shape *shape,
                               const expr *index)
{
    return node_store(g, node, shape, index, expr_acc(g, 0, TYPE_I32));
}

struct value *node_scatter(struct graph *g, struct node *node, struct value *base,
                           const expr *index, expr element, enum expr_op combine, expr condition)
{
    struct value *result = node_store(g, node, &base->shape, index, element);
    node->combine = combine;
    node->condition = condition ? condition : expr_bool(g, true);
    list_push(g->arena, &node->moves, ((struct move){base, result}));
    return result;
}

struct value *node_filter(struct graph *g, struct node *node, const struct shape *shape,
                          const expr *index, expr eligible, expr conflicts, expr limit)
{
    node->condition = eligible;
    node->limit = limit;
    return node_store(g, node, shape, index, node_accumulate(g, node, OP_MAX, conflicts));
}

union scalar accumulator_identity(const struct accumulator *accumulator)
{
    const enum dtype type = accumulator->term->type;
    if (accumulator->op == OP_MIN)
        return dtype_highest(type);
    if (accumulator->op == OP_MAX)
        return dtype_lowest(type);
    return scalar_cast(type, TYPE_INDEX, (union scalar){.i = accumulator->op == OP_MUL});
}

const struct store *store_of(const struct value *value)
{
    const struct store *store = value->producer->stores.items;
    while (store->target != value)
        store++;
    return store;
}

bool store_spans_inner(const struct node *node, const struct store *store)
{
    for (int i = 0; i < store->target->shape.rank; i++) {
        if (store->position.at[i]->vars & node->inner)
            return true;
    }
    return false;
}

bool node_stores_inner(const struct node *node)
{
    for (int i = 0; i < node->stores.count; i++) {
        if (store_spans_inner(node, &node->stores.items[i]))
            return true;
    }
    return false;
}

uint64_t stored_inner_axes(const struct node *node)
{
    const uint64_t first = node->inner & ~(node->inner - 1);
    return node->kind == NODE_FILTER ? first : node->inner;
}

expr node_extent(struct graph *g, const struct node *node, uint64_t axes)
{
    expr extent = expr_index(g, 1);
    for (int i = 0; i < node->axis_count; i++) {
        if (axes & var_bit(i))
            extent = expr_mul(g, extent, node->axes[i]->extent);
    }
    return extent;
}

/* Gives `change` every expression over the node's axes. */
static void visit_roots(const struct node *node, void (*change)(expr *root, void *context),
                        void *context)
{
    for (int i = 0; i < node->accumulators.count; i++) {
        struct accumulator *accumulator = &node->accumulators.items[i];
        change(&accumulator->term, context);
        if (accumulator->factor)
            change(&accumulator->factor, context);
    }
    for (int i = 0; i < node->stores.count; i++) {
        struct store *store = &node->stores.items[i];
        change(&store->element, context);
        for (int d = 0; d < store->target->shape.rank; d++)
            change(&store->position.at[d], context);
    }
    if (node->condition)
        change((expr *)&node->condition, context);
    if (node->limit)
        change((expr *)&node->limit, context);
}

static void collect_root(expr *root, void *context)
{
    struct graph *g = context;
    collect_parts(g->arena, &g->pool->brief_parts, *root, g->pool->visits);
}

struct expr_list node_parts_briefly(struct graph *g, const struct node *node)
{
    g->pool->brief_parts.count = 0;
    g->pool->visits++;
    visit_roots(node, collect_root, g);
    return g->pool->brief_parts;
}

struct expr_list node_parts(struct graph *g, const struct node *node)
{
    struct expr_list parts = node_parts_briefly(g, node);
    list_unshare(g->arena, &parts);
    return parts;
}

static void add_source(struct graph *g, struct value_list *sources, struct value *value,
                       uint64_t visit)
{
    if (!value || value->visit == visit)
        return;
    value->visit = visit;
    list_push(g->arena, sources, value);
}

struct value_list node_sources(struct graph *g, const struct node *node)
{
    struct value_list sources = {0};
    const struct expr_list parts = node_parts_briefly(g, node);
    const uint64_t visit = ++g->pool->visits;
    for (int i = 0; i < parts.count; i++)
        add_source(g, &sources, parts.items[i]->source, visit);
    for (int i = 0; i < node->moves.count; i++)
        add_source(g, &sources, node->moves.items[i].from, visit);
    for (int i = 0; i < node->stacks.count; i++)
        add_source(g, &sources, node->stacks.items[i].from, visit);
    add_source(g, &sources, node->fetched, visit);
    return sources;
}

bool node_reads(struct graph *g, const struct node *node, const struct value *value)
{
    const struct value_list sources = node_sources(g, node);
    for (int i = 0; i < sources.count; i++) {
        if (sources.items[i] == value)
            return true;
    }
    return false;
}

struct node *node_copy(struct graph *g, const struct node *node)
{
    struct node *copy = arena_copy(g->arena, node, sizeof *node);
    list_unshare(g->arena, &copy->moves);
    list_unshare(g->arena, &copy->accumulators);
    list_unshare(g->arena, &copy->stores);
    list_unshare(g->arena, &copy->origins);
    return copy;
}

struct rewriting {
    struct graph *g;
    expr_rule rule;
    void *context;
};

static void rewrite_root(expr *root, void *context)
{
    const struct rewriting *r = context;
    *root = expr_rewrite(r->g, *root, r->rule, r->context);
}

void node_rewrite(struct graph *g, struct node *node, expr_rule rule, void *context)
{
    visit_roots(node, rewrite_root, &(struct rewriting){g, rule, context});
}

static expr replace_axis(struct graph *g, expr e, const expr *args, void *replacements)
{
    (void)g;
    (void)args;
    return e->op == OP_VAR ? ((const expr *)replacements)[e->number] : NULL;
}

void node_change_axes(struct graph *g, struct node *node, const struct node *frame,
                      const expr *replacements)
{
    node_rewrite(g, node, replace_axis, (void *)replacements);
    node->axis_count = frame->axis_count;
    node->inner = frame->inner;
    memcpy(node->axes, frame->axes, sizeof node->axes);
}

void node_restrict(struct graph *g, struct node *node, expr condition)
{
    if (condition && !expr_is(condition, 1))
        node->runs = node->runs ? expr_and(g, node->runs, condition) : condition;
}

void node_inherit_origins(struct graph *g, struct node *node, const struct node *from)
{
    enum {
        MOST_WORTH_LISTING = 64
    };
    for (int i = 0; i < from->origins.count && node->origins.count < MOST_WORTH_LISTING; i++) {
        bool is_listed = false;
        for (int j = 0; j < node->origins.count; j++)
            is_listed |= node->origins.items[j] == from->origins.items[i];
        if (!is_listed)
            list_push(g->arena, &node->origins, from->origins.items[i]);
    }
}
