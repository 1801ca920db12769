/* Preloaded by tests/test_weak_gpus.py, this makes a device a GPU with one slow compute unit:
 *
 *   DEVICE_NAME     its name
 *   MEGAHERTZ       the clock that it reports; 100 if not set
 *   NV_TIMEOUT      it has NVIDIA's queries, and this is whether its kernels have a time limit
 *   GROUP_LIMIT     the kernels whose names start with LIMITED_KERNEL allow so many work-items
 *   TOLD_BY         how that shows: in the kernel's "query", as too much "local" memory, or only at
 *                   the "launch" or in its "event"
 *   LOG             this file gets a line for each kernel that is built, each launch and each flush
 */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))
#define ANSWER(type, x) answer(&(type){x}, sizeof(type), value, size)

enum {
    NV_MAJOR = 0x4000,
    NV_MINOR = 0x4001,
    NV_TIMEOUT = 0x4005,
    MOST_FAILURES = 256
};

/* They are never released, so no other event takes the place of one. */
static cl_event failed_events[MOST_FAILURES];
static int failures;

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static cl_uint number(const char *name, const char *otherwise)
{
    return (cl_uint)strtoul(setting(name, otherwise), NULL, 10);
}

static bool is_told_by(const char *way)
{
    return strcmp(setting("TOLD_BY", "query"), way) == 0;
}

static void record(const char *format, ...)
{
    FILE *log = getenv("LOG") ? fopen(setting("LOG", ""), "a") : NULL;
    if (!log)
        return;
    va_list args;
    va_start(args, format);
    (void)vfprintf(log, format, args);
    va_end(args);
    (void)fclose(log);
}

static cl_int answer(const void *data, size_t bytes, void *value, size_t *size)
{
    if (size)
        *size = bytes;
    if (value)
        memcpy(value, data, bytes);
    return CL_SUCCESS;
}

static const char *text_for(cl_device_info what)
{
    if (what == CL_DEVICE_EXTENSIONS && getenv("NV_TIMEOUT"))
        return "cl_nv_device_attribute_query";
    if (what == CL_DEVICE_VENDOR)
        return "Acme";
    return what == CL_DEVICE_NAME ? getenv("DEVICE_NAME") : NULL;
}

static bool exceeds_limit(cl_kernel kernel, size_t group_size)
{
    const char *start = setting("LIMITED_KERNEL", "");
    char name[64] = "";
    (void)clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return strncmp(name, start, strlen(start)) == 0 && group_size > number("GROUP_LIMIT", "1024");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    const char *text = text_for(what);
    if (text)
        return answer(text, strlen(text) + 1, value, size);
    switch (what) {
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return ANSWER(cl_uint, 1);
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
        return ANSWER(cl_uint, number("MEGAHERTZ", "100"));
    case NV_MAJOR:
        return ANSWER(cl_uint, 5);
    case NV_MINOR:
        return ANSWER(cl_uint, 0);
    case NV_TIMEOUT:
        return ANSWER(cl_bool, number("NV_TIMEOUT", "0"));
    default:
        return REAL(clGetDeviceInfo)(device, what, room, value, size);
    }
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    static const char start[] = "kernel void ";
    for (const char *at = strstr(sources[0], start); at; at = strstr(at, start)) {
        at += strlen(start);
        const char *offset = strstr(at, "get_global_offset");
        record("build %.*s %d\n", (int)strcspn(at, "("), at, offset && offset < strstr(at, "\n}"));
    }
    return REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info what, size_t room, void *value,
                                size_t *size)
{
    size_t required[3] = {0};
    (void)REAL(clGetKernelWorkGroupInfo)(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                         sizeof required, required, NULL);
    if (what == CL_KERNEL_WORK_GROUP_SIZE && is_told_by("query") && exceeds_limit(kernel, SIZE_MAX))
        return ANSWER(size_t, number("GROUP_LIMIT", "1024"));
    if (what == CL_KERNEL_LOCAL_MEM_SIZE && is_told_by("local") &&
        exceeds_limit(kernel, required[0]))
        return ANSWER(cl_ulong, 1 << 30);
    return REAL(clGetKernelWorkGroupInfo)(kernel, device, what, room, value, size);
}

static cl_int fail_in_event(cl_command_queue queue, cl_event *done)
{
    if (!done || failures == MOST_FAILURES)
        return CL_SUCCESS;
    (void)clEnqueueMarker(queue, done);
    failed_events[failures++] = *done;
    return clRetainEvent(*done);
}

cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t room, void *value, size_t *size)
{
    for (int i = 0; i < failures; i++)
        if (event == failed_events[i] && what == CL_EVENT_COMMAND_EXECUTION_STATUS)
            return ANSWER(cl_int, CL_OUT_OF_RESOURCES);
    return REAL(clGetEventInfo)(event, what, room, value, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    if (exceeds_limit(kernel, *local))
        return is_told_by("event") ? fail_in_event(queue, done) : CL_OUT_OF_RESOURCES;
    char name[64] = "";
    (void)clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    record("launch %s %zu %zu %zu\n", name, offset ? *offset : 0, *global, *local);
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, events,
                                        done);
}

cl_int clFlush(cl_command_queue queue)
{
    record("flush\n");
    return REAL(clFlush)(queue);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
