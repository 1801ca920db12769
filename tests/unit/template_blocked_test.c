/* What the blocked template does for CPUs, against the interpreter, on ragged sizes. */
#include "tests/unit/device_support.h"

static const double tolerance = 1e-4;

struct trial {
    const char *target;
    const struct schedule *schedule;
    int maps; /* that a run launches */
};

static void check(struct arena *arena, const char *text, struct trial trial, const int64_t *sizes,
                  int size_count)
{
    struct graph *g = parse_graph(arena, text);
    clonx_session *session = open_on_device(g, trial.target, trial.schedule);
    for (int i = 0; i < size_count; i++)
        assert_device_agrees(session, g, &sizes[i], tolerance);
    assert_int_equal(count_launches(session, "blocked"), g->outputs.count);
    assert_int_equal(count_launches(session, "map"), trial.maps);
    clonx_session_close(session);
}

/* Nibbles with a zero point and a scale for each block, and bytes with a scale for each column. */
static void quantised_weights_are_packed_once(void **state)
{
    static const char *const text =
        "symbol M 0:40:99; input %x: f32[M, 192]\n"
        "const %q: u8[43, 6, 16] = random(0, 256); const %z: u8[129] = random(0, 256)\n"
        "const %s: f32[258] = random; const %w: i8[191, 43] = random; const %t: f32[43] = random\n"
        "contract [m:M, n:43] over [p:3, b:2, k:16, h:2] {\n"
        "  weight = f32(u4(shift_right(%q[n, 2*p + b, k], u8(4*h))))\n"
        "  zero = f32(u4(shift_right(%z[3*n + p], u8(4*b))))\n"
        "  a = dot %x[m, 64*p + 32*b + 2*k + h], (weight - zero) * %s[6*n + 2*p + b]\n"
        "  %y: f32[M, 43] at [m, n] = a }\n"
        "contract [m:M, n:43] over [k:191] { a = dot %x[m, k], f32(%w[k, n]) * %t[n]\n"
        "  %v: f32[M, 43] at [m, n] = a }\n"
        "output \"y\" %y; output \"v\" %v\n";
    static const int64_t rows[] = {0, 1, 99};
    check(*state, text, (struct trial){"cpu-wide", NULL, 0}, rows, COUNT_OF(rows));
    check(*state, text, (struct trial){"portable", NULL, 0}, rows, COUNT_OF(rows));
}

/* Padded more on one side; padded on neither, but with a prologue; padded with ones. */
static void inputs_with_few_channels_are_copied_with_their_padding(void **state)
{
    static const char *const text =
        "symbol W 1:4:9; input %sized: f32[W]; input %x: f32[3, 9, 8*W]\n"
        "const %w: f32[8, 3, 3, 5] = random\n"
        "contract [o:8, y:5, x:4*W] over [c:3, i:3, j:5] { v = 2*y + i - 1; u = 2*x + j - 2\n"
        "  a = dot select(0 <= v && v < 9 && 0 <= u && u < 8*W, %x[c, v, u], 0.0), %w[o, c, i, j]\n"
        "  %y: f32[5, 4*W, 8] at [y, x, o] = a }\n"
        "contract [o:8, y:7, x:8*W - 4] over [c:3, i:3, j:5] {\n"
        "  a = dot %x[c, y + i, x + j] * 2.0 + 1.0, %w[o, c, i, j]\n"
        "  %z: f32[7, 8*W - 4, 8] at [y, x, o] = a }\n"
        "contract [o:8, y:9, x:8*W - 1] over [c:3, j:5] {\n"
        "  a = dot select(3 <= x + j, %x[c, y, x + j - 3], 1.0), %w[o, c, 0, j]\n"
        "  %p: f32[9, 8*W - 1, 8] at [y, x, o] = a }\n"
        "output \"y\" %y; output \"z\" %z; output \"p\" %p\n";
    static const int64_t widths[] = {1, 4, 9};
    check(*state, text, (struct trial){"cpu", NULL, 3}, widths, COUNT_OF(widths));
}

/* The weights outgrow the cache, so rows go in bands. The epilogue is long, and has a residual. */
static void bands_and_passes_cover_every_row(void **state)
{
    static const char *const text =
        "symbol M 0:700:999; input %x: f32[M, 24]; input %r: f32[M, 4104]\n"
        "const %w: f32[24, 4104] = random\n"
        "contract [m:M, n:4104] over [k:24] { a = dot %x[m, k], %w[k, n]\n"
        "  %y: f32[M, 4104] at [m, n] = tanh(a) + %r[m, n] }\n"
        "output \"y\" %y\n";
    static const char *const deep =
        "symbol M 0:700:999; input %x: f32[M, 2500]; const %w: f32[2500, 40] = random(-0.1, 0.1)\n"
        "contract [m:M, n:40] over [k:2500] { a = dot %x[m, k], %w[k, n]\n"
        "  %y: f32[M, 40] at [m, n] = a }\n"
        "output \"y\" %y\n";
    const struct schedule s = {"blocked", 16, 5, 32, .tile_m = 15};
    check(*state, text, (struct trial){"cpu-wide", &s, 0}, (int64_t[]){0, 1, 37}, 3);
    check(*state, deep, (struct trial){"cpu-wide", &s, 0}, (int64_t[]){1, 401}, 2);
}

/* Groups of four under a guard, and of two with a stride and a long epilogue. */
static void narrow_groups_share_vectors(void **state)
{
    static const char *const text =
        "symbol W 1:9:30; input %x: f32[5, W, 32]; input %z: f32[5, 2*W + 1, 19]\n"
        "const %w: f32[8, 4, 4, 3, 3] = random; const %b: f32[32] = random\n"
        "const %v: f32[8, 2, 2, 3] = random\n"
        "contract [y:5, x:W, g:8, o:4] over [i:3, j:3, c:4] { v = y + i - 1; u = x + j - 1\n"
        "  a = dot select(0 <= v && v < 5 && 0 <= u && u < W, %x[v, u, 4*g + c], 0.0),"
        " %w[g, o, c, i, j]\n"
        "  %y: f32[5, W, 32] at [y, x, 4*g + o] = a + %b[4*g + o] }\n"
        "contract [y:5, x:W, g:8, o:2] over [j:3, c:2] {\n"
        "  a = dot %z[y, 2*x + j, 2*g + c + 3], %v[g, o, c, j]\n"
        "  %p: f32[5, W, 16] at [y, x, 2*g + o] = tanh(a) }\n"
        "output \"y\" %y; output \"p\" %p\n";
    const struct variants chosen = variants_of(parse_graph(*state, text), "cpu", NULL);
    assert_int_equal(chosen.list.items[0].schedule.width, 8);
    assert_int_equal(chosen.list.items[0].schedule.item_n, 2);
    check(*state, text, (struct trial){"cpu", NULL, 0}, (int64_t[]){1, 9}, 2);
    check(*state, text, (struct trial){"cpu-wide", NULL, 0}, (int64_t[]){1, 9}, 2);
}

static void ragged_rows_are_stored_in_unaligned_vectors(void **state)
{
    static const char *const text =
        "symbol N 0:77:99; input %x: f32[13, 9]; input %w: f32[9, N]; input %r: f32[13, 58]\n"
        "const %v: f32[9, 58] = random\n"
        "contract [m:13, n:N] over [k:9] { a = dot %x[m, k], %w[k, n]\n"
        "  %y: f32[13, N] at [m, n] = a }\n"
        "contract [m:13, n:58] over [k:9] { a = dot %x[m, k], %v[k, n]\n"
        "  %z: f32[13, 58] at [m, n] = a + %r[m, n] }\n"
        "output \"y\" %y; output \"z\" %z\n";
    static const int64_t columns[] = {1, 15, 16, 48, 49, 99};
    check(*state, text, (struct trial){"cpu-wide", NULL, 1}, columns, COUNT_OF(columns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(quantised_weights_are_packed_once),
        arena_test(inputs_with_few_channels_are_copied_with_their_padding),
        arena_test(bands_and_passes_cover_every_row),
        arena_test(narrow_groups_share_vectors),
        arena_test(ragged_rows_are_stored_in_unaligned_vectors),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
