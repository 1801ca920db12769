/* Simplifications that the compiler relies on, and some that would be wrong. */
#include "tests/unit/support.h"

#include "ir/text.h"

/* In `text`, i0 < 24, i1 < 4, i2 < N, i3 < M and i4 < N*M; %0 is an f32 and %1 an i64. */
static const char *simplified(void **state, const char *requirement, const char *text)
{
    struct graph *g = parse_graph(
        *state,
        arena_printf(*state,
                     "symbol N 0:4:4096; symbol M 1:4:4096; input %%0: f32[]; input %%1: i64[]\n"
                     "require %s \"needed\"\n"
                     "reduce [] over [i0:24, i1:4, i2:N, i3:M, i4:N*M] {\n"
                     "  a = max %s\n"
                     "  %%y: f32[] at [] = f32(a) }",
                     requirement, text));
    return expr_to_text(g, g->nodes.items[0]->accumulators.items[0].term);
}

static void indices_simplify(void **state)
{
    static const char *const cases[][2] = {
        {"(N + 1)*(N - 1) - N*N", "-1"},
        {"(4*i0 + i1) // 4", "i0"},
        {"(4*i0 + i1) % 4", "i1"},
        {"(4*i0 + i1) // 8", "i0 // 2"},
        {"(M*i2 + i3) // M", "i2"},
        {"(M*i2 + i3) % M", "i3"},
        {"i0 // 2 // 3", "i0 // 6"},
        {"i0 % 12 % 4", "i0 % 4"},
        {"i0 // 5 * 5 + i0 % 5", "i0"},
        {"i0 // 2 % 3 * 2 + i0 % 2", "i0 % 6"},
        {"(i1 - 4) // 4", "-1"},
        {"i2 < N && i4 // M < N", "true"},
        {"min(i2, N - 1)", "i2"},
        {"min(min(N, 512), 100)", "min(N, 100)"},
        {"min(N, 9223372036854775807)", "N"},
        {"index(i64(N) * 2 + i64(M))", "2*N + M"},
        {"index(i32(i0))", "i0"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(simplified(state, "true", cases[i][0]), cases[i][1]);
}

static void unsound_rules_do_not_apply(void **state)
{
    static const char *const kept[] = {
        "%0[] + 0.0",
        "%0[] * 0.0",
        "%0[] - %0[]",
        "%0[] / 3.0",
        "%0[] == %0[]",
        "not(%0[] < 1.0)",
        "%0[] + 1.0 + 2.0",
        "f32(f16(%0[]))",
        "index(i8(N))",
        "1 <= N",
        "(i1 - 2) / 4",
        /* With terms moved across, these would wrap for the largest i64. */
        "index(%1[]) < N",
        "index(%1[]) <= -1",
        "index(%0[]) < N",
    };
    for (int i = 0; i < COUNT_OF(kept); i++)
        assert_string_equal(simplified(state, "true", kept[i]), kept[i]);
}

static void large_bounds_do_not_wrap_in_a_proof(void **state)
{
    struct graph *g = graph_create(*state);
    expr n = graph_add_symbol(g, "N", 0, 1, SYMBOL_UNBOUNDED);
    expr half = expr_floor_div(g, expr_scale(g, expr_mul(g, n, n), -1), expr_index(g, 2));
    for (int64_t factor = 1; factor < 16; factor++)
        assert_false(expr_proves_less_equal(g, expr_index(g, 0), expr_scale(g, half, factor)));
    expr large = expr_index(g, INT64_C(1) << 32);
    assert_true(expr_mul(g, large, large)->min > 0);
}

static void requirements_are_assumed(void **state)
{
    static const char *const cases[][3] = {
        {"N == min(N, 512)", "min(N, 512) - N", "0"},
        {"N <= 512", "min(N, 512)", "N"},
        {"N == M", "M - N", "0"},
        {"N % 8 == 0", "N % 8", "0"},
        {"N >= 1", "N == 0", "false"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(simplified(state, cases[i][0], cases[i][1]), cases[i][2]);
}

static void only_open_requirements_are_kept(void **state)
{
    struct graph *g = graph_create(*state);
    expr h = graph_add_symbol(g, "h", 1, 64, 1024);
    expr up = expr_scale(g, expr_floor_div(g, h, expr_index(g, 8)), 2);
    expr skip = expr_floor_div(g, h, expr_index(g, 4));
    assert_true(graph_require(g, expr_less(g, skip, expr_offset(g, h, 1)), "always"));
    assert_false(graph_require_equal(g, h, expr_index(g, 2000), "never"));
    assert_int_equal(g->requirements.count, 0);

    assert_true(graph_require_equal(g, up, skip, "sometimes"));
    assert_true(graph_require_equal(g, skip, up, "again"));
    assert_int_equal(g->requirements.count, 1);
    assert_true(shape_equal(&(struct shape){1, {up}}, &(struct shape){1, {skip}}));
    for (int64_t size = 1; size <= 32; size++)
        assert_int_equal(expr_evaluate(g, g->requirements.items[0].holds, &size).i, size % 8 < 4);
}

static void reshapes_cancel(void **state)
{
    static const char *const shapes[] = {
        "2, 3, 4",       "1, 6, 1, 5",
        "7, 2, 2, 3, 5", "N, 12, 32",
        "N, M",          "N, M, 12, 32",
        "N, 12, M, M",   "3, N, 2*M",
        "N, M + 1, 4",   "N, (M + 1) // 2, (M + 1) // 2",
    };
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        struct graph *g = parse_graph(
            *state, arena_printf(*state, "symbol N 0:4:64; symbol M 0:4:512; input %%x: f32[%s]",
                                 shapes[i]));
        const struct shape *shape = &g->inputs.items[0].shape;
        expr offset = expr_var(g, 0, shape_size(g, shape));
        assert_string_equal(
            expr_to_text(g, shape_flatten(g, shape, shape_unflatten(g, shape, offset).at)), "i0");

        const struct position start = node_add_outers(g, node_create(g, NODE_MAP), shape);
        const struct position back = shape_unflatten(g, shape, shape_flatten(g, shape, start.at));
        for (int d = 0; d < shape->rank; d++)
            assert_string_equal(expr_to_text(g, back.at[d]), expr_to_text(g, start.at[d]));
    }
}

static void small_tensors_have_symbolic_contents(void **state)
{
    struct graph *g = parse_graph(
        *state, "symbol N 1:4:64; input %x: i64[]\n"
                "map [i:3] { %shape: i64[3] at [i] = select(i == 0, i64(N), i64(4*i)) }\n"
                "reduce [] over [k:3] { p = product %shape[k]; %size: i64[] at [] = p }\n"
                "map [] { %data: i64[] at [] = %size[] + %x[] }\n"
                "output \"size\" %size; output \"data\" %data");
    assert_string_equal(expr_to_text(g, value_element(g, g->outputs.items[0].value, 0)),
                        "i64(32*N)");
    assert_null(value_element(g, g->outputs.items[1].value, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(indices_simplify),
        arena_test(unsound_rules_do_not_apply),
        arena_test(large_bounds_do_not_wrap_in_a_proof),
        arena_test(requirements_are_assumed),
        arena_test(only_open_requirements_are_kept),
        arena_test(reshapes_cancel),
        arena_test(small_tensors_have_symbolic_contents),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
