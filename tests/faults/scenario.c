#include "tests/faults/scenario.h"

#include "runtime/support/opencl.h"

#include <stdlib.h>
#include <string.h>

#define PERSIST(call) while (must_retry(call, #call))

enum {
    MOST_AXES = 8,
    MOST_ELEMENTS = 256
};

/* How tensors get to the device and back. */
enum passage {
    COPIED,
    MAPPED,
    LENT
};

union elements {
    float reals[MOST_ELEMENTS];
    int64_t integers[MOST_ELEMENTS];
};

struct player {
    clonx_device *device;
    clonx_model *model;
    clonx_session *session;
    struct results *results;
};

static void note(struct player *p, double number)
{
    if (p->results->count == MOST_NUMBERS)
        abort();
    p->results->numbers[p->results->count++] = number;
}

static void note_tensor(struct player *p, const clonx_tensor *tensor, const void *elements)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        note(p, (double)tensor->dims[axis]);
    for (size_t i = 0; tensor->dtype == CLONX_F32 && i < tensor->bytes / sizeof(float); i++)
        note(p, ((const float *)elements)[i]);
    for (size_t i = 0; tensor->dtype == CLONX_I64 && i < tensor->bytes / sizeof(int64_t); i++)
        note(p, (double)((const int64_t *)elements)[i]);
}

/* Every size that varies, and every integer, is `size`. */
static void fill(clonx_tensor *tensor, int size, int64_t *dims, union elements *elements)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        dims[axis] = tensor->dims[axis] < 0 ? size : tensor->dims[axis];
        count *= dims[axis];
    }
    for (int i = 0; i < count; i++) {
        if (tensor->dtype == CLONX_F32)
            elements->reals[i] = (float)((i * size + 1) % 7 - 3) / 4;
        else
            elements->integers[i] = size;
    }
    tensor->dims = dims;
    tensor->bytes = count * (tensor->dtype == CLONX_F32 ? sizeof(float) : sizeof(int64_t));
}

/* The caller's own calls are struck too. */
static cl_mem make_buffer(const struct player *p, union elements *elements)
{
    cl_mem buffer = NULL;
    while (!buffer) {
        cl_int status = CL_SUCCESS;
        buffer = clCreateBuffer(clonx_device_context(p->device), CL_MEM_COPY_HOST_PTR,
                                sizeof *elements, elements, &status);
        must_retry(NULL, "clCreateBuffer");
    }
    return buffer;
}

static void set_input(struct player *p, int index, int size, enum passage passage)
{
    int64_t dims[MOST_AXES];
    union elements elements = {{0}};
    clonx_tensor tensor = {.size = sizeof tensor};
    PERSIST(clonx_model_port(p->model, CLONX_INPUT, index, &tensor));
    fill(&tensor, size, dims, &elements);
    if (passage == MAPPED) {
        void *host = NULL;
        PERSIST(clonx_map_input(p->session, index, &tensor, &host));
        memcpy(host, &elements, tensor.bytes);
        return;
    }
    tensor.host = passage == COPIED ? &elements : NULL;
    tensor.mem = passage == LENT ? make_buffer(p, &elements) : NULL;
    PERSIST(clonx_set_input(p->session, index, &tensor));
    if (tensor.mem)
        clReleaseMemObject(tensor.mem);
}

static void lend_output(struct player *p, int index)
{
    cl_mem buffer = make_buffer(p, &(union elements){{0}});
    PERSIST(clonx_set_output(p->session, index, buffer));
    clReleaseMemObject(buffer);
}

static void note_output(struct player *p, int index, enum passage passage)
{
    union elements elements;
    const void *host = &elements;
    clonx_tensor tensor = {.size = sizeof tensor};
    PERSIST(clonx_output_shape(p->session, index, &tensor));
    PERSIST(passage == MAPPED ? clonx_map_output(p->session, index, &host)
                              : clonx_read_output(p->session, index, &elements, sizeof elements));
    note_tensor(p, &tensor, host);
}

static void note_and_restore_state(struct player *p, int index)
{
    union elements elements;
    clonx_tensor tensor = {.size = sizeof tensor};
    PERSIST(clonx_state_shape(p->session, index, &tensor));
    PERSIST(clonx_read_state(p->session, index, &elements, sizeof elements));
    note_tensor(p, &tensor, &elements);
    tensor.host = &elements;
    PERSIST(clonx_set_state(p->session, index, &tensor));
}

static clonx_error *enqueue_and_wait(clonx_session *session)
{
    const int64_t an_hour = INT64_C(3600000000000);
    void *done = NULL;
    clonx_error *error = clonx_enqueue(session, NULL, &done);
    if (done)
        clReleaseEvent(done);
    return error ? error : clonx_wait(session, an_hour);
}

/* A failed run may lose an input that was mapped. */
static clonx_error *set_inputs_and_run(struct player *p, int size, enum passage passage)
{
    for (int i = 0; i < clonx_model_count(p->model, CLONX_INPUT); i++)
        set_input(p, i, size, passage);
    return passage == LENT ? enqueue_and_wait(p->session) : clonx_run(p->session);
}

static void run(struct player *p, int size, enum passage passage)
{
    const int outputs = clonx_model_count(p->model, CLONX_OUTPUT);
    for (int i = 0; passage == LENT && i < outputs; i++)
        lend_output(p, i);
    PERSIST(set_inputs_and_run(p, size, passage));
    for (int i = 0; i < outputs; i++)
        note_output(p, i, passage);
    for (int i = 0; passage == MAPPED && i < clonx_model_count(p->model, CLONX_STATE); i++)
        note_and_restore_state(p, i);
}

static void create_session(struct player *p, bool brings_queue)
{
    clonx_session_options options = {
        .size = sizeof options, .flags = CLONX_PROFILE, .flush_every = 4};
    while (brings_queue && !options.queue) {
        cl_int status = CL_SUCCESS;
        options.queue =
            clCreateCommandQueue(clonx_device_context(p->device), clonx_device_id(p->device),
                                 CL_QUEUE_PROFILING_ENABLE, &status);
        must_retry(NULL, "clCreateCommandQueue");
    }
    PERSIST(clonx_session_create(p->model, &options, &p->session));
    if (options.queue)
        clReleaseCommandQueue(options.queue);
}

void play(const struct scenario *scenario, struct results *results)
{
    const clonx_model_options cached = {.size = sizeof cached, .cache_dir = scenario->cache};
    struct player p = {.results = results};
    char *json = NULL;
    results->count = 0;
    PERSIST(clonx_device_open(NULL, &p.device));
    PERSIST(clonx_model_open(p.device, scenario->bundle, &cached, &p.model));
    PERSIST(clonx_model_describe(p.model, &json));
    results->is_from_cache = strstr(json, "\"from_cache\":true") != NULL;
    clonx_free(json);
    create_session(&p, scenario->brings_queue);
    run(&p, 2, COPIED);
    run(&p, 5, MAPPED);
    run(&p, 3, LENT);
    PERSIST(clonx_session_stats(p.session, &json));
    clonx_free(json);
    clonx_session_close(p.session);
    clonx_model_close(p.model);
    clonx_device_close(p.device);
}
