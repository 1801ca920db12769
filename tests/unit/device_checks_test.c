/* `clonx devices --test` must run whatever the tables of targets and instructions hold. */
#include "cli/commands/devices/checks.h"
#include "codegen/units/unit.h"
#include "tests/unit/support.h"

#include <string.h>

/* How many launches of the check with that name hold the text. */
static int count_launches(struct arena *arena, const struct target *target, const char *name,
                          const char *text)
{
    const struct check_list checks = list_checks(arena, target);
    const struct check *check = checks.items;
    while (strcmp(check->name, name) != 0)
        if (++check == checks.items + checks.count)
            fail_msg("%s has no check '%s'", target->name, name);
    struct error err;
    const struct plan *plan = plan_graph(parse_graph(arena, check->sample->text),
                                         check->sample->precision, target, check->lanes, &err);
    assert_non_null(plan);
    int count = 0;
    for (int i = 0; i < plan->run.count; i++) {
        const struct launch *launch = plan->run.items[i].launch;
        count += launch && strstr(launch->body, text);
    }
    return count;
}

static void assert_calls(struct arena *arena, const struct target *target, const char *name,
                         const char *call, int kernels)
{
    const int count = count_launches(arena, target, name, call);
    if (count < kernels)
        fail_msg("under %s, %d kernels of '%s' call %s, not %d", target->name, count, name, call,
                 kernels);
}

static void assert_checked(struct arena *arena, const struct target *target, const struct mma *mma)
{
    static const struct {
        enum dtype operand;
        const char *name;
        int kernels;
    } uses[] = {
        {TYPE_F16, "products in fp16", 1},    {TYPE_F16, "convolution in fp16", 2},
        {TYPE_F16, "attention in fp16", 1},   {TYPE_F32, "products in tf32", 1},
        {TYPE_F32, "convolution in tf32", 2}, {TYPE_I8, "integer products", 2},
    };
    const bool is_first = mma == find_instruction(target->matrix_unit, mma->operand, 0);
    const char *suffix = is_first ? "" : arena_printf(arena, ", by %d lanes", mma->lanes);
    const char *call = mma->call ? mma->call : mma->main_loop->publish;
    int found = 0;
    for (int i = 0; i < COUNT_OF(uses); i++) {
        if (uses[i].operand != mma->operand)
            continue;
        assert_calls(arena, target, arena_printf(arena, "%s%s", uses[i].name, suffix), call,
                     uses[i].kernels);
        found++;
    }
    assert_true(found > 0);
}

static void every_instruction_of_every_unit_is_checked(void **state)
{
    for (int t = 0; t < target_count; t++) {
        const struct matrix_unit *unit = targets[t].matrix_unit;
        for (int i = 0; unit && i < MOST_INSTRUCTIONS && unit->instructions[i]; i++)
            assert_checked(*state, &targets[t], unit->instructions[i]);
    }
}

static void the_dot_products_are_checked(void **state)
{
    for (const struct target *t = targets; t < targets + target_count; t++) {
        if (t->gpu && !find_instruction(t->matrix_unit, TYPE_I8, 0)) {
            assert_calls(*state, t, "integer products", "dot_u8_i8(", 1);
            assert_calls(*state, t, "integer products", "dot_i8_i8(", 1);
        }
        if (t->matrix_unit && t->matrix_unit->dots_halves) {
            assert_calls(*state, t, "products in fp16", "dot_f16_f16(", 1);
            assert_calls(*state, t, "convolution in fp16", "dot_f16_f16(", 2);
            assert_calls(*state, t, "attention in fp16", "dot_f16_f16(", 1);
        }
    }
}

/* In decoding, a matrix-vector product and an attention each have their own. */
static void subgroup_reductions_are_checked(void **state)
{
    for (const struct target *t = targets; t < targets + target_count; t++) {
        if (t->may_shuffle) {
            assert_calls(*state, t, "reductions", "_of_lanes(", 1);
            assert_calls(*state, t, "decoding", "_of_lanes(", 2);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(every_instruction_of_every_unit_is_checked),
        arena_test(the_dot_products_are_checked),
        arena_test(subgroup_reductions_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
