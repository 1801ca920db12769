/* Turns a map, a reduction or a contraction into kernels: picks the template and its schedule. */
#ifndef CODEGEN_DISPATCH_H
#define CODEGEN_DISPATCH_H

#include "codegen/cost.h"
#include "codegen/plan.h"

/* At any sizes, at most one of them has work-items. */
struct launches {
    int count;
    struct step steps[MAX_VARIANTS];
};

/* May change the node, and append helpers to the graph that must run before it, such as the maps
 * that pack its operands. */
struct launches write_launches(const struct generator *gen, struct node *node, bool is_helper);

/* For a contraction on a target with local memory. */
const struct tiling *tiling_for(const struct target *target, const struct node *node);

/* For the files that do so for one family of templates. */
bool is_forced(const struct generator *gen, enum template_kind kind);
void add_launch(const struct generator *gen, struct launches *list, const struct launch *launch,
                expr applies);
void write_blocked_kernel(const struct generator *gen, struct contraction *c,
                          struct launches *list);
void write_simple_kernel(const struct generator *gen, struct node *node, struct launches *list);

#endif
