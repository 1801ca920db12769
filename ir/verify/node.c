/* Checks a kernel's node against the rules of its kind. */
#include "ir/verify/verifier.h"

#include <inttypes.h>

static bool verify_axes(struct verifier *v)
{
    const struct node *node = v->node;
    if (node->axis_count < 0 || node->axis_count > MAX_AXES)
        return error_set(v->err, "it has %d axes", node->axis_count);
    if (node->inner >> node->axis_count)
        return error_set(v->err, "an inner axis is not one of its axes");
    for (int n = 0; n < node->axis_count; n++) {
        const expr axis = node->axes[n];
        if (!axis || axis->op != OP_VAR || axis->number != n)
            return error_set(v->err, "axis %d is not variable %d", n, n);
        if (!verify_size(v, axis->extent))
            return error_wrap(v->err, "axis %d", n);
    }
    return true;
}

static bool can_accumulate(enum expr_op op)
{
    return op == OP_ADD || op == OP_MUL || op == OP_MIN || op == OP_MAX;
}

static bool verify_sort(struct verifier *v)
{
    const struct node *node = v->node;
    for (int i = 0; i < node->accumulators.count; i++)
        if (node->accumulators.items[i].op != OP_MIN && node->accumulators.items[i].op != OP_MAX)
            return error_set(v->err, "a key must ascend or descend");
    if (node->stores.items[0].element != expr_acc(v->g, 0, TYPE_I32))
        return error_set(v->err, "a sort must store its order, as i32");
    return true;
}

static bool verify_scatter(struct verifier *v)
{
    const struct node *node = v->node;
    const struct move *base = node->moves.items;
    if (node->accumulators.count > 0 || base->to != node->stores.items[0].target)
        return error_set(v->err, "a scatter has accumulators, or its base goes elsewhere");
    if (node->combine != COMBINE_REPLACE && !can_accumulate(node->combine))
        return error_set(v->err, "a scatter cannot combine by %s", op_name(node->combine));
    return verify_source(v, base->from) && verify_alike(v, base->from, base->to, 0);
}

static bool verify_filter(struct verifier *v)
{
    const struct node *node = v->node;
    const struct store *store = &node->stores.items[0];
    const uint64_t candidate = stored_inner_axes(node);
    const uint64_t rival = node->inner & ~candidate;
    uint64_t used = node->condition->vars;
    for (int d = 0; d < store->target->shape.rank; d++)
        used |= store->position.at[d]->vars;
    if (node->inner && (__builtin_popcountll(rival) != 1 ||
                        node_extent(v->g, node, candidate) != node_extent(v->g, node, rival)))
        return error_set(v->err, "a filter needs two inner axes of one extent");
    if (node->accumulators.count != 1 || store->element != expr_acc(v->g, 0, TYPE_BOOL))
        return error_set(v->err, "a filter must store its one accumulator, a bool");
    if ((used & rival) || (node->limit->vars & node->inner) || node->limit->type != TYPE_INDEX ||
        ((node->condition->has | node->limit->has) & HAS_ACC))
        return error_set(v->err, "a filter's condition, limit or position uses what it must not");
    return true;
}

/* Scans, sorts, scatters and filters. */
static bool verify_ordered_kind(struct verifier *v)
{
    const struct node *node = v->node;
    if (node->kind != NODE_SCAN && node->stores.count != 1)
        return error_set(v->err, "it must have one store");
    if (node->kind == NODE_SCATTER)
        return verify_scatter(v);
    for (int i = 0; i < node->accumulators.count; i++)
        if (node->accumulators.items[i].term->has & HAS_ACC)
            return error_set(v->err, "a%d uses an accumulator", i);
    for (int i = 0; i < node->stores.count; i++)
        if (node->inner && !store_spans_inner(node, &node->stores.items[i]))
            return error_set(v->err, "store %d does not run along the inner axis", i);
    if (node->kind == NODE_FILTER)
        return verify_filter(v);
    if (__builtin_popcountll(node->inner) > 1)
        return error_set(v->err, "it has more than one inner axis");
    if (node->limit && (node->limit->type != TYPE_INDEX || !expr_is_uniform(node->limit)))
        return error_set(v->err, "a sort's limit must be a uniform index");
    return node->kind == NODE_SCAN || verify_sort(v);
}

static bool verify_kind(struct verifier *v)
{
    const struct node *node = v->node;
    if (node->stores.count == 0)
        return error_set(v->err, "it stores nothing");
    if (node->kind == NODE_MAP && (node->inner || node->accumulators.count > 0))
        return error_set(v->err, "a map has inner axes or accumulators");
    if (node->kind == NODE_CONTRACT &&
        (node->accumulators.count != 1 || node->accumulators.items[0].op != OP_ADD))
        return error_set(v->err, "a contraction must have one accumulator, a sum");
    const bool has_condition = node->kind == NODE_SCATTER || node->kind == NODE_FILTER;
    if ((node->condition != NULL) != has_condition ||
        (node->kind != NODE_SORT && (node->limit != NULL) != (node->kind == NODE_FILTER)) ||
        node->moves.count != (node->kind == NODE_SCATTER))
        return error_set(v->err, "it lacks its condition, limit or base, or should have none");
    if (node->condition && node->condition->type != TYPE_BOOL)
        return error_set(v->err, "its condition is not a bool");
    return true;
}

static bool verify_accumulator(struct verifier *v, const struct accumulator *accumulator)
{
    const enum expr_op op = accumulator->op;
    if (!can_accumulate(op))
        return error_set(v->err, "%s cannot accumulate", op_name(op));
    if (!accumulator->term)
        return error_set(v->err, "it has no term");
    const enum dtype type = accumulator->term->type;
    if (dtype_for_arithmetic(type) != type)
        return error_set(v->err, "%s must be accumulated as f32", dtype_name(type));
    if ((accumulator->factor != NULL) != (v->node->kind == NODE_CONTRACT))
        return error_set(v->err, "contractions, and only they, have a factor");
    if (accumulator->factor && accumulator->factor->type != type)
        return error_set(v->err, "its term and factor differ in type");
    return true;
}

static bool verify_accumulator_order(struct verifier *v)
{
    for (int i = 0; i < v->node->accumulators.count; i++) {
        const struct accumulator *accumulator = &v->node->accumulators.items[i];
        if (expr_map_get(&v->accumulators_needed, accumulator->term) > i ||
            (accumulator->factor && (accumulator->factor->has & HAS_ACC)))
            return error_set(v->err, "a%d uses an accumulator that is not finished", i);
    }
    return true;
}

/* Equal sizes may be different expressions, so only static ones are compared. */
static bool verify_coverage(struct verifier *v, const struct value *target, uint64_t skipped_axes)
{
    const struct shape *shape = &target->shape;
    if (!shape_is_static(shape))
        return true;
    uint64_t elements = 1;
    for (int d = 0; d < shape->rank; d++)
        elements *= (uint64_t)shape->dims[d]->constant.i;
    uint64_t points = 1;
    for (int n = 0; n < v->node->axis_count; n++) {
        const expr extent = v->node->axes[n]->extent;
        if (skipped_axes & var_bit(n))
            continue;
        if (!expr_is_const(extent))
            return true;
        points *= (uint64_t)extent->constant.i;
    }
    if (target->is_assembled ? points > elements : points != elements)
        return error_set(v->err, "it writes %" PRIu64 " of %" PRIu64 " elements", points, elements);
    return true;
}

static bool verify_store(struct verifier *v, const struct store *store)
{
    if (!verify_value(v, store->target))
        return false;
    if (!store->element || store->element->type != store->target->type)
        return error_set(v->err, "the element's type is not the target's");
    for (int d = 0; d < store->target->shape.rank; d++) {
        const expr at = store->position.at[d];
        if (!at || at->type != TYPE_INDEX)
            return error_set(v->err, "dimension %d has no index", d);
        if ((at->has & (HAS_ACC | HAS_LOAD | HAS_CHECK)) && v->node->kind != NODE_SCATTER)
            return error_set(v->err, "the position depends on data");
    }
    if (v->node->kind == NODE_SCATTER)
        return true;
    const bool spans_inner = store_spans_inner(v->node, store);
    if (spans_inner && v->node->kind == NODE_CONTRACT)
        return error_set(v->err, "a contraction may not store along an inner axis");
    if (!spans_inner && (store->element->vars & v->node->inner))
        return error_set(v->err, "the element uses an inner axis, but the position does not");
    const uint64_t stored = spans_inner ? stored_inner_axes(v->node) : 0;
    return verify_coverage(v, store->target, v->node->inner & ~stored);
}

bool verify_node(struct verifier *v)
{
    const struct node *node = v->node;
    if (v->last_loop && node->kind != NODE_END_LOOP)
        return error_set(v->err, "an end_loop must follow a repeat");
    if (node_is_control(node))
        return verify_control(v);
    if (!verify_axes(v) || !verify_kind(v) ||
        (node->runs && !verify_uniform(v, node->runs, TYPE_BOOL, "condition to run")))
        return false;
    for (int i = 0; i < node->accumulators.count; i++)
        if (!verify_accumulator(v, &node->accumulators.items[i]))
            return error_wrap(v->err, "a%d", i);
    for (int i = 0; i < node->stores.count; i++)
        if (!verify_store(v, &node->stores.items[i]))
            return error_wrap(v->err, "store %d", i);
    if ((is_ordered(node) && !verify_ordered_kind(v)) || !verify_parts(v) ||
        !verify_accumulator_order(v))
        return false;
    for (int i = 0; i < node->stores.count; i++)
        if (!verify_new_value(v, node->stores.items[i].target, node))
            return false;
    return true;
}
