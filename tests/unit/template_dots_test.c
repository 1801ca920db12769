/* The tiled GEMM where it multiplies pairs of halves. Without AMD's compiler, plain arithmetic
 * stands in for the instruction. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

#include <string.h>

static const double exact_products = 2e-5;

#define TILED(...) (&(struct schedule){"tiled", 4, __VA_ARGS__, 0})

static int count_dotting(const struct plan *plan)
{
    int count = 0;
    for (const struct step *s = plan->run.items; s < plan->run.items + plan->run.count; s++)
        count += s->launch && strstr(s->launch->definition, "dot_f16_f16(");
    return count;
}

static void check(struct graph *g, const struct schedule *schedule, int products, double tolerance)
{
    assert_int_equal(count_dotting(plan_for_target(g, find_target("amd-dot"), schedule)), products);
    clonx_session *session = open_on_device(g, "amd-dot", schedule);
    assert_device_agrees(session, g, NULL, tolerance);
    clonx_session_close(session);
}

static void pairs_lie_along_k_or_are_interleaved(void **state)
{
    check(parse_graph(*state, DENSE CONVOLUTION), TILED(4, 4, 16, 32, 32, 2), 2, exact_products);
}

/* In the second, k is odd. */
static void halves_are_gathered_and_transposed(void **state)
{
    check(parse_graph(*state, PLANAR_CONVOLUTION TRANSPOSED), TILED(4, 4, 32, 32, 16, 1), 2,
          exact_products);
}

static void floats_stay_floats_unless_they_may_be_rounded(void **state)
{
    struct graph *g = parse_graph(*state, ROUNDED);
    assert_int_equal(count_dotting(plan_for_target(g, find_target("amd-dot"), NULL)), 0);
    for (int i = 0; i < g->nodes.count; i++)
        g->nodes.items[i]->precision = PRECISION_FP16;
    check(g, NULL, 1, 2e-3); /* the quantised weights lie across k */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(pairs_lie_along_k_or_are_interleaved),
        arena_test(halves_are_gathered_and_transposed),
        arena_test(floats_stay_floats_unless_they_may_be_rounded),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
