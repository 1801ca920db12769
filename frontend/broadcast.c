/* Broadcasting between dimensions that may be symbolic.
 *
 * "Equal, or 1" always has a general form, but it slows every later index and hides equal sizes
 * from fusion. So sample sizes suggest which of the two a model means, and a requirement backs the
 * guess: a wrong one refuses a run and never changes a result. */
#include "frontend/op.h"

#include "ir/text.h"

/* What sampling found out about two dimensions. */
struct evidence {
    bool large[2];      /* each was above 1 at some size */
    bool one_stretches; /* one of them was 1 while the other was not */
};

static int64_t within_range(const struct symbol *symbol, int64_t size)
{
    if (size < symbol->min)
        return symbol->min;
    return size > symbol->max ? symbol->max : size;
}

static void observe(struct graph *g, const expr *dims, const int64_t *sizes, struct evidence *seen)
{
    const int64_t a = expr_evaluate(g, dims[0], sizes).i;
    const int64_t b = expr_evaluate(g, dims[1], sizes).i;
    seen->large[0] |= a > 1;
    seen->large[1] |= b > 1;
    seen->one_stretches |= (a == 1) != (b == 1);
}

/* Gives the symbol at position `varied` the size, and the others 1; or with -1, gives it to all. */
static void set_sizes(const struct graph *g, const struct expr_list *parts, int varied,
                      int64_t size, int64_t *sizes)
{
    for (int i = 0; i < parts->count; i++) {
        const int n = parts->items[i]->number;
        if (parts->items[i]->op == OP_SYMBOL)
            sizes[n] = within_range(&g->symbols.items[n], varied < 0 || varied == i ? size : 1);
    }
}

/* Tries each sample for all the symbols at once, and for each against a 1 in the others. */
static struct evidence sample(struct graph *g, expr a, expr b)
{
    static const int64_t samples[] = {1, 2, 3, 4, 7, 224, 5003};
    const expr dims[] = {a, b};
    const struct expr_list parts = expr_parts(g, g->arena, dims, 2);
    int64_t *sizes = typical_sizes_briefly(g, &parts);
    struct evidence seen = {0};
    for (int s = 0; s < COUNT_OF(samples); s++) {
        for (int p = -1; p < parts.count; p++) {
            if (p >= 0 && parts.items[p]->op != OP_SYMBOL)
                continue;
            set_sizes(g, &parts, p, samples[s], sizes);
            observe(g, dims, sizes, &seen);
        }
    }
    return seen;
}

static expr guess_equal(struct op *op, expr a, expr b)
{
    struct graph *g = op->g;
    const char *message = arena_printf(g->arena,
                                       "%s: the broadcast dimensions %s and %s must be equal; if "
                                       "one is meant to be 1, compile for "
                                       "these sizes with --shape or --dim",
                                       op->context, expr_to_text(g, a), expr_to_text(g, b));
    /* If they cannot be equal, the next call refuses. */
    (void)graph_require_equal(g, a, b, message);
    return op_require_equal(op, a, b, "the broadcast dimensions");
}

static expr broadcast_dims(struct op *op, expr a, expr b)
{
    struct graph *g = op->g;
    a = refresh(g, a);
    b = refresh(g, b);
    if (a == b || expr_is(b, 1))
        return a;
    if (expr_is(a, 1))
        return b;
    if (expr_is_const(a) || expr_is_const(b))
        return expr_is_const(a) ? a : b;
    const struct evidence seen = sample(g, a, b);
    if (seen.large[0] != seen.large[1])
        return seen.large[0] ? a : b;
    if (!seen.one_stretches)
        return guess_equal(op, a, b);
    return expr_select(g, equals(g, a, 1), b, a);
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
    from = refresh(g, from);
    to = refresh(g, to);
    if (from == to)
        return index;
    if (expr_is(from, 1))
        return zero;
    const expr is_one = equals(g, from, 1);
    const struct evidence seen = sample(g, from, to);
    if (!seen.large[0] && !expr_is_const(from)) {
        const expr both_empty = expr_and(g, equals(g, from, 0), equals(g, to, 0));
        require_stretch(op, expr_or(g, is_one, both_empty), from, to);
        return zero;
    }
    /* A size that depends on data is often 1, so nothing is guessed about it. */
    const bool computed =
        expr_is_const(to) && to->constant.i > 1 && from->op != OP_SYMBOL && from->moment == 0;
    if (expr_is_const(from) && expr_is_const(to))
        require_stretch(op, expr_bool(g, false), from, to);
    if (expr_is(is_one, 0)) {
        op_require_equal(op, from, to, "the broadcast dimensions");
        return index;
    }
    if (computed || !seen.one_stretches) {
        guess_equal(op, from, to);
        return index;
    }
    require_stretch(op, expr_or(g, is_one, expr_equal(g, from, to)), from, to);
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
    const struct position source = broadcast_position(op, &x->shape, to, at);
    return expr_load(op->g, x, source.at);
}
