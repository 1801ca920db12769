/* Contractions that share an operand, and those that must stay apart. */
#include "tests/unit/pass_support.h"

#define HEAD                                                                                       \
    "symbol N 0:3:5; input %x: f32[N, 4]; input %r: f32[N, 8]\n"                                   \
    "const %u: f32[4, 8] = random; const %v: f32[4, 16] = random; const %w: f32[4, 8] = random\n"  \
    "const %b: f32[8] = random; const %c: f32[16] = random\n"
#define PRODUCT(name, width, weights, element)                                                     \
    "contract [i:N, j:" #width "] over [k:4] { s = dot %x[i, k], " weights "\n"                    \
    "  %" name ": f32[N, " #width "] at [i, j] = " element " }\n"
#define TOTAL(term) "reduce [j:8] over [i:N] { s = sum " term "; %y: f32[8] at [j] = s }\n"
#define END "output \"y\" %y"

static int count_kind(const struct graph *g, enum node_kind kind)
{
    int count = 0;
    for (int i = 0; i < g->nodes.count; i++)
        count += g->nodes.items[i]->kind == kind;
    return count;
}

static void assert_launches(void **state, const char *text, int contractions, int others)
{
    const struct graph *g = checked_pass(state, whole_pipeline, text);
    assert_int_equal(count_kind(g, NODE_CONTRACT), contractions);
    assert_int_equal(g->nodes.count - contractions, others);
}

static void widths_biases_scales_and_activations_may_differ(void **state)
{
    assert_launches(state,
                    HEAD PRODUCT("q", 8, "%u[k, j]", "(%b[j] + s) * 0.5")
                        PRODUCT("k", 16, "%v[k, j]", "max(s + %c[j], 0.0)")
                            PRODUCT("z", 8, "%w[k, j]", "s / 3.0")
                                TOTAL("%q[i, j] * %k[i, 2*j + 1] - %z[i, 7 - j]") END,
                    1, 1);
}

static void results_may_be_split_into_heads(void **state)
{
    assert_launches(state,
                    HEAD "contract [i:N, h:2, d:4] over [k:4] { s = dot %x[i, k], %u[k, 4*h + d]\n"
                         "  %q: f32[2, 4, N] at [h, d, i] = s }\n" PRODUCT("z", 8, "%w[k, j]", "s")
                             TOTAL("%q[j % 2, j // 2, i] * %z[i, j]") END,
                    1, 1);
}

static void a_gate_becomes_the_next_products_prologue(void **state)
{
    assert_launches(
        state,
        HEAD PRODUCT("gate", 8, "%u[k, j]", "s / (1.0 + exp(-s))") PRODUCT(
            "up", 8, "%w[k, j]",
            "s * %gate[i, j]") "contract [i:N, j:8] over [k:8] { s = dot %up[i, k], %b[k] * %c[j]\n"
                               "  %y: f32[N, 8] at [i, j] = s }\n" END,
        2, 0);
}

#define FOUR_BITS(bytes, scales)                                                                   \
    "(f32(u4(shift_right(%" bytes "[j, k // 2], u8(4*(k % 2))))) - 8.0) * %" scales "[2*j + k // " \
    "2]"

static void quantised_weights_stay_packed(void **state)
{
    const char *text =
        "symbol N 0:3:5; input %x: f32[N, 4]\n"
        "const %u: u8[8, 2] = random(0, 256); const %v: u8[16, 2] = random(0, 256)\n"
        "const %a: f32[16] = random; const %b: f32[32] = random\n" PRODUCT("q", 8,
                                                                           FOUR_BITS("u", "a"), "s")
            PRODUCT("k", 16, FOUR_BITS("v", "b"), "s") TOTAL("%q[i, j] * %k[i, 2*j]") END;
    struct graph *g = checked_pass(state, merge_siblings, text);
    assert_int_equal(count_kind(g, NODE_CONTRACT), 1);
    const struct value_list sources = node_sources(g, g->nodes.items[0]);
    int64_t bytes = 0;
    for (int i = 0; i < sources.count; i++) {
        const struct value *x = sources.items[i];
        bytes += x->data ? shape_size(g, &x->shape)->max * (int64_t)dtype_size(x->type) : 0;
    }
    assert_int_equal(bytes, 24 * 2 + 48 * 4);
}

static void nothing_merges_that_would_cost_a_copy(void **state)
{
#define FIRST HEAD PRODUCT("q", 8, "%u[k, j]", "s")
#define BOTH TOTAL("%q[i, j] * %z[i, j]") END
    static const char *const texts[] = {
        FIRST PRODUCT("z", 8, "%w[k, j]", "s") BOTH "; output \"z\" %z",
        FIRST PRODUCT("z", 8, "%w[k, j]", "s + %r[i, j]") BOTH,
        FIRST PRODUCT("z", 8, "%w[k, j]", "s * %q[i, j]") BOTH,
        FIRST PRODUCT("z", 8, "%w[k, j]", "select(s < 9.0, 0.0, %r[i, j])") BOTH,
        FIRST PRODUCT("z", 8, "%u[k, j]", "-s") BOTH,
        FIRST PRODUCT("z", 8, "%w[k, j]", "s") TOTAL("%q[i, j] * %z[i, j] * %w[0, j]") END,
        FIRST "const %t: f32[4, 9] = random\n" PRODUCT("z", 9, "%t[k, j]", "s") BOTH,
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        assert_no_change(state, merge_siblings, texts[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(widths_biases_scales_and_activations_may_differ),
        arena_test(results_may_be_split_into_heads),
        arena_test(a_gate_becomes_the_next_products_prologue),
        arena_test(quantised_weights_stay_packed),
        arena_test(nothing_merges_that_would_cost_a_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
