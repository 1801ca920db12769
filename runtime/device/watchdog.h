/* A GPU that may drive a display is reset if one submission keeps it busy for too long: after two
 * seconds on Windows, and half a second under Linux's drivers for Mali and Adreno. So there, a long
 * launch is cut into pieces by global offsets, and the queue is flushed between long stretches. */
#ifndef RUNTIME_DEVICE_WATCHDOG_H
#define RUNTIME_DEVICE_WATCHDOG_H

#include "runtime/device/device.h"

/* Call this once the rest of the description is known. */
bool clx_has_watchdog(const struct clx_description *about);
/* The share of one submission that a launch is expected to fill, which may be more than 1. It
 * overestimates on purpose. `is_tiled` says that the work-items of a group share their loads. */
double clx_submission_share(const struct clx_description *about, double flops, double bytes,
                            bool is_tiled);

#endif
