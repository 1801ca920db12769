#include "runtime/lent.h"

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
};

/* What a driver does not answer stays zero. */
static struct facts ask_driver(cl_mem handle)
{
    struct facts f = {0};
    (void)clGetMemObjectInfo(handle, CL_MEM_TYPE, sizeof f.type, &f.type, NULL);
    (void)clGetMemObjectInfo(handle, CL_MEM_CONTEXT, sizeof(cl_context), &f.context, NULL);
    (void)clGetMemObjectInfo(handle, CL_MEM_FLAGS, sizeof f.flags, &f.flags, NULL);
    (void)clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof f.bytes, &f.bytes, NULL);
    (void)clGetMemObjectInfo(handle, CL_MEM_OFFSET, sizeof f.offset, &f.offset, NULL);
    (void)clGetMemObjectInfo(handle, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem), &f.parent, NULL);
    cl_mem whole = f.parent ? f.parent : handle;
    cl_mem_flags flags = 0;
    (void)clGetMemObjectInfo(whole, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (flags & CL_MEM_USE_HOST_PTR)
        (void)clGetMemObjectInfo(whole, CL_MEM_HOST_PTR, sizeof f.host, &f.host, NULL);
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
