/* Conversions between floats and halves, which need no extension. Memory is read and written as
 * whole vectors of uint, because vload_half() promises so little alignment that compilers split
 * it. Drivers of OpenCL 1.1 get bit arithmetic: some abort on those builtins. */
#include "codegen/source/internal.h"

const char *packed_halves_type(struct kernel *k, int width)
{
    return width > 1 ? kernel_format(k, "uint%s", width_suffix(k, width / 2)) : "ushort";
}

const char *widen_text(struct kernel *k, int width, const char *packed)
{
    k->decoded_types |= 1U << TYPE_F16;
    k->widened_widths |= (unsigned)width;
    return kernel_format(k, "widen_half%s(%s)", width_suffix(k, width), packed);
}

const char *narrow_text(struct kernel *k, int width, const char *floats)
{
    k->encoded_types |= 1U << TYPE_F16;
    k->narrowed_widths |= (unsigned)width;
    return kernel_format(k, "narrow_half%s(%s)", width_suffix(k, width), floats);
}

static const char *lane_by_lane(struct kernel *k, int width, const char *call)
{
    if (width == 1)
        return kernel_format(k, "%s)", call);
    struct writer w = {.arena = &k->arena};
    for (int i = 0; i < width; i++)
        writer_printf(&w, "%s%s.s%x)", i > 0 ? ", " : "", call, (unsigned)i);
    return writer_text(&w);
}

static void write_widening(struct kernel *k, struct writer *w, int width)
{
    const char *n = width_suffix(k, width);
    writer_printf(w, "#ifndef HAVE_widen_half%s\n#define HAVE_widen_half%s\n", n, n);
    writer_printf(w, "float%s widen_half%s(%s packed)\n{\n", n, n, packed_halves_type(k, width));
    writer_printf(w, "    const ushort%s bits = as_ushort%s(packed);\n", n, n);
    writer_append(w, "#if __OPENCL_VERSION__ >= 120\n");
    writer_printf(w, "    return vload_half%s(0, (const half *)&bits);\n#else\n", n);
    writer_printf(w, "    return (float%s)(%s);\n", n, lane_by_lane(k, width, "decode_f16(bits"));
    writer_append(w, "#endif\n}\n#endif\n");
}

static void write_narrowing(struct kernel *k, struct writer *w, int width)
{
    const char *n = width_suffix(k, width);
    const char *packed = packed_halves_type(k, width);
    writer_printf(w, "#ifndef HAVE_narrow_half%s\n#define HAVE_narrow_half%s\n", n, n);
    writer_printf(w, "%s narrow_half%s(float%s x)\n{\n    ushort%s bits;\n", packed, n, n, n);
    writer_append(w, "#if __OPENCL_VERSION__ >= 120\n");
    writer_printf(w, "    vstore_half%s_rte(x, 0, (half *)&bits);\n#else\n", n);
    writer_printf(w, "    bits = (ushort%s)(%s);\n", n,
                  lane_by_lane(k, width, "(ushort)encode_f16(x"));
    writer_printf(w, "#endif\n    return as_%s(bits);\n}\n#endif\n", packed);
}

void write_half_conversions(struct kernel *k, struct writer *w)
{
    for (int width = 1; width <= 16; width *= 2) {
        if (k->widened_widths & (unsigned)width)
            write_widening(k, w, width);
        if (k->narrowed_widths & (unsigned)width)
            write_narrowing(k, w, width);
    }
}
