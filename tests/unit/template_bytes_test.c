/* Integer products in the templates for GPUs, which must equal the interpreter's to the bit. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

#include <stdlib.h>

#define SIGNED BYTE_DYNAMIC("i8") BYTE_DENSE BYTE_CONVOLUTION BYTE_PADDED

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
    check(*state, SIGNED, "gpu", &(struct schedule){"tiled", 4, 4, 4, 32, 32, 64, 2, 0});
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
        arena_test(dot_products_are_right),
        arena_test(warps_are_right),
        arena_test(warpgroups_are_right),
        arena_test(all_signs_are_right_on_a_real_unit),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
