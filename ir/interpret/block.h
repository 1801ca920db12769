/* The interpreter's expression evaluator. Like SIMD code, it works on a block of a node's points at
 * once, one in each lane. It recomputes only the subexpressions whose variables have changed. */
#ifndef IR_INTERPRET_BLOCK_H
#define IR_INTERPRET_BLOCK_H

#include "ir/interpret.h"

enum {
    MAX_LANES = 512
};

/* A further bit for `moved`, beside the var_bit() of each axis that has changed. */
#define ACCUMULATORS_MOVED (UINT64_C(1) << MAX_AXES)

/* In lane p, variable n is origin[n] + spread[n][p], where a NULL spread is all zeros. */
struct block {
    const struct interpreter *run;
    struct arena *scratch;
    int width; /* the most lanes that are ever in use */
    int count; /* the lanes in use; it may change only when a spread axis moves */
    int64_t extents[MAX_AXES];
    int64_t origin[MAX_AXES];
    const int64_t *spread[MAX_AXES];
    union scalar **accumulators; /* the lanes of each finished result */
};

/* An expression's value in each lane. A lane is poisoned when it depends on a load that was out of
 * range or on a failed check; that is an error only once the value is put to use. */
struct lanes {
    union scalar *x;
    bool poisoned; /* if false, no lane is and `poison` means nothing */
    expr *poison;  /* the part at fault, or NULL */
};

static inline const void *data_of_value(const struct interpreter *run, const struct value *value)
{
    return value->data ? value->data : run->data[value->id];
}

/* -1 if a size is negative, or their product too large. In ir/interpret/node.c. */
int64_t count_in_shape(const struct interpreter *run, const struct shape *shape);

/* Turns positions in one tensor into row-major offsets. */
struct address;
/* Some expressions, flattened into a list of operations. */
struct program;

struct program *program_create(const struct block *block, const expr *roots, int count);
/* `moved` tells what has changed since the last run. The first run computes everything. */
void program_run(struct program *program, uint64_t moved);
/* For a root or any part of one. The pointer stays good from run to run. */
const struct lanes *program_lanes(const struct program *program, expr part);

/* The program must compute every expression in `index`. */
struct address *address_create(const struct program *program, const struct shape *shape,
                               const expr *index);
/* Fills `count` offsets, with -1 where a position is out of range. Returns whether none is. */
bool address_resolve(const struct address *address, int count, int64_t *offsets);

/* Fails with the cause if a lane in use is poisoned. */
bool lanes_check(const struct block *block, const struct lanes *lanes, struct error *err);

#endif
