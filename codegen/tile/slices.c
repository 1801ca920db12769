#include "codegen/tile/slices.h"

#include "codegen/lower/axes.h"

struct partials partial_sums(struct kernel *k, struct graph *g, const char *array, int width,
                             int slices, int stride)
{
    return (struct partials){k, g, array, TYPE_F32, width, OP_ADD, slices, 1, stride, 0};
}

expr partial_index(const struct partials *p, expr first, expr slice)
{
    struct graph *g = p->g;
    return index_combine(g, index_quotient(g, slice, p->adjacent), p->stride,
                         expr_add(g, first, index_digit(g, slice, 1, p->adjacent)));
}

const char *partial_result(const struct partials *p, expr first, expr slice)
{
    return kernel_format(p->k, "%s[%s]", p->array,
                         emit_scalar(p->k, partial_index(p, first, slice)));
}

void merge_other_slices(const struct partials *p, expr first, const char *into)
{
    struct kernel *k = p->k;
    const int depth = kernel_depth(k);
    const int others = p->slices - 1;
    if (others == 0)
        return;
    expr other = kernel_partly_unrolled_loop(k, "s", others, p->unrolled ? p->unrolled : others);
    const char *result = partial_result(p, first, expr_offset(p->g, other, 1));
    expr lane = kernel_lane(k, p->width);
    const struct accumulator step = {p->op, kernel_register(k, result, p->type, lane), NULL};
    emit_accumulate(k, into, &step, lane);
    kernel_close_to(k, depth);
}

void merge_slices(const struct partials *p, expr first, const char *into)
{
    kernel_line(p->k, "%s = %s;", into, partial_result(p, first, expr_index(p->g, 0)));
    merge_other_slices(p, first, into);
}

void fold_slices(const struct partials *p, expr index, int kept, const char *into)
{
    struct partials spaced = *p;
    spaced.slices /= kept;
    spaced.adjacent = 1;
    spaced.stride *= kept / p->adjacent;
    merge_slices(&spaced, index, into);
    kernel_line(p->k, "%s = %s;", partial_result(p, index, expr_index(p->g, 0)), into);
}
