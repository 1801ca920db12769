/* A hash table from names to pointers. All zeros is the empty table. */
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
/* Spells out a pointer as a name, so that a table can be keyed by addresses. */
const char *address_name(struct arena *arena, const void *address);

#endif
