/* Lists the OpenCL devices as ONNX Runtime's OrtEpDevices, and finds which one a session wants. */
#ifndef PROVIDER_LISTING_H
#define PROVIDER_LISTING_H

#include "provider/device/allocator.h"

struct listing {
    OrtEpFactory *factory;
    const struct allocators *allocators;
    const OrtHardwareDevice *const *hardware; /* what ONNX Runtime has found by itself */
    size_t hardware_count;
    OrtEpDevice **devices;
    size_t capacity;
    size_t count;
};

/* Fills `devices`, the default one first. Without any it logs why, and succeeds. */
OrtStatus *list_devices(const struct ort *ort, struct listing *listing);

/* A selector for the device to use, of those that an application gave. NULL means the default. */
const char *choose_device(const struct ort *ort, const OrtKeyValuePairs *const *metadata,
                          size_t count);

#endif
