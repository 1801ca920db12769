/* Preloaded by tests/test_building.py, this makes PoCL look like NVIDIA's driver: a GPU that builds
 * at once and gives out binaries. A binary is just the source. Each build from source adds its
 * process's number to the file $BUILD_LOG. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static cl_int answer(const void *data, size_t bytes, void *value, size_t *size)
{
    if (size)
        *size = bytes;
    if (value)
        memcpy(value, data, bytes);
    return CL_SUCCESS;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value,
                         size_t *size)
{
    if (what == CL_PLATFORM_NAME)
        return answer("NVIDIA CUDA", sizeof "NVIDIA CUDA", value, size);
    return REAL(clGetPlatformInfo)(platform, what, room, value, size);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    if (what == CL_DEVICE_TYPE)
        return answer(&(cl_device_type){CL_DEVICE_TYPE_GPU}, sizeof(cl_device_type), value, size);
    if (what == CL_DEVICE_VENDOR)
        return answer("NVIDIA Corporation", sizeof "NVIDIA Corporation", value, size);
    return REAL(clGetDeviceInfo)(device, what, room, value, size);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    const char *path = getenv("BUILD_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fprintf(log, "%d\n", (int)getpid());
        (void)fclose(log);
    }
    return REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *binary_status, cl_int *status)
{
    (void)ids;
    if (binary_status)
        *binary_status = CL_SUCCESS;
    const size_t length = lengths[0] - 1;
    return REAL(clCreateProgramWithSource)(context, count, (const char **)binaries, &length,
                                           status);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info what, size_t room, void *value,
                        size_t *size)
{
    if (what == CL_PROGRAM_BINARY_SIZES)
        return REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, 0, NULL, value);
    if (what == CL_PROGRAM_BINARIES)
        return REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, SIZE_MAX, *(char **)value, NULL);
    return REAL(clGetProgramInfo)(program, what, room, value, size);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
