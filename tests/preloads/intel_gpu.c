/* Preloaded by tests/test_intel_runtime.py, this makes Intel's CPU runtime stand in for its GPUs.
 * The subgroups are the runtime's own.
 *
 *   SMALLEST_SUBGROUP  the smallest size that the device reports
 *   PICKED_SUBGROUP    the size that kernels run with
 *   HAS_DPAS           instead, it is a GPU with DPAS for its smallest size; "wrong" spoils that */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum {
    SUB_GROUP_SIZES_INTEL = 0x4108,
    LONGEST_TEXT = 8192
};

/* From the text of cl_intel_subgroup_matrix_multiply_accumulate, with its signatures. Component m
 * of `a` is a work-item's part of row m, and `b` is its whole column. Only the device with
 * subgroups of 16 has two-dimensional block reads. */
static const char software_dpas[] =
    "#define cl_intel_subgroup_matrix_multiply_accumulate\n"
    "#if LANES == 8\n"
    "#define ROWS int8\n"
    "#define uROWS uint8\n"
    "#else\n"
    "#define ROWS short8\n"
    "#define uROWS ushort8\n"
    "#define cl_intel_subgroup_2d_block_io\n"
    "#endif\n"
    /* From cl_intel_subgroup_local_block_io: a subgroup's lanes take adjacent elements. */
    "#define cl_intel_subgroup_local_block_io\n"
    "#define READ(type) type##8 read_##type(const local type *p) { type##8 x; \\\n"
    "    for (int i = 0; i < 8; i++) x[i] = p[get_sub_group_local_id() + i * LANES]; return x; }\n"
    "READ(uint) READ(ushort)\n"
    "#define intel_sub_group_block_read8 read_uint\n"
    "#define intel_sub_group_block_read_us8 read_ushort\n"
    "float half_(ushort bits) { return vload_half(0, (half *)&bits); }\n"
    "#define PRODUCT(name, A, B, sum, depth, decode_a, decode_b) \\\n"
    "__attribute__((noinline)) sum##8 intel_sub_group_##name(A a, B b, sum##8 sums) \\\n"
    "{ \\\n"
    "    const int bits = 256 / depth, each = depth / LANES; \\\n"
    "    for (int m = 0; m < 8; m++) { \\\n"
    "        for (int k = 0; k < depth; k++) { \\\n"
    "            const uint x = intel_sub_group_shuffle((uint)a[m], k / each ^ IS_WRONG); \\\n"
    "            const uint y = b[k * bits / 32]; \\\n"
    "            sums[m] += decode_a(x >> k % each * bits) * decode_b(y >> k * bits % 32); \\\n"
    "        } \\\n"
    "    } \\\n"
    "    return sums; \\\n"
    "}\n"
    "PRODUCT(f16_f16_matrix_mad_k16, ROWS, int8, float, 16, half_, half_)\n"
    "PRODUCT(i8_i8_matrix_mad_k32, ROWS, int8, int, 32, (char), (char))\n"
    "PRODUCT(i8_u8_matrix_mad_k32, ROWS, uint8, int, 32, (char), (uchar))\n"
    "PRODUCT(u8_i8_matrix_mad_k32, uROWS, int8, int, 32, (uchar), (char))\n"
    "PRODUCT(u8_u8_matrix_mad_k32, uROWS, uint8, int, 32, (uchar), (uchar))\n";

static int number(const char *name)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : 0;
}

static cl_int answer(const void *data, size_t bytes, void *value, size_t *size)
{
    if (size)
        *size = bytes;
    if (value)
        memcpy(value, data, bytes);
    return CL_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    const size_t sizes[] = {(size_t)number("SMALLEST_SUBGROUP"), 64};
    char text[LONGEST_TEXT] = "cl_intel_subgroup_matrix_multiply_accumulate ";
    if (what == SUB_GROUP_SIZES_INTEL)
        return answer(sizes, sizeof sizes, value, size);
    if (getenv("HAS_DPAS") && what == CL_DEVICE_TYPE)
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), value, size);
    if (!getenv("HAS_DPAS") || what != CL_DEVICE_EXTENSIONS)
        return REAL(clGetDeviceInfo)(device, what, room, value, size);
    const size_t used = strlen(text);
    const cl_int status =
        REAL(clGetDeviceInfo)(device, what, sizeof text - used, text + used, NULL);
    return status == CL_SUCCESS ? answer(text, strlen(text) + 1, value, size) : status;
}

static void write_preamble(FILE *out)
{
    const char *dpas = getenv("HAS_DPAS");
    if (dpas)
        fprintf(out, "#define LANES %d\n#define IS_WRONG %d\n%s", number("SMALLEST_SUBGROUP"),
                strcmp(dpas, "wrong") == 0, software_dpas);
    /* Left to itself, the runtime may pick a size below the smallest that is reported here. */
    fprintf(out,
            "#define reqd_work_group_size(x, y, z) reqd_work_group_size(x, y, z), "
            "intel_reqd_sub_group_size(%d)\n",
            number(dpas ? "SMALLEST_SUBGROUP" : "PICKED_SUBGROUP"));
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                     const size_t *lengths, cl_int *status)
{
    char *source = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&source, &bytes);
    write_preamble(out);
    for (cl_uint i = 0; i < count; i++)
        fwrite(strings[i], 1, lengths && lengths[i] ? lengths[i] : strlen(strings[i]), out);
    fclose(out);
    cl_program program =
        REAL(clCreateProgramWithSource)(context, 1, (const char **)&source, &bytes, status);
    free(source);
    return program;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
