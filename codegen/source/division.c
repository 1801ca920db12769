/* Correctly rounded division of floats, also on a device whose own is not. There it divides the
 * significands, and mends that estimate by its remainder, which integers hold exactly. It uses no
 * fma(): Mesa's may be a long routine in software. */
#include "codegen/source/internal.h"

#include <string.h>

/* @ stands for a vector's width. The remainder is small, so its products may wrap. No quotient lies
 * halfway between two normal floats. Zeros, denormals, infinities and NaN are left to the device.
 * Conditions count as 0 or -1, since Oclgrind gets vectors of 0 or 1 wrong. */
static const char source[] =
    "#ifndef HAVE_divide_exactly@\n"
    "#define HAVE_divide_exactly@\n"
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
    "}\n"
    "#endif\n";

const char *exact_quotient_text(struct kernel *k, int width, const char *a, const char *b)
{
    k->divided_widths |= (unsigned)width;
    return kernel_format(k, "divide_exactly%s(%s, %s)", width_suffix(k, width), a, b);
}

void write_exact_divisions(struct kernel *k, struct writer *w)
{
    for (int width = 1; width <= 16; width *= 2) {
        for (const char *rest = source; k->divided_widths & (unsigned)width && *rest;) {
            const size_t length = strcspn(rest, "@");
            writer_printf(w, "%.*s%s", (int)length, rest,
                          rest[length] ? width_suffix(k, width) : "");
            rest += length + (rest[length] != 0);
        }
    }
}
