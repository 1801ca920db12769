/* The key that seeds the random operators of one run, so that each run draws new numbers. */
#ifndef RUNTIME_BUNDLE_RANDOM_H
#define RUNTIME_BUNDLE_RANDOM_H

#include <stdint.h>

/* Returns one word of the key for a session's run number `run`, which counts from 0. See
 * FORMULA_RUN_KEY in bundle.proto. */
int64_t clx_run_key(uint64_t seed, uint64_t run, int64_t word);

#endif
