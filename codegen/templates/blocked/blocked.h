/* The template for contractions in which each work-item computes tiles in its registers. */
#ifndef CODEGEN_TEMPLATES_BLOCKED_BLOCKED_H
#define CODEGEN_TEMPLATES_BLOCKED_BLOCKED_H

#include "codegen/templates/common.h"

/* Operand b must be packed in panels of `item_n`. */
bool blocked_fits(const struct target *target, const struct schedule *s);
/* Whether a work-item would unpack quantised weights into private memory, for all its rows. */
bool unpacks_panels(const struct target *target, const struct contraction *c,
                    const struct schedule *s);
/* If a is a load, perhaps padded with zeros a whole run at a time: its stride in a run. Else 0. */
int64_t stride_in_runs(struct graph *g, const struct contraction *c);
/* The widest vectors, up to `width`, that the results can be stored in. */
int epilogue_width(struct graph *g, const struct contraction *c, int width);
/* If a has such a stride and is padded, `zeros` is a run of them for the rows in the padding. */
struct launch *write_blocked(const struct generator *gen, const struct contraction *c,
                             const struct schedule *s, struct value *zeros);

struct schedule choose_blocked_schedule(const struct generator *gen, const struct contraction *c);
/* Steps through the register tiles, from a zeroed schedule. False after the last. */
bool next_blocked_candidate(const struct target *target, struct schedule *s);
/* The schedule, with the best `tile_m` if it has none. */
struct schedule with_blocked_rows(const struct generator *gen, const struct contraction *c,
                                  const struct schedule *s);
double blocked_cycles(const struct generator *gen, const struct contraction *c,
                      const struct schedule *s);
/* Of a register tile, for one k. */
double step_cycles(const struct core *core, const struct schedule *s);

#endif
