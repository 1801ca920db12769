/* Launches that the planner saves: joined maps, paired products, and concatenations. */
#include "tests/unit/device_support.h"

#include "base/names.h"

static const double tolerance = 2e-5;
static const char *const plans[] = {"gpu", "cpu", "portable"};

struct count {
    const char *kind;
    int launches;
};

/* The graph has one symbol. The counts are those of the last size. */
static void check(struct arena *arena, const char *plan, const char *text, struct count first,
                  struct count second)
{
    static const int64_t sizes[] = {0, 9, 3, 1};
    struct graph *g = parse_graph(arena, text);
    clonx_session *session = open_on_device(g, plan, NULL);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_device_agrees(session, g, &sizes[i], tolerance);
    assert_int_equal(count_launches(session, first.kind), first.launches);
    assert_int_equal(count_launches(session, second.kind), second.launches);
    clonx_session_close(session);
}

static void independent_maps_share_a_launch(void **state)
{
    const char *text =
        "symbol N 0:3:9; input %x: f32[N, 8]; input %z: f32[5]\n"
        "map [i:8, j:N] { %a: f32[8, N] at [i, j] = -%x[j, i] }\n"
        "map [] { %b: f32[] at [] = %z[2] * 2.0 }\n"
        "map [i:N + 1, j:8] { %c: f32[N + 1, 8] at [i, j] = select(i < N, %x[i, j], 1.0) }\n"
        "map [i:5, j:N] { %d: f32[5, N] at [i, j] = %z[i] + %x[j, i] }\n"
        "map [j:N] { %e: f32[N] at [j] = %a[3, j] * %b[] }\n"
        "output \"c\" %c; output \"d\" %d; output \"e\" %e";
    for (int i = 0; i < COUNT_OF(plans); i++)
        check(*state, plans[i], text, (struct count){"maps", 1}, (struct count){"map", 1});
}

#define SQUEEZE                                                                                    \
    "symbol N 0:1:9; input %x: f32[N, 300]\n"                                                      \
    "const %u: f32[10, 300] = random; const %v: f32[300, 10] = random\n"                           \
    "contract [i:N, j:10] over [k:300] { s = dot %x[i, k], %u[j, k]\n"                             \
    "  %h: f32[N, 10] at [i, j] = tanh(s * 0.1) }\n"
#define EXCITE(row, element)                                                                       \
    "contract [i:N, j:300] over [k:10] { s = dot %h[" row ", k], %v[j, k]\n"                       \
    "  %y: f32[N, 300] at [i, j] = " element " }\n"                                                \
    "output \"y\" %y\n"

static void two_small_products_share_a_launch_on_a_gpu(void **state)
{
    check(*state, "gpu", SQUEEZE EXCITE("i", "s * %x[i, j]"), (struct count){"matvecs", 1},
          (struct count){"matvec", 0});
}

static void products_stay_apart_if_the_first_has_other_uses(void **state)
{
    static const char *const texts[] = {SQUEEZE EXCITE("i", "s") "output \"h\" %h",
                                        SQUEEZE EXCITE("i", "s + %h[i, 0]"),
                                        SQUEEZE EXCITE("N - 1 - i", "s")};
    for (int i = 0; i < COUNT_OF(texts); i++)
        check(*state, "gpu", texts[i], (struct count){"matvecs", 0}, (struct count){"matvec", 2});
}

#define PIECES                                                                                     \
    "symbol N 0:3:9; input %x: f32[N, 5, 8]; const %w: f32[8, 12] = random\n"                      \
    "contract [n:N, i:5, j:12] over [k:8] { s = dot %x[n, i, k], %w[k, j]\n"                       \
    "  %a: f32[N, 5, 12] at [n, i, j] = s }\n"                                                     \
    "reduce [n:N, i:5] over [k:8] { s = max %x[n, i, k]\n"                                         \
    "  %b: f32[N, 5, 8] at [n, i, k] = %x[n, i, k] - s }\n"
#define JOIN(width, element)                                                                       \
    "map [n:N, i:5, j:" #width "] { %c: f32[N, 5, " #width "] at [n, i, j] = " element " }\n"      \
    "reduce [n:N, j:" #width "] over [i:5] { s = sum %c[n, i, j] * f32(i + 1)\n"                   \
    "  %y: f32[N, " #width "] at [n, j] = s }\n"                                                   \
    "output \"y\" %y\n"

static void producers_write_straight_into_a_concatenation(void **state)
{
    const char *text =
        PIECES JOIN(20, "select(j < 12, %a[n, i, j], %b[n, i, j - 12])") "output \"b\" %b";
    for (int i = 0; i < COUNT_OF(plans); i++)
        check(*state, plans[i], text, (struct count){"maps", 0}, (struct count){"map", 0});
}

static void one_launch_copies_the_other_pieces(void **state)
{
    const char *text = PIECES JOIN(29, "select(j < 20, select(j < 8, %x[n, i, j], %a[n, i, j - 8]),"
                                       " select(j < 28, %b[n, i, j - 20], %a[n, i, 3]))");
    for (int i = 0; i < COUNT_OF(plans); i++)
        check(*state, plans[i], text, (struct count){"maps", 1}, (struct count){"map", 0});
}

static int count_kernels(struct graph *g, const char *target)
{
    const struct step_list steps = plan_for_target(g, find_target(target), NULL)->run;
    struct names seen = {0};
    int count = 0;
    for (int i = 0; i < steps.count; i++) {
        const struct launch *launch = steps.items[i].launch;
        if (launch && !names_find(&seen, launch->definition)) {
            names_set(g->arena, &seen, launch->definition, &seen);
            count++;
        }
    }
    return count;
}

/* The first three differ in a scale, a bias and a slice. A divisor stays a literal. */
static void layers_that_differ_in_numbers_share_a_kernel(void **state)
{
    const char *text = "symbol N 0:3:9; input %x: f32[N, 40]; input %s: f32[N, 8]\n"
                       "map [i:N, j:8] { %a: f32[N, 8] at [i, j] = (%s[i, j] * 0.3 + %x[i, j + 24] "
                       "+ 2.0) / 3.0 }\n"
                       "map [i:N, j:8] { %b: f32[N, 8] at [i, j] = (%a[i, j] * -0.7 + %x[i, j + 8] "
                       "+ 0.1) / 3.0 }\n"
                       "map [i:N, j:8] { %c: f32[N, 8] at [i, j] = (%b[i, j] * 1e-3 + %x[i, j + "
                       "32] + 2.0) / 3.0 }\n"
                       "map [i:N, j:8] { %d: f32[N, 8] at [i, j] = (%c[i, j] * 0.3 + %x[i, j + 24] "
                       "+ 2.0) / 7.0 }\n"
                       "output \"b\" %b; output \"d\" %d";
    assert_int_equal(count_kernels(parse_graph(*state, text), "gpu"), 2);
    check(*state, "cpu", text, (struct count){"map", 4}, (struct count){"maps", 0});
}

static void a_launch_may_have_very_many_groups(void **state)
{
    struct graph *g = parse_graph(*state, "symbol N 0:3:99999; input %x: f32[N, 2]\n"
                                          "reduce [i:N] over [k:2] { s = sum %x[i, k]\n"
                                          "  %y: f32[N, 2] at [i, k] = %x[i, k] + s }\n"
                                          "output \"y\" %y");
    clonx_session *session = open_on_device(g, "cpu", NULL);
    assert_device_agrees(session, g, (int64_t[]){65537}, tolerance);
    assert_int_equal(count_launches(session, "row"), 1);
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(independent_maps_share_a_launch),
        arena_test(two_small_products_share_a_launch_on_a_gpu),
        arena_test(products_stay_apart_if_the_first_has_other_uses),
        arena_test(producers_write_straight_into_a_concatenation),
        arena_test(one_launch_copies_the_other_pieces),
        arena_test(layers_that_differ_in_numbers_share_a_kernel),
        arena_test(a_launch_may_have_very_many_groups),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
