/* The pointwise and row templates against the interpreter, on ragged sizes. */
#include "tests/unit/device_support.h"

static const double tolerance = 2e-5;
static const char *const plans[] = {"gpu", "cpu-wide", "cpu", "portable"};

/* Vectors with a broadcast, a mask and a concatenation; a transpose that allows none. */
#define MAPS                                                                                       \
    "input %a: f32[5, 32]; input %b: f32[5]; input %m: bool[48]; input %c: f32[5, 16]\n"           \
    "map [i:5, j:48] { x = select(j < 32, %a[i, j], %c[i, j - 32])\n"                              \
    "  %joined: f32[5, 48] at [i, j] = select(%m[j], tanh(x) * %b[i], select(x < 0.0, -x, 2.0)) "  \
    "}\n"                                                                                          \
    "map [i:47, j:5] { %turned: i32[47, 5] at [i, j] = i32(%joined[j, i + 1] * 0.0) + i32(i) }\n"  \
    "output \"joined\" %joined; output \"turned\" %turned\n"

#define WINDOWS                                                                                    \
    "input %p: f32[13, 14, 32]; const %f: f32[32, 3, 3] = random\n"                                \
    "contract [c:32, y:13, x:14] over [i:3, j:3] { v = y + i - 1; u = x + j - 1\n"                 \
    "  a = dot select(0 <= v && v < 13 && 0 <= u && u < 14, %p[v, u, c], 0.0), %f[c, i, j]\n"      \
    "  %depthwise: f32[13, 14, 32] at [y, x, c] = a }\n"                                           \
    "reduce [y:7, x:7, c:32] over [i:3, j:3] { v = 2*y + i - 1; u = 2*x + j - 1\n"                 \
    "  a = max select(0 <= v && v < 13 && 0 <= u, %p[v, u, c], -inf)\n"                            \
    "  %pooled: f32[7, 7, 32] at [y, x, c] = a }\n"                                                \
    "output \"depthwise\" %depthwise; output \"pooled\" %pooled\n"

#define ROWS                                                                                       \
    "symbol R 0:5:64; symbol L 0:37:5000\n"                                                        \
    "input %x: f32[R, L]; input %y: f32[7, 100]; input %z: f32[70, 48]\n"                          \
    "reduce [r:R] over [i:L] { top = max %x[r, i]; total = sum exp(%x[r, i] - top)\n"              \
    "  %softmax: f32[R, L] at [r, i] = exp(%x[r, i] - top) / total; %top: f32[R] at [r] = top }\n" \
    "reduce [r:7] over [i:100] { mean = sum %y[r, i] / 100.0\n"                                    \
    "  %centred: f32[7, 100] at [r, i] = %y[r, i] - mean }\n"                                      \
    "reduce [r:7] over [i:100] { least = min %y[r, i]\n"                                           \
    "  first = min select(%y[r, i] == least, i64(i), i64(100)); %argmin: i64[7] at [r] = first "   \
    "}\n"                                                                                          \
    "reduce [c:48] over [i:70] { a = sum %z[i, c]\n"                                               \
    "  %by_column: f32[70, 48] at [i, c] = %z[i, c] * a }\n"                                       \
    "output \"softmax\" %softmax; output \"top\" %top; output \"centred\" %centred\n"              \
    "output \"argmin\" %argmin; output \"by_column\" %by_column\n"

#define MATRIX_VECTOR                                                                              \
    "input %v: f32[203]; const %w: f32[45, 203] = random; const %t: f32[203, 44] = random\n"       \
    "contract [n:45] over [k:203] { a = dot %v[k], %w[n, k]; %along: f32[45] at [n] = a }\n"       \
    "contract [n:44] over [k:203] { a = dot %v[k], %t[k, n]; %across: f32[44] at [n] = a }\n"      \
    "output \"along\" %along; output \"across\" %across\n"

static const int64_t row_sizes[][2] = {{1, 1}, {3, 4099}, {64, 16}, {2, 0}, {0, 9}, {5, 37}};

static void check_rows(struct arena *arena, const char *target, const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, ROWS MATRIX_VECTOR);
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = 0; i < COUNT_OF(row_sizes); i++)
        assert_device_agrees(session, g, row_sizes[i], tolerance);
    assert_int_equal(count_launches(session, "row"), 4);
    assert_int_equal(count_launches(session, "matvec"), 2);
    clonx_session_close(session);
}

static void check_pointwise(struct arena *arena, const char *target,
                            const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, MAPS WINDOWS);
    clonx_session *session = open_on_device(g, target, schedule);
    assert_device_agrees(session, g, NULL, tolerance);
    assert_int_equal(count_launches(session, "map"), 2);
    assert_int_equal(count_launches(session, "window"), 2);
    clonx_session_close(session);
}

static void maps_and_windows_are_right_under_each_plan(void **state)
{
    for (int i = 0; i < COUNT_OF(plans); i++)
        check_pointwise(*state, plans[i], NULL);
}

static void windows_that_share_loads_are_right(void **state)
{
    check_pointwise(*state, "gpu", &(struct schedule){"pointwise", 4, .item_m = 7});
}

/* The window's tensors are large enough to be prefetched. */
static void vectors_overlap_where_rows_are_ragged(void **state)
{
    static const char *const text =
        "input %p: f32[40, 32, 58]; const %f: f32[3, 3, 58] = random; input %b: f32[21]\n"
        "map [y:40, c:21] { %part: f32[40, 21] at [y, c] = %p[y, 5, c + 3] * %b[c] }\n"
        "contract [c:58, y:40, x:32] over [i:3, j:3] { v = y + i - 1; u = x + j - 1\n"
        "  a = dot select(0 <= v && v < 40 && 0 <= u && u < 32, %p[v, u, c], 0.0), %f[i, j, c]\n"
        "  %y: f32[40, 32, 58] at [y, x, c] = a }\n"
        "output \"part\" %part; output \"y\" %y\n";
    assert_int_equal(
        variants_of(parse_graph(*state, text), "cpu-wide", NULL).list.items[0].schedule.width, 16);
    struct graph *g = parse_graph(*state, text);
    clonx_session *session = open_on_device(g, "cpu-wide", NULL);
    assert_device_agrees(session, g, NULL, tolerance);
    clonx_session_close(session);
}

/* Each lane in turn holds a NaN of either sign, and the last rows hold none. */
static void the_largest_magnitude_keeps_a_nan(void **state)
{
    struct graph *g = parse_graph(
        *state, "input %x: f32[36, 16]\n"
                "map [r:36, i:16] { %y: f32[36, 16] at [r, i] =\n"
                "  select(r == i, nan, select(r == i + 16, -nan, %x[r, i])) }\n"
                "reduce [r:36] over [i:16] { a = max abs(%y[r, i]); %peak: f32[36] at [r] = a }\n"
                "output \"peak\" %peak\n");
    clonx_session *session = open_on_device(g, "cpu-wide", NULL);
    assert_device_agrees(session, g, NULL, 0);
    assert_int_equal(count_launches(session, "row"), 1);
    clonx_session_close(session);
}

static void rows_are_right_under_each_plan(void **state)
{
    for (int i = 0; i < COUNT_OF(plans); i++)
        check_rows(*state, plans[i], NULL);
}

static void rows_are_right_however_many_share_them(void **state)
{
    check_rows(*state, "gpu", &(struct schedule){"row", 4, .slices = 2});
    check_rows(*state, "gpu", &(struct schedule){"row", 4, .slices = 256});
}

static void a_long_row_is_split_and_stays_accurate(void **state)
{
    for (int i = 0; i < COUNT_OF(plans); i++) {
        struct graph *g = parse_graph(
            *state,
            "input %x: f32[2, 300007]\n"
            "reduce [r:2] over [i:300007] { top = max %x[r, i]; total = sum exp(%x[r, i] - top)\n"
            "  %y: f32[2, 300007] at [r, i] = %x[r, i] * total; %total: f32[2] at [r] = total }\n"
            "output \"y\" %y; output \"total\" %total\n");
        clonx_session *session = open_on_device(g, plans[i], NULL);
        assert_device_agrees(session, g, NULL, 1e-6);
        assert_int_equal(count_launches(session, "row"), 4);
        clonx_session_close(session);
    }
}

/* Partly in registers, then unrolled, then step by step; and two accumulators in one pass. */
static void rows_too_long_to_hold_are_right(void **state)
{
    struct graph *g = parse_graph(
        *state,
        "input %x: f32[2, 40004]; input %z: f32[3, 5003]\n"
        "reduce [r:2] over [i:40004] { top = max %x[r, i]; total = sum exp(%x[r, i] - top)\n"
        "  %y: f32[2, 40004] at [r, i] = exp(%x[r, i] - top) / total * 40004.0 }\n"
        "reduce [r:3] over [i:5003] { low = min %z[r, i]; high = max %z[r, i]\n"
        "  total = sum %z[r, i] - low; %s: f32[3] at [r] = total / (high - low) }\n"
        "output \"y\" %y; output \"s\" %s\n");
    clonx_session *session = open_on_device(g, "gpu", NULL);
    assert_device_agrees(session, g, NULL, tolerance);
    assert_int_equal(count_launches(session, "row"), 2);
    clonx_session_close(session);
}

static void halves_move_eight_at_a_time(void **state)
{
    struct graph *g =
        parse_graph(*state, "input %x: f16[9, 200]\n"
                            "reduce [r:9] over [i:200] { top = max f32(%x[r, i])\n"
                            "  %y: f16[9, 200] at [r, i] = f16(f32(%x[r, i]) - top) }\n"
                            "output \"y\" %y\n");
    clonx_session *session = open_on_device(g, "gpu", &(struct schedule){"row", 8, .slices = 32});
    assert_device_agrees(session, g, NULL, 0);
    clonx_session_close(session);
}

/* Ragged and dynamic; batched, with a load that runs the other way; few channels; other types. */
#define TRANSPOSES                                                                                 \
    "symbol R 0:100:200; symbol C 0:131:200\n"                                                     \
    "input %a: f32[R, C]; input %b: f32[2, 72, 6, 14]; input %c: f32[2, 6, 14, 72]\n"              \
    "input %d: u8[3001, 3]; input %e: f16[136, 72]; input %f: i64[91, 93]\n"                       \
    "map [i:R, j:C] { %p: f32[C, R] at [j, i] = select(i < 1, 0.0, %a[i - 1, j]) }\n"              \
    "map [n:2, c:72, y:6, x:14] { v = %b[n, c, y, x] * 2.0\n"                                      \
    "  %q: f32[2, 6, 14, 72] at [n, y, x, c] = %c[n, y, x, c] - v\n"                               \
    "  %r: f32[2, 6, 14, 72] at [n, y, x, c] = v }\n"                                              \
    "map [i:3001, c:3] { %s: f32[3, 3001] at [c, i] = f32(%d[i, c]) }\n"                           \
    "map [i:136, j:72] { %t: f16[72, 136] at [j, i] = %e[i, j] }\n"                                \
    "map [i:91, j:93] { %u: i64[93, 91] at [j, i] = %f[i, j] }\n"                                  \
    "output \"p\" %p; output \"q\" %q; output \"r\" %r; output \"s\" %s\n"                         \
    "output \"t\" %t; output \"u\" %u\n"

static void transposes_are_right_under_each_plan(void **state)
{
    static const int64_t sizes[][2] = {{0, 5}, {1, 1}, {64, 200}, {100, 131}};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        struct graph *g = parse_graph(*state, TRANSPOSES);
        clonx_session *session = open_on_device(g, plans[i], NULL);
        for (int j = 0; j < COUNT_OF(sizes); j++)
            assert_device_agrees(session, g, sizes[j], 0);
        assert_int_equal(count_launches(session, "transpose"), 5);
        clonx_session_close(session);
    }
}

/* A GroupNorm with its channels last: ten of them lie together. */
static void rows_in_separate_runs_are_right(void **state)
{
    struct graph *g = parse_graph(
        *state, "input %x: f32[1100, 40]\n"
                "reduce [r:4] over [p:1100, c:10] { x = %x[p, 10*r + c]; mean = sum x / 11000.0\n"
                "  %y: f32[1100, 40] at [p, 10*r + c] = x - mean }\n"
                "output \"y\" %y\n");
    clonx_session *session = open_on_device(g, "gpu", NULL);
    assert_device_agrees(session, g, NULL, tolerance);
    clonx_session_close(session);
}

/* Four thousand million elements are too many to test, so the arithmetic is made that large. */
static void indices_beyond_32_bits_are_exact(void **state)
{
    struct graph *g =
        parse_graph(*state, "symbol N 1:5:100000; input %x: f32[N]\n"
                            "map [i:N] { %y: f32[N] at [i] = %x[(i * 1000003 * N) // 7 % N]\n"
                            "  %z: i64[N] at [i] = i64(i * N * N) }\n"
                            "output \"y\" %y; output \"z\" %z\n");
    clonx_session *session = open_on_device(g, "portable", NULL);
    assert_device_agrees(session, g, (int64_t[]){99991}, 0);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(maps_and_windows_are_right_under_each_plan),
        arena_test(windows_that_share_loads_are_right),
        arena_test(vectors_overlap_where_rows_are_ragged),
        arena_test(the_largest_magnitude_keeps_a_nan),
        arena_test(rows_are_right_under_each_plan),
        arena_test(rows_are_right_however_many_share_them),
        arena_test(a_long_row_is_split_and_stays_accurate),
        arena_test(rows_too_long_to_hold_are_right),
        arena_test(rows_in_separate_runs_are_right),
        arena_test(halves_move_eight_at_a_time),
        arena_test(transposes_are_right_under_each_plan),
        arena_test(indices_beyond_32_bits_are_exact),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
