/* A group of nodes as an ONNX model of its own, which is what the compiler takes. It is kept for as
 * long as the session, since a run may show that the model must be compiled again. */
#ifndef PROVIDER_GRAPH_SOURCE_H
#define PROVIDER_GRAPH_SOURCE_H

#include "provider/graph/partition.h"
#include "provider/graph/weights.h"

struct port {
    const char *name;
    ONNXTensorElementDataType element;
    struct shape shape;
};

struct source {
    /* Fields of a ModelProto, and of its graph. The inputs are added for each compilation. */
    const uint8_t *model;
    size_t model_bytes;
    const uint8_t *graph;
    size_t graph_bytes;
    struct weights weights;
    struct port *inputs;
    size_t input_count;
    struct port *outputs;
    size_t output_count;
};

/* The source goes to `pool`, but for its weights. */
struct source export_group(const struct scope *s, struct pool *pool, struct store *store,
                           const struct graph *g, const struct group *group);
/* Whether the model states enough of the inputs to compile it before it runs. */
bool source_has_ranks(const struct source *source);
/* The whole model, with these shapes for its inputs. */
clonx_source assemble_source(const struct scope *s, const struct source *source,
                             const struct shape *shapes);

const char **list_port_names(const struct scope *s, const struct port *ports, size_t count);

/* A model that only lists the operators of `nodes` and their subgraphs, at the opsets of `g`. */
clonx_source export_operators(const struct scope *s, const OrtGraph *g, const struct graph *nodes);
/* A model that computes nothing. */
clonx_source export_nothing(const struct scope *s);

#endif
