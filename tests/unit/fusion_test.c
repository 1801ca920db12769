/* The passes that join nodes, and the cases that they must leave alone. */
#include "tests/unit/pass_support.h"

static void views_go_into_all_their_readers(void **state)
{
    assert_pass(state, inline_views, "symbol N 0:3:5; input %x: f32[N, 4]",
                "map [i:N, j:4] { %t: f32[4, N] at [j, i] = %x[i, j] }\n"
                "map [j:6, i:N] { %p: f32[6, N] at [j, i] = select(j < 4, %t[j, i], 0.0) }\n"
                "map [j:6, i:N] { %a: f32[6, N] at [j, i] = exp(%p[j, i]) }\n"
                "reduce [j:4] over [i:N] { s = sum %t[j, i]; %b: f32[4] at [j] = s }\n"
                "output \"a\" %a; output \"b\" %b",
                "map [j:6, i:N] { %a: f32[6, N] at [j, i] = exp(select(j < 4, %x[i, j], 0.0)) }\n"
                "reduce [j:4] over [i:N] { s = sum %x[i, j]; %b: f32[4] at [j] = s }\n"
                "output \"a\" %a; output \"b\" %b");
}

static void a_normalisation_stores_the_map_that_it_reads_first(void **state)
{
    assert_pass(
        state, inline_maps, "symbol N 0:3:5; input %x: f32[N, 4]",
        "map [i:N, j:4] { %e: f32[N, 4] at [i, j] = -%x[i, j] }\n"
        "reduce [i:N] over [j:4] { s = sum %e[i, j]; %y: f32[N, 4] at [i, j] = %e[i, 0] - s }\n"
        "output \"y\" %y; output \"e\" %e",
        "reduce [i:N] over [j:4] { s = sum -%x[i, j]\n"
        "  %y: f32[N, 4] at [i, j] = -%x[i, 0] - s; %e: f32[N, 4] at [i, j] = -%x[i, j] }\n"
        "output \"y\" %y; output \"e\" %e");
}

static void a_second_result_that_only_a_map_reads_is_detached(void **state)
{
#define READER                                                                                     \
    "map [i:3, j:6] { %y: f32[3, 6] at [i, j] = %b[i, j] + %a[i, 5 - j] }; output \"y\" %y"
    assert_pass(state, detach_results, "input %x: f32[3, 4]; input %w: f32[4, 6]",
                "contract [i:3, j:6] over [k:4] { s = dot %x[i, k], %w[k, j]\n"
                "  %a: f32[3, 6] at [i, j] = s; %b: f32[3, 6] at [i, j] = -s }\n" READER,
                "contract [i:3, j:6] over [k:4] { s = dot %x[i, k], %w[k, j]\n"
                "  %a: f32[3, 6] at [i, j] = s }\n"
                "map [i:3, j:6] { %b: f32[3, 6] at [i, j] = -%a[i, j] }\n" READER);
}

static void constant_indices_that_count_evenly_need_no_load(void **state)
{
    assert_pass(
        state, fold_constants,
        "input %x: f32[9]; const %even: i64[4] = [1, 3, 5, 7]; const %odd: i64[4] = [1, 3, 5, 8]",
        "map [i:4] { %y: f32[4] at [i] = %x[index(%even[i])] * %x[index(%odd[i])] }\n"
        "output \"y\" %y",
        "map [i:4] { %y: f32[4] at [i] = %x[2*i + 1] * %x[index(%odd[i])] }\n"
        "output \"y\" %y");
}

static void arithmetic_and_lookups_are_no_views(void **state)
{
    assert_no_change(state, inline_views,
                     "input %x: f32[8]; input %n: u8[3]\n"
                     "map [i:8] { %e: f32[8] at [i] = -%x[i] }\n"
                     "map [i:3] { %g: f32[3] at [i] = %e[index(%n[i])] }\n"
                     "map [i:3] { %y: f32[3] at [i] = %g[i] + %e[i] }\n"
                     "output \"y\" %y");
}

static void a_bad_index_fails_even_where_its_value_does_not_matter(void **state)
{
    static const char *const tables[] = {
        "map [r:4, j:2] { %t: f32[4, 2] at [r, j] = %x[j] }",
        "map [r:4, j:2] { %t: f32[4, 2] at [r, j] = exp(%x[j]) }",
        "map [r:4, j:2] { %t: f32[4, 2] at [r, j] = f32(N) }",
        "map [r:4, j:2] { %t: f32[4, 2] at [r, j] = select(r < 4, %x[r // 4], 0.0) }",
        "reduce [r:4, j:2] over [k:2] { s = sum %x[k]; %t: f32[4, 2] at [r, j] = s }",
    };
    const struct tensor inputs[] = {{TYPE_F32, 2, (float[]){1, 2}},
                                    {TYPE_I64, 2, (int64_t[]){1, 4}}};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        struct graph *g = parse_graph(
            *state,
            arena_printf(
                *state, "%s\n%s\n%s",
                "symbol N 1:2:3; input %x: f32[2]; input %n: i64[2]; fault 0 \"no such row\"",
                tables[i],
                "map [i:2, j:2] { %y: f32[2, 2] at [i, j] = %t[checked(index(%n[i]), 4, 0), j] }\n"
                "output \"y\" %y"));
        apply_pass(g, whole_pipeline);
        assert_contains(interpret_failure(g, NULL, inputs), "no such row");
    }
}

static void a_map_goes_into_its_only_reader(void **state)
{
    assert_pass(
        state, inline_maps, "symbol N 0:3:5; input %x: f32[N, 4]",
        "map [i:N, j:4] { %e: f32[N, 4] at [i, j] = exp(%x[i, j]) }\n"
        "map [i:N, j:4] { %a: f32[N, 4] at [i, j] = %e[i, j] + 1.0 }\n"
        "map [i:N, j:4] { %b: f32[N, 4] at [i, j] = %e[i, j] * 3.0 }\n"
        "scan [i:N] over [j:4] { s = sum %a[i, j] / %b[i, j]; %y: f32[N, 4] at [i, j] = s }\n"
        "output \"y\" %y",
        "scan [i:N] over [j:4] {\n"
        "    e = exp(%x[i, j]); s = sum (e + 1.0) / (e * 3.0); %y: f32[N, 4] at [i, j] = s\n"
        "}\n"
        "output \"y\" %y");
}

static void a_map_that_is_needed_anyway_is_not_repeated(void **state)
{
    assert_no_change(state, inline_maps,
                     "input %x: f32[4]\n"
                     "map [i:4] { %shared: f32[4] at [i] = exp(%x[i]) }\n"
                     "map [i:4] { %shown: f32[4] at [i] = %shared[i] + 1.0 }\n"
                     "map [i:4] { %base: f32[4] at [i] = %shown[i] * %shared[i] }\n"
                     "scatter [i:2] { onto %base; %y: f32[4] at [i] = %base[i + 2] }\n"
                     "map [i:4] { %key: f32[4] at [i] = abs(%x[i]) }\n"
                     "sort [] over [i:4] { k = min %key[i]; %p: i32[4] at [i] = k }\n"
                     "output \"shown\" %shown; output \"y\" %y; output \"p\" %p");
}

static void costly_work_is_not_broadcast_or_made_a_prologue(void **state)
{
    assert_no_change(state, inline_maps,
                     "input %x: f32[200]; input %a: f32[3, 4]; input %b: f32[4, 5]\n"
                     "map [i:200] { %e: f32[200] at [i] = exp(%x[i]) }\n"
                     "map [i:200, j:200] { %y: f32[200, 200] at [i, j] = %e[i] * %x[j] }\n"
                     "map [i:3, k:4] { %t: f32[3, 4] at [i, k] = tanh(%a[i, k]) }\n"
                     "contract [i:3, j:5] over [k:4] { s = dot %t[i, k], %b[k, j]; %z: f32[3, 5] "
                     "at [i, j] = s }\n"
                     "output \"y\" %y; output \"z\" %z");
}

static const char *const product = "symbol N 0:3:5; input %x: f32[N, 4]\n"
                                   "const %w: f32[4, 6] = random; const %b: f32[6] = random";

static void maps_become_an_epilogue(void **state)
{
    assert_pass(state, fuse_epilogues, product,
                "contract [i:N, j:6] over [k:4] { s = dot %x[i, k], %w[k, j]; %h: f32[N, 6] at [i, "
                "j] = s }\n"
                "map [i:N, j:6] { %a: f32[N, 6] at [i, j] = %h[i, j] + %b[j] }\n"
                "map [j:6, i:N] { %y: f32[6, N] at [j, i] = max(%a[i, j], 0.0) }\n"
                "output \"y\" %y",
                "contract [i:N, j:6] over [k:4] {\n"
                "    s = dot %x[i, k], %w[k, j]; %y: f32[6, N] at [j, i] = max(s + %b[j], 0.0)\n"
                "}\n"
                "output \"y\" %y");
}

static void an_intermediate_that_is_an_output_is_still_stored(void **state)
{
    assert_pass(state, fuse_epilogues, product,
                "contract [i:N, j:6] over [k:4] { s = dot %x[i, k], %w[k, j]; %h: f32[N, 6] at [i, "
                "j] = s }\n"
                "map [i:N, j:6] { %y: f32[N, 6] at [i, j] = -%h[i, j] }\n"
                "output \"h\" %h; output \"y\" %y",
                "contract [i:N, j:6] over [k:4] {\n"
                "    s = dot %x[i, k], %w[k, j]; %h: f32[N, 6] at [i, j] = s; %y: f32[N, 6] at [i, "
                "j] = -s\n"
                "}\n"
                "output \"h\" %h; output \"y\" %y");
}

static void a_map_that_needs_other_points_is_no_epilogue(void **state)
{
    const char *text =
        "contract [i:N, j:6] over [k:4] { s = dot %x[i, k], %w[k, j]; %h: f32[N, 6] at [i, j] = s "
        "}\n"
        "map [i:N, j:6] { %mirrored: f32[N, 6] at [i, j] = %h[i, j] + %h[i, 5 - j] }\n"
        "map [i:N, j:3] { %sliced: f32[N, 3] at [i, j] = -%h[i, j] }\n"
        "map [i:N, j:6, k:2] { %spread: f32[N, 6, 2] at [i, j, k] = %h[i, j] * %b[k] }\n"
        "map [i:N, j:6] { %column: f32[N, 6] at [i, j] = %h[i, j] - %h[i, 0] }\n"
        "output \"a\" %mirrored; output \"b\" %sliced; output \"c\" %spread; output \"d\" %column";
    assert_pass(state, fuse_remaining, product, text, text);
}

static void a_softmax_becomes_one_node(void **state)
{
    assert_pass(
        state, fuse_epilogues, "symbol N 0:3:5; symbol M 0:4:6; input %x: f32[N, M]",
        "reduce [i:N] over [j:M] { m = max %x[i, j]; %m: f32[N] at [i] = m }\n"
        "map [i:N, j:M] { %e: f32[N, M] at [i, j] = exp(%x[i, j] - %m[i]) }\n"
        "reduce [i:N] over [j:M] { s = sum %e[i, j]; %s: f32[N] at [i] = s }\n"
        "map [i:N, j:M] { %y: f32[N, M] at [i, j] = %e[i, j] / %s[i] }\n"
        "output \"y\" %y",
        "reduce [i:N] over [j:M] {\n"
        "    m = max %x[i, j]; e = exp(%x[i, j] - m); s = sum e; %y: f32[N, M] at [i, j] = e / s\n"
        "}\n"
        "output \"y\" %y");
}

static void reductions_over_other_axes_stay_apart(void **state)
{
    assert_no_change(state, fuse_remaining,
                     "input %x: f32[4, 4]\n"
                     "reduce [i:4] over [j:4] { m = max %x[i, j]; %m: f32[4] at [i] = m }\n"
                     "reduce [j:4] over [i:4] { s = sum %x[i, j] - %m[i]; %s: f32[4] at [j] = s }\n"
                     "reduce [j:4] over [i:2] { t = sum %x[i, j] - %s[j]; %t: f32[4] at [j] = t }\n"
                     "output \"t\" %t");
}

/* With no columns there are still rows. */
static void a_row_result_never_moves_under_an_axis_that_may_be_empty(void **state)
{
    checked_pass(state, whole_pipeline,
                 "symbol M 0:4:6; input %x: f32[3, M]\n"
                 "reduce [i:3] over [j:M] { m = max %x[i, j]; %m: f32[3] at [i] = m }\n"
                 "map [i:3, j:M] { %d: f32[3, M] at [i, j] = %x[i, j] - %m[i] }\n"
                 "reduce [i:3] over [j:M] { s = sum %d[i, j]; %s: f32[3] at [i] = s + 1.0 }\n"
                 "output \"d\" %d; output \"s\" %s");
}

static void a_scan_takes_an_epilogue(void **state)
{
    assert_pass(state, fuse_epilogues, "symbol N 0:3:5; input %x: i32[N]",
                "scan [] over [j:N] { s = sum %x[j]; %s: i32[N] at [j] = s }\n"
                "map [j:N] { %y: i32[N] at [j] = %s[j] - %x[j] }\n"
                "output \"y\" %y",
                "scan [] over [j:N] { s = sum %x[j]; %y: i32[N] at [j] = s - %x[j] }\n"
                "output \"y\" %y");
}

static void sorts_scatters_and_filters_take_no_epilogue(void **state)
{
    assert_no_change(
        state, fuse_remaining,
        "input %x: f32[4]\n"
        "sort [] over [j:4] { k = min %x[j]; %p: i32[4] at [j] = k }\n"
        "map [j:4] { %a: i64[4] at [j] = i64(%p[j]) }\n"
        "scatter [j:4] { onto %x sum; %s: f32[4] at [j] = 1.0 }\n"
        "map [j:4] { %b: f32[4] at [j] = -%s[j] }\n"
        "filter [] over [j:4, r:4] { limit 4; k = max %x[r] < %x[j]; %k: bool[4] at [j] = k }\n"
        "map [j:4] { %c: bool[4] at [j] = not(%k[j]) }\n"
        "output \"a\" %a; output \"b\" %b; output \"c\" %c");
}

static void maps_join_as_further_results_only_at_the_end(void **state)
{
    const char *apart = "map [i:4] { %e: f32[4] at [i] = exp(%x[i]) }\n"
                        "map [i:4] { %y: f32[4] at [i] = %e[i] + 1.0 }\n"
                        "output \"e\" %e; output \"y\" %y";
    assert_pass(state, fuse_epilogues, "input %x: f32[4]", apart, apart);
    assert_pass(state, fuse_remaining, "input %x: f32[4]", apart,
                "map [i:4] { e = exp(%x[i]); %e: f32[4] at [i] = e; %y: f32[4] at [i] = e + 1.0 }\n"
                "output \"e\" %e; output \"y\" %y");
}

static bool fold_scales_and_constants(struct graph *g, struct error *err)
{
    return fold_scales(g, err) && fold_constants(g, err);
}

static void a_scale_and_a_shift_go_into_the_weights(void **state)
{
    assert_pass(
        state, fold_scales_and_constants, "input %x: f32[3, 2]",
        "const %w: f32[2, 2] = [1, 2, 3, 4]; const %mean: f32[2] = [1, 2]; const %g: f32[2] = [2, "
        "4]\n"
        "contract [i:3, j:2] over [k:2] {\n"
        "    s = dot %x[i, k], %w[k, j]; %y: f32[3, 2] at [i, j] = abs((s - %mean[j]) * %g[j])\n"
        "}\n"
        "output \"y\" %y",
        "const %w: f32[2, 2] = [2, 6, 8, 16]; const %shift: f32[2] = [-2, -8]\n"
        "contract [i:3, j:2] over [k:2] {\n"
        "    s = dot %x[i, k], %w[j, k]; %y: f32[3, 2] at [i, j] = abs(s + %shift[j])\n"
        "}\n"
        "output \"y\" %y");
}

static void scales_stay_out_of_weights_that_they_do_not_suit(void **state)
{
    static const char *const stores[] = {
        "%y: f32[N, 6] at [i, j] = s * %x[i, 0]",
        "%y: f32[N, 6] at [i, j] = s * %b[i]",
        "%y: f32[N, 6] at [i, j] = %b[j] / s",
        "%y: f32[N, 6] at [i, j] = s * %b[j] + s",
        "%y: f32[N, 6] at [i, j] = s * %b[j]; %raw: f32[N, 6] at [i, j] = s",
    };
    for (int i = 0; i < COUNT_OF(stores); i++) {
        struct graph *g = parse_graph(
            *state, arena_printf(*state, "%s\n%s %s }\noutput \"y\" %%y", product,
                                 "contract [i:N, j:6] over [k:4] { s = dot %x[i, k], %w[k, j];",
                                 stores[i]));
        struct error err;
        assert_true(fold_scales(g, &err));
        assert_int_equal(g->nodes.count, 1);
    }
}

static void shared_weights_are_not_scaled(void **state)
{
    const char *text = "contract [i:N, j:6] over [k:4] {\n"
                       "    s = dot %x[i, k], %w[k, j]; %y: f32[N, 6] at [i, j] = s * %b[j]\n"
                       "}\n"
                       "contract [i:N, k:4] over [j:6] { s = dot %y[i, j], %w[k, j]; %z: f32[N, 4] "
                       "at [i, k] = s }\n"
                       "output \"z\" %z";
    assert_pass(state, fold_scales, product, text, text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(views_go_into_all_their_readers),
        arena_test(a_normalisation_stores_the_map_that_it_reads_first),
        arena_test(a_second_result_that_only_a_map_reads_is_detached),
        arena_test(constant_indices_that_count_evenly_need_no_load),
        arena_test(arithmetic_and_lookups_are_no_views),
        arena_test(a_bad_index_fails_even_where_its_value_does_not_matter),
        arena_test(a_map_goes_into_its_only_reader),
        arena_test(a_map_that_is_needed_anyway_is_not_repeated),
        arena_test(costly_work_is_not_broadcast_or_made_a_prologue),
        arena_test(maps_become_an_epilogue),
        arena_test(an_intermediate_that_is_an_output_is_still_stored),
        arena_test(a_map_that_needs_other_points_is_no_epilogue),
        arena_test(a_softmax_becomes_one_node),
        arena_test(reductions_over_other_axes_stay_apart),
        arena_test(a_row_result_never_moves_under_an_axis_that_may_be_empty),
        arena_test(a_scan_takes_an_epilogue),
        arena_test(sorts_scatters_and_filters_take_no_epilogue),
        arena_test(maps_join_as_further_results_only_at_the_end),
        arena_test(a_scale_and_a_shift_go_into_the_weights),
        arena_test(scales_stay_out_of_weights_that_they_do_not_suit),
        arena_test(shared_weights_are_not_scaled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
