/* ONNX Runtime's interface to the provider's memory.
 *
 * All devices share two OrtMemoryInfos, one for device memory and one for pinned host memory. ONNX
 * Runtime refuses a list of devices whose memory differs, and applications commonly pass every
 * device that a provider lists. Each allocation knows its own device. */
#ifndef PROVIDER_DEVICE_ALLOCATOR_H
#define PROVIDER_DEVICE_ALLOCATOR_H

#include "provider/device/memory.h"

struct allocators {
    struct devices *devices;
    struct memory *memory;
    OrtMemoryInfo *on_device;
    OrtMemoryInfo *pinned;
};

/* Makes the two OrtMemoryInfos. Close it even if that fails. */
OrtStatus *allocators_open(struct allocators *all);
void allocators_close(struct allocators *all);

/* With no device, it allocates on the default one. Release it with free(). */
OrtStatus *allocator_create(const struct allocators *all, const OrtMemoryInfo *info,
                            struct device *device, OrtAllocator **allocator);

#endif
