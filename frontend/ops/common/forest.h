/* Decision trees, whichever operator described them. Every row walks every tree at once. */
#ifndef FRONTEND_OPS_COMMON_FOREST_H
#define FRONTEND_OPS_COMMON_FOREST_H

#include "frontend/lowering/op.h"

/* How a feature compares with a split. */
enum outcome {
    IS_BELOW = 1,
    IS_EQUAL = 2,
    IS_ABOVE = 4,
    IS_NAN = 8
};

/* Nodes have numbers: first the leaves from 0, and then the branches. */
struct branch {
    int next[2]; /* the nodes to go to if the test fails, and if it holds */
    int feature;
    int accepts; /* the outcomes for which the test holds */
    double split;
};

struct leaf_weight {
    int leaf;
    int target;
    double weight;
};

/* The caller checks that all numbers are in range. */
struct forest {
    int leaves;
    int targets;
    LIST(struct branch) branches;
    LIST(int32_t) roots;
    LIST(struct leaf_weight) weights;

    /* forest_walk() sets these. */
    enum dtype type;
    struct subtree *subtrees; /* by node */
    struct value *reached;    /* the leaf for each [tree, row]; that order keeps a tree in cache */
};

/* `rows` is [row, feature], of f32 or f64; splits and weights take that type. */
void forest_walk(struct op *op, struct forest *f, struct value *rows);
/* [row, target]: the weights of the leaves that were reached, folded by OP_ADD, OP_MIN or OP_MAX.
 * A target that none of them weighs gets the fold's identity. A sum may be taken `in_order`, tree
 * by tree: votes often tie, and the order decides how each total rounds. */
struct value *forest_fold(struct op *op, const struct forest *f, enum expr_op fold, bool in_order);

#endif
