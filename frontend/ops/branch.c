/* If. Its results must have one structure, whichever branch runs: see alike(). */
#include "frontend/op.h"

#include "ir/control.h"
#include "ir/text.h"

static const Onnx__GraphProto *branch_graph(struct op *op, bool condition)
{
    return attr_graph(op, condition ? "then_branch" : "else_branch", 0, op->output_count);
}

/* NULL, with the reason in op->err, if it is refused. */
static struct datum **lower_branch(struct op *op, bool condition)
{
    struct datum **results = arena_array(op->g->arena, (size_t)op->output_count, sizeof *results);
    const Onnx__GraphProto *graph = branch_graph(op, condition);
    return lower_subgraph(op->scope, graph, NULL, results, op->err) ? results : NULL;
}

/* What is read from the device in a region is not known after it. */
static struct datum **lower_region(struct op *op, bool condition)
{
    const int fetched_outside = op->lowering->fetched.count;
    struct datum **results = lower_branch(op, condition);
    op->lowering->fetched.count = fetched_outside;
    return results;
}

static struct value *take_only(struct op *op, bool condition)
{
    branch_graph(op, !condition);
    struct datum **results = lower_branch(op, condition);
    op_check(op, results != NULL);
    for (int i = 0; results && i < op->output_count; i++)
        op_set_result(op, i, results[i]);
    return NULL;
}

static struct value_list flatten(struct op *op, struct datum *const *results)
{
    struct value_list tensors = {0};
    for (int i = 0; i < op->output_count; i++)
        for (int n = 0; op_wants_output(op, i) && n < results[i]->tensors.count; n++)
            list_push(op->g->arena, &tensors, results[i]->tensors.items[n]);
    return tensors;
}

static bool alike(struct op *op, const struct datum *a, const struct datum *b)
{
    bool same = a->kind == b->kind && a->axis == b->axis && a->tensors.count == b->tensors.count;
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

static bool depends_on_data(struct op *op)
{
    return !value_element(op->g, op_input(op, 0), 0);
}

static bool typically(struct graph *g, expr condition)
{
    return typical_size(g, condition) != 0;
}

static struct value *require_branch(struct op *op, expr condition, bool side, const char *reason)
{
    struct graph *g = op->g;
    const expr holds = side ? condition : expr_not(g, condition);
    const char *message = arena_printf(g->arena, "only the branch for %s is compiled, since %s",
                                       expr_to_text(g, holds), reason);
    op_warn(op, "%s", message);
    op_require(op, holds, "%s", message);
    return take_only(op, side);
}

/* Exporters branch on a size to choose a rank, as in squeezing a dimension if it is 1. */
static struct value *take_typical(struct op *op, expr condition)
{
    if (depends_on_data(op))
        op_refuse_unknown(op, op_input(op, 0),
                          "a condition whose branches differ in rank or in length");
    return require_branch(op, condition, typically(op->g, condition),
                          "the two differ in rank or in length; for the other, give the sizes "
                          "with --shape or --dim");
}

/* A branch for unusual sizes may not suit the ranks that other branches have settled on. */
static struct value *avoid_branch(struct op *op, struct branches *branches, expr condition,
                                  bool side)
{
    struct graph *g = op->g;
    if_abandon(g, branches);
    op_check(op, !depends_on_data(op) && typically(g, condition) != side &&
                     !op->lowering->report->input_to_bind);
    return require_branch(op, condition, !side,
                          arena_printf(g->arena, "the other is refused: %s", op->err->message));
}

static struct value *lower_if(struct graph *g, struct op *op)
{
    const expr condition = fetch_condition(op, op_input(op, 0));
    if (expr_is_const(condition))
        return take_only(op, !expr_is(condition, 0));
    struct branches *branches = if_begin(g, condition);
    struct datum **first = lower_region(op, true);
    if (!first)
        return avoid_branch(op, branches, condition, true);
    const struct value_list tensors = flatten(op, first);
    if_else(g, branches, tensors.items, tensors.count);
    struct datum **second = lower_region(op, false);
    if (!second)
        return avoid_branch(op, branches, condition, false);
    for (int i = 0; i < op->output_count; i++) {
        if (op_wants_output(op, i) && !alike(op, first[i], second[i])) {
            if_abandon(g, branches);
            return take_typical(op, condition);
        }
    }
    struct value **joined = if_end(g, branches, flatten(op, second).items);
    for (int i = 0; i < op->output_count; i++) {
        op_set_result(op, i, empty_datum(g->arena, first[i]->kind));
        op->results[i]->axis = first[i]->axis;
        for (int n = 0; op_wants_output(op, i) && n < first[i]->tensors.count; n++)
            list_push(g->arena, &op->results[i]->tensors, *joined++);
    }
    return NULL;
}

static const struct op_row rows[] = {
    {"If", 1, 1, 1, BOOLS, lower_if, 0},
};

const struct op_family branch_ops = {"", rows, COUNT_OF(rows)};
