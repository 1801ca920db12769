/* Constant bounds of integer expressions, by interval arithmetic. */
#include "ir/expr/pool.h"

#include "base/integers.h"

struct interval {
    int64_t min;
    int64_t max;
};

static const struct interval unbounded = {INT64_MIN, INT64_MAX};

static bool is_infinite(int64_t x)
{
    return x == INT64_MIN || x == INT64_MAX;
}

static int64_t add_bound(int64_t a, int64_t b, int64_t none)
{
    int64_t sum;
    return a == none || b == none || __builtin_add_overflow(a, b, &sum) ? none : sum;
}

static int64_t multiply_bound(int64_t a, int64_t b)
{
    int64_t product;
    if (a == 0 || b == 0)
        return 0;
    if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return product;
}

static int64_t divide_bound(int64_t a, int64_t positive)
{
    return is_infinite(a) ? a : a / positive - (a % positive < 0);
}

static struct interval add(struct interval a, expr b)
{
    return (struct interval){add_bound(a.min, b->min, INT64_MIN),
                             add_bound(a.max, b->max, INT64_MAX)};
}

static struct interval multiply(struct interval a, expr b)
{
    const int64_t corners[] = {multiply_bound(a.min, b->min), multiply_bound(a.min, b->max),
                               multiply_bound(a.max, b->min), multiply_bound(a.max, b->max)};
    struct interval product = {corners[0], corners[0]};
    for (int i = 1; i < COUNT_OF(corners); i++)
        product =
            (struct interval){smaller(product.min, corners[i]), larger(product.max, corners[i])};
    return product;
}

static struct interval floor_divide(expr a, expr d)
{
    if (d->min < 0)
        return unbounded;
    const int64_t least = larger(d->min, 1);
    const int64_t most = larger(d->max, 1);
    struct interval q = {divide_bound(a->min, a->min < 0 ? least : most),
                         divide_bound(a->max, a->max < 0 ? most : least)};
    if (a->min == INT64_MAX || a->max == INT64_MIN)
        return unbounded;
    if (d->min == 0)
        q = (struct interval){smaller(q.min, 0), larger(q.max, 0)};
    return q;
}

/* From 0 up to the limit, which is excluded. */
static struct interval below(expr limit)
{
    return (struct interval){0, limit->max == INT64_MAX ? INT64_MAX : larger(limit->max, 1) - 1};
}

static struct interval floor_modulo(expr a, expr d)
{
    if (d->min < 0)
        return unbounded;
    return a->min >= 0 ? (struct interval){0, smaller(a->max, below(d).max)} : below(d);
}

static struct interval mix_bits(expr a, expr b)
{
    if (a->min < 0 || b->min < 0)
        return unbounded;
    return (struct interval){
        0, (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)(a->max | b->max | 1)))};
}

static struct interval fold(expr e, struct interval (*combine)(struct interval, expr))
{
    struct interval result = {e->args[0]->min, e->args[0]->max};
    for (int i = 1; i < e->count; i++)
        result = combine(result, e->args[i]);
    return result;
}

static struct interval bounds_of_type(enum dtype type)
{
    if (dtype_is_float(type) || type == TYPE_U64)
        return unbounded;
    return (struct interval){dtype_lowest(type).i, dtype_highest(type).i};
}

static struct interval bounds_of_index(expr e)
{
    const expr *args = e->args;
    switch (e->op) {
    case OP_VAR:
        return below(e->extent);
    case OP_CHECKED:
        return below(args[1]);
    case OP_ADD:
        return fold(e, add);
    case OP_MUL:
        return fold(e, multiply);
    case OP_FLOOR_DIV:
        return floor_divide(args[0], args[1]);
    case OP_FLOOR_MOD:
        return floor_modulo(args[0], args[1]);
    case OP_MIN:
        return (struct interval){smaller(args[0]->min, args[1]->min),
                                 smaller(args[0]->max, args[1]->max)};
    case OP_MAX:
        return (struct interval){larger(args[0]->min, args[1]->min),
                                 larger(args[0]->max, args[1]->max)};
    case OP_XOR:
        return mix_bits(args[0], args[1]);
    case OP_SELECT:
        return (struct interval){smaller(args[1]->min, args[2]->min),
                                 larger(args[1]->max, args[2]->max)};
    default:
        return unbounded;
    }
}

static struct interval bounds_of(expr e)
{
    const struct interval whole_type = bounds_of_type(e->type);
    if (dtype_is_float(e->type) || e->type == TYPE_U64)
        return whole_type;
    if (e->op == OP_CONST)
        return (struct interval){e->constant.i, e->constant.i};
    if (e->op == OP_SYMBOL)
        return (struct interval){e->min, e->max};
    if (e->op == OP_CAST && e->args[0]->min >= whole_type.min && e->args[0]->max <= whole_type.max)
        return (struct interval){e->args[0]->min, e->args[0]->max};
    return e->type == TYPE_INDEX ? bounds_of_index(e) : whole_type;
}

void derive_bounds(struct expr_node *e)
{
    const struct interval bounds = bounds_of(e);
    e->min = bounds.min;
    e->max = bounds.max;
}
