#include "passes/magnitudes.h"

#include "base/parallel.h"

#include <math.h>

enum {
    /* A half reaches 64 times this, which is the room left for activations above 1. */
    LARGEST_SCALE = 1024,
    LEAST_TABLE = 1024,
    BRANCH_DEPTH = 5,
    LANES = 32
};

static const struct magnitude ordinary = {ROLE_DATA, -INFINITY, INFINITY, 1, 0};

bool is_moderate(struct magnitude x)
{
    return x.scale == 0 || (x.scale <= LARGEST_SCALE && x.scale >= 1.0 / LARGEST_SCALE);
}

bool always_fits_half(struct magnitude x)
{
    return x.low >= -LARGEST_SCALE && x.high <= LARGEST_SCALE;
}

static struct magnitude bounded(struct magnitude x, double low, double high)
{
    x.low = isnan(low) ? -INFINITY : low;
    x.high = isnan(high) ? INFINITY : high;
    x.scale = fmin(x.scale, fmax(fabs(x.low), fabs(x.high)));
    return x;
}

static struct magnitude unbounded(enum role role, double scale)
{
    return (struct magnitude){role, -INFINITY, INFINITY, isnan(scale) ? INFINITY : scale, 0};
}

static struct magnitude between(enum role role, double low, double high)
{
    return bounded(unbounded(role, INFINITY), low, high);
}

static enum role later_role(struct magnitude a, struct magnitude b)
{
    return a.role > b.role ? a.role : b.role;
}

static struct magnitude either(struct magnitude a, struct magnitude b)
{
    return bounded(unbounded(later_role(a, b), fmax(a.scale, b.scale)), fmin(a.low, b.low),
                   fmax(a.high, b.high));
}

static struct magnitude negated(struct magnitude x)
{
    return bounded(x, -x.high, -x.low);
}

static struct magnitude sum_of(struct magnitude a, struct magnitude b)
{
    struct magnitude sum = unbounded(later_role(a, b), fmax(a.scale, b.scale));
    sum.additions = (a.additions > b.additions ? a.additions : b.additions) +
                    (a.role == ROLE_DATA && b.role == ROLE_DATA);
    return bounded(sum, a.low + b.low, a.high + b.high);
}

static double times(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

static bool normalises(struct magnitude normaliser, struct magnitude x)
{
    return normaliser.role == ROLE_NORMALISER && (x.role == ROLE_DATA || x.role == ROLE_STATISTIC);
}

static struct magnitude product_of(struct magnitude a, struct magnitude b)
{
    if (normalises(a, b) || normalises(b, a))
        return unbounded(a.role == ROLE_NORMALISER ? b.role : a.role, 1);
    const double ends[] = {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low),
                           times(a.high, b.high)};
    return bounded(unbounded(later_role(a, b), times(a.scale, b.scale)),
                   fmin(fmin(ends[0], ends[1]), fmin(ends[2], ends[3])),
                   fmax(fmax(ends[0], ends[1]), fmax(ends[2], ends[3])));
}

static struct magnitude inverse_of(struct magnitude x)
{
    if (x.role == ROLE_STATISTIC)
        return unbounded(ROLE_NORMALISER, INFINITY);
    if (x.low > 0 || x.high < 0)
        return between(x.role, 1 / x.high, 1 / x.low);
    return unbounded(x.role, x.role <= ROLE_POSITION ? 1 / x.scale : INFINITY);
}

static struct magnitude power_of(struct magnitude x, struct magnitude exponent)
{
    if (x.role == ROLE_STATISTIC && exponent.high < 0)
        return inverse_of(x);
    const bool is_root = exponent.low >= 0 && exponent.high <= 1;
    return unbounded(later_role(x, exponent), is_root ? fmax(x.scale, 1) : INFINITY);
}

static struct magnitude binary_magnitude(expr e, struct magnitude a, struct magnitude b)
{
    switch (e->op) {
    case OP_ADD:
        return sum_of(a, b);
    case OP_SUB:
        return sum_of(a, negated(b));
    case OP_MUL:
        if (e->args[0] == e->args[1])
            return between(a.role, 0, fmax(a.low * a.low, a.high * a.high));
        return product_of(a, b);
    case OP_DIV:
        return product_of(a, inverse_of(b));
    case OP_POW:
        return power_of(a, b);
    case OP_MIN:
        return bounded(unbounded(later_role(a, b), fmax(a.scale, b.low < 0 ? b.scale : 0)),
                       fmin(a.low, b.low), fmin(a.high, b.high));
    case OP_MAX:
        return bounded(unbounded(later_role(a, b), fmax(a.scale, b.high > 0 ? b.scale : 0)),
                       fmax(a.low, b.low), fmax(a.high, b.high));
    default:
        return unbounded(later_role(a, b), fmax(a.scale, b.scale));
    }
}

static struct magnitude unary_magnitude(enum expr_op op, struct magnitude x)
{
    switch (op) {
    case OP_NEG:
        return negated(x);
    case OP_ABS:
        return bounded(x, 0, fmax(-x.low, x.high));
    case OP_SQRT:
        return bounded(unbounded(x.role, sqrt(x.scale)), sqrt(fmax(x.low, 0)), sqrt(x.high));
    case OP_EXP:
        return between(x.role, exp(x.low), exp(x.high));
    case OP_EXPM1:
        return between(x.role, expm1(x.low), expm1(x.high));
    case OP_ERF:
    case OP_SIN:
    case OP_COS:
    case OP_TANH:
        return between(x.role, -1, 1);
    case OP_TAN:
    case OP_SINH:
    case OP_COSH:
        return unbounded(x.role, INFINITY);
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
        return bounded(unbounded(x.role, fmax(x.scale, 1)), floor(x.low), ceil(x.high));
    default: /* logarithms and inverse functions */
        return unbounded(x.role, 1);
    }
}

/* Bytes are pixels or quantised numbers. A size is taken at its typical value. */
static struct magnitude integer_magnitude(struct graph *g, expr e)
{
    if (e->type == TYPE_BOOL)
        return between(ROLE_POSITION, 0, 1);
    if (dtype_size(e->type) == 1)
        return bounded(ordinary, (double)e->min, (double)e->max);
    if (!expr_is_uniform(e))
        return unbounded(ROLE_POSITION, 1);
    return unbounded(ROLE_POSITION, fabs((double)typical_size(g, e)));
}

/* A branch of `x < c` or `c < x`, knowing which side x is on: an ELU's exponential is small. */
static struct magnitude magnitude_given(struct magnitudes *m, expr e, expr x,
                                        struct magnitude narrowed, int depth)
{
    if (e == x)
        return narrowed;
    if (depth == 0 || e->op < OP_ADD)
        return magnitude_of(m, e);
    const struct magnitude a = magnitude_given(m, e->args[0], x, narrowed, depth - 1);
    if (e->count == 1)
        return unary_magnitude(e->op, a);
    return binary_magnitude(e, a, magnitude_given(m, e->args[1], x, narrowed, depth - 1));
}

static struct magnitude branch_magnitude(struct magnitudes *m, expr select, bool holds)
{
    expr test = select->args[0];
    expr branch = select->args[holds ? 1 : 2];
    if ((test->op != OP_LESS && test->op != OP_LESS_EQUAL) || !dtype_is_float(test->args[0]->type))
        return magnitude_of(m, branch);
    const int side = expr_is_const(test->args[0]);
    const struct magnitude x = magnitude_of(m, test->args[side]);
    const struct magnitude limit = magnitude_of(m, test->args[!side]);
    const bool is_below = holds == (side == 0);
    const struct magnitude narrowed = is_below ? bounded(x, x.low, fmin(x.high, limit.high))
                                               : bounded(x, fmax(x.low, limit.low), x.high);
    return magnitude_given(m, branch, test->args[side], narrowed, BRANCH_DEPTH);
}

static struct magnitude work_out(struct magnitudes *m, expr e)
{
    if (!dtype_is_float(e->type))
        return integer_magnitude(m->g, e);
    switch (e->op) {
    case OP_CONST:
        return between(ROLE_CONSTANT, e->constant.f, e->constant.f);
    case OP_LOAD:
        return magnitude_of_value(m, e->source);
    case OP_CAST:
        return magnitude_of(m, e->args[0]);
    case OP_SELECT:
        return either(branch_magnitude(m, e, true), branch_magnitude(m, e, false));
    case OP_ACC:
    case OP_BITCAST:
        return unbounded(ROLE_DATA, INFINITY);
    default:
        if (e->count == 1)
            return unary_magnitude(e->op, magnitude_of(m, e->args[0]));
        return binary_magnitude(e, magnitude_of(m, e->args[0]), magnitude_of(m, e->args[1]));
    }
}

static void record(struct magnitudes *m, expr e, struct magnitude x)
{
    list_push(m->g->arena, &m->of_parts, x);
    expr_map_put(&m->slots, e, m->of_parts.count);
}

struct magnitude magnitude_of(struct magnitudes *m, expr e)
{
    if (!expr_map_get(&m->slots, e))
        record(m, e, work_out(m, e));
    return m->of_parts.items[expr_map_get(&m->slots, e) - 1];
}

/* Trained layers keep activations at about one size, unless their operands are extreme. */
static struct magnitude contraction_magnitude(struct magnitude a, struct magnitude b)
{
    const struct magnitude product = unbounded(later_role(a, b), times(a.scale, b.scale));
    if (product.role <= ROLE_POSITION)
        return product;
    return is_moderate(product) ? ordinary : unbounded(ROLE_DATA, product.scale);
}

/* A pool's padding is infinite, but never its result. */
static expr without_padding(struct graph *g, const struct accumulator *a)
{
    expr identity = expr_const(g, a->term->type, accumulator_identity(a));
    return a->term->op == OP_SELECT && a->term->args[2] == identity ? a->term->args[1] : a->term;
}

static struct magnitude accumulator_magnitude(struct magnitudes *m, const struct node *node,
                                              const struct accumulator *a)
{
    struct graph *g = m->g;
    struct magnitude term = magnitude_of(m, without_padding(g, a));
    if (a->factor)
        return contraction_magnitude(term, magnitude_of(m, a->factor));
    term.role = term.role > ROLE_POSITION ? ROLE_STATISTIC : term.role;
    term.additions = 0;
    if (a->op == OP_MIN || a->op == OP_MAX)
        return term;
    const double count = integer_magnitude(g, node_extent(g, node, node->inner)).scale;
    return unbounded(term.role, a->op == OP_ADD ? times(term.scale, count) : INFINITY);
}

void magnitudes_enter(struct magnitudes *m, const struct node *node)
{
    m->slots = (struct expr_map){.arena = m->g->arena};
    m->of_parts.count = 0;
    for (int i = 0; i < node->accumulators.count; i++) {
        const struct accumulator *a = &node->accumulators.items[i];
        if (dtype_is_float(a->term->type) && node->kind != NODE_SORT)
            record(m, expr_acc(m->g, i, a->term->type), accumulator_magnitude(m, node, a));
    }
}

struct extremes {
    double low;
    double high;
};

/* C compilers vectorise the search for a float's extremes only if each lane has its own. */
static struct extremes measure_floats(const float *elements, int64_t count)
{
    float low[LANES];
    float high[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        low[lane] = INFINITY;
        high[lane] = -INFINITY;
    }
    for (int64_t first = 0; first < count; first += LANES) {
        const int64_t lanes = count - first < LANES ? count - first : LANES;
        for (int64_t lane = 0; lane < lanes; lane++) {
            const float x = elements[first + lane];
            low[lane] = x < low[lane] ? x : low[lane];
            high[lane] = x > high[lane] ? x : high[lane];
        }
    }
    for (int lane = 1; lane < LANES; lane++) {
        low[0] = fminf(low[0], low[lane]);
        high[0] = fmaxf(high[0], high[lane]);
    }
    return (struct extremes){low[0], high[0]};
}

/* Between a half's bits and an integer that is ordered as the halves are, in either direction. */
static int16_t in_order(int16_t bits)
{
    return (int16_t)(bits < 0 ? bits ^ INT16_MAX : bits);
}

/* Decoding each would take seconds over a large model. */
static struct extremes measure_halves(const int16_t *elements, int64_t count)
{
    int16_t low = INT16_MAX;
    int16_t high = INT16_MIN;
    for (int64_t i = 0; i < count; i++) {
        const int16_t x = in_order(elements[i]);
        low = (int16_t)(x < low ? x : low);
        high = (int16_t)(x > high ? x : high);
    }
    const int16_t ends[] = {in_order(low), in_order(high)};
    return (struct extremes){scalar_load(TYPE_F16, ends, 0).f, scalar_load(TYPE_F16, ends, 1).f};
}

struct survey {
    const struct value *constant;
    struct extremes *ranges;
};

static void measure_range(void *context, size_t first, size_t end)
{
    const struct survey *s = context;
    const int64_t count = (int64_t)(end - first);
    s->ranges[first / RANGE_ELEMENTS] =
        s->constant->type == TYPE_F16
            ? measure_halves((const int16_t *)s->constant->data + first, count)
            : measure_floats((const float *)s->constant->data + first, count);
}

/* Halves that are NaN count as beyond the infinities, so an end that is NaN stays so. */
static struct extremes find_extremes(struct arena *arena, const struct value *constant,
                                     size_t count)
{
    const size_t ranges = (count - 1) / RANGE_ELEMENTS + 1;
    struct survey s = {constant, arena_array(arena, ranges, sizeof *s.ranges)};
    split_in_parallel(arena, count, measure_range, &s);
    struct extremes all = s.ranges[0];
    for (size_t i = 1; i < ranges; i++) {
        const struct extremes x = s.ranges[i];
        all.low = isnan(x.low) || x.low < all.low ? x.low : all.low;
        all.high = isnan(x.high) || x.high > all.high ? x.high : all.high;
    }
    return all;
}

/* A large table, such as one of embeddings, is the source of data. */
static struct magnitude measure_constant(struct graph *g, const struct value *value)
{
    const int64_t count = shape_size(g, &value->shape)->min;
    const enum role role =
        value->shape.rank > 1 && count >= LEAST_TABLE ? ROLE_DATA : ROLE_CONSTANT;
    if (count == 0)
        return between(role, 0, 0);
    if (value->type != TYPE_F16 && value->type != TYPE_F32)
        return ordinary;
    const struct extremes found = find_extremes(g->arena, value, (size_t)count);
    return between(role, found.low, found.high);
}

static void include(struct magnitudes *m, const struct value *value, struct magnitude x)
{
    m->of_values[value->id] = m->is_known[value->id] ? either(m->of_values[value->id], x) : x;
    m->of_values[value->id].additions = x.additions;
    m->is_known[value->id] = true;
}

struct magnitude magnitude_of_value(struct magnitudes *m, const struct value *value)
{
    if (!m->is_known[value->id])
        include(m, value, value->data ? measure_constant(m->g, value) : ordinary);
    return m->of_values[value->id];
}

static void include_moves(struct magnitudes *m, const struct move_list *moves)
{
    for (int i = 0; i < moves->count; i++) {
        /* A bound that holds in one iteration need not hold in the next. */
        const struct magnitude from = magnitude_of_value(m, moves->items[i].from);
        include(m, moves->items[i].to, unbounded(from.role, from.scale));
    }
}

static void visit(struct magnitudes *m, const struct node *node)
{
    magnitudes_enter(m, node);
    include_moves(m, &node->moves);
    include_moves(m, &node->stacks);
    for (int i = 0; i < node->stores.count; i++)
        include(m, node->stores.items[i].target, magnitude_of(m, node->stores.items[i].element));
}

struct magnitudes *estimate_magnitudes(struct graph *g)
{
    struct magnitudes *m = arena_alloc(g->arena, sizeof *m);
    m->g = g;
    m->of_values = arena_array(g->arena, (size_t)g->values.count, sizeof *m->of_values);
    m->is_known = arena_array(g->arena, (size_t)g->values.count, sizeof *m->is_known);
    /* The second round sees what loops carry back. */
    for (int round = 0; round < (g->controls.count > 0 ? 2 : 1); round++) {
        for (int i = 0; i < g->nodes.count; i++)
            visit(m, g->nodes.items[i]);
    }
    return m;
}
