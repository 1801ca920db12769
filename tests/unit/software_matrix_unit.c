#include "tests/unit/software_matrix_unit.h"

#include "base/writer.h"
#include "codegen/target/target.h"
#include "tests/unit/described_unit.h"

#include <string.h>

/* Each work-item queues the copies and products that it has started, with the number of the batch
 * that they belong to. A copy's destination holds NaNs until it is waited for. */
static const char queue_functions[] =
    "typedef struct { uint first, end, batches, batch_of[128]; } queue_;\n"
    "typedef struct { uint to; global const uint4 *from; } copy_;\n"
    "enum { halves_, transposed_halves_, i8_, u8_ };\n"
    "typedef struct { uint at, row_bytes, panel_bytes, kind; } tile_;\n"
    "typedef struct { void *c; int columns; tile_ a, b; } product_;\n"
    "typedef struct { queue_ copies, products; copy_ copy[128]; product_ product[128]; } "
    "pending_;\n"
    "void clear_(queue_ *q) { q->first = q->end = q->batches = 0; }\n"
    "uint push_(queue_ *q) { q->batch_of[q->end % 128] = q->batches; return q->end++ % 128; }\n"
    "bool is_due_(const queue_ *q, uint spared)\n"
    "{\n"
    "    return q->first < q->end && q->batch_of[q->first % 128] + spared < q->batches;\n"
    "}\n"
    "__attribute__((noinline))\n"
    "void start_copy_(local uint4 *memory_, pending_ *p, uint to, global const uint4 *from)\n"
    "{\n"
    "    copy_ *copy = &p->copy[push_(&p->copies)];\n"
    "    copy->to = to / 16;\n"
    "    copy->from = from;\n"
    "    memory_[to / 16] = (uint4)(UINT_MAX);\n"
    "}\n"
    "__attribute__((noinline)) void await_copies_(local uint4 *memory_, pending_ *p, uint spared)\n"
    "{\n"
    "    while (is_due_(&p->copies, spared)) {\n"
    "        const copy_ *copy = &p->copy[p->copies.first++ % 128];\n"
    "        memory_[copy->to] = copy->from ? *copy->from : (uint4)0;\n"
    "    }\n"
    "}\n";

/* Lanes pass registers to one another through `post_`, which has eight words for each. */
static const char warp_functions[] =
    "#define ITEM_ ((int)get_local_id(0))\n"
    "#define POSTED_(lane, word) post_[(ITEM_ / 32 * 32 + (lane)) * 8 + (word)]\n"
    "#define WAIT_() barrier(CLK_LOCAL_MEM_FENCE)\n"
    "uint round_to_tf32(uint bits) { return (bits + 0x1000) & ~0x1fffU; }\n"
    "void load_fragments_(local uint4 *memory_, local uint *post_, uint *r, uint from, bool "
    "transposes)\n"
    "{\n"
    "    POSTED_(ITEM_ % 32, 0) = from / 2;\n"
    "    WAIT_();\n"
    "    for (int i = 0; i < 8; i++) {\n"
    "        const int g = ITEM_ % 32 / 4, t = ITEM_ % 4 * 2 + i % 2;\n"
    "        const uint at = POSTED_(i / 2 * 8 + (transposes ? t : g), 0) + (transposes ? g : t);\n"
    "        const uint bits = ((local ushort *)memory_)[at];\n"
    "        r[i / 2] = i % 2 ? r[i / 2] | bits << 16 : bits;\n"
    "    }\n"
    "    WAIT_();\n"
    "}\n"
    "void multiply_(local uint *post_, float *c, const uint *a, const uint *b, bool halves)\n"
    "{\n"
    "    for (int i = 0; i < 6; i++)\n"
    "        POSTED_(ITEM_ % 32, i) = i < 4 ? a[i] : b[i - 4];\n"
    "    WAIT_();\n"
    "    for (int i = 0; i < 32; i++) {\n"
    "        const int sum = i / 8, k = i % 8;\n"
    "        const uint x = POSTED_(ITEM_ % 32 / 4 * 4 + k % 4, k / 4 * 2 + sum / 2);\n"
    "        const uint y = POSTED_((ITEM_ % 4 * 2 + sum % 2) * 4 + k % 4, 4 + k / 4);\n"
    "        c[sum] += halves ? HALF_(x, 0) * HALF_(y, 0) + HALF_(x, 1) * HALF_(y, 1)\n"
    "                         : as_float(x & ~0x1fffU) * as_float(y & ~0x1fffU);\n"
    "    }\n"
    "    WAIT_();\n"
    "}\n"
    "int byte_of_(uchar bits, uint kind) { return kind == i8_ ? as_char(bits) : bits; }\n"
    "void multiply_bytes_(local uint *post_, int *c, const uint *a, const uint *b, uint2 kinds)\n"
    "{\n"
    "    for (int i = 0; i < 6; i++)\n"
    "        POSTED_(ITEM_ % 32, i) = i < 4 ? a[i] : b[i - 4];\n"
    "    WAIT_();\n"
    "    for (int i = 0; i < 128; i++) {\n"
    "        const int sum = i / 32, k = i % 32;\n"
    "        const uint x = POSTED_(ITEM_ % 32 / 4 * 4 + k / 4 % 4, k / 16 * 2 + sum / 2);\n"
    "        const uint y = POSTED_((ITEM_ % 4 * 2 + sum % 2) * 4 + k / 4 % 4, 4 + k / 16);\n"
    "        c[sum] += byte_of_(x >> k % 4 * 8, kinds.s0) * byte_of_(y >> k % 4 * 8, kinds.s1);\n"
    "    }\n"
    "    WAIT_();\n"
    "}\n"
    "float exchange_(local uint *post_, float x, int mask)\n"
    "{\n"
    "    POSTED_(ITEM_ % 32, 0) = as_uint(x);\n"
    "    WAIT_();\n"
    "    x = as_float(POSTED_(ITEM_ % 32 ^ mask, 0));\n"
    "    WAIT_();\n"
    "    return x;\n"
    "}\n";

/* The tiles' address is not 0, so that a kernel that forgets to add it goes wrong. */
static const char warp_macros[] =
    "#define DECLARE_TILES(bytes) local float4 tiles[(bytes) / 16]; \\\n"
    "    local uint post_[256 * 8]; const uint tiles_at = 1024; \\\n"
    "    pending_ started_[1]; clear_(&started_->copies); clear_(&started_->products)\n"
    "#define DECLARE_LARGE_TILES DECLARE_TILES\n"
    "#define MEMORY_ (local uint4 *)tiles\n"
    "#define COPY_CHUNK(to, from, is_inside) start_copy_(MEMORY_, started_, \\\n"
    "    (to) - tiles_at, (is_inside) ? (global const uint4 *)(from) : 0)\n"
    "#define COPY_HOT_CHUNK COPY_CHUNK\n"
    "#define TILES_PARAMETER \\\n"
    "    const uint tiles_at, local float4 *tiles, local uint *post_, pending_ *started_\n"
    "#define TILES_ARGUMENT tiles_at, tiles, post_, started_\n"
    "#define READ_COUNTER(order, counter, seen) (seen = atomic_add(counter, 0))\n"
    "#define PATIENCE 256\n"
    /* PoCL 3.1 miscompiles a barrier on a condition that comes before other such barriers. */
    "#define MAY_DRAW true\n"
    "#define DRAW_FROM_COUNTER(counter, last, seen) \\\n"
    "    if ((seen = atomic_inc(counter)) == (last)) *(counter) = 0\n"
    "#define STEP_COUNTER(counter, last) if (atomic_inc(counter) == (last)) *(counter) = 0\n"
    "#define COMMIT_COPIES() started_->copies.batches++\n"
    "#define AWAIT_COPIES(n) await_copies_(MEMORY_, started_, n)\n"
    "#define LOAD_FRAGMENTS(r, from) load_fragments_(MEMORY_, post_, r, (from) - tiles_at, false)\n"
    "#define LOAD_TRANSPOSED_FRAGMENTS(r, from) \\\n"
    "    load_fragments_(MEMORY_, post_, r, (from) - tiles_at, true)\n"
    "#define MULTIPLY_F16(c, a, b) multiply_(post_, c, a, b, true)\n"
    "#define MULTIPLY_TF32(c, a, b) multiply_(post_, c, a, b, false)\n"
    "#define MULTIPLY_BYTES(c, a, b, x, y) multiply_bytes_(post_, c, a, b, (uint2)(x##_, y##_))\n"
    /* Turing's instructions are Ampere's with zeros in the rest of the operands. */
    "#define MULTIPLY_16X8X8(c, a, b) { \\\n"
    "    const uint a_[4] = {(a)[0], (a)[1]}, b_[2] = {(b)[0]}; MULTIPLY_F16(c, a_, b_); }\n"
    "#define MULTIPLY_8X8X16(c, a, b, x, y) { \\\n"
    "    const uint a_[4] = {(a)[0]}, b_[2] = {(b)[0]}; int c_[4] = {(c)[0], (c)[1]}; \\\n"
    "    MULTIPLY_BYTES(c_, a_, b_, x, y); (c)[0] = c_[0]; (c)[1] = c_[1]; }\n"
    "#define EXCHANGE(to, x, mask) (to = exchange_(post_, x, mask))\n";

static const char warpgroup_functions[] =
    "local uchar *element_(local uint4 *memory_, tile_ t, int own, int k)\n"
    "{\n"
    "    uint at = t.at + own * t.row_bytes + (t.kind == halves_ ? k * 2 : k);\n"
    "    if (t.kind == transposed_halves_)\n"
    "        at = t.at + own / 64 * t.panel_bytes + k * 128 + own % 64 * 2;\n"
    "    return (local uchar *)memory_ + (at ^ (at >> 3 & (t.row_bytes - 16)));\n"
    "}\n"
    "__attribute__((noinline))\n"
    "void start_product_(pending_ *p, int columns, void *c, uint4 a, uint4 b, uint x, uint y)\n"
    "{\n"
    "    p->product[push_(&p->products)] =\n"
    "        (product_){c, columns, {a.s0, a.s1, a.s2, x}, {b.s0, b.s1, b.s2, y}};\n"
    "}\n"
    "__attribute__((noinline))\n"
    "void await_products_(local uint4 *memory_, pending_ *p, uint spared, int item)\n"
    "{\n"
    "    while (is_due_(&p->products, spared)) {\n"
    "        const product_ *x = &p->product[p->products.first++ % 128];\n"
    "        const int depth = x->a.kind < i8_ ? 16 : 32;\n"
    "        for (int i = 0; i < x->columns / 2 * depth; i++) {\n"
    "            const int sum = i / depth, k = i % depth;\n"
    "            const int m = item % 128 / 32 * 16 + item % 32 / 4 + sum / 2 % 2 * 8;\n"
    "            const int n = sum / 4 * 8 + item % 4 * 2 + sum % 2;\n"
    "            local uchar *a = element_(memory_, x->a, m, k);\n"
    "            local uchar *b = element_(memory_, x->b, n, k);\n"
    "            if (depth == 32)\n"
    "                ((int *)x->c)[sum] += byte_of_(*a, x->a.kind) * byte_of_(*b, x->b.kind);\n"
    "            else\n"
    "                ((float *)x->c)[sum] += half_of_(*(local ushort *)a) * "
    "half_of_(*(local ushort *)b);\n"
    "        }\n"
    "    }\n"
    "}\n"
    /* A's fragments pass between lanes, so this one does not run in the background. */
    "void multiply_held_(local uint4 *memory_, local uint *post_, int columns, float *c,\n"
    "                    const uint *a, uint4 b, uint kind)\n"
    "{\n"
    "    for (int i = 0; i < 4; i++)\n"
    "        POSTED_(ITEM_ % 32, i) = a[i];\n"
    "    WAIT_();\n"
    "    for (int i = 0; i < columns / 2 * 16; i++) {\n"
    "        const int sum = i / 16, k = i % 16, n = sum / 4 * 8 + ITEM_ % 4 * 2 + sum % 2;\n"
    "        const uint x = POSTED_(ITEM_ % 32 / 4 * 4 + k / 2 % 4, k / 8 * 2 + sum / 2 % 2);\n"
    "        local uchar *y = element_(memory_, (tile_){b.s0, b.s1, b.s2, kind}, n, k);\n"
    "        c[sum] += HALF_(x, k % 2) * half_of_(*(local ushort *)y);\n"
    "    }\n"
    "    WAIT_();\n"
    "}\n"
    "#define PUBLISH_TILES()\n"
    "#define BEGIN_PRODUCTS()\n"
    "#define COMMIT_PRODUCTS() started_->products.batches++\n"
    "#define AWAIT_PRODUCTS(n) await_products_(MEMORY_, started_, n, ITEM_)\n"
    "#define SETTLE_F16(sum)\n"
    "#define SETTLE_BYTES(sum)\n"
    "#define DESCRIBE_TILE(at, row, panel) (uint4)((at) - tiles_at, row, panel, 0)\n";

/* CPU drivers start groups in the order of their numbers. No kernel may rely on that. */
static const char last_group_first[] =
    "size_t reversed_group_(uint i) { return get_num_groups(i) - 1 - get_group_id(i); }\n"
    "#undef get_group_id\n"
    "#define get_group_id reversed_group_\n";

static const char *with_nvidias_instructions(struct arena *arena, const char *source)
{
    struct writer w = {.arena = arena};
    writer_printf(&w, "#ifndef DECLARE_TILES\n%s%s%s%s%s%s", software_halves, queue_functions,
                  warp_functions, warp_macros, warpgroup_functions, last_group_first);
    for (int n = 64; n <= 256; n += 64)
        writer_printf(
            &w,
            "#define START_HELD_%d(c, a, b, x, y) multiply_held_(MEMORY_, post_, %d, c, a, b, y)\n",
            n, n);
    for (int n = 16; n <= 256; n += 16)
        writer_printf(&w,
                      "#define START_F16_%d(c, a, b, x, y) "
                      "start_product_(started_, %d, c, a, b, x, y)\n"
                      "#define START_BYTES_%d(c, a, b, x, y) START_F16_%d(c, a, b, x##_, y##_)\n",
                      n, n, n, n);
    writer_printf(&w, "#endif\n%s", source);
    return writer_text(&w);
}

/* With a barrier in each instruction, unrolled loops take a CPU driver minutes to compile. */
char *with_software_instructions(struct arena *arena, const char *source)
{
    const char *result = source;
    if (strstr(source, "DECLARE_TILES"))
        result = with_nvidias_instructions(arena, source);
    for (int i = 0; result == source && i < target_count; i++)
        result = with_described_unit(arena, targets[i].matrix_unit, source);
    if (result == source)
        return (char *)source;
    return replace_all(arena, result, "#pragma unroll", "#pragma nounroll //");
}

void use_software_matrix_unit(struct arena *arena, Bundle__Manifest *manifest)
{
    for (size_t i = 0; i < manifest->n_kernels; i++)
        manifest->kernels[i]->source =
            with_software_instructions(arena, manifest->kernels[i]->source);
    for (size_t i = 0; i < manifest->n_plans; i++) {
        manifest->plans[i]->n_needs_extensions = 0;
        manifest->plans[i]->n_binary_edits = 0;
    }
}
