/* Finds the weights' layout in memory. */
#include "codegen/templates/matvec/matvec.h"

#include "base/integers.h"

enum {
    WIDEST_CHUNK = 16 /* of columns, each of which has a sum */
};

/* A matrix unit pads the weights along k, but the rows end where k does. */
static bool has_whole_vectors(struct graph *g, const struct contraction *c, enum flat_axis axis,
                              int width)
{
    return loads_vectors_along(g, c, &c->b, axis, width) &&
           (axis != AXIS_K || expr_divisible(g, c->extents[AXIS_K], width));
}

struct weight_layout find_weight_layout(struct graph *g, const struct target *target,
                                        const struct contraction *c)
{
    struct weight_layout words = find_words(g, c, &c->b, WIDEST_CHUNK);
    if (words.field.value && !(target->widens_bytes_quickly && words.field.bits == 8)) {
        words.width =
            larger(smaller(words.chunk, target->vector_width), HALF_WORD_BITS / words.field.bits);
        return words;
    }
    const bool doubles = target->doubles_narrow_vectors && expr_holds_halves(c->b.element);
    for (int width = target->vector_width * (doubles ? 2 : 1); width > 1; width /= 2) {
        for (enum flat_axis axis = AXIS_K; axis >= AXIS_N; axis--) {
            if (has_whole_vectors(g, c, axis, width))
                return (struct weight_layout){.axis = axis, width, width};
        }
    }
    return (struct weight_layout){.axis = c->b.runs_along_own ? AXIS_N : AXIS_K, 1, 1};
}

bool is_same_in_runs(struct graph *g, const struct contraction *c, expr part, int run)
{
    struct operand operand = c->b;
    operand.element = part;
    return !(operand_vector(g, c, &operand, AXIS_K, run)->vars & lane_variable(g, run)->vars);
}

struct scaled_weights split_off_scale(struct graph *g, const struct contraction *c, int run)
{
    expr weights = c->b.element;
    const bool has_runs = run > 1 && expr_divisible(g, c->extents[AXIS_K], run);
    for (int side = 1; side >= 0 && has_runs && weights->op == OP_MUL; side--) {
        if (is_same_in_runs(g, c, weights->args[side], run))
            return (struct scaled_weights){weights->args[1 - side], weights->args[side]};
    }
    return (struct scaled_weights){weights, NULL};
}
