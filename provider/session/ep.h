/* The provider of one session: ONNX Runtime's OrtEp. */
#ifndef PROVIDER_SESSION_EP_H
#define PROVIDER_SESSION_EP_H

#include "provider/device/allocator.h"

/* `selector` is the device to use if the options name none; NULL means the default one. */
OrtStatus *ep_create(const struct allocators *allocators, const OrtSessionOptions *options,
                     const OrtLogger *logger, const char *selector, OrtEp **result);
void ep_destroy(OrtEp *base);

#endif
