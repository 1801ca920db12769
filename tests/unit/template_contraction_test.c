/* The tiled and blocked templates against the interpreter, on sizes that no tile divides. */
#include "codegen/lower/passes.h"
#include "tests/unit/device_support.h"

static const double tolerance = 2e-5;

/* Vector loads along k; packed weights; an epilogue with a bias, a residual and a second result. */
#define DENSE                                                                                      \
    "input %x: f32[37, 52]; input %r: f32[37, 72]\n"                                               \
    "const %w: f32[72, 52] = random; const %b: f32[72] = random\n"                                 \
    "contract [m:37, n:72] over [k:52] { a = dot %x[m, k], %w[n, k]\n"                             \
    "  %y: f32[37, 72] at [m, n] = max(a + %b[n] + %r[m, n], 0.0)\n"                               \
    "  %sign: bool[72, 37] at [n, m] = a < 100.0 }\n"                                              \
    "output \"y\" %y; output \"sign\" %sign\n"

/* Padding, strides and groups, channels last. */
#define CONVOLUTION                                                                                \
    "input %p: f32[2, 9, 7, 16]; const %f: f32[48, 8, 3, 3] = random\n"                            \
    "contract [b:2, g:2, o:24, y:5, x:7] over [c:8, i:3, j:3] { v = 2*y + i - 1; u = x + j - 1\n"  \
    "  a = dot select(0 <= v && v < 9 && 0 <= u && u < 7, %p[b, v, u, 8*g + c], 0.0),"             \
    "      %f[24*g + o, c, i, j]\n"                                                                \
    "  %q: f32[2, 5, 7, 48] at [b, y, x, 24*g + o] = a }\n"                                        \
    "output \"q\" %q\n"

/* Channels first on both sides: nothing loads or stores as a vector. */
#define PLANAR_CONVOLUTION                                                                         \
    "input %i: f32[3, 11, 5]; const %h: f32[7, 3, 3] = random\n"                                   \
    "contract [o:7, y:11, x:5] over [c:3, j:3] { u = x + j - 1\n"                                  \
    "  a = dot select(0 <= u && u < 5, %i[c, y, u], 0.0), %h[o, c, j]\n"                           \
    "  %z: f32[7, 11, 5] at [o, y, x] = a }\n"                                                     \
    "output \"z\" %z\n"

/* No weights, every size a symbol, and a prologue. */
#define DYNAMIC                                                                                    \
    "symbol B 0:2:8; symbol M 0:40:600; symbol N 0:9:300; symbol K 0:21:300\n"                     \
    "input %s: f32[B, K, M]; input %t: f32[B, K, N]\n"                                             \
    "contract [b:B, m:M, n:N] over [k:K] { a = dot %s[b, k, m] + 1.0, %t[b, k, n]\n"               \
    "  %u: f32[B, M, N] at [b, m, n] = a + 1.0 }\n"                                                \
    "output \"u\" %u\n"

static const int64_t dynamic_sizes[][4] = {
    {2, 40, 9, 21}, {1, 1, 1, 1}, {3, 131, 66, 133}, {2, 5, 6, 0}, {0, 5, 6, 7}, {8, 300, 257, 4},
};

static void check(struct arena *arena, const char *target, const struct schedule *schedule,
                  const char *kind)
{
    struct graph *g = parse_graph(arena, DYNAMIC DENSE CONVOLUTION PLANAR_CONVOLUTION);
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = COUNT_OF(dynamic_sizes) - 1; i >= 0; i--)
        assert_device_agrees(session, g, dynamic_sizes[i], tolerance);
    assert_int_equal(count_launches(session, kind), 4);
    clonx_session_close(session);
}

static void chosen_schedules_are_right_under_each_plan(void **state)
{
    check(*state, "gpu", NULL, "tiled");
    check(*state, "cpu-wide", NULL, "blocked");
    check(*state, "cpu", NULL, "blocked");
    check(*state, "portable", NULL, "blocked");
}

static void large_tiles_are_right(void **state)
{
    check(*state, "gpu", &(struct schedule){"tiled", 4, 8, 8, 128, 64, 8, 1, 0}, "tiled");
}

static void sliced_tiles_are_right(void **state)
{
    check(*state, "gpu", &(struct schedule){"tiled", 4, 8, 4, 32, 16, 32, 8, 0}, "tiled");
}

static void tiles_with_more_work_items_than_fetches_are_right(void **state)
{
    check(*state, "gpu", &(struct schedule){"tiled", 4, 4, 4, 4, 128, 8, 2, 0}, "tiled");
}

static void odd_register_tiles_are_right(void **state)
{
    check(*state, "cpu", &(struct schedule){"blocked", 4, 5, .item_n = 12}, "blocked");
}

/* The window, the stride and the padding of each dimension divide one another differently. */
static void transposed_convolutions_skip_their_empty_taps(void **state)
{
    const char *const names[] = {"gpu", "cpu"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct graph *g = parse_graph(
            *state,
            "symbol W 1:5:64; input %x: f32[4, W, 3, 6]; const %w: f32[6, 5, 3, 8, 2] = random\n"
            "contract [o:5, y:8, x:4*W, z:6] over [c:6, i:3, j:8, l:2] {\n"
            "  v = y + 1 - i; u = x + 2 - j; t = z - l\n"
            "  inside = 0 <= v // 2 && v // 2 < 4 && 0 <= u // 4 && u // 4 < W && 0 <= t // 2\n"
            "  a = dot select(v % 2 == 0 && u % 4 == 0 && t % 2 == 0 && inside,\n"
            "                 %x[v // 2, u // 4, t // 2, c], 0.0), %w[c, o, i, j, l]\n"
            "  %y: f32[8, 4*W, 6, 5] at [y, x, z, o] = a }\n"
            "output \"y\" %y\n");
        struct node *phased = node_copy(g, g->nodes.items[0]);
        split_phases(g, phased);
        assert_true(expr_is(node_extent(g, phased, phased->inner), 6 * 2 * 2));
        clonx_session *session = open_on_device(g, names[i], NULL);
        assert_device_agrees(session, g, NULL, tolerance);
        assert_device_agrees(session, g, (int64_t[]){1}, tolerance);
        clonx_session_close(session);
    }
}

/* Zeros fill the tiles' edges, and must never meet an infinity that is really there. */
static void padding_does_not_spread_an_infinity(void **state)
{
    const char *const names[] = {"gpu", "cpu"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct graph *g = parse_graph(
            *state, "const %x: f32[2, 3] = [1.0, 1.0, 1.0, inf, 1.0, 1.0]; input %w: f32[3, 5]\n"
                    "contract [m:2, n:5] over [k:3] { a = dot %x[m, k], %w[k, n]; %y: f32[2, 5] at "
                    "[m, n] = a }\n"
                    "output \"y\" %y\n");
        clonx_session *session = open_on_device(g, names[i], NULL);
        assert_device_agrees(session, g, NULL, tolerance);
        clonx_session_close(session);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(chosen_schedules_are_right_under_each_plan),
        arena_test(large_tiles_are_right),
        arena_test(sliced_tiles_are_right),
        arena_test(tiles_with_more_work_items_than_fetches_are_right),
        arena_test(odd_register_tiles_are_right),
        arena_test(transposed_convolutions_skip_their_empty_taps),
        arena_test(padding_does_not_spread_an_infinity),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
