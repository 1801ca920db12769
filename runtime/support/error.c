#include "runtime/support/error.h"

#include "runtime/support/opencl.h"

#include <stdlib.h>
#include <string.h>

struct clonx_error {
    int32_t code;
    char *message;
    char *option;
};

/* Static, as there may be no memory left to report it with. */
static const clonx_error out_of_memory = {
    CLONX_NO_MEMORY, "out of host memory; close other programs or models", NULL};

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
    *error = (clonx_error){code, message->data, NULL};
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

/* Takes over both texts. */
static clonx_error *error_with_option(int32_t code, struct clx_text *message, char *option)
{
    clonx_error *error = clx_error_from_text(code, message);
    if (error == &out_of_memory)
        free(option);
    else
        error->option = option;
    return error;
}

/* The name as messages give every option of the compiler, and the value as a shell takes it. */
static void print_option(struct clx_text *text, const char *option)
{
    const size_t name_length = strcspn(option, "=");
    clx_print(text, "`");
    for (size_t i = 0; i < name_length; i++)
        clx_print(text, "%c", option[i] == '-' ? '_' : option[i]);
    clx_print(text, "` '");
    for (const char *c = option + name_length + (option[name_length] != 0); *c; c++) {
        if (*c == '\'')
            clx_print(text, "'\\''");
        else
            clx_print(text, "%c", *c);
    }
    clx_print(text, "'");
}

clonx_error *clx_recompile_error(const char *option, const char *format, ...)
{
    struct clx_text message = {0};
    va_list args;
    va_start(args, format);
    clx_vprint(&message, format, args);
    va_end(args);
    clx_print(&message, "; compile the model again, adding ");
    print_option(&message, option);
    struct clx_text copy = {0};
    clx_print(&copy, "%s", option);
    message.failed |= copy.failed;
    return error_with_option(CLONX_RECOMPILE, &message, copy.data);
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
    char *option = cause->option;
    if (option)
        cause->option = NULL;
    clonx_error_free(cause);
    return error_with_option(code, &message, option);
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

const char *clonx_error_option(const clonx_error *error)
{
    return error ? error->option : NULL;
}

void clonx_error_free(clonx_error *error)
{
    if (!error || error == &out_of_memory)
        return;
    free(error->message);
    free(error->option);
    free(error);
}
