#include "provider/device/allocator.h"

struct allocator {
    OrtAllocator base;
    const struct allocators *all;
    struct device *device;
    bool is_pinned;
};

static void *allocate(OrtAllocator *base, size_t bytes)
{
    const struct allocator *self = (struct allocator *)base;
    const struct ort *ort = self->all->memory->ort;
    struct device *device = self->device;
    OrtStatus *status = device ? NULL : devices_get(self->all->devices, NULL, &device);
    if (!status)
        return memory_allocate(self->all->memory, device, bytes, self->is_pinned);
    ort_log(ort, ORT_LOGGING_LEVEL_ERROR, "%s", ort->api->GetErrorMessage(status));
    ort->api->ReleaseStatus(status);
    return NULL;
}

static void release(OrtAllocator *base, void *address)
{
    memory_free(((struct allocator *)base)->all->memory, address);
}

static const OrtMemoryInfo *describe(const OrtAllocator *base)
{
    const struct allocator *self = (const struct allocator *)base;
    return self->is_pinned ? self->all->pinned : self->all->on_device;
}

OrtStatus *allocator_create(const struct allocators *all, const OrtMemoryInfo *info,
                            struct device *device, OrtAllocator **allocator)
{
    const struct ort *ort = all->memory->ort;
    struct allocator *self = malloc(sizeof *self);
    if (!self)
        return ort_out_of_memory(ort);
    *self = (struct allocator){
        .base = {OLDEST_RELEASE, allocate, release, describe, .Reserve = allocate},
        .all = all,
        .device = device,
        .is_pinned = !info || !is_device_memory(ort, ort->ep->MemoryInfo_GetMemoryDevice(info)),
    };
    *allocator = &self->base;
    return NULL;
}

static OrtStatus *create_info(const struct allocators *all, const char *name,
                              OrtDeviceMemoryType type, OrtMemoryInfo **info)
{
    return all->memory->ort->api->CreateMemoryInfo_V2(
        name, OrtMemoryInfoDeviceType_GPU, MEMORY_VENDOR_ID, 0, type, 0, OrtDeviceAllocator, info);
}

OrtStatus *allocators_open(struct allocators *all)
{
    TRY(create_info(all, "OpenCL", OrtDeviceMemoryType_DEFAULT, &all->on_device));
    return create_info(all, "OpenCLPinned", OrtDeviceMemoryType_HOST_ACCESSIBLE, &all->pinned);
}

void allocators_close(struct allocators *all)
{
    all->memory->ort->api->ReleaseMemoryInfo(all->on_device);
    all->memory->ort->api->ReleaseMemoryInfo(all->pinned);
}
