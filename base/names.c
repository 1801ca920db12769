#include "base/names.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct name_slot {
    const void *key;
    size_t key_bytes;
    void *item;
};

static struct name_slot *find_slot(const struct names *table, const void *key, size_t key_bytes)
{
    for (size_t i = (size_t)XXH3_64bits(key, key_bytes);; i++) {
        struct name_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->key || (slot->key_bytes == key_bytes && memcmp(slot->key, key, key_bytes) == 0))
            return slot;
    }
}

static void grow(struct arena *arena, struct names *table)
{
    const struct names old = *table;
    table->capacity = old.capacity > 0 ? 2 * old.capacity : 16;
    table->slots = arena_array(arena, table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *find_slot(table, old.slots[i].key, old.slots[i].key_bytes) = old.slots[i];
}

static void put(struct arena *arena, struct names *table, struct name_slot entry)
{
    if (2 * table->count >= table->capacity)
        grow(arena, table);
    struct name_slot *slot = find_slot(table, entry.key, entry.key_bytes);
    if (!slot->key)
        table->count++;
    *slot = entry;
}

void *names_find(const struct names *table, const char *name)
{
    return table->count > 0 ? find_slot(table, name, strlen(name))->item : NULL;
}

void names_set(struct arena *arena, struct names *table, const char *name, void *item)
{
    put(arena, table, (struct name_slot){name, strlen(name), item});
}

void *memo_lookup(struct arena *arena, struct names *table, const void *key, size_t key_bytes,
                  size_t result_bytes, bool *is_new)
{
    void *result = table->count > 0 ? find_slot(table, key, key_bytes)->item : NULL;
    *is_new = !result;
    if (*is_new) {
        result = arena_alloc(arena, result_bytes);
        put(arena, table, (struct name_slot){arena_copy(arena, key, key_bytes), key_bytes, result});
    }
    return result;
}
