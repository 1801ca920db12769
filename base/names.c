#include "base/names.h"

#include <stdint.h>
#include <string.h>

struct name_slot {
    const char *name;
    void *item;
};

/* FNV-1a, folded because its low bits mix poorly. */
static size_t hash_name(const char *name)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    return (size_t)(hash ^ (hash >> 32));
}

static struct name_slot *find_slot(const struct names *table, const char *name)
{
    size_t i = hash_name(name) & (table->capacity - 1);
    while (table->slots[i].name && strcmp(table->slots[i].name, name) != 0)
        i = (i + 1) & (table->capacity - 1);
    return &table->slots[i];
}

static void grow(struct arena *arena, struct names *table)
{
    const struct names old = *table;
    table->capacity = old.capacity > 0 ? 2 * old.capacity : 16;
    table->slots = arena_array(arena, table->capacity, sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].name)
            *find_slot(table, old.slots[i].name) = old.slots[i];
}

void *names_find(const struct names *table, const char *name)
{
    return table->count > 0 ? find_slot(table, name)->item : NULL;
}

void names_set(struct arena *arena, struct names *table, const char *name, void *item)
{
    if (2 * table->count >= table->capacity)
        grow(arena, table);
    struct name_slot *slot = find_slot(table, name);
    if (!slot->name)
        table->count++;
    *slot = (struct name_slot){name, item};
}

const char *address_name(struct arena *arena, const void *address)
{
    return arena_printf(arena, "%p", address);
}
