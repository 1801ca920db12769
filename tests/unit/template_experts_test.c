/* Products whose matrix data chooses among a stack of weights, and whose last rows may be unused.
 */
#include "tests/unit/device_support.h"

/* Each column of 64 nibbles has two scales, and halves hold their products exactly. The seeded
 * choices and fills fall on both sides of their ranges. */
static const char quantised_experts[] =
    "symbol R 1:40:200\n"
    "input %x: f16[5, R, 64]; input %choices: i32[5]; input %fills: u8[5]\n"
    "const %w: u8[3, 48, 32] = random(0, 256); const %scales: u8[3, 48, 2] = random(1, 8)\n"
    "contract [t:5, r:R, n:48] over [k:64] fp16 {\n"
    "  e = min(max(index(%choices[t]), 0), 2)\n"
    "  code = u4(shift_right(%w[e, n, k // 2], u8(k % 2 * 4)))\n"
    "  a = dot f32(%x[t, r, k]), (f32(code) - 8.0) * (f32(%scales[e, n, k // 32]) * 0.125)\n"
    "  %y: f32[5, R, 48] at [t, r, n] = select(r < 25 * index(%fills[t]) - 49, a, 0.0)\n"
    "}\n"
    "output \"y\" %y\n";

static void check(struct arena *arena, const char *target, const char *for_many_rows)
{
    struct graph *g = parse_graph(arena, quantised_experts);
    clonx_session *session = open_on_device(g, target, NULL);
    assert_device_agrees(session, g, (int64_t[]){1}, 2e-5);
    assert_int_equal(count_launches(session, "matvec"), 1);
    assert_device_agrees(session, g, (int64_t[]){130}, 2e-5);
    assert_int_equal(count_launches(session, for_many_rows), 1);
    clonx_session_close(session);
}

static void experts_are_packed_for_a_cpu(void **state)
{
    check(*state, "cpu", "blocked");
}

static void experts_reach_a_matrix_unit(void **state)
{
    check(*state, "nvidia-sm90", "matrix");
}

static void only_used_rows_need_sums(void **state)
{
    struct graph *g = parse_graph(*state, quantised_experts);
    struct contraction c;
    assert_true(view_as_matrices(g, g->nodes.items[0], find_target("gpu"), &c));
    assert_true(expr_is(count_matrices(&c, &c.b), 3));
    assert_non_null(c.row_guard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(experts_are_packed_for_a_cpu),
        arena_test(experts_reach_a_matrix_unit),
        arena_test(only_used_rows_need_sums),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
