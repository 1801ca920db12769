/* Each template reading and writing halves, as vectors and one at a time. */
#include "tests/unit/device_support.h"

#include <string.h>

/* A sum in another order may round to the neighbouring half. */
static const double tolerance = 1e-3;

/* Packed weights and a ragged k; a padded convolution; sizes that allow no vector. */
static const char contractions[] =
    "input %x: f16[37, 52]; const %w: f16[72, 52] = random\n"
    "contract [m:37, n:72] over [k:52] { a = dot f32(%x[m, k]), f32(%w[n, k])\n"
    "  %y: f16[37, 72] at [m, n] = f16(a) }\n"
    "input %p: f16[9, 7, 16]; const %f: f16[32, 16, 3] = random\n"
    "contract [o:32, y:9, x:7] over [c:16, j:3] { u = x + j - 1\n"
    "  a = dot select(0 <= u && u < 7, f32(%p[y, u, c]), 0.0), f32(%f[o, c, j])\n"
    "  %q: f16[9, 7, 32] at [y, x, o] = f16(a) }\n"
    "input %s: f16[21, 11]; input %t: f16[21, 9]\n"
    "contract [m:11, n:9] over [k:21] { a = dot f32(%s[k, m]), f32(%t[k, n])\n"
    "  %u: f16[11, 9] at [m, n] = f16(a) }\n"
    "output \"y\" %y; output \"q\" %q; output \"u\" %u\n";

/* A normalisation; a padded move; a transposed store; rounding between two operations. */
static const char rows_and_maps[] =
    "input %x: f16[16, 64]\n"
    "reduce [m:16] over [n:64] { a = sum f32(%x[m, n]) * f32(%x[m, n])\n"
    "  %y: f16[16, 64] at [m, n] = f16(f32(%x[m, n]) / sqrt(a)) }\n"
    "map [m:18, n:64] { %z: f16[18, 64] at [m, n] = select(m < 16, %x[m, n], f16(-0.5)) }\n"
    "map [m:16, n:64] { r = (%x[m, n] + f16(1024.0)) - f16(1024.0)\n"
    "  %r: f16[16, 64] at [m, n] = r\n"
    "  %t: f16[64, 16] at [n, m] = r }\n"
    "output \"y\" %y; output \"z\" %z; output \"r\" %r; output \"t\" %t\n";

static void check(struct arena *arena, const char *text)
{
    static const char *const plans[] = {"gpu", "cpu-wide", "portable"};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        struct graph *g = parse_graph(arena, text);
        clonx_session *session = open_on_device(g, plans[i], NULL);
        assert_device_agrees(session, g, NULL, tolerance);
        clonx_session_close(session);
    }
}

static void contractions_are_right(void **state)
{
    check(*state, contractions);
}

static void rows_and_maps_are_right(void **state)
{
    check(*state, rows_and_maps);
}

/* Windows over halves and bytes, with zeros or another padding, as vectors and one at a time. */
#define WINDOW(name, type, channels, element, padding)                                             \
    "input %" name "0: " type "[N, " channels "]\n"                                                \
    "map [x:N + 2, c:" channels "] { %" name ": f32[N + 2, " channels "] at [x, c] =\n"            \
    "  f32(select(x < N, " element "(%" name "0[x, c]), " padding ")) + 1.0 }\n"                   \
    "output \"" name "\" %" name "\n"

static void guarded_loads_need_no_branch_for_amd(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 0:5:9\n" WINDOW("a", "f16", "8", "f32", "0.0")
                                              WINDOW("b", "f16", "3", "f32", "-inf")
                                                  WINDOW("c", "u8", "16", "i32", "7"));
    const struct plan *plan = plan_for_target(g, find_target("gpu-amd"), NULL);
    for (int i = 0; i < plan->run.count; i++)
        assert_null(strstr(plan->run.items[i].launch->definition, "? widen_half4(*"));
    clonx_session *session = open_on_device(g, "gpu-amd", NULL);
    for (int64_t rows = 0; rows <= 5; rows += 5)
        assert_device_agrees(session, g, &rows, tolerance);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(contractions_are_right),
        arena_test(rows_and_maps_are_right),
        arena_test(guarded_loads_need_no_branch_for_amd),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
