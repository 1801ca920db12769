/* Graphs, the graphs inside their nodes, and the names that each defines. */
#include "base/writer.h"
#include "frontend/files/tensor.h"
#include "frontend/lowering/labels.h"
#include "frontend/lowering/table.h"

#include <inttypes.h>

struct datum *tensor_datum(struct arena *arena, struct value *tensor)
{
    struct datum *datum = arena_alloc(arena, sizeof *datum);
    list_push(arena, &datum->tensors, tensor);
    return datum;
}

struct datum *empty_datum(struct arena *arena, enum datum_kind kind)
{
    return arena_copy(arena, &(struct datum){.kind = kind}, sizeof(struct datum));
}

bool is_open_sequence(const struct datum *datum)
{
    return datum->kind == DATUM_OPEN_SEQUENCE;
}

bool is_sequence(const struct datum *datum)
{
    return datum->kind == DATUM_SEQUENCE || is_open_sequence(datum);
}

struct datum *datum_like(struct arena *arena, const struct datum *datum, struct value ***tensors)
{
    struct datum *like = arena_copy(arena, datum, sizeof *datum);
    like->tensors = (struct value_list){0};
    for (int n = 0; n < datum->tensors.count; n++)
        list_push(arena, &like->tensors, *(*tensors)++);
    return like;
}

const char *datum_noun(const struct datum *datum)
{
    if (is_open_sequence(datum))
        return "a sequence whose length only a run knows";
    if (datum->kind == DATUM_ABSENT)
        return "an empty optional";
    return datum->kind == DATUM_SEQUENCE ? "a sequence" : "a tensor";
}

const char *element_name(struct arena *arena, const char *sequence, int position)
{
    return arena_printf(arena, "%s.%d", sequence, position);
}

bool scope_add_initialisers(struct scope *scope, const Onnx__GraphProto *graph, struct error *err)
{
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const char *name = text_or_empty(graph->initializer[i]->name);
        if (names_find(&scope->initialisers, name))
            return error_set(err, "tensor '%s' is defined twice; export the model again", name);
        names_set(scope->lowering->g->arena, &scope->initialisers, name, graph->initializer[i]);
    }
    return true;
}

void scope_define(struct scope *scope, const char *name, struct datum *datum)
{
    names_set(scope->lowering->g->arena, &scope->data, name, datum);
}

bool decode_constant(struct lowering *lowering, const Onnx__TensorProto *proto,
                     struct value **constant, struct error *err)
{
    struct arena *arena = lowering->g->arena;
    if (proto->data_type == ONNX__TENSOR_PROTO__DATA_TYPE__STRING)
        return decode_strings(lowering, proto, constant, err);
    bool is_new = false;
    struct host_tensor *tensor =
        memo_lookup(arena, lowering->decoded, &proto, sizeof(void *), sizeof *tensor, &is_new);
    if (!tensor->data) { /* it may have failed for an earlier form */
        if (!tensor_decode(arena, lowering->source, proto, tensor, err))
            return false;
        if (proto->n_external_data > 0)
            lowering->memory_limit += WEIGHT_COPIES * (size_t)tensor_bytes(proto);
    }
    *constant = tensor_to_constant(lowering->g, tensor);
    return true;
}

bool scope_find(struct scope *start, const char *name, struct datum **datum, struct error *err)
{
    for (struct scope *scope = start; scope; scope = scope->outer) {
        *datum = names_find(&scope->data, name);
        if (*datum)
            return true;
        const Onnx__TensorProto *proto = names_find(&scope->initialisers, name);
        if (!proto)
            continue;
        struct value *value = NULL;
        if (!decode_constant(scope->lowering, proto, &value, err))
            return error_wrap(err, "initialiser '%s'", name);
        value->name = text_or_empty(proto->name);
        *datum = tensor_datum(scope->lowering->g->arena, value);
        /* A packed tensor is a node's result, which ends with the region that asked for it. */
        if (scope == start || value->data)
            scope_define(scope, value->name, *datum);
        return true;
    }
    return error_set(err, "no input, initialiser or node defines tensor '%s'", name);
}

static bool refuse_operators(const struct scope *scope, const struct onnx_nodes *nodes,
                             struct error *err)
{
    struct arena *arena = scope->lowering->g->arena;
    const struct operator_list operators =
        list_operators(arena, &scope->lowering->functions, scope->frame->opsets, nodes->items,
                       (size_t)nodes->count);
    struct writer missing = {.arena = arena};
    for (int i = 0; i < operators.count; i++) {
        const struct operator_summary *entry = &operators.items[i];
        if (!entry->supported)
            writer_printf(&missing, "%s%s (%d node%s%s)", missing.length > 0 ? ", " : "",
                          entry->name, entry->count, entry->count == 1 ? "" : "s",
                          explain_unsupported(entry->name));
    }
    const int64_t opset = opset_of(scope->frame->opsets, "");
    return error_set_as(err, ERROR_UNSUPPORTED,
                        "unsupported operators at opset %" PRId64 ": %s; %s", opset,
                        writer_text(&missing),
                        opset > 0 && opset < OLDEST_COMPLETE_OPSET
                            ? "convert the model to a later opset with onnx.version_converter"
                            : "export the model without them, or stop before them with `outputs`");
}

/* An operator in a graph further in is no obstacle yet, since its branch may fold away. */
bool scope_plan(const struct scope *scope, Onnx__NodeProto *const *nodes, size_t count,
                struct name_list wanted, struct onnx_nodes *order, struct error *err)
{
    const struct lowering *lowering = scope->lowering;
    const int64_t opset = opset_of(scope->frame->opsets, "");
    if (opset > NEWEST_OPSET)
        notice_add(lowering->g->arena, lowering->notices, (struct concern){0},
                   "opset %" PRId64
                   " is newer than clonx knows; its operators are read as in opset %d",
                   opset, NEWEST_OPSET);
    if (!order_nodes(lowering->g->arena, nodes, count, wanted, order, err))
        return false;
    for (int i = 0; i < order->count; i++)
        if (!find_operator(scope->frame->opsets, order->items[i]) &&
            !find_function(lowering->g->arena, &lowering->functions, order->items[i]))
            return refuse_operators(scope, order, err);
    return true;
}

bool scope_lower(struct scope *scope, const struct onnx_nodes *order, struct name_list wanted,
                 struct datum **results, struct error *err)
{
    for (int i = 0; i < order->count; i++)
        if (!lower_node(scope, order->items[i], err))
            return false;
    for (int i = 0; i < wanted.count; i++)
        if (!scope_find(scope, wanted.items[i], &results[i], err))
            return error_wrap(err, "output %d", i);
    return true;
}

struct name_list output_names(struct arena *arena, const Onnx__GraphProto *graph)
{
    struct name_list names = {0};
    for (size_t i = 0; i < graph->n_output; i++)
        list_push(arena, &names, text_or_empty(graph->output[i]->name));
    return names;
}

bool lower_subgraph(struct scope *outer, const Onnx__GraphProto *graph,
                    struct datum *const *arguments, struct datum **results, struct error *err)
{
    struct scope scope = {.lowering = outer->lowering, .outer = outer, .frame = outer->frame};
    const struct name_list wanted = output_names(outer->lowering->g->arena, graph);
    struct onnx_nodes order = {0};
    for (size_t i = 0; i < graph->n_input; i++)
        scope_define(&scope, text_or_empty(graph->input[i]->name), arguments[i]);
    return scope_add_initialisers(&scope, graph, err) &&
           scope_plan(&scope, graph->node, graph->n_node, wanted, &order, err) &&
           scope_lower(&scope, &order, wanted, results, err) &&
           check_unlabelled(results, wanted.count, err);
}
