/* Equal layers are written once, and each still works on its own tensors, numbers and faults. */
#include "tests/unit/device_support.h"

#include <string.h>

/* The filters are small enough for their taps to become literals. */
static const char filters[] =
    "input %x: f32[66]; const %f: f32[3] = random; const %h: f32[3] = random\n"
    "contract [i:64] over [k:3] { a = dot %x[i + k], %f[k]; %y: f32[64] at [i] = a }\n"
    "contract [i:64] over [k:3] { a = dot %x[i + k], %h[k]; %z: f32[64] at [i] = a }\n"
    "output \"y\" %y; output \"z\" %z";

/* The third differs from the others only in that it reads one tensor twice. */
static const char products[] =
    "input %x: f32[32, 32]; input %w: f32[32, 32]; input %v: f32[32, 32]\n"
    "contract [m:32, n:32] over [k:32] { a = dot %x[m, k], %w[k, n]\n"
    "  %p: f32[32, 32] at [m, n] = a }\n"
    "contract [m:32, n:32] over [k:32] { a = dot %p[m, k], %v[k, n]\n"
    "  %q: f32[32, 32] at [m, n] = a }\n"
    "contract [m:32, n:32] over [k:32] { a = dot %q[m, k], %q[k, n]\n"
    "  %y: f32[32, 32] at [m, n] = a }\n"
    "output \"y\" %y";

static const char gathers[] = "fault 0 \"first\"; fault 1 \"second\"\n"
                              "input %x: f32[4]; input %a: i64[4]; input %b: i64[4]\n"
                              "map [i:4] { %p: f32[4] at [i] = %x[checked(index(%a[i]), 4, 0)] }\n"
                              "map [i:4] { %y: f32[4] at [i] = %p[checked(index(%b[i]), 4, 1)] }\n"
                              "output \"y\" %y";

static void each_layer_keeps_its_own_operands(void **state)
{
    const char *const texts[] = {filters, products};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        struct graph *g = parse_graph(*state, texts[i]);
        clonx_session *session = open_on_device(g, "gpu", NULL);
        assert_device_agrees(session, g, NULL, 1e-4);
        clonx_session_close(session);
    }
}

static void layers_share_a_kernel_and_report_their_own_faults(void **state)
{
    struct graph *g = parse_graph(*state, gathers);
    struct plan *plan = plan_for_target(g, find_target("cpu"), NULL);
    struct manifest manifest;
    struct error err;
    assert_true(build_manifest(g, &plan, 1, &manifest, &err));
    assert_int_equal(manifest.shared.kernels.count, 1);

    float x[4] = {0};
    int64_t good[4] = {0};
    int64_t bad[4] = {0, 9};
    clonx_session *session = open_on_device(g, "cpu", NULL);
    for (int layer = 0; layer < 2; layer++) {
        const struct tensor inputs[] = {
            {TYPE_F32, 4, x}, {TYPE_I64, 4, layer ? good : bad}, {TYPE_I64, 4, layer ? bad : good}};
        set_device_inputs(session, g, NULL, inputs);
        clonx_error *error = clonx_run(session);
        assert_non_null(strstr(clonx_error_message(error), layer ? "second" : "first"));
        clonx_error_free(error);
    }
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(each_layer_keeps_its_own_operands),
        arena_test(layers_share_a_kernel_and_report_their_own_faults),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
