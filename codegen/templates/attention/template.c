/* Decides whether an attention is one launch, and which schedules serve its dynamic sizes. */
#include "codegen/templates/attention/attention.h"

#include "codegen/units/unit.h"
#include "ir/memo.h"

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

/* The kernel that serves the attention, and the sizes for which a schedule is being chosen. */
struct view {
    const struct attention_kernel *kernel;
    struct attention_sizes sizes;
};

static struct schedule recall(struct graph *g, const struct attention_kernel *how,
                              const struct target *target, const struct attention_sizes *sizes)
{
    const struct {
        const struct attention_kernel *how;
        const struct target *target;
        struct attention_sizes sizes;
    } key = {how, target, *sizes};
    bool is_new = false;
    struct schedule *best = memo_lookup(g, &key, sizeof key, sizeof *best, &is_new);
    if (is_new)
        *best = how->choose(target, sizes);
    return *best;
}

/* NULL if the three nodes are better left apart. */
static const struct attention_kernel *find_kernel(struct graph *g, const struct target *target,
                                                  const struct attention *a)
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
    const struct attention_kernel *const choices[] = {
        suits_unit ? &matrix_attention : NULL,
        target->has_local_memory ? &tiled_attention : &blocked_attention};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i] && recall(g, choices[i], target, &sizes).width > 0)
            return choices[i];
    }
    return NULL;
}

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct view v = {find_kernel(g, p->gen.target, p->attention),
                           typical_attention_sizes(g, p->attention)};
    p->view = arena_copy(g->arena, &v, sizeof v);
    return expr_bool(g, v.kernel != NULL);
}

static bool fits(const struct problem *p, const struct schedule *s)
{
    const struct view *v = p->view;
    return v->kernel->fits(p->gen.target, &v->sizes, s);
}

static struct schedule choose(const struct problem *p)
{
    const struct view *v = p->view;
    return recall(p->gen.g, v->kernel, p->gen.target, &v->sizes);
}

static void list_candidates(const struct problem *p, struct candidates *out)
{
    offer_neighbours(p, choose(p), out);
}

/* Adds the variant that is best at `sizes`, to serve the shapes where `applies` holds. */
static void add_range(const struct problem *p, struct attention_sizes sizes, expr applies,
                      struct variants *out)
{
    struct arena *arena = p->gen.g->arena;
    if (expr_is(applies, 0))
        return;
    struct problem *sized = arena_copy(arena, p, sizeof *p);
    const struct view v = {((const struct view *)p->view)->kernel, sizes};
    sized->view = arena_copy(arena, &v, sizeof v);
    add_variant(sized, choose(sized), applies, out);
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
    sizes.batch = fmax(sizes.batch, ENOUGH_GROUPS);
    add_range(&in_parts, sizes, is_split, out);
    choose_kernels(&(struct problem){p->gen, .node = merge_parts(g, a, &parts, count)}, is_split,
                   out);
}

/* One for few rows, one for many queries in all, and one between. Each is chosen for the typical
 * sizes, moved into its range. */
static void choose_variants(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct attention *a = p->attention;
    expr rows = a->extents[ATTENTION_ROW];
    expr queries = expr_mul(g, a->extents[ATTENTION_BATCH], rows);
    expr has_few = has_few_rows(g, a);
    expr has_many = expr_less_equal(g, expr_index(g, MANY_QUERIES), queries);
    expr is_split = pays_to_split(&p->gen, a);
    const struct attention_sizes typical = typical_attention_sizes(g, a);

    struct attention_sizes sizes = sizes_with_few_rows(g, a);
    add_range(p, sizes, expr_and(g, has_few, expr_not(g, is_split)), out);
    /* Other targets split only few rows. */
    expr has_more =
        expr_not(g, p->gen.target->most_loop_steps ? expr_or(g, has_few, is_split) : has_few);
    sizes.rows = typical.rows > FEW_ROWS ? typical.rows : fmin((double)rows->max, 128);
    if (sizes.batch * sizes.rows >= MANY_QUERIES)
        sizes.batch = 0.25 * MANY_QUERIES / sizes.rows;
    add_range(p, sizes, expr_and(g, has_more, expr_not(g, has_many)), out);
    sizes.batch = typical.batch;
    if (sizes.batch * sizes.rows < MANY_QUERIES)
        sizes.batch = 4.0 * MANY_QUERIES / sizes.rows;
    add_range(p, sizes, expr_and(g, has_more, has_many), out);
    if (!expr_is(is_split, 0))
        add_parts(p, is_split, out);
}

static void write(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    const struct view *v = p->view;
    add_launch(p, v->kernel->write(&p->gen, p->attention, s), out);
}

const struct kernel_template attention_template = {
    .name = "attention",
    .is_for_attention = true,
    .match = match,
    .fits = fits,
    .candidates = list_candidates,
    .choose = choose,
    .choose_variants = choose_variants,
    .write = write,
};
