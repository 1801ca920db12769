#include "codegen/lower/windows.h"

#include "codegen/lower/axes.h"
#include "ir/address.h"

static int64_t typical_stride(struct graph *g, expr address, expr axis)
{
    expr stride = address_stride(g, address, axis);
    return stride ? typical_size(g, stride) : 0;
}

static bool slides(struct graph *g, expr operand, const struct window *w)
{
    expr point[MAX_AXES] = {0};
    point[w->output->number] = expr_index(g, 0);
    point[w->tap->number] = expr_var(g, w->tap->number, w->span);
    expr by_place = expr_substitute(g, operand, point, MAX_AXES);
    point[w->output->number] = NULL;
    point[w->tap->number] = index_combine(g, w->output, w->stride, w->tap);
    return expr_substitute(g, by_place, point, MAX_AXES) == operand;
}

static bool is_window(struct graph *g, expr operand, expr address, struct window *w)
{
    const int64_t tap_stride = typical_stride(g, address, w->tap);
    if (tap_stride <= 0 || !expr_is_const(w->tap->extent))
        return false;
    w->stride = typical_stride(g, address, w->output) / tap_stride;
    if (w->stride < 1 || w->stride >= w->tap->extent->min)
        return false;
    expr last_start = expr_scale(g, expr_offset(g, w->output->extent, -1), w->stride);
    w->span = expr_add(g, last_start, w->tap->extent);
    return slides(g, operand, w);
}

struct windows find_windows(struct graph *g, const struct node *node)
{
    const struct accumulator *sum = &node->accumulators.items[0];
    expr address = main_address(g, sum->term);
    const struct axis_list taps = axes_by_stride(g, node, node->inner, address);
    const uint64_t fixed = node->inner | (sum->factor ? sum->factor->vars : 0);
    const struct axis_list outputs = axes_by_stride(g, node, sum->term->vars & ~fixed, address);
    struct windows found = {0};
    for (int i = 0; i < taps.count && found.count < MAX_WINDOWS; i++) {
        for (int j = 0; j < outputs.count; j++) {
            struct window w = {.output = outputs.axes[j], .tap = taps.axes[i]};
            const uint64_t axes = w.output->vars | w.tap->vars;
            if (!(found.axes & axes) && is_window(g, sum->term, address, &w)) {
                found.items[found.count++] = w;
                found.axes |= axes;
            }
        }
    }
    return found;
}
