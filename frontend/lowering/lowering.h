/* The state of one model on its way into the IR, and the stages that it passes through. */
#ifndef FRONTEND_LOWERING_LOWERING_H
#define FRONTEND_LOWERING_LOWERING_H

#include "base/names.h"
#include "frontend/files/protobuf.h"
#include "frontend/frontend.h"
#include "frontend/limits.h"
#include "frontend/lowering/guesses.h"
#include "ir/expr_map.h"

/* Opsets of the default domain. */
enum {
    /* Many operators have no row before this one. */
    OLDEST_COMPLETE_OPSET = 6,
    /* A later one is read as this one, with a notice. */
    NEWEST_OPSET = 29
};

/* What a name stands for. Most sequences have a known length, and optionals a known presence, so
 * both are tuples of tensors; an optional that holds something is the thing that it holds. */
enum datum_kind {
    DATUM_TENSOR,
    DATUM_SEQUENCE,
    DATUM_OPEN_SEQUENCE, /* see open_sequence.h */
    DATUM_ABSENT,        /* an optional that holds nothing */
    DATUM_OMITTED        /* a function's input that the call leaves out */
};

struct datum {
    enum datum_kind kind;
    struct value_list tensors;
    unsigned ragged; /* of an open sequence: a bit for each axis where its elements may differ */
    const char *input_to_bind; /* that leaves a sequence's length open, or NULL */
};

/* An element that the host has read from the device. */
struct fetched {
    expr element;
    expr symbol;
};

/* The files, which are read once for all forms. */
struct sources {
    const struct onnx_source *source;
    const struct frontend_options *options;
    Onnx__ModelProto *model;
    Onnx__ModelProto *prelude; /* or NULL */
    struct names decoded;      /* of struct host_tensor, by the address of its message */
};

struct lowering {
    struct graph *g;
    struct guesses *guesses;
    const struct onnx_source *source;
    const Onnx__ModelProto *model;
    const struct frontend_options *options;
    struct notices *notices;
    struct names functions;       /* of Onnx__FunctionProto */
    LIST(struct fetched) fetched; /* in the open regions */
    struct expr_map fetched_at;   /* from an element to 1 + its position there */
    struct expr_list counters;    /* of the open loops */
    int depth;                    /* of the nodes that are being lowered, one inside another */
    int nested_count;             /* of the nodes lowered so far inside others */
    struct names *decoded;        /* the sources' */
    size_t memory_limit;          /* of the arena; only functions and nested graphs use it up */
    struct string_table *strings; /* see labels.h; NULL until there are any */

    bool is_prelude;
    struct names fed;          /* of struct value: the inputs that the prelude computes */
    struct names prelude_dims; /* the `dim` options that the prelude has used */
};

struct opsets {
    Onnx__OperatorSetIdProto *const *items; /* a later one overrides an earlier */
    size_t count;
};

/* The model's graph, or one call of a function. */
struct frame {
    const struct frame *caller;
    const Onnx__FunctionProto *function;
    struct opsets opsets;
    struct names attributes; /* of Onnx__AttributeProto: the call's, and the defaults */
    const char *prefix;      /* of its nodes' labels */
};

/* The names of one graph or function. A graph inside a node sees those round it too. */
struct scope {
    struct lowering *lowering;
    struct scope *outer;
    const struct frame *frame;
    struct names initialisers; /* of Onnx__TensorProto */
    struct names data;         /* of struct datum */
};

struct onnx_nodes {
    const Onnx__NodeProto **items;
    int count;
    int capacity;
};

struct name_list {
    const char **items;
    int count;
    int capacity;
};

struct operator_summary {
    const char *name; /* with its domain in front, unless that is the default */
    int count;
    bool supported;
};

struct operator_list {
    struct operator_summary *items;
    int count;
    int capacity;
};

/* ---- One form of a model (load.c) ---- */

bool read_sources(struct arena *arena, const struct onnx_source *source,
                  const struct frontend_options *options, struct sources *sources,
                  struct error *err);
/* Fills an empty graph. */
bool lower_sources(struct graph *g, struct sources *sources, struct guesses *guesses,
                   struct notices *notices, struct error *err);

/* ---- Scopes (scope.c) ---- */

struct datum *tensor_datum(struct arena *arena, struct value *tensor);
struct datum *empty_datum(struct arena *arena, enum datum_kind kind);
/* Such as "a sequence". */
const char *datum_noun(const struct datum *datum);
bool is_open_sequence(const struct datum *datum);
bool is_sequence(const struct datum *datum);
/* The same kind of thing, of other tensors. It advances `*tensors` past those that it takes. */
struct datum *datum_like(struct arena *arena, const struct datum *datum, struct value ***tensors);
struct name_list output_names(struct arena *arena, const Onnx__GraphProto *graph);

bool scope_add_initialisers(struct scope *scope, const Onnx__GraphProto *graph, struct error *err);
void scope_define(struct scope *scope, const char *name, struct datum *datum);
/* A function's or a loop's tensor is decoded once, however often that is lowered. */
bool decode_constant(struct lowering *lowering, const Onnx__TensorProto *proto,
                     struct value **constant, struct error *err);
/* Decodes an initialiser when it is first asked for. */
bool scope_find(struct scope *start, const char *name, struct datum **datum, struct error *err);
/* Orders the nodes that `wanted` depends on, and checks that they are supported. */
bool scope_plan(const struct scope *scope, Onnx__NodeProto *const *nodes, size_t count,
                struct name_list wanted, struct onnx_nodes *order, struct error *err);
bool scope_lower(struct scope *scope, const struct onnx_nodes *order, struct name_list wanted,
                 struct datum **results, struct error *err);
/* One argument for each of the graph's inputs, and one result for each output. */
bool lower_subgraph(struct scope *outer, const Onnx__GraphProto *graph,
                    struct datum *const *arguments, struct datum **results, struct error *err);

/* ---- Functions (functions.c) ---- */

bool index_functions(struct arena *arena, const Onnx__ModelProto *model, struct names *functions,
                     struct error *err);
/* In expansion.c. */
bool check_expansion(const struct lowering *lowering, struct error *err);
/* The function that a node calls, or NULL. A row of the operator table goes before it. */
const Onnx__FunctionProto *find_function(struct arena *arena, const struct names *functions,
                                         const Onnx__NodeProto *node);
struct opsets function_opsets(struct arena *arena, struct opsets caller,
                              const Onnx__FunctionProto *function);

/* ---- The prelude (prelude.c) ---- */

/* Options that name the prelude's inputs go to `own`, and the others to `rest`. */
void share_options(struct arena *arena, const Onnx__GraphProto *prelude,
                   const struct frontend_options *all, struct frontend_options *own,
                   struct frontend_options *rest);
/* Each of the prelude's outputs feeds the input of its name, or else the first one that is left. */
bool feed_inputs(struct lowering *main, struct name_list names, struct datum *const *results,
                 struct error *err);

/* ---- The other stages ---- */

/* The nodes that the named tensors depend on, each after its producers. */
bool order_nodes(struct arena *arena, Onnx__NodeProto *const *nodes, size_t count,
                 struct name_list wanted, struct onnx_nodes *order, struct error *err);
/* Adds the inputs and their symbols to the graph, and turns bound inputs into constants. */
bool declare_inputs(struct scope *scope, struct error *err);
bool lower_node(struct scope *scope, const Onnx__NodeProto *node, struct error *err);

static inline struct opsets model_opsets(const Onnx__ModelProto *model)
{
    return (struct opsets){model->opset_import, model->n_opset_import};
}

/* In summary.c. */
const struct model_metadata *read_metadata(struct arena *arena, const Onnx__ModelProto *model);

/* "" for the default domain, which has two names. */
const char *plain_domain(const char *domain);
/* The version at which a domain is imported, or 0. */
int64_t opset_of(struct opsets opsets, const char *domain);
/* The operators of some nodes, of the graphs inside them and of the functions that they call, in
 * order of appearance. */
struct operator_list list_operators(struct arena *arena, const struct names *functions,
                                    struct opsets opsets, const Onnx__NodeProto *const *nodes,
                                    size_t count);
/* The node's name; failing that, its operator and first output. */
const char *node_label(struct arena *arena, const Onnx__NodeProto *node);

#endif
