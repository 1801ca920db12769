#include "runtime/error.h"

#include "runtime/opencl.h"

#include <stdlib.h>

struct clonx_error {
    int32_t code;
    char *message;
};

/* Static, as there may be no memory left to report it with. */
static const clonx_error out_of_memory = {CLONX_NO_MEMORY,
                                          "out of host memory; close other programs or models"};

clonx_error *clx_out_of_memory(void)
{
    return (clonx_error *)&out_of_memory;
}

clonx_error *clx_error_from_text(int32_t code, struct clx_text *message)
{
    clonx_error *error = message->failed ? NULL : malloc(sizeof *error);
    if (!error) {
        free(message->data);
        return clx_out_of_memory();
    }
    *error = (clonx_error){code, message->data};
    return error;
}

clonx_error *clx_error(int32_t code, const char *format, ...)
{
    struct clx_text message = {0};
    va_list args;
    va_start(args, format);
    clx_vprint(&message, format, args);
    va_end(args);
    return clx_error_from_text(code, &message);
}

clonx_error *clx_error_wrap(clonx_error *cause, const char *format, ...)
{
    struct clx_text message = {0};
    va_list args;
    va_start(args, format);
    clx_vprint(&message, format, args);
    va_end(args);
    clx_print(&message, ": %s", cause->message);
    const int32_t code = cause->code;
    clonx_error_free(cause);
    return clx_error_from_text(code, &message);
}

clonx_error *clx_null_argument(const char *function)
{
    return clx_error(CLONX_INVALID, "%s was given NULL for an argument that it needs", function);
}

clonx_error *clx_driver_error(int32_t status, const char *call)
{
    switch (status) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
        return clx_error(CLONX_NO_MEMORY,
                         "%s ran out of memory (OpenCL error %d); use smaller inputs, or close "
                         "other programs that use the device",
                         call, status);
    case CL_OUT_OF_RESOURCES:
        return clx_error(CLONX_DRIVER,
                         "%s failed (OpenCL error %d): the device ran out of resources or was "
                         "reset; try smaller inputs or the portable plan",
                         call, status);
    default:
        return clx_error(CLONX_DRIVER,
                         "%s failed (OpenCL error %d); try the portable plan, another device or a "
                         "newer driver",
                         call, status);
    }
}

int32_t clonx_error_code(const clonx_error *error)
{
    return error ? error->code : 0;
}

const char *clonx_error_message(const clonx_error *error)
{
    return error ? error->message : "no error";
}

void clonx_error_free(clonx_error *error)
{
    if (!error || error == &out_of_memory)
        return;
    free(error->message);
    free(error);
}
