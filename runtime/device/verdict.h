/* The verdict of a matrix unit's trial on a device (runtime/model/trial.c), as the cache keeps it.
 * An entry's name is the key of the device and its driver, and then a checksum of the trial. */
#ifndef RUNTIME_DEVICE_VERDICT_H
#define RUNTIME_DEVICE_VERDICT_H

#include "runtime/device/device.h"

enum clx_outcome {
    CLX_UNTRIED,
    CLX_UNFINISHED, /* stored before the unit's kernels are built, in case that ends the process */
    CLX_FAILED,     /* they did not build or run */
    CLX_WRONG,
    CLX_RIGHT, /* but not timed */
    CLX_SLOWER,
    CLX_FASTER
};

struct clx_verdict {
    uint64_t checksum;  /* of the rest */
    int64_t time;       /* in seconds since 1970 */
    int64_t gigaops[2]; /* of the unit, and of the plain plan */
    uint32_t outcome;
    uint32_t setbacks; /* how often it has been failed or slower */
    char plans[2][32];
    char operands[16];
    char reason[512];
};

/* Appends the path of a trial's entry in the cache's folder. */
void clx_print_verdict_path(struct clx_text *path, const char *folder,
                            const struct clx_description *about, uint64_t trial);
/* Gives zeros if there is no sound entry. */
void clx_load_verdict(const char *path, struct clx_verdict *verdict);
void clx_store_verdict(const char *path, struct clx_verdict *verdict);

void clx_write_verdict(struct clx_text *json, const struct clx_verdict *verdict);
/* Writes "trials", a list of the device's verdicts in the default cache. */
void clx_write_cached_verdicts(struct clx_text *json, const struct clx_description *about);

#endif
