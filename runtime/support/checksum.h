/* The XXH3 checksum. Only checksum.c includes xxHash, so the library has one copy of it. */
#ifndef RUNTIME_SUPPORT_CHECKSUM_H
#define RUNTIME_SUPPORT_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* A seed of 0 gives the unseeded checksum. */
uint64_t clx_checksum(const void *data, size_t bytes, uint64_t seed);

#endif
