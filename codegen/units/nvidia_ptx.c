#include "codegen/units/nvidia_ptx.h"

#define FOUR_REGISTERS "\"=r\"((r)[0]), \"=r\"((r)[1]), \"=r\"((r)[2]), \"=r\"((r)[3])"

static const char warp_macros[] =
    "#ifndef DECLARE_TILES\n"
    "#define DECLARE_TILES(name, bytes) uint name; \\\n"
    "    asm volatile(\".shared .align 1024 .b8 tiles[\" #bytes \"]; mov.u32 %0, tiles;\" : "
    "\"=r\"(name))\n"
    "#define DECLARE_LARGE_TILES(name, bytes) uint name; \\\n"
    "    asm volatile(\"" HOPPER_MARK ".shared .align 1024 .b8 tiles[\" #bytes \"]; "
    "mov.u32 %0, tiles;\" : \"=r\"(name))\n"
    "#define COPY_CHUNK(to, from, is_inside) \\\n"
    "    asm volatile(\"cp.async.cg.shared.global [%0], [%1], 16, %2;\" \\\n"
    "        :: \"r\"(to), \"l\"(from), \"r\"((is_inside) ? 16 : 0))\n"
    "#define COMMIT_COPIES() asm volatile(\"cp.async.commit_group;\")\n"
    "#define AWAIT_COPIES(n) asm volatile(\"cp.async.wait_group \" #n \";\")\n"
    "#define STORE_CHUNK(to, chunk) do { const uint4 v_ = (chunk); \\\n"
    "    asm volatile(\"st.shared.v4.b32 [%0], {%1, %2, %3, %4};\" \\\n"
    "        :: \"r\"(to), \"r\"(v_.s0), \"r\"(v_.s1), \"r\"(v_.s2), \"r\"(v_.s3)); } while (0)\n"
    "#define STORE_PAIR(to, x, y) \\\n"
    "    asm volatile(\"st.shared.v2.f32 [%0], {%1, %2};\" :: \"r\"(to), \"f\"(x), \"f\"(y))\n"
    "#define LOAD_PAIR(x, y, from) \\\n"
    "    asm volatile(\"ld.shared.v2.f32 {%0, %1}, [%2];\" : \"=f\"(x), \"=f\"(y) : \"r\"(from))\n"
    "#define LOAD_MATRICES(how, r, from) \\\n"
    "    asm volatile(\"ldmatrix.sync.aligned.m8n8.x4\" how \".shared.b16 {%0, %1, %2, %3}, "
    "[%4];\" \\\n"
    "        : " FOUR_REGISTERS " : \"r\"(from))\n"
    "#define LOAD_FRAGMENTS(r, from) LOAD_MATRICES(\"\", r, from)\n"
    "#define LOAD_TRANSPOSED_FRAGMENTS(r, from) LOAD_MATRICES(\".trans\", r, from)\n"
    "#define MULTIPLY(how, c, a, b0, b1) asm volatile(\"mma.sync.aligned.\" how \\\n"
    "    \" {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\" \\\n"
    "    : \"+f\"((c)[0]), \"+f\"((c)[1]), \"+f\"((c)[2]), \"+f\"((c)[3]) \\\n"
    "    : \"r\"((a)[0]), \"r\"((a)[1]), \"r\"((a)[2]), \"r\"((a)[3]), \"r\"(b0), \"r\"(b1))\n"
    "#define MULTIPLY_F16(c, a, b0, b1) \\\n"
    "    MULTIPLY(\"m16n8k16.row.col.f32.f16.f16.f32\", c, a, b0, b1)\n"
    "#define MULTIPLY_TF32(c, a, b0, b1) \\\n"
    "    MULTIPLY(\"m16n8k8.row.col.f32.tf32.tf32.f32\", c, a, b0, b1)\n"
    "#define EXCHANGE(to, x, mask) asm volatile(\"shfl.sync.bfly.b32 %0, %1, %2, 31, -1;\" \\\n"
    "    : \"=f\"(to) : \"f\"(x), \"r\"(mask))\n"
    "uint pack_halves(float low, float high)\n"
    "{\n"
    "    uint both;\n"
    "    asm(\"cvt.rn.f16x2.f32 %0, %1, %2;\" : \"=r\"(both) : \"f\"(high), \"f\"(low));\n"
    "    return both;\n"
    "}\n"
    "uint4 pack_chunk(float8 x)\n"
    "{\n"
    "    return (uint4)(pack_halves(x.s0, x.s1), pack_halves(x.s2, x.s3),\n"
    "        pack_halves(x.s4, x.s5), pack_halves(x.s6, x.s7));\n"
    "}\n"
    "uint round_to_tf32(uint bits)\n"
    "{\n"
    "    uint rounded;\n"
    "    asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(rounded) : \"f\"(as_float(bits)));\n"
    "    return rounded;\n"
    "}\n"
    "#endif\n";

/* The 128 work-items of a warpgroup run these together.
 *
 *     PUBLISH_TILES()        before the barrier: lets products see this work-item's writes
 *     BEGIN_PRODUCTS(), COMMIT_PRODUCTS(), AWAIT_PRODUCTS(n)      as for copies
 *     DESCRIBE_TILE(at, panel_bytes)                              of swizzled 128-byte rows
 *     START_PRODUCT_n(float *c, a, b, a_is_transposed, b_is_transposed)      64x16 by 16xn
 *     SETTLE(sum)            after the last wait: keeps the compiler from reading it sooner */
static const char warpgroup_macros[] =
    "#ifndef PUBLISH_TILES\n"
    "#define PUBLISH_TILES() asm volatile(\"fence.proxy.async.shared::cta;\")\n"
    "#define BEGIN_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.fence.sync.aligned;\")\n"
    "#define COMMIT_PRODUCTS() asm volatile(\"" HOPPER_MARK "wgmma.commit_group.sync.aligned;\")\n"
    "#define AWAIT_PRODUCTS(n) \\\n"
    "    asm volatile(\"" HOPPER_MARK "wgmma.wait_group.sync.aligned \" #n \";\")\n"
    "#define SETTLE(sum) asm volatile(\"\" : \"+f\"(sum))\n"
    "#define DESCRIBE_TILE(at, panel_bytes) \\\n"
    "    as_ulong((uint2)((uint)(at) >> 4 | (panel_bytes) << 12, 0x40000040))\n"
    "#endif\n";

expr declare_tiles(struct kernel *k, struct graph *g, int bytes)
{
    const char *size = bytes > PLAIN_LOCAL_BYTES ? "LARGE_" : "";
    kernel_tiles(k, kernel_format(k, "DECLARE_%sTILES(tiles, %d);", size, bytes), bytes);
    return kernel_variable(k, "tiles", expr_index(g, 1 << 18));
}

const char *warp_instructions(void)
{
    return warp_macros;
}

const char *warpgroup_instructions(struct arena *arena, int columns)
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

void prepend_functions(struct graph *g, struct launch *launch, const char *functions)
{
    launch->functions = arena_printf(g->arena, "%s%s", functions, launch->functions);
}
