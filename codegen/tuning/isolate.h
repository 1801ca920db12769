/* Copies a kernel's nodes into a graph of their own, to be named and run apart from their model. */
#ifndef CODEGEN_TUNING_ISOLATE_H
#define CODEGEN_TUNING_ISOLATE_H

#include "ir/graph.h"

enum {
    MAX_WORKLOAD_NODES = 3
};

/* What one kernel computes: a map, a reduction, a contraction, or the nodes of an attention. Each
 * node but the last has one result, which only the next one reads. */
struct workload {
    int count;
    struct node *nodes[MAX_WORKLOAD_NODES];
};

static inline struct node *workload_end(const struct workload *workload)
{
    return workload->nodes[workload->count - 1];
}

struct isolated {
    struct graph *g;           /* has the nodes' symbols, none of them late, and no nodes */
    struct workload workload;  /* has no origins */
    struct value_list sources; /* what it loads: constants, and tensors that nothing computes */
};

/* It leaves `from` as it was, and shares its constants. */
struct isolated isolate(struct graph *from, const struct workload *workload, struct arena *arena);
/* With plain operations for exact ones, which tuning files do not tell apart. */
struct isolated isolate_for_key(struct graph *from, const struct workload *workload,
                                struct arena *arena);
/* The same for workloads that differ only in names and in the elements of their constants. */
uint64_t isolated_key(const struct isolated *alone);

#endif
