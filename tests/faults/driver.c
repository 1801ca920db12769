/* Stands in front of every OpenCL function that the runtime calls. It hands out the same context
 * and the same built programs again and again, as making them would take nearly all the time. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT

#include "runtime/support/checksum.h"
#include "runtime/support/opencl.h"
#include "tests/faults/faults.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define CALL(function, ...)                                                                        \
    (fails(&driver_calls) ? CL_OUT_OF_RESOURCES : REAL(function)(__VA_ARGS__))
#define ENQUEUE(function, ...) hold_event(CALL(function, __VA_ARGS__, done), done)
#define CREATE(function, ...) (refuses(status) ? NULL : hold(REAL(function)(__VA_ARGS__, status)))
#define COUNTED(type, retain, release)                                                             \
    cl_int retain(type object)                                                                     \
    {                                                                                              \
        driver_calls.held++;                                                                       \
        return REAL(retain)(object);                                                               \
    }                                                                                              \
    cl_int release(type object)                                                                    \
    {                                                                                              \
        driver_calls.held--;                                                                       \
        return REAL(release)(object);                                                              \
    }
#define QUERY(function, type, question)                                                            \
    cl_int function(type object, question what, size_t room, void *value, size_t *bytes)           \
    {                                                                                              \
        return CALL(function, object, what, room, value, bytes);                                   \
    }
#define QUERY_ON_DEVICE(function, type, question)                                                  \
    cl_int function(type object, cl_device_id id, question what, size_t room, void *value,         \
                    size_t *bytes)                                                                 \
    {                                                                                              \
        return CALL(function, object, id, what, room, value, bytes);                               \
    }

enum {
    MOST_PROGRAMS = 256
};

struct faults driver_calls;
bool device_shares_memory;

static cl_context kept_context;
static pthread_mutex_t programs_lock = PTHREAD_MUTEX_INITIALIZER;
static struct kept_program {
    uint64_t key;
    cl_program handle;
} kept_programs[MOST_PROGRAMS];

static bool refuses(cl_int *status)
{
    *status = fails(&driver_calls) ? CL_OUT_OF_RESOURCES : CL_SUCCESS;
    return *status != CL_SUCCESS;
}

static void *hold(void *object)
{
    driver_calls.held += object != NULL;
    return object;
}

static cl_int hold_event(cl_int status, const cl_event *done)
{
    driver_calls.held += done && status == CL_SUCCESS;
    return status;
}

static struct kept_program *find_program(const void *text, size_t bytes)
{
    const uint64_t key = clx_checksum(text, bytes, 0);
    pthread_mutex_lock(&programs_lock);
    struct kept_program *program = kept_programs;
    while (program->key != 0 && program->key != key)
        if (++program == kept_programs + MOST_PROGRAMS)
            abort();
    program->key = key;
    pthread_mutex_unlock(&programs_lock);
    return program;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
COUNTED(cl_context, clRetainContext, clReleaseContext)
COUNTED(cl_command_queue, clRetainCommandQueue, clReleaseCommandQueue)
COUNTED(cl_mem, clRetainMemObject, clReleaseMemObject)
COUNTED(cl_program, clRetainProgram, clReleaseProgram)
COUNTED(cl_kernel, clRetainKernel, clReleaseKernel)
COUNTED(cl_event, clRetainEvent, clReleaseEvent)
QUERY(clGetContextInfo, cl_context, cl_context_info)
QUERY(clGetCommandQueueInfo, cl_command_queue, cl_command_queue_info)
QUERY(clGetMemObjectInfo, cl_mem, cl_mem_info)
QUERY(clGetProgramInfo, cl_program, cl_program_info)
QUERY(clGetEventInfo, cl_event, cl_event_info)
QUERY(clGetEventProfilingInfo, cl_event, cl_profiling_info)
QUERY_ON_DEVICE(clGetProgramBuildInfo, cl_program, cl_program_build_info)
QUERY_ON_DEVICE(clGetKernelWorkGroupInfo, cl_kernel, cl_kernel_work_group_info)

/* Under its own name, PoCL would get no cache and no kernels that are built in mid-run. */
cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value,
                         size_t *bytes)
{
    const cl_int status = CALL(clGetPlatformInfo, platform, what, room, value, bytes);
    if (status == CL_SUCCESS && value && what == CL_PLATFORM_NAME)
        *(char *)value = '?';
    return status;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t room, void *value,
                       size_t *bytes)
{
    const cl_int status = CALL(clGetDeviceInfo, id, what, room, value, bytes);
    if (status == CL_SUCCESS && value && what == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)value = device_shares_memory;
    return status;
}

void *clGetExtensionFunctionAddress(const char *name)
{
    return fails(&driver_calls) ? NULL : REAL(clGetExtensionFunctionAddress)(name);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    return CALL(clGetPlatformIDs, room, platforms, count);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                      cl_uint *count)
{
    return CALL(clGetDeviceIDs, platform, type, room, ids, count);
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *ids,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    if (refuses(status))
        return NULL;
    if (!kept_context)
        kept_context = REAL(clCreateContext)(properties, count, ids, notify, data, status);
    clRetainContext(kept_context);
    return kept_context;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    if (refuses(status))
        return NULL;
    struct kept_program *program = find_program(sources[count - 1], strlen(sources[count - 1]));
    if (!program->handle)
        program->handle = REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
    clRetainProgram(program->handle);
    return program->handle;
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *ids,
                                     const size_t *lengths, const unsigned char **binaries,
                                     cl_int *each, cl_int *status)
{
    if (refuses(status))
        return NULL;
    struct kept_program *program = find_program(binaries[0], lengths[0]);
    if (!program->handle)
        program->handle =
            REAL(clCreateProgramWithBinary)(context, count, ids, lengths, binaries, each, status);
    clRetainProgram(program->handle);
    return program->handle;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    if (fails(&driver_calls))
        return CL_OUT_OF_RESOURCES;
    cl_build_status state = CL_BUILD_NONE;
    REAL(clGetProgramBuildInfo)(program, *ids, CL_PROGRAM_BUILD_STATUS, sizeof state, &state, NULL);
    if (state == CL_BUILD_SUCCESS)
        return CL_SUCCESS;
    return REAL(clBuildProgram)(program, count, ids, options, notify, data);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id,
                                      cl_command_queue_properties properties, cl_int *status)
{
    return CREATE(clCreateCommandQueue, context, id, properties);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                      cl_int *status)
{
    return CREATE(clCreateBuffer, context, flags, bytes, host);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    return CREATE(clCreateKernel, program, name);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    return CALL(clSetKernelArg, kernel, index, bytes, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    return ENQUEUE(clEnqueueNDRangeKernel, queue, kernel, rank, offset, global, local, waits,
                   events);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                            size_t bytes, const void *host, cl_uint waits, const cl_event *events,
                            cl_event *done)
{
    return ENQUEUE(clEnqueueWriteBuffer, queue, memory, blocks, offset, bytes, host, waits, events);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                           size_t bytes, void *host, cl_uint waits, const cl_event *events,
                           cl_event *done)
{
    return ENQUEUE(clEnqueueReadBuffer, queue, memory, blocks, offset, bytes, host, waits, events);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t bytes, cl_uint waits, const cl_event *events,
                           cl_event *done)
{
    return ENQUEUE(clEnqueueCopyBuffer, queue, from, to, from_offset, to_offset, bytes, waits,
                   events);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t bytes, cl_uint waits, const cl_event *events,
                         cl_event *done, cl_int *status)
{
    return refuses(status) ? NULL
                           : REAL(clEnqueueMapBuffer)(queue, memory, blocks, flags, offset, bytes,
                                                      waits, events, done, status);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void *host, cl_uint waits,
                               const cl_event *events, cl_event *done)
{
    return ENQUEUE(clEnqueueUnmapMemObject, queue, memory, host, waits, events);
}

cl_int clEnqueueMarker(cl_command_queue queue, cl_event *done)
{
    return ENQUEUE(clEnqueueMarker, queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events)
{
    return CALL(clWaitForEvents, count, events);
}

cl_int clFlush(cl_command_queue queue)
{
    return CALL(clFlush, queue);
}

cl_int clFinish(cl_command_queue queue)
{
    return CALL(clFinish, queue);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
