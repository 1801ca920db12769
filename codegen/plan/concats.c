/* A map that joins tensors need not copy them: the kernels that compute them store into its
 * result. The IR cannot say so, since each of its stores fills a whole tensor. */
#include "codegen/plan/planner.h"

#include "ir/address.h"

enum {
    MOST_PIECES = 8,
    MOST_STORES = 3 /* of one producer: each lengthens its epilogue */
};

/* Where the pieces start along one axis, and then where the last ends. */
struct cuts {
    expr axis;
    int count;
    int64_t at[MOST_PIECES + 1];
};

/* Walks the tree of comparisons that finds a position's piece. */
static bool add_cuts(struct cuts *cuts, expr e)
{
    if (e->op == OP_CAST)
        return add_cuts(cuts, e->args[0]);
    if (e->op != OP_SELECT)
        return true;
    expr test = e->args[0];
    if (test->op != OP_LESS_EQUAL || test->args[0]->op != OP_VAR || !expr_is_const(test->args[1]) ||
        (cuts->axis && cuts->axis != test->args[0]))
        return true;
    cuts->axis = test->args[0];
    if (!add_cuts(cuts, e->args[1]) || cuts->count == MOST_PIECES)
        return false;
    const int64_t start = test->args[1]->min + 1;
    if (start <= cuts->at[cuts->count - 1] || start >= cuts->axis->extent->min)
        return false;
    cuts->at[cuts->count++] = start;
    return add_cuts(cuts, e->args[2]);
}

static bool find_cuts(const struct node *map, struct cuts *cuts)
{
    *cuts = (struct cuts){.count = 1};
    if (!is_simple_map(map) || !add_cuts(cuts, map->stores.items[0].element) || !cuts->axis ||
        !expr_is_const(cuts->axis->extent))
        return false;
    cuts->at[cuts->count] = cuts->axis->extent->min;
    return true;
}

static int count_stores(struct planner *p, const struct node *node)
{
    int count = node->stores.count;
    for (int i = 0; i < node->stores.count; i++)
        count += placement_of(p, node->stores.items[i].target)->copies.count;
    return count;
}

static bool can_store_more(struct planner *p, const struct value *value, int moment)
{
    const struct node *producer = value->producer;
    if (!producer || producer->kind > NODE_CONTRACT || placement_of(p, value)->moment != moment)
        return false;
    const struct placement *first = placement_of(p, producer->stores.items[0].target);
    return !first->attention && !first->is_assembled && count_stores(p, producer) < MOST_STORES;
}

/* Has the piece's producer store it, if the piece is the whole of one kernel's result. */
static bool hand_to_producer(struct planner *p, const struct node *piece, int moment)
{
    struct graph *g = p->gen.g;
    struct store copy = piece->stores.items[0];
    expr load = copy.element->op == OP_CAST ? copy.element->args[0] : copy.element;
    if (load->op != OP_LOAD || (load->has & HAS_CHECK) || !can_store_more(p, load->source, moment))
        return false;
    const struct store *original = store_of(load->source);
    expr axes[MAX_AXES] = {0};
    if (!solve_address(g, piece, load_address(g, load), shape_size(g, &load->source->shape),
                       store_address(g, original), axes))
        return false;
    for (int i = 0; i < piece->axis_count; i++) {
        if (!axes[i])
            return false;
    }
    for (int d = 0; d < copy.target->shape.rank; d++)
        copy.position.at[d] = expr_substitute(g, copy.position.at[d], axes, piece->axis_count);
    /* Only a store finds overflow, so a piece is not rounded on its way there. */
    const bool is_rounded = load->source->overflow && original->element->op == OP_CAST;
    copy.element = expr_cast(g, copy.target->type,
                             is_rounded ? original->element->args[0] : original->element);
    list_push(g->arena, &placement_of(p, load->source)->copies, copy);
    return true;
}

static void count_reads(struct planner *p, const struct node *node, int change)
{
    const struct value_list sources = node_sources(p->gen.g, node);
    for (int i = 0; i < sources.count; i++)
        placement_of(p, sources.items[i])->readers += change;
}

static void try_assembling(struct planner *p, const struct node *map, const struct cuts *cuts,
                           int moment)
{
    struct graph *g = p->gen.g;
    struct placement *result = placement_of(p, map->stores.items[0].target);
    if (result->is_output || result->is_pinned)
        return;
    for (int i = 0; i < cuts->count; i++) {
        struct node *piece = slice_map(g, map, cuts->axis, expr_index(g, cuts->at[i]),
                                       expr_index(g, cuts->at[i + 1] - cuts->at[i]));
        if (hand_to_producer(p, piece, moment))
            result->is_assembled = true;
        else
            list_push(g->arena, &result->pieces, piece);
    }
    if (!result->is_assembled)
        return;
    /* No part of it may move to load time. */
    result->is_pinned = true;
    count_reads(p, map, -1);
    for (int i = 0; i < result->pieces.count; i++)
        count_reads(p, result->pieces.items[i], 1);
}

void survey_concats(struct planner *p, struct node *const *nodes, int count)
{
    int moment = 0;
    for (int i = 0; i < count; i++) {
        struct cuts cuts;
        count_reads(p, nodes[i], 1);
        moment += node_is_control(nodes[i]);
        for (int j = 0; j < nodes[i]->stores.count; j++)
            placement_of(p, nodes[i]->stores.items[j].target)->moment = moment;
        if (find_cuts(nodes[i], &cuts))
            try_assembling(p, nodes[i], &cuts, moment);
    }
}

void store_into_concats(struct planner *p, struct node *node)
{
    const int count = node->stores.count;
    for (int i = 0; i < count; i++) {
        const struct placement *place = placement_of(p, node->stores.items[i].target);
        const bool is_needed = place->readers > 0 || place->is_output;
        for (int j = 0; j < place->copies.count; j++) {
            if (j == 0 && !is_needed)
                node->stores.items[i] = place->copies.items[j];
            else
                list_push(p->gen.g->arena, &node->stores, place->copies.items[j]);
        }
    }
}
