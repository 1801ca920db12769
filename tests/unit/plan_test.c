/* What a plan does at load, and how much memory it keeps. */
#include "codegen/plan/plan.h"
#include "tests/unit/device_support.h"

static int64_t bytes_in(const struct plan *plan, enum buffer_kind kind)
{
    int64_t bytes = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        bytes += plan->buffers.items[i].kind == kind ? plan->buffers.items[i].bytes->min : 0;
    return bytes;
}

static const struct plan *plan_of(struct graph *g)
{
    return plan_for_target(g, find_target("cpu"), NULL);
}

static void a_weight_is_packed_once(void **state)
{
    struct graph *g = parse_graph(
        *state,
        "input %x: f32[6, 64]; const %w: f32[64, 64] = random; const %v: f32[64, 64] = random\n"
        "contract [m:6, n:64] over [k:64] { s = dot %x[m, k], %w[k, n]; %a: f32[6, 64] at [m, n] = "
        "s }\n"
        "contract [m:6, n:64] over [k:64] { s = dot %a[m, k], %w[k, n]; %b: f32[6, 64] at [m, n] = "
        "s }\n"
        "contract [m:6, n:64] over [k:64] { s = dot %b[m, k], %w[n, k]; %c: f32[6, 64] at [m, n] = "
        "s }\n"
        "contract [m:6, n:64] over [k:64] { s = dot %c[m, k], %v[k, n]; %d: f32[6, 64] at [m, n] = "
        "s }\n"
        "output \"d\" %d");
    assert_int_equal(plan_of(g)->prepare.count, 3);
    clonx_session *session = open_on_device(g, "cpu", NULL);
    assert_device_agrees(session, g, NULL, 1e-3);
    clonx_session_close(session);
}

static void padding_is_kept(void **state)
{
    const struct plan *plan =
        plan_of(parse_graph(*state, "input %x: f32[6, 4096]; const %w: f32[4096, 2] = random\n"
                                    "contract [m:6, n:2] over [k:4096] { s = dot %x[m, k], %w[k, "
                                    "n]; %y: f32[6, 2] at [m, n] = s }\n"
                                    "output \"y\" %y"));
    assert_int_equal(plan->prepare.count, 1);
    assert_int_equal(plan->run.count, 1);
}

static int64_t kept_bytes(struct arena *arena, const char *weight, const char *element)
{
    const char *text = arena_printf(
        arena,
        "input %%x: f32[128, 128]; const %%w: %s = random\n"
        "map [i:128, j:128] { %%wide: f32[128, 128] at [i, j] = f32(%s) }\n"
        "map [i:128, j:128] { %%y: f32[128, 128] at [i, j] = %%wide[j, i] * %%x[i, j] }\n"
        "output \"y\" %%y",
        weight, element);
    return bytes_in(plan_of(parse_graph(arena, text)), PACKED_BUFFER);
}

static void large_expansions_are_not_kept(void **state)
{
    assert_int_equal(kept_bytes(*state, "f16[128, 128]", "%w[i, j]"), 128 * 128 * 4);
    assert_int_equal(kept_bytes(*state, "i8[128, 128]", "%w[i, j]"), 0);
    assert_int_equal(kept_bytes(*state, "u8[128, 64]", "%w[i, j // 2]"), 0);
    assert_int_equal(kept_bytes(*state, "f32[128]", "%w[j]"), 0);
}

static void a_chain_needs_two_arenas(void **state)
{
    const struct plan *plan =
        plan_of(parse_graph(*state, "input %x: f32[100]\n"
                                    "map [i:100] { %a: f32[100] at [i] = -%x[i] }\n"
                                    "map [i:10] { %b: f32[10] at [i] = -%a[i] }\n"
                                    "map [i:200] { %c: f32[200] at [i] = -%b[i % 10] }\n"
                                    "map [i:5] { %d: f32[5] at [i] = -%c[i] }\n"
                                    "map [i:5] { %y: f32[5] at [i] = -%d[i] }\n"
                                    "output \"y\" %y"));
    assert_int_equal(bytes_in(plan, ARENA_BUFFER), (200 + 10) * 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_weight_is_packed_once),
        arena_test(padding_is_kept),
        arena_test(large_expansions_are_not_kept),
        arena_test(a_chain_needs_two_arenas),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
