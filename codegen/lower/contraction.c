#include "codegen/lower/contraction.h"

#include "codegen/lower/axes.h"
#include "ir/address.h"

enum {
    MATRIX_VARIABLE = MAX_AXES - 1
};

/* An operand of the node, with the index that chooses among its matrices as a variable. */
struct stack {
    expr element;
    expr matrix;
    expr choice;
};

static struct stack as_stack(struct graph *g, const struct node *node, expr operand, expr other)
{
    const struct expr_list parts = expr_parts(g, g->arena, &operand, 1);
    for (int i = parts.count - 1; i >= 0 && node->axis_count <= MATRIX_VARIABLE; i--) {
        expr e = parts.items[i];
        if (e->op != OP_MIN || e->type != TYPE_INDEX || !(e->has & HAS_LOAD) ||
            (e->vars & node->inner) || e->min < 0 || e->max < 1 || e->max >= INT32_MAX)
            continue;
        expr matrix = expr_var(g, MATRIX_VARIABLE, expr_index(g, e->max + 1));
        expr element = expr_replace(g, operand, e, matrix);
        if (reads_only_constants(g, element) &&
            !(element->vars & ~node->inner & (e->vars | other->vars)))
            return (struct stack){element, matrix, e};
    }
    return (struct stack){.element = operand};
}

bool is_integer_product(const struct node *node)
{
    const struct accumulator *sum = node->accumulators.items;
    return node->kind == NODE_CONTRACT && expr_byte_type(sum->term) != TYPE_INDEX &&
           expr_byte_type(sum->factor) != TYPE_INDEX;
}

bool term_holds_columns(struct graph *g, const struct node *node, const struct target *target)
{
    const struct accumulator *sum = &node->accumulators.items[0];
    const bool term_packs_at_load = reads_only_constants(g, sum->term);
    /* With no local memory to reorder through, n's operand is packed: best if that happens once. */
    if (!target->has_local_memory && term_packs_at_load != reads_only_constants(g, sum->factor))
        return term_packs_at_load;
    const uint64_t contiguous = unit_stride_axis(g, node, store_address(g, &node->stores.items[0]));
    return contiguous & sum->term->vars & ~sum->factor->vars;
}

static uint64_t guarded_axes(expr operand)
{
    return operand->op == OP_SELECT ? operand->args[0]->vars : 0;
}

/* Makes the innermost loop one in which the operand's guard does not change, if there is one. */
static void end_with_unguarded_axis(struct axis_list *list, expr operand)
{
    int slot = list->count - 1;
    while (slot >= 0 && (list->axes[slot]->vars & guarded_axes(operand)))
        slot--;
    for (; slot >= 0 && slot + 1 < list->count; slot++) {
        expr axis = list->axes[slot];
        list->axes[slot] = list->axes[slot + 1];
        list->axes[slot + 1] = axis;
    }
}

/* Quantised weights are unpacked as they are read, so that they stay small on the device. */
static bool is_worth_packing_once(struct graph *g, const struct node *node, struct stack stack)
{
    expr operand = stack.element;
    if (!reads_only_constants(g, operand))
        return false;
    const struct expr_list parts = expr_parts(g, g->arena, &operand, 1);
    double stored_bytes = 0;
    for (int i = 0; i < parts.count; i++) {
        const struct value *source = parts.items[i]->source;
        if (source)
            stored_bytes +=
                (double)shape_size(g, &source->shape)->max * (double)dtype_size(source->type);
    }
    const double packed_size = is_integer_product(node) ? 1 : sizeof(float);
    const double matrices = stack.matrix ? (double)stack.matrix->extent->max : 1;
    return matrices * (double)node_extent(g, node, operand->vars)->max * packed_size <=
           2 * stored_bytes;
}

static struct operand flatten_operand(struct graph *g, const struct contraction *c,
                                      struct stack stack, enum flat_axis own)
{
    expr e = stack.element;
    const uint64_t contiguous = unit_stride_axis(g, c->node, main_address(g, e));
    return (struct operand){.element = expr_at(g, e, c->point, NULL),
                            .bytes = expr_byte_type(e),
                            .own = own,
                            .readable = c->extents[own],
                            .packs_at_load = is_worth_packing_once(g, c->node, stack),
                            .matrix = stack.matrix,
                            .choice =
                                stack.choice ? expr_at(g, stack.choice, c->point, NULL) : NULL,
                            .runs_along_own = !(contiguous & c->node->inner)};
}

bool view_as_product(struct graph *g, const struct node *node, const struct target *target,
                     struct contraction *c)
{
    const struct accumulator *sum = node->accumulators.items;
    if (node->kind != NODE_CONTRACT || (sum->term->type != TYPE_F32 && !is_integer_product(node)))
        return false;
    const struct stack stack = as_stack(g, node, sum->factor, sum->term);
    const bool swaps = !stack.choice && term_holds_columns(g, node, target);
    expr a = swaps ? sum->factor : sum->term;
    expr b = swaps ? sum->term : sum->factor;
    const uint64_t batch = (a->vars & b->vars) | (stack.choice ? stack.choice->vars : 0);
    expr output = store_address(g, &node->stores.items[0]);
    struct axis_list lists[FLAT_AXES] = {
        [AXIS_BATCH] = axes_by_stride(g, node, ~node->inner & batch, output),
        [AXIS_M] = axes_by_stride(g, node, ~node->inner & ~b->vars, output),
        [AXIS_N] = axes_by_stride(g, node, ~node->inner & ~batch & b->vars, output),
        [AXIS_K] = axes_by_stride(g, node, node->inner,
                                  main_address(g, reads_only_constants(g, a) ? b : a)),
    };
    if (lists[AXIS_N].count == 0 || lists[AXIS_K].count == 0)
        return false;
    if (!target->has_local_memory)
        end_with_unguarded_axis(&lists[AXIS_K], a);
    *c = (struct contraction){.node = node,
                              .sum_type = sum->term->type,
                              .k_run = lists[AXIS_K].axes[lists[AXIS_K].count - 1]->extent};
    for (int i = 0; i < FLAT_AXES; i++) {
        c->extents[i] = axes_extent(g, &lists[i]);
        c->flat[i] = flatten_axes(g, &lists[i]);
        place_axes(g, &lists[i], expr_var(g, i, c->extents[i]), c->point);
    }
    c->a = flatten_operand(g, c, (struct stack){.element = a}, AXIS_M);
    c->b = flatten_operand(g, c, swaps ? (struct stack){.element = b} : stack, AXIS_N);
    flatten_stores(g, node, c);
    return true;
}

/* Whether it compares the row with a bound from data, and holds only below that. */
static bool bounds_rows(struct graph *g, const struct contraction *c, expr e)
{
    expr row = expr_var(g, AXIS_M, c->extents[AXIS_M]);
    if ((e->op != OP_LESS && e->op != OP_LESS_EQUAL) || e->args[0]->type != TYPE_INDEX ||
        (e->has & (HAS_LOAD | HAS_ACC)) != HAS_LOAD || (e->vars & var_bit(AXIS_N)) ||
        row->op != OP_VAR)
        return false;
    expr stride = address_stride(g, expr_sub(g, e->args[0], e->args[1]), row);
    return stride && stride->min > 0;
}

static expr find_row_guard(struct graph *g, const struct contraction *c)
{
    const struct expr_list parts = expr_parts(g, g->arena, &c->stores.items[0].element, 1);
    for (int i = 0; i < parts.count; i++) {
        bool guards = bounds_rows(g, c, parts.items[i]);
        for (int j = 0; guards && j < c->stores.count; j++) {
            expr element = c->stores.items[j].element;
            guards =
                !(expr_replace(g, element, parts.items[i], expr_bool(g, false))->has & HAS_ACC);
        }
        if (guards)
            return parts.items[i];
    }
    return NULL;
}

void flatten_stores(struct graph *g, const struct node *node, struct contraction *c)
{
    c->stores.count = c->stores.capacity = 0;
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        const struct flat_store flat = {store->target,
                                        expr_at(g, store_address(g, store), c->point, NULL),
                                        expr_at(g, store->element, c->point, NULL)};
        list_push(g->arena, &c->stores, flat);
    }
    c->row_guard = c->b.choice ? find_row_guard(g, c) : NULL;
}

void unflatten_operands(struct graph *g, struct contraction *c, struct node *node)
{
    c->node = node_copy(g, c->node);
    struct accumulator *sum = &node->accumulators.items[0];
    sum->term = expr_substitute(g, c->a.element, c->flat, FLAT_AXES);
    sum->factor =
        expr_substitute(g, in_matrix(g, &c->b, c->b.element, c->b.choice), c->flat, FLAT_AXES);
}

bool view_as_matrices(struct graph *g, const struct node *node, const struct target *target,
                      struct contraction *c)
{
    return view_as_product(g, node, target, c) &&
           (c->sum_type == TYPE_I32 || !expr_is(c->extents[AXIS_M], 1));
}

expr operand_at(struct graph *g, const struct operand *operand, expr batch, expr own, expr k)
{
    expr point[FLAT_AXES] = {[AXIS_BATCH] = batch, [AXIS_K] = k};
    point[operand->own] = own;
    return expr_substitute(g, operand->element, point, FLAT_AXES);
}

expr count_matrices(const struct contraction *c, const struct operand *operand)
{
    return operand->matrix ? operand->matrix->extent : c->extents[AXIS_BATCH];
}

expr matrix_number(struct graph *g, const struct contraction *c, const struct operand *operand)
{
    return operand->matrix ? operand->matrix : expr_var(g, AXIS_BATCH, c->extents[AXIS_BATCH]);
}

expr in_matrix(struct graph *g, const struct operand *operand, expr e, expr number)
{
    return operand->matrix ? expr_replace(g, e, operand->matrix, number) : e;
}

expr readable_extent(const struct contraction *c, const struct operand *operand,
                     enum flat_axis axis)
{
    if (axis != AXIS_K)
        return operand->readable;
    return operand->padded_depth ? operand->padded_depth : c->extents[AXIS_K];
}

expr operand_vector(struct graph *g, const struct contraction *c, const struct operand *operand,
                    enum flat_axis axis, int width)
{
    expr count = index_quotient(g, readable_extent(c, operand, axis), width);
    expr first = expr_scale(g, expr_var(g, (int)axis, count), width);
    expr point[FLAT_AXES] = {0};
    point[axis] = expr_add(g, first, lane_variable(g, width));
    return expr_substitute(g, operand->element, point, FLAT_AXES);
}

bool loads_vectors_along(struct graph *g, const struct contraction *c,
                         const struct operand *operand, enum flat_axis axis, int width)
{
    return expr_divisible(g, readable_extent(c, operand, axis), width) &&
           loads_whole_vectors(g, operand_vector(g, c, operand, axis, width),
                               lane_variable(g, width));
}

expr name_batch(struct kernel *k, struct graph *g, const struct contraction *c, expr batch)
{
    batch = kernel_name(k, "batch", batch, c->extents[AXIS_BATCH]);
    if (c->b.choice)
        kernel_bind(k, "matrix", c->b.matrix, expr_substitute(g, c->b.choice, &batch, 1));
    return batch;
}

expr is_row_used(struct graph *g, const struct contraction *c, expr batch, expr row)
{
    return c->row_guard ? expr_substitute(g, c->row_guard, (expr[]){batch, row}, 2)
                        : expr_bool(g, true);
}

void emit_epilogue(struct kernel *k, struct graph *g, const struct contraction *c,
                   const expr position[3], const char *sums, expr lane)
{
    const expr point[MAX_AXES] = {position[AXIS_BATCH], position[AXIS_M], position[AXIS_N]};
    expr result = kernel_register(k, sums, c->sum_type, lane);
    for (int i = 0; i < c->stores.count; i++) {
        const struct flat_store *store = &c->stores.items[i];
        expr element = expr_at(g, store->element, point, &result);
        emit_store(k, store->target, expr_at(g, store->address, point, NULL), element, lane);
    }
}

bool stores_whole_vectors(struct graph *g, const struct contraction *c, int width)
{
    if (!expr_divisible(g, c->extents[AXIS_N], width))
        return false;
    expr lane = lane_variable(g, width);
    expr vector = expr_var(g, AXIS_N, index_quotient(g, c->extents[AXIS_N], width));
    const expr point[MAX_AXES] = {[AXIS_N] = index_combine(g, vector, width, lane)};
    return is_aligned_vector(g, expr_at(g, c->stores.items[0].address, point, NULL), lane);
}
