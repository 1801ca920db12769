#include "ir/random.h"

#include <math.h>

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    *state += UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = *state;
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

uint64_t random_seed(const char *name)
{
    uint64_t seed = 0;
    for (; *name; name++)
        seed = random_next(&seed) + (unsigned char)*name;
    return seed;
}

struct random_range random_default_range(enum dtype type)
{
    if (dtype_is_float(type))
        return (struct random_range){-1, 1};
    if (type == TYPE_BOOL)
        return (struct random_range){0, 2};
    return (struct random_range){dtype_is_unsigned(type) ? 0 : -8, 8};
}

void random_fill(uint64_t seed, struct random_range range, enum dtype type, void *data,
                 int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const double fraction = (double)(random_next(&seed) >> 11) * 0x1p-53;
        const double x = range.low + fraction * (range.high - range.low);
        const union scalar drawn = {.f = dtype_is_float(type) ? x : floor(x)};
        scalar_store(type, data, i, scalar_cast(type, TYPE_F64, drawn));
    }
}
