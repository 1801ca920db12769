#include "codegen/tile/slices.h"

#include "codegen/lower/axes.h"
#include "codegen/source/shuffles.h"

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

static void merge_result(const struct partials *p, expr first, expr slice, const char *into)
{
    expr lane = kernel_lane(p->k, p->width);
    expr result = kernel_register(p->k, partial_result(p, first, slice), p->type, lane);
    emit_accumulate(p->k, into, &(struct accumulator){p->op, result, NULL}, lane);
}

/* The first lanes leave one result each, and as many lanes as possible read and merge those. */
static void merge_subgroups(const struct partials *each, const char *const *variables, int count,
                            expr first, expr slice)
{
    struct kernel *k = each->k;
    const int depth = kernel_depth(k);
    expr slices = expr_index(each->g, each->slices);
    const char *number = emit_scalar(k, slice);
    kernel_line(k, "const int own = %s, results = %d / lanes, readers = %s;", number, each->slices,
                emit_lane_count(k, "results"));
    kernel_line(k, "const int written = own / lanes, read = own %% readers;");
    kernel_open(k, "if (own %% lanes == 0)");
    for (int i = 0; i < count; i++)
        kernel_line(k, "%s = %s;",
                    partial_result(&each[i], first, kernel_variable(k, "written", slices)),
                    variables[i]);
    kernel_close_to(k, depth);
    kernel_barrier(k);
    for (int i = 0; i < count; i++) {
        kernel_line(k, "%s = %s;", variables[i],
                    partial_result(&each[i], first, kernel_variable(k, "read", slices)));
        kernel_open(k, "for (int further = readers; further < results; further += readers)");
        merge_result(&each[i], first, kernel_variable(k, "(read + further)", slices), variables[i]);
        kernel_close_to(k, depth);
        kernel_line(k, "%s = %s;", variables[i],
                    emit_lane_merge(k, each[i].op, variables[i], "readers"));
    }
}

void merge_neighbours(const struct partials *each, const char *const *variables, int count,
                      expr first, expr slice)
{
    struct kernel *k = each->k;
    const int depth = kernel_depth(k);
    kernel_open(k, "%s", "");
    kernel_line(k, "const int lanes = %s;",
                emit_lane_count(k, kernel_format(k, "%d", each->slices)));
    for (int i = 0; i < count; i++)
        kernel_line(k, "%s = %s;", variables[i],
                    emit_lane_merge(k, each[i].op, variables[i], "lanes"));
    kernel_if_lanes_cover(k, each->slices, false);
    merge_subgroups(each, variables, count, first, slice);
    kernel_close_to(k, depth);
}

void merge_other_slices(const struct partials *p, expr first, const char *into)
{
    struct kernel *k = p->k;
    const int depth = kernel_depth(k);
    const int others = p->slices - 1;
    if (others == 0)
        return;
    expr other = kernel_partly_unrolled_loop(k, "s", others, p->unrolled ? p->unrolled : others);
    merge_result(p, first, expr_offset(p->g, other, 1), into);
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
