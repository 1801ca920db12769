/* Intel's matrix units (XMX), and their DPAS instructions. The layouts are those of Khronos's
 * cl_intel_subgroup_matrix_multiply_accumulate. A chip has the instructions for only its smallest
 * subgroups: of 8 on Arc's A series and Arrow Lake H, and of 16 on Ponte Vecchio and from Xe2 on.
 */
#include "codegen/units/unit.h"

/* A fragment of A is eight `row`s: a vector with one component for each row of the matrix. */
#define DEFINITIONS(lanes, guard, row, words, suffix)                                              \
    "#ifndef DPAS" #lanes "_F16\n"                                                                 \
    "#if !defined(cl_intel_subgroup_matrix_multiply_accumulate) || \\\n"                           \
    "    !defined(cl_intel_subgroup_local_block_io) || " guard "\n"                                \
    "#error this device has no DPAS for subgroups of " #lanes "\n"                                 \
    "#endif\n"                                                                                     \
    "#define DPAS" #lanes "_F16(c, a, b) vstore8(intel_sub_group_f16_f16_matrix_mad_k16( \\\n"     \
    "    as_" row "8(vload" words "(0, a)), as_int8(vload8(0, b)), vload8(0, c)), 0, c)\n"         \
    "#define DPAS" #lanes "_LOAD(a, block) vstore" words "(as_uint" words "( \\\n"                 \
    "    intel_sub_group_block_read" suffix "((const local u" row " *)(block))), 0, a)\n"          \
    "#define DPAS_ROWS_i8 as_" row "8\n"                                                           \
    "#define DPAS_ROWS_u8 as_u" row "8\n"                                                          \
    "#define DPAS_COLUMN_i8 as_int8\n"                                                             \
    "#define DPAS_COLUMN_u8 as_uint8\n"                                                            \
    "#define DPAS" #lanes "_BYTES(c, a, b, a_type, b_type) vstore8( \\\n"                          \
    "    intel_sub_group_##a_type##_##b_type##_matrix_mad_k32( \\\n"                               \
    "        DPAS_ROWS_##a_type(vload" words "(0, a)), DPAS_COLUMN_##b_type(vload8(0, b)), \\\n"   \
    "        vload8(0, c)), 0, c)\n"                                                               \
    "#endif\n"

/* The compiler refuses subgroups of 8 on a chip that has none, but silently drops the instruction
 * for 16 on a chip that has. Only the others have two-dimensional block reads. */
#define HAS_NO_SUBGROUPS_OF_8                                                                      \
    "(defined(cl_intel_subgroup_2d_block_io) || defined(cl_intel_subgroup_extended_block_read))"

static const char definitions_for_8[] =
    DEFINITIONS(8, "\\\n    " HAS_NO_SUBGROUPS_OF_8, "int", "8", "8");
static const char definitions_for_16[] =
    DEFINITIONS(16, "\\\n    !" HAS_NO_SUBGROUPS_OF_8, "short", "4", "_us8");

/* Lane j has column j of B and of the sums. The lanes share each row of A, `each` values to a lane.
 * With four threads on an execution unit instead of eight, a work-item has 256 registers. */
#define DPAS(size, type, name, depth, each)                                                        \
    {                                                                                              \
        .m = 8, .n = (size), .k = (depth), .lanes = (size), .operand = (type),                     \
        .a = {.row = {VALUE(each, 8)}, .column = {VALUE(1, each), LANE(1, size)}},                 \
        .b = {.row = {LANE(1, size)}, .column = {VALUE(1, depth)}},                                \
        .sums = {.row = {VALUE(1, 8)}, .column = {LANE(1, size)}}, .call = "DPAS" #size "_" name,  \
        .definitions = definitions_for_##size, .block_load = "DPAS" #size "_LOAD",                 \
        .attribute = "intel_reqd_sub_group_size(" #size "), annotate(\"num-thread-per-eu 4\")",    \
    }

static const struct mma dpas8_f16 = DPAS(8, TYPE_F16, "F16", 16, 2);
static const struct mma dpas8_bytes = DPAS(8, TYPE_I8, "BYTES", 32, 4);
static const struct mma dpas16_f16 = DPAS(16, TYPE_F16, "F16", 16, 1);
static const struct mma dpas16_bytes = DPAS(16, TYPE_I8, "BYTES", 32, 2);

const struct matrix_unit intel_dpas8 = {.extension = "intel-dpas8",
                                        .instructions = {&dpas8_f16, &dpas8_bytes}};
const struct matrix_unit intel_dpas16 = {.extension = "intel-dpas16",
                                         .instructions = {&dpas16_f16, &dpas16_bytes}};
