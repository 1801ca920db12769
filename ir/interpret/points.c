/* In a scan, sort, scatter or filter, a point depends on earlier ones, so they run one by one. */
#include "ir/interpret/execution.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* An expression, ready to be evaluated at the block's point. */
struct probe {
    struct program *program;
    const struct lanes *lanes;
};

struct walk {
    struct execution *x;
    const struct node *node;
    struct error *err;
    int64_t row;       /* the outer point, counting from 1 */
    int64_t length;    /* of the first inner axis */
    int64_t *along[2]; /* where the first two inner axes are */
    int64_t missing_axis;
    struct probe condition;
    struct probe limit;
    int64_t *writers;      /* of a scatter, by offset: the last row that wrote there, or 0 */
    union scalar *numbers; /* scratch: one for each accumulator at each point of a row */
    struct ranked *ranks;
};

struct ranked {
    const struct walk *walk;
    int64_t point;
};

static struct probe probe_create(const struct block *block, expr e)
{
    if (!e)
        return (struct probe){0};
    struct program *program = program_create(block, &e, 1);
    return (struct probe){program, program_lanes(program, e)};
}

static bool evaluate(const struct walk *w, struct probe probe, union scalar *x)
{
    program_run(probe.program, UINT64_MAX);
    *x = probe.lanes->x[0];
    return lanes_check(&w->x->block, probe.lanes, w->err);
}

static bool evaluate_term(const struct walk *w, int accumulator, union scalar *x)
{
    const struct fold *fold = &w->x->folds[accumulator];
    return evaluate(w, (struct probe){fold->program, fold->term}, x);
}

static bool store_point(const struct walk *w)
{
    for (int i = 0; i < w->node->stores.count; i++)
        if (!write_lanes(&w->x->block, &w->x->writes[i], UINT64_MAX, w->err))
            return false;
    return true;
}

static bool scan_row(const struct walk *w)
{
    const struct node *node = w->node;
    union scalar *totals = w->numbers;
    for (int a = 0; a < node->accumulators.count; a++)
        totals[a] = accumulator_identity(&node->accumulators.items[a]);
    do {
        for (int a = 0; a < node->accumulators.count; a++) {
            const enum expr_op op = node->accumulators.items[a].op;
            const enum dtype type = node->accumulators.items[a].term->type;
            const bool is_wide = op == OP_ADD && dtype_is_float(type);
            union scalar term;
            if (!evaluate_term(w, a, &term))
                return false;
            totals[a] = op_apply(op, is_wide ? TYPE_F64 : type, totals[a], term);
            *w->x->folds[a].total = scalar_narrow(type, totals[a]);
        }
        if (!store_point(w))
            return false;
    } while (advance(w->x, node->inner));
    return true;
}

static int compare_keys(enum dtype type, union scalar a, union scalar b)
{
    if (dtype_is_float(type) && (isnan(a.f) || isnan(b.f)))
        return (isnan(a.f) != 0) - (isnan(b.f) != 0);
    return (int)(op_apply(OP_LESS, type, b, a).i - op_apply(OP_LESS, type, a, b).i);
}

static int compare_points(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    const struct walk *w = a->walk;
    const int count = w->node->accumulators.count;
    for (int k = 0; k < count; k++) {
        const struct accumulator *key = &w->node->accumulators.items[k];
        const int order = compare_keys(key->term->type, w->numbers[a->point * count + k],
                                       w->numbers[b->point * count + k]);
        if (order != 0)
            return key->op == OP_MIN ? order : -order;
    }
    return (a->point > b->point) - (a->point < b->point);
}

static bool sort_row(const struct walk *w)
{
    const int count = w->node->accumulators.count;
    for (int64_t i = 0; i < w->length; i++) {
        *w->along[0] = i;
        w->ranks[i] = (struct ranked){w, i};
        for (int k = 0; k < count; k++)
            if (!evaluate_term(w, k, &w->numbers[i * count + k]))
                return false;
    }
    qsort(w->ranks, (size_t)w->length, sizeof *w->ranks, compare_points);
    union scalar limit = {.i = w->length};
    if (w->node->limit && !evaluate(w, w->limit, &limit))
        return false;
    for (int64_t i = 0; i < w->length; i++) {
        *w->along[0] = i;
        w->x->folds[0].total->i = i < limit.i ? w->ranks[i].point : 0;
        if (!store_point(w))
            return false;
    }
    return true;
}

static bool filter_row(const struct walk *w)
{
    union scalar *kept = w->numbers;
    int64_t kept_count = 0;
    union scalar limit;
    if (!evaluate(w, w->limit, &limit))
        return false;
    for (int64_t i = 0; i < w->length; i++) {
        union scalar keeps = {0};
        *w->along[0] = i;
        if (kept_count < limit.i && !evaluate(w, w->condition, &keeps))
            return false;
        for (int64_t k = 0; k < kept_count && keeps.i; k++) {
            union scalar conflicts;
            *w->along[1] = kept[k].i;
            if (!evaluate_term(w, 0, &conflicts))
                return false;
            keeps.i = !conflicts.i;
        }
        if (keeps.i)
            kept[kept_count++].i = i;
        *w->x->folds[0].total = keeps;
        if (!store_point(w))
            return false;
    }
    return true;
}

/* Unlike other stores' positions, a scatter's may load, and so fail. */
static bool scatter_point(const struct walk *w)
{
    const struct store *store = &w->node->stores.items[0];
    const struct write *write = &w->x->writes[0];
    union scalar element;
    int64_t offset = 0;
    if (!evaluate(w, (struct probe){write->program, write->element}, &element))
        return false;
    for (int d = 0; d < store->target->shape.rank; d++)
        if (!lanes_check(&w->x->block, program_lanes(write->program, store->position.at[d]),
                         w->err))
            return false;
    if (!address_resolve(write->address, 1, &offset))
        return error_set(w->err, "a store is out of range");
    if (w->node->combine != COMBINE_REPLACE) {
        /* Colliding replacements leave one of the values, but these would lose some. */
        if (w->writers[offset] && w->writers[offset] != w->row)
            return error_set(w->err, "two outer points combine into element %" PRId64, offset);
        const enum dtype arithmetic = dtype_for_arithmetic(write->type);
        const union scalar old = scalar_load(write->type, write->data, offset);
        element = scalar_cast(write->type, arithmetic,
                              op_apply(w->node->combine, arithmetic, old, element));
    }
    w->writers[offset] = w->row;
    scalar_store(write->type, write->data, offset, element);
    return true;
}

static bool scatter_row(const struct walk *w)
{
    do {
        union scalar writes;
        if (!evaluate(w, w->condition, &writes) || (writes.i && !scatter_point(w)))
            return false;
    } while (advance(w->x, w->node->inner));
    return true;
}

static void find_inner_axes(struct walk *w)
{
    int found = 0;
    w->length = 1;
    w->along[0] = w->along[1] = &w->missing_axis;
    for (int n = 0; n < w->node->axis_count && found < 2; n++) {
        if (!(w->node->inner & var_bit(n)))
            continue;
        w->length = w->x->block.extents[n];
        w->along[found++] = &w->x->block.origin[n];
    }
}

bool run_points(struct execution *x, struct error *err)
{
    static bool (*const run_row[])(const struct walk *) = {
        [NODE_SCAN] = scan_row,
        [NODE_SORT] = sort_row,
        [NODE_SCATTER] = scatter_row,
        [NODE_FILTER] = filter_row,
    };
    const struct node *node = x->node;
    struct arena *scratch = x->block.scratch;
    if (count_points(x, node->inner) == 0)
        return true;
    struct walk w = {.x = x, .node = node, .err = err};
    find_inner_axes(&w);
    w.condition = probe_create(&x->block, node->condition);
    w.limit = probe_create(&x->block, node->limit);
    const size_t length = (size_t)w.length;
    w.numbers = arena_array(scratch, length * (size_t)node->accumulators.count, sizeof *w.numbers);
    w.ranks = arena_array(scratch, node->kind == NODE_SORT ? length : 0, sizeof *w.ranks);
    if (node->kind == NODE_SCATTER)
        w.writers = arena_array(
            scratch, (size_t)count_in_shape(x->block.run, &node->moves.items[0].to->shape),
            sizeof *w.writers);
    do {
        w.row++;
        if (!run_row[node->kind](&w))
            return false;
    } while (advance(x, x->outer));
    return true;
}
