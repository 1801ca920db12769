/* The numbers that make random operators draw afresh on each run. */
#ifndef RUNTIME_BUNDLE_RANDOM_H
#define RUNTIME_BUNDLE_RANDOM_H

#include <stdint.h>

/* A word of the key of a session's run, counting runs from 0. See FORMULA_RUN_KEY. */
int64_t clx_run_key(uint64_t seed, uint64_t run, int64_t word);

#endif
