#include "passes/integers/survey.h"

#include "ir/address.h"
#include "ir/interpret.h"
#include "passes/inlining.h"

enum {
    MOST_EXPANDED_PARTS = 200,
    MOST_EVALUATED = 1 << 16
};

struct origin *origin_of(struct survey *s, const struct value *value)
{
    while (s->origins.count <= value->id)
        list_push(s->g->arena, &s->origins, (struct origin){0});
    return &s->origins.items[value->id];
}

/* A single float may be a scale that the model computes. */
static bool ends_expansion(struct graph *g, const struct value *value)
{
    return value->data || !dtype_is_float(value->type) || expr_is(shape_size(g, &value->shape), 1);
}

/* Other integers are stored as they are. */
static bool is_worth_expanding(expr element)
{
    return element->type == TYPE_F32 || element->type == TYPE_BOOL || expr_is_const(element) ||
           only_moves_data(element) || unflipped(element);
}

void note_result(struct survey *s, struct node *node)
{
    struct graph *g = s->g;
    if (!is_simple_map(node))
        return;
    /* Constants are not folded yet, but a quantised scalar must be seen to be one. */
    expr element = node->stores.items[0].element;
    if (node->axis_count == 0 && expr_is_const(expand(s, element)))
        element = node->stores.items[0].element = expand(s, element);
    if (!is_worth_expanding(element))
        return;
    const struct expr_list parts = expr_parts(g, g->arena, &element, 1);
    int size = parts.count;
    bool reads_bytes = false;
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        if (!source)
            continue;
        const struct origin origin = *origin_of(s, source);
        if (!origin.size && !ends_expansion(g, source))
            return;
        size += origin.size;
        reads_bytes |= origin.is_dequantised || (dtype_is_byte(source->type) && !source->data);
    }
    if (size > MOST_EXPANDED_PARTS)
        return;
    struct scaled scaled;
    const bool is_dequantised =
        reads_bytes && element->type == TYPE_F32 && as_scaled(g, expand(s, element), 0, &scaled) &&
        !is_fixed(g, scaled.centred.byte) && !(scaled.centred.byte->has & HAS_CHECK);
    struct origin *origin = origin_of(s, node->stores.items[0].target);
    origin->size = size;
    origin->is_dequantised = is_dequantised;
}

/* Bytes that are stored with the other sign are centred as they are. */
static expr centre_unflipped(struct graph *g, expr e)
{
    struct centred c;
    if (!as_centred(g, e, &c) || !unflipped(c.byte))
        return e;
    c = with_flipped_sign(g, c);
    return expr_sub(g, expr_cast(g, e->type, c.byte), expr_cast(g, e->type, c.zero));
}

static expr expand_part(struct graph *g, expr e, const expr *args, void *survey)
{
    if (e->op == OP_SUB && e->type != TYPE_INDEX)
        return centre_unflipped(g, expr_rebuild(g, e, args));
    if (e->op != OP_LOAD || !origin_of(survey, e->source)->size)
        return NULL;
    expr element = inline_element(g, e, args);
    return element ? expand(survey, element) : NULL;
}

expr expand(struct survey *s, expr e)
{
    return expr_rewrite(s->g, e, expand_part, s);
}

static expr load_bytes(struct graph *g, expr e, const expr *args, void *survey)
{
    if (e->op != OP_LOAD || !origin_of(survey, e->source)->is_dequantised)
        return NULL;
    expr element = inline_element(g, e, args);
    return element ? expand(survey, element) : NULL;
}

void inline_dequantised(struct survey *s, struct node *node)
{
    const struct value_list sources = node_sources(s->g, node);
    bool reads_any = false;
    for (int i = 0; i < sources.count; i++)
        reads_any |= origin_of(s, sources.items[i])->is_dequantised;
    if (reads_any && node->kind != NODE_CONTRACT)
        node_rewrite(s->g, node, load_bytes, s);
}

static bool take_scales(struct graph *g, expr e, uint64_t summed_axes, struct scaled *out)
{
    if (as_centred(g, e, &out->centred)) {
        out->scale = expr_number(g, TYPE_F32, 1);
        return true;
    }
    if (e->op == OP_SELECT && expr_is(e->args[2], 0) && !(e->args[0]->has & HAS_LOAD)) {
        if (!take_scales(g, e->args[1], summed_axes, out))
            return false;
        out->centred.guard = expr_and(g, e->args[0], out->centred.guard);
        return true;
    }
    if ((e->op != OP_MUL && e->op != OP_DIV) || (e->args[1]->vars & summed_axes) ||
        !take_scales(g, e->args[0], summed_axes, out))
        return false;
    out->scale = expr_binary(g, e->op, out->scale, literal_if_uniform(g, e->args[1]));
    return true;
}

bool as_scaled(struct graph *g, expr e, uint64_t summed_axes, struct scaled *out)
{
    if (e->type != TYPE_F32 || !take_scales(g, e, summed_axes, out))
        return false;
    /* Both are also read outside the guard. */
    const uint64_t axes = out->scale->vars | out->centred.zero->vars;
    return !(axes & (summed_axes | out->centred.guard->vars));
}

bool is_fixed(struct graph *g, expr e)
{
    return expr_is_const(e) || reads_only_constants(g, e);
}

expr evaluate(struct graph *g, const struct node *node, expr e)
{
    const bool uses_axes_alone = e->vars && !(e->has & (HAS_LOAD | HAS_SYMBOL | HAS_ACC));
    if (!(uses_axes_alone || reads_only_constants(g, e)) ||
        !expr_is_const(node_extent(g, node, e->vars)) ||
        node_extent(g, node, e->vars)->max > MOST_EVALUATED)
        return e;
    expr load = store_separately(g, node, e);
    if (!load)
        return e;
    const struct node *map = g->nodes.items[--g->nodes.count];
    struct value *results = map->stores.items[0].target;
    struct arena scratch = {.heap = g->arena->heap};
    struct interpreter run = {.graph = g, .arena = g->arena};
    run.data = arena_array(&scratch, (size_t)g->values.count, sizeof *run.data);
    results->data = interpret_node(&run, map, &(struct error){0}) ? run.data[results->id] : NULL;
    results->producer = NULL;
    arena_free(&scratch);
    return results->data ? literal_if_uniform(g, load) : e;
}

bool always_holds(struct graph *g, const struct node *node, expr condition)
{
    return expr_is(evaluate(g, node, condition), 1);
}
