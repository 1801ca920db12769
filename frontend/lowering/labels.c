#include "frontend/lowering/labels.h"

#include <string.h>

struct string_table {
    struct labels labels;
    struct name_list texts;
    struct names positions; /* of int64_t */
};

static int64_t position_of(struct arena *arena, struct string_table *table, const char *text)
{
    int64_t *position = names_find(&table->positions, text);
    if (!position) {
        position = arena_copy(arena, &(int64_t){table->texts.count}, sizeof *position);
        names_set(arena, &table->positions, text, position);
        list_push(arena, &table->texts, text);
        table->labels =
            (struct labels){LABELS_OF_ELEMENTS, table->texts.count, table->texts.items, NULL};
    }
    return *position;
}

struct value *strings_to_constant(struct lowering *lowering, const struct shape *shape,
                                  struct name_list strings)
{
    struct arena *arena = lowering->g->arena;
    if (!lowering->strings)
        lowering->strings = arena_alloc(arena, sizeof *lowering->strings);
    int64_t *positions = arena_array(arena, (size_t)strings.count, sizeof *positions);
    for (int i = 0; i < strings.count; i++)
        positions[i] = position_of(arena, lowering->strings, strings.items[i]);
    /* A bundle's list of labels is never empty. */
    if (lowering->strings->texts.count == 0)
        position_of(arena, lowering->strings, "");
    struct value *constant = graph_add_constant(lowering->g, TYPE_I64, shape, positions);
    constant->labels = &lowering->strings->labels;
    return constant;
}

bool decode_strings(struct lowering *lowering, const Onnx__TensorProto *proto,
                    struct value **constant, struct error *err)
{
    struct graph *g = lowering->g;
    int64_t count = 0;
    if (!count_elements(proto->dims, proto->n_dims, &count, err))
        return false;
    if ((uint64_t)count != proto->n_string_data)
        return error_set(err, "its shape needs %lld strings, but it holds %zu; export it again",
                         (long long)count, proto->n_string_data);
    struct name_list strings = {0};
    for (size_t i = 0; i < proto->n_string_data; i++) {
        const char *text = bytes_to_text(g->arena, proto->string_data[i]);
        if (strlen(text) != proto->string_data[i].len)
            return error_set(err, "string %zu holds a zero byte; remove that", i);
        list_push(g->arena, &strings, text);
    }
    struct shape shape = {.rank = (int)proto->n_dims};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = expr_index(g, proto->dims[d]);
    *constant = strings_to_constant(lowering, &shape, strings);
    return true;
}

/* The operators that take strings. Their inputs from `first` to `last` are all strings, or none. */
static const struct taker {
    const char *names;
    int first;
    int last;
    bool moves; /* its results are made of those inputs' elements */
} takers[] = {
    {"ArrayFeatureExtractor|Cast|Compress|Expand|Flatten|Gather|GatherElements|GatherND|Identity|"
     "Reshape|SequenceAt|Slice|Split|Squeeze|Tile|Transpose|Unsqueeze",
     0, 0, true},
    {"Concat|SequenceConstruct", 0, VARIADIC, true},
    {"Where", 1, 2, true},
    {"LabelEncoder|OneHotEncoder|Shape|Size", 0, 0, false},
    {"Equal", 0, 1, false},
};

static struct taker find_taker(const char *name)
{
    for (int i = 0; i < COUNT_OF(takers); i++)
        if (find_choice(takers[i].names, name, strlen(name)) >= 0)
            return takers[i];
    return (struct taker){.last = -1};
}

/* A sequence's tensors all have the same. */
static const struct labels *labels_of(const struct datum *datum)
{
    return datum && datum->tensors.count > 0 ? datum->tensors.items[0]->labels : NULL;
}

const struct labels *check_labels(struct op *op)
{
    const char *name = text_or_empty(op->proto->op_type);
    const struct labels *found = NULL;
    for (int i = 0; i < op->input_count; i++) {
        const struct labels *labels = labels_of(op->operands[i]);
        if (!labels)
            continue;
        found = labels;
        if (labels->kind == LABELS_OF_COLUMNS)
            op_refuse(op,
                      "input %d ('%s') holds ZipMap's maps, which can only be outputs; export "
                      "the model without ZipMap",
                      i, op->proto->input[i]);
        if (i < find_taker(name).first || i > find_taker(name).last)
            op_refuse(op,
                      "input %d ('%s') holds strings, which clonx only moves and compares; "
                      "use integers, or stop before this node with `outputs`",
                      i, op->proto->input[i]);
    }
    if (!found)
        return NULL;
    const struct taker taker = find_taker(name);
    for (int i = taker.first; i <= taker.last && i < op->input_count; i++)
        if (labels_of(op->operands[i]) != found)
            op_refuse(op, "input %d must hold this model's strings, as another input does", i);
    return taker.moves ? found : NULL;
}

void label_results(struct op *op, const struct labels *labels)
{
    for (int i = 0; labels && i < op->output_count; i++)
        for (int n = 0; op->results[i] && n < op->results[i]->tensors.count; n++)
            op->results[i]->tensors.items[n]->labels = labels;
}

bool check_unlabelled(struct datum *const *results, int count, struct error *err)
{
    for (int i = 0; i < count; i++)
        if (labels_of(results[i]))
            return error_set(err,
                             "output %d of a nested graph holds strings or maps; give "
                             "integers there, and look the strings up afterwards",
                             i);
    return true;
}
