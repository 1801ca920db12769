/* Detects finite floats that overflow when they are rounded to halves. For each fault, a work-
 * item keeps the unsigned minimum of bits(|x|) - bits(65520) over its floats. Smaller floats
 * wrap round to the top of that range, and infinities and NaN lie above all finite floats. So
 * one comparison at the end of the kernel tells whether any overflowed. */
#include "codegen/source/internal.h"

/* With the sign shifted out. */
static const uint32_t least_overflow_bits = 0x477ff000U << 1;
static const uint32_t infinity_bits = 0x7f800000U << 1;

static int place_of_watch(struct kernel *k, int fault)
{
    for (int i = 0; i < k->watches.count; i++) {
        if (k->watches.items[i] == fault)
            return i;
    }
    list_push(&k->arena, &k->watches, fault);
    return k->watches.count - 1;
}

static void write_watch(struct kernel *k, struct writer *w, int width)
{
    const char *n = width_suffix(k, width);
    writer_printf(w, "uint least_excess%d(uint so_far, float%s x)\n{\n", width, n);
    writer_printf(w, "    const uint%s of%d = (as_uint%s(x) << 1) - %#xU;\n", n, width, n,
                  least_overflow_bits);
    for (int half = width / 2; half > 1; half /= 2)
        writer_printf(w, "    const uint%d of%d = min(of%d.lo, of%d.hi);\n", half, half, 2 * half,
                      2 * half);
    writer_printf(w, "    return min(so_far, %s);\n}\n", width > 1 ? "min(of2.lo, of2.hi)" : "of1");
}

void emit_overflow_watch(struct kernel *k, const char *floats, expr lane, int fault)
{
    if (!fault)
        return;
    const int place = place_of_watch(k, fault);
    const int width = lane_count(lane);
    const char *function =
        use_function(k, kernel_format(k, "least_excess%d", width), write_watch, width);
    kernel_line(k, "excess%d = %s(excess%d, %s);", place, function, place, floats);
}

/* The fault is an argument, so that equal layers still share a kernel. */
void report_overflows(struct kernel *k, struct writer *opening)
{
    for (int i = 0; i < k->watches.count; i++) {
        const char *buffer = fault_parameter(k);
        const char *fault = fault_argument(k, k->watches.items[i]);
        writer_line(opening, "uint excess%d = UINT_MAX;", i);
        kernel_line(k, "if (excess%d < %#xU)", i, infinity_bits - least_overflow_bits);
        kernel_line(k, "    %s(%s, %s);", use_helper(k, HELPER_REPORT), buffer, fault);
    }
}
