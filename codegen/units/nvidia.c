/* NVIDIA's matrix units, from Turing on, and their mma.sync instructions. The layouts are those of
 * the PTX manual's "Matrix Fragments for mma.m16n8k16", "m16n8k8", "m16n8k32" and "m8n8k16". */
#include "codegen/units/nvidia.h"

enum {
    PLAIN_LOCAL_BYTES = 49152 /* more needs the edits of nvidia-sm90 */
};

// clang-format off
/* OpenCL C can neither align a local array as wgmma needs, nor exceed PLAIN_LOCAL_BYTES, so the
 * tiles are declared in PTX. */
#define TILES \
    "#define SHARED_ARRAY(mark, bytes) uint tiles_at; asm volatile( \\\n" \
    "    mark \".shared .align 1024 .b8 tiles[\" #bytes \"]; mov.u32 %0, tiles;\" \\\n" \
    "    : \"=r\"(tiles_at)); local float4 *const tiles = (local float4 *)(size_t)tiles_at\n" \
    "#define DECLARE_TILES(bytes) SHARED_ARRAY(\"\", bytes)\n"
#define FRAGMENT_LOADS \
    "#define LOAD_MATRICES(how, r, from) asm volatile( \\\n" \
    "    \"ldmatrix.sync.aligned.m8n8.x4\" how \".shared.b16 {%0, %1, %2, %3}, [%4];\" \\\n" \
    "    : \"=r\"((r)[0]), \"=r\"((r)[1]), \"=r\"((r)[2]), \"=r\"((r)[3]) : \"r\"(from))\n" \
    "#define LOAD_FRAGMENTS(r, from) LOAD_MATRICES(\"\", r, from)\n" \
    "#define LOAD_TRANSPOSED_FRAGMENTS(r, from) LOAD_MATRICES(\".trans\", r, from)\n"
#define BYTE_TYPES \
    "#define PTX_TYPE_i8 \".s8\"\n" \
    "#define PTX_TYPE_u8 \".u8\"\n"
#define SHUFFLE \
    "#define EXCHANGE(to, x, mask) asm volatile(\"shfl.sync.bfly.b32 %0, %1, %2, 31, -1;\" \\\n" \
    "    : \"=f\"(to) : \"f\"(x), \"r\"(mask))\n"
#define UNPACKING \
    "uint unpack_halves(uint word, uint bytes, uint mask, uint flips, uint offsets, uint scales)\n" \
    "{\n" \
    "    uint x;\n" \
    "    asm(\"prmt.b32 %0, %1, 0, %2;\" : \"=r\"(x) : \"r\"(word), \"r\"(bytes));\n" \
    "    asm(\"lop3.b32 %0, %0, %1, %2, 0x6a;\" : \"+r\"(x) : \"r\"(mask), \"r\"(flips));\n" \
    "    asm(\"sub.rn.f16x2 %0, %0, %1;\" : \"+r\"(x) : \"r\"(offsets));\n" \
    "    asm(\"mul.rn.f16x2 %0, %0, %1;\" : \"+r\"(x) : \"r\"(scales));\n" \
    "    return x;\n" \
    "}\n"

#define AMPERE \
    "#ifndef DECLARE_TILES\n" \
    TILES \
    "#define DECLARE_LARGE_TILES(bytes) SHARED_ARRAY(\"" HOPPER_MARK "\", bytes)\n" \
    "#define COPY(cache, to, from, is_inside) \\\n" \
    "    asm volatile(\"cp.async.\" cache \".shared.global [%0], [%1], 16, %2;\" \\\n" \
    "        :: \"r\"(to), \"l\"(from), \"r\"((is_inside) ? 16 : 0))\n" \
    "#define COPY_CHUNK(to, from, is_inside) COPY(\"cg\", to, from, is_inside)\n" \
    "#define COPY_HOT_CHUNK(to, from, is_inside) COPY(\"ca\", to, from, is_inside)\n" \
    "#define COMMIT_COPIES() asm volatile(\"cp.async.commit_group;\")\n" \
    "#define AWAIT_COPIES(n) asm volatile(\"cp.async.wait_group \" #n \";\")\n" \
    FRAGMENT_LOADS \
    "#define MULTIPLY(how, sum, c, a, b) asm volatile(\"mma.sync.aligned.\" how \\\n" \
    "    \" {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\" \\\n" \
    "    : sum((c)[0]), sum((c)[1]), sum((c)[2]), sum((c)[3]) \\\n" \
    "    : \"r\"((a)[0]), \"r\"((a)[1]), \"r\"((a)[2]), \"r\"((a)[3]), \"r\"((b)[0]), " \
    "\"r\"((b)[1]))\n" \
    "#define MULTIPLY_F16(c, a, b) MULTIPLY(\"m16n8k16.row.col.f32.f16.f16.f32\", \"+f\", c, a, " \
    "b)\n" \
    "#define MULTIPLY_TF32(c, a, b) MULTIPLY(\"m16n8k8.row.col.f32.tf32.tf32.f32\", \"+f\", c, a, " \
    "b)\n" \
    BYTE_TYPES \
    "#define MULTIPLY_BYTES(c, a, b, a_type, b_type) MULTIPLY( \\\n" \
    "    \"m16n8k32.row.col.s32\" PTX_TYPE_##a_type PTX_TYPE_##b_type \".s32\", \"+r\", c, a, b)\n" \
    SHUFFLE \
    "uint pack_halves(float low, float high)\n" \
    "{\n" \
    "    uint both;\n" \
    "    asm(\"cvt.rn.f16x2.f32 %0, %1, %2;\" : \"=r\"(both) : \"f\"(high), \"f\"(low));\n" \
    "    return both;\n" \
    "}\n" \
    UNPACKING \
    "uint round_to_tf32(uint bits)\n" \
    "{\n" \
    "    uint rounded;\n" \
    "    asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(rounded) : \"f\"(as_float(bits)));\n" \
    "    return rounded;\n" \
    "}\n" \
    "#endif\n"

const char nvidia_definitions[] = AMPERE;

/* A lane's vectors each hold one row of A, but an instruction takes words of two rows in adjacent
 * registers. ptxas copies them there again for each instruction, unless they are computed: here,
 * from a zero that it cannot see. */
static const char plain_definitions[] =
    AMPERE
    "#ifndef PLAIN_F16\n"
    "#define WORD(a, i) ((a)[i] ^ (uint)get_group_id(1))\n"
    "#define GATHER(a) const uint words[] = {WORD(a, 0), WORD(a, 1), WORD(a, 2), WORD(a, 3)}\n"
    "#define PLAIN_F16(c, a, b) { GATHER(a); MULTIPLY_F16(c, words, b); }\n"
    "#define PLAIN_BYTES(c, a, b, x, y) { GATHER(a); MULTIPLY_BYTES(c, words, b, x, y); }\n"
    "#endif\n";

/* Turing's instructions are halves and quarters of Ampere's, whose layouts they then share. */
static const char turing_definitions[] =
    "#ifndef DECLARE_TILES\n"
    TILES
    FRAGMENT_LOADS
    "#define MULTIPLY_16X8X8(c, a, b) asm volatile( \\\n"
    "    \"mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32\" \\\n"
    "    \" {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};\" \\\n"
    "    : \"+f\"((c)[0]), \"+f\"((c)[1]), \"+f\"((c)[2]), \"+f\"((c)[3]) \\\n"
    "    : \"r\"((a)[0]), \"r\"((a)[1]), \"r\"((b)[0]))\n"
    BYTE_TYPES
    "#define MULTIPLY_8X8X16(c, a, b, a_type, b_type) asm volatile( \\\n"
    "    \"mma.sync.aligned.m8n8k16.row.col.s32\" PTX_TYPE_##a_type PTX_TYPE_##b_type \\\n"
    "    \".s32 {%0, %1}, {%2}, {%3}, {%0, %1};\" \\\n"
    "    : \"+r\"((c)[0]), \"+r\"((c)[1]) : \"r\"((a)[0]), \"r\"((b)[0]))\n"
    SHUFFLE
    "uint pack_halves(float low, float high)\n"
    "{\n"
    "    uint both;\n"
    "    asm(\"{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}\"\n"
    "        : \"=r\"(both) : \"f\"(low), \"f\"(high));\n"
    "    return both;\n"
    "}\n"
    UNPACKING
    "#endif\n"
    "#ifndef TURING_F16\n"
    "#define TURING_F16(c, a, b) MULTIPLY_16X8X8(c, a, b); MULTIPLY_16X8X8(c, a + 2, b + 1)\n"
    "#define TURING_BYTES(c, a, b, x, y) \\\n"
    "    MULTIPLY_8X8X16(c, a, b, x, y); MULTIPLY_8X8X16(c + 2, a + 1, b, x, y); \\\n"
    "    MULTIPLY_8X8X16(c, a + 2, b + 1, x, y); MULTIPLY_8X8X16(c + 2, a + 3, b + 1, x, y)\n"
    "#endif\n";
// clang-format on

void declare_nvidia_tiles(struct kernel *k, int bytes)
{
    const char *size = bytes > PLAIN_LOCAL_BYTES ? "LARGE_" : "";
    kernel_tiles(k, kernel_format(k, "DECLARE_%sTILES(%d);", size, bytes), bytes);
}

const struct async_copy nvidia_copy = {"COPY_CHUNK", "COPY_HOT_CHUNK", "COMMIT_COPIES",
                                       "AWAIT_COPIES"};
const struct half_pairs nvidia_halves = {"pack_halves", "unpack_halves"};
static const struct fast_load ldmatrix = {"LOAD_FRAGMENTS", "LOAD_TRANSPOSED_FRAGMENTS", 4};

#define LIKE_ANY_MMA                                                                               \
    .m = 16, .n = 8, .lanes = WARP,                                                                \
    .sums = {.row = {LANE(4, 8), VALUE(2, 2)}, .column = {VALUE(1, 2), LANE(1, 4)}}
/* A word has so many adjacent k. */
#define OPERANDS(type, each)                                                                       \
    LIKE_ANY_MMA,                                                                                  \
        .k = 8 * (each), .operand = (type),                                                        \
        .a = {.row = {LANE(4, 8), VALUE(each, 2)},                                                 \
              .column = {VALUE(1, each), LANE(1, 4), VALUE(2 * (each), 2)}},                       \
        .b = {.row = {LANE(4, 8)}, .column = {VALUE(1, each), LANE(1, 4), VALUE(each, 2)}}
#define FOR_HALVES                                                                                 \
    OPERANDS(TYPE_F16, 2), .pack = "pack_halves", .exchange = "EXCHANGE", .halves = &nvidia_halves
#define FOR_BYTES OPERANDS(TYPE_I8, 4)

#define ON_TURING                                                                                  \
    .definitions = turing_definitions, .load = &ldmatrix, .declare_tiles = declare_nvidia_tiles
#define ON_AMPERE                                                                                  \
    .definitions = nvidia_definitions, .load = &ldmatrix, .copy = &nvidia_copy,                    \
    .declare_tiles = declare_nvidia_tiles

static const struct mma turing_f16 = {FOR_HALVES, ON_TURING, .call = "TURING_F16"};
static const struct mma turing_bytes = {FOR_BYTES, ON_TURING, .call = "TURING_BYTES"};

const struct matrix_unit nvidia_sm75 = {.extension = "nvidia-sm75",
                                        .instructions = {&turing_f16, &turing_bytes}};

static const struct mma mma_f16 = {FOR_HALVES, ON_AMPERE, .call = "MULTIPLY_F16"};
static const struct mma mma_tf32 = {OPERANDS(TYPE_F32, 1), ON_AMPERE, .call = "MULTIPLY_TF32",
                                    .round = "round_to_tf32"};
static const struct mma mma_bytes = {FOR_BYTES, ON_AMPERE, .call = "MULTIPLY_BYTES"};

const struct matrix_unit nvidia_sm80 = {.extension = "nvidia-sm80",
                                        .instructions = {&mma_f16, &mma_tf32, &mma_bytes},
                                        .is_proven = true};

/* The same instructions with only what other vendors' units have, to time their path on these. */
#define PLAINLY .definitions = plain_definitions, .declare_tiles = declare_nvidia_tiles

static const struct mma plain_f16 = {FOR_HALVES, PLAINLY, .call = "PLAIN_F16"};
static const struct mma plain_bytes = {FOR_BYTES, PLAINLY, .call = "PLAIN_BYTES"};

const struct matrix_unit nvidia_plain = {.extension = "nvidia-sm80",
                                         .instructions = {&plain_f16, &plain_bytes}};

/* The driver's binary is PTX text for sm_90. Only sm_90a has the warpgroup instructions and more
 * than 48 KB of local memory, and no build option selects it. */
static const struct binary_edit hopper_edits[] = {
    {HOPPER_MARK, ""},
    {".target sm_90", ".target sm_90a"},
};

const struct matrix_unit nvidia_sm90 = {
    .extension = "nvidia-sm90",
    .instructions = {&mma_f16, &mma_tf32, &mma_bytes, &wgmma_f16, &wgmma_bytes},
    .chaining = &hopper_chaining,
    .edits = hopper_edits,
    .edit_count = COUNT_OF(hopper_edits),
    .write_self_check = write_hopper_self_check};
