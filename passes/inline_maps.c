/* Prologue fusion: a map's reader recomputes it, where that costs less than storing it. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/inlining.h"
#include "passes/usage.h"

/* Costs are in units of one addition. */
enum {
    STORING_COST = 10, /* for each element that is written and read back */
    LAUNCH_COST = 500000,
    TERMS_PER_FREE_ADDITION = 16, /* of a contraction, beside which its epilogue is nothing */
    MAX_PROLOGUE_COST = 6,
    LONG_CHAIN = 64 /* of maps: no layer of a network has as many in a row */
};

struct inliner {
    struct graph *g;
    struct usage *usage;
    bool *is_chosen;
    const struct region **regions;
};

static double typical(const struct inliner *in, expr size)
{
    return (double)typical_size(in->g, size);
}

/* How often the reader would evaluate the value's expression. */
static double count_evaluations(const struct inliner *in, const struct node *reader,
                                const struct value *value)
{
    const struct expr_list parts = node_parts_briefly(in->g, reader);
    double evaluations = 0;
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->source != value)
            continue;
        const uint64_t axes = parts.items[i]->vars & reader->inner ? UINT64_MAX : ~reader->inner;
        evaluations += typical(in, node_extent(in->g, reader, axes));
    }
    return evaluations;
}

/* A prologue is repeated for every tile, so it must be cheap, unless it is packed with weights. */
static bool suits_operand(const struct inliner *in, const struct node *reader, expr operand,
                          const struct value *value)
{
    const struct node *map = value->producer;
    expr element = map->stores.items[0].element;
    if (!expr_loads(in->g, operand, value) || reads_only_constants(in->g, element))
        return true;
    /* Integer instructions take bytes as they lie in memory. */
    if (operand->type == TYPE_I32)
        return false;
    const double points = typical(in, node_extent(in->g, reader, operand->vars));
    return points <= typical(in, shape_size(in->g, &value->shape)) && element->op != OP_SELECT &&
           !(element->has & HAS_CHECK) && element_cost(in->g, map) <= MAX_PROLOGUE_COST;
}

/* A scatter into a cache spans all of it, but reads only the new rows, and each of those once. */
static bool is_appended_by(const struct inliner *in, const struct node *reader,
                           const struct value *value)
{
    expr element = reader->stores.items[0].element;
    if (reader->kind != NODE_SCATTER || element->op != OP_SELECT)
        return false;
    for (int i = 0; i < in->g->states.count; i++) {
        if (state_output(in->g, i)->value == reader->stores.items[0].target)
            return element->args[1]->source == value;
    }
    return false;
}

static bool pays_to_inline(const struct inliner *in, const struct node *reader,
                           const struct value *value)
{
    /* They come back to each point many times. */
    if (reader->kind == NODE_SORT || reader->kind == NODE_FILTER)
        return false;
    if (is_appended_by(in, reader, value))
        return true;
    if (reader->kind == NODE_CONTRACT) {
        const struct accumulator *sum = &reader->accumulators.items[0];
        if (expr_loads(in->g, sum->term, value) || expr_loads(in->g, sum->factor, value))
            return suits_operand(in, reader, sum->term, value) &&
                   suits_operand(in, reader, sum->factor, value);
        if (element_cost(in->g, value->producer) * TERMS_PER_FREE_ADDITION <=
            typical(in, node_extent(in->g, reader, reader->inner)))
            return true;
    }
    const double size = typical(in, shape_size(in->g, &value->shape));
    const double repeats = count_evaluations(in, reader, value) - size;
    return repeats * element_cost(in->g, value->producer) <= size * STORING_COST + LAUNCH_COST;
}

/* A copy of the reader that computes the value for itself, or NULL if that is not wise. */
static struct node *with_inlined(struct inliner *in, const struct node *reader,
                                 const struct value *value)
{
    struct graph *g = in->g;
    if (!is_simple_map(value->producer) ||
        in->regions[value->id] != in->regions[reader->stores.items[0].target->id] ||
        !pays_to_inline(in, reader, value))
        return NULL;
    struct node *fused = node_copy(g, reader);
    in->is_chosen[value->id] = true;
    node_rewrite(g, fused, inline_load, in->is_chosen);
    in->is_chosen[value->id] = false;
    return fits_one_kernel(g, fused) && !node_reads(g, fused, value) ? fused : NULL;
}

static void commit(struct inliner *in, struct node *reader, struct value *value,
                   const struct node *fused)
{
    struct graph *g = in->g;
    struct node *map = value->producer;
    count_node(g, in->usage, reader, -1);
    count_node(g, in->usage, map, -1);
    *reader = *fused;
    node_inherit_origins(g, reader, map);
    count_node(g, in->usage, reader, 1);
    map->stores.count = 0;
    value->producer = NULL;
}

static bool try_inlining(struct inliner *in, struct node *reader, struct value *value)
{
    const struct node *fused =
        in->usage[value->id].readers == 1 ? with_inlined(in, reader, value) : NULL;
    if (fused)
        commit(in, reader, value, fused);
    return fused;
}

static bool inline_one_source(struct inliner *in, struct node *reader)
{
    const struct value_list sources = node_sources(in->g, reader);
    for (int i = 0; i < sources.count; i++) {
        if (try_inlining(in, reader, sources.items[i]))
            return true;
    }
    return false;
}

/* Of the results that only this node reads, the one with the most maps behind it; or NULL. */
static struct value *find_longest_chain(const struct inliner *in, const struct node *node,
                                        const int *lengths)
{
    const struct value_list sources = node_sources(in->g, node);
    struct value *longest = NULL;
    for (int i = 0; i < sources.count; i++) {
        struct value *source = sources.items[i];
        if (is_simple_map(source->producer) && in->usage[source->id].readers == 1 &&
            (!longest || lengths[source->id] > lengths[longest->id]))
            longest = source;
    }
    return longest;
}

/* Going backwards rebuilds all of the reader for each map that joins it. Going forwards only adds
 * to what there is, so the maps that lie far along a chain go that way first. */
static void inline_long_chains(struct inliner *in)
{
    struct graph *g = in->g;
    int *lengths = arena_array(g->arena, (size_t)g->values.count, sizeof *lengths);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        struct value *link = is_simple_map(node) ? find_longest_chain(in, node, lengths) : NULL;
        if (!link)
            continue;
        lengths[node->stores.items[0].target->id] = lengths[link->id] + 1;
        if (lengths[link->id] > LONG_CHAIN)
            try_inlining(in, node, link);
    }
}

/* Backwards, so that a value whose readers have joined counts as having one. */
static void inline_sources(struct inliner *in, bool of_contractions)
{
    for (int i = in->g->nodes.count - 1; i >= 0; i--) {
        struct node *node = in->g->nodes.items[i];
        bool changed = node->stores.count > 0 && (of_contractions || node->kind != NODE_CONTRACT);
        while (changed)
            changed = inline_one_source(in, node);
    }
}

/* A load by which the node reads each element of the value once, or NULL. */
static expr find_covering_load(struct graph *g, const struct node *node, const struct value *value)
{
    const struct expr_list parts = node_parts(g, node);
    expr size = shape_size(g, &value->shape);
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->source == value && __builtin_popcountll(e->vars) == node->axis_count &&
            node_extent(g, node, UINT64_MAX) == size &&
            solve_address(g, node, load_address(g, e), size, expr_index(g, 0), (expr[MAX_AXES]){0}))
            return e;
    }
    return NULL;
}

/* A normalisation that is the first to read a map can store it for the others too. */
static void try_adopting(struct inliner *in, struct node *reader, struct value *value)
{
    struct graph *g = in->g;
    if (reader->kind != NODE_REDUCE || !store_spans_inner(reader, &reader->stores.items[0]) ||
        !is_simple_map(value->producer))
        return;
    expr load = find_covering_load(g, reader, value);
    struct node *fused = load ? with_inlined(in, reader, value) : NULL;
    if (!fused)
        return;
    struct store store = {value, .element = map_element(g, value->producer, load->args)};
    for (int d = 0; d < load->count; d++)
        store.position.at[d] = load->args[d];
    list_push(g->arena, &fused->stores, store);
    commit(in, reader, value, fused);
    value->producer = reader;
}

static void adopt_sources(struct inliner *in)
{
    struct graph *g = in->g;
    bool *has_been_read = arena_array(g->arena, (size_t)g->values.count, sizeof *has_been_read);
    for (int i = 0; i < g->nodes.count; i++) {
        const struct value_list sources = node_sources(g, g->nodes.items[i]);
        for (int j = 0; j < sources.count; j++) {
            if (!has_been_read[sources.items[j]->id])
                try_adopting(in, g->nodes.items[i], sources.items[j]);
            has_been_read[sources.items[j]->id] = true;
        }
    }
}

bool inline_maps(struct graph *g, struct error *err)
{
    (void)err;
    struct inliner in = {g, count_readers(g),
                         arena_array(g->arena, (size_t)g->values.count, sizeof(bool)),
                         find_regions(g)};
    inline_long_chains(&in);
    /* Contractions come last, so that none takes the cheap end of a chain that is stored anyway. */
    inline_sources(&in, false);
    inline_sources(&in, true);
    drop_empty_nodes(g);
    adopt_sources(&in);
    drop_empty_nodes(g);
    return true;
}
