#include "frontend/lowering/table.h"

#include <string.h>

static const struct op_family *const families[] = {
    &activation_ops,
    &attention_ops,
    &attention_preview_ops,
    &bit_packing_ops,
    &block_quantised_ops,
    &branch_ops,
    &cast_ops,
    &constant_ops,
    &convolution_ops,
    &determinant_ops,
    &einsum_ops,
    &elementwise_ops,
    &gather_ops,
    &gguf_ops,
    &integer_product_ops,
    &linear_model_ops,
    &loop_ops,
    &loss_ops,
    &machine_learning_ops,
    &matmul_ops,
    &microsoft_attention_ops,
    &microsoft_distance_ops,
    &microsoft_grouped_ops,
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
    &scan_ops,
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
    /* As in ONNX Runtime, another domain than ONNX's own needs no import. */
    int64_t version = *plain_domain(domain) ? INT32_MAX : 0;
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
    };
    for (int i = 0; i < COUNT_OF(reasons); i++)
        if (strcmp(reasons[i][0], name) == 0)
            return reasons[i][1];
    return "";
}
