/* The hash-consing table, which makes equal expressions the same pointer. It is private to ir/. */
#ifndef IR_EXPR_POOL_H
#define IR_EXPR_POOL_H

#include "ir/graph.h"

/* An expression, and what has been learnt about it since it was made. */
struct pool_entry {
    struct expr_node node;
    uint64_t hash;
    uint64_t bounds_version; /* the pool's when its bounds were last derived */
    expr replacement;        /* equal to it by a requirement, and simpler */
    expr quotient;           /* FLOOR_MOD: the matching FLOOR_DIV, simplified */
    uint64_t visit;          /* the last walk that came here, and what it found */
    expr rewritten;
    union scalar evaluated;
};

/* What is learnt inside a region, so that it can be forgotten at the end. */
struct scope {
    struct scope *outer;
    struct node *opener;
    LIST(struct change) changes;
    int made_before;               /* how long `made_in_scopes` was */
    LIST(struct value *) unrolled; /* their `contents` were found here */
};

/* An operation on indices, and what it simplified to. */
struct recent {
    expr a;
    expr b;
    expr result;
    uint64_t version; /* the pool's, then */
    int op_and_nesting;
};

enum {
    SLOTS_PER_RECENT = 4,
    MOST_RECENT = 1 << 16,
    RECENT_INDICES = 1021 /* a prime, since many are multiples of a power of two */
};

struct expr_pool {
    uint64_t version; /* counts the changes to what is known of expressions */
    struct recent *recent;
    size_t recent_count;
    expr recent_indices[RECENT_INDICES]; /* constants, by their remainder */
    struct scope *scope;                 /* NULL outside all regions */
    LIST(struct pool_entry *) made_in_scopes;
    struct pool_slot *slots;
    size_t slot_count;
    int count;
    int next_id;
    struct expr_list replaced; /* those with a replacement that no scope will take back */
    uint64_t visits;
    struct expr_list brief_parts;
    LIST(int64_t) brief_sizes;
    int nesting; /* of rules that call one another */
};

static inline struct pool_entry *pool_entry(expr e)
{
    return (struct pool_entry *)e;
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
expr pool_settle(expr e);

/* Returns the entry for the caller to change. The change is undone when the scope ends. */
struct pool_entry *pool_change(struct graph *g, expr e);
void pool_set_quotient(struct graph *g, expr remainder, expr quotient);
void pool_open_scope(struct graph *g, struct node *opener);
void pool_close_scope(struct graph *g);

/* Appends the parts of `e` that the walk numbered `visit` has not met. In ir/expr/rewrite.c. */
void collect_parts(struct arena *arena, struct expr_list *parts, expr e, uint64_t visit);

/* Sets `min` and `max` from the arguments'. In ir/expr/bounds.c. */
void derive_bounds(struct expr_node *e);

#endif
