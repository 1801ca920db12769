/* Preloaded by tests/test_devices.py, this makes a device look like another, or misbehave:
 *
 *   GPU_VENDOR      it is a GPU of this vendor
 *   LOCAL_BYTES     it has so much local memory
 *   MAX_ALLOCATION  it refuses larger buffers
 *   DIVISION        "rough": it multiplies by a reciprocal that is a little too small; "lying": it
 *                   also claims to round correctly
 *   FAULT           "build", "launch", "wrong", "crash" or "hang" for the kernels whose names start
 *                   with FAULTY_KERNEL, after GOOD_LAUNCHES of them; "event" fails them as AMD's
 *                   driver does, in their events alone; "list" crashes at once
 *   DRIVER_NOTE     what it tells the context of an "event"
 *   SHOW_EVENTS     each launch prints "e" on stderr if its event is asked for, else "-" */
#include "tests/preloads/preload.h"

static bool has_fault(const char *name)
{
    return strcmp(setting("FAULT"), name) == 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    const char *vendor = setting("GPU_VENDOR");
    const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
    cl_ulong limit = what == CL_DEVICE_LOCAL_MEM_SIZE ? number("LOCAL_BYTES") : 0;
    if (what == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
        limit = number("MAX_ALLOCATION");
    if (has_fault("list"))
        abort();
    if (what == CL_DEVICE_SINGLE_FP_CONFIG && strcmp(setting("DIVISION"), "rough") == 0)
        return answer(&(cl_device_fp_config){CL_FP_INF_NAN}, sizeof(cl_device_fp_config), value,
                      size);
    if (limit)
        return answer(&limit, sizeof limit, value, size);
    if (*vendor && what == CL_DEVICE_TYPE)
        return answer(&gpu, sizeof gpu, value, size);
    if (*vendor && what == CL_DEVICE_VENDOR)
        return answer(vendor, strlen(vendor) + 1, value, size);
    return REAL(clGetDeviceInfo)(device, what, room, value, size);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                      cl_int *status)
{
    if (number("MAX_ALLOCATION") && bytes > number("MAX_ALLOCATION")) {
        *status = CL_INVALID_BUFFER_SIZE;
        return NULL;
    }
    return REAL(clCreateBuffer)(context, flags, bytes, host, status);
}

/* Every quotient of floats is a line such as `const float4 v3 = v1 / v2;`, and so is a root. */
static void write_roughly(FILE *out, char *line)
{
    char *root = strstr(line, " const float") ? strstr(line, "= sqrt(") : NULL;
    if (root) {
        (void)fprintf(out, "%.*s= 0.9999998f *%s\n", (int)(root - line), line, root + 1);
        return;
    }
    char *slash = strstr(line, " const float") ? strstr(line, " / ") : NULL;
    if (!slash) {
        (void)fprintf(out, "%s\n", line);
        return;
    }
    line[strlen(line) - 1] = '\0';
    *slash = '\0';
    (void)fprintf(out, "%s * (0.9999999f / %s);\n", line, slash + strlen(" / "));
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    if (!*setting("DIVISION"))
        return REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
    char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    char *copy = strdup(sources[0]);
    for (char *rest = copy; rest;)
        write_roughly(out, strsep(&rest, "\n"));
    (void)fclose(out);
    cl_program program =
        REAL(clCreateProgramWithSource)(context, 1, (const char **)&text, NULL, status);
    free(copy);
    free(text);
    return program;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    static char source[1 << 20];
    char start[64];
    (void)snprintf(start, sizeof start, "kernel void %s", setting("FAULTY_KERNEL"));
    if (has_fault("build") &&
        clGetProgramInfo(program, CL_PROGRAM_SOURCE, sizeof source, source, NULL) == CL_SUCCESS &&
        strstr(source, start))
        return CL_BUILD_PROGRAM_FAILURE;
    return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

static void (*tell_context)(const char *, const void *, size_t, void *);
static void *context_data;
static cl_event failed_event; /* the first; it is never released, so no other takes its place */

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *ids,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    tell_context = notify;
    context_data = data;
    return REAL(clCreateContext)(properties, count, ids, notify, data, status);
}

static cl_int fail_in_event(cl_command_queue queue, cl_event *done)
{
    tell_context(*setting("DRIVER_NOTE") ? setting("DRIVER_NOTE") : "the dispatch failed", NULL, 0,
                 context_data);
    if (!done)
        return CL_SUCCESS;
    if (!failed_event)
        (void)clEnqueueMarker(queue, &failed_event);
    *done = failed_event;
    return clRetainEvent(failed_event);
}

cl_int clGetEventInfo(cl_event event, cl_event_info what, size_t room, void *value, size_t *size)
{
    if (event == failed_event && what == CL_EVENT_COMMAND_EXECUTION_STATUS)
        return answer(&(cl_int){CL_INVALID_OPERATION}, sizeof(cl_int), value, size);
    return REAL(clGetEventInfo)(event, what, room, value, size);
}

static bool is_faulty(cl_kernel kernel)
{
    static cl_ulong launches;
    const char *start = setting("FAULTY_KERNEL");
    char name[64] = "";
    (void)clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return strncmp(name, start, strlen(start)) == 0 && launches++ >= number("GOOD_LAUNCHES");
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    const bool fails = is_faulty(kernel);
    if (*setting("SHOW_EVENTS"))
        (void)fputs(done ? "e" : "-", stderr);
    if (fails && has_fault("event"))
        return fail_in_event(queue, done);
    if (fails && has_fault("crash")) {
        (void)fputs("the driver's last words\n", stderr);
        abort();
    }
    while (fails && has_fault("hang"))
        pause();
    if (fails && has_fault("launch"))
        return CL_OUT_OF_RESOURCES;
    if (fails && has_fault("wrong"))
        return done ? clEnqueueMarker(queue, done) : CL_SUCCESS;
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, events,
                                        done);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
