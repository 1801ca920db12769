/* The state of one model on its way into the IR, and the stages that it passes through. */
#ifndef FRONTEND_LOWERING_H
#define FRONTEND_LOWERING_H

#include "frontend/frontend.h"
#include "frontend/names.h"
#include "frontend/protobuf.h"

/* Opsets of the default domain. */
enum {
    /* Many operators have no row before this one. */
    OLDEST_COMPLETE_OPSET = 6,
    /* A later one may have changed what any operator means. */
    NEWEST_OPSET = 27
};

struct lowering {
    struct graph *g;
    const char *path;
    const Onnx__ModelProto *model;
    const struct frontend_options *options;
    struct frontend_report *report;
    struct names initialisers; /* of Onnx__TensorProto */
    struct names values;       /* of struct value */
};

struct node_list {
    const Onnx__NodeProto **items;
    int count;
    int capacity;
};

struct operator_list {
    struct operator_summary *items;
    int count;
    int capacity;
};

/* The nodes that the named tensors depend on, each after its producers. */
bool order_nodes(struct arena *arena, const Onnx__GraphProto *graph, const char *const *wanted,
                 int wanted_count, struct node_list *order, struct error *err);
/* Adds the inputs and their symbols to the graph, and turns bound inputs into constants. */
bool declare_inputs(struct lowering *lowering, struct error *err);
/* Decodes an initialiser when it is first asked for. */
bool lowering_find_value(struct lowering *lowering, const char *name, struct value **value,
                         struct error *err);
bool lower_node(struct lowering *lowering, const Onnx__NodeProto *node, struct error *err);

/* The version at which the model imports a domain ("" is the default one), or 0. */
int64_t model_opset(const Onnx__ModelProto *model, const char *domain);
/* The operators of some nodes and of the graphs inside them, in order of appearance. */
struct operator_list list_operators(struct arena *arena, const Onnx__ModelProto *model,
                                    const Onnx__NodeProto *const *nodes, size_t count);
/* The node's name; failing that, its operator and first output. */
const char *node_label(struct arena *arena, const Onnx__NodeProto *node);

#endif
