/* A hash table from expressions to integers. To start one, zero it and set `arena`. */
#ifndef IR_EXPR_MAP_H
#define IR_EXPR_MAP_H

#include "ir/expr.h"

struct expr_map {
    struct arena *arena;
    struct expr_map_entry *entries;
    size_t count;
    size_t capacity;
};

/* 0 for an expression that was never put. */
int expr_map_get(const struct expr_map *map, expr key);
void expr_map_put(struct expr_map *map, expr key, int number);

#endif
