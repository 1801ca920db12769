/* Results that are costly to find again, by the bytes that they follow from. The layers of a
 * network repeat, and so do the searches for their schedules. */
#ifndef IR_MEMO_H
#define IR_MEMO_H

#include "ir/graph.h"

/* Room for the result of `key`, which lasts as long as the graph. If `*is_new`, the caller fills
 * it. The key has no padding, and starts with something that only this use has, such as a function.
 */
void *memo_lookup(struct graph *g, const void *key, size_t key_bytes, size_t result_bytes,
                  bool *is_new);

#endif
