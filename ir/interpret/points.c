/* In a scan, sort, scatter or filter, a point depends on earlier ones, so they run one by one. */
#include "ir/interpret/points.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* An expression, ready to be evaluated at the block's point. */
struct probe {
    struct program *program;
    const struct lanes *lanes;
};

struct target {
    enum dtype type;
    void *data;
    struct probe element;
    struct program *position;
    const struct address *address;
    expr const *index;
    int rank;
    int64_t *writers; /* by offset: the outer point that wrote it, counting from 1 */
};

struct walk {
    struct block *block;
    const struct node *node;
    struct error *err;
    int64_t row;       /* the outer point, counting from 1 */
    int64_t length;    /* of the first inner axis */
    int64_t *along[2]; /* where the first two inner axes are */
    int64_t missing_axis;
    struct probe *terms;
    struct probe condition;
    struct probe limit;
    struct target *targets;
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
    return lanes_check(w->block, probe.lanes, w->err);
}

static bool locate(const struct walk *w, const struct target *target, int64_t *offset)
{
    program_run(target->position, UINT64_MAX);
    for (int d = 0; d < target->rank; d++)
        if (!lanes_check(w->block, program_lanes(target->position, target->index[d]), w->err))
            return false;
    return address_resolve(target->address, 1, offset) ||
           error_set(w->err, "a store is out of range");
}

static bool store_point(const struct walk *w)
{
    for (int i = 0; i < w->node->stores.count; i++) {
        const struct target *target = &w->targets[i];
        union scalar element;
        int64_t offset = 0;
        if (!evaluate(w, target->element, &element) || !locate(w, target, &offset))
            return false;
        if (target->writers[offset])
            return error_set(w->err, "a store writes element %" PRId64 " twice", offset);
        target->writers[offset] = w->row;
        scalar_store(target->type, target->data, offset, element);
    }
    return true;
}

static bool has_points(const struct walk *w, uint64_t axes)
{
    for (int n = 0; n < w->node->axis_count; n++)
        if ((axes & var_bit(n)) && w->block->extents[n] == 0)
            return false;
    return true;
}

/* False once back at the start. */
static bool step(const struct walk *w, uint64_t axes)
{
    for (int n = w->node->axis_count - 1; n >= 0; n--) {
        if (!(axes & var_bit(n)))
            continue;
        if (++w->block->origin[n] < w->block->extents[n])
            return true;
        w->block->origin[n] = 0;
    }
    return false;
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
            if (!evaluate(w, w->terms[a], &term))
                return false;
            totals[a] = op_apply(op, is_wide ? TYPE_F64 : type, totals[a], term);
            *w->block->accumulators[a] = scalar_narrow(type, totals[a]);
        }
        if (!store_point(w))
            return false;
    } while (step(w, node->inner));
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
            if (!evaluate(w, w->terms[k], &w->numbers[i * count + k]))
                return false;
    }
    qsort(w->ranks, (size_t)w->length, sizeof *w->ranks, compare_points);
    union scalar limit = {.i = w->length};
    if (w->node->limit && !evaluate(w, w->limit, &limit))
        return false;
    for (int64_t i = 0; i < w->length; i++) {
        *w->along[0] = i;
        w->block->accumulators[0]->i = i < limit.i ? w->ranks[i].point : 0;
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
            if (!evaluate(w, w->terms[0], &conflicts))
                return false;
            keeps.i = !conflicts.i;
        }
        if (keeps.i)
            kept[kept_count++].i = i;
        *w->block->accumulators[0] = keeps;
        if (!store_point(w))
            return false;
    }
    return true;
}

static bool scatter_point(const struct walk *w)
{
    const struct target *target = &w->targets[0];
    union scalar element;
    int64_t offset = 0;
    if (!evaluate(w, target->element, &element) || !locate(w, target, &offset))
        return false;
    if (w->node->combine != COMBINE_REPLACE) {
        /* Colliding replacements leave one of the values, but these would lose some. */
        if (target->writers[offset] && target->writers[offset] != w->row)
            return error_set(w->err, "two outer points combine into element %" PRId64, offset);
        const enum dtype arithmetic = dtype_for_arithmetic(target->type);
        const union scalar old = scalar_load(target->type, target->data, offset);
        element = scalar_cast(target->type, arithmetic,
                              op_apply(w->node->combine, arithmetic, old, element));
    }
    target->writers[offset] = w->row;
    scalar_store(target->type, target->data, offset, element);
    return true;
}

static bool scatter_row(const struct walk *w)
{
    do {
        union scalar writes;
        if (!evaluate(w, w->condition, &writes) || (writes.i && !scatter_point(w)))
            return false;
    } while (step(w, w->node->inner));
    return true;
}

static struct target prepare_target(const struct walk *w, const struct store *store, void *data)
{
    const struct interpreter *run = w->block->run;
    const struct shape *shape = &store->target->shape;
    const size_t count = (size_t)count_in_shape(run, shape);
    struct target target = {.type = store->target->type, .data = data};
    target.element = probe_create(w->block, store->element);
    target.position = program_create(w->block, store->position.at, shape->rank);
    target.address = address_create(target.position, shape, store->position.at);
    target.index = store->position.at;
    target.rank = shape->rank;
    target.writers = arena_array(w->block->scratch, count, sizeof *target.writers);
    if (w->node->kind == NODE_SCATTER)
        memcpy(data, data_of_value(run, w->node->moves.items[0].from),
               count * dtype_size(target.type));
    return target;
}

static void find_inner_axes(struct walk *w)
{
    int found = 0;
    w->length = 1;
    w->along[0] = w->along[1] = &w->missing_axis;
    for (int n = 0; n < w->node->axis_count && found < 2; n++) {
        if (!(w->node->inner & var_bit(n)))
            continue;
        w->length = w->block->extents[n];
        w->along[found++] = &w->block->origin[n];
    }
}

static void prepare(struct walk *w, void *const *results)
{
    const struct node *node = w->node;
    struct arena *scratch = w->block->scratch;
    const size_t count = (size_t)node->accumulators.count;
    find_inner_axes(w);
    w->block->accumulators = (union scalar **)arena_array(scratch, count, sizeof(void *));
    w->terms = arena_array(scratch, count, sizeof *w->terms);
    for (size_t a = 0; a < count; a++) {
        w->block->accumulators[a] = arena_alloc(scratch, sizeof(union scalar));
        w->terms[a] = probe_create(w->block, node->accumulators.items[a].term);
    }
    w->condition = probe_create(w->block, node->condition);
    w->limit = probe_create(w->block, node->limit);
    w->targets = arena_array(scratch, (size_t)node->stores.count, sizeof *w->targets);
    for (int i = 0; i < node->stores.count; i++)
        w->targets[i] = prepare_target(w, &node->stores.items[i], results[i]);
}

bool interpret_points(struct block *block, const struct node *node, void *const *results,
                      struct error *err)
{
    static bool (*const run_row[])(const struct walk *) = {
        [NODE_SCAN] = scan_row,
        [NODE_SORT] = sort_row,
        [NODE_SCATTER] = scatter_row,
        [NODE_FILTER] = filter_row,
    };
    struct walk w = {.block = block, .node = node, .err = err};
    prepare(&w, results);
    if (!has_points(&w, UINT64_MAX))
        return true;
    const size_t length = (size_t)w.length;
    w.numbers =
        arena_array(block->scratch, length * (size_t)node->accumulators.count, sizeof *w.numbers);
    w.ranks = arena_array(block->scratch, node->kind == NODE_SORT ? length : 0, sizeof *w.ranks);
    do {
        w.row++;
        if (!run_row[node->kind](&w))
            return false;
    } while (step(&w, ~node->inner));
    return true;
}
