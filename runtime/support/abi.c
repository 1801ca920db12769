#include "runtime/support/abi.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Anything larger is an uninitialised field, not a later version. */
enum {
    LARGEST_STRUCT = 1024
};

static clonx_error *check_size(uint64_t size)
{
    if (size >= sizeof size && size <= LARGEST_STRUCT && size % sizeof(void *) == 0)
        return NULL;
    return clx_error(
        CLONX_INVALID,
        "a struct's `size` is %" PRIu64 "; zero the struct and set `size` to its sizeof", size);
}

clonx_error *clx_import_struct(void *ours, size_t bytes, const void *theirs)
{
    memset(ours, 0, bytes);
    if (!theirs)
        return NULL;
    const uint64_t size = *(const uint64_t *)theirs;
    clonx_error *error = check_size(size);
    if (error)
        return error;
    for (size_t i = bytes; i < size; i++)
        if (((const uint8_t *)theirs)[i] != 0)
            return clx_error(CLONX_TOO_NEW, "a struct sets a field that this libclonx does not "
                                            "know; leave it zero, or upgrade libclonx");
    memcpy(ours, theirs, size < bytes ? (size_t)size : bytes);
    return NULL;
}

clonx_error *clx_export_struct(void *theirs, const void *ours, size_t bytes)
{
    const uint64_t size = *(const uint64_t *)theirs;
    clonx_error *error = check_size(size);
    if (error)
        return error;
    memset(theirs, 0, (size_t)size);
    memcpy(theirs, ours, size < bytes ? (size_t)size : bytes);
    *(uint64_t *)theirs = size;
    return NULL;
}

clonx_error *clx_check_flags(uint64_t flags, uint64_t known)
{
    if ((flags & ~known) == 0)
        return NULL;
    return clx_error(CLONX_TOO_NEW,
                     "this libclonx does not know the flags 0x%" PRIx64
                     "; leave them out, or upgrade libclonx",
                     flags & ~known);
}

clonx_error *clx_export_json(struct clx_text *text, char **json)
{
    if (text->failed) {
        free(text->data);
        return clx_out_of_memory();
    }
    *json = text->data;
    return NULL;
}

int32_t clonx_version(void)
{
    return CLONX_VERSION;
}

void clonx_free(void *json)
{
    free(json);
}
