/* Fuzzes the compiler, from an ONNX file to a bundle. It may refuse a model, but not by blaming
 * itself, and the runtime must accept what it writes. */
#include "codegen/codegen.h"
#include "frontend/files/tensor.h"
#include "frontend/frontend.h"
#include "frontend/onnx.pb-c.h"
#include "passes/pipeline.h"
#include "runtime/bundle/bundle.h"
#include "tests/fuzzers/mutator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* In the working folder, where external data is looked for too. */
#define MODEL_PATH "fuzzed.onnx"

enum {
    LAST_ELEMENT_TYPE = 26,
    MOST_MENDED_ELEMENTS = 1024
};

static void mend_type(int32_t *type)
{
    if (*type < 1 || *type > LAST_ELEMENT_TYPE)
        *type = (int32_t)((uint32_t)*type % LAST_ELEMENT_TYPE) + 1;
}

/* Repeats or cuts the data to fit the shape. */
static void mend_tensor(struct arena *arena, Onnx__TensorProto *tensor)
{
    struct error err;
    enum dtype type = TYPE_F32;
    int64_t count = 0;
    mend_type(&tensor->data_type);
    if (tensor->raw_data.len == 0 || !dtype_from_onnx(tensor->data_type, &type, &err) ||
        !count_elements(tensor->dims, tensor->n_dims, &count, &err) || count > MOST_MENDED_ELEMENTS)
        return;
    const ProtobufCBinaryData old = tensor->raw_data;
    tensor->raw_data.len = (size_t)count * dtype_size(type);
    tensor->raw_data.data = arena_alloc(arena, tensor->raw_data.len);
    for (size_t i = 0; i < tensor->raw_data.len; i++)
        tensor->raw_data.data[i] = old.data[i % old.len];
}

static void mend(struct arena *arena, ProtobufCMessage *message)
{
    if (message->descriptor == &onnx__tensor_proto__descriptor)
        mend_tensor(arena, (Onnx__TensorProto *)message);
    if (message->descriptor == &onnx__type_proto__tensor__descriptor)
        mend_type(&((Onnx__TypeProto__Tensor *)message)->elem_type);
}

const struct grammar grammar = {
    &onnx__model_proto__descriptor,
    " attribute i ints f floats dim dim_value dim_param dims raw_data int64_data elem_type "
    "op_type ",
    mend,
};

struct attempt {
    struct arena arena;
    size_t choice;
    struct pieces bundle;
};

static _Noreturn void report(const char *message)
{
    (void)fprintf(stderr, "finding: %s\n", message);
    abort();
}

static void save_model(const uint8_t *data, size_t size)
{
    /* Some file systems flush a file that was truncated. */
    (void)remove(MODEL_PATH);
    FILE *file = fopen(MODEL_PATH, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        report("cannot write " MODEL_PATH);
}

/* `choice` picks one target and a precision, as all of them would take too long. */
static bool compile(struct attempt *attempt, size_t choice, struct error *err)
{
    const struct frontend_options frontend = {0};
    struct codegen_options codegen = {0};
    struct model_summary summary = {0};
    list_push(&attempt->arena, &codegen.targets, targets[choice % (size_t)target_count].name);
    struct form_list forms;
    if (!frontend_summarise(&attempt->arena, MODEL_PATH, &summary, err) ||
        !frontend_load(&attempt->arena, MODEL_PATH, &frontend, &forms, NULL, err))
        return false;
    for (int i = 0; i < forms.count; i++) {
        struct graph *g = forms.items[i].graph;
        if (!g)
            continue;
        g->precision = choice / (size_t)target_count % 2 ? PRECISION_FP16 : PRECISION_FP32;
        if (!run_pipeline(g, NULL, err))
            return false;
    }
    return codegen_write_bundle(&forms, &codegen, &attempt->bundle, err);
}

static void check_bundle(struct attempt *attempt)
{
    struct clx_bundle bundle;
    const struct bytes bytes = pieces_join(&attempt->arena, attempt->bundle);
    clonx_error *error = clx_bundle_read(bytes.data, bytes.size, 0, &bundle);
    if (error)
        report(clonx_error_message(error));
    clx_bundle_close(&bundle);
}

static void compile_and_check(void *context)
{
    struct attempt *attempt = context;
    struct error err = {0};
    if (compile(attempt, attempt->choice, &err))
        check_bundle(attempt);
    else if (!err.message[0] || strstr(err.message, "; please report it"))
        report(err.message);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct heap heap = {0};
    struct attempt attempt = {.arena.heap = &heap, .choice = size};
    save_model(data, size);
    heap_run(&heap, compile_and_check, &attempt);
    return 0;
}
