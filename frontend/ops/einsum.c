/* Einsum, as one contraction for each further operand, from left to right. */
#include "frontend/lowering/op.h"

#include <string.h>

/* Labels are numbered as an implicit result orders them: an ellipsis's dimensions, which are
 * aligned at their end, then capitals, then small letters. */
enum {
    FIRST_CAPITAL = MAX_RANK,
    FIRST_SMALL = FIRST_CAPITAL + 26,
    LABELS = FIRST_SMALL + 26
};

struct term {
    struct value *value;
    int rank;
    int labels[MAX_RANK];
    uint64_t mask;
};

struct equation {
    struct term *operands;
    struct term result;
    expr sizes[LABELS];
    int uses[LABELS];
};

static uint64_t label_bit(int label)
{
    return UINT64_C(1) << label;
}

static void add_label(struct op *op, struct term *term, int label)
{
    if (term->rank == MAX_RANK)
        op_refuse(op, "a term's rank is over the limit of %d", MAX_RANK);
    term->labels[term->rank++] = label;
    term->mask |= label_bit(label);
}

/* Reads up to a comma or an arrow. An ellipsis stands for `stretch` dimensions. */
static struct term read_term(struct op *op, const char *text, int stretch)
{
    struct term term = {0};
    bool stretched = false;
    for (; *text && *text != ',' && *text != '-'; text++) {
        if (*text >= 'a' && *text <= 'z') {
            add_label(op, &term, FIRST_SMALL + *text - 'a');
        } else if (*text >= 'A' && *text <= 'Z') {
            add_label(op, &term, FIRST_CAPITAL + *text - 'A');
        } else if (strncmp(text, "...", 3) == 0 && !stretched) {
            for (int label = FIRST_CAPITAL - stretch; label < FIRST_CAPITAL; label++)
                add_label(op, &term, label);
            stretched = true;
            text += 2;
        } else if (*text != ' ') {
            op_refuse(op, "the equation is malformed at '%.16s'", text);
        }
    }
    return term;
}

static void read_operand(struct op *op, struct equation *eq, int i, const char *text)
{
    struct value *x = op_input_alike(op, i);
    struct term term = read_term(op, text, x->shape.rank - read_term(op, text, 0).rank);
    op_expect_rank(op, i, term.rank, term.rank);
    term.value = x;
    for (int d = 0; d < term.rank; d++) {
        const int label = term.labels[d];
        const struct shape own = {1, {x->shape.dims[d]}};
        const struct shape known = {eq->uses[label] > 0, {eq->sizes[label]}};
        eq->sizes[label] = broadcast_shapes(op, &own, &known).dims[0];
        eq->uses[label]++;
    }
    eq->operands[i] = term;
}

static void read_result(struct op *op, struct equation *eq, const char *text)
{
    if (!*text) {
        for (int label = 0; label < LABELS; label++)
            if (label < FIRST_CAPITAL ? eq->uses[label] > 0 : eq->uses[label] == 1)
                add_label(op, &eq->result, label);
        return;
    }
    if (strncmp(text, "->", 2) != 0 || strpbrk(text + 2, ",-"))
        op_refuse(op, "the equation must have one term for each input, and at most one result");
    int stretch = 0;
    for (int label = 0; label < FIRST_CAPITAL; label++)
        stretch += eq->uses[label] > 0;
    eq->result = read_term(op, text + 2, stretch);
    uint64_t seen = 0;
    for (int d = 0; d < eq->result.rank; d++) {
        const int label = eq->result.labels[d];
        if (eq->uses[label] == 0 || (seen & label_bit(label)))
            op_refuse(op, "each label of the result must be an input's, and appear once");
        seen |= label_bit(label);
    }
}

static struct equation read_equation(struct op *op)
{
    const char *text = attr_text(op, "equation");
    struct equation eq = {
        .operands = arena_array(op->g->arena, (size_t)op->input_count, sizeof(struct term))};
    for (int i = 0; i < op->input_count; i++) {
        if (i > 0 && *text++ != ',')
            op_refuse(op, "the equation must have one term for each input");
        read_operand(op, &eq, i, text);
        text += strcspn(text, ",-");
    }
    read_result(op, &eq, text);
    return eq;
}

static struct shape shape_of(const struct equation *eq, const struct term *term)
{
    struct shape shape = {.rank = term->rank};
    for (int d = 0; d < term->rank; d++)
        shape.dims[d] = eq->sizes[term->labels[d]];
    return shape;
}

static expr load_term(struct op *op, const struct equation *eq, const struct term *term,
                      const expr *indices)
{
    const struct shape shape = shape_of(eq, term);
    struct position position = {0};
    for (int d = 0; d < term->rank; d++)
        position.at[d] = indices[term->labels[d]];
    return widen(op->g, broadcast_load(op, term->value, &shape, position.at));
}

/* Sums a * b, or `a` alone if `b` is NULL, over the labels that the result lacks. */
static struct value *combine(struct op *op, const struct equation *eq, const struct term *a,
                             const struct term *b, const struct term *result, enum dtype type)
{
    struct graph *g = op->g;
    const uint64_t summed = (a->mask | (b ? b->mask : 0)) & ~result->mask;
    const struct shape shape = shape_of(eq, result);
    const enum node_kind summing = b ? NODE_CONTRACT : NODE_REDUCE;
    const struct nest nest = nest_begin(op, summed ? summing : NODE_MAP, &shape);
    expr indices[LABELS] = {0};
    for (int d = 0; d < result->rank; d++)
        indices[result->labels[d]] = nest.at[d];
    for (int label = 0; label < LABELS; label++)
        if (summed & label_bit(label))
            indices[label] = node_add_inner(g, nest.node, eq->sizes[label]);
    expr x = load_term(op, eq, a, indices);
    if (b) {
        const expr factor = load_term(op, eq, b, indices);
        x = summed ? node_contract(g, nest.node, x, factor) : expr_mul(g, x, factor);
    } else if (summed) {
        x = nest_sum(g, &nest, x);
    }
    return nest_store_as(g, &nest, type, x);
}

static struct value *lower_einsum(struct graph *g, struct op *op)
{
    (void)g;
    const struct equation eq = read_equation(op);
    const enum dtype type = op_input(op, 0)->type;
    const int last = op->input_count - 1;
    struct term product = eq.operands[0];
    for (int i = 1; i < last; i++) {
        uint64_t needed = eq.result.mask;
        for (int later = i + 1; later <= last; later++)
            needed |= eq.operands[later].mask;
        struct term next = {0};
        for (int label = 0; label < LABELS; label++)
            if (needed & (product.mask | eq.operands[i].mask) & label_bit(label))
                add_label(op, &next, label);
        next.value = combine(op, &eq, &product, &eq.operands[i], &next, dtype_for_arithmetic(type));
        product = next;
    }
    return combine(op, &eq, &product, last > 0 ? &eq.operands[last] : NULL, &eq.result, type);
}

const struct op_row einsum_ops[] = {
    {"Einsum", 12, 1, VARIADIC, NUMBERS, lower_einsum, 0},
    {0},
};
