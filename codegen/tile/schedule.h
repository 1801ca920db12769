/* A schedule says how a template divides a node's work. It changes speed, never meaning. */
#ifndef CODEGEN_TILE_SCHEDULE_H
#define CODEGEN_TILE_SCHEDULE_H

#include "base/arena.h"

#include <stdbool.h>
#include <string.h>

/* A template leaves the fields that it has no use for at 0. A team is one work-item, or on a matrix
 * unit the work-items that execute an instruction together. */
struct schedule {
    char kind[16]; /* the template's name */
    int width;     /* the lanes that work together: a vector's floats, or a team's work-items */
    int item_m;    /* the rows and columns of output that one team holds in registers */
    int item_n;
    int tile_m; /* the rows and columns of output that one work-group covers */
    int tile_n;
    int tile_k; /* how much of the sum it stages at once */
    int slices; /* the teams that share one output's sum (split-K within a work-group) */
    int stages; /* the tiles that local memory holds */
};

static inline bool schedule_equal(const struct schedule *a, const struct schedule *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* As tuning files have it, such as "row width=4 slices=32". Fields that are 0 are left out. */
const char *schedule_to_text(struct arena *arena, const struct schedule *s);
/* Takes the fields in any order. The result need not name a template, or fit any node. */
bool schedule_from_text(const char *text, struct schedule *s);
/* About the number of doublings and halvings that turn one into the other. */
double schedule_distance(const struct schedule *a, const struct schedule *b);
/* Steps through the others whose fields are each the centre's, or double or half that. Start from
 * the centre. False at the end. */
bool next_neighbour(const struct schedule *centre, struct schedule *s);

#endif
