#include "frontend/table.h"

#include <string.h>

static const struct op_family *const families[] = {
    &activation_ops,
    &attention_ops,
    &attention_preview_ops,
    &block_quantised_ops,
    &branch_ops,
    &cast_ops,
    &constant_ops,
    &convolution_ops,
    &determinant_ops,
    &einsum_ops,
    &elementwise_ops,
    &gather_ops,
    &integer_product_ops,
    &loop_ops,
    &loss_ops,
    &machine_learning_ops,
    &matmul_ops,
    &microsoft_attention_ops,
    &microsoft_ops,
    &microsoft_product_ops,
    &microsoft_quantise_ops,
    &microsoft_recurrent_ops,
    &microsoft_unofficial_ops,
    &ngram_ops,
    &normalisation_ops,
    &optimiser_ops,
    &ordering_ops,
    &placement_ops,
    &pooling_ops,
    &qlinear_ops,
    &quantise_ops,
    &random_ops,
    &recurrent_ops,
    &reduction_ops,
    &reshape_ops,
    &resize_ops,
    &roi_ops,
    &scatter_ops,
    &sequence_ops,
    &signal_ops,
    &slicing_ops,
    &state_space_ops,
    &suppression_ops,
    &tree_ops,
    &warp_ops,
    &withdrawn_ops,
};

const struct op_family *op_family_at(int index)
{
    return index < COUNT_OF(families) ? families[index] : NULL;
}

const char *plain_domain(const char *domain)
{
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

int64_t opset_of(struct opsets opsets, const char *domain)
{
    int64_t version = 0;
    for (size_t i = 0; i < opsets.count; i++)
        if (strcmp(plain_domain(opsets.items[i]->domain), plain_domain(domain)) == 0)
            version = opsets.items[i]->version;
    return version;
}

const struct op_row *find_operator(struct opsets opsets, const Onnx__NodeProto *node)
{
    const int64_t opset = opset_of(opsets, node->domain);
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

const char *explain_unsupported(const char *name)
{
    static const char strings[] = ", on strings, which clonx does not compute with";
    static const char maps[] = ", on maps, which clonx does not compute with";
    static const char *const reasons[][2] = {
        {"ImageDecoder", ", whose work belongs on the host: give the model decoded pixels"},
        {"ai.onnx.preview.training.Gradient",
         ", which asks for derivatives; export the backward graph"},
        {"RegexFullMatch", strings},
        {"StringConcat", strings},
        {"StringNormalizer", strings},
        {"StringSplit", strings},
        {"ai.onnx.ml.CategoryMapper", strings},
        {"ai.onnx.ml.CastMap", maps},
        {"ai.onnx.ml.DictVectorizer", maps},
        {"ai.onnx.ml.ZipMap", maps},
    };
    for (int i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(reasons[i][0], name) == 0)
            return reasons[i][1];
    return "";
}

struct census {
    struct arena *arena;
    const struct names *functions;
    struct names by_name;
    LIST(struct operator_summary *) entries;
    LIST(const Onnx__FunctionProto *) called; /* each is counted once */
    struct names is_called;
};

static void note_call(struct census *census, const Onnx__FunctionProto *function)
{
    const char *key = address_key(census->arena, function);
    if (!names_find(&census->is_called, key))
        list_push(census->arena, &census->called, function);
    names_set(census->arena, &census->is_called, key, census);
}

static struct operator_summary *find_entry(struct census *census, const Onnx__NodeProto *node)
{
    const char *domain = plain_domain(node->domain);
    const char *name = text_or_empty(node->op_type);
    if (*domain)
        name = arena_printf(census->arena, "%s.%s", domain, name);
    struct operator_summary *entry = names_find(&census->by_name, name);
    if (!entry) {
        entry = arena_alloc(census->arena, sizeof *entry);
        *entry = (struct operator_summary){name, 0, true};
        names_set(census->arena, &census->by_name, name, entry);
        list_push(census->arena, &census->entries, entry);
    }
    return entry;
}

static void count_node(struct census *census, struct opsets opsets, const Onnx__NodeProto *node)
{
    struct operator_summary *entry = find_entry(census, node);
    entry->count++;
    if (!find_operator(opsets, node)) {
        const Onnx__FunctionProto *function = find_function(census->arena, census->functions, node);
        if (function)
            note_call(census, function);
        else
            entry->supported = false;
    }
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__GraphProto *body = node->attribute[a]->g;
        for (size_t i = 0; body && i < body->n_node; i++)
            count_node(census, opsets, body->node[i]);
    }
}

struct operator_list list_operators(struct arena *arena, const struct names *functions,
                                    struct opsets opsets, const Onnx__NodeProto *const *nodes,
                                    size_t count)
{
    struct census census = {.arena = arena, .functions = functions};
    struct operator_list operators = {0};
    for (size_t i = 0; i < count; i++)
        count_node(&census, opsets, nodes[i]);
    for (int f = 0; f < census.called.count; f++) {
        const Onnx__FunctionProto *function = census.called.items[f];
        const struct opsets own = function_opsets(arena, opsets, function);
        for (size_t i = 0; i < function->n_node; i++)
            count_node(&census, own, function->node[i]);
    }
    for (int i = 0; i < census.entries.count; i++)
        list_push(arena, &operators, *census.entries.items[i]);
    return operators;
}
