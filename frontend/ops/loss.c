/* Classification losses. */
#include "frontend/ops/common/delegate.h"

enum summary {
    MEAN,
    SUM,
    NONE
};

/* The loss of the example at `at`, and its weight; both are 0 if its target is ignored. */
static expr example_loss(struct op *op, struct value *log_probabilities, struct value *targets,
                         const expr *at, expr *weight)
{
    struct graph *g = op->g;
    const struct shape classes = shape_between(&log_probabilities->shape, 1, 2);
    const expr target = expr_cast(g, TYPE_I64, expr_load(g, targets, at));
    const union scalar ignored = {.i = attr_int(op, "ignore_index", 0)};
    const expr counts = attr_present(op, "ignore_index")
                            ? expr_not(g, expr_equal(g, target, expr_const(g, TYPE_I64, ignored)))
                            : expr_bool(g, true);
    struct position source = {{at[0]}};
    source.at[1] = op_checked_index(op, zero_unless(g, counts, target), classes.dims[0],
                                    "a target is no class");
    for (int d = 1; d < targets->shape.rank; d++)
        source.at[d + 1] = at[d];
    const expr loss = expr_unary(g, OP_NEG, load_wide(g, log_probabilities, source.at));
    const expr scale =
        op_has_input(op, 2)
            ? load_wide(g, op_input_shaped(op, 2, 1U << log_probabilities->type, &classes),
                        &source.at[1])
            : number_like(g, loss, 1);
    *weight = zero_unless(g, counts, scale);
    return zero_unless(g, counts, expr_mul(g, loss, scale));
}

enum scores {
    LOG_PROBABILITIES,
    LOGITS
};

static struct value *lower_loss(struct graph *g, struct op *op)
{
    struct value *x = op_expect_rank(op, 0, 2, MAX_RANK);
    if (op->variant == LOGITS) {
        const struct setting axis = {.name = "axis", .number = 1, .is_integer = true};
        x = delegate(op,
                     (struct delegation){.name = "LogSoftmax", .inputs = {x}, .settings = {axis}});
        op_set_output(op, 1, x);
    }
    struct shape examples = shape_between(&x->shape, 1, x->shape.rank);
    examples.dims[0] = x->shape.dims[0];
    struct value *targets = op_input_shaped(op, 1, SIGNED, &examples);
    const enum summary summary = attr_choice(op, "reduction", "mean|sum|none");
    expr weight = NULL;
    if (summary == NONE) {
        const struct nest map = map_begin(op, &examples);
        const expr loss = example_loss(op, x, targets, map.at, &weight);
        return nest_store_as(g, &map, x->type, loss);
    }
    const struct nest all = nest_across(g, NODE_REDUCE, &examples, axes_between(0, examples.rank));
    expr loss = nest_sum(g, &all, example_loss(op, x, targets, all.at, &weight));
    if (summary == MEAN)
        loss = divide(g, loss, nest_sum(g, &all, weight));
    return reduction_store(g, &all, false, expr_cast(g, x->type, loss));
}

const struct op_row loss_ops[] = {
    {"NegativeLogLikelihoodLoss", 12, 2, 3, FLOATS, lower_loss, LOG_PROBABILITIES},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, FLOATS, lower_loss, LOGITS},
    {0},
};
