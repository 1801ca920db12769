/* If. Where its results have one structure whichever branch runs, it becomes a branch of the IR.
 * Otherwise each form of the model has only one of the two. */
#include "frontend/ops/common/open_sequence.h"

#include "ir/control.h"
#include "ir/text.h"

struct choice {
    expr condition;
    struct checkpoint outside;
    int moment;                      /* of the last control node before it */
    struct sequence_layout *layouts; /* by output; known for those that become open sequences */
    struct datum **results[2];       /* by the condition's value */
};

static const Onnx__GraphProto *branch_graph(struct op *op, bool condition)
{
    return attr_graph(op, condition ? "then_branch" : "else_branch", 0, op->output_count);
}

static void take_only(struct op *op, bool condition)
{
    branch_graph(op, !condition);
    struct datum **results = call_body(op, branch_graph(op, condition), NULL);
    for (int i = 0; i < op->output_count; i++)
        op_set_result(op, i, results[i]);
}

/* The tensors that leave one side's region. False, with the reason in op->err, if it is refused. */
static bool lower_region(struct op *op, struct choice *c, bool side, struct value_list *tensors)
{
    struct datum **results = arena_array(op->g->arena, (size_t)op->output_count, sizeof *results);
    const bool is_lowered =
        lower_subgraph(op->scope, branch_graph(op, side), NULL, results, op->err);
    c->results[side] = results;
    *tensors = (struct value_list){0};
    for (int i = 0; is_lowered && i < op->output_count; i++) {
        if (c->layouts[i].is_known)
            results[i] = open_sequence(op, results[i], &c->layouts[i]);
        for (int n = 0; op_wants_output(op, i) && n < results[i]->tensors.count; n++)
            list_push(op->g->arena, tensors, results[i]->tensors.items[n]);
    }
    op_leave_region(op, c->outside);
    return is_lowered;
}

static bool has_same_kind(const struct datum *a, const struct datum *b)
{
    return a->kind == b->kind && a->ragged == b->ragged && a->tensors.count == b->tensors.count;
}

static bool alike(struct op *op, const struct datum *a, const struct datum *b)
{
    bool same = has_same_kind(a, b);
    for (int n = 0; same && n < a->tensors.count; n++) {
        const struct value *x = a->tensors.items[n];
        const struct value *y = b->tensors.items[n];
        if (x->type != y->type)
            op_refuse(op, "its branches give types %s and %s for one output", dtype_name(x->type),
                      dtype_name(y->type));
        same = x->shape.rank == y->shape.rank;
    }
    return same;
}

static bool give_results(struct op *op, const struct choice *c, struct branches *branches,
                         struct value_list second)
{
    for (int i = 0; i < op->output_count; i++)
        if (op_wants_output(op, i) && !alike(op, c->results[true][i], c->results[false][i]))
            return false;
    struct value **joined = if_end(op->g, branches, second.items);
    for (int i = 0; i < op->output_count; i++) {
        if (!op_wants_output(op, i))
            continue;
        op_set_result(op, i, datum_like(op->g->arena, c->results[true][i], &joined));
        if (is_open_sequence(op->results[i]) && !op->results[i]->input_to_bind)
            op->results[i]->input_to_bind = find_deciding_input(op->g, op_input(op, 0));
    }
    return true;
}

static bool depends_on_data(struct op *op)
{
    return !value_element(op->g, op_input(op, 0), 0);
}

/* Sequences that differ in length can both be open ones. Where the inputs' shapes choose between
 * two known lengths, a form for each keeps them known. */
static bool learn_layouts(struct op *op, struct choice *c)
{
    bool has_learnt = false;
    for (int i = 0; i < op->output_count; i++) {
        const struct datum *a = c->results[true][i];
        const struct datum *b = c->results[false][i];
        struct sequence_layout layout = {0};
        if (c->layouts[i].is_known || !op_wants_output(op, i) || has_same_kind(a, b) ||
            (c->condition->moment == 0 && !is_open_sequence(a) && !is_open_sequence(b)) ||
            !widen_layout(op, &layout, a) || !widen_layout(op, &layout, b))
            continue;
        confine_layout(op, &layout, c->moment);
        c->layouts[i] = layout;
        has_learnt = true;
    }
    return has_learnt;
}

/* Exporters branch on a size to choose a rank, as in squeezing a dimension if it is 1. */
static void take_one_in_each_form(struct op *op, const struct choice *c)
{
    for (int i = 0; i < op->output_count && depends_on_data(op); i++)
        if (op_wants_output(op, i) && !has_same_kind(c->results[true][i], c->results[false][i]))
            op_refuse_unknown(op, op_input(op, 0), "a condition that decides what an output holds");
    take_only(op, op_guess(op, c->condition, "its branches differ in rank or in length"));
}

static bool needs_binding(const struct error *err)
{
    return err->kind == ERROR_NEEDS_OPTION && err->about.subject;
}

/* No valid run takes a branch whose shapes do not fit. One that needs what clonx lacks is left out
 * only if the typical sizes do not take it. */
static void avoid_branch(struct op *op, expr condition, bool side)
{
    struct graph *g = op->g;
    const expr holds = side ? expr_not(g, condition) : condition;
    const char *message =
        arena_printf(g->arena, "only the branch for %s is compiled, since the other is refused: %s",
                     expr_to_text(g, holds), op->err->message);
    op_check(op, !needs_binding(op->err));
    if (op->err->kind == ERROR_UNSUPPORTED) {
        op_check(op, !depends_on_data(op) && typical_size(g, holds) != 0);
        op_warn(op, "%s", message);
    }
    op_require(op, holds, "%s", message);
    take_only(op, !side);
}

/* Whether a side, which made the guesses from `first` on, may do better with others. */
static bool may_retry(struct op *op, int first)
{
    const struct lowering *lowering = op->lowering;
    op_check(op, !defines_form(lowering->guesses, first));
    return op->err->kind != ERROR_UNSUPPORTED && !needs_binding(op->err) &&
           retry_guesses(op->g->arena, lowering->guesses, first, op->err->message);
}

/* False if it has learnt something, and must be called again. */
static bool try_branches(struct op *op, struct choice *c)
{
    struct graph *g = op->g;
    struct branches *branches = if_begin(g, c->condition);
    struct value_list tensors;
    int first_guess = c->outside.guesses;
    bool side = true;
    bool is_lowered = lower_region(op, c, side, &tensors);
    if (is_lowered) {
        if_else(g, branches, tensors.items, tensors.count);
        first_guess = op_checkpoint(op).guesses;
        side = false;
        is_lowered = lower_region(op, c, side, &tensors);
    }
    if (is_lowered && give_results(op, c, branches, tensors))
        return true;
    if_abandon(g, branches);
    const bool tries_again = is_lowered ? learn_layouts(op, c) : may_retry(op, first_guess);
    op_abandon_region(op, c->outside);
    if (tries_again)
        return false;
    if (is_lowered)
        take_one_in_each_form(op, c);
    else
        avoid_branch(op, c->condition, side);
    return true;
}

static struct value *lower_if(struct graph *g, struct op *op)
{
    struct choice c = {.condition = fetch_condition(op, op_input(op, 0))};
    if (expr_is_const(c.condition)) {
        take_only(op, !expr_is(c.condition, 0));
        return NULL;
    }
    c.outside = op_checkpoint(op);
    c.moment = g->controls.count;
    c.layouts = arena_array(g->arena, (size_t)op->output_count, sizeof *c.layouts);
    while (!try_branches(op, &c))
        continue;
    return NULL;
}

const struct op_row branch_ops[] = {
    {"If", 1, 1, 1, BOOLS, lower_if, 0},
    {0},
};
