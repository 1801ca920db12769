/* A graph that ONNX Runtime offers, read into plain structs. It points into ONNX Runtime's own, so
 * it lasts only for the call in which that was offered. */
#ifndef PROVIDER_GRAPH_GRAPH_H
#define PROVIDER_GRAPH_GRAPH_H

#include "provider/support/scope.h"

enum {
    UNKNOWN_RANK = -1
};

struct shape {
    int32_t rank;
    int64_t *dims;      /* negative where the size varies */
    const char **names; /* of those that vary; NULL, or "" for one without a name */
};

struct value {
    const OrtValueInfo *info;
    const char *name;
    const OrtTypeInfo *type;           /* NULL if ONNX Runtime does not know it */
    ONNXTensorElementDataType element; /* undefined (0) unless it is a tensor */
    struct shape shape;
    struct node *producer; /* in the same graph, or NULL */
    const void *stored;    /* a constant's elements in the session's store, once they are there */
    bool is_constant;
    bool is_captured; /* it comes from a graph around this one */
    bool is_output;   /* of the graph */
};

struct node {
    const OrtNode *handle;
    size_t id;
    const char *name; /* unique, and made up if the model gives none */
    const char *op_type;
    const char *domain;
    bool is_assigned; /* a provider has it already */
    /* Its inputs, and after them what its subgraphs capture. An input or an output that is left out
     * is NULL. */
    struct value **uses;
    size_t input_count;
    size_t use_count;
    struct value **outputs;
    size_t output_count;
    struct graph *subgraphs;
    const char **subgraph_names; /* those of their attributes */
    size_t subgraph_count;

    const char *obstacle; /* why the provider does not take it; NULL if it does */
};

struct graph {
    const OrtGraph *handle;
    struct node *nodes; /* each comes after those whose outputs it uses */
    size_t node_count;
    struct value *values; /* all that the nodes use or produce */
    size_t value_count;
};

struct graph read_graph(const struct scope *s, const OrtGraph *handle);
/* A graph of just one node, such as a fused one or the parent of a subgraph. */
struct graph read_lone_node(const struct scope *s, const OrtNode *handle);
/* NULL if no node of the graph uses or produces it. */
struct value *find_graph_value(const struct graph *g, const OrtValueInfo *info);
struct value read_value_info(const struct scope *s, const OrtValueInfo *info);

/* The values that one of ONNX Runtime's pairs of functions lists, such as Graph_GetInputs. */
#define LIST_VALUES(s, owner, Kind, Things, list, count)                                           \
    do {                                                                                           \
        must(s, (s)->api->Kind##_GetNum##Things(owner, &(count)));                                 \
        (list) = NEW(s, const OrtValueInfo *, count);                                              \
        must(s, (s)->api->Kind##_Get##Things(owner, list, count));                                 \
    } while (0)

/* An attribute's contents, followed by a zero byte. */
void *read_attribute(const struct scope *s, const OrtOpAttr *attribute, OrtOpAttrType type,
                     size_t *bytes);
/* The same by name, or NULL if the node has none. */
void *find_attribute(const struct scope *s, const struct node *node, const char *name,
                     OrtOpAttrType type, size_t *bytes);

/* The shape and the element type of a tensor that exists. */
struct shape read_tensor_shape(const struct scope *s, const OrtValue *tensor,
                               ONNXTensorElementDataType *element);

#endif
