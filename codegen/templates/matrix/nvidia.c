/* NVIDIA's two kinds of matrix unit. */
#include "codegen/templates/matrix/nvidia.h"

static struct product prepare(struct graph *g, struct contraction *c)
{
    const int element_bytes = (int)dtype_size(matrix_operand_type(c->node));
    const int width = CHUNK_BYTES / element_bytes;
    pack_matrix_operand(g, c, &c->a, width);
    pack_matrix_operand(g, c, &c->b, width);
    return (struct product){.a = matrix_staging(g, c, &c->a, width),
                            .b = matrix_staging(g, c, &c->b, width),
                            .element_bytes = element_bytes};
}

static const struct tiling tiling = {TEMPLATE_MATRIX, prepare,       next_matrix_candidate,
                                     matrix_fits,     matrix_cycles, write_matrix};

/* The driver's binary is PTX text for sm_90. Only sm_90a has the warpgroup instructions and more
 * than 48 KB of local memory, and no build option selects it. */
static const struct binary_edit hopper_edits[] = {
    {HOPPER_MARK, ""},
    {".target sm_90", ".target sm_90a"},
};

/* Multiplies small integers at the far end of the largest local memory that we use. */
static const char self_check[] =
    "(global int *works)\n"
    "{\n"
    "    DECLARE_LARGE_TILES(tiles, 229376);\n"
    "    const uint tile = tiles + 229376 - 8192;\n"
    "    const int item = get_local_id(0);\n"
    "    const int row = item / 2;\n"
    "    const uint4 chunk = pack_halves(row + item % 2, 1);\n"
    "    STORE_CHUNK(tile + row * 128 + (item % 2 ^ row % 8) * 16, chunk);\n"
    "    if (item == 0)\n"
    "        *works = 1;\n"
    "    PUBLISH_TILES();\n"
    "    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"
    "    float sums[8] = {0};\n"
    "    BEGIN_PRODUCTS();\n"
    "    START_PRODUCT_16(sums, DESCRIBE_TILE(tile, 16), DESCRIBE_TILE(tile, 16), 0, 0);\n"
    "    COMMIT_PRODUCTS();\n"
    "    AWAIT_PRODUCTS(0);\n"
    "    #pragma unroll\n"
    "    for (int i = 0; i < 8; i++) {\n"
    "        SETTLE(sums[i]);\n"
    "        const int m = item / 32 * 16 + item % 32 / 4 + i / 2 % 2 * 8;\n"
    "        const int n = i / 4 * 8 + item % 4 * 2 + i % 2;\n"
    "        if (sums[i] != 4 * (m * n + (m + 1) * (n + 1) + 2))\n"
    "            *works = 0;\n"
    "    }\n"
    "}\n";

static struct launch *write_self_check(struct graph *g)
{
    struct launch *launch = arena_alloc(g->arena, sizeof *launch);
    *launch = (struct launch){.kind = "self_check",
                              .functions = warpgroup_instructions(g->arena, 16),
                              .attribute = "",
                              .definition = self_check,
                              .group_size = WARPGROUP};
    prepend_functions(g, launch, warp_instructions());
    return launch;
}

const struct matrix_unit nvidia_sm80 = {
    .extension = "nvidia-sm80", .tiling = &tiling, .attention = &nvidia_attention};

const struct matrix_unit nvidia_sm90 = {.extension = "nvidia-sm90",
                                        .tiling = &tiling,
                                        .attention = &nvidia_attention,
                                        .chaining = &hopper_chaining,
                                        .edits = hopper_edits,
                                        .edit_count = COUNT_OF(hopper_edits),
                                        .write_self_check = write_self_check};
