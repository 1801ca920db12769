/* A node's inputs and outputs, and the contents of the inputs that decide its structure. */
#include "frontend/lowering/op.h"

#include "ir/text.h"

enum {
    /* Shapes and axes are far shorter; the sizes of a Split come closest. */
    MAX_KNOWN_ELEMENTS = 1 << 16
};

bool op_has_input(const struct op *op, int i)
{
    return i < op->input_count && op->inputs[i];
}

static const char *input_label(const struct op *op, int i)
{
    return arena_printf(op->g->arena, "input %d ('%s')", i, op->proto->input[i]);
}

bool op_operand_given(const struct op *op, int i)
{
    return i < op->input_count && op->operands[i];
}

struct datum *op_operand(struct op *op, int i)
{
    if (!op_operand_given(op, i))
        op_refuse(op, "input %d is missing", i);
    return op->operands[i];
}

static _Noreturn void refuse_kind(struct op *op, int i, const char *wanted)
{
    const char *found = datum_noun(op_operand(op, i));
    op_refuse(op, "%s must be %s, but is %s", input_label(op, i), wanted, found);
}

struct value *op_input(struct op *op, int i)
{
    if (!op_has_input(op, i))
        refuse_kind(op, i, "a tensor");
    return op->inputs[i];
}

struct value_list op_sequence(struct op *op, int i)
{
    if (is_open_sequence(op_operand(op, i)))
        op_ask_for(
            op, "shape", NULL,
            "the length of %s must be known when compiling; fix it with `shape`, `dim` or `bind`",
            input_label(op, i));
    if (op_operand(op, i)->kind != DATUM_SEQUENCE)
        refuse_kind(op, i, "a sequence");
    return op->operands[i]->tensors;
}

struct datum **call_body(struct op *op, const Onnx__GraphProto *graph,
                         struct datum *const *arguments)
{
    struct datum **results = arena_array(op->g->arena, graph->n_output, sizeof *results);
    op_check(op, lower_subgraph(op->scope, graph, arguments, results, op->err));
    return results;
}

struct value *datum_tensor(struct op *op, const struct datum *datum, const char *what)
{
    if (datum->kind != DATUM_TENSOR)
        op_refuse(op, "%s must be a tensor, but is %s", what, datum_noun(datum));
    return datum->tensors.items[0];
}

struct value *op_input_of(struct op *op, int i, unsigned types)
{
    struct value *x = op_input(op, i);
    if (!(types & 1U << x->type))
        op_refuse(op, "%s may not have type %s; add a Cast", input_label(op, i),
                  dtype_name(x->type));
    return x;
}

struct value *op_optional_input(struct op *op, int i, unsigned types)
{
    return op_has_input(op, i) ? op_input_of(op, i, types) : NULL;
}

struct value *op_input_alike(struct op *op, int i)
{
    const enum dtype type = op_input(op, 0)->type;
    struct value *x = op_input(op, i);
    if (x->type != type)
        op_refuse(op, "%s has type %s, but input 0 has type %s; add a Cast", input_label(op, i),
                  dtype_name(x->type), dtype_name(type));
    return x;
}

struct value *op_expect_rank(struct op *op, int i, int min, int max)
{
    const struct shape *shape = &op_input(op, i)->shape;
    if (shape->rank < min || shape->rank > max)
        op_refuse(op, "%s has shape %s, but its rank must be %s%d", input_label(op, i),
                  shape_to_text(op->g, shape),
                  min == max ? "" : (shape->rank < min ? "at least " : "at most "),
                  shape->rank < min ? min : max);
    return op->inputs[i];
}

struct value *op_input_ranked(struct op *op, int i, int rank)
{
    op_input_alike(op, i);
    return op_expect_rank(op, i, rank, rank);
}

struct value *op_input_shaped(struct op *op, int i, unsigned types, const struct shape *shape)
{
    struct value *x = op_input_of(op, i, types);
    op_expect_rank(op, i, shape->rank, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        op_require_equal(
            op, x->shape.dims[d], shape->dims[d],
            arena_printf(op->g->arena, "dimension %d of input %d and the size it needs", d, i));
    return x;
}

void op_forbid_input(struct op *op, int i, const char *what)
{
    if (op_has_input(op, i))
        op_refuse(op, "input %d (%s) is not supported; export the model without it", i, what);
}

expr op_scalar(struct op *op, int i, unsigned types)
{
    struct graph *g = op->g;
    struct value *x = op_input_of(op, i, types);
    struct position origin = {0};
    op_require_single(op, &x->shape, input_label(op, i));
    for (int d = 0; d < x->shape.rank; d++)
        origin.at[d] = expr_index(g, 0);
    return expr_load(g, x, origin.at);
}

const char *find_deciding_input(struct graph *g, const struct value *x)
{
    bool *reached = arena_array(g->arena, (size_t)g->values.count, sizeof *reached);
    reached[x->id] = true;
    for (int id = x->id; id >= 0; id--) {
        const struct node *producer = g->values.items[id]->producer;
        if (!reached[id] || !producer)
            continue;
        const struct value_list sources = node_sources(g, producer);
        for (int s = 0; s < sources.count; s++)
            reached[sources.items[s]->id] = true;
    }
    for (int i = 0; i < g->inputs.count; i++)
        if (reached[g->inputs.items[i].value->id])
            return g->inputs.items[i].name;
    return NULL;
}

_Noreturn void op_refuse_unknown(struct op *op, const struct value *x, const char *what)
{
    const char *input = find_deciding_input(op->g, x);
    if (input)
        op_ask_for(op, "bind", input,
                   "%s must be known when compiling, but depends on the model's input '%s'; give "
                   "that a fixed value with `bind`",
                   what, input);
    op_ask_for(op, "shape", NULL,
               "%s must be known when compiling, but cannot be worked out; fix the sizes with "
               "`shape` or `dim`, or export the model with constant folding",
               what);
}

static int count_known(struct op *op, int i)
{
    const expr size = refresh(op->g, shape_size(op->g, &op_input(op, i)->shape));
    if (!expr_is_const(size))
        op_refuse_unknown(op, op->inputs[i], input_label(op, i));
    if (size->constant.i > MAX_KNOWN_ELEMENTS)
        op_refuse(op, "%s has too many elements", input_label(op, i));
    return (int)size->constant.i;
}

/* The lists of one node tend to be equally long, or to have an entry for each dimension. */
static int likely_length(struct op *op, int i, expr length)
{
    for (int other = 1; other < op->input_count; other++) {
        const struct value *list = other != i ? op->inputs[other] : NULL;
        if (list && list->shape.rank == 1 && expr_is_const(refresh(op->g, list->shape.dims[0])))
            return (int)refresh(op->g, list->shape.dims[0])->min;
    }
    if (length->moment > 0) /* a list that data cuts from another is mostly one number */
        return 1;
    if (op->output_count > 1)
        return op->output_count;
    return i > 0 && op_has_input(op, 0) ? op->inputs[0]->shape.rank : 2;
}

struct expr_list op_fetch(struct op *op, int i, unsigned types)
{
    struct value *x = op_input_of(op, i, types);
    const expr length = refresh(op->g, shape_size(op->g, &x->shape));
    if (!expr_is_const(length))
        op_guess_length(op, length, likely_length(op, i, length));
    return fetch_elements(op, x, count_known(op, i));
}

static expr clamped_index(struct graph *g, int64_t x)
{
    if (x > MAX_ELEMENTS)
        return expr_index(g, MAX_ELEMENTS);
    return expr_index(g, x < -MAX_ELEMENTS ? -MAX_ELEMENTS : x);
}

struct expr_list op_indices(struct op *op, int i)
{
    const struct expr_list list = op_fetch(op, i, SIGNED);
    for (int n = 0; n < list.count; n++) {
        const expr x = list.items[n];
        list.items[n] = expr_is_const(x) ? clamped_index(op->g, x->constant.i)
                                         : expr_cast(op->g, TYPE_INDEX, x);
    }
    return list;
}

expr op_index(struct op *op, int i)
{
    op_scalar(op, i, SIGNED);
    return op_indices(op, i).items[0];
}

struct ints op_ints(struct op *op, int i)
{
    struct value *x = op_input_of(op, i, SIGNED);
    const int count = count_known(op, i);
    int64_t *items = arena_array(op->g->arena, (size_t)count, sizeof *items);
    for (int n = 0; n < count; n++) {
        const expr element = value_element(op->g, x, n);
        if (!element || !expr_is_const(element))
            op_refuse_unknown(op, op->inputs[i], input_label(op, i));
        items[n] = clamped_index(op->g, element->constant.i)->constant.i;
    }
    return (struct ints){count, items};
}

struct expr_list op_moved_indices(struct op *op, const char *name, int since, int i)
{
    struct expr_list list = {0};
    if (op->opset >= since)
        return op_has_input(op, i) ? op_indices(op, i) : list;
    const struct ints ints = attr_ints(op, name);
    for (int n = 0; n < ints.count; n++)
        list_push(op->g->arena, &list, clamped_index(op->g, ints.items[n]));
    return list;
}

struct ints op_moved_ints(struct op *op, const char *name, int since, int i)
{
    if (op->opset < since)
        return attr_ints(op, name);
    return op_has_input(op, i) ? op_ints(op, i) : (struct ints){0};
}

bool op_wants_output(const struct op *op, int i)
{
    return i < op->output_count && *op->proto->output[i];
}

void op_set_output(struct op *op, int i, struct value *value)
{
    op_set_result(op, i, tensor_datum(op->g->arena, value));
}

void op_set_result(struct op *op, int i, struct datum *datum)
{
    if (i < op->output_count)
        op->results[i] = datum;
}
