/* Marks what the outputs and the requirements need, and sweeps away the rest. Marking follows
 * uses rather than the order of the nodes, because in a loop they also point forwards. */
#include "passes/passes.h"

#include "ir/expr_map.h"

/* A read, an if or a loop, whose control nodes live or die together. */
struct construct {
    const struct node *nodes[3];
    struct construct *outer;
    bool is_live;
};

struct marker {
    struct graph *g;
    struct arena *scratch;
    struct construct **constructs; /* by moment */
    bool *is_live;                 /* by value id */
    struct expr_map live_parts;
    struct value_list to_follow;
};

static void mark_expr(struct marker *m, expr e);

static void mark_value(struct marker *m, struct value *value)
{
    if (!m->is_live[value->id])
        list_push(m->scratch, &m->to_follow, value);
    m->is_live[value->id] = true;
}

static void mark_construct(struct marker *m, struct construct *construct)
{
    for (; construct && !construct->is_live; construct = construct->outer) {
        const struct node *first = construct->nodes[0];
        construct->is_live = true;
        mark_expr(m, first->condition);
        if (first->kind == NODE_IF)
            mark_expr(m, construct->nodes[1]->condition);
        if (first->kind == NODE_LOOP)
            mark_expr(m, first->definitions.items[0].symbol);
        if (first->kind == NODE_READ)
            mark_value(m, first->fetched);
    }
}

static void mark_late_symbol(struct marker *m, expr symbol)
{
    struct construct *construct = m->constructs[symbol->moment];
    mark_construct(m, construct);
    for (int n = 0; n < COUNT_OF(construct->nodes) && construct->nodes[n]; n++) {
        const struct node *node = construct->nodes[n];
        for (int i = 0; i < node->definitions.count; i++) {
            if (node->definitions.items[i].symbol == symbol)
                mark_expr(m, node->definitions.items[i].size);
        }
    }
}

static void mark_expr(struct marker *m, expr e)
{
    if (!e || (e->moment == 0 && !(e->has & HAS_LOAD)) || expr_map_get(&m->live_parts, e))
        return;
    expr_map_put(&m->live_parts, e, 1);
    if (e->op == OP_SYMBOL)
        mark_late_symbol(m, e);
    if (e->op == OP_LOAD)
        mark_value(m, e->source);
    for (int i = 0; i < e->count; i++)
        mark_expr(m, e->args[i]);
}

static void mark_moves_to(struct marker *m, const struct move_list *moves, const struct value *to)
{
    for (int i = 0; i < moves->count; i++) {
        if (moves->items[i].to == to)
            mark_value(m, moves->items[i].from);
    }
}

static void follow_control(struct marker *m, const struct value *value)
{
    struct construct *construct = m->constructs[value->producer->moment];
    mark_construct(m, construct);
    for (int n = 0; n < COUNT_OF(construct->nodes); n++) {
        mark_moves_to(m, &construct->nodes[n]->moves, value);
        mark_moves_to(m, &construct->nodes[n]->stacks, value);
    }
}

static void follow_kernel(struct marker *m, const struct value *value)
{
    const struct node *node = value->producer;
    for (int i = 0; i < node->axis_count; i++)
        mark_expr(m, node->axes[i]->extent);
    for (int i = 0; i < node->accumulators.count; i++) {
        mark_expr(m, node->accumulators.items[i].term);
        mark_expr(m, node->accumulators.items[i].factor);
    }
    mark_expr(m, node->condition);
    mark_expr(m, node->limit);
    mark_moves_to(m, &node->moves, value);
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        if (store->target != value)
            continue;
        mark_expr(m, store->element);
        for (int d = 0; d < value->shape.rank; d++)
            mark_expr(m, store->position.at[d]);
    }
}

static void mark_shape(struct marker *m, const struct shape *shape)
{
    for (int d = 0; d < shape->rank; d++)
        mark_expr(m, shape->dims[d]);
}

static void find_constructs(struct marker *m)
{
    struct construct *open = NULL;
    for (int i = 0; i < m->g->nodes.count; i++) {
        const struct node *node = m->g->nodes.items[i];
        if (!node_is_control(node))
            continue;
        const bool is_middle = node->kind == NODE_ELSE || node->kind == NODE_REPEAT;
        const bool is_end = node->kind == NODE_END_IF || node->kind == NODE_END_LOOP;
        if (!open || (!is_middle && !is_end))
            open = arena_copy(m->scratch, &(struct construct){.outer = open}, sizeof *open);
        open->nodes[is_end ? 2 : is_middle] = node;
        m->constructs[node->moment] = open;
        if (is_end || node->kind == NODE_READ)
            open = open->outer;
    }
}

static void mark(struct marker *m)
{
    const struct graph *g = m->g;
    for (int i = 0; i < g->outputs.count; i++) {
        mark_value(m, g->outputs.items[i].value);
        mark_shape(m, &g->outputs.items[i].shape);
    }
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        for (int j = 0; j < node->requirements.count; j++) {
            mark_construct(m, m->constructs[node->moment]);
            mark_expr(m, node->requirements.items[j].holds);
        }
    }
    while (m->to_follow.count > 0) {
        const struct value *value = m->to_follow.items[--m->to_follow.count];
        mark_shape(m, &value->shape);
        if (value->producer)
            (node_is_control(value->producer) ? follow_control : follow_kernel)(m, value);
    }
}

static void drop_dead_moves(struct move_list *moves, const bool *is_live)
{
    int kept = 0;
    for (int i = 0; i < moves->count; i++) {
        if (is_live[moves->items[i].to->id])
            moves->items[kept++] = moves->items[i];
    }
    moves->count = kept;
}

static bool sweep_control(const struct marker *m, struct node *node)
{
    drop_dead_moves(&node->moves, m->is_live);
    drop_dead_moves(&node->stacks, m->is_live);
    int kept = 0;
    for (int i = 0; i < node->definitions.count; i++) {
        const struct definition definition = node->definitions.items[i];
        if (node->kind == NODE_READ || expr_map_get(&m->live_parts, definition.symbol))
            node->definitions.items[kept++] = definition;
    }
    node->definitions.count = kept;
    return m->constructs[node->moment]->is_live;
}

static bool sweep_kernel(const struct marker *m, struct node *node)
{
    int kept = 0;
    for (int i = 0; i < node->stores.count; i++) {
        const struct store store = node->stores.items[i];
        if (m->is_live[store.target->id])
            node->stores.items[kept++] = store;
        else
            store.target->producer = NULL;
    }
    node->stores.count = kept;
    return kept > 0;
}

static void mark_and_sweep(struct graph *g)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct marker m = {.g = g, .scratch = &scratch, .live_parts.arena = &scratch};
    m.constructs =
        (struct construct **)arena_array(&scratch, (size_t)g->controls.count + 1, sizeof(void *));
    m.is_live = arena_array(&scratch, (size_t)g->values.count, sizeof *m.is_live);
    find_constructs(&m);
    mark(&m);
    int kept = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        if (node_is_control(node) ? sweep_control(&m, node) : sweep_kernel(&m, node))
            g->nodes.items[kept++] = node;
    }
    g->nodes.count = kept;
    arena_free(&scratch);
}

/* The last accumulator below `end` that nothing uses, or -1. */
static int last_unused_accumulator(struct graph *g, const struct node *node, int end)
{
    const struct expr_list parts = node_parts_briefly(g, node);
    for (int number = end - 1; number >= 0; number--) {
        int i = 0;
        while (i < parts.count &&
               (parts.items[i]->op != OP_ACC || parts.items[i]->number != number))
            i++;
        if (i == parts.count)
            return number;
    }
    return -1;
}

static expr close_gap(struct graph *g, expr e, const expr *args, void *gap)
{
    (void)args;
    const bool moves = e->op == OP_ACC && e->number > *(const int *)gap;
    return moves ? expr_acc(g, e->number - 1, e->type) : NULL;
}

/* A reduction keeps one, used or not, and a sort all its keys. Returns whether any went. */
static bool drop_dead_accumulators(struct graph *g, struct node *node)
{
    const int before = node->accumulators.count;
    for (int gap = before; node->kind != NODE_SORT && node->accumulators.count > 1;) {
        gap = last_unused_accumulator(g, node, gap);
        if (gap < 0)
            break;
        node->accumulators.count--;
        for (int i = gap; i < node->accumulators.count; i++)
            node->accumulators.items[i] = node->accumulators.items[i + 1];
        node_rewrite(g, node, close_gap, &gap);
    }
    return node->accumulators.count < before;
}

bool remove_dead(struct graph *g, struct error *err)
{
    (void)err;
    for (bool again = true; again;) {
        mark_and_sweep(g);
        again = false;
        for (int i = 0; i < g->nodes.count; i++)
            again |= drop_dead_accumulators(g, g->nodes.items[i]);
    }
    return true;
}
