/* The application's own context, queue, buffers and events; mapping; timeouts and cancelling. */
#include "runtime/support/os.h"
#include "tests/unit/stepped_bundle.h"

#include <stdlib.h>
#include <string.h>

enum {
    ROWS = 3,
    ROW_BYTES = 2 * sizeof(float),
    BYTES = ROWS * ROW_BYTES,
    PAGE = 4096,
    MILLISECOND = 1000000
};

static const float given[2 * ROWS] = {1, 2, 3, 4, 5, 6};

struct app {
    cl_context context;
    cl_command_queue queue;
    clonx_device *device;
    clonx_model *model;
    clonx_session *session;
    float expected[2 * ROWS]; /* for `given` */
};

static clonx_tensor x_tensor(const void *host, cl_mem mem)
{
    static const int64_t dims[] = {ROWS, 2};
    return (clonx_tensor){.size = sizeof(clonx_tensor),
                          .dtype = CLONX_F32,
                          .rank = 2,
                          .dims = dims,
                          .bytes = BYTES,
                          .host = host,
                          .mem = mem};
}

static clonx_error *set_x(const struct app *app, const void *host, cl_mem mem)
{
    const clonx_tensor x = x_tensor(host, mem);
    return clonx_set_input(app->session, 0, &x);
}

static struct app open_app(clonx_device *own, uint64_t flush_every)
{
    cl_device_id id = clonx_device_id(own);
    struct app app = {.context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL)};
    app.queue = clCreateCommandQueue(app.context, id, 0, NULL);
    const clonx_session_options options = {
        .size = sizeof options, .queue = app.queue, .flush_every = flush_every};
    struct sample s;
    sample_init(&s);
    assert_ok(clonx_device_wrap(app.context, id, &app.device));
    assert_ptr_equal(clonx_device_context(app.device), app.context);
    assert_ok(sample_open(&s, app.device, NULL, &app.model));
    assert_ok(clonx_session_create(app.model, &options, &app.session));
    assert_ok(sample_run(app.session, ROWS));
    assert_ok(set_x(&app, given, NULL));
    assert_ok(clonx_run(app.session));
    assert_ok(clonx_read_output(app.session, 0, app.expected, BYTES));
    assert_ok(sample_run(app.session, ROWS));
    return app;
}

/* Parents first. */
static void close_app(const struct app *app)
{
    assert_int_equal(clReleaseCommandQueue(app->queue), CL_SUCCESS);
    assert_int_equal(clReleaseContext(app->context), CL_SUCCESS);
    clonx_device_close(app->device);
    clonx_model_close(app->model);
    assert_ok(sample_run(app->session, 2));
    clonx_session_close(app->session);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host)
{
    cl_mem buffer = clCreateBuffer(context, flags, bytes, host, NULL);
    assert_non_null(buffer);
    return buffer;
}

static cl_mem create_part(cl_mem whole, size_t origin, size_t bytes)
{
    const cl_buffer_region region = {origin, bytes};
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    assert_non_null(part);
    return part;
}

static void assert_holds(cl_command_queue queue, cl_mem buffer, const void *expected, size_t bytes)
{
    char actual[BYTES];
    assert_int_equal(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, actual, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_memory_equal(actual, expected, bytes);
}

static void assert_output_expected(const struct app *app)
{
    const void *y = NULL;
    assert_ok(clonx_map_output(app->session, 0, &y));
    assert_memory_equal(y, app->expected, BYTES);
}

static void uses_buffers_in_place(void **state)
{
    const struct app app = open_app(*state, 0);
    cl_mem whole = create_buffer(app.context, CL_MEM_READ_WRITE, 2 * (size_t)PAGE, NULL);
    cl_mem x = create_part(whole, 0, PAGE);
    cl_mem y = create_part(whole, PAGE, BYTES);
    assert_ok(set_x(&app, NULL, x));
    assert_ok(clonx_set_output(app.session, 0, y));
    assert_error(clonx_read_output(app.session, 0, NULL, 0), CLONX_INVALID, "'y' has had another");

    /* Written after it was set, so a copy would be stale. */
    assert_int_equal(clEnqueueWriteBuffer(app.queue, x, CL_FALSE, 0, BYTES, given, 0, NULL, NULL),
                     0);
    assert_int_equal(clReleaseMemObject(x), CL_SUCCESS);
    assert_ok(clonx_enqueue(app.session, NULL, NULL));
    assert_holds(app.queue, y, app.expected, BYTES);
    assert_output_expected(&app);
    assert_stats(app.session, "\"io_bytes\":12,");

    assert_error(sample_run(app.session, ROWS + 1), CLONX_INVALID,
                 "output 'y': it needs 32 bytes and its buffer has 24");
    assert_ok(clonx_set_output(app.session, 0, NULL));
    assert_ok(sample_run(app.session, ROWS + 1));
    assert_holds(app.queue, y, app.expected, BYTES);
    assert_holds(app.queue, whole, given, BYTES);
    (void)clReleaseMemObject(y);
    (void)clReleaseMemObject(whole);
    close_app(&app);
}

static void assert_refused(const struct app *app, cl_mem buffer, bool as_input, const char *message)
{
    assert_error(as_input ? set_x(app, NULL, buffer) : clonx_set_output(app->session, 0, buffer),
                 CLONX_INVALID, message);
    (void)clReleaseMemObject(buffer);
    assert_ok(clonx_run(app->session));
    assert_ok(sample_check_output(app->session, ROWS));
}

static void predicts_a_shape_and_lends_the_output(void **state)
{
    const struct app app = open_app(*state, 0);
    clonx_tensor y = {.size = sizeof y};
    int32_t are_known = 0;
    void *buffer = NULL;
    assert_ok(sample_run(app.session, ROWS + 1));
    assert_ok(sample_set_inputs(app.session, ROWS));
    assert_ok(set_x(&app, given, NULL));
    assert_ok(clonx_predict_shapes(app.session, &are_known));
    assert_true(are_known);
    assert_ok(clonx_output_shape(app.session, 0, &y));
    assert_int_equal(y.dims[0], ROWS);
    assert_int_equal(y.bytes, BYTES);
    assert_error(clonx_output_buffer(app.session, 0, &buffer), CLONX_INVALID, "no results");
    assert_ok(clonx_run(app.session));
    assert_ok(clonx_output_buffer(app.session, 0, &buffer));
    assert_holds(app.queue, buffer, app.expected, BYTES);
    close_app(&app);
}

static void computes_an_output_in_the_hosts_memory(void **state)
{
    const struct app app = open_app(*state, 0);
    static _Alignas(PAGE) char host[PAGE];
    assert_ok(set_x(&app, given, NULL));
    assert_error(clonx_set_host_output(app.session, 0, host + 4, BYTES), CLONX_INVALID, "align");
    assert_ok(clonx_set_host_output(app.session, 0, host, BYTES - 1));
    assert_error(clonx_run(app.session), CLONX_INVALID, "give a larger one");
    assert_ok(clonx_set_host_output(app.session, 0, host, BYTES));
    assert_ok(clonx_run(app.session));
    assert_ok(clonx_read_output(app.session, 0, host, BYTES));
    assert_memory_equal(host, app.expected, BYTES);
    assert_ok(clonx_set_output(app.session, 0, NULL));
    host[0] = (char)~host[0];
    assert_ok(clonx_run(app.session));
    assert_memory_not_equal(host, app.expected, BYTES);
    close_app(&app);
}

static void refuses_buffers_that_kernels_cannot_use(void **state)
{
    const struct app app = open_app(*state, 0);
    static _Alignas(PAGE) char host[PAGE];
    assert_refused(&app, create_buffer(clonx_device_context(*state), 0, BYTES, NULL), true,
                   "input 'x': its buffer is of another context");
    assert_refused(&app, create_buffer(app.context, 0, BYTES - 1, NULL), true,
                   "input 'x': it needs 24 bytes and its buffer has 23");
    assert_refused(&app, create_buffer(app.context, CL_MEM_USE_HOST_PTR, BYTES, host + 4), true,
                   "input 'x': its buffer starts 4 bytes past");
    assert_refused(&app, create_buffer(app.context, CL_MEM_WRITE_ONLY, BYTES, NULL), true,
                   "without CL_MEM_WRITE_ONLY");
    assert_refused(&app, create_buffer(app.context, CL_MEM_READ_ONLY, BYTES, NULL), false,
                   "output 'y': kernels both write and read");
    assert_error(set_x(&app, given, (cl_mem)host), CLONX_INVALID, "'x' has its data twice");
    close_app(&app);
}

static void assert_overlap_refused(const struct app *app, cl_mem x, cl_mem y)
{
    assert_ok(set_x(app, NULL, x));
    assert_ok(clonx_set_output(app->session, 0, y));
    assert_error(clonx_run(app->session), CLONX_INVALID, "output 'y' and input 'x' overlap");
    assert_ok(clonx_set_output(app->session, 0, NULL));
    assert_ok(clonx_run(app->session));
    (void)clReleaseMemObject(y);
}

static void refuses_an_output_over_an_input(void **state)
{
    const struct app app = open_app(*state, 0);
    static _Alignas(PAGE) char host[2 * PAGE];
    cl_mem x = create_buffer(app.context, CL_MEM_USE_HOST_PTR, sizeof host, host);
    assert_overlap_refused(&app, x,
                           create_buffer(app.context, CL_MEM_USE_HOST_PTR, PAGE, host + PAGE));
    (void)clReleaseMemObject(x);
    x = create_buffer(app.context, CL_MEM_COPY_HOST_PTR, sizeof host, host);
    assert_overlap_refused(&app, x, create_part(x, PAGE, PAGE));
    assert_overlap_refused(&app, x, x);
    close_app(&app);
}

static void delivers_an_output_that_grows_in_mid_run(void **state)
{
    cl_context context = clonx_device_context(*state);
    cl_command_queue queue = clCreateCommandQueue(context, clonx_device_id(*state), 0, NULL);
    clonx_model *model = stepped_open(*state);
    clonx_session *session = NULL;
    const int64_t sums[] = {0, -1, -3};
    cl_mem y = create_buffer(context, 0, sizeof sums, NULL);
    assert_ok(clonx_session_create(model, NULL, &session));
    assert_ok(clonx_set_output(session, 0, y));
    assert_error(stepped_run(session, 4), CLONX_INVALID, "needs 32 bytes and its buffer has 24");
    assert_ok(stepped_run(session, 3));
    assert_holds(queue, y, sums, sizeof sums);
    (void)clReleaseMemObject(y);
    (void)clReleaseCommandQueue(queue);
    clonx_session_close(session);
    clonx_model_close(model);
}

static void refuses_queues_that_do_not_fit(void **state)
{
    const struct app app = open_app(*state, 0);
    clonx_session *session = NULL;
    clonx_session_options options = {
        .size = sizeof options, .flags = CLONX_PROFILE, .queue = app.queue};
    assert_error(clonx_session_create(app.model, &options, &session), CLONX_INVALID,
                 "CL_QUEUE_PROFILING_ENABLE");
    options.queue =
        clCreateCommandQueue(clonx_device_context(*state), clonx_device_id(*state), 0, NULL);
    assert_error(clonx_session_create(app.model, &options, &session), CLONX_INVALID,
                 "another context");
    (void)clReleaseCommandQueue(options.queue);
    options.queue = clCreateCommandQueue(app.context, clonx_device_id(*state),
                                         CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    if (options.queue) {
        assert_error(clonx_session_create(app.model, &options, &session), CLONX_INVALID,
                     "out of order");
        (void)clReleaseCommandQueue(options.queue);
    }
    clonx_device *device = NULL;
    assert_error(clonx_device_wrap(app.context, &options, &device), CLONX_INVALID,
                 "not one of the context's");
    close_app(&app);
}

static void maps_shared_and_pinned_memory(void **state)
{
    for (int shares = 0; shares < 2; shares++) {
        const struct app app = open_app(*state, 0);
        app.device->about.shares_memory = shares;
        const clonx_tensor shape = x_tensor(NULL, NULL);
        for (int round = 0; round < 3; round++) {
            void *x = NULL;
            assert_ok(clonx_map_input(app.session, 0, &shape, &x));
            memset(x, 0, BYTES);
            assert_ok(clonx_enqueue(app.session, NULL, NULL));
            assert_ok(clonx_map_input(app.session, 0, &shape, &x));
            memcpy(x, given, BYTES);
            assert_ok(clonx_run(app.session));
            assert_output_expected(&app);
            assert_output_expected(&app);
            assert_ok(clonx_run(app.session));
            assert_output_expected(&app);

            /* A later input replaces one that is still mapped. */
            assert_ok(clonx_map_input(app.session, 0, &shape, &x));
            assert_ok(sample_run(app.session, 100 * (int64_t)round));
            assert_ok(clonx_map_output(app.session, 0, &(const void *){NULL}));
            assert_ok(sample_run(app.session, ROWS));
        }
        const clonx_tensor full = x_tensor(given, NULL);
        assert_error(clonx_map_input(app.session, 0, &full, &(void *){NULL}), CLONX_INVALID,
                     "'x' has its data already");
        close_app(&app);
    }
}

static void waits_for_an_event_and_times_out(void **state)
{
    struct app app = open_app(*state, 0);
    for (int round = 0; round < 2; round++) {
        cl_event gate = clCreateUserEvent(app.context, NULL);
        void *done = NULL;
        assert_ok(set_x(&app, given, NULL));
        assert_ok(clonx_enqueue(app.session, gate, round ? NULL : &done));
        assert_error(clonx_wait(app.session, 0), CLONX_TIMEOUT, "wait again");
        const int64_t start = clx_nanoseconds();
        assert_error(clonx_wait(app.session, 20 * (int64_t)MILLISECOND), CLONX_TIMEOUT,
                     "wait again");
        assert_true(clx_nanoseconds() - start >= 20 * (int64_t)MILLISECOND);
        assert_int_equal(clSetUserEventStatus(gate, CL_COMPLETE), CL_SUCCESS);
        if (done) {
            cl_event event = done;
            assert_int_equal(clWaitForEvents(1, &event), CL_SUCCESS);
            (void)clReleaseEvent(event);
        }
        assert_ok(clonx_wait(app.session, done ? 0 : INT64_MAX));
        assert_output_expected(&app);
        (void)clReleaseEvent(gate);

        /* The second round is on a queue of the session's own. */
        clonx_session_close(app.session);
        assert_ok(clonx_session_create(app.model, NULL, &app.session));
        assert_ok(sample_set_inputs(app.session, ROWS));
    }
    close_app(&app);
}

static void a_wait_ignores_the_applications_later_work(void **state)
{
    const struct app app = open_app(*state, 1);
    cl_event gate = clCreateUserEvent(app.context, NULL);
    cl_mem other = create_buffer(app.context, 0, PAGE, NULL);
    assert_ok(clonx_enqueue(app.session, NULL, NULL));
    assert_int_equal(clEnqueueCopyBuffer(app.queue, other, other, 0, 8, 8, 1, &gate, NULL), 0);
    assert_ok(clonx_wait(app.session, -1));
    assert_ok(sample_check_output(app.session, ROWS));
    assert_int_equal(clSetUserEventStatus(gate, CL_COMPLETE), CL_SUCCESS);
    (void)clReleaseEvent(gate);
    (void)clReleaseMemObject(other);
    close_app(&app);
}

struct canceller {
    clonx_session *session;
    atomic_bool has_ended;
};

static void keep_cancelling(void *argument)
{
    struct canceller *c = argument;
    while (!atomic_load(&c->has_ended)) {
        clx_sleep(10 * (int64_t)MILLISECOND);
        clonx_cancel(c->session);
    }
}

static void cancels_a_loop_that_never_ends(void **state)
{
    struct stepped s;
    stepped_init(&s);
    s.values[T_ADVANCE] = G_ZERO;
    const clonx_session_options options = {.size = sizeof options, .flush_every = 4};
    clonx_model *model = NULL;
    struct canceller c = {0};
    assert_ok(sample_open(&s.sample, *state, NULL, &model));
    assert_ok(clonx_session_create(model, &options, &c.session));
    assert_ok(stepped_set_input(c.session, 5, false));
    struct clx_thread *thread = clx_thread_start(keep_cancelling, &c);
    assert_error(clonx_run(c.session), CLONX_CANCELLED, "cancelled");
    assert_error(clonx_enqueue(c.session, NULL, NULL), CLONX_CANCELLED, "cancelled");
    atomic_store(&c.has_ended, true);
    clx_thread_join(thread);
    clonx_cancel(c.session);
    assert_ok(stepped_run(c.session, 0));
    clonx_session_close(c.session);
    clonx_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uses_buffers_in_place),
        cmocka_unit_test(predicts_a_shape_and_lends_the_output),
        cmocka_unit_test(computes_an_output_in_the_hosts_memory),
        cmocka_unit_test(refuses_buffers_that_kernels_cannot_use),
        cmocka_unit_test(refuses_an_output_over_an_input),
        cmocka_unit_test(delivers_an_output_that_grows_in_mid_run),
        cmocka_unit_test(refuses_queues_that_do_not_fit),
        cmocka_unit_test(maps_shared_and_pinned_memory),
        cmocka_unit_test(waits_for_an_event_and_times_out),
        cmocka_unit_test(a_wait_ignores_the_applications_later_work),
        cmocka_unit_test(cancels_a_loop_that_never_ends),
    };
    return cmocka_run_group_tests(tests, open_test_device, close_test_device);
}
