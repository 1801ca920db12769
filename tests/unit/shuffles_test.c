/* Kernels with subgroup reductions, against the interpreter. On a device without shuffles this
 * tests their other branch; tests/test_intel_runtime.py also runs it with subgroups of several
 * sizes. */
#include "tests/unit/device_support.h"

#include <math.h>
#include <string.h>

static const double tolerance = 2e-5;

static int count_shuffling(struct arena *arena, const char *text, const char *target,
                           const struct schedule *s)
{
    const struct plan *plan = plan_for_target(parse_graph(arena, text), find_target(target), s);
    int count = 0;
    for (int i = 0; i < plan->run.count; i++)
        count += strstr(plan->run.items[i].launch->body, "_of_lanes(") != NULL;
    return count;
}

static void check(struct arena *arena, const char *text, const struct schedule *s)
{
    assert_true(count_shuffling(arena, text, "gpu-intel", s) > 0);
    assert_int_equal(count_shuffling(arena, text, "gpu", s), 0);
    struct graph *g = parse_graph(arena, text);
    clonx_session *session = open_on_device(g, "gpu-intel", s);
    assert_device_agrees(session, g, NULL, tolerance);
    clonx_session_close(session);
}

/* Two results in one pass, and then one more. */
#define ROWS                                                                                       \
    "input %x: f32[21, 1003]\n"                                                                    \
    "reduce [r:21] over [i:1003] { low = min %x[r, i]; top = max %x[r, i]\n"                       \
    "  total = sum exp(%x[r, i] - top); %y: f32[21, 1003] at [r, i] = %x[r, i] * total + low }\n"  \
    "output \"y\" %y\n"

static void a_row_may_take_part_of_a_subgroup_or_several(void **state)
{
    static const int slices[] = {4, 24, 256};
    for (int i = 0; i < COUNT_OF(slices); i++)
        check(*state, ROWS, &(struct schedule){"row", 1, .slices = slices[i]});
}

/* Khronos's sub_group_reduce_max() would drop it. */
static void a_nan_in_any_lane_is_the_maximum(void **state)
{
    struct graph *g = parse_graph(*state, "input %x: f32[65, 64]\n"
                                          "reduce [r:65] over [i:64] { top = max %x[r, i]\n"
                                          "  %y: f32[65] at [r] = top }; output \"y\" %y\n");
    const struct tensor *inputs = seeded_inputs(g, NULL);
    for (int i = 0; i < 64; i++)
        ((float *)inputs->data)[i * 64 + i] = NAN;
    clonx_session *session =
        open_on_device(g, "gpu-intel", &(struct schedule){"row", 1, .slices = 64});
    assert_tensor_close(device_outputs(session, g, NULL, inputs),
                        interpret_outputs(g, NULL, inputs), 0);
    clonx_session_close(session);
}

static void many_slices_of_a_matrix_vector_product_need_no_fold(void **state)
{
    check(*state,
          "input %x: f32[2, 2052]; const %w: f32[7, 2052] = random\n"
          "contract [i:2, n:7] over [k:2052] { s = dot %x[i, k], %w[n, k]\n"
          "  %y: f32[2, 7] at [i, n] = s }; output \"y\" %y\n",
          &(struct schedule){"matvec", .item_m = 2, .item_n = 2, .tile_n = 2, .slices = 64});
}

/* The group's 72 work-items fill no whole number of large subgroups. */
static void a_stream_merges_its_normalisation_and_its_outputs(void **state)
{
    check(*state,
          "input %x: f32[1, 608]; const %w: i8[37, 608] = random(-128, 128)\n"
          "reduce [i:1] over [k:608] { mean = sum %x[i, k]; t = %x[i, k] - mean / 608.0\n"
          "  top = max t; %y: f32[1, 608] at [i, k] = t / top }\n"
          "contract [i:1, n:37] over [k:608] { s = dot %y[i, k], f32(%w[n, k]) * 0.01\n"
          "  %z: f32[1, 37] at [i, n] = s }; output \"z\" %z\n",
          &(struct schedule){"matvec", .item_m = 1, .item_n = 2, .tile_n = 3, .slices = 24,
                             .stages = 2});
}

static void teams_deal_out_the_scores_of_few_queries(void **state)
{
    check(*state,
          "input %q: f32[2, 3, 40]; input %k: f16[2, 333, 40]; input %v: f16[2, 333, 24]\n"
          "contract [b:2, m:3, n:333] over [d:40] { a = dot %q[b, m, d], f32(%k[b, n, d])\n"
          "  %s: f32[2, 3, 333] at [b, m, n] = a + f32(i32(m * n)) / 300.0 }\n"
          "reduce [b:2, m:3] over [n:333] { top = max %s[b, m, n]; w = exp(%s[b, m, n] - top)\n"
          "  total = sum w; %p: f32[2, 3, 333] at [b, m, n] = w / total }\n"
          "contract [b:2, m:3, f:24] over [n:333] { a = dot %p[b, m, n], f32(%v[b, n, f])\n"
          "  %y: f32[2, 3, 24] at [b, m, f] = a + 1.0 }; output \"y\" %y\n",
          &(struct schedule){"few_queries", .item_m = 4, .item_n = 4, .tile_n = 64});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_row_may_take_part_of_a_subgroup_or_several),
        arena_test(a_nan_in_any_lane_is_the_maximum),
        arena_test(many_slices_of_a_matrix_vector_product_need_no_fold),
        arena_test(a_stream_merges_its_normalisation_and_its_outputs),
        arena_test(teams_deal_out_the_scores_of_few_queries),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
