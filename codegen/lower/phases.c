#include "codegen/lower/passes.h"

struct phasing {
    expr guard;
    expr output;
    expr tap;
    expr offset;
    expr stride;
};

static expr only_axis(const struct node *node, uint64_t axes)
{
    return __builtin_popcountll(axes) == 1 ? node->axes[__builtin_ctzll(axes)] : NULL;
}

static bool find_phasing(struct graph *g, const struct node *node, expr guard, struct phasing *p)
{
    if (guard->op == OP_AND)
        return find_phasing(g, node, guard->args[0], p) || find_phasing(g, node, guard->args[1], p);
    if (guard->op != OP_EQUAL || guard->args[0]->op != OP_FLOOR_MOD || !expr_is(guard->args[1], 0))
        return false;
    expr start = guard->args[0]->args[0];
    *p =
        (struct phasing){guard, only_axis(node, start->vars & ~node->inner),
                         only_axis(node, start->vars & node->inner), NULL, guard->args[0]->args[1]};
    if (start->type != TYPE_INDEX || !p->output || !p->tap || !expr_is_const(p->stride) ||
        p->stride->min < 2)
        return false;
    p->offset = expr_add(g, expr_sub(g, start, p->output), p->tap);
    return expr_is_const(p->offset) && expr_divisible(g, p->output->extent, p->stride->min);
}

/* output = s*whole + phase, and tap = s*step + (phase + c) mod s. */
static void apply(struct graph *g, struct node *node, const struct phasing *p)
{
    struct node frame = {0};
    expr axes[MAX_AXES];
    expr whole = node_add_outer(g, &frame, expr_floor_div(g, p->output->extent, p->stride));
    expr phase = node_add_outer(g, &frame, p->stride);
    expr step = node_add_inner(g, &frame, expr_ceil_div(g, p->tap->extent, p->stride));
    for (int i = 0; i < node->axis_count; i++) {
        if (node->axes[i] != p->output && node->axes[i] != p->tap)
            axes[i] = node_add_axis(g, &frame, node->axes[i]->extent, node->inner & var_bit(i));
    }
    expr shifted = expr_add(g, phase, p->offset);
    expr tap = expr_add(g, expr_mul(g, step, p->stride), expr_floor_mod(g, shifted, p->stride));
    axes[p->output->number] = expr_add(g, expr_mul(g, whole, p->stride), phase);
    axes[p->tap->number] = tap;

    /* The simplifier cannot see that the division is now exact, so a placeholder carries its
     * result through the change of axes. */
    struct accumulator *sum = &node->accumulators.items[0];
    expr quotient = expr_floor_div(g, p->guard->args[0]->args[0], p->stride);
    expr placeholder = expr_acc(g, 1, TYPE_INDEX);
    sum->term = expr_replace(g, expr_replace(g, sum->term, p->guard, expr_bool(g, true)), quotient,
                             placeholder);
    node_change_axes(g, node, &frame, axes);
    sum->term =
        expr_replace(g, sum->term, placeholder,
                     expr_add(g, expr_sub(g, whole, step), expr_floor_div(g, shifted, p->stride)));

    expr is_tap = expr_less(g, tap, p->tap->extent);
    expr zero = expr_number(g, sum->term->type, 0);
    sum->term = expr_select(g, is_tap, sum->term, zero);
    sum->factor = expr_select(g, is_tap, sum->factor, zero);
}

void split_phases(struct graph *g, struct node *node)
{
    struct phasing p;
    while (node->kind == NODE_CONTRACT && node->axis_count < MAX_AXES) {
        expr term = node->accumulators.items[0].term;
        if (term->op != OP_SELECT || !expr_is(term->args[2], 0) ||
            !find_phasing(g, node, term->args[0], &p))
            return;
        /* A reduction keeps an inner axis. */
        if (node->inner == p.tap->vars && p.tap->extent->min <= p.stride->min)
            return;
        apply(g, node, &p);
    }
}
