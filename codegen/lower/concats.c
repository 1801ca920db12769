#include "codegen/lower/passes.h"

#include "codegen/lower/axes.h"
#include "ir/address.h"

enum {
    MOST_PIECES = 8,
    MOST_STORES = 3 /* of one producer: each lengthens its epilogue */
};

/* What is known of a tensor. */
struct use {
    bool is_output;
    bool is_moved;             /* a control node or a scatter takes its buffer */
    int readers;               /* nodes */
    int moment;                /* how many control nodes come before its producer */
    LIST(struct store) copies; /* into concatenations, which its producer is to make */
    const struct node *map;    /* that made it, if it is such a concatenation */
    struct node_list pieces;   /* then the maps that fill the rest of it */
};

struct concats {
    struct graph *g;
    struct attention_list attentions;
    struct use *uses; /* by value id */
};

static struct use *use_of(const struct concats *c, const struct value *value)
{
    return &c->uses[value->id];
}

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

static int count_stores(struct concats *c, const struct node *node)
{
    int count = node->stores.count;
    for (int i = 0; i < node->stores.count; i++)
        count += use_of(c, node->stores.items[i].target)->copies.count;
    return count;
}

static bool can_store_more(struct concats *c, const struct value *value, int moment)
{
    const struct node *producer = value->producer;
    if (!producer || producer->kind > NODE_CONTRACT || use_of(c, value)->moment != moment)
        return false;
    const struct value *first = producer->stores.items[0].target;
    return !attention_with(&c->attentions, producer) && !first->is_assembled &&
           count_stores(c, producer) < MOST_STORES;
}

/* Has the piece's producer store it, if the piece is the whole of one kernel's result. */
static bool hand_to_producer(struct concats *c, const struct node *piece, int moment)
{
    struct graph *g = c->g;
    struct store copy = piece->stores.items[0];
    expr load = copy.element->op == OP_CAST ? copy.element->args[0] : copy.element;
    if (load->op != OP_LOAD || (load->has & HAS_CHECK) || !can_store_more(c, load->source, moment))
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
    list_push(g->arena, &use_of(c, load->source)->copies, copy);
    return true;
}

static void count_reads(struct concats *c, const struct node *node, int change)
{
    const struct value_list sources = node_sources(c->g, node);
    for (int i = 0; i < sources.count; i++)
        use_of(c, sources.items[i])->readers += change;
}

static void try_assembling(struct concats *c, const struct node *map, const struct cuts *cuts,
                           int moment)
{
    struct graph *g = c->g;
    struct value *joined = map->stores.items[0].target;
    struct use *result = use_of(c, joined);
    if (result->is_output || result->is_moved)
        return;
    for (int i = 0; i < cuts->count; i++) {
        struct node *piece = slice_map(g, map, cuts->axis, expr_index(g, cuts->at[i]),
                                       expr_index(g, cuts->at[i + 1] - cuts->at[i]));
        if (hand_to_producer(c, piece, moment))
            joined->is_assembled = true;
        else
            list_push(g->arena, &result->pieces, piece);
    }
    if (!joined->is_assembled)
        return;
    result->map = map;
    count_reads(c, map, -1);
    for (int i = 0; i < result->pieces.count; i++)
        count_reads(c, result->pieces.items[i], 1);
}

static void note_moves(struct concats *c, const struct node *node)
{
    for (int i = 0; i < node->moves.count; i++)
        use_of(c, node->moves.items[i].from)->is_moved |= node->kind != NODE_LOOP;
}

struct concats *survey_concats(struct graph *g, struct attention_list attentions)
{
    struct concats *c = arena_alloc(g->arena, sizeof *c);
    *c = (struct concats){g, attentions,
                          arena_array(g->arena, (size_t)g->values.count, sizeof *c->uses)};
    for (int i = 0; i < g->outputs.count; i++)
        use_of(c, g->outputs.items[i].value)->is_output = true;
    for (int i = 0; i < g->nodes.count; i++)
        note_moves(c, g->nodes.items[i]);
    for (int i = 0, moment = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        struct cuts cuts;
        count_reads(c, node, 1);
        moment += node_is_control(node);
        for (int j = 0; j < node->stores.count; j++)
            use_of(c, node->stores.items[j].target)->moment = moment;
        if (!node->runs && find_cuts(node, &cuts))
            try_assembling(c, node, &cuts, moment);
    }
    return c;
}

/* The first node that stores a part of an assembled value becomes its producer. */
static void claim(struct concats *c, struct value *value, struct node *node)
{
    if (value->producer == use_of(c, value)->map)
        value->producer = node;
}

void store_into_concats(struct concats *c, struct node *node)
{
    const struct use *own = use_of(c, node->stores.items[0].target);
    if (own->map == node) {
        node->stores.count = 0;
        for (int i = 0; i < own->pieces.count; i++)
            list_push(c->g->arena, &c->g->nodes, own->pieces.items[i]);
    }
    const int count = node->stores.count;
    for (int i = 0; i < count; i++) {
        const struct use *use = use_of(c, node->stores.items[i].target);
        for (int j = 0; j < use->copies.count; j++) {
            claim(c, use->copies.items[j].target, node);
            if (j == 0 && use->readers == 0 && !use->is_output)
                node->stores.items[i] = use->copies.items[j];
            else
                list_push(c->g->arena, &node->stores, use->copies.items[j]);
        }
    }
}
