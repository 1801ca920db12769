#include "tests/unit/support.h"

#include "base/writer.h"
#include "ir/random.h"
#include "ir/text.h"

#include <math.h>
#include <string.h>

static void written_text_reads_back_unchanged(void **state)
{
    const char *text = "symbol N 1:4:32\n"
                       "symbol \"seq len\" 0:8:512\n"
                       "symbol \"i0\" 1:2:4\n"
                       "input %0 \"x\": f32[N, 8]\n"
                       "input %1 \"a \\\"b\\\" \\\\ \\x0a\": i64[\"seq len\", \"i0\"]\n"
                       "require N % 2 == 0 \"N must be even\"\n"
                       "fault 0 \"no such row\"\n"
                       "const %2 \"weights\": f16[2, 2] = [0.1, -0.0, inf, 6e-08]\n"
                       "contract [i0:N, i2:2] over [i1:2] \"first\" \"second\" {\n"
                       "    a0 = dot %0[i0, 4*i1], f32(%2[i1, i2])\n"
                       "    %3 \"h\": f32[N, 2] at [i0, i2] = max(a0, 0.0)\n"
                       "}\n"
                       "reduce [i0:N] over [i1:8] {\n"
                       "    a0 = max %0[i0, i1]\n"
                       "    a1 = sum exp(%0[i0, i1] - a0)\n"
                       "    %4: f32[N, 8] at [i0, i1] = exp(%0[i0, i1] - a0) / a1\n"
                       "    %5: bool[N] at [i0] = a0 < 1e-05 && not(a1 == nan)\n"
                       "}\n"
                       "map [i0:\"seq len\"] {\n"
                       "    %6: f32[\"seq len\"] at [i0] = %3[checked(index(%1[i0, 0]), N, 0), 1]\n"
                       "}\n"
                       "const %7: u64[] = [18446744073709551615]\n"
                       "output \"big\" %7\n"
                       "output \"y\" %4\n"
                       "output \"z\" %6 as [min(N, \"seq len\")]\n";
    assert_string_equal(graph_to_text(parse_graph(*state, text)), text);
}

static void names_comments_and_layout_are_free(void **state)
{
    struct graph *g = parse_graph(*state, "# A comment.\n\n"
                                          "const %unused: f32[] = 1\n"
                                          "const %half: f32[2] = 0.5  # fills\n"
                                          "input %x.1: f32[2,\n 3]\n"
                                          "reduce [row:2, one:1] over [k:3] {\n"
                                          "  v = %x.1[row + one, k]; top = max (v + 1) *\n 2\n"
                                          "  %y: f32[2] at [row] = max(top, %half[row%2]) }\n"
                                          "output \"y\" %y");
    assert_string_equal(graph_to_text(g), "input %0 \"x.1\": f32[2, 3]\n"
                                          "const %1: f32[2] = [0.5, 0.5]\n"
                                          "reduce [i0:2] over [i1:3] {\n"
                                          "    a0 = max (%0[i0, i1] + 1.0) * 2.0\n"
                                          "    %2: f32[2] at [i0] = max(a0, %1[i0])\n"
                                          "}\n"
                                          "output \"y\" %2\n");
}

static void dimensions_read_naturally(void **state)
{
    static const char *const cases[][2] = {
        {"1 + seq*2", "[2*seq + 1]"},
        {"min(512, seq)", "[min(seq, 512)]"},
        {"-seq + 1000", "[1000 - seq]"},
        {"seq * (batch - 1)", "[batch*seq - seq]"},
        {"(seq + 1) // 2 * 3, batch", "[3*((seq + 1) // 2), batch]"},
        {"seq - seq // 3", "[seq - seq // 3]"},
        {"index(floor(f32(seq) * 1.5))", "[index(floor(f32(seq) * 1.5))]"},
        {"", "[]"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct graph *g = parse_graph(
            *state,
            arena_printf(*state, "symbol batch 1:1:8; symbol seq 1:8:999; input %%x: u8[%s]",
                         cases[i][0]));
        assert_string_equal(shape_to_text(g, &g->inputs.items[0].shape), cases[i][1]);
    }
}

static void text_does_not_depend_on_the_order_of_building(void **state)
{
    const char *frame =
        "symbol N 1:4:32\n"
        "map [i:9, j:9] { %s; %%y: i64[9, 9] at [i, j] = i64(min(p, q) + p*q + r) }";
    const char *one = "p = i // 2; q = (i + N) % 5; r = i % 4";
    const char *other = "r = i % 4; q = (N + i) % 5; p = i // 2";
    assert_graph_is(parse_graph(*state, arena_printf(*state, frame, one)),
                    arena_printf(*state, frame, other));
}

static void shared_and_deep_expressions_stay_linear(void **state)
{
    static const char *const steps[] = {"v = sin(v) * cos(v)", "v = sin(v)"};
    for (int s = 0; s < COUNT_OF(steps); s++) {
        struct writer w = {.arena = *state};
        writer_append(&w, "input %x: f32[4]\nmap [i:4] {\nv = %x[i]\n");
        for (int i = 0; i < 400; i++)
            writer_line(&w, "%s", steps[s]);
        writer_append(&w, "%y: f32[4] at [i] = v\n}\noutput \"y\" %y");
        struct graph *g = parse_graph(*state, writer_text(&w));
        const char *text = graph_to_text(g);
        assert_in_range(strlen(text), 400 * 4, 400 * 60);
        assert_graph_is(g, text);
        assert_same_results(parse_graph(*state, text), g, NULL, 0);
    }
}

static void shared_parts_of_dimensions_are_named(void **state)
{
    struct writer w = {.arena = *state};
    writer_append(&w, "symbol N 1:4:32\nd = f32(N)\n");
    for (int i = 0; i < 40; i++)
        writer_line(&w, "d = sqrt(d * d)");
    writer_append(&w, "n = index(d); map [i:n] { %y: i64[n] at [i] = i64(i) }; output \"y\" %y");
    struct graph *g = parse_graph(*state, writer_text(&w));
    assert_graph_is(g, graph_to_text(g));
    const char *phrase = expr_to_text(g, g->outputs.items[0].shape.dims[0]);
    assert_contains(phrase, " where t0 = ");
    assert_in_range(strlen(phrase), 40, 2000);
}

static void floats_read_back_exactly(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 40; round++) {
        const enum dtype type = TYPE_F16 + round % 4;
        uint64_t bits[64];
        for (int i = 0; i < COUNT_OF(bits); i++)
            bits[i] = random_next(&seed);
        struct graph *g = graph_create(*state);
        const struct shape shape = {1, {expr_index(g, COUNT_OF(bits))}};
        graph_add_output(g, "c", graph_add_constant(g, type, &shape, bits));
        assert_same_results(parse_graph(*state, graph_to_text(g)), g, NULL, 0);
    }
}

static void random_constants_follow_their_label_and_range(void **state)
{
    struct graph *g = parse_graph(*state, "const %a: f32[99] = random; output \"a\" %a\n"
                                          "const %b: i32[99] = random(2, 4); output \"b\" %b\n"
                                          "const %c: f32[99] = random; output \"c\" %c");
    const struct tensor *out = interpret_outputs(g, NULL, NULL);
    double sum = 0;
    for (int i = 0; i < 99; i++) {
        assert_true(fabs(tensor_element(&out[0], i)) <= 1);
        assert_true(tensor_element(&out[0], i) != tensor_element(&out[2], i));
        assert_in_range(tensor_element(&out[1], i), 2, 3);
        sum += tensor_element(&out[1], i);
    }
    assert_in_range(sum, 220, 275);
    assert_contains(graph_to_text(g), "const %0: f32[99] = ...\n");
    struct graph *alone = parse_graph(*state, "const %c: f32[99] = random; output \"c\" %c");
    assert_tensor_close(interpret_outputs(alone, NULL, NULL), &out[2], 0);
}

static const char *parse_failure(struct arena *arena, const char *text)
{
    struct error *err = arena_alloc(arena, sizeof *err);
    if (graph_from_text(graph_create(arena), text, err))
        fail_msg("this should not have been read: %s", text);
    return err->message;
}

static void bad_statements_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"\n\nnonsense here", "line 3: expected a statement, found 'nonsense here'"},
        {"symbol N 4:2:8", "min <= typical <= max"},
        {"symbol N 1:2:8; symbol N 1:2:8", "symbol 'N' is defined twice"},
        {"symbol N 1:2:8 9", "expected the end of the line"},
        {"symbol N 1:2:8; require N > 8 \"m\"", "can never hold"},
        {"input %x: bool[]; require %x[] \"m\"", "only symbols"},
        {"input %x: f32[2]; input %x: f32[2]", "%x is defined twice"},
        {"input %x: f33[2]", "expected a type"},
        {"input %x: index[2]", "no tensor holds indices"},
        {"input %x: f32[-2]", "-2 is not a size"},
        {"input %x: f32[2", "expected ']', found the end of the text"},
        {"input %x: f32[2,2,2,2,2,2,2,2,2,2,2,2,2]", "more than 12"},
        {"input %x \"x: f32[2]", "no closing quote"},
        {"input %x \"\\q\": f32[2]", "invalid escape"},
        {"fault 1 \"m\"", "numbered from 0"},
        {"const %c: f32[2] = [1, 2, 3]", "expected 2 elements, found 3"},
        {"const %c: u8[] = 256", "256 does not fit in u8"},
        {"const %c: u64[] = -1", "-1 does not fit in u64"},
        {"const %c: i32[] = 1.5", "expected a literal of type i32"},
        {"const %c: f32[99] = ...", "was left out"},
        {"const %c: f32[99999, 99999] = 0", "too large"},
        {"symbol N 1:2:8; const %c: f32[N] = 0", "must be static"},
        {"output \"y\" %y", "%y is not defined"},
        {"map [i:2] {}", "stores nothing"},
        {"map [i:2, i:3] {}", "axis 'i' is defined twice"},
        {"map [i:2] { %y: f32[2] at [] = 0 }", "has rank 1, but its position has 0"},
        {"map [i:2] { %y: f32[2] at [i] = 0 }; t = i", "'i' is not defined"},
        {"map [i:2] { %y: f32[2] at [i] = i }", "expected f32, found index"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(parse_failure(*state, cases[i][0]), cases[i][1]);
}

static void bad_expressions_are_refused(void **state)
{
    static const char *const cases[][2] = {
        {"1 +", "expected an expression"},
        {"%x[0] + f64(1)", "add: expected f32, found f64"},
        {"%x[0] // 2", "floor_div is not defined for f32"},
        {"exp(2)", "exp is not defined for index"},
        {"%x[0, 0]", "2 indices, but its value has rank 1"},
        {"%x[0.5]", "expected index, found f32"},
        {"frob(1)", "no function 'frob'"},
        {"min(1)", "min takes 2 arguments, not 1"},
        {"select(1, 2, 3)", "select: expected bool"},
        {"checked(1, 2, 0)", "declared fault"},
        {"99999999999999999999", "does not fit in index"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = arena_printf(*state, "input %%x: f32[2]; t = %s", cases[i][0]);
        assert_contains(parse_failure(*state, text), cases[i][1]);
    }
    char nested[5000] = "t = ";
    memset(nested + 4, '(', sizeof nested - 5);
    assert_contains(parse_failure(*state, nested), "nested too deeply");
}

static void a_cut_inside_a_node_is_refused(void **state)
{
    const char *head = "symbol N 1:2:8; fault 0 \"f\"; const %c: i8[2] = [1, -2]\n";
    const char *node = "reduce [i:N] over [k:2] \"\\x41\" { a = sum f32(%c[checked(k - i, 2, 0)])\n"
                       "%y \"y\": f32[N] at [i] = select(a >= f32(1), -a, 1e3) }";
    parse_graph(*state, arena_printf(*state, "%s%s", head, node));
    for (int length = 1; node[length]; length++)
        assert_contains(parse_failure(*state, arena_printf(*state, "%s%.*s", head, length, node)),
                        "line ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(written_text_reads_back_unchanged),
        arena_test(names_comments_and_layout_are_free),
        arena_test(dimensions_read_naturally),
        arena_test(text_does_not_depend_on_the_order_of_building),
        arena_test(shared_and_deep_expressions_stay_linear),
        arena_test(shared_parts_of_dimensions_are_named),
        arena_test(floats_read_back_exactly),
        arena_test(random_constants_follow_their_label_and_range),
        arena_test(bad_statements_are_refused),
        arena_test(bad_expressions_are_refused),
        arena_test(a_cut_inside_a_node_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
