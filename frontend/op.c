/* Lowers one node: finds its operands, calls its row's function, and checks what that left. */
#include "frontend/op.h"

#include "ir/text.h"

_Noreturn void op_refuse(struct op *op, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(op->g->arena, format, args);
    va_end(args);
    error_format(op->err, "%s", message);
    longjmp(op->refused, 1);
}

void op_check(struct op *op, bool ok)
{
    if (!ok)
        longjmp(op->refused, 1);
}

static const char *in_context(const struct op *op, const char *message)
{
    return arena_printf(op->g->arena, "%s: %s", op->context, message);
}

void op_require(struct op *op, expr holds, const char *format, ...)
{
    if (expr_is(holds, 1))
        return;
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(op->g->arena, format, args);
    va_end(args);
    if (!graph_require(op->g, holds, in_context(op, message)))
        op_refuse(op, "%s", message);
}

expr op_require_equal(struct op *op, expr a, expr b, const char *what)
{
    struct graph *g = op->g;
    if (a == b)
        return a;
    a = refresh(g, a);
    b = refresh(g, b);
    if (a == b)
        return a;
    const char *message = arena_printf(g->arena, "%s must be equal, but are %s and %s", what,
                                       expr_to_text(g, a), expr_to_text(g, b));
    if (!graph_require_equal(g, a, b, in_context(op, message)))
        op_refuse(op, "%s", message);
    return refresh(g, expr_is_const(b) || b->depth < a->depth ? b : a);
}

expr op_divide_exactly(struct op *op, expr count, expr divisor, const char *what)
{
    struct graph *g = op->g;
    op_require(op, equals(g, expr_floor_mod(g, count, divisor), 0),
               "%s (%s) must be a multiple of %s", what, expr_to_text(g, count),
               expr_to_text(g, divisor));
    return expr_floor_div(g, count, divisor);
}

static void find_inputs(struct op *op, const struct op_row *row)
{
    if (op->input_count < row->min_inputs || op->input_count > row->max_inputs)
        op_refuse(op, "it has %d inputs, but takes %s %d at this opset", op->input_count,
                  op->input_count < row->min_inputs ? "at least" : "at most",
                  op->input_count < row->min_inputs ? row->min_inputs : row->max_inputs);
    for (int i = 0; i < op->input_count; i++)
        if (*op->proto->input[i])
            op_check(op, lowering_find_value(op->lowering, op->proto->input[i], &op->inputs[i],
                                             op->err));
    for (int i = 0; i < row->min_inputs; i++)
        op_input_of(op, i, i == 0 ? row->types : ANY_TYPE);
}

static void check_attributes_read(struct op *op)
{
    for (size_t i = 0; i < op->proto->n_attribute; i++)
        if (!op->attribute_read[i])
            op_refuse(op, "attribute '%s' is not supported here; export the model without it",
                      text_or_empty(op->proto->attribute[i]->name));
}

static void publish_output(struct op *op, int i)
{
    struct lowering *lowering = op->lowering;
    const char *name = op->proto->output[i];
    struct value *value = op->outputs[i];
    if (!value)
        op_refuse(op, "output %d ('%s') is not supported; export the model for inference", i, name);
    if (names_find(&lowering->values, name) || names_find(&lowering->initialisers, name))
        op_refuse(op, "tensor '%s' is defined twice; export the model again", name);
    op_check_shape(op, &value->shape);
    if (!value->name)
        value->name = name;
    names_set(op->g->arena, &lowering->values, name, value);
}

static bool try_lowering(struct op *op, const struct op_row *row)
{
    if (setjmp(op->refused))
        return false;
    if (!row)
        op_refuse(op, "the operator is not supported");
    op->variant = row->variant;
    find_inputs(op, row);
    op_set_output(op, 0, row->lower(op->g, op));
    check_attributes_read(op);
    for (int i = 0; i < op->output_count; i++)
        if (op_wants_output(op, i))
            publish_output(op, i);
    return true;
}

bool lower_node(struct lowering *lowering, const Onnx__NodeProto *node, struct error *err)
{
    struct graph *g = lowering->g;
    g->origin = node_label(g->arena, node);
    struct op op = {
        .g = g,
        .lowering = lowering,
        .proto = node,
        .context =
            arena_printf(g->arena, "node '%s' (%s)", g->origin, text_or_empty(node->op_type)),
        .opset = model_opset(lowering->model, node->domain),
        .input_count = (int)node->n_input,
        .output_count = (int)node->n_output,
        .inputs = arena_array(g->arena, node->n_input, sizeof(struct value *)),
        .outputs = arena_array(g->arena, node->n_output, sizeof(struct value *)),
        .attribute_read = arena_array(g->arena, node->n_attribute, sizeof(bool)),
        .err = err,
    };
    const bool lowered = try_lowering(&op, find_operator(lowering->model, node));
    g->origin = NULL;
    return lowered || error_wrap(err, "%s", op.context);
}
