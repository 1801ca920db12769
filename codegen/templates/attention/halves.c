/* A matrix unit copies keys and values to local memory in the background, but only if they are
 * halves already. Others, such as a cache of floats, would be rounded again for each tile of rows.
 * With many rows, a launch of its own does that once. */
#include "codegen/templates/attention/attention.h"

#include "codegen/units/unit.h"

static bool is_ready(struct graph *g, const struct attention *a, expr operand,
                     enum attention_axis columns)
{
    const int width = chunk_elements(TYPE_F16);
    expr lane = lane_variable(g, width);
    expr chunk = expr_var(g, (int)columns, index_quotient(g, a->extents[columns], width));
    expr point[MAX_AXES] = {0};
    point[columns] = index_combine(g, chunk, width, lane);
    /* A copy would not help a head of another size. */
    return !expr_divisible(g, a->extents[columns], width) ||
           can_be_copied(g, expr_substitute(g, operand, point, MAX_AXES), lane, TYPE_F16);
}

bool needs_halves(struct graph *g, const struct attention *a)
{
    return !is_ready(g, a, a->key, ATTENTION_DEPTH) || !is_ready(g, a, a->value, ATTENTION_FEATURE);
}

/* The copy takes no memory at the shapes where it is not made. */
static expr copy_operand(const struct problem *p, expr operand, enum attention_axis columns,
                         expr applies, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct attention *a = p->attention;
    if (is_ready(g, a, operand, columns))
        return operand;
    const enum attention_axis axes[] = {ATTENTION_BATCH, ATTENTION_KEY, columns};
    struct node *map = node_create(g, NODE_MAP);
    struct shape shape = {COUNT_OF(axes), {0}};
    struct position own;
    struct position read;
    expr point[MAX_AXES] = {0};
    for (int i = 0; i < COUNT_OF(axes); i++) {
        shape.dims[i] = a->extents[axes[i]];
        own.at[i] = point[axes[i]] = node_add_outer(g, map, shape.dims[i]);
        read.at[i] = expr_var(g, (int)axes[i], shape.dims[i]);
    }
    shape.dims[0] = expr_select(g, applies, shape.dims[0], expr_index(g, 0));
    struct value *copy = graph_add_value(g, TYPE_F16, &shape);
    copy->overflow =
        operand_overflow(g, columns == ATTENTION_DEPTH ? a->products : a->mixture, operand);
    const struct store store = {copy, own,
                                expr_cast(g, TYPE_F16, expr_at(g, operand, point, NULL))};
    list_push(g->arena, &map->stores, store);
    choose_kernels(&(struct problem){p->gen, .node = map}, applies, out);
    return expr_cast(g, TYPE_F32, expr_load(g, copy, read.at));
}

struct problem with_halves(const struct problem *p, expr applies, struct variants *out)
{
    struct attention a = *p->attention;
    a.key = copy_operand(p, a.key, ATTENTION_DEPTH, applies, out);
    a.value = copy_operand(p, a.value, ATTENTION_FEATURE, applies, out);
    struct problem reader = *p;
    reader.attention = arena_copy(p->gen.g->arena, &a, sizeof a);
    return reader;
}
