/* Broadcasting between dimensions that may be symbolic.
 *
 * Code can always allow for both cases, equal sizes or a size of 1. But that slows every later
 * index and prevents fusion. So where a model seems to mean one case, the usual form assumes it. */
#include "frontend/lowering/op.h"

#include "ir/text.h"

static const char may_stretch[] = "a dimension of 1 may stretch";

static expr join(struct graph *g, expr a, expr b)
{
    return expr_select(g, equals(g, a, 1), b, a);
}

static bool is_join(struct graph *g, expr size)
{
    return size->op == OP_SELECT && size->args[0] == equals(g, size->args[2], 1);
}

static void list_joined(struct graph *g, expr size, struct expr_list *sizes)
{
    if (is_listed(*sizes, size))
        return;
    list_push(g->arena, sizes, size);
    for (int i = 1; i <= 2 && is_join(g, size); i++)
        list_joined(g, size->args[i], sizes);
}

/* Whether `whole` is a broadcast of all that `part` is, so that it is 1 only if that is too. */
static bool covers(struct graph *g, expr whole, expr part)
{
    struct expr_list ours = {0};
    struct expr_list theirs = {0};
    list_joined(g, whole, &ours);
    list_joined(g, part, &theirs);
    for (int i = 0; i < theirs.count; i++)
        if (!is_join(g, theirs.items[i]) && !is_listed(ours, theirs.items[i]))
            return false;
    return true;
}

void op_require_single(struct op *op, const struct shape *shape, const char *what)
{
    struct graph *g = op->g;
    struct expr_list sizes = {0};
    for (int d = 0; d < shape->rank; d++)
        list_joined(g, refresh(g, shape->dims[d]), &sizes);
    for (int i = sizes.count - 1; i >= 0; i--) {
        const char *message =
            arena_printf(g->arena, "%s: %s must have exactly one element", op->context, what);
        if (!graph_require_equal(g, sizes.items[i], expr_index(g, 1), message))
            op_refuse(op, "%s must have exactly one element", what);
    }
}

/* Such as the last row of a tensor that may be empty. */
static bool is_at_most_one(struct graph *g, expr size)
{
    return expr_proves_less_equal(g, size, expr_index(g, 1));
}

/* Two ways to compute one size, such as two paths through strided layers. */
static bool seem_equal(struct graph *g, expr a, expr b)
{
    const int count = symbols_in(g, (expr[]){a, b}, 2).count;
    return typical_size(g, a) > 1 && typical_size(g, b) > 1 &&
           count == symbols_in(g, &a, 1).count && count == symbols_in(g, &b, 1).count;
}

static bool assume_stretches(struct op *op, expr from, expr to)
{
    struct graph *g = op->g;
    const expr both_empty = expr_and(g, equals(g, from, 0), equals(g, to, 0));
    return is_at_most_one(g, from) &&
           op_assume(op, expr_or(g, equals(g, from, 1), both_empty), "a dimension may be empty");
}

static expr broadcast_dims(struct op *op, expr a, expr b)
{
    struct graph *g = op->g;
    if (a != b && !expr_is_const(a) && !expr_is_const(b))
        op_trust_names(op, &a, 1, &b, 1);
    a = refresh(g, a);
    b = refresh(g, b);
    if (a == b || expr_is(b, 1))
        return a;
    if (expr_is(a, 1))
        return b;
    if (expr_is_const(a) || expr_is_const(b))
        return expr_is_const(a) ? a : b;
    if (covers(g, a, b) || assume_stretches(op, b, a))
        return a;
    if (covers(g, b, a) || assume_stretches(op, a, b))
        return b;
    if (seem_equal(g, a, b) && op_assume_equal(op, a, b, may_stretch))
        return refresh(g, b->depth < a->depth ? b : a);
    const expr one_stretches = expr_or(g, equals(g, a, 1), equals(g, b, 1));
    op_require(op, expr_or(g, one_stretches, expr_equal(g, a, b)),
               "the broadcast dimensions %s and %s must be equal, or one of them 1",
               expr_to_text(g, a), expr_to_text(g, b));
    return join(g, a, b);
}

struct shape broadcast_shapes(struct op *op, const struct shape *a, const struct shape *b)
{
    struct shape result = a->rank >= b->rank ? *a : *b;
    for (int back = 1; back <= a->rank && back <= b->rank; back++)
        result.dims[result.rank - back] =
            broadcast_dims(op, a->dims[a->rank - back], b->dims[b->rank - back]);
    return result;
}

static void require_stretch(struct op *op, expr holds, expr from, expr to)
{
    op_require(op, holds, "cannot broadcast a dimension of %s to %s", expr_to_text(op->g, from),
               expr_to_text(op->g, to));
}

static expr broadcast_index(struct op *op, expr from, expr to, expr index)
{
    struct graph *g = op->g;
    const expr zero = expr_index(g, 0);
    if (from != to && !expr_is_const(from) && !expr_is_const(to))
        op_trust_names(op, &from, 1, &to, 1);
    from = refresh(g, from);
    to = refresh(g, to);
    if (from == to)
        return index;
    if (expr_is(from, 1))
        return zero;
    const expr is_one = equals(g, from, 1);
    if (expr_is_const(from) && expr_is_const(to))
        require_stretch(op, expr_bool(g, false), from, to);
    if (expr_is(is_one, 0) || expr_is(to, 1)) {
        op_require_equal(op, from, to, "the broadcast dimensions");
        return index;
    }
    /* An input's own size, or one that depends on data, is often 1. One that is computed from the
     * inputs' sizes to meet a weight seldom is. */
    const bool meets_weight = expr_is_const(to) && from->op != OP_SYMBOL && from->moment == 0;
    if (!is_at_most_one(g, from) && (meets_weight || seem_equal(g, from, to)) &&
        op_assume_equal(op, from, to, may_stretch))
        return index;
    require_stretch(op, expr_or(g, is_one, expr_equal(g, from, to)), from, to);
    if (is_at_most_one(g, from))
        return zero;
    return expr_mul(g, index, expr_select(g, is_one, zero, expr_index(g, 1)));
}

struct position broadcast_position(struct op *op, const struct shape *from, const struct shape *to,
                                   const expr *at)
{
    const int added = to->rank - from->rank;
    if (added < 0)
        op_refuse(op, "cannot broadcast shape %s to %s", shape_to_text(op->g, from),
                  shape_to_text(op->g, to));
    struct position source = {0};
    for (int d = 0; d < from->rank; d++)
        source.at[d] = broadcast_index(op, from->dims[d], to->dims[added + d], at[added + d]);
    return source;
}

expr broadcast_load(struct op *op, struct value *x, const struct shape *to, const expr *at)
{
    return expr_load(op->g, x, broadcast_position(op, &x->shape, to, at).at);
}

struct shape batch_shape(const struct value *x)
{
    return shape_between(&x->shape, 0, x->shape.rank - 2);
}

struct position matrix_position(struct op *op, const struct value *x, const struct shape *batch,
                                const expr *at, expr row, expr column)
{
    const struct shape own = batch_shape(x);
    struct position position = broadcast_position(op, &own, batch, at);
    position.at[own.rank] = row;
    position.at[own.rank + 1] = column;
    return position;
}
