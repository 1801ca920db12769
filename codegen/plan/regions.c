/* Turns branches and loops into steps, and avoids copying what passes between regions. A branch
 * computes straight into the If's result. A loop's next value swaps buffers with the carried one. A
 * kernel whose result the loop stacks also stores that result in the stack. */
#include "codegen/plan/planner.h"

#include "ir/address.h"

static void pin(struct planner *p, const struct value *value)
{
    ensure(p->gen.g->arena, value->producer && !node_is_control(value->producer));
    placement_of(p, value)->is_pinned = true;
}

static void survey_move(struct planner *p, const struct node *node, const struct move *move)
{
    if (node->kind == NODE_LOOP)
        return;
    if (node->kind != NODE_END_LOOP)
        pin(p, move->from);
    if (node->kind == NODE_REPEAT)
        placement_of(p, move->from)->carried = move->to;
    else
        share_buffer(p, move->to, move->from);
    if (node->kind == NODE_SCATTER)
        placement_of(p, move->to)->has_room = true;
}

void survey_controls(struct planner *p)
{
    struct graph *g = p->gen.g;
    p->partners = arena_array(g->arena, (size_t)g->controls.count + 1, sizeof(struct node *));
    LIST(const struct node *) open = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        if (node->kind == NODE_IF || node->kind == NODE_LOOP)
            list_push(g->arena, &open, node);
        else if (open.count > 0 && (node->kind == NODE_ELSE || node->kind == NODE_REPEAT))
            p->partners[open.items[--open.count]->moment] = node;
        for (int m = 0; m < node->moves.count; m++)
            survey_move(p, node, &node->moves.items[m]);
    }
}

static void add_definitions(struct planner *p, enum step_kind kind, const struct node *node)
{
    if (node->definitions.count > 0)
        add_run_step(p, (struct step){.kind = kind,
                                      .node = node,
                                      .definitions = node->definitions.items,
                                      .definition_count = node->definitions.count,
                                      .source = node->fetched});
}

static void add_checks(struct planner *p, const struct node *node)
{
    for (int i = 0; i < node->requirements.count; i++) {
        const struct requirement *r = &node->requirements.items[i];
        add_run_step(p,
                     (struct step){.kind = STEP_CHECK, .number = r->holds, .message = r->message});
    }
}

static void open_region(struct planner *p, enum step_kind kind, const struct node *node)
{
    add_run_step(p, (struct step){.kind = kind, .node = node, .number = node->condition});
    p->depth++;
    p->plan->nesting = p->depth > p->plan->nesting ? p->depth : p->plan->nesting;
    add_checks(p, node);
}

static void close_region(struct planner *p, const struct node *node)
{
    add_definitions(p, STEP_SET, node);
    add_run_step(p, (struct step){.kind = STEP_END});
    p->depth--;
}

/* A variable that is first set in a branch would end with it. */
static void declare_results(struct planner *p, const struct node *otherwise)
{
    struct graph *g = p->gen.g;
    struct node *declaration = node_create(g, NODE_ELSE);
    for (int i = 0; i < otherwise->definitions.count; i++) {
        expr symbol = otherwise->definitions.items[i].symbol;
        expr least = expr_index(g, g->symbols.items[symbol->number].min);
        list_push(g->arena, &declaration->definitions, ((struct definition){symbol, least}));
    }
    add_definitions(p, STEP_SET, declaration);
}

/* Appends a map to the graph. */
static struct value *copy_value(struct planner *p, const struct node *control, struct value *value)
{
    struct value *copy = store_copy(p->gen.g, value, control);
    pin(p, copy);
    return copy;
}

static void begin_loop(struct planner *p, const struct node *loop)
{
    for (int i = 0; i < loop->moves.count; i++) {
        share_buffer(p, loop->moves.items[i].to, copy_value(p, loop, loop->moves.items[i].from));
        plan_last_node(p);
    }
    const struct move_list *stacks = &p->partners[loop->moment]->stacks;
    for (int i = 0; i < stacks->count; i++) {
        struct placement *part = placement_of(p, stacks->items[i].from);
        part->stack = stacks->items[i].to;
        placement_of(p, part->stack)->counter = loop->definitions.items[0].symbol;
        placement_of(p, part->stack)->is_pinned = true;
        make_room(p, STEP_RESERVE, loop, part->stack);
    }
    add_definitions(p, STEP_SET, loop);
    open_region(p, STEP_WHILE, loop);
}

static struct store store_in_stack(struct planner *p, struct store store, struct value *stack)
{
    struct placement *place = placement_of(p, stack);
    struct store stacked = {stack, {{place->counter}}, store.element};
    for (int d = 1; d < stack->shape.rank; d++)
        stacked.position.at[d] = store.position.at[d - 1];
    place->is_filled = true;
    return stacked;
}

static void end_iteration(struct planner *p, const struct node *repeat)
{
    for (int i = 0; i < repeat->stacks.count; i++) {
        const struct move *stack = &repeat->stacks.items[i];
        if (placement_of(p, stack->to)->is_filled)
            continue;
        struct store *store = copy_value(p, repeat, stack->from)->producer->stores.items;
        *store = store_in_stack(p, *store, stack->to);
        plan_last_node(p);
    }
    for (int i = 0; i < repeat->moves.count; i++) {
        const struct move *move = &repeat->moves.items[i];
        if (buffer_owner(p, move->from) != buffer_owner(p, move->to))
            add_run_step(p, (struct step){.kind = STEP_MOVE,
                                          .node = repeat,
                                          .source = move->from,
                                          .target = move->to});
    }
    close_region(p, repeat);
}

void plan_control(struct planner *p, const struct node *node)
{
    switch (node->kind) {
    case NODE_IF:
        declare_results(p, p->partners[node->moment]);
        open_region(p, STEP_IF, node);
        return;
    case NODE_ELSE:
        close_region(p, node);
        open_region(p, STEP_IF, node);
        return;
    case NODE_END_IF:
        close_region(p, node);
        break;
    case NODE_LOOP:
        begin_loop(p, node);
        return;
    case NODE_REPEAT:
        end_iteration(p, node);
        return;
    default:
        add_definitions(p, node->kind == NODE_READ ? STEP_READ : STEP_SET, node);
    }
    add_checks(p, node);
}

/* Whether a map's only store puts each element of `source` at the offset that it has there. */
static bool copies_in_place(struct graph *g, const struct node *node, const struct value *source)
{
    const struct store *store = &node->stores.items[0];
    return store->element->op == OP_LOAD && store->element->source == source &&
           load_address(g, store->element) == store_address(g, store);
}

/* A control node's result needs no copy to be an output, if it can have that buffer all along. */
static bool becomes_output(struct planner *p, const struct node *node)
{
    struct graph *g = p->gen.g;
    const struct store *store = &node->stores.items[0];
    if (!placement_of(p, store->target)->is_output || store->element->op != OP_LOAD)
        return false;
    const struct value *source = store->element->source;
    if (!source->producer || !node_is_control(source->producer) ||
        placement_of(p, buffer_owner(p, source))->is_output || !copies_in_place(g, node, source))
        return false;
    share_buffer(p, store->target, source);
    return true;
}

/* If the next value of a carried one is that with more at its end, only the end is written. So a
 * loop that collects its results does not copy them all in each iteration. */
static void append_in_place(struct planner *p, struct node *map)
{
    struct graph *g = p->gen.g;
    const struct store *store = &map->stores.items[0];
    const struct value *next = store->target;
    const struct value *carried = placement_of(p, next)->carried;
    int d = 0;
    while (carried && d < next->shape.rank && expr_is(next->shape.dims[d], 1))
        d++;
    if (!carried || d == next->shape.rank || store->position.at[d]->op != OP_VAR)
        return;
    struct shape shape = carried->shape;
    expr height = shape.dims[d];
    shape.dims[d] = next->shape.dims[d];
    if (height == shape.dims[d] || !shape_equal(&shape, &next->shape) ||
        !expr_proves_less_equal(g, height, shape.dims[d]))
        return;
    expr axis = store->position.at[d];
    const struct node *old = slice_map(g, map, axis, expr_index(g, 0), height);
    const struct node *added = slice_map(g, map, axis, height, expr_sub(g, shape.dims[d], height));
    if (!copies_in_place(g, old, carried) || node_reads(g, added, carried))
        return;
    share_buffer(p, carried, next);
    make_room(p, STEP_EXTEND, map, next);
    *map = *added;
}

/* The result of the scatters that update `base` one after another in the rest of the loop's body.
 * NULL if there are none, or if anything reads `carried` once they have begun. */
static const struct value *follow_scatters(struct graph *g, const struct node *repeat,
                                           const struct value *base, const struct value *carried)
{
    const struct value *latest = NULL;
    for (int i = 0; i == 0 || g->nodes.items[i - 1] != repeat; i++) {
        const struct node *node = g->nodes.items[i];
        if (node->kind == NODE_SCATTER && node->moves.items[0].from == (latest ? latest : base))
            latest = node->moves.items[0].to;
        if (latest && node_reads(g, node, carried))
            return NULL;
    }
    return latest;
}

/* A scatter starts from a copy of a carried value. If its result is the next value, it can update
 * the carried one itself. So a loop that fills a tensor does not copy it in each iteration. */
static bool updates_in_place(struct planner *p, const struct node *copy)
{
    struct graph *g = p->gen.g;
    const struct value *base = copy->stores.items[0].target;
    const struct value *carried = copy->stores.items[0].element->source;
    if (!carried || !carried->producer || carried->producer->kind != NODE_LOOP ||
        placement_of(p, carried)->is_read_late || !shape_equal(&base->shape, &carried->shape) ||
        !copies_in_place(g, copy, carried))
        return false;
    const struct value *next =
        follow_scatters(g, p->partners[carried->producer->moment], base, carried);
    if (!next || placement_of(p, next)->carried != carried)
        return false;
    share_buffer(p, carried, base);
    return true;
}

bool fit_into_regions(struct planner *p, struct node *node)
{
    const bool is_plain_map = is_simple_map(node);
    if (is_plain_map && (becomes_output(p, node) || updates_in_place(p, node)))
        return false;
    const int count = node->kind <= NODE_CONTRACT ? node->stores.count : 0;
    for (int i = 0; i < count; i++) {
        const struct store store = node->stores.items[i];
        struct value *stack = placement_of(p, store.target)->stack;
        if (stack)
            list_push(p->gen.g->arena, &node->stores, store_in_stack(p, store, stack));
    }
    if (is_plain_map && node->stores.count == 1)
        append_in_place(p, node);
    return true;
}
