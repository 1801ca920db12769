/* Takes the shapes with few queries from the other templates of attention. Where those would leave
 * a GPU idle, several work-groups share a long row of keys, and a second launch merges their
 * results. */
#include "codegen/templates/attention/few.h"

#include "base/integers.h"
#include "codegen/units/unit.h"

enum {
    LEAST_KEYS = 64,
    MOST_ROWS = 2 * FEW_QUERIES, /* if the batch is too small to fill the device */
    MOST_ITEM_KEYS = 4,
    MOST_FETCHED_FLOATS = 64, /* of keys and values, in a work-item */
    SPARE_REGISTERS = 74
};

static bool suits_head(expr extent)
{
    return expr_is_const(extent) && extent->min > 0 && extent->min <= LARGEST_FEW_HEAD &&
           extent->min % FEW_WIDTH == 0;
}

expr suits_few_queries(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const expr *extents = p->attention->extents;
    if (!target->has_local_memory || !suits_head(extents[ATTENTION_DEPTH]) ||
        !suits_head(extents[ATTENTION_FEATURE]) || extents[ATTENTION_KEY]->max < LEAST_KEYS)
        return expr_bool(g, false);
    expr is_idle = expr_less(g, extents[ATTENTION_BATCH],
                             expr_index(g, target->gpu->attention->enough_groups));
    return expr_less_equal(
        g, extents[ATTENTION_ROW],
        expr_select(g, is_idle, expr_index(g, MOST_ROWS), expr_index(g, FEW_QUERIES)));
}

static expr match(struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct key_turns whole = {p->attention, expr_index(g, 1), NULL};
    p->view = arena_copy(g->arena, &whole, sizeof whole);
    return suits_few_queries(p);
}

static int64_t head_sizes(const struct attention *a)
{
    return a->extents[ATTENTION_DEPTH]->min + a->extents[ATTENTION_FEATURE]->min;
}

/* Roughly, by what NVIDIA's assembler allots. */
static int count_registers(const struct attention *a, const struct schedule *s)
{
    return (int)(s->item_n * head_sizes(a) / KEY_LANES) * 3 / 2 + SPARE_REGISTERS;
}

/* In a chain a second launch costs little, and other kernels want two groups on a compute unit. */
static bool is_chained(const struct problem *p)
{
    const struct matrix_unit *unit = p->gen.target->matrix_unit;
    return unit && unit->chaining && typical_size(p->gen.g, suits_few_queries(p));
}

/* The heads that share a key. */
static int rows_per_query(struct graph *g, expr rows)
{
    int heads = MOST_ROWS;
    while (!expr_divisible(g, rows, heads))
        heads--;
    return heads;
}

/* If the typical sizes are a prompt's, the schedule is the one for a single token. */
static struct schedule choose(const struct problem *p)
{
    const struct target *target = p->gen.target;
    expr extent = p->attention->extents[ATTENTION_ROW];
    int64_t rows = typical_size(p->gen.g, extent);
    if (rows > MOST_ROWS)
        rows = rows_per_query(p->gen.g, extent);
    struct schedule s = {"few_queries", .item_m = rows > 2 ? FEW_WIDTH : (int)larger(rows, 1)};
    const int registers = is_chained(p) ? target->gpu->units.registers / (2 * target->group_size)
                                        : target->gpu->attention_registers;
    s.item_n = MOST_ITEM_KEYS;
    while (s.item_n > 1 && (count_registers(p->attention, &s) > registers ||
                            s.item_n * head_sizes(p->attention) / KEY_LANES > MOST_FETCHED_FLOATS))
        s.item_n /= 2;
    s.tile_n = s.item_n * target->group_size / KEY_LANES;
    while (s.item_m > 1 && !few_queries_fit(p, &s))
        s.item_m /= 2;
    return s;
}

/* The work-groups that could share each row's keys and still all run at once. */
static expr count_spare_groups(const struct problem *p, const struct schedule *s)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const expr *extents = p->attention->extents;
    expr groups =
        expr_mul(g, extents[ATTENTION_BATCH], index_ceiling(g, extents[ATTENTION_ROW], s->item_m));
    const struct compute_units *units = &target->gpu->units;
    const int each = units->registers / (count_registers(p->attention, s) * target->group_size);
    expr room = expr_index(g, (int64_t)units->count * larger(1, smaller(each, 2)));
    return expr_min(g, expr_floor_div(g, room, expr_max(g, groups, expr_index(g, 1))),
                    expr_index(g, MOST_TURNS));
}

static const struct problem *with_turns(const struct problem *p, struct node *node,
                                        struct key_turns turns)
{
    struct problem *copy = arena_copy(p->gen.g->arena, p, sizeof *p);
    copy->node = node;
    copy->view = arena_copy(p->gen.g->arena, &turns, sizeof turns);
    return copy;
}

static void add_turns(const struct problem *p, const struct schedule *s, expr is_split,
                      struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct attention *a = p->attention;
    expr keys = a->extents[ATTENTION_KEY];
    expr count = expr_min(g, count_spare_groups(p, s), index_ceiling(g, keys, s->tile_n));
    /* With no turns, their results take no memory. */
    count = expr_select(g, is_split, count, expr_index(g, 0));
    const struct attention parts = split_keys(g, a, keys, count);
    const struct key_turns turns = {arena_copy(g->arena, &parts, sizeof parts), count, NULL};
    const struct problem *shared = with_turns(p, parts.mixture, turns);
    const struct key_turns whole = {a, expr_index(g, 1), shared->view};
    add_variant(shared, *s, is_split, out);
    add_variant(with_turns(p, merge_parts(g, a, &parts, count), whole), *s, is_split, out);
}

static void choose_variants(const struct problem *p, struct variants *out)
{
    struct graph *g = p->gen.g;
    const struct schedule s = choose(p);
    const int long_walk = is_chained(p) ? 0 : p->gen.target->gpu->attention->long_walk;
    const int64_t most_keys = long_walk / head_sizes(p->attention);
    expr is_long = expr_less(g, expr_index(g, most_keys), p->attention->extents[ATTENTION_KEY]);
    expr is_split = expr_and(g, is_long, expr_less(g, expr_index(g, 1), count_spare_groups(p, &s)));
    add_variant(p, s, expr_not(g, is_split), out);
    is_split = expr_and(g, is_split, p->sizes);
    if (!expr_is(is_split, 0))
        add_turns(p, &s, is_split, out);
}

const struct kernel_template few_queries_template = {
    .name = "few_queries",
    .is_for_attention = true,
    .match = match,
    .fits = few_queries_fit,
    .candidates = offer_neighbours,
    .choose = choose,
    .choose_variants = choose_variants,
    .write = write_few_queries,
};
