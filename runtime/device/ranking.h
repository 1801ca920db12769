/* The devices that are installed, and which of them a selector means. */
#ifndef RUNTIME_DEVICE_RANKING_H
#define RUNTIME_DEVICE_RANKING_H

#include "runtime/device/device.h"

struct clx_device_list {
    struct clx_description items[CLX_MOST_DEVICES];
    size_t count;
    bool lacks_pocl; /* that driver is installed, but offers no device */
};

/* Positions in a list, the best device's first. */
struct clx_ranking {
    size_t items[CLX_MOST_DEVICES];
    size_t count;
};

/* Of those that match the selector. */
struct clx_ranking clx_rank_devices(const struct clx_device_list *list, const char *selector);
/* "gpu" or "cpu". */
const char *clx_device_kind(const struct clx_description *about);

#endif
