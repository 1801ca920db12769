/* Marks the contractions that may round their operands, and under fp16 stores values as halves
 * where that is safe. A float16 model is treated so at any precision. Arithmetic stays f32.
 *
 * A value's sources tell whether it fits in a half (passes/magnitudes.h), and its uses tell whether
 * it needs all its digits. That is a guess, so kernels check for overflow unless it is ruled
 * out. */
#include "passes/passes.h"

#include "passes/halves.h"
#include "passes/magnitudes.h"
#include "passes/pipeline.h"

enum {
    LEAST_HALVED_CONSTANT = 4096
};

enum need {
    NEEDS_NOTHING,
    PREFERS_F32, /* unless a product reads it */
    NEEDS_F32,   /* products get a copy as halves */
    NEEDS_EXACT  /* and a product that makes it keeps its operands whole */
};

struct choice {
    enum need need;
    bool is_operand; /* of an fp16 product */
    bool is_output;
    bool is_kept;       /* by `keep_fp32`, perhaps as too large for a half */
    bool is_fixed;      /* by the weights alone */
    struct value *half; /* its replacement or copy */
};

struct chooser {
    struct graph *g;
    const struct pass_options *options;
    struct magnitudes *magnitudes;
    struct choice *choices; /* by value id */
    int value_count;
    enum precision *allowed; /* by the node's place in the graph */
    struct expr_map needs;   /* of the parts of the node in hand */
    bool in_operand;
    int fault;
};

static void value_needs(struct chooser *c, const struct value *value, enum need need)
{
    if (need > c->choices[value->id].need)
        c->choices[value->id].need = need;
}

static void part_needs(struct chooser *c, expr e, enum need need)
{
    if ((int)need > expr_map_get(&c->needs, e))
        expr_map_put(&c->needs, e, (int)need);
}

static bool has_two_unknowns(expr e)
{
    return e->args[0] != e->args[1] && !expr_is_const(e->args[0]) && !expr_is_const(e->args[1]);
}

/* What an operator asks of an operand for its own sake. */
static enum need own_need(expr e, int operand)
{
    switch (e->op) {
    case OP_CAST:
        return dtype_is_float(e->type) || e->type == TYPE_BOOL ? NEEDS_NOTHING : NEEDS_EXACT;
    case OP_BITCAST:
    case OP_REM:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SIN:
    case OP_COS:
    case OP_TAN:
        return NEEDS_EXACT;
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL:
        return has_two_unknowns(e) ? NEEDS_F32 : NEEDS_NOTHING;
    case OP_EXP: /* of a softmax's scores, which may hold a mask that is an input */
        return e->args[0]->op == OP_SUB && has_two_unknowns(e->args[0]) ? NEEDS_F32 : NEEDS_NOTHING;
    case OP_DIV:
        return operand == 1 && e->args[1]->op == OP_LOAD ? NEEDS_F32 : NEEDS_NOTHING;
    case OP_LOG:
        return NEEDS_F32;
    default:
        return NEEDS_NOTHING;
    }
}

static void pass_needs_down(struct chooser *c, const struct node *node, expr root)
{
    const struct expr_list parts = expr_parts(c->g, c->g->arena, &root, 1);
    for (int i = parts.count - 1; i >= 0; i--) {
        expr e = parts.items[i];
        enum need need = (enum need)expr_map_get(&c->needs, e);
        if (e->op == OP_LOAD)
            value_needs(c, e->source, need);
        if (need == PREFERS_F32 && node->kind != NODE_MAP && e->op != OP_ADD && e->op != OP_SUB)
            need = NEEDS_NOTHING;
        for (int j = 0; j < e->count; j++) {
            if (dtype_is_float(e->args[j]->type)) {
                part_needs(c, e->args[j], need);
                part_needs(c, e->args[j], own_need(e, j));
            }
        }
    }
}

static enum need accumulator_need(struct chooser *c, const struct node *node, int number)
{
    expr result = expr_acc(c->g, number, node->accumulators.items[number].term->type);
    return (enum need)expr_map_get(&c->needs, result);
}

/* What is handed over whole keeps its type. */
static void pin_moves(struct chooser *c, const struct move_list *moves)
{
    for (int i = 0; i < moves->count; i++) {
        value_needs(c, moves->items[i].to, NEEDS_F32);
        value_needs(c, moves->items[i].from, c->choices[moves->items[i].to->id].need);
    }
}

static void find_store_needs(struct chooser *c, const struct node *node, const struct store *store)
{
    /* A long chain of additions is a residual stream, whose outliers can pass a half's range. */
    const struct magnitude x = magnitude_of_value(c->magnitudes, store->target);
    if (x.additions >= 2 || x.role == ROLE_STATISTIC)
        value_needs(c, store->target, PREFERS_F32);
    part_needs(c, store->element, c->choices[store->target->id].need);
    pass_needs_down(c, node, store->element);
    for (int d = 0; d < store->target->shape.rank; d++)
        pass_needs_down(c, node, store->position.at[d]);
}

/* Readers come first, so what they need is known. Returns whether its products must be exact. */
static bool find_needs(struct chooser *c, const struct node *node)
{
    bool is_exact = false;
    c->needs = (struct expr_map){.arena = c->g->arena};
    pin_moves(c, &node->moves);
    pin_moves(c, &node->stacks);
    for (int i = 0; i < node->stores.count; i++)
        find_store_needs(c, node, &node->stores.items[i]);
    if (node->condition)
        pass_needs_down(c, node, node->condition);
    for (int i = node->accumulators.count - 1; i >= 0; i--) {
        const struct accumulator *a = &node->accumulators.items[i];
        const enum need need = node->kind == NODE_SORT ? NEEDS_F32 : accumulator_need(c, node, i);
        if (a->factor && need == NEEDS_EXACT) {
            is_exact = true;
            part_needs(c, a->term, NEEDS_F32);
            part_needs(c, a->factor, NEEDS_F32);
        }
        if (a->factor)
            pass_needs_down(c, node, a->factor);
        else if (need >= NEEDS_F32)
            part_needs(c, a->term, need);
        pass_needs_down(c, node, a->term);
    }
    return is_exact;
}

static bool reads_kept_value(const struct chooser *c, expr operand)
{
    const struct expr_list parts = expr_parts(c->g, c->g->arena, &operand, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_LOAD && c->choices[parts.items[i]->source->id].is_kept)
            return true;
    }
    return false;
}

/* tf32 has a half's digits and a float's range. */
static enum precision operand_precision(struct chooser *c, expr operand, expr other)
{
    const struct magnitude x = magnitude_of(c->magnitudes, operand);
    const bool is_of_data =
        x.role > ROLE_POSITION || magnitude_of(c->magnitudes, other).role > ROLE_POSITION;
    if (operand->type != TYPE_F32 || !is_of_data || (x.role == ROLE_POSITION && x.high > 1))
        return PRECISION_FP32;
    const bool fits =
        expr_holds_halves(operand) || (is_moderate(x) && !reads_kept_value(c, operand));
    return fits ? PRECISION_FP16 : PRECISION_TF32;
}

static enum precision lesser(enum precision a, enum precision b)
{
    return a < b ? a : b;
}

static void mark_operand(struct chooser *c, expr operand)
{
    const struct expr_list parts = expr_parts(c->g, c->g->arena, &operand, 1);
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_LOAD)
            c->choices[parts.items[i]->source->id].is_operand = true;
    }
}

static void allow_rounding(struct chooser *c, struct node *contraction, enum precision allowed)
{
    const struct accumulator *sum = contraction->accumulators.items;
    magnitudes_enter(c->magnitudes, contraction);
    contraction->precision = lesser(allowed, lesser(operand_precision(c, sum->term, sum->factor),
                                                    operand_precision(c, sum->factor, sum->term)));
    if (contraction->precision == PRECISION_FP16) {
        mark_operand(c, sum->term);
        mark_operand(c, sum->factor);
    }
}

static void keep_whole(struct chooser *c, const struct node *node)
{
    const struct value_list sources = node_sources(c->g, node);
    for (int i = 0; i < sources.count; i++)
        value_needs(c, sources.items[i], NEEDS_F32);
    for (int i = 0; i < node->stores.count; i++)
        value_needs(c, node->stores.items[i].target, NEEDS_F32);
}

static bool is_fixed(const struct chooser *c, const struct node *node)
{
    const struct expr_list parts = node_parts_briefly(c->g, node);
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        if (source && !source->data && !c->choices[source->id].is_fixed)
            return false;
    }
    return node->stores.count > 0 && node->moves.count == 0 &&
           expr_is_const(node_extent(c->g, node, UINT64_MAX));
}

/* A sum over weights runs when the model is loaded, where no overflow could be reported. */
static void survey_nodes(struct chooser *c)
{
    const struct graph *g = c->g;
    for (int i = 0; i < g->nodes.count; i++) {
        const struct node *node = g->nodes.items[i];
        const bool fixed = is_fixed(c, node);
        const bool is_kept = is_kept_in_fp32(c->options, node);
        c->allowed[i] = node->precision > g->precision ? node->precision : g->precision;
        if (fixed)
            c->allowed[i] = lesser(c->allowed[i], PRECISION_TF32);
        for (int j = 0; j < node->stores.count; j++) {
            struct choice *choice = &c->choices[node->stores.items[j].target->id];
            choice->is_fixed = fixed;
            choice->is_kept = is_kept;
        }
    }
}

static void choose_backwards(struct chooser *c)
{
    struct graph *g = c->g;
    for (int i = g->nodes.count - 1; i >= 0; i--) {
        struct node *node = g->nodes.items[i];
        node->precision = PRECISION_FP32;
        const bool is_exact = find_needs(c, node);
        if (is_kept_in_fp32(c->options, node))
            keep_whole(c, node);
        else if (node->kind == NODE_CONTRACT && !is_exact)
            allow_rounding(c, node, c->allowed[i]);
    }
}

static bool gains_from_halves(struct chooser *c, const struct value *value)
{
    const struct choice *choice = &c->choices[value->id];
    const enum need bearable = value->data ? PREFERS_F32 : NEEDS_NOTHING;
    if (value->type != TYPE_F32 || (c->g->precision != PRECISION_FP16 && !value->may_be_half) ||
        choice->is_kept || (!choice->is_operand && choice->need > bearable))
        return false;
    if (choice->is_fixed && value->producer->kind != NODE_MAP)
        return false;
    const struct magnitude x = magnitude_of_value(c->magnitudes, value);
    return is_moderate(x) && (choice->is_operand || x.role == ROLE_DATA);
}

/* The bundle holds one copy of a weight, so all its readers must agree. */
static void halve_constant(struct chooser *c, const struct value *value)
{
    struct choice *choice = &c->choices[value->id];
    const bool is_large = shape_size(c->g, &value->shape)->min >= LEAST_HALVED_CONSTANT;
    if (!choice->half && choice->need < NEEDS_F32 && (choice->is_operand || is_large) &&
        gains_from_halves(c, value))
        choice->half = constant_as_halves(c->g, value);
}

static expr load_half(struct graph *g, expr e, const expr *args, void *context)
{
    struct chooser *c = context;
    if (e->op != OP_LOAD || e->source->id >= c->value_count)
        return NULL;
    if (e->source->data)
        halve_constant(c, e->source);
    const struct choice *choice = &c->choices[e->source->id];
    if (!choice->half || (e->source->producer && !c->in_operand))
        return NULL;
    return expr_cast(g, TYPE_F32, expr_load(g, choice->half, args));
}

/* One fault serves the node in hand. */
static int overflow_fault(struct chooser *c, const struct node *node)
{
    if (!c->fault)
        c->fault = add_overflow_fault(c->g, node);
    return c->fault;
}

/* For a contraction that may round its operands to halves. */
static void load_half_operands(struct chooser *c, struct node *node)
{
    struct accumulator *sum = node->accumulators.items;
    c->in_operand = true;
    sum->term = expr_rewrite(c->g, sum->term, load_half, c);
    sum->factor = expr_rewrite(c->g, sum->factor, load_half, c);
    c->in_operand = false;
    node_rewrite(c->g, node, load_half, c);
    scale_after_sum(c->g, node, &sum->term);
    scale_after_sum(c->g, node, &sum->factor);
    if (!expr_holds_halves(sum->term) || !expr_holds_halves(sum->factor))
        node->overflow = overflow_fault(c, node);
}

/* A value that is replaced loses its producer, which tells it from one that is copied. */
static void store_halves(struct chooser *c, struct node *node)
{
    struct graph *g = c->g;
    const int count = node->stores.count;
    for (int i = 0; i < count; i++) {
        struct store store = node->stores.items[i];
        struct value *whole = store.target;
        struct choice *choice = &c->choices[whole->id];
        if (!gains_from_halves(c, whole))
            continue;
        choice->half = graph_add_value(g, TYPE_F16, &whole->shape);
        choice->half->producer = node;
        if (!always_fits_half(magnitude_of_value(c->magnitudes, whole)))
            choice->half->overflow = overflow_fault(c, node);
        store.target = choice->half;
        store.element = expr_cast(g, TYPE_F16, store.element);
        if (choice->need >= NEEDS_F32 || choice->is_output) {
            list_push(g->arena, &node->stores, store);
        } else {
            choice->half->name = whole->name;
            whole->producer = NULL;
            node->stores.items[i] = store;
        }
    }
}

bool may_round(const struct graph *g)
{
    bool found = g->precision != PRECISION_FP32;
    for (int i = 0; i < g->values.count && !found; i++)
        found = g->values.items[i]->may_be_half;
    for (int i = 0; i < g->nodes.count && !found; i++)
        found = g->nodes.items[i]->precision != PRECISION_FP32;
    return found;
}

bool choose_precision(struct graph *g, const struct pass_options *options, struct error *err)
{
    (void)err;
    g->precision = options->precision;
    if (!may_round(g))
        return true;
    struct chooser c = {.g = g, .options = options, .magnitudes = estimate_magnitudes(g)};
    c.value_count = g->values.count;
    c.choices = arena_array(g->arena, (size_t)c.value_count, sizeof *c.choices);
    c.allowed = arena_array(g->arena, (size_t)g->nodes.count, sizeof *c.allowed);
    survey_nodes(&c);
    for (int i = 0; i < g->outputs.count; i++) {
        c.choices[g->outputs.items[i].value->id].is_output = true;
        value_needs(&c, g->outputs.items[i].value, PREFERS_F32);
    }
    /* The second round sees what loops carry back. */
    for (int round = 0; round < (g->controls.count > 0 ? 2 : 1); round++)
        choose_backwards(&c);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        c.fault = 0;
        if (node->precision == PRECISION_FP16)
            load_half_operands(&c, node);
        else
            node_rewrite(g, node, load_half, &c);
        if (!is_ordered(node))
            store_halves(&c, node);
    }
    return true;
}
