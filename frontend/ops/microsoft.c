/* The fused operators that ONNX Runtime's optimiser leaves in models, taken apart again. */
#include "frontend/ops/common/delegate.h"
#include "frontend/ops/common/guards.h"
#include "frontend/ops/common/pieces.h"
#include "frontend/ops/common/quantisation.h"

static struct value *add_optional(struct op *op, struct value *x, int i)
{
    if (!op_has_input(op, i))
        return x;
    return delegate_plain(op, "Add", x, op_input_alike(op, i));
}

enum gelu {
    EXACT,
    FAST
};

static struct value *lower_gelu(struct graph *g, struct op *op)
{
    (void)g;
    struct delegation gelu = {.name = "Gelu", .inputs = {add_optional(op, op_input(op, 0), 1)}};
    if (op->variant == FAST)
        gelu.settings[0] = (struct setting){.name = "approximate", .text = "tanh"};
    return delegate(op, gelu);
}

static struct value *lower_quick_gelu(struct graph *g, struct op *op)
{
    (void)g;
    const struct setting alpha = {.name = "alpha", .number = attr_float(op, "alpha", 1.702F)};
    return delegate(
        op, (struct delegation){.name = "Swish", .inputs = {op_input(op, 0)}, .settings = {alpha}});
}

static struct value *normalise(struct op *op, const char *name, struct value *x,
                               struct value *scale, struct value *shift)
{
    const struct setting epsilon = {.name = "epsilon", .number = attr_float(op, "epsilon", 1e-12F)};
    return delegate(
        op, (struct delegation){.name = name, .inputs = {x, scale, shift}, .settings = {epsilon}});
}

enum norm {
    CENTRED,
    SIMPLIFIED
};

static const char *const norm_names[] = {
    [CENTRED] = "LayerNormalization",
    [SIMPLIFIED] = "RMSNormalization",
};

static struct value *lower_skip_norm(struct graph *g, struct op *op)
{
    (void)g;
    const bool centred = op->variant == CENTRED;
    struct value *sum = add_optional(op, add_optional(op, op_input(op, 0), 1), centred ? 4 : 3);
    op_set_output(op, 3, sum);
    return normalise(op, norm_names[op->variant], sum, op_input_alike(op, 2),
                     centred && op_has_input(op, 3) ? op_input(op, 3) : NULL);
}

static struct value *lower_early_norm(struct graph *g, struct op *op)
{
    (void)g;
    return lower_as(op, norm_names[op->variant], NEWEST_OPSET, op->inputs, op->input_count);
}

/* An element of the table in input `table`. The row is the token's entry in input `ids`, or
 * without that input, the token's position. */
static expr look_up(struct op *op, const struct nest *map, int table, int ids)
{
    struct graph *g = op->g;
    struct value *rows = op_input_of(op, table, 1U << op_input(op, 2)->type);
    op_expect_rank(op, table, 2, 2);
    op_require_equal(op, rows->shape.dims[1], map->shape.dims[2], "the embeddings' widths");
    expr row = map->at[1];
    if (op_has_input(op, ids)) {
        const struct shape tokens = shape_between(&map->shape, 0, 2);
        const expr id = broadcast_load(op, op_input_of(op, ids, SIGNED), &tokens, map->at);
        row = op_checked_index(op, id, rows->shape.dims[0], "an id has no embedding");
    } else {
        op_require(op, expr_less_equal(g, map->shape.dims[1], rows->shape.dims[0]),
                   "there are more tokens than position embeddings");
    }
    return load_wide(g, rows, (expr[]){row, map->at[2]});
}

static struct value *count_tokens(struct graph *g, struct op *op, const struct shape *tokens)
{
    const struct reduction row = reduction_begin(g, tokens, axes_between(1, 2));
    const expr present =
        op_has_input(op, 7)
            ? equals(g, expr_load(g, op_input_shaped(op, 7, SIGNED, tokens), row.at), 1)
            : expr_bool(g, false);
    const expr count = node_accumulate(g, row.node, OP_ADD, expr_cast(g, TYPE_I32, present));
    return reduction_store(g, &row, false, count);
}

static struct value *lower_embed_norm(struct graph *g, struct op *op)
{
    const struct shape *tokens = &op_input(op, 0)->shape;
    const struct value *words = op_input_of(op, 2, FLOATS);
    op_expect_rank(op, 0, 2, 2);
    op_expect_rank(op, 2, 2, 2);
    /* It only tells shape inference whether the second output is wanted. */
    attr_ignore(op, "mask_index_type");
    struct shape shape = *tokens;
    shape_append(op, &shape, words->shape.dims[1]);
    const struct nest map = nest_begin(op, NODE_MAP, &shape);
    expr element = look_up(op, &map, 2, 0);
    element = expr_add(g, element, look_up(op, &map, 3, 8));
    if (op_has_input(op, 1))
        element = expr_add(g, element, look_up(op, &map, 4, 1));
    else
        op_forbid_input(op, 4, "segment embeddings with no segment ids");
    struct value *sum = nest_store(g, &map, expr_cast(g, words->type, element));
    struct value *y = normalise(op, "LayerNormalization", sum, op_input(op, 5), op_input(op, 6));
    op_set_output(op, 1, count_tokens(g, op, tokens));
    op_set_output(op, 2, sum);
    return y;
}

/* The three tables, the scale and the shift are bytes. Their scales and zero points come last. */
static struct value *lower_quantised_embed_norm(struct graph *g, struct op *op)
{
    enum {
        FIRST = 2,
        COUNT = 5,
        FIRST_SCALE = 8
    };
    for (int n = 0; n < COUNT; n++) {
        if (!op_has_input(op, FIRST + n))
            continue;
        const int scale = FIRST_SCALE + n;
        const struct quantised table = op_quantised(op, FIRST + n, scale, scale + COUNT);
        op->inputs[FIRST + n] = dequantise(op, &table);
    }
    op->input_count = op->input_count < FIRST_SCALE ? op->input_count : FIRST_SCALE;
    return lower_embed_norm(g, op);
}

/* With `batch`, the first dimension holds the rows. With `matrix`, rows and columns swap. */
static struct value *transpose_operand(struct op *op, int i, const char *matrix, const char *batch)
{
    struct value *x = op_input_alike(op, i);
    const int rank = x->shape.rank;
    const bool swaps = attr_flag(op, matrix, false) && rank > 1;
    const bool moves = attr_flag(op, batch, false);
    if (moves)
        op_expect_rank(op, i, 3, MAX_RANK);
    int order[MAX_RANK] = {0};
    for (int d = 0; d < rank; d++) {
        const int from = swaps && d >= rank - 2 ? 2 * rank - 3 - d : d;
        order[d] = moves && from < rank - 1 ? (from + 1) % (rank - 1) : from;
    }
    return transpose_value(op, x, order);
}

static struct value *lower_fused_matmul(struct graph *g, struct op *op)
{
    struct value *a = transpose_operand(op, 0, "transA", "transBatchA");
    struct value *b = transpose_operand(op, 1, "transB", "transBatchB");
    struct value *product = delegate_plain(op, "MatMul", a, b);
    const struct nest map = nest_begin(op, NODE_MAP, &product->shape);
    const expr y = times(g, load_wide(g, product, map.at), attr_float(op, "alpha", 1));
    return nest_store(g, &map, expr_cast(g, a->type, y));
}

/* Parameters come as a list, or as attributes with a prefix. */
static struct value *activate(struct op *op, struct value *x)
{
    static const char *const plain[] = {"alpha", "beta", "gamma"};
    static const char *const bounds[] = {"min", "max"};
    enum {
        NONE,
        CLIP
    };
    const int choice = attr_choice(op, "activation",
                                   "none|Clip|Elu|HardSigmoid|HardSwish|LeakyRelu|Relu|Selu|"
                                   "Sigmoid|Softplus|Softsign|Tanh|ThresholdedRelu");
    if (choice == NONE)
        return x;
    struct delegation activation = {.name = attr_text(op, "activation"), .inputs = {x}};
    /* Clip's bounds were attributes then. */
    activation.opset = choice == CLIP ? 6 : 0;
    const struct floats list = attr_floats(op, "activation_params");
    if (list.count > COUNT_OF(bounds))
        op_refuse(op, "attribute 'activation_params' has too many entries");
    int count = 0;
    for (int i = 0; i < COUNT_OF(plain); i++) {
        const char *prefixed = arena_printf(op->g->arena, "activation_%s", plain[i]);
        if (i < list.count)
            activation.settings[count++] = (struct setting){
                .name = choice == CLIP ? bounds[i] : plain[i], .number = list.items[i]};
        else if (attr_present(op, prefixed))
            activation.settings[count++] =
                (struct setting){.name = plain[i], .number = attr_float(op, prefixed, 0)};
    }
    return delegate(op, activation);
}

enum product {
    CONV,
    GEMM
};

static struct value *lower_fused_product(struct graph *g, struct op *op)
{
    (void)g;
    const int count = op_has_input(op, 2) ? 3 : 2;
    struct value *product =
        lower_as(op, op->variant == CONV ? "Conv" : "Gemm", NEWEST_OPSET, op->inputs, count);
    return activate(op, add_optional(op, product, 3));
}

/* An operator that ONNX adopted under the same name; the variant is the opset that did. */
static struct value *lower_adopted(struct graph *g, struct op *op)
{
    (void)g;
    return lower_as(op, op->proto->op_type, op->variant, op->inputs, op->input_count);
}

static const struct op_row rows[] = {
    {"BiasGelu", 1, 2, 2, FLOATS, lower_gelu, EXACT},
    {"EmbedLayerNormalization", 1, 1, 9, SIGNED, lower_embed_norm, 0},
    {"FastGelu", 1, 1, 2, FLOATS, lower_gelu, FAST},
    {"FusedConv", 1, 2, 4, FLOATS, lower_fused_product, CONV},
    {"FusedGemm", 1, 2, 3, FLOATS, lower_fused_product, GEMM},
    {"FusedMatMul", 1, 2, 2, FLOATS, lower_fused_matmul, 0},
    {"Gelu", 1, 1, 1, FLOATS, lower_gelu, EXACT},
    {"GridSample", 1, 2, 2, FLOATS, lower_adopted, 16},
    {"QEmbedLayerNormalization", 1, 1, 18, SIGNED, lower_quantised_embed_norm, 0},
    {"QuickGelu", 1, 1, 1, FLOATS, lower_quick_gelu, 0},
    {"SkipLayerNormalization", 1, 3, 5, FLOATS, lower_skip_norm, CENTRED},
    {"SkipSimplifiedLayerNormalization", 1, 3, 4, FLOATS, lower_skip_norm, SIMPLIFIED},
    {"TransposeMatMul", 1, 2, 2, FLOATS, lower_fused_matmul, 0},
    {"Trilu", 1, 1, 2, ANY_TYPE, lower_adopted, 14},
};

const struct op_family microsoft_ops = {"com.microsoft", rows, COUNT_OF(rows)};

/* ONNX Runtime registers these in ONNX's domain, at every opset. */
static const struct op_row unofficial_rows[] = {
    {"LayerNormalization", 1, 2, 3, FLOATS, lower_early_norm, CENTRED},
    {"SimplifiedLayerNormalization", 1, 2, 2, FLOATS, lower_early_norm, SIMPLIFIED},
};

const struct op_family microsoft_unofficial_ops = {"", unofficial_rows, COUNT_OF(unofficial_rows)};
