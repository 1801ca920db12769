/* What the preloads that play a driver have in common. They take their settings from the
 * environment. Include this first. */
#ifndef TESTS_PRELOADS_PRELOAD_H
#define TESTS_PRELOADS_PRELOAD_H

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static inline const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static inline cl_ulong number(const char *name)
{
    return strtoull(setting(name), NULL, 10);
}

static inline cl_int answer(const void *data, size_t bytes, void *value, size_t *size)
{
    if (size)
        *size = bytes;
    if (value)
        memcpy(value, data, bytes);
    return CL_SUCCESS;
}

#endif
