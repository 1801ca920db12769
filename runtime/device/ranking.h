/* Ranks the installed devices, and finds those that a selector such as "gpu" or "radeon"
 * matches. */
#ifndef RUNTIME_DEVICE_RANKING_H
#define RUNTIME_DEVICE_RANKING_H

#include "runtime/device/device.h"

struct clx_device_list {
    struct clx_description items[CLX_MOST_DEVICES];
    size_t count;
    bool lacks_pocl; /* PoCL is installed, but offers no device */
};

/* Positions in a list, the best device's first. */
struct clx_ranking {
    size_t items[CLX_MOST_DEVICES];
    size_t count;
};

/* Ranks only the devices that match the selector. */
struct clx_ranking clx_rank_devices(const struct clx_device_list *list, const char *selector);
/* "gpu" or "cpu". */
const char *clx_device_kind(const struct clx_description *about);

#endif
