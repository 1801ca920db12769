/* Conversions between vectors of numbers and bytes that are packed in uints. Memory is read and
 * written as those, because NVIDIA's compiler splits a vector of bytes into accesses of four. Its
 * own conversions take an instruction or more for each byte, so it gets better ones in PTX. */
#include "codegen/source/internal.h"

#include <stdlib.h>

enum {
    IN_WORD = 4
};

/* A function's width and sign, as use_function() passes them. */
static int variety_of(enum dtype type, int width)
{
    return type == TYPE_I8 ? -width : width;
}

static const char *words_type(struct kernel *k, int width)
{
    return kernel_packed_type(k, TYPE_U8, kernel_lane(k, width));
}

/* Returns a vector, each of whose words is a function of four lanes of `x`. */
static void return_words(struct kernel *k, struct writer *w, const char *function, int width)
{
    writer_printf(w, "    return (%s)(", words_type(k, width));
    for (unsigned i = 0; i < (unsigned)width; i += IN_WORD)
        writer_printf(w, "%s%s(x.s%x%x%x%x)", i > 0 ? ", " : "", function, i, i + 1, i + 2, i + 3);
    writer_append(w, ");\n");
}

static const char *use_widening(struct kernel *k, enum dtype type, int width);

/* Each digit of the selector names a byte. 4 is a zero, and adding 8 gives a byte's sign. */
static void write_widening_in_ptx(struct writer *w, enum dtype type)
{
    writer_append(w, "    int a, b, c, d;\n");
    for (unsigned i = 0; i < IN_WORD; i++)
        writer_printf(w, "    asm(\"prmt.b32 %%0, %%1, 0, %#x;\" : \"=r\"(%c) : \"r\"(x));\n",
                      type == TYPE_I8 ? 0x8880 + 0x1111 * i : 0x4440 + i, "abcd"[i]);
    writer_append(w, "    return (int4)(a, b, c, d);\n");
}

static void write_widening(struct kernel *k, struct writer *w, int variety)
{
    const int width = abs(variety);
    const enum dtype type = variety < 0 ? TYPE_I8 : TYPE_U8;
    writer_printf(w, "int%d widen_%s_%d(%s x)\n{\n#ifdef CLONX_NVIDIA\n", width, dtype_name(type),
                  width, words_type(k, width));
    if (width == IN_WORD) {
        write_widening_in_ptx(w, type);
    } else {
        writer_printf(w, "    return (int%d)(", width);
        for (int i = 0; i < width / IN_WORD; i++)
            writer_printf(w, "%s%s(x.s%d)", i > 0 ? ", " : "", use_widening(k, type, IN_WORD), i);
        writer_append(w, ");\n");
    }
    writer_printf(w, "#else\n    return convert_int%d(as_%s%d(x));\n#endif\n}\n", width,
                  memory_type(k, type), width);
}

static const char *use_widening(struct kernel *k, enum dtype type, int width)
{
    return use_function(k, kernel_format(k, "widen_%s_%d", dtype_name(type), width), write_widening,
                        variety_of(type, width));
}

static const char narrowing_in_ptx[] =
    "    uint low, high;\n"
    "    asm(\"prmt.b32 %0, %1, %2, 0x40;\" : \"=r\"(low) : \"r\"(x.s0), \"r\"(x.s1));\n"
    "    asm(\"prmt.b32 %0, %1, %2, 0x40;\" : \"=r\"(high) : \"r\"(x.s2), \"r\"(x.s3));\n"
    "    asm(\"prmt.b32 %0, %0, %1, 0x5410;\" : \"+r\"(low) : \"r\"(high));\n"
    "    return low;\n";

static const char *use_narrowing(struct kernel *k, int width);

static void write_narrowing(struct kernel *k, struct writer *w, int width)
{
    const char *words = words_type(k, width);
    writer_printf(w, "%s narrow_bytes%d(int%d x)\n{\n#ifdef CLONX_NVIDIA\n", words, width, width);
    if (width == IN_WORD)
        writer_append(w, narrowing_in_ptx);
    else
        return_words(k, w, use_narrowing(k, IN_WORD), width);
    writer_printf(w, "#else\n    return as_%s(convert_uchar%d(x));\n#endif\n}\n", words, width);
}

static const char *use_narrowing(struct kernel *k, int width)
{
    return use_function(k, kernel_format(k, "narrow_bytes%d", width), write_narrowing, width);
}

/* The driver makes one instruction of each packing and its two conversions. */
static void write_rounding_in_ptx(struct writer *w, char sign)
{
    writer_append(w, "    uint word = 0;\n");
    for (int i = IN_WORD - 1; i > 0; i -= 2) {
        writer_printf(
            w, "    asm(\"{ .reg .s32 a, b; cvt.rni.s32.f32 a, %%1; cvt.rni.s32.f32 b, %%2;\"\n");
        writer_printf(w, "        \" cvt.pack.sat.%c8.s32.b32 %%0, a, b, %%0; }\"\n", sign);
        writer_printf(w, "        : \"+r\"(word) : \"f\"(x.s%d), \"f\"(x.s%d));\n", i, i - 1);
    }
    writer_append(w, "    return word;\n");
}

static const char *use_rounding(struct kernel *k, enum dtype type, int width);

/* Adding 1.5 * 2^23 rounds a float, and leaves the result in its low bits. */
static void write_rounding(struct kernel *k, struct writer *w, int variety)
{
    const int width = abs(variety);
    const enum dtype type = variety < 0 ? TYPE_I8 : TYPE_U8;
    writer_printf(w, "%s round_to_%s_%d(float%d x)\n{\n#if CLONX_NVIDIA >= 75\n",
                  words_type(k, width), dtype_name(type), width, width);
    if (width == IN_WORD)
        write_rounding_in_ptx(w, type == TYPE_I8 ? 's' : 'u');
    else
        return_words(k, w, use_rounding(k, type, IN_WORD), width);
    writer_printf(w, "#else\n    return %s(as_int%d(fmin(fmax(x, %d.0f), %d.0f) + 0x1.8p23f));\n",
                  use_narrowing(k, width), width, (int)dtype_lowest(type).i,
                  (int)dtype_highest(type).i);
    writer_append(w, "#endif\n}\n");
}

static const char *use_rounding(struct kernel *k, enum dtype type, int width)
{
    return use_function(k, kernel_format(k, "round_to_%s_%d", dtype_name(type), width),
                        write_rounding, variety_of(type, width));
}

bool fills_words_with_bytes(enum dtype type, expr lane)
{
    return dtype_is_byte(type) && lane_count(lane) % IN_WORD == 0;
}

const char *widen_bytes_text(struct kernel *k, enum dtype type, int width, const char *words)
{
    return kernel_format(k, "%s(%s)", use_widening(k, type, width), words);
}

const char *narrow_bytes_text(struct kernel *k, int width, const char *ints)
{
    return kernel_format(k, "%s(%s)", use_narrowing(k, width), ints);
}

const char *round_bytes_text(struct kernel *k, enum dtype type, int width, const char *floats)
{
    return kernel_format(k, "%s(%s)", use_rounding(k, type, width), floats);
}
