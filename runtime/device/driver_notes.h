/* What a driver tells a context's callback, which is often all that it says of why a call failed.
 */
#ifndef RUNTIME_DEVICE_DRIVER_NOTES_H
#define RUNTIME_DEVICE_DRIVER_NOTES_H

#include "runtime/device/device.h"

/* The callback. `device_id` is its user data. */
void CL_CALLBACK clx_take_note(const char *text, const void *details, size_t bytes,
                               void *device_id);
/* Adds the device's latest note, once, to an error that came from the driver. It may be NULL. */
clonx_error *clx_add_note(const struct clx_description *about, clonx_error *error);

#endif
