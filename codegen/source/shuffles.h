/* Subgroup reductions: neighbouring work-items merge floats by passing them from lane to lane, with
 * no local memory and no barrier. The order is fixed, so results are reproducible.
 *
 * How many lanes can do that is a constant for the driver's compiler, and 1 on a device without
 * shuffles. So a kernel needs another way too. These functions are for a target that `may_shuffle`,
 * and all work-items of a group must reach what they write. A team is a run of consecutive
 * work-items, into which the group divides evenly. */
#ifndef CODEGEN_SOURCE_SHUFFLES_H
#define CODEGEN_SOURCE_SHUFFLES_H

#include "codegen/source/kernel.h"

/* C text for how many of a team merge in one go: a power of two that divides its size. */
const char *emit_lane_count(struct kernel *k, const char *team);
/* C text for the merge by `op` of the float `x` over that many lanes. Each of them gets it. */
const char *emit_lane_merge(struct kernel *k, enum expr_op op, const char *x, const char *lanes);
/* C text for the sum over the whole team if the lanes cover that, and else for just `x`. */
const char *emit_team_sum(struct kernel *k, const char *x, int team);
/* Opens an `if` for the devices whose lanes cover a team of that size, or for the others. */
void kernel_if_lanes_cover(struct kernel *k, int team, bool covers);

static inline void kernel_if_shuffles(struct kernel *k, bool has_shuffles)
{
    kernel_if_lanes_cover(k, 2, has_shuffles);
}

#endif
