/* The matrix-vector template against the interpreter, with weights in each form. */
#include "tests/unit/device_support.h"

static const double tolerance = 2e-5;
static const char *const plans[] = {"gpu", "cpu-wide", "cpu", "portable"};

#define PRODUCT(name, n, k, weights)                                                               \
    "contract [i:M, n:" #n "] over [k:" #k "] { s = dot %x[i, k], " weights "\n"                   \
    "  %" name ": f32[M, " #n "] at [i, n] = s + %bias[n] }\n"                                     \
    "output \"" name "\" %" name "\n"

#define WEIGHTS                                                                                    \
    "input %x: f32[M, 352]; const %bias: f32[96] = random\n"                                       \
    "const %w: f32[67, 45] = random; const %h: f16[37, 200] = random\n"                            \
    "const %b: i8[77, 48] = random(-128, 128); const %q: u8[19, 11, 16] = random(0, 256)\n"        \
    "const %z: u8[19, 6] = random(0, 256); const %s: f32[19, 11] = random(0, 0.1)\n"               \
    "const %p: u8[1200] = random(0, 256)\n"

#define NIBBLE(type, byte, number) "f32(" type "(shift_right(" byte ", u8(4*((" number ") % 2)))))"
#define BLOCKS                                                                                     \
    "(" NIBBLE("u4", "%q[n, k // 32, k // 2 % 16]",                                                \
               "k") " - " NIBBLE("u4", "%z[n, k // 64]", "k // 32") ") * %s[n, k // 32]"

static const char *const products[] = {
    PRODUCT("ragged", 45, 67, "%w[k, n]"),
    PRODUCT("halves", 37, 200, "f32(%h[n, k])"),
    PRODUCT("bytes", 48, 77, "(f32(%b[k, n]) - 3.0) * (%bias[n] * 0.01)"),
    PRODUCT("rows_of_bytes", 77, 48, "(f32(%b[n, k]) - 0.5) * 0.01"),
    PRODUCT("blocks", 19, 352, BLOCKS),
    PRODUCT("signed", 24, 100, NIBBLE("i4", "%p[(24*k + n) // 2]", "n") " * 0.1"),
    PRODUCT("crumbs", 75, 64, "f32(u2(shift_right(%p[16*n + k // 4], u8(2*(k % 4))))) * 0.1"),
};

static struct graph *graph_with_rows(struct arena *arena, const char *range)
{
    const char *text = arena_printf(arena, "symbol M %s\n%s", range, WEIGHTS);
    for (int i = 0; i < COUNT_OF(products); i++)
        text = arena_printf(arena, "%s%s", text, products[i]);
    return parse_graph(arena, text);
}

static void check(struct arena *arena, const char *plan, int64_t most_rows,
                  const struct schedule *schedule)
{
    struct graph *g = graph_with_rows(arena, arena_printf(arena, "0:1:%d", (int)most_rows));
    clonx_session *session = open_on_device(g, plan, schedule);
    for (int64_t rows = most_rows; rows > 0; rows--)
        assert_device_agrees(session, g, &rows, tolerance);
    assert_int_equal(count_launches(session, "matvec"), COUNT_OF(products));
    assert_device_agrees(session, g, (int64_t[]){0}, tolerance);
    clonx_session_close(session);
}

static void each_form_of_weights_is_right_under_each_plan(void **state)
{
    for (int i = 0; i < COUNT_OF(plans); i++)
        check(*state, plans[i], 2, NULL);
}

static void several_rows_and_columns_may_share_a_work_item(void **state)
{
    check(*state, "gpu", 4,
          &(struct schedule){"matvec", .item_m = 3, .item_n = 2, .tile_n = 2, .slices = 4});
}

static void few_rows_of_many_take_one_launch_and_unpack_nothing(void **state)
{
    for (int i = 0; i < 2; i++) {
        struct graph *g =
            parse_graph(*state, "symbol M 0:40:64\n" WEIGHTS PRODUCT("blocks", 19, 352, BLOCKS)
                                    PRODUCT("ragged", 45, 67, "%w[k, n]"));
        clonx_session *session = open_on_device(g, plans[i], NULL);
        assert_device_agrees(session, g, (int64_t[]){1}, tolerance);
        assert_int_equal(count_launches(session, "matvec"), 2);
        assert_int_equal(count_launches(session, "map") + count_launches(session, "transpose"), 0);
        assert_device_agrees(session, g, (int64_t[]){17}, tolerance);
        assert_int_equal(count_launches(session, "matvec"), 0);
        clonx_session_close(session);
    }
}

#define LONG_WEIGHTS                                                                               \
    "input %x: f32[M, 608]; const %bias: f32[96] = random; const %gain: f32[608] = random\n"       \
    "const %q: u8[37, 19, 16] = random(0, 256); const %z: u8[37, 10] = random(0, 256)\n"           \
    "const %s: f32[37, 19] = random(0, 0.1); const %h: f16[37, 38] = random(0, 0.1)\n"             \
    "const %b: i8[37, 608] = random(-128, 128)\n"

/* Neither the columns nor the chunks fill the last work-group's passes or slabs. */
static void streams_are_right_in_any_number_of_passes_and_slabs(void **state)
{
    const char *text = "symbol M 0:1:16\n" LONG_WEIGHTS PRODUCT("blocks", 37, 608, BLOCKS)
        PRODUCT("short_blocks", 36, 608,
                NIBBLE("i4", "%q[n, k // 32, k // 2 % 16]", "k") " * f32(%h[n, k // 16])")
            PRODUCT("bytes", 37, 608, "f32(%b[n, k]) * f32(%h[n, k // 32])");
    const struct schedule s = {"matvec",    .item_m = 2,  .item_n = 2,
                               .tile_n = 3, .slices = 16, .stages = 3};
    for (int i = 0; i < 2; i++) {
        struct graph *g = parse_graph(*state, text);
        clonx_session *session = open_on_device(g, "gpu", i ? &s : NULL);
        for (int64_t rows = 1; rows <= 16; rows += i ? 2 : 14)
            assert_device_agrees(session, g, &rows, tolerance);
        assert_int_equal(count_launches(session, "matvec"), 3);
        clonx_session_close(session);
    }
}

/* Its second result stands for a residual, which a later layer reads. */
static void one_row_is_normalised_and_multiplied_twice_in_one_launch(void **state)
{
    struct graph *g = parse_graph(
        *state, "symbol M 0:1:40\n" LONG_WEIGHTS
                "reduce [i:M] over [k:608] { mean = sum %x[i, k]; t = %x[i, k] - mean / 608.0\n"
                "  top = max t; %y: f32[M, 608] at [i, k] = t / top * %gain[k]\n"
                "  %r: f32[M, 608] at [i, k] = t }\n"
                "contract [i:M, n:37] over [k:608] { s = dot %y[i, k], " BLOCKS "\n"
                "  %gate: f32[M, 37] at [i, n] = s }\n"
                "contract [i:M, n:37] over [k:608] { s = dot %y[i, k], " BLOCKS "\n"
                "  %out: f32[M, 37] at [i, n] = s * tanh(%gate[i, n]) }\n"
                "output \"out\" %out; output \"r\" %r");
    clonx_session *session = open_on_device(g, "gpu", NULL);
    for (int64_t rows = 1; rows <= 2; rows++) {
        assert_device_agrees(session, g, &rows, tolerance);
        assert_int_equal(count_launches(session, "row"), rows - 1);
        assert_int_equal(count_launches(session, "matvec"), rows);
    }
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(each_form_of_weights_is_right_under_each_plan),
        arena_test(several_rows_and_columns_may_share_a_work_item),
        arena_test(few_rows_of_many_take_one_launch_and_unpack_nothing),
        arena_test(streams_are_right_in_any_number_of_passes_and_slabs),
        arena_test(one_row_is_normalised_and_multiplied_twice_in_one_launch),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
