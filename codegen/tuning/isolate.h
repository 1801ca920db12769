/* Copies a kernel's nodes into a graph of their own, to be hashed or timed without the model. */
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

/* It leaves `from` as it was, and shares its constants. A copy that is made for its key has plain
 * operations for the correctly rounded ones, because tuning files do not tell those apart. */
struct isolated isolate(struct graph *from, const struct workload *workload, bool is_for_key,
                        struct arena *arena);
/* A hash that is the same for workloads that differ only in names and in their weights' values. */
uint64_t isolated_key(const struct isolated *alone);

#endif
