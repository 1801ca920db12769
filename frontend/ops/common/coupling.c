/* Pairwise coupling for SVMs: class probabilities from the chance that each beats each other.
 *
 * The second method of Wu, Lin and Weng, "Probability estimates for multi-class classification by
 * pairwise coupling" (2004): the p that sums to 1 and makes p'Qp least, found one class at a time.
 * LIBSVM and ONNX Runtime stop well short of the exact answer, so this takes the same steps and
 * stops where they do. */
#include "frontend/ops/common/scores.h"

#include "ir/control.h"

enum {
    MAX_SWEEPS = 100
};

/* Q, as [row, class, class]. */
static struct value *make_quadratic(struct graph *g, struct value *chances)
{
    const struct nest row = nest_along(g, NODE_REDUCE, &chances->shape, 2);
    const expr loses = expr_load(g, chances, (expr[]){row.at[0], row.at[2], row.at[1]});
    const expr diagonal = nest_sum(g, &row, expr_mul(g, loses, loses));
    const expr other = expr_unary(g, OP_NEG, expr_mul(g, loses, expr_load(g, chances, row.at)));
    return nest_store(g, &row,
                      expr_select(g, expr_equal(g, row.at[1], row.at[2]), diagonal, other));
}

/* Qp, and a reduction over each row's classes in which `level` is p'Qp. */
struct gradient {
    struct value *product;
    struct nest row;
    expr level;
};

static struct gradient find_gradient(struct graph *g, struct value *q, struct value *p)
{
    const struct nest line = nest_along(g, NODE_REDUCE, &q->shape, 2);
    const expr term =
        expr_mul(g, expr_load(g, q, line.at), expr_load(g, p, (expr[]){line.at[0], line.at[2]}));
    struct gradient d = {.product = reduction_store(g, &line, false, nest_sum(g, &line, term))};
    d.row = nest_along(g, NODE_REDUCE, &p->shape, 1);
    d.level =
        node_accumulate(g, d.row.node, OP_ADD,
                        expr_mul(g, expr_load(g, p, d.row.at), expr_load(g, d.product, d.row.at)));
    return d;
}

/* [row]: 1 where the entries of Qp are not yet nearly equal, and else 0. */
static struct value *find_unsettled(struct graph *g, struct value *q, struct value *p)
{
    const struct gradient d = find_gradient(g, q, p);
    const expr error =
        expr_unary(g, OP_ABS, expr_sub(g, expr_load(g, d.product, d.row.at), d.level));
    const expr worst = node_accumulate(g, d.row.node, OP_MAX, error);
    const expr is_unsettled = at_least(g, worst, 0.005 / (double)p->shape.dims[1]->min);
    return reduction_store(g, &d.row, false, expr_cast(g, TYPE_I32, is_unsettled));
}

static struct value *improve_class(struct graph *g, struct value *q, struct value *p,
                                   struct value *unsettled, expr chosen)
{
    const struct gradient d = find_gradient(g, q, p);
    const expr *at = d.row.at;
    const expr gap = expr_sub(g, d.level, expr_load(g, d.product, (expr[]){at[0], chosen}));
    const expr step = zero_unless(g, at_least(g, expr_load(g, unsettled, at), 1),
                                  divide(g, gap, expr_load(g, q, (expr[]){at[0], chosen, chosen})));
    const expr moved =
        expr_add(g, expr_load(g, p, at), zero_unless(g, expr_equal(g, at[1], chosen), step));
    return nest_store(g, &d.row, divide(g, moved, plus(g, step, 1)));
}

static struct value *sweep(struct graph *g, struct value *q, struct value *p,
                           struct value *unsettled)
{
    struct loop *loop = loop_begin(g, p->shape.dims[1]);
    p = improve_class(g, q, loop_carry(g, loop, p, 0), unsettled, loop_counter(loop));
    return loop_end(g, loop, expr_bool(g, true), &p, NULL, 0)[0];
}

/* A uniform bool, at the cost of a wait for the device. */
static expr any_is_set(struct graph *g, struct value *flags)
{
    const struct nest all = nest_along(g, NODE_REDUCE, &flags->shape, 0);
    struct value *total =
        reduction_store(g, &all, false, nest_sum(g, &all, expr_load(g, flags, all.at)));
    expr count = load_place(g, total, NULL);
    graph_read(g, "the rows whose probabilities have not settled", &count, 1,
               (struct size_range){0, 1, INT32_MAX});
    return at_least(g, count, 1);
}

struct value *couple_chances(struct op *op, struct value *chances)
{
    struct graph *g = op->g;
    struct value *q = make_quadratic(g, chances);
    const struct shape shape = shape_between(&chances->shape, 0, 2);
    struct value *p =
        filled_with(op, &shape, expr_number(g, chances->type, 1 / (double)shape.dims[1]->min));
    struct loop *loop = loop_begin(g, expr_index(g, MAX_SWEEPS));
    p = loop_carry(g, loop, p, 0);
    struct value *unsettled = find_unsettled(g, q, p);
    p = sweep(g, q, p, unsettled);
    const expr again = any_is_set(g, unsettled);
    return loop_end(g, loop, again, &p, NULL, 0)[0];
}
