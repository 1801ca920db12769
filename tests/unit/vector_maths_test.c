/* The CPU plans' own formulas against the interpreter, over every exponent of a float. */
#include "tests/unit/device_support.h"

#include <math.h>
#include <string.h>

enum {
    COUNT = 1 << 17
};

/* A third of the points are spread over all bit patterns, and the rest over where curves bend. */
static const float *arguments(struct arena *arena)
{
    static const float edges[] = {0.0F,      -0.0F,     INFINITY, -INFINITY, NAN,
                                  88.72283F, 88.72284F, -87.4F,   -103.9F,   -104.1F};
    float *x = arena_array(arena, COUNT, sizeof *x);
    for (uint32_t i = 0; i < COUNT; i++) {
        const uint32_t bits = i * 2654435761U;
        memcpy(&x[i], &bits, sizeof bits);
        if (i % 3 > 0)
            x[i] = (float)((bits / 0x1p31 - 1) * (i % 3 == 1 ? 5 : 110));
    }
    memcpy(x, edges, sizeof edges);
    return x;
}

static bool is_accurate(double actual, double expected)
{
    if (isnan(expected))
        return isnan(actual);
    if (!signbit(actual) != !signbit(expected))
        return false;
    return actual == expected ||
           (isfinite(expected) && fabs(actual - expected) <= 4e-7 * fabs(expected) + 0x1p-149);
}

static void check(struct arena *arena, const char *target, int count)
{
    static const char *const names[] = {"exp", "expm1", "tanh", "erf", "1.0 + exp"};
    const char *text = arena_printf(arena, "input %%x: f32[%d]\n", count);
    for (int i = 0; i < COUNT_OF(names); i++)
        text = arena_printf(arena,
                            "%smap [i:%d] { %%y%d: f32[%d] at [i] = %s(%%x[i]) }\n"
                            "output \"y%d\" %%y%d\n",
                            text, count, i, count, names[i], i, i);
    struct graph *g = parse_graph(arena, text);
    const struct tensor x = {TYPE_F32, count, arguments(arena)};
    const struct tensor *expected = interpret_outputs(g, NULL, &x);
    clonx_session *session = open_on_device(g, target, NULL);
    const struct tensor *actual = device_outputs(session, g, NULL, &x);
    clonx_session_close(session);
    for (int i = 0; i < COUNT_OF(names); i++) {
        for (int j = 0; j < count; j++) {
            const double ours = tensor_element(&actual[i], j);
            const double right = tensor_element(&expected[i], j);
            if (!is_accurate(ours, right))
                fail_msg("%s(%.9g) is %.9g, not %.9g", names[i], tensor_element(&x, j), ours,
                         right);
        }
    }
}

static void vectors_are_accurate_everywhere(void **state)
{
    check(*state, "cpu-wide", COUNT);
}

static void scalars_are_accurate_everywhere(void **state)
{
    check(*state, "cpu", COUNT - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(vectors_are_accurate_everywhere),
        arena_test(scalars_are_accurate_everywhere),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
