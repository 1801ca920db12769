/* A model's own functions, which are lowered afresh at each call. */
#include "frontend/lowering/op.h"

#include <string.h>

/* Fields that older schemas lack. */
enum {
    NODE_OVERLOAD = 8,
    FUNCTION_DEFAULTS = 11,
    FUNCTION_OVERLOAD = 13
};

/* The lengths keep one part from running into the next. */
static const char *function_key(struct arena *arena, const char *domain, const char *name,
                                const char *overload)
{
    domain = plain_domain(domain);
    name = text_or_empty(name);
    return arena_printf(arena, "%zu:%zu:%s%s%s", strlen(domain), strlen(name), domain, name,
                        overload);
}

bool index_functions(struct arena *arena, const Onnx__ModelProto *model, struct names *functions,
                     struct error *err)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__FunctionProto *function = model->functions[i];
        const char *key = function_key(arena, function->domain, function->name,
                                       newer_text(arena, &function->base, FUNCTION_OVERLOAD));
        if (names_find(functions, key))
            return error_set(err, "function '%s' is defined twice; export the model again",
                             text_or_empty(function->name));
        names_set(arena, functions, key, function);
    }
    return true;
}

const Onnx__FunctionProto *find_function(struct arena *arena, const struct names *functions,
                                         const Onnx__NodeProto *node)
{
    return names_find(functions, function_key(arena, node->domain, node->op_type,
                                              newer_text(arena, &node->base, NODE_OVERLOAD)));
}

static bool has_references(const Onnx__NodeProto *node)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (*text_or_empty(node->attribute[i]->ref_attr_name))
            return true;
    return false;
}

/* An attribute that refers to one which the call leaves out is left out too. */
void resolve_references(struct op *op)
{
    struct arena *arena = op->g->arena;
    const Onnx__NodeProto *written = op->proto;
    if (!has_references(written))
        return;
    Onnx__NodeProto *node = arena_copy(arena, written, sizeof *written);
    node->attribute = arena_array(arena, written->n_attribute, sizeof *node->attribute);
    node->n_attribute = 0;
    for (size_t i = 0; i < written->n_attribute; i++) {
        const char *reference = text_or_empty(written->attribute[i]->ref_attr_name);
        if (*reference && !op->scope->frame->function)
            op_refuse(op, "an attribute refers to '%s' outside a function", reference);
        const Onnx__AttributeProto *source =
            *reference ? names_find(&op->scope->frame->attributes, reference)
                       : written->attribute[i];
        if (!source)
            continue;
        if (*reference && source->g)
            op_refuse(op,
                      "attribute '%s' passes a graph to a function, which is not supported; "
                      "inline the function with onnx.inliner",
                      reference);
        Onnx__AttributeProto *attribute = arena_copy(arena, source, sizeof *source);
        attribute->name = written->attribute[i]->name;
        node->attribute[node->n_attribute++] = attribute;
    }
    op->proto = node;
}

/* A function imports opsets of its own, but exporters leave out those of its caller. */
struct opsets function_opsets(struct arena *arena, struct opsets caller,
                              const Onnx__FunctionProto *function)
{
    const size_t count = caller.count + function->n_opset_import;
    Onnx__OperatorSetIdProto **items = arena_array(arena, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = i < caller.count ? caller.items[i] : function->opset_import[i - caller.count];
    return (struct opsets){items, count};
}

static void bind_attributes(struct op *op, struct frame *frame)
{
    struct arena *arena = op->g->arena;
    struct message_list defaults = {0};
    if (!newer_messages(arena, &frame->function->base, FUNCTION_DEFAULTS,
                        &onnx__attribute_proto__descriptor, &defaults))
        op_refuse(op, "its function's default attributes are damaged; export the model again");
    for (int i = 0; i < defaults.count; i++) {
        Onnx__AttributeProto *attribute = (Onnx__AttributeProto *)defaults.items[i];
        names_set(arena, &frame->attributes, text_or_empty(attribute->name), attribute);
    }
    for (size_t i = 0; i < op->proto->n_attribute; i++) {
        Onnx__AttributeProto *attribute = op->proto->attribute[i];
        names_set(arena, &frame->attributes, text_or_empty(attribute->name), attribute);
        op->attribute_read[i] = true;
    }
}

static void bind_inputs(struct op *op, const Onnx__FunctionProto *function, struct scope *scope)
{
    if ((size_t)op->input_count > function->n_input ||
        (size_t)op->output_count > function->n_output)
        op_refuse(op, "its function has only %zu inputs and %zu outputs", function->n_input,
                  function->n_output);
    for (int i = 0; i < (int)function->n_input; i++) {
        const bool given = i < op->input_count && op->operands[i];
        scope_define(scope, function->input[i],
                     given ? op->operands[i] : empty_datum(op->g->arena, DATUM_OMITTED));
    }
}

struct value *lower_call(struct graph *g, struct op *op)
{
    const Onnx__FunctionProto *function =
        find_function(g->arena, &op->lowering->functions, op->proto);
    ensure(g->arena, op->scope->frame);
    for (const struct frame *open = op->scope->frame; open; open = open->caller)
        if (open->function == function)
            op_refuse(op, "its function calls itself, which ONNX forbids");
    struct frame frame = {
        .caller = op->scope->frame,
        .function = function,
        .opsets = function_opsets(g->arena, op->scope->frame->opsets, function),
        .prefix = arena_printf(g->arena, "%s/", g->origin),
    };
    struct scope scope = {.lowering = op->lowering, .frame = &frame};
    bind_attributes(op, &frame);
    bind_inputs(op, function, &scope);
    struct name_list wanted = {0};
    for (int i = 0; i < op->output_count; i++)
        if (op_wants_output(op, i))
            list_push(g->arena, &wanted, function->output[i]);
    struct onnx_nodes order = {0};
    struct datum **results = arena_array(g->arena, (size_t)wanted.count, sizeof *results);
    op_check(op, scope_plan(&scope, function->node, function->n_node, wanted, &order, op->err) &&
                     scope_lower(&scope, &order, wanted, results, op->err));
    for (int i = 0; i < op->output_count; i++)
        if (op_wants_output(op, i))
            op_set_result(op, i, *results++);
    return NULL;
}
