/* Prepares and writes a map, a reduction, or a contraction that is no matrix product. */
#include "codegen/templates/dispatch.h"

#include "codegen/templates/simple/simple.h"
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
            renamed[i] = node_add_axis(g, &frame, node->axes[i]->extent, node->inner & var_bit(i));
    }
    renamed[fastest->number] = node_add_outer(g, &frame, fastest->extent);
    node_change_axes(g, node, &frame, renamed);
    expr packed = store_separately(g, node, *filter);
    *filter = packed ? packed : *filter;
}

/* Whether `e` is exp(x - max x) over its own sum, which lies between 1 and the row's length. */
static bool is_softmax(const struct node *node, expr e)
{
    const struct accumulator *all = node->accumulators.items;
    if (e->op != OP_DIV || e->args[0]->op != OP_EXP || e->args[1]->op != OP_ACC)
        return false;
    const struct accumulator *total = &all[e->args[1]->number];
    expr shifted = e->args[0]->args[0];
    if (total->op != OP_ADD || total->factor || total->term != e->args[0] ||
        shifted->op != OP_SUB || shifted->args[1]->op != OP_ACC)
        return false;
    const struct accumulator *top = &all[shifted->args[1]->number];
    return top->op == OP_MAX && top->term == shifted->args[0];
}

/* A correctly rounded division for each element would cost a GPU more than reading it. */
static expr use_reciprocal(struct graph *g, expr e, const expr *args, void *node)
{
    if (!is_softmax(node, e))
        return NULL;
    return expr_mul(g, args[0], expr_binary(g, OP_DIV, expr_number(g, e->type, 1), args[1]));
}

static bool obeys(const struct generator *gen, const struct node *node)
{
    const struct schedule *s = gen->forced;
    if (!s || s->width > widest_vector(gen, node))
        return false;
    if (s->kind == TEMPLATE_POINTWISE)
        return pointwise_fits(gen->g, node, s);
    if (s->kind == TEMPLATE_TRANSPOSE)
        return transpose_fits(gen, node, s);
    return s->kind == TEMPLATE_ROW && row_fits(gen, node, s);
}

static struct launch *write_with(const struct generator *gen, const struct node *node,
                                 const struct schedule *s)
{
    if (s->kind == TEMPLATE_TRANSPOSE)
        return write_transpose(gen, node, s);
    return (s->kind == TEMPLATE_ROW ? write_row : write_pointwise)(gen, node, s);
}

void write_simple_kernel(const struct generator *gen, struct node *node, struct launches *list)
{
    struct graph *g = gen->g;
    if (node->kind == NODE_CONTRACT)
        pack_filter(g, node);
    if (node->kind == NODE_REDUCE)
        node_rewrite(g, node, use_reciprocal, node);
    const struct schedule s = obeys(gen, node) ? *gen->forced : choose_simple_schedule(gen, node);
    const struct launch *launch = write_with(gen, node, &s);
    add_launch(gen, list, launch, expr_bool(g, true));
    if (node->kind == NODE_MAP && s.kind == TEMPLATE_POINTWISE)
        list->last = (struct joinable){launch, expr_bool(g, true), 1, {{node, s}}, NULL};
}
