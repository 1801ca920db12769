/* The functions that kernels call. Each kernel carries those that it needs, behind include
 * guards, so that any kernels can be joined into one program. */
#include "codegen/source/internal.h"

#include <string.h>

enum {
    F32_FRACTION_BITS = 23,
    F32_BIAS = 127
};

static const struct {
    const char *name;
    const char *source;
} helpers[] = {
    /* The first fault of a run stands, as it may cause the others. Some drivers of OpenCL 1.1 abort
     * on atomics; without them, any fault of the first kernel that has one may stand. */
    [HELPER_REPORT] = {"report_fault", "void report_fault(global int *fault, int code)\n"
                                       "{\n"
                                       "#if __OPENCL_VERSION__ >= 120\n"
                                       "    atomic_cmpxchg(fault, 0, code);\n"
                                       "#else\n"
                                       "    if (*fault == 0)\n"
                                       "        *fault = code;\n"
                                       "#endif\n"
                                       "}\n"},
    [HELPER_CHECKED] = {"checked",
                        "long checked(long index, long limit, global int *fault, int code)\n"
                        "{\n"
                        "    if ((ulong)index < (ulong)max(limit, 0L))\n"
                        "        return index;\n"
                        "    report_fault(fault, code);\n"
                        "    return 0;\n"
                        "}\n"},
    /* Mesa 22.3 compares a constant wrongly with an int that was widened to a long, but not if both
     * are unsigned. LLVM turns this back into one signed comparison. */
    [HELPER_LESS_LONG] = {"less_long", "bool less_long(long a, long b)\n"
                                       "{\n"
                                       "    return (ulong)(a ^ LONG_MIN) < (ulong)(b ^ LONG_MIN);\n"
                                       "}\n"},
    /* An inexact result is odd, so rounding it again to fewer digits sees no false tie. */
    [HELPER_ROUND_TO_ODD] =
        {"round_to_odd", "float round_to_odd(double x)\n"
                         "{\n"
                         "    const float near = (float)x;\n"
                         "    const uint down = as_uint(near) - (fabs((double)near) > fabs(x));\n"
                         "    return as_float(down | (near < x || near > x));\n"
                         "}\n"},
};

const char *use_function(struct kernel *k, const char *name, function_writer write, int variety)
{
    for (int i = 0; i < k->function_names.count; i++) {
        if (strcmp(k->function_names.items[i], name) == 0)
            return name;
    }
    /* The functions that this one uses are defined meanwhile, and so come first. */
    struct writer w = {.arena = &k->arena};
    write(k, &w, variety);
    writer_printf(&k->functions, "#ifndef HAVE_%s\n#define HAVE_%s\n%s#endif\n", name, name,
                  writer_text(&w));
    list_push(&k->arena, &k->function_names, name);
    return name;
}

static void write_helper(struct kernel *k, struct writer *w, int helper)
{
    if (helper == HELPER_CHECKED)
        use_helper(k, HELPER_REPORT);
    writer_append(w, helpers[helper].source);
}

const char *use_helper(struct kernel *k, enum helper helper)
{
    return use_function(k, helpers[helper].name, write_helper, (int)helper);
}

bool is_encoded(enum dtype type)
{
    return dtype_is_float(type) && dtype_bits(type) < 32;
}

/* A narrow float's bits, seen from those of an f32. */
struct layout {
    const struct float_format *format;
    unsigned sign;
    int sign_shift;
    int shift;       /* of the exponent and fraction */
    unsigned rebias; /* what is added to them then */
    int least_power; /* the smallest denormal is 2 to this */
};

static struct layout layout_of(enum dtype type)
{
    const struct float_format *format = dtype_format(type);
    return (struct layout){format,
                           1U << (dtype_bits(type) - 1),
                           32 - dtype_bits(type),
                           F32_FRACTION_BITS - format->fraction_bits,
                           (unsigned)(F32_BIAS - format->bias) << F32_FRACTION_BITS,
                           1 - format->bias - format->fraction_bits};
}

/* No conversion computes with denormal floats, which many devices flush to zero. A NaN keeps its
 * payload, so that moving an element changes none of its bits. */
static void write_decoding(struct writer *w, enum dtype type)
{
    const struct layout l = layout_of(type);
    if (l.format->specials == SPECIALS_POWERS) {
        writer_line(w, "return as_float(bits << 23 | (bits == 0 || bits == 255) << 22);");
        return;
    }
    if (l.rebias == 0) {
        writer_line(w, "return as_float(bits << %d);", l.shift);
        return;
    }
    writer_line(w, "const uint rest = bits & %#x;", l.sign - 1);
    writer_line(w, "const uint wide = rest > %#x ? rest << %d | 0x7f800000 : (rest << %d) + %#x;",
                l.format->largest_code, l.shift, l.shift, l.rebias);
    writer_line(w, "const uint magnitude = rest < %#x ? as_uint(rest * 0x1p%df) : wide;",
                1U << l.format->fraction_bits, l.least_power);
    if (l.format->specials == SPECIALS_UNSIGNED_ZERO)
        writer_line(w, "if (bits == %#x) return NAN;", l.sign);
    writer_line(w, "return as_float(magnitude | (bits & %#x) << %d);", l.sign, l.sign_shift);
}

/* Puts `code`, which may be too large, together with `sign`. */
static void write_special_cases(struct writer *w, const struct layout *l)
{
    const unsigned largest = l->format->largest_code;
    if (l->format->specials == SPECIALS_IEEE) {
        writer_line(w, "const uint payload = max(rest >> %d & %#xU, %#xU);", l->shift, l->sign - 1,
                    largest + 2);
        writer_line(w, "return sign | (rest > 0x7f800000 ? payload : min(code, %#xU));",
                    largest + 1);
    } else if (l->format->specials == SPECIALS_NAN) {
        writer_line(w, "return sign | min(code, %#xU);", largest + 1);
    } else if (l->format->specials == SPECIALS_UNSIGNED_ZERO) {
        writer_line(w, "return code > %#x ? %#x : code == 0 ? 0 : sign | code;", largest, l->sign);
    } else {
        writer_line(w, "return rest > 0x7f800000 ? %#x : sign | min(code, %#xU);", l->sign,
                    largest);
    }
}

static void write_encoding(struct writer *w, enum dtype type)
{
    const struct layout l = layout_of(type);
    writer_line(w, "const uint rest = as_uint(x) & 0x7fffffff;");
    if (l.format->specials == SPECIALS_POWERS) {
        writer_line(w, "return rest < 0x600000 ? 0 : min((rest + 0x400000) >> 23, 255U);");
        return;
    }
    writer_line(w, "const uint sign = as_uint(x) >> %d & %#x;", l.sign_shift, l.sign);
    writer_line(w, "uint code = (rest - %#x + %#x + (rest >> %d & 1)) >> %d;", l.rebias,
                (1U << (l.shift - 1)) - 1, l.shift, l.shift);
    if (l.rebias != 0)
        writer_line(w, "if (rest < %#x) code = (uint)rint(as_float(rest) * 0x1p%df);",
                    l.rebias + (1U << F32_FRACTION_BITS), -l.least_power);
    write_special_cases(w, &l);
}

static void write_decoder(struct kernel *k, struct writer *w, int type)
{
    struct writer body = {.arena = &k->arena, .depth = 1};
    write_decoding(&body, type);
    writer_printf(w, "float decode_%s(uint bits)\n{\n%s}\n", dtype_name(type), writer_text(&body));
}

static void write_encoder(struct kernel *k, struct writer *w, int type)
{
    struct writer body = {.arena = &k->arena, .depth = 1};
    write_encoding(&body, type);
    writer_printf(w, "uint encode_%s(float x)\n{\n%s}\n", dtype_name(type), writer_text(&body));
}

const char *decode_text(struct kernel *k, enum dtype type, const char *stored)
{
    if (!is_encoded(type))
        return stored;
    const char *name = kernel_format(k, "decode_%s", dtype_name(type));
    return kernel_format(k, "%s(%s)", use_function(k, name, write_decoder, (int)type), stored);
}

const char *encode_text(struct kernel *k, enum dtype type, const char *a)
{
    if (!is_encoded(type))
        return a;
    const char *name = kernel_format(k, "encode_%s", dtype_name(type));
    return kernel_format(k, "%s(%s)", use_function(k, name, write_encoder, (int)type), a);
}
