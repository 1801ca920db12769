/* The GEMMs that unpack quantised weights on their way to local memory, against the interpreter. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

static const double exact_products = 2e-5;

static void check(struct arena *arena, const char *products, const char *target,
                  const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, arena_printf(arena, "%s%s", WEIGHTS, products));
    shorten_scales(g);
    const struct plan *plan = plan_for_target(g, find_target(target), schedule);
    assert_int_equal(plan->prepare.count, 0);
    for (int i = 0; i < plan->run.count; i++) {
        if (plan->run.items[i].launch)
            assert_contains(plan->run.items[i].launch->definition, " words_0 = ");
    }
    clonx_session *session = open_on_device(g, target, schedule);
    assert_device_agrees(session, g, NULL, exact_products);
    clonx_session_close(session);
}

static void tiles_of_floats_are_right(void **state)
{
    check(*state, BLOCKS COLUMNS BYTES CRUMBS, "gpu",
          &(struct schedule){"tiled", 4, 4, 4, 16, 32, 32, 1, 0});
}

static void tiles_of_pairs_are_right(void **state)
{
    check(*state, BLOCKS BYTES, "amd-dot", &(struct schedule){"tiled", 4, 4, 4, 16, 32, 32, 1, 0});
}

static void warps_are_right(void **state)
{
    check(*state, COLUMNS BYTES CRUMBS, "nvidia-sm80", MATRIX(32, 16, 32, 16, 32, 64, 2, 2));
}

static void warpgroups_are_right(void **state)
{
    check(*state, BLOCKS, "nvidia-sm90", MATRIX(128, 64, 64, 64, 64, 64, 1, 4));
}

/* A gate is computed once for many rows, and by the product itself for a few. */
static void a_prologue_is_not_repeated_for_each_column_of_tiles(void **state)
{
    struct graph *g = parse_graph(
        *state, "symbol M 1:1:4096; input %x: f16[M, 4096]; const %w: i8[2048, 2048] = random\n"
                "contract [m:M, n:2048] over [k:2048] fp16 {\n"
                "  a = dot f32(%x[m, k]) * f32(%x[m, k + 2048]), f32(%w[n, k])\n"
                "  %y: f32[M, 2048] at [m, n] = a }; output \"y\" %y");
    const char *const names[] = {"gpu", "nvidia-sm90"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const struct plan *plan = plan_for_target(g, find_target(names[i]), NULL);
        for (int64_t rows = 1; rows <= 100; rows += 99) {
            int launches = 0;
            for (const struct step *s = plan->run.items; s < plan->run.items + plan->run.count; s++)
                launches += s->launch && expr_evaluate(plan->g, s->items, &rows).i > 0;
            assert_int_equal(launches, rows > 1 ? 2 : 1);
        }
    }
}

static void a_decoder_gets_tiles_for_long_prompts(void **state)
{
    struct graph *g = parse_graph(
        *state, "symbol M 1:1:8192; input %x: f16[M, 2048]; const %w: i8[2048, 2048] = random\n"
                "contract [m:M, n:2048] over [k:2048] fp16 { a = dot f32(%x[m, k]), f32(%w[n, k])\n"
                "  %y: f32[M, 2048] at [m, n] = a }; output \"y\" %y");
    const struct variants variants = variants_of(g, "nvidia-sm90", NULL);
    int64_t tile = 0;
    for (const struct variant *v = variants.list.items;
         v < variants.list.items + variants.list.count; v++)
        tile += expr_evaluate(g, v->applies, (int64_t[]){4096}).i * v->schedule.tile_m *
                v->schedule.tile_n;
    assert_true(tile >= 128 * 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(tiles_of_floats_are_right),
        arena_test(tiles_of_pairs_are_right),
        arena_test(warps_are_right),
        arena_test(warpgroups_are_right),
        arena_test(a_decoder_gets_tiles_for_long_prompts),
        arena_test(a_prologue_is_not_repeated_for_each_column_of_tiles),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
