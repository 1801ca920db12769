/* Caches costly results by a key of bytes. A network's layers repeat, so the search for one layer's
 * schedule can serve the others. */
#ifndef IR_MEMO_H
#define IR_MEMO_H

#include "ir/graph.h"

/* Returns the memory for the key's result, which the caller fills if `*is_new`. The key may have no
 * padding, and must start with something unique to this caller, such as a function's address. */
void *memo_lookup(struct graph *g, const void *key, size_t key_bytes, size_t result_bytes,
                  bool *is_new);

#endif
