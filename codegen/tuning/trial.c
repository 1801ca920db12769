#include "codegen/tuning/trial.h"

#include "codegen/bundle/manifest.h"
#include "codegen/lower/axes.h"

#include <math.h>
#include <string.h>

enum {
    COMPARED_PER_ITEM = 256
};

static const char entrant_prefix[] = "entrant ";

struct builder {
    struct graph *g;
    struct isolated alone;
    expr entrant;
    expr mode;
    expr seed;
    int part_count;
    LIST(const struct schedule *) schedules; /* by node */
};

bool is_entrant_origin(const char *origin)
{
    return strncmp(origin, entrant_prefix, strlen(entrant_prefix)) == 0;
}

/* The nodes that have been added since the last part run together, where `runs` holds. */
static void add_part(struct builder *b, const char *name, expr runs, const struct schedule *s)
{
    struct graph *g = b->g;
    const char *origin = arena_printf(g->arena, "%s%d", name, b->part_count++);
    while (b->schedules.count < g->nodes.count) {
        struct node *node = g->nodes.items[b->schedules.count];
        list_push(g->arena, &node->origins, origin);
        node_restrict(g, node, runs);
        list_push(g->arena, &b->schedules, s);
    }
}

static expr in_mode(const struct builder *b, enum trial_mode mode)
{
    return expr_equal(b->g, b->mode, expr_index(b->g, 1 + mode));
}

static void add_inputs(struct builder *b, int entrants)
{
    struct graph *g = b->g;
    const int sizes = g->symbols.count;
    /* A range of one size would make the symbol a constant. */
    b->entrant = graph_add_symbol(g, "entrant", 1, 1, entrants + 1);
    b->mode = graph_add_symbol(g, "mode", 1, 1, TRIAL_MODES);
    graph_add_input(g, "selector", TYPE_U8, &(struct shape){2, {b->entrant, b->mode}});
    struct value *seed = graph_add_input(g, "seed", TYPE_I32, &(struct shape){0});
    b->seed = expr_cast(g, TYPE_U32, expr_load(g, seed, NULL));
    for (int i = 0; i < sizes; i++)
        graph_add_input(g, g->symbols.items[i].name, TYPE_U8,
                        &(struct shape){1, {g->symbols.items[i].size}});
}

static expr with_word(struct graph *g, enum expr_op op, expr x, double word)
{
    return expr_binary(g, op, x, expr_number(g, TYPE_U32, word));
}

/* Floats lie in [-1, 1) or [0.01, 2.01). Wide integers are 0 or 1, since they may be indices. */
static expr made_up_element(const struct builder *b, const struct value *value, expr offset)
{
    struct graph *g = b->g;
    expr salt = with_word(g, OP_MUL, with_word(g, OP_ADD, b->seed, value->id), 0x9e3779b9);
    expr bits = with_word(g, OP_MUL, expr_add(g, expr_cast(g, TYPE_U32, offset), salt), 0x85ebca6b);
    bits = expr_binary(g, OP_XOR, bits, with_word(g, OP_SHIFT_RIGHT, bits, 15));
    bits = with_word(g, OP_MUL, bits, 0xc2b2ae35);
    if (!dtype_is_float(value->type)) {
        const int kept = dtype_bits(value->type) == 8 && value->type != TYPE_BOOL ? 6 : 1;
        return expr_cast(g, value->type, with_word(g, OP_SHIFT_RIGHT, bits, 32 - kept));
    }
    expr x = expr_mul(g, expr_cast(g, TYPE_F32, with_word(g, OP_SHIFT_RIGHT, bits, 24)),
                      expr_number(g, TYPE_F32, 1.0 / 128));
    expr is_signed = with_word(g, OP_EQUAL, with_word(g, OP_AND, b->seed, 1), 0);
    expr least =
        expr_select(g, is_signed, expr_number(g, TYPE_F32, -1), expr_number(g, TYPE_F32, 0.01));
    return expr_cast(g, value->type, expr_add(g, x, least));
}

/* Scalar kernels build fastest. */
static const struct schedule plain = {"pointwise", .width = 1, .item_m = 1};

static void fill(struct builder *b, struct value *value)
{
    struct graph *g = b->g;
    struct node *map = node_create(g, NODE_MAP);
    expr offset = node_add_outer(g, map, shape_size(g, &value->shape));
    const struct store store = {value, shape_unflatten(g, &value->shape, offset),
                                made_up_element(b, value, offset)};
    value->producer = map;
    list_push(g->arena, &map->stores, store);
    list_push(g->arena, &g->nodes, map);
    add_part(b, "fill ", expr_bool(g, true), &plain);
}

static struct value *evict_caches(struct builder *b, int64_t bytes)
{
    struct graph *g = b->g;
    struct node *map = node_create(g, NODE_MAP);
    const struct shape shape = {1, {expr_index(g, bytes / 64 * 16 + 16)}};
    const struct position p = node_add_outers(g, map, &shape);
    struct value *ballast = node_store(g, map, &shape, p.at, expr_cast(g, TYPE_F32, b->seed));
    add_part(b, "evict ", in_mode(b, TRIAL_COLD), NULL);
    return ballast;
}

/* The context is the move from the old tensor to the new. */
static expr redirect_load(struct graph *g, expr e, const expr *args, void *context)
{
    const struct move *move = context;
    return e->op == OP_LOAD && e->source == move->from ? expr_load(g, move->to, args) : NULL;
}

/* A copy of the workload, with results of its own. Returns its end. */
static struct node *add_workload(struct builder *b)
{
    struct graph *g = b->g;
    struct move link = {0};
    struct node *copy = NULL;
    for (int i = 0; i < b->alone.workload.count; i++) {
        copy = node_copy(g, b->alone.workload.nodes[i]);
        node_rewrite(g, copy, redirect_load, &link);
        for (int j = 0; j < copy->stores.count; j++) {
            struct value *old = copy->stores.items[j].target;
            link = (struct move){old, graph_add_value(g, old->type, &old->shape)};
            link.to->producer = copy;
            copy->stores.items[j].target = link.to;
        }
        list_push(g->arena, &g->nodes, copy);
    }
    return copy;
}

/* 0 if both are NaN, and NaN if one is. Integers that differ do so by 1 at least. */
static expr difference(struct graph *g, expr a, expr b)
{
    expr x = expr_cast(g, TYPE_F32, a);
    expr y = expr_cast(g, TYPE_F32, b);
    expr gap = expr_unary(g, OP_ABS, expr_sub(g, x, y));
    expr zero = expr_number(g, TYPE_F32, 0);
    if (!dtype_is_float(a->type) && dtype_bits(a->type) > 16)
        return expr_select(g, expr_equal(g, a, b), zero,
                           expr_max(g, gap, expr_number(g, TYPE_F32, 1)));
    expr has_number = expr_or(g, expr_equal(g, x, x), expr_equal(g, y, y));
    return expr_select(g, expr_and(g, has_number, expr_not(g, expr_equal(g, x, y))), gap, zero);
}

static void compare(struct builder *b, struct value *actual, struct value *expected)
{
    struct graph *g = b->g;
    struct node *node = node_create(g, NODE_REDUCE);
    expr size = shape_size(g, &actual->shape);
    expr each = expr_index(g, COMPARED_PER_ITEM);
    const struct shape shape = {1, {expr_ceil_div(g, size, each)}};
    expr item = node_add_outer(g, node, shape.dims[0]);
    expr offset = expr_add(g, expr_mul(g, node_add_inner(g, node, each), shape.dims[0]), item);
    const struct position p =
        shape_unflatten(g, &actual->shape, expr_min(g, offset, expr_offset(g, size, -1)));
    expr wanted = expr_load(g, expected, p.at);
    expr magnitude = expr_unary(g, OP_ABS, expr_cast(g, TYPE_F32, wanted));
    const expr terms[TRIAL_OUTPUTS_PER_STORE] = {
        [TRIAL_DIFFERENCES] = difference(g, expr_load(g, actual, p.at), wanted),
        [TRIAL_MAGNITUDES] =
            expr_select(g, expr_less(g, magnitude, expr_number(g, TYPE_F32, INFINITY)), magnitude,
                        expr_number(g, TYPE_F32, 0))};
    for (int i = 0; i < COUNT_OF(terms); i++) {
        expr largest = node_accumulate(g, node, OP_MAX, terms[i]);
        graph_add_output(g, arena_printf(g->arena, "check %d", g->outputs.count),
                         node_store(g, node, &shape, &item, largest));
    }
    add_part(b, "compare ", in_mode(b, TRIAL_CHECK), &plain);
}

/* One comparison then serves all entrants. Each check has a new seed, so leftovers never pass. */
static void share_results(const struct node *first, struct node *entrant)
{
    for (int i = 0; i < first->stores.count; i++) {
        entrant->stores.items[i].target = first->stores.items[i].target;
        entrant->stores.items[i].target->is_assembled = true;
    }
}

static void build_graph(struct builder *b, const struct trial *trial)
{
    struct graph *g = b->g;
    add_inputs(b, trial->count);
    struct value *ballast = evict_caches(b, trial->evicted_bytes);
    for (int i = 0; i < b->alone.sources.count; i++) {
        if (!b->alone.sources.items[i]->data)
            fill(b, b->alone.sources.items[i]);
    }
    const struct node *reference = add_workload(b);
    add_part(b, "reference ", in_mode(b, TRIAL_CHECK), NULL);
    struct node *first = NULL;
    for (int i = 0; i < trial->count; i++) {
        struct node *entrant = add_workload(b);
        first = first ? first : entrant;
        share_results(first, entrant);
        add_part(b, entrant_prefix, expr_equal(g, b->entrant, expr_index(g, 1 + i)),
                 trial->entrants[i]);
    }
    for (int i = 0; i < reference->stores.count; i++)
        compare(b, first->stores.items[i].target, reference->stores.items[i].target);
    graph_add_output(g, "ballast", ballast);
}

bool write_trial(struct graph *model, const struct trial *trial,
                 const struct target *const *plan_targets, int count, struct arena *arena,
                 struct pieces *bundle, struct error *err)
{
    struct builder b = {.alone = isolate(model, &trial->workload, false, arena)};
    b.g = b.alone.g;
    build_graph(&b, trial);
    struct plan **plans = arena_array(arena, (size_t)count, sizeof(struct plan *));
    for (int i = 0; i < count; i++) {
        const struct plan_request request = {plan_targets[i], .tuned = b.schedules.items,
                                             .is_trial = true};
        plans[i] = make_plan(b.g, &request, err);
        if (!plans[i])
            return false;
    }
    struct manifest manifest;
    if (!build_manifest(b.g, plans, count, &manifest, err))
        return false;
    *bundle = lay_out_bundle(arena, &manifest);
    return true;
}
