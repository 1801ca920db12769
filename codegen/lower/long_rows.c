#include "codegen/lower/passes.h"

#include "codegen/lower/axes.h"
#include "codegen/lower/contraction.h"
#include "ir/address.h"

/* Counted in the steps that one work-item would take along the row. */
enum {
    TOO_LONG_FOR_FEW_ROWS = 128,
    TOO_LONG_ALWAYS = 8192,
    CHUNK = 2048
};

static bool has_long_rows(struct graph *g, const struct target *target, const struct node *node)
{
    const int64_t rows = typical_size(g, node_extent(g, node, ~node->inner));
    const int64_t length = typical_size(g, node_extent(g, node, node->inner));
    const int64_t steps =
        length / target->group_size / (rows_are_columns(g, node) ? 1 : target->vector_width);
    const bool has_few_rows = rows * target->group_size < target->busy_items / 8;
    return length >= 16 * (int64_t)CHUNK &&
           steps > (has_few_rows ? TOO_LONG_FOR_FEW_ROWS : TOO_LONG_ALWAYS);
}

struct splitter {
    struct graph *g;
    const struct node *node;
    struct shape outer;
    struct position in_node;
    struct axis_list inner;
    expr chunks;
    struct value **totals; /* by accumulator */
};

static expr *load_totals(const struct splitter *s, int count, const expr *index)
{
    expr *results = arena_array(s->g->arena, (size_t)count, sizeof(expr));
    for (int i = 0; i < count; i++)
        results[i] = expr_load(s->g, s->totals[i], index);
    return results;
}

/* For the accumulators from `first` up to `end`. Their results have the chunk as a first dimension.
 */
static const struct node *reduce_chunks(const struct splitter *s, int first, int end)
{
    struct graph *g = s->g;
    struct node *node = create_helper(s->g, NODE_REDUCE, s->node);
    const struct position outer = node_add_outers(s->g, node, &s->outer);
    struct shape shape = {s->outer.rank + 1, {s->chunks}};
    struct position position = {{node_add_outer(g, node, s->chunks)}};
    expr point[MAX_AXES] = {0};
    for (int i = 0; i < s->outer.rank; i++) {
        shape.dims[i + 1] = s->outer.dims[i];
        position.at[i + 1] = outer.at[i];
        point[s->in_node.at[i]->number] = outer.at[i];
    }
    expr flat =
        index_combine(g, position.at[0], CHUNK, node_add_inner(g, node, expr_index(g, CHUNK)));
    place_axes(g, &s->inner, flat, point);
    const expr *totals = load_totals(s, first, outer.at);
    for (int i = first; i < end; i++) {
        const struct accumulator a =
            accumulator_at(g, &s->node->accumulators.items[i], point, totals);
        expr term = expr_select(g, expr_less(g, flat, axes_extent(g, &s->inner)),
                                a.factor ? expr_mul(g, a.term, a.factor) : a.term,
                                expr_const(g, a.term->type, accumulator_identity(&a)));
        node_store(g, node, &shape, position.at, node_accumulate(g, node, a.op, term));
    }
    return node;
}

/* Sets the totals of those accumulators. */
static void reduce_results(const struct splitter *s, int first, const struct node *chunks)
{
    struct graph *g = s->g;
    struct node *node = create_helper(g, NODE_REDUCE, s->node);
    const struct position outer = node_add_outers(g, node, &s->outer);
    struct position part = {{node_add_inner(g, node, s->chunks)}};
    for (int i = 0; i < s->outer.rank; i++)
        part.at[i + 1] = outer.at[i];
    for (int i = 0; i < chunks->stores.count; i++) {
        expr total = node_accumulate(g, node, chunks->accumulators.items[i].op,
                                     expr_load(g, chunks->stores.items[i].target, part.at));
        s->totals[first + i] = node_store(g, node, &s->outer, outer.at, total);
    }
}

/* Accumulators that need no others, such as a minimum and a maximum, share their launches. */
static void reduce_all(const struct splitter *s)
{
    const int count = s->node->accumulators.count;
    for (int first = 0, end = 0; first < count; first = end) {
        end++;
        while (end < count && !(s->node->accumulators.items[end].term->has & HAS_ACC))
            end++;
        reduce_results(s, first, reduce_chunks(s, first, end));
    }
}

static void produce_stores(struct node *node)
{
    for (int i = 0; i < node->stores.count; i++) {
        if (!node->stores.items[i].target->is_assembled)
            node->stores.items[i].target->producer = node;
    }
}

/* False if the node allows no chunks. There are none, except where `applies` holds. */
static bool split_rows(struct graph *g, struct node *node, expr applies)
{
    struct splitter s = {.g = g, .node = node};
    if (!axes_as_shape(node, ~node->inner, &s.outer, &s.in_node) || s.outer.rank == MAX_RANK)
        return false;
    s.inner = axes_by_stride(g, node, node->inner, row_address(g, node));
    s.chunks = index_ceiling(g, axes_extent(g, &s.inner), CHUNK);
    s.chunks = expr_select(g, applies, s.chunks, expr_index(g, 0));
    s.totals = arena_array(g->arena, (size_t)node->accumulators.count, sizeof(struct value *));
    reduce_all(&s);
    const expr *results = load_totals(&s, node->accumulators.count, s.in_node.at);
    struct node *for_rows = map_of_stores(g, node, results, false);
    struct node *for_elements = map_of_stores(g, node, results, true);
    if (for_rows->stores.count > 0 && for_elements->stores.count > 0)
        list_push(g->arena, &g->nodes, for_rows);
    produce_stores(for_rows);
    *node = for_elements->stores.count > 0 ? *for_elements : *for_rows;
    produce_stores(node);
    return true;
}

/* The templates for products split a long sum themselves. */
static bool is_product(struct graph *g, const struct target *target, const struct node *node)
{
    struct contraction c;
    return view_as_product(g, node, target, &c) &&
           (!expr_is(c.extents[AXIS_M], 1) || reads_only_constants(g, c.b.element));
}

static bool is_reduction(const struct node *node)
{
    return node->kind == NODE_REDUCE || node->kind == NODE_CONTRACT;
}

void split_long_rows(struct graph *g, const struct target *target, struct node *node)
{
    if (is_reduction(node) && has_long_rows(g, target, node) && !is_product(g, target, node))
        split_rows(g, node, expr_bool(g, true));
}

void shorten_loops(struct graph *g, const struct target *target, struct node *node)
{
    if (!is_reduction(node) || !target->most_loop_steps)
        return;
    /* At worst there is a pass for each accumulator, and one for the stores. */
    expr longest = expr_index(g, target->most_loop_steps / (node->accumulators.count + 1));
    expr overruns = expr_less(g, longest, node_extent(g, node, node->inner));
    if (expr_is(overruns, 1))
        split_rows(g, node, overruns);
    if (expr_is_const(overruns))
        return;
    const int first = g->nodes.count;
    struct node *chunked = node_copy(g, node);
    if (!split_rows(g, chunked, overruns))
        return;
    list_push(g->arena, &g->nodes, chunked);
    for (int i = first; i < g->nodes.count; i++)
        node_restrict(g, g->nodes.items[i], overruns);
    node_restrict(g, node, expr_not(g, overruns));
    for (int i = 0; i < node->stores.count; i++)
        node->stores.items[i].target->is_assembled = true;
}
