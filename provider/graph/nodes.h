/* Writes nodes, with their attributes and subgraphs, as fields of a GraphProto. */
#ifndef PROVIDER_GRAPH_NODES_H
#define PROVIDER_GRAPH_NODES_H

#include "provider/graph/weights.h"

/* Fails with ORT_NOT_IMPLEMENTED if ONNX Runtime cannot show all of the node. */
void put_node(struct wire *w, struct weights *weights, const struct node *node);
/* The type of a ValueInfoProto. */
void put_tensor_type(struct wire *w, ONNXTensorElementDataType element, const struct shape *shape);

#endif
