#include "frontend/table.h"

#include <string.h>

static const struct op_family *const families[] = {
    &activation_ops,
    &attention_ops,
    &block_quantised_ops,
    &cast_ops,
    &constant_ops,
    &convolution_ops,
    &einsum_ops,
    &elementwise_ops,
    &gather_ops,
    &integer_product_ops,
    &matmul_ops,
    &microsoft_product_ops,
    &microsoft_quantise_ops,
    &normalisation_ops,
    &pooling_ops,
    &qlinear_ops,
    &quantise_ops,
    &random_ops,
    &reduction_ops,
    &reshape_ops,
    &resize_ops,
    &roi_ops,
    &slicing_ops,
};

static const char *plain_domain(const char *domain)
{
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

int64_t model_opset(const Onnx__ModelProto *model, const char *domain)
{
    int64_t version = 0;
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (strcmp(plain_domain(model->opset_import[i]->domain), plain_domain(domain)) == 0)
            version = model->opset_import[i]->version;
    return version;
}

const struct op_row *find_operator(const Onnx__ModelProto *model, const Onnx__NodeProto *node)
{
    const int64_t opset = model_opset(model, node->domain);
    const struct op_row *best = NULL;
    for (int f = 0; f < COUNT_OF(families); f++) {
        if (strcmp(families[f]->domain, plain_domain(node->domain)) != 0)
            continue;
        for (int r = 0; r < families[f]->count; r++) {
            const struct op_row *row = &families[f]->rows[r];
            if (row->since <= opset && (!best || row->since > best->since) &&
                strcmp(row->name, text_or_empty(node->op_type)) == 0)
                best = row;
        }
    }
    return best;
}

struct census {
    struct arena *arena;
    const Onnx__ModelProto *model;
    struct names by_name;
    LIST(struct operator_summary *) entries;
};

static void count_node(struct census *census, const Onnx__NodeProto *node)
{
    const char *domain = plain_domain(node->domain);
    const char *name = text_or_empty(node->op_type);
    if (*domain)
        name = arena_printf(census->arena, "%s.%s", domain, name);
    struct operator_summary *entry = names_find(&census->by_name, name);
    if (!entry) {
        entry = arena_alloc(census->arena, sizeof *entry);
        *entry = (struct operator_summary){name, 0, find_operator(census->model, node) != NULL};
        names_set(census->arena, &census->by_name, name, entry);
        list_push(census->arena, &census->entries, entry);
    }
    entry->count++;
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__GraphProto *body = node->attribute[a]->g;
        for (size_t i = 0; body && i < body->n_node; i++)
            count_node(census, body->node[i]);
    }
}

struct operator_list list_operators(struct arena *arena, const Onnx__ModelProto *model,
                                    const Onnx__NodeProto *const *nodes, size_t count)
{
    struct census census = {.arena = arena, .model = model};
    struct operator_list operators = {0};
    for (size_t i = 0; i < count; i++)
        count_node(&census, nodes[i]);
    for (int i = 0; i < census.entries.count; i++)
        list_push(arena, &operators, *census.entries.items[i]);
    return operators;
}
