/* OpenCL guarantees only 1,024 bytes of arguments, and drivers' compilers limit the nesting of
 * brackets. So if a node reads hundreds of tensors, as a long sum or a concatenation may, parts of
 * it are moved into maps of their own. */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/expr/polynomial.h"
#include "ir/expr_map.h"
#include "passes/usage.h"

/* A weight is the larger of the tensors that are read and the selects that are nested. */
enum {
    MAX_NODE_WEIGHT = 48,
    MAX_PART_WEIGHT = 32
};

/* Where in the node a part is evaluated. Outside that, its loads may be out of range. */
struct place {
    const struct node *node;
    expr from[MAX_AXES];
    expr to[MAX_AXES];
    struct expr_list guards; /* those that do not just bound an axis, outermost first */
    bool is_after_accumulator;
    struct expr_map seen; /* 1 + a position in `shrunk` */
    struct expr_list shrunk;
};

static int weight_of_parts(struct graph *g, struct arena *scratch, const struct expr_list *parts)
{
    struct expr_map nesting = {.arena = scratch};
    struct expr_map sources = {.arena = scratch};
    int deepest = 0;
    for (int i = 0; i < parts->count; i++) {
        expr e = parts->items[i];
        int below = 0;
        for (int a = 0; a < e->count; a++) {
            const int of_arg = expr_map_get(&nesting, e->args[a]);
            below = of_arg > below ? of_arg : below;
        }
        below += e->op == OP_SELECT && (e->has & HAS_LOAD);
        expr_map_put(&nesting, e, below);
        deepest = below > deepest ? below : deepest;
        if (e->op == OP_LOAD)
            expr_map_put(&sources, expr_index(g, e->source->id), 1);
    }
    return (int)sources.count > deepest ? (int)sources.count : deepest;
}

static int weight_of(struct graph *g, expr e)
{
    struct arena scratch = {.heap = g->arena->heap};
    const struct expr_list parts = expr_parts(g, &scratch, &e, 1);
    const int weight = weight_of_parts(g, &scratch, &parts);
    arena_free(&scratch);
    return weight;
}

static bool bound_axis(struct graph *g, struct place *place, expr condition)
{
    if (condition->op != OP_LESS_EQUAL || condition->args[0]->type != TYPE_INDEX ||
        __builtin_popcountll(condition->vars) != 1)
        return false;
    const int n = __builtin_ctzll(condition->vars);
    expr slope;
    expr rest;
    split_multiple(g, expr_sub(g, condition->args[1], condition->args[0]), place->node->axes[n],
                   &slope, &rest);
    if (!expr_suits_host(rest))
        return false;
    if (expr_is(slope, 1))
        place->from[n] = expr_max(g, place->from[n], expr_scale(g, rest, -1));
    if (expr_is(slope, -1))
        place->to[n] = expr_min(g, place->to[n], expr_offset(g, rest, 1));
    return expr_is(slope, 1) || expr_is(slope, -1);
}

/* The place of argument `number` of `e`, whose earlier arguments have become `args`. */
static struct place *place_of_argument(struct graph *g, struct place *outer, expr e,
                                       const expr *args, int number)
{
    if (e->op != OP_SELECT || number == 0)
        return outer;
    struct place *place = arena_copy(g->arena, outer, sizeof *outer);
    place->seen = (struct expr_map){.arena = g->arena};
    place->shrunk = (struct expr_list){0};
    place->guards.capacity = place->guards.count; /* so that a push copies the list */
    expr condition = number == 1 ? args[0] : expr_not(g, args[0]);
    place->is_after_accumulator |= (condition->has & HAS_ACC) != 0;
    if (!bound_axis(g, place, condition))
        list_push(g->arena, &place->guards, condition);
    return place;
}

/* A load of `e` from a new tensor that spans just the place; NULL if there can be none. */
static expr store_part(struct graph *g, const struct place *place, expr e)
{
    const struct node *node = place->node;
    expr zero = expr_index(g, 0);
    expr stored = e->type == TYPE_INDEX ? expr_cast(g, TYPE_I64, e) : e;
    for (int i = place->guards.count - 1; i >= 0; i--)
        stored = expr_select(g, place->guards.items[i], stored, expr_number(g, stored->type, 0));
    struct node frame = {0};
    node_inherit_origins(g, &frame, node);
    expr into_frame[MAX_AXES];
    expr out_of_frame[MAX_AXES];
    for (int n = 0; n < node->axis_count; n++) {
        expr extent = expr_max(g, expr_sub(g, place->to[n], place->from[n]), zero);
        /* With that axis left out, the new map would run even if the place were empty. */
        if (!(stored->vars & var_bit(n)) && extent != node->axes[n]->extent)
            stored =
                expr_select(g, expr_less(g, zero, extent), stored, expr_number(g, stored->type, 0));
        out_of_frame[frame.axis_count] = expr_sub(g, node->axes[n], place->from[n]);
        into_frame[n] = expr_add(g, node_add_outer(g, &frame, extent), place->from[n]);
    }
    expr load =
        store_separately(g, &frame, expr_substitute(g, stored, into_frame, node->axis_count));
    return load ? expr_cast(g, e->type, expr_substitute(g, load, out_of_frame, frame.axis_count))
                : NULL;
}

static bool store_heaviest(struct graph *g, struct place *const *places, expr *args, int count)
{
    int heaviest = -1;
    int most = 1;
    for (int i = 0; i < count; i++) {
        const bool can_store = !(args[i]->has & HAS_ACC) && !places[i]->is_after_accumulator;
        const int weight = can_store ? weight_of(g, args[i]) : 0;
        heaviest = weight > most ? i : heaviest;
        most = weight > most ? weight : most;
    }
    expr load = heaviest < 0 ? NULL : store_part(g, places[heaviest], args[heaviest]);
    if (load)
        args[heaviest] = load;
    return load != NULL;
}

static expr shrink(struct graph *g, struct place *place, expr e)
{
    if (!(e->has & HAS_LOAD) || (e->op == OP_SELECT && weight_of(g, e) <= MAX_PART_WEIGHT))
        return e;
    const int seen = expr_map_get(&place->seen, e);
    if (seen > 0 && place->shrunk.items)
        return place->shrunk.items[seen - 1];
    expr *args = (expr *)arena_array(g->arena, (size_t)e->count, sizeof(expr));
    struct place **places =
        (struct place **)arena_array(g->arena, (size_t)e->count, sizeof(void *));
    for (int i = 0; i < e->count; i++) {
        places[i] = place_of_argument(g, place, e, args, i);
        args[i] = shrink(g, places[i], e->args[i]);
    }
    expr result = expr_rebuild(g, e, args);
    while (weight_of(g, result) > MAX_PART_WEIGHT && store_heaviest(g, places, args, e->count))
        result = expr_rebuild(g, e, args);
    list_push(g->arena, &place->shrunk, result);
    expr_map_put(&place->seen, e, place->shrunk.count);
    return result;
}

static void split_node(struct graph *g, struct node *node)
{
    struct place place = {.node = node, .seen.arena = g->arena};
    for (int n = 0; n < node->axis_count; n++) {
        place.from[n] = expr_index(g, 0);
        place.to[n] = node->axes[n]->extent;
    }
    if (node->kind == NODE_SCATTER)
        list_push(g->arena, &place.guards, node->condition);
    for (int i = 0; i < node->accumulators.count; i++) {
        struct accumulator *accumulator = &node->accumulators.items[i];
        accumulator->term = shrink(g, &place, accumulator->term);
        if (accumulator->factor)
            accumulator->factor = shrink(g, &place, accumulator->factor);
    }
    for (int i = 0; i < node->stores.count; i++)
        node->stores.items[i].element = shrink(g, &place, node->stores.items[i].element);
}

bool split_large(struct graph *g, struct error *err)
{
    (void)err;
    const struct node_list nodes = take_nodes(g);
    for (int i = 0; i < nodes.count; i++) {
        const struct expr_list parts = node_parts(g, nodes.items[i]);
        if (parts.count > MAX_NODE_WEIGHT && weight_of_parts(g, g->arena, &parts) > MAX_NODE_WEIGHT)
            split_node(g, nodes.items[i]);
        list_push(g->arena, &g->nodes, nodes.items[i]);
    }
    return true;
}
