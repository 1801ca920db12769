/* The instructions with which CPUs multiply bytes, chosen by the macros of the driver's compiler
 * and of the runtime.
 *
 * A quad is a word that holds four steps along k. VNNI and Arm's dot product take whole quads.
 * Other x86 cores multiply pairs of 16-bit numbers, so there a quad is split into two planes: its
 * even bytes and its odd ones. They also have pmaddubsw, which takes bytes, but its sums of two
 * products saturate at 16 bits. That serves only for weights which are known to be small. */
#include "codegen/templates/blocked/quads.h"

/* Arm has no product of mixed signs, so the rows become signed by a flip of their top bits. */
static const char choice[] =
    "#ifndef QUAD_PLANES\n"
    "#if (defined(__AVX512VNNI__) || defined(CLONX_AVX512_VNNI)) && defined(__AVX512VL__)\n"
    "#define WIDE_VNNI\n"
    "#define VNNI(s, a, b) __asm__(\"vpdpbusd %2, %1, %0\" : \"+v\"(s) : \"v\"(a), \"v\"(b))\n"
    "#elif defined(__AVXVNNI__) || \\\n"
    "    (defined(CLONX_AVX_VNNI) && defined(__AVX2__) && __clang_major__ >= 12)\n"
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

/* The names in `blanks` stand for what depends on the width. */
static const char functions[] =
    "#ifndef HAVE_add_quads@\n"
    "#define HAVE_add_quads@\n"
    "#if QUAD_PLANES == 2\n"
    "typedef short pairs@ __attribute__((ext_vector_type(2 * @)));\n"
    "typedef char bytes@ __attribute__((ext_vector_type(4 * @)));\n"
    "#endif\n"
    "int@ column_plane@(int@ quads, int plane)\n"
    "{\n"
    "#if QUAD_PLANES == 2\n"
    "    return as_int@(__builtin_astype(quads, pairs@) << (short)(8 - 8 * plane) >> (short)8);\n"
    "#else\n"
    "    return quads;\n"
    "#endif\n"
    "}\n"
    "int@ add_planes@(int@ sum, int@ a, int@ b)\n"
    "{\n"
    "#if defined(VNNI) && GUARD_VNNI\n"
    "    VNNI(sum, a, b);\n"
    "    return sum;\n"
    "#elif QUAD_PLANES == 2 && GUARD_X86\n"
    "    return as_int@(as_uint@(sum) + as_uint@(__builtin_ia32_pmaddwdBITS(\n"
    "        __builtin_astype(a, pairs@), __builtin_astype(b, pairs@))));\n"
    "OTHERWISE"
    "#endif\n"
    "}\n"
    "int@ add_quads@(int@ sum, int@ a, int@ b)\n"
    "{\n"
    "#if QUAD_PLANES == 1\n"
    "    return add_planes@(sum, a, b);\n"
    "#elif defined(__SSSE3__) && GUARD_X86\n"
    "    return add_planes@(sum, __builtin_astype(__builtin_ia32_pmaddubswBITS(\n"
    "        __builtin_astype(a, bytes@), __builtin_astype(b, bytes@)), int@), (int@)(0x10001));\n"
    "#else\n"
    "    sum = add_planes@(sum, ROW_PLANE(a, 0), column_plane@(b, 0));\n"
    "    return add_planes@(sum, ROW_PLANE(a, 1), column_plane@(b, 1));\n"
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

/* A core with narrower vectors takes them by halves. */
#define BY_HALVES(width, half)                                                                     \
    "#else\n    return (int" #width ")(add_planes" #half "(sum.lo, a.lo, b.lo),\n"                 \
    "        add_planes" #half "(sum.hi, a.hi, b.hi));\n"

static const struct {
    const char *name;
    const char *by_width[3];
} blanks[] = {
    {"@", {"4", "8", "16"}},
    {"BITS", {"128", "256", "512"}},
    {"GUARD_VNNI", {"1", "1", "defined(WIDE_VNNI)"}},
    {"GUARD_X86", {"1", "defined(__AVX2__)", "defined(__AVX512BW__)"}},
    {"OTHERWISE", {narrowest, BY_HALVES(8, 4), BY_HALVES(16, 8)}},
};

/* Writes a blank or one character, and returns what follows. */
static const char *write_next(struct writer *w, const char *text, int width_number)
{
    for (int i = 0; i < COUNT_OF(blanks); i++) {
        const size_t length = strlen(blanks[i].name);
        if (*text == *blanks[i].name && strncmp(text, blanks[i].name, length) == 0) {
            writer_append(w, blanks[i].by_width[width_number]);
            return text + length;
        }
    }
    writer_append(w, (char[]){*text, 0});
    return text + 1;
}

void define_quad_products(struct kernel *k, struct arena *arena, int width)
{
    struct writer w = {.arena = arena};
    writer_append(&w, choice);
    for (int i = 0; LEAST_QUADS << i <= width; i++) {
        for (const char *text = functions; *text;)
            text = write_next(&w, text, i);
    }
    kernel_definitions(k, writer_text(&w));
}
