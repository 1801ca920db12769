/* Preloaded by tests/test_cli_tune.py, this stands between the command and the driver.
 *
 * It makes up kernels' times, so that the winner is known: row kernels of width 2 are fastest, and
 * those of width 1 come next. The environment adds:
 *
 * - FAULT: "build", "wrong", "crash" or "hang", for those of width 2; or "events", for a device
 *   with no timer, whose events hold dummy times.
 * - DEVICE_NAME renames the devices.
 * - AS_GPU makes them GPUs.
 * - ONE_CONTEXT: only the process that creates this file gets a context.
 * - STALL_AFTER: all launches hang once this tuning file has a trial. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/model/script.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum {
    NOT_A_ROW = 0,
    MOST_SOURCE_BYTES = 1 << 20
};

static const char row_start[] = " void row_";
static cl_event row_event;
static int row_event_width;

/* The first kernel in the latest script. A profiled run's scripts have no other. */
static cl_long dispatched_member;

static bool has_fault(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

static bool must_stall(void)
{
    const char *path = getenv("STALL_AFTER");
    FILE *file = path ? fopen(path, "r") : NULL;
    char text[4096] = "";
    if (file) {
        (void)fread(text, 1, sizeof text - 1, file);
        (void)fclose(file);
    }
    return strstr(text, "trials");
}

static bool body_has(const char *kernel, const char *word)
{
    const char *found = strstr(kernel, word);
    return found && found < strstr(kernel, "\n}");
}

static int width_of(const char *kernel)
{
    if (!kernel || strncmp(kernel, row_start, strlen(row_start)) != 0)
        return NOT_A_ROW;
    return body_has(kernel, "float4") ? 4 : body_has(kernel, "float2") ? 2 : 1;
}

static const char *source_of(cl_program program)
{
    static char source[MOST_SOURCE_BYTES];
    (void)clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL);
    return source;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host_ptr,
                      cl_int *errcode_ret)
{
    if (flags & CL_MEM_COPY_HOST_PTR && size > offsetof(struct clx_script, words))
        dispatched_member = ((const struct clx_script *)host_ptr)->words[0];
    return REAL(clCreateBuffer)(context, flags, size, host_ptr, errcode_ret);
}

static void name_member(const char *source, char name[64])
{
    char label[32];
    (void)snprintf(label, sizeof label, "case %u: ", (unsigned)dispatched_member);
    (void)sscanf(strstr(source, label) + strlen(label), "%63[^(]", name);
}

static int kernel_width(cl_kernel kernel)
{
    cl_program program = NULL;
    char name[64] = "";
    char start[128];
    (void)clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, NULL);
    (void)clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    const char *source = source_of(program);
    if (strstr(name, "dispatch_"))
        name_member(source, name);
    (void)snprintf(start, sizeof start, " void %s(", name);
    return width_of(strstr(source, start));
}

cl_int clBuildProgram(cl_program program, cl_uint num_devices, const cl_device_id *device_list,
                      const char *options, void (*pfn_notify)(cl_program, void *), void *user_data)
{
    const char *kernel = strstr(source_of(program), row_start);
    for (; kernel && has_fault("build"); kernel = strstr(kernel + 1, row_start)) {
        if (width_of(kernel) == 2)
            return CL_BUILD_PROGRAM_FAILURE;
    }
    return REAL(clBuildProgram)(program, num_devices, device_list, options, pfn_notify, user_data);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event)
{
    const int width = kernel_width(kernel);
    if (width == 2 && has_fault("crash"))
        abort();
    while ((width == 2 && has_fault("hang")) || must_stall())
        pause();
    if (width != 2 && has_fault("events"))
        usleep(2000);
    const cl_int status =
        width == 2 && has_fault("wrong")
            ? clEnqueueMarker(command_queue, event)
            : REAL(clEnqueueNDRangeKernel)(command_queue, kernel, work_dim, global_work_offset,
                                           global_work_size, local_work_size,
                                           num_events_in_wait_list, event_wait_list, event);
    row_event = event ? *event : NULL;
    row_event_width = width;
    return status;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info param_name,
                               size_t param_value_size, void *param_value,
                               size_t *param_value_size_ret)
{
    static const cl_ulong nanoseconds[] = {[NOT_A_ROW] = 5000, [1] = 2000, [2] = 1000, [4] = 4000};
    (void)param_value_size;
    (void)param_value_size_ret;
    const cl_ulong duration =
        has_fault("events") ? 1 : nanoseconds[event == row_event ? row_event_width : NOT_A_ROW];
    *(cl_ulong *)param_value = 1 + (param_name == CL_PROFILING_COMMAND_END ? duration : 0);
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
                       void *param_value, size_t *param_value_size_ret)
{
    const char *name = getenv("DEVICE_NAME");
    if (param_name == CL_DEVICE_TYPE && getenv("AS_GPU")) {
        *(cl_device_type *)param_value = CL_DEVICE_TYPE_GPU;
        return CL_SUCCESS;
    }
    if (param_name == CL_DEVICE_PROFILING_TIMER_RESOLUTION && has_fault("events")) {
        *(size_t *)param_value = 0;
        return CL_SUCCESS;
    }
    if (!name || param_name != CL_DEVICE_NAME)
        return REAL(clGetDeviceInfo)(device, param_name, param_value_size, param_value,
                                     param_value_size_ret);
    if (param_value_size_ret)
        *param_value_size_ret = strlen(name) + 1;
    if (param_value)
        (void)snprintf(param_value, param_value_size, "%s", name);
    return CL_SUCCESS;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint num_devices,
                           const cl_device_id *devices,
                           void (*pfn_notify)(const char *, const void *, size_t, void *),
                           void *user_data, cl_int *errcode_ret)
{
    const char *path = getenv("ONE_CONTEXT");
    if (path && open(path, O_CREAT | O_EXCL | O_WRONLY, 0600) < 0) {
        *errcode_ret = CL_DEVICE_NOT_AVAILABLE;
        return NULL;
    }
    return REAL(clCreateContext)(properties, num_devices, devices, pfn_notify, user_data,
                                 errcode_ret);
}
