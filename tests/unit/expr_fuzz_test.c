/* Builds random expressions and, beside each, its plain value at some sample points. However the
 * expression simplified, it must have that value. An argument sets the number of rounds. */
#include "tests/unit/support.h"

#include "ir/expr_map.h"
#include "ir/random.h"
#include "ir/text.h"
#include "ir/text/read.h"
#include "ir/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SAMPLES = 32,
    SYMBOLS = 3,
    VARIABLES = 4,
    STEPS = 60,
    DEFAULT_ROUNDS = 100,
    MODEST = 1 << 20 /* arithmetic on indices up to this cannot overflow */
};

#define PICK(f, array) ((array)[below(f, COUNT_OF(array))])

/* A value is unknown where the language leaves it open, or where a variable has no value. */
struct item {
    expr e;
    union scalar at[SAMPLES];
    bool known[SAMPLES];
};

struct fuzzer {
    struct graph *g;
    long round;
    uint64_t state;
    bool all_types;
    bool ruled_out[SAMPLES]; /* by a requirement */
    LIST(struct item *) items;
    LIST(struct item *) evaluated;
    struct expr_map places; /* one more than each expression's place in `evaluated` */
    struct reader reader;
};

static int64_t below(struct fuzzer *f, int64_t limit)
{
    return (int64_t)(random_next(&f->state) % (uint64_t)limit);
}

static struct item *new_item(struct fuzzer *f, expr e)
{
    struct item *item = arena_alloc(f->g->arena, sizeof *item);
    item->e = e;
    for (int s = 0; s < SAMPLES; s++)
        item->known[s] = true;
    return item;
}

static void remember(struct fuzzer *f, struct item *item)
{
    list_push(f->g->arena, &f->evaluated, item);
    expr_map_put(&f->places, item->e, f->evaluated.count);
}

static union scalar apply_plainly(enum expr_op op, enum dtype type, enum dtype operand_type,
                                  const union scalar *x, int count)
{
    if (op == OP_CAST)
        return scalar_cast(type, operand_type, x[0]);
    if (op == OP_SELECT)
        return x[0].i ? x[1] : x[2];
    if (op == OP_CHECKED)
        return (union scalar){.i = x[0].i >= 0 && x[0].i < x[1].i ? x[0].i : 0};
    union scalar result = op_apply(op, operand_type, x[0], x[count > 1]);
    for (int i = 2; i < count; i++)
        result = op_apply(op, operand_type, result, x[i]);
    return result;
}

static const struct item *evaluate(struct fuzzer *f, expr e)
{
    const int place = expr_map_get(&f->places, e);
    if (place > 0)
        return f->evaluated.items[place - 1];
    const struct item *args[64];
    assert_in_range(e->count, 0, COUNT_OF(args));
    for (int i = 0; i < e->count; i++)
        args[i] = evaluate(f, e->args[i]);
    struct item *item = new_item(f, e);
    for (int s = 0; s < SAMPLES; s++) {
        union scalar x[COUNT_OF(args)];
        for (int i = 0; i < e->count; i++)
            x[i] = args[i]->at[s];
        item->at[s] = e->count <= 0 ? e->constant
                                    : apply_plainly(e->op, e->type, e->args[0]->type, x, e->count);
    }
    remember(f, item);
    return item;
}

static bool counts(const struct fuzzer *f, const struct item *item, int s)
{
    return item->known[s] && !f->ruled_out[s];
}

static void report(struct fuzzer *f, const char *claim, expr e, int s)
{
    for (int i = 0; i < f->items.count; i++) {
        const struct item *item = f->items.items[i];
        print_error("%d: %s = %.17g\n", i, expr_to_text(f->g, item->e),
                    scalar_cast(TYPE_F64, item->e->type, item->at[s]).f);
    }
    fail_msg("round %ld, sample %d: %s: %s\n%s", f->round, s, claim, expr_to_text(f->g, e),
             graph_to_text(f->g));
}

static void check_value(struct fuzzer *f, const char *claim, expr e, const struct item *plain)
{
    assert_int_equal(e->type, plain->e->type);
    const struct item *simplified = evaluate(f, e);
    const bool has_bounds = !dtype_is_float(e->type) && e->type != TYPE_U64;
    for (int s = 0; s < SAMPLES; s++) {
        const union scalar x = plain->at[s];
        if (!counts(f, plain, s))
            continue;
        const bool both_nan = dtype_is_float(e->type) && isnan(x.f) && isnan(simplified->at[s].f);
        if (x.i != simplified->at[s].i && !both_nan)
            report(f, claim, e, s);
        if (has_bounds && (x.i < e->min || x.i > e->max))
            report(f, "its bounds lie", e, s);
    }
}

static union scalar random_scalar(struct fuzzer *f, enum dtype type)
{
    static const double floats[] = {0, -0.0, 1, -1, 2, 0.5, -4, 0.1, 1e30, 1e-42, NAN, INFINITY};
    static const int64_t integers[] = {0, 1, 1, 2, 2, 3, 4, 4, 6, 8, 12, 16, -1, -2, -3, -8};
    if (dtype_is_float(type))
        return scalar_narrow(type, (union scalar){.f = PICK(f, floats)});
    if (type == TYPE_BOOL)
        return (union scalar){.i = below(f, 2)};
    if (f->all_types && below(f, 6) == 0)
        return below(f, 2) ? dtype_lowest(type) : dtype_highest(type);
    return scalar_narrow(type, (union scalar){.i = PICK(f, integers)});
}

static const struct item *random_constant(struct fuzzer *f, enum dtype type)
{
    return evaluate(f, expr_const(f->g, type, random_scalar(f, type)));
}

/* Recent items are favoured, so that expressions grow deep. */
static const struct item *random_item(struct fuzzer *f, enum dtype type)
{
    for (int tries = 0; tries < 30; tries++) {
        const int span = f->items.count > 6 && below(f, 2) ? 6 : f->items.count;
        const struct item *item = f->items.items[f->items.count - 1 - below(f, span)];
        if (item->e->type == type && !expr_is_const(item->e) && item->e->depth < 12)
            return item;
    }
    return random_constant(f, type);
}

static const struct item *random_operand(struct fuzzer *f, enum dtype type)
{
    return below(f, 5) < 2 ? random_constant(f, type) : random_item(f, type);
}

static bool is_modest(union scalar x)
{
    return x.i > -MODEST && x.i < MODEST;
}

/* Indices are exact and may not overflow, and nor may their copies in i64. */
static bool is_exact(expr e)
{
    return e->type == TYPE_INDEX ||
           (e->type == TYPE_I64 && e->op == OP_CAST && e->args[0]->type == TYPE_INDEX);
}

static bool is_specified(enum expr_op op, const struct item *const *args, int count, int s)
{
    if (op == OP_SELECT)
        return args[0]->known[s] && args[args[0]->at[s].i ? 1 : 2]->known[s];
    const struct item *first = args[0];
    const struct item *last = args[count - 1];
    const union scalar a = first->at[s];
    const union scalar b = last->at[s];
    if (!first->known[s] || !last->known[s])
        return false;
    if (dtype_is_float(first->e->type)) /* Either zero may be the smaller. */
        return (op != OP_MIN && op != OP_MAX) || a.f != b.f || a.i == b.i;
    if (op == OP_CHECKED)
        return a.i >= 0 && a.i < b.i;
    if (op >= OP_DIV && op <= OP_FLOOR_MOD && b.i == 0)
        return false;
    const bool may_overflow = (op >= OP_ADD && op <= OP_FLOOR_MOD) || op == OP_NEG || op == OP_ABS;
    return !may_overflow || !(is_exact(first->e) || is_exact(last->e)) ||
           (is_modest(a) && is_modest(b));
}

static struct item *combine(struct fuzzer *f, enum expr_op op, enum dtype type,
                            const struct item *const *args, int count)
{
    expr operands[3] = {0};
    for (int i = 0; i < count; i++)
        operands[i] = args[i]->e;
    const struct expr_node pattern = {.op = op, .type = type, .count = count};
    struct item *item = new_item(f, expr_rebuild(f->g, &pattern, operands));
    for (int s = 0; s < SAMPLES; s++) {
        union scalar x[3] = {0};
        for (int i = 0; i < count; i++)
            x[i] = args[i]->at[s];
        item->at[s] = apply_plainly(op, type, args[0]->e->type, x, count);
        item->known[s] = is_specified(op, args, count, s);
        /* An expression means nothing where one of its variables has an empty range. */
        for (int n = 0; n < VARIABLES; n++)
            for (int i = 0; i < count; i++)
                if (operands[i]->vars & var_bit(n))
                    item->known[s] &= f->items.items[SYMBOLS + n]->known[s];
    }
    list_push(f->g->arena, &f->items, item);
    check_value(f, arena_printf(f->g->arena, "%s gives another value", op_name(op)), item->e, item);
    return item;
}

static struct item *binary(struct fuzzer *f, enum expr_op op, const struct item *a,
                           const struct item *b)
{
    return combine(f, op, a->e->type, (const struct item *[]){a, b}, 2);
}

static enum dtype random_type(struct fuzzer *f)
{
    static const enum dtype common[] = {TYPE_INDEX, TYPE_INDEX, TYPE_I64,
                                        TYPE_I32,   TYPE_F32,   TYPE_BOOL};
    if (!f->all_types)
        return below(f, 12) ? TYPE_INDEX : TYPE_BOOL;
    return below(f, 4) ? PICK(f, common) : (enum dtype)below(f, TYPE_COUNT);
}

static enum expr_op random_operator(struct fuzzer *f, enum dtype type)
{
    static const enum expr_op logic[] = {OP_AND, OP_OR, OP_XOR, OP_NOT, OP_EQUAL};
    static const enum expr_op common[] = {OP_ADD, OP_ADD,       OP_SUB,       OP_MUL,
                                          OP_MUL, OP_FLOOR_DIV, OP_FLOOR_MOD, OP_LESS};
    if (type == TYPE_BOOL)
        return PICK(f, logic);
    for (;;) {
        const enum expr_op op =
            below(f, 2) ? PICK(f, common) : (enum expr_op)(OP_ADD + below(f, OP_EXP - OP_ADD));
        if (op_accepts(op, type))
            return op;
    }
}

/* What reshapes do, which random operators would seldom spell: digits apart and together again. */
static void add_digits(struct fuzzer *f)
{
    const struct item *x = random_item(f, TYPE_INDEX);
    const struct item *base = random_operand(f, TYPE_INDEX);
    const struct item *high = binary(f, OP_FLOOR_DIV, x, base);
    const struct item *low = binary(f, OP_FLOOR_MOD, x, base);
    if (below(f, 2))
        high = binary(f, OP_FLOOR_MOD, high, random_operand(f, TYPE_INDEX));
    const struct item *weight = below(f, 4) ? base : random_operand(f, TYPE_INDEX);
    binary(f, OP_ADD, binary(f, OP_MUL, high, weight), low);
}

static void add_random_item(struct fuzzer *f)
{
    const enum dtype type = random_type(f);
    const struct item *args[3] = {random_item(f, type), NULL, NULL};
    args[1] = random_operand(f, type);
    if (below(f, 4) == 0) {
        args[1] = args[0];
        args[0] = random_operand(f, type);
    }
    const int64_t choice = below(f, 24);
    if (choice < 2) {
        args[2] = args[0];
        args[0] = random_item(f, TYPE_BOOL);
        combine(f, OP_SELECT, type, args, 3);
    } else if (choice == 2 && type == TYPE_INDEX) {
        combine(f, OP_CHECKED, type, args, 2);
    } else if (choice == 3) {
        add_digits(f);
    } else if (choice < 10 && f->all_types) {
        combine(f, OP_CAST, random_type(f), args, 1);
    } else {
        const enum expr_op op = random_operator(f, type);
        /* A cube is rounded twice as a product, on purpose. */
        if (op != OP_POW || !expr_is(args[1]->e, 3))
            combine(f, op, type, args, op >= OP_NOT ? 1 : 2);
    }
}

static void check_proofs(struct fuzzer *f)
{
    const struct item *a = random_item(f, TYPE_INDEX);
    const struct item *b = random_operand(f, TYPE_INDEX);
    const int64_t divisor = 2 + below(f, 7);
    const bool at_most = expr_proves_less_equal(f->g, a->e, b->e);
    const bool at_least = expr_proves_less_equal(f->g, b->e, a->e);
    const bool divisible = expr_divisible(f->g, a->e, divisor);
    for (int s = 0; s < SAMPLES; s++) {
        if (!counts(f, a, s) || !counts(f, b, s))
            continue;
        if ((at_most && a->at[s].i > b->at[s].i) || (at_least && a->at[s].i < b->at[s].i))
            report(f, arena_printf(f->g->arena, "misordered with %s", expr_to_text(f->g, b->e)),
                   a->e, s);
        if (divisible && a->at[s].i % divisor != 0)
            report(f, arena_printf(f->g->arena, "no multiple of %" PRId64, divisor), a->e, s);
    }
}

static void add_requirement(struct fuzzer *f)
{
    const struct item *a = random_item(f, TYPE_INDEX);
    const struct item *b = random_operand(f, TYPE_INDEX);
    if (!expr_is_uniform(a->e) || !expr_is_uniform(b->e) || ((a->e->has | b->e->has) & HAS_CHECK))
        return;
    const bool equates = below(f, 2);
    const struct item *holds = binary(f, equates ? OP_EQUAL : OP_LESS_EQUAL, a, b);
    bool is_possible = false;
    for (int s = 0; s < SAMPLES; s++)
        is_possible |= counts(f, holds, s) && holds->at[s].i;
    if (!is_possible)
        return;
    assert_true(equates ? graph_require_equal(f->g, a->e, b->e, "equal")
                        : graph_require(f->g, holds->e, "ordered"));

    /* What the runtime will check must let through exactly the sizes that were asked for. */
    for (int s = 0; s < SAMPLES; s++) {
        bool passes = true;
        for (int i = 0; i < f->g->requirements.count; i++)
            passes &= evaluate(f, f->g->requirements.items[i].holds)->at[s].i != 0;
        if (counts(f, holds, s) && passes != holds->at[s].i)
            report(f, "the stored requirement differs", holds->e, s);
        f->ruled_out[s] |= !holds->known[s] || !holds->at[s].i;
    }
}

static void check_text(struct fuzzer *f, const struct item *item)
{
    const char *text = expr_to_text(f->g, item->e);
    if (strstr(text, " where "))
        return;
    struct error err;
    expr again = NULL;
    f->reader.in = (struct scanner){.arena = f->g->arena, .err = &err, .next = text};
    if (!read_expr(&f->reader, &again))
        fail_msg("round %ld: %s: %s", f->round, text, err.message);
    assert_string_equal(f->reader.in.next, "");
    check_value(f, "it reads back as another value", again, item);
}

static struct item *add_leaf(struct fuzzer *f, expr e)
{
    struct item *item = new_item(f, e);
    list_push(f->g->arena, &f->items, item);
    remember(f, item);
    return item;
}

static void add_symbol(struct fuzzer *f, const char *name, int64_t min, int64_t max)
{
    struct item *item = add_leaf(f, graph_add_symbol(f->g, name, min, min, max));
    for (int s = 0; s < SAMPLES; s++)
        item->at[s].i = below(f, 16) ? min + below(f, 7) : max;
}

static void add_variable(struct fuzzer *f, int number)
{
    struct graph *g = f->g;
    expr size = f->items.items[below(f, SYMBOLS)]->e;
    expr fixed = expr_index(g, 2 + below(f, 11));
    const expr extents[] = {fixed,
                            fixed,
                            size,
                            size,
                            expr_mul(g, size, fixed),
                            expr_mul(g, size, f->items.items[SYMBOLS - 1]->e),
                            expr_min(g, size, fixed),
                            expr_ceil_div(g, size, expr_index(g, 2))};
    const struct item *extent = evaluate(f, PICK(f, extents));
    struct item *item = add_leaf(f, expr_var(g, number, extent->e));
    for (int s = 0; s < SAMPLES; s++) {
        item->known[s] = extent->at[s].i > 0;
        if (item->known[s])
            item->at[s].i = below(f, 4) ? below(f, extent->at[s].i) : extent->at[s].i - 1;
    }
    const struct named_expr name = {arena_printf(g->arena, "i%d", number), item->e};
    list_push(g->arena, &f->reader.names, name);
}

static void add_data(struct fuzzer *f, enum dtype type)
{
    struct value *value = graph_add_input(f->g, dtype_name(type), type, &(struct shape){0});
    struct item *item = add_leaf(f, expr_load(f->g, value, NULL));
    for (int s = 0; s < SAMPLES; s++)
        item->at[s] = random_scalar(f, type);
    const struct named_value name = {arena_printf(f->g->arena, "%d", value->id), value};
    list_push(f->g->arena, &f->reader.values, name);
}

static void run_round(struct arena *arena, long round, bool all_types, bool with_requirements)
{
    struct graph *g = graph_create(arena);
    struct fuzzer f = {.g = g, .round = round, .all_types = all_types};
    f.state = (uint64_t)round * 4 + (uint64_t)(2 * all_types + with_requirements);
    f.places.arena = arena;
    f.reader.g = g;
    graph_add_fault(g, "out of range");
    add_symbol(&f, "N", 0, SYMBOL_UNBOUNDED);
    add_symbol(&f, "M", 1, 512);
    add_symbol(&f, "K", 0, 6);
    for (int n = 0; n < VARIABLES; n++)
        add_variable(&f, n);
    for (enum dtype type = TYPE_BOOL; all_types && type < TYPE_COUNT; type++)
        add_data(&f, type);
    for (int step = 0; step < STEPS; step++) {
        add_random_item(&f);
        check_proofs(&f);
        if (with_requirements && below(&f, 3) == 0)
            add_requirement(&f);
    }
    for (int i = 0; i < f.items.count; i++) {
        const struct item *item = f.items.items[i];
        check_value(&f, "simplified afresh, it differs", expr_rewrite(g, item->e, NULL, NULL),
                    item);
        check_text(&f, item);
    }
}

struct settings {
    long rounds;
    bool all_types;
    bool with_requirements;
};

static void simplifying_keeps_values(void **state)
{
    const struct settings *settings = *state;
    for (long round = 0; round < settings->rounds; round++) {
        struct arena arena = {0};
        run_round(&arena, round, settings->all_types, settings->with_requirements);
        arena_free(&arena);
    }
}

int main(int argc, char **argv)
{
    const long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : DEFAULT_ROUNDS;
    const struct CMUnitTest tests[] = {
        {"indices", simplifying_keeps_values, NULL, NULL, &(struct settings){rounds, false, false}},
        {"all_types", simplifying_keeps_values, NULL, NULL,
         &(struct settings){rounds, true, false}},
        {"indices_under_requirements", simplifying_keeps_values, NULL, NULL,
         &(struct settings){rounds, false, true}},
        {"all_types_under_requirements", simplifying_keeps_values, NULL, NULL,
         &(struct settings){rounds, true, true}},
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
