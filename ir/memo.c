#include "ir/memo.h"

#include "ir/expr_map.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct memo_entry {
    const void *key;
    size_t key_bytes;
    void *result;
};

struct memo {
    LIST(struct memo_entry) entries;
    struct expr_map entry_at; /* from a hash, as a constant, to 1 + a position */
};

void *memo_lookup(struct graph *g, const void *key, size_t key_bytes, size_t result_bytes,
                  bool *is_new)
{
    if (!g->memo)
        g->memo = arena_copy(g->arena, &(struct memo){.entry_at.arena = g->arena}, sizeof *g->memo);
    struct memo *memo = g->memo;
    const expr hash = expr_index(g, (int64_t)(XXH3_64bits(key, key_bytes) >> 2));
    const int known = expr_map_get(&memo->entry_at, hash);
    const struct memo_entry *entry = known ? &memo->entries.items[known - 1] : NULL;
    *is_new = !entry || entry->key_bytes != key_bytes || memcmp(entry->key, key, key_bytes) != 0;
    if (!*is_new)
        return entry->result;
    const struct memo_entry added = {arena_copy(g->arena, key, key_bytes), key_bytes,
                                     arena_alloc(g->arena, result_bytes)};
    list_push(g->arena, &memo->entries, added);
    expr_map_put(&memo->entry_at, hash, memo->entries.count);
    return added.result;
}
