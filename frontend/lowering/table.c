#include "frontend/lowering/table.h"

#include <stdio.h>
#include <string.h>

static const struct op_row *const families[] = {
#define FAMILY(name) name,
#include "frontend/lowering/families.h"
};

const struct op_row *op_family_at(int index)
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

const struct op_row *find_row(const char *name, int64_t opset)
{
    const struct op_row *best = NULL;
    for (int f = 0; f < COUNT_OF(families); f++)
        for (const struct op_row *row = families[f]; row->name; row++)
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0 && row->since <= opset &&
                (!best || row->since > best->since))
                best = row;
    return best;
}

const struct op_row *find_operator(struct opsets opsets, const Onnx__NodeProto *node)
{
    const char *domain = plain_domain(node->domain);
    const char *type = text_or_empty(node->op_type);
    char name[128]; /* longer than any row's, so one that is cut short matches none */
    snprintf(name, sizeof name, "%s%s%s", domain, *domain ? "." : "", type);
    /* A dot in the type must not pass for the end of a domain. */
    return strchr(type, '.') ? NULL : find_row(name, opset_of(opsets, domain));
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
