/* Control nodes: their nesting, and what they hand from one region to another. */
#include "ir/verify/verifier.h"

bool verify_requirements(struct verifier *v, const struct requirement_list *requirements)
{
    for (int i = 0; i < requirements->count; i++) {
        const struct requirement *requirement = &requirements->items[i];
        if (requirement->holds->type != TYPE_BOOL || !expr_is_uniform(requirement->holds))
            return error_set(v->err, "requirement %d is not a uniform condition", i);
        if (!verify_uniform(v, requirement->holds, TYPE_BOOL, "requirement"))
            return false;
        if (!requirement->message)
            return error_set(v->err, "requirement %d has no message", i);
    }
    return true;
}

static bool verify_nesting(struct verifier *v)
{
    static const enum node_kind opened_by[] = {
        [NODE_ELSE] = NODE_IF, [NODE_END_IF] = NODE_ELSE, [NODE_REPEAT] = NODE_LOOP};
    const struct node *node = v->node;
    const struct node *opener = v->region->opener;
    if (closes_region(node) && (!opener || opener->kind != opened_by[node->kind]))
        return error_set(v->err, "it closes a region that is not open");
    if (node->kind == NODE_END_LOOP && !v->last_loop)
        return error_set(v->err, "an end_loop must follow a repeat");
    return true;
}

static bool verify_fields(struct verifier *v)
{
    const struct node *node = v->node;
    const bool transfers = node->kind != NODE_IF && node->kind != NODE_READ;
    if (node->moment < 1 || node->moment > v->g->controls.count ||
        v->g->controls.items[node->moment - 1] != node)
        return error_set(v->err, "it has the wrong moment");
    if (node->axis_count > 0 || node->stores.count > 0 || node->accumulators.count > 0 ||
        (node->moves.count > 0 && !transfers) ||
        (node->definitions.count > 0 && node->kind == NODE_IF) ||
        (node->stacks.count > 0 && node->kind != NODE_REPEAT) ||
        (node->requirements.count > 0 && node->kind == NODE_REPEAT))
        return error_set(v->err, "it has parts that its kind cannot have");
    if ((node->fetched != NULL) != (node->kind == NODE_READ) ||
        (node->condition != NULL) != opens_region(node) ||
        (node->kind == NODE_LOOP && node->definitions.count == 0))
        return error_set(v->err, "it lacks its source, condition or counter, or should have none");
    return true;
}

static bool verify_fetch(struct verifier *v)
{
    const struct value *fetched = v->node->fetched;
    if (!verify_source(v, fetched))
        return false;
    if (fetched->type != TYPE_I64 ||
        !expr_is(shape_size(v->g, &fetched->shape), v->node->definitions.count))
        return error_set(v->err, "a read needs one i64 for each of its symbols");
    return true;
}

static bool verify_right_sides(struct verifier *v)
{
    const struct node *node = v->node;
    if (node->kind == NODE_READ)
        return verify_fetch(v);
    for (int i = 0; i < node->definitions.count; i++)
        if (!verify_uniform(v, node->definitions.items[i].size, TYPE_INDEX, "size"))
            return false;
    for (int i = 0; i < node->moves.count; i++)
        if (!verify_source(v, node->moves.items[i].from) ||
            !verify_alike(v, node->moves.items[i].from, node->moves.items[i].to, 0))
            return false;
    for (int i = 0; i < node->stacks.count; i++)
        if (!verify_source(v, node->stacks.items[i].from) ||
            !verify_alike(v, node->stacks.items[i].from, node->stacks.items[i].to, 1))
            return false;
    return true;
}

static bool verify_same_left_sides(struct verifier *v, const struct node *other)
{
    const struct node *node = v->node;
    bool same = node->moves.count == other->moves.count &&
                node->definitions.count == other->definitions.count;
    for (int i = 0; same && i < node->moves.count; i++)
        same = node->moves.items[i].to == other->moves.items[i].to;
    for (int i = 0; same && i < node->definitions.count; i++) {
        int j = 0;
        while (j < other->definitions.count &&
               other->definitions.items[j].symbol != node->definitions.items[i].symbol)
            j++;
        same = j < other->definitions.count;
    }
    return same || error_set(v->err, "it does not set the same values and symbols as its opener");
}

static bool define_left_sides(struct verifier *v)
{
    const struct node *node = v->node;
    for (int i = 0; i < node->definitions.count; i++) {
        expr symbol = node->definitions.items[i].symbol;
        if (symbol->op != OP_SYMBOL || symbol->moment != node->moment ||
            v->symbol_homes[symbol->number])
            return error_set(v->err, "definition %d is not of a new symbol of its own", i);
        v->symbol_homes[symbol->number] = v->region;
    }
    for (int i = 0; i < node->moves.count; i++)
        if (!verify_value(v, node->moves.items[i].to) ||
            !verify_new_value(v, node->moves.items[i].to, node))
            return false;
    return true;
}

/* An END_LOOP sees what the loop carries, and nothing else of the body. */
static void reveal_carried(struct verifier *v, const struct node *loop, const struct region *home)
{
    for (int i = 0; i < loop->definitions.count; i++)
        v->symbol_homes[loop->definitions.items[i].symbol->number] = home;
    for (int i = 0; i < loop->moves.count; i++)
        v->value_homes[loop->moves.items[i].to->id] = home;
}

static bool verify_loop_end(struct verifier *v)
{
    const struct node *repeat = v->last_control;
    struct region *carried = region_of_graph(v->scratch);
    reveal_carried(v, v->last_loop, carried);
    const bool ok = verify_right_sides(v);
    carried->has_ended = true;
    v->last_loop = NULL;
    for (int i = 0; ok && i < repeat->stacks.count; i++)
        if (!verify_value(v, repeat->stacks.items[i].to) ||
            !verify_new_value(v, repeat->stacks.items[i].to, v->node))
            return false;
    return ok;
}

bool verify_control(struct verifier *v)
{
    const struct node *node = v->node;
    const struct node *opener = v->region->opener;
    if (!verify_nesting(v) || !verify_fields(v) ||
        !(node->kind == NODE_END_LOOP ? verify_loop_end(v) : verify_right_sides(v)))
        return false;
    if ((node->kind == NODE_END_IF || node->kind == NODE_REPEAT) &&
        !verify_same_left_sides(v, opener))
        return false;
    v->region = region_after(v->scratch, v->region, node);
    v->last_control = node;
    v->last_loop = node->kind == NODE_REPEAT ? opener : NULL;
    if (node->kind != NODE_ELSE && node->kind != NODE_REPEAT && !define_left_sides(v))
        return false;
    return (!node->condition || verify_uniform(v, node->condition, TYPE_BOOL, "condition")) &&
           verify_requirements(v, &node->requirements);
}
