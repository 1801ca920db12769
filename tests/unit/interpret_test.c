#include "tests/unit/support.h"

#include <math.h>

static struct tensor *run(void **state, const char *text, const int64_t *sizes)
{
    return interpret_outputs(parse_graph(*state, text), sizes, NULL);
}

/* The sizes put the edge of a block on each axis in turn. */
static void a_map_reaches_every_point(void **state)
{
    static const int64_t cases[][3] = {{1, 1, 1},   {2, 3, 5},  {2, 2, 512}, {2, 3, 1025},
                                       {3, 171, 7}, {61, 3, 3}, {3, 3, 300}, {600, 1, 1},
                                       {0, 4, 4},   {4, 4, 0}};
    struct graph *g = parse_graph(
        *state,
        "symbol A 0:1:9999; symbol B 0:1:9999; symbol C 0:1:9999\n"
        "input %x: f32[A, B, C]; input %s: f32[A]\n"
        "map [a:A, b:B, c:C] { %y: f32[C, A, B] at [c, a, b] = %x[a, B - 1 - b, c] * %s[a] }\n"
        "output \"y\" %y");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *n = cases[i];
        const struct tensor *in = seeded_inputs(g, n);
        const struct tensor *y = interpret_outputs(g, n, in);
        const float *x = in[0].data;
        const float *s = in[1].data;
        assert_int_equal(y->count, n[0] * n[1] * n[2]);
        for (int64_t at = 0; at < y->count; at++) {
            const int64_t c = at / (n[0] * n[1]);
            const int64_t a = at / n[1] % n[0];
            const int64_t b = n[1] - 1 - at % n[1];
            assert_true(tensor_element(y, at) == x[(a * n[1] + b) * n[2] + c] * s[a]);
        }
    }
}

static void softmax_over_a_middle_axis(void **state)
{
    struct graph *g =
        parse_graph(*state, "input %x: f32[70, 5, 9]\n"
                            "reduce [i0:70, i2:9] over [i1:5] {\n"
                            "  top = max %x[i0, i1, i2]; e = exp(%x[i0, i1, i2] - top); s = sum e\n"
                            "  %y: f32[70, 5, 9] at [i0, i1, i2] = e / s\n"
                            "  %z: f32[70, 9] at [i0, i2] = top + log(s) }\n"
                            "output \"y\" %y; output \"z\" %z");
    const struct tensor *x = seeded_inputs(g, NULL);
    const struct tensor *out = interpret_outputs(g, NULL, x);
    for (int row = 0; row < 70 * 9; row++) {
        const int first = row / 9 * 45 + row % 9;
        double sum = 0;
        for (int k = 0; k < 5; k++)
            sum += exp(tensor_element(x, first + 9 * k));
        assert_float_equal(tensor_element(&out[1], row), log(sum), 1e-6);
        for (int at = first; at < first + 45; at += 9)
            assert_float_equal(tensor_element(out, at), exp(tensor_element(x, at)) / sum, 1e-6);
    }
}

static void a_padded_convolution(void **state)
{
    const struct tensor *y = run(state,
                                 "const %x: f32[2, 4] = [1, 2, 3, 4, 10, 20, 30, 40]\n"
                                 "const %w: f32[2, 3] = [1, 2, 3, 1, 0, -1]\n"
                                 "contract [i:4] over [c:2, k:3] { p = i + k - 1\n"
                                 "  a = dot select(0 <= p && p < 4, %x[c, p], 0.0), %w[c, k]\n"
                                 "  %y: f32[4] at [i] = a + 0.5 }; output \"y\" %y",
                                 NULL);
    assert_elements(y, 8 - 20 + 0.5, 14 - 20 + 0.5, 20 - 20 + 0.5, 11 + 30 + 0.5);
}

static void float_sums_round_once(void **state)
{
    const struct tensor *y = run(state,
                                 "const %x: f32[4] = [16777216, 1, 1, 0.5]\n"
                                 "reduce [] over [k:4] { a = sum %x[k]\n"
                                 "  %y: f64[] at [] = f64(a) }; output \"y\" %y",
                                 NULL);
    assert_elements(y, 16777218);
}

static void accumulators_start_from_their_identities(void **state)
{
    const char *text =
        "symbol N 0:3:3; const %x: i8[3] = [100, 50, -3]\n"
        "reduce [] over [k:N] { v = %x[k]\n"
        "  s = sum v; p = product v; low = min v; top = max f32(v); all = min v > 0\n"
        "  %s: i8[] at [] = s; %p: i8[] at [] = p; %low: i8[] at [] = low\n"
        "  %top: f32[] at [] = top; %all: bool[] at [] = all\n"
        "  %rest: i8[N] at [k] = s - v }\n"
        "output \"s\" %s; output \"p\" %p; output \"low\" %low\n"
        "output \"top\" %top; output \"all\" %all; output \"rest\" %rest";
    const double of_none[] = {0, 1, 127, -INFINITY, 1};
    const double of_three[] = {147 - 256, -15000 + 59 * 256, -3, 100, 0};
    const struct tensor *none = run(state, text, (int64_t[]){0});
    const struct tensor *three = run(state, text, (int64_t[]){3});
    for (int i = 0; i < COUNT_OF(of_none); i++) {
        assert_elements(&none[i], of_none[i]);
        assert_elements(&three[i], of_three[i]);
    }
    assert_int_equal(none[5].count, 0);
    assert_elements(&three[5], 47, 97, 150 - 256);
}

static void narrow_types_and_nan(void **state)
{
    const struct tensor *out =
        run(state,
            "const %x: f16[3] = [2048, 0.5, nan]\n"
            "reduce [] over [k:3] { top = max f32(%x[k])\n"
            "  %top: f32[] at [] = top; %next: f16[3] at [k] = %x[k] + 1\n"
            "  %byte: u8[3] at [k] = u8(%x[k]) }\n"
            "output \"top\" %top; output \"next\" %next; output \"byte\" %byte; output \"x\" %x",
            NULL);
    assert_elements(&out[0], NAN);
    assert_elements(&out[1], 2048, 1.5, NAN);
    assert_elements(&out[2], 255, 0, 0);
    assert_elements(&out[3], 2048, 0.5, NAN);
}

static struct graph *lookup(void **state, int rows, const char *element)
{
    return parse_graph(*state,
                       arena_printf(*state,
                                    "fault 0 \"no such row\"; const %%x \"x\": f32[%d] = 7\n"
                                    "const %%ids: i64[4] = [0, 1, -1, 9000000000]\n"
                                    "map [i:4] \"Lookup\" { id = index(%%ids[i])\n"
                                    "  %%y: f32[4] at [i] = %s }; output \"y\" %%y",
                                    rows, element));
}

static void a_guard_keeps_bad_values_out(void **state)
{
    static const char *const elements[] = {
        "select(i < 2, %x[i] + 1, 0.0)",
        "select(i >= 2, 0.0, %x[checked(id, 2, 0)] + 1)",
        "select(id >= 0 && id < 2, %x[id] + 1, 0.0)",
        "select(i < 2, select(%x[i] > 0, 8.0, 5.0), 0.0)",
        "select(i < 2, select(checked(i, 2, 0) % 2 <= i // 2 + i % 2, 8.0, 0.0), 0.0)",
    };
    for (int i = 0; i < COUNT_OF(elements); i++)
        assert_elements(interpret_outputs(lookup(state, 2, elements[i]), NULL, NULL), 8, 8, 0, 0);
}

static void bad_values_that_are_used_fail(void **state)
{
    const char *const range = "Lookup: a load from 'x' is out of range";
    const char *const row = "Lookup: no such row";
    const char *const cases[][2] = {
        {"%x[i]", range},
        {"%x[id]", range},
        {"%x[2] * 0.0", range},
        {"select(i < 3, %x[i], 0.0)", range},
        {"select(%x[i] > 0, 1.0, 0.0)", range},
        {"select(%ids[i] == 0, %x[i], 0.0)", range},
        {"%x[checked(id, 2, 0)]", row},
        {"select(%ids[i] == 0, %x[checked(id, 2, 0)], 0.0)", row},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(interpret_failure(lookup(state, 2, cases[i][0]), NULL, NULL),
                            cases[i][1]);
}

static void a_lookup_in_a_table_of_one_row_or_none_is_checked(void **state)
{
    assert_contains(interpret_failure(lookup(state, 1, "%x[checked(id, 1, 0)]"), NULL, NULL),
                    "no such row");
    assert_contains(interpret_failure(lookup(state, 0, "%x[checked(id, 0, 0)]"), NULL, NULL),
                    "no such row");
}

static void only_points_that_exist_can_fail(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 0:1:999; symbol K 0:1:9; input %x: f32[700]\n"
                                          "reduce [i:N] over [k:K] { a = sum %x[i + k]\n"
                                          "  %y: f32[N] at [i] = a }; output \"y\" %y");
    assert_int_equal(interpret_outputs(g, (int64_t[]){699, 2}, NULL)->count, 699);
    assert_int_equal(interpret_outputs(g, (int64_t[]){999, 0}, NULL)->count, 999);
    assert_contains(interpret_failure(g, (int64_t[]){700, 2}, NULL), "out of range");
}

static void stores_must_write_each_element_once(void **state)
{
    static const char *const cases[][2] = {
        {"[N] at [i + 1]", "a store is out of range"},
        {"[N] at [i // 2]", "writes element 0 twice"},
        {"[N + 1] at [i]", "writes 4 of 5 elements"},
        {"[N - 5] at [i]", "negative or too large"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text =
            arena_printf(*state, "symbol N 1:4:8; map [i:N] { %%y: f32%s = 1 }", cases[i][0]);
        assert_contains(interpret_failure(parse_graph(*state, text), NULL, NULL), cases[i][1]);
    }
}

static void sizes_are_checked_first(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 2:4:8; require N % 2 == 0 \"N must be even\"");
    assert_string_equal(interpret_failure(g, (int64_t[]){3}, NULL), "N must be even");
    assert_string_equal(interpret_failure(g, (int64_t[]){10}, NULL),
                        "N is 10, but must be from 2 to 8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_map_reaches_every_point),
        arena_test(softmax_over_a_middle_axis),
        arena_test(a_padded_convolution),
        arena_test(float_sums_round_once),
        arena_test(accumulators_start_from_their_identities),
        arena_test(narrow_types_and_nan),
        arena_test(a_guard_keeps_bad_values_out),
        arena_test(bad_values_that_are_used_fail),
        arena_test(a_lookup_in_a_table_of_one_row_or_none_is_checked),
        arena_test(only_points_that_exist_can_fail),
        arena_test(stores_must_write_each_element_once),
        arena_test(sizes_are_checked_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
