/* Integer products in the templates for GPUs, which must equal the interpreter's to the bit. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

#include <stdlib.h>

#define SIGNED BYTE_DYNAMIC("i8") BYTE_DENSE BYTE_CONVOLUTION BYTE_PADDED PICTURE

/* A stride of 2 over pixels of one word. Nothing guards the right edge, which no window passes. */
#define PICTURE                                                                                    \
    SPREAD("p", "u8", "5, 18, 4", "y:5, x:18, c:4", "y, x, c")                                     \
    "const %f: i8[24, 4, 4] = random(-128, 128)\n"                                                 \
    "contract [y:5, x:8, o:24] over [j:4, c:4] { u = 2*x + j - 1\n"                                \
    "  a = dot i32(select(0 <= u, %p[y, u, c], u8(9))), i32(%f[o, c, j])\n"                        \
    "  %q: i32[5, 8, 24] at [y, x, o] = a }\n"                                                     \
    "output \"q\" %q\n"

static const int64_t dynamic_sizes[][4] = {{2, 1, 2, 0}, {1, 1, 1, 1}, {2, 17, 9, 133}};

static void check(struct arena *arena, const char *text, const char *target,
                  const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, text);
    int products = 0;
    for (int i = 0; i < g->nodes.count; i++)
        products += g->nodes.items[i]->kind == NODE_CONTRACT;
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = 0; i < COUNT_OF(dynamic_sizes); i++)
        assert_device_agrees(session, g, dynamic_sizes[i], 0);
    const char *kind = find_target(target)->matrix_unit ? "matrix" : "tiled";
    assert_int_equal(count_launches(session, kind), products);
    clonx_session_close(session);
}

static void dot_products_are_right(void **state)
{
    check(*state, BYTE_DYNAMIC("i8") BYTE_DENSE PICTURE, "gpu",
          &(struct schedule){"tiled", 4, 4, 4, 32, 32, 64, 2, 0});
}

static void warps_are_right(void **state)
{
    check(*state, BYTE_DENSE, "nvidia-sm80", MATRIX(32, 16, 32, 32, 32, 128, 2, 3));
}

static void warpgroups_are_right(void **state)
{
    check(*state, BYTE_PADDED BYTE_CONVOLUTION, "nvidia-sm90",
          MATRIX(128, 64, 64, 64, 64, 64, 1, 4));
}

static void a_picture_is_loaded_in_pairs_of_pixels(void **state)
{
    const struct plan *plan =
        plan_for_target(parse_graph(*state, PICTURE), find_target("nvidia-sm80"), NULL);
    const char *source = plan->run.items[plan->run.count - 1].launch->definition;
    assert_contains(source, "*(global const uint2 *)");
    assert_null(strstr(source, "*(global const uint *)"));
}

/* Halfway cases, both limits and NaN, with each way in which a limit is or is not spelt out. */
static void floats_round_to_bytes(void **state)
{
    static const char *const limits[][3] = {
        {"u8", "0", "255"}, {"u8", "3", "200"}, {"i8", "-128", "127"}, {"i8", "0", "127"}};
    struct writer w = {.arena = *state};
    writer_line(&w, "input %%x: f32[2048]; map [i:2048] { v = floor(%%x[i] * 600.0) * 0.5");
    writer_line(&w, "  u = select(v < -290.0, v * inf * 0.0, v)");
    for (int i = 0; i < COUNT_OF(limits); i++)
        writer_line(&w,
                    "  %%y%d: %s[2048] at [i] = %s(bitcast(i32, "
                    "at_most(at_least(u, %s.0), %s.0) + 12582912.0))",
                    i, limits[i][0], limits[i][0], limits[i][1], limits[i][2]);
    writer_line(&w,
                "}; map [i:2048] { %%z: i32[2048] at [i] = i32(%%y0[i]) * 999 + i32(%%y2[i]) }");
    writer_line(&w, "output \"z\" %%z; output \"y1\" %%y1; output \"y3\" %%y3");
    struct graph *g = parse_graph(*state, writer_text(&w));
    clonx_session *session = open_on_device(g, "gpu", NULL);
    assert_device_agrees(session, g, NULL, 0);
    clonx_session_close(session);
}

/* A real GPU builds these quickly. */
static void all_signs_are_right_on_a_real_unit(void **state)
{
    static const char *const texts[] = {SIGNED, BYTE_DYNAMIC("u8")};
    if (!getenv("CLONX_REAL_MATRIX_UNIT"))
        skip();
    for (int i = 0; i < COUNT_OF(texts); i++) {
        check(*state, texts[i], "gpu", &(struct schedule){"tiled", 4, 8, 8, 64, 64, 32, 1, 0});
        check(*state, texts[i], "nvidia-sm80", MATRIX(32, 32, 64, 64, 64, 64, 1, 4));
        check(*state, texts[i], "nvidia-sm90", MATRIX(128, 64, 32, 64, 32, 256, 2, 3));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(dot_products_are_right), arena_test(warps_are_right),
        arena_test(warpgroups_are_right),   arena_test(a_picture_is_loaded_in_pairs_of_pixels),
        arena_test(floats_round_to_bytes),  arena_test(all_signs_are_right_on_a_real_unit),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
