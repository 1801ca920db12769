/* Occupancy: how many work-groups of a launch one compute unit holds at once, given their registers
 * and local memory, and so in how many waves the launch runs. Every GPU cost model builds on it. */
#ifndef CODEGEN_TILE_OCCUPANCY_H
#define CODEGEN_TILE_OCCUPANCY_H

#include "codegen/target/costs.h"

/* What one work-group takes of a unit. */
struct footprint {
    double registers;
    double local_bytes;
};

struct occupancy {
    double groups; /* that the busiest unit runs, in all */
    double room;   /* for so many at once: a fraction, and under 1 if the group is too large */
    double waves;  /* its groups, divided by the whole number of them that run at once */
};

double room_for(const struct compute_units *units, struct footprint group);
struct occupancy find_occupancy(const struct compute_units *units, struct footprint group,
                                double groups);
/* The larger of two times, but more than that when they are close: limits never overlap well. */
double slower_of(double a, double b);

#endif
