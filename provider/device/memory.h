/* The memory behind OrtValues. ONNX Runtime takes device memory for an address, and adds offsets to
 * it. So each OpenCL buffer gets a range of addresses that nothing can read, and a table leads from
 * an address back to the buffer. Pinned host memory is a buffer that stays mapped.
 *
 * Freed buffers are kept for reuse, as ONNX Runtime allocates its tensors anew for every run. */
#ifndef PROVIDER_DEVICE_MEMORY_H
#define PROVIDER_DEVICE_MEMORY_H

#include "provider/device/devices.h"

/* What ONNX Runtime knows this memory by. It is no PCI vendor's number, but "CL" in ASCII. */
enum {
    MEMORY_VENDOR_ID = 0x434c
};

struct memory {
    const struct ort *ort;
    pthread_mutex_t mutex;
    struct block *blocks; /* sorted by address */
    size_t count;
    size_t capacity;
    size_t used_bytes;
    size_t most_used_bytes;
    size_t idle_bytes;
    uint64_t clock; /* counts the frees */
};

/* Where a tensor's elements start: in a buffer of `device`, or at `host` if that is NULL. */
struct place {
    struct device *device;
    cl_mem buffer;
    size_t offset;
    char *host;
};

/* NULL if there is no room. */
void *memory_allocate(struct memory *memory, struct device *device, size_t bytes, bool is_pinned);
void memory_free(struct memory *memory, void *address);
/* Gives the buffers that are kept for reuse back to the driver. */
void memory_drop_idle(struct memory *memory);
void memory_close(struct memory *memory);

/* False unless all the bytes lie in one allocation on a device. */
bool memory_find(struct memory *memory, const void *address, size_t bytes, struct place *place);
/* Finds a tensor's elements, wherever they are. An empty tensor counts as being on the host. */
OrtStatus *memory_locate(struct memory *memory, const OrtValue *tensor, struct place *place,
                         size_t *bytes);
bool is_device_memory(const struct ort *ort, const OrtMemoryDevice *kind);

#endif
