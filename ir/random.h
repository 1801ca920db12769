/* Seeded pseudo-random numbers that are the same on every machine. */
#ifndef IR_RANDOM_H
#define IR_RANDOM_H

#include "ir/dtype.h"

struct random_range {
    double low;
    double high; /* excluded, unless a narrow float rounds up to it */
};

/* Any state is a good seed. */
uint64_t random_next(uint64_t *state);
uint64_t random_seed(const char *name);
/* [-1, 1) for floats, both values for bool, [0, 8) for unsigned and [-8, 8) for signed integers. */
struct random_range random_default_range(enum dtype type);
void random_fill(uint64_t seed, struct random_range range, enum dtype type, void *data,
                 int64_t count);

#endif
