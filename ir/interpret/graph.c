/* Steps through a graph's nodes as the runtime does. */
#include "ir/interpret/block.h"
#include "ir/region.h"

#include <inttypes.h>
#include <string.h>

struct stepper {
    struct interpreter *run;
    struct error *err;
    int64_t *sizes;
    int *partner; /* by place: an opener's closer, and a REPEAT's LOOP */
};

static int64_t evaluate(const struct stepper *s, expr e)
{
    return expr_evaluate(s->run->graph, e, s->sizes).i;
}

static bool set_size(const struct stepper *s, int number, int64_t size)
{
    const struct symbol *symbol = &s->run->graph->symbols.items[number];
    if (size < symbol->min || size > symbol->max)
        return error_set(s->err, "%s is %" PRId64 ", but must be from %" PRId64 " to %" PRId64,
                         symbol->name, size, symbol->min, symbol->max);
    s->sizes[number] = size;
    return true;
}

static bool check(const struct stepper *s, const struct requirement_list *requirements)
{
    for (int i = 0; i < requirements->count; i++) {
        s->run->has_failed_requirement = !evaluate(s, requirements->items[i].holds);
        if (s->run->has_failed_requirement)
            return error_set(s->err, "%s", requirements->items[i].message);
    }
    return true;
}

static bool read_sizes(const struct stepper *s, const struct node *read)
{
    const int64_t *fetched = data_of_value(s->run, read->fetched);
    for (int i = 0; i < read->definitions.count; i++)
        if (!set_size(s, read->definitions.items[i].symbol->number, fetched[i]))
            return false;
    return true;
}

static bool make_stacks(const struct stepper *s, const struct node *repeat)
{
    for (int i = 0; i < repeat->stacks.count; i++) {
        const struct value *stack = repeat->stacks.items[i].to;
        const int64_t count = count_in_shape(s->run, &stack->shape);
        if (count < 0)
            return error_set(s->err, "the size of a stack is negative or too large");
        s->run->data[stack->id] =
            arena_array(s->run->arena, (size_t)count, dtype_size(stack->type));
    }
    return true;
}

static bool add_to_stacks(const struct stepper *s, const struct node *repeat, int64_t row)
{
    for (int i = 0; i < repeat->stacks.count; i++) {
        const struct move *stack = &repeat->stacks.items[i];
        const int64_t rows = evaluate(s, stack->to->shape.dims[0]);
        const int64_t count = count_in_shape(s->run, &stack->from->shape);
        if (row >= rows || count * rows != count_in_shape(s->run, &stack->to->shape))
            return error_set(s->err, "a value does not fit its stack");
        const size_t bytes = (size_t)count * dtype_size(stack->to->type);
        memcpy((char *)s->run->data[stack->to->id] + (size_t)row * bytes,
               data_of_value(s->run, stack->from), bytes);
    }
    return true;
}

static bool transfer(const struct stepper *s, const struct node *node)
{
    struct interpreter *run = s->run;
    const size_t moves = (size_t)node->moves.count;
    const void **data = (const void **)arena_array(run->arena, moves, sizeof *data);
    int64_t *counts = arena_array(run->arena, moves, sizeof *counts);
    int64_t *sizes = arena_array(run->arena, (size_t)node->definitions.count, sizeof *sizes);
    for (size_t i = 0; i < moves; i++) {
        data[i] = data_of_value(run, node->moves.items[i].from);
        counts[i] = count_in_shape(run, &node->moves.items[i].from->shape);
    }
    for (int i = 0; i < node->definitions.count; i++)
        sizes[i] = evaluate(s, node->definitions.items[i].size);
    for (int i = 0; i < node->definitions.count; i++)
        if (!set_size(s, node->definitions.items[i].symbol->number, sizes[i]))
            return false;
    for (size_t i = 0; i < moves; i++) {
        const struct value *to = node->moves.items[i].to;
        if (counts[i] != count_in_shape(run, &to->shape))
            return error_set(s->err, "a value moves into one of another size");
        run->data[to->id] = data[i];
    }
    return true;
}

/* These leave `place` at the last node that they have dealt with. */
static bool test_loop(const struct stepper *s, int *place)
{
    struct node *const *nodes = s->run->graph->nodes.items;
    if (evaluate(s, nodes[*place]->condition))
        return check(s, &nodes[*place]->requirements);
    *place = s->partner[*place];
    return true;
}

static bool run_step(const struct stepper *s, int *place)
{
    struct node *const *nodes = s->run->graph->nodes.items;
    const struct node *node = nodes[*place];
    const int partner = s->partner[*place];
    switch (node->kind) {
    case NODE_READ:
        return read_sizes(s, node) && check(s, &node->requirements);
    case NODE_IF:
        *place = evaluate(s, node->condition) ? *place : partner;
        return check(s, &nodes[*place]->requirements);
    case NODE_ELSE:
        *place = partner;
        return transfer(s, node) && check(s, &nodes[partner]->requirements);
    case NODE_END_IF:
    case NODE_END_LOOP:
        return transfer(s, node) && check(s, &node->requirements);
    case NODE_LOOP:
        return make_stacks(s, nodes[partner]) && transfer(s, node) && test_loop(s, place);
    case NODE_REPEAT:
        *place = partner;
        return add_to_stacks(s, node, evaluate(s, nodes[partner]->definitions.items[0].symbol)) &&
               transfer(s, node) && test_loop(s, place);
    default:
        return (node->runs && !evaluate(s, node->runs)) || interpret_node(s->run, node, s->err);
    }
}

static int *find_partners(const struct graph *g, struct arena *arena)
{
    int *partner = arena_array(arena, (size_t)g->nodes.count, sizeof *partner);
    int *open = arena_array(arena, (size_t)g->nodes.count, sizeof *open);
    int depth = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        if (closes_region(g->nodes.items[i])) {
            partner[i] = open[--depth];
            partner[open[depth]] = i;
        }
        if (opens_region(g->nodes.items[i]))
            open[depth++] = i;
    }
    return partner;
}

static bool start(const struct stepper *s, const int64_t *given)
{
    const struct graph *g = s->run->graph;
    for (int i = 0; given && i < g->symbols.count; i++)
        if (g->symbols.items[i].size->moment == 0 && !set_size(s, i, given[i]))
            return false;
    if (!check(s, &g->requirements))
        return false;
    for (int i = 0; i < g->inputs.count; i++)
        if (!s->run->data[g->inputs.items[i].value->id])
            return error_set(s->err, "input '%s' has no data", g->inputs.items[i].name);
    return true;
}

bool interpret_graph(struct interpreter *run, struct error *err)
{
    const struct graph *g = run->graph;
    const struct stepper s = {run, err,
                              arena_array(run->arena, (size_t)g->symbols.count, sizeof(int64_t)),
                              find_partners(g, run->arena)};
    if (!start(&s, run->sizes))
        return false;
    run->sizes = s.sizes;
    for (int place = 0; place < g->nodes.count; place++)
        if (!run_step(&s, &place))
            return false;
    for (int i = 0; i < g->outputs.count; i++) {
        const struct value *output = g->outputs.items[i].value;
        run->data[output->id] = data_of_value(run, output);
    }
    return true;
}
