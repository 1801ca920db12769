#include "ir/expr/pool.h"

/* An entry as it was. */
struct change {
    struct pool_entry *entry;
    expr replacement;
    expr quotient;
    int64_t min;
    int64_t max;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Never 0. */
static inline uint32_t hash_key(const struct expr_node *key)
{
    /* No operator has both an extent and a source, or a constant and either. */
    const uint64_t owner = key->extent   ? (uint64_t)key->extent->id
                           : key->source ? (uint64_t)key->source->id
                                         : 0;
    uint64_t hash = mix(0, key->op | (uint64_t)key->type << 8 | (uint64_t)key->number << 16);
    hash = mix(hash, (uint64_t)key->constant.i ^ owner);
    for (int i = 0; i < key->count; i++)
        hash = mix(hash, (uint64_t)key->args[i]->id);
    return (uint32_t)(mix(hash, 0) >> 32) | 1U << 31;
}

static inline bool same_key(const struct expr_node *a, const struct expr_node *b)
{
    if (a->op != b->op || a->type != b->type || a->constant.i != b->constant.i ||
        a->number != b->number || a->extent != b->extent || a->source != b->source ||
        a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++) {
        if (a->args[i] != b->args[i])
            return false;
    }
    return true;
}

static void place(struct expr_pool *pool, uint32_t hash, struct pool_entry *entry)
{
    size_t i = hash & (pool->slot_count - 1);
    while (pool->hashes[i])
        i = (i + 1) & (pool->slot_count - 1);
    pool->hashes[i] = hash;
    pool->slots[i] = entry;
}

/* One block has the recent questions, the slots and the hashes. */
static RARE_PATH void grow_table(struct graph *g)
{
    struct expr_pool *pool = g->pool;
    struct pool_entry *const *old_slots = pool->slots;
    const uint32_t *old_hashes = pool->hashes;
    const size_t old_count = pool->slot_count;
    const size_t slot_bytes = sizeof(struct pool_entry *) + sizeof *pool->hashes;
    pool->spare = (char *)pool->recent;
    pool->spare_bytes = pool->recent_count * sizeof *pool->recent + old_count * slot_bytes;
    pool->slot_count = old_count ? 2 * old_count : 2048;
    if (pool->recent_count < MOST_RECENT)
        pool->recent_count = pool->slot_count / SLOTS_PER_RECENT;
    pool->recent = arena_alloc(g->arena, pool->recent_count * sizeof *pool->recent +
                                             pool->slot_count * slot_bytes);
    pool->slots = (struct pool_entry **)(pool->recent + pool->recent_count);
    pool->hashes = (uint32_t *)(pool->slots + pool->slot_count);
    for (size_t i = 0; i < old_count; i++)
        if (old_hashes[i])
            place(pool, old_hashes[i], old_slots[i]);
}

static bool is_device_only(const struct expr_node *e)
{
    const bool on_bits = (e->op >= OP_AND && e->op <= OP_SHIFT_RIGHT) || e->op == OP_NOT;
    const bool on_bits_of_floats = e->op == OP_BITCAST && e->type != TYPE_F32;
    return on_bits_of_floats || (e->op >= OP_POW && e->op <= OP_EXACT_DIV) || e->op > OP_SQRT ||
           (on_bits && e->type != TYPE_BOOL) || (e->op == OP_REM && dtype_is_float(e->type)) ||
           (e->count > 0 && (e->type == TYPE_U64 || dtype_for_arithmetic(e->type) != e->type));
}

static int count_atoms(const struct expr_node *e)
{
    if (e->type != TYPE_INDEX || (e->op != OP_ADD && e->op != OP_MUL))
        return 1;
    int64_t count = 0;
    for (int i = 0; i < e->count; i++)
        count += e->args[i]->atoms;
    return count < 1 << 30 ? (int)count : 1 << 30;
}

static void derive_contents(struct expr_node *e)
{
    e->vars = e->op == OP_VAR ? var_bit(e->number) : 0;
    e->has = dtype_is_float(e->type) ? HAS_FLOAT : 0;
    e->has |= e->op == OP_SYMBOL ? HAS_SYMBOL : 0;
    e->has |= e->op == OP_ACC ? HAS_ACC : 0;
    e->has |= e->op == OP_LOAD ? HAS_LOAD : 0;
    e->has |= e->op == OP_CHECKED ? HAS_CHECK : 0;
    e->has |= is_device_only(e) ? HAS_DEVICE_ONLY : 0;
    e->atoms = count_atoms(e);
    e->depth = 0;
    if (e->op != OP_SYMBOL)
        e->moment = e->extent ? e->extent->moment : 0;
    for (int i = 0; i < e->count; i++) {
        e->vars |= e->args[i]->vars;
        e->has |= e->args[i]->has;
        if (e->args[i]->moment > e->moment)
            e->moment = e->args[i]->moment;
        if (e->args[i]->depth >= e->depth)
            e->depth = e->args[i]->depth + 1;
    }
}

static struct pool_entry *change_in_scope(struct graph *g, expr e)
{
    struct pool_entry *entry = pool_entry(e);
    if (g->pool->scope)
        list_push(g->arena, &g->pool->scope->changes,
                  ((struct change){entry, entry->replacement, entry->quotient, e->min, e->max}));
    return entry;
}

struct pool_entry *pool_change(struct graph *g, expr e)
{
    g->pool->version++;
    return change_in_scope(g, e);
}

void pool_set_quotient(struct graph *g, expr remainder, expr quotient)
{
    struct pool_entry *entry = pool_entry(remainder);
    if (entry->quotient == quotient)
        return;
    /* A quotient that was simplified may rest on what a region assumes. A first one outdates no
     * earlier result, so the version stays. */
    const bool is_plain = quotient->op == OP_FLOOR_DIV && quotient->args[0] == remainder->args[0] &&
                          quotient->args[1] == remainder->args[1];
    if (!is_plain)
        (entry->quotient ? pool_change : change_in_scope)(g, remainder);
    entry->quotient = quotient;
}

void pool_open_scope(struct graph *g, struct node *opener)
{
    struct expr_pool *pool = g->pool;
    const struct scope scope = {
        .outer = pool->scope, .opener = opener, .made_before = pool->made_in_scopes.count};
    pool->scope = arena_copy(g->arena, &scope, sizeof scope);
}

void pool_close_scope(struct graph *g)
{
    struct expr_pool *pool = g->pool;
    const struct scope *scope = pool->scope;
    for (int i = scope->changes.count - 1; i >= 0; i--) {
        const struct change *change = &scope->changes.items[i];
        change->entry->replacement = change->replacement;
        change->entry->quotient = change->quotient;
        change->entry->node.min = change->min;
        change->entry->node.max = change->max;
    }
    for (int i = scope->made_before; i < pool->made_in_scopes.count; i++)
        derive_bounds(&pool->made_in_scopes.items[i]->node);
    for (int i = 0; i < scope->unrolled.count; i++)
        scope->unrolled.items[i]->contents = NULL;
    pool->scope = scope->outer;
    pool->version++;
}

/* A requirement may have narrowed a symbol since the expression was made. */
static RARE_PATH void refresh_bounds(struct graph *g, struct pool_entry *entry)
{
    entry->bounds_version = g->pool->version;
    struct expr_node fresh = entry->node;
    derive_bounds(&fresh);
    if (fresh.min != entry->node.min || fresh.max != entry->node.max)
        pool_change(g, &entry->node)->node = fresh;
}

static void *take_memory(struct graph *g, size_t bytes)
{
    struct expr_pool *pool = g->pool;
    if (bytes > pool->spare_bytes)
        return arena_alloc(g->arena, bytes);
    pool->spare_bytes -= bytes;
    return pool->spare + pool->spare_bytes;
}

/* Its arguments follow it in memory. */
static struct pool_entry *add_entry(struct graph *g, const struct expr_node *e, uint32_t hash)
{
    if (3 * (size_t)g->pool->count++ >= 2 * g->pool->slot_count)
        grow_table(g);
    const size_t words =
        ((size_t)e->count * sizeof(expr) + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    struct pool_entry *entry = take_memory(g, sizeof *entry + words * sizeof(uint64_t));
    expr *args = (expr *)(entry + 1);
    for (int i = 0; i < e->count; i++)
        args[i] = e->args[i];
    entry->node = *e;
    entry->replacement = entry->quotient = NULL;
    entry->bounds_version = entry->visit = 0;
    entry->node.args = args;
    place(g->pool, hash, entry);
    return entry;
}

expr pool_adopt(struct graph *g, const struct expr_node *e)
{
    return &add_entry(g, e, hash_key(e))->node;
}

static RARE_PATH expr add_new(struct graph *g, const struct expr_node *key, uint32_t hash)
{
    struct pool_entry *entry = add_entry(g, key, hash);
    entry->node.id = g->pool->next_id++;
    derive_contents(&entry->node);
    derive_bounds(&entry->node);
    entry->bounds_version = g->pool->version;
    if (g->pool->scope)
        list_push(g->arena, &g->pool->made_in_scopes, entry);
    return &entry->node;
}

static inline __attribute__((always_inline)) expr intern(struct graph *g,
                                                         const struct expr_node *key)
{
    struct expr_pool *pool = g->pool;
    const uint32_t hash = hash_key(key);
    const size_t mask = pool->slot_count - 1;
    for (size_t i = hash & mask; pool->count > 0 && pool->hashes[i]; i = (i + 1) & mask) {
        if (pool->hashes[i] == hash && same_key(&pool->slots[i]->node, key)) {
            struct pool_entry *entry = pool->slots[i];
            if (entry->bounds_version != pool->version)
                refresh_bounds(g, entry);
            return &entry->node;
        }
    }
    return add_new(g, key, hash);
}

expr pool_intern(struct graph *g, const struct expr_node *key)
{
    return intern(g, key);
}

expr pool_operator(struct graph *g, enum expr_op op, enum dtype type, const expr *args, int count)
{
    return intern(g, &(struct expr_node){.op = op, .type = type, .count = count, .args = args});
}

expr pool_binary(struct graph *g, enum expr_op op, enum dtype type, expr a, expr b)
{
    return pool_operator(g, op, type, (expr[]){a, b}, 2);
}
