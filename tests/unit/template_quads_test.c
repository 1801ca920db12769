/* The integer GEMM for devices without local memory, against the interpreter and to the bit. */
#include "tests/unit/device_support.h"

static void check(struct arena *arena, const char *text, const char *target,
                  const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, text);
    clonx_session *session = open_on_device(g, target, schedule);
    static const int64_t rows[] = {0, 1, 29};
    for (int i = 0; i < COUNT_OF(rows); i++)
        assert_device_agrees(session, g, &rows[i], 0);
    assert_int_equal(count_launches(session, "quads"), g->outputs.count);
    clonx_session_close(session);
}

/* The maps make bytes of the whole range. The zero point of the padding is known only in the run.
 */
static void blocks_cover_a_padded_convolution(void **state)
{
    static const char *const text =
        "symbol M 0:20:29; input %r: f32[M, 24]\n"
        "const %w: u8[41, 3, 24] = random(0, 256); const %z: u8[41] = random(0, 256)\n"
        "map [m:M, c:24] { %x: i8[M, 24] at [m, c] = i8(%r[m, c] * 140.0) }\n"
        "input %p: i8[1]\n"
        "contract [m:M, n:41] over [t:3, c:24] { u = m + t - 1\n"
        "  a = dot select(0 <= u && u < M, i32(%x[u, c]) - i32(%p[0]), i32(0)),\n"
        "      i32(%w[n, t, c]) - i32(%z[n])\n"
        "  %y: i32[M, 41] at [m, n] = a }\n"
        "output \"y\" %y\n";
    check(*state, text, "cpu-wide", &(struct schedule){"quads", 16, 3, 16, 12, .tile_n = 32});
    check(*state, text, "portable", NULL);
}

/* Two products of 255 and -65 overflow 16 bits, and two of 255 and -64 do not. */
static void only_small_weights_stay_whole_bytes(void **state)
{
    for (int weight = -65; weight <= -64; weight++) {
        const char *text = arena_printf(
            *state,
            "symbol M 0:20:29; input %%r: f32[M, 8]; const %%w: i8[8, 16] = %d\n"
            "map [m:M, k:8] { %%x: u8[M, 8] at [m, k] = u8(%%r[m, k] + 255.9) }\n"
            "contract [m:M, n:16] over [k:8] { a = dot i32(%%x[m, k]), i32(%%w[k, n])\n"
            "  %%y: i32[M, 16] at [m, n] = a }\n"
            "output \"y\" %%y\n",
            weight);
        const struct variants chosen = variants_of(parse_graph(*state, text), "cpu", NULL);
        assert_int_equal(chosen.list.items[0].schedule.tile_k, weight == -64 ? 4 : 0);
        check(*state, text, "cpu", NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(blocks_cover_a_padded_convolution),
        arena_test(only_small_weights_stay_whole_bytes),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
