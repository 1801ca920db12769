/* Hopper's wgmma. The four warps of a warpgroup start it together; it reads both operands from
 * local memory, and runs in the background. So it has a main loop of its own. It is used only for
 * halves: it would cut floats short, not round them, and the errors would add up. */
#include "codegen/units/nvidia.h"

enum {
    PANEL_HALVES = 64 /* the descriptors below are for swizzled rows of 128 bytes */
};

/*     PUBLISH_TILES()        before the barrier: lets products see this work-item's writes
 *     BEGIN_PRODUCTS(), COMMIT_PRODUCTS(), AWAIT_PRODUCTS(n)      as for copies
 *     DESCRIBE_TILE(at, panel_bytes)                              of swizzled 128-byte rows
 *     START_PRODUCT_n(float *c, a, b, a_is_transposed, b_is_transposed)      64x16 by 16xn
 *     SETTLE(sum)            after the last wait: keeps the compiler from reading it sooner */
static const char warpgroup_macros[] =
    "#ifndef PUBLISH_TILES\n"
    "#define PUBLISH_TILES() asm volatile(\"fence.proxy.async.shared::cta;\" ::: \"memory\")\n"
    "#define BEGIN_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.fence.sync.aligned;\")\n"
    "#define COMMIT_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.commit_group.sync.aligned;\")\n"
    "#define AWAIT_PRODUCTS(n) \\\n"
    "    asm volatile(\"" HOPPER_MARK "wgmma.wait_group.sync.aligned \" #n \";\")\n"
    "#define SETTLE(sum) asm volatile(\"\" : \"+f\"(sum))\n"
    "#define DESCRIBE_TILE(at, panel_bytes) \\\n"
    "    as_ulong((uint2)((uint)(at) >> 4 | (panel_bytes) << 12, 0x40000040))\n"
    "#endif\n";

static const char *warpgroup_definitions(struct arena *arena, int columns)
{
    const int sums = columns / 2;
    struct writer w = {.arena = arena};
    writer_append(&w, warpgroup_macros);
    writer_printf(&w, "#ifndef START_PRODUCT_%d\n", columns);
    writer_printf(&w, "#define START_PRODUCT_%d(c, a, b, a_is_transposed, b_is_transposed) \\\n",
                  columns);
    writer_printf(&w,
                  "    asm volatile(\"" HOPPER_MARK
                  "wgmma.mma_async.sync.aligned.m64n%dk16.f32.f16.f16 {",
                  columns);
    for (int i = 0; i < sums; i++)
        writer_printf(&w, "%s%%%d", i > 0 ? ", " : "", i);
    writer_printf(&w, "}, \" \\\n    \"%%%d, %%%d, 1, 1, 1, \"", sums, sums + 1);
    writer_append(&w, " #a_is_transposed \", \" #b_is_transposed \";\" \\\n    :");
    for (int i = 0; i < sums; i++)
        writer_printf(&w, "%s \"+f\"((c)[%d])", i > 0 ? "," : "", i);
    writer_append(&w, " \\\n    : \"l\"(a), \"l\"(b))\n#endif\n");
    return writer_text(&w);
}

/* With stages to spare, one step's products are left running while the next step's start. */
static bool overlaps_products(const struct schedule *s)
{
    return s->stages > 3;
}

static int steps_ahead(const struct schedule *s)
{
    return s->stages - 1 - overlaps_products(s);
}

static bool fits(const struct schedule *s, bool a_is_transposed, bool b_is_transposed)
{
    return s->item_n % (b_is_transposed ? PANEL_HALVES : 16) == 0 &&
           (s->tile_k >= PANEL_HALVES || (a_is_transposed && b_is_transposed));
}

static const char *describe_tile(const struct stage *stage, expr row, expr depth)
{
    const struct shared_tile *tile = &stage->tile;
    const bool is_transposed = is_staged_across_k(stage);
    const char *address = chunk_address(stage->k, stage->g, tile, is_transposed ? depth : row,
                                        is_transposed ? row : depth);
    return kernel_format(stage->k, "DESCRIBE_TILE(%s, %d)", address,
                         (is_transposed ? tile->rows * tile->pitch : 1) * CHUNK_BYTES);
}

static void start_products(const struct team *t)
{
    const struct gemm *gemm = t->gemm;
    const struct schedule *s = gemm->s;
    struct kernel *k = gemm->k;
    const int outside = kernel_depth(k);
    kernel_line(k, "BEGIN_PRODUCTS();");
    expr depth = open_depths(t);
    for (int row = 0; row < s->item_m; row += hopper_wgmma.m) {
        const char *a = describe_tile(&gemm->a, expr_offset(gemm->g, t->first_row, row), depth);
        const char *b = describe_tile(&gemm->b, t->first_column, depth);
        kernel_line(k, "START_PRODUCT_%d(sums + %d, %s, %s, %d, %d);", s->item_n,
                    row * s->item_n / WARPGROUP, a, b, is_staged_across_k(&gemm->a),
                    is_staged_across_k(&gemm->b));
    }
    kernel_close_to(k, outside);
    kernel_line(k, "COMMIT_PRODUCTS();");
}

static void settle_sums(struct kernel *k, const struct schedule *s)
{
    kernel_line(k, "SETTLE(sums[%s]);",
                emit_scalar(k, kernel_unrolled_loop(k, "i", count_sums(s))));
    kernel_close_to(k, 0);
}

static void write_main_loop(const struct team *t)
{
    struct gemm *gemm = t->gemm;
    const struct schedule *s = gemm->s;
    struct kernel *k = gemm->k;
    kernel_definitions(k, warpgroup_definitions(gemm->g->arena, s->item_n));
    settle_sums(k, s);
    expr step = open_copying_loop(gemm, &nvidia_copy, steps_ahead(s));
    kernel_line(k, "PUBLISH_TILES();");
    kernel_barrier(k);
    start_products(t);
    fetch_ahead(gemm, &nvidia_copy, step, steps_ahead(s));
    kernel_line(k, "AWAIT_PRODUCTS(%d);", overlaps_products(s));
    kernel_close_to(k, 0);
    kernel_line(k, "AWAIT_PRODUCTS(0);");
    settle_sums(k, s);
}

/* One instruction covers all of a team's columns; the description is of eight of them. */
const struct mma hopper_wgmma = {
    .m = 64,
    .n = 8,
    .k = 16,
    .lanes = WARPGROUP,
    .operand = TYPE_F16,
    .sums = {.row = {LANE(4, 8), VALUE(2, 2), LANE(WARP, 4)}, .column = {VALUE(1, 2), LANE(1, 4)}},
    .definitions = nvidia_definitions,
    .halves = &nvidia_halves,
    .copy = &nvidia_copy,
    .declare_tiles = declare_nvidia_tiles,
    .main_loop = &(const struct main_loop){fits, steps_ahead, write_main_loop},
};

/* Multiplies small integers at the far end of the largest local memory that we use. */
static const char self_check[] =
    "(global int *works)\n"
    "{\n"
    "    DECLARE_LARGE_TILES(229376);\n"
    "    const uint tile = tiles_at + 229376 - 8192;\n"
    "    const int item = get_local_id(0);\n"
    "    const int row = item / 2;\n"
    "    const uint4 chunk = pack_halves(row + item % 2, 1);\n"
    "    ((local uint4 *)tiles)[(tile - tiles_at) / 16 + row * 8 + (item % 2 ^ row % 8)] = chunk;\n"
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

struct launch *write_hopper_self_check(struct graph *g)
{
    const struct launch launch = {.kind = "self_check",
                                  .functions = arena_printf(g->arena, "%s%s", nvidia_definitions,
                                                            warpgroup_definitions(g->arena, 16)),
                                  .attribute = "",
                                  .definition = self_check,
                                  .group_size = WARPGROUP};
    return arena_copy(g->arena, &launch, sizeof launch);
}
