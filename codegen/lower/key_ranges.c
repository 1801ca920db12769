/* Finds the keys that an attention's mask leaves visible, so that its kernel can skip the rest.
 *
 * The mask is what remains of a score when the product is 0. A key is hidden from a row if its mask
 * lies so far below the row's largest that its weight is 0 whatever the products are. So a wholly
 * masked row hides no key, and is computed as ever. Because the mask is evaluated, it may have any
 * form: a comparison of positions, a constant, or an input. That takes a pass over the rows and
 * keys, but only one for all the heads and layers that share it. */
#include "codegen/lower/key_ranges.h"

#include "codegen/lower/axes.h"
#include "ir/address.h"

#include <math.h>

enum {
    LEAST_ROWS = 16, /* with less than these, the two launches take longer than they save */
    LEAST_KEYS = 256,
    LEAST_SCORES = 1 << 16,
    STEPS_PER_KEY = 4, /* of loops, at most */
    LARGEST_HALF = 65504
};

/* How far below the largest a hiding mask lies. Scores that differ by as much have no digit left
 * that a softmax could use. */
static const double float_gap = 1e8;
static const double half_gap = 65000;

/* An expr_rule. The result is no further from the score than a multiple of the product; where that
 * cannot be said, `*is_known` is cleared. */
static expr drop_product(struct graph *g, expr e, const expr *args, void *is_known)
{
    if (!(e->has & HAS_ACC))
        return e;
    bool is_all_product = true;
    for (int i = 0; i < e->count; i++)
        is_all_product &= !(e->args[i]->has & HAS_ACC) || expr_is(args[i], 0);
    const bool passes_on = e->op == OP_ADD || e->op == OP_FUSED_ADD || e->op == OP_SUB ||
                           e->op == OP_MIN || e->op == OP_MAX || e->op == OP_CAST ||
                           (e->op == OP_SELECT && !(e->args[0]->has & HAS_ACC));
    const bool scales = (e->op == OP_MUL || e->op == OP_DIV) && expr_is_uniform(e->args[1]);
    if (passes_on || (scales && !is_all_product))
        return NULL;
    *(bool *)is_known &= is_all_product && e->op != OP_SELECT;
    return expr_number(g, e->type, 0);
}

/* The mixture's axes that make up one of the attention's. */
static uint64_t axes_of(const struct attention *a, enum attention_axis axis)
{
    uint64_t axes = 0;
    for (int i = 0; i < a->mixture->axis_count; i++)
        axes |= a->point[i]->vars & var_bit((int)axis) ? var_bit(i) : 0;
    return axes;
}

/* 0 unless the mask may hide different keys from different rows, and is cheap to evaluate. A bias
 * that is as large as the scores, or that another product gives, is not. */
static double find_gap(struct graph *g, const struct attention *a, expr mask)
{
    const uint64_t rows = axes_of(a, ATTENTION_ROW);
    const uint64_t keys = axes_of(a, ATTENTION_KEY);
    const uint64_t features = axes_of(a, ATTENTION_FEATURE);
    const uint64_t scores = axes_of(a, ATTENTION_BATCH) | rows | keys;
    const struct expr_list parts = expr_parts(g, g->arena, &mask, 1);
    bool may_hide = false;
    bool has_halves = false;
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (!dtype_is_float(e->type))
            continue;
        const bool is_square = e->op == OP_LOAD && (e->vars & rows) && (e->vars & keys);
        if (is_square && (e->vars == scores ||
                          (e->source->producer && e->source->producer->kind == NODE_CONTRACT)))
            return 0;
        may_hide |= is_square || (expr_is_const(e) && fabs(e->constant.f) >= LARGEST_HALF);
        has_halves |= e->type == TYPE_F16 || expr_is(e, -LARGEST_HALF);
    }
    if (!may_hide || !(mask->vars & rows) || !(mask->vars & keys) || (mask->vars & features))
        return 0;
    return has_halves ? half_gap : float_gap;
}

static expr pays(struct graph *g, const struct target *target, const struct attention *a, expr mask)
{
    expr rows = node_extent(g, a->mixture, mask->vars & axes_of(a, ATTENTION_ROW));
    expr keys = a->extents[ATTENTION_KEY];
    expr is_large = expr_and(g, expr_less_equal(g, expr_index(g, LEAST_ROWS), rows),
                             expr_less_equal(g, expr_index(g, LEAST_KEYS), keys));
    is_large = expr_and(g, is_large,
                        expr_less_equal(g, expr_index(g, LEAST_SCORES), expr_mul(g, rows, keys)));
    if (!target->most_loop_steps)
        return is_large;
    return expr_and(
        g, is_large,
        expr_less_equal(g, keys, expr_index(g, target->most_loop_steps / STEPS_PER_KEY)));
}

/* Each row's range, over the attention's batch and row. The node has only the mask's own axes. */
static struct key_range store_rows(struct graph *g, const struct attention *a, expr mask, expr runs)
{
    const double gap = find_gap(g, a, mask);
    struct node *node = create_helper(g, NODE_REDUCE, a->softmax);
    struct shape shape;
    struct position in_mixture;
    axes_as_shape(a->mixture, mask->vars & ~a->mixture->inner, &shape, &in_mixture);
    const struct position own = node_add_outers(g, node, &shape);
    const expr flat[MAX_AXES] = {[ATTENTION_KEY] =
                                     node_add_inner(g, node, a->extents[ATTENTION_KEY])};
    expr point[MAX_AXES] = {0};
    expr index[MAX_RANK] = {0};
    for (int i = 0; i < a->mixture->axis_count; i++)
        point[i] = expr_at(g, a->point[i], flat, NULL);
    for (int i = 0; i < shape.rank; i++) {
        point[in_mixture.at[i]->number] = own.at[i];
        index[i] = a->point[in_mixture.at[i]->number];
    }
    mask = expr_at(g, mask, point, NULL);
    expr largest = node_accumulate(g, node, OP_MAX, mask);
    expr is_hidden = expr_less(g, mask, expr_sub(g, largest, expr_number(g, TYPE_F32, gap)));
    expr key = expr_cast(g, TYPE_I32, flat[ATTENTION_KEY]);
    expr first = node_accumulate(
        g, node, OP_MIN, expr_select(g, is_hidden, expr_number(g, TYPE_I32, INT32_MAX), key));
    expr last = node_accumulate(g, node, OP_MAX,
                                expr_select(g, is_hidden, expr_number(g, TYPE_I32, 0), key));
    expr end = expr_add(g, last, expr_number(g, TYPE_I32, 1));
    node_restrict(g, node, runs);
    struct value *firsts = node_store(g, node, &shape, own.at, first);
    struct value *ends = node_store(g, node, &shape, own.at, end);
    return (struct key_range){expr_load(g, firsts, index), expr_load(g, ends, index)};
}

static void store_blocks(struct graph *g, const struct attention *a, struct key_range rows,
                         struct key_ranges *out)
{
    struct node *node = create_helper(g, NODE_REDUCE, a->softmax);
    expr count = a->extents[ATTENTION_ROW];
    const struct shape shape = {2,
                                {a->extents[ATTENTION_BATCH], index_ceiling(g, count, RANGE_ROWS)}};
    const struct position own = node_add_outers(g, node, &shape);
    expr row =
        index_combine(g, own.at[1], RANGE_ROWS, node_add_inner(g, node, expr_index(g, RANGE_ROWS)));
    const expr point[MAX_AXES] = {own.at[0], expr_min(g, row, expr_offset(g, count, -1))};
    expr first = node_accumulate(g, node, OP_MIN, expr_at(g, rows.first, point, NULL));
    expr end = node_accumulate(g, node, OP_MAX, expr_at(g, rows.end, point, NULL));
    node_restrict(g, node, out->exist);
    out->firsts = node_store(g, node, &shape, own.at, first);
    out->ends = node_store(g, node, &shape, own.at, end);
}

static expr mask_of(struct graph *g, expr score)
{
    bool is_known = true;
    expr mask = expr_rewrite(g, score, drop_product, &is_known);
    return is_known ? mask : NULL;
}

/* Each layer's cache may have a symbol of its own for its length, though all are equally long. So
 * only the run can tell whether ranges have as many keys as another attention. */
static bool may_serve(struct graph *g, const struct key_ranges *known,
                      const struct key_ranges *wanted)
{
    expr keys = known->extents[ATTENTION_KEY];
    const expr point[MAX_AXES] = {[ATTENTION_KEY] = expr_var(g, ATTENTION_KEY, keys)};
    return known->extents[ATTENTION_BATCH] == wanted->extents[ATTENTION_BATCH] &&
           known->extents[ATTENTION_ROW] == wanted->extents[ATTENTION_ROW] &&
           typical_size(g, keys) == typical_size(g, wanted->extents[ATTENTION_KEY]) &&
           known->mask == expr_substitute(g, wanted->mask, point, MAX_AXES);
}

const struct key_ranges *find_key_ranges(struct graph *g, const struct target *target,
                                         const struct attention *a, struct key_ranges_list *known)
{
    expr mask = mask_of(g, a->unflattened_score);
    struct shape shape;
    struct position position;
    if (!mask || find_gap(g, a, mask) == 0 ||
        !axes_as_shape(a->mixture, mask->vars, &shape, &position))
        return NULL;
    struct key_ranges ranges = {.mask = expr_at(g, mask, a->point, NULL),
                                .extents = a->extents,
                                .exist = pays(g, target, a, mask)};
    if (expr_is(ranges.exist, 0))
        return NULL;
    for (int i = 0; i < known->count; i++) {
        const struct key_ranges *same = known->items[i];
        if (!may_serve(g, same, &ranges))
            continue;
        expr is_as_long = expr_equal(g, same->extents[ATTENTION_KEY], a->extents[ATTENTION_KEY]);
        ranges.exist = expr_and(g, same->exist, is_as_long);
        ranges.firsts = same->firsts;
        ranges.ends = same->ends;
        return arena_copy(g->arena, &ranges, sizeof ranges);
    }
    store_blocks(g, a, store_rows(g, a, mask, ranges.exist), &ranges);
    list_push(g->arena, known, arena_copy(g->arena, &ranges, sizeof ranges));
    return known->items[known->count - 1];
}

struct key_range visible_keys(struct graph *g, const struct key_ranges *ranges, expr batch,
                              expr first_row, int rows)
{
    const bool is_aligned = rows % RANGE_ROWS == 0 || RANGE_ROWS % rows == 0;
    const int blocks = (rows + RANGE_ROWS - 1) / RANGE_ROWS + !is_aligned;
    expr keys = ranges->extents[ATTENTION_KEY];
    expr last_block = expr_offset(g, ranges->firsts->shape.dims[1], -1);
    expr first = NULL;
    expr end = NULL;
    for (int i = 0; i < blocks; i++) {
        expr block = expr_offset(g, index_quotient(g, first_row, RANGE_ROWS), i);
        const expr index[] = {batch, expr_min(g, block, last_block)};
        expr own_first = expr_load(g, ranges->firsts, index);
        expr own_end = expr_load(g, ranges->ends, index);
        first = first ? expr_min(g, first, own_first) : own_first;
        end = end ? expr_max(g, end, own_end) : own_end;
    }
    expr zero = expr_index(g, 0);
    first = expr_min(g, expr_max(g, expr_cast(g, TYPE_INDEX, first), zero), keys);
    end = expr_min(g, expr_max(g, expr_cast(g, TYPE_INDEX, end), zero), keys);
    return (struct key_range){expr_select(g, ranges->exist, first, zero),
                              expr_select(g, ranges->exist, end, keys)};
}
