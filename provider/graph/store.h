/* Keeps a session's weights out of memory, in temporary files that have no name. */
#ifndef PROVIDER_GRAPH_STORE_H
#define PROVIDER_GRAPH_STORE_H

#include "provider/support/scope.h"

/* Start with only `pool` set, which holds all that is stored. */
struct store {
    struct pool *pool;
    struct spill *spills;
};

/* Copies the contents, and points each `data` at its copy. */
void store_add(const struct scope *s, struct store *store, clonx_data_file *const *contents,
               size_t count);
/* Drops the files from the process's resident memory. They can still be read. */
void store_evict(const struct store *store);

#endif
