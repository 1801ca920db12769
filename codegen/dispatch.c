#include "codegen/dispatch.h"

#include "codegen/long_rows.h"
#include "codegen/phases.h"
#include "codegen/vector_maths.h"
#include "ir/address.h"

enum {
    SHORT_SUM = 256
};

static bool is_forced(const struct generator *gen, enum template_kind kind)
{
    return gen->forced && gen->forced->kind == kind;
}

static void add_launch(const struct generator *gen, struct launches *list,
                       const struct launch *launch, expr applies)
{
    struct graph *g = gen->g;
    list->steps[list->count++] = (struct step){
        .launch = launch, .items = expr_select(g, applies, launch->items, expr_index(g, 0))};
}

static void pack_for_tiles(struct graph *g, const struct contraction *c, struct operand *operand)
{
    const bool is_ready = operand->element->op == OP_LOAD && operand->runs_along_own &&
                          staging_width(g, c, operand) > 1;
    if (operand->packs_at_load && !is_ready && expr_is_const(operand->readable) &&
        operand->readable->min > 0)
        pack_operand(g, c, operand, (operand->readable->min + 3) / 4 * 4);
}

static void write_tiled_variants(const struct generator *gen, struct contraction *c,
                                 struct launches *list)
{
    struct graph *g = gen->g;
    pack_for_tiles(g, c, &c->a);
    pack_for_tiles(g, c, &c->b);
    struct variant variants[MAX_VARIANTS];
    int count = 1;
    if (is_forced(gen, TEMPLATE_TILED) && tiled_fits(gen->target, gen->forced))
        variants[0] = (struct variant){*gen->forced, expr_bool(g, true)};
    else
        count = choose_tiled_variants(gen, c, variants);
    for (int i = 0; i < count; i++) {
        if (!expr_is(variants[i].applies, 0))
            add_launch(gen, list, write_tiled(gen, c, &variants[i].schedule), variants[i].applies);
    }
}

/* Whether a panel of b can be read where it lies: in whole vectors, and from few cache lines. */
static bool is_ready_for_blocks(struct graph *g, const struct contraction *c,
                                const struct schedule *s)
{
    return c->b.element->op == OP_LOAD && !c->b.packs_at_load &&
           typical_size(g, c->extents[AXIS_K]) <= SHORT_SUM &&
           expr_divisible(g, c->b.readable, s->item_n) &&
           loads_vectors_along(g, c, &c->b, AXIS_N, s->width);
}

static void write_blocked_kernel(const struct generator *gen, struct contraction *c,
                                 struct launches *list)
{
    struct graph *g = gen->g;
    const bool obeys = is_forced(gen, TEMPLATE_BLOCKED) && blocked_fits(gen->target, gen->forced);
    const struct schedule s = obeys ? *gen->forced : choose_blocked_schedule(gen, c);
    /* A prologue would run in the innermost loop, one scalar at a time. */
    if (c->a.element->op != OP_LOAD && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        store_operand(g, c, &c->a);
    if (!is_ready_for_blocks(g, c, &s))
        pack_operand(g, c, &c->b, s.item_n);
    add_launch(gen, list, write_blocked(gen, c, &s), expr_bool(g, true));
}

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

static void write_simple_kernel(const struct generator *gen, struct node *node,
                                struct launches *list)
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

struct launches write_launches(const struct generator *gen, struct node *node, bool is_helper)
{
    struct launches list = {0};
    struct contraction c;
    if (gen->target->suits == CPU_DEVICE)
        spell_out_slow_functions(gen->g, node);
    split_phases(gen->g, node);
    if (view_as_matrices(gen->g, node, gen->target, &c)) {
        (gen->target->group_size > 1 ? write_tiled_variants : write_blocked_kernel)(gen, &c, &list);
        return list;
    }
    if (!is_helper)
        split_long_rows(gen->g, gen->target, node);
    write_simple_kernel(gen, node, &list);
    return list;
}
