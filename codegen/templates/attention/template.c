/* Decides whether an attention is one launch, and which schedules serve its dynamic sizes. */
#include "codegen/templates/attention/few.h"

#include "base/integers.h"

#include <math.h>

enum {
    MOST_FEATURES = 1024,
    ROWS_FOR_COPIES = 512,
    SOFTMAX_STEPS = 8 /* of loops, for each key */
};

static struct attention_sizes typical_sizes(struct graph *g, const struct attention *a)
{
    double sizes[ATTENTION_AXES];
    for (int i = 0; i < ATTENTION_AXES; i++)
        sizes[i] = fmax(1, (double)typical_size(g, a->extents[i]));
    return (struct attention_sizes){sizes[ATTENTION_BATCH], sizes[ATTENTION_ROW],
                                    sizes[ATTENTION_KEY], (int)sizes[ATTENTION_DEPTH],
                                    .features = (int)sizes[ATTENTION_FEATURE]};
}

static bool is_head_size(expr extent)
{
    return expr_is_const(extent) && extent->min > 0 && extent->min <= MOST_FEATURES;
}

expr match_attention(struct problem *p, bool suits_target)
{
    struct graph *g = p->gen.g;
    const expr *extents = p->attention->extents;
    if (!suits_target || !is_head_size(extents[ATTENTION_DEPTH]) ||
        !is_head_size(extents[ATTENTION_FEATURE]) || expr_is(extents[ATTENTION_KEY], 0))
        return expr_bool(g, false);
    const struct attention_sizes typical = typical_sizes(g, p->attention);
    /* What fits the most rows in the largest batch fits all sizes. */
    struct attention_sizes largest = typical;
    largest.batch = (double)extents[ATTENTION_BATCH]->max;
    largest.rows = (double)extents[ATTENTION_ROW]->max;
    p->view = &largest;
    const bool fits = p->kind->choose(p).width > 0;
    p->view = arena_copy(g->arena, &typical, sizeof typical);
    return expr_bool(g, fits);
}

/* Adds the variant that is best at `sizes`, to serve the shapes where `applies` holds. */
static void add_range(const struct problem *p, struct attention_sizes sizes, expr applies,
                      struct variants *out)
{
    struct arena *arena = p->gen.g->arena;
    if (expr_is(applies, 0))
        return;
    struct problem *sized = arena_copy(arena, p, sizeof *p);
    sized->view = arena_copy(arena, &sizes, sizeof sizes);
    add_variant(sized, p->kind->choose(sized), applies, out);
}

static expr has_few_rows(struct graph *g, const struct attention *a)
{
    return expr_less_equal(g, a->extents[ATTENTION_ROW], expr_index(g, FEW_QUERIES));
}

static struct attention_sizes sizes_with_few_rows(struct graph *g, const struct attention *a)
{
    struct attention_sizes sizes = typical_sizes(g, a);
    if (sizes.rows > FEW_QUERIES)
        sizes.rows = fmax((double)a->extents[ATTENTION_ROW]->min, FEW_QUERIES / 2.0);
    return sizes;
}

/* A step of the blocked template's loops covers at least two of a key's or a value's numbers. */
static expr most_keys_in_loops(const struct generator *gen, const struct attention *a)
{
    const int64_t each = a->extents[ATTENTION_DEPTH]->min + a->extents[ATTENTION_FEATURE]->min;
    return expr_index(gen->g, gen->target->most_loop_steps / (each / 2 + SOFTMAX_STEPS));
}

/* Where sharing the keys among work-groups is worth a second launch, or loops would be too long. */
static expr pays_to_split(const struct generator *gen, const struct attention *a)
{
    struct graph *g = gen->g;
    if (gen->target->most_loop_steps)
        return expr_less(g, most_keys_in_loops(gen, a), a->extents[ATTENTION_KEY]);
    if (!gen->target->gpu)
        return expr_bool(g, false);
    const int64_t each = a->extents[ATTENTION_DEPTH]->min + a->extents[ATTENTION_FEATURE]->min;
    const struct attention_costs *costs = gen->target->gpu->attention;
    const int most_keys = larger(costs->long_walk / (int)each, PART_KEYS);
    expr is_long = expr_less(g, expr_index(g, most_keys), a->extents[ATTENTION_KEY]);
    expr is_idle = expr_less(g, a->extents[ATTENTION_BATCH], expr_index(g, costs->enough_groups));
    return expr_and(g, has_few_rows(g, a), expr_and(g, is_long, is_idle));
}

/* Two launches: attention over each part of the keys, and a reduction that merges the parts. */
static void add_parts(const struct problem *p, expr is_split, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct attention *a = p->attention;
    expr length =
        p->gen.target->most_loop_steps ? most_keys_in_loops(&p->gen, a) : even_part_length(g, a);
    /* With no parts, their results take no memory. */
    expr count = expr_select(g, is_split, expr_ceil_div(g, a->extents[ATTENTION_KEY], length),
                             expr_index(g, 0));
    const struct attention parts = split_keys(g, a, length, count);
    struct problem in_parts = *p;
    in_parts.attention = arena_copy(g->arena, &parts, sizeof parts);
    in_parts.node = parts.mixture;
    struct attention_sizes sizes = sizes_with_few_rows(g, &parts);
    if (p->gen.target->gpu)
        sizes.batch = fmax(sizes.batch, p->gen.target->gpu->attention->enough_groups);
    add_range(&in_parts, sizes, is_split, out);
    choose_kernels(&(struct problem){p->gen, .node = merge_parts(g, a, &parts, count)}, is_split,
                   out);
}

/* One variant for few rows, one for more, and on a GPU a third for many queries in all. Each is
 * chosen for the typical sizes, moved into its range. */
void choose_attention_variants(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct attention *a = p->attention;
    expr rows = a->extents[ATTENTION_ROW];
    expr queries = expr_mul(g, a->extents[ATTENTION_BATCH], rows);
    expr has_few = has_few_rows(g, a);
    const int many = p->gen.target->gpu ? p->gen.target->gpu->attention->many_queries : 0;
    expr has_many = expr_less_equal(g, expr_index(g, many), queries);
    /* The template for few queries takes all those shapes, or none. */
    expr serves_few = expr_bool(g, expr_is(suits_few_queries(p), 0));
    expr is_split = expr_and(g, serves_few, pays_to_split(&p->gen, a));
    const struct attention_sizes typical = typical_sizes(g, a);

    struct attention_sizes sizes = sizes_with_few_rows(g, a);
    add_range(p, sizes, expr_and(g, expr_and(g, serves_few, has_few), expr_not(g, is_split)), out);
    /* Other targets split only few rows. */
    expr has_more =
        expr_not(g, p->gen.target->most_loop_steps ? expr_or(g, has_few, is_split) : has_few);
    const bool copies = ((const struct attention_sizes *)p->view)->stages_halves &&
                        needs_halves(g, a) && rows->max >= ROWS_FOR_COPIES;
    if (copies)
        has_many = expr_and(g, has_many, expr_less_equal(g, expr_index(g, ROWS_FOR_COPIES), rows));
    sizes.rows = typical.rows > FEW_QUERIES ? typical.rows : fmin((double)rows->max, 128);
    if (sizes.batch * sizes.rows >= many)
        sizes.batch = 0.25 * many / sizes.rows;
    add_range(p, sizes, expr_and(g, has_more, expr_not(g, has_many)), out);
    sizes.batch = typical.batch;
    /* A decoder's typical run is one token; it gets many queries from a long prompt. */
    if (typical.rows <= FEW_QUERIES)
        sizes.rows = fmax(sizes.rows, fmin((double)rows->max, 4.0 * many / sizes.batch));
    if (sizes.batch * sizes.rows < many)
        sizes.batch = 4.0 * many / sizes.rows;
    has_many = expr_and(g, has_more, has_many);
    const struct problem large =
        copies && !expr_is(has_many, 0) ? with_halves(p, has_many, out) : *p;
    add_range(&large, sizes, has_many, out);
    if (!expr_is(is_split, 0))
        add_parts(p, is_split, out);
}
