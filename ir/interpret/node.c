/* Runs one node. Its last outer axes become the lanes of a block, and the others are loops. */
#include "ir/interpret.h"

#include "ir/interpret/execution.h"

#include <inttypes.h>
#include <string.h>

/* The product of the sizes that `mask` picks, or -1 if that or one of them is no size. */
static int64_t product_of(const int64_t *sizes, int count, uint64_t mask)
{
    int64_t product = 1;
    bool overflows = false;
    bool empty = false;
    for (int i = 0; i < count; i++) {
        if (!(mask & var_bit(i)))
            continue;
        if (sizes[i] < 0)
            return -1;
        empty |= sizes[i] == 0;
        overflows |= __builtin_mul_overflow(product, sizes[i], &product);
    }
    return overflows && !empty ? -1 : product;
}

int64_t count_points(const struct execution *x, uint64_t axes)
{
    return product_of(x->block.extents, x->node->axis_count, axes);
}

int64_t count_in_shape(const struct interpreter *run, const struct shape *shape)
{
    int64_t sizes[MAX_RANK];
    for (int d = 0; d < shape->rank; d++)
        sizes[d] = expr_evaluate(run->graph, shape->dims[d], run->sizes).i;
    return product_of(sizes, shape->rank, UINT64_MAX);
}

static void spread_axes(struct execution *x, uint64_t axes)
{
    struct block *block = &x->block;
    block->width = 1;
    x->split_axis = -1;
    for (int n = x->node->axis_count - 1; n >= 0; n--) {
        const int room = MAX_LANES / block->width;
        x->strides[n] = 1;
        if (!(axes & var_bit(n)) || x->split_axis >= 0)
            continue;
        if (block->extents[n] > room)
            x->split_axis = n;
        x->strides[n] = x->split_axis == n ? room : block->extents[n];
        const int width = block->width * (int)x->strides[n];
        int64_t *spread = arena_array(block->scratch, MAX_LANES, sizeof *spread);
        for (int p = 0; p < MAX_LANES; p++)
            spread[p] = p / block->width % x->strides[n];
        block->spread[n] = spread;
        block->width = width;
    }
}

static int lanes_in_use(const struct execution *x)
{
    const int n = x->split_axis;
    if (n < 0)
        return x->block.width;
    const int64_t left = x->block.extents[n] - x->block.origin[n];
    return left < x->strides[n] ? (int)(x->block.width / x->strides[n] * left) : x->block.width;
}

uint64_t advance(struct execution *x, uint64_t axes)
{
    uint64_t moved = 0;
    for (int n = x->node->axis_count - 1; n >= 0; n--) {
        if (!(axes & var_bit(n)) || x->strides[n] >= x->block.extents[n])
            continue;
        moved |= var_bit(n);
        x->block.origin[n] += x->strides[n];
        if (x->block.origin[n] < x->block.extents[n])
            return moved;
        x->block.origin[n] = 0;
    }
    return 0;
}

static void fold_terms(const struct fold *fold, int count)
{
    const enum expr_op op = fold->accumulator->op;
    const enum dtype type = fold->accumulator->term->type;
    const union scalar *term = fold->term->x;
    const union scalar *factor = fold->factor ? fold->factor->x : NULL;
    union scalar *total = fold->total;
    if (op == OP_ADD && dtype_is_float(type)) {
        for (int p = 0; p < count; p++)
            total[p].f += factor ? term[p].f * factor[p].f : term[p].f;
        return;
    }
    for (int p = 0; p < count; p++) {
        const union scalar next = factor ? op_apply(OP_MUL, type, term[p], factor[p]) : term[p];
        total[p] = op_apply(op, type, total[p], next);
    }
}

static bool run_fold(struct execution *x, const struct fold *fold, uint64_t moved,
                     struct error *err)
{
    const struct block *block = &x->block;
    const union scalar identity = accumulator_identity(fold->accumulator);
    for (int p = 0; p < block->count; p++)
        fold->total[p] = identity;
    if (count_points(x, x->node->inner) == 0)
        return true;
    for (; moved; moved = advance(x, x->node->inner)) {
        program_run(fold->program, moved);
        if (!lanes_check(block, fold->term, err) ||
            (fold->factor && !lanes_check(block, fold->factor, err)))
            return false;
        fold_terms(fold, block->count);
    }
    for (int p = 0; p < block->count; p++)
        fold->total[p] = scalar_narrow(fold->accumulator->term->type, fold->total[p]);
    return true;
}

bool write_lanes(const struct block *block, const struct write *write, uint64_t moved,
                 struct error *err)
{
    const int count = block->count;
    int64_t offsets[MAX_LANES];
    program_run(write->program, moved);
    if (!lanes_check(block, write->element, err))
        return false;
    if (!address_resolve(write->address, count, offsets))
        return error_set(err, "a store is out of range");
    for (int p = 0; write->written && p < count; p++) {
        if (write->written[offsets[p]])
            return error_set(err, "a store writes element %" PRId64 " twice", offsets[p]);
        write->written[offsets[p]] = true;
    }
    const union scalar *element = write->element->x;
    if (write->type == TYPE_F32) {
        float *data = write->data;
        for (int p = 0; p < count; p++)
            data[offsets[p]] = (float)element[p].f;
    } else {
        for (int p = 0; p < count; p++)
            scalar_store(write->type, write->data, offsets[p], element[p]);
    }
    return true;
}

static bool run_write(struct execution *x, const struct write *write, uint64_t moved,
                      struct error *err)
{
    const uint64_t loops = write->spans_inner ? x->node->inner : 0;
    if (count_points(x, loops) == 0)
        return true;
    for (; moved; moved = advance(x, loops))
        if (!write_lanes(&x->block, write, moved, err))
            return false;
    return true;
}

static bool run_blocks(struct execution *x, struct error *err)
{
    const struct node *node = x->node;
    for (uint64_t moved = UINT64_MAX; moved; moved = advance(x, x->outer)) {
        moved |= node->inner | ACCUMULATORS_MOVED;
        x->block.count = lanes_in_use(x);
        for (int i = 0; i < node->accumulators.count; i++)
            if (!run_fold(x, &x->folds[i], moved, err))
                return false;
        for (int i = 0; i < node->stores.count; i++)
            if (!run_write(x, &x->writes[i], moved, err))
                return false;
    }
    return true;
}

static void prepare_folds(struct execution *x)
{
    struct block *block = &x->block;
    const size_t count = (size_t)x->node->accumulators.count;
    x->folds = arena_array(block->scratch, count, sizeof *x->folds);
    block->accumulators = (union scalar **)arena_array(block->scratch, count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        const struct accumulator *accumulator = &x->node->accumulators.items[i];
        const expr roots[] = {accumulator->term, accumulator->factor};
        struct fold *fold = &x->folds[i];
        fold->accumulator = accumulator;
        fold->program = program_create(block, roots, accumulator->factor ? 2 : 1);
        fold->term = program_lanes(fold->program, accumulator->term);
        if (accumulator->factor)
            fold->factor = program_lanes(fold->program, accumulator->factor);
        fold->total = arena_array(block->scratch, (size_t)block->width, sizeof *fold->total);
        block->accumulators[i] = fold->total;
    }
}

static uint64_t axes_of_write(const struct execution *x, const struct write *write)
{
    return x->outer | (write->spans_inner ? stored_inner_axes(x->node) : 0);
}

static void prepare_write(const struct execution *x, const struct store *store, struct write *write)
{
    const struct shape *shape = &store->target->shape;
    expr roots[MAX_RANK + 1] = {store->element};
    uint64_t bare_axes = 0;
    for (int d = 0; d < shape->rank; d++) {
        roots[d + 1] = store->position.at[d];
        if (roots[d + 1]->op == OP_VAR)
            bare_axes |= roots[d + 1]->vars;
    }
    write->program = program_create(&x->block, roots, shape->rank + 1);
    write->element = program_lanes(write->program, store->element);
    write->address = address_create(write->program, shape, store->position.at);
    if (bare_axes != axes_of_write(x, write))
        write->written = arena_array(x->block.scratch, (size_t)count_in_shape(x->block.run, shape),
                                     sizeof(bool));
}

static bool allocate_result(const struct execution *x, const struct store *store,
                            struct write *write, struct error *err)
{
    const struct interpreter *run = x->block.run;
    write->type = store->target->type;
    write->spans_inner = store_spans_inner(x->node, store);
    const int64_t elements = count_in_shape(run, &store->target->shape);
    const int64_t points = count_points(x, axes_of_write(x, write));
    if (elements < 0)
        return error_set(err, "the size of a result is negative or too large");
    const bool is_part = store->target->is_assembled;
    if (points != elements && x->node->kind != NODE_SCATTER && !is_part)
        return error_set(err, "a store writes %" PRId64 " of %" PRId64 " elements", points,
                         elements);
    const void **data = &run->data[store->target->id];
    if (!is_part || !*data || store == store_of(store->target))
        *data = arena_array(run->arena, (size_t)elements, dtype_size(write->type));
    write->data = (void *)*data;
    if (x->node->kind == NODE_SCATTER)
        memcpy(write->data, data_of_value(run, x->node->moves.items[0].from),
               (size_t)elements * dtype_size(write->type));
    return true;
}

static bool execute(struct execution *x, struct error *err)
{
    const struct interpreter *run = x->block.run;
    const struct node *node = x->node;
    for (int n = 0; n < node->axis_count; n++) {
        x->block.extents[n] = expr_evaluate(run->graph, node->axes[n]->extent, run->sizes).i;
        x->outer |= var_bit(n) & ~node->inner;
    }
    if (count_points(x, x->outer) < 0 || count_points(x, node->inner) < 0)
        return error_set(err, "the extent of an axis is negative or too large");
    x->writes = arena_array(x->block.scratch, (size_t)node->stores.count, sizeof *x->writes);
    for (int i = 0; i < node->stores.count; i++)
        if (!allocate_result(x, &node->stores.items[i], &x->writes[i], err))
            return false;
    if (count_points(x, x->outer) == 0)
        return true;

    spread_axes(x, is_ordered(node) ? 0 : x->outer);
    x->block.count = lanes_in_use(x);
    prepare_folds(x);
    for (int i = 0; i < node->stores.count; i++)
        prepare_write(x, &node->stores.items[i], &x->writes[i]);
    return is_ordered(node) ? run_points(x, err) : run_blocks(x, err);
}

bool interpret_node(struct interpreter *run, const struct node *node, struct error *err)
{
    struct arena scratch = {.heap = run->arena->heap};
    struct execution x = {.block = {.run = run, .scratch = &scratch}, .node = node};
    const bool ok = execute(&x, err);
    arena_free(&scratch);
    if (!ok && node->origins.count > 0)
        return error_wrap(err, "%s", node->origins.items[0]);
    return ok;
}
