#include "provider/support/ort.h"

#include <stdio.h>

enum {
    MESSAGE_BYTES = 4096
};

OrtStatus *ort_error(const struct ort *ort, OrtErrorCode code, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return ort->api->CreateStatus(code, message);
}

OrtStatus *ort_out_of_memory(const struct ort *ort)
{
    return ort_error(ort, ORT_FAIL, "out of memory; close other programs or use smaller sizes");
}

/* None is ORT_EP_FAIL, on which Python's sessions move to the CPU for good. */
static OrtErrorCode status_code(int64_t code)
{
    switch (code) {
    case CLONX_INVALID:
    case CLONX_SHAPE:
    case CLONX_BAD_DATA:
    case CLONX_NO_DEVICE:
        return ORT_INVALID_ARGUMENT;
    case CLONX_DAMAGED:
    case CLONX_TOO_NEW:
        return ORT_INVALID_GRAPH;
    case CLONX_NO_PLAN:
    case CLONX_REFUSED:
    case CLONX_UNSUPPORTED:
    case CLONX_NEEDS_OPTION:
        return ORT_NOT_IMPLEMENTED;
    default:
        return ORT_FAIL;
    }
}

OrtStatus *ort_runtime_error(const struct ort *ort, clonx_error *error)
{
    if (!error)
        return NULL;
    OrtStatus *status =
        ort->api->CreateStatus(status_code(clonx_error_code(error)), clonx_error_message(error));
    clonx_error_free(error);
    return status;
}

OrtStatus *ort_compiler_error(const struct ort *ort, clonx_diagnostic *diagnostic)
{
    if (!diagnostic)
        return NULL;
    OrtStatus *status = ort->api->CreateStatus(status_code(diagnostic->code), diagnostic->message);
    clonx_compiler_free(diagnostic);
    return status;
}

OrtStatus *ort_opencl_error(const struct ort *ort, int32_t status, const char *doing)
{
    return status ? ort_error(ort, ORT_FAIL, "OpenCL's error %d while %s", status, doing) : NULL;
}

void ort_log(const struct ort *ort, OrtLoggingLevel level, const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ort->api->ReleaseStatus(ort->api->Logger_LogMessage(ort->logger, level, message,
                                                        ORT_TSTR("clonx"), 0, PROVIDER_NAME));
}

struct element_codes ort_element_codes(ONNXTensorElementDataType element)
{
    /* By ONNX Runtime's number, which is ONNX's up to 23. */
    static const struct element_codes codes[] = {
        [1] = {1, CLONX_F32},      [2] = {2, CLONX_U8},           [3] = {3, CLONX_I8},
        [4] = {4, CLONX_U16},      [5] = {5, CLONX_I16},          [6] = {6, CLONX_I32},
        [7] = {7, CLONX_I64},      [9] = {9, CLONX_BOOL},         [10] = {10, CLONX_F16},
        [11] = {11, CLONX_F64},    [12] = {12, CLONX_U32},        [13] = {13, CLONX_U64},
        [16] = {16, CLONX_BF16},   [17] = {17, CLONX_F8E4M3FN},   [18] = {18, CLONX_F8E4M3FNUZ},
        [19] = {19, CLONX_F8E5M2}, [20] = {20, CLONX_F8E5M2FNUZ}, [21] = {21, CLONX_U4},
        [22] = {22, CLONX_I4},     [23] = {23, CLONX_F4E2M1},
    };
    return (size_t)element < sizeof codes / sizeof *codes ? codes[element] : codes[0];
}
