/* Correctly rounded quotients and square roots of floats, also on a device whose own are not. There
 * it works on the significands, and mends an estimate by its remainder, which integers hold
 * exactly. It uses no fma(): Mesa's may be a long routine in software. */
#include "codegen/source/internal.h"

#include <string.h>

/* @ stands for a vector's width. The remainder is small, so its products may wrap. No quotient lies
 * halfway between two normal floats. Zeros, denormals, infinities and NaN are left to the device.
 * Conditions count as 0 or -1, since Oclgrind gets vectors of 0 or 1 wrong. */
static const char quotient_source[] =
    "float@ divide_exactly@(float@ a, float@ b)\n"
    "{\n"
    "    const float@ rough = a / b;\n"
    "#ifdef CLONX_DIVIDES_EXACTLY\n"
    "    return rough;\n"
    "#else\n"
    "    const int@ x = as_int@(a), y = as_int@(b);\n"
    "    const int@ x_power = x >> 23 & 255, y_power = y >> 23 & 255;\n"
    "    const int@ digits = (x & 0x7fffff) | 0x800000, divisor = (y & 0x7fffff) | 0x800000;\n"
    "    const int@ is_less = (digits - divisor) >> 31;\n"
    "    const int@ dividend = digits + (digits & is_less);\n"
    "    const int@ power = x_power - y_power + 127 + is_less;\n"
    "    const float@ inverse = 1.0f / convert_float@(divisor);\n"
    "    int@ quotient = convert_int@(convert_float@(dividend) * inverse * 0x1p23f);\n"
    "    int@ rest = as_int@((as_uint@(dividend) << 23) - as_uint@(quotient) * "
    "as_uint@(divisor));\n"
    "    const int@ step = convert_int@(convert_float@(rest) * inverse);\n"
    "    rest -= step * divisor;\n"
    "    quotient += step + 1 + ((2 * rest - divisor) >> 31) + ((2 * rest + divisor) >> 31);\n"
    "    const uint@ bits = (as_uint@(power - 1) << 23) + as_uint@(quotient);\n"
    "    const float@ exact = as_float@(bits | (as_uint@(x ^ y) & 0x80000000U));\n"
    "    return min(min(x_power, y_power), power) > 0 && max(max(x_power, y_power), power) < 255\n"
    "        ? exact : rough;\n"
    "#endif\n"
    "}\n";

/* The root is right if -root < rest <= root. */
static const char root_source[] =
    "float@ root_exactly@(float@ a)\n"
    "{\n"
    "    const float@ rough = sqrt(a);\n"
    "#ifdef CLONX_DIVIDES_EXACTLY\n"
    "    return rough;\n"
    "#else\n"
    "    const int@ x = as_int@(a), power = x >> 23;\n"
    "    const int@ digits = ((x & 0x7fffff) | 0x800000) << (~power & 1);\n"
    "    const float@ estimate = sqrt(convert_float@(digits) * 0x1p23f);\n"
    "    int@ root = convert_int@(estimate);\n"
    "    int@ rest = as_int@((as_uint@(digits) << 23) - as_uint@(root) * as_uint@(root));\n"
    "    const float@ inverse = 0.5f / estimate;\n"
    "    const int@ step = convert_int@(convert_float@(rest) * inverse);\n"
    "    rest -= step * (2 * root + step);\n"
    "    root += step;\n"
    "    root += ((rest + root - 1) >> 31) - ((root - rest) >> 31);\n"
    "    const uint@ bits = (as_uint@(((power + 127) >> 1) - 1) << 23) + as_uint@(root);\n"
    "    return power > 0 && power < 255 ? as_float@(bits) : rough;\n"
    "#endif\n"
    "}\n";

static void write_with_width(struct kernel *k, struct writer *w, const char *source, int width)
{
    for (const char *mark; (mark = strchr(source, '@')); source = mark + 1)
        writer_printf(w, "%.*s%s", (int)(mark - source), source, width_suffix(k, width));
    writer_append(w, source);
}

static void write_quotient(struct kernel *k, struct writer *w, int width)
{
    write_with_width(k, w, quotient_source, width);
}

static void write_root(struct kernel *k, struct writer *w, int width)
{
    write_with_width(k, w, root_source, width);
}

const char *exact_quotient_text(struct kernel *k, int width, const char *a, const char *b)
{
    const char *name = kernel_format(k, "divide_exactly%s", width_suffix(k, width));
    return kernel_format(k, "%s(%s, %s)", use_function(k, name, write_quotient, width), a, b);
}

const char *exact_root_text(struct kernel *k, int width, const char *a)
{
    const char *name = kernel_format(k, "root_exactly%s", width_suffix(k, width));
    return kernel_format(k, "%s(%s)", use_function(k, name, write_root, width), a);
}
