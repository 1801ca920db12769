/* Arithmetic on plain integers. */
#ifndef BASE_INTEGERS_H
#define BASE_INTEGERS_H

#include <stdbool.h>
#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Rounds up. `a` may not be negative, and `b` must be positive. */
static inline int64_t divide_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline bool is_power_of_two(int64_t x)
{
    return x > 0 && (x & (x - 1)) == 0;
}

#endif
