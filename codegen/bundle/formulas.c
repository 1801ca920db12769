#include "codegen/bundle/formulas.h"

#include "runtime/bundle/format.h"

#include <math.h>

_Static_assert((int)KEY_WORDS == BUNDLE_KEY_WORDS && (int)KEY_WORD_BITS == BUNDLE_KEY_WORD_BITS,
               "a run's key passes from the runtime to the kernels unchanged");

#define FORMULA(name) BUNDLE__FORMULA_OP__FORMULA_##name

struct formulas *formulas_create(struct graph *g)
{
    struct formulas f = {g, .known.arena = g->arena};
    f.positions = arena_array(g->arena, (size_t)g->symbols.count, sizeof *f.positions);
    return arena_copy(g->arena, &f, sizeof f);
}

/* What sets a formula apart. It has no padding. */
struct contents {
    int64_t op;
    int64_t integer;
    double real;
    uint32_t count;
    uint32_t operands[3];
};

/* Each plan has a graph of its own, so equal formulas are found by their contents. */
static uint32_t add_formula(struct formulas *f, struct contents c)
{
    struct arena *arena = f->g->arena;
    bool is_new = false;
    uint32_t *position =
        memo_lookup(arena, &f->by_contents, &c, sizeof c, sizeof *position, &is_new);
    if (!is_new)
        return *position;
    Bundle__Formula formula = BUNDLE__FORMULA__INIT;
    formula.op = (Bundle__FormulaOp)c.op;
    formula.integer = c.integer;
    formula.real = c.real;
    formula.n_operands = c.count;
    formula.operands = arena_copy(arena, c.operands, sizeof c.operands);
    *position = (uint32_t)f->table.count;
    list_push(arena, &f->table, arena_copy(arena, &formula, sizeof formula));
    return *position;
}

static uint32_t leaf(struct formulas *f, Bundle__FormulaOp op, int64_t integer, double real)
{
    return add_formula(f, (struct contents){op, integer, real, .count = 0});
}

static uint32_t unary(struct formulas *f, Bundle__FormulaOp op, uint32_t a)
{
    return add_formula(f, (struct contents){op, .count = 1, {a}});
}

static uint32_t binary(struct formulas *f, Bundle__FormulaOp op, uint32_t a, uint32_t b)
{
    return add_formula(f, (struct contents){op, .count = 2, {a, b}});
}

static uint32_t choose(struct formulas *f, uint32_t condition, uint32_t a, uint32_t b)
{
    return add_formula(f, (struct contents){FORMULA(SELECT), .count = 3, {condition, a, b}});
}

static uint32_t integer(struct formulas *f, int64_t x)
{
    return formula_for(f, expr_index(f->g, x));
}

static uint32_t real(struct formulas *f, double x)
{
    return formula_for(f, expr_number(f->g, TYPE_F64, x));
}

static uint32_t refuse(struct formulas *f, expr e)
{
    f->unsupported = f->unsupported ? f->unsupported : e;
    return integer(f, 0);
}

static uint32_t negate_real(struct formulas *f, uint32_t x)
{
    return binary(f, FORMULA(REAL_MULTIPLY), x, real(f, -1));
}

/* Adding and subtracting so large a number rounds to the nearest multiple, with ties to even. */
static uint32_t round_real(struct formulas *f, uint32_t x, double multiple)
{
    const uint32_t lifted = binary(f, FORMULA(REAL_ADD), x, real(f, 0x1.8p52 * multiple));
    return binary(f, FORMULA(REAL_ADD), lifted, real(f, -0x1.8p52 * multiple));
}

static uint32_t is_within(struct formulas *f, uint32_t x, double bound)
{
    return binary(f, FORMULA(MIN), binary(f, FORMULA(REAL_LESS_EQUAL), x, real(f, bound)),
                  binary(f, FORMULA(REAL_LESS_EQUAL), real(f, -bound), x));
}

/* To a binary format with that many significant bits. Veltkamp's splitting keeps the high ones. */
static uint32_t round_to_format(struct formulas *f, uint32_t x, int bits, int largest_exponent)
{
    const uint32_t scaled = binary(f, FORMULA(REAL_MULTIPLY), x, real(f, ldexp(1, 53 - bits) + 1));
    const uint32_t excess = binary(f, FORMULA(REAL_ADD), x, negate_real(f, scaled));
    const uint32_t normal = binary(f, FORMULA(REAL_ADD), scaled, excess);
    const double least_normal = ldexp(1, 1 - largest_exponent);
    const uint32_t subnormal = round_real(f, x, ldexp(least_normal, 1 - bits));
    const uint32_t finite = choose(f, is_within(f, x, least_normal), subnormal, normal);
    const double overflows = ldexp(2 - ldexp(1, -bits), largest_exponent);
    return choose(f, is_within(f, x, nextafter(overflows, 0)), finite,
                  binary(f, FORMULA(REAL_MULTIPLY), x, real(f, INFINITY)));
}

/* Formulas compute in 64 bits; this rounds or wraps a result into a narrower type. */
static uint32_t narrow(struct formulas *f, expr e, uint32_t x)
{
    if (e->type == TYPE_F32)
        return unary(f, FORMULA(TO_SINGLE), x);
    if (e->type == TYPE_F16)
        return round_to_format(f, x, 11, 15);
    if (e->type == TYPE_BF16)
        return round_to_format(f, x, 8, 127);
    if (e->type == TYPE_U64 || dtype_for_arithmetic(e->type) != e->type)
        return refuse(f, e);
    if (dtype_size(e->type) == 8 || e->type == TYPE_BOOL)
        return x;
    const int64_t lowest = dtype_lowest(e->type).i;
    const uint32_t range = integer(f, dtype_highest(e->type).i - lowest + 1);
    const uint32_t lifted = binary(f, FORMULA(ADD), x, integer(f, -lowest));
    const uint32_t wrapped = binary(f, FORMULA(FLOOR_MODULO), lifted, range);
    return binary(f, FORMULA(ADD), wrapped, integer(f, lowest));
}

static uint32_t negate(struct formulas *f, uint32_t x)
{
    return binary(f, FORMULA(MULTIPLY), x, integer(f, -1));
}

static uint32_t logical_not(struct formulas *f, uint32_t x)
{
    return binary(f, FORMULA(EQUAL), x, integer(f, 0));
}

static uint32_t truncating_quotient(struct formulas *f, uint32_t a, uint32_t b)
{
    const uint32_t floored = binary(f, FORMULA(FLOOR_DIVIDE), a, b);
    const uint32_t raised = negate(f, binary(f, FORMULA(FLOOR_DIVIDE), negate(f, a), b));
    return choose(f, binary(f, FORMULA(LESS_EQUAL), integer(f, 0), floored), floored, raised);
}

static uint32_t on_integers(struct formulas *f, expr e, uint32_t a, uint32_t b)
{
    static const Bundle__FormulaOp direct[OP_COUNT] = {
        [OP_ADD] = FORMULA(ADD),
        [OP_MUL] = FORMULA(MULTIPLY),
        [OP_FLOOR_DIV] = FORMULA(FLOOR_DIVIDE),
        [OP_FLOOR_MOD] = FORMULA(FLOOR_MODULO),
        [OP_MIN] = FORMULA(MIN),
        [OP_MAX] = FORMULA(MAX),
        [OP_LESS_EQUAL] = FORMULA(LESS_EQUAL),
        [OP_EQUAL] = FORMULA(EQUAL),
    };
    if (direct[e->op])
        return binary(f, direct[e->op], a, b);
    const bool is_logical = e->type == TYPE_BOOL;
    switch (e->op) {
    case OP_SUB:
        return binary(f, FORMULA(ADD), a, negate(f, b));
    case OP_DIV:
        return truncating_quotient(f, a, b);
    case OP_REM:
        return binary(f, FORMULA(ADD), a,
                      negate(f, binary(f, FORMULA(MULTIPLY), truncating_quotient(f, a, b), b)));
    case OP_NEG:
        return negate(f, a);
    case OP_ABS:
        return binary(f, FORMULA(MAX), a, negate(f, a));
    case OP_LESS:
        return logical_not(f, binary(f, FORMULA(LESS_EQUAL), b, a));
    case OP_AND:
    case OP_OR:
        return is_logical ? binary(f, e->op == OP_AND ? FORMULA(MIN) : FORMULA(MAX), a, b)
                          : refuse(f, e);
    case OP_XOR:
        return is_logical ? logical_not(f, binary(f, FORMULA(EQUAL), a, b)) : refuse(f, e);
    case OP_NOT:
        return is_logical ? logical_not(f, a) : refuse(f, e);
    default:
        return refuse(f, e);
    }
}

static uint32_t compare_reals(struct formulas *f, enum expr_op op, uint32_t a, uint32_t b)
{
    const uint32_t at_most = binary(f, FORMULA(REAL_LESS_EQUAL), a, b);
    if (op == OP_LESS_EQUAL)
        return at_most;
    const uint32_t at_least = binary(f, FORMULA(REAL_LESS_EQUAL), b, a);
    return binary(f, FORMULA(MIN), at_most, op == OP_EQUAL ? at_least : logical_not(f, at_least));
}

static uint32_t on_reals(struct formulas *f, expr e, uint32_t a, uint32_t b)
{
    switch (e->op) {
    case OP_ADD:
        return binary(f, FORMULA(REAL_ADD), a, b);
    case OP_SUB:
        return binary(f, FORMULA(REAL_ADD), a, negate_real(f, b));
    case OP_MUL:
        return binary(f, FORMULA(REAL_MULTIPLY), a, b);
    case OP_DIV:
        return binary(f, FORMULA(REAL_DIVIDE), a, b);
    case OP_MIN:
        return choose(f, compare_reals(f, OP_LESS_EQUAL, a, b), a, b);
    case OP_MAX:
        return choose(f, compare_reals(f, OP_LESS_EQUAL, a, b), b, a);
    case OP_NEG:
        return negate_real(f, a);
    case OP_ABS:
        b = negate_real(f, a);
        return choose(f, compare_reals(f, OP_LESS_EQUAL, a, b), b, a);
    case OP_FLOOR:
        return unary(f, FORMULA(REAL_FLOOR), a);
    case OP_CEIL:
        return negate_real(f, unary(f, FORMULA(REAL_FLOOR), negate_real(f, a)));
    case OP_ROUND:
        return round_real(f, a, 1);
    case OP_SQRT:
        return unary(f, FORMULA(REAL_SQRT), a);
    default:
        return e->type == TYPE_BOOL ? compare_reals(f, e->op, a, b) : refuse(f, e);
    }
}

static uint32_t convert(struct formulas *f, expr e, uint32_t x)
{
    const bool from_real = dtype_is_float(e->args[0]->type);
    if (e->type == TYPE_BOOL)
        return logical_not(f, from_real ? compare_reals(f, OP_EQUAL, x, real(f, 0))
                                        : logical_not(f, x));
    if (from_real == dtype_is_float(e->type))
        return x;
    if (!from_real)
        return unary(f, FORMULA(TO_REAL), x);
    x = unary(f, FORMULA(TO_INTEGER), x);
    if (dtype_size(e->type) == 8)
        return x;
    x = binary(f, FORMULA(MAX), x, integer(f, dtype_lowest(e->type).i));
    return binary(f, FORMULA(MIN), x, integer(f, dtype_highest(e->type).i));
}

int key_word_of(const struct graph *g, expr symbol)
{
    for (int word = 0; word < KEY_WORDS; word++)
        if (g->key[word] && symbol->op == OP_SYMBOL && g->key[word]->number == symbol->number)
            return word;
    return -1;
}

static uint32_t translate_leaf(struct formulas *f, expr e)
{
    const int word = key_word_of(f->g, e);
    f->uses_key |= word >= 0;
    if (word >= 0)
        return leaf(f, FORMULA(RUN_KEY), word, 0);
    if (e->op == OP_SYMBOL)
        return leaf(f, e->moment > 0 ? FORMULA(VARIABLE) : FORMULA(SYMBOL), f->positions[e->number],
                    0);
    if (dtype_is_float(e->type))
        return leaf(f, FORMULA(REAL_CONSTANT), 0, e->constant.f);
    return leaf(f, FORMULA(CONSTANT), e->constant.i, 0);
}

static uint32_t translate(struct formulas *f, expr e)
{
    if (e->count == 0)
        return translate_leaf(f, e);
    uint32_t x = formula_for(f, e->args[0]);
    if (e->op == OP_CAST)
        return narrow(f, e, convert(f, e, x));
    if (e->op == OP_BITCAST)
        return e->type == TYPE_F32 ? unary(f, FORMULA(FROM_SINGLE_BITS), x) : refuse(f, e);
    if (e->op == OP_SELECT) {
        const uint32_t if_true = formula_for(f, e->args[1]);
        return choose(f, x, if_true, formula_for(f, e->args[2]));
    }
    for (int i = e->count > 1; i < e->count; i++) {
        const uint32_t y = formula_for(f, e->args[i]);
        x = dtype_is_float(e->args[0]->type) ? on_reals(f, e, x, y) : on_integers(f, e, x, y);
    }
    return narrow(f, e, x);
}

uint32_t formula_for(struct formulas *f, expr e)
{
    if (!expr_map_get(&f->known, e))
        expr_map_put(&f->known, e, (int)translate(f, e) + 1);
    return (uint32_t)expr_map_get(&f->known, e) - 1;
}
