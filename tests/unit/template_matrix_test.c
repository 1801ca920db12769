/* The matrix-unit template against the interpreter, on sizes that no tile divides. Where the device
 * has no such unit, its instructions run in software. */
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"
#include "tests/unit/software_matrix_unit.h"

#include <stdlib.h>
#include <string.h>

static const double exact_products = 2e-5;
static const double rounded_products = 2e-3;

static const int64_t dynamic_sizes[][4] = {{2, 17, 9, 133}, {1, 1, 1, 1}, {2, 1, 2, 0}};

static void check(struct arena *arena, const char *target, const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, TRANSPOSED DENSE CONVOLUTION PLANAR_CONVOLUTION);
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = COUNT_OF(dynamic_sizes) - 1; i >= 0; i--)
        assert_device_agrees(session, g, dynamic_sizes[i], exact_products);
    assert_int_equal(count_launches(session, "matrix"), 4);
    clonx_session_close(session);
}

static void warps_are_right(void **state)
{
    check(*state, "nvidia-sm80", MATRIX(32, 32, 32, 64, 64, 32, 1, 4));
}

static void sliced_warps_are_right(void **state)
{
    check(*state, "nvidia-sm80", MATRIX(32, 16, 32, 32, 32, 128, 4, 2));
}

static void warpgroups_are_right(void **state)
{
    check(*state, "nvidia-sm90", MATRIX(128, 64, 128, 128, 128, 64, 1, 4));
}

static void sliced_warpgroups_are_right(void **state)
{
    check(*state, "nvidia-sm90", MATRIX(128, 128, 64, 128, 64, 128, 2, 3));
}

static void floats_are_rounded_only_where_the_node_allows_it(void **state)
{
    for (enum precision precision = PRECISION_FP32; precision <= PRECISION_FP16; precision++) {
        struct graph *g = parse_graph(*state, ROUNDED);
        for (int i = 0; i < g->nodes.count; i++)
            g->nodes.items[i]->precision = precision;
        clonx_session *session = open_on_device(g, "nvidia-sm80", NULL);
        assert_device_agrees(session, g, NULL, rounded_products);
        assert_int_equal(count_launches(session, "matrix"), precision == PRECISION_FP32 ? 0 : 2);
        clonx_session_close(session);
    }
}

/* Few rows take the matrix-vector kernel, which reads the weights as the unit has padded them. */
static void padded_weights_serve_few_rows(void **state)
{
    static const int depths[] = {3, 6, 12, 21};
    static const int64_t rows[] = {1, 3, 20};
    struct writer w = {.arena = *state};
    writer_line(&w, "symbol M 1:1:32");
    for (int i = 0; i < COUNT_OF(depths); i++) {
        const int k = depths[i];
        writer_line(&w, "input %%x%d: f16[M, %d]; const %%w%d: f16[24, %d] = random", i, k, i, k);
        writer_line(&w, "contract [m:M, n:24] over [k:%d] {", k);
        writer_line(&w, "  a = dot f32(%%x%d[m, k]), f32(%%w%d[n, k])", i, i);
        writer_line(&w, "  %%y%d: f32[M, 24] at [m, n] = a }; output \"y%d\" %%y%d", i, i, i);
    }
    struct graph *g = parse_graph(*state, writer_text(&w));
    clonx_session *session = open_on_device(g, "nvidia-sm80", NULL);
    for (int i = 0; i < COUNT_OF(rows); i++) {
        assert_device_agrees(session, g, &rows[i], exact_products);
        assert_int_equal(count_launches(session, "matvec"), rows[i] < 20 ? COUNT_OF(depths) : 0);
    }
    clonx_session_close(session);
}

static void tiles_leave_the_driver_its_share_of_local_memory(void **state)
{
    for (int columns = 64; columns <= 4096; columns = columns * 3 / 2) {
        struct writer w = {.arena = *state};
        writer_line(&w, "symbol M 1:128:4096; input %%x: f16[M, 576]; input %%w: f16[%d, 576]",
                    columns);
        writer_line(&w, "contract [m:M, n:%d] over [k:576] {", columns);
        writer_line(&w, "  a = dot f32(%%x[m, k]), f32(%%w[n, k])");
        writer_line(&w, "  %%y: f32[M, %d] at [m, n] = a }; output \"y\" %%y", columns);
        struct graph *g = parse_graph(*state, writer_text(&w));
        const struct plan *plan = plan_for_target(g, find_target("nvidia-sm80"), NULL);
        for (int i = 0; i < plan->run.count; i++) {
            if (plan->run.items[i].launch)
                assert_in_range(plan->run.items[i].launch->tile_bytes, 1, 47 * 1024);
        }
    }
}

/* Whether a product of six tiles is right once its kernel has `wrong` in place of `wait`. */
static bool survives(struct arena *arena, const char *wait, const char *wrong)
{
    struct graph *g = parse_graph(
        arena, "input %x: f16[64, 384]; input %w: f16[16, 384]\n"
               "contract [m:64, n:16] over [k:384] { a = dot f32(%x[m, k]), f32(%w[n, k])\n"
               "  %y: f32[64, 16] at [m, n] = a }; output \"y\" %y");
    struct plan *plan =
        plan_for_target(g, find_target("nvidia-sm90"), MATRIX(128, 64, 16, 64, 16, 64, 1, 4));
    struct manifest manifest;
    struct error err;
    assert_true(build_manifest(g, &plan, 1, &manifest, &err));
    Bundle__Manifest *form = manifest.forms.items[0];
    form->plans[0]->n_self_checks = 0;
    int edits = 0;
    for (size_t i = 0; i < form->n_kernels; i++) {
        char *found = strstr(form->kernels[i]->source, wait);
        if (found) {
            memcpy(found, wrong, strlen(wait));
            edits++;
        }
    }
    assert_int_equal(edits, 1);
    use_software_matrix_unit(arena, form);
    clonx_model *model = open_manifest(arena, &manifest, "nvidia-sm90");
    clonx_session *session = NULL;
    assert_null(clonx_session_create(model, NULL, &session));
    const struct tensor *actual = device_outputs(session, g, NULL, NULL);
    clonx_session_close(session);
    clonx_model_close(model);
    return first_difference(actual, interpret_outputs(g, NULL, NULL), exact_products) < 0;
}

/* A wait for more than is needed is only slow. */
static void the_software_unit_catches_a_wrong_wait_count(void **state)
{
    if (getenv("CLONX_REAL_MATRIX_UNIT"))
        skip();
    assert_true(survives(*state, "AWAIT_COPIES(1)", "AWAIT_COPIES(0)"));
    assert_false(survives(*state, "AWAIT_COPIES(1)", "AWAIT_COPIES(2)"));
    assert_false(survives(*state, "AWAIT_PRODUCTS(1)", "AWAIT_PRODUCTS(2)"));
}

/* Each map needs rows that other groups have written. All numbers are small integers, so exact. */
static struct graph *make_layers(struct arena *arena)
{
    struct writer w = {.arena = arena};
    writer_line(&w, "symbol M 1:40:100000; input %%x0: f32[M, 256]");
    writer_line(&w, "map [n:256, k:256] { %%w: f16[256, 256] at [n, k] = f16(f32(n*k %% 7 - 3)) }");
    for (int i = 0; i < 2; i++) {
        writer_line(&w, "map [m:M, k:256] { %%h%d: f16[M, 256] at [m, k] =", i);
        writer_line(&w, "  f16(floor(%%x%d[M - 1 - m, k] * 2.0)) }", i);
        writer_line(&w, "contract [m:M, n:256] over [k:256] { a = dot f32(%%h%d[m, k]),", i);
        writer_line(&w, "  f32(%%w[n, k]); %%x%d: f32[M, 256] at [m, n] = a }", i + 1);
    }
    writer_line(&w, "output \"y\" %%x2");
    return parse_graph(arena, writer_text(&w));
}

/* In software the last group starts first, so the first run changes to tickets. Each later one
 * needs the counters that the one before left. */
static void short_launches_run_as_one(void **state)
{
    struct graph *g = make_layers(*state);
    clonx_session *session = open_on_device(g, "nvidia-sm90", NULL);
    for (int64_t rows = 40; rows > 36; rows--) {
        assert_device_agrees(session, g, &rows, exact_products);
        assert_int_equal(count_launches(session, "chain"), 1);
        assert_int_equal(count_launches(session, "matrix"), 0);
    }
    assert_device_agrees(session, g, (int64_t[]){700}, exact_products);
    assert_int_equal(count_launches(session, "matrix"), 2);
    clonx_session_close(session);
}

/* The description of a model whose best plan's self-check has this body. */
static char *describe_with_self_check(struct arena *arena, const char *body)
{
    struct graph *g = parse_graph(arena, PLANAR_CONVOLUTION);
    struct plan *plans[] = {plan_for_target(g, find_target("nvidia-sm90"), NULL),
                            plan_for_target(g, find_target("portable"), NULL)};
    struct manifest manifest;
    struct error err;
    assert_true(build_manifest(g, plans, COUNT_OF(plans), &manifest, &err));
    Bundle__Plan *best = manifest.forms.items[0]->plans[0];
    Bundle__Kernel *check = manifest.forms.items[0]->kernels[best->self_checks[0]];
    check->source = arena_printf(arena, "kernel void %s(global int *works) %s", check->name, body);
    best->suits = BUNDLE__DEVICE_KIND__DEVICE_ANY;
    use_software_matrix_unit(arena, manifest.forms.items[0]);
    clonx_model *model = open_manifest(arena, &manifest, NULL);
    char *json = NULL;
    assert_null(clonx_model_describe(model, &json));
    char *description = arena_printf(arena, "%s", json);
    clonx_free(json);
    clonx_model_close(model);
    return description;
}

static void a_plan_that_fails_its_self_check_gives_way(void **state)
{
    assert_contains(describe_with_self_check(*state, "{ *works = 1; }"), "\"rejected_plans\":[]");
    const char *failed = describe_with_self_check(*state, "{}");
    assert_contains(failed, "\"plan\":\"portable\"");
    assert_contains(failed, "its self-check gave a wrong result");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(warps_are_right),
        arena_test(sliced_warps_are_right),
        arena_test(warpgroups_are_right),
        arena_test(sliced_warpgroups_are_right),
        arena_test(floats_are_rounded_only_where_the_node_allows_it),
        arena_test(padded_weights_serve_few_rows),
        arena_test(tiles_leave_the_driver_its_share_of_local_memory),
        arena_test(the_software_unit_catches_a_wrong_wait_count),
        arena_test(short_launches_run_as_one),
        arena_test(a_plan_that_fails_its_self_check_gives_way),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
