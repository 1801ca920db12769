#include "ir/verify.h"

#include "ir/text.h"
#include "ir/verifier.h"

#include <inttypes.h>

bool op_accepts(enum expr_op op, enum dtype type)
{
    switch (op) {
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD:
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
        return !dtype_is_float(type);
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
        return dtype_is_unsigned(type);
    case OP_POW:
    case OP_FUSED_ADD:
        return dtype_is_float(type);
    default:
        return op < OP_FLOOR || dtype_is_float(type);
    }
}

static bool is_in_scope(const struct region *home)
{
    return home && !home->has_ended;
}

static bool verify_symbol(struct verifier *v, expr e)
{
    if (e->number < 0 || e->number >= v->g->symbols.count)
        return error_set(v->err, "there is no symbol %d", e->number);
    if (e->moment > 0 && !is_in_scope(v->symbol_homes[e->number]))
        return error_set(v->err, "symbol %d, %s, is used where it is not known", e->number,
                         v->g->symbols.items[e->number].name);
    return true;
}

bool verify_uniform(struct verifier *v, expr e, enum dtype type, const char *what)
{
    if (!e || e->type != type)
        return error_set(v->err, "a %s is not %s", what,
                         type == TYPE_INDEX ? "an index" : "a bool");
    if (!expr_is_uniform(e))
        return error_set(v->err, "the %s %s is not uniform", what, expr_to_text(v->g, e));
    if (e->moment == 0)
        return true;
    const struct expr_list parts = expr_parts(v->g, v->scratch, &e, 1);
    for (int i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_SYMBOL && !verify_symbol(v, parts.items[i]))
            return false;
    return true;
}

static bool verify_size(struct verifier *v, expr size)
{
    if (!verify_uniform(v, size, TYPE_INDEX, "size"))
        return false;
    if (expr_is_const(size) && size->constant.i < 0)
        return error_set(v->err, "the size %" PRId64 " is negative", size->constant.i);
    return true;
}

static bool verify_shape(struct verifier *v, const struct shape *shape)
{
    if (shape->rank < 0 || shape->rank > MAX_RANK)
        return error_set(v->err, "the rank %d is invalid", shape->rank);
    for (int d = 0; d < shape->rank; d++)
        if (!verify_size(v, shape->dims[d]))
            return false;
    return true;
}

bool verify_value(struct verifier *v, const struct value *value)
{
    if (!value || value->id < 0 || value->id >= v->g->values.count ||
        v->g->values.items[value->id] != value)
        return error_set(v->err, "a value does not belong to the graph");
    if (value->type == TYPE_INDEX)
        return error_set(v->err, "value %d is a tensor of indices", value->id);
    if (!verify_shape(v, &value->shape))
        return error_wrap(v->err, "value %d", value->id);
    if (value->data && value->producer)
        return error_set(v->err, "value %d is a constant and has a producer", value->id);
    if (value->data && !shape_is_static(&value->shape))
        return error_set(v->err, "value %d is a constant of symbolic shape", value->id);
    return true;
}

bool verify_source(struct verifier *v, const struct value *value)
{
    if (!verify_value(v, value))
        return false;
    if (!value->data && !v->value_homes[value->id])
        return error_set(v->err, "value %d is read before anything defines it", value->id);
    if (!value->data && !is_in_scope(v->value_homes[value->id]))
        return error_set(v->err, "value %d is read outside its region", value->id);
    return true;
}

bool verify_alike(struct verifier *v, const struct value *from, const struct value *to,
                  int extra_dims)
{
    bool alike = from->type == to->type && from->shape.rank + extra_dims == to->shape.rank;
    for (int d = 0; alike && d < from->shape.rank; d++) {
        expr a = from->shape.dims[d];
        expr b = to->shape.dims[d + extra_dims];
        alike = a == b || !expr_is_const(a) || !expr_is_const(b);
    }
    return alike || error_set(v->err, "value %d does not fit value %d", from->id, to->id);
}

bool verify_new_value(struct verifier *v, const struct value *value, const struct node *producer)
{
    if (v->value_homes[value->id])
        return error_set(v->err, "value %d is defined twice", value->id);
    if (value->data)
        return error_set(v->err, "value %d is already a constant", value->id);
    if (value->producer != producer)
        return error_set(v->err, "value %d has the wrong producer", value->id);
    v->value_homes[value->id] = v->region;
    return true;
}

static bool args_are(expr e, int first, enum dtype type)
{
    for (int i = first; i < e->count; i++)
        if (e->args[i]->type != type)
            return false;
    return true;
}

static bool operator_is_well_typed(expr e)
{
    const bool any_number = e->type == TYPE_INDEX && (e->op == OP_ADD || e->op == OP_MUL);
    if (any_number ? e->count < 2 : e->count != (e->op >= OP_NOT ? 1 : 2))
        return false;
    const enum dtype type = e->args[0]->type;
    if (type == TYPE_INDEX && (e->op == OP_SUB || e->op == OP_NEG))
        return false;
    const bool compares = e->op == OP_LESS || e->op == OP_LESS_EQUAL || e->op == OP_EQUAL;
    return args_are(e, 1, type) && op_accepts(e->op, type) &&
           e->type == (compares ? TYPE_BOOL : type);
}

static bool is_well_typed(expr e)
{
    switch (e->op) {
    case OP_CONST:
    case OP_ACC:
        return e->count == 0;
    case OP_VAR:
    case OP_SYMBOL:
        return e->count == 0 && e->type == TYPE_INDEX;
    case OP_LOAD:
        return e->type == e->source->type && args_are(e, 0, TYPE_INDEX);
    case OP_CAST:
        return e->count == 1;
    case OP_BITCAST:
        return e->count == 1 && e->type > TYPE_BOOL && e->args[0]->type > TYPE_BOOL &&
               dtype_size(e->type) == dtype_size(e->args[0]->type);
    case OP_SELECT:
        return e->count == 3 && e->args[0]->type == TYPE_BOOL && args_are(e, 1, e->type);
    case OP_CHECKED:
        return e->count == 2 && e->type == TYPE_INDEX && args_are(e, 0, TYPE_INDEX);
    default:
        return operator_is_well_typed(e);
    }
}

static bool is_below(int number, int count)
{
    return number >= 0 && number < count;
}

static bool verify_variable(struct verifier *v, expr e)
{
    if (!is_below(e->number, v->node->axis_count))
        return error_set(v->err, "i%d is not one of the node's axes", e->number);
    const expr axis = v->node->axes[e->number];
    if (e != axis)
        return error_set(v->err, "i%d is used with extent %s, but its axis has %s", e->number,
                         expr_to_text(v->g, e->extent), expr_to_text(v->g, axis->extent));
    return true;
}

static bool verify_reference(struct verifier *v, expr e)
{
    switch (e->op) {
    case OP_VAR:
        return verify_variable(v, e);
    case OP_SYMBOL:
        return verify_symbol(v, e);
    case OP_ACC:
        if (!is_below(e->number, v->node->accumulators.count))
            return error_set(v->err, "a%d is not one of the node's accumulators", e->number);
        if (v->node->kind != NODE_SORT &&
            e->type != v->node->accumulators.items[e->number].term->type)
            return error_set(v->err, "a%d is used with another type than its term's", e->number);
        return true;
    case OP_LOAD:
        if (!verify_source(v, e->source))
            return false;
        if (e->count != e->source->shape.rank)
            return error_set(v->err, "a load has %d indices, but value %d has rank %d", e->count,
                             e->source->id, e->source->shape.rank);
        return true;
    case OP_CHECKED:
        if (!is_below(e->number, v->g->faults.count))
            return error_set(v->err, "there is no fault %d", e->number);
        return true;
    default:
        return true;
    }
}

static void note_accumulators_needed(struct verifier *v, expr e)
{
    int needed = e->op == OP_ACC ? e->number + 1 : 0;
    for (int i = 0; i < e->count; i++) {
        const int by_arg = expr_map_get(&v->accumulators_needed, e->args[i]);
        needed = by_arg > needed ? by_arg : needed;
    }
    expr_map_put(&v->accumulators_needed, e, needed);
}

static bool verify_parts(struct verifier *v)
{
    const struct node *node = v->node;
    struct expr_list roots = {0};
    for (int i = 0; i < node->accumulators.count; i++) {
        list_push(v->scratch, &roots, node->accumulators.items[i].term);
        if (node->accumulators.items[i].factor)
            list_push(v->scratch, &roots, node->accumulators.items[i].factor);
    }
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        list_push(v->scratch, &roots, store->element);
        for (int d = 0; d < store->target->shape.rank; d++)
            list_push(v->scratch, &roots, store->position.at[d]);
    }
    if (node->condition)
        list_push(v->scratch, &roots, node->condition);
    if (node->limit)
        list_push(v->scratch, &roots, node->limit);
    const struct expr_list parts = expr_parts(v->g, v->scratch, roots.items, roots.count);
    for (int i = 0; i < parts.count; i++) {
        const expr e = parts.items[i];
        if (!verify_reference(v, e))
            return false;
        if (!is_well_typed(e))
            return error_set(v->err, "%s has the wrong operands", op_name(e->op));
        if (e->has & HAS_ACC)
            note_accumulators_needed(v, e);
    }
    return true;
}

static bool verify_axes(struct verifier *v)
{
    const struct node *node = v->node;
    if (!is_below(node->axis_count, MAX_AXES + 1))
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
static bool verify_coverage(struct verifier *v, const struct shape *shape, uint64_t skipped_axes)
{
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
    if (points != elements)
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
    return verify_coverage(v, &store->target->shape, v->node->inner & ~stored);
}

static bool verify_node(struct verifier *v)
{
    const struct node *node = v->node;
    if (v->last_loop && node->kind != NODE_END_LOOP)
        return error_set(v->err, "an end_loop must follow a repeat");
    if (node_is_control(node))
        return verify_control(v);
    if (!verify_axes(v) || !verify_kind(v))
        return false;
    for (int i = 0; i < node->accumulators.count; i++)
        if (!verify_accumulator(v, &node->accumulators.items[i]))
            return error_wrap(v->err, "a%d", i);
    for (int i = 0; i < node->stores.count; i++)
        if (!verify_store(v, &node->stores.items[i]))
            return error_wrap(v->err, "store %d", i);
    if ((node->kind >= NODE_SCAN && !verify_ordered_kind(v)) || !verify_parts(v) ||
        !verify_accumulator_order(v))
        return false;
    for (int i = 0; i < node->stores.count; i++)
        if (!verify_new_value(v, node->stores.items[i].target, node))
            return false;
    return true;
}

static bool verify_symbols(struct verifier *v)
{
    const struct graph *g = v->g;
    for (int i = 0; i < g->symbols.count; i++) {
        const struct symbol *symbol = &g->symbols.items[i];
        if ((symbol->min < 0 && symbol->size->moment == 0) || symbol->min > symbol->typical ||
            symbol->typical > symbol->max)
            return error_set(v->err, "symbol '%s' needs 0 <= min <= typical <= max", symbol->name);
    }
    return verify_requirements(v, &g->requirements);
}

static bool verify_port(struct verifier *v, const struct port *port)
{
    if (!port->name)
        return error_set(v->err, "it has no name");
    if (!verify_value(v, port->value) || !verify_shape(v, &port->shape))
        return false;
    const struct shape *actual = &port->value->shape;
    if (port->type != port->value->type) {
        if (port->value->type != TYPE_U8 || actual->rank != 1)
            return error_set(v->err, "it is packed, but its value is not a list of bytes");
        return true;
    }
    bool agrees = port->shape.rank == actual->rank;
    for (int d = 0; agrees && d < actual->rank; d++)
        if (expr_is_const(actual->dims[d]) && expr_is_const(port->shape.dims[d]))
            agrees = actual->dims[d] == port->shape.dims[d];
    if (!agrees)
        return error_set(v->err, "it is declared as %s, but its value is %s",
                         shape_to_text(v->g, &port->shape), shape_to_text(v->g, actual));
    return true;
}

static bool verify_all(struct verifier *v)
{
    const struct graph *g = v->g;
    if (!verify_symbols(v))
        return false;
    for (int i = 0; i < g->inputs.count; i++)
        if (!verify_port(v, &g->inputs.items[i]) ||
            !verify_new_value(v, g->inputs.items[i].value, NULL))
            return error_wrap(v->err, "input %d", i);
    for (int i = 0; i < g->nodes.count; i++) {
        v->node = g->nodes.items[i];
        if (verify_node(v))
            continue;
        if (v->node->origins.count > 0)
            return error_wrap(v->err, "node %d, from %s", i, v->node->origins.items[0]);
        return error_wrap(v->err, "node %d", i);
    }
    if (v->region->outer || v->last_loop)
        return error_set(v->err, "a region is never closed");
    for (int i = 0; i < g->outputs.count; i++)
        if (!verify_port(v, &g->outputs.items[i]) || !verify_source(v, g->outputs.items[i].value))
            return error_wrap(v->err, "output %d", i);
    return true;
}

bool graph_verify(struct graph *g, struct error *err)
{
    struct arena scratch = {.on_exhausted = g->arena->on_exhausted};
    struct verifier v = {.g = g, .err = err, .scratch = &scratch};
    v.region = region_of_graph(&scratch);
    v.value_homes =
        (const struct region **)arena_array(&scratch, (size_t)g->values.count, sizeof(void *));
    v.symbol_homes =
        (const struct region **)arena_array(&scratch, (size_t)g->symbols.count, sizeof(void *));
    v.accumulators_needed.arena = &scratch;
    const bool ok = verify_all(&v);
    arena_free(&scratch);
    return ok;
}
