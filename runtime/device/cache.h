/* The cache: one folder, with one limit on its size, for the programs that the driver builds
 * (program.c), the verdicts of trials (verdict.c) and the models that a supplier compiles. It needs
 * no lock. An entry appears whole, by a rename, and any process may remove one at any time. */
#ifndef RUNTIME_DEVICE_CACHE_H
#define RUNTIME_DEVICE_CACHE_H

#include "runtime/support/error.h"

enum clx_entry_kind {
    CLX_MODEL_ENTRY,
    CLX_PROGRAM_ENTRY,
    CLX_VERDICT_ENTRY,
    CLX_ENTRY_KINDS
};

struct clx_cache_usage {
    uint64_t entries[CLX_ENTRY_KINDS];
    uint64_t bytes[CLX_ENTRY_KINDS];
};

/* Appends the folder: `chosen`, unless that is NULL or empty. False if the user has none. */
bool clx_print_cache_folder(struct clx_text *folder, const char *chosen);
/* The same, but also false if the options or the limit turn the cache off. */
bool clx_locate_cache(struct clx_text *folder, const clonx_model_options *options);
/* A setting that is not a whole number is ignored. */
uint64_t clx_environment_number(const char *name, uint64_t otherwise);
uint64_t clx_cache_limit(void);

/* Writes an entry, unless it is over the limit, and evicts others to make room. */
void clx_store_entry(const char *path, const void *data, size_t bytes);
/* Removes the least recently used entries until the rest take at most `limit` bytes and are not too
 * many, and returns what is left. With UINT64_MAX it only counts. It touches no other file. */
struct clx_cache_usage clx_trim_cache(const char *folder, uint64_t limit);

#endif
