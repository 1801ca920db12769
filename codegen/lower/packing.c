#include "codegen/lower/packing.h"

#include "codegen/lower/axes.h"
#include "codegen/lower/windows.h"
#include "ir/address.h"
#include "ir/centred.h"

enum {
    MOST_WEIGHT_GROWTH = 2,
    MOST_INPUT_GROWTH = 8
};

/* As [batch][own / panel][k / run][own % panel][k % run]. `multiple` is one of `run`. */
static void pack_in_runs(struct graph *g, const struct contraction *c, struct operand *operand,
                         int64_t panel, enum dtype type, int multiple, int run)
{
    expr depth = expr_scale(g, index_ceiling(g, c->extents[AXIS_K], multiple), multiple);
    expr width = expr_index(g, panel);
    expr extent = c->extents[operand->own];
    const struct shape shape = {run > 1 ? 5 : 4,
                                {count_matrices(c, operand), expr_ceil_div(g, extent, width),
                                 index_quotient(g, depth, run), width, expr_index(g, run)}};
    struct node *map = create_helper(g, NODE_MAP, c->node);
    const struct position p = node_add_outers(g, map, &shape);
    expr source = index_combine(g, p.at[1], panel, p.at[3]);
    expr step = run > 1 ? index_combine(g, p.at[2], run, p.at[4]) : p.at[2];
    expr is_inside =
        expr_and(g, expr_less(g, source, extent), expr_less(g, step, c->extents[AXIS_K]));
    expr element = expr_select(
        g, is_inside, in_matrix(g, operand, operand_at(g, operand, p.at[0], source, step), p.at[0]),
        expr_number(g, c->sum_type, 0));
    struct value *packed = node_store(g, map, &shape, p.at, expr_cast(g, type, element));

    operand->padded_depth = multiple > 1 ? depth : NULL;
    operand->readable = expr_scale(g, shape.dims[1], panel);
    expr own = expr_var(g, (int)operand->own, operand->readable);
    expr k = expr_var(g, AXIS_K, depth);
    const expr index[] = {matrix_number(g, c, operand), expr_floor_div(g, own, width),
                          index_quotient(g, k, run), expr_floor_mod(g, own, width),
                          index_digit(g, k, 1, run)};
    operand->element = expr_cast(g, c->sum_type, expr_load(g, packed, index));
    operand->runs_along_own = panel > 1;
}

void pack_operand_as(struct graph *g, const struct contraction *c, struct operand *operand,
                     int64_t panel, enum dtype type, int multiple)
{
    pack_in_runs(g, c, operand, panel, type, multiple, 1);
}

void pack_operand_in_quads(struct graph *g, const struct contraction *c, struct operand *operand,
                           int64_t panel)
{
    pack_in_runs(g, c, operand, panel, operand->bytes, 4, 4);
}

void pack_operand(struct graph *g, const struct contraction *c, struct operand *operand,
                  int64_t panel)
{
    const enum dtype type = panel > 1 && expr_holds_halves(operand->element) ? TYPE_F16 : TYPE_F32;
    pack_operand_as(g, c, operand, panel, type, 1);
}

static bool is_column_load(expr e)
{
    return e->op == OP_LOAD && (e->vars & var_bit(AXIS_N));
}

static bool stays_for(struct graph *g, expr load, int64_t depth, int64_t steps)
{
    expr step = expr_var(g, FLAT_AXES, expr_index(g, steps));
    expr block = expr_var(g, AXIS_K, expr_index(g, (depth + steps - 1) / steps));
    expr point[FLAT_AXES] = {[AXIS_K] = index_combine(g, block, steps, step)};
    return !(expr_substitute(g, load, point, FLAT_AXES)->vars & step->vars);
}

/* How many steps along k read the same element: two for nibbles, and a block's for its scale. */
static int64_t shared_steps(struct graph *g, expr load, int64_t depth)
{
    for (int64_t steps = depth; steps > 1; steps--) {
        const bool is_likely = depth % steps == 0 || (steps & (steps - 1)) == 0;
        if (is_likely && stays_for(g, load, depth, steps))
            return steps;
    }
    return 1;
}

bool has_quantised_weights(struct graph *g, const struct contraction *c)
{
    expr depth = c->extents[AXIS_K];
    expr columns = expr_mul(g, count_matrices(c, &c->b), c->extents[AXIS_N]);
    if (c->b.packs_at_load || !reads_only_constants(g, c->b.element) || !expr_is_const(depth) ||
        !expr_is_const(columns) || depth->min == 0 || columns->min == 0)
        return false;
    const struct expr_list parts = expr_parts(g, g->arena, &c->b.element, 1);
    double stored = 0;
    double packed = 0;
    for (int i = 0; i < parts.count; i++) {
        expr part = parts.items[i];
        /* A load cannot leave its guard. */
        if (part->op == OP_SELECT && (part->has & HAS_LOAD))
            return false;
        if (!is_column_load(part))
            continue;
        if (load_address(g, part)->has & HAS_LOAD)
            return false;
        const double bytes = (double)dtype_size(part->type);
        stored += bytes * (double)shape_size(g, &part->source->shape)->min;
        packed += bytes * (double)columns->min * (double)depth->min /
                  (double)shared_steps(g, part, depth->min);
    }
    return packed > 0 && packed <= MOST_WEIGHT_GROWTH * stored;
}

struct packing {
    const struct contraction *c;
    expr panel;
    expr panels;
    expr column; /* over the padded panels */
};

static expr pack_load(struct graph *g, expr e, const expr *args, void *context)
{
    (void)args;
    const struct packing *packing = context;
    const struct contraction *c = packing->c;
    if (e->op == OP_VAR && e->number == AXIS_N)
        return packing->column;
    if (!is_column_load(e))
        return NULL;
    expr depth = c->extents[AXIS_K];
    expr steps = expr_index(g, shared_steps(g, e, depth->min));
    const struct shape shape = {4,
                                {count_matrices(c, &c->b), packing->panels,
                                 expr_ceil_div(g, depth, steps), packing->panel}};
    struct node *map = create_helper(g, NODE_MAP, c->node);
    const struct position p = node_add_outers(g, map, &shape);
    expr column = expr_add(g, expr_mul(g, p.at[1], packing->panel), p.at[3]);
    const expr point[FLAT_AXES] = {[AXIS_BATCH] = p.at[0],
                                   [AXIS_N] =
                                       expr_min(g, column, expr_offset(g, c->extents[AXIS_N], -1)),
                                   [AXIS_K] = expr_mul(g, p.at[2], steps)};
    struct value *packed =
        node_store(g, map, &shape, p.at,
                   in_matrix(g, &c->b, expr_substitute(g, e, point, FLAT_AXES), p.at[0]));
    const expr index[] = {matrix_number(g, c, &c->b),
                          expr_floor_div(g, packing->column, packing->panel),
                          expr_floor_div(g, expr_var(g, AXIS_K, depth), steps),
                          expr_floor_mod(g, packing->column, packing->panel)};
    return expr_load(g, packed, index);
}

void pack_quantised_weights(struct graph *g, struct contraction *c, int64_t panel)
{
    struct packing packing = {.c = c, .panel = expr_index(g, panel)};
    packing.panels = expr_ceil_div(g, c->extents[AXIS_N], packing.panel);
    c->b.readable = expr_scale(g, packing.panels, panel);
    packing.column = expr_var(g, AXIS_N, c->b.readable);
    c->b.element = expr_rewrite(g, c->b.element, pack_load, &packing);
    c->b.runs_along_own = true;
}

/* One dimension of the padded copy. */
struct padded_axis {
    expr axis;  /* of the node; a window's tap */
    expr place; /* that the node reads */
    expr extent;
};

static int find_padded_axes(struct graph *g, const struct node *node, const struct windows *windows,
                            struct padded_axis *found)
{
    expr term = node->accumulators.items[0].term;
    const uint64_t outputs = windows->axes & ~node->inner;
    const struct axis_list axes =
        axes_by_stride(g, node, term->vars & ~outputs, main_address(g, term));
    for (int i = 0; i < axes.count; i++) {
        found[i] = (struct padded_axis){axes.axes[i], axes.axes[i], axes.axes[i]->extent};
        for (int j = 0; j < windows->count; j++) {
            const struct window *w = &windows->items[j];
            if (w->tap != axes.axes[i])
                continue;
            found[i].place = index_combine(g, w->output, w->stride, w->tap);
            found[i].extent = w->span;
        }
    }
    return axes.count;
}

static double largest_source(struct graph *g, expr e)
{
    const struct expr_list parts = expr_parts(g, g->arena, &e, 1);
    int64_t largest = 0;
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        const int64_t size = source ? typical_size(g, shape_size(g, &source->shape)) : 0;
        largest = size > largest ? size : largest;
    }
    return (double)largest;
}

static expr at_place(struct graph *g, expr term, expr *point, expr axis, expr place)
{
    point[axis->number] = place;
    return expr_at(g, term, point, NULL);
}

/* Whether the term's own guard makes it 0 at `count` places from `first` on. */
static bool is_zero_at(struct graph *g, expr term, expr *point, expr axis, expr first, int count)
{
    expr place = expr_add(g, first, expr_var(g, MAX_RANK, expr_index(g, count)));
    return expr_is(at_place(g, term, point, axis, place), 0);
}

/* A row of the copy has `margin` places before the first that is read, and some after the last. */
static expr with_margins(struct graph *g, expr term, expr *point, const struct padded_axis *last,
                         expr in_row, int margin, int width)
{
    expr place = expr_offset(g, in_row, -margin);
    expr is_inside = expr_bool(g, true);
    if (margin > 0 && !is_zero_at(g, term, point, last->axis, expr_index(g, -margin), margin))
        is_inside = expr_less_equal(g, expr_index(g, 0), place);
    if (!is_zero_at(g, term, point, last->axis, last->extent, width))
        is_inside = expr_and(g, is_inside, expr_less(g, place, last->extent));
    return expr_select(g, is_inside, at_place(g, term, point, last->axis, place),
                       expr_number(g, term->type, 0));
}

bool store_padded_input(struct graph *g, struct node *node, int width)
{
    expr *term = &node->accumulators.items[0].term;
    const struct windows windows = find_windows(g, node);
    struct padded_axis axes[MAX_AXES];
    struct shape shape = {.rank = find_padded_axes(g, node, &windows, axes)};
    if (windows.count == 0 || shape.rank > MAX_RANK)
        return false;
    struct position read;
    for (int i = 0; i < shape.rank; i++) {
        shape.dims[i] = axes[i].extent;
        read.at[i] = axes[i].place;
    }
    if ((double)typical_size(g, shape_size(g, &shape)) >
        MOST_INPUT_GROWTH * largest_source(g, *term))
        return false;

    /* Where a window slides along the rows, margins let them be copied in aligned vectors. */
    expr point[MAX_AXES];
    for (int i = 0; i < MAX_AXES; i++)
        point[i] = expr_index(g, 0);
    const int last = shape.rank - 1;
    expr start = expr_at(g, main_address(g, *term), point, NULL);
    const bool aligns = (axes[last].axis->vars & windows.axes) && expr_suits_host(start);
    const int margin = aligns ? (int)(typical_size(g, start) & (width - 1)) : 0;
    if (aligns) {
        expr length = expr_offset(g, shape.dims[last], margin);
        shape.dims[last] = expr_scale(g, index_ceiling(g, length, width), width);
        read.at[last] = expr_offset(g, read.at[last], margin);
    }

    struct node *map = create_helper(g, NODE_MAP, node);
    const struct position p = node_add_outers(g, map, &shape);
    for (int i = 0; i < shape.rank; i++)
        point[axes[i].axis->number] = p.at[i];
    expr element = aligns ? with_margins(g, *term, point, &axes[last], p.at[last], margin, width)
                          : expr_at(g, *term, point, NULL);
    *term = expr_load(g, node_store(g, map, &shape, p.at, element), read.at);
    return true;
}

void pad_filtered_rows(struct graph *g, const struct target *target, struct node *node)
{
    expr term = node->accumulators.items[0].term;
    if (target->runs_items_serially && term->op == OP_SELECT && term->type == TYPE_F32 &&
        !rows_are_columns(g, node) &&
        typical_size(g, node_extent(g, node, node->inner)) >= 2 * (int64_t)target->vector_width)
        store_padded_input(g, node, target->vector_width);
}

void pack_filter(struct graph *g, struct node *node)
{
    const struct axis_list outer = output_axes(g, node);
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
    struct centred c[2];
    expr stored = has_centred_operands(g, node, c) && expr_is(c[1].guard, 1) ? c[1].byte : *filter;
    expr packed = store_separately(g, node, stored);
    if (packed)
        *filter = expr_replace(g, *filter, stored, packed);
}

/* The weights in a term that multiplies them by something which all points of the axis share. */
static expr weights_of_term(struct graph *g, const struct node *node, expr term, expr axis)
{
    if (term->op != OP_MUL || term->type != TYPE_F32)
        return NULL;
    for (int i = 0; i < 2; i++) {
        expr weights = term->args[i];
        if (!(term->args[1 - i]->vars & axis->vars) && (weights->vars & axis->vars) &&
            (weights->vars & node->inner) && reads_only_constants(g, weights))
            return weights;
    }
    return NULL;
}

void pack_gates(struct graph *g, const struct target *target, struct node *node)
{
    const struct axis_list outer = output_axes(g, node);
    if (!target->runs_items_serially || node->kind != NODE_REDUCE || outer.count == 0 ||
        node_stores_inner(node) || node->axis_count >= MAX_RANK)
        return;
    expr fastest = outer.axes[outer.count - 1];
    bool suits = expr_divisible(g, fastest->extent, target->vector_width);
    for (int i = 0; i < node->accumulators.count; i++)
        suits = suits && weights_of_term(g, node, node->accumulators.items[i].term, fastest);
    if (!suits)
        return;
    struct node frame = {0};
    expr renamed[MAX_AXES];
    expr panel =
        node_add_outer(g, &frame, index_quotient(g, fastest->extent, target->vector_width));
    for (int i = 0; i < node->axis_count; i++) {
        if (node->axes[i] != fastest)
            renamed[i] = node_add_axis(g, &frame, node->axes[i]->extent, node->inner & var_bit(i));
    }
    expr lane = node_add_outer(g, &frame, expr_index(g, target->vector_width));
    renamed[fastest->number] = index_combine(g, panel, target->vector_width, lane);
    node_change_axes(g, node, &frame, renamed);
    for (int i = 0; i < node->accumulators.count; i++) {
        expr *term = &node->accumulators.items[i].term;
        expr weights = weights_of_term(g, node, *term, lane);
        if (weights)
            *term = expr_replace(g, *term, weights, store_separately(g, node, weights));
    }
}
