#include "frontend/ops/common/routing.h"

#include <math.h>

/* The sparse mixer of Phi-3.5-MoE lets the scores within this fraction of a choice's compete. */
static const double sparse_mixer_margin = 0.02;

/* NaN counts as the lowest score, so that ranks stay distinct. */
static expr load_key(struct graph *g, struct value *scores, expr token, expr expert)
{
    const expr score = load_wide(g, scores, (expr[]){token, expert});
    return expr_select(g, is_nan(g, score), number_like(g, score, -INFINITY), score);
}

/* Each expert's place in the order of a token's scores; the later expert wins a tie, as on ONNX
 * Runtime's CPU. Experts are so few that comparing all pairs, in one launch, beats a sort. */
static struct value *rank_experts(struct op *op, struct value *scores)
{
    struct graph *g = op->g;
    const struct nest nest = nest_begin(op, NODE_REDUCE, &scores->shape);
    const expr other = node_add_inner(g, nest.node, scores->shape.dims[1]);
    const expr own = load_key(g, scores, nest.at[0], nest.at[1]);
    const expr rival = load_key(g, scores, nest.at[0], other);
    const expr wins_tie = expr_and(g, expr_equal(g, own, rival), expr_less(g, nest.at[1], other));
    const expr is_ahead = expr_or(g, expr_less(g, own, rival), wins_tie);
    return nest_store(g, &nest, nest_sum(g, &nest, expr_cast(g, TYPE_I32, is_ahead)));
}

/* A reduction over the experts, for each of a token's choices. */
struct ballot {
    struct nest nest;
    expr choice;
    expr rank;
    expr is_taken; /* by any of the token's choices */
};

/* `x` at the expert of this choice. */
static expr pick(struct graph *g, const struct ballot *b, expr x)
{
    return nest_sum(g, &b->nest, zero_unless(g, expr_equal(g, b->rank, b->choice), x));
}

/* The chosen score's part in a softmax over those that compete. `top` is the largest of these. */
static expr softmax_share(struct graph *g, const struct ballot *b, expr score, expr top,
                          expr competes)
{
    const expr weight = zero_unless(g, competes, expr_unary(g, OP_EXP, expr_sub(g, score, top)));
    const expr own = pick(g, b, weight);
    return divide(g, own, nest_sum(g, &b->nest, weight));
}

static expr sparse_share(struct graph *g, const struct ballot *b, expr score)
{
    const expr own = pick(g, b, score);
    const expr margin =
        times(g, expr_max(g, expr_unary(g, OP_ABS, score), own), sparse_mixer_margin);
    const expr is_close = expr_less_equal(g, expr_sub(g, own, score), margin);
    return softmax_share(g, b, score, own,
                         expr_and(g, is_close, expr_less_equal(g, b->choice, b->rank)));
}

static expr given_share(struct graph *g, const struct ballot *b, expr given, bool normalises)
{
    const expr own = pick(g, b, given);
    if (!normalises)
        return own;
    const expr total = nest_sum(g, &b->nest, zero_unless(g, b->is_taken, given));
    return zero_unless(g, expr_not(g, equals(g, total, 0)), divide(g, own, total));
}

struct routes route_tokens(struct op *op, struct value *scores, struct value *given)
{
    struct graph *g = op->g;
    const expr choices = expr_index(g, attr_size(op, "k", 1, 1));
    const bool normalises = attr_flag(op, "normalize_routing_weights", false);
    const bool is_sparse = attr_flag(op, "use_sparse_mixer", false);
    op_require(op, expr_less_equal(g, choices, scores->shape.dims[1]),
               "attribute 'k' exceeds the number of experts");
    struct value *ranks = rank_experts(op, scores);
    struct ballot b = {
        .nest = nest_begin(op, NODE_REDUCE, &(struct shape){2, {scores->shape.dims[0], choices}})};
    const expr at[] = {b.nest.at[0], node_add_inner(g, b.nest.node, scores->shape.dims[1])};
    b.choice = expr_cast(g, TYPE_I32, b.nest.at[1]);
    b.rank = expr_load(g, ranks, at);
    b.is_taken = expr_less(g, b.rank, expr_cast(g, TYPE_I32, choices));
    const expr expert = pick(g, &b, expr_cast(g, TYPE_I32, at[1]));
    const expr score = load_wide(g, scores, at);
    expr share;
    if (given)
        share = given_share(g, &b, load_wide(g, given, at), normalises);
    else if (is_sparse)
        share = sparse_share(g, &b, score);
    else
        share = softmax_share(g, &b, score, node_accumulate(g, b.nest.node, OP_MAX, score),
                              normalises ? b.is_taken : expr_bool(g, true));
    struct value *experts = nest_store(g, &b.nest, expert);
    return (struct routes){experts, nest_store(g, &b.nest, share)};
}
