/* What the runtime asks of the driver. The cl* functions here stand in front of the real ones, to
 * count calls, make one fail, or show other devices. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT

#include "tests/unit/stepped_bundle.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

struct fake_device {
    const char *name;
    cl_device_type type;
    cl_bool shares_memory;
    cl_uint compute_units;
};

static struct spy {
    int calls;
    int failing_call; /* counted from 1 */
    int launches;
    int arguments;
    int waits;
    int buffers;
    int live_objects;
    bool has_no_driver;
    struct fake_device *devices; /* ends with a NULL name */
} spy;

static bool fails(void)
{
    return ++spy.calls == spy.failing_call;
}

#define CALL(function, ...) (fails() ? CL_OUT_OF_RESOURCES : REAL(function)(__VA_ARGS__))
#define CREATE(function, ...)                                                                      \
    (fails() ? (*status = CL_OUT_OF_RESOURCES, NULL)                                               \
             : (spy.live_objects++, REAL(function)(__VA_ARGS__, status)))
#define RELEASE(function, object) (spy.live_objects--, REAL(function)(object))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                      cl_int *status)
{
    spy.buffers++;
    return CREATE(clCreateBuffer, context, flags, bytes, host);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status)
{
    return CREATE(clCreateKernel, program, name);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *status)
{
    return CREATE(clCreateProgramWithSource, context, count, sources, lengths);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id,
                                      cl_command_queue_properties properties, cl_int *status)
{
    return CREATE(clCreateCommandQueue, context, id, properties);
}

cl_int clRetainProgram(cl_program program)
{
    spy.live_objects++;
    return REAL(clRetainProgram)(program);
}

cl_int clRetainEvent(cl_event event)
{
    spy.live_objects++;
    return REAL(clRetainEvent)(event);
}

cl_int clReleaseMemObject(cl_mem memory)
{
    return RELEASE(clReleaseMemObject, memory);
}

cl_int clReleaseKernel(cl_kernel kernel)
{
    return RELEASE(clReleaseKernel, kernel);
}

cl_int clReleaseProgram(cl_program program)
{
    return RELEASE(clReleaseProgram, program);
}

cl_int clReleaseCommandQueue(cl_command_queue queue)
{
    return RELEASE(clReleaseCommandQueue, queue);
}

cl_int clReleaseEvent(cl_event event)
{
    return RELEASE(clReleaseEvent, event);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t bytes, const void *value)
{
    spy.arguments++;
    return CALL(clSetKernelArg, kernel, index, bytes, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint waits, const cl_event *events, cl_event *done)
{
    const cl_int status = CALL(clEnqueueNDRangeKernel, queue, kernel, rank, offset, global, local,
                               waits, events, done);
    spy.launches++;
    spy.live_objects += done && status == CL_SUCCESS;
    return status;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                            size_t bytes, const void *host, cl_uint waits, const cl_event *events,
                            cl_event *done)
{
    const cl_int status =
        CALL(clEnqueueWriteBuffer, queue, memory, blocks, offset, bytes, host, waits, events, done);
    spy.waits += blocks == CL_TRUE;
    spy.live_objects += done && status == CL_SUCCESS;
    return status;
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                           size_t bytes, void *host, cl_uint waits, const cl_event *events,
                           cl_event *done)
{
    spy.waits += blocks == CL_TRUE;
    return CALL(clEnqueueReadBuffer, queue, memory, blocks, offset, bytes, host, waits, events,
                done);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t bytes, cl_uint waits, const cl_event *events,
                           cl_event *done)
{
    return CALL(clEnqueueCopyBuffer, queue, from, to, from_offset, to_offset, bytes, waits, events,
                done);
}

cl_int clFinish(cl_command_queue queue)
{
    spy.waits++;
    return REAL(clFinish)(queue);
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    const cl_int platform_not_found = -1001;
    return spy.has_no_driver ? platform_not_found : REAL(clGetPlatformIDs)(room, platforms, count);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                      cl_uint *count)
{
    if (!spy.devices)
        return REAL(clGetDeviceIDs)(platform, type, room, ids, count);
    for (*count = 0; spy.devices[*count].name; ++*count)
        ids[*count] = (cl_device_id)&spy.devices[*count];
    return *count ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t room, void *value,
                       size_t *bytes)
{
    if (!spy.devices)
        return REAL(clGetDeviceInfo)(id, what, room, value, bytes);
    const struct fake_device *device = (const struct fake_device *)id;
    if (!value) {
        *bytes = strlen(device->name) + 1;
        return CL_SUCCESS;
    }
    memset(value, what == CL_DEVICE_MAX_CLOCK_FREQUENCY, room);
    if (what == CL_DEVICE_NAME)
        memcpy(value, device->name, strlen(device->name) + 1);
    if (what == CL_DEVICE_TYPE)
        *(cl_device_type *)value = device->type;
    if (what == CL_DEVICE_HOST_UNIFIED_MEMORY)
        *(cl_bool *)value = device->shares_memory;
    if (what == CL_DEVICE_MAX_COMPUTE_UNITS)
        *(cl_uint *)value = device->compute_units;
    return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static int reset_spy(void **state)
{
    (void)state;
    spy = (struct spy){0};
    return 0;
}

static clonx_model *open_model(clonx_device *device, clonx_error **error)
{
    const clonx_model_options options = {.size = sizeof options, .flags = CLONX_NO_CACHE};
    struct sample s;
    sample_init(&s);
    s.manifest.n_plans = 1;
    clonx_model *model = NULL;
    *error = sample_open(&s, device, &options, &model);
    return model;
}

/* As on a driver other than PoCL, where each step is a launch. */
static clonx_model *open_without_dispatchers(clonx_device *device)
{
    const bool has_dispatchers = device->about.compiles_at_launch;
    device->about.compiles_at_launch = false;
    clonx_error *error = NULL;
    clonx_model *model = open_model(device, &error);
    device->about.compiles_at_launch = has_dispatchers;
    assert_ok(error);
    return model;
}

static void a_repeat_run_only_enqueues(void **state)
{
    clonx_model *model = open_without_dispatchers(*state);
    clonx_session *session = NULL;
    assert_ok(clonx_session_create(model, NULL, &session));
    assert_ok(sample_run(session, 9));

    assert_ok(sample_set_inputs(session, 9));
    spy = (struct spy){0};
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_int_equal(spy.launches, 3);
    assert_int_equal(spy.calls, 3);
    assert_int_equal(spy.live_objects, 0);

    /* A smaller shape keeps every buffer, and changes one number in each kernel. */
    assert_ok(sample_set_inputs(session, 6));
    spy = (struct spy){0};
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_int_equal(spy.arguments, 3);
    assert_int_equal(spy.calls, spy.arguments + 3);
    assert_ok(sample_check_output(session, 6));
    clonx_session_close(session);
    clonx_model_close(model);
}

static void small_copies_share_the_wait_of_their_run(void **state)
{
    clonx_model *model = open_without_dispatchers(*state);
    clonx_session *session = NULL;
    assert_ok(clonx_session_create(model, NULL, &session));
    assert_ok(sample_run(session, 9));
    spy = (struct spy){0};
    assert_ok(sample_run(session, 8));
    assert_int_equal(spy.waits, 1);

    /* An output that was not read is not fetched again. */
    assert_ok(clonx_run(session));
    spy = (struct spy){0};
    assert_ok(clonx_run(session));
    assert_int_equal(spy.calls, spy.launches + 1);
    clonx_session_close(session);
    clonx_model_close(model);
}

static void a_counted_loop_does_not_wait(void **state)
{
    clonx_model *model = stepped_open(*state);
    clonx_session *session = NULL;
    assert_ok(clonx_session_create(model, NULL, &session));
    spy = (struct spy){0};
    assert_ok(stepped_run(session, 500));
    assert_in_range(spy.buffers, 10, 20); /* the output doubles as it grows */

    spy = (struct spy){0};
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_int_equal(spy.launches, 501);
    assert_int_equal(spy.waits, 2); /* the fault and the count, before the loop */
    assert_int_equal(spy.buffers, 0);
    assert_int_equal(spy.arguments, 500 * 3); /* two buffers that swap, and the counter */
    clonx_session_close(session);
    clonx_model_close(model);
}

/* Fails each call that `attempt` makes in turn, until it makes no more. */
static void fail_each_call(clonx_error *(*attempt)(void *subject), void *subject)
{
    for (int call = 1;; call++) {
        spy = (struct spy){.failing_call = call};
        clonx_error *error = attempt(subject);
        assert_int_equal(spy.live_objects, 0);
        if (spy.calls < call) {
            assert_ok(error);
            assert_true(call > 10);
            return;
        }
        assert_contains(clonx_error_message(error), "OpenCL error -5");
        clonx_error_free(error);
    }
}

static clonx_error *open_and_close(void *device)
{
    clonx_error *error = NULL;
    clonx_model_close(open_model(device, &error));
    return error;
}

static void a_failed_load_leaks_nothing(void **state)
{
    fail_each_call(open_and_close, *state);
}

static clonx_error *run_and_recover(void *model)
{
    const clonx_session_options options = {.size = sizeof options, .flags = CLONX_PROFILE};
    clonx_session *session = NULL;
    clonx_error *error = clonx_session_create(model, &options, &session);
    if (error)
        return error;
    error = sample_run(session, 5);
    if (!error)
        error = sample_run(session, 20);
    if (error) {
        assert_ok(sample_run(session, 5));
        assert_ok(sample_run(session, 20));
    }
    clonx_session_close(session);
    return error;
}

static void a_session_outlives_any_failed_call(void **state)
{
    clonx_error *error = NULL;
    clonx_model *model = open_model(*state, &error);
    assert_ok(error);
    fail_each_call(run_and_recover, model);
    clonx_model_close(model);
}

static clonx_error *step_and_recover(void *model)
{
    const clonx_session_options options = {.size = sizeof options, .flags = CLONX_PROFILE};
    clonx_session *session = NULL;
    clonx_error *error = clonx_session_create(model, &options, &session);
    if (error)
        return error;
    error = stepped_run(session, 3);
    if (error)
        assert_ok(stepped_run(session, 3));
    clonx_session_close(session);
    return error;
}

static void a_session_outlives_any_failed_step(void **state)
{
    clonx_model *model = stepped_open(*state);
    fail_each_call(step_and_recover, model);
    clonx_model_close(model);
}

static void says_how_to_get_a_driver(void **state)
{
    (void)state;
    clonx_device *device = NULL;
    char *json = NULL;
    spy.has_no_driver = true;
    assert_error(clonx_device_open(NULL, &device), CLONX_NO_DEVICE, "no driver is installed");
    assert_error(clonx_devices(&json), CLONX_NO_DEVICE, "pocl-opencl-icd");
    static struct fake_device none[1];
    spy = (struct spy){.devices = none};
    assert_error(clonx_device_open(NULL, &device), CLONX_NO_DEVICE, "drivers report none");
}

static void assert_selects(const char *selector, const char *expected)
{
    assert_int_equal(setenv("CLONX_DEVICE", selector, 1), 0);
    char *json = NULL;
    assert_ok(clonx_devices(&json));
    char *end = strstr(json, "\"default\":true");
    assert_non_null(end);
    *end = '\0';
    assert_contains(strrchr(json, '{'), expected);
    clonx_free(json);
}

static void an_emulator_is_the_last_resort(void **state)
{
    (void)state;
    static struct fake_device devices[] = {{"llvmpipe (LLVM 15)", CL_DEVICE_TYPE_CPU, CL_TRUE, 8},
                                           {0}};
    spy.devices = devices;
    assert_selects("", "llvmpipe");
}

static void selects_devices(void **state)
{
    (void)state;
    static struct fake_device devices[] = {
        {"llvmpipe", CL_DEVICE_TYPE_GPU, CL_TRUE, 500},
        {"Ryzen 9", CL_DEVICE_TYPE_CPU, CL_TRUE, 128},
        {"Iris", CL_DEVICE_TYPE_GPU, CL_TRUE, 96},
        {"RTX 3050", CL_DEVICE_TYPE_GPU, CL_FALSE, 20},
        {"RTX 3060", CL_DEVICE_TYPE_GPU, CL_FALSE, 28},
        {0},
    };
    spy.devices = devices;
    assert_selects("", "\"RTX 3060\",\"kind\":\"gpu\"");
    assert_selects("rtx", "\"RTX 3060\",\"kind\":\"gpu\"");
    assert_selects("3050", "\"RTX 3050\",\"kind\":\"gpu\"");
    assert_selects("2", "\"Iris\",\"kind\":\"gpu\"");
    assert_selects("cpu", "\"Ryzen 9\",\"kind\":\"cpu\"");
    clonx_device *device = NULL;
    assert_error(clonx_device_open("voodoo", &device), CLONX_NO_DEVICE, "\n  2: Iris");
    assert_int_equal(setenv("CLONX_DEVICE", "99", 1), 0);
    assert_error(clonx_device_open(NULL, &device), CLONX_NO_DEVICE, "'99' (from CLONX_DEVICE)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_repeat_run_only_enqueues, reset_spy),
        cmocka_unit_test_teardown(small_copies_share_the_wait_of_their_run, reset_spy),
        cmocka_unit_test_teardown(a_counted_loop_does_not_wait, reset_spy),
        cmocka_unit_test_teardown(a_failed_load_leaks_nothing, reset_spy),
        cmocka_unit_test_teardown(a_session_outlives_any_failed_call, reset_spy),
        cmocka_unit_test_teardown(a_session_outlives_any_failed_step, reset_spy),
        cmocka_unit_test_teardown(says_how_to_get_a_driver, reset_spy),
        cmocka_unit_test_teardown(an_emulator_is_the_last_resort, reset_spy),
        cmocka_unit_test_teardown(selects_devices, reset_spy),
    };
    return cmocka_run_group_tests(tests, open_test_device, close_test_device);
}
