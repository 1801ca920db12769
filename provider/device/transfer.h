/* Copies between the host and the devices, for ONNX Runtime and for runs. */
#ifndef PROVIDER_DEVICE_TRANSFER_H
#define PROVIDER_DEVICE_TRANSFER_H

#include "provider/device/memory.h"

/* Several copies that share one wait. Start with zeros. */
struct copies {
    struct device *pending; /* the device whose queue may still be at work */
    cl_int status;          /* of the first that failed; no later one is made */
};

/* Host memory is done with when this returns, but buffers only after copies_finish. */
void copies_add(struct copies *copies, struct place to, struct place from, size_t bytes);
OrtStatus *copies_finish(struct copies *copies, const struct ort *ort);

struct transfer {
    OrtDataTransferImpl base;
    const struct devices *devices;
    struct memory *memory;
};

struct transfer transfer_over(const struct devices *devices, struct memory *memory);

#endif
