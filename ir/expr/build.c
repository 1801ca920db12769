/* Building expressions: constant folding and the rules that hold for every type. */
#include "ir/expr.h"

#include "ir/expr/index_rules.h"
#include "ir/expr/pool.h"

#include <math.h>

enum {
    /* The rules for indices walk sums and products as trees, which each squaring doubles. */
    MAX_ATOMS = 1024
};

static expr intern_constant(struct graph *g, enum dtype type, union scalar x)
{
    return pool_intern(g, &(struct expr_node){.op = OP_CONST, .type = type, .constant = x});
}

expr expr_const(struct graph *g, enum dtype type, union scalar x)
{
    return type == TYPE_INDEX ? expr_index(g, x.i)
                              : intern_constant(g, type, scalar_narrow(type, x));
}

static RARE_PATH expr intern_index(struct graph *g, int64_t x, expr *recent)
{
    return *recent = intern_constant(g, TYPE_INDEX, (union scalar){.i = x});
}

expr expr_index(struct graph *g, int64_t x)
{
    expr *recent =
        &g->pool->recent_indices[(uint32_t)x * 0x9e3779b9U / (UINT32_MAX / RECENT_INDICES + 1)];
    return *recent && (*recent)->constant.i == x ? *recent : intern_index(g, x, recent);
}

expr expr_bool(struct graph *g, bool x)
{
    return expr_const(g, TYPE_BOOL, (union scalar){.i = x});
}

expr expr_number(struct graph *g, enum dtype type, double x)
{
    return expr_const(g, type, scalar_cast(type, TYPE_F64, (union scalar){.f = x}));
}

expr expr_var(struct graph *g, int number, expr extent)
{
    if (expr_is(extent, 1))
        return expr_index(g, 0);
    return pool_intern(
        g,
        &(struct expr_node){.op = OP_VAR, .type = TYPE_INDEX, .number = number, .extent = extent});
}

expr expr_acc(struct graph *g, int number, enum dtype type)
{
    return pool_intern(g, &(struct expr_node){.op = OP_ACC, .type = type, .number = number});
}

bool expr_is_const(expr e)
{
    return e->op == OP_CONST;
}

bool expr_is(expr e, double x)
{
    if (expr_is_const(e) && e->type == TYPE_INDEX)
        return (double)e->constant.i == x;
    return expr_is_const(e) && scalar_cast(TYPE_F64, e->type, e->constant).f == x;
}

bool expr_is_uniform(expr e)
{
    return e->vars == 0 && !(e->has & (HAS_ACC | HAS_LOAD));
}

bool expr_suits_host(expr e)
{
    return expr_is_uniform(e) && !(e->has & (HAS_CHECK | HAS_DEVICE_ONLY));
}

expr expr_load(struct graph *g, struct value *source, const expr *index)
{
    const struct shape *shape = &source->shape;
    bool is_known = source->data != NULL;
    int64_t offset = 0;
    expr at[MAX_RANK];
    bool is_checked = false;
    for (int i = 0; i < shape->rank; i++)
        is_checked |= (index[i]->has & HAS_CHECK) != 0;
    for (int i = 0; i < shape->rank; i++) {
        /* A load that is ever performed is in range, which leaves nothing, or one choice. But a
         * check must stay, to report the index that is not. */
        if (expr_is(shape->dims[i], 0) && !is_checked)
            return expr_number(g, source->type, 0);
        const bool is_forced = expr_is(shape->dims[i], 1) && !(index[i]->has & HAS_CHECK);
        at[i] = is_forced ? expr_index(g, 0) : index[i];
        is_known &= expr_is_const(at[i]) && at[i]->min >= 0 && at[i]->max < shape->dims[i]->min;
        if (is_known)
            offset = offset * shape->dims[i]->min + at[i]->min;
    }
    if (is_known) {
        source->gave_literals = true;
        return expr_const(g, source->type, scalar_load(source->type, source->data, offset));
    }
    return pool_intern(g, &(struct expr_node){.op = OP_LOAD,
                                              .type = source->type,
                                              .source = source,
                                              .count = shape->rank,
                                              .args = at});
}

/* Whether `type` holds every value that `e` can take. */
static bool fits_in(expr e, enum dtype type)
{
    if (dtype_is_float(e->type) || dtype_is_float(type)) {
        return dtype_is_float(e->type) && dtype_is_float(type) && dtype_holds(type, e->type);
    }
    if (e->type == TYPE_U64 || type == TYPE_U64)
        return e->min >= 0;
    return e->min >= dtype_lowest(type).i && e->max <= dtype_highest(type).i;
}

/* Such a cast is not folded, since widen_halves() may yet take it away. */
static bool overflows_half(enum dtype type, expr constant)
{
    return type == TYPE_F16 && isinf(scalar_cast(type, constant->type, constant->constant).f) &&
           !isinf(scalar_cast(TYPE_F32, constant->type, constant->constant).f);
}

expr expr_cast(struct graph *g, enum dtype type, expr a)
{
    if (a->type == type)
        return a;
    if (expr_is_const(a) && !overflows_half(type, a))
        return expr_const(g, type, scalar_cast(type, a->type, a->constant));
    if (a->op == OP_CAST && fits_in(a->args[0], a->type))
        return expr_cast(g, type, a->args[0]);
    if (type == TYPE_BOOL && a->type == TYPE_INDEX)
        return expr_not(g, expr_equal(g, a, expr_index(g, 0)));
    return pool_settle(pool_operator(g, OP_CAST, type, &a, 1));
}

union scalar scalar_bitcast(enum dtype to, enum dtype from, union scalar x)
{
    _Alignas(union scalar) unsigned char bytes[sizeof x] = {0};
    scalar_store(from, bytes, 0, x);
    return scalar_load(to, bytes, 0);
}

expr expr_bitcast(struct graph *g, enum dtype type, expr a)
{
    if (a->type == type)
        return a;
    if (a->op == OP_BITCAST)
        return expr_bitcast(g, type, a->args[0]);
    if (expr_is_const(a))
        return expr_const(g, type, scalar_bitcast(type, a->type, a->constant));
    return pool_operator(g, OP_BITCAST, type, &a, 1);
}

/* The index that a signed integer is a copy of, or NULL. */
static expr index_behind(struct graph *g, expr e)
{
    if (e->type != TYPE_I64 && e->type != TYPE_I32)
        return NULL;
    if (expr_is_const(e))
        return expr_cast(g, TYPE_INDEX, e);
    const bool is_copy = e->op == OP_CAST && e->args[0]->type == TYPE_INDEX;
    return is_copy && fits_in(e->args[0], e->type) ? e->args[0] : NULL;
}

static expr negate_condition(struct graph *g, expr a)
{
    if (a->op == OP_LESS_EQUAL && a->args[0]->type == TYPE_INDEX)
        return expr_less(g, a->args[1], a->args[0]);
    if (a->op == OP_LESS && a->args[0]->type == TYPE_INDEX)
        return expr_less_equal(g, a->args[1], a->args[0]);
    return pool_settle(pool_operator(g, OP_NOT, TYPE_BOOL, &a, 1));
}

expr expr_unary(struct graph *g, enum expr_op op, expr a)
{
    const enum dtype arithmetic = dtype_for_arithmetic(a->type);
    if (arithmetic != a->type)
        return expr_cast(g, a->type, expr_unary(g, op, expr_cast(g, arithmetic, a)));
    if (expr_is_const(a))
        return expr_const(g, a->type, op_apply(op, a->type, a->constant, a->constant));
    if ((op == OP_NOT || op == OP_NEG) && a->op == op)
        return a->args[0];
    if (op == OP_NOT && a->type == TYPE_BOOL)
        return negate_condition(g, a);
    if (op == OP_NEG && a->type == TYPE_INDEX)
        return expr_scale(g, a, -1);
    if (op == OP_ABS && a->type == TYPE_INDEX)
        return expr_max(g, a, expr_scale(g, a, -1));
    if (op != OP_NOT && index_behind(g, a))
        return expr_cast(g, a->type, expr_unary(g, op, index_behind(g, a)));
    return pool_operator(g, op, a->type, &a, 1);
}

static bool is_comparison(enum expr_op op)
{
    return op == OP_LESS || op == OP_LESS_EQUAL || op == OP_EQUAL;
}

static bool is_commutative(enum expr_op op)
{
    return op == OP_ADD || op == OP_MUL || op == OP_MIN || op == OP_MAX || op == OP_AND ||
           op == OP_OR || op == OP_XOR || op == OP_EQUAL;
}

static expr index_extreme(struct graph *g, enum expr_op op, expr a, expr b)
{
    if (expr_proves_less_equal(g, a, b))
        return op == OP_MIN ? a : b;
    if (expr_proves_less_equal(g, b, a))
        return op == OP_MIN ? b : a;
    if (expr_is_const(b) && a->op == op && expr_is_const(a->args[1]))
        return expr_binary(g, op, a->args[0], expr_binary(g, op, a->args[1], b));
    if (!expr_is_const(b) && a->id > b->id)
        return pool_binary(g, op, TYPE_INDEX, b, a);
    return pool_binary(g, op, TYPE_INDEX, a, b);
}

static expr simplify_indices(struct graph *g, enum expr_op op, expr a, expr b)
{
    const bool floors_anyway = a->min >= 0 && b->min >= 0;
    switch (op) {
    case OP_ADD:
        return index_add(g, a, b);
    case OP_SUB:
        return index_add(g, a, index_mul(g, b, expr_index(g, -1)));
    case OP_MUL:
        return index_mul(g, a, b);
    case OP_DIV:
        return floors_anyway ? index_floor_div(g, a, b) : NULL;
    case OP_REM:
        return floors_anyway ? index_floor_mod(g, a, b) : NULL;
    case OP_FLOOR_DIV:
        return index_floor_div(g, a, b);
    case OP_FLOOR_MOD:
        return index_floor_mod(g, a, b);
    case OP_MIN:
    case OP_MAX:
        return index_extreme(g, op, a, b);
    case OP_LESS:
        return index_less(g, a, b);
    case OP_LESS_EQUAL:
        return index_less_equal(g, a, b);
    case OP_EQUAL:
        return index_equal(g, a, b);
    default:
        return NULL;
    }
}

static RARE_PATH expr work_out(struct graph *g, enum expr_op op, expr a, expr b)
{
    const struct recent asked = pool_question(g->pool, op, a, b);
    expr simpler = pool_answer(g->pool, asked, simplify_indices(g, op, a, b));
    return pool_settle(
        simpler ? simpler : pool_binary(g, op, is_comparison(op) ? TYPE_BOOL : TYPE_INDEX, a, b));
}

static bool is_large_constant(expr e)
{
    return expr_is_const(e) && (e->min > INT32_MAX || e->max < INT32_MIN);
}

/* Arithmetic on copies of sizes is index arithmetic, where the simplifier is strong. */
static expr simplify_as_indices(struct graph *g, enum expr_op op, expr a, expr b)
{
    expr x = index_behind(g, a);
    expr y = index_behind(g, b);
    if (!x || !y || (op > OP_MAX && !is_comparison(op)))
        return NULL;
    if (op <= OP_MUL && (is_large_constant(x) || is_large_constant(y)))
        return NULL; /* it may be meant to wrap */
    if (x->atoms > MAX_ATOMS || y->atoms > MAX_ATOMS)
        return NULL;
    expr result = expr_binary(g, op, x, y);
    return is_comparison(op) ? result : expr_cast(g, a->type, result);
}

static expr simplify_power(struct graph *g, expr a, expr b)
{
    if (expr_is(b, 1))
        return a;
    if (expr_is(b, 2))
        return expr_mul(g, a, a);
    if (expr_is(b, 3))
        return expr_mul(g, expr_mul(g, a, a), a);
    if (expr_is(b, -1))
        return expr_binary(g, OP_DIV, expr_number(g, a->type, 1), a);
    return NULL;
}

static bool is_modest_power_of_two(expr e)
{
    int exponent = 0;
    return expr_is_const(e) && dtype_is_float(e->type) &&
           fabs(frexp(e->constant.f, &exponent)) == 0.5 && exponent > -64 && exponent < 64;
}

static expr simplify_numbers(struct graph *g, enum expr_op op, expr a, expr b)
{
    const bool is_float = dtype_is_float(a->type);
    if ((op == OP_MUL || op == OP_DIV) && expr_is(b, 1))
        return a;
    /* In floats -0 + 0 is 0, so only adding -0 and subtracting 0 change nothing. */
    if (op == OP_ADD && expr_is(b, 0) && (!is_float || signbit(b->constant.f)))
        return a;
    if (op == OP_SUB && expr_is(b, 0) && (!is_float || !signbit(b->constant.f)))
        return a;
    if (op == OP_DIV && is_modest_power_of_two(b))
        return expr_mul(g, a, expr_number(g, a->type, 1 / b->constant.f));
    if (op == OP_MIN && (a == b || b == expr_const(g, a->type, dtype_highest(a->type))))
        return a;
    if (op == OP_MAX && (a == b || b == expr_const(g, a->type, dtype_lowest(a->type))))
        return a;
    return op == OP_POW ? simplify_power(g, a, b) : simplify_as_indices(g, op, a, b);
}

static expr simplify_logic(enum expr_op op, expr a, expr b)
{
    if (op != OP_AND && op != OP_OR)
        return NULL;
    if (expr_is_const(b))
        return expr_is(b, op == OP_AND) ? a : b;
    if (a == b || (a->op == op && (a->args[0] == b || a->args[1] == b)))
        return a;
    return NULL;
}

static RARE_PATH expr fold_indices(struct graph *g, enum expr_op op, expr a, expr b)
{
    return expr_const(g, is_comparison(op) ? TYPE_BOOL : TYPE_INDEX,
                      op_apply(op, TYPE_INDEX, a->constant, b->constant));
}

/* Indices never wrap: a proof that tries a large bound must not see the sign flip. */
static expr combine_constants(struct graph *g, enum expr_op op, expr a, expr b)
{
    const int64_t x = a->constant.i;
    const int64_t y = b->constant.i;
    int64_t result = 0;
    if (op != OP_ADD && op != OP_SUB && op != OP_MUL)
        return fold_indices(g, op, a, b);
    const bool overflows = op == OP_ADD   ? __builtin_add_overflow(x, y, &result)
                           : op == OP_SUB ? __builtin_sub_overflow(x, y, &result)
                                          : __builtin_mul_overflow(x, y, &result);
    return overflows ? work_out(g, op, a, b) : expr_index(g, result);
}

/* Most of what the compiler builds. */
static expr combine_indices(struct graph *g, enum expr_op op, expr a, expr b)
{
    if (expr_is_const(a) && expr_is_const(b))
        return combine_constants(g, op, a, b);
    const bool swaps = expr_is_const(a) && is_commutative(op);
    struct recent asked = pool_question(g->pool, op, swaps ? b : a, swaps ? a : b);
    return pool_recall(g->pool, &asked) && asked.result ? pool_settle(asked.result)
                                                        : work_out(g, op, asked.a, asked.b);
}

static RARE_PATH expr combine_others(struct graph *g, enum expr_op op, expr a, expr b)
{
    const enum dtype type = is_comparison(op) ? TYPE_BOOL : a->type;
    const enum dtype arithmetic = dtype_for_arithmetic(a->type);
    if (a->type != b->type) /* left for the verifier to report */
        return pool_binary(g, op, type, a, b);
    if (arithmetic != a->type) {
        return expr_cast(
            g, type, expr_binary(g, op, expr_cast(g, arithmetic, a), expr_cast(g, arithmetic, b)));
    }
    a = pool_settle(a);
    b = pool_settle(b);
    if (expr_is_const(a) && expr_is_const(b))
        return expr_const(g, type, op_apply(op, a->type, a->constant, b->constant));
    if (expr_is_const(a) && !expr_is_const(b) && is_commutative(op))
        return expr_binary(g, op, b, a);
    expr simpler = a->type == TYPE_BOOL ? simplify_logic(op, a, b) : simplify_numbers(g, op, a, b);
    return pool_settle(simpler ? simpler : pool_binary(g, op, type, a, b));
}

expr expr_binary(struct graph *g, enum expr_op op, expr a, expr b)
{
    return a->type == TYPE_INDEX && b->type == TYPE_INDEX
               ? combine_indices(g, op, pool_settle(a), pool_settle(b))
               : combine_others(g, op, a, b);
}

expr expr_select(struct graph *g, expr condition, expr if_true, expr if_false)
{
    condition = pool_settle(condition);
    if (expr_is_const(condition) || if_true == if_false)
        return expr_is(condition, 0) ? if_false : if_true;
    if (condition->op == OP_NOT)
        return expr_select(g, condition->args[0], if_false, if_true);
    /* Two guards in a row, unless the outer one guards a load or check in the inner condition. */
    if (if_true->op == OP_SELECT && if_true->args[2] == if_false &&
        !(if_true->args[0]->has & (HAS_LOAD | HAS_ACC | HAS_CHECK)) &&
        !(condition->has & (HAS_LOAD | HAS_ACC)))
        return expr_select(g, expr_and(g, condition, if_true->args[0]), if_true->args[1], if_false);
    expr x = index_behind(g, if_true);
    expr y = index_behind(g, if_false);
    if (x && y && !(condition->has & (HAS_LOAD | HAS_ACC)))
        return expr_cast(g, if_true->type, expr_select(g, condition, x, y));
    return pool_settle(
        pool_operator(g, OP_SELECT, if_true->type, (expr[]){condition, if_true, if_false}, 3));
}

expr expr_checked(struct graph *g, expr x, expr limit, int fault)
{
    if (expr_is(expr_within(g, x, limit), 1))
        return x;
    return pool_intern(g, &(struct expr_node){.op = OP_CHECKED,
                                              .type = TYPE_INDEX,
                                              .number = fault,
                                              .count = 2,
                                              .args = (expr[]){x, limit}});
}
