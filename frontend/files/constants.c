/* Normalises the rarer ways in which a file may store its constants. */
#include "frontend/files/tensor.h"

#include <string.h>

struct tidier {
    struct arena *arena;
    const struct onnx_source *source;
    int64_t dense_bytes; /* of the sparse tensors so far */
    struct error *err;
};

/* Where value `n` belongs, or -1. The indices are offsets, or a row of coordinates for each. */
static int64_t dense_offset(const struct host_tensor *indices, int64_t n,
                            const Onnx__TensorProto *dense, int64_t count)
{
    const int64_t width = indices->rank == 1 ? 1 : indices->dims[1];
    int64_t offset = 0;
    for (int64_t d = 0; d < width; d++) {
        const int64_t limit = indices->rank == 1 ? count : dense->dims[d];
        const int64_t index = scalar_load(indices->type, indices->data, n * width + d).i;
        if (index < 0 || index >= limit)
            return -1;
        offset = offset * limit + index;
    }
    return offset;
}

static bool indices_fit(const struct host_tensor *indices, int64_t value_count, size_t rank)
{
    return !dtype_is_float(indices->type) && dtype_bits(indices->type) >= 8 &&
           (indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == (int64_t)rank)) &&
           indices->dims[0] == value_count;
}

static bool place_values(struct tidier *t, const Onnx__SparseTensorProto *sparse,
                         Onnx__TensorProto *dense, int64_t count)
{
    struct host_tensor values;
    struct host_tensor indices;
    if (!tensor_decode(t->arena, t->source, sparse->values, &values, t->err))
        return false;
    const int64_t value_count = tensor_count(&values);
    if (value_count == 0)
        return true;
    if (sparse->indices && !tensor_decode(t->arena, t->source, sparse->indices, &indices, t->err))
        return false;
    if (!sparse->indices || !indices_fit(&indices, value_count, dense->n_dims))
        return error_set(t->err, "it needs an integer offset, or a row of coordinates, for each "
                                 "value; export it again");
    for (int64_t n = 0; n < value_count; n++) {
        const int64_t offset = dense_offset(&indices, n, dense, count);
        if (offset < 0)
            return error_set(t->err, "an index is out of range; export it again");
        scalar_store_packed(values.type, dense->raw_data.data, offset,
                            scalar_load_packed(values.type, values.data, n));
    }
    return true;
}

static bool fill_dense(struct tidier *t, const Onnx__SparseTensorProto *sparse,
                       Onnx__TensorProto *dense)
{
    int64_t count = 0;
    if (!count_elements(dense->dims, dense->n_dims, &count, t->err))
        return false;
    t->dense_bytes += tensor_bytes(dense);
    if (t->dense_bytes > INT32_MAX)
        return error_set(t->err, "the sparse tensors take over 2 GiB when dense; store them "
                                 "densely, as external data");
    dense->has_raw_data = true;
    dense->raw_data.len = (size_t)tensor_bytes(dense);
    dense->raw_data.data = arena_alloc(t->arena, dense->raw_data.len);
    return place_values(t, sparse, dense, count);
}

static bool make_dense(struct tidier *t, const Onnx__SparseTensorProto *sparse,
                       Onnx__TensorProto **result)
{
    if (!sparse->values)
        return error_set(t->err, "a sparse tensor has no values; export the model again");
    Onnx__TensorProto *dense = *result = arena_alloc(t->arena, sizeof *dense);
    onnx__tensor_proto__init(dense);
    dense->name = sparse->values->name;
    dense->has_data_type = true;
    dense->data_type = sparse->values->data_type;
    dense->n_dims = sparse->n_dims;
    dense->dims = sparse->dims;
    return fill_dense(t, sparse, dense) ||
           error_wrap(t->err, "sparse tensor '%s'", text_or_empty(dense->name));
}

/* The one attribute of a Constant; NULL for any other node. */
static Onnx__AttributeProto *constant_attribute(const Onnx__NodeProto *node)
{
    const char *domain = text_or_empty(node->domain);
    const bool is_constant = strcmp(text_or_empty(node->op_type), "Constant") == 0 &&
                             (!*domain || strcmp(domain, "ai.onnx") == 0);
    return is_constant && node->n_attribute == 1 && node->n_output == 1 ? node->attribute[0] : NULL;
}

static bool same_tensors(struct tidier *t, const Onnx__TensorProto *a, const Onnx__TensorProto *b)
{
    struct error ignored;
    struct host_tensor x;
    struct host_tensor y;
    return tensor_decode(t->arena, t->source, a, &x, &ignored) &&
           tensor_decode(t->arena, t->source, b, &y, &ignored) && x.type == y.type &&
           x.rank == y.rank && memcmp(x.dims, y.dims, (size_t)x.rank * sizeof *x.dims) == 0 &&
           memcmp(x.data, y.data, (size_t)tensor_bytes(a)) == 0;
}

static bool same_attributes(struct tidier *t, const Onnx__AttributeProto *a,
                            const Onnx__AttributeProto *b)
{
    if (a->t && b->t)
        return same_tensors(t, a->t, b->t);
    const size_t size = onnx__attribute_proto__get_packed_size(a);
    if (size != onnx__attribute_proto__get_packed_size(b))
        return false;
    uint8_t *bytes = arena_array(t->arena, 2, size);
    onnx__attribute_proto__pack(a, bytes);
    onnx__attribute_proto__pack(b, bytes + size);
    return memcmp(bytes, bytes + size, size) == 0;
}

/* `seen` holds a graph's constants by name, each as a Constant's attribute. */
static bool is_repeat(struct tidier *t, struct names *seen, const char *name,
                      Onnx__AttributeProto *constant)
{
    const Onnx__AttributeProto *earlier = names_find(seen, name);
    if (!earlier)
        names_set(t->arena, seen, name, constant);
    return earlier && same_attributes(t, earlier, constant);
}

static bool tidy_graph(struct tidier *t, Onnx__GraphProto *graph);

static bool tidy_attribute(struct tidier *t, Onnx__AttributeProto *attribute)
{
    if (attribute->g && !tidy_graph(t, attribute->g))
        return false;
    if (!attribute->sparse_tensor)
        return true;
    attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR;
    return make_dense(t, attribute->sparse_tensor, &attribute->t);
}

static bool tidy_nodes(struct tidier *t, struct names *seen, Onnx__NodeProto **nodes, size_t *count)
{
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        for (size_t a = 0; a < nodes[i]->n_attribute; a++)
            if (!tidy_attribute(t, nodes[i]->attribute[a]))
                return false;
        Onnx__AttributeProto *constant = constant_attribute(nodes[i]);
        if (!constant || !is_repeat(t, seen, nodes[i]->output[0], constant))
            nodes[kept++] = nodes[i];
    }
    *count = kept;
    return true;
}

static bool tidy_graph(struct tidier *t, Onnx__GraphProto *graph)
{
    const size_t dense_count = graph->n_initializer;
    const size_t count = dense_count + graph->n_sparse_initializer;
    Onnx__TensorProto **kept = arena_array(t->arena, count, sizeof *kept);
    struct names seen = {0};
    graph->n_initializer = 0;
    for (size_t i = 0; i < count; i++) {
        Onnx__AttributeProto *constant = arena_alloc(t->arena, sizeof *constant);
        onnx__attribute_proto__init(constant);
        if (i < dense_count)
            constant->t = graph->initializer[i];
        else if (!make_dense(t, graph->sparse_initializer[i - dense_count], &constant->t))
            return false;
        if (!is_repeat(t, &seen, text_or_empty(constant->t->name), constant))
            kept[graph->n_initializer++] = constant->t;
    }
    graph->initializer = kept;
    graph->n_sparse_initializer = 0;
    return tidy_nodes(t, &seen, graph->node, &graph->n_node);
}

bool tidy_constants(struct arena *arena, const struct onnx_source *source, Onnx__ModelProto *model,
                    struct error *err)
{
    struct tidier tidier = {.arena = arena, .source = source, .err = err};
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__FunctionProto *function = model->functions[i];
        if (!tidy_nodes(&tidier, &(struct names){0}, function->node, &function->n_node))
            return false;
    }
    return tidy_graph(&tidier, model->graph);
}
