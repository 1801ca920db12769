#include "provider/piece/run.h"

#include "provider/device/transfer.h"
#include "provider/piece/stand_in.h"
#include "provider/support/progress.h"

struct run {
    struct piece *piece;
    const struct settings *settings;
    OrtKernelContext *context;
    clonx_tensor *inputs;
    struct shape *shapes; /* of the inputs */
    cl_mem *in_place;     /* for each output, ONNX Runtime's buffer if kernels write to that */
    struct runner *runner;
    struct copies copies;
};

/* Device memory that lasts for the run. */
struct staging {
    struct memory *memory;
    void *address;
};

/* Kernels take a buffer of their own device, from its start. */
static bool is_usable(const struct run *run, const struct place *place)
{
    return place->device == run->settings->device && place->offset == 0;
}

static void free_staging(const OrtApi *api, void *resource)
{
    (void)api;
    const struct staging *staging = resource;
    memory_free(staging->memory, staging->address);
}

static struct place stage(const struct scope *s, struct run *run, struct place from, size_t bytes)
{
    const struct settings *settings = run->settings;
    struct staging *staging = NEW(s, struct staging, 1);
    struct place place;
    *staging = (struct staging){settings->memory,
                                memory_allocate(settings->memory, settings->device, bytes, false)};
    scope_defer(s, free_staging, staging);
    if (!memory_find(settings->memory, staging->address, bytes, &place))
        scope_fail(s, ort_out_of_memory(s->ort));
    copies_add(&run->copies, place, from, bytes);
    return place;
}

static void read_input(const struct scope *s, struct run *run, size_t i)
{
    const OrtValue *value = NULL;
    ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    struct place place;
    size_t bytes = 0;
    must(s, s->api->KernelContext_GetInput(run->context, run->piece->input_slots[i], &value));
    run->shapes[i] = read_tensor_shape(s, value, &element);
    must(s, memory_locate(run->settings->memory, value, &place, &bytes));
    if (place.device && !is_usable(run, &place))
        place = stage(s, run, place, bytes);
    run->inputs[i] = (clonx_tensor){.size = sizeof(clonx_tensor),
                                    .dtype = ort_element_codes(element).clonx,
                                    .rank = run->shapes[i].rank,
                                    .dims = run->shapes[i].dims,
                                    .bytes = bytes,
                                    .host = place.host,
                                    .mem = place.buffer};
}

/* Has ONNX Runtime allocate an output, unless the application has bound one. */
static struct place place_output(const struct scope *s, const struct run *run, size_t i,
                                 const clonx_tensor *shape)
{
    OrtValue *value = NULL;
    struct place place;
    size_t bytes = 0;
    must(s, s->api->KernelContext_GetOutput(run->context, run->piece->output_slots[i], shape->dims,
                                            (size_t)shape->rank, &value));
    must(s, memory_locate(run->settings->memory, value, &place, &bytes));
    if (bytes != shape->bytes)
        scope_fail(s,
                   ort_error(s->ort, ORT_INVALID_GRAPH,
                             "output '%s' has another type than the model declares", shape->name));
    return place;
}

static struct place find_output(const struct scope *s, const struct run *run, size_t i,
                                size_t *bytes)
{
    clonx_tensor shape = {.size = sizeof shape};
    must(s,
         ort_runtime_error(s->ort, clonx_output_shape(run->runner->session, (int32_t)i, &shape)));
    *bytes = shape.bytes;
    return place_output(s, run, i, &shape);
}

/* An application may bind one buffer to an input and an output, as for a KV cache. */
static bool is_shared(const struct run *run, cl_mem buffer, size_t earlier_outputs)
{
    for (size_t i = 0; i < run->piece->input_count; i++)
        if (run->inputs[i].mem == buffer)
            return true;
    for (size_t i = 0; i < earlier_outputs; i++)
        if (run->in_place[i] == buffer)
            return true;
    return false;
}

static clonx_error *bind_outputs(const struct scope *s, struct run *run)
{
    int32_t are_known = 0;
    clonx_error *error = clonx_predict_shapes(run->runner->session, &are_known);
    for (size_t i = 0; !error && i < run->piece->output_count; i++) {
        size_t bytes = 0;
        const struct place place = are_known ? find_output(s, run, i, &bytes) : (struct place){0};
        run->in_place[i] =
            is_usable(run, &place) && !is_shared(run, place.buffer, i) ? place.buffer : NULL;
        error = clonx_set_output(run->runner->session, (int32_t)i, run->in_place[i]);
    }
    return error;
}

static clonx_error *attempt(const struct scope *s, struct run *run)
{
    clonx_session *session = run->runner->session;
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < run->piece->input_count; i++)
        error = clonx_set_input(session, (int32_t)i, &run->inputs[i]);
    if (!error)
        error = bind_outputs(s, run);
    if (error)
        return error;
    /* Kernels are built as runs need them, so mostly in the first. */
    struct progress *progress = run->runner->has_run ? NULL : progress_begin("the first run");
    run->runner->has_run = true;
    error = watcher_run(run->settings->watcher, session);
    progress_end(progress);
    return error;
}

static void deliver_output(const struct scope *s, struct run *run, size_t i)
{
    size_t bytes = 0;
    void *buffer = NULL;
    const struct place place = find_output(s, run, i, &bytes);
    must(s,
         ort_runtime_error(s->ort, clonx_output_buffer(run->runner->session, (int32_t)i, &buffer)));
    copies_add(&run->copies, place, (struct place){run->settings->device, .buffer = buffer}, bytes);
}

static void run_on_cpu(const struct scope *s, struct run *run)
{
    const struct piece *piece = run->piece;
    for (clonx_tensor *input = run->inputs; input != run->inputs + piece->input_count; input++) {
        if (!input->mem)
            continue;
        input->host = NEW(s, char, input->bytes);
        copies_add(&run->copies, (struct place){.host = (char *)input->host},
                   (struct place){run->settings->device, .buffer = input->mem}, input->bytes);
    }
    must(s, copies_finish(&run->copies, s->ort));
    OrtValue **outputs = stand_in_run(s, piece->stand_in, &piece->source, run->inputs);
    for (size_t i = 0; i < piece->output_count; i++) {
        ONNXTensorElementDataType element = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
        const struct shape shape = read_tensor_shape(s, outputs[i], &element);
        struct place from;
        size_t bytes = 0;
        must(s, memory_locate(run->settings->memory, outputs[i], &from, &bytes));
        const clonx_tensor output = {.rank = shape.rank,
                                     .dims = shape.dims,
                                     .bytes = bytes,
                                     .name = piece->source.outputs[i].name};
        copies_add(&run->copies, place_output(s, run, i, &output), from, bytes);
    }
}

static void give_back(struct run *run)
{
    if (run->runner)
        piece_take_back(run->piece, run->runner);
    run->runner = NULL;
}

static void run_piece(const struct scope *s, void *context)
{
    struct run *run = context;
    struct piece *piece = run->piece;
    run->inputs = NEW(s, clonx_tensor, piece->input_count);
    run->shapes = NEW(s, struct shape, piece->input_count);
    run->in_place = NEW(s, cl_mem, piece->output_count);
    for (size_t i = 0; i < piece->input_count; i++)
        read_input(s, run, i);
    must(s, copies_finish(&run->copies, s->ort));
    for (;; give_back(run)) {
        must(s, piece_lend(piece, run->shapes, &run->runner));
        clonx_error *error = run->runner ? attempt(s, run) : NULL;
        if (!error)
            break;
        must(s, piece_cure(piece, run->runner, error));
    }
    if (!run->runner)
        run_on_cpu(s, run);
    for (size_t i = 0; run->runner && i < piece->output_count; i++)
        if (!run->in_place[i])
            deliver_output(s, run, i);
    must(s, copies_finish(&run->copies, s->ort));
}

static OrtStatus *compute(OrtNodeComputeInfo *base, void *state, OrtKernelContext *context)
{
    (void)state;
    struct piece *piece = (struct piece *)base;
    const struct ort *ort = piece->settings->ort;
    struct run run = {piece, piece->settings, .context = context};
    OrtStatus *status = scope_run(ort, run_piece, &run);
    /* A failure may have left copies under way. */
    if (status)
        ort->api->ReleaseStatus(copies_finish(&run.copies, ort));
    give_back(&run);
    return status;
}

static OrtStatus *create_no_state(OrtNodeComputeInfo *base, OrtNodeComputeContext *context,
                                  void **state)
{
    (void)base;
    (void)context;
    *state = NULL;
    return NULL;
}

static void release_no_state(OrtNodeComputeInfo *base, void *state)
{
    (void)base;
    (void)state;
}

OrtNodeComputeInfo *as_compute_info(struct piece *piece)
{
    piece->base = (OrtNodeComputeInfo){OLDEST_RELEASE, create_no_state, compute, release_no_state};
    return &piece->base;
}
