/* Turns each node into launches: picks its template and schedule, and has its operands packed.
 * Helpers, such as the maps that pack, are appended to the graph as usual and planned first. */
#include "codegen/plan.h"

#include "codegen/cost.h"
#include "codegen/long_rows.h"
#include "ir/address.h"

struct planner {
    struct generator gen;
    const struct schedule *forced;
    struct plan *plan;
    LIST(bool) is_fixed; /* by value id: a prepare step computes it */
};

struct launches {
    int count;
    struct step steps[MAX_VARIANTS];
};

static void plan_node(struct planner *p, const struct node *node, bool is_helper);

static bool is_forced(const struct planner *p, enum template_kind kind)
{
    return p->forced && p->forced->kind == kind;
}

static void add_launch(struct planner *p, struct launches *list, const struct launch *launch,
                       expr applies)
{
    struct graph *g = p->gen.g;
    list->steps[list->count++] =
        (struct step){NULL, launch, expr_select(g, applies, launch->items, expr_index(g, 0))};
}

static void pack_for_tiles(struct graph *g, const struct contraction *c, struct operand *operand)
{
    const bool is_ready = operand->element->op == OP_LOAD && operand->runs_along_own &&
                          staging_width(g, c, operand) > 1;
    if (operand->is_constant && !is_ready && expr_is_const(operand->readable) &&
        operand->readable->min > 0)
        pack_operand(g, c, operand, (operand->readable->min + 3) / 4 * 4);
}

static void write_tiled_variants(struct planner *p, struct contraction *c, struct launches *list)
{
    struct graph *g = p->gen.g;
    pack_for_tiles(g, c, &c->a);
    pack_for_tiles(g, c, &c->b);
    struct variant variants[MAX_VARIANTS];
    int count = 1;
    if (is_forced(p, TEMPLATE_TILED) && tiled_fits(p->gen.target, p->forced))
        variants[0] = (struct variant){*p->forced, expr_bool(g, true)};
    else
        count = choose_tiled_variants(&p->gen, c, variants);
    for (int i = 0; i < count; i++) {
        if (!expr_is(variants[i].applies, 0))
            add_launch(p, list, write_tiled(&p->gen, c, &variants[i].schedule),
                       variants[i].applies);
    }
}

static void write_blocked_kernel(struct planner *p, struct contraction *c, struct launches *list)
{
    struct graph *g = p->gen.g;
    const bool obeys = is_forced(p, TEMPLATE_BLOCKED) && blocked_fits(p->gen.target, p->forced);
    const struct schedule s = obeys ? *p->forced : choose_blocked_schedule(&p->gen, c);
    /* A prologue would run in the innermost loop, one scalar at a time. */
    if (c->a.element->op != OP_LOAD && c->a.element->op != OP_SELECT &&
        c->k_run == c->extents[AXIS_K])
        store_operand(g, c, &c->a);
    pack_operand(g, c, &c->b, s.item_n);
    add_launch(p, list, write_blocked(&p->gen, c, &s), expr_bool(g, true));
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

static void write_simple_kernel(struct planner *p, struct node *node, struct launches *list)
{
    struct graph *g = p->gen.g;
    if (node->kind == NODE_CONTRACT)
        pack_filter(g, node);
    struct schedule s = choose_simple_schedule(&p->gen, node);
    const bool allows_width = p->forced && p->forced->width <= p->gen.target->vector_width;
    if (allows_width && ((is_forced(p, TEMPLATE_POINTWISE) && pointwise_fits(g, node, p->forced)) ||
                         (is_forced(p, TEMPLATE_ROW) && row_fits(&p->gen, node, p->forced))))
        s = *p->forced;
    add_launch(p, list, (s.kind == TEMPLATE_ROW ? write_row : write_pointwise)(&p->gen, node, &s),
               expr_bool(g, true));
}

static bool is_output(const struct graph *g, const struct value *value)
{
    for (int i = 0; i < g->outputs.count; i++) {
        if (g->outputs.items[i].value == value)
            return true;
    }
    return false;
}

static bool can_run_at_load(const struct planner *p, const struct launches *list)
{
    const struct launch *launch = list->steps[0].launch;
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *parameter = &launch->parameters.items[i];
        const struct value *value = parameter->value;
        if (!value || !shape_is_static(&value->shape) || is_output(p->gen.g, value))
            return false;
        const bool is_fixed =
            value->data || (value->id < p->is_fixed.count && p->is_fixed.items[value->id]);
        if (!parameter->is_written && !is_fixed)
            return false;
    }
    return list->count == 1 && expr_is_const(list->steps[0].items);
}

static void plan_helpers(struct planner *p)
{
    struct graph *g = p->gen.g;
    const int count = g->nodes.count;
    struct node **helpers =
        arena_copy(g->arena, g->nodes.items, (size_t)count * sizeof(struct node *));
    g->nodes.count = 0;
    for (int i = 0; i < count; i++)
        plan_node(p, helpers[i], true);
}

static void add_steps(struct planner *p, const struct node *node, struct launches *list)
{
    struct graph *g = p->gen.g;
    const bool is_fixed = can_run_at_load(p, list);
    for (int i = 0; i < list->count; i++) {
        list->steps[i].node = node;
        list_push(g->arena, is_fixed ? &p->plan->prepare : &p->plan->run, list->steps[i]);
    }
    while (p->is_fixed.count < g->values.count)
        list_push(g->arena, &p->is_fixed, false);
    for (int i = 0; i < node->stores.count; i++)
        p->is_fixed.items[node->stores.items[i].target->id] = is_fixed;
}

static void plan_node(struct planner *p, const struct node *original, bool is_helper)
{
    struct graph *g = p->gen.g;
    if (expr_is(node_extent(g, original, ~original->inner), 0))
        return;
    struct node *node = node_copy(g, original);
    struct launches list = {0};
    struct contraction c;
    if (view_as_matrices(g, node, p->gen.target, &c)) {
        (p->gen.target->group_size > 1 ? write_tiled_variants : write_blocked_kernel)(p, &c, &list);
    } else {
        if (!is_helper)
            split_long_rows(g, p->gen.target, node);
        write_simple_kernel(p, node, &list);
    }
    plan_helpers(p);
    add_steps(p, node, &list);
}

/* A symbol with no upper bound is taken to be typical; the runtime checks what that implies. */
static const int64_t *find_largest_sizes(struct graph *g)
{
    int64_t *sizes =
        arena_copy(g->arena, graph_typical_sizes(g), (size_t)g->symbols.count * sizeof *sizes);
    for (int i = 0; i < g->symbols.count; i++) {
        if (g->symbols.items[i].size->max < SYMBOL_UNBOUNDED)
            sizes[i] = g->symbols.items[i].size->max;
    }
    return sizes;
}

struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced)
{
    struct planner p = {.gen = {g, target, find_largest_sizes(g)}, .forced = forced};
    p.plan = arena_alloc(g->arena, sizeof *p.plan);
    p.plan->target = target;
    const struct graph before = *g;
    g->nodes.items = NULL;
    g->nodes.count = 0;
    for (int i = 0; i < before.nodes.count; i++)
        plan_node(&p, before.nodes.items[i], false);
    g->nodes = before.nodes;
    assign_buffers(g, p.plan);
    return p.plan;
}
