/* A model as tensors (values) and the loop nests (nodes) that compute them. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "ir/error.h"
#include "ir/expr.h"

enum {
    MAX_RANK = 12,
    MAX_AXES = 32
};

/* The upper end of a symbol's range when the user gives none. */
#define SYMBOL_UNBOUNDED INT64_C(2147483647)

struct shape {
    int rank;
    expr dims[MAX_RANK];
};

/* A position in a tensor: one index expression for each dimension. */
struct position {
    expr at[MAX_RANK];
};

/* A dense, row-major tensor: an input, a constant (`data`) or a node's result (`producer`). */
struct value {
    int id;
    enum dtype type;
    struct shape shape;
    const char *name; /* the model's name for it, or NULL */
    const void *data;
    struct node *producer;
    expr *contents; /* value_element()'s cache */
};

enum node_kind {
    NODE_MAP,     /* stores only */
    NODE_REDUCE,  /* accumulators over the inner axes, one after another, then stores */
    NODE_CONTRACT /* a reduce whose one accumulator sums term * factor */
};

/* Folds `term` over the inner axes, starting from the operator's identity. The term may use
 * earlier accumulators, as a softmax's sum uses its maximum. */
struct accumulator {
    enum expr_op op; /* ADD, MUL, MIN or MAX */
    expr term;
    expr factor; /* contractions only */
};

/* target[position] = element, which writes every element of the target exactly once. It runs for
 * each point of the outer axes; if the position uses an inner axis (only in a reduce), for each
 * point of all axes. */
struct store {
    struct value *target;
    struct position position;
    expr element;
};

struct node {
    enum node_kind kind;
    int axis_count;
    expr axes[MAX_AXES]; /* axes[n] is variable n; no extent is the constant 1 */
    uint64_t inner;      /* var_bit() of the axes that are reduced */
    LIST(struct accumulator) accumulators;
    LIST(struct store) stores;
    LIST(const char *) origins; /* the model's nodes that this one came from */
};

struct symbol {
    const char *name;
    int64_t min; /* the range that the bundle accepts */
    int64_t max;
    int64_t typical; /* the size that schedules favour */
    expr size;
};

/* An input or output. Several outputs may share a value, which may be an input or a constant. */
struct port {
    const char *name;
    struct value *value;
    struct shape shape; /* as declared: requirements never simplify an input's symbols away */
};

/* A fact about the symbols that the runtime checks and the simplifier may assume. It is kept as
 * it was stated: simplifying it afresh would assume it. */
struct requirement {
    expr holds;
    const char *message;
};

struct graph {
    struct arena *arena;
    struct expr_pool *pool;
    LIST(struct symbol) symbols;
    LIST(struct requirement) requirements;
    LIST(const char *) faults; /* the messages of OP_CHECKED */
    LIST(struct port) inputs;
    LIST(struct port) outputs;
    LIST(struct value *) values; /* by id; dead ones too */
    LIST(struct node *) nodes;   /* producers before readers */
    const char *origin;          /* given to each new node, if not NULL */
};

/* Everything lives in `arena`, and strings and data passed in must live as long. */
struct graph *graph_create(struct arena *arena);
expr graph_add_symbol(struct graph *g, const char *name, int64_t min, int64_t typical, int64_t max);
int graph_add_fault(struct graph *g, const char *message);
struct value *graph_add_value(struct graph *g, enum dtype type, const struct shape *shape);
struct value *graph_add_input(struct graph *g, const char *name, enum dtype type,
                              const struct shape *shape);
/* `data` is aligned for the type, and not NULL even when the shape is empty. */
struct value *graph_add_constant(struct graph *g, enum dtype type, const struct shape *shape,
                                 const void *data);
void graph_add_output(struct graph *g, const char *name, struct value *value);
/* Each symbol's typical size, for expr_evaluate(). */
const int64_t *graph_typical_sizes(struct graph *g);

/* Both return false if the fact can never hold. Expressions built later assume it; older ones do
 * after expr_rewrite() with no rule. */
bool graph_require(struct graph *g, expr holds, const char *message);
bool graph_require_equal(struct graph *g, expr a, expr b, const char *message);

/* Shapes. */
expr shape_size(struct graph *g, const struct shape *shape);
bool shape_is_static(const struct shape *shape);
bool shape_equal(const struct shape *a, const struct shape *b);
/* Between a position and its row-major offset. */
expr shape_flatten(struct graph *g, const struct shape *shape, const expr *index);
struct position shape_unflatten(struct graph *g, const struct shape *shape, expr offset);

/* The element at a row-major offset as a uniform expression, if it depends only on constants and
 * symbols; else NULL. This is how Shape -> Gather -> Concat -> Reshape costs no kernel. */
expr value_element(struct graph *g, struct value *value, int64_t offset);

/* Building a node: create it, add axes, accumulate, store. The first store appends it to the
 * graph, so every value that it loads must exist by then. An axis of extent 1 is the constant 0. */
struct node *node_create(struct graph *g, enum node_kind kind);
expr node_add_outer(struct graph *g, struct node *node, expr extent);
expr node_add_inner(struct graph *g, struct node *node, expr extent);
/* One outer axis for each dimension. */
struct position node_add_outers(struct graph *g, struct node *node, const struct shape *shape);
/* Both return the accumulator's result. Accumulate f16 and bf16 as f32. */
expr node_accumulate(struct graph *g, struct node *node, enum expr_op op, expr term);
expr node_contract(struct graph *g, struct node *node, expr term, expr factor);
struct value *node_store(struct graph *g, struct node *node, const struct shape *shape,
                         const expr *index, expr element);

/* Reading a node. */
union scalar accumulator_identity(const struct accumulator *accumulator);
/* Whether the store runs for the inner axes too. */
bool store_spans_inner(const struct node *node, const struct store *store);
/* The product of the extents of the axes in a var_bit() mask. */
expr node_extent(struct graph *g, const struct node *node, uint64_t axes);
/* The distinct parts of all its expressions, each after its arguments. */
struct expr_list node_parts(struct graph *g, const struct node *node);

struct value_list {
    struct value **items;
    int count;
    int capacity;
};
/* The distinct values that it loads. */
struct value_list node_sources(struct graph *g, const struct node *node);

/* Changing a node. */
/* A copy that can be changed without touching the original. It is not in the graph. */
struct node *node_copy(struct graph *g, const struct node *node);
/* Gives the node the axes of `frame`; `replacements[n]` is old axis n in terms of those. */
void node_change_axes(struct graph *g, struct node *node, const struct node *frame,
                      const expr *replacements);
void node_rewrite(struct graph *g, struct node *node, expr_rule rule, void *context);
void node_substitute(struct graph *g, struct node *node, const expr *replacements, int count);
void node_inherit_origins(struct graph *g, struct node *node, const struct node *from);

#endif
