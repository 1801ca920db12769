/* Contractions of one operand with different weights, such as attention's three projections, become
 * one with the columns of all. Each leaves a view of its slice, for inline_views(). */
#include "passes/passes.h"

#include "ir/address.h"
#include "ir/expr/polynomial.h"
#include "ir/expr_map.h"
#include "passes/stack_columns.h"

enum {
    ALIGNMENT = 8,               /* elements: slices stay as aligned as the results were */
    MAX_MERGED_BYTES = 64 << 20, /* reading more weights takes far longer than a launch */
    MAX_DEPTH = 12,              /* of what is stacked, which is walked as a tree */
    MAX_CORE_DEPTH = 40,         /* the way to the sum has no branches */
    MAX_ROWS_FOR_GATING = 256,   /* with more, a prologue costs more than the launch saved */
    MAX_FAMILIES_TRIED = 8
};

struct sibling {
    struct node *node;
    uint64_t columns; /* the node's axes that only its weights use */
    expr moved;       /* the part of its epilogue that the merged node computes */
    expr gate;        /* the load that multiplies that part, or NULL */

    /* The rest is over the axes of `frame`: the rows, one for the columns, and the inner ones. */
    struct node *frame;
    expr column;
    expr data;
    expr weights;
    expr result; /* `moved` */
    expr core;   /* the sum, with its bias and scales. The rest of the result loads nothing. */
};

struct family {
    int count;
    struct sibling members[MAX_STACKED];
    double bytes;
    int older; /* 1 + the number of the last family before it that has the same data */
};

struct merger {
    struct graph *g;
    const struct usage *usage;
    const bool *is_pinned;
    LIST(struct family *) families;
    struct expr_map latest; /* from data to 1 + a family's number */
    int first_open;         /* families before this one lie behind a control node */
};

static void add_axes(struct graph *g, const struct node *node, uint64_t mask, struct node *frame,
                     expr *renamed)
{
    for (int i = 0; i < node->axis_count; i++) {
        if (mask & var_bit(i))
            renamed[i] = node_add_axis(g, frame, node->axes[i]->extent, node->inner & var_bit(i));
    }
}

static void flatten_columns(struct graph *g, struct sibling *s, bool weights_are_first)
{
    const struct node *node = s->node;
    expr renamed[MAX_AXES];
    s->frame = node_create(g, NODE_CONTRACT);
    s->frame->precision = node->precision;
    add_axes(g, node, ~node->inner & ~s->columns, s->frame, renamed);
    s->column = node_add_outer(g, s->frame, node_extent(g, node, s->columns));
    add_axes(g, node, node->inner, s->frame, renamed);
    place_flat_axis(g, node, s->columns, s->column->number, renamed);
    const struct accumulator *sum = node->accumulators.items;
    const int count = node->axis_count;
    s->data = expr_substitute(g, weights_are_first ? sum->factor : sum->term, renamed, count);
    s->weights = expr_substitute(g, weights_are_first ? sum->term : sum->factor, renamed, count);
    s->result = expr_substitute(g, s->moved, renamed, count);
}

/* Whether `e` is the sum, with nothing but casts, limits and arithmetic with other things after it.
 */
static bool is_core(expr e)
{
    if (e->op == OP_ACC || e->op == OP_CAST || e->op == OP_BITCAST)
        return e->op == OP_ACC || is_core(e->args[0]);
    const bool is_arithmetic = e->op >= OP_ADD && e->op <= OP_DIV;
    if ((!is_arithmetic && e->op != OP_AT_MOST && e->op != OP_AT_LEAST) ||
        !((e->args[0]->has ^ e->args[1]->has) & HAS_ACC))
        return false;
    const int side = e->args[0]->has & HAS_ACC ? 0 : 1;
    return e->args[1 - side]->depth <= MAX_DEPTH && is_core(e->args[side]);
}

/* The largest core that is the result's only way to a tensor, an axis or the sum. */
static expr find_core(struct graph *g, expr result, expr sum)
{
    const struct expr_list parts = expr_parts(g, g->arena, &result, 1);
    for (int i = parts.count - 1; i >= 0; i--) {
        expr core = parts.items[i];
        if (core->depth > MAX_CORE_DEPTH || !is_core(core))
            continue;
        expr stand_in = expr_acc(g, 1, core->type);
        expr rest = expr_replace(g, result, core, stand_in);
        if (!rest->vars && !(rest->has & HAS_LOAD) &&
            expr_replace(g, rest, sum, expr_acc(g, 2, sum->type)) == rest)
            return core;
    }
    return NULL;
}

/* Whether inline_maps() will make a product of two slices the prologue of the result's reader. */
static bool may_leave_gating(const struct merger *m, const struct sibling *s)
{
    struct graph *g = m->g;
    const struct value *result = s->node->stores.items[0].target;
    const struct node *reader = m->usage[result->id].reader;
    expr rows = node_extent(g, s->node, ~s->node->inner & ~s->columns);
    return m->usage[result->id].readers == 1 && reader->kind == NODE_CONTRACT &&
           reader->accumulators.items[0].term->source == result &&
           typical_size(g, rows) <= MAX_ROWS_FOR_GATING;
}

static void find_gate(const struct merger *m, struct sibling *s)
{
    expr element = s->node->stores.items[0].element;
    s->moved = element;
    for (int side = 0; side < 2 && element->op == OP_MUL; side++) {
        expr gate = element->args[side];
        if (gate->op == OP_LOAD && gate->source->producer && (gate->vars & s->columns) &&
            may_leave_gating(m, s)) {
            s->gate = gate;
            s->moved = element->args[1 - side];
        }
    }
}

static bool describe(const struct merger *m, struct node *node, struct sibling *s)
{
    struct graph *g = m->g;
    if (node->kind != NODE_CONTRACT || node->stores.count != 1 || node->axis_count > MAX_RANK)
        return false;
    const struct accumulator *sum = node->accumulators.items;
    const struct store *store = node->stores.items;
    const bool weights_are_first = !reads_only_constants(g, sum->factor);
    expr weights = weights_are_first ? sum->term : sum->factor;
    expr data = weights_are_first ? sum->factor : sum->term;
    *s = (struct sibling){.node = node, .columns = weights->vars & ~node->inner};
    if (!s->columns || (s->columns & data->vars) || !reads_only_constants(g, weights) ||
        weights->depth > MAX_DEPTH || m->is_pinned[store->target->id] ||
        (store->element->has & HAS_CHECK) ||
        !invert_position(g, node, store, store->position.at, (expr[MAX_AXES]){0}))
        return false;
    find_gate(m, s);
    flatten_columns(g, s, weights_are_first);
    s->core = find_core(g, s->result, expr_acc(g, 0, data->type));
    return s->core && s->column->extent->max > 1;
}

static struct stack stack_of(const struct merger *m, const struct family *family, bool is_trial)
{
    struct stack stack = {m->g, m->usage, family->count, .is_trial = is_trial};
    int64_t width = 0;
    for (int i = 0; i < family->count; i++) {
        stack.own[i] = family->members[i].column;
        width += stack.own[i]->extent->max;
    }
    stack.column = expr_var(m->g, stack.own[0]->number, expr_index(m->g, width));
    return stack;
}

static bool stack_members(const struct stack *stack, const struct family *family, expr *weights,
                          expr *core)
{
    expr their_weights[MAX_STACKED];
    expr their_cores[MAX_STACKED];
    for (int i = 0; i < family->count; i++) {
        their_weights[i] = family->members[i].weights;
        their_cores[i] = family->members[i].core;
    }
    *core = stack_columns(stack, their_cores);
    *weights = stack_columns(stack, their_weights);
    return *core && *weights;
}

static bool may_be_half(const struct sibling *s)
{
    return s->node->stores.items[0].target->may_be_half;
}

static bool are_alike(const struct sibling *a, const struct sibling *b)
{
    if (a->frame->precision != b->frame->precision || may_be_half(a) != may_be_half(b))
        return false;
    if (a->frame->axis_count != b->frame->axis_count || a->frame->inner != b->frame->inner)
        return false;
    for (int i = 0; i < a->frame->axis_count; i++) {
        if (a->frame->axes[i] != b->frame->axes[i] && i != a->column->number)
            return false;
    }
    return a->result->type == b->result->type && integer_gcd(a->column->extent->max, ALIGNMENT) ==
                                                     integer_gcd(b->column->extent->max, ALIGNMENT);
}

static bool is_member(const struct family *family, const struct node *node)
{
    for (int i = 0; i < family->count; i++) {
        if (family->members[i].node == node)
            return true;
    }
    return false;
}

static double weight_bytes(struct graph *g, const struct sibling *s)
{
    const struct expr_list parts = expr_parts(g, g->arena, &s->weights, 1);
    double bytes = 0;
    for (int i = 0; i < parts.count; i++)
        bytes += parts.items[i]->source ? static_bytes(g, parts.items[i]->source) : 0;
    return bytes;
}

static bool try_joining(const struct merger *m, struct family *family, const struct sibling *s)
{
    struct family larger = *family;
    larger.bytes += weight_bytes(m->g, s);
    if (family->count == MAX_STACKED || larger.bytes > MAX_MERGED_BYTES ||
        !are_alike(&family->members[0], s) ||
        (s->gate && !is_member(family, s->gate->source->producer)))
        return false;
    larger.members[larger.count++] = *s;
    const struct stack stack = stack_of(m, &larger, true);
    expr weights;
    expr core;
    if (!stack_members(&stack, &larger, &weights, &core))
        return false;
    *family = larger;
    return true;
}

/* Returns the family that it founds, if any. */
static struct family *join_or_found(struct merger *m, const struct sibling *s)
{
    struct graph *g = m->g;
    const int latest = expr_map_get(&m->latest, s->data);
    int next = latest;
    for (int tried = 0; next > m->first_open && tried < MAX_FAMILIES_TRIED; tried++) {
        if (try_joining(m, m->families.items[next - 1], s))
            return NULL;
        next = m->families.items[next - 1]->older;
    }
    if (s->gate)
        return NULL;
    const struct family family = {1, {*s}, weight_bytes(g, s), latest};
    list_push(g->arena, &m->families, arena_copy(g->arena, &family, sizeof family));
    expr_map_put(&m->latest, s->data, m->families.count);
    return m->families.items[m->families.count - 1];
}

static struct value *append_merged(const struct merger *m, const struct family *family)
{
    struct graph *g = m->g;
    const struct stack stack = stack_of(m, family, false);
    expr weights;
    expr core;
    stack_members(&stack, family, &weights, &core);
    struct node *merged = node_copy(g, family->members[0].frame);
    merged->axes[stack.column->number] = stack.column;
    node_contract(g, merged, family->members[0].data, weights);
    expr results[MAX_STACKED];
    for (int i = 0; i < family->count; i++) {
        const struct sibling *s = &family->members[i];
        results[i] = expr_replace(g, s->result, s->core, core);
        node_inherit_origins(g, merged, s->node);
    }
    struct shape shape;
    struct position position;
    axes_as_shape(merged, ~merged->inner, &shape, &position);
    struct value *all =
        node_store(g, merged, &shape, position.at, select_by_column(&stack, results));
    all->may_be_half = may_be_half(&family->members[0]);
    return all;
}

static void leave_view(struct graph *g, const struct sibling *s, struct value *merged,
                       int64_t start)
{
    struct node *node = s->node;
    struct shape rows;
    struct shape columns;
    struct position index;
    struct position digits;
    axes_as_shape(node, ~node->inner & ~s->columns, &rows, &index);
    axes_as_shape(node, s->columns, &columns, &digits);
    index.at[rows.rank] = expr_offset(g, shape_flatten(g, &columns, digits.at), start);
    expr slice = expr_load(g, merged, index.at);
    node->stores.items[0].element = s->gate ? expr_mul(g, slice, s->gate) : slice;
    node->accumulators.count = 0;
    if (!s->gate)
        node->origins.count = 0;
    node->kind = NODE_MAP;
    drop_inner_axes(g, node);
}

static void merge(const struct merger *m, const struct family *family)
{
    struct value *merged = append_merged(m, family);
    int64_t start = 0;
    for (int i = 0; i < family->count; i++) {
        leave_view(m->g, &family->members[i], merged, start);
        start += family->members[i].column->extent->max;
    }
}

bool merge_siblings(struct graph *g, struct error *err)
{
    (void)err;
    struct merger m = {g, count_readers(g), find_pinned(g), .latest = {.arena = g->arena}};
    const struct node_list nodes = take_nodes(g);
    struct family **founded =
        (struct family **)arena_array(g->arena, (size_t)nodes.count, sizeof(void *));
    for (int i = 0; i < nodes.count; i++) {
        struct sibling s;
        if (node_is_control(nodes.items[i]))
            m.first_open = m.families.count;
        else if (describe(&m, nodes.items[i], &s))
            founded[i] = join_or_found(&m, &s);
    }
    for (int i = 0; i < nodes.count; i++) {
        if (founded[i] && founded[i]->count > 1)
            merge(&m, founded[i]);
        list_push(g->arena, &g->nodes, nodes.items[i]);
    }
    return true;
}
