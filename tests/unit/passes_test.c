/* The passes that tidy a graph. Those that fuse are in fusion_test.c. */
#include "tests/unit/pass_support.h"

#include "base/writer.h"
#include "ir/text.h"

static void simplify_applies_a_later_requirement(void **state)
{
    assert_pass(state, simplify, "symbol N 1:1:8; input %x: f32[N, 4]",
                "reduce [j:4] over [i:N] { s = sum %x[i, j]; %y: f32[4] at [j] = s * 2.0 }\n"
                "require N == 1 \"one row\"\n"
                "output \"y\" %y",
                "require N == 1 \"one row\"\n"
                "map [j:4] { %y: f32[4] at [j] = %x[0, j] * 2.0 }\n"
                "output \"y\" %y");
}

static void an_empty_reduction_is_its_identity(void **state)
{
    assert_pass(state, simplify, "input %x: f32[3, 0]",
                "reduce [i:3] over [j:0] { m = max %x[i, j]; %y: f32[3] at [i] = m }\n"
                "output \"y\" %y",
                "map [i:3] { %y: f32[3] at [i] = -inf }\n"
                "output \"y\" %y");
    assert_no_change(state, simplify,
                     "symbol N 0:2:3; input %x: f32[3, N]\n"
                     "reduce [i:3] over [j:N] { m = max %x[i, j]; %y: f32[3] at [i] = m }\n"
                     "output \"y\" %y");
}

static void one_point_needs_no_scan_sort_or_filter(void **state)
{
    assert_pass(state, simplify, "input %x: f32[4]; input %n: i64[4]",
                "scan [i:4] over [j:1] { s = sum %x[i]; %a: f32[4] at [i] = s }\n"
                "sort [i:4] over [j:1] { k = min %x[i]; %b: i32[4] at [i] = k }\n"
                "filter [i:4] over [j:1, r:1] {\n"
                "    when %x[i] > 0.0; limit index(%n[i]); k = max true; %c: bool[4] at [i] = k\n"
                "}\n"
                "output \"a\" %a; output \"b\" %b; output \"c\" %c",
                "map [i:4] { %a: f32[4] at [i] = %x[i] }\n"
                "map [i:4] { %b: i32[4] at [i] = 0 }\n"
                "map [i:4] { %c: bool[4] at [i] = select(0 < index(%n[i]), %x[i] > 0.0, false) }\n"
                "output \"a\" %a; output \"b\" %b; output \"c\" %c");
}

static void dead_stores_accumulators_and_nodes_go(void **state)
{
    assert_pass(state, remove_dead, "input %x: f32[3, 4]",
                "map [i:3, j:4] { %e: f32[3, 4] at [i, j] = exp(%x[i, j]) }\n"
                "reduce [i:3] over [j:4] {\n"
                "    s = sum %e[i, j]; m = max %x[i, j]\n"
                "    %s: f32[3] at [i] = s; %m: f32[3] at [i] = m\n"
                "}\n"
                "map [i:3] { %unused: f32[3] at [i] = -%s[i] }\n"
                "output \"m\" %m",
                "reduce [i:3] over [j:4] { m = max %x[i, j]; %m: f32[3] at [i] = m }\n"
                "output \"m\" %m");
}

static void a_sort_keeps_its_keys_and_a_scatter_its_base(void **state)
{
    assert_no_change(
        state, remove_dead,
        "input %x: f32[4]; input %n: i32[4]\n"
        "sort [] over [j:4] { k = min %n[j] // 8; l = max %x[j]; %p: i32[4] at [j] = k }\n"
        "map [i:5] { %zeros: f32[5] at [i] = 0.0 }\n"
        "scatter [i:4] { onto %zeros; %y: f32[5] at [index(%p[i])] = %x[i] }\n"
        "output \"y\" %y");
}

static void equal_constants_and_nodes_become_one(void **state)
{
    assert_pass(state, remove_duplicates, "input %x: f32[2]; const %a: f32[2] = [1, 2]",
                "const %b: f32[2] = [1, 2]\n"
                "map [i:2] { %p: f32[2] at [i] = %x[i] * %a[i] }\n"
                "map [i:2] { %q: f32[2] at [i] = %x[i] * %b[i] }\n"
                "output \"p\" %p; output \"q\" %q",
                "map [i:2] { %p: f32[2] at [i] = %x[i] * %a[i] }\n"
                "output \"p\" %p; output \"q\" %p");
}

static void nodes_that_differ_in_anything_stay_apart(void **state)
{
    assert_no_change(state, remove_duplicates,
                     "input %x: f32[2, 2]; input %z: f32[2, 2]\n"
                     "const %a: f32[2] = [0, 2]; const %b: f32[2] = [-0.0, 2]\n"
                     "map [i:2, j:2] { %p: f32[2, 2] at [i, j] = %x[i, j] / %a[i] }\n"
                     "map [i:2, j:2] { %q: f32[2, 2] at [i, j] = %x[i, j] / %b[i] }\n"
                     "map [i:2, j:2] { %r: f32[2, 2] at [j, i] = %x[i, j] / %a[i] }\n"
                     "scatter [i:2] { onto %x; %s: f32[2, 2] at [i, 0] = 1.0 }\n"
                     "scatter [i:2] { onto %z; %t: f32[2, 2] at [i, 0] = 1.0 }\n"
                     "scatter [i:2] { onto %z sum; %u: f32[2, 2] at [i, 0] = 1.0 }\n"
                     "scatter [i:2] { onto %z; when i < 1; %v: f32[2, 2] at [i, 0] = 1.0 }\n"
                     "output \"p\" %p; output \"q\" %q; output \"r\" %r\n"
                     "output \"s\" %s; output \"t\" %t; output \"u\" %u; output \"v\" %v");
}

static void constants_fold_through_every_kind(void **state)
{
    assert_pass(state, fold_constants, "input %x: f32[3]",
                "const %c: f32[3] = [3, 1, 2]\n"
                "sort [] over [j:3] { k = min %c[j]; %p: i32[3] at [j] = k }\n"
                "scan [] over [j:3] { s = sum %c[j]; %s: f32[3] at [j] = s }\n"
                "scatter [i:3] { onto %c sum; %t: f32[3] at [index(%p[i])] = %s[i] }\n"
                "reduce [] over [j:3] { m = max %t[j]; %m: f32[] at [] = m }\n"
                "map [i:3] { %y: f32[3] at [i] = %x[i] * %t[i] + %m[] }\n"
                "output \"y\" %y",
                "const %t: f32[3] = [9, 4, 6]\n"
                "map [i:3] { %y: f32[3] at [i] = %x[i] * %t[i] + 9.0 }\n"
                "output \"y\" %y");
}

static void folding_neither_expands_weights_nor_guesses_sizes(void **state)
{
    assert_no_change(
        state, fold_constants,
        "symbol N 0:2:4; input %x: f32[4]\n"
        "const %q: i8[100, 100] = random; const %c: f32[4] = random\n"
        "map [i:100, j:100] { %w: f32[100, 100] at [i, j] = f32(%q[i, j]) * 0.5 }\n"
        "map [i:N] { %head: f32[N] at [i] = %c[i] }\n"
        "map [i:4] { %scaled: f32[4] at [i] = %c[i] * f32(N) }\n"
        "scatter [i:2] { onto %x; %s: f32[4] at [i] = %c[i] }\n"
        "output \"w\" %w; output \"head\" %head; output \"scaled\" %scaled; output \"s\" %s");
}

static void a_constant_index_out_of_range_stops_the_compiler(void **state)
{
    struct graph *g = parse_graph(
        *state, "fault 0 \"no such row\"; const %c: f32[2] = [1, 2]; const %n: i64[2] = [0, 2]\n"
                "map [i:2] { %y: f32[2] at [i] = %c[checked(index(%n[i]), 2, 0)] }\n"
                "output \"y\" %y");
    struct error err;
    assert_false(fold_constants(g, &err));
    assert_contains(err.message, "no such row");
}

static void arithmetic_on_sizes_needs_no_launch(void **state)
{
    struct graph *g =
        checked_pass(state, whole_pipeline,
                     "symbol N 1:3:5; symbol M 1:2:4; input %x: f32[N, M]\n"
                     "map [i:2] { %shape: i64[2] at [i] = i64(select(i < 1, N, M)) }\n"
                     "reduce [] over [i:2] { p = product %shape[i]; %count: i64[] at [] = p }\n"
                     "scatter [] { onto %shape; %changed: i64[2] at [1] = %count[] }\n"
                     "scan [] over [i:2] { s = sum %changed[i]; %sums: i64[2] at [i] = s }\n"
                     "map [i:2] { %roots: f32[2] at [i] = 1.0 / sqrt(f32(%sums[i])) }\n"
                     "map [i:N, j:M] { %y: f32[N, M] at [i, j] = %x[i, j] * %roots[1] }\n"
                     "map [i:N, j:2] { %z: f32[N, 2] at [i, j] = %x[i, 0] * %roots[j] }\n"
                     "output \"y\" %y; output \"z\" %z");
    assert_int_equal(g->nodes.count, 2);
    assert_contains(graph_to_text(g), "* (1.0 / sqrt(f32(");
}

static void sizes_that_data_picks_or_changes_stay_tensors(void **state)
{
    assert_no_change(state, inline_sizes,
                     "symbol N 1:3:5; input %n: u8[]; fault 0 \"no such dimension\"\n"
                     "map [i:8] { %shape: i64[8] at [i] = i64(N) }\n"
                     "map [] { %picked: i64[] at [] = %shape[checked(index(%n[]), 8, 0)] }\n"
                     "map [i:2] { %sum: i64[2] at [i] = %picked[] + i64(N) }\n"
                     "map [] { %y: i64[] at [] = %sum[1] }\n"
                     "output \"y\" %y");
}

static void an_axis_splits_where_an_address_divides_it(void **state)
{
    assert_pass(state, split_axes, "symbol N 0:2:3; input %x: f32[4, N]",
                "map [i:4*N] { %y: f32[4*N] at [i] = %x[i % 4, i // 4] }\n"
                "output \"y\" %y",
                "map [n:N, k:4] { %y: f32[4*N] at [4*n + k] = %x[k, n] }\n"
                "output \"y\" %y");
}

static void uneven_and_ordered_axes_stay_whole(void **state)
{
    assert_no_change(state, split_axes,
                     "input %x: f32[4, 3]\n"
                     "map [i:10] { %y: f32[10] at [i] = %x[i % 4, i // 4] }\n"
                     "scan [] over [i:12] { s = sum %x[i % 4, i // 4]; %s: f32[12] at [i] = s }\n"
                     "output \"y\" %y; output \"s\" %s");
}

static const char *const weighted = "input %x: f32[3, 5]; const %w: f32[4, 3] = random";

static void an_intermediate_is_stored_with_the_weights_axis_last(void **state)
{
    assert_pass(state, choose_layouts, weighted,
                "contract [c:4, p:5] over [k:3] { s = dot %w[c, k], %x[k, p]; %h: f32[4, 5] at [c, "
                "p] = s }\n"
                "map [c:4, p:5] { %y: f32[4, 5] at [c, p] = -%h[c, p] }\n"
                "output \"y\" %y",
                "contract [c:4, p:5] over [k:3] { s = dot %w[c, k], %x[k, p]; %h: f32[5, 4] at [p, "
                "c] = s }\n"
                "map [c:4, p:5] { %y: f32[4, 5] at [c, p] = -%h[p, c] }\n"
                "output \"y\" %y");
}

static void outputs_and_bases_keep_their_layout(void **state)
{
    const char *text = "contract [c:4, p:5] over [k:3] { s = dot %w[c, k], %x[k, p]; %g: f32[4, 5] "
                       "at [c, p] = s }\n"
                       "contract [c:4, p:5] over [k:3] { s = dot %w[c, k], %x[k, p]; %h: f32[4, 5] "
                       "at [c, p] = s }\n"
                       "scatter [c:4] { onto %h; %s: f32[4, 5] at [c, 0] = %w[0, 0] + %x[0, c] }\n"
                       "map [c:4, p:5] { %y: f32[4, 5] at [c, p] = %g[c, p] + %s[c, p] }\n"
                       "output \"g\" %g; output \"y\" %y";
    assert_pass(state, choose_layouts, weighted, text, text);
}

static void inputs_constants_and_repeats_are_copied_out(void **state)
{
    assert_pass(state, own_outputs,
                "symbol N 0:2:3; input %x: f32[N]; const %c: i8[2] = [1, 2]\n"
                "map [i:N] { %y: f32[N] at [i] = -%x[i] }",
                "output \"a\" %x; output \"b\" %c; output \"c\" %y; output \"d\" %y",
                "map [i:N] { %a: f32[N] at [i] = %x[i] }\n"
                "map [i:2] { %b: i8[2] at [i] = %c[i] }\n"
                "map [i:N] { %d: f32[N] at [i] = %y[i] }\n"
                "output \"a\" %a; output \"b\" %b; output \"c\" %y; output \"d\" %d");
}

static void a_scatter_overwrites_only_what_is_its_own(void **state)
{
    assert_pass(state, own_outputs,
                "input %x: f32[3]\n"
                "map [i:3] { %a: f32[3] at [i] = -%x[i] }\n"
                "scatter [] { onto %a; %b: f32[3] at [0] = 1.0 }",
                "scatter [i:3] { onto %b; %c: f32[3] at [i] = %b[2 - i] }\n"
                "scatter [] { onto %c; %d: f32[3] at [1] = 2.0 }\n"
                "output \"c\" %c; output \"d\" %d",
                "map [i:3] { %b2: f32[3] at [i] = %b[i] }\n"
                "scatter [i:3] { onto %b2; %c: f32[3] at [i] = %b[2 - i] }\n"
                "map [i:3] { %c2: f32[3] at [i] = %c[i] }\n"
                "scatter [] { onto %c2; %d: f32[3] at [1] = 2.0 }\n"
                "output \"c\" %c; output \"d\" %d");
}

enum {
    MANY = 300
};

static struct writer many_inputs(struct arena *arena)
{
    struct writer text = {.arena = arena};
    writer_append(&text, "symbol N 0:2:3\n");
    for (int i = 0; i < MANY; i++)
        writer_printf(&text, "input %%x%d: f32[2, N]\n", i);
    return text;
}

/* Returns how many elements the nodes store at the typical sizes. */
static int64_t assert_splits(void **state, struct writer *text)
{
    struct graph *g = checked_pass(state, whole_pipeline, writer_text(text));
    int64_t stored = 0;
    for (int i = 0; i < g->nodes.count; i++) {
        assert_in_range(node_sources(g, g->nodes.items[i]).count, 1, 48);
        stored +=
            expr_evaluate(g, node_extent(g, g->nodes.items[i], UINT64_MAX), graph_typical_sizes(g))
                .i;
    }
    assert_in_range(g->nodes.count, MANY / 48, MANY / 10);
    return stored;
}

static void a_long_sum_is_split(void **state)
{
    struct writer text = many_inputs(*state);
    writer_append(&text, "map [i:2, j:N] { %y: f32[2, N] at [i, j] = %x0[i, j]");
    for (int i = 1; i < MANY; i++)
        writer_printf(&text, " + %%x%d[i, j]", i);
    writer_append(&text, " }\noutput \"y\" %y");
    assert_splits(state, &text);
}

static void write_pieces(struct writer *text, int first, int count)
{
    if (count == 1) {
        writer_printf(text, "%%x%d[i, j - %d*N]", first, first);
        return;
    }
    writer_printf(text, "select(j < %d*N, ", first + count / 2);
    write_pieces(text, first, count / 2);
    writer_append(text, ", ");
    write_pieces(text, first + count / 2, count - count / 2);
    writer_append(text, ")");
}

static void a_long_concatenation_is_split_into_short_ones(void **state)
{
    struct writer text = many_inputs(*state);
    writer_printf(&text, "map [i:2, j:%d*N] { %%y: f32[2, %d*N] at [i, j] = ", MANY, MANY);
    write_pieces(&text, 0, MANY);
    writer_append(&text, " }\noutput \"y\" %y");
    assert_in_range(assert_splits(state, &text), 4 * MANY, 4 * 4 * MANY);
}

static void a_split_keeps_guards_that_bound_no_axis(void **state)
{
    struct writer text = many_inputs(*state);
    writer_append(&text, "map [i:2, j:N] {\nt = 0.0\n");
    for (int i = 0; i < MANY; i++)
        writer_printf(&text, "t = t + %%x%d[i, i + j]\n", i);
    writer_append(&text, "%y: f32[2, N] at [i, j] = select(i + j < N, t, 1.0) }\noutput \"y\" %y");
    assert_splits(state, &text);
}

#define SCATTER_BY(places, axes)                                                                   \
    "fault 0 \"out of range\"; input %x: f32[5, 2]; input %u: f32[3, 2]\n" places "\n"             \
    "scatter " axes " { onto %x\n"                                                                 \
    "  %y: f32[5, 2] at [checked(index(%n[i]), 5, 0), c] = %u[i, c] }\n"                           \
    "output \"y\" %y"

static void only_a_scatter_to_distinct_constants_is_spread(void **state)
{
    assert_pass(state, spread_scatters, "",
                SCATTER_BY("const %n: i64[3] = [4, 0, 2]", "[c:2] over [i:3]"),
                SCATTER_BY("const %n: i64[3] = [4, 0, 2]", "[c:2, i:3]"));
    assert_no_change(state, spread_scatters,
                     SCATTER_BY("const %n: i64[3] = [4, 0, 4]", "[c:2] over [i:3]"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(simplify_applies_a_later_requirement),
        arena_test(an_empty_reduction_is_its_identity),
        arena_test(one_point_needs_no_scan_sort_or_filter),
        arena_test(dead_stores_accumulators_and_nodes_go),
        arena_test(a_sort_keeps_its_keys_and_a_scatter_its_base),
        arena_test(equal_constants_and_nodes_become_one),
        arena_test(nodes_that_differ_in_anything_stay_apart),
        arena_test(constants_fold_through_every_kind),
        arena_test(folding_neither_expands_weights_nor_guesses_sizes),
        arena_test(a_constant_index_out_of_range_stops_the_compiler),
        arena_test(arithmetic_on_sizes_needs_no_launch),
        arena_test(sizes_that_data_picks_or_changes_stay_tensors),
        arena_test(an_axis_splits_where_an_address_divides_it),
        arena_test(uneven_and_ordered_axes_stay_whole),
        arena_test(an_intermediate_is_stored_with_the_weights_axis_last),
        arena_test(outputs_and_bases_keep_their_layout),
        arena_test(inputs_constants_and_repeats_are_copied_out),
        arena_test(a_scatter_overwrites_only_what_is_its_own),
        arena_test(only_a_scatter_to_distinct_constants_is_spread),
        arena_test(a_long_sum_is_split),
        arena_test(a_long_concatenation_is_split_into_short_ones),
        arena_test(a_split_keeps_guards_that_bound_no_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
