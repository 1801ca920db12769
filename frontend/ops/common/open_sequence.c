#include "frontend/ops/common/open_sequence.h"

#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/selection.h"
#include "ir/address.h"
#include "ir/region.h"

static struct value *stack_of(const struct datum *sequence)
{
    return sequence->tensors.items[0];
}

static struct shape element_shape(const struct value *stack)
{
    return shape_between(&stack->shape, 1, stack->shape.rank);
}

/* `shapes` is ignored unless an axis is ragged. */
static struct datum *make_sequence(struct op *op, struct value *stack, unsigned ragged,
                                   struct value *shapes)
{
    struct datum *sequence = tensor_datum(op->g->arena, stack);
    sequence->kind = DATUM_OPEN_SEQUENCE;
    sequence->ragged = ragged;
    if (ragged)
        list_push(op->g->arena, &sequence->tensors, shapes);
    return sequence;
}

struct datum *sequence_of_rows(struct op *op, struct value *stack)
{
    return make_sequence(op, stack, 0, NULL);
}

expr sequence_length(struct op *op, const struct datum *sequence)
{
    return is_open_sequence(sequence) ? refresh(op->g, stack_of(sequence)->shape.dims[0])
                                      : expr_index(op->g, sequence->tensors.count);
}

static bool widen_by(struct op *op, struct sequence_layout *layout, enum dtype type,
                     struct shape element)
{
    element = shape_simplified(op->g, &element);
    if (!layout->is_known)
        *layout = (struct sequence_layout){true, type, element, 0};
    for (int d = 0; d < element.rank && d < layout->element.rank; d++)
        layout->ragged |= (unsigned)(element.dims[d] != refresh(op->g, layout->element.dims[d]))
                          << d;
    return layout->type == type && layout->element.rank == element.rank;
}

bool widen_layout(struct op *op, struct sequence_layout *layout, const struct datum *sequence)
{
    if (is_open_sequence(sequence)) {
        const struct value *stack = stack_of(sequence);
        const bool fits = widen_by(op, layout, stack->type, element_shape(stack));
        layout->ragged |= sequence->ragged;
        return fits;
    }
    bool fits = sequence->kind == DATUM_SEQUENCE;
    for (int n = 0; fits && n < sequence->tensors.count; n++)
        fits = widen_by(op, layout, sequence->tensors.items[n]->type,
                        sequence->tensors.items[n]->shape);
    return fits;
}

void confine_layout(struct op *op, struct sequence_layout *layout, int moment)
{
    for (int d = 0; d < layout->element.rank; d++) {
        if (layout->element.dims[d]->moment > moment) {
            layout->element.dims[d] = expr_index(op->g, 0);
            layout->ragged |= 1U << d;
        }
    }
}

/* Begins the table of shapes; `at[0]` is the element. */
static struct nest begin_shapes(struct op *op, expr count, int rank)
{
    return map_begin(op, &(struct shape){2, {count, expr_index(op->g, rank)}});
}

static struct value *store_shapes(struct graph *g, const struct nest *table,
                                  const struct shape *element)
{
    return nest_store(g, table, pick_entry(g, element->dims, element->rank, table->at[1]));
}

static struct value *shapes_of(struct op *op, const struct datum *sequence)
{
    if (sequence->ragged)
        return sequence->tensors.items[1];
    const struct shape element = element_shape(stack_of(sequence));
    const struct nest table = begin_shapes(op, sequence_length(op, sequence), element.rank);
    return store_shapes(op->g, &table, &element);
}

/* Crops the elements, or pads them with zeros. */
static struct value *resize_elements(struct op *op, struct value *stack,
                                     const struct shape *element)
{
    struct graph *g = op->g;
    struct shape shape = {1, {stack->shape.dims[0]}};
    shape_extend(op, &shape, element);
    if (shape_equal(&shape, &stack->shape))
        return stack;
    const struct nest map = map_begin(op, &shape);
    expr inside = expr_bool(g, true);
    for (int d = 1; d < shape.rank; d++)
        inside = expr_and(g, inside, expr_less(g, map.at[d], stack->shape.dims[d]));
    return nest_store(g, &map, zero_unless(g, inside, expr_load(g, stack, map.at)));
}

/* One or more open sequences, end to end. */
static struct datum *join_sequences(struct op *op, const struct datum *const *parts, int count,
                                    unsigned ragged)
{
    struct graph *g = op->g;
    struct shape largest = element_shape(stack_of(parts[0]));
    for (int n = 1; n < count; n++)
        for (int d = 0; d < largest.rank; d++)
            largest.dims[d] = expr_max(g, refresh(g, largest.dims[d]),
                                       refresh(g, stack_of(parts[n])->shape.dims[1 + d]));
    struct value_list stacks = {0};
    struct value_list shapes = {0};
    for (int n = 0; n < count; n++) {
        list_push(g->arena, &stacks, resize_elements(op, stack_of(parts[n]), &largest));
        if (ragged)
            list_push(g->arena, &shapes, shapes_of(op, parts[n]));
    }
    return make_sequence(op, concat_values(op, stacks.items, count, 0), ragged,
                         ragged ? concat_values(op, shapes.items, count, 0) : NULL);
}

static struct datum *no_elements(struct op *op, const struct sequence_layout *layout)
{
    const expr zero = expr_index(op->g, 0);
    struct shape shape = {1, {zero}};
    for (int d = 0; d < layout->element.rank; d++)
        shape_append(op, &shape, expr_max(op->g, layout->element.dims[d], zero));
    return sequence_of_rows(op, zeros_of(op, layout->type, &shape));
}

struct datum *open_sequence(struct op *op, const struct datum *sequence,
                            const struct sequence_layout *layout)
{
    const int listed = is_open_sequence(sequence) ? 0 : sequence->tensors.count;
    const struct datum **parts = arena_array(op->g->arena, (size_t)listed + 1, sizeof(void *));
    for (int n = 0; n < listed; n++)
        parts[n] = sequence_of_rows(op, add_dimension(op, sequence->tensors.items[n], 0));
    if (listed == 0)
        parts[0] = is_open_sequence(sequence) ? sequence : no_elements(op, layout);
    struct datum *result = join_sequences(op, parts, listed > 0 ? listed : 1, layout->ragged);
    result->input_to_bind = sequence->input_to_bind;
    return result;
}

static struct datum *take_elements(struct op *op, const struct datum *sequence, expr first,
                                   expr count)
{
    struct value *stack = take_range(op, stack_of(sequence), 0, first, count);
    struct value *shapes =
        sequence->ragged ? take_range(op, shapes_of(op, sequence), 0, first, count) : NULL;
    return make_sequence(op, stack, sequence->ragged, shapes);
}

_Noreturn static void refuse_mixture(struct op *op, const char *input)
{
    const char *cause = "the tensors of a sequence of open length differ in type or rank";
    if (input)
        op_ask_for(op, "bind", input, "%s; fix its length with `bind`", cause);
    op_refuse(op, "%s", cause);
}

struct datum *splice_sequence(struct op *op, const struct datum *sequence, expr place, int removed,
                              const struct datum *added)
{
    struct graph *g = op->g;
    struct sequence_layout layout = {0};
    if (!widen_layout(op, &layout, sequence) || !widen_layout(op, &layout, added))
        refuse_mixture(op, sequence->input_to_bind);
    const struct datum *old = open_sequence(op, sequence, &layout);
    const expr rest = expr_offset(g, place, removed);
    const struct datum *parts[] = {
        take_elements(op, old, expr_index(g, 0), place), open_sequence(op, added, &layout),
        take_elements(op, old, rest, expr_sub(g, sequence_length(op, old), rest))};
    struct datum *result = join_sequences(op, parts, COUNT_OF(parts), layout.ragged);
    result->input_to_bind =
        sequence->input_to_bind ? sequence->input_to_bind : added->input_to_bind;
    return result;
}

/* A size that the device holds, and that is typically `usual`. */
static expr read_size(struct op *op, expr load, expr usual)
{
    struct graph *g = op->g;
    const struct node *map = load->op == OP_LOAD ? load->source->producer : NULL;
    const expr computed = is_simple_map(map) ? map_element(g, map, load->args) : NULL;
    expr size = expr_cast(g, TYPE_INDEX, computed && expr_is_uniform(computed) ? computed : load);
    graph_read(g, arena_printf(g->arena, "%s.size", g->origin), &size, 1,
               range_of_size(g, usual, SYMBOL_UNBOUNDED));
    return size;
}

/* The sum, the least or the largest of a vector of sizes. */
static expr read_fold(struct op *op, struct value *sizes, enum expr_op fold, expr usual)
{
    struct graph *g = op->g;
    const struct nest all = nest_along(g, NODE_REDUCE, &sizes->shape, 0);
    const expr folded = node_accumulate(g, all.node, fold, expr_load(g, sizes, all.at));
    const expr size = zero_unless(g, at_least(g, sizes->shape.dims[0], 1), folded);
    return read_size(op, expr_load(g, reduction_store(g, &all, false, size), NULL), usual);
}

/* Where each part starts, if they lie end to end. */
static struct value *find_starts(struct op *op, struct value *sizes)
{
    struct graph *g = op->g;
    const struct nest scan = line_begin(op, NODE_SCAN, sizes->shape.dims[0]);
    const expr size = expr_load(g, sizes, scan.at);
    return nest_store(g, &scan, expr_sub(g, nest_sum(g, &scan, size), size));
}

/* A stack of `count` parts of `x`, each with `room` along the axis; `at[0]` is the part. */
static struct nest begin_parts(struct op *op, const struct value *x, int axis, expr count,
                               expr room)
{
    struct shape shape = {1, {count}};
    shape_extend(op, &shape, &x->shape);
    shape.dims[1 + axis] = room;
    return map_begin(op, &shape);
}

/* What lies beyond the end of a part is padding, and may be anything. */
static struct value *store_parts(struct graph *g, const struct nest *parts, struct value *x,
                                 int axis, expr start)
{
    struct nest source = *parts;
    source.at[1 + axis] = expr_add(g, start, parts->at[1 + axis]);
    const expr inside = expr_within(g, source.at[1 + axis], x->shape.dims[axis]);
    return nest_store(g, parts, zero_unless(g, inside, expr_load(g, x, source.at + 1)));
}

struct datum *split_evenly(struct op *op, struct value *x, int axis, expr size)
{
    struct graph *g = op->g;
    const expr dim = refresh(g, x->shape.dims[axis]);
    const expr count = expr_ceil_div(g, dim, size);
    const bool is_even = expr_mul(g, count, size) == dim;
    const struct nest parts =
        begin_parts(op, x, axis, count, is_even ? size : expr_min(g, size, dim));
    struct value *stack = store_parts(g, &parts, x, axis, expr_mul(g, parts.at[0], size));
    if (is_even)
        return sequence_of_rows(op, stack);
    const struct nest table = begin_shapes(op, count, x->shape.rank);
    struct shape element = x->shape;
    element.dims[axis] = expr_min(g, size, expr_sub(g, dim, expr_mul(g, table.at[0], size)));
    return make_sequence(op, stack, 1U << axis, store_shapes(g, &table, &element));
}

struct datum *split_unevenly(struct op *op, struct value *x, int axis, struct value *sizes)
{
    struct graph *g = op->g;
    const expr dim = x->shape.dims[axis];
    const expr count = sizes->shape.dims[0];
    sizes = convert_value(op, sizes, TYPE_I64);
    op_require_equal(op, read_fold(op, sizes, OP_ADD, dim), dim,
                     "the parts together and the dimension");
    struct value *starts = find_starts(op, sizes);
    const struct nest parts = begin_parts(op, x, axis, count, read_fold(op, sizes, OP_MAX, dim));
    struct value *stack = store_parts(g, &parts, x, axis, load_place(g, starts, parts.at));
    const struct nest table = begin_shapes(op, count, x->shape.rank);
    struct shape element = x->shape;
    element.dims[axis] = op_checked_index(op, expr_load(g, sizes, table.at), expr_offset(g, dim, 1),
                                          "the size of a part is out of range");
    return make_sequence(op, stack, 1U << axis, store_shapes(g, &table, &element));
}

struct value *open_sequence_at(struct op *op, const struct datum *sequence, expr place)
{
    struct graph *g = op->g;
    struct shape element = element_shape(stack_of(sequence));
    for (int d = 0; d < element.rank; d++) {
        const expr at[] = {place, expr_index(g, d)};
        if (sequence->ragged >> d & 1)
            element.dims[d] =
                read_size(op, expr_load(g, shapes_of(op, sequence), at), element.dims[d]);
    }
    return take_slice(op, resize_elements(op, stack_of(sequence), &element), 0, place);
}

static struct value *sizes_along(struct op *op, const struct datum *sequence, int axis)
{
    return take_slice(op, shapes_of(op, sequence), 1, expr_index(op->g, axis));
}

/* The stack without padding, but along `joined`, which may be -1. */
static struct value *crop_alike(struct op *op, const struct datum *sequence, int joined)
{
    struct shape element = element_shape(stack_of(sequence));
    for (int d = 0; d < element.rank; d++) {
        if (d == joined || !(sequence->ragged >> d & 1))
            continue;
        struct value *sizes = sizes_along(op, sequence, d);
        const expr least = read_fold(op, sizes, OP_MIN, element.dims[d]);
        element.dims[d] = op_require_equal(op, least, read_fold(op, sizes, OP_MAX, least),
                                           "the dimensions that are not joined");
    }
    return resize_elements(op, stack_of(sequence), &element);
}

static struct value *concat_ragged(struct op *op, struct value *stack, struct value *sizes,
                                   int axis)
{
    struct graph *g = op->g;
    struct shape shape = element_shape(stack);
    shape.dims[axis] =
        read_fold(op, sizes, OP_ADD, expr_mul(g, stack->shape.dims[0], shape.dims[axis]));
    struct value *starts = find_starts(op, sizes);
    struct value *blank = zeros_of(op, stack->type, &shape);
    const struct nest scatter = nest_begin(op, NODE_SCATTER, &stack->shape);
    const expr within = scatter.at[1 + axis];
    struct nest target = scatter;
    target.at[1 + axis] = expr_add(g, load_place(g, starts, scatter.at), within);
    return node_scatter(g, scatter.node, blank, target.at + 1, expr_load(g, stack, scatter.at),
                        COMBINE_REPLACE, expr_less(g, within, load_place(g, sizes, scatter.at)));
}

struct value *concat_open_sequence(struct op *op, const struct datum *sequence, int64_t axis,
                                   bool new_axis)
{
    const int place = op_axis(op, axis, stack_of(sequence)->shape.rank - !new_axis);
    struct value *whole = crop_alike(op, sequence, new_axis ? -1 : place);
    if (!new_axis && sequence->ragged >> place & 1)
        return concat_ragged(op, whole, sizes_along(op, sequence, place), place);
    whole = move_dimension(op, whole, 0, place);
    if (new_axis)
        return whole;
    const struct shape joined = {1, {size_between(op->g, &whole->shape, place, place + 2)}};
    const struct shape shape = shape_spliced(op, &whole->shape, place, place + 2, &joined);
    return reshape_value(op, whole, &shape);
}
