/* A node that is being run. node.c prepares it and runs it by blocks; points.c runs the kinds whose
 * points depend on one another, with a block of one lane. */
#ifndef IR_INTERPRET_EXECUTION_H
#define IR_INTERPRET_EXECUTION_H

#include "ir/interpret/block.h"

struct fold {
    const struct accumulator *accumulator;
    struct program *program;
    const struct lanes *term;
    const struct lanes *factor;
    union scalar *total;
};

struct write {
    enum dtype type;
    void *data;
    bool spans_inner;
    struct program *program;
    const struct lanes *element;
    struct address *address;
    bool *written; /* by offset; NULL if no two points can have one position */
};

struct execution {
    struct block block;
    const struct node *node;
    uint64_t outer;
    int64_t strides[MAX_AXES]; /* how far each axis moves at a time */
    int split_axis;            /* the one that is spread only in part, or -1 */
    struct fold *folds;
    struct write *writes;
};

int64_t count_points(const struct execution *x, uint64_t axes);
/* Steps to the next point of `axes` and returns those that moved, or 0 once back at the start. */
uint64_t advance(struct execution *x, uint64_t axes);
/* Performs a store in each lane that is in use. */
bool write_lanes(const struct block *block, const struct write *write, uint64_t moved,
                 struct error *err);

/* For a scan, a sort, a scatter or a filter. */
bool run_points(struct execution *x, struct error *err);

#endif
