/* Turns a map, a reduction or a contraction into kernels: picks the template and its schedule. */
#ifndef CODEGEN_TEMPLATES_DISPATCH_H
#define CODEGEN_TEMPLATES_DISPATCH_H

#include "codegen/plan/plan.h"
#include "codegen/templates/simple/simple.h"
#include "codegen/templates/tiled/variants.h"

enum {
    MOST_JOINED_MAPS = 8
};

/* What it takes to write a launch again, together with the next. */
struct joinable {
    const struct launch *launch; /* NULL if it is neither of these */
    expr applies;
    int map_count;
    struct scheduled_map maps[MOST_JOINED_MAPS];
    const struct contraction *matvec;
};

/* At any sizes, at most one of them has work-items, or an attention's parts and their merger. */
struct launches {
    int count;
    struct step steps[MAX_VARIANTS + 1];
    expr needs_helpers; /* at which sizes; NULL if at all */
    struct joinable last;
};

/* May change the node, and append helpers to the graph that must run before it, such as the maps
 * that pack its operands. */
struct launches write_launches(const struct generator *gen, struct node *node, bool is_helper);

/* Leaves the launches among the steps with no work-items, except at the sizes where it holds. */
void restrict_launches(struct graph *g, struct step *steps, int count, expr condition);

/* For a contraction on a target with local memory. */
const struct tiling *tiling_for(const struct target *target, const struct node *node);

/* For the files that do so for one family of templates. */
bool is_forced(const struct generator *gen, enum template_kind kind);
void add_launch(const struct generator *gen, struct launches *list, const struct launch *launch,
                expr applies);
void write_blocked_kernel(const struct generator *gen, struct contraction *c,
                          struct launches *list);
/* Whether the matrix-vector template serves the node at all sizes. If so, it writes that. */
bool write_lone_matvec(const struct generator *gen, const struct node *node, struct launches *list);
/* Lets that template take over at the sizes that suit it. `prepared` is what the others read. */
void add_matvec_variant(const struct generator *gen, const struct node *node,
                        const struct contraction *prepared, struct launches *list);
void write_simple_kernel(const struct generator *gen, struct node *node, struct launches *list);

#endif
