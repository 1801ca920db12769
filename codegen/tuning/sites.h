/* The places in a graph where a schedule can be tuned. Equal kernels are one site. */
#ifndef CODEGEN_TUNING_SITES_H
#define CODEGEN_TUNING_SITES_H

#include "codegen/target/target.h"
#include "codegen/tuning/isolate.h"

struct site {
    uint64_t key;             /* the same in every model that has such a kernel */
    struct workload workload; /* the first of them */
    LIST(int) positions;      /* of each one's last node, in the graph's nodes */
    /* For one of them, at the typical sizes. */
    double operations;
    double bytes; /* of all its tensors */
    double weight_bytes;
};

struct site_list LIST_OF(struct site);

struct site_list find_sites(struct graph *g, const struct target *target);

#endif
