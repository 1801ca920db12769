/* Building reads and branches. */
#include "ir/expr/pool.h"
#include "ir/region.h"

#include <inttypes.h>

static expr known_element(struct graph *g, expr e)
{
    if (e->op != OP_LOAD)
        return NULL;
    expr offset = shape_flatten(g, &e->source->shape, e->args);
    return expr_is_const(offset) ? value_element(g, e->source, offset->min) : NULL;
}

/* value_element() walks expressions too, so the loads are resolved one by one. */
static expr with_known_elements(struct graph *g, expr e)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    for (int i = 0; i < parts.count; i++) {
        expr element = known_element(g, parts.items[i]);
        if (element)
            return with_known_elements(g, expr_replace(g, e, parts.items[i], element));
    }
    return expr_rewrite(g, e, NULL, NULL);
}

static bool require_range(struct graph *g, const char *name, expr e, struct size_range range)
{
    expr holds = expr_less_equal(g, expr_index(g, range.min), e);
    if (range.max < SYMBOL_UNBOUNDED)
        holds = expr_and(g, holds, expr_less_equal(g, e, expr_index(g, range.max)));
    return graph_require(g, holds,
                         arena_printf(g->arena, "%s must be from %" PRId64 " to %" PRId64, name,
                                      range.min, range.max));
}

static struct value *store_list(struct graph *g, expr *const *items, int count)
{
    const struct shape shape = {1, {expr_index(g, count)}};
    struct node *map = node_create(g, NODE_MAP);
    expr i = node_add_outer(g, map, shape.dims[0]);
    expr element = expr_cast(g, TYPE_I64, *items[count - 1]);
    for (int n = count - 2; n >= 0; n--)
        element = expr_select(g, expr_less_equal(g, i, expr_index(g, n)),
                              expr_cast(g, TYPE_I64, *items[n]), element);
    return node_store(g, map, &shape, &i, element);
}

void graph_read(struct graph *g, const char *name, expr *indices, int count,
                struct size_range range)
{
    LIST(expr *) unknown = {0};
    for (int i = 0; i < count; i++) {
        indices[i] = with_known_elements(g, indices[i]);
        /* One that is sure to be out of range is read too, and fails if the run gets here. */
        if (!expr_suits_host(indices[i]) || !require_range(g, name, indices[i], range))
            list_push(g->arena, &unknown, &indices[i]);
    }
    if (unknown.count == 0)
        return;
    struct node *read = control_create(g, NODE_READ);
    read->fetched = store_list(g, unknown.items, unknown.count);
    list_push(g->arena, &g->nodes, read);
    for (int i = 0; i < unknown.count; i++) {
        *unknown.items[i] = graph_add_late_symbol(g, read, name, range);
        control_define(g, read, *unknown.items[i], NULL);
    }
}

struct branches {
    struct node *openers[2];
    int nodes_before;
    struct scope *outer_scope;
    int count;
    struct value **values[2];
    struct shape *shapes[2]; /* as simple as each branch's facts make them */
};

struct branches *if_begin(struct graph *g, expr condition)
{
    struct branches *branches = arena_alloc(g->arena, sizeof *branches);
    branches->nodes_before = g->nodes.count;
    branches->outer_scope = g->pool->scope;
    branches->openers[0] = control_create(g, NODE_IF);
    branches->openers[0]->condition = condition;
    list_push(g->arena, &g->nodes, branches->openers[0]);
    region_enter(g, branches->openers[0]);
    return branches;
}

void if_abandon(struct graph *g, struct branches *branches)
{
    while (g->pool->scope != branches->outer_scope)
        region_leave(g);
    g->nodes.count = branches->nodes_before;
}

static void end_branch(struct graph *g, struct branches *branches, int side,
                       struct value *const *values)
{
    const size_t count = (size_t)branches->count;
    branches->values[side] = arena_copy(g->arena, values, count * sizeof(struct value *));
    branches->shapes[side] = arena_array(g->arena, count, sizeof(struct shape));
    for (size_t i = 0; i < count; i++)
        branches->shapes[side][i] = shape_simplified(g, &values[i]->shape);
    region_leave(g);
}

void if_else(struct graph *g, struct branches *branches, struct value *const *values, int count)
{
    branches->count = count;
    end_branch(g, branches, 0, values);
    branches->openers[1] = control_create(g, NODE_ELSE);
    branches->openers[1]->condition = expr_not(g, branches->openers[0]->condition);
    list_push(g->arena, &g->nodes, branches->openers[1]);
    region_enter(g, branches->openers[1]);
}

static bool equal_within(struct graph *g, struct node *opener, expr a, expr b)
{
    region_enter(g, opener);
    const bool equal = expr_rewrite(g, a, NULL, NULL) == expr_rewrite(g, b, NULL, NULL);
    region_leave(g);
    return equal;
}

static expr join_sizes(struct graph *g, const struct branches *branches, struct node *end,
                       const expr sizes[2])
{
    for (int side = 0; side < 2; side++) {
        const bool is_known_before = sizes[side]->moment < branches->openers[0]->moment;
        if (is_known_before && (sizes[0] == sizes[1] ||
                                equal_within(g, branches->openers[1 - side], sizes[0], sizes[1])))
            return sizes[side];
    }
    expr larger = expr_max(g, sizes[0], sizes[1]);
    expr symbol = graph_add_late_symbol(g, end, "a size that a branch decides",
                                        range_of_size(g, larger, larger->max));
    control_define(g, branches->openers[1], symbol, sizes[0]);
    control_define(g, end, symbol, sizes[1]);
    return symbol;
}

struct value **if_end(struct graph *g, struct branches *branches, struct value *const *values)
{
    end_branch(g, branches, 1, values);
    struct node *end = control_create(g, NODE_END_IF);
    list_push(g->arena, &g->nodes, end);
    struct value **results = arena_array(g->arena, (size_t)branches->count, sizeof(struct value *));
    for (int i = 0; i < branches->count; i++) {
        struct shape shape = branches->shapes[0][i];
        for (int d = 0; d < shape.rank; d++)
            shape.dims[d] = join_sizes(g, branches, end,
                                       (expr[]){shape.dims[d], branches->shapes[1][i].dims[d]});
        results[i] = control_add_move(g, end, values[i], &shape);
        list_push(g->arena, &branches->openers[1]->moves,
                  ((struct move){branches->values[0][i], results[i]}));
    }
    return results;
}
