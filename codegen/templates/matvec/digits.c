#include "codegen/templates/matvec/digits.h"

#include "codegen/templates/matvec/matvec.h"
#include "ir/address.h"

/* A word of `low` or `top` holds one digit of two neighbours, twice, ready to be broadcast. */
static const char declarations[] =
    "#ifndef HAVE_block_digits\n"
    "#define HAVE_block_digits\n"
    "typedef struct {\n"
    "    union { int8 vectors[4]; int words[16][2]; } low, top;\n"
    "    int total;\n"
    "    float unit;\n"
    "} block_digits;\n"
    "#define SPLIT_BLOCK bool split_block(block_digits *d, const float8 *row)\n"
    "#define MULTIPLY_BLOCK void multiply_block(float8 *sums, const block_digits *d, \\\n"
    "    global const uchar *left, global const uchar *right, int stride, int sign)\n"
    "#ifndef __AVX2__\n"
    "SPLIT_BLOCK { return false; }\n"
    "MULTIPLY_BLOCK {}\n"
    "#else\n"
    "typedef char char_32 __attribute__((ext_vector_type(32)));\n"
    "#define AS_BYTES(x) __builtin_astype(x, char_32)\n"
    "#define MAGNITUDE(x) (as_int8(x) & 0x7fffffff)\n"
    "#define LARGER(x, y) ((x) > (y) ? (x) : (y))\n"
    "#define TWICE(i) i, i + 4, i, i + 4\n"
    "#define TWO(i, j) TWICE(i), TWICE(j), TWICE(i + 8), TWICE(j + 8)\n"
    "#define PAIRS(x, i, j) \\\n"
    "    __builtin_astype(__builtin_shufflevector(x, x, TWO(i, j), TWO(i + 16, j + 16)), int8)\n"
    "#define ZIP4(i, n) i, i + n, i + 1, i + 1 + n, i + 2, i + 2 + n, i + 3, i + 3 + n\n"
    "#define ZIP_SHORTS(x, y, i) __builtin_shufflevector(x, y, ZIP4(i, 16), ZIP4(i + 8, 16))\n"
    "#define ZIP_BYTES(x, y, i) __builtin_shufflevector(AS_BYTES(x), AS_BYTES(y), \\\n"
    "    ZIP4(i, 32), ZIP4(i + 4, 32), ZIP4(i + 16, 32), ZIP4(i + 20, 32))\n"
    "#define FINISH(x, sum) x = d->unit * __builtin_convertvector( \\\n"
    "    (sum) - (__builtin_convertvector(x, int8) + sign) * d->total, float8)\n"
    "#define PRODUCTS(w, word) __builtin_ia32_pmaddubsw256(w, AS_BYTES((int8)(word)))\n"
    "#define JOINED(x, y, i) \\\n"
    "    __builtin_ia32_pmaddwd256(ZIP_SHORTS(x, y, i), as_short16((int8)(0x1000001)))\n";

/* The peak is an outlier if it is over 64 times as large as all four numbers of some lane.
 * Adding 0x8080 and flipping the same bits makes the two low digits signed. */
static const char splitting[] =
    "__attribute__((always_inline)) SPLIT_BLOCK\n"
    "{\n"
    "    const int8 lanes = LARGER(LARGER(MAGNITUDE(row[0]), MAGNITUDE(row[1])),\n"
    "                              LARGER(MAGNITUDE(row[2]), MAGNITUDE(row[3])));\n"
    "    int8 peak = LARGER(lanes, lanes.s45670123);\n"
    "    peak = LARGER(peak, peak.s23016745);\n"
    "    peak = LARGER(peak, peak.s10325476);\n"
    "    const int8 dwarfed = lanes < peak - (6 << 23);\n"
    "    const int exponent = peak.s0 >> 23;\n"
    "    if (exponent < 32 || exponent > 224 || __builtin_ia32_movmskps256(as_float8(dwarfed)))\n"
    "        return false;\n"
    "    d->unit = as_float((exponent - 21) << 23);\n"
    "    const float8 scale = as_float8(((127 + 21 + 127) - (peak >> 23)) << 23);\n"
    "    int8 total = 0;\n"
    "    #pragma unroll\n"
    "    for (int i = 0; i < 4; i++) {\n"
    "        const int8 whole = __builtin_ia32_cvtps2dq256(row[i] * scale);\n"
    "        const char_32 digits = AS_BYTES((whole + 0x8080) ^ 0x8080);\n"
    "        d->low.vectors[i] = PAIRS(digits, 0, 1);\n"
    "        d->top.vectors[i] = PAIRS(digits, 2, 2);\n"
    "        total += whole;\n"
    "    }\n"
    "    const int4 four = total.lo + total.hi;\n"
    "    const int2 two = four.lo + four.hi;\n"
    "    d->total = two.x + two.y;\n"
    "    return true;\n"
    "}\n";

/* Sums of 16 bits hold half a block of the low digits' products, and all of the top one's. Zips
 * stay within the halves of a vector, so `whole[i]` has four columns of `left` and four of `right`.
 */
static const char multiplying[] =
    "__attribute__((always_inline)) MULTIPLY_BLOCK\n"
    "{\n"
    "    int8 whole[4] = {0, 0, 0, 0};\n"
    "    short16 top[2] = {0, 0};\n"
    "    #pragma unroll 1\n"
    "    for (int first = 0; first < 16; first += 8) {\n"
    "        short16 low[2] = {0, 0}, middle[2] = {0, 0};\n"
    "        #pragma unroll 2\n"
    "        for (int i = first; i < first + 8; i++) {\n"
    "            const uint8 bytes = (uint8)(*(global const uint4 *)(left + i * stride),\n"
    "                *(global const uint4 *)(right + i * stride)) ^ (uint)sign * 0x11111111;\n"
    "            const uint8 even = bytes & 0xf0f0f0fu, odd = bytes >> 4 & 0xf0f0f0fu;\n"
    "            const char_32 w[] = {ZIP_BYTES(even, odd, 0), ZIP_BYTES(even, odd, 8)};\n"
    "            #pragma unroll\n"
    "            for (int j = 0; j < 2; j++) {\n"
    "                low[j] += PRODUCTS(w[j], d->low.words[i][0]);\n"
    "                middle[j] += PRODUCTS(w[j], d->low.words[i][1]);\n"
    "                top[j] += PRODUCTS(w[j], d->top.words[i][0]);\n"
    "            }\n"
    "        }\n"
    "        #pragma unroll\n"
    "        for (int j = 0; j < 2; j++) {\n"
    "            whole[2 * j] += JOINED(low[j], middle[j], 0);\n"
    "            whole[2 * j + 1] += JOINED(low[j], middle[j], 4);\n"
    "        }\n"
    "    }\n"
    "    #pragma unroll\n"
    "    for (int j = 0; j < 2; j++) {\n"
    "        const int8 a = whole[2 * j] + as_int8(ZIP_SHORTS((short16)0, top[j], 0));\n"
    "        const int8 b = whole[2 * j + 1] + as_int8(ZIP_SHORTS((short16)0, top[j], 4));\n"
    "        FINISH(sums[j], (int8)(a.lo, b.lo));\n"
    "        FINISH(sums[j + 2], (int8)(a.hi, b.hi));\n"
    "    }\n"
    "}\n"
    "#endif\n"
    "#endif\n";

void define_digits(struct kernel *k)
{
    kernel_definitions(k, kernel_format(k, "%s%s%s", declarations, splitting, multiplying));
}

/* A zero point within the fields' own range keeps a block's sum within an int. */
static bool is_nibble(expr zero, const struct field *field)
{
    if (!is_small_whole_number(zero))
        return false;
    const enum dtype type = field->value->args[0]->type;
    if (!expr_is_const(zero))
        return zero->args[0]->type == type;
    const double counted = zero->constant.f + field_sign_bit(field);
    return counted >= 0 && counted < 1 << field->bits;
}

/* At a step of any block, in a lane of any run of columns. */
static expr at_step(struct graph *g, const struct contraction *c, expr e, int step)
{
    expr runs = index_quotient(g, c->b.readable, DIGITS_RUN);
    expr blocks = index_quotient(g, c->extents[AXIS_K], DIGITS_BLOCK);
    const expr point[FLAT_AXES] = {
        [AXIS_N] =
            index_combine(g, expr_var(g, AXIS_N, runs), DIGITS_RUN, lane_variable(g, DIGITS_RUN)),
        [AXIS_K] =
            index_combine(g, expr_var(g, AXIS_K, blocks), DIGITS_BLOCK, expr_index(g, step))};
    return expr_substitute(g, e, point, FLAT_AXES);
}

static bool find_stride(struct graph *g, const struct contraction *c, struct nibbles *found)
{
    expr address = load_address(g, found->field.load);
    expr start = at_step(g, c, address, 0);
    expr stride = expr_sub(g, at_step(g, c, address, 2), start);
    if (!expr_is_const(stride) || stride->max % DIGITS_RUN != 0 ||
        !is_aligned_vector(g, start, lane_variable(g, DIGITS_RUN)))
        return false;
    found->stride = stride->max;
    for (int step = 0; step < DIGITS_BLOCK; step++) {
        if (at_step(g, c, address, step) != expr_offset(g, start, step / 2 * found->stride) ||
            !expr_is(at_step(g, c, found->field.shift, step), step % 2 * found->field.bits))
            return false;
    }
    return true;
}

bool find_nibbles(struct graph *g, const struct contraction *c, expr unscaled,
                  struct nibbles *found)
{
    const bool has_zero = unscaled->op == OP_SUB;
    found->field = as_field(g, has_zero ? unscaled->args[0] : unscaled);
    found->zero = has_zero ? unscaled->args[1] : expr_number(g, TYPE_F32, 0);
    return found->field.bits == 4 && is_nibble(found->zero, &found->field) &&
           is_same_in_runs(g, c, found->zero, DIGITS_BLOCK) && find_stride(g, c, found);
}
