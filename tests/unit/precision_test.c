/* Which values become halves, and which products may round. */
#include "tests/unit/pass_support.h"

#include "ir/text.h"
#include "passes/halves.h"

#include <math.h>

#define HEAD                                                                                       \
    "input %x: f32[4, 8]; const %w \"w\": f32[8, 8] = random; const %v: f32[8, 8] = random\n"
/* An ordinary layer's result `a` makes %h, which a second layer reads. */
#define FIRST(element)                                                                             \
    "contract [m:4, n:8] over [k:8] \"first\" { a = dot %x[m, k], %w[k, n]\n"                      \
    "  %h \"h\": f32[4, 8] at [m, n] = " element " }\n"
#define LAST(operand)                                                                              \
    "contract [m:4, n:8] over [k:8] \"last\" { a = dot " operand ", %v[k, n]\n"                    \
    "  %y: f32[4, 8] at [m, n] = a }\n"                                                            \
    "output \"y\" %y\n"
#define MAP(name, element)                                                                         \
    "map [m:4, n:8] { %" name " \"" name "\": f32[4, 8] at [m, n] = " element " }\n"

static void round_graph(struct graph *g, enum precision precision, const char *kept)
{
    struct pass_options options = {.precision = precision};
    struct error err;
    if (kept)
        list_push(g->arena, &options.kept_in_fp32, kept);
    assert_true(choose_precision(g, &options, &err));
    apply_pass(g, remove_dead);
}

static struct graph *lowered_to(void **state, enum precision precision, const char *kept,
                                const char *text)
{
    struct graph *g = parse_graph(*state, text);
    round_graph(g, precision, kept);
    assert_same_results(g, parse_graph(*state, text), NULL, 2e-2);
    return g;
}

static struct graph *lowered(void **state, const char *text)
{
    return lowered_to(state, PRECISION_FP16, NULL, text);
}

static void assert_holds(struct graph *g, const char *text)
{
    assert_contains(graph_to_text(g), text);
}

static enum precision last_precision(const struct graph *g)
{
    return g->nodes.items[g->nodes.count - 1]->precision;
}

static void intermediates_and_weights_become_halves_and_scales_leave_operands(void **state)
{
    assert_graph_is(lowered(state, "input %x: f32[2, 2]; const %b: f32[2] = [0.1, 0.2]\n"
                                   "const %w: f32[2, 2] = [0.1, 2, 3, 4]\n"
                                   "map [m:2, n:2] { %h: f32[2, 2] at [m, n] = %x[m, n] + %b[n] }\n"
                                   "contract [m:2, n:2] over [k:2] {\n"
                                   "  a = dot %h[m, k] * 0.3, %w[k, n]\n"
                                   "  %y: f32[2, 2] at [m, n] = a + 1.0 }\n"
                                   "output \"y\" %y"),
                    "input %x: f32[2, 2]; const %b: f32[2] = [0.1, 0.2]\n"
                    "fault 0 \"a copy: a number is too large for float16 (over 65,504)\" "
                    "\"keep-fp32=*\"\n"
                    "const %w: f16[2, 2] = [0.1, 2, 3, 4]\n"
                    "map [m:2, n:2] { %h: f16[2, 2] at [m, n] = f16(%x[m, n] + %b[n]) }\n"
                    "contract [m:2, n:2] over [k:2] fp16 {\n"
                    "  a = dot f32(%h[m, k]), f32(%w[k, n])\n"
                    "  %y: f32[2, 2] at [m, n] = a * 0.3 + 1.0 }\n"
                    "output \"y\" %y");
}

static void tf32_only_marks_products(void **state)
{
    struct graph *g = lowered_to(state, PRECISION_TF32, NULL, HEAD FIRST("a") LAST("%h[m, k]"));
    assert_int_equal(last_precision(g), PRECISION_TF32);
    assert_holds(g, "\"h\": f32");
    assert_holds(g, "\"w\": f32");
}

static void activations_are_halves(void **state)
{
    static const char *const texts[] = {
        HEAD FIRST("a * (1.0 / (1.0 + exp(-a)))") LAST("%h[m, k]"),
        HEAD FIRST("a * (1.0 + tanh(a + 0.04 * (a * a * a)))") LAST("%h[m, k]"),
        HEAD FIRST("select(a < 0.0, 1.7 * expm1(a), a)") LAST("%h[m, k]"),
        HEAD FIRST("min(max(a * 1e6, 0.0), 6.0)") LAST("%h[m, k]"),
        HEAD "reduce [m:4] over [n:8] { a = sum %x[m, n] * %x[m, n]\n"
             "  %h \"h\": f32[4, 8] at [m, n] = %x[m, n] * 1.0 / sqrt(a) }\n" LAST("%h[m, k]"),
        HEAD "reduce [m:4, n:8] over [t:2] { a = max select(n + t < 8, %x[m, n + t], -inf)\n"
             "  %h \"h\": f32[4, 8] at [m, n] = a }\n" LAST("%h[m, k]"),
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        struct graph *g = lowered(state, texts[i]);
        assert_holds(g, "\"h\": f16");
        assert_int_equal(last_precision(g), PRECISION_FP16);
    }
}

static void what_may_leave_the_range_stays_f32_and_is_multiplied_as_tf32(void **state)
{
    static const char *const elements[] = {
        "a * 1e5", "a * 1e-7", "a * a", "exp(a)", "1.0 / a", "select(m < n, -1e9, a)", "a - 1e4",
    };
    for (int i = 0; i < COUNT_OF(elements); i++) {
        struct graph *g = parse_graph(
            *state, arena_printf(*state, "%s%s%s", HEAD,
                                 "contract [m:4, n:8] over [k:8] { a = dot %x[m, k], %w[k, n]\n"
                                 "  %h \"h\": f32[4, 8] at [m, n] = ",
                                 arena_printf(*state, "%s }\n%s", elements[i], LAST("%h[m, k]"))));
        round_graph(g, PRECISION_FP16, NULL);
        assert_holds(g, "\"h\": f32");
        assert_int_equal(last_precision(g), PRECISION_TF32);
    }
}

static void weights_outside_the_range_stay_f32(void **state)
{
    static const char *const ranges[] = {"0, 1e5", "-1e-6, 1e-6"};
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        struct graph *g =
            lowered(state, arena_printf(*state, "const %%v \"v\": f32[8, 8] = random(%s)\n%s",
                                        ranges[i], "input %x: f32[4, 8]\n" LAST("%x[m, k]")));
        assert_holds(g, "\"v\": f32");
        assert_int_equal(last_precision(g), PRECISION_TF32);
    }
}

static void scores_stay_f32_and_their_softmax_does_not(void **state)
{
    struct graph *g = lowered(
        state, HEAD FIRST("a + %x[m, n]") "reduce [m:4] over [n:8] { top = max %h[m, n]\n"
                                          "  total = sum exp(%h[m, n] - top)\n"
                                          "  %p \"p\": f32[4, 8] at [m, n] =\n"
                                          "      exp(%h[m, n] - top) / total }\n" LAST("%p[m, k]"));
    assert_holds(g, "\"h\": f32");
    assert_holds(g, "\"p\": f16");
}

static void positions_stay_f32(void **state)
{
    struct graph *g = lowered(state, HEAD MAP("h", "f32(2049 * m + n)")
                                         MAP("z", "%x[m, n] * %h[m, n] * 0.01") LAST("%z[m, k]"));
    assert_holds(g, "\"h\": f32");
    g = lowered(state, "const %v: f32[8, 8] = random(0, 1)\n" MAP("h", "f32(2049 * m + n)")
                           LAST("%h[m, k]"));
    assert_int_equal(last_precision(g), PRECISION_FP32);
}

static void what_becomes_an_index_or_an_angle_is_exact(void **state)
{
    static const char *const texts[] = {
        HEAD FIRST("a") MAP("z", "sin(%h[m, n] * 100.0)") LAST("%z[m, k]"),
        HEAD FIRST("a") MAP("z", "%x[m, index(%h[m, n] * 100.0) % 8]") LAST("%z[m, k]"),
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        struct graph *g = lowered(state, texts[i]);
        assert_holds(g, "\"h\": f32");
        assert_holds(g, "\"w\": f32");
        assert_int_equal(g->nodes.items[0]->precision, PRECISION_FP32);
        assert_int_equal(last_precision(g), PRECISION_FP16);
    }
}

static void an_exact_product_reads_whole_operands(void **state)
{
    assert_holds(lowered(state, HEAD MAP("h", "tanh(%x[m, n])") //
                         "contract [m:4, n:8] over [k:8] { a = dot %h[m, k], %w[k, n]\n"
                         "  %y: f32[4, 8] at [m, n] = sin(a) }\n"
                         "output \"y\" %y"),
                 "\"h\": f32");
}

static void a_residual_stream_stays_f32(void **state)
{
    struct graph *g = lowered(state, HEAD FIRST("a + %x[m, n]") MAP("r", "%h[m, n] + %x[m, 0]")
                                         MAP("z", "tanh(%r[m, n])") LAST("%z[m, k]"));
    assert_holds(g, "\"r\": f32");
    assert_holds(g, "\"z\": f16");
}

static void an_output_that_a_product_reads_is_stored_twice(void **state)
{
    struct graph *g = lowered(state, HEAD FIRST("a") LAST("%h[m, k]") "output \"h\" %h");
    const struct node *first = g->nodes.items[0];
    assert_int_equal(first->stores.count, 2);
    assert_int_equal(g->outputs.items[1].value->type, TYPE_F32);
    assert_ptr_equal(expr_as_load(g->nodes.items[1]->accumulators.items[0].term)->source,
                     first->stores.items[1].target);
}

static void a_kept_node_reads_and_writes_f32(void **state)
{
    struct graph *g = lowered_to(state, PRECISION_FP16, "f*t", HEAD FIRST("a") LAST("%h[m, k]"));
    assert_int_equal(g->nodes.items[0]->precision, PRECISION_FP32);
    assert_holds(g, "\"w\": f32");
    assert_int_equal(g->nodes.items[0]->stores.count, 1);
    assert_int_equal(last_precision(g), PRECISION_TF32);
    g = lowered_to(state, PRECISION_FP16, "last", HEAD FIRST("a") LAST("%h[m, k]"));
    assert_holds(g, "\"h\": f32");
    assert_holds(g, "\"w\": f16");
    assert_int_equal(last_precision(g), PRECISION_FP32);
}

static void only_what_has_no_bound_is_watched(void **state)
{
    struct graph *g = lowered(state, HEAD FIRST("a") LAST("%h[m, k]"));
    assert_int_equal(g->nodes.items[0]->stores.items[0].target->overflow, 1);
    assert_string_equal(g->faults.items[0].option, "keep-fp32=first");
    g = lowered(state, HEAD FIRST("min(max(a, 0.0), 6.0)") LAST("%h[m, k]"));
    assert_int_equal(g->nodes.items[0]->stores.items[0].target->overflow, 0);
    assert_int_equal(g->nodes.items[0]->overflow, 1); /* its operand is the input */
    assert_int_equal(g->nodes.items[1]->overflow, 0);
}

static void a_product_of_weights_is_not_rounded_to_halves(void **state)
{
    struct graph *g =
        lowered(state, HEAD "const %table: f32[128, 8] = random\n"
                            "contract [m:4, n:8] over [k:8] { a = dot %table[m, k], %w[k, n]\n"
                            "  %h \"h\": f32[4, 8] at [m, n] = a }\n" LAST("%h[m, k] * %x[m, k]"));
    assert_holds(g, "\"h\": f32");
    assert_int_equal(g->nodes.items[0]->precision, PRECISION_TF32);
    assert_int_equal(last_precision(g), PRECISION_FP16);
}

static void a_large_value_that_a_loop_carries_back_is_seen(void **state)
{
    struct graph *g =
        lowered(state, "input %x: f32[4, 8]\n"
                       "loop { size k 0:2:3 = 0; %c: f32[4, 8] = %x; while k < 3 }\n" //
                MAP("h", "%c[m, n] * 0.5") MAP("z", "max(%h[m, n], 0.0)")
                    MAP("next", "abs(%z[m, n]) * 1e6 + 1e6") //
                "repeat { size k = k + 1; %c = %next }\n"
                "end_loop { %last: f32[4, 8] = %c }\n"
                "output \"last\" %last");
    assert_holds(g, "\"h\": f32");
}

static void weights_are_rounded_as_the_interpreter_rounds(void **state)
{
    enum {
        COUNT = 1 << 20 /* every sign, exponent and half's fraction, with and without a tie */
    };
    struct graph *g = graph_create(*state);
    uint32_t *bits = arena_array(*state, (size_t)3 * COUNT, sizeof *bits);
    for (uint32_t i = 0; i < 3 * COUNT; i++)
        bits[i] = (i / 3 << 12) + i % 3 - 1;
    const struct shape shape = {1, {expr_index(g, (int64_t)3 * COUNT)}};
    const struct value *halves =
        constant_as_halves(g, graph_add_constant(g, TYPE_F32, &shape, bits));
    for (int i = 0; i < 3 * COUNT; i++) {
        const union scalar x = scalar_bitcast(TYPE_F32, TYPE_U32, (union scalar){.i = bits[i]});
        const union scalar actual = scalar_load(TYPE_F16, halves->data, i);
        if (isnan(x.f) ? !isnan(actual.f) : actual.i != scalar_narrow(TYPE_F16, x).i)
            fail_msg("%a became %a", x.f, actual.f);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(intermediates_and_weights_become_halves_and_scales_leave_operands),
        arena_test(tf32_only_marks_products),
        arena_test(activations_are_halves),
        arena_test(what_may_leave_the_range_stays_f32_and_is_multiplied_as_tf32),
        arena_test(weights_outside_the_range_stay_f32),
        arena_test(scores_stay_f32_and_their_softmax_does_not),
        arena_test(positions_stay_f32),
        arena_test(what_becomes_an_index_or_an_angle_is_exact),
        arena_test(an_exact_product_reads_whole_operands),
        arena_test(a_residual_stream_stays_f32),
        arena_test(an_output_that_a_product_reads_is_stored_twice),
        arena_test(a_kept_node_reads_and_writes_f32),
        arena_test(only_what_has_no_bound_is_watched),
        arena_test(a_product_of_weights_is_not_rounded_to_halves),
        arena_test(a_large_value_that_a_loop_carries_back_is_seen),
        arena_test(weights_are_rounded_as_the_interpreter_rounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
