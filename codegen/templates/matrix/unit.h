/* The seam between codegen and a vendor's matrix instructions. A target that has a unit gives it
 * the contractions that it takes, and is otherwise like `gpu`. */
#ifndef CODEGEN_TEMPLATES_MATRIX_UNIT_H
#define CODEGEN_TEMPLATES_MATRIX_UNIT_H

#include "codegen/source/steps.h"
#include "codegen/templates/tiled/tiling.h"

/* The runtime makes this change throughout the driver's binary, and builds that. */
struct binary_edit {
    const char *find;
    const char *replace;
};

enum {
    LONGEST_CHAIN = 10
};

/* How consecutive launches become one. See codegen/plan/chains.c. */
struct chaining {
    /* At which sizes that is legal, and no slower. */
    expr (*fits)(struct graph *g, const struct target *target, const struct step *steps, int count);
    struct launch *(*write)(struct graph *g, const struct step *steps, int count);
};

struct matrix_unit {
    const char *extension; /* that the device must have, as the runtime describes it */
    const struct tiling *tiling;
    const struct attention_template *attention; /* for halves; or NULL */
    const struct chaining *chaining;            /* or NULL */
    const struct binary_edit *edits;
    int edit_count;
    /* NULL, or writes a kernel that sets its one int to 1 if the instructions work. */
    struct launch *(*write_self_check)(struct graph *g);
};

/* The rest is for any unit. In codegen/templates/matrix/operands.c. */

/* Whether the node is a contraction that loses nothing by a unit, or may lose what it does. */
bool suits_matrix_units(const struct node *node);
/* For emit_overflow_watch(), where a unit takes an operand of the node as halves. */
int operand_overflow(struct graph *g, const struct node *node, expr operand);
/* TYPE_F16, or TYPE_F32 for tf32. */
enum dtype matrix_operand_type(const struct node *node);

/* An operand's elements as they lie in memory: `load` where `is_inside` holds, and else zero. */
struct plain_read {
    expr load;
    expr is_inside;
};

/* False if the element takes more than that, or has another type in memory. */
bool as_plain_read(struct graph *g, expr element, enum dtype type, struct plain_read *read);
/* For staging in vectors of `width`. */
struct staging matrix_staging(struct graph *g, const struct contraction *c,
                              const struct operand *operand, int width);
/* Has a weight stored at load as [batch][own][k], if it cannot be copied from where it is. */
void pack_matrix_operand(struct graph *g, const struct contraction *c, struct operand *operand,
                         int width);

#endif
