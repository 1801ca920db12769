/* Prepares and writes a map, a reduction, or a contraction that is no matrix product. */
#include "codegen/dispatch.h"

#include "ir/address.h"

/* Lays a depthwise filter out with the axis last that vectors lie along. */
static void pack_filter(struct graph *g, struct node *node)
{
    const struct axis_list outer = pointwise_axes(g, node);
    expr *filter = &node->accumulators.items[0].factor;
    if (outer.count == 0 || !reads_only_constants(g, *filter) || !rows_are_columns(g, node))
        return;
    expr fastest = outer.axes[outer.count - 1];
    if (!((*filter)->vars & fastest->vars) ||
        (unit_stride_axis(g, node, main_address(g, *filter)) & fastest->vars))
        return;
    struct node frame = {0};
    expr renamed[MAX_AXES];
    for (int i = 0; i < node->axis_count; i++) {
        if (node->axes[i] != fastest)
            renamed[i] = (node->inner & var_bit(i) ? node_add_inner : node_add_outer)(
                g, &frame, node->axes[i]->extent);
    }
    renamed[fastest->number] = node_add_outer(g, &frame, fastest->extent);
    node_change_axes(g, node, &frame, renamed);
    expr packed = store_separately(g, node, *filter);
    *filter = packed ? packed : *filter;
}

void write_simple_kernel(const struct generator *gen, struct node *node, struct launches *list)
{
    struct graph *g = gen->g;
    if (node->kind == NODE_CONTRACT)
        pack_filter(g, node);
    struct schedule s = choose_simple_schedule(gen, node);
    const bool allows_width = gen->forced && gen->forced->width <= gen->target->vector_width;
    if (allows_width &&
        ((is_forced(gen, TEMPLATE_POINTWISE) && pointwise_fits(g, node, gen->forced)) ||
         (is_forced(gen, TEMPLATE_ROW) && row_fits(gen, node, gen->forced))))
        s = *gen->forced;
    add_launch(gen, list, (s.kind == TEMPLATE_ROW ? write_row : write_pointwise)(gen, node, &s),
               expr_bool(g, true));
}
