/* One expression language for dimensions, indices and arithmetic. docs/ir.md introduces it.
 *
 * Expressions are immutable and hash-consed: equal pointers mean equal expressions. They simplify
 * as they are built. Index arithmetic is exact and kept as a sum of products, so that equal
 * polynomials are one expression. Float arithmetic is never reassociated. The subexpressions of an
 * expression, itself included, are called its parts. */
#ifndef IR_EXPR_H
#define IR_EXPR_H

#include "base/arena.h"
#include "ir/dtype.h"

struct graph;
struct value;

enum expr_op {
    OP_CONST,
    OP_VAR,    /* a node's axis: 0 <= var < extent */
    OP_SYMBOL, /* a size that is known only when the model runs */
    OP_ACC,    /* the finished result of one of the node's accumulators */
    OP_LOAD,   /* one argument for each dimension of `source` */
    OP_CAST,
    OP_BITCAST, /* the same bits as another type of the same size; neither is bool or index */
    /* A load may be out of range in the side not taken, if the condition compares indices. */
    OP_SELECT,
    /* (x, limit): x, if 0 <= x < limit. Otherwise 0, and the run fails with fault `number`. */
    OP_CHECKED,

    /* Two operands of one type; ADD and MUL of indices hold any number. Integers wrap. Integer
     * division by zero gives an unspecified value and never traps. */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,       /* integers truncate */
    OP_REM,       /* has the dividend's sign */
    OP_FLOOR_DIV, /* integers only */
    OP_FLOOR_MOD, /* integers only; has the divisor's sign */
    OP_MIN,       /* MIN and MAX pass a NaN on */
    OP_MAX,
    OP_POW, /* floats only */
    /* Floats only. As MIN and MAX, for a second operand that is not NaN. A NaN becomes that. */
    OP_AT_MOST,
    OP_AT_LEAST,
    /* Floats only. As ADD, but if the first operand is a product, a kernel need not round it. */
    OP_FUSED_ADD,
    OP_EXACT_DIV, /* floats only; as DIV, but correctly rounded on every device */
    OP_AND,       /* AND, OR, XOR and NOT are logical on bool and bitwise on integers */
    OP_OR,
    OP_XOR,
    OP_SHIFT_LEFT, /* unsigned only; shifting by the width or more gives 0 */
    OP_SHIFT_RIGHT,
    OP_LESS,
    OP_LESS_EQUAL,
    OP_EQUAL,

    /* One operand; floats only from FLOOR on. */
    OP_NOT,
    OP_NEG,
    OP_ABS,
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND, /* halves go to the even neighbour */
    OP_SQRT,
    OP_EXACT_SQRT, /* as SQRT, but correctly rounded on every device */
    OP_EXP,
    OP_EXPM1,
    OP_LOG,
    OP_LOG1P,
    OP_ERF,
    OP_SIN,
    OP_COS,
    OP_TAN,
    OP_ASIN,
    OP_ACOS,
    OP_ATAN,
    OP_SINH,
    OP_COSH,
    OP_TANH,
    OP_ASINH,
    OP_ACOSH,
    OP_ATANH,
    OP_COUNT
};

/* What an expression contains, itself included. */
enum {
    HAS_SYMBOL = 1,
    HAS_ACC = 2,
    HAS_LOAD = 4,
    HAS_CHECK = 8,
    HAS_FLOAT = 16,
    HAS_DEVICE_ONLY = 32 /* an operator or type that the runtime's formulas lack */
};

typedef const struct expr_node *expr;

struct expr_node {
    enum expr_op op;
    enum dtype type;
    union scalar constant; /* CONST */
    expr extent;           /* VAR */
    struct value *source;  /* LOAD */
    int number;            /* VAR, SYMBOL, ACC, CHECKED */
    int count;
    const expr *args;

    /* Derived from the above. */
    int id;        /* counts up from 0 in a graph; arguments have lower ids */
    int depth;     /* of the longest chain of arguments */
    int atoms;     /* operands of its index sums and products, counted as a tree; capped at 2^30 */
    int moment;    /* the `moment` of the last control node that defines a symbol in it */
    unsigned has;  /* HAS_* */
    uint64_t vars; /* var_bit() of every variable inside */
    int64_t min;   /* bounds of an integer; INT64_MIN and INT64_MAX stand for none */
    int64_t max;
};

static inline uint64_t var_bit(int number)
{
    return UINT64_C(1) << (number < 63 ? number : 63);
}

/* The lower-case name that the text form uses, such as "floor_div". */
const char *op_name(enum expr_op op);
/* Applies an operator from OP_ADD on to operands of `type`. Unary ones ignore `b`. */
union scalar op_apply(enum expr_op op, enum dtype type, union scalar a, union scalar b);
union scalar scalar_bitcast(enum dtype to, enum dtype from, union scalar x);

/* Leaves. */
expr expr_const(struct graph *g, enum dtype type, union scalar x);
expr expr_index(struct graph *g, int64_t x);
expr expr_bool(struct graph *g, bool x);
/* `x` converted to any type. */
expr expr_number(struct graph *g, enum dtype type, double x);
/* The constant 0 when the extent is 1. */
expr expr_var(struct graph *g, int number, expr extent);
expr expr_acc(struct graph *g, int number, enum dtype type);
expr expr_load(struct graph *g, struct value *source, const expr *index);

/* Operators. Operands must have one type. f16 and bf16 are computed in f32 and rounded back. */
expr expr_unary(struct graph *g, enum expr_op op, expr a);
expr expr_binary(struct graph *g, enum expr_op op, expr a, expr b);
expr expr_cast(struct graph *g, enum dtype type, expr a);
expr expr_bitcast(struct graph *g, enum dtype type, expr a);
expr expr_select(struct graph *g, expr condition, expr if_true, expr if_false);
/* For an index that comes from data; `fault` comes from graph_add_fault(). */
expr expr_checked(struct graph *g, expr x, expr limit, int fault);

/* Short names for the operators that are used most. */
#define expr_add(g, a, b) expr_binary(g, OP_ADD, a, b)
#define expr_sub(g, a, b) expr_binary(g, OP_SUB, a, b)
#define expr_mul(g, a, b) expr_binary(g, OP_MUL, a, b)
#define expr_floor_div(g, a, b) expr_binary(g, OP_FLOOR_DIV, a, b)
#define expr_floor_mod(g, a, b) expr_binary(g, OP_FLOOR_MOD, a, b)
#define expr_min(g, a, b) expr_binary(g, OP_MIN, a, b)
#define expr_max(g, a, b) expr_binary(g, OP_MAX, a, b)
#define expr_less(g, a, b) expr_binary(g, OP_LESS, a, b)
#define expr_less_equal(g, a, b) expr_binary(g, OP_LESS_EQUAL, a, b)
#define expr_equal(g, a, b) expr_binary(g, OP_EQUAL, a, b)
#define expr_and(g, a, b) expr_binary(g, OP_AND, a, b)
#define expr_or(g, a, b) expr_binary(g, OP_OR, a, b)
#define expr_not(g, a) expr_unary(g, OP_NOT, a)

/* Shorthands for indices. */
expr expr_offset(struct graph *g, expr a, int64_t offset);
expr expr_scale(struct graph *g, expr a, int64_t factor);
expr expr_ceil_div(struct graph *g, expr a, expr b);
/* 0 <= x < limit */
expr expr_within(struct graph *g, expr x, expr limit);

/* Questions. A false answer means "not proved". */
bool expr_is_const(expr e);
/* Whether `e` is the constant `x`, in whatever type. */
bool expr_is(expr e, double x);
/* Whether it is the same at every point: it has no variables, accumulators or loads. */
bool expr_is_uniform(expr e);
/* Uniform, and such that the host can compute it from the symbols, as it must every size. */
bool expr_suits_host(expr e);
/* Whether it is an f16 widened to f32, perhaps inside selects whose other side is 0. */
bool expr_holds_halves(expr e);
/* U8 or I8 if it is such a byte widened to i32, inside such selects or not. Otherwise INDEX. */
enum dtype expr_byte_type(expr e);
/* Returns `e` if it is a load, or the load that it widens in one of those ways, or else NULL. */
expr expr_as_load(expr e);
bool expr_proves_less_equal(struct graph *g, expr a, expr b);
/* As expr_less_equal() of indices, but it seeks no proof either way. Those that fail are costly. */
expr expr_undecided_less_equal(struct graph *g, expr a, expr b);
bool expr_divisible(struct graph *g, expr e, int64_t divisor);

/* Applies the operator of `e` to other arguments, and simplifies. */
expr expr_rebuild(struct graph *g, expr e, const expr *args);
/* Rebuilds `e` from the leaves up. `rule` sees each distinct part, with the rewritten arguments,
 * and returns its replacement, or NULL to have it rebuilt. A NULL rule simplifies afresh. */
typedef expr (*expr_rule)(struct graph *g, expr original, const expr *args, void *context);
expr expr_rewrite(struct graph *g, expr e, expr_rule rule, void *context);
/* An expr_rule that replaces accumulator n by `results[n]`. */
expr replace_accumulator(struct graph *g, expr e, const expr *args, void *results);
/* Replaces every variable n < count, all at once, by `replacements[n]` unless that is NULL. */
expr expr_substitute(struct graph *g, expr e, const expr *replacements, int count);
expr expr_replace(struct graph *g, expr e, expr part, expr replacement);

struct expr_list LIST_OF(expr);
/* Lists the roots' distinct parts, each after its arguments. Variables' extents are left out. */
struct expr_list expr_parts(struct graph *g, struct arena *arena, const expr *roots, int count);
bool expr_loads(struct graph *g, expr e, const struct value *value);
/* The value of a uniform expression, given one size for each symbol. */
union scalar expr_evaluate(struct graph *g, expr e, const int64_t *sizes);
/* The value of a uniform integer or condition when every symbol has its typical size. */
int64_t typical_size(struct graph *g, expr size);
/* Returns a scratch array for expr_evaluate(), in which the symbols among `parts` have their
 * typical sizes. The caller may change it, and the next call overwrites it. */
int64_t *typical_sizes_briefly(struct graph *g, const struct expr_list *parts);

#endif
