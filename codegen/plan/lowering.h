/* Lowering adapts the optimised graph to one target, in passes that are verified like any others.
 * It works on a copy, so a target's plan never depends on which other targets are built. */
#ifndef CODEGEN_PLAN_LOWERING_H
#define CODEGEN_PLAN_LOWERING_H

#include "codegen/lower/key_ranges.h"
#include "codegen/plan/plan.h"
#include "codegen/templates/template.h"

/* A node of the lowered graph, and what has been decided about its kernel. */
struct lowered_node {
    struct problem problem;
    bool is_helper; /* lowering added it to do a part of a later node's work */
    /* Chosen already for a node whose operands are packed to suit them; otherwise empty. */
    struct variants variants;
};

struct lowering {
    const struct plan_request *request;
    struct generator gen;
    LIST(struct lowered_node *) nodes; /* in step with the graph's */
    struct concats *concats;
    struct key_ranges_list key_ranges; /* those computed since the last control node */
};

/* False only if the observer stops it, or a pass has a fault. */
bool lower_graph(const struct graph *g, const struct plan_request *request, struct lowering *out,
                 struct error *err);

/* Whether it is one of the two nodes that a fused attention's last node does the work of. */
static inline bool is_absorbed(const struct lowered_node *n)
{
    return n->problem.attention && n->problem.node != n->problem.attention->mixture;
}

#endif
