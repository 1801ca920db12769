/* Building loops. */
#include "ir/expr/pool.h"
#include "ir/region.h"

enum {
    TYPICAL_ITERATION = 16
};

struct loop {
    struct node *head;
    struct node *repeat;
    struct node *end;
    expr trips;
    int nodes_before;
    struct scope *outer_scope;
};

/* A stack as it is being built. One that cannot be written in place is a flat, carried `pile`. */
struct stack {
    struct value *element;
    struct shape shape; /* of an element, in sizes that are known outside the body */
    struct value *pile;
};

static expr carry_size(struct graph *g, struct loop *loop, const char *name, expr initial,
                       struct size_range range)
{
    expr symbol = graph_add_late_symbol(g, loop->head, name, range);
    control_define(g, loop->head, symbol, initial);
    return symbol;
}

static expr carry_dimension(struct graph *g, struct loop *loop, expr initial, expr typical)
{
    return carry_size(g, loop, "a size that a loop changes", initial,
                      range_of_size(g, typical, SYMBOL_UNBOUNDED));
}

struct loop *loop_begin(struct graph *g, expr trips)
{
    struct loop *loop = arena_alloc(g->arena, sizeof *loop);
    loop->head = control_create(g, NODE_LOOP);
    loop->trips = expr_max(g, trips, expr_index(g, 0));
    loop->nodes_before = g->nodes.count;
    loop->outer_scope = g->pool->scope;
    expr counter = carry_size(g, loop, "the number of iterations", expr_index(g, 0),
                              range_of_size(g, expr_index(g, TYPICAL_ITERATION), loop->trips->max));
    loop->head->condition = expr_less(g, counter, loop->trips);
    list_push(g->arena, &g->nodes, loop->head);
    region_enter(g, loop->head);
    return loop;
}

expr loop_counter(const struct loop *loop)
{
    return loop->head->definitions.items[0].symbol;
}

struct value *loop_carry(struct graph *g, struct loop *loop, struct value *initial,
                         unsigned varying)
{
    struct shape shape = initial->shape;
    for (int d = 0; d < shape.rank; d++) {
        if (varying >> d & 1)
            shape.dims[d] = carry_dimension(g, loop, shape.dims[d], shape.dims[d]);
    }
    return control_add_move(g, loop->head, initial, &shape);
}

void loop_abandon(struct graph *g, struct loop *loop)
{
    while (g->pool->scope != loop->outer_scope)
        region_leave(g);
    g->nodes.count = loop->nodes_before;
}

static bool is_carried(const struct loop *loop, expr size)
{
    return size->moment >= loop->head->moment;
}

static const char *complaint(struct graph *g, const char *text)
{
    return g->origin ? arena_printf(g->arena, "%s: %s", g->origin, text) : text;
}

static bool pass_on(struct graph *g, struct loop *loop, struct value *carried, struct value *next)
{
    const char *message = complaint(g, "a value that the loop carries must keep its shape");
    for (int d = 0; d < carried->shape.rank; d++) {
        if (is_carried(loop, carried->shape.dims[d]))
            control_define(g, loop->repeat, carried->shape.dims[d], next->shape.dims[d]);
        else if (!graph_require_equal(g, carried->shape.dims[d], next->shape.dims[d], message))
            return false;
    }
    list_push(g->arena, &loop->repeat->moves, ((struct move){next, carried}));
    return true;
}

/* A carried size that is 0 at first and `size` ever after. */
static expr carry_steady_size(struct graph *g, struct loop *loop, expr size)
{
    expr last = carry_dimension(g, loop, expr_index(g, 0), size);
    expr is_first = expr_equal(g, loop_counter(loop), expr_index(g, 0));
    /* It holds when `last` is `size`, so it is never refused. */
    graph_require(g, expr_or(g, is_first, expr_equal(g, last, size)),
                  complaint(g, "a value that the loop stacks must keep its shape"));
    control_define(g, loop->repeat, last, size);
    return last;
}

static struct value *append_to_pile(struct graph *g, struct value *pile, struct value *element)
{
    expr height = pile->shape.dims[0];
    const struct shape shape = {1, {expr_add(g, height, shape_size(g, &element->shape))}};
    struct node *map = node_create(g, NODE_MAP);
    expr i = node_add_outer(g, map, shape.dims[0]);
    const struct position in_element = shape_unflatten(g, &element->shape, expr_sub(g, i, height));
    return node_store(g, map, &shape, &i,
                      expr_select(g, expr_less(g, i, height), expr_load(g, pile, &i),
                                  expr_load(g, element, in_element.at)));
}

static struct stack begin_stack(struct graph *g, struct loop *loop, struct value *element,
                                bool is_counted)
{
    struct stack stack = {element, shape_simplified(g, &element->shape), NULL};
    bool fits_in_place = is_counted;
    for (int d = 0; d < stack.shape.rank; d++) {
        if (!is_carried(loop, stack.shape.dims[d]))
            continue;
        stack.shape.dims[d] = carry_steady_size(g, loop, stack.shape.dims[d]);
        fits_in_place = false;
    }
    if (fits_in_place)
        return stack;
    expr zero = expr_index(g, 0);
    struct value *empty =
        graph_add_constant(g, element->type, &(struct shape){1, {zero}}, arena_alloc(g->arena, 1));
    expr typical = expr_scale(g, shape_size(g, &element->shape), TYPICAL_ITERATION);
    stack.pile = control_add_move(g, loop->head, empty,
                                  &(struct shape){1, {carry_dimension(g, loop, zero, typical)}});
    pass_on(g, loop, stack.pile, append_to_pile(g, stack.pile, element));
    return stack;
}

/* What a size in terms of the carried ones has come to after the loop. */
static expr final_size(struct graph *g, struct loop *loop, expr size)
{
    if (!is_carried(loop, size))
        return size;
    const struct symbol carried = g->symbols.items[size->number];
    expr symbol = graph_add_late_symbol(
        g, loop->end, carried.name, (struct size_range){carried.min, carried.typical, carried.max});
    control_define(g, loop->end, symbol, size);
    return symbol;
}

static struct value *final_value(struct graph *g, struct loop *loop, struct value *carried)
{
    struct shape shape = carried->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = final_size(g, loop, shape.dims[d]);
    return control_add_move(g, loop->end, carried, &shape);
}

static struct value *end_stack(struct graph *g, struct loop *loop, const struct stack *stack,
                               expr iterations)
{
    struct shape shape = {stack->shape.rank + 1, {iterations}};
    /* If the body never runs, nothing has checked that these are sizes. */
    for (int d = 0; d < stack->shape.rank; d++)
        shape.dims[d + 1] =
            expr_max(g, final_size(g, loop, stack->shape.dims[d]), expr_index(g, 0));
    if (!stack->pile) {
        struct value *result = graph_add_value(g, stack->element->type, &shape);
        result->producer = loop->end;
        list_push(g->arena, &loop->repeat->stacks, ((struct move){stack->element, result}));
        return result;
    }
    struct value *pile = final_value(g, loop, stack->pile);
    struct node *view = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, view, &shape);
    expr offset = shape_flatten(g, &shape, position.at);
    return node_store(g, view, &shape, position.at, expr_load(g, pile, &offset));
}

static void close_body(struct graph *g, struct loop *loop, expr again)
{
    expr zero = expr_index(g, 0);
    expr one = expr_index(g, 1);
    expr goes_on = one;
    if (!expr_is(again, 1)) {
        goes_on = carry_size(g, loop, "the loop's condition", one, (struct size_range){0, 1, 1});
        control_define(g, loop->repeat, goes_on, expr_select(g, again, one, zero));
    }
    region_leave(g);
    loop->head->condition = expr_and(g, loop->head->condition, expr_less(g, zero, goes_on));
    loop->end = control_create(g, NODE_END_LOOP);
    list_push(g->arena, &g->nodes, loop->repeat);
    list_push(g->arena, &g->nodes, loop->end);
}

struct value **loop_end(struct graph *g, struct loop *loop, expr again, struct value *const *next,
                        struct value *const *stacked, int stack_count)
{
    const int carried_count = loop->head->moves.count;
    const bool is_counted = expr_is(again, 1);
    loop->repeat = control_create(g, NODE_REPEAT);
    control_define(g, loop->repeat, loop_counter(loop), expr_offset(g, loop_counter(loop), 1));
    for (int i = 0; i < carried_count; i++) {
        if (!pass_on(g, loop, loop->head->moves.items[i].to, next[i]))
            return NULL;
    }
    struct stack *stacks = arena_array(g->arena, (size_t)stack_count, sizeof *stacks);
    for (int i = 0; i < stack_count; i++) {
        if (stacked[i]->shape.rank == MAX_RANK)
            return NULL;
        stacks[i] = begin_stack(g, loop, stacked[i], is_counted);
    }
    close_body(g, loop, again);

    struct value **results =
        arena_array(g->arena, (size_t)carried_count + (size_t)stack_count, sizeof(struct value *));
    for (int i = 0; i < carried_count; i++)
        results[i] = final_value(g, loop, loop->head->moves.items[i].to);
    expr iterations = is_counted ? loop->trips : final_size(g, loop, loop_counter(loop));
    for (int i = 0; i < stack_count; i++)
        results[carried_count + i] = end_stack(g, loop, &stacks[i], iterations);
    return results;
}
