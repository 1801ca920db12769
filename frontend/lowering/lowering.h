/* The state of one model while it is lowered to the IR, and the stages of that work. */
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

/* What a name in an ONNX graph stands for: a datum. Most sequences have a length that is known when
 * compiling, so they are lists of tensors. An optional is whatever it holds, or else
 * DATUM_ABSENT. */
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

/* The names that one graph or function defines. A subgraph also sees those of the graphs around
 * it. */
struct scope {
    struct lowering *lowering;
    struct scope *outer;
    const struct frame *frame;
    struct names initialisers; /* of Onnx__TensorProto */
    struct names data;         /* of struct datum */
};

struct onnx_nodes LIST_OF(const Onnx__NodeProto *);

struct name_list LIST_OF(const char *);

struct operator_summary {
    const char *name; /* with its domain in front, unless that is the default */
    int count;
    bool supported;
};

struct operator_list LIST_OF(struct operator_summary);

/* ---- Scopes (scope.c) ---- */

struct datum *tensor_datum(struct arena *arena, struct value *tensor);
struct datum *empty_datum(struct arena *arena, enum datum_kind kind);
/* Such as "a sequence". */
const char *datum_noun(const struct datum *datum);
bool is_open_sequence(const struct datum *datum);
bool is_sequence(const struct datum *datum);
/* Copies a datum's structure, filling it with the next values of `*tensors`, which it advances. */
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
/* The model's function that a node calls, or NULL. Our own operator of that name takes
 * precedence. */
const Onnx__FunctionProto *find_function(struct arena *arena, const struct names *functions,
                                         const Onnx__NodeProto *node);
struct opsets function_opsets(struct arena *arena, struct opsets caller,
                              const Onnx__FunctionProto *function);

/* ---- The other stages ---- */

/* The nodes that the named tensors depend on, each after its producers. */
bool order_nodes(struct arena *arena, Onnx__NodeProto *const *nodes, size_t count,
                 struct name_list wanted, struct onnx_nodes *order, struct error *err);
bool lower_node(struct scope *scope, const Onnx__NodeProto *node, struct error *err);

static inline struct opsets model_opsets(const Onnx__ModelProto *model)
{
    return (struct opsets){model->opset_import, model->n_opset_import};
}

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
