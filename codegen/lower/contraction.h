/* Views any contraction as a batched GEMM, by flattening its axes into four: batch, m, n and k. For
 * a convolution that is an implicit GEMM, in which operand A finds its pixel from m and k. */
#ifndef CODEGEN_LOWER_CONTRACTION_H
#define CODEGEN_LOWER_CONTRACTION_H

#include "codegen/source/kernel.h"
#include "codegen/target/target.h"

/* The variables' numbers in the expressions below. */
enum flat_axis {
    AXIS_BATCH,
    AXIS_M,
    AXIS_N,
    AXIS_K,
    FLAT_AXES
};

struct operand {
    expr element;        /* over batch, k and its own axis */
    enum dtype bytes;    /* in an integer product, U8 or I8: what `element` widens to i32 */
    enum flat_axis own;  /* m or n */
    expr readable;       /* the extent of its own axis, with any zeros that packing added */
    expr padded_depth;   /* the same along k, if that is padded; else NULL */
    bool packs_at_load;  /* it is a weight, and a packed copy would not be much larger */
    bool runs_along_own; /* its neighbours in memory differ in its own axis, not in k */
    /* Weights may be a stack of matrices, among which data chooses, as in a mixture of experts.
     * The element then depends on this variable instead of the batch. Otherwise both are NULL. */
    expr matrix;
    expr choice; /* that variable's value, over batch */
};

struct flat_store {
    const struct value *target;
    expr address;
    expr element;
};

struct contraction {
    const struct node *node;
    enum dtype sum_type; /* and that of the operands' elements: F32, or I32 in an integer product */
    expr extents[FLAT_AXES];
    expr point[MAX_AXES]; /* the node's axes in terms of the flat ones, */
    expr flat[FLAT_AXES]; /* and the other way round */
    expr k_run; /* k is a whole number of runs of this length, each along one of the node's axes */
    /* Over batch and m: false from the first row on whose sums no store uses. NULL if all count. */
    expr row_guard;
    struct operand a;
    struct operand b; /* its axis, n, is the one that vectors lie along */
    LIST(struct flat_store) stores;
};

/* Whether it sums products of bytes as i32. Each operand is then a widened byte, or 0 under a
 * guard: fold_zero_points() has moved any zero points into the epilogue. */
bool is_integer_product(const struct node *node);
/* Whether a contraction's term becomes operand B, and its factor A. */
bool term_holds_columns(struct graph *g, const struct node *node, const struct target *target);

/* False for what the other templates do better: other types, products with a single column, such
 * as depthwise convolutions, and products of floats with a single row. */
bool view_as_matrices(struct graph *g, const struct node *node, const struct target *target,
                      struct contraction *c);
/* The same, but it may have a single row. */
bool view_as_product(struct graph *g, const struct node *node, const struct target *target,
                     struct contraction *c);
/* Sets `c->stores` from the node's. */
void flatten_stores(struct graph *g, const struct node *node, struct contraction *c);
/* Has the node read what `c` reads, now that its operands are packed. `c->node` stays as it was. */
void unflatten_operands(struct graph *g, struct contraction *c, struct node *node);

expr operand_at(struct graph *g, const struct operand *operand, expr batch, expr own, expr k);
/* How many matrices the operand has, the number of the one that its element reads, and an
 * expression of the operand's in a given one. For packing, which copies them all. */
expr count_matrices(const struct contraction *c, const struct operand *operand);
expr matrix_number(struct graph *g, const struct contraction *c, const struct operand *operand);
expr in_matrix(struct graph *g, const struct operand *operand, expr e, expr number);
/* How far it can be read along an axis, with the zeros that packing adds. */
expr readable_extent(const struct contraction *c, const struct operand *operand,
                     enum flat_axis axis);
/* The operand read as vectors along the axis: an expression of the vector's number and its lane. */
expr operand_vector(struct graph *g, const struct contraction *c, const struct operand *operand,
                    enum flat_axis axis, int width);
bool loads_vectors_along(struct graph *g, const struct contraction *c,
                         const struct operand *operand, enum flat_axis axis, int width);

/* Names a work-item's batch entry, and looks up that entry's matrix. Every kernel starts so. */
expr name_batch(struct kernel *k, struct graph *g, const struct contraction *c, expr batch);
/* Where this is false, a kernel may skip the sums of that row and of all later ones. */
expr is_row_used(struct graph *g, const struct contraction *c, expr batch, expr row);
/* Writes the epilogue and the stores at (batch, m, n), for the sums in a C variable. */
void emit_epilogue(struct kernel *k, struct graph *g, const struct contraction *c,
                   const expr position[3], const char *sums, expr lane);
bool stores_whole_vectors(struct graph *g, const struct contraction *c, int width);

#endif
