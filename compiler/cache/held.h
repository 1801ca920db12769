/* The bytes that a model consists of: its file, its external data, and those of `pre`. Files are
 * mapped, so they cost no memory, and may be removed or replaced while they are held. */
#ifndef COMPILER_CACHE_HELD_H
#define COMPILER_CACHE_HELD_H

#include "compiler/cache/digest.h"
#include "frontend/frontend.h"

struct held_file {
    struct bytes contents;
    struct digest digest;
    bool is_mapped;   /* by us, rather than lent by the application */
    const char *path; /* where the bytes could be written to; NULL if nowhere */
    struct os_status status;
    const char *change; /* the message for when they have been */
};

struct held_files LIST_OF(struct held_file);

/* Changes the source so that it is read from memory, and adds its contents to `key`. A file that
 * cannot be held is left for the frontend, which has more to say about it. */
void hold_source(struct arena *arena, struct onnx_source *source, struct held_files *held,
                 struct digest *key);
/* NULL, or a message if a file has been written to since. With `trusts_times`, one whose time is as
 * it was is not read. */
const char *find_change(struct arena *arena, const struct held_files *held, bool trusts_times);
/* Drops the files from the process's resident memory. They can still be read. */
void evict_held(const struct held_files *held);

#endif
