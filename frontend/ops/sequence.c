/* Sequences and optionals, which exist only here: the IR sees their tensors. */
#include "frontend/ops/common/open_sequence.h"
#include "frontend/ops/common/pieces.h"

#include "ir/text.h"

static struct value *give_sequence(struct op *op, struct value_list tensors)
{
    struct datum *sequence = empty_datum(op->g->arena, DATUM_SEQUENCE);
    sequence->tensors = tensors;
    for (int i = 1; i < tensors.count; i++)
        if (tensors.items[i]->type != tensors.items[0]->type)
            op_refuse(op, "a sequence may not mix types %s and %s; add a Cast",
                      dtype_name(tensors.items[0]->type), dtype_name(tensors.items[i]->type));
    op_set_result(op, 0, sequence);
    return NULL;
}

static struct value *lower_construct(struct graph *g, struct op *op)
{
    struct value_list tensors = {0};
    if (op->input_count == 0)
        attr_ignore(op, "dtype");
    for (int i = 0; i < op->input_count; i++)
        list_push(g->arena, &tensors, op_input(op, i));
    return give_sequence(op, tensors);
}

static expr input_length(struct op *op)
{
    if (!is_open_sequence(op_operand(op, 0)))
        op_sequence(op, 0);
    return sequence_length(op, op_operand(op, 0));
}

static struct value *lower_length(struct graph *g, struct op *op)
{
    return scalar_value(op, expr_cast(g, TYPE_I64, input_length(op)), 0);
}

struct place {
    int input;
    expr index;
};

/* Input `i` as a position in the sequence, by default the last. Negative ones count backwards. */
static struct place read_place(struct op *op, int i, bool allows_end)
{
    struct graph *g = op->g;
    const expr length = input_length(op);
    const expr limit = expr_offset(g, length, allows_end);
    expr index = op_operand_given(op, i) ? op_index(op, i) : expr_offset(g, limit, -1);
    index = expr_select(g, at_least(g, index, 0), index, expr_add(g, index, length));
    op_require(op, expr_within(g, index, limit),
               "the position is out of range for a sequence of %s", expr_to_text(g, length));
    return (struct place){i, index};
}

/* `early` if the place is before `bound`, else `late`. */
static struct value *choose(struct op *op, struct place place, int bound, struct value *early,
                            struct value *late)
{
    struct graph *g = op->g;
    const expr is_late = at_least(g, place.index, bound);
    if (expr_is_const(is_late) || early == late)
        return expr_is(is_late, 0) ? early : late;
    if (early->shape.rank != late->shape.rank || early->type != late->type)
        op_refuse_unknown(op, op_input(op, place.input), "a position among unlike tensors");
    struct shape shape = early->shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = expr_select(g, is_late, late->shape.dims[d], shape.dims[d]);
    const struct nest map = map_begin(op, &shape);
    const expr element = expr_load(g, late, map.at);
    return nest_store(g, &map, expr_select(g, is_late, element, expr_load(g, early, map.at)));
}

static struct value *element_between(struct op *op, struct place place, struct value_list tensors,
                                     int first, int end)
{
    if (end - first == 1)
        return tensors.items[first];
    const int middle = first + (end - first) / 2;
    struct value *early = element_between(op, place, tensors, first, middle);
    return choose(op, place, middle, early, element_between(op, place, tensors, middle, end));
}

static struct value *lower_at(struct graph *g, struct op *op)
{
    (void)g;
    op_input(op, 1);
    const struct place place = read_place(op, 1, false);
    if (is_open_sequence(op_operand(op, 0)))
        return open_sequence_at(op, op_operand(op, 0), place.index);
    const struct value_list tensors = op_sequence(op, 0);
    return element_between(op, place, tensors, 0, tensors.count);
}

/* `added` may be NULL. */
static struct value *give_spliced(struct op *op, struct place place, struct value *added)
{
    struct datum *insert = empty_datum(op->g->arena, DATUM_SEQUENCE);
    if (added)
        list_push(op->g->arena, &insert->tensors, added);
    op_set_result(op, 0, splice_sequence(op, op_operand(op, 0), place.index, !added, insert));
    return NULL;
}

static struct value *lower_insert(struct graph *g, struct op *op)
{
    const struct place place = read_place(op, 2, true);
    if (is_open_sequence(op_operand(op, 0)))
        return give_spliced(op, place, op_input(op, 1));
    const struct value_list old = op_sequence(op, 0);
    struct value_list tensors = {0};
    for (int n = 0; n <= old.count; n++) {
        struct value *x = op_input(op, 1);
        if (n > 0)
            x = choose(op, place, n, old.items[n - 1], x);
        if (n < old.count)
            x = choose(op, place, n + 1, x, old.items[n]);
        list_push(g->arena, &tensors, x);
    }
    return give_sequence(op, tensors);
}

static struct value *lower_erase(struct graph *g, struct op *op)
{
    const struct place place = read_place(op, 1, false);
    if (is_open_sequence(op_operand(op, 0)))
        return give_spliced(op, place, NULL);
    const struct value_list old = op_sequence(op, 0);
    struct value_list tensors = {0};
    for (int n = 0; n < old.count - 1; n++)
        list_push(g->arena, &tensors, choose(op, place, n + 1, old.items[n + 1], old.items[n]));
    return give_sequence(op, tensors);
}

static struct value *lower_concat_from(struct graph *g, struct op *op)
{
    attr_expect(op, "axis");
    const bool stacks = attr_flag(op, "new_axis", false);
    if (is_open_sequence(op_operand(op, 0)))
        return concat_open_sequence(op, op_operand(op, 0), attr_int(op, "axis", 0), stacks);
    const struct value_list tensors = op_sequence(op, 0);
    if (tensors.count == 0)
        op_refuse(op, "the sequence is empty");
    const int rank = tensors.items[0]->shape.rank;
    const int axis = attr_axis(op, 0, rank + stacks);
    struct value_list parts = {0};
    for (int n = 0; n < tensors.count; n++) {
        if (tensors.items[n]->shape.rank != rank)
            op_refuse(op, "the tensors of the sequence differ in rank");
        list_push(g->arena, &parts,
                  stacks ? add_dimension(op, tensors.items[n], axis) : tensors.items[n]);
    }
    return concat_values(op, parts.items, parts.count, axis);
}

/* A split into parts of one size, but for the last. */
struct chunks {
    expr count;
    expr size; /* NULL if each part has its own */
};

static struct chunks read_chunks(struct op *op, expr dim)
{
    struct graph *g = op->g;
    if (!op_has_input(op, 1))
        return (struct chunks){dim, expr_index(g, 1)};
    const struct value *sizes = op_input_of(op, 1, SIGNED);
    if (sizes->shape.rank > 0)
        return (struct chunks){refresh(g, shape_size(g, &sizes->shape)), NULL};
    const expr size = op_index(op, 1);
    op_require(op, at_least(g, size, 1), "the size of the parts must be at least 1");
    return (struct chunks){expr_ceil_div(g, dim, size), size};
}

static struct expr_list chunk_sizes(struct op *op, expr dim, struct chunks chunks)
{
    struct graph *g = op->g;
    if (chunks.count->constant.i > MAX_SEQUENCE_LENGTH)
        op_refuse(op, "a sequence may hold no more than %d tensors", MAX_SEQUENCE_LENGTH);
    struct expr_list sizes = {0};
    for (int n = 0; n < chunks.count->constant.i; n++)
        list_push(g->arena, &sizes,
                  expr_min(g, chunks.size, expr_sub(g, dim, expr_scale(g, chunks.size, n))));
    return sizes;
}

static struct datum *split_openly(struct op *op, int axis, struct chunks chunks, bool keeps_axis)
{
    struct value *x = op_input(op, 0);
    if (!keeps_axis)
        return sequence_of_rows(op, move_dimension(op, x, axis, 0));
    if (!chunks.size)
        op_expect_rank(op, 1, 1, 1);
    struct datum *parts = chunks.size ? split_evenly(op, x, axis, chunks.size)
                                      : split_unevenly(op, x, axis, op_input(op, 1));
    if (chunks.count->moment > 0 && op_has_input(op, 1))
        parts->input_to_bind = find_deciding_input(op->g, op_input(op, 1));
    return parts;
}

static struct value *lower_split_to(struct graph *g, struct op *op)
{
    struct value *x = op_input(op, 0);
    const int axis = attr_axis(op, 0, x->shape.rank);
    const expr dim = refresh(g, x->shape.dims[axis]);
    const struct chunks chunks = read_chunks(op, dim);
    /* ONNX ignores keepdims beside a size, but PyTorch's unbind counts on it beside a scalar 1. */
    const bool may_drop_axis =
        !op_has_input(op, 1) || (op_input(op, 1)->shape.rank == 0 && expr_is(chunks.size, 1));
    const bool keeps_axis = attr_flag(op, "keepdims", true) || !may_drop_axis;
    if (!expr_is_const(chunks.count)) {
        op_set_result(op, 0, split_openly(op, axis, chunks, keeps_axis));
        return NULL;
    }
    const struct expr_list sizes = chunks.size ? chunk_sizes(op, dim, chunks) : op_indices(op, 1);
    const struct value_list parts = split_value(op, x, axis, sizes);
    for (int n = 0; !keeps_axis && n < parts.count; n++)
        parts.items[n] = take_slice(op, x, axis, expr_index(g, n));
    return give_sequence(op, parts);
}

static struct value *lower_map(struct graph *g, struct op *op)
{
    const int length = op_sequence(op, 0).count;
    const Onnx__GraphProto *body = attr_graph(op, "body", op->input_count, op->output_count);
    struct datum **arguments = arena_array(g->arena, body->n_input, sizeof *arguments);
    for (int i = 0; i < op->input_count; i++)
        if (!op_has_input(op, i) && op_sequence(op, i).count != length)
            op_refuse(op, "its sequences differ in length");
    for (int o = 0; o < op->output_count; o++)
        op_set_result(op, o, empty_datum(g->arena, DATUM_SEQUENCE));
    for (int n = 0; n < length; n++) {
        for (int i = 0; i < op->input_count; i++)
            arguments[i] = op_has_input(op, i)
                               ? op_operand(op, i)
                               : tensor_datum(g->arena, op_sequence(op, i).items[n]);
        struct datum **results = call_body(op, body, arguments);
        for (int o = 0; o < op->output_count; o++)
            list_push(g->arena, &op->results[o]->tensors,
                      datum_tensor(op, results[o], "an output of the body"));
    }
    return NULL;
}

static struct datum *optional_operand(struct op *op)
{
    return op_operand_given(op, 0) ? op_operand(op, 0) : empty_datum(op->g->arena, DATUM_ABSENT);
}

/* The row's variant says whether the optional must hold something. */
static struct value *lower_optional(struct graph *g, struct op *op)
{
    (void)g;
    if (op->variant && op_operand(op, 0)->kind == DATUM_ABSENT)
        op_refuse(op, "the optional holds nothing");
    attr_ignore(op, "type");
    op_set_result(op, 0, optional_operand(op));
    return NULL;
}

static struct value *lower_has_element(struct graph *g, struct op *op)
{
    return scalar_value(op, expr_bool(g, optional_operand(op)->kind != DATUM_ABSENT), 0);
}

const struct op_row sequence_ops[] = {
    {"ConcatFromSequence", 11, 1, 1, ANY_DATUM, lower_concat_from, 0},
    {"Optional", 15, 0, 1, ANY_DATUM, lower_optional, false},
    {"OptionalGetElement", 15, 1, 1, ANY_DATUM, lower_optional, true},
    {"OptionalHasElement", 15, 0, 1, ANY_DATUM, lower_has_element, 0},
    {"SequenceAt", 11, 2, 2, ANY_DATUM, lower_at, 0},
    {"SequenceConstruct", 11, 1, VARIADIC, ANY_TYPE, lower_construct, 0},
    {"SequenceEmpty", 11, 0, 0, ANY_DATUM, lower_construct, 0},
    {"SequenceErase", 11, 1, 2, ANY_DATUM, lower_erase, 0},
    {"SequenceInsert", 11, 2, 3, ANY_DATUM, lower_insert, 0},
    {"SequenceLength", 11, 1, 1, ANY_DATUM, lower_length, 0},
    {"SequenceMap", 17, 1, VARIADIC, ANY_DATUM, lower_map, 0},
    {"SplitToSequence", 11, 1, 2, ANY_TYPE, lower_split_to, 0},
    {0},
};
