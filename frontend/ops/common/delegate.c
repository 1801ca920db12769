#include "frontend/ops/common/delegate.h"

#include <string.h>

struct value *lower_as(struct op *op, const char *name, int64_t opset, struct value **inputs,
                       int input_count)
{
    const struct op_row *row = find_row(name, opset);
    if (!row)
        op_refuse(op, "it is defined by %s, which opset %lld lacks", name, (long long)opset);
    const struct op own = *op;
    op->opset = opset;
    op->variant = row->variant;
    op->inputs = inputs;
    op->input_count = input_count;
    struct value *result = row->lower(op->g, op);
    op->opset = own.opset;
    op->variant = own.variant;
    op->inputs = own.inputs;
    op->input_count = own.input_count;
    return result;
}

static Onnx__AttributeProto *make_attribute(struct arena *arena, const struct setting *setting)
{
    Onnx__AttributeProto *attribute = arena_alloc(arena, sizeof *attribute);
    attribute->name = arena_printf(arena, "%s", setting->name);
    if (setting->text) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING;
        attribute->s.len = strlen(setting->text);
        attribute->s.data = arena_copy(arena, setting->text, attribute->s.len);
    } else if (setting->is_integer) {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        attribute->i = (int64_t)setting->number;
    } else {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT;
        attribute->f = (float)setting->number;
    }
    return attribute;
}

/* The node as the delegate sees it. */
static Onnx__NodeProto *make_node(struct op *op, const struct delegation *part)
{
    struct arena *arena = op->g->arena;
    Onnx__NodeProto *node = arena_copy(arena, op->proto, sizeof *node);
    node->input = arena_array(arena, MAX_DELEGATED, sizeof *node->input);
    node->n_input = 0;
    for (int i = 0; i < MAX_DELEGATED && part->inputs[i]; i++)
        node->input[node->n_input++] =
            arena_printf(arena, "%s", text_or_empty(part->inputs[i]->name));
    node->attribute = arena_array(arena, MAX_DELEGATED, sizeof *node->attribute);
    node->n_attribute = 0;
    for (int i = 0; i < MAX_DELEGATED && part->settings[i].name; i++)
        node->attribute[node->n_attribute++] = make_attribute(arena, &part->settings[i]);
    return node;
}

struct value *delegate(struct op *op, struct delegation part)
{
    const struct op own = *op;
    op->proto = make_node(op, &part);
    op->attribute_read = arena_array(op->g->arena, MAX_DELEGATED, sizeof(bool));
    struct value *result = lower_as(op, part.name, part.opset ? part.opset : NEWEST_OPSET,
                                    part.inputs, (int)op->proto->n_input);
    for (size_t i = 0; i < op->proto->n_attribute; i++)
        if (!op->attribute_read[i])
            op_refuse(op, "%s has no parameter '%s'", part.name, part.settings[i].name);
    op->proto = own.proto;
    op->attribute_read = own.attribute_read;
    return result;
}

struct value *delegate_plain(struct op *op, const char *name, struct value *a, struct value *b)
{
    return delegate(op, (struct delegation){.name = name, .inputs = {a, b}});
}
