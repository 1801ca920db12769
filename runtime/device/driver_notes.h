/* Keeps the messages ("notes") that a driver passes to a context's error callback. They are often
 * its only explanation of why a call failed. */
#ifndef RUNTIME_DEVICE_DRIVER_NOTES_H
#define RUNTIME_DEVICE_DRIVER_NOTES_H

#include "runtime/device/device.h"

/* The callback. `device_id` is its user data. */
void CL_CALLBACK clx_take_note(const char *text, const void *details, size_t bytes,
                               void *device_id);
/* Appends the device's latest note to an error that came from the driver, and forgets the note.
 * `error` may be NULL. */
clonx_error *clx_add_note(const struct clx_description *about, clonx_error *error);

#endif
