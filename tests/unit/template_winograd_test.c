/* Winograd's form against the interpreter, on sizes that no tile divides. */
#include "codegen/templates/winograd/winograd.h"
#include "tests/unit/device_support.h"

#include <math.h>
#include <string.h>

static const double tolerance = 5e-5;

enum {
    HEIGHT = 7,
    WIDTH = 9,
    CHANNELS = 32,
    FILTERS = 48
};

/* Padded above and on both sides, with a residual and a second result that is transposed. */
static const char *const padded =
    "symbol B 0:2:4; symbol H 2:7:40; symbol W 1:9:40\n"
    "input %x: f32[B, H, W, 32]; input %r: f32[B, H - 1, W, 48]\n"
    "const %w: f32[48, 32, 3, 3] = random; const %b: f32[48] = random\n"
    "contract [b:B, o:48, y:H - 1, x:W] over [c:32, i:3, j:3] { v = y + i - 1; u = x + j - 1\n"
    "  a = dot select(0 <= v && 0 <= u && u < W, %x[b, v, u, c], 0.0), %w[o, c, i, j]\n"
    "  %y: f32[B, H - 1, W, 48] at [b, y, x, o] = max(a + %b[o], 0.0) + %r[b, y, x, o]\n"
    "  %z: f32[B, 48, H - 1, W] at [b, o, y, x] = a }\n"
    "output \"y\" %y; output \"z\" %z\n";

/* An infinity, its opposite near by, a NaN, and a number that dwarfs its neighbours. */
static const struct tensor *with_infinities(struct graph *g)
{
    struct tensor *inputs = seeded_inputs(g, graph_typical_sizes(g));
    float *x = arena_copy(g->arena, inputs[0].data, (size_t)inputs[0].count * sizeof(float));
    x[10 * 32 + 3] = INFINITY;
    x[12 * 32 + 4] = -INFINITY;
    x[52 * 32 + 5] = NAN;
    x[93 * 32 + 6] = 1e20F;
    inputs[0].data = x;
    return inputs;
}

/* The first image's pixels are scaled by `dimming` from column 3 on, and then some channels of the
 * pixel at `place` by `boost`. */
struct scene {
    float dimming;
    float boost;
    int channels;
    int place;
};

static const struct tensor *stage(struct graph *g, struct scene scene)
{
    struct tensor *inputs = seeded_inputs(g, graph_typical_sizes(g));
    float *x = arena_copy(g->arena, inputs[0].data, (size_t)inputs[0].count * sizeof(float));
    for (int i = 0; i < HEIGHT * WIDTH * CHANNELS; i++) {
        const int pixel = i / CHANNELS;
        x[i] *= pixel % WIDTH >= 3 ? scene.dimming : 1;
        if (pixel == scene.place && i % CHANNELS < scene.channels)
            x[i] = copysignf(scene.boost, x[i]);
    }
    inputs[0].data = x;
    return inputs;
}

static double window_peak(const struct tensor *x, int down, int across)
{
    double peak = 0;
    for (int i = 0; i < 9 * CHANNELS; i++) {
        const int v = down + i / CHANNELS / 3 - 1;
        const int u = across + i / CHANNELS % 3 - 1;
        if (v >= 0 && u >= 0 && u < WIDTH)
            peak = fmax(peak, fabs(tensor_element(x, (v * WIDTH + u) * CHANNELS + i % CHANNELS)));
    }
    return peak;
}

static void assert_errors_follow_windows(clonx_session *session, struct graph *g,
                                         struct scene scene)
{
    const struct tensor *inputs = stage(g, scene);
    const struct tensor *expected = &interpret_outputs(g, NULL, inputs)[1];
    const struct tensor *actual = &device_outputs(session, g, NULL, inputs)[1];
    for (int place = 0; place < (HEIGHT - 1) * WIDTH; place++) {
        const double bound = tolerance * window_peak(inputs, place / WIDTH, place % WIDTH);
        for (int i = place; i < FILTERS * (HEIGHT - 1) * WIDTH; i += (HEIGHT - 1) * WIDTH) {
            const double error = fabs(tensor_element(actual, i) - tensor_element(expected, i));
            if (!(error <= bound))
                fail_msg("output %d is off by %g, over %g", i, error, bound);
        }
    }
}

static void check_outliers(clonx_session *session, struct graph *g)
{
    static const struct scene scenes[] = {
        {1, 1e3F, CHANNELS, 20}, {1, 1e3F, 1, 31}, {1, 1e6F, 1, 12}, {1, 1e9F, CHANNELS, 44},
        {1, 1e13F, 2, 62},       {0, 1e5F, 1, 11}, {0, 1, 0, 0},     {1e-3F, 1, 0, 0},
        {1e-25F, 1e4F, 1, 33}};
    for (int i = 0; i < COUNT_OF(scenes); i++)
        assert_errors_follow_windows(session, g, scenes[i]);
    const struct tensor *inputs = with_infinities(g);
    const struct tensor *expected = interpret_outputs(g, NULL, inputs);
    const struct tensor *actual = device_outputs(session, g, NULL, inputs);
    for (int i = 0; i < g->outputs.count; i++)
        assert_tensor_close(&actual[i], &expected[i], tolerance);
}

static void check(struct arena *arena, const char *target, const struct schedule *schedule)
{
    static const int64_t sizes[][3] = {{2, 7, 9}, {1, 2, 1}, {0, 5, 5}, {1, 9, 12}};
    struct graph *g = parse_graph(arena, padded);
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_device_agrees(session, g, sizes[i], tolerance);
    assert_int_equal(count_launches(session, "winograd"), 1);
    check_outliers(session, g);
    clonx_session_close(session);
}

static void one_kernel_is_right(void **state)
{
    check(*state, "cpu-wide", &(struct schedule){"winograd", 16, 5, 48, 5, 48, 32, .slices = 2});
    check(*state, "cpu", &(struct schedule){"winograd", 4, 3, 8, 9, 24, 8, .slices = 4});
}

static void three_kernels_are_right(void **state)
{
    check(*state, "gpu", &(struct schedule){"winograd", 2, .slices = 4});
    check(*state, "portable", &(struct schedule){"winograd", 1, .slices = 2});
}

struct layer {
    int images;
    int size;
    int channels;
    int stride;
    int dilation;
    const char *precision;
};

static bool takes_winograd(struct arena *arena, const char *target, struct layer l)
{
    const int padded_size = l.stride * l.size + 2 * l.dilation;
    struct graph *g = parse_graph(
        arena,
        arena_printf(arena,
                     "input %%x: f32[%1$d, %2$d, %2$d, %4$d]\n"
                     "const %%w: f32[%4$d, %4$d, 3, 3] = random\n"
                     "contract [b:%1$d, o:%4$d, y:%3$d, x:%3$d] over [c:%4$d, i:3, j:3] %7$s {\n"
                     "  a = dot %%x[b, %5$d*y + %6$d*i, %5$d*x + %6$d*j, c], %%w[o, c, i, j]\n"
                     "  %%y: f32[%1$d, %3$d, %3$d, %4$d] at [b, y, x, o] = a }\n"
                     "output \"y\" %%y\n",
                     l.images, padded_size, l.size, l.channels, l.stride, l.dilation, l.precision));
    return strcmp(variants_of(g, target, NULL).list.items[0].schedule.kind, "winograd") == 0;
}

static void only_large_dense_convolutions_in_fp32_take_it(void **state)
{
    assert_true(takes_winograd(*state, "gpu", (struct layer){32, 28, 128, 1, 1, ""}));
    assert_true(takes_winograd(*state, "cpu", (struct layer){1, 28, 128, 1, 1, ""}));
    assert_true(takes_winograd(*state, "cpu-wide", (struct layer){1, 56, 64, 1, 1, ""}));
    assert_false(takes_winograd(*state, "gpu", (struct layer){1, 28, 128, 1, 1, ""}));
    assert_false(takes_winograd(*state, "gpu", (struct layer){32, 28, 128, 1, 1, "tf32"}));
    assert_false(takes_winograd(*state, "cpu", (struct layer){1, 28, 128, 2, 1, ""}));
    assert_false(takes_winograd(*state, "cpu", (struct layer){1, 28, 128, 1, 2, ""}));
    assert_false(takes_winograd(*state, "cpu-wide", (struct layer){1, 4, 256, 1, 1, ""}));
    assert_false(takes_winograd(*state, "portable", (struct layer){32, 28, 128, 1, 1, ""}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(one_kernel_is_right),
        arena_test(three_kernels_are_right),
        arena_test(only_large_dense_convolutions_in_fp32_take_it),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
