/* Keeps a session's weights out of memory: in the model's own file if they lie there, and otherwise
 * in temporary files that have no name. */
#ifndef PROVIDER_GRAPH_STORE_H
#define PROVIDER_GRAPH_STORE_H

#include "provider/graph/model_file.h"

/* Start with only `pool` set, which holds all that is stored. */
struct store {
    struct pool *pool;
    const struct model_file *model_file; /* NULL until it is needed */
    struct spill *spills;
};

/* Points each `data` at the same bytes in the store, and spoils the list. With no `model_path`
 * they are all copied. */
void store_add(const struct scope *s, struct store *store, const char *model_path,
               clonx_data_file **contents, size_t count);
/* Drops the files from the process's resident memory. They can still be read. */
void store_evict(const struct store *store);

#endif
