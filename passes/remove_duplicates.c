#include "passes/passes.h"

#include "passes/usage.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* Open addressing, with room for everything that will be added. */
struct table {
    const void **slots;
    uint64_t *hashes;
    size_t size;
};

static struct table table_create(struct graph *g, int most)
{
    const size_t size = 2 * (size_t)most + 1;
    return (struct table){arena_array(g->arena, size, sizeof(void *)),
                          arena_array(g->arena, size, sizeof(uint64_t)), size};
}

/* The slot of the first item that was equal to this one. */
static const void **table_intern(struct table *table, const void *item, uint64_t hash,
                                 bool (*equal)(const void *, const void *))
{
    size_t slot = hash % table->size;
    while (table->slots[slot] && !(table->hashes[slot] == hash && equal(table->slots[slot], item)))
        slot = (slot + 1) % table->size;
    if (!table->slots[slot]) {
        table->slots[slot] = item;
        table->hashes[slot] = hash;
    }
    return &table->slots[slot];
}

static size_t constant_bytes(const struct value *value)
{
    size_t bytes = dtype_size(value->type);
    for (int i = 0; i < value->shape.rank; i++)
        bytes *= (size_t)value->shape.dims[i]->min;
    return bytes;
}

static bool equal_constants(const void *left, const void *right)
{
    const struct value *a = left;
    const struct value *b = right;
    return a->type == b->type && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, constant_bytes(a)) == 0;
}

static bool equal_stores(const struct store *a, const struct store *b)
{
    return a->element == b->element && shape_equal(&a->target->shape, &b->target->shape) &&
           memcmp(a->position.at, b->position.at, (size_t)a->target->shape.rank * sizeof(expr)) ==
               0;
}

static const struct value *base_of(const struct node *node)
{
    return node->moves.count > 0 ? node->moves.items[0].from : NULL;
}

static bool equal_nodes(const void *left, const void *right)
{
    const struct node *a = left;
    const struct node *b = right;
    bool equal = a->kind == b->kind && a->axis_count == b->axis_count && a->inner == b->inner &&
                 a->accumulators.count == b->accumulators.count &&
                 a->stores.count == b->stores.count && a->condition == b->condition &&
                 a->limit == b->limit && a->combine == b->combine && base_of(a) == base_of(b) &&
                 memcmp(a->axes, b->axes, (size_t)a->axis_count * sizeof(expr)) == 0;
    for (int i = 0; equal && i < a->accumulators.count; i++) {
        const struct accumulator *x = &a->accumulators.items[i];
        const struct accumulator *y = &b->accumulators.items[i];
        equal = x->op == y->op && x->term == y->term && x->factor == y->factor;
    }
    for (int i = 0; equal && i < a->stores.count; i++)
        equal = equal_stores(&a->stores.items[i], &b->stores.items[i]);
    return equal;
}

static uint64_t hash_node(const struct node *node)
{
    const struct accumulator *first = node->accumulators.items;
    const bool accumulates = node->accumulators.count > 0;
    const int ids[] = {node->stores.items[0].element->id, accumulates ? first->term->id : 0,
                       accumulates && first->factor ? first->factor->id : 0,
                       base_of(node) ? base_of(node)->id : 0};
    uint64_t hash = XXH3_64bits(ids, sizeof ids);
    for (int i = 0; i < node->axis_count; i++)
        hash = XXH3_64bits_withSeed(&node->axes[i]->id, sizeof(int), hash);
    return hash;
}

static expr load_original(struct graph *g, expr e, const expr *args, void *originals)
{
    struct value *original = e->op == OP_LOAD ? ((struct value **)originals)[e->source->id] : NULL;
    return original ? expr_load(g, original, args) : NULL;
}

static void find_equal_constants(struct graph *g, struct value **originals)
{
    const struct usage *usage = count_readers(g);
    struct table constants = table_create(g, g->values.count);
    for (int i = 0; i < g->values.count; i++) {
        const struct value *value = g->values.items[i];
        if (!value->data || usage[i].readers == 0)
            continue;
        const uint64_t hash = XXH3_64bits(value->data, constant_bytes(value));
        const struct value *first = *table_intern(&constants, value, hash, equal_constants);
        if (first != value)
            originals[i] = g->values.items[first->id];
    }
}

static void use_original(struct value **value, struct value *const *originals)
{
    if (*value && originals[(*value)->id])
        *value = originals[(*value)->id];
}

static void read_originals(struct graph *g, struct node *node, struct value **originals)
{
    node_rewrite(g, node, load_original, (void *)originals);
    for (int i = 0; i < node->moves.count; i++)
        use_original(&node->moves.items[i].from, originals);
    for (int i = 0; i < node->stacks.count; i++)
        use_original(&node->stacks.items[i].from, originals);
    use_original(&node->fetched, originals);
}

bool remove_duplicates(struct graph *g, struct error *err)
{
    (void)err;
    struct value **originals =
        arena_array(g->arena, (size_t)g->values.count, sizeof(struct value *));
    find_equal_constants(g, originals);
    struct table nodes = table_create(g, g->nodes.count);
    const struct region **homes =
        (const struct region **)arena_array(g->arena, (size_t)g->values.count, sizeof(void *));
    struct region *region = region_of_graph(g->arena);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        read_originals(g, node, originals);
        region = region_after(g->arena, region, node);
        if (node_is_control(node))
            continue;
        homes[node->stores.items[0].target->id] = region;
        const void **slot = table_intern(&nodes, node, hash_node(node), equal_nodes);
        const struct node *first = *slot;
        if (homes[first->stores.items[0].target->id]->has_ended)
            *slot = first = node;
        for (int j = 0; j < node->stores.count && first != node; j++)
            originals[node->stores.items[j].target->id] = first->stores.items[j].target;
    }
    for (int i = 0; i < g->outputs.count; i++)
        use_original(&g->outputs.items[i].value, originals);
    return true;
}
