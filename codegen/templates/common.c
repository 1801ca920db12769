#include "codegen/templates/common.h"

#include "ir/address.h"

enum {
    SMALL_SHARE = 8 /* a tensor with at most 1/8 as many elements as the node has points is small */
};

bool accumulates_floats(const struct node *node)
{
    for (int i = 0; i < node->accumulators.count; i++) {
        if (node->accumulators.items[i].term->type != TYPE_F32)
            return false;
    }
    return true;
}

void declare_accumulator(struct kernel *k, struct graph *g, const char *name,
                         const struct accumulator *a, expr lane)
{
    expr identity = expr_const(g, a->term->type, accumulator_identity(a));
    kernel_line(k, "%s %s = %s;", kernel_type(k, identity->type, lane), name,
                emit_scalar(k, identity));
}

static const char *element_text(struct kernel *k, const char *name, int row, int column,
                                int columns)
{
    return columns > 0 ? kernel_format(k, "%s[%d][%d]", name, row, column)
                       : kernel_format(k, "%s[%d]", name, row);
}

/* An initialiser would become a memset, which crashes Clover's compiler. */
void declare_zeros(struct kernel *k, const char *type, const char *name, int rows, int columns)
{
    kernel_line(k, "%s %s;", type, element_text(k, name, rows, columns, columns));
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column == 0 || column < columns; column++)
            kernel_line(k, "%s = 0;", element_text(k, name, row, column, columns));
    }
}

const char *sum_of_lanes(struct kernel *k, const char *vector, int width)
{
    for (width /= 2; width > 0; width /= 2) {
        const char *half = kernel_format(k, "%s_", vector);
        kernel_line(k, "const %s %s = %s.lo + %s.hi;",
                    kernel_type(k, TYPE_F32, kernel_lane(k, width)), half, vector, vector);
        vector = half;
    }
    return vector;
}

/* OpenCL's own prefetch() does nothing on PoCL. */
void emit_prefetch(struct kernel *k, const struct value *tensor, expr address)
{
    const char *pointer = emit_address(k, tensor, address);
    kernel_line(k, "#if defined(__x86_64__) || defined(__aarch64__)");
    kernel_line(k, "__builtin_prefetch(%s, 0, 2);", pointer);
    kernel_line(k, "#endif");
}

void emit_store_at(struct kernel *k, struct graph *g, const struct store *store, const expr *point,
                   const expr *results, expr lane)
{
    expr address = expr_at(g, store_address(g, store), point, NULL);
    emit_store(k, store->target, address, expr_at(g, store->element, point, results), lane);
}

static bool is_narrow_or_small(struct graph *g, const struct value *value, int64_t points)
{
    return dtype_size(value->type) <= 2 ||
           typical_size(g, shape_size(g, &value->shape)) * SMALL_SHARE <= points;
}

int widest_vector(const struct problem *p)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    const int width = p->gen.target->vector_width;
    const int64_t points = typical_size(g, node_extent(g, node, UINT64_MAX));
    bool is_narrow = p->gen.target->doubles_narrow_vectors;
    const struct value_list sources = node_sources(g, node);
    for (int i = 0; i < sources.count; i++)
        is_narrow &= is_narrow_or_small(g, sources.items[i], points);
    for (int i = 0; i < node->stores.count; i++)
        is_narrow &= is_narrow_or_small(g, node->stores.items[i].target, points);
    return is_narrow ? 2 * width : width;
}

/* Wider vectors mean fewer work-items, which a small tensor cannot spare. */
int first_width(const struct problem *p, uint64_t parallel_axes)
{
    const int widest = widest_vector(p);
    const int64_t points = typical_size(p->gen.g, node_extent(p->gen.g, p->node, parallel_axes));
    return points / widest >= p->gen.target->busy_items ? widest : p->gen.target->vector_width;
}
