/* The instructions with which CPUs multiply bytes, chosen by the macros of the driver's compiler.
 *
 * A quad is a word that holds four steps along k. VNNI and Arm's dot product take whole quads.
 * Other x86 cores multiply pairs of 16-bit numbers, so there a quad is split into two planes: its
 * even bytes and its odd ones. Their instruction for bytes, pmaddubsw, would saturate. */
#include "codegen/templates/blocked/quads.h"

/* Arm has no product of mixed signs, so the rows become signed by a flip of their top bits. */
static const char choice[] =
    "#ifndef QUAD_PLANES\n"
    "#if defined(__AVX512VNNI__) && defined(__AVX512VL__)\n"
    "#define VNNI(s, a, b) __asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(s) : \"v\"(a), \"v\"(b))\n"
    "#elif defined(__AVXVNNI__)\n"
    "#define VNNI(s, a, b) \\\n"
    "    __asm__(\"%{vex%} vpdpbusd %2, %1, %0\" : \"+x\"(s) : \"x\"(a), \"x\"(b))\n"
    "#endif\n"
    "#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)\n"
    "#define ROW_FLIP (-0x7f7f7f80)\n"
    "#else\n"
    "#define ROW_FLIP 0\n"
    "#endif\n"
    "#if defined(__SSE2__) && !defined(VNNI)\n"
    "#define QUAD_PLANES 2\n"
    "#define ROW_PLANE(quads, plane) ((quads) >> 8 * (plane) & 0xff00ff)\n"
    "#else\n"
    "#define QUAD_PLANES 1\n"
    "#define ROW_PLANE(quads, plane) ((quads) ^ ROW_FLIP)\n"
    "#endif\n"
    "#endif\n";

/* @ stands for the width, and each $ for something that depends on it. */
static const char functions[] =
    "#ifndef HAVE_add_quads@\n"
    "#define HAVE_add_quads@\n"
    "#if QUAD_PLANES == 2\n"
    "typedef short pairs@ __attribute__((ext_vector_type(2 * @)));\n"
    "#endif\n"
    "int@ column_plane@(int@ quads, int plane)\n"
    "{\n"
    "#if QUAD_PLANES == 2\n"
    "    return as_int@(__builtin_astype(quads, pairs@) << (short)(8 - 8 * plane) >> (short)8);\n"
    "#else\n"
    "    return quads;\n"
    "#endif\n"
    "}\n"
    "int@ add_quads@(int@ sum, int@ a, int@ b)\n"
    "{\n"
    "#if defined(VNNI) && $\n"
    "    VNNI(sum, a, b);\n"
    "    return sum;\n"
    "#elif QUAD_PLANES == 2 && $\n"
    "    return as_int@(as_uint@(sum) + as_uint@(__builtin_ia32_pmaddwd$(\n"
    "        __builtin_astype(a, pairs@), __builtin_astype(b, pairs@))));\n"
    "$"
    "#endif\n"
    "}\n"
    "#endif\n";

static const char narrowest[] =
    "#elif ROW_FLIP\n"
    "    __asm__(\"sdot %0.4s, %1.16b, %2.16b\" : \"+w\"(sum) : \"w\"(a), \"w\"(b));\n"
    "    return sum;\n"
    "#else\n"
    "    const uint4 u = as_uint4(b);\n"
    "    return as_int4(as_uint4(sum) + as_uint4(\n"
    "        (a & 255) * (as_int4(u << 24) >> 24) + (a >> 8 & 255) * (as_int4(u << 16) >> 24) +\n"
    "        (a >> 16 & 255) * (as_int4(u << 8) >> 24) + (a >> 24 & 255) * (b >> 24)));\n";

/* For each width, what the four $ stand for. A core with narrower vectors takes them by halves. */
static const struct {
    int width;
    const char *fields[4];
} widths[] = {
    {4, {"1", "1", "128", narrowest}},
    {8,
     {"1", "defined(__AVX2__)", "256",
      "#else\n"
      "    return (int8)(add_quads4(sum.lo, a.lo, b.lo), add_quads4(sum.hi, a.hi, b.hi));\n"}},
    {16,
     {"defined(__AVX512VNNI__)", "defined(__AVX512BW__)", "512",
      "#else\n"
      "    return (int16)(add_quads8(sum.lo, a.lo, b.lo), add_quads8(sum.hi, a.hi, b.hi));\n"}},
};

void define_quad_products(struct kernel *k, struct arena *arena, int width)
{
    struct writer w = {.arena = arena};
    writer_append(&w, choice);
    for (int i = 0; i < COUNT_OF(widths) && widths[i].width <= width; i++) {
        const char *const *field = widths[i].fields;
        for (const char *c = functions; *c; c++) {
            if (*c == '@')
                writer_printf(&w, "%d", widths[i].width);
            else
                writer_append(&w, *c == '$' ? *field++ : (char[]){*c, 0});
        }
    }
    kernel_definitions(k, writer_text(&w));
}
