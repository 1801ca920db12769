/* Hopper's wgmma. The four warps of a warpgroup start it together; it reads both operands from
 * local memory, and runs in the background. So it has a main loop of its own. It is used for halves
 * and bytes only: it would cut floats short, not round them, and the errors would add up. */
#include "codegen/units/nvidia.h"

enum {
    PANEL_HALVES = 64 /* a transposed tile has swizzled rows of 128 bytes */
};

/*     PUBLISH_TILES()        before the barrier: lets products see this work-item's writes
 *     BEGIN_PRODUCTS(), COMMIT_PRODUCTS(), AWAIT_PRODUCTS(n)      as for copies
 *     DESCRIBE_TILE(at, row_bytes, panel_bytes)                   of swizzled rows: 64 or 128 bytes
 *     START_F16_n(float *c, a, b, a_is_transposed, b_is_transposed)          64x16 by 16xn
 *     START_HELD_n(float *c, const uint *a, b, 0, b_is_transposed)           A is in registers
 *     START_BYTES_n(int *c, a, b, a_type, b_type)                            64x32 by 32xn
 *     SETTLE_F16(sum), SETTLE_BYTES(sum)
 *                            after the last wait: keep the compiler from reading it sooner */
static const char warpgroup_macros[] =
    "#ifndef PUBLISH_TILES\n"
    "#define PUBLISH_TILES() asm volatile(\"fence.proxy.async.shared::cta;\" ::: \"memory\")\n"
    "#define BEGIN_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.fence.sync.aligned;\")\n"
    "#define COMMIT_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.commit_group.sync.aligned;\")\n"
    "#define AWAIT_PRODUCTS(n) \\\n"
    "    asm volatile(\"" HOPPER_MARK "wgmma.wait_group.sync.aligned \" #n \";\")\n"
    "#define SETTLE_F16(sum) asm volatile(\"\" : \"+f\"(sum))\n"
    "#define SETTLE_BYTES(sum) asm volatile(\"\" : \"+r\"(sum))\n"
    "#define DESCRIBE_TILE(at, row_bytes, panel_bytes) as_ulong((uint2)( \\\n"
    "    (uint)(at) >> 4 | (panel_bytes) << 12, (row_bytes) == 128 ? 0x40000040 : 0x80000020))\n"
    "#endif\n";

/* How one form of the instruction is written. `x` and `y` are the macro's last two arguments. */
struct spelling {
    const char *name;
    const char *types;
    const char *flags;
    char constraint; /* of a sum */
    bool holds_a;
};

static const struct spelling for_halves = {"F16", "k16.f32.f16.f16", "1, 1, 1, \" #x \", \" #y \"",
                                           .constraint = 'f'};
static const struct spelling for_fragments = {"HELD", "k16.f32.f16.f16", "1, 1, 1, \" #y \"", 'f',
                                              true};
static const struct spelling for_bytes = {"BYTES", "k32.s32\" PTX_TYPE_##x PTX_TYPE_##y \"", "1",
                                          .constraint = 'r'};

static const struct spelling *spelling_of(const struct team *t)
{
    return t->subgroup.mma->operand == TYPE_F16 ? &for_halves : &for_bytes;
}

static const char *warpgroup_definitions(struct arena *arena, const struct spelling *how,
                                         int columns)
{
    const int sums = columns / 2;
    struct writer w = {.arena = arena};
    writer_append(&w, warpgroup_macros);
    writer_printf(&w, "#ifndef START_%s_%d\n", how->name, columns);
    writer_printf(&w, "#define START_%s_%d(c, a, b, x, y) asm volatile( \\\n", how->name, columns);
    writer_printf(&w, "    \"" HOPPER_MARK "wgmma.mma_async.sync.aligned.m64n%d%s {", columns,
                  how->types);
    for (int i = 0; i < sums; i++)
        writer_printf(&w, "%s%%%d", i > 0 ? ", " : "", i);
    const char *a = how->holds_a ? arena_printf(arena, "{%%%d, %%%d, %%%d, %%%d}", sums + 1,
                                                sums + 2, sums + 3, sums + 4)
                                 : arena_printf(arena, "%%%d", sums + 1);
    writer_printf(&w, "}, \" \\\n    \"%s, %%%d, %s;\" \\\n    :", a, sums, how->flags);
    for (int i = 0; i < sums; i++)
        writer_printf(&w, "%s \"+%c\"((c)[%d])", i > 0 ? "," : "", how->constraint, i);
    writer_printf(&w, " \\\n    : \"l\"(b), %s)\n#endif\n",
                  how->holds_a ? "\"r\"((a)[0]), \"r\"((a)[1]), \"r\"((a)[2]), \"r\"((a)[3])"
                               : "\"l\"(a)");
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

static bool fits(const struct schedule *s, bool b_is_transposed)
{
    return s->item_n % (b_is_transposed ? PANEL_HALVES : 16) == 0;
}

static const char *describe_tile(const struct stage *stage, bool is_transposed, expr row,
                                 expr depth)
{
    const struct shared_tile *tile = &stage->tile;
    const char *address = chunk_address(stage->k, stage->g, tile, is_transposed ? depth : row,
                                        is_transposed ? row : depth);
    return kernel_format(stage->k, "DESCRIBE_TILE(%s, %d, %d)", address, tile->pitch * CHUNK_BYTES,
                         (is_transposed ? tile->rows * tile->pitch : 1) * CHUNK_BYTES);
}

static void start_products(const struct team *t)
{
    const struct gemm *gemm = t->gemm;
    const struct schedule *s = gemm->s;
    struct kernel *k = gemm->k;
    const int outside = kernel_depth(k);
    const char *arguments = t->subgroup.signs;
    if (!arguments)
        arguments = kernel_format(k, ", %d, %d", is_staged_across_k(&gemm->a),
                                  is_staged_across_k(&gemm->b));
    kernel_line(k, "BEGIN_PRODUCTS();");
    expr depth = open_depths(t);
    for (int row = 0; row < s->item_m; row += t->subgroup.mma->m) {
        const char *a = describe_tile(&gemm->a, is_staged_across_k(&gemm->a),
                                      expr_offset(gemm->g, t->first_row, row), depth);
        const char *b =
            describe_tile(&gemm->b, is_staged_across_k(&gemm->b), t->first_column, depth);
        kernel_line(k, "START_%s_%d(sums + %d, %s, %s%s);", spelling_of(t)->name, s->item_n,
                    row * s->item_n / WARPGROUP, a, b, arguments);
    }
    kernel_close_to(k, outside);
    kernel_line(k, "COMMIT_PRODUCTS();");
}

static void settle(struct kernel *k, const struct spelling *how, const char *array, int count)
{
    const int depth = kernel_depth(k);
    kernel_line(k, "SETTLE_%s(%s[%s]);", how->name, array,
                emit_scalar(k, kernel_unrolled_loop(k, "i", count)));
    kernel_close_to(k, depth);
}

static void settle_sums(const struct team *t)
{
    settle(t->gemm->k, spelling_of(t), "sums", count_sums(t->gemm->s));
}

static void write_main_loop(const struct team *t)
{
    struct gemm *gemm = t->gemm;
    const struct schedule *s = gemm->s;
    struct kernel *k = gemm->k;
    kernel_definitions(k, warpgroup_definitions(gemm->g->arena, spelling_of(t), s->item_n));
    settle_sums(t);
    expr step = open_copying_loop(gemm, &nvidia_copy, steps_ahead(s));
    kernel_line(k, "PUBLISH_TILES();");
    prefetch_weights(gemm, step);
    kernel_barrier(k);
    start_products(t);
    fetch_ahead(gemm, &nvidia_copy, step, steps_ahead(s));
    kernel_line(k, "AWAIT_PRODUCTS(%d);", overlaps_products(s));
    kernel_close_to(k, 0);
    kernel_line(k, "AWAIT_PRODUCTS(0);");
    settle_sums(t);
}

static void multiply(const struct whole_product *p)
{
    struct kernel *k = p->b->k;
    struct graph *g = p->b->g;
    const int outside = kernel_depth(k);
    const struct spelling *how = p->fragments ? &for_fragments : &for_halves;
    const int words = wgmma_f16.m * wgmma_f16.k / 2 / WARPGROUP;
    kernel_definitions(k, warpgroup_definitions(g->arena, how, p->columns));
    settle(k, &for_halves, p->sums, p->columns / 2);
    if (p->fragments)
        settle(k, &for_bytes, p->fragments, p->depth / wgmma_f16.k * words);
    kernel_line(k, "BEGIN_PRODUCTS();");
    expr step = kernel_unrolled_loop(k, "step", p->depth / wgmma_f16.k);
    expr depth = expr_scale(g, step, wgmma_f16.k);
    const char *a = p->fragments ? kernel_format(k, "%s + %s", p->fragments,
                                                 emit_scalar(k, expr_scale(g, step, words)))
                                 : describe_tile(p->a, false, p->first_row, depth);
    kernel_line(k, "START_%s_%d(%s, %s, %s, 0, %d);", how->name, p->columns, p->sums, a,
                describe_tile(p->b, p->b_is_transposed, expr_index(g, 0), depth),
                p->b_is_transposed);
    kernel_close_to(k, outside);
    kernel_line(k, "COMMIT_PRODUCTS();");
    kernel_line(k, "AWAIT_PRODUCTS(0);");
    settle(k, &for_halves, p->sums, p->columns / 2);
}

static const struct main_loop warpgroup_loop = {fits,     steps_ahead,  write_main_loop,
                                                multiply, PANEL_HALVES, "PUBLISH_TILES"};

/* One instruction covers all of a team's columns; the description is of eight of them. */
#define LIKE_ANY_WGMMA                                                                             \
    .m = 64, .n = 8, .lanes = WARPGROUP,                                                           \
    .sums = {.row = {LANE(4, 8), VALUE(2, 2), LANE(WARP, 4)},                                      \
             .column = {VALUE(1, 2), LANE(1, 4)}},                                                 \
    .definitions = nvidia_definitions, .copy = &nvidia_copy,                                       \
    .declare_tiles = declare_nvidia_tiles, .main_loop = &warpgroup_loop

const struct mma wgmma_f16 = {LIKE_ANY_WGMMA,         .k = 16,
                              .operand = TYPE_F16,    .pack = "pack_halves",
                              .exchange = "EXCHANGE", .halves = &nvidia_halves};
const struct mma wgmma_bytes = {LIKE_ANY_WGMMA, .k = 32, .operand = TYPE_I8};

/* Multiplies small integers at the far end of the largest local memory that we use. The first half
 * of each row starts with halves, and the second with bytes. */
static const char self_check[] =
    "(global int *works)\n"
    "{\n"
    "    DECLARE_LARGE_TILES(229376);\n"
    "    const uint tile = tiles_at + 229376 - 8192;\n"
    "    const int item = get_local_id(0);\n"
    "    const int row = item / 2, side = item % 2;\n"
    "    local uint4 *chunks = (local uint4 *)tiles + (tile - tiles_at) / 16 + row * 8;\n"
    "    chunks[side ^ row % 8] = pack_halves(row + side, 1);\n"
    "    chunks[(4 + side) ^ row % 8] = as_uint((char4)(row + side, -1, 0, 0));\n"
    "    if (item == 0)\n"
    "        *works = 1;\n"
    "    PUBLISH_TILES();\n"
    "    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"
    "    float floats[8] = {0};\n"
    "    int ints[8] = {0};\n"
    "    BEGIN_PRODUCTS();\n"
    "    START_F16_16(floats, DESCRIBE_TILE(tile, 128, 16), DESCRIBE_TILE(tile, 128, 16), 0, 0);\n"
    "    START_BYTES_16(ints, DESCRIBE_TILE(tile + 64, 128, 16),\n"
    "                   DESCRIBE_TILE(tile + 64, 128, 16), i8, i8);\n"
    "    COMMIT_PRODUCTS();\n"
    "    AWAIT_PRODUCTS(0);\n"
    "    #pragma unroll\n"
    "    for (int i = 0; i < 8; i++) {\n"
    "        SETTLE_F16(floats[i]);\n"
    "        SETTLE_BYTES(ints[i]);\n"
    "        const int m = item / 32 * 16 + item % 32 / 4 + i / 2 % 2 * 8;\n"
    "        const int n = i / 4 * 8 + item % 4 * 2 + i % 2;\n"
    "        const int expected = 4 * (m * n + (m + 1) * (n + 1) + 2);\n"
    "        if (floats[i] != expected || ints[i] != expected)\n"
    "            *works = 0;\n"
    "    }\n"
    "}\n";

struct launch *write_hopper_self_check(struct graph *g)
{
    const char *functions = arena_printf(g->arena, "%s%s%s", nvidia_definitions,
                                         warpgroup_definitions(g->arena, &for_halves, 16),
                                         warpgroup_definitions(g->arena, &for_bytes, 16));
    const struct launch launch = {.kind = "self_check",
                                  .functions = functions,
                                  .attribute = "",
                                  .definition = self_check,
                                  .group_size = WARPGROUP};
    return arena_copy(g->arena, &launch, sizeof launch);
}
