/* ONNX Runtime's operators on weights of a few bits, with a scale for each block. They unpack an
 * element where they use it, so the weights are never stored any larger. */
#include "frontend/files/packing.h"
#include "frontend/ops/common/cuda_weights.h"
#include "frontend/ops/common/quantisation.h"

static enum dtype attr_packed_type(struct op *op)
{
    const int64_t bits = attr_int(op, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8)
        op_refuse(op, "attribute 'bits' must be 2, 4 or 8; quantise the model to one of those");
    return bits == 8 ? TYPE_U8 : bits == 4 ? TYPE_U4 : TYPE_U2;
}

static expr middle_of(struct graph *g, enum dtype type)
{
    return expr_number(g, type, 1 << (dtype_bits(type) - 1));
}

/* Element [row, column] of a matrix, in whatever shape it is stored. Its rows are packed as `type`
 * and start at whole bytes, unless it holds floats. */
static expr load_entry(struct op *op, struct value *x, enum dtype type, const struct shape *matrix,
                       expr row, expr column, const char *what)
{
    struct graph *g = op->g;
    const bool is_packed = !dtype_is_float(x->type);
    const expr width = is_packed ? packed_size(g, type, matrix->dims[1]) : matrix->dims[1];
    op_require_equal(op, shape_size(g, &x->shape), expr_mul(g, matrix->dims[0], width), what);
    const expr start = expr_mul(g, row, width);
    if (!is_packed)
        return load_flat(g, x, expr_add(g, start, column));
    const expr byte = load_flat(g, x, expr_add(g, start, packed_byte(g, type, column)));
    return unpack_element(g, type, byte, column);
}

static expr load_weight(struct op *op, expr columns, expr depth, expr n, expr k)
{
    struct graph *g = op->g;
    /* It permits less precision than f32. */
    attr_ignore(op, "accuracy_level");
    const enum dtype type = attr_packed_type(op);
    const expr block_size = attr_count(op, "block_size");
    const struct shape blocks = {2, {columns, expr_ceil_div(g, depth, block_size)}};
    const struct shape padded = {2, {columns, expr_mul(g, blocks.dims[1], block_size)}};
    expr block = expr_floor_div(g, k, block_size);
    if (op_has_input(op, 4)) {
        struct value *groups = op_input_of(op, 4, SIGNED);
        op_require(op, expr_less_equal(g, depth, shape_size(g, &groups->shape)),
                   "'g_idx' must have K elements");
        block = op_data_index(op, load_flat(g, groups, k), blocks.dims[1], depth);
    }
    struct value *bytes = op_input_of(op, 1, 1 << TYPE_U8);
    const int64_t layout = attr_size(op, "weight_prepacked", 0, 0);
    if (layout > LAYOUT_SM90)
        op_refuse(op, "attribute 'weight_prepacked' must be from 0 to 2");
    if (layout)
        bytes = restore_weight_order(op, bytes, (enum cuda_layout)layout, type, padded.dims[1]);
    const expr stored =
        load_entry(op, bytes, type, &padded, n, k, "the bytes of weights given and needed");
    const expr scale = load_entry(op, op_input_alike(op, 2), type, &blocks, n, block,
                                  "the numbers of scales and blocks");
    expr zero = middle_of(g, type);
    if (op_has_input(op, 3))
        zero = load_entry(op, op_input_of(op, 3, FLOATS | 1 << TYPE_U8), type, &blocks, n, block,
                          "the zero points given and needed");
    return expr_mul(g, centre(g, stored, zero), widen(g, scale));
}

/* What the 16 codes stand for in the formats of bitsandbytes: FP4, or else NF4. */
static struct value *make_code_book(struct op *op)
{
    static const float books[][16] = {
        {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3,
         -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
        {-1, -0.6961928F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
         0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1},
    };
    attr_expect(op, "quant_type");
    const float *book = books[attr_flag(op, "quant_type", false)];
    return make_vector(op->g, TYPE_F32, COUNT_OF(books[0]), book, TYPE_F32);
}

/* Here bytes and blocks run on from one row to the next, and a byte's high bits come first. */
static expr load_coded_weight(struct op *op, expr columns, expr depth, expr n, expr k)
{
    struct graph *g = op->g;
    attr_only(op, "transB", 1);
    attr_ignore(op, "training_mode");
    const expr count = expr_mul(g, columns, depth);
    const expr block_size = attr_count(op, "block_size");
    struct value *bytes = op_input_of(op, 1, 1 << TYPE_U8);
    struct value *scales = op_input_alike(op, 2);
    op_require_equal(op, shape_size(g, &bytes->shape), packed_size(g, TYPE_U4, count),
                     "the bytes of weights given and needed");
    op_require_equal(op, shape_size(g, &scales->shape), expr_ceil_div(g, count, block_size),
                     "the numbers of scales and blocks");
    const expr number = expr_add(g, expr_mul(g, n, depth), k);
    const expr byte = load_flat(g, bytes, packed_byte(g, TYPE_U4, number));
    const expr code =
        expr_cast(g, TYPE_INDEX, unpack_element(g, TYPE_U4, byte, expr_offset(g, number, 1)));
    const expr scale = load_flat(g, scales, expr_floor_div(g, number, block_size));
    return expr_mul(g, expr_load(g, make_code_book(op), &code), widen(g, scale));
}

enum weight_format {
    EVEN_STEPS,
    CODED
};

static struct value *lower_matmul(struct graph *g, struct op *op)
{
    struct value *a = op_expect_rank(op, 0, 1, MAX_RANK);
    const int last = a->shape.rank - 1;
    const expr depth = attr_count(op, "K");
    op_require_equal(op, a->shape.dims[last], depth, "the input's last dimension and K");
    struct shape shape = a->shape;
    shape.dims[last] = attr_count(op, "N");
    const struct nest nest = nest_begin(op, NODE_CONTRACT, &shape);
    const expr k = node_add_inner(g, nest.node, depth);
    const expr weight = (op->variant == CODED ? load_coded_weight : load_weight)(
        op, shape.dims[last], depth, nest.at[last], k);
    expr sum = node_contract(g, nest.node, widen(g, load_along(g, a, &nest, last, k)), weight);
    if (op_has_input(op, 5))
        sum =
            expr_add(g, sum, widen(g, broadcast_load(op, op_input_alike(op, 5), &shape, nest.at)));
    return nest_store_as(g, &nest, a->type, sum);
}

/* A tensor of `shape`, whose last dimension is packed as `type` if it is stored as u8. */
static expr load_packed(struct op *op, struct value *x, enum dtype type, struct shape shape,
                        struct position position)
{
    struct graph *g = op->g;
    if (x->type != TYPE_U8)
        return broadcast_load(op, x, &shape, position.at);
    const int last = shape.rank - 1;
    const expr column = position.at[last];
    shape.dims[last] = packed_size(g, type, shape.dims[last]);
    position.at[last] = packed_byte(g, type, column);
    return unpack_element(g, type, broadcast_load(op, x, &shape, position.at), column);
}

static expr load_table(struct op *op, enum dtype type, const struct shape *table,
                       struct position position)
{
    struct graph *g = op->g;
    struct value *data = op_input(op, 0);
    const expr stored = load_packed(op, data, type, *table, position);
    const int axis = op_axis(op, attr_int(op, "quantize_axis", 1), table->rank);
    const int64_t given = attr_size(op, "block_size", 0, 128);
    const expr block_size = given > 0 ? expr_index(g, given) : table->dims[axis];
    struct shape blocks = *table;
    blocks.dims[axis] = expr_ceil_div(g, table->dims[axis], block_size);
    position.at[axis] = expr_floor_div(g, position.at[axis], block_size);
    op_expect_rank(op, 2, table->rank, table->rank);
    const expr scale = load_packed(op, op_input_of(op, 2, FLOATS), type, blocks, position);
    expr zero = data->type == TYPE_U8 ? middle_of(g, type) : NULL;
    if (op_has_input(op, 3))
        zero = load_packed(op, op_input_alike(op, 3), type, blocks, position);
    const expr real = expr_mul(g, centre(g, stored, zero), expr_cast(g, TYPE_F32, scale));
    return expr_cast(g, scale->type, real);
}

/* Unlike Gather, it gives zeros for an index that is out of range. */
static struct value *lower_gather(struct graph *g, struct op *op)
{
    const struct value *data = op_expect_rank(op, 0, 1, MAX_RANK);
    struct value *indices = op_input_of(op, 1, SIGNED);
    const enum dtype type = attr_packed_type(op);
    struct shape table = data->shape;
    if (data->type == TYPE_U8)
        table.dims[table.rank - 1] =
            expr_scale(g, table.dims[table.rank - 1], 8 / dtype_bits(type));
    const int axis = op_axis(op, attr_int(op, "gather_axis", 0), table.rank);
    const struct shape shape = shape_spliced(op, &table, axis, axis + 1, &indices->shape);
    const struct nest map = map_begin(op, &shape);
    const expr given = load_place(g, indices, map.at + axis);
    const expr index =
        expr_select(g, at_least(g, given, 0), given, expr_add(g, given, table.dims[axis]));
    struct position source = {0};
    for (int d = 0; d < table.rank; d++)
        source.at[d] = d == axis ? index : map.at[d < axis ? d : d + indices->shape.rank - 1];
    const expr element = load_table(op, type, &table, source);
    return nest_store(g, &map, zero_unless(g, expr_within(g, index, table.dims[axis]), element));
}

enum {
    TABLE_TYPES = 1 << TYPE_U8 | 1 << TYPE_I4 | 1 << TYPE_U4 | FLOAT8S | 1 << TYPE_F4E2M1
};

const struct op_row block_quantised_ops[] = {
    {"com.microsoft.GatherBlockQuantized", 1, 3, 4, TABLE_TYPES, lower_gather, 0},
    {"com.microsoft.MatMulBnb4", 1, 3, 3, FLOATS & ~(1 << TYPE_F64), lower_matmul, CODED},
    {"com.microsoft.MatMulNBits", 1, 3, 6, FLOATS & ~(1 << TYPE_F64), lower_matmul, EVEN_STEPS},
    {0},
};
