/* A model as tensors (values) and the loop nests (nodes) that compute them. See docs/ir.md. */
#ifndef IR_GRAPH_H
#define IR_GRAPH_H

#include "base/error.h"
#include "ir/annotations.h"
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
    const struct value *whole;   /* the constant that this one is a slice of, or NULL */
    const struct labels *labels; /* what it stands for as an output, or NULL */
    struct node *producer;
    bool may_be_half; /* an f32 that is float16 in the model */
    int overflow;     /* of an f16: 1 + the fault to report if a store overflows, or 0 */
    /* Only in a graph that is lowered for a target: several stores fill it, each a part or each at
     * other sizes. The producer is the first of their nodes. */
    bool is_assembled;
    bool gave_literals; /* expr_load() has turned an element of this constant into a literal */
    expr *contents;     /* value_element()'s cache */
    uint64_t visit;     /* the last node_sources() that listed it */
};

struct value_list LIST_OF(struct value *);

enum node_kind {
    NODE_MAP,      /* stores only */
    NODE_REDUCE,   /* accumulators over the inner axes, one after another, then stores */
    NODE_CONTRACT, /* a reduce whose one accumulator sums term * factor */

    /* These are defined beside their builders, below. */
    NODE_SCAN,
    NODE_SORT,
    NODE_SCATTER,
    NODE_FILTER,

    /* Control nodes are the host's steps, with no axes and no stores. See ir/control.h. */
    NODE_READ,
    NODE_IF,
    NODE_ELSE,
    NODE_END_IF,
    NODE_LOOP,
    NODE_REPEAT,
    NODE_END_LOOP
};

/* Folds `term` over the inner axes, starting from the operator's identity. The term may use
 * earlier accumulators, as a softmax's sum uses its maximum. */
struct accumulator {
    enum expr_op op; /* ADD, MUL, MIN or MAX */
    expr term;
    expr factor; /* contractions only */
};

/* target[position] = element, which writes every element of the target exactly once. It runs for
 * each point of the outer axes; if the position uses an inner axis (never in a contraction), for
 * each point of all axes. */
struct store {
    struct value *target;
    struct position position;
    expr element;
};

/* `to` takes the contents of `from`, which has its type and shape. */
struct move {
    struct value *from;
    struct value *to;
};

struct move_list LIST_OF(struct move);

/* Gives a value to a late symbol: one that is set during the run, not by the inputs' shapes. The
 * run fails if the value is outside the symbol's range. */
struct definition {
    expr symbol;
    expr size; /* uniform; NULL in a read */
};

/* A fact about the symbols that the runtime checks and the simplifier may assume. It is kept as
 * it was stated: simplifying it afresh would assume it. */
struct requirement {
    expr holds;
    const char *message;
};

struct requirement_list LIST_OF(struct requirement);

/* The least precision that the user accepts. */
enum precision {
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_FP16
};

/* "fp32", "tf32" or "fp16". */
const char *precision_name(enum precision precision);

/* The `combine` of a scatter that overwrites. */
#define COMBINE_REPLACE OP_CONST

struct node {
    enum node_kind kind;
    int axis_count;
    expr axes[MAX_AXES]; /* axes[n] is variable n; no extent is the constant 1 */
    uint64_t inner;      /* var_bit() of the axes that are reduced */
    LIST(struct accumulator) accumulators;
    LIST(struct store) stores;
    LIST(const char *) origins; /* the model's nodes that this one came from */
    enum precision precision;   /* a kernel may round the operands of its products to this */
    int overflow;               /* 1 + the fault to report if that rounding overflows, or 0 */
    bool rounds;   /* its casts to f16 are asked for by the model, so widen_halves() leaves them */
    expr runs;     /* only in a lowered graph: the sizes at which the node runs; NULL for all */
    int64_t batch; /* likewise, and unless 0: only larger batches need it, such as this one */

    expr condition;         /* scatter, filter, if, else and loop; else NULL */
    expr limit;             /* filter, and sort if it has one; else NULL */
    enum expr_op combine;   /* scatter */
    struct move_list moves; /* scatter and control nodes */

    /* Control nodes. */
    struct value *fetched;   /* read */
    struct move_list stacks; /* repeat */
    LIST(struct definition) definitions;
    struct requirement_list requirements;
    int moment; /* counts the control nodes from 1, in the order that they were made */
};

struct node_list LIST_OF(struct node *);

struct symbol {
    const char *name;
    int64_t min; /* the range that the bundle accepts */
    int64_t max;
    int64_t typical; /* the size that schedules favour */
    expr size;       /* `size->moment` is 0 if the inputs decide it, and else it is a late symbol */
    const char *label; /* the model's name for it, if an earlier symbol has taken that; else NULL */
};

/* An input or output. Several outputs may share a value, which may be an input or a constant.
 * If `type` is not the value's, the port is packed: the value is its bytes, as u8 of rank 1. */
struct port {
    const char *name;
    struct value *value;
    struct shape shape; /* as declared: requirements never simplify an input's symbols away */
    enum dtype type;
    const struct labels *labels; /* of an output, or NULL */
};

/* Why a run fails when a kernel reports it. */
struct fault {
    const char *message;
    /* The compile option that cures it, as NAME=VALUE, or NULL if the data is at fault. The runtime
     * adds this remedy to the message. */
    const char *option;
};

/* An output that is an input of the next run. */
struct state {
    struct shape start; /* its first shape, in terms of the other inputs' symbols */
    bool must_be_set;   /* there is no such shape */
    bool grows;
    /* The state grows in place along the model's `axis`, which both ports then have first. The
     * output is a scatter that adds rows to a padded copy of the input. */
    bool appends;
    int axis;
};

/* Random operators mix two words of the run's key into their seeds. The first two words follow from
 * how many runs the session has made, and the others from that and the session's seed. */
enum {
    KEY_OF_RUN = 0,
    KEY_OF_SESSION = 2,
    KEY_WORDS = 4,
    KEY_WORD_BITS = 30
};

struct graph {
    struct arena *arena;
    struct expr_pool *pool;
    /* Costly results, for memo_lookup(): a network's layers repeat, so the search for one layer's
     * schedule can serve the others. A key starts with something unique to its user. */
    struct names memo;
    LIST(struct symbol) symbols;
    int64_t supposed_batch; /* unless 0, it replaces each input's typical sizes of 1 for a while */
    expr key[KEY_WORDS];    /* symbols for the words of the random key; NULL until used */
    struct requirement_list requirements; /* checked before the run; control nodes hold others */
    LIST(struct fault) faults;
    LIST(struct port) inputs;
    LIST(struct port) outputs;
    struct value_list values;     /* by id; dead ones too */
    struct node_list nodes;       /* producers before readers */
    const char *origin;           /* given to each new node, if not NULL */
    LIST(struct node *) controls; /* by moment - 1; dead ones too */

    const struct model_metadata *metadata; /* or NULL */

    double folding_limit; /* fold_constants() sets this budget, and counts its work below */
    double folding_done;

    enum precision precision;  /* the least that choose_precision() was allowed */
    LIST(struct state) states; /* their ports are the last inputs and outputs, in order */
};

/* Symbols of the inputs may share a label, and are then likely to be equal. */
static inline const char *symbol_label(const struct graph *g, expr symbol)
{
    const struct symbol *about = &g->symbols.items[symbol->number];
    return about->label ? about->label : about->name;
}

static inline struct port *state_input(const struct graph *g, int state)
{
    return &g->inputs.items[g->inputs.count - g->states.count + state];
}

static inline struct port *state_output(const struct graph *g, int state)
{
    return &g->outputs.items[g->outputs.count - g->states.count + state];
}

/* Everything lives in `arena`, and strings and data passed in must live as long. */
struct graph *graph_create(struct arena *arena);
/* The copy shares only constants' data and strings with the original, which it just reads. */
struct graph *graph_copy(struct arena *arena, const struct graph *from);
/* Empties the graph, for a pass that appends the nodes again with new ones between them. */
struct node_list take_nodes(struct graph *g);
expr graph_add_symbol(struct graph *g, const char *name, int64_t min, int64_t typical, int64_t max);
expr graph_key_word(struct graph *g, int word);
int graph_add_fault(struct graph *g, const char *message);
int graph_add_fault_with_option(struct graph *g, const char *message, const char *option);
struct value *graph_add_value(struct graph *g, enum dtype type, const struct shape *shape);
struct value *graph_add_input(struct graph *g, const char *name, enum dtype type,
                              const struct shape *shape);
/* `data` is aligned for the type, and not NULL even when the shape is empty. */
struct value *graph_add_constant(struct graph *g, enum dtype type, const struct shape *shape,
                                 const void *data);
/* The port takes the value's labels, so passes need not keep those. */
void graph_add_output(struct graph *g, const char *name, struct value *value);
/* Each symbol's typical size, for expr_evaluate(). */
const int64_t *graph_typical_sizes(struct graph *g);

/* Both return false if the fact can never hold. Expressions that are built later assume it, and
 * expr_rewrite() with no rule applies it to older ones. It is checked as soon as its symbols are
 * known. A fact stated in a region is checked only if that runs, and assumed only until it ends. */
bool graph_require(struct graph *g, expr holds, const char *message);
bool graph_require_equal(struct graph *g, expr a, expr b, const char *message);

/* Shapes. */
expr shape_size(struct graph *g, const struct shape *shape);
/* Simplifies the dimensions again, with all the facts that are assumed now. */
struct shape shape_simplified(struct graph *g, const struct shape *shape);
size_t constant_bytes(const struct value *value);
bool shape_is_static(const struct shape *shape);
bool shape_equal(const struct shape *a, const struct shape *b);
/* These convert between a position and its row-major offset. */
expr shape_flatten(struct graph *g, const struct shape *shape, const expr *index);
struct position shape_unflatten(struct graph *g, const struct shape *shape, expr offset);

/* The element at a row-major offset as a uniform expression, if it depends only on constants and
 * symbols; else NULL. This is how Shape -> Gather -> Concat -> Reshape costs no kernel. */
expr value_element(struct graph *g, struct value *value, int64_t offset);

/* Building a node: create it, add axes, accumulate, store. The first store appends it to the
 * graph, so every value that it loads must exist by then. An axis of extent 1 is the constant 0. */
struct node *node_create(struct graph *g, enum node_kind kind);
/* The same for a node that takes over some of another's work, and so has its origins. */
struct node *node_create_from(struct graph *g, enum node_kind kind, const struct node *from);
expr node_add_outer(struct graph *g, struct node *node, expr extent);
expr node_add_inner(struct graph *g, struct node *node, expr extent);
expr node_add_axis(struct graph *g, struct node *node, expr extent, bool is_inner);
/* One outer axis for each dimension. */
struct position node_add_outers(struct graph *g, struct node *node, const struct shape *shape);
/* Both return the accumulator's result. Accumulate f16 and bf16 as f32. */
expr node_accumulate(struct graph *g, struct node *node, enum expr_op op, expr term);
expr node_contract(struct graph *g, struct node *node, expr term, expr factor);
struct value *node_store(struct graph *g, struct node *node, const struct shape *shape,
                         const expr *index, expr element);
/* Makes the node the producer of a value that exists already. */
void node_add_store(struct graph *g, struct node *node, struct store store);

/* An inner axis of extent 1 is left out, so the next four kinds of node may lack theirs. The passes
 * turn such scans, sorts and filters into maps, so codegen never meets one. */

/* A scan has one inner axis and is built like a reduce. An accumulator's result is the fold of its
 * terms up to and including this point. No term uses an accumulator, and every store's position
 * uses the inner axis. To go backwards or leave a point out, change the indices. */

/* A sort orders the points of its one inner axis by keys, of which the first matters most. Ties
 * keep their order, in either direction. NaN is above all else and ties with NaN; -0 ties with 0.
 * A key is an accumulator: OP_MIN ascends and OP_MAX descends. */
void node_add_key(struct graph *g, struct node *node, expr key, bool descending);
/* The sort's only store. In `index` the inner axis is the rank in the order, and the element
 * (accumulator 0, as i32) is the point of the inner axis that has this rank. If the node is given
 * a `limit`, a uniform index, kernels store only the ranks below that, so nothing may use others.
 */
struct value *node_store_order(struct graph *g, struct node *node, const struct shape *shape,
                               const expr *index);

/* A scatter's only store. The result starts as `base` (`moves[0]`). At each point where
 * `condition` holds, result[index] becomes `element`, or itself combined with that by ADD, MUL,
 * MIN or MAX. Elsewhere `index` and `element` are not evaluated. `index` may load. Points that
 * differ in an outer axis never share an index; those of the inner axes run in row-major order.
 * A NULL condition becomes `true`. After the passes, `base` is a kernel's result in the same
 * region that nothing else reads, not even this node, so the result can take its buffer. */
struct value *node_scatter(struct graph *g, struct node *node, struct value *base,
                           const expr *index, expr element, enum expr_op combine, expr condition);

/* A filter's only store, of bool. It has two inner axes of one extent: first the candidate i,
 * then the rival j. Going up from 0, i is kept if `eligible` (`condition`) holds, fewer than
 * `limit` are kept so far, and `conflicts` (the term of accumulator 0) holds for no kept j < i.
 * Only `conflicts` uses j. `limit` is an index that may load but uses no inner axis. The element
 * is accumulator 0, which says whether i is kept. */
struct value *node_filter(struct graph *g, struct node *node, const struct shape *shape,
                          const expr *index, expr eligible, expr conflicts, expr limit);

/* Reading a node. */
static inline bool node_is_control(const struct node *node)
{
    return node->kind >= NODE_READ;
}

/* A scan, a sort, a scatter or a filter. */
static inline bool is_ordered(const struct node *node)
{
    return node->kind >= NODE_SCAN && node->kind <= NODE_FILTER;
}

union scalar accumulator_identity(const struct accumulator *accumulator);
/* The store that writes this value, which must be a kernel's result. */
const struct store *store_of(const struct value *value);
/* Whether the store runs for the inner axes too. */
bool store_spans_inner(const struct node *node, const struct store *store);
/* Whether any of them does. */
bool node_stores_inner(const struct node *node);
/* The inner axes that such a store runs for: all but a filter's rival. */
uint64_t stored_inner_axes(const struct node *node);
/* The product of the extents of the axes in a var_bit() mask. */
expr node_extent(struct graph *g, const struct node *node, uint64_t axes);
/* The distinct parts of all its expressions, each after its arguments. */
struct expr_list node_parts(struct graph *g, const struct node *node);
/* The same in a scratch list, which the next listing of any node's parts or sources overwrites. */
struct expr_list node_parts_briefly(struct graph *g, const struct node *node);

/* The distinct values that it loads, fetches, moves or stacks. */
struct value_list node_sources(struct graph *g, const struct node *node);
bool node_reads(struct graph *g, const struct node *node, const struct value *value);

/* Changing a node. */
/* A copy of a kernel's node that can be changed without touching the original. It is not in the
 * graph. */
struct node *node_copy(struct graph *g, const struct node *node);
/* Gives the node the axes of `frame`; `replacements[n]` is old axis n in terms of those. */
void node_change_axes(struct graph *g, struct node *node, const struct node *frame,
                      const expr *replacements);
void node_rewrite(struct graph *g, struct node *node, expr_rule rule, void *context);
/* From now on the node runs only at the sizes where the uniform condition holds too. */
void node_restrict(struct graph *g, struct node *node, expr condition);
void node_inherit_origins(struct graph *g, struct node *node, const struct node *from);

#endif
