/* An entry of the cache: a bundle, and the notices that compiling it gave. Wherever the bundle has
 * a weight just as the model stores it, the entry only says where that lies in the held files.
 * Those are part of the entry's key, so it is never found for other bytes. */
#ifndef COMPILER_CACHE_ENTRY_H
#define COMPILER_CACHE_ENTRY_H

#include "compiler/cache/held.h"
#include "runtime/include/clonx.h"

struct entry {
    LIST(clonx_piece) pieces;
    struct notices notices;
};

/* What an entry is made of. */
struct entry_parts {
    struct pieces bundle;
    struct pieces tensors; /* the elements of the model's tensors, which lie in the held files */
    struct notices notices;
};

/* The bytes of an entry's file. Other memory comes from `scratch`. */
struct bytes entry_encode(struct arena *arena, struct arena *scratch, struct digest key,
                          const struct held_files *held, const struct entry_parts *parts);
/* False if they are damaged, or another key's. The entry points into them and the held files. */
bool entry_decode(struct arena *arena, struct digest key, const struct held_files *held,
                  struct bytes bytes, struct entry *entry);

/* False if there is no sound one that only this user could have written. It stays mapped for as
 * long as the arena lives. */
bool entry_load(struct arena *arena, const char *folder, struct digest key,
                const struct held_files *held, struct entry *entry);
/* A failure only costs the next start its time. */
void entry_store(struct arena *arena, const char *folder, struct digest key, struct bytes bytes);

#endif
