/* Every matrix unit of the targets' table that has no asynchronous copies, in software: products,
 * convolutions and attention, on sizes that no tile divides. A CPU's driver is slow to build these
 * kernels, so each unit takes a share of the variations, or all with the argument "thorough". */
#include "tests/unit/described_unit.h"
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"
#include "tests/unit/software_matrix_unit.h"

#include <stdlib.h>
#include <string.h>

static const double exact_products = 2e-5;
static const double rounded_products = 5e-4;

/* Under a causal mask, with heads that fill no whole instructions. */
#define ATTENTION(batch, rows)                                                                     \
    "input %q: f16[" batch ", " rows ", 40]; input %k: f16[" batch ", 75, 40]\n"                   \
    "input %v: f16[" batch ", 75, 24]\n"                                                           \
    "contract [b:" batch ", m:" rows ", n:75] over [d:40] fp16 {\n"                                \
    "  a = dot f32(%q[b, m, d]), f32(%k[b, n, d])\n"                                               \
    "  %s: f32[" batch ", " rows ", 75] at [b, m, n] = select(n <= m + 45, a, -inf) }\n"           \
    "reduce [b:" batch ", m:" rows "] over [n:75] { a0 = max %s[b, m, n]\n"                        \
    "  w = exp(%s[b, m, n] - a0); a1 = sum w\n"                                                    \
    "  %p: f32[" batch ", " rows ", 75] at [b, m, n] = w / a1 }\n"                                 \
    "contract [b:" batch ", m:" rows ", f:24] over [n:75] fp16 {\n"                                \
    "  a = dot %p[b, m, n], f32(%v[b, n, f])\n"                                                    \
    "  %y: f32[" batch ", " rows ", 24] at [b, m, f] = a }; output \"y\" %y\n"

enum tiling {
    CHOSEN,
    LARGEST,
    SLICED
};

struct sample {
    const char *text;
    enum tiling tiling;
};

static const struct sample for_each_unit[] = {{DENSE, LARGEST},
                                              {CONVOLUTION, CHOSEN},
                                              {BYTE_DENSE, SLICED},
                                              {BYTE_CONVOLUTION, CHOSEN},
                                              {ATTENTION("2", "37"), CHOSEN}};

static const struct sample variations[] = {{WEIGHTS BLOCKS, CHOSEN},
                                           {TRANSPOSED, LARGEST},
                                           {WEIGHTS COLUMNS, CHOSEN},
                                           {PLANAR_CONVOLUTION, CHOSEN},
                                           {ATTENTION("99", "70"), CHOSEN}};

static const struct sample further_variations[] = {{DENSE, SLICED},
                                                   {WEIGHTS BYTES, LARGEST},
                                                   {WEIGHTS CRUMBS, CHOSEN},
                                                   {WEIGHTS COLUMNS, LARGEST},
                                                   {BYTE_PADDED, CHOSEN},
                                                   {BYTE_DYNAMIC("i8"), CHOSEN},
                                                   {BYTE_DYNAMIC("u8"), SLICED},
                                                   {BYTE_DENSE, LARGEST},
                                                   {TRANSPOSED, SLICED},
                                                   {WEIGHTS BLOCKS, LARGEST},
                                                   {CONVOLUTION, LARGEST},
                                                   {PLANAR_CONVOLUTION, LARGEST}};

static bool is_thorough;

static const struct mma *plain_instruction(const struct target *target)
{
    const struct mma *mma = find_instruction(target->matrix_unit, TYPE_F16, 0);
    return mma && !mma->copy ? mma : NULL;
}

/* The template lists its tilings from the largest down. */
static const struct schedule *find_tiling(struct graph *g, const struct target *target,
                                          enum tiling tiling)
{
    if (tiling == CHOSEN)
        return NULL;
    const struct variants variants = variants_of(g, target->name, NULL);
    struct candidates candidates = {.arena = g->arena};
    for (int i = 0; i < variants.list.count && candidates.list.count == 0; i++) {
        const struct problem *p = variants.list.items[i].problem;
        if (strcmp(p->kind->name, "matrix") == 0)
            p->kind->candidates(p, &candidates);
    }
    for (int i = 0; i < candidates.list.count; i++) {
        if (tiling == LARGEST || candidates.list.items[i].schedule.slices > 1)
            return &candidates.list.items[i].schedule;
    }
    fail_msg("%s has no such tiling", target->name);
    return NULL;
}

static void check(struct arena *arena, const struct target *target, const struct sample *sample)
{
    struct graph *g = parse_graph(arena, sample->text);
    const bool attends = find_attentions(g).count > 0;
    if (strstr(sample->text, WEIGHTS))
        shorten_scales(g);
    clonx_session *session = open_for_target(g, target, find_tiling(g, target, sample->tiling));
    assert_device_agrees(session, g, NULL, attends ? rounded_products : exact_products);
    assert_int_equal(count_launches(session, "matrix"), 1);
    clonx_session_close(session);
}

/* With CLONX_REAL_MATRIX_UNIT, that names the one target. */
static bool is_tested(const struct target *target)
{
    const char *real = getenv("CLONX_REAL_MATRIX_UNIT");
    return plain_instruction(target) && (!real || strcmp(real, target->name) == 0);
}

static void every_unit_multiplies_convolves_and_attends(void **state)
{
    int turn = 0;
    for (const struct target *target = targets; target < targets + target_count; target++) {
        if (!is_tested(target))
            continue;
        print_message("%s\n", target->name);
        for (int i = 0; i < COUNT_OF(for_each_unit); i++)
            check(*state, target, &for_each_unit[i]);
        for (int i = 0; i < (is_thorough ? COUNT_OF(variations) : 1); i++)
            check(*state, target, &variations[turn++ % COUNT_OF(variations)]);
        for (int i = 0; is_thorough && i < COUNT_OF(further_variations); i++)
            check(*state, target, &further_variations[i]);
    }
}

/* The kernels follow the description in `target`. The software follows that in the table, as
 * hardware would, with `wrong` in place of `right` in its source. */
static bool passes_self_check(struct arena *arena, const struct target *target, const char *right,
                              const char *wrong)
{
    struct graph *g =
        parse_graph(arena, "input %x: f32[0]; map [i:0] { %y: f32[0] at [i] = %x[i] }\n"
                           "output \"y\" %y");
    struct plan *plan = plan_for_target(g, target, NULL);
    struct manifest manifest;
    struct error err;
    assert_true(build_manifest(g, &plan, 1, &manifest, &err));
    Bundle__Manifest *form = manifest.forms.items[0];
    assert_int_equal(form->plans[0]->n_self_checks, 1);
    if (!getenv("CLONX_REAL_MATRIX_UNIT"))
        use_software_matrix_unit(arena, form);
    if (right) {
        Bundle__Kernel *check = form->kernels[form->plans[0]->self_checks[0]];
        assert_contains(check->source, right);
        check->source = replace_all(arena, check->source, right, wrong);
    }
    const struct bytes bundle = pieces_join(arena, lay_out_bundle(arena, &manifest));
    const clonx_model_options forcing = {.size = sizeof forcing, .plan = target->name};
    clonx_device *device = NULL;
    clonx_model *model = NULL;
    assert_null(clonx_device_open(NULL, &device));
    clonx_error *error =
        clonx_model_open_memory(device, bundle.data, bundle.size, &forcing, &model);
    if (error)
        assert_contains(clonx_error_message(error), "its self-check gave a wrong result");
    clonx_error_free(error);
    clonx_model_close(model);
    clonx_device_close(device);
    return model != NULL;
}

static void every_unit_passes_its_self_check(void **state)
{
    for (const struct target *target = targets; target < targets + target_count; target++) {
        if (is_tested(target))
            assert_true(passes_self_check(*state, target, NULL, NULL));
    }
}

/* A target whose unit has only this instruction. */
static const struct target *target_with(struct arena *arena, const char *name,
                                        const struct mma *mma)
{
    struct target *target = arena_copy(arena, find_target(name), sizeof *target);
    const struct matrix_unit unit = {target->matrix_unit->extension, .instructions = {mma}};
    target->matrix_unit = arena_copy(arena, &unit, sizeof unit);
    return target;
}

static void a_self_check_notices_other_layouts_signs_and_exchanges(void **state)
{
    if (getenv("CLONX_REAL_MATRIX_UNIT"))
        skip();
    const char *name = "amd-gfx12";
    const struct mma *halves = find_instruction(&amd_gfx12, TYPE_F16, 0);
    const struct mma *bytes = find_instruction(&amd_gfx12, TYPE_I8, 0);
    struct mma wrong = *halves;
    wrong.sums = find_instruction(&amd_gfx11, TYPE_F16, 0)->sums;
    assert_false(passes_self_check(*state, target_with(*state, name, &wrong), NULL, NULL));
    wrong = *halves;
    wrong.b.column[0] = halves->b.column[1];
    wrong.b.column[1] = halves->b.column[0];
    assert_false(passes_self_check(*state, target_with(*state, name, &wrong), NULL, NULL));
    assert_false(
        passes_self_check(*state, target_with(*state, name, halves), "ITEM_ ^ mask", "ITEM_"));
    assert_false(
        passes_self_check(*state, target_with(*state, name, bytes), ", u8, u8)", ", u8, i8)"));
}

static void a_type_without_an_instruction_takes_the_tiled_template(void **state)
{
    struct graph *g = parse_graph(*state, ROUNDED);
    for (int i = 0; i < g->nodes.count; i++)
        g->nodes.items[i]->precision = PRECISION_TF32;
    const struct plan *plan = plan_for_target(g, find_target("amd-cdna"), NULL);
    assert_int_equal(plan->run.count, 2);
    for (int i = 0; i < plan->run.count; i++)
        assert_string_equal(plan->run.items[i].launch->kind, "tiled");
}

static void attention_without_an_exchange_takes_the_tiled_kernel(void **state)
{
    struct mma mma = *find_instruction(&amd_cdna, TYPE_F16, 0);
    mma.exchange = NULL;
    const struct plan *plan = plan_for_target(parse_graph(*state, ATTENTION("2", "37")),
                                              target_with(*state, "amd-cdna", &mma), NULL);
    assert_int_equal(plan->run.count, 1);
    assert_string_equal(plan->run.items[0].launch->kind, "attention");
}

int main(int argc, char **argv)
{
    is_thorough = argc > 1 && strcmp(argv[1], "thorough") == 0;
    const struct CMUnitTest tests[] = {
        arena_test(every_unit_multiplies_convolves_and_attends),
        arena_test(every_unit_passes_its_self_check),
        arena_test(a_self_check_notices_other_layouts_signs_and_exchanges),
        arena_test(a_type_without_an_instruction_takes_the_tiled_template),
        arena_test(attention_without_an_exchange_takes_the_tiled_kernel),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
