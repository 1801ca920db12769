/* Decides whether an attention is one launch, and which schedules serve its dynamic sizes. */
#include "codegen/attention/attention.h"

#include "codegen/matrix/unit.h"
#include "codegen/vector_maths.h"

#include <math.h>

enum {
    MOST_FEATURES = 1024,
    FEW_ROWS = 8,        /* as when decoding one token, with grouped heads */
    MANY_QUERIES = 6144, /* from here on, large tiles fill a GPU */
    LONG_WALK = 1 << 18, /* floats of keys and values, for one work-group */
    ENOUGH_GROUPS = 64
};

struct attention_sizes typical_attention_sizes(struct graph *g, const struct attention *a)
{
    double sizes[ATTENTION_AXES];
    for (int i = 0; i < ATTENTION_AXES; i++)
        sizes[i] = fmax(1, (double)typical_size(g, a->extents[i]));
    return (struct attention_sizes){sizes[ATTENTION_BATCH], sizes[ATTENTION_ROW],
                                    sizes[ATTENTION_KEY], (int)sizes[ATTENTION_DEPTH],
                                    (int)sizes[ATTENTION_FEATURE]};
}

static bool is_head_size(expr extent)
{
    return expr_is_const(extent) && extent->min > 0 && extent->min <= MOST_FEATURES;
}

/* The scores of so few rows take little memory, and separate launches spread the keys out. */
static bool has_too_few_rows(const struct target *target, const struct attention_sizes *sizes)
{
    if (target->group_size == 1)
        return sizes->rows < target->vector_width;
    return sizes->rows <= FEW_ROWS && sizes->batch < ENOUGH_GROUPS &&
           sizes->keys * (sizes->depth + sizes->features) > LONG_WALK;
}

static bool may_multiply_halves(const struct node *node)
{
    return suits_matrix_units(node) && matrix_operand_type(node) == TYPE_F16;
}

const struct attention_template *
template_for_attention(struct graph *g, const struct target *target, const struct attention *a)
{
    if (!is_head_size(a->extents[ATTENTION_DEPTH]) ||
        !is_head_size(a->extents[ATTENTION_FEATURE]) || expr_is(a->extents[ATTENTION_KEY], 0))
        return NULL;
    /* What fits the most rows in the largest batch fits all sizes. */
    struct attention_sizes sizes = typical_attention_sizes(g, a);
    sizes.rows = (double)a->extents[ATTENTION_ROW]->max;
    if (has_too_few_rows(target, &sizes))
        return NULL;
    sizes.batch = (double)a->extents[ATTENTION_BATCH]->max;
    const bool suits_unit =
        target->matrix_unit && may_multiply_halves(a->products) && may_multiply_halves(a->mixture);
    const struct attention_template *const choices[] = {
        suits_unit ? target->matrix_unit->attention : NULL,
        target->group_size > 1 ? &tiled_attention : &blocked_attention};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i] && choices[i]->choose(target, &sizes).kind == TEMPLATE_ATTENTION)
            return choices[i];
    }
    return NULL;
}

struct variants {
    const struct attention_template *how;
    int count;
    struct variant items[MAX_VARIANTS];
};

/* A tuned schedule serves only the range that it was tuned in. */
static bool obeys(const struct generator *gen, const struct variants *variants,
                  const struct attention_sizes *sizes, expr range)
{
    return is_forced(gen, TEMPLATE_ATTENTION) &&
           variants->how->fits(gen->target, sizes, gen->forced) &&
           (!gen->is_tuned || typical_size(gen->g, range));
}

static void add_variant(const struct generator *gen, struct variants *variants,
                        const struct attention_sizes *sizes, expr applies)
{
    if (expr_is(applies, 0))
        return;
    const struct schedule s = obeys(gen, variants, sizes, applies)
                                  ? *gen->forced
                                  : variants->how->choose(gen->target, sizes);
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
    struct variants variants = {.how = template_for_attention(g, gen->target, a)};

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
        add_launch(gen, &list, variants.how->write(gen, &a, &variant->schedule), variant->applies);
    }
    describe(g, &a, mixture);
    return list;
}
