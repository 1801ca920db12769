#include "passes/passes.h"

#include "passes/usage.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    MAX_ROUNDS = 4
};

/* Expressions are hash-consed, so a list of addresses and numbers can stand for a whole node. */
struct key LIST_OF(uint64_t);

/* Of a node and an equal one before it, the first serves for both while its region is open. */
struct original {
    const struct node *node;
    const struct region *home;
};

struct merger {
    struct graph *g;
    struct value **originals; /* by value id, as is the next */
    struct original *reads;
    struct names constants; /* of struct value *, by key */
    struct names nodes;     /* of struct original, by key */
    struct key key;
    struct region *region;
    bool merged_reads;
};

static void add_number(struct merger *m, uint64_t number)
{
    list_push(m->g->arena, &m->key, number);
}

/* Of two equal checks the first fails first, so it does not matter what the second would report. */
static expr forget_fault(struct graph *g, expr e, const expr *args, void *context)
{
    (void)context;
    return e->op == OP_CHECKED ? expr_checked(g, args[0], args[1], 0) : NULL;
}

static void add_exprs(struct merger *m, const expr *items, int count)
{
    add_number(m, (uint64_t)count);
    for (int i = 0; i < count; i++) {
        const bool checks = items[i] && (items[i]->has & HAS_CHECK);
        add_number(
            m, (uintptr_t)(checks ? expr_rewrite(m->g, items[i], forget_fault, NULL) : items[i]));
    }
}

static void add_form_of(struct merger *m, const struct value *value)
{
    const struct shape shape = shape_simplified(m->g, &value->shape);
    add_number(m, value->type);
    add_number(m, value->may_be_half);
    add_exprs(m, shape.dims, shape.rank);
}

static void add_node(struct merger *m, const struct node *node)
{
    add_number(m, node->kind);
    add_number(m, node->inner);
    add_number(m, node->precision);
    add_number(m, node->combine);
    add_number(m, node->moves.count > 0 ? (uintptr_t)node->moves.items[0].from : 0);
    add_exprs(m, node->axes, node->axis_count);
    add_exprs(m, (expr[]){node->condition, node->limit}, 2);
    add_number(m, (uint64_t)node->accumulators.count);
    for (int i = 0; i < node->accumulators.count; i++) {
        const struct accumulator *a = &node->accumulators.items[i];
        add_number(m, a->op);
        add_exprs(m, (expr[]){a->term, a->factor}, 2);
    }
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        add_form_of(m, store->target);
        add_exprs(m, store->position.at, store->target->shape.rank);
        add_exprs(m, &store->element, 1);
    }
}

/* Looks up the key that has been put together, and empties it. */
static void *look_up(struct merger *m, struct names *table, size_t result_bytes, bool *is_new)
{
    const size_t key_bytes = (size_t)m->key.count * sizeof *m->key.items;
    m->key.count = 0;
    return memo_lookup(m->g->arena, table, m->key.items, key_bytes, result_bytes, is_new);
}

static expr load_original(struct graph *g, expr e, const expr *args, void *originals)
{
    struct value *original = e->op == OP_LOAD ? ((struct value **)originals)[e->source->id] : NULL;
    return original ? expr_load(g, original, args) : NULL;
}

/* The first constant whose start has the same hash, if it is equal to `value`; else NULL. */
static struct value *first_equal(struct merger *m, struct value *value, size_t hashed_bytes)
{
    const size_t bytes = constant_bytes(value);
    bool is_new = false;
    add_form_of(m, value);
    add_number(m, XXH3_64bits(value->data, bytes < hashed_bytes ? bytes : hashed_bytes));
    struct value **first = look_up(m, &m->constants, sizeof(struct value *), &is_new);
    if (is_new)
        *first = value;
    return is_new || memcmp((*first)->data, value->data, bytes) == 0 ? *first : NULL;
}

static void find_equal_constants(struct merger *m)
{
    const struct usage *usage = count_readers(m->g);
    for (int i = 0; i < m->g->values.count; i++) {
        struct value *value = m->g->values.items[i];
        if (!value->data || usage[i].readers == 0)
            continue;
        /* Nearly all weights differ at their start, and need not be read any further. */
        struct value *first = first_equal(m, value, 4096);
        first = first ? first : first_equal(m, value, SIZE_MAX);
        m->originals[i] = first == value ? NULL : first;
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

static void merge_kernel(struct merger *m, const struct node *node)
{
    bool is_new = false;
    add_node(m, node);
    struct original *first = look_up(m, &m->nodes, sizeof *first, &is_new);
    if (is_new || first->home->has_ended)
        *first = (struct original){node, m->region};
    for (int i = 0; i < node->stores.count && first->node != node; i++)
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
            find_equal_constants(&m);
        merge_nodes(&m);
        if (!m.merged_reads)
            break;
        if (!simplify(g, err))
            return false;
    }
    return true;
}
