/* The ONNX Runtime that loaded the provider: its functions, its statuses and its log. One process
 * may hold several copies of ONNX Runtime, so this is passed around rather than kept in a global.
 */
#ifndef PROVIDER_SUPPORT_ORT_H
#define PROVIDER_SUPPORT_ORT_H

#include "base/os/printf.h"

#include <clonx_compiler.h>
#include <onnxruntime_c_api.h>
#include <stdarg.h>
#include <stdbool.h>

#define PROVIDER_NAME "OpenCLExecutionProvider"

/* Releases of ONNX Runtime, by the N of 1.N, which is also the version of their API. */
enum {
    OLDEST_RELEASE = 23,
    /* Before this, a tensor of unknown rank cannot be told from a scalar. */
    RELEASE_THAT_TELLS_RANKS = 24,
    /* Before this, the pieces of two graphs get the same names, and the session fails. */
    RELEASE_THAT_FUSES_SUBGRAPHS = 25,
    /* Before this, a fused node is not given the values that only its subgraphs use. */
    RELEASE_THAT_FUSES_CAPTURES = 27
};

struct ort {
    const OrtApi *api;
    const OrtEpApi *ep;
    const OrtLogger *logger;
    int release;
};

/* Returns from the calling function if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        OrtStatus *failure = (call);                                                               \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

PRINTF_LIKE(3, 4)
OrtStatus *ort_error(const struct ort *ort, OrtErrorCode code, const char *format, ...);
OrtStatus *ort_out_of_memory(const struct ort *ort);
/* These free what they are given. They return NULL for NULL, or for CL_SUCCESS. */
OrtStatus *ort_runtime_error(const struct ort *ort, clonx_error *error);
OrtStatus *ort_compiler_error(const struct ort *ort, clonx_diagnostic *diagnostic);
OrtStatus *ort_opencl_error(const struct ort *ort, int32_t status, const char *doing);

PRINTF_LIKE(3, 4)
void ort_log(const struct ort *ort, OrtLoggingLevel level, const char *format, ...);

/* The codes that ONNX's files and libclonx have for one of ONNX Runtime's element types. Both are 0
 * if no kernel can hold the type. */
struct element_codes {
    int32_t onnx;
    int32_t clonx;
};
struct element_codes ort_element_codes(ONNXTensorElementDataType element);

#endif
