/* Every operator and conversion on every type, in kernels and in the interpreter. */
#include "tests/unit/device_support.h"

#include "ir/text.h"

#include <math.h>

enum {
    EDGES = 32, /* values of each type; operators see all pairs of them */
    PAIRS = EDGES * EDGES,
    PATTERNS = 1 << 16,
    VECTOR_WIDTH = 4
};

static const double float_edges[EDGES] = {
    0,      -0.0,   1,      -1,       0.5,    -0.5,     1.5,          2.5,
    -2.5,   3,      -7.75,  0.1,      0.9999, 8,        -9,           127.5,
    -128.5, 255.75, 256,    464,      -32769, 65519.5,  0x1.002001p0, 0x1.0100000001p0,
    0x1p31, -3e9,   0x1p63, 0x1.8p64, -1e30,  INFINITY, -INFINITY,    NAN,
};

/* These wrap into each type, which gives it its own extremes. */
static const int64_t integer_edges[EDGES] = {
    0,     1,         -1,        2,         -2,         3,         7,         -7,
    8,     15,        16,        31,        32,         63,        64,        100,
    127,   128,       255,       -129,      32767,      32768,     65535,     16777217,
    -4097, 123456789, INT32_MAX, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN, 0x1234567890abcdef,
};

/* A graph of maps over one axis, with its inputs. */
struct trial {
    struct graph *g;
    struct shape shape;
    struct node *map;
    expr at;
    LIST(struct tensor) inputs;
};

static struct trial trial_begin(struct arena *arena, int64_t count)
{
    struct trial t = {.g = graph_create(arena)};
    t.shape = (struct shape){1, {expr_index(t.g, count)}};
    t.at = expr_var(t.g, 0, t.shape.dims[0]);
    return t;
}

static expr add_operand(struct trial *t, enum dtype type, const void *data)
{
    const char *name = arena_printf(t->g->arena, "x%d", t->inputs.count);
    list_push(t->g->arena, &t->inputs, ((struct tensor){type, t->shape.dims[0]->max, data}));
    return expr_load(t->g, graph_add_input(t->g, name, type, &t->shape), &t->at);
}

/* Element i is edge value i / stride. */
static expr add_edges(struct trial *t, enum dtype type, int stride)
{
    void *data = arena_array(t->g->arena, PAIRS, dtype_size(type));
    for (int i = 0; i < PAIRS; i++) {
        const int edge = i / stride % EDGES;
        const union scalar x = dtype_is_float(type) ? (union scalar){.f = float_edges[edge]}
                                                    : (union scalar){.i = integer_edges[edge]};
        scalar_store(type, data, i, scalar_narrow(type, x));
    }
    return add_operand(t, type, data);
}

static void next_kernel(struct trial *t)
{
    t->map = node_create(t->g, NODE_MAP);
    node_add_outer(t->g, t->map, t->shape.dims[0]);
}

/* Ports hold sub-byte types packed, so those leave as 8 bits. */
static void add_result(struct trial *t, expr e)
{
    struct graph *g = t->g;
    const char *name =
        arena_printf(g->arena, "%s (output %d)", expr_to_text(g, e), g->outputs.count);
    if (dtype_bits(e->type) < 8)
        e = expr_cast(g, dtype_for_arithmetic(e->type), e);
    graph_add_output(g, name, node_store(g, t->map, &t->shape, &t->at, e));
}

static bool agree(enum dtype type, union scalar actual, union scalar expected, double tolerance)
{
    if (!dtype_is_float(type) || actual.i == expected.i)
        return actual.i == expected.i;
    if (isnan(expected.f))
        return isnan(actual.f);
    return tolerance > 0 && isfinite(expected.f) &&
           fabs(actual.f - expected.f) <= tolerance * fabs(expected.f) + 0x1p-126;
}

/* A tolerance of 0 tells -0 from 0. */
static void check_at_width(struct trial *t, int width, double tolerance)
{
    struct graph *g = t->g;
    assert_verifies(g);
    const struct tensor *expected = interpret_outputs(g, NULL, t->inputs.items);
    const struct schedule schedule = {.kind = "pointwise", .width = width};
    clonx_session *session = open_on_device(g, "cpu", &schedule);
    const struct tensor *actual = device_outputs(session, g, NULL, t->inputs.items);
    clonx_session_close(session);
    for (int i = 0; i < g->outputs.count; i++) {
        const enum dtype type = expected[i].type;
        for (int64_t j = 0; j < expected[i].count; j++) {
            if (!agree(type, scalar_load(type, actual[i].data, j),
                       scalar_load(type, expected[i].data, j), tolerance))
                fail_msg("%s as %s at width %d, element %d: %.17g, not %.17g",
                         g->outputs.items[i].name, dtype_name(type), width, (int)j,
                         tensor_element(&actual[i], j), tensor_element(&expected[i], j));
        }
    }
}

static void check(struct trial *t, double tolerance)
{
    check_at_width(t, 1, tolerance);
    check_at_width(t, VECTOR_WIDTH, tolerance);
}

static bool applies_to(enum expr_op op, enum dtype type)
{
    const bool is_logic = op == OP_AND || op == OP_OR || op == OP_XOR || op == OP_NOT;
    if (type == TYPE_BOOL)
        return is_logic || op == OP_EQUAL;
    if (op == OP_AT_MOST || op == OP_AT_LEAST) /* they take no NaN as the limit */
        return false;
    if (op == OP_SHIFT_LEFT || op == OP_SHIFT_RIGHT)
        return dtype_is_unsigned(type);
    if (is_logic || op == OP_FLOOR_DIV || op == OP_FLOOR_MOD)
        return !dtype_is_float(type);
    return dtype_is_float(type) || ((op < OP_POW || op > OP_EXACT_DIV) && op < OP_FLOOR);
}

/* OpenCL allows these an error of a few units in the last place. */
static bool is_approximate(enum expr_op op, enum dtype type)
{
    return dtype_is_float(type) && (op == OP_DIV || op == OP_POW || op >= OP_SQRT);
}

static void add_operators(struct trial *t, expr a, expr b, bool approximate)
{
    next_kernel(t);
    for (enum expr_op op = OP_ADD; op < OP_COUNT; op++) {
        if (!applies_to(op, a->type) || is_approximate(op, a->type) != approximate)
            continue;
        expr result = op < OP_NOT ? expr_binary(t->g, op, a, b) : expr_unary(t->g, op, a);
        /* As a condition, a comparison has a vector form. */
        add_result(t, result->type == a->type ? result : expr_select(t->g, result, a, b));
    }
}

static void exact_operators(void **state)
{
    struct trial t = trial_begin(*state, PAIRS);
    for (enum dtype type = TYPE_BOOL; type <= TYPE_F64; type++) {
        expr a = add_edges(&t, type, 1);
        add_operators(&t, a, add_edges(&t, type, EDGES), false);
    }
    check(&t, 0);
}

static void operators_on_indices(void **state)
{
    struct trial t = trial_begin(*state, PAIRS);
    for (enum dtype type = TYPE_I8; type <= TYPE_I32; type++) {
        expr a = expr_cast(t.g, TYPE_INDEX, add_edges(&t, type, 1));
        expr b = expr_cast(t.g, TYPE_INDEX, add_edges(&t, type, EDGES));
        next_kernel(&t);
        for (enum expr_op op = OP_ADD; op <= OP_EQUAL; op++) {
            if (op <= OP_MAX || op >= OP_LESS)
                add_result(&t, expr_cast(t.g, TYPE_I64, expr_binary(t.g, op, a, b)));
        }
    }
    check_at_width(&t, 1, 0);
}

static void approximate_operators(void **state)
{
    for (enum dtype type = TYPE_F32; type <= TYPE_F64; type++) {
        struct trial t = trial_begin(*state, PAIRS);
        expr a = add_edges(&t, type, 1);
        add_operators(&t, a, add_edges(&t, type, EDGES), true);
        check_at_width(&t, type == TYPE_F32 ? VECTOR_WIDTH : 1, type == TYPE_F32 ? 4e-6 : 1e-14);
    }
}

/* Sub-byte types come from a cast too. */
static expr add_any_edges(struct trial *t, enum dtype type)
{
    const enum dtype stored = dtype_bits(type) < 8 ? dtype_for_arithmetic(type) : type;
    return expr_cast(t->g, type, add_edges(t, stored, 1));
}

static bool has_vectors(enum dtype type)
{
    return type == TYPE_F32 || (!dtype_is_float(type) && dtype_bits(type) <= 32);
}

/* A narrow float is an f32 in a register, so a few partners tell all there is to know. */
static bool is_telling(enum dtype narrow, enum dtype other)
{
    return !dtype_is_float(narrow) || dtype_bits(narrow) >= 32 || other == TYPE_F32 ||
           (dtype_bits(narrow) == 16 && (other == TYPE_F64 || other == TYPE_I64));
}

static void check_casts(struct arena *arena, int width)
{
    struct trial t = trial_begin(arena, PAIRS);
    for (enum dtype from = TYPE_BOOL; from < TYPE_COUNT; from++) {
        if (width > 1 && !has_vectors(from))
            continue;
        expr x = add_any_edges(&t, from);
        next_kernel(&t);
        for (enum dtype to = TYPE_BOOL; to < TYPE_COUNT; to++) {
            if (to == from || (width > 1 && !has_vectors(to)))
                continue;
            if (is_telling(to, from) && is_telling(from, to))
                add_result(&t, expr_cast(t.g, to, x));
            if (width == 1 && dtype_bits(to) == dtype_bits(from) && to != TYPE_BOOL &&
                from != TYPE_BOOL && !(dtype_is_float(to) && dtype_is_float(from)))
                add_result(&t, expr_bitcast(t.g, to, x));
        }
    }
    check_at_width(&t, width, 0);
}

static void casts_between_all_types(void **state)
{
    check_casts(*state, 1);
    check_casts(*state, VECTOR_WIDTH);
}

/* Every 16-bit pattern is decoded, and is the top of three floats that are encoded: a number that
 * some formats hold or tie at, and its two neighbours. */
static void narrow_floats_over_all_bit_patterns(void **state)
{
    struct trial t = trial_begin(*state, PATTERNS);
    struct graph *g = t.g;
    expr number = expr_cast(g, TYPE_U32, t.at);
    for (enum dtype type = TYPE_F16; type <= TYPE_F4E2M1; type++) {
        const int bits = dtype_bits(type);
        if (bits > 16)
            continue;
        const enum dtype whole = bits == 16 ? TYPE_U16 : bits == 8 ? TYPE_U8 : TYPE_U4;
        next_kernel(&t);
        expr decoded = expr_bitcast(g, type, expr_cast(g, whole, number));
        add_result(&t, expr_cast(g, TYPE_F32, decoded));
        for (int step = -1; step <= 1; step++) {
            expr top = expr_mul(g, number, expr_number(g, TYPE_U32, PATTERNS));
            expr offset = expr_const(g, TYPE_U32, (union scalar){.i = step});
            /* An f16 ties at bit 12. */
            expr tie = expr_number(g, TYPE_U32,
                                   type == TYPE_F16 ? 0x1000
                                   : bits == 16     ? 0x8000
                                                    : 0);
            expr x = expr_bitcast(g, TYPE_F32, expr_add(g, expr_add(g, top, tie), offset));
            add_result(&t, expr_cast(g, type, x));
        }
    }
    check_at_width(&t, 1, 0);
}

static void a_select_is_lazy_under_any_comparison_of_indices(void **state)
{
    struct graph *g =
        parse_graph(*state, "input %x: f32[4]\n"
                            "input %flag: bool[]\n"
                            "fault 0 \"outside\"\n"
                            "map [i:8] {\n"
                            "  t = (i < 4) == (%flag[] || not(%flag[]))\n"
                            "  %y: f32[8] at [i] = select(t, %x[checked(i, 4, 0)], 0.0)\n"
                            "}\n"
                            "output \"y\" %y\n");
    clonx_session *session = open_on_device(g, "portable", NULL);
    assert_device_agrees(session, g, NULL, 0);
    clonx_session_close(session);
}

static void a_failed_check_reads_nothing_from_an_empty_table(void **state)
{
    struct graph *g =
        parse_graph(*state, "symbol N 0:0:9\n"
                            "input %table: f32[N, 100000000]\n"
                            "input %at: i32[]\n"
                            "fault 0 \"outside\"\n"
                            "map [] {\n"
                            "  %y: f32[] at [] = %table[checked(index(%at[]), N, 0), 99999999]\n"
                            "}\n"
                            "output \"y\" %y\n");
    clonx_session *session = open_on_device(g, "portable", NULL);
    const int32_t at = 0;
    const clonx_tensor inputs[] = {
        {.size = sizeof *inputs,
         .dtype = CLONX_F32,
         .rank = 2,
         .dims = (int64_t[]){0, 100000000},
         .host = &at},
        {.size = sizeof *inputs, .dtype = CLONX_I32, .bytes = sizeof at, .host = &at},
    };
    for (int i = 0; i < COUNT_OF(inputs); i++)
        assert_null(clonx_set_input(session, i, &inputs[i]));
    float y = 0;
    clonx_error *error = clonx_run(session);
    error = error ? error : clonx_read_output(session, 0, &y, sizeof y);
    assert_non_null(error);
    assert_contains(clonx_error_message(error), "outside");
    clonx_error_free(error);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(exact_operators),
        arena_test(operators_on_indices),
        arena_test(approximate_operators),
        arena_test(casts_between_all_types),
        arena_test(narrow_floats_over_all_bit_patterns),
        arena_test(a_select_is_lazy_under_any_comparison_of_indices),
        arena_test(a_failed_check_reads_nothing_from_an_empty_table),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
