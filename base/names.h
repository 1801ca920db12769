/* A hash table from names, or other strings of bytes, to pointers. All zeros is the empty table. */
#ifndef BASE_NAMES_H
#define BASE_NAMES_H

#include "base/arena.h"

struct names {
    struct name_slot *slots;
    size_t count;
    size_t capacity;
};

/* NULL if the name is absent. */
void *names_find(const struct names *table, const char *name);
/* `name` must outlive the table. */
void names_set(struct arena *arena, struct names *table, const char *name, void *item);

/* Returns the memory that the table keeps for a key, which is zeroed if `*is_new`. The key is
 * copied, and may have no padding. */
void *memo_lookup(struct arena *arena, struct names *table, const void *key, size_t key_bytes,
                  size_t result_bytes, bool *is_new);

#endif
