/* Every template reports a finite float that it turns into an infinite half, and nothing else. */
#include "tests/unit/device_support.h"

#include "passes/halves.h"

#include <math.h>
#include <string.h>

// clang-format off
/* The last two columns of one row are s[number], and the rest is `x`. */
#define SPIKED(number, row, columns, x)                                                            \
    "select(m == " #row " && n >= " #columns " - 2, %s[" #number ", n % 2], " x ")"
#define HALVES(name, number, rows, columns, x)                                                     \
    "%" name ": f16[" #rows ", " #columns "] at [m, n] = f16(" SPIKED(number, rows - 1, columns, x) ") }\n"
#define OUTPUT(name) "output \"" name "\" %" name "\n"
#define HEAD "input %s: f32[8, 2]; input %x: f32[64, 64]; const %w: f32[64, 64] = random\n"

static const char stores[] = HEAD
    "map [m:5, n:64] \"vectors\" {" HALVES("a", 0, 5, 64, "%x[m, n]") OUTPUT("a")
    "map [m:5, n:7] \"scalars\" {" HALVES("b", 1, 5, 7, "%x[m, n]") OUTPUT("b")
    "reduce [m:5] over [n:64] \"row\" { a = sum %x[m, n]\n" HALVES("c", 2, 5, 64, "a") OUTPUT("c")
    "contract [m:19, n:24] over [k:16] \"product\" { a = dot %x[m, k], %w[k, n]\n"
    HALVES("d", 3, 19, 24, "a") OUTPUT("d")
    "contract [m:2, n:24] over [k:16] \"matvec\" { a = dot %x[m, k], %w[k, n]\n"
    HALVES("e", 4, 2, 24, "a") OUTPUT("e");

/* The first product's result has no other reader, so the two share a launch. */
static const char pair[] = HEAD
    "contract [m:1, n:8] over [k:64] \"hidden\" { a = dot %x[m, k], %w[k, n]\n"
    HALVES("h", 0, 1, 8, "a")
    "contract [m:1, n:64] over [k:8] \"last\" { a = dot f32(%h[m, k]), %w[k, n]\n"
    "  %y: f32[1, 64] at [m, n] = a }\n" OUTPUT("y");

#define LINK(from, to, number)                                                                     \
    "reduce [m:5] over [n:64] \"" to "\" { a = sum min(abs(f32(%" from "[4 - m, n])), 1.0)\n"      \
    HALVES(to, number, 5, 64, "a")
static const char chain[] = HEAD
    LINK("x", "a", 0) LINK("a", "b", 1) LINK("b", "c", 2) LINK("c", "d", 3)
    "contract [m:5, n:64] over [k:64] fp16 \"operand\" {\n"
    "  a = dot select(m == 4 && k >= 62, %s[4, k % 2], %x[m, k]), %w[k, n]\n"
    "  %y: f32[5, 64] at [m, n] = a + f32(%d[m, n]) }\n" OUTPUT("y");

static const char attention[] = HEAD
    "contract [m:16, n:16] over [k:16] fp16 \"keys\" {\n"
    "  a = dot %x[m, k], select(n == 15 && k >= 14, %s[0, k % 2], %x[n, k + 16])\n"
    "  %p: f32[16, 16] at [m, n] = a }\n"
    "reduce [m:16] over [n:16] { top = max %p[m, n]; total = sum exp(%p[m, n] - top)\n"
    "  %q: f32[16, 16] at [m, n] = exp(%p[m, n] - top) / total }\n"
    "contract [m:16, n:16] over [k:16] fp16 \"values\" {\n"
    "  a = dot %q[m, k], select(k == 15 && n >= 14, %s[1, n % 2], %x[k, n + 32])\n"
    "  %y: f32[16, 16] at [m, n] = a }\n" OUTPUT("y");
// clang-format on

/* Gives each named node a fault, in order. */
static struct graph *watched(struct arena *arena, const char *text)
{
    struct graph *g = parse_graph(arena, text);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        struct value *result = node->stores.items[0].target;
        node->overflow = node->origins.count > 0 ? add_overflow_fault(g, node) : 0;
        result->overflow = result->type == TYPE_F16 ? node->overflow : 0;
    }
    return g;
}

/* The fault that fails the run, or -1, if the nodes in a mask meet `a` and `b`. */
static int fault_with(clonx_session *session, struct graph *g, unsigned nodes, float a, float b)
{
    float spikes[8][2] = {{0}};
    for (int i = 0; i < COUNT_OF(spikes); i++) {
        spikes[i][0] = nodes >> i & 1 ? a : 0;
        spikes[i][1] = nodes >> i & 1 ? b : 0;
    }
    struct tensor *inputs = seeded_inputs(g, NULL);
    inputs[0].data = spikes;
    set_device_inputs(session, g, NULL, inputs);
    clonx_error *error = clonx_run(session);
    int fault = g->faults.count - 1;
    while (fault >= 0 &&
           !(error && strstr(clonx_error_message(error), g->faults.items[fault].message)))
        fault--;
    assert_int_equal(clonx_error_code(error), fault < 0 ? 0 : CLONX_RECOMPILE);
    clonx_error_free(error);
    return fault;
}

/* `kinds` are those of the kernels that must have run, and end with NULL. */
static void check(struct arena *arena, const char *text, const char *target, int spiked,
                  const char *const *kinds)
{
    static const float large[][2] = {{65520, 0}, {1, -65520}, {INFINITY, 3.4e38F}, {-1e5F, NAN}};
    struct graph *g = watched(arena, text);
    clonx_session *session = open_on_device(g, target, NULL);
    for (int node = 0; node < spiked; node++) {
        for (int i = 0; i < COUNT_OF(large); i++)
            assert_int_equal(fault_with(session, g, 1U << node, large[i][0], large[i][1]), node);
    }
    assert_int_equal(fault_with(session, g, ~0U, INFINITY, NAN), -1);
    assert_int_equal(fault_with(session, g, ~0U, -INFINITY, -65519.996F), -1);
    assert_int_equal(fault_with(session, g, ~0U, 65519.996F, -0.0F), -1);
    for (; *kinds; kinds++)
        assert_true(count_launches(session, *kinds) > 0);
    for (int node = 0; text == chain && node < spiked; node++)
        assert_int_equal(fault_with(session, g, ~0U << node, 1e5F, 1e5F), node);
    clonx_session_close(session);
}

#define KINDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void stores_are_watched(void **state)
{
    check(*state, stores, "gpu", 5, KINDS("maps", "row", "tiled", "matvec"));
    check(*state, stores, "cpu", 5, KINDS("maps", "row", "blocked", "matvec"));
}

static void so_is_the_store_between_two_products_in_one_launch(void **state)
{
    check(*state, pair, "gpu", 1, KINDS("matvecs"));
}

static void a_chain_names_its_first_overflow(void **state)
{
    check(*state, chain, "nvidia-sm90", 5, KINDS("chain"));
}

static void a_matrix_unit_s_keys_and_values_are_watched(void **state)
{
    check(*state, attention, "nvidia-sm80", 2, KINDS("matrix_attention"));
}

static void equal_layers_share_a_kernel(void **state)
{
    struct graph *g =
        watched(*state, HEAD LINK("x", "a", 0) LINK("a", "b", 0) LINK("b", "c", 0) OUTPUT("c"));
    const struct plan *plan = plan_for_target(g, find_target("gpu"), NULL);
    const char *texts[] = {"", "", ""};
    int count = 0;
    for (int i = 0; i < plan->run.count && count < COUNT_OF(texts); i++) {
        if (plan->run.items[i].launch)
            texts[count++] = plan->run.items[i].launch->definition;
    }
    assert_int_equal(count, 3);
    assert_contains(texts[1], "report_fault");
    assert_string_equal(texts[1], texts[2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(stores_are_watched),
        arena_test(so_is_the_store_between_two_products_in_one_launch),
        arena_test(a_chain_names_its_first_overflow),
        arena_test(a_matrix_unit_s_keys_and_values_are_watched),
        arena_test(equal_layers_share_a_kernel),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
