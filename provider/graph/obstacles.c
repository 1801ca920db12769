#include "provider/graph/obstacles.h"

#include "provider/graph/source.h"

struct search {
    const struct scope *s;
    const cJSON *operators; /* as clonx_source_describe lists them */
    bool has_float64;
};

const char *operator_name(const struct scope *s, const struct node *node)
{
    if (!*node->domain || strcmp(node->domain, "ai.onnx") == 0)
        return node->op_type;
    return scope_printf(s, "%s.%s", node->domain, node->op_type);
}

static bool is_supported(const struct search *search, const struct node *node)
{
    const char *name = operator_name(search->s, node);
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, search->operators)
        if (strcmp(json_string_at(entry, "name"), name) == 0)
            return json_is_true(entry, "supported");
    return false;
}

static const char *obstacle_in_value(const struct search *search, const struct value *value)
{
    if (value && value->element == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
        return scope_printf(search->s, "'%s' holds strings", value->name);
    if (value && value->element == ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE && !search->has_float64)
        return scope_printf(search->s, "'%s' is float64, which the device lacks", value->name);
    return NULL;
}

static const char *obstacle_in_node(const struct search *search, const struct node *node);

static const char *obstacle_in_subgraph(const struct search *search, const struct graph *g)
{
    const struct scope *s = search->s;
    for (const struct node *node = g->nodes; node != g->nodes + g->node_count; node++) {
        const char *obstacle = node->is_assigned ? NULL : obstacle_in_node(search, node);
        if (obstacle)
            return scope_printf(s, "in its node '%s' (%s), %s", node->name, operator_name(s, node),
                                obstacle);
    }
    for (size_t i = 0; s->ort->release < RELEASE_THAT_FUSES_CAPTURES && i < g->value_count; i++)
        if (g->values[i].is_captured && !g->values[i].is_constant)
            return scope_printf(s,
                                "its subgraph uses '%s' from outside, which ONNX Runtime passes to "
                                "providers only from release 1.%d on",
                                g->values[i].name, RELEASE_THAT_FUSES_CAPTURES);
    for (size_t i = 0; i < g->node_count; i++)
        if (g->nodes[i].is_assigned)
            return "its subgraph is offered on its own, and parts of that have been taken";
    return NULL;
}

static const char *obstacle_in_node(const struct search *search, const struct node *node)
{
    if (node->is_assigned)
        return "a provider has it already";
    const char *obstacle = NULL;
    for (size_t i = 0; !obstacle && i < node->use_count; i++)
        obstacle = obstacle_in_value(search, node->uses[i]);
    for (size_t i = 0; !obstacle && i < node->output_count; i++)
        obstacle = obstacle_in_value(search, node->outputs[i]);
    if (!obstacle && !is_supported(search, node))
        obstacle = "clonx lacks the operator; if it is a function, its body is offered next";
    for (size_t i = 0; !obstacle && i < node->subgraph_count; i++)
        obstacle = obstacle_in_subgraph(search, &node->subgraphs[i]);
    return obstacle;
}

void find_obstacles(const struct scope *s, struct graph *g, const OrtGraph *opsets,
                    bool has_float64)
{
    const clonx_source operators = export_operators(s, opsets, g);
    char *text = NULL;
    must(s, ort_compiler_error(s->ort, clonx_source_describe(&operators, &text)));
    const cJSON *report = scope_json(s, text, clonx_compiler_free);
    const struct search search = {s, cJSON_GetObjectItemCaseSensitive(report, "operators"),
                                  has_float64};
    for (size_t i = 0; i < g->node_count; i++)
        g->nodes[i].obstacle = obstacle_in_node(&search, &g->nodes[i]);
}
