/* Runs a normalisation inside the matrix-vector product that reads it. */
#include "codegen/templates/matvec/stream.h"

#include "codegen/source/shuffles.h"
#include "codegen/tile/slices.h"
#include "ir/address.h"

enum {
    MOST_ACCUMULATORS = 4,
    MOST_HELD_ROUNDS = 4,
    LONGEST_ROW = 16384
};

/* Sets the node's axes in terms of m and k, in the order of the store's addresses. */
static bool place_on_row(struct graph *g, const struct node *norm, const struct store *store,
                         const struct contraction *c, expr *point)
{
    expr address = store_address(g, store);
    const struct axis_list outer = axes_by_stride(g, norm, ~norm->inner, address);
    const struct axis_list inner = axes_by_stride(g, norm, norm->inner, address);
    if (axes_extent(g, &outer) != c->extents[AXIS_M] ||
        axes_extent(g, &inner) != c->extents[AXIS_K])
        return false;
    place_axes(g, &outer, expr_var(g, AXIS_M, c->extents[AXIS_M]), point);
    place_axes(g, &inner, expr_var(g, AXIS_K, c->extents[AXIS_K]), point);
    return expr_at(g, address, point, NULL) == load_address(g, expr_as_load(c->a.element));
}

bool reads_prologue(struct graph *g, const struct contraction *c, const struct prologue *prologue)
{
    for (int i = 0; i < c->stores.count; i++) {
        for (int j = -1; j < prologue->kept.count; j++) {
            const struct flat_store *result = j < 0 ? &prologue->row : &prologue->kept.items[j];
            if (expr_loads(g, c->stores.items[i].element, result->target))
                return true;
        }
    }
    return false;
}

static bool view_as_prologue(struct graph *g, const struct node *norm, bool keeps_row,
                             const struct contraction *c, struct prologue *out)
{
    expr load = expr_as_load(c->a.element);
    expr point[MAX_AXES] = {0};
    if (norm->kind != NODE_REDUCE || !accumulates_floats(norm) || !load ||
        load->source->producer != norm || load->source->is_assembled ||
        norm->accumulators.count > MOST_ACCUMULATORS || c->extents[AXIS_K]->max > LONGEST_ROW ||
        !expr_is(c->extents[AXIS_BATCH], 1) ||
        !place_on_row(g, norm, store_of(load->source), c, point))
        return false;
    for (int i = 0; i < norm->accumulators.count; i++)
        list_push(g->arena, &out->accumulators,
                  accumulator_at(g, &norm->accumulators.items[i], point, NULL));
    for (int i = 0; i < norm->stores.count; i++) {
        const struct store *store = &norm->stores.items[i];
        const struct flat_store flat = {store->target,
                                        expr_at(g, store_address(g, store), point, NULL),
                                        expr_at(g, store->element, point, NULL)};
        if (!store_spans_inner(norm, store))
            return false;
        if (store->target == load->source)
            out->row = flat;
        if (store->target != load->source || keeps_row)
            list_push(g->arena, &out->kept, flat);
    }
    return !reads_prologue(g, c, out);
}

const struct prologue *find_prologue(const struct node *norm, bool keeps_row,
                                     const struct variant *product)
{
    struct graph *g = product->problem->gen.g;
    struct prologue prologue = {0};
    if (!is_one_row_stream(product) ||
        !view_as_prologue(g, norm, keeps_row, product->problem->contraction, &prologue))
        return NULL;
    return arena_copy(g->arena, &prologue, sizeof prologue);
}

static int64_t count_vectors(const struct prologue_site *site)
{
    return site->length / site->lane->extent->min;
}

/* Sets m and k for a work-item's vector of that number, under a guard if it may not exist. */
static void place_vector(const struct prologue_site *site, expr vector, expr *point)
{
    struct graph *g = site->g;
    vector = kernel_guard(site->k, "k", vector, expr_index(g, count_vectors(site)));
    point[AXIS_M] = site->row;
    point[AXIS_K] = expr_add(g, expr_mul(g, vector, site->lane->extent), site->lane);
}

static void merge_in_two_rounds(const struct prologue_site *site, struct partials parts,
                                const char *name)
{
    struct kernel *k = site->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "parts[item] = %s;", name);
    kernel_barrier(k);
    fold_slices(&parts, kernel_guard(k, "at", site->item, expr_index(site->g, SLICE_MULTIPLE)),
                SLICE_MULTIPLE, name);
    kernel_close_to(k, depth);
    kernel_barrier(k);
    parts.slices = SLICE_MULTIPLE;
    merge_slices(&parts, expr_index(site->g, 0), name);
}

/* Every work-item gets the result. */
static expr merge_work_items(const struct prologue_site *site, enum expr_op op, const char *name)
{
    struct kernel *k = site->k;
    const int depth = kernel_depth(k);
    struct partials parts = partial_sums(k, site->g, "parts", 1, site->group_size, 1);
    parts.op = op;
    if (site->may_shuffle) {
        kernel_if_shuffles(k, true);
        merge_neighbours(&parts, &name, 1, expr_index(site->g, 0), site->item);
        kernel_close_to(k, depth);
        kernel_if_shuffles(k, false);
    }
    merge_in_two_rounds(site, parts, name);
    kernel_close_to(k, depth);
    kernel_barrier(k);
    return kernel_register(k, name, TYPE_F32, kernel_lane(k, 1));
}

static expr reduce_row(const struct prologue_site *site, const struct accumulator *a,
                       const expr *results, int number)
{
    struct graph *g = site->g;
    struct kernel *k = site->k;
    const int depth = kernel_depth(k);
    const char *lanes = kernel_format(k, "lanes%d", number);
    declare_accumulator(k, g, lanes, a, site->lane);
    for (int64_t first = 0; first < count_vectors(site); first += site->group_size) {
        expr point[MAX_AXES] = {0};
        place_vector(site, expr_offset(g, site->item, first), point);
        const struct accumulator here = accumulator_at(g, a, point, results);
        emit_accumulate(k, lanes, &here, site->lane);
        kernel_close_to(k, depth);
    }
    const char *name = kernel_format(k, "moment%d", number);
    expr scalar = kernel_lane(k, 1);
    declare_accumulator(k, g, name, a, scalar);
    for (int i = 0; i < site->lane->extent->min; i++) {
        expr term = kernel_register(k, kernel_format(k, "%s.s%x", lanes, i), TYPE_F32, scalar);
        emit_accumulate(k, name, &(struct accumulator){a->op, term, NULL}, scalar);
    }
    return merge_work_items(site, a->op, name);
}

static void store_kept(const struct prologue_site *site, const struct prologue *prologue,
                       const expr *results)
{
    struct graph *g = site->g;
    const int depth = kernel_depth(site->k);
    expr point[MAX_AXES] = {0};
    expr first = index_combine(g, site->group, site->group_size, site->item);
    place_vector(site,
                 kernel_strided_loop(site->k, "kept", first, expr_index(g, count_vectors(site)),
                                     site->groups * site->group_size),
                 point);
    for (int i = 0; i < prologue->kept.count; i++) {
        const struct flat_store *store = &prologue->kept.items[i];
        emit_store(site->k, store->target, expr_at(g, store->address, point, NULL),
                   expr_at(g, store->element, point, results), site->lane);
    }
    kernel_close_to(site->k, depth);
}

/* Loading all of a short row's operands at once leaves none to wait for after the reduction. */
static void load_ahead(const struct prologue_site *site, expr element)
{
    const int64_t rounds = count_vectors(site) / site->group_size;
    const struct expr_list parts = expr_parts(site->g, site->g->arena, &element, 1);
    for (int i = 0; i < parts.count; i++) {
        /* A load cannot leave its guard. */
        if (parts.items[i]->op == OP_SELECT && (parts.items[i]->has & HAS_LOAD))
            return;
    }
    for (int64_t round = 0; round < rounds && rounds <= MOST_HELD_ROUNDS; round++) {
        expr point[MAX_AXES] = {0};
        place_vector(site, expr_offset(site->g, site->item, round * site->group_size), point);
        for (int i = 0; i < parts.count; i++) {
            if (parts.items[i]->type == TYPE_F32 && expr_as_load(parts.items[i]))
                emit_vector(site->k, expr_at(site->g, parts.items[i], point, NULL), site->lane);
        }
    }
}

expr emit_prologue(const struct prologue_site *site, const struct prologue *prologue)
{
    expr results[MOST_ACCUMULATORS] = {0};
    load_ahead(site, prologue->row.element);
    for (int i = 0; i < prologue->accumulators.count; i++)
        results[i] = reduce_row(site, &prologue->accumulators.items[i], results, i);
    if (prologue->kept.count > 0)
        store_kept(site, prologue, results);
    expr element = prologue->row.element;
    const bool narrows = element->op == OP_CAST && element->args[0]->type == TYPE_F32;
    element = narrows ? element->args[0] : expr_cast(site->g, TYPE_F32, element);
    return expr_rewrite(site->g, element, replace_accumulator, (void *)results);
}

const char *emit_normalised(struct kernel *k, const struct prologue *prologue, expr element,
                            expr lane)
{
    const char *floats = emit_vector(k, element, lane);
    if (prologue->row.target->type != TYPE_F16)
        return floats;
    emit_overflow_watch(k, floats, lane, prologue->row.target->overflow);
    return emit_widened(k, emit_packed(k, element, lane), lane);
}
