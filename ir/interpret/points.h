/* The part of the interpreter that runs scans, sorts, scatters and filters. */
#ifndef IR_INTERPRET_POINTS_H
#define IR_INTERPRET_POINTS_H

#include "ir/interpret/block.h"

/* `block` has its extents and one lane. `results` has room for each store's target. */
bool interpret_points(struct block *block, const struct node *node, void *const *results,
                      struct error *err);

#endif
