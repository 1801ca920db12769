/* Integer instructions multiply plain bytes, so a product's zero points move into its epilogue:
 *
 *     sum (a - za) * (b - zb)  =  sum a * b  -  zb * sum a  -  za * sum (b - zb)
 *
 * The two further sums are nodes of their own. That of a weight runs once, at load. Padding becomes
 * the zero point, so that the identity holds at the borders too. All of it may wrap. */
#include "codegen/lower/passes.h"

#include "codegen/lower/axes.h"
#include "codegen/lower/contraction.h"
#include "ir/address.h"
#include "ir/centred.h"

enum {
    LONGEST_FLOAT_SUM = (1 << 24) / UINT8_MAX /* of bytes, that is sure to be exact */
};

/* A weight is packed anyway, so its sign can change for nothing. */
static struct centred with_best_sign(struct graph *g, const struct target *target, struct centred c,
                                     bool is_columns)
{
    const bool flips = target->needs_mixed_signs
                           ? (c.byte->type == TYPE_I8) != is_columns
                           : flipping_cancels_zero(&c) && reads_only_constants(g, c.byte);
    return flips ? with_flipped_sign(g, c) : c;
}

static expr plain_operand(struct graph *g, struct centred c)
{
    if (expr_is(c.zero, 0))
        return centred_element(g, &c);
    expr padding = expr_cast(g, c.byte->type, c.zero);
    return expr_cast(g, TYPE_I32, expr_select(g, c.guard, c.byte, padding));
}

/* Appends a node that stores `offset` + `factor` * the sum of `term`, and returns a load of that.
 * It sums floats where they are exact, because reductions keep those in vectors. */
static expr sum_separately(struct graph *g, const struct node *node, expr term, expr factor,
                           expr offset)
{
    struct shape shape;
    struct position in_node;
    axes_as_shape(node, (term->vars | factor->vars | offset->vars) & ~node->inner, &shape,
                  &in_node);
    struct node *helper = create_helper(g, NODE_REDUCE, node);
    const struct position p = node_add_outers(g, helper, &shape);
    expr point[MAX_AXES] = {0};
    for (int d = 0; d < shape.rank; d++)
        point[in_node.at[d]->number] = p.at[d];
    for (int i = 0; i < node->axis_count; i++) {
        if (node->inner & var_bit(i))
            point[i] = node_add_inner(g, helper, node->axes[i]->extent);
    }
    if (node_extent(g, node, node->inner)->max <= LONGEST_FLOAT_SUM)
        term = expr_cast(g, TYPE_F32, term);
    expr sum = node_accumulate(g, helper, OP_ADD, expr_at(g, term, point, NULL));
    expr product = expr_mul(g, expr_cast(g, TYPE_I32, sum), expr_at(g, factor, point, NULL));
    expr element = expr_add(g, product, expr_at(g, offset, point, NULL));
    return expr_load(g, node_store(g, helper, &shape, p.at, element), in_node.at);
}

static bool replace_in_stores(struct graph *g, struct node *node, expr part, expr replacement)
{
    bool found = false;
    for (int i = 0; i < node->stores.count; i++) {
        expr *element = &node->stores.items[i].element;
        expr replaced = expr_replace(g, *element, part, replacement);
        found |= replaced != *element;
        *element = replaced;
    }
    return found;
}

/* Takes a constant bias over those axes out of the epilogue, if the sum has no other use. Returns
 * the bias, or else 0. */
static expr take_bias(struct graph *g, struct node *node, uint64_t axes)
{
    expr sum = expr_acc(g, 0, TYPE_I32);
    const struct expr_list parts = node_parts(g, node);
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op != OP_ADD || e->args[0] != sum || (e->args[1]->vars & ~axes) ||
            !reads_only_constants(g, e->args[1]))
            continue;
        struct node *rest = node_copy(g, node);
        replace_in_stores(g, rest, e, expr_acc(g, 1, TYPE_I32));
        if (replace_in_stores(g, rest, sum, e))
            break;
        replace_in_stores(g, node, e, sum);
        return e->args[1];
    }
    return expr_number(g, TYPE_I32, 0);
}

/* Has the epilogue subtract `zero` times the sum of `term`. Where the zero point is a literal, that
 * and a bias cost one addition together. */
static void correct_sum(struct graph *g, struct node *node, expr zero, expr term)
{
    if (expr_is(zero, 0))
        return;
    expr factor = expr_unary(g, OP_NEG, zero);
    expr correction;
    if (expr_is_const(zero)) {
        correction = sum_separately(g, node, term, factor, take_bias(g, node, term->vars));
    } else {
        expr one = expr_number(g, TYPE_I32, 1);
        expr none = expr_number(g, TYPE_I32, 0);
        correction = expr_mul(g, sum_separately(g, node, term, one, none), factor);
    }
    expr sum = expr_acc(g, 0, TYPE_I32);
    replace_in_stores(g, node, sum, expr_add(g, sum, correction));
}

void fold_zero_points(struct graph *g, const struct target *target, struct node *node)
{
    struct centred c[2];
    if (!has_centred_operands(g, node, c) ||
        node->axis_count - __builtin_popcountll(node->inner) > MAX_RANK)
        return;
    const int columns = term_holds_columns(g, node, target) ? 0 : 1;
    expr plain[2];
    for (int i = 0; i < 2; i++) {
        c[i] = with_best_sign(g, target, c[i], i == columns);
        plain[i] = plain_operand(g, c[i]);
    }
    struct node *folded = node_copy(g, node);
    folded->accumulators.items[0] = (struct accumulator){OP_ADD, plain[0], plain[1]};
    if (!view_as_product(g, folded, target, &(struct contraction){0}))
        return;
    node->accumulators.items[0] = folded->accumulators.items[0];
    correct_sum(g, node, c[0].zero, centred_element(g, &c[1]));
    correct_sum(g, node, c[1].zero, plain[0]);
}
