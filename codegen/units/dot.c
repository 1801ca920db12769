#include "codegen/units/dot.h"

/* The bodies of the functions of `a`, `b` and `sum`, for the devices that pass the guard. */
struct spelling {
    const char *guard;
    const char *both_signed;
    const char *both_unsigned;
    const char *unsigned_by_signed;
    const char *halves; /* NULL if those devices have no such instruction */
};

#define DP4A(types)                                                                                \
    "asm(\"dp4a." types " %0, %1, %2, %0;\" : \"+r\"(sum) : \"r\"(a), \"r\"(b));\n    return sum;"

/* Intel's compiler finds its instruction in this form. */
#define TERM_BY_TERM(a_type, b_type)                                                               \
    "const int4 x = convert_int4(as_" a_type "4(a)), y = convert_int4(as_" b_type "4(b));\n"       \
    "    return (uint)sum + x.s0 * y.s0 + x.s1 * y.s1 + x.s2 * y.s2 + x.s3 * y.s3;"

#define FDOT2                                                                                      \
    "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"                                              \
    "    return __builtin_amdgcn_fdot2(as_half2(a), as_half2(b), sum, false);"

#define PLAIN_HALVES                                                                               \
    "const uint2 both = (uint2)(a, b);\n"                                                          \
    "    const float4 x = vload_half4(0, (const half *)&both);\n"                                  \
    "    return sum + x.s0 * x.s2 + x.s1 * x.s3;"

static const struct spelling spellings[] = {
    /* NVIDIA's compiler does not say which chip it builds for, so the runtime does. */
    {"CLONX_NVIDIA >= 61", DP4A("s32.s32"), DP4A("u32.u32"), DP4A("u32.s32"), NULL},
    {"defined(__GFX11__) || defined(__GFX12__)",
     "return __builtin_amdgcn_sudot4(true, a, true, b, sum, false);",
     "return __builtin_amdgcn_udot4(a, b, sum, false);",
     "return __builtin_amdgcn_sudot4(false, a, true, b, sum, false);", FDOT2},
    /* These chips cannot mix signs. An unsigned byte is 128 more than it is with its top bit
     * flipped and taken as signed. */
    {"defined(__gfx906__) || defined(__gfx908__) || defined(__gfx90a__) || \\\n"
     "    defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1011__) || \\\n"
     "    defined(__gfx1012__) || defined(__gfx1030__) || defined(__gfx1031__) || \\\n"
     "    defined(__gfx1032__) || defined(__gfx1033__) || defined(__gfx1034__) || \\\n"
     "    defined(__gfx1035__) || defined(__gfx1036__)",
     "return __builtin_amdgcn_sdot4(a, b, sum, false);",
     "return __builtin_amdgcn_udot4(a, b, sum, false);",
     "return (uint)__builtin_amdgcn_sdot4(a ^ 0x80808080U, b, sum, false) -\n"
     "        __builtin_amdgcn_sdot4(0x80808080U, b, 0, false);",
     FDOT2},
    {"defined(cl_khr_integer_dot_product) && \\\n"
     "    defined(__opencl_c_integer_dot_product_input_4x8bit_packed)",
     "return (uint)sum + dot_4x8packed_ss_int(a, b);",
     "return (uint)sum + dot_4x8packed_uu_uint(a, b);",
     "return (uint)sum + dot_4x8packed_us_int(a, b);", NULL},
    {"1", TERM_BY_TERM("char", "char"), TERM_BY_TERM("uchar", "uchar"),
     TERM_BY_TERM("uchar", "char"), PLAIN_HALVES},
};

static const char *body_for(const struct spelling *s, enum dtype a, enum dtype b)
{
    if (a == TYPE_F16)
        return s->halves;
    if (a != b)
        return s->unsigned_by_signed;
    return a == TYPE_I8 ? s->both_signed : s->both_unsigned;
}

const char *use_dot_product(struct kernel *k, enum dtype a, enum dtype b)
{
    const char *name = kernel_format(k, "dot_%s_%s", dtype_name(a), dtype_name(b));
    const char *words = a == TYPE_I8 && b == TYPE_U8 ? "uint b, uint a" : "uint a, uint b";
    const char *text = kernel_format(k, "#ifndef HAVE_%s\n#define HAVE_%s\n", name, name);
    const char *sum = a == TYPE_F16 ? "float" : "int";
    text = kernel_format(k, "%s%s %s(%s, %s sum)\n{\n", text, sum, name, words, sum);
    const char *directive = "if";
    for (const struct spelling *s = spellings; s < spellings + COUNT_OF(spellings); s++) {
        if (!body_for(s, a, b))
            continue;
        text = kernel_format(k, "%s#%s %s\n    %s\n", text, directive, s->guard, body_for(s, a, b));
        directive = "elif";
    }
    kernel_definitions(k, kernel_format(k, "%s#endif\n}\n#endif\n", text));
    return name;
}
