/* Decides whether an attention is one launch, and which schedules serve its dynamic sizes. */
#include "codegen/attention/attention.h"

#include "codegen/vector_maths.h"

#include <math.h>

enum {
    MOST_FEATURES = 1024,
    FEW_ROWS = 8,        /* as when decoding one token, with grouped heads */
    MANY_QUERIES = 6144, /* from here on, large tiles fill a GPU */
    LONG_WALK = 1 << 18, /* floats of keys and values, for one work-group */
    ENOUGH_GROUPS = 64
};

static bool is_head_size(expr extent)
{
    return expr_is_const(extent) && extent->min > 0 && extent->min <= MOST_FEATURES;
}

/* The scores of so few rows take little memory, and separate launches spread the keys out. */
static bool has_too_few_rows(const struct generator *gen, const struct attention *a,
                             const struct attention_sizes *sizes)
{
    const int64_t rows = a->extents[ATTENTION_ROW]->max;
    if (gen->target->group_size == 1)
        return rows < gen->target->vector_width;
    return rows <= FEW_ROWS && sizes->batch < ENOUGH_GROUPS &&
           sizes->keys * (sizes->depth + sizes->features) > LONG_WALK;
}

bool is_worth_fusing(const struct generator *gen, const struct attention *a)
{
    if (!is_head_size(a->extents[ATTENTION_DEPTH]) ||
        !is_head_size(a->extents[ATTENTION_FEATURE]) || expr_is(a->extents[ATTENTION_KEY], 0))
        return false;
    struct attention_sizes sizes = typical_attention_sizes(gen->g, a);
    sizes.rows = (double)a->extents[ATTENTION_ROW]->max; /* what fits these fits fewer */
    return !has_too_few_rows(gen, a, &sizes) &&
           choose_attention_schedule(gen->target, &sizes).kind == TEMPLATE_ATTENTION;
}

bool attention_fits(const struct target *target, const struct attention_sizes *sizes,
                    const struct schedule *s)
{
    struct attention_tiles tiles;
    if (target->group_size > 1)
        return lay_out_attention(target, sizes, s, &tiles);
    return blocked_attention_fits(target, sizes, s);
}

/* A tuned schedule replaces only the variant that serves the typical sizes. */
static bool obeys(const struct generator *gen, const struct attention_sizes *sizes, expr applies)
{
    return is_forced(gen, TEMPLATE_ATTENTION) && attention_fits(gen->target, sizes, gen->forced) &&
           (!gen->is_tuned || typical_size(gen->g, applies));
}

struct variants {
    int count;
    struct variant items[MAX_VARIANTS];
};

static void add_variant(const struct generator *gen, struct variants *variants,
                        const struct attention_sizes *sizes, expr applies)
{
    if (expr_is(applies, 0))
        return;
    const struct schedule s =
        obeys(gen, sizes, applies) ? *gen->forced : choose_attention_schedule(gen->target, sizes);
    struct variant *last = &variants->items[variants->count > 0 ? variants->count - 1 : 0];
    if (variants->count > 0 && schedule_equal(&last->schedule, &s))
        last->applies = expr_or(gen->g, last->applies, applies);
    else
        variants->items[variants->count++] = (struct variant){s, applies};
}

/* One for few rows, one for many queries in all, and one between. Each is chosen for the typical
 * sizes, moved into its range. */
static struct variants choose_variants(const struct generator *gen, const struct attention *a)
{
    struct graph *g = gen->g;
    expr rows = a->extents[ATTENTION_ROW];
    expr queries = expr_mul(g, a->extents[ATTENTION_BATCH], rows);
    expr has_few = expr_less_equal(g, rows, expr_index(g, FEW_ROWS));
    expr has_many = expr_less_equal(g, expr_index(g, MANY_QUERIES), queries);
    const struct attention_sizes typical = typical_attention_sizes(g, a);
    struct variants variants = {0};

    struct attention_sizes sizes = typical;
    sizes.rows = typical.rows > FEW_ROWS ? fmax((double)rows->min, 4) : typical.rows;
    add_variant(gen, &variants, &sizes, has_few);
    sizes.rows = typical.rows > FEW_ROWS ? typical.rows : fmin((double)rows->max, 128);
    if (sizes.batch * sizes.rows >= MANY_QUERIES)
        sizes.batch = 0.25 * MANY_QUERIES / sizes.rows;
    add_variant(gen, &variants, &sizes, expr_not(g, expr_or(g, has_few, has_many)));
    sizes.batch = typical.batch;
    if (sizes.batch * sizes.rows < MANY_QUERIES)
        sizes.batch = 4.0 * MANY_QUERIES / sizes.rows;
    add_variant(gen, &variants, &sizes, expr_and(g, expr_not(g, has_few), has_many));
    return variants;
}

/* As one contraction with as many multiply-adds. */
static void describe(struct graph *g, const struct attention *a, struct node *mixture)
{
    struct node whole = {.kind = NODE_CONTRACT, .stores = mixture->stores};
    for (int i = ATTENTION_BATCH; i <= ATTENTION_KEY; i++)
        node_add_outer(g, &whole, a->extents[i]);
    node_add_inner(g, &whole,
                   expr_add(g, a->extents[ATTENTION_DEPTH], a->extents[ATTENTION_FEATURE]));
    node_inherit_origins(g, &whole, a->products);
    node_inherit_origins(g, &whole, a->softmax);
    node_inherit_origins(g, &whole, mixture);
    *mixture = whole;
}

struct launches write_attention(const struct generator *gen, const struct attention *found,
                                struct node *mixture)
{
    struct graph *g = gen->g;
    struct attention a = *found;
    a.mixture = mixture;
    if (gen->target->suits == CPU_DEVICE) {
        spell_out_slow_functions(g, mixture);
        a.score = without_slow_functions(g, a.score);
    }
    const struct variants variants = choose_variants(gen, &a);
    struct launches list = {0};
    for (int i = 0; i < variants.count; i++) {
        const struct variant *variant = &variants.items[i];
        const struct launch *launch =
            (gen->target->group_size > 1 ? write_tiled_attention
                                         : write_blocked_attention)(gen, &a, &variant->schedule);
        add_launch(gen, &list, launch, variant->applies);
    }
    describe(g, &a, mixture);
    return list;
}
