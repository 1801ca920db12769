/* A driver may list a card and then build nothing for it, as Mesa's Clover does for recent Radeons.
 * So a device keeps the others that its selector matched, and gives way to the best that works.
 * Finding that out takes a build, which is made only once a model has failed to open, or when the
 * application asks for the context before it opens one. */
#ifndef RUNTIME_DEVICE_SPARES_H
#define RUNTIME_DEVICE_SPARES_H

#include "runtime/device/ranking.h"

/* Opens the first of the ranking that gives a context. It takes descriptions out of the list. */
clonx_error *clx_open_best(struct clx_device_list *list, const struct clx_ranking *ranking,
                           clonx_device **device);
void clx_spares_free(struct clx_spares *spares);

/* The device itself, or the spare that it has given way to. */
clonx_device *clx_current_device(const clonx_device *device);
/* The same, once it is certain: the answer never changes after this. */
clonx_device *clx_settle_device(const clonx_device *device);
/* It has built something, so it never gives way. */
void clx_keep_device(const clonx_device *device);
/* Whether a model that failed so on `tried` should be opened again. If so, it frees the error. */
bool clx_gives_way(const clonx_device *device, const clonx_device *tried, clonx_error *error);

#endif
