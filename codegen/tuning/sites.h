/* The places in a graph where a schedule can be tuned. Equal nodes are one site. */
#ifndef CODEGEN_TUNING_SITES_H
#define CODEGEN_TUNING_SITES_H

#include "ir/graph.h"

struct site {
    uint64_t key;        /* the same in every model that has such a node */
    LIST(int) positions; /* in the graph's nodes */
    /* For one of the nodes, at the typical sizes. */
    double operations;
    double bytes; /* of all its tensors */
    double weight_bytes;
};

struct site_list {
    struct site *items;
    int count;
    int capacity;
};

struct site_list find_sites(struct graph *g);

static inline const struct node *site_node(const struct graph *g, const struct site *site)
{
    return g->nodes.items[site->positions.items[0]];
}

#endif
