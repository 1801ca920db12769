/* A picture's pixel is one word of bytes, so a convolution loads each tap by itself. With an even
 * stride, every window starts at the same place in a pair of pixels. Taps whose weights are 0 then
 * widen the window to whole pairs, which halves the loads and their bounds checks. */
#include "codegen/lower/passes.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"
#include "codegen/lower/contraction.h"
#include "codegen/lower/windows.h"
#include "ir/address.h"

enum {
    PIXEL_BYTES = 4,
    PAIR = 2
};

static expr only_load(struct graph *g, expr term, expr tap)
{
    const struct expr_list parts = expr_parts(g, g->arena, &term, 1);
    expr load = NULL;
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op != OP_LOAD || !(parts.items[i]->vars & tap->vars))
            continue;
        if (load)
            return NULL;
        load = parts.items[i];
    }
    return load;
}

/* The added taps may lie outside the picture, where the convolution's own guard does not look. */
static expr within_picture(struct graph *g, expr term, expr tap)
{
    expr load = only_load(g, term, tap);
    expr is_inside = expr_bool(g, true);
    for (int i = 0; i < load->count; i++) {
        if (load->args[i]->vars & tap->vars)
            is_inside =
                expr_and(g, is_inside, expr_within(g, load->args[i], load->source->shape.dims[i]));
    }
    return expr_replace(g, term, load,
                        expr_select(g, is_inside, load, expr_number(g, load->type, 0)));
}

static void add_taps(struct graph *g, struct node *node, expr tap, int64_t before)
{
    struct accumulator *sum = &node->accumulators.items[0];
    const int64_t count = divide_up(before + tap->extent->min, PAIR) * PAIR;
    expr wider = node->axes[tap->number] = expr_var(g, tap->number, expr_index(g, count));
    expr place = expr_offset(g, wider, -before);
    sum->term = within_picture(g, expr_replace(g, sum->term, tap, place), wider);
    sum->factor =
        expr_select(g, expr_within(g, place, tap->extent), expr_replace(g, sum->factor, tap, place),
                    expr_number(g, TYPE_I32, 0));
}

static bool loads_pairs(struct graph *g, const struct target *target, const struct node *node)
{
    struct contraction c;
    return view_as_product(g, node, target, &c) &&
           loads_vectors_along(g, &c, &c.a, AXIS_K, PAIR * PIXEL_BYTES) && c.b.packs_at_load;
}

void pair_taps(struct graph *g, const struct target *target, struct node *node)
{
    if (!target->has_local_memory || !is_integer_product(node))
        return;
    const struct windows windows = find_windows(g, node);
    if (windows.count == 0)
        return;
    const struct window *w = &windows.items[windows.count - 1];
    expr load = only_load(g, node->accumulators.items[0].term, w->tap);
    if (!load || w->stride % PAIR != 0 ||
        address_stride(g, load_address(g, load), w->tap) != expr_index(g, PIXEL_BYTES))
        return;
    for (int64_t before = 0; before < PAIR && !loads_pairs(g, target, node); before++) {
        struct node *wider = node_copy(g, node);
        add_taps(g, wider, w->tap, before);
        if (loads_pairs(g, target, wider))
            add_taps(g, node, w->tap, before);
    }
}
