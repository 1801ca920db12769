/* The verdicts of matrix units' trials (runtime/model/trial.c). The cache has one entry for each
 * device and driver, with its latest verdicts. */
#ifndef RUNTIME_DEVICE_VERDICT_H
#define RUNTIME_DEVICE_VERDICT_H

#include "runtime/support/text.h"

#include <stdint.h>

struct clx_description;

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
    uint64_t trial;     /* a checksum of its bundle */
    int64_t time;       /* in seconds since 1970 */
    int64_t gigaops[2]; /* of the unit, and of the plain plan */
    uint32_t outcome;
    uint32_t doubts; /* how often in a row it has been one that a busy device may have caused */
    char plans[2][32];
    char operands[16];
    char reason[512];
};

/* A vacant one is all zeros. */
struct clx_verdicts {
    struct clx_verdict items[8];
};

/* Replaces `*verdict` with the list's for the same trial, if there is one. */
void clx_recall_verdict(const struct clx_verdicts *list, struct clx_verdict *verdict);
/* Puts it first. In a full list, the last makes way. */
void clx_keep_verdict(struct clx_verdicts *list, const struct clx_verdict *verdict);

/* The same for the device's entry in this folder of the cache. Any failure is ignored. */
void clx_load_verdict(const char *folder, const struct clx_description *about,
                      struct clx_verdict *verdict);
void clx_store_verdict(const char *folder, const struct clx_description *about,
                       const struct clx_verdict *verdict);

void clx_write_verdict(struct clx_text *json, const struct clx_verdict *verdict);
/* Writes "trials", a list of the device's verdicts in the default cache. */
void clx_write_cached_verdicts(struct clx_text *json, const struct clx_description *about);

#endif
