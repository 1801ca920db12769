/* Tells ONNX Runtime's log what the provider took of a graph, what it declined, and why. */
#ifndef PROVIDER_SESSION_REPORT_H
#define PROVIDER_SESSION_REPORT_H

#include "provider/graph/graph.h"

void report_claims(const struct scope *s, const struct graph *g, size_t piece_count,
                   const char *device);

#endif
