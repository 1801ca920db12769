/* The hash-consing table, which makes equal expressions the same pointer. It is private to ir/. */
#ifndef IR_EXPR_POOL_H
#define IR_EXPR_POOL_H

#include "ir/graph.h"

/* Keeps a function out of its caller, whose usual path then saves no registers. */
#define RARE_PATH __attribute__((noinline))

/* An expression, and what has been learnt about it since it was made. */
struct pool_entry {
    struct expr_node node;
    uint64_t bounds_version; /* the pool's when its bounds were last derived */
    expr replacement;        /* equal to it by a requirement, and simpler */
    expr quotient;           /* FLOOR_MOD: the matching FLOOR_DIV, simplified */
    uint64_t visit;          /* the last walk that came here, and what it found */
    union {
        expr rewritten;
        union scalar evaluated;
    };
};

/* What is learnt inside a region, so that it can be forgotten at the end. */
struct scope {
    struct scope *outer;
    struct node *opener;
    LIST(struct change) changes;
    int made_before;               /* how long `made_in_scopes` was */
    LIST(struct value *) unrolled; /* their `contents` were found here */
};

/* A question about two indices, and its answer. */
struct recent {
    expr a;
    expr b;
    uint64_t stamp; /* of the question's operator, and the pool's version and nesting then */
    expr result;
};

enum {
    SLOTS_PER_RECENT = 4,
    MOST_RECENT = 1 << 16,
    RECENT_INDICES = 1024
};

struct expr_pool {
    uint64_t version; /* counts the changes to what is known of expressions */
    struct recent *recent;
    size_t recent_count;
    expr recent_indices[RECENT_INDICES]; /* constants, by a hash */
    struct scope *scope;                 /* NULL outside all regions */
    LIST(struct pool_entry *) made_in_scopes;
    /* The table is open-addressed. With the hashes at hand, a search reads no entry but the right
     * one. */
    uint32_t *hashes; /* 0 in a vacant slot */
    struct pool_entry **slots;
    size_t slot_count;
    char *spare; /* an outgrown table's memory, for new entries */
    size_t spare_bytes;
    int count;
    int next_id;
    struct expr_list replaced; /* those with a replacement that no scope will take back */
    uint64_t visits;
    struct expr_list walked; /* room for a walk that calls nothing else */
    struct expr_list brief_parts;
    LIST(int64_t) brief_sizes;
    int nesting; /* of rules that call one another */
};

static inline struct pool_entry *pool_entry(expr e)
{
    return (struct pool_entry *)e;
}

/* Proofs take most of the compiler's time, and each layer asks for the same ones. */
static inline struct recent pool_question(const struct expr_pool *pool, enum expr_op op, expr a,
                                          expr b)
{
    return (struct recent){a, b, pool->version << 16 | (uint64_t)pool->nesting << 8 | op, NULL};
}

/* Where its answer belongs, until the next expression is made. */
static inline struct recent *pool_place_of(const struct expr_pool *pool, const struct recent *asked)
{
    const uint64_t key = (uint64_t)asked->a->id << 24 ^ (uint64_t)asked->b->id;
    const uint64_t hash = (key * UINT64_C(0x9e3779b97f4a7c15) >> 40) + (asked->stamp & 0xffff) * 31;
    return &pool->recent[hash & (pool->recent_count - 1)];
}

/* Sets its `result`, if that is known. */
static inline bool pool_recall(const struct expr_pool *pool, struct recent *asked)
{
    const struct recent *known = pool_place_of(pool, asked);
    asked->result = known->result;
    return known->a == asked->a && known->b == asked->b && known->stamp == asked->stamp;
}

static inline expr pool_answer(struct expr_pool *pool, struct recent asked, expr result)
{
    asked.result = result;
    *pool_place_of(pool, &asked) = asked;
    return result;
}

/* Finds or creates the expression equal to `key`, ignoring its derived fields. Nothing is
 * simplified. */
expr pool_intern(struct graph *g, const struct expr_node *key);
/* Adds an expression exactly as another graph has it, with arguments that are already this one's.
 */
expr pool_adopt(struct graph *g, const struct expr_node *e);
expr pool_operator(struct graph *g, enum expr_op op, enum dtype type, const expr *args, int count);
expr pool_binary(struct graph *g, enum expr_op op, enum dtype type, expr a, expr b);
/* `e`, or what the requirements say to use instead. */
static inline expr pool_settle(expr e)
{
    while (pool_entry(e)->replacement)
        e = pool_entry(e)->replacement;
    return e;
}

/* Returns the entry for the caller to change. The change is undone when the scope ends. */
struct pool_entry *pool_change(struct graph *g, expr e);
void pool_set_quotient(struct graph *g, expr remainder, expr quotient);
void pool_open_scope(struct graph *g, struct node *opener);
void pool_close_scope(struct graph *g);

/* Appends the parts of `e` that the walk numbered `visit` has not met. In ir/expr/rewrite.c. */
void collect_parts(struct arena *arena, struct expr_list *parts, expr e, uint64_t visit);

/* Lists the parts of the roots in `walked`. In ir/expr/rewrite.c. */
struct expr_list walk_parts(struct graph *g, const expr *roots, int count);

/* Sets `min` and `max` from the arguments'. In ir/expr/bounds.c. */
void derive_bounds(struct expr_node *e);

#endif
