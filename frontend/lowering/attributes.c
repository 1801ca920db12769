/* A node's attributes. Reading one checks its kind and marks it as understood. */
#include "frontend/lowering/op.h"

#include <inttypes.h>
#include <string.h>

#define KIND(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

int attr_position(const struct op *op, const char *name)
{
    for (size_t i = 0; i < op->proto->n_attribute; i++)
        if (strcmp(text_or_empty(op->proto->attribute[i]->name), name) == 0)
            return (int)i;
    return -1;
}

static const Onnx__AttributeProto *read_attribute(struct op *op, const char *name,
                                                  Onnx__AttributeProto__AttributeType kind,
                                                  const char *noun)
{
    const int i = attr_position(op, name);
    if (i < 0)
        return NULL;
    if (op->proto->attribute[i]->type != kind)
        op_refuse(op, "attribute '%s' must be %s", name, noun);
    op->attribute_read[i] = true;
    return op->proto->attribute[i];
}

bool attr_present(const struct op *op, const char *name)
{
    return attr_position(op, name) >= 0;
}

void attr_expect(struct op *op, const char *name)
{
    if (!attr_present(op, name))
        op_refuse(op, "attribute '%s' is missing", name);
}

void attr_ignore(struct op *op, const char *name)
{
    const int i = attr_position(op, name);
    if (i >= 0)
        op->attribute_read[i] = true;
}

void attr_only(struct op *op, const char *name, int64_t value)
{
    if (attr_int(op, name, value) != value)
        op_refuse(op, "attribute '%s' is supported only as %" PRId64 "; export the model with that",
                  name, value);
}

int64_t attr_int(struct op *op, const char *name, int64_t fallback)
{
    const Onnx__AttributeProto *attribute = read_attribute(op, name, KIND(INT), "an integer");
    return attribute ? attribute->i : fallback;
}

int64_t attr_size(struct op *op, const char *name, int64_t min, int64_t fallback)
{
    if (fallback < min)
        attr_expect(op, name);
    const int64_t size = attr_int(op, name, fallback);
    if (size < min || size > INT32_MAX)
        op_refuse(op, "attribute '%s' is %" PRId64 ", but must be from %" PRId64 " to %d", name,
                  size, min, INT32_MAX);
    return size;
}

expr attr_count(struct op *op, const char *name)
{
    return expr_index(op->g, attr_size(op, name, 1, 0));
}

bool attr_flag(struct op *op, const char *name, bool fallback)
{
    const int64_t flag = attr_int(op, name, fallback);
    if (flag != 0 && flag != 1)
        op_refuse(op, "attribute '%s' is %" PRId64 ", but must be 0 or 1", name, flag);
    return flag == 1;
}

float attr_float(struct op *op, const char *name, float fallback)
{
    const Onnx__AttributeProto *attribute = read_attribute(op, name, KIND(FLOAT), "a float");
    return attribute ? attribute->f : fallback;
}

struct ints attr_ints(struct op *op, const char *name)
{
    const Onnx__AttributeProto *list = read_attribute(op, name, KIND(INTS), "a list of integers");
    return list ? (struct ints){(int)list->n_ints, list->ints} : (struct ints){0};
}

struct floats attr_floats(struct op *op, const char *name)
{
    const Onnx__AttributeProto *list = read_attribute(op, name, KIND(FLOATS), "a list of floats");
    return list ? (struct floats){(int)list->n_floats, list->floats} : (struct floats){0};
}

const char *attr_text(struct op *op, const char *name)
{
    attr_expect(op, name);
    const ProtobufCBinaryData text = read_attribute(op, name, KIND(STRING), "a string")->s;
    char *copy = arena_alloc(op->g->arena, text.len + 1);
    if (text.len > 0)
        memcpy(copy, text.data, text.len);
    if (strlen(copy) != text.len)
        op_refuse(op, "attribute '%s' holds a zero byte", name);
    return copy;
}

int find_choice(const char *choices, const void *text, size_t size)
{
    for (int position = 0; *choices; position++) {
        const size_t length = strcspn(choices, "|");
        if (length == size && memcmp(choices, text, length) == 0)
            return position;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

int attr_choice(struct op *op, const char *name, const char *choices)
{
    const Onnx__AttributeProto *attribute = read_attribute(op, name, KIND(STRING), "a string");
    if (!attribute || attribute->s.len == 0)
        return 0;
    const ProtobufCBinaryData text = attribute->s;
    const int position = find_choice(choices, text.data, text.len);
    if (position < 0)
        op_refuse(op, "attribute '%s' is '%.*s', but must be one of %s", name,
                  text.len < 64 ? (int)text.len : 64, (const char *)text.data, choices);
    return position;
}

enum dtype attr_type(struct op *op, const char *name, enum dtype fallback)
{
    enum dtype type = fallback;
    if (attr_present(op, name))
        op_check(op, dtype_from_onnx(attr_int(op, name, 0), &type, op->err));
    return type;
}

enum dtype attr_float_type(struct op *op, const char *name, enum dtype fallback)
{
    const enum dtype type = attr_type(op, name, fallback);
    if (!dtype_is_float(type))
        op_refuse(op, "attribute '%s' must be a float type", name);
    return type;
}

struct value *attr_tensor(struct op *op, const char *name)
{
    const Onnx__AttributeProto *attribute = read_attribute(op, name, KIND(TENSOR), "a tensor");
    if (!attribute || !attribute->t)
        op_refuse(op, "attribute '%s' is missing", name);
    struct value *constant = NULL;
    op_check(op, decode_constant(op->lowering, attribute->t, &constant, op->err));
    return constant;
}

struct name_list attr_strings(struct op *op, const char *name)
{
    struct arena *arena = op->g->arena;
    const Onnx__AttributeProto *list = read_attribute(op, name, KIND(STRINGS), "a list of strings");
    struct name_list strings = {0};
    for (size_t i = 0; list && i < list->n_strings; i++)
        list_push(arena, &strings, bytes_to_text(arena, list->strings[i]));
    return strings;
}

const Onnx__GraphProto *attr_graph(struct op *op, const char *name, int inputs, int outputs)
{
    const Onnx__AttributeProto *attribute = read_attribute(op, name, KIND(GRAPH), "a graph");
    if (!attribute || !attribute->g)
        op_refuse(op, "attribute '%s' is missing", name);
    const Onnx__GraphProto *graph = attribute->g;
    if (graph->n_input != (size_t)inputs)
        op_refuse(op, "graph '%s' has %zu inputs, but must have %d", name, graph->n_input, inputs);
    if (graph->n_output != (size_t)outputs)
        op_refuse(op, "graph '%s' has %zu outputs, but must have %d", name, graph->n_output,
                  outputs);
    return graph;
}

struct ints attr_counted(struct op *op, const char *name, int count)
{
    const struct ints list = attr_ints(op, name);
    if (list.count != count)
        op_refuse(op, "attribute '%s' has %d entries, but needs %d", name, list.count, count);
    return list;
}

int64_t attr_entry(struct op *op, const char *name, int count, int i, int64_t min)
{
    const struct ints list = attr_ints(op, name);
    if (list.count == 0)
        return min;
    attr_counted(op, name, count);
    if (list.items[i] < min || list.items[i] > INT32_MAX)
        op_refuse(op, "attribute '%s' has the invalid entry %" PRId64, name, list.items[i]);
    return list.items[i];
}
