/* One step of gradient descent. After the rate and the step's number, the inputs are the tensors,
 * their gradients, and each kind of state in turn; the outputs are the same without gradients. */
#include "frontend/lowering/op.h"

enum {
    MAX_STATES = 2
};

/* One element of one tensor. A rule updates `x` and `states`. */
struct descent {
    expr rate;
    expr step;
    expr x;
    expr gradient;
    expr *states;
};

static expr blend(struct graph *g, expr old, expr fresh, double kept)
{
    return expr_add(g, times(g, old, kept), times(g, fresh, 1 - kept));
}

static void descend(struct graph *g, struct descent *d, expr rate, expr direction)
{
    d->x = expr_sub(g, d->x, expr_mul(g, rate, direction));
}

static expr over_root(struct op *op, expr x, expr square)
{
    const expr root = expr_unary(op->g, OP_SQRT, square);
    return divide(op->g, x, plus(op->g, root, attr_float(op, "epsilon", 1e-6F)));
}

static void adagrad(struct graph *g, struct op *op, struct descent *d)
{
    const expr slowing = plus(g, times(g, d->step, attr_float(op, "decay_factor", 0)), 1);
    d->states[0] = expr_add(g, d->states[0], expr_mul(g, d->gradient, d->gradient));
    descend(g, d, divide(g, d->rate, slowing), over_root(op, d->gradient, d->states[0]));
}

/* 1 - kept ^ step */
static expr warmth(struct graph *g, expr step, double kept)
{
    const expr exponent = expr_mul(g, step, expr_unary(g, OP_LOG, number_like(g, step, kept)));
    return expr_unary(g, OP_NEG, expr_unary(g, OP_EXPM1, exponent));
}

static void adam(struct graph *g, struct op *op, struct descent *d)
{
    const double alpha = attr_float(op, "alpha", 0.9F);
    const double beta = attr_float(op, "beta", 0.999F);
    d->states[0] = blend(g, d->states[0], d->gradient, alpha);
    d->states[1] = blend(g, d->states[1], expr_mul(g, d->gradient, d->gradient), beta);
    const expr correction =
        divide(g, expr_unary(g, OP_SQRT, warmth(g, d->step, beta)), warmth(g, d->step, alpha));
    const expr rate =
        expr_select(g, at_least(g, d->step, 1), expr_mul(g, d->rate, correction), d->rate);
    descend(g, d, rate, over_root(op, d->states[0], d->states[1]));
    d->x = times(g, d->x, 1.0 - attr_float(op, "norm_coefficient_post", 0));
}

static void momentum(struct graph *g, struct op *op, struct descent *d)
{
    attr_expect(op, "alpha");
    attr_expect(op, "beta");
    const double alpha = attr_float(op, "alpha", 0);
    const expr push = expr_select(g, at_least(g, d->step, 1),
                                  times(g, d->gradient, attr_float(op, "beta", 0)), d->gradient);
    d->states[0] = expr_add(g, times(g, d->states[0], alpha), push);
    const bool looks_ahead = attr_choice(op, "mode", "standard|nesterov") == 1;
    descend(g, d, d->rate,
            looks_ahead ? expr_add(g, d->gradient, times(g, d->states[0], alpha)) : d->states[0]);
}

enum optimiser {
    ADAGRAD,
    ADAM,
    MOMENTUM
};

static const struct rule {
    int states;
    void (*update)(struct graph *g, struct op *op, struct descent *d);
} rules[] = {
    [ADAGRAD] = {1, adagrad},
    [ADAM] = {2, adam},
    [MOMENTUM] = {1, momentum},
};

/* Updates tensor `i` of `count`, sets the outputs of its states, and returns it. */
static struct value *update_tensor(struct graph *g, struct op *op, int i, int count)
{
    const struct rule *rule = &rules[op->variant];
    struct value *x = op_input_of(op, 2 + i, FLOATS);
    const struct nest map = map_begin(op, &x->shape);
    struct descent d = {.x = load_wide(g, x, map.at)};
    d.rate = expr_cast(g, d.x->type, op_scalar(op, 0, FLOATS));
    d.step = expr_cast(g, d.x->type, op_scalar(op, 1, SIGNED));
    expr others[1 + MAX_STATES] = {NULL};
    for (int n = 0; n <= rule->states; n++) {
        struct value *other = op_input_of(op, 2 + (1 + n) * count + i, 1U << x->type);
        others[n] = widen(g, broadcast_load(op, other, &map.shape, map.at));
    }
    d.gradient = expr_add(g, times(g, d.x, attr_float(op, "norm_coefficient", 0)), others[0]);
    d.states = others + 1;
    rule->update(g, op, &d);
    for (int s = 0; s < rule->states; s++)
        op_set_output(op, (1 + s) * count + i, nest_store_as(g, &map, x->type, d.states[s]));
    return nest_store_as(g, &map, x->type, d.x);
}

static struct value *lower_optimiser(struct graph *g, struct op *op)
{
    const int each = 2 + rules[op->variant].states;
    const int count = (op->input_count - 2) / each;
    if (op->input_count != 2 + count * each)
        op_refuse(op, "after the first two inputs, it takes %d for each tensor", each);
    for (int i = 1; i < count; i++)
        op_set_output(op, i, update_tensor(g, op, i, count));
    return update_tensor(g, op, 0, count);
}

const struct op_row optimiser_ops[] = {
    {"ai.onnx.preview.training.Adagrad", 1, 5, VARIADIC, FLOATS, lower_optimiser, ADAGRAD},
    {"ai.onnx.preview.training.Adam", 1, 6, VARIADIC, FLOATS, lower_optimiser, ADAM},
    {"ai.onnx.preview.training.Momentum", 1, 5, VARIADIC, FLOATS, lower_optimiser, MOMENTUM},
    {0},
};
