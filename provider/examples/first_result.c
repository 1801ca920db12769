/* Runs a model through ONNX Runtime's C API on an OpenCL device, and prints its first output. The
 * model must have one float input, which is filled with ones. A size that varies is taken as 1.
 *
 *     cc first_result.c -o first_result -I ONNXRUNTIME/include -L ONNXRUNTIME/lib -lonnxruntime
 *     ./first_result /usr/local/lib/libclonx-onnxruntime.so model.onnx */
#include <onnxruntime_c_api.h>
#include <stdio.h>

static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status) {
        (void)fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

/* This is all that an application adds. */
static void prefer_opencl(OrtEnv *env, OrtSessionOptions *options, const char *library)
{
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    check(ort->RegisterExecutionProviderLibrary(env, "clonx", library));
    check(ort->GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ort->EpDevice_EpName(devices[i]), "OpenCLExecutionProvider") == 0) {
            check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL,
                                                                NULL, 0));
            return;
        }
    }
    check(ort->CreateStatus(ORT_FAIL, "there is no OpenCL device"));
}

static size_t count_elements(const OrtValue *tensor, float **elements)
{
    size_t bytes = 0;
    check(ort->GetTensorSizeInBytes(tensor, &bytes));
    check(ort->GetTensorMutableData((OrtValue *)tensor, (void **)elements));
    return bytes / sizeof(float);
}

static OrtValue *make_ones(const OrtSession *session, OrtAllocator *allocator)
{
    OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *shape = NULL;
    int64_t dims[8];
    size_t rank = 0;
    check(ort->SessionGetInputTypeInfo(session, 0, &type));
    check(ort->CastTypeInfoToTensorInfo(type, &shape));
    check(ort->GetDimensionsCount(shape, &rank));
    rank = rank < 8 ? rank : 8;
    check(ort->GetDimensions(shape, dims, rank));
    ort->ReleaseTypeInfo(type);
    for (size_t axis = 0; axis < rank; axis++)
        dims[axis] = dims[axis] < 0 ? 1 : dims[axis];

    OrtValue *tensor = NULL;
    float *elements = NULL;
    check(ort->CreateTensorAsOrtValue(allocator, dims, rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                      &tensor));
    for (size_t i = count_elements(tensor, &elements); i-- > 0;)
        elements[i] = 1;
    return tensor;
}

static void run(OrtSession *session)
{
    OrtAllocator *allocator = NULL;
    char *input_name = NULL;
    char *output_name = NULL;
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    check(ort->SessionGetInputName(session, 0, allocator, &input_name));
    check(ort->SessionGetOutputName(session, 0, allocator, &output_name));
    OrtValue *input = make_ones(session, allocator);
    OrtValue *output = NULL;
    check(ort->Run(session, NULL, (const char *[]){input_name}, (const OrtValue *[]){input}, 1,
                   (const char *[]){output_name}, 1, &output));

    float *elements = NULL;
    const size_t count = count_elements(output, &elements);
    for (size_t i = 0; i < count; i++)
        printf("%s[%zu] = %g\n", output_name, i, elements[i]);
    ort->ReleaseValue(input);
    ort->ReleaseValue(output);
    allocator->Free(allocator, input_name);
    allocator->Free(allocator, output_name);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        (void)fprintf(stderr, "usage: first_result PROVIDER.so MODEL.onnx\n");
        return 2;
    }
    OrtEnv *env = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    ort = OrtGetApiBase()->GetApi(23);
    if (!ort)
        return 1;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "first_result", &env));
    check(ort->CreateSessionOptions(&options));
    prefer_opencl(env, options, argv[1]);
    /* Fail, rather than leave any node to the CPU's provider. */
    check(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    check(ort->CreateSession(env, argv[2], options, &session));
    run(session);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
