#include "ir/attention.h"

#include "ir/address.h"

#include <math.h>

/* What is known of the graph, by value id. */
struct survey {
    int *readers;
    int *stretch; /* how many control nodes come before its producer */
};

/* Until they are flattened, the attention's expressions are over the mixture's axes, and a further
 * one for the depth. */
struct match {
    struct graph *g;
    const struct survey *survey;
    struct attention *a;
    uint64_t keys;
    expr weight; /* exp(score - shift) */
};

static struct survey survey_graph(struct graph *g)
{
    const size_t count = (size_t)g->values.count;
    const struct survey survey = {arena_array(g->arena, count, sizeof(int)),
                                  arena_array(g->arena, count, sizeof(int))};
    int stretch = 0;
    for (int i = 0; i < g->outputs.count; i++)
        survey.readers[g->outputs.items[i].value->id]++;
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        const struct value_list sources = node_sources(g, node);
        stretch += node_is_control(node);
        for (int j = 0; j < sources.count; j++)
            survey.readers[sources.items[j]->id]++;
        for (int j = 0; j < node->stores.count; j++)
            survey.stretch[node->stores.items[j].target->id] = stretch;
    }
    return survey;
}

/* Whether `e` loads the only result of a node of that kind, which has no other reader. */
static bool loads_private_result(const struct match *m, expr e, enum node_kind kind)
{
    const struct node *producer = e->op == OP_LOAD ? e->source->producer : NULL;
    const int *stretch = m->survey->stretch;
    return producer && producer->kind == kind && producer->stores.count == 1 &&
           m->survey->readers[e->source->id] == 1 &&
           stretch[e->source->id] == stretch[m->a->mixture->stores.items[0].target->id];
}

/* Gives the producer's axes at the point that stores what the mixture's `load` reads. False unless
 * the mixture's points that differ in the load's axes pair off with the tensor's elements. */
static bool find_storing_point(const struct match *m, expr load, expr *axes)
{
    struct graph *g = m->g;
    const struct node *producer = load->source->producer;
    expr size = shape_size(g, &load->source->shape);
    expr address = load_address(g, load);
    expr digits[MAX_AXES];
    return solve_address(g, m->a->mixture, address, size, address, digits) &&
           solve_address(g, producer, store_address(g, &producer->stores.items[0]), size, address,
                         axes);
}

static bool is_same_along_row(const struct match *m, expr e)
{
    return !(e->vars & m->keys);
}

static expr without_float_casts(expr e)
{
    while (e->op == OP_CAST && dtype_is_float(e->args[0]->type))
        e = e->args[0];
    return e;
}

/* The x of `x == x`, which is false only for NaN; else NULL. */
static expr tested_for_nan(expr condition)
{
    const bool is_test = condition->op == OP_EQUAL && condition->args[0] == condition->args[1];
    return is_test ? without_float_casts(condition->args[0]) : NULL;
}

static expr scale_weight(struct match *m, expr e, expr weight);

static expr scale_selection(struct match *m, expr e, expr weight)
{
    struct graph *g = m->g;
    expr if_true = scale_weight(m, e->args[1], weight);
    expr if_false = scale_weight(m, e->args[2], weight);
    if (!if_true || !if_false)
        return NULL;
    m->a->drops_nan = true;
    if (is_same_along_row(m, e->args[0]))
        return expr_select(g, e->args[0], if_true, if_false);
    if (tested_for_nan(e->args[0]) != without_float_casts(e->args[1]) || !expr_is(if_false, 0))
        return NULL;
    return expr_select(g, expr_equal(g, if_true, if_true), if_true, if_false);
}

/* If `e` is the softmax's weight times something that the whole row shares, returns it with
 * `weight` in that place, in f32; else NULL. Roundings of the weights are left out. */
static expr scale_weight(struct match *m, expr e, expr weight)
{
    struct graph *g = m->g;
    e = without_float_casts(e);
    if (e == m->weight)
        return weight;
    if (expr_is(e, 0))
        return expr_number(g, TYPE_F32, 0);
    if (e->op == OP_SELECT)
        return scale_selection(m, e, weight);
    if ((e->op != OP_MUL && e->op != OP_DIV) || e->type != TYPE_F32)
        return NULL;
    const int shared = e->op == OP_MUL && is_same_along_row(m, e->args[0]) ? 0 : 1;
    expr rest = scale_weight(m, e->args[1 - shared], weight);
    if (!rest || !is_same_along_row(m, e->args[shared]))
        return NULL;
    return expr_binary(g, e->op, rest, e->args[shared]);
}

/* Whatever the softmax subtracts, its weight is exp(score - largest) * exp(largest - shift). */
static bool find_scale(struct match *m, expr element, expr shift)
{
    struct graph *g = m->g;
    expr maximum = expr_acc(g, 0, TYPE_F32);
    expr total = expr_acc(g, 1, TYPE_F32);
    expr correction = expr_unary(g, OP_EXP, expr_sub(g, maximum, shift));
    expr scale = scale_weight(m, element, correction);
    if (!scale || !is_same_along_row(m, shift))
        return false;
    expr zero = expr_number(g, TYPE_F32, 0);
    expr results[] = {
        expr_select(g, expr_equal(g, total, zero), expr_number(g, TYPE_F32, -INFINITY), maximum),
        NULL};
    results[1] = expr_mul(g, total, expr_rewrite(g, correction, replace_accumulator, results));
    expr has_keys = expr_less(g, expr_index(g, 0), node_extent(g, m->a->mixture, m->keys));
    m->a->scale =
        expr_select(g, has_keys, expr_rewrite(g, scale, replace_accumulator, results), zero);
    return true;
}

static bool is_softmax(const struct node *node)
{
    const struct accumulator *a = node->accumulators.items;
    if (node->accumulators.count != 2 || a[0].op != OP_MAX || a[1].op != OP_ADD ||
        a[1].term->type != TYPE_F32 || a[1].term->op != OP_EXP)
        return false;
    expr shifted = a[1].term->args[0];
    return shifted->op == OP_SUB && shifted->args[0] == a[0].term;
}

static bool match_softmax(struct match *m, expr operand, expr load)
{
    struct graph *g = m->g;
    struct node *softmax = load->source->producer;
    expr axes[MAX_AXES] = {0};
    if (!is_softmax(softmax) || (m->keys & ~load->vars) || !find_storing_point(m, load, axes))
        return false;
    const int count = softmax->axis_count;
    for (int i = 0; i < count; i++) {
        if (!axes[i] || (axes[i]->vars & (softmax->inner & var_bit(i) ? ~m->keys : m->keys)))
            return false;
    }
    expr weight = softmax->accumulators.items[1].term;
    expr element = expr_substitute(g, softmax->stores.items[0].element, axes, count);
    m->weight = expr_substitute(g, weight, axes, count);
    m->a->softmax = softmax;
    m->a->score = expr_substitute(g, weight->args[0]->args[0], axes, count);
    return find_scale(m, expr_replace(g, operand, load, element),
                      expr_substitute(g, weight->args[0]->args[1], axes, count));
}

static bool match_products(struct match *m, expr load, uint64_t weight_axes)
{
    struct graph *g = m->g;
    struct attention *a = m->a;
    struct node *products = load->source->producer;
    const struct accumulator *sum = &products->accumulators.items[0];
    expr axes[MAX_AXES] = {0};
    if (sum->term->type != TYPE_F32 || load->vars != weight_axes ||
        !find_storing_point(m, load, axes))
        return false;
    a->extents[ATTENTION_DEPTH] =
        place_flat_axis(g, products, products->inner, a->mixture->axis_count, axes);
    if (!a->extents[ATTENTION_DEPTH])
        return false;
    const int count = products->axis_count;
    expr term = expr_substitute(g, sum->term, axes, count);
    expr other = expr_substitute(g, sum->factor, axes, count);
    a->query = is_same_along_row(m, term) ? term : other;
    a->key = is_same_along_row(m, term) ? other : term;
    /* If each row had keys of its own, nothing would be a matrix product. */
    const uint64_t rows = weight_axes & ~m->keys & ~a->value->vars;
    if (!is_same_along_row(m, a->query) || (rows && !(rows & ~a->key->vars)))
        return false;
    expr element = expr_substitute(g, products->stores.items[0].element, axes, count);
    a->score = expr_replace(g, a->score, load, element);
    a->products = products;
    return true;
}

static bool flatten(struct match *m, uint64_t weight_axes)
{
    struct graph *g = m->g;
    struct attention *a = m->a;
    const uint64_t outer = weight_axes & ~m->keys;
    const uint64_t unshared = a->key->vars | a->value->vars;
    const uint64_t groups[] = {[ATTENTION_BATCH] = outer & unshared,
                               [ATTENTION_ROW] = outer & ~unshared,
                               [ATTENTION_KEY] = m->keys,
                               [ATTENTION_FEATURE] = ~weight_axes};
    for (int axis = 0; axis < ATTENTION_AXES; axis++) {
        if (axis != ATTENTION_DEPTH)
            a->extents[axis] = place_flat_axis(g, a->mixture, groups[axis], axis, a->point);
        if (!a->extents[axis])
            return false;
    }
    const int count = a->mixture->axis_count;
    a->point[count] = expr_var(g, ATTENTION_DEPTH, a->extents[ATTENTION_DEPTH]);
    a->unflattened_score = a->score;
    expr *const all[] = {&a->query, &a->key, &a->value, &a->score, &a->scale};
    for (int i = 0; i < COUNT_OF(all); i++)
        *all[i] = expr_substitute(g, *all[i], a->point, count + 1);
    const uint64_t own = var_bit(ATTENTION_FEATURE);
    return !((a->score->vars | a->scale->vars) & own);
}

/* Such as a second load of the scores, at another position. */
static bool still_reads_intermediates(struct graph *g, const struct attention *a)
{
    struct expr_list roots = {0};
    const expr own[] = {a->query, a->key, a->value, a->score, a->scale};
    for (int i = 0; i < COUNT_OF(own); i++)
        list_push(g->arena, &roots, own[i]);
    for (int i = 0; i < a->mixture->stores.count; i++)
        list_push(g->arena, &roots, a->mixture->stores.items[i].element);
    const struct expr_list parts = expr_parts(g, g->arena, roots.items, roots.count);
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        if (source && (source->producer == a->products || source->producer == a->softmax))
            return true;
    }
    return false;
}

static bool match_weights(struct match *m, expr operand, expr value)
{
    struct graph *g = m->g;
    const struct expr_list factors = expr_parts(g, g->arena, &operand, 1);
    expr weights = NULL;
    for (int i = 0; i < factors.count && !weights; i++)
        weights = loads_private_result(m, factors.items[i], NODE_REDUCE) ? factors.items[i] : NULL;
    m->a->value = value;
    if (!weights || !match_softmax(m, operand, weights))
        return false;
    const struct expr_list terms = expr_parts(g, g->arena, &m->a->score, 1);
    for (int i = 0; i < terms.count; i++) {
        if (loads_private_result(m, terms.items[i], NODE_CONTRACT) &&
            match_products(m, terms.items[i], weights->vars))
            return flatten(m, weights->vars) && !still_reads_intermediates(g, m->a);
    }
    return false;
}

struct attention_list find_attentions(struct graph *g)
{
    const struct survey survey = survey_graph(g);
    struct attention_list found = {0};
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        if (node->kind != NODE_CONTRACT || !node->inner || node->axis_count == MAX_AXES)
            continue;
        const expr operands[] = {node->accumulators.items[0].term,
                                 node->accumulators.items[0].factor};
        for (int side = 0; side < 2 && operands[0]->type == TYPE_F32; side++) {
            struct attention a = {.mixture = node};
            struct match m = {.g = g, .survey = &survey, .a = &a, .keys = node->inner};
            if (match_weights(&m, operands[side], operands[1 - side])) {
                list_push(g->arena, &found, a);
                break;
            }
        }
    }
    return found;
}

/* It goes by the node and not by its result, which the entrants of a tuning trial all share. */
const struct attention *attention_with(const struct attention_list *list, const struct node *node)
{
    for (int i = 0; i < list->count; i++) {
        const struct attention *a = &list->items[i];
        if (node == a->products || node == a->softmax || node == a->mixture)
            return a;
    }
    return NULL;
}

struct node *attention_summary(struct graph *g, const struct attention *a)
{
    struct node *whole = node_create(g, NODE_CONTRACT);
    for (int i = ATTENTION_BATCH; i <= ATTENTION_KEY; i++)
        node_add_outer(g, whole, a->extents[i]);
    node_add_inner(g, whole,
                   expr_add(g, a->extents[ATTENTION_DEPTH], a->extents[ATTENTION_FEATURE]));
    node_inherit_origins(g, whole, a->products);
    node_inherit_origins(g, whole, a->softmax);
    node_inherit_origins(g, whole, a->mixture);
    return whole;
}
