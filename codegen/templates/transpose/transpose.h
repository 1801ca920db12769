/* The template for a map that reads along some axes and writes along others. A work-group reads a
 * tile that is `tile_m` long in the first direction, and writes it `tile_n` long in the second. */
#ifndef CODEGEN_TEMPLATES_TRANSPOSE_TRANSPOSE_H
#define CODEGEN_TEMPLATES_TRANSPOSE_TRANSPOSE_H

#include "codegen/templates/common.h"

struct transposition {
    struct axis_list read;
    struct axis_list written;
    struct axis_list others;
    expr staged; /* the part of the map's elements that does the reading */
};

bool transpose_fits(const struct problem *p, const struct schedule *s);
void write_transpose(const struct problem *p, const struct schedule *s, struct step_list *out);

#endif
