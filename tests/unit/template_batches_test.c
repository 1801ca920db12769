/* A dynamic batch that is typically 1 gets, at other sizes, the kernels of a static one. */
#include "codegen/templates/batches.h"
#include "tests/unit/device_support.h"

/* Each takes the batch, the side of the picture and its channels. */
static const char convolution[] =
    "input %%x: f32[%1$s, %2$d + 2, %2$d + 2, %3$d]; const %%w: f32[%3$d, %3$d, 3, 3] = random\n"
    "contract [b:%1$s, o:%3$d, y:%2$d, x:%2$d] over [c:%3$d, i:3, j:3] {\n"
    "  a = dot %%x[b, y + i, x + j, c], %%w[o, c, i, j]\n"
    "  %%y: f32[%1$s, %2$d, %2$d, %3$d] at [b, y, x, o] = a }\n";
static const char pool[] =
    "input %%x: f32[%1$s, %2$d + 2, %2$d + 2, %3$d]\n"
    "reduce [b:%1$s, y:%2$d, x:%2$d, c:%3$d] over [i:3, j:3] { a = max %%x[b, y + i, x + j, c]\n"
    "  %%y: f32[%1$s, %2$d, %2$d, %3$d] at [b, y, x, c] = a }\n";
static const char global_pool[] =
    "input %%x: f32[%1$s, %2$d, %2$d, %3$d]\n"
    "reduce [b:%1$s, c:%3$d] over [i:%2$d, j:%2$d] { a = max %%x[b, i, j, c]\n"
    "  %%y: f32[%1$s, %3$d] at [b, c] = a }\n";
static const char dense[] =
    "input %%x: f32[%1$s, %2$d]; const %%w: f32[%2$d, %3$d] = random\n"
    "contract [b:%1$s, n:%3$d] over [k:%2$d] { a = dot %%x[b, k], %%w[k, n]\n"
    "  %%y: f32[%1$s, %3$d] at [b, n] = a }\n";

struct layer {
    const char *text;
    int side;
    int channels;
};

/* A batch of 0 is dynamic. */
static struct graph *make_layer(struct arena *arena, struct layer l, int batch)
{
    const char *size = batch ? arena_printf(arena, "%d", batch) : "B";
    const char *body = arena_printf(arena, l.text, size, l.side, l.channels);
    return parse_graph(arena, arena_printf(arena, "%s%soutput \"y\" %%y\n",
                                           batch ? "" : "symbol B 0:1:100000\n", body));
}

static struct schedule schedule_at(struct variants variants, int64_t batch)
{
    const struct variant *found = NULL;
    for (int i = 0; i < variants.list.count; i++) {
        const struct variant *v = &variants.list.items[i];
        if (expr_evaluate(v->problem->gen.g, v->applies, &batch).i) {
            assert_null(found);
            found = v;
        }
    }
    assert_non_null(found);
    return found ? found->schedule : (struct schedule){0};
}

static void assert_as_static(struct arena *arena, const char *target, struct layer l)
{
    const struct variants dynamic = variants_of(make_layer(arena, l, 0), target, NULL);
    const struct schedule one = schedule_at(dynamic, 1);
    const struct schedule many = schedule_at(dynamic, FAVOURED_BATCH);
    const struct schedule static_one =
        schedule_at(variants_of(make_layer(arena, l, 1), target, NULL), 1);
    const struct schedule static_many =
        schedule_at(variants_of(make_layer(arena, l, FAVOURED_BATCH), target, NULL), 1);
    assert_false(schedule_equal(&one, &many));
    assert_string_equal(one.kind, static_one.kind);
    assert_true(schedule_equal(&many, &static_many));
}

static void a_batch_gets_the_static_schedule(void **state)
{
    assert_as_static(*state, "gpu", (struct layer){convolution, 28, 128});
    assert_as_static(*state, "gpu", (struct layer){pool, 56, 64});
    assert_as_static(*state, "gpu", (struct layer){global_pool, 7, 2048});
}

static void a_cpu_multiplies_several_rows_at_once(void **state)
{
    struct graph *g = make_layer(*state, (struct layer){dense, 256, 512}, 0);
    const struct variants variants = variants_of(g, "cpu-wide", NULL);
    const struct schedule many = schedule_at(variants, FAVOURED_BATCH);
    assert_string_equal(schedule_at(variants, 1).kind, "matvec");
    assert_true(many.item_m >= 4);
    assert_int_equal(many.item_n, 4 * many.width); /* as matvec packs weights for itself */
}

static int64_t arena_bytes(const struct plan *plan, int64_t batch)
{
    int64_t bytes = 0;
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i].kind == ARENA_BUFFER)
            bytes += expr_evaluate(plan->g, plan->buffers.items[i].bytes, &batch).i;
    return bytes;
}

/* At the largest size its intermediates would be too large for any device. */
static void winograd_costs_other_batches_nothing(void **state)
{
    const struct layer l = {convolution, 28, 128};
    const struct plan *plan = plan_for_target(make_layer(*state, l, 0), find_target("gpu"), NULL);
    const struct plan *one = plan_for_target(make_layer(*state, l, 1), find_target("gpu"), NULL);
    assert_int_equal(plan->prepare.count, one->prepare.count);
    assert_int_equal(arena_bytes(plan, 1), 0);
    assert_true(arena_bytes(plan, FAVOURED_BATCH) > 0);
    assert_int_equal(arena_bytes(plan, 4096), 0);
}

/* On this GPU a launch is so cheap that a layer which the interpreter can compute repays it. */
static void each_batch_is_right(void **state)
{
    struct target target = *find_target("gpu");
    struct gpu gpu = *target.gpu;
    gpu.flops_per_launch = 2e5;
    gpu.flops_per_byte = 0;
    target.gpu = &gpu;
    struct graph *g = make_layer(*state, (struct layer){convolution, 8, 16}, 0);
    clonx_session *session = open_for_target(g, &target, NULL);
    static const int64_t batches[] = {1, 9, 1, 8};
    for (int i = 0; i < COUNT_OF(batches); i++) {
        assert_device_agrees(session, g, &batches[i], 5e-5);
        assert_int_equal(count_launches(session, "winograd"), batches[i] > 1);
    }
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(a_batch_gets_the_static_schedule),
        arena_test(a_cpu_multiplies_several_rows_at_once),
        arena_test(winograd_costs_other_batches_nothing),
        arena_test(each_batch_is_right),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
