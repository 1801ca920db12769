/* The passes leave attention in the form that becomes one launch, with no stored mask. */
#include "ir/attention.h"
#include "tests/unit/pass_support.h"

#define INPUTS                                                                                     \
    "symbol N 2:5:9; fault 0 \"bad place\"\n"                                                      \
    "input %x: f32[N, 4]; input %pad: bool[N]; input %bias: f32[N]\n"                              \
    "const %places: i64[9] = [1, 0, 1, 1, 0, 0, 1, 0, 1]\n"

/* `name` tells the layers' values apart. */
#define LAYER(name, product, score, mask)                                                          \
    "contract [m:N, n:N] over [d:4] { a = dot " product "\n"                                       \
    "  %s" name ": f32[N, N] at [m, n] = " score " }\n"                                            \
    "reduce [m:N] over [n:N] { t = %s" name "[m, n] + " mask "\n"                                  \
    "  a0 = max t; a1 = sum exp(t - a0); %p" name ": f32[N, N] at [m, n] = exp(t - a0) / a1 }\n"   \
    "contract [m:N, f:4] over [n:N] { a = dot %p" name "[m, n], %x[n, f]\n"                        \
    "  %y" name ": f32[N, 4] at [m, f] = a }\n"

#define PLAIN "%x[m, d], %x[n, d]"
#define LAYERS(mask)                                                                               \
    LAYER("1", PLAIN, "a", mask)                                                                   \
    LAYER("2", "%y1[m, d], %x[n, d]", "a", mask) "output \"y\" %y2\n"

static void layers_recompute_a_mask_and_the_masks_it_is_made_of(void **state)
{
    assert_pass(
        state, prepare_attention, INPUTS,
        "map [m:N, n:N] { %seen: bool[N, N] at [m, n] = n <= m && %pad[n] }\n"
        "map [m:N, n:N] { %mask: f32[N, N] at [m, n] = select(%seen[m, n], 0.0, -9.0) }\n" LAYERS(
            "%mask[m, n]"),
        LAYERS("select(n <= m && %pad[n], 0.0, -9.0)"));
}

static void checked_lookups_are_done_once(void **state)
{
    assert_pass(
        state, prepare_attention, INPUTS,
        "map [m:N, n:N] { %mask: f32[N, N] at [m, n] =\n"
        "  select(n <= m && %pad[checked(index(%places[n]), N, 0)], 0.0, -9.0) }\n" LAYERS(
            "%mask[m, n]"),
        "map [n:N] { %real: bool[N] at [n] = %pad[checked(index(%places[n]), N, 0)] }\n" LAYERS(
            "select(n <= m && %real[n], 0.0, -9.0)"));
}

static void a_costly_bias_stays_stored(void **state)
{
    assert_no_change(
        state, prepare_attention,
        INPUTS "map [m:N, n:N] { %mask: f32[N, N] at [m, n] = sin(%bias[m] - %bias[n]) }\n" LAYERS(
            "%mask[m, n]"));
}

static void moderate_scales_move_to_the_product(void **state)
{
    assert_pass(
        state, prepare_attention, INPUTS,
        LAYER("1", "%x[m, d] * 0.5, %x[n, d] * 0.25", "tanh(a)", "%bias[n]") "output \"y\" %y1",
        LAYER("1", PLAIN, "tanh(a * 0.125)", "%bias[n]") "output \"y\" %y1");
    assert_no_change(
        state, prepare_attention,
        INPUTS LAYER("1", "%x[m, d] * 1e-20, %x[n, d]", "a", "%bias[n]") "output \"y\" %y1");
}

/* The length that a convolution leaves, whose bounds go below 0. */
static void a_length_may_be_a_difference(void **state)
{
    struct graph *g = checked_pass(
        state, whole_pipeline,
        "symbol L 0:6:9; N = L - 1; require 1 <= L \"short\"; input %x: f32[2, L, 4]\n"
        "contract [b:2, m:N, n:N] over [d:4] { a = dot %x[b, m, d], %x[b, n, d]\n"
        "  %s: f32[2, N, N] at [b, m, n] = a }\n"
        "reduce [b:2, m:N] over [n:N] { t = %s[b, m, n]; a0 = max t; a1 = sum exp(t - a0)\n"
        "  %p: f32[2, N, N] at [b, m, n] = exp(t - a0) / a1 }\n"
        "map [b:2, m:N, n:N] { p = %p[b, m, n]\n"
        "  %q: f32[2, N, N] at [b, m, n] = select(p == p, p, 0.0) }\n"
        "contract [b:2, m:N, f:4] over [n:N] { a = dot %q[b, m, n], %x[b, n, f]\n"
        "  %y: f32[2, N, 4] at [b, m, f] = a }\n"
        "output \"y\" %y\n");
    assert_int_equal(g->nodes.count, 3);
    assert_int_equal(find_attentions(g).count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(layers_recompute_a_mask_and_the_masks_it_is_made_of),
        arena_test(checked_lookups_are_done_once),
        arena_test(a_costly_bias_stays_stored),
        arena_test(moderate_scales_move_to_the_product),
        arena_test(a_length_may_be_a_difference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
