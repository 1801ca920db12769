/* Decides whether an attention is one launch, and which schedules serve its dynamic sizes. */
#include "codegen/templates/attention/attention.h"

#include "codegen/lower/vector_maths.h"
#include "codegen/units/unit.h"
#include "ir/memo.h"

#include <assert.h>
#include <math.h>

enum {
    MOST_FEATURES = 1024,
    FEW_ROWS = 8,        /* as when decoding one token, with grouped heads */
    MANY_QUERIES = 6144, /* from here on, large tiles fill a GPU */
    LONG_WALK = 1 << 16, /* floats of keys and values, for one work-group */
    ENOUGH_GROUPS = 64,
    SOFTMAX_STEPS = 8 /* of loops, for each key */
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

static bool may_multiply_halves(const struct target *target, const struct node *node)
{
    return suits_matrix_unit(target->matrix_unit, node) && matrix_operand_type(node) == TYPE_F16;
}

static struct schedule choose(struct graph *g, const struct attention_template *how,
                              const struct target *target, const struct attention_sizes *sizes)
{
    const struct {
        const struct attention_template *how;
        const struct target *target;
        struct attention_sizes sizes;
    } key = {how, target, *sizes};
    bool is_new = false;
    struct schedule *best = memo_lookup(g, &key, sizeof key, sizeof *best, &is_new);
    if (is_new)
        *best = how->choose(target, sizes);
    return *best;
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
    /* Rows that cannot fill a vector have few scores, and other templates go along the keys. */
    if (!target->has_local_memory && sizes.rows < target->vector_width)
        return NULL;
    sizes.batch = (double)a->extents[ATTENTION_BATCH]->max;
    const bool suits_unit =
        may_multiply_halves(target, a->products) && may_multiply_halves(target, a->mixture);
    const struct attention_template *const choices[] = {
        suits_unit ? &matrix_attention : NULL,
        target->has_local_memory ? &tiled_attention : &blocked_attention};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i] && choose(g, choices[i], target, &sizes).kind == TEMPLATE_ATTENTION)
            return choices[i];
    }
    return NULL;
}

struct variants {
    const struct attention_template *how;
    expr is_split; /* at these sizes none of them applies */
    int count;
    struct variant items[MAX_VARIANTS];
};

/* A tuned schedule serves only the range that it was tuned in. */
static struct schedule schedule_for(const struct generator *gen,
                                    const struct attention_template *how,
                                    const struct attention_sizes *sizes, expr range)
{
    const bool obeys = is_forced(gen, TEMPLATE_ATTENTION) &&
                       how->fits(gen->target, sizes, gen->forced) &&
                       (!gen->is_tuned || typical_size(gen->g, range));
    return obeys ? *gen->forced : choose(gen->g, how, gen->target, sizes);
}

static void add_variant(const struct generator *gen, struct variants *variants,
                        const struct attention_sizes *sizes, expr applies)
{
    if (expr_is(applies, 0))
        return;
    const struct schedule s = schedule_for(gen, variants->how, sizes, applies);
    struct variant *last = &variants->items[variants->count > 0 ? variants->count - 1 : 0];
    if (variants->count > 0 && schedule_equal(&last->schedule, &s))
        last->applies = expr_or(gen->g, last->applies, applies);
    else
        variants->items[variants->count++] = (struct variant){s, applies};
}

static expr has_few_rows(struct graph *g, const struct attention *a)
{
    return expr_less_equal(g, a->extents[ATTENTION_ROW], expr_index(g, FEW_ROWS));
}

static struct attention_sizes sizes_with_few_rows(struct graph *g, const struct attention *a)
{
    struct attention_sizes sizes = typical_attention_sizes(g, a);
    if (sizes.rows > FEW_ROWS)
        sizes.rows = fmax((double)a->extents[ATTENTION_ROW]->min, FEW_ROWS / 2.0);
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
    if (!gen->target->has_local_memory)
        return expr_bool(g, false);
    const int64_t each = a->extents[ATTENTION_DEPTH]->min + a->extents[ATTENTION_FEATURE]->min;
    const int64_t most_keys = LONG_WALK / each > PART_KEYS ? LONG_WALK / each : PART_KEYS;
    expr is_long = expr_less(g, expr_index(g, most_keys), a->extents[ATTENTION_KEY]);
    expr is_idle = expr_less(g, a->extents[ATTENTION_BATCH], expr_index(g, ENOUGH_GROUPS));
    return expr_and(g, has_few_rows(g, a), expr_and(g, is_long, is_idle));
}

static void write_parts(const struct generator *gen, const struct attention *a,
                        const struct variants *variants, struct launches *list)
{
    struct graph *g = gen->g;
    expr length =
        gen->target->most_loop_steps ? most_keys_in_loops(gen, a) : even_part_length(g, a);
    /* With no parts, their results take no memory. */
    expr count = expr_select(g, variants->is_split,
                             expr_ceil_div(g, a->extents[ATTENTION_KEY], length), expr_index(g, 0));
    const struct attention parts = split_keys(g, a, length, count);
    struct attention_sizes sizes = sizes_with_few_rows(g, &parts);
    sizes.batch = fmax(sizes.batch, ENOUGH_GROUPS);
    const struct schedule s = schedule_for(gen, variants->how, &sizes, variants->is_split);
    add_launch(gen, list, variants->how->write(gen, &parts, &s), variants->is_split);
    write_simple_kernel(gen, merge_parts(g, a, &parts, count), list);
    restrict_launches(g, &list->steps[list->count - 1], 1, variants->is_split);
}

/* One for few rows, one for many queries in all, and one between. Each is chosen for the typical
 * sizes, moved into its range. */
static struct variants choose_variants(const struct generator *gen, const struct attention *a)
{
    struct graph *g = gen->g;
    expr rows = a->extents[ATTENTION_ROW];
    expr queries = expr_mul(g, a->extents[ATTENTION_BATCH], rows);
    expr has_few = has_few_rows(g, a);
    expr has_many = expr_less_equal(g, expr_index(g, MANY_QUERIES), queries);
    const struct attention_sizes typical = typical_attention_sizes(g, a);
    struct variants variants = {.how = template_for_attention(g, gen->target, a),
                                .is_split = pays_to_split(gen, a)};
    assert(variants.how);

    struct attention_sizes sizes = sizes_with_few_rows(g, a);
    add_variant(gen, &variants, &sizes, expr_and(g, has_few, expr_not(g, variants.is_split)));
    /* Other targets split only few rows. */
    expr has_more = expr_not(
        g, gen->target->most_loop_steps ? expr_or(g, has_few, variants.is_split) : has_few);
    sizes.rows = typical.rows > FEW_ROWS ? typical.rows : fmin((double)rows->max, 128);
    if (sizes.batch * sizes.rows >= MANY_QUERIES)
        sizes.batch = 0.25 * MANY_QUERIES / sizes.rows;
    add_variant(gen, &variants, &sizes, expr_and(g, has_more, expr_not(g, has_many)));
    sizes.batch = typical.batch;
    if (sizes.batch * sizes.rows < MANY_QUERIES)
        sizes.batch = 4.0 * MANY_QUERIES / sizes.rows;
    add_variant(gen, &variants, &sizes, expr_and(g, has_more, has_many));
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
    if (gen->target->has_slow_builtins) {
        spell_out_slow_functions(g, mixture);
        a.score = without_slow_functions(g, a.score);
    }
    const struct variants variants = choose_variants(gen, &a);
    struct launches list = {0};
    for (int i = 0; i < variants.count; i++) {
        const struct variant *variant = &variants.items[i];
        add_launch(gen, &list, variants.how->write(gen, &a, &variant->schedule), variant->applies);
    }
    if (!expr_is(variants.is_split, 0))
        write_parts(gen, &a, &variants, &list);
    describe(g, &a, mixture);
    return list;
}
