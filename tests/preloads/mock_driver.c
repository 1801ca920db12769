/* Plays another maker's driver and its matrix unit, over PoCL. tests/mock_drivers.py sets:
 *
 *   ANSWER_XXXX   the bytes, in hexadecimal, that answer the query XXXX of a device or a platform
 *   UNIT_WORD     a program that holds this uses the unit
 *   SOFTWARE      a command that gives such a program its instructions in software
 *   UNIT_FAULT    such a program fails to "build" or to "launch", gives "wrong" products, fails its
 *                 self-"check", makes the driver "crash", or says "building" and then "waits" for
 *                 a line of input
 *   UNIT_TIMES    the nanoseconds that its timed launches take; the last of the list repeats
 *   PLAIN_TIMES   the same for other programs
 *   MOCK_SECONDS  the time of day
 *
 * It prints "timed" for each timed launch, and "locked out" if a lock is taken. */
#include "tests/preloads/preload.h"

#include <errno.h>
#include <sys/file.h>
#include <time.h>

enum {
    LONGEST_SOURCE = 1 << 22,
    MOST_KERNELS = 16
};

static const char unit_mark[] = "// It uses the unit.\n";

static cl_kernel tried[MOST_KERNELS]; /* those that have run on a queue that times them */
static cl_event timed_event;
static cl_ulong timed_nanoseconds;

static bool has_fault(const char *name)
{
    return strcmp(setting("UNIT_FAULT"), name) == 0;
}

static const char *find_answer(cl_uint what)
{
    char name[32];
    (void)snprintf(name, sizeof name, "ANSWER_%04X", what);
    return getenv(name);
}

static cl_int give_answer(const char *digits, size_t room, unsigned char *value, size_t *size)
{
    const size_t bytes = strlen(digits) / 2;
    if (value && room < bytes)
        return CL_INVALID_VALUE;
    for (size_t i = 0; value && i < bytes; i++)
        value[i] = (unsigned char)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    if (size)
        *size = bytes;
    return CL_SUCCESS;
}

static bool uses_unit(cl_program program)
{
    char *source = calloc(LONGEST_SOURCE, 1);
    (void)REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, LONGEST_SOURCE, source, NULL);
    const bool is_marked = strncmp(source, unit_mark, strlen(unit_mark)) == 0;
    free(source);
    return is_marked;
}

/* Fills `text`, which starts as zeros. */
static void put_in_software(const char *source, char *text, size_t room)
{
    FILE *input = tmpfile();
    (void)fputs(source, input);
    (void)fseek(input, 0, SEEK_SET);
    char command[4096];
    (void)snprintf(command, sizeof command, "'%s' </dev/fd/%d", setting("SOFTWARE"), fileno(input));
    FILE *output = popen(command, "r"); // NOLINT(cert-env33-c)
    if (fread(text, 1, room - 1, output) == 0 || pclose(output) != 0)
        abort();
    (void)fclose(input);
}

static cl_ulong next_time(bool is_unit)
{
    static const char *lists[2];
    if (!lists[is_unit])
        lists[is_unit] = setting(is_unit ? "UNIT_TIMES" : "PLAIN_TIMES");
    char *rest = NULL;
    const cl_ulong nanoseconds = strtoull(lists[is_unit], &rest, 10);
    if (*rest)
        lists[is_unit] = rest;
    return nanoseconds;
}

static bool is_spoilt(cl_kernel kernel)
{
    char name[64] = "";
    (void)clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    return has_fault(strstr(name, "self_check") ? "check" : "wrong");
}

static bool is_timed(cl_command_queue queue)
{
    cl_command_queue_properties properties = 0;
    (void)clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    return properties & CL_QUEUE_PROFILING_ENABLE;
}

/* A trial's first run gives its results. The others would only cost time. */
static bool repeats_trial(cl_kernel kernel)
{
    int vacant = 0;
    for (int i = 0; i < MOST_KERNELS; i++) {
        if (tried[i] == kernel)
            return true;
        vacant = tried[i] ? vacant : i;
    }
    tried[vacant] = kernel;
    return false;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetPlatformInfo(cl_platform_id id, cl_platform_info what, size_t room, void *value,
                         size_t *size)
{
    return find_answer(what) ? give_answer(find_answer(what), room, value, size)
                             : REAL(clGetPlatformInfo)(id, what, room, value, size);
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t room, void *value, size_t *size)
{
    return find_answer(what) ? give_answer(find_answer(what), room, value, size)
                             : REAL(clGetDeviceInfo)(id, what, room, value, size);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    if (!*setting("UNIT_WORD") || !strstr(sources[0], setting("UNIT_WORD")))
        return REAL(clCreateProgramWithSource)(context, count, sources, lengths, status);
    char *text = calloc(LONGEST_SOURCE, 1);
    const size_t start = strlen(unit_mark);
    (void)snprintf(text, LONGEST_SOURCE, "%s%s", unit_mark, *setting("SOFTWARE") ? "" : sources[0]);
    if (*setting("SOFTWARE"))
        put_in_software(sources[0], text + start, LONGEST_SOURCE - start);
    cl_program program =
        REAL(clCreateProgramWithSource)(context, 1, (const char **)&text, NULL, status);
    free(text);
    return program;
}

/* The options would let kernels use NVIDIA's assembly language. */
cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    const bool is_unit = uses_unit(program);
    if (is_unit && has_fault("build"))
        return CL_BUILD_PROGRAM_FAILURE;
    if (is_unit && has_fault("crash"))
        abort();
    if (is_unit && has_fault("waits") && fputs("building\n", stderr) >= 0)
        (void)getchar();
    return REAL(clBuildProgram)(program, count, devices,
                                strstr(options, "CLONX_NVIDIA") ? "-w" : options, notify, data);
}

/* PoCL would compile every kernel again for a binary. */
cl_int clGetProgramInfo(cl_program program, cl_program_info what, size_t room, void *value,
                        size_t *size)
{
    return what == CL_PROGRAM_BINARY_SIZES
               ? answer(&(size_t){0}, sizeof(size_t), value, size)
               : REAL(clGetProgramInfo)(program, what, room, value, size);
}

/* Instructions in software take local memory that real ones do not. */
cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                cl_kernel_work_group_info what, size_t room, void *value,
                                size_t *size)
{
    return what == CL_KERNEL_LOCAL_MEM_SIZE
               ? answer(&(cl_ulong){0}, sizeof(cl_ulong), value, size)
               : REAL(clGetKernelWorkGroupInfo)(kernel, device, what, room, value, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    cl_program program = NULL;
    (void)clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), (void *)&program, NULL);
    const bool is_unit = uses_unit(program);
    if (is_unit && has_fault("launch"))
        return CL_OUT_OF_RESOURCES;
    const bool repeats = is_timed(queue) && repeats_trial(kernel);
    cl_int status = CL_SUCCESS;
    if (!repeats && !(is_unit && is_spoilt(kernel)))
        status = REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits,
                                              events, done);
    else if (done)
        status = clEnqueueMarker(queue, done);
    if (repeats && done) {
        (void)fputs("timed\n", stderr);
        timed_event = *done;
        timed_nanoseconds = next_time(is_unit);
    }
    return status;
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    for (int i = 0; i < MOST_KERNELS; i++)
        tried[i] = tried[i] == kernel ? NULL : tried[i];
    return REAL(clReleaseKernel)(kernel);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room, void *value,
                               size_t *size)
{
    (void)room;
    const bool is_end = what == CL_PROFILING_COMMAND_END && event == timed_event;
    return answer(&(cl_ulong){1 + is_end * timed_nanoseconds}, sizeof(cl_ulong), value, size);
}

time_t time(time_t *result)
{
    const time_t seconds = (time_t)number("MOCK_SECONDS");
    if (result)
        *result = seconds;
    return seconds;
}

int flock(int file, int operation)
{
    static bool has_told;
    const int result = REAL(flock)(file, operation);
    if (result != 0 && errno == EWOULDBLOCK && !has_told) {
        has_told = fputs("locked out\n", stderr) >= 0;
        errno = EWOULDBLOCK;
    }
    return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
