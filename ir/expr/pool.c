#include "ir/expr/pool.h"

/* An entry as it was. */
struct change {
    struct pool_entry *entry;
    expr replacement;
    expr quotient;
    int64_t min;
    int64_t max;
};

/* The table is open-addressed. With the hash at hand, a search reads no entry but the right one. */
struct pool_slot {
    uint64_t hash;
    struct pool_entry *entry; /* or NULL */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

static uint64_t hash_key(const struct expr_node *key)
{
    /* No operator has both an extent and a source, or a constant and either. */
    const uint64_t owner = key->extent   ? (uint64_t)key->extent->id
                           : key->source ? (uint64_t)key->source->id
                                         : 0;
    uint64_t hash = mix(0, key->op | (uint64_t)key->type << 8 | (uint64_t)key->number << 16);
    hash = mix(hash, (uint64_t)key->constant.i ^ owner);
    for (int i = 0; i < key->count; i++)
        hash = mix(hash, (uint64_t)key->args[i]->id);
    return hash;
}

static bool same_key(const struct expr_node *a, const struct expr_node *b)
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

static void place(struct expr_pool *pool, struct pool_slot slot)
{
    size_t i = slot.hash & (pool->slot_count - 1);
    while (pool->slots[i].entry)
        i = (i + 1) & (pool->slot_count - 1);
    pool->slots[i] = slot;
}

static void grow_table(struct graph *g)
{
    struct expr_pool *pool = g->pool;
    const struct pool_slot *old = pool->slots;
    const size_t old_count = pool->slot_count;
    pool->slot_count = old_count ? 2 * old_count : 4096;
    pool->slots = arena_array(g->arena, pool->slot_count, sizeof *pool->slots);
    if (pool->recent_count < MOST_RECENT) {
        pool->recent_count = pool->slot_count / SLOTS_PER_RECENT;
        pool->recent = arena_array(g->arena, pool->recent_count, sizeof *pool->recent);
    }
    for (size_t i = 0; i < old_count; i++)
        if (old[i].entry)
            place(pool, old[i]);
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
static void refresh_bounds(struct graph *g, struct pool_entry *entry)
{
    if (entry->bounds_version == g->pool->version)
        return;
    entry->bounds_version = g->pool->version;
    struct expr_node fresh = entry->node;
    derive_bounds(&fresh);
    if (fresh.min != entry->node.min || fresh.max != entry->node.max)
        pool_change(g, &entry->node)->node = fresh;
}

static struct pool_entry *add_entry(struct graph *g, const struct expr_node *e, uint64_t hash)
{
    if (3 * (size_t)g->pool->count++ >= 2 * g->pool->slot_count)
        grow_table(g);
    struct pool_entry *entry = arena_alloc(g->arena, sizeof *entry);
    entry->node = *e;
    entry->hash = hash;
    place(g->pool, (struct pool_slot){hash, entry});
    return entry;
}

expr pool_adopt(struct graph *g, const struct expr_node *e)
{
    return &add_entry(g, e, hash_key(e))->node;
}

static expr add_new(struct graph *g, const struct expr_node *key, uint64_t hash)
{
    struct pool_entry *entry = add_entry(g, key, hash);
    entry->node.args = arena_copy(g->arena, key->args, (size_t)key->count * sizeof(expr));
    entry->node.id = g->pool->next_id++;
    derive_contents(&entry->node);
    derive_bounds(&entry->node);
    entry->bounds_version = g->pool->version;
    if (g->pool->scope)
        list_push(g->arena, &g->pool->made_in_scopes, entry);
    return &entry->node;
}

expr pool_intern(struct graph *g, const struct expr_node *key)
{
    struct expr_pool *pool = g->pool;
    if (pool->count == 0)
        return add_new(g, key, hash_key(key));
    const uint64_t hash = hash_key(key);
    for (uint64_t i = hash;; i++) {
        const struct pool_slot slot = pool->slots[i & (pool->slot_count - 1)];
        if (!slot.entry)
            return add_new(g, key, hash);
        if (slot.hash == hash && same_key(&slot.entry->node, key)) {
            refresh_bounds(g, slot.entry);
            return &slot.entry->node;
        }
    }
}

expr pool_operator(struct graph *g, enum expr_op op, enum dtype type, const expr *args, int count)
{
    return pool_intern(g,
                       &(struct expr_node){.op = op, .type = type, .count = count, .args = args});
}

expr pool_binary(struct graph *g, enum expr_op op, enum dtype type, expr a, expr b)
{
    return pool_operator(g, op, type, (expr[]){a, b}, 2);
}

expr pool_settle(expr e)
{
    while (pool_entry(e)->replacement)
        e = pool_entry(e)->replacement;
    return e;
}
