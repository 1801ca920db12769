/* Falls back to another device. A driver may list a card and then build nothing for it, as Mesa's
 * Clover does for recent Radeons. So a clonx_device keeps the other devices that its selector
 * matched as spares, and gives way to the best one that works.
 *
 * Finding out whether a device works takes a test build. That is made only after a model has failed
 * to open, or when the application asks for the context before it opens one. */
#ifndef RUNTIME_DEVICE_SPARES_H
#define RUNTIME_DEVICE_SPARES_H

#include "runtime/device/ranking.h"

/* Opens the first device of the ranking that can create a context. It takes ownership of the
 * descriptions that it needs from the list. */
clonx_error *clx_open_best(struct clx_device_list *list, const struct clx_ranking *ranking,
                           clonx_device **device);
void clx_spares_free(struct clx_spares *spares);

/* The device itself, or the spare that it has given way to. */
clonx_device *clx_current_device(const clonx_device *device);
/* The same, but it makes the test build if need be, so that the answer never changes afterwards. */
clonx_device *clx_settle_device(const clonx_device *device);
/* Records that the device has built a program, so that it never gives way. */
void clx_keep_device(const clonx_device *device);
/* A model has failed to open on `tried`, with `error`. Returns whether to try again on a spare, and
 * if so frees the error. */
bool clx_gives_way(const clonx_device *device, const clonx_device *tried, clonx_error *error);

#endif
