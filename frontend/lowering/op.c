/* Lowers one node: finds its operands, calls its row's function, and checks what that left. */
#include "frontend/lowering/op.h"

#include "frontend/lowering/labels.h"
#include "ir/text.h"

#include <string.h>

_Noreturn void op_refuse(struct op *op, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(op->g->arena, format, args);
    va_end(args);
    error_format(op->err, "%s", message);
    op_fail(op);
}

_Noreturn void op_fail(struct op *op)
{
    longjmp(op->refused, 1);
}

void op_check(struct op *op, bool ok)
{
    if (!ok)
        op_fail(op);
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

static bool equates_symbols(expr holds)
{
    return holds->op == OP_EQUAL && holds->args[0]->op == OP_SYMBOL &&
           holds->args[1]->op == OP_SYMBOL;
}

expr op_require_equal(struct op *op, expr a, expr b, const char *what)
{
    struct graph *g = op->g;
    if (a == b)
        return a;
    if (!equates_symbols(expr_equal(g, refresh(g, a), refresh(g, b))))
        op_trust_names(op, &a, 1, &b, 1);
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

int op_add_fault(struct op *op, const char *message)
{
    return graph_add_fault(op->g, in_context(op, message));
}

void op_warn(struct op *op, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *warning = in_context(op, arena_vprintf(op->g->arena, format, args));
    va_end(args);
    notice_add(op->g->arena, op->lowering->notices, (struct concern){.node = op->g->origin}, "%s",
               warning);
}

static void find_inputs(struct op *op, const struct op_row *row)
{
    for (int i = 0; i < op->input_count; i++) {
        struct datum *datum = NULL;
        if (*op->proto->input[i])
            op_check(op, scope_find(op->scope, op->proto->input[i], &datum, op->err));
        if (!datum || datum->kind == DATUM_OMITTED)
            continue;
        op->operands[i] = datum;
        if (datum->kind == DATUM_TENSOR)
            op->inputs[i] = datum->tensors.items[0];
        else if (row->types != ANY_DATUM)
            op_input(op, i); /* which refuses it */
    }
    if (op->input_count < row->min_inputs || op->input_count > row->max_inputs)
        op_refuse(op, "it has %d inputs, but takes %s %d at this opset", op->input_count,
                  op->input_count < row->min_inputs ? "at least" : "at most",
                  op->input_count < row->min_inputs ? row->min_inputs : row->max_inputs);
    for (int i = 0; row->types != ANY_DATUM && i < row->min_inputs; i++)
        op_input_of(op, i, i == 0 ? row->types : ANY_TYPE);
}

#define refuse_unsupported(op, ...)                                                                \
    (error_format_as((op)->err, ERROR_UNSUPPORTED, __VA_ARGS__), op_fail(op))

static void check_attributes_read(struct op *op)
{
    for (size_t i = 0; i < op->proto->n_attribute; i++)
        if (!op->attribute_read[i])
            refuse_unsupported(op,
                               "attribute '%s' is not supported here; export the model without it",
                               text_or_empty(op->proto->attribute[i]->name));
}

static void publish_output(struct op *op, int i)
{
    const char *name = op->proto->output[i];
    struct datum *datum = op->results[i];
    if (!datum)
        refuse_unsupported(op, "output %d ('%s') is not supported; export the model for inference",
                           i, name);
    if (names_find(&op->scope->data, name) || names_find(&op->scope->initialisers, name))
        op_refuse(op, "tensor '%s' is defined twice; export the model again", name);
    if (datum->kind == DATUM_OMITTED)
        op_refuse(op, "output %d ('%s') is an input that it was not given", i, name);
    if (datum->kind == DATUM_TENSOR) {
        struct value *value = datum->tensors.items[0];
        op_check_shape(op, &value->shape);
        if (!value->name)
            value->name = name;
    }
    scope_define(op->scope, name, datum);
}

static void check_limits(struct op *op)
{
    const struct lowering *lowering = op->lowering;
    if (lowering->depth > MAX_NESTING)
        refuse_unsupported(op, "functions and graphs are nested more than %d deep; flatten them",
                           MAX_NESTING);
    if (lowering->nested_count > MAX_NODES)
        refuse_unsupported(
            op, "functions and unrolled loops expand to more than %d nodes; split the model",
            MAX_NODES);
    if (lowering->depth > 1 && op->g->arena->bytes > lowering->memory_limit)
        refuse_unsupported(op,
                           "functions and nested graphs expand to more than %d MB; split the model",
                           MAX_EXPANSION_MEGABYTES);
}

static bool try_lowering(struct op *op, const struct op_row *row)
{
    if (setjmp(op->refused))
        return false;
    check_limits(op);
    resolve_references(op);
    op->variant = row->variant;
    find_inputs(op, row);
    /* A function's own nodes decide what becomes of labels. */
    const struct labels *labels = row->lower == lower_call ? NULL : check_labels(op);
    struct value *first = row->lower(op->g, op);
    if (first)
        op_set_output(op, 0, first);
    label_results(op, labels);
    check_attributes_read(op);
    for (int i = 0; i < op->output_count; i++)
        if (op_wants_output(op, i))
            publish_output(op, i);
    return true;
}

bool lower_node(struct scope *scope, const Onnx__NodeProto *node, struct error *err)
{
    static const struct op_row call = {"", 1, 0, VARIADIC, ANY_DATUM, lower_call, 0};
    struct lowering *lowering = scope->lowering;
    struct graph *g = lowering->g;
    const char *outer_origin = g->origin;
    const size_t bytes_before = g->arena->bytes;
    const int nested_before = lowering->nested_count;
    const char *label =
        arena_printf(g->arena, "%s%s", scope->frame->prefix, node_label(g->arena, node));
    g->origin = label;
    struct op op = {
        .g = g,
        .lowering = lowering,
        .scope = scope,
        .proto = node,
        .context =
            arena_printf(g->arena, "node '%s' (%s)", g->origin, text_or_empty(node->op_type)),
        .opset = opset_of(scope->frame->opsets, node->domain),
        .input_count = (int)node->n_input,
        .output_count = (int)node->n_output,
        .inputs = arena_array(g->arena, node->n_input, sizeof(struct value *)),
        .operands = arena_array(g->arena, node->n_input, sizeof(struct datum *)),
        .results = arena_array(g->arena, node->n_output, sizeof(struct datum *)),
        .attribute_read = arena_array(g->arena, node->n_attribute, sizeof(bool)),
        .err = err,
    };
    const struct op_row *row = find_operator(scope->frame->opsets, node);
    lowering->nested_count += lowering->depth > 0;
    lowering->depth++;
    const bool lowered = try_lowering(&op, row ? row : &call);
    lowering->depth--;
    if (!lowered && !err->about.node)
        err->about.node = label;
    g->origin = outer_origin;
    if (lowering->nested_count == nested_before)
        lowering->memory_limit += g->arena->bytes - bytes_before;
    /* The nodes in between would crowd out the cause. */
    if (!lowered && (lowering->depth == 0 || strlen(err->message) < sizeof err->message / 8))
        error_prefix(err, "%s", op.context);
    return lowered;
}
