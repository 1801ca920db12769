/* Control nodes: sizes that depend on data, branches and loops.
 *
 * The graph's nodes stay one flat list, in which control nodes bracket the regions:
 *
 *     READ
 *     IF  region  ELSE  region  END_IF
 *     LOOP  region  REPEAT  END_LOOP
 *
 * A node may use the values and symbols made earlier in its own region or in one around it. What a
 * region makes leaves it only through the control node that ends it.
 *
 * To *transfer*, a node performs its `stacks`, `moves` and `definitions` all at once: every right
 * side is taken before any left side changes, so carried values may swap. To *check*, it fails the
 * run with the message of the first of its `requirements` that does not hold. Conditions are
 * uniform, and an ELSE has the opposite of its IF's.
 *
 *     READ      definition n takes element n of `fetched`, an i64 tensor; check
 *     IF        if `condition` holds, check; if not, go to the ELSE's check
 *     ELSE      transfer, and go to the END_IF's check; | check
 *     END_IF    transfer, to the same values and symbols as the ELSE; | check
 *     LOOP      transfer; | if `condition` holds, check; if not, go to the END_LOOP
 *     REPEAT    transfer, to the same values and symbols as the LOOP; go to the LOOP's test
 *     END_LOOP  transfer, from the LOOP's values and symbols to the results; check
 *
 * A loop's first definition is its counter, which goes up from 0. A stack copies `from` into
 * `to[counter]`. The shape of that `to` is known before the loop, and its producer is the END_LOOP.
 * The producer of a carried value is the LOOP, and of an if's result the END_IF.
 *
 * After the passes, each `from` in the moves of an ELSE, END_IF or REPEAT is a kernel's result in
 * the region that ends there, and no other move takes it. So it may be computed in the buffer of
 * an if's result, or swap buffers with a carried value. No output is made by a control node. A
 * LOOP's `from` may be any value, and must be left as it is. */
#ifndef IR_CONTROL_H
#define IR_CONTROL_H

#include "ir/graph.h"

/* The range of a size that a run computes, which may be negative. Outside it, the run fails. */
struct size_range {
    int64_t min;
    int64_t typical;
    int64_t max;
};

/* Makes `count` indices uniform, in place, with one wait for the device. They may load, and have
 * no variables. Those that are uniform already, or by value_element(), cost nothing; the others
 * become late symbols. `name` tells the user what they are. */
void graph_read(struct graph *g, const char *name, expr *indices, int count,
                struct size_range range);

/* if_begin(), the nodes of one branch, if_else(), those of the other, if_end(). Each branch gives
 * `count` values, alike in type and rank; they may come from outside it. Dimensions that differ
 * become late symbols. Returns the results. */
struct branches;
struct branches *if_begin(struct graph *g, expr condition);
void if_else(struct graph *g, struct branches *branches, struct value *const *values, int count);
struct value **if_end(struct graph *g, struct branches *branches, struct value *const *values);
/* In place of if_else() or if_end(): forgets the branches and all that was made in them. */
void if_abandon(struct graph *g, struct branches *branches);

/* loop_begin(), loop_carry() for each carried value, the body's nodes, loop_end(). The body runs
 * `trips` times at most; that is uniform, and may be negative or huge. */
struct loop;
struct loop *loop_begin(struct graph *g, expr trips);
expr loop_counter(const struct loop *loop);
/* Returns the value as the body sees it. The dimensions in the bit mask `varying` become late
 * symbols; the others are required to stay as they are. `initial` comes from before the loop. */
struct value *loop_carry(struct graph *g, struct loop *loop, struct value *initial,
                         unsigned varying);
/* `next` has a value for each carried one, of its type and rank. The loop stops early after an
 * iteration where `again`, a uniform bool, is false. Each of `stacked` is required to have one
 * shape throughout. Returns the final carried values, and then the stacks, whose new first
 * dimension is the number of iterations. Returns NULL if a shape can never be as required.
 *
 * Stacks are written in place if `again` is the constant true and their shapes are known before
 * the loop. Otherwise they are carried values that grow, at the cost of a copy each time. */
struct value **loop_end(struct graph *g, struct loop *loop, expr again, struct value *const *next,
                        struct value *const *stacked, int stack_count);
/* Forgets the innermost open loop and all that was made in it, so that it can be built again with
 * other dimensions varying. */
void loop_abandon(struct graph *g, struct loop *loop);

#endif
