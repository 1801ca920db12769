/* Finds the nodes that the provider can tell it cannot take, without compiling anything. */
#ifndef PROVIDER_GRAPH_OBSTACLES_H
#define PROVIDER_GRAPH_OBSTACLES_H

#include "provider/graph/graph.h"

/* Sets the `obstacle` of such nodes. `opsets` is any graph of the same model. */
void find_obstacles(const struct scope *s, struct graph *g, const OrtGraph *opsets,
                    bool has_float64);

/* The operator's name, with its domain unless that is ONNX's own. */
const char *operator_name(const struct scope *s, const struct node *node);

#endif
