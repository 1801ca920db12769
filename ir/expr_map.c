#include "ir/expr_map.h"

struct expr_map_entry {
    expr key;
    int number;
};

static struct expr_map_entry *find(const struct expr_map *map, expr key)
{
    const size_t mask = map->capacity - 1;
    size_t slot = (size_t)((uint64_t)key->id * UINT64_C(0x9e3779b97f4a7c15) >> 32) & mask;
    while (map->entries[slot].key && map->entries[slot].key != key)
        slot = (slot + 1) & mask;
    return &map->entries[slot];
}

static void grow(struct expr_map *map)
{
    const struct expr_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = arena_array(map->arena, map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find(map, old.entries[i].key) = old.entries[i];
}

int expr_map_get(const struct expr_map *map, expr key)
{
    return map->capacity ? find(map, key)->number : 0;
}

void expr_map_put(struct expr_map *map, expr key, int number)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    struct expr_map_entry *entry = find(map, key);
    if (!entry->key)
        map->count++;
    *entry = (struct expr_map_entry){key, number};
}
