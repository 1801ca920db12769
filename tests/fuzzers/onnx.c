/* Fuzzes the compiler, from an ONNX file to a bundle. It may refuse a model, but not by blaming
 * itself, and the runtime must accept what it writes. */
#include "codegen/target/target.h"
#include "compiler/include/clonx_compiler.h"
#include "frontend/files/tensor.h"
#include "frontend/onnx.pb-c.h"
#include "runtime/bundle/bundle.h"
#include "tests/fuzzers/mutator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* So that external data is looked for in the working folder. */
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

static _Noreturn void report(const char *message)
{
    (void)fprintf(stderr, "finding: %s\n", message);
    abort();
}

static void check_failure(clonx_diagnostic *failure)
{
    if (failure && (!*failure->message || strstr(failure->message, "; please report it")))
        report(failure->message);
    clonx_compiler_free(failure);
}

static void check_bundle(const void *bytes, uint64_t size)
{
    struct clx_bundle bundle;
    clonx_error *error = clx_bundle_read(bytes, size, 0, &bundle);
    if (error)
        report(clonx_error_message(error));
    clx_bundle_close(&bundle);
}

/* The size picks one target and a precision, as all of them would take too long. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const clonx_source model = {sizeof model, MODEL_PATH, .data = data, .bytes = size};
    const clonx_compile_options options = {
        .size = sizeof options,
        .precision = size / (size_t)target_count % 2 ? "fp16" : "fp32",
        .target = &targets[size % (size_t)target_count].name,
        .target_count = 1,
    };
    char *json = NULL;
    void *bundle = NULL;
    uint64_t bytes = 0;
    check_failure(clonx_source_describe(&model, &json));
    check_failure(clonx_compile(&model, &options, &bundle, &bytes));
    if (bundle)
        check_bundle(bundle, bytes);
    clonx_compiler_free(json);
    clonx_compiler_free(bundle);
    return 0;
}
