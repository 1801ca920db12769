/* What the runtime does, one step after another, and how to write it down. */
#ifndef CODEGEN_STEPS_H
#define CODEGEN_STEPS_H

#include "codegen/source/kernel.h"

struct generator;

enum step_kind {
    STEP_LAUNCH,
    STEP_READ,    /* variable = the i64 that `source` holds */
    STEP_SET,     /* variable = number */
    STEP_CHECK,   /* the run fails with `message` unless `number` is true */
    STEP_IF,      /* the steps up to the matching end run if `number` is true */
    STEP_WHILE,   /* they repeat while it is */
    STEP_END,     /* of the innermost if or while */
    STEP_RESERVE, /* `target` gets room for `number` bytes */
    STEP_EXTEND,  /* the same, and it keeps its contents */
    STEP_MOVE     /* `target` takes the contents of `source`, which loses them; nothing is copied */
};

struct step {
    enum step_kind kind;
    const struct node *node; /* the variants of a node are consecutive steps */
    const struct launch *launch;
    expr items;
    expr variable;
    expr number;
    const struct value *source;
    const struct value *target;
    const char *message;
};

struct step_list {
    struct step *items;
    int count;
    int capacity;
};

/* The steps of one node. Its scratch tensors come from graph_add_value(); each gets memory just
 * before the first step that names it, and keeps it through the last and any loop round that. */
struct sequence {
    struct generator *gen;
    struct step_list steps;
};

/* The launch is skipped unless the uniform condition holds. NULL always holds. */
void sequence_launch(struct sequence *s, const struct launch *launch, expr applies);
/* A new symbol that starts as `first`, a uniform expression, and that sequence_set() changes.
 * Kernels take it as an argument. Every value that it takes must be within the range. */
expr sequence_variable(struct sequence *s, const char *name, expr first, int64_t min, int64_t max);
void sequence_set(struct sequence *s, expr variable, expr number);
/* The steps up to sequence_end() repeat while the uniform condition holds. Loops may nest. */
void sequence_while(struct sequence *s, expr condition);
void sequence_end(struct sequence *s);
/* Ends one pass of a ping-pong: `target` takes what `source` holds, and `source` may be written
 * again. Both are scratch tensors, or the node's own, and have one size. */
void sequence_move(struct sequence *s, const struct value *target, const struct value *source);

/* The sizes up to which kernels' indices must not overflow, for each symbol. */
const int64_t *find_largest_sizes(struct graph *g);

#endif
