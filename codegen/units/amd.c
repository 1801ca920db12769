/* AMD's matrix units: WMMA on RDNA 3 (gfx11) and RDNA 4 (gfx12), and MFMA on CDNA. The layouts are
 * those of AMD's matrix instruction calculator, but for the order of k, which is free as long as
 * both operands share it.
 *
 * One generation's builtin on another can be a fatal error in the compiler's back end, which ends
 * the process. So the guards name each chip, and any other gets an ordinary error. */
#include "codegen/units/unit.h"

/* Compilers that lack the macro for the wave's size refuse a builtin of the other size. */
#define REQUIRE(chips, lanes)                                                                      \
    "#if !(" chips ")\n"                                                                           \
    "#error this chip lacks the matrix instructions\n"                                             \
    "#elif defined(__AMDGCN_WAVEFRONT_SIZE) && __AMDGCN_WAVEFRONT_SIZE != " #lanes "\n"            \
    "#error the matrix instructions need waves of " #lanes " lanes\n"                              \
    "#endif\n"                                                                                     \
    "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"

#define IN_ALL_UNITS                                                                               \
    "#define IS_SIGNED_i8 1\n"                                                                     \
    "#define IS_SIGNED_u8 0\n"                                                                     \
    "uint pack_halves(float low, float high)\n"                                                    \
    "{\n"                                                                                          \
    "    return as_uint((half2)((half)low, (half)high));\n"                                        \
    "}\n"                                                                                          \
    "uint unpack_halves(uint word, uint bytes, uint mask, uint flips, uint offsets, uint "         \
    "scales)\n"                                                                                    \
    "{\n"                                                                                          \
    "    const uint x = __builtin_amdgcn_perm(0, word, (bytes & 3) | bytes >> 8 << 16);\n"         \
    "    return as_uint((as_half2((x & mask) ^ flips) - as_half2(offsets)) * as_half2(scales));\n" \
    "}\n"

#define FROM_ANY_LANE "__builtin_amdgcn_ds_bpermute(((int)get_local_id(0) ^ (mask)) * 4, as_int(x))"

/* The halves of a wave can swap values without the help of local memory. */
#define EXCHANGE_ON_RDNA                                                                           \
    "#define EXCHANGE(to, x, mask) to = as_float((mask) != 16 ? " FROM_ANY_LANE " \\\n"            \
    "    : (int)__builtin_amdgcn_permlanex16( \\\n"                                                \
    "        as_uint(x), as_uint(x), 0x76543210, 0xfedcba98, false, false))\n"

static const struct half_pairs amd_halves = {"pack_halves", "unpack_halves"};

#define FOR_HALVES                                                                                 \
    .operand = TYPE_F16, .call = "MULTIPLY_F16", .pack = "pack_halves", .exchange = "EXCHANGE",    \
    .halves = &amd_halves
#define FOR_BYTES .operand = TYPE_I8, .call = "MULTIPLY_BYTES"

// clang-format off
static const char gfx11_definitions[] =
    "#ifndef MULTIPLY_F16\n"
    REQUIRE("defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__) || \\\n"
            "    defined(__gfx1103__) || defined(__gfx1150__) || defined(__gfx1151__) || \\\n"
            "    defined(__gfx1152__) || defined(__gfx1153__)", 32)
    IN_ALL_UNITS
    EXCHANGE_ON_RDNA
    "#define MULTIPLY_F16(c, a, b) vstore8(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32( \\\n"
    "    as_half16(vload8(0, a)), as_half16(vload8(0, b)), vload8(0, c)), 0, c)\n"
    "#define MULTIPLY_BYTES(c, a, b, a_type, b_type) vstore8( \\\n"
    "    __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(IS_SIGNED_##a_type, as_int4(vload4(0, a)), \\\n"
    "        IS_SIGNED_##b_type, as_int4(vload4(0, b)), vload8(0, c), false), 0, c)\n"
    "#endif\n";

static const char gfx12_definitions[] =
    "#ifndef MULTIPLY_F16\n"
    REQUIRE("defined(__gfx1200__) || defined(__gfx1201__)", 32)
    IN_ALL_UNITS
    EXCHANGE_ON_RDNA
    "#define MULTIPLY_F16(c, a, b) vstore8(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12( \\\n"
    "    as_half8(vload4(0, a)), as_half8(vload4(0, b)), vload8(0, c)), 0, c)\n"
    "#define MULTIPLY_BYTES(c, a, b, a_type, b_type) vstore8( \\\n"
    "    __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12( \\\n"
    "        IS_SIGNED_##a_type, as_int2(vload2(0, a)), \\\n"
    "        IS_SIGNED_##b_type, as_int2(vload2(0, b)), vload8(0, c), false), 0, c)\n"
    "#endif\n";

/* CDNA 3 multiplies twice as many bytes at once as its forerunners, and lacks their instruction.
 * All take only signed bytes. An unsigned one is 128 more than it is with its top bit flipped. */
static const char cdna_definitions[] =
    "#ifndef MULTIPLY_F16\n"
    REQUIRE("defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || \\\n"
            "    defined(__gfx941__) || defined(__gfx942__) || defined(__gfx950__)", 64)
    IN_ALL_UNITS
    "#define EXCHANGE(to, x, mask) to = as_float(" FROM_ANY_LANE ")\n"
    "#define MULTIPLY_F16(c, a, b) vstore4(__builtin_amdgcn_mfma_f32_16x16x16f16( \\\n"
    "    as_half4(vload2(0, a)), as_half4(vload2(0, b)), vload4(0, c), 0, 0, 0), 0, c)\n"
    "uint4 add_signed_bytes(uint4 sums, uint2 a, uint2 b)\n"
    "{\n"
    "    int4 c = as_int4(sums);\n"
    "#if defined(__gfx908__) || defined(__gfx90a__)\n"
    "    c = __builtin_amdgcn_mfma_i32_16x16x16i8(a.s0, b.s0, c, 0, 0, 0);\n"
    "    c = __builtin_amdgcn_mfma_i32_16x16x16i8(a.s1, b.s1, c, 0, 0, 0);\n"
    "#else\n"
    "    c = __builtin_amdgcn_mfma_i32_16x16x32_i8(as_long(a), as_long(b), c, 0, 0, 0);\n"
    "#endif\n"
    "    return as_uint4(c);\n"
    "}\n"
    "int4 add_bytes(int4 c, uint2 a, uint2 b, bool a_is_signed, bool b_is_signed)\n"
    "{\n"
    "    const uint2 tops = 0x80808080U;\n"
    "    const uint2 x = a_is_signed ? a : a ^ tops, y = b_is_signed ? b : b ^ tops;\n"
    "    uint4 sums = add_signed_bytes(as_uint4(c), x, y);\n"
    "    if (!a_is_signed)\n"
    "        sums -= add_signed_bytes(0, tops, y);\n"
    "    if (!b_is_signed)\n"
    "        sums -= add_signed_bytes(0, x, tops);\n"
    "    return as_int4(a_is_signed || b_is_signed ? sums : sums + 128 * 128 * 32);\n"
    "}\n"
    "#define MULTIPLY_BYTES(c, a, b, a_type, b_type) vstore4(add_bytes(vload4(0, c), \\\n"
    "    vload2(0, a), vload2(0, b), IS_SIGNED_##a_type, IS_SIGNED_##b_type), 0, c)\n"
    "#endif\n";
// clang-format on

/* Both halves of a wave hold all of A and B. */
#define GFX11_SHAPE                                                                                \
    .m = 16, .n = 16, .k = 16, .lanes = 32, .definitions = gfx11_definitions,                      \
    .a = {.row = {LANE(1, 16)}, .column = {VALUE(1, 16)}},                                         \
    .b = {.row = {LANE(1, 16)}, .column = {VALUE(1, 16)}},                                         \
    .sums = {.row = {LANE(16, 2), VALUE(1, 8)}, .column = {LANE(1, 16)}}

/* Each 16 lanes hold a part of k, and a part of the sums' rows. */
#define SHAPE_IN_PARTS(parts, depth)                                                               \
    .m = 16, .n = 16, .k = (depth), .lanes = 16 * (parts),                                         \
    .a = {.row = {LANE(1, 16)}, .column = {VALUE(1, (depth) / (parts)), LANE(16, parts)}},         \
    .b = {.row = {LANE(1, 16)}, .column = {VALUE(1, (depth) / (parts)), LANE(16, parts)}},         \
    .sums = {.row = {VALUE(1, 16 / (parts)), LANE(16, parts)}, .column = {LANE(1, 16)}}

static const struct mma gfx11_f16 = {GFX11_SHAPE, FOR_HALVES};
static const struct mma gfx11_bytes = {GFX11_SHAPE, FOR_BYTES};
static const struct mma gfx12_f16 = {SHAPE_IN_PARTS(2, 16), FOR_HALVES,
                                     .definitions = gfx12_definitions};
static const struct mma gfx12_bytes = {SHAPE_IN_PARTS(2, 16), FOR_BYTES,
                                       .definitions = gfx12_definitions};
static const struct mma cdna_f16 = {SHAPE_IN_PARTS(4, 16), FOR_HALVES,
                                    .definitions = cdna_definitions};
static const struct mma cdna_bytes = {SHAPE_IN_PARTS(4, 32), FOR_BYTES,
                                      .definitions = cdna_definitions};

const struct matrix_unit amd_gfx11 = {.extension = "amd-gfx11",
                                      .instructions = {&gfx11_f16, &gfx11_bytes}};
const struct matrix_unit amd_gfx12 = {.extension = "amd-gfx12",
                                      .instructions = {&gfx12_f16, &gfx12_bytes}};
const struct matrix_unit amd_cdna = {.extension = "amd-cdna",
                                     .instructions = {&cdna_f16, &cdna_bytes}};

/* Vega 20 and RDNA 2 have no matrix instruction, but multiply two pairs of halves at once. */
const struct matrix_unit amd_dot = {.extension = "amd-dot", .dots_halves = true};
