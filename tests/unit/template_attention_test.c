/* Fused attention against the interpreter, which computes its three nodes one by one. */
#include "base/writer.h"
#include "codegen/lower/key_ranges.h"
#include "codegen/templates/attention/attention.h"
#include "codegen/units/unit.h"
#include "tests/unit/device_support.h"

#include <math.h>
#include <string.h>

static const double tolerance = 2e-5;
static const double rounded_products = 5e-4;

static const char *const plain = "w / a1";
static const char *const without_nan = "select(w / a1 == w / a1, w / a1, 0.0)";

/* Three heads to each of the keys' heads. An expression left NULL is a plain one. */
struct recipe {
    int depth;
    int features;
    const char *score;  /* of the product `a`, at [b, h, m, n] */
    const char *shift;  /* of the maximum `a0` */
    const char *weight; /* of w = exp(score - shift) and their sum `a1` */
    const char *more;   /* statements after the softmax */
    bool is_fp16;
    bool stores_halves; /* the keys and values */
    int most_keys;
    bool has_no_mask; /* but that in `score` */
    bool skips;       /* hidden tiles are to be tested too */
};

static struct graph *make_graph(struct arena *arena, struct recipe f)
{
    const char *precision = f.is_fp16 ? "fp16" : "";
    const char *type = f.stores_halves ? "f16" : "f32";
    struct writer w = {.arena = arena};
    writer_line(&w, "symbol B 0:2:64; symbol M 0:37:4000; symbol N 0:75:%d",
                f.most_keys ? f.most_keys : 9000);
    writer_line(&w, "input %%q: f32[B, M, 3, %d]; input %%k: %s[B, N, %d]", f.depth, type, f.depth);
    writer_line(&w, "input %%v: %s[B, N, %d]; input %%mask: f32[M, N]", type, f.features);
    writer_line(&w, "contract [b:B, h:3, m:M, n:N] over [d:%d] %s {", f.depth, precision);
    writer_line(&w, "a = dot %%q[b, m, h, d] * 0.5, f32(%%k[b, n, d])");
    writer_line(&w, "%%s: f32[B, 3, M, N] at [b, h, m, n] = %s }", f.score ? f.score : "a");
    writer_line(&w, "reduce [b:B, h:3, m:M] over [n:N] { t = %%s[b, h, m, n]%s",
                f.has_no_mask ? "" : " + %mask[m, n]");
    writer_line(&w, "a0 = max t; w = exp(t - %s); a1 = sum w", f.shift ? f.shift : "a0");
    writer_line(&w, "%%p: f32[B, 3, M, N] at [b, h, m, n] = %s }", f.weight ? f.weight : plain);
    writer_line(&w, "%s", f.more ? f.more : "");
    writer_line(&w, "contract [b:B, h:3, m:M, f:%d] over [n:N] %s {", f.features, precision);
    writer_line(&w, "a = dot %%p[b, h, m, n], f32(%%v[b, n, f])");
    writer_line(&w, "%%y: f32[B, M, 3, %d] at [b, m, h, f] = a + 1.0 }", f.features);
    writer_line(&w, "output \"y\" %%y");
    return parse_graph(arena, writer_text(&w));
}

static double tolerance_for(struct recipe f)
{
    return f.is_fp16 ? rounded_products : tolerance;
}

enum input {
    QUERIES,
    KEYS,
    VALUES,
    MASK
};

static void set_nan(const struct tensor *tensor, int64_t position)
{
    scalar_store(tensor->type, (void *)tensor->data, position, (union scalar){.f = NAN});
}

/* The first rows of the mask are special in one way each, as are parts of the batches. */
static void assert_special_values_agree(clonx_session *session, struct graph *g, struct recipe f)
{
    const int64_t keys = 300;
    const int64_t sizes[] = {4, 9, keys};
    const struct tensor *inputs = seeded_inputs(g, sizes);
    float *mask = (float *)inputs[MASK].data;
    for (int64_t n = 0; n < keys; n++) {
        mask[n] = -INFINITY;
        mask[keys + n] = -3.4028235e+38F;
        mask[2 * keys + n] = n < keys - 2 ? -INFINITY : -300;
        mask[3 * keys + n] = n > 0 ? -INFINITY : 0;
        mask[4 * keys + n] = (float)(n - n % 50) * 2;
    }
    mask[5 * keys + 70] = NAN;
    mask[6 * keys + 3] = INFINITY;
    set_nan(&inputs[VALUES], (keys + 5) * f.features);
    set_nan(&inputs[KEYS], (2 * keys + 7) * f.depth);
    set_nan(&inputs[VALUES], (2 * keys + 7) * f.features + 1);
    set_nan(&inputs[QUERIES], (3 * 9 + 8) * 3 * f.depth);
    assert_tensor_close(device_outputs(session, g, sizes, inputs),
                        interpret_outputs(g, sizes, inputs), tolerance_for(f));
}

/* Rows see a window of keys. Two values that no row sees are NaN, and would spread if their tiles
 * were not skipped. Then one row is wholly masked, which makes it the mean of all the values. */
static void assert_hidden_tiles_are_skipped(clonx_session *session, struct graph *g,
                                            struct recipe f)
{
    const int64_t rows = 64;
    const int64_t keys = 1030;
    const int64_t sizes[] = {1, rows, keys};
    for (int masks_a_row = 0; masks_a_row < 2; masks_a_row++) {
        const struct tensor *inputs = seeded_inputs(g, sizes);
        float *mask = (float *)inputs[MASK].data;
        for (int64_t i = 0; i < rows * keys; i++) {
            const int64_t place = i % keys - i / keys - 520;
            const bool is_visible = place >= 0 && place < 40 && !(masks_a_row && i / keys == 17);
            mask[i] = is_visible ? 0 : -3.4028235e+38F;
        }
        const struct tensor *expected = interpret_outputs(g, sizes, inputs);
        if (!masks_a_row) {
            set_nan(&inputs[VALUES], 0);
            set_nan(&inputs[VALUES], (keys - 1) * f.features);
        }
        assert_tensor_close(device_outputs(session, g, sizes, inputs), expected, tolerance_for(f));
    }
}

static void check(struct arena *arena, const char *target, const struct schedule *schedule,
                  struct recipe f)
{
    static const int64_t sizes[][3] = {{2, 5, 0}, {0, 5, 6},   {2, 0, 3},
                                       {1, 1, 1}, {2, 1, 531}, {2, 37, 75}};
    struct graph *g = make_graph(arena, f);
    const struct variants variants = variants_of(g, target, schedule);
    bool is_used = !schedule;
    for (int i = 0; schedule && i < variants.list.count; i++)
        is_used |= schedule_equal(&variants.list.items[i].schedule, schedule);
    assert_true(is_used);
    clonx_session *session = open_on_device(g, target, schedule);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_device_agrees(session, g, sizes[i], tolerance_for(f));
    assert_special_values_agree(session, g, f);
    const bool is_on_unit =
        f.is_fp16 && find_instruction(find_target(target)->matrix_unit, TYPE_F16, 0);
    assert_int_equal(count_launches(session, is_on_unit ? "matrix_attention" : "attention"), 1);
    if (f.skips)
        assert_hidden_tiles_are_skipped(session, g, f);
    clonx_session_close(session);
}

static void chosen_schedules_are_right_under_each_plan(void **state)
{
    const char *const names[] = {"gpu", "cpu-wide", "cpu", "portable"};
    for (int i = 0; i < COUNT_OF(names); i++)
        check(*state, names[i], NULL,
              (struct recipe){26, 40, .weight = without_nan, .skips = i % 2 == 0});
}

static void large_tiles_leave_nan_in_masked_rows(void **state)
{
    const struct schedule s = {"attention", 4, 8, 4, 64, 64, 16, .slices = 1};
    check(*state, "gpu", &s, (struct recipe){32, 64, .score = "select(n <= m + 290, a, -inf)"});
}

/* As the Attention operators have it: a sink, and a masked row of zeros. */
static void softmax_may_have_a_floor(void **state)
{
    const struct recipe f = {16, 7, "tanh(a / 2.0) * 2.0", "max(a0, 0.5)",
                             .weight = "w / max(a1 + exp(0.5 - max(a0, 0.5)), 1.0)"};
    check(*state, "gpu", &(struct schedule){"attention", 4, 4, 3, 8, 48, 12, .slices = 8}, f);
    check(*state, "cpu", &(struct schedule){"attention", 4, 12, 5, 24, .tile_n = 20}, f);
}

static void matrix_units_copy_halves_and_merge_slices(void **state)
{
    check(*state, "nvidia-sm80", NULL,
          (struct recipe){40, 24, .weight = without_nan, .is_fp16 = true, .stores_halves = true,
                          .skips = true});
}

static void matrix_units_round_floats_of_any_head_size(void **state)
{
    const struct schedule s = {"attention", 32, 16, 32, 32, 32, .slices = 1};
    check(*state, "nvidia-sm90", &s,
          (struct recipe){74, 7, "select(n <= m + 290, a, -inf)", .is_fp16 = true});
}

static void pairs_of_halves_lie_along_the_depth_and_the_keys(void **state)
{
    const struct schedule s = {"attention", 4, 4, 4, 16, 64, 16, .slices = 2};
    const struct recipe f = {26, 21, "select(n <= m + 290, a, -inf)", .is_fp16 = true,
                             .stores_halves = true};
    const struct plan *plan = plan_for_target(make_graph(*state, f), find_target("amd-dot"), &s);
    int dotting = 0;
    for (const struct step *step = plan->run.items; step < plan->run.items + plan->run.count;
         step++)
        dotting += step->launch && strstr(step->launch->definition, "dot_f16_f16(");
    assert_true(dotting > 0);
    check(*state, "amd-dot", &s, f);
}

static void warpgroups_multiply_whole_tiles(void **state)
{
    const struct schedule s = {"attention", 128, 64, 32, 64, 32, .slices = 1};
    struct graph *g = make_graph(*state, (struct recipe){64, 128, .is_fp16 = true});
    assert_true(schedule_equal(&variants_of(g, "nvidia-sm90", &s).list.items[0].schedule, &s));
    clonx_session *session = open_on_device(g, "nvidia-sm90", &s);
    assert_device_agrees(session, g, (int64_t[]){1, 23, 75}, rounded_products);
    clonx_session_close(session);
}

/* There are so few keys that the kernel has no loop over their tiles. */
static void many_rows_read_keys_that_are_stored_as_halves(void **state)
{
    struct graph *g = make_graph(*state, (struct recipe){24, 20, .is_fp16 = true, .most_keys = 96});
    const struct schedule s = {"attention", 64, 16, 64, 32, 128, .slices = 2};
    clonx_session *session = open_on_device(g, "amd-cdna", &s);
    assert_device_agrees(session, g, NULL, rounded_products);
    assert_int_equal(count_launches(session, "matrix_attention"), 1);
    /* The values fill no whole chunks. */
    assert_device_agrees(session, g, (int64_t[]){4, 520, 5}, rounded_products);
    assert_int_equal(count_launches(session, "map"), 1);
    clonx_session_close(session);
}

/* After an infinite score every factor that rescales the sums is NaN, and must not inflate them. */
static void an_infinite_score_may_precede_many_tiles(void **state)
{
    const int64_t sizes[] = {1, 1, 9000};
    struct graph *g = make_graph(*state, (struct recipe){26, 40, .weight = without_nan});
    clonx_session *session = open_on_device(g, "cpu", NULL);
    const struct tensor *inputs = seeded_inputs(g, sizes);
    ((float *)inputs[MASK].data)[3] = INFINITY;
    assert_tensor_close(device_outputs(session, g, sizes, inputs),
                        interpret_outputs(g, sizes, inputs), tolerance);
    clonx_session_close(session);
}

/* Each part of a row is masked or special in a way of its own. */
static void assert_parts_agree(struct arena *arena, const char *target, int64_t keys,
                               struct recipe f)
{
    const int64_t sizes[] = {2, 2, keys};
    struct graph *g = make_graph(arena, f);
    clonx_session *session = open_on_device(g, target, NULL);
    const struct tensor *inputs = seeded_inputs(g, sizes);
    float *mask = (float *)inputs[MASK].data;
    const float specials[] = {5, INFINITY, NAN, -INFINITY};
    for (int64_t n = 0; n < keys; n++)
        mask[n] = -INFINITY;
    set_nan(&inputs[VALUES], (2 * keys - 1) * f.features);
    for (int i = 0; i < COUNT_OF(specials); i++) {
        mask[300] = specials[i];
        assert_tensor_close(device_outputs(session, g, sizes, inputs),
                            interpret_outputs(g, sizes, inputs), tolerance_for(f));
    }
    assert_int_equal(count_launches(session, "row") + count_launches(session, "window") +
                         count_launches(session, "merge"),
                     1);
    clonx_session_close(session);
}

static void few_rows_share_many_keys_among_groups(void **state)
{
    assert_parts_agree(*state, "gpu", MOST_PARTS * PART_KEYS + 5,
                       (struct recipe){48, 18, .weight = without_nan});
    assert_parts_agree(*state, "portable", 2105, (struct recipe){48, 18, .weight = without_nan});
    assert_parts_agree(*state, "nvidia-sm80", 8 * PART_KEYS + 5,
                       (struct recipe){32, 32, .is_fp16 = true, .stores_halves = true});
}

static bool has_ranges(struct arena *arena, const char *score)
{
    struct writer w = {.arena = arena};
    writer_line(&w, "symbol N 1:300:9000; input %%x: f32[3, N, 8]; input %%pad: f32[N]");
    writer_line(&w, "input %%bias: f32[3, N, N]");
    writer_line(&w, "contract [h:3, m:N, n:N] over [d:8] { a = dot %%x[0, m, d], %%x[h, n, d]");
    writer_line(&w, "%%s: f32[3, N, N] at [h, m, n] = %s }", score);
    writer_line(&w, "reduce [h:3, m:N] over [n:N] { a0 = max %%s[h, m, n]");
    writer_line(&w, "w = exp(%%s[h, m, n] - a0); a1 = sum w");
    writer_line(&w, "%%p: f32[3, N, N] at [h, m, n] = w / a1 }");
    writer_line(&w, "contract [h:3, m:N, f:8] over [n:N] { a = dot %%p[h, m, n], %%x[h, n, f]");
    writer_line(&w, "%%y: f32[3, N, 8] at [h, m, f] = a }; output \"y\" %%y");
    struct graph *g = parse_graph(arena, writer_text(&w));
    struct key_ranges_list known = {0};
    const struct attention *a = find_attentions(g).items;
    const struct key_ranges *ranges = find_key_ranges(g, find_target("gpu"), a, &known);
    if (ranges)
        assert_ptr_equal(find_key_ranges(g, find_target("gpu"), a, &known)->ends, ranges->ends);
    return ranges;
}

static void masks_are_known_by_their_structure(void **state)
{
    assert_true(has_ranges(*state, "select(n <= m, tanh(a) * 30.0, -inf)"));
    assert_true(has_ranges(*state, "a * 0.5 + select(m - n < 99, %pad[n], -1e9)"));
    assert_true(has_ranges(*state, "max(f32(f16(a + %bias[0, m, n])), -65504.0)"));
    assert_false(has_ranges(*state, "a + %pad[n]"));
    assert_false(has_ranges(*state, "a + %bias[h, m, n]"));
    assert_false(has_ranges(*state, "a + select(n <= m, 0.0, -100.0)"));
    assert_false(has_ranges(*state, "tanh(select(n <= m, a, -inf))"));
    assert_false(has_ranges(*state, "select(a < 0.0 || n <= m, a, -inf)"));
}

/* The depth leaves some of a team idle, and the features some of a slice. */
static void few_queries_have_a_kernel_of_their_own(void **state)
{
    const struct recipe f = {40, 24, .weight = without_nan, .stores_halves = true};
    assert_parts_agree(*state, "gpu", 1100, f);
    struct graph *g = make_graph(*state, f);
    clonx_session *session = open_on_device(g, "gpu", NULL);
    static const int64_t sizes[][3] = {{2, 1, 0}, {1, 1, 1}, {2, 5, 131}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        assert_device_agrees(session, g, sizes[i], tolerance);
        assert_int_equal(count_launches(session, "attention_of_few"), 1);
    }
    clonx_session_close(session);
}

/* Values outside the window are NaN on the device only, where they would spoil every result. */
static void few_queries_read_only_their_window(void **state)
{
    const struct recipe f = {8, 8, "select(i32(n) <= i32(m) + 4400 && 4100 + m < n, a, -inf)",
                             .has_no_mask = true};
    const int64_t sizes[] = {1, 2, 4600};
    for (int i = 0; i < 2; i++) {
        struct graph *g = make_graph(*state, f);
        clonx_session *session = open_on_device(g, i ? "cpu" : "gpu", NULL);
        const struct tensor *inputs = seeded_inputs(g, sizes);
        const struct tensor *expected = interpret_outputs(g, sizes, inputs);
        set_nan(&inputs[VALUES], 4000 * f.features);
        set_nan(&inputs[VALUES], 4500 * f.features);
        assert_tensor_close(device_outputs(session, g, sizes, inputs), expected, tolerance);
        clonx_session_close(session);
    }
}

static void large_heads_are_one_launch(void **state)
{
    const char *const names[] = {"gpu", "cpu"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        struct graph *g = make_graph(*state, (struct recipe){256, .features = 80});
        clonx_session *session = open_on_device(g, names[i], NULL);
        assert_device_agrees(session, g, (int64_t[]){1, 7, 70}, tolerance);
        assert_int_equal(count_launches(session, "attention"), 1);
        clonx_session_close(session);
    }
}

/* A template is picked once for all sizes, so it must have a schedule for each. */
static void every_target_has_schedules_for_common_head_sizes(void **state)
{
    const int heads[] = {1, 16, 26, 32, 40, 64, 80, 96, 128, 160, 256, 512};
    for (int i = 0; i < COUNT_OF(heads) * target_count; i++) {
        const struct target *target = &targets[i % target_count];
        const int size = heads[i / target_count];
        struct graph *g = make_graph(*state, (struct recipe){size, size, .is_fp16 = true});
        const struct variants variants = variants_of(g, target->name, NULL);
        assert_string_equal(variants.list.items[0].schedule.kind, "attention");
        for (int j = 0; j < variants.list.count; j++) {
            const struct variant *v = &variants.list.items[j];
            assert_true(v->problem->kind->fits(v->problem, &v->schedule));
        }
    }
}

static void near_misses_are_not_attention(void **state)
{
    const struct recipe forms[] = {
        {4, 4, .weight = "w / a1 + 0.5"},
        {4, 4, .weight = "w / a1 * %mask[m, n]"},
        {4, 4, .weight = "select(w / a1 < 0.1, 0.0, w / a1)"},
        {4, 4, .weight = "w * w / a1"},
        {4, 4, .weight = "w / (a1 + %s[b, h, m, 0])"},
        {4, 4, .shift = "(a0 + %mask[m, n])"},
        {4, 4, .more = "map [b:B] { %z: f32[B] at [b] = %s[b, 0, 0, 0] }"},
        {4, 4, .more = "output \"p\" %p"},
    };
    assert_int_equal(find_attentions(make_graph(*state, (struct recipe){4, .features = 4})).count,
                     1);
    for (int i = 0; i < COUNT_OF(forms); i++)
        assert_int_equal(find_attentions(make_graph(*state, forms[i])).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(near_misses_are_not_attention),
        arena_test(chosen_schedules_are_right_under_each_plan),
        arena_test(large_tiles_leave_nan_in_masked_rows),
        arena_test(softmax_may_have_a_floor),
        arena_test(matrix_units_copy_halves_and_merge_slices),
        arena_test(matrix_units_round_floats_of_any_head_size),
        arena_test(pairs_of_halves_lie_along_the_depth_and_the_keys),
        arena_test(warpgroups_multiply_whole_tiles),
        arena_test(many_rows_read_keys_that_are_stored_as_halves),
        arena_test(an_infinite_score_may_precede_many_tiles),
        arena_test(few_rows_share_many_keys_among_groups),
        arena_test(masks_are_known_by_their_structure),
        arena_test(few_queries_have_a_kernel_of_their_own),
        arena_test(few_queries_read_only_their_window),
        arena_test(large_heads_are_one_launch),
        arena_test(every_target_has_schedules_for_common_head_sizes),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
