/* The scan, sort, scatter and filter templates against the interpreter, on ragged sizes. Seeded
 * integers lie in [-8, 8), so keys tie and destinations collide. */
#include "tests/unit/device_support.h"

/* The cpu targets differ in nothing that these templates use. */
static const char *const plans[] = {"gpu", "cpu", "portable"};

#define SIZES "symbol R 0:2:8; symbol L 0:1000:100000\n"

static const char scans[] =
    SIZES "input %n: i64[R, L]; input %x: f32[L, R]; input %y: f32[3, 300]\n"
          "scan [r:R] over [i:L] { total = sum %n[r, i]; top = max %x[i, r]\n"
          "  %total: i64[R, L] at [r, i] = total; %top: f32[L, R] at [L - 1 - i, r] = top }\n"
          "scan [c:300] over [i:3] { p = product %y[i, c]; %short: f32[3, 300] at [i, c] = p }\n"
          "scan [c:4] over [i:L] { s = sum i64(i + c); %wide: i64[L, 4] at [i, c] = s }\n"
          "output \"wide\" %wide\n"
          "output \"total\" %total; output \"top\" %top; output \"short\" %short\n";

/* The second key is NaN for half the points, and the first may be -0. */
static const char sorts[] = SIZES
    "input %n: i32[R, L]; input %x: f32[R, L]; input %y: f16[29, 3]; input %z: u64[700]\n"
    "sort [r:R] over [i:L] { first = max f32(%n[r, i]) * select(i % 2 == 0, 1.0, -1.0)\n"
    "  second = min select(%x[r, i] < 0.0, nan, %x[r, i])\n"
    "  %long: i32[R, L] at [r, i] = first }\n"
    "sort [r:R] over [i:L] { limit 37 * R - 40\n"
    "  key = min %n[r, i]; %least: i32[R, L] at [r, i] = key }\n"
    "map [r:R, i:L] { %used: i32[R, L] at [r, i] = select(i < 37 * R - 40, %least[r, i], 0) }\n"
    "sort [r:R] over [i:L] { limit 3; key = max select(i % 97 == 50, nan, f32(i // 9))\n"
    "  %top: i32[R, L] at [r, i] = key }\n"
    "map [r:R, i:L] { %three: i32[R, L] at [r, i] = select(i < 3, %top[r, i], 0) }\n"
    "sort [] over [i:29] { limit 5; key = min %z[i]; %few: i32[29] at [i] = key }\n"
    "map [i:5] { %five: i32[5] at [i] = %few[i] }\n"
    "output \"used\" %used; output \"three\" %three; output \"five\" %five\n"
    "sort [c:3] over [i:29] { key = max f32(%y[i, c]); %short: i32[29, 3] at [i, c] = key }\n"
    "sort [] over [i:700] { key = min %z[i]; %fixed: i32[700] at [i] = key }\n"
    "output \"long\" %long; output \"short\" %short; output \"fixed\" %fixed\n";

static const char scatters[] =
    SIZES "fault 0 \"out of range\"\n"
          "input %n: i32[R, L]; input %m: i32[L]; input %x: f32[R, L]\n"
          "map [r:R, c:16] { %ones: f32[R, 16] at [r, c] = 1.0 }\n"
          "scatter [r:R] over [i:L] { onto %ones; when %x[r, i] < 0.5\n"
          "  %last: f32[R, 16] at [r, checked(index(%n[r, i]) + 8, 16, 0)] = %x[r, i] }\n"
          "map [c:8, r:R] { %zeros: i32[8, R] at [c, r] = i32(c) }\n"
          "scatter [r:R] over [i:L] { onto %zeros sum; when 0 <= %m[i]\n"
          "  %sums: i32[8, R] at [checked(index(%m[i]), 8, 0), r] = %n[r, i] }\n"
          "map [r:R, i:L] { %blank: f32[R, L] at [r, i] = 0.0 }\n"
          "scatter [r:R, i:L] { onto %blank; when %n[r, i] < 0\n"
          "  %mirror: f32[R, L] at [r, L - 1 - i] = %x[r, i] }\n"
          "output \"last\" %last; output \"sums\" %sums; output \"mirror\" %mirror\n";

/* Conflict is not symmetric. The limit is below 0, or bites in the first tile, or later, or never.
 */
static const char filters[] =
    SIZES "input %x: f32[R, L]; input %n: i32[R, L]\n"
          "filter [r:R] over [i:L, j:L] { when %n[r, i] < 5; limit 150 * r - 1\n"
          "  gap = %x[r, i] - %x[r, j]; kept = max 0.0 <= gap && gap < 0.002\n"
          "  %kept: bool[R, L] at [r, i] = kept }\n"
          "output \"kept\" %kept\n";

static const int64_t ragged[][2] = {{1, 1},  {2, 0},   {0, 300}, {3, 17},
                                    {2, 64}, {2, 257}, {7, 1031}};

/* `longest` is the length of one more row. */
static void check(struct arena *arena, const char *text, int64_t longest)
{
    for (int plan = 0; plan < COUNT_OF(plans); plan++) {
        struct graph *g = parse_graph(arena, text);
        clonx_session *session = open_on_device(g, plans[plan], NULL);
        for (int i = 0; i < COUNT_OF(ragged); i++)
            assert_device_agrees(session, g, ragged[i], 1e-6);
        assert_device_agrees(session, g, (int64_t[]){2, longest}, 1e-6);
        clonx_session_close(session);
    }
}

static void test_scans(void **state)
{
    check(*state, scans, 40001);
}

static void test_sorts(void **state)
{
    check(*state, sorts, 4099);
}

static void test_scatters(void **state)
{
    check(*state, scatters, 2049);
}

static void test_filters(void **state)
{
    check(*state, filters, 2100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(test_scans),
        arena_test(test_sorts),
        arena_test(test_scatters),
        arena_test(test_filters),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
