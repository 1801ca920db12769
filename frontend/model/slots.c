/* Flattens a model's inputs, which may be sequences and optionals, into a list of tensors. */
#include "frontend/model/model.h"

#include <string.h>

#define IS(type, kind) ((type) && (type)->value_case == ONNX__TYPE_PROTO__VALUE_##kind##_TYPE)

struct lister {
    struct scope *scope;
    struct arena *arena;
    struct slot_list *slots;
    struct names inputs;    /* of Onnx__ValueInfoProto */
    struct names sequences; /* those among them that take `length` */
    struct names optionals; /* those that take `absent` */
};

static int find_length(const struct frontend_options *options, const char *name)
{
    for (int i = options->lengths.count - 1; i >= 0; i--)
        if (strcmp(options->lengths.items[i].input, name) == 0)
            return options->lengths.items[i].length;
    return -1;
}

static bool is_absent(const struct frontend_options *options, const char *name)
{
    for (int i = 0; i < options->absent.count; i++)
        if (strcmp(options->absent.items[i], name) == 0)
            return true;
    return false;
}

static bool refuse_type(const Onnx__TypeProto *type, struct error *err)
{
    const char *what = "it has no type that clonx knows";
    if (IS(type, MAP))
        what = "maps are not supported";
    else if (IS(type, SPARSE_TENSOR))
        what = "sparse tensors are not supported";
    else if (IS(type, SEQUENCE) || IS(type, OPTIONAL))
        what = "nested sequences and optionals are not supported";
    return error_set(err, "%s; export the model with plain tensors as inputs", what);
}

static bool add_elements(struct lister *lister, struct slot slot, const Onnx__TypeProto *type,
                         struct error *err)
{
    const char *name = slot.name;
    const int length = find_length(lister->scope->lowering->options, name);
    if (!IS(type, TENSOR))
        return refuse_type(type, err);
    if (length < 0)
        return error_ask_for(err, "length", name,
                             "it is a sequence, whose length must be known when compiling; add "
                             "`length`, and give the elements as %s.0, %s.1 and so on",
                             name, name);
    if (length > MAX_SEQUENCE_LENGTH)
        return error_set(err, "a sequence may hold no more than %d tensors", MAX_SEQUENCE_LENGTH);
    names_set(lister->arena, &lister->sequences, name, slot.datum);
    slot.datum->kind = DATUM_SEQUENCE;
    slot.type = type->tensor_type;
    slot.is_element = true;
    for (int i = 0; i < length; i++) {
        slot.name = element_name(lister->arena, name, i);
        if (names_find(&lister->inputs, slot.name))
            return error_set(err, "input '%s' has the name that an element needs; rename one",
                             slot.name);
        list_push(lister->arena, lister->slots, slot);
    }
    return true;
}

static bool add_input(struct lister *lister, const Onnx__ValueInfoProto *input, struct error *err)
{
    const Onnx__TypeProto *type = input->type;
    struct slot slot = {.name = input->name, .datum = empty_datum(lister->arena, DATUM_TENSOR)};
    slot.has_default = names_find(&lister->scope->initialisers, slot.name) != NULL;
    if (slot.has_default && !IS(type, TENSOR))
        return true;
    if (!slot.has_default)
        scope_define(lister->scope, slot.name, slot.datum);
    if (IS(type, OPTIONAL)) {
        names_set(lister->arena, &lister->optionals, slot.name, slot.datum);
        type = type->optional_type->elem_type;
        if (is_absent(lister->scope->lowering->options, slot.name)) {
            slot.datum->kind = DATUM_ABSENT;
            return true;
        }
    }
    if (IS(type, SEQUENCE))
        return add_elements(lister, slot, type->sequence_type->elem_type, err);
    if (!IS(type, TENSOR))
        return refuse_type(type, err);
    slot.type = type->tensor_type;
    list_push(lister->arena, lister->slots, slot);
    return true;
}

static bool check_options_applied(const struct lister *lister, struct error *err)
{
    const struct frontend_options *options = lister->scope->lowering->options;
    for (int i = 0; i < options->lengths.count; i++)
        if (!names_find(&lister->sequences, options->lengths.items[i].input))
            return error_of_option(err, "length", options->lengths.items[i].input,
                                   "the model takes no sequence of that name");
    for (int i = 0; i < options->absent.count; i++)
        if (!names_find(&lister->optionals, options->absent.items[i]))
            return error_of_option(err, "absent", options->absent.items[i],
                                   "the model has no optional input of that name");
    return true;
}

bool list_slots(struct scope *scope, struct slot_list *slots, struct error *err)
{
    const Onnx__GraphProto *graph = scope->lowering->model->graph;
    struct lister lister = {.scope = scope, .arena = scope->lowering->g->arena, .slots = slots};
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = text_or_empty(graph->input[i]->name);
        if (!*name || names_find(&lister.inputs, name))
            return error_set(
                err, "input '%s': its name is empty or repeated; export the model again", name);
        names_set(lister.arena, &lister.inputs, name, graph->input[i]);
    }
    for (size_t i = 0; i < graph->n_input; i++)
        if (!add_input(&lister, graph->input[i], err))
            return error_wrap(err, "input '%s'", graph->input[i]->name);
    return check_options_applied(&lister, err);
}
