/* The matrix template from descriptions alone: instructions with other shapes, lane counts and
 * layouts than NVIDIA's, with no fast load and no asynchronous copy. They run in an emulation that
 * follows from the description. */
#include "codegen/units/unit.h"
#include "tests/unit/device_support.h"
#include "tests/unit/matrix_graphs.h"

#include <stdlib.h>

/* AMD's CDNA. */
static const struct mma mfma_f16 = {
    .m = 16,
    .n = 16,
    .k = 16,
    .lanes = 64,
    .operand = TYPE_F16,
    .a = {.row = {LANE(1, 16)}, .column = {VALUE(1, 4), LANE(16, 4)}},
    .b = {.row = {LANE(1, 16)}, .column = {VALUE(1, 4), LANE(16, 4)}},
    .sums = {.row = {VALUE(1, 4), LANE(16, 4)}, .column = {LANE(1, 16)}},
    .call = "MFMA_F16",
    .definitions =
        "#ifndef MFMA_F16\n"
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
        "#define MFMA_F16(c, a, b) vstore4(__builtin_amdgcn_mfma_f32_16x16x16f16( \\\n"
        "    as_half4(vload2(0, a)), as_half4(vload2(0, b)), vload4(0, c), 0, 0, 0), 0, c)\n"
        "#endif\n",
};

/* AMD's gfx11, where both halves of a wave hold all of A and B. */
static const struct mma wmma_f16 = {
    .m = 16,
    .n = 16,
    .k = 16,
    .lanes = 32,
    .operand = TYPE_F16,
    .a = {.row = {LANE(1, 16)}, .column = {VALUE(1, 16)}},
    .b = {.row = {LANE(1, 16)}, .column = {VALUE(1, 16)}},
    .sums = {.row = {LANE(16, 2), VALUE(1, 8)}, .column = {LANE(1, 16)}},
    .call = "WMMA_F16",
    .definitions = "",
};

/* Intel's DPAS in subgroups of 8. */
static const struct mma dpas_f16 = {
    .m = 8,
    .n = 8,
    .k = 16,
    .lanes = 8,
    .operand = TYPE_F16,
    .a = {.row = {VALUE(2, 8)}, .column = {VALUE(1, 2), LANE(1, 8)}},
    .b = {.row = {LANE(1, 8)}, .column = {VALUE(1, 16)}},
    .sums = {.row = {VALUE(1, 8)}, .column = {LANE(1, 8)}},
    .call = "DPAS_F16",
    .definitions = "",
};

/* The same for bytes. */
static const struct mma dpas_bytes = {
    .m = 8,
    .n = 8,
    .k = 32,
    .lanes = 8,
    .operand = TYPE_I8,
    .a = {.row = {VALUE(4, 8)}, .column = {VALUE(1, 4), LANE(1, 8)}},
    .b = {.row = {LANE(1, 8)}, .column = {VALUE(1, 32)}},
    .sums = {.row = {VALUE(1, 8)}, .column = {LANE(1, 8)}},
    .call = "DPAS_BYTES",
    .definitions = "",
};

/* A target whose unit has only this instruction. */
static const struct target *target_with(struct arena *arena, const struct mma *mma)
{
    const struct matrix_unit unit = {.extension = "nvidia-sm80", .instructions = {mma}};
    struct target *target = arena_copy(arena, find_target("nvidia-sm80"), sizeof *target);
    target->matrix_unit = arena_copy(arena, &unit, sizeof unit);
    return target;
}

static void check(struct arena *arena, const struct mma *mma, const char *text,
                  const struct schedule *schedule)
{
    struct graph *g = parse_graph(arena, text);
    int products = 0;
    for (int i = 0; i < g->nodes.count; i++)
        products += g->nodes.items[i]->kind == NODE_CONTRACT;
    clonx_session *session = open_for_target(g, target_with(arena, mma), schedule);
    assert_device_agrees(session, g, NULL, 2e-5);
    assert_int_equal(count_launches(session, "matrix"), products);
    clonx_session_close(session);
}

static void sixty_four_lanes_merge_slices(void **state)
{
    check(*state, &mfma_f16, DENSE, MATRIX(64, 32, 32, 32, 32, 128, 4, 2));
}

static void lanes_may_repeat_an_operand(void **state)
{
    check(*state, &wmma_f16, CONVOLUTION, NULL);
}

static void eight_lanes_read_transposed_tiles(void **state)
{
    check(*state, &dpas_f16, TRANSPOSED, MATRIX(8, 16, 32, 64, 64, 32, 1, 2));
}

static void bytes_of_both_signs_are_multiplied(void **state)
{
    check(*state, &dpas_bytes, BYTE_DENSE, NULL);
}

/* A real unit runs these kernels too, and builds them quickly. */
static void nvidias_instruction_works_through_plain_loads(void **state)
{
    struct mma plain = *find_instruction(&nvidia_sm80, TYPE_F16, 0);
    plain.load = NULL;
    plain.copy = NULL;
    check(*state, &plain, PLANAR_CONVOLUTION, NULL);
    if (getenv("CLONX_REAL_MATRIX_UNIT"))
        check(*state, &plain, TRANSPOSED DENSE CONVOLUTION, MATRIX(32, 16, 32, 32, 64, 64, 2, 2));
}

static void a_type_without_an_instruction_takes_the_tiled_template(void **state)
{
    struct graph *g = parse_graph(*state, ROUNDED);
    for (int i = 0; i < g->nodes.count; i++)
        g->nodes.items[i]->precision = PRECISION_TF32;
    const struct plan *plan = plan_for_target(g, target_with(*state, &mfma_f16), NULL);
    assert_int_equal(plan->run.count, 2);
    for (int i = 0; i < plan->run.count; i++)
        assert_string_equal(plan->run.items[i].launch->kind, "tiled");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(sixty_four_lanes_merge_slices),
        arena_test(lanes_may_repeat_an_operand),
        arena_test(eight_lanes_read_transposed_tiles),
        arena_test(bytes_of_both_signs_are_multiplied),
        arena_test(nvidias_instruction_works_through_plain_loads),
        arena_test(a_type_without_an_instruction_takes_the_tiled_template),
    };
    return cmocka_run_group_tests(tests, device_set_up, device_tear_down);
}
