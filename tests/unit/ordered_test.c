/* What scans, sorts, scatters and filters mean, and what the verifier asks of them. */
#include "tests/unit/support.h"

#include "ir/text.h"
#include "ir/verify.h"

#include <math.h>

/* The graph runs as its own text reads back. */
static struct tensor *run(void **state, const char *text)
{
    const char *written = graph_to_text(parse_graph(*state, text));
    struct graph *g = parse_graph(*state, written);
    assert_string_equal(graph_to_text(g), written);
    return interpret_outputs(g, NULL, NULL);
}

static void a_scan_includes_its_own_point(void **state)
{
    const struct tensor *y = run(
        state, "const %x: i32[2, 3] = [1, 2, 3, 6, 5, 4]\n"
               "scan [i:2] over [j:3] {\n"
               "    s = sum %x[i, j]; m = min %x[i, j]\n"
               "    %s: i32[2, 3] at [i, j] = s; %m: i32[3, 2] at [j, i] = m\n"
               "}\n"
               "scan [i:2] over [j:3] {\n"
               "    s = product select(j > 0, %x[i, 3 - j], 1); %r: i32[2, 3] at [i, 2 - j] = s\n"
               "}\n"
               "output \"s\" %s; output \"m\" %m; output \"r\" %r");
    assert_elements(&y[0], 1, 3, 6, 6, 11, 15);
    assert_elements(&y[1], 1, 6, 1, 5, 1, 4);
    assert_elements(&y[2], 6, 3, 1, 20, 4, 1);
}

static void a_sort_is_stable_and_puts_nan_on_top(void **state)
{
    const struct tensor *y =
        run(state, "const %x: f32[7] = [nan, 0.0, inf, -0.0, -1, -nan, 0.0]\n"
                   "const %u: u64[7] = [1, 18446744073709551615, 1, 0, 1, 0, 1]\n"
                   "sort [] over [j:7] { k = min %x[j]; %up: i32[7] at [j] = k }\n"
                   "sort [] over [j:7] { k = max %x[j]; %down: i32[7] at [j] = k }\n"
                   "sort [] over [j:7] { k = max %u[j]; l = min %x[j]; %both: i32[7] at [j] = k }\n"
                   "output \"up\" %up; output \"down\" %down; output \"both\" %both");
    assert_elements(&y[0], 4, 1, 3, 6, 2, 0, 5);
    assert_elements(&y[1], 0, 5, 2, 1, 3, 6, 4);
    assert_elements(&y[2], 1, 4, 6, 2, 0, 3, 5);
}

static void a_scatter_runs_its_inner_points_in_order(void **state)
{
    const struct tensor *y = run(
        state,
        "const %base: f16[3] = [10, 20, 30]; const %n: i64[4] = [2, 0, 2, 9]\n"
        "const %x: f16[4] = [1, 2, 3, 4]; fault 0 \"no such place\"\n"
        "scatter [] over [j:4] {\n"
        "    onto %base; when %n[j] < 3; %last: f16[3] at [checked(index(%n[j]), 3, 0)] = %x[j]\n"
        "}\n"
        "scatter [] over [j:3] { onto %base sum; %sum: f16[3] at [index(%n[j])] = %x[j] }\n"
        "scatter [i:0] { onto %base; %none: f16[3] at [i] = %x[i] }\n"
        "output \"last\" %last; output \"sum\" %sum; output \"none\" %none");
    assert_elements(&y[0], 2, 20, 3);
    assert_elements(&y[1], 12, 20, 34);
    assert_elements(&y[2], 10, 20, 30);
}

static void bad_scatters_fail(void **state)
{
    static const char *const cases[][2] = {
        {"[i:3] { onto %b; %y: f32[2] at [checked(i, 2, 0)] = 1.0 }", "no such place"},
        {"[i:3] { onto %b; %y: f32[2] at [i] = 1.0 }", "out of range"},
        {"[i:3] { onto %b sum; %y: f32[2] at [i // 2] = 1.0 }", "two outer points"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(
            *state, "input %%b: f32[2]; fault 0 \"no such place\"\nscatter %s\noutput \"y\" %%y",
            cases[i][0]);
        assert_contains(interpret_failure(parse_graph(*state, text), NULL, NULL), cases[i][1]);
    }
}

static void only_kept_points_suppress_others(void **state)
{
    const struct tensor *y =
        run(state, "const %x: i32[6] = [0, 1, 2, 9, 3, 5]; const %most: i64[2] = [9, 2]\n"
                   "filter [row:2] over [i:6, j:6] {\n"
                   "    when %x[i] < 9; limit index(%most[row])\n"
                   "    k = max abs(%x[i] - %x[j]) <= 1; %y: bool[2, 6] at [row, i] = k\n"
                   "}\n"
                   "output \"y\" %y");
    assert_elements(y, 1, 0, 1, 0, 0, 1, 1, 0, 1, 0, 0, 0);
}

static void bit_casts_and_packed_ports(void **state)
{
    const struct tensor *y = run(
        state, "input %q: u8[2] as i4[3]; const %x: f32[2] = [1, -0.0]\n"
               "map [i:2] { %bits: u32[2] at [i] = bitcast(u32, %x[i]) }\n"
               "map [i:2] { %half: f16[2] at [i] = bitcast(f16, u16(shift_right(%bits[i], 16))) }\n"
               "output \"bits\" %bits; output \"half\" %half; output \"q\" %q as u4[2, 2]");
    assert_elements(&y[0], 0x3f800000, 0x80000000);
    assert_elements(&y[1], 1.875, 0);
    assert_true(signbit(tensor_element(&y[1], 1)));
}

static void the_verifier_knows_each_kinds_rules(void **state)
{
    static const char *const cases[][2] = {
        {"scan [] over [i:2, j:2] { s = sum %x[i]; %y: f32[2, 2] at [i, j] = s }", "more than one"},
        {"scan [] over [i:2] { s = sum %x[i]; %y: f32[] at [] = s }", "does not run along"},
        {"scan [] over [i:2] { s = sum %x[i]; t = sum s; %y: f32[2] at [i] = t }", "a1 uses"},
        {"sort [] over [i:2] { k = sum %x[i]; %y: i32[2] at [i] = k }", "ascend or descend"},
        {"sort [] over [i:2] { k = min %x[i]; %y: i32[2] at [i] = k + 1 }", "store its order"},
        {"scatter [i:2] { %y: f32[2] at [i] = 1.0 }", "lacks its"},
        {"scatter [i:2] { onto %x; %y: f32[3] at [i] = 1.0 }", "does not fit"},
        {"filter [] over [i:2, j:3] { limit 1; k = max true; %y: bool[2] at [i] = k }",
         "one extent"},
        {"filter [] over [i:2, j:2] { limit j; k = max true; %y: bool[2] at [i] = k }", "must not"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct graph *g = graph_create(*state);
        struct error err;
        assert_true(
            graph_from_text(g, arena_printf(*state, "input %%x: f32[2]\n%s", cases[i][0]), &err));
        assert_false(graph_verify(g, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_scan_includes_its_own_point),
        arena_test(a_sort_is_stable_and_puts_nan_on_top),
        arena_test(a_scatter_runs_its_inner_points_in_order),
        arena_test(bad_scatters_fail),
        arena_test(only_kept_points_suppress_others),
        arena_test(bit_casts_and_packed_ports),
        arena_test(the_verifier_knows_each_kinds_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
