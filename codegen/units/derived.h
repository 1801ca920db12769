/* Descriptions that follow from an instruction's own, and that suit a kernel better. */
#ifndef CODEGEN_UNITS_DERIVED_H
#define CODEGEN_UNITS_DERIVED_H

#include "codegen/units/mma.h"

/* The order of k is free, as long as both operands share it. Where lanes load their own values,
 * this orders k so that those lie side by side, and makes one instruction of as many as fill a
 * chunk. */
struct mma join_instructions(const struct mma *mma);
/* The k of that. */
int joined_depth(const struct mma *mma);

/* For two products in a row, as in attention: the joined instruction, with its operands exchanged
 * if need be, such that the sums of k / n fragments, packed in order, are a fragment of operand A.
 * The first product's B must have its rows in runs of chained_run(). False if there is no such
 * form. */
bool chain_instruction(const struct mma *mma, struct mma *chained);
int chained_run(const struct mma *chained);
/* If not 0, lanes that differ by this bit need the same A, and each has half of it in its sums. */
int twin_lane(const struct mma *chained);

#endif
