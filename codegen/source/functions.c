/* Helpers that kernels call. Each kernel carries those it needs, behind a guard, so that any
 * kernels can be joined into one program. */
#include "codegen/source/internal.h"

#include <string.h>

static const struct {
    const char *name;
    const char *source;
} functions[] = {
    {"checked", "long checked(long index, long limit, global int *fault, int code)\n"
                "{\n"
                "    if (index >= 0 && index < limit)\n"
                "        return index;\n"
                "    *fault = code;\n"
                "    return 0;\n"
                "}\n"},
    /* Written without denormal floats, which many devices flush to zero. */
    {"decode_f16",
     "float decode_f16(ushort bits)\n"
     "{\n"
     "    const uint rest = bits & 0x7fff;\n"
     "    const uint bias = rest >= 0x7c00 ? 0x70000000 : 0x38000000;\n"
     "    const float x = rest < 0x400 ? rest * 0x1p-24f : as_float((rest << 13) + bias);\n"
     "    return as_float(as_uint(x) | (uint)(bits & 0x8000) << 16);\n"
     "}\n"},
    {"encode_f16", "ushort encode_f16(float x)\n"
                   "{\n"
                   "    const uint sign = as_uint(x) >> 16 & 0x8000;\n"
                   "    const uint rest = as_uint(x) & 0x7fffffff;\n"
                   "    if (rest >= 0x477ff000)\n"
                   "        return sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00);\n"
                   "    if (rest < 0x38800000)\n"
                   "        return sign | (uint)rint(as_float(rest) * 0x1p24f);\n"
                   "    return sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13;\n"
                   "}\n"},
    {"decode_bf16", "float decode_bf16(ushort bits)\n"
                    "{\n"
                    "    return as_float((uint)bits << 16);\n"
                    "}\n"},
    {"encode_bf16",
     "ushort encode_bf16(float x)\n"
     "{\n"
     "    const uint bits = as_uint(x);\n"
     "    return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;\n"
     "}\n"},
};

static bool is_used(const struct kernel *k, const char *name)
{
    for (int i = 0; i < k->functions.count; i++) {
        if (strcmp(k->functions.items[i], name) == 0)
            return true;
    }
    return false;
}

const char *use_function(struct kernel *k, const char *name)
{
    if (!is_used(k, name))
        list_push(&k->arena, &k->functions, name);
    return name;
}

void write_functions(const struct kernel *k, struct writer *w)
{
    if (k->launch->needs_double)
        writer_append(w, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
    for (int i = 0; i < COUNT_OF(functions); i++) {
        const char *name = functions[i].name;
        if (is_used(k, name))
            writer_printf(w, "#ifndef HAVE_%s\n#define HAVE_%s\n%s#endif\n", name, name,
                          functions[i].source);
    }
}
