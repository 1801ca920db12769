/* A matrix unit (NVIDIA's tensor cores) is a set of instructions, with what a plan needs in order
 * to use them. A target that has one gives it the contractions that suit it, and is otherwise like
 * any GPU. Each vendor's units are defined in a file of this folder. */
#ifndef CODEGEN_UNITS_UNIT_H
#define CODEGEN_UNITS_UNIT_H

#include "codegen/source/steps.h"
#include "codegen/units/mma.h"

enum {
    MOST_INSTRUCTIONS = 6,
    LONGEST_CHAIN = 10
};

/* The runtime makes this change throughout the driver's binary, and builds that. */
struct binary_edit {
    const char *find;
    const char *replace;
};

/* How consecutive launches become one. See codegen/plan/chains.c. */
struct chaining {
    /* At which sizes that is legal, and no slower. */
    expr (*fits)(struct graph *g, const struct target *target, const struct step *steps, int count);
    struct launch *(*write)(struct graph *g, const struct step *steps, int count);
};

struct matrix_unit {
    const char *extension; /* that the device must have, as the runtime describes it */
    const struct mma *instructions[MOST_INSTRUCTIONS]; /* those with a `call` come first */
    bool dots_halves;                /* the tiled templates multiply pairs of halves (dot.h) */
    const struct chaining *chaining; /* or NULL */
    const struct binary_edit *edits;
    int edit_count;
    /* A self-check follows from the descriptions (self_check.h), unless the unit is known to work
     * wherever the runtime reports it, or writes its own. */
    bool is_proven;
    struct launch *(*write_self_check)(struct graph *g);
};

/* NULL if there is none, or no unit. With 0 for `lanes`, gives the first for that type. */
const struct mma *find_instruction(const struct matrix_unit *unit, enum dtype operand, int lanes);
/* Whether the node is a contraction for which the unit has an instruction, and which loses nothing
 * by that, or may lose what it does. `unit` may be NULL. */
bool suits_matrix_unit(const struct matrix_unit *unit, const struct node *node);
/* The same for the unit's dot product of halves. */
bool suits_half_dots(const struct matrix_unit *unit, const struct node *node);
/* TYPE_F16, TYPE_F32 for tf32, or TYPE_I8 for an integer product. */
enum dtype matrix_operand_type(const struct node *node);
/* The fault for emit_overflow_watch(), where a unit takes an operand of the node as halves. */
int operand_overflow(struct graph *g, const struct node *node, expr operand);

#endif
