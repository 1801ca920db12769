/* Writes a finished kernel as a part of another, whose one work-group does all of its work. */
#ifndef CODEGEN_SOURCE_EMBED_H
#define CODEGEN_SOURCE_EMBED_H

#include "codegen/source/kernel.h"

/* The work-group that does the work. */
struct team {
    int size;
    expr item;
};

/* The size that a team must have for the launch: 0 for any, or -1 if it cannot be embedded. */
int team_size_for(const struct launch *launch);
/* `arguments` stand for the launch's parameters, one by one. What it stores is then visible to the
 * whole team. */
void kernel_embed(struct kernel *k, struct team team, const struct launch *launch,
                  const struct parameter *arguments, expr items);
/* The same for a copy of a tensor. */
void kernel_embed_copy(struct kernel *k, struct team team, const struct value *from,
                       const struct value *to);
/* No work-item goes on until all have done their loads and stores so far. */
void kernel_team_barrier(struct kernel *k, struct team team);

#endif
