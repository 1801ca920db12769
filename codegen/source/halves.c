/* Conversions between floats and halves, which need no extension. Memory is read and written as
 * whole vectors of uint, because vload_half() promises so little alignment that compilers split
 * it. Drivers of OpenCL 1.1 get bit arithmetic: some abort on those builtins. */
#include "codegen/source/internal.h"

const char *packed_halves_type(struct kernel *k, int width)
{
    return width > 1 ? kernel_format(k, "uint%s", width_suffix(k, width / 2)) : "ushort";
}

/* A list of the conversions of each lane of a vector. */
static const char *lane_by_lane(struct kernel *k, int width, bool decodes)
{
    struct writer w = {.arena = &k->arena};
    for (int i = 0; i < width; i++) {
        const char *lane = width > 1 ? kernel_format(k, ".s%x", (unsigned)i) : "";
        const char *from = kernel_format(k, "%s%s", decodes ? "bits" : "x", lane);
        writer_printf(&w, "%s%s%s", i > 0 ? ", " : "", decodes ? "" : "(ushort)",
                      (decodes ? decode_text : encode_text)(k, TYPE_F16, from));
    }
    return writer_text(&w);
}

static void write_widening(struct kernel *k, struct writer *w, int width)
{
    const char *n = width_suffix(k, width);
    writer_printf(w, "float%s widen_half%s(%s packed)\n{\n", n, n, packed_halves_type(k, width));
    writer_printf(w, "    const ushort%s bits = as_ushort%s(packed);\n", n, n);
    writer_append(w, "#if __OPENCL_VERSION__ >= 120\n");
    writer_printf(w, "    return vload_half%s(0, (const half *)&bits);\n#else\n", n);
    writer_printf(w, "    return (float%s)(%s);\n#endif\n}\n", n, lane_by_lane(k, width, true));
}

static void write_narrowing(struct kernel *k, struct writer *w, int width)
{
    const char *n = width_suffix(k, width);
    const char *packed = packed_halves_type(k, width);
    writer_printf(w, "%s narrow_half%s(float%s x)\n{\n    ushort%s bits;\n", packed, n, n, n);
    writer_append(w, "#if __OPENCL_VERSION__ >= 120\n");
    writer_printf(w, "    vstore_half%s_rte(x, 0, (half *)&bits);\n#else\n", n);
    writer_printf(w, "    bits = (ushort%s)(%s);\n", n, lane_by_lane(k, width, false));
    writer_printf(w, "#endif\n    return as_%s(bits);\n}\n", packed);
}

const char *widen_text(struct kernel *k, int width, const char *packed)
{
    const char *name = kernel_format(k, "widen_half%s", width_suffix(k, width));
    return kernel_format(k, "%s(%s)", use_function(k, name, write_widening, width), packed);
}

const char *narrow_text(struct kernel *k, int width, const char *floats)
{
    const char *name = kernel_format(k, "narrow_half%s", width_suffix(k, width));
    return kernel_format(k, "%s(%s)", use_function(k, name, write_narrowing, width), floats);
}
