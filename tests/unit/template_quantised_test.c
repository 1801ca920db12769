/* The GEMMs that unpack quantised weights on their way to local memory, against the interpreter. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

#include <math.h>

static const double exact_products = 2e-5;

#define PRODUCT(name, n, k, weights)                                                               \
    "contract [i:M, n:" #n "] over [k:" #k "] fp16 { s = dot f32(%x[i, k]), " weights "\n"         \
    "  %" name ": f32[M, " #n "] at [i, n] = s }; output \"" name "\" %" name "\n"

#define FIELD(type, bits, byte, number)                                                            \
    "f32(" type "(shift_right(" byte ", u8(" #bits "*((" number ") % (8 // " #bits "))))))"

#define WEIGHTS                                                                                    \
    "symbol M 17:21:64; input %x: f16[M, 352]\n"                                                   \
    "const %q: u8[19, 11, 16] = random(0, 256); const %z: u8[19, 6] = random(0, 256)\n"            \
    "const %s: f16[19, 11] = random(0, 0.1); const %p: u8[1600] = random(0, 256)\n"                \
    "const %b: i8[77, 48] = random(-128, 128); const %t: f32[4, 32] = random(0, 0.1)\n"

/* As MatMulNBits has them, and as DequantizeLinear does. */
#define BLOCKS                                                                                     \
    PRODUCT("blocks", 19, 352,                                                                     \
            "(" FIELD("u4", 4, "%q[n, k // 32, k // 2 % 16]", "k") " - " FIELD(                    \
                "u4", 4, "%z[n, k // 64]", "k // 32") ") * f32(%s[n, k // 32])")
#define COLUMNS                                                                                    \
    PRODUCT("columns", 32, 100, FIELD("i4", 4, "%p[16*k + n // 2]", "n") " * %t[k // 32, n]")
#define BYTES PRODUCT("bytes", 77, 48, "(f32(%b[n, k]) - 3.0) * f32(%s[n % 19, k // 16])")
#define CRUMBS PRODUCT("crumbs", 75, 80, FIELD("i2", 2, "%p[20*n + k // 4]", "k"))

/* With scales of three bits, no weight is rounded on its way to a half. */
static void shorten_scales(struct graph *g)
{
    for (int i = 0; i < g->values.count; i++) {
        const struct value *v = g->values.items[i];
        for (int64_t j = 0; v->data && dtype_is_float(v->type) && j < shape_size(g, &v->shape)->min;
             j++) {
            const double scale = ceil(scalar_load(v->type, v->data, j).f * 64) / 512;
            scalar_store(v->type, (void *)v->data, j, (union scalar){.f = scale});
        }
    }
}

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
