#include "passes/passes.h"

#include "passes/usage.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    MAX_ROUNDS = 4
};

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

static bool equal_constants(const void *left, const void *right)
{
    const struct value *a = left;
    const struct value *b = right;
    return a->type == b->type && a->may_be_half == b->may_be_half &&
           shape_equal(&a->shape, &b->shape) && memcmp(a->data, b->data, constant_bytes(a)) == 0;
}

static bool equal_stores(const struct store *a, const struct store *b)
{
    return a->element == b->element && a->target->may_be_half == b->target->may_be_half &&
           shape_equal(&a->target->shape, &b->target->shape) &&
           memcmp(a->position.at, b->position.at, (size_t)a->target->shape.rank * sizeof(expr)) ==
               0;
}

static const struct value *base_of(const struct node *node)
{
    return node->moves.count > 0 ? node->moves.items[0].from : NULL;
}

static bool equal_nodes(const struct node *a, const struct node *b)
{
    bool equal = a->kind == b->kind && a->axis_count == b->axis_count && a->inner == b->inner &&
                 a->accumulators.count == b->accumulators.count &&
                 a->stores.count == b->stores.count && a->condition == b->condition &&
                 a->limit == b->limit && a->precision == b->precision && a->combine == b->combine &&
                 base_of(a) == base_of(b) &&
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

/* Of a node and an equal one before it, the first serves for both while its region is open. */
struct original {
    const struct node *node;
    const struct region *home;
};

struct merger {
    struct graph *g;
    struct value **originals; /* by value id, as is the next */
    struct original *reads;
    struct table nodes;
    struct region *region;
    bool merged_reads;
};

static bool equal_originals(const void *left, const void *right)
{
    return equal_nodes(((const struct original *)left)->node,
                       ((const struct original *)right)->node);
}

static void merge_kernel(struct merger *m, const struct node *node)
{
    const struct original *own =
        arena_copy(m->g->arena, &(struct original){node, m->region}, sizeof *own);
    const void **slot = table_intern(&m->nodes, own, hash_node(node), equal_originals);
    const struct original *first = *slot;
    if (first->home->has_ended)
        *slot = first = own;
    for (int i = 0; i < node->stores.count && first != own; i++)
        m->originals[node->stores.items[i].target->id] = first->node->stores.items[i].target;
}

/* The later read goes too, unless a requirement names its symbols. */
static void merge_read(struct merger *m, const struct node *read)
{
    struct original *first = &m->reads[read->fetched->id];
    if (!first->node || first->home->has_ended)
        *first = (struct original){read, m->region};
    for (int i = 0; i < read->definitions.count && first->node != read; i++) {
        const struct symbol *a =
            &m->g->symbols.items[first->node->definitions.items[i].symbol->number];
        const struct symbol *b = &m->g->symbols.items[read->definitions.items[i].symbol->number];
        if (a->min < b->min || a->max > b->max ||
            expr_rewrite(m->g, b->size, NULL, NULL) != b->size)
            continue;
        merge_symbols(m->g, b->size, a->size);
        m->merged_reads = true;
    }
}

static void merge_nodes(struct merger *m)
{
    struct graph *g = m->g;
    m->nodes = table_create(g, g->nodes.count);
    m->region = region_of_graph(g->arena);
    for (int i = 0; i < g->nodes.count; i++) {
        struct node *node = g->nodes.items[i];
        read_originals(g, node, m->originals);
        m->region = region_after(g->arena, m->region, node);
        if (node->kind == NODE_READ)
            merge_read(m, node);
        else if (!node_is_control(node))
            merge_kernel(m, node);
    }
    for (int i = 0; i < g->outputs.count; i++)
        use_original(&g->outputs.items[i].value, m->originals);
}

bool remove_duplicates(struct graph *g, struct error *err)
{
    /* Nodes whose sizes came from equal reads are equal only once they are rebuilt. */
    for (int round = 0; round < MAX_ROUNDS; round++) {
        const size_t count = (size_t)g->values.count;
        struct merger m = {.g = g};
        m.originals = arena_array(g->arena, count, sizeof(struct value *));
        m.reads = arena_array(g->arena, count, sizeof *m.reads);
        if (round == 0)
            find_equal_constants(g, m.originals);
        merge_nodes(&m);
        if (!m.merged_reads)
            break;
        if (!simplify(g, err))
            return false;
    }
    return true;
}
