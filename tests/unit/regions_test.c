/* The passes and the verifier on graphs with control nodes. */
#include "tests/unit/pass_support.h"

#include "ir/text.h"
#include "ir/verify.h"

static const char *const head = "symbol N 0:2:5; input %x: f32[4]";

static void simplify_assumes_a_condition_only_in_its_branch(void **state)
{
    assert_pass(state, simplify, head,
                "if N < 2\n"
                "map [i:4] { %a: f32[4] at [i] = %x[i] * f32(N % 2) }\n"
                "require N == 0 \"no rows\"\n"
                "else { %r: f32[4] = %a }\n"
                "map [i:4] { %b: f32[4] at [i] = %x[i] * f32(N) }\n"
                "end_if { %r = %b }\n"
                "output \"r\" %r",
                "if N < 2 { require N == 0 \"no rows\" }\n"
                "map [i:4] { %a: f32[4] at [i] = %x[i] * 0.0 }\n"
                "else { %r: f32[4] = %a }\n"
                "map [i:4] { %b: f32[4] at [i] = %x[i] * f32(N) }\n"
                "end_if { %r = %b }\n"
                "output \"r\" %r");
}

static void a_region_that_never_runs_is_emptied(void **state)
{
    assert_pass(state, simplify, "symbol N 1:1:5; input %x: f32[N]",
                "if N > 3\n"
                "if N > 4; else; end_if\n"
                "map [i:N - 3] { %a: f32[N - 3] at [i] = %x[i + 3] }\n"
                "else { size n 0:1:5 = N - 3; %r: f32[n] = %a }\n"
                "end_if { size n = N; %r = %x }\n"
                "require N == 1 \"one row\"\n"
                "output \"r\" %r",
                "require N == 1 \"one row\"\n"
                "if false\n"
                "map [i:0] { %a: f32[0] at [i] = 0.0 }\n"
                "else { size n 0:1:5 = 0; %r: f32[n] = %a }\n"
                "end_if { size n = 1; %r = %x }\n"
                "output \"r\" %r");
}

static void equal_reads_and_what_they_size_become_one(void **state)
{
    assert_pass(state, remove_duplicates,
                "input %n: u8[]\n"
                "map [] { %a: i64[1] at [0] = i64(%n[]) }\n"
                "read %a { size first 0:1:9 }\n"
                "map [i:first] { %p: i8[first] at [i] = i8(i) }",
                "map [] { %b: i64[1] at [0] = i64(%n[]) }\n"
                "read %b { size second 0:1:9 }\n"
                "map [i:second] { %q: i8[second] at [i] = i8(i) }\n"
                "read %b { size narrower 0:1:8 }\n"
                "map [i:narrower] { %r: i8[narrower] at [i] = i8(i) }\n"
                "output \"p\" %p; output \"q\" %q; output \"r\" %r",
                "read %a { size narrower 0:1:8 }\n"
                "map [i:narrower] { %r: i8[narrower] at [i] = i8(i) }\n"
                "output \"p\" %p; output \"q\" %p; output \"r\" %r");
}

static void views_enter_a_loop_but_other_maps_do_not(void **state)
{
    const char *loop = "map [i:4] { %e: f32[4] at [i] = exp(%x[i]) }\n"
                       "loop { size k 0:1:5 = 0; %c: f32[4] = %x; while k < N }";
    const char *end = "repeat { size k = k + 1; %c = %next }\n"
                      "end_loop { %last: f32[4] = %c }\n"
                      "map [i:4] { %y: f32[4] at [i] = -%last[i] }\n"
                      "output \"y\" %y";
    assert_pass(
        state, whole_pipeline, head,
        arena_printf(*state, "map [i:4] { %%v: f32[4] at [i] = %%x[3 - i] }\n%s\n%s\n%s", loop,
                     "map [i:4] { %sum: f32[4] at [i] = %c[i] + %v[i] }\n"
                     "map [i:4] { %next: f32[4] at [i] = %sum[i] * %e[i] }",
                     end),
        arena_printf(*state, "%s\n%s\n%s", loop,
                     "map [i:4] { %next: f32[4] at [i] = (%c[i] + %x[3 - i]) * %e[i] }", end));
}

static void nothing_moves_ahead_of_the_read_that_it_needs(void **state)
{
    assert_no_change(state, fuse_remaining,
                     "input %x: f32[3, 4]\n"
                     "reduce [i:3] over [j:4] { s = sum %x[i, j]; %s: f32[3] at [i] = s }\n"
                     "reduce [] over [i:3] { n = sum i64(%x[i, 0] > 0.0); %n: i64[1] at [0] = n }\n"
                     "read %n { size count 0:1:3 }\n"
                     "map [i:3] { %y: f32[3] at [i] = %s[i] * f32(count) }\n"
                     "output \"y\" %y");
}

static void a_duplicate_is_taken_only_from_a_region_that_is_open(void **state)
{
    const char *rest = "map [i:4] { %e1: f32[4] at [i] = exp(%x[i]) }\n"
                       "else { %r: f32[4] = %n; %s: f32[4] = %e1 }\n"
                       "map [i:4] { %e2: f32[4] at [i] = exp(%x[i]) }\n"
                       "end_if { %r = %x; %s = %e2 }\n"
                       "map [i:4] { %e3: f32[4] at [i] = exp(%x[i]) }\n"
                       "output \"r\" %r; output \"s\" %s; output \"e\" %e3; output \"o\" %outer";
    struct graph *g = checked_pass(state, remove_duplicates,
                                   arena_printf(*state, "%s\n%s\n%s", head,
                                                "map [i:4] { %outer: f32[4] at [i] = -%x[i] }\n"
                                                "if N < 2\n"
                                                "map [i:4] { %n: f32[4] at [i] = -%x[i] }",
                                                rest));
    assert_int_equal(g->nodes.count, 7);
    assert_ptr_equal(g->nodes.items[3]->moves.items[0].from, g->outputs.items[3].value);
}

static void what_a_loop_carries_for_nothing_goes(void **state)
{
    assert_pass(state, remove_dead, head,
                "loop {\n"
                "    size k 0:1:5 = 0; size idle 0:1:9 = 4\n"
                "    %a: f32[4] = %x; %b: f32[4] = %x; %c: f32[idle] = %x; while k < N\n"
                "}\n"
                "map [i:4] { %next: f32[4] at [i] = -%a[i] }\n"
                "map [i:idle] { %waste: f32[idle] at [i] = %c[i] + 1.0 }\n"
                "repeat {\n"
                "    size k = k + 1; size idle = idle\n"
                "    %a = %b; %b = %next; %c = %waste; stack %all: f32[N, 4] = %next\n"
                "}\n"
                "end_loop { %last: f32[4] = %a; %unused: f32[4] = %b }\n"
                "if N < 2\n"
                "else { %r: f32[4] = %x }\n"
                "end_if { %r = %last }\n"
                "output \"y\" %last",
                "loop { size k 0:1:5 = 0; %a: f32[4] = %x; %b: f32[4] = %x; while k < N }\n"
                "map [i:4] { %next: f32[4] at [i] = -%a[i] }\n"
                "repeat { size k = k + 1; %a = %b; %b = %next }\n"
                "end_loop { %last: f32[4] = %a }\n"
                "output \"y\" %last");
}

static void a_read_lives_for_a_size_or_a_requirement(void **state)
{
    assert_pass(state, remove_dead,
                "input %n: u8[]\n"
                "map [] { %a: i64[1] at [0] = i64(%n[]) }\n"
                "read %a { size used 0:1:9 }\n"
                "read %a { size checked 0:1:9; require checked < 8 \"too many\" }",
                "read %a { size idle 0:1:9 }\n"
                "map [i:used] { %y: i8[used] at [i] = 1 }\n"
                "output \"y\" %y",
                "map [i:used] { %y: i8[used] at [i] = 1 }\n"
                "output \"y\" %y");
}

static void a_fault_in_a_branch_waits_for_the_run(void **state)
{
    assert_no_change(state, fold_constants,
                     "symbol N 0:2:5; fault 0 \"no such row\"; const %c: f32[2] = [1, 2]\n"
                     "if N > 5\n"
                     "map [i:2] { %a: f32[2] at [i] = %c[checked(i + 1, 2, 0)] }\n"
                     "else { %r: f32[2] = %a }\n"
                     "end_if { %r = %c }\n"
                     "output \"r\" %r");
}

static void a_region_ends_with_results_of_its_own(void **state)
{
    assert_pass(state, own_outputs,
                "symbol N 0:2:5; input %x: f32[4]\n"
                "map [i:4] { %outer: f32[4] at [i] = -%x[i] }\n"
                "loop { size k 0:1:5 = 0; %a: f32[4] = %x; %b: f32[4] = %x; %c: f32[4] = %x; while "
                "k < N }\n"
                "map [i:4] { %sum: f32[4] at [i] = %a[i] + %b[i] + %c[i] }",
                "repeat { size k = k + 1; %a = %sum; %b = %sum; %c = %outer }\n"
                "end_loop { %last: f32[4] = %a }\n"
                "output \"y\" %last",
                "map [i:4] { %b2: f32[4] at [i] = %sum[i] }\n"
                "map [i:4] { %c2: f32[4] at [i] = %outer[i] }\n"
                "repeat { size k = k + 1; %a = %sum; %b = %b2; %c = %c2 }\n"
                "end_loop { %last: f32[4] = %a }\n"
                "map [i:4] { %y: f32[4] at [i] = %last[i] }\n"
                "output \"y\" %y");
}

static void what_is_handed_over_keeps_its_layout(void **state)
{
    assert_no_change(state, choose_layouts,
                     "symbol N 0:2:5; input %x: f32[3, 5]; const %w: f32[3, 3] = random\n"
                     "loop { size n 0:1:5 = 0; %h: f32[3, 5] = %x; while n < N }\n"
                     "contract [c:3, p:5] over [k:3] { s = dot %w[c, k], %h[k, p]; %a: f32[3, 5] "
                     "at [c, p] = s }\n"
                     "contract [c:3, p:5] over [k:3] { s = dot %w[k, c], %h[k, p]; %b: f32[3, 5] "
                     "at [c, p] = s }\n"
                     "repeat { size n = n + 1; %h = %a; stack %all: f32[N, 3, 5] = %b }\n"
                     "end_loop\n"
                     "output \"all\" %all");
}

static void the_verifier_keeps_things_in_their_regions(void **state)
{
    static const char *const cases[][2] = {
        {"if N < 2; map [] { %a: f32[] at [] = 1.0 }; else; end_if; output \"a\" %a",
         "outside its region"},
        {"if N < 2; map [] { %a: f32[] at [] = 1.0 }; else; map [] { %b: f32[] at [] = %a[] }; "
         "end_if",
         "outside its region"},
        {"if N < 2; else { %r: f32[4] = %x }; map [] { %b: f32[] at [] = %r[0] }; end_if { %r = %x "
         "}",
         "before anything"},
        {"if N < 2; else { %r: f32[4] = %x }; end_if", "same values"},
        {"if N < 2; else { %r: f32[3] = %x }; end_if { %r = %x }", "does not fit"},
        {"loop { size k 0:1:5 = 0; while k < N }; repeat { size k = k + 1 }; end_loop\n"
         "map [] { %a: f32[] at [] = f32(k) }",
         "not known"},
        {"loop { size k 0:1:5 = 0; %c: f32[4] = %x; while k < N }\n"
         "repeat { size k = k + 1; %c = %c }; end_loop; output \"c\" %c",
         "outside its region"},
        {"loop { size k 0:1:5 = 0; while k < N }; repeat; end_loop", "same values"},
        {"read %x { size n 0:1:5 }", "one i64"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct graph *g = graph_create(*state);
        struct error err;
        if (!graph_from_text(g, arena_printf(*state, "%s\n%s", head, cases[i][0]), &err))
            fail_msg("%s", err.message);
        assert_false(graph_verify(g, &err));
        assert_contains(err.message, cases[i][1]);
    }
}

static void the_reader_refuses_regions_that_do_not_nest(void **state)
{
    static const char *const texts[] = {
        "else",          "end_if", "if true; end_if", "if true; repeat",
        "if true; else", "loop",   "end_loop"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        struct error err;
        assert_false(graph_from_text(graph_create(*state), texts[i], &err));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(simplify_assumes_a_condition_only_in_its_branch),
        arena_test(a_region_that_never_runs_is_emptied),
        arena_test(equal_reads_and_what_they_size_become_one),
        arena_test(views_enter_a_loop_but_other_maps_do_not),
        arena_test(nothing_moves_ahead_of_the_read_that_it_needs),
        arena_test(a_duplicate_is_taken_only_from_a_region_that_is_open),
        arena_test(what_a_loop_carries_for_nothing_goes),
        arena_test(a_read_lives_for_a_size_or_a_requirement),
        arena_test(a_fault_in_a_branch_waits_for_the_run),
        arena_test(a_region_ends_with_results_of_its_own),
        arena_test(what_is_handed_over_keeps_its_layout),
        arena_test(the_verifier_keeps_things_in_their_regions),
        arena_test(the_reader_refuses_regions_that_do_not_nest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
