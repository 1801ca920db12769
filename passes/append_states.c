/* Lets a state such as a KV cache grow in place. If its output is its input extended along one
 * axis, it is stored with that axis first. The output becomes a scatter of the new rows onto a
 * padded copy of the input, which codegen does in place, and the joined tensor's readers read that
 * result. Where data decides which rows are new, the scatter covers them all and has a
 * condition. */
#include "passes/passes.h"

#include "ir/address.h"
#include "passes/usage.h"

struct appender {
    struct graph *g;
    struct port *input;
    struct port *output;
    int axis;
    bool is_conditional;
    struct value *joined;      /* the output, or what that is a view of */
    struct position every;     /* the output's own axes */
    struct position in_joined; /* where each of those elements lies */
};

static expr computed_element(struct graph *g, expr load)
{
    const struct node *map = load->op == OP_LOAD ? load->source->producer : NULL;
    return is_simple_map(map) ? map_element(g, map, load->args) : NULL;
}

/* Whether the load reads each element of its source once, as the axes of `frame` go by. */
static bool only_reorders(struct graph *g, expr load, const struct node *frame)
{
    const struct shape shape = shape_simplified(g, &load->source->shape);
    uint64_t seen = 0;
    for (int d = 0; d < shape.rank; d++) {
        expr at = load->args[d];
        if (expr_is(shape.dims[d], 1))
            continue;
        if (at->op != OP_VAR || at->extent != shape.dims[d] || (seen & at->vars))
            return false;
        seen |= at->vars;
    }
    return __builtin_popcountll(seen) == frame->axis_count;
}

/* Looks through transposes and copies for the map that joins the two parts. */
static bool find_joined(struct appender *a)
{
    struct graph *g = a->g;
    struct node frame = {0};
    a->every = node_add_outers(g, &frame, &a->output->shape);
    expr load = expr_load(g, a->output->value, a->every.at);
    expr element = computed_element(g, load);
    while (element && element->op == OP_LOAD && only_reorders(g, element, &frame)) {
        load = element;
        element = computed_element(g, load);
    }
    if (!element)
        return false;
    a->joined = load->source;
    for (int d = 0; d < load->count; d++)
        a->in_joined.at[d] = load->args[d];
    return true;
}

static expr joined_element(const struct appender *a, const struct position *at)
{
    expr axes[MAX_AXES] = {0};
    for (int d = 0; d < a->output->shape.rank; d++) {
        if (a->every.at[d]->op == OP_VAR)
            axes[a->every.at[d]->number] = at->at[d];
    }
    expr load = expr_load(a->g, a->joined, a->in_joined.at);
    return expr_substitute(a->g, computed_element(a->g, load), axes, MAX_AXES);
}

static bool find_axis(struct appender *a)
{
    const struct shape *before = &a->input->value->shape;
    int differences = 0;
    for (int d = 0; d < before->rank; d++) {
        if (before->dims[d] != a->output->shape.dims[d]) {
            a->axis = d;
            differences++;
        }
    }
    return differences == 1 && !expr_is_const(before->dims[a->axis]) &&
           expr_proves_less_equal(a->g, before->dims[a->axis], a->output->shape.dims[a->axis]);
}

static bool starts_with_input(const struct appender *a)
{
    struct graph *g = a->g;
    struct node frame = {0};
    const struct position old = node_add_outers(g, &frame, &a->input->value->shape);
    expr element = joined_element(a, &old);
    for (expr next = element; next; next = computed_element(g, next))
        element = next;
    return element == expr_load(g, a->input->value, old.at);
}

/* Rows of the input may then be written over, so nothing else may read it. */
static bool keeps_input_on_condition(const struct appender *a)
{
    struct graph *g = a->g;
    struct value *past = a->input->value;
    expr element = joined_element(a, &a->every);
    return element->op == OP_SELECT && element->args[1] == expr_load(g, past, a->every.at) &&
           !expr_loads(g, element->args[0], past) && !expr_loads(g, element->args[2], past) &&
           count_readers(g)[past->id].readers == 1;
}

static void bring_to_front(expr *items, int axis)
{
    expr moved = items[axis];
    for (int d = axis; d > 0; d--)
        items[d] = items[d - 1];
    items[0] = moved;
}

/* Gives the node axes for a shape in the stored order, and returns them in the model's. */
static struct position add_stored_axes(const struct appender *a, struct node *node,
                                       const struct shape *shape)
{
    struct position at = {0};
    at.at[a->axis] = node_add_outer(a->g, node, shape->dims[a->axis]);
    for (int d = 0; d < shape->rank; d++) {
        if (d != a->axis)
            at.at[d] = node_add_outer(a->g, node, shape->dims[d]);
    }
    return at;
}

static struct position stored(const struct appender *a, struct position at)
{
    bring_to_front(at.at, a->axis);
    return at;
}

/* The input as the model knows it becomes a view of the stored one. */
static struct value *store_input(const struct appender *a)
{
    struct graph *g = a->g;
    struct value *past = a->input->value;
    struct shape shape = past->shape;
    bring_to_front(shape.dims, a->axis);
    struct value *cache = graph_add_value(g, past->type, &shape);
    struct node *view = node_create_from(g, NODE_MAP, a->joined->producer);
    const struct position at = node_add_outers(g, view, &past->shape);
    cache->name = past->name;
    node_add_store(g, view, (struct store){past, at, expr_load(g, cache, stored(a, at).at)});
    return cache;
}

static struct value *append_to(const struct appender *a, struct value *cache)
{
    struct graph *g = a->g;
    expr old_length = cache->shape.dims[0];
    struct shape shape = a->output->shape;
    bring_to_front(shape.dims, a->axis);
    struct node *pad = node_create_from(g, NODE_MAP, a->joined->producer);
    const struct position all = node_add_outers(g, pad, &shape);
    struct value *room =
        node_store(g, pad, &shape, all.at,
                   expr_select(g, expr_less(g, all.at[0], old_length), expr_load(g, cache, all.at),
                               expr_number(g, cache->type, 0)));

    struct node *scatter = node_create_from(g, NODE_SCATTER, a->joined->producer);
    struct shape written = a->output->shape;
    expr first = a->is_conditional ? expr_index(g, 0) : old_length;
    written.dims[a->axis] = expr_sub(g, written.dims[a->axis], first);
    struct position at = add_stored_axes(a, scatter, &written);
    at.at[a->axis] = expr_add(g, first, at.at[a->axis]);
    expr element = joined_element(a, &at);
    expr is_new = a->is_conditional ? expr_not(g, element->args[0]) : NULL;
    return node_scatter(g, scatter, room, stored(a, at).at, is_new ? element->args[2] : element,
                        COMBINE_REPLACE, is_new);
}

static void replace_joiner(const struct appender *a, struct value *cache)
{
    struct graph *g = a->g;
    struct value *present = append_to(a, cache);
    struct node *view = node_create_from(g, NODE_MAP, a->joined->producer);
    node_add_outers(g, view, &a->output->shape);
    expr element = expr_load(g, present, stored(a, a->every).at);
    node_add_store(g, view, (struct store){a->joined, a->in_joined, element});
    a->input->value = cache;
    a->output->value = present;
    bring_to_front(a->input->shape.dims, a->axis);
    bring_to_front(a->output->shape.dims, a->axis);
}

static void rewrite(const struct appender *a)
{
    struct graph *g = a->g;
    const struct node *joiner = a->joined->producer;
    const struct node_list nodes = take_nodes(g);
    struct value *cache = store_input(a);
    for (int i = 0; i < nodes.count; i++) {
        if (nodes.items[i] == joiner)
            replace_joiner(a, cache);
        else
            list_push(g->arena, &g->nodes, nodes.items[i]);
    }
}

bool append_states(struct graph *g, struct error *err)
{
    (void)err;
    for (int i = 0; i < g->states.count; i++) {
        struct state *state = &g->states.items[i];
        struct appender a = {.g = g, .input = state_input(g, i), .output = state_output(g, i)};
        if (!state->grows || a.input->type != a.input->value->type || !find_axis(&a) ||
            !find_joined(&a))
            continue;
        a.is_conditional = !starts_with_input(&a);
        if (a.is_conditional && !keeps_input_on_condition(&a))
            continue;
        rewrite(&a);
        state->appends = true;
        state->axis = a.axis;
    }
    return true;
}
