#include "runtime/device/lent.h"

#include "runtime/device/loader.h"

#include <inttypes.h>

/* Of OpenCL's widest vector. Kernels load aligned vectors, and some drivers take any address. */
enum {
    ALIGNMENT = 128
};

struct facts {
    cl_mem_object_type type;
    cl_context context;
    cl_mem_flags flags;
    cl_mem parent;
    size_t bytes;
    size_t offset;
    void *host; /* of the whole buffer */
    cl_int failure;
};

/* What a driver does not know stays zero. */
static void ask(struct facts *f, cl_mem handle, cl_mem_info what, void *value, size_t bytes)
{
    const cl_int status = clGetMemObjectInfo(handle, what, bytes, value, NULL);
    if (status != CL_SUCCESS && status != CL_INVALID_VALUE && status != CL_INVALID_MEM_OBJECT)
        f->failure = status;
}

static struct facts ask_driver(cl_mem handle)
{
    struct facts f = {0};
    ask(&f, handle, CL_MEM_TYPE, &f.type, sizeof f.type);
    ask(&f, handle, CL_MEM_CONTEXT, &f.context, sizeof(cl_context));
    ask(&f, handle, CL_MEM_FLAGS, &f.flags, sizeof f.flags);
    ask(&f, handle, CL_MEM_SIZE, &f.bytes, sizeof f.bytes);
    ask(&f, handle, CL_MEM_OFFSET, &f.offset, sizeof f.offset);
    ask(&f, handle, CL_MEM_ASSOCIATED_MEMOBJECT, &f.parent, sizeof(cl_mem));
    cl_mem whole = f.parent ? f.parent : handle;
    cl_mem_flags flags = 0;
    ask(&f, whole, CL_MEM_FLAGS, &flags, sizeof flags);
    if (flags & CL_MEM_USE_HOST_PTR)
        ask(&f, whole, CL_MEM_HOST_PTR, &f.host, sizeof f.host);
    return f;
}

static const char *obstacle(const struct facts *f, const clonx_device *device, bool is_written)
{
    if (f->type != CL_MEM_OBJECT_BUFFER)
        return "its cl_mem is no buffer; copy an image to one with clEnqueueCopyImageToBuffer";
    if (f->context != device->context)
        return "its buffer is of another context than the model; make it in clonx_device_context, "
               "or open the model on a clonx_device_wrap of the buffer's";
    if (is_written && (f->flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)))
        return "kernels both write and read its buffer; make it with CL_MEM_READ_WRITE";
    if (f->flags & CL_MEM_WRITE_ONLY)
        return "kernels may not read its buffer; make it without CL_MEM_WRITE_ONLY";
    return NULL;
}

clonx_error *clx_lent_take(struct clx_lent *lent, const clonx_device *device, cl_mem handle,
                           bool is_written)
{
    const struct facts f = ask_driver(handle);
    if (f.failure != CL_SUCCESS)
        return clx_driver_error(f.failure, "clGetMemObjectInfo");
    const char *reason = obstacle(&f, device, is_written);
    if (reason)
        return clx_error(CLONX_INVALID, "%s", reason);
    const uint64_t start = (uintptr_t)f.host + f.offset;
    if (start % ALIGNMENT != 0)
        return clx_error(CLONX_INVALID,
                         "its buffer starts %" PRIu64 " bytes past a multiple of %d, and kernels "
                         "load aligned vectors; align its host pointer or origin",
                         start % ALIGNMENT, ALIGNMENT);
    (void)clRetainMemObject(handle);
    *lent = (struct clx_lent){.handle = handle, .bytes = f.bytes, .start = start};
    if (!f.host)
        lent->whole = f.parent ? f.parent : handle;
    return NULL;
}

bool clx_lent_overlap(const struct clx_lent *a, const struct clx_lent *b)
{
    return a->handle && b->handle && a->whole == b->whole && a->start < b->start + b->bytes &&
           b->start < a->start + a->bytes;
}

void clx_lent_release(struct clx_lent *lent)
{
    if (lent->handle)
        (void)clReleaseMemObject(lent->handle);
    *lent = (struct clx_lent){0};
}
