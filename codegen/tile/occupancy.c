#include "codegen/tile/occupancy.h"

#include <math.h>

double room_for(const struct compute_units *units, struct footprint group)
{
    return fmin(units->registers / group.registers,
                units->local_bytes / (group.local_bytes + units->reserved_bytes));
}

struct occupancy find_occupancy(const struct compute_units *units, struct footprint group,
                                double groups)
{
    const double each = ceil(groups / units->count);
    const double room = room_for(units, group);
    return (struct occupancy){each, room, fmax(1, each / fmax(1, floor(room)))};
}

double slower_of(double a, double b)
{
    return cbrt(a * a * a + b * b * b);
}
