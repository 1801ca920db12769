/* Index arithmetic as C. */
#include "codegen/source/internal.h"

#include <inttypes.h>

static bool is_negative_term(expr term)
{
    expr first = term->op == OP_MUL ? term->args[0] : term;
    return expr_is_const(first) && first->max < 0 && first->min != INT64_MIN;
}

static struct code emit_product(struct kernel *k, expr e)
{
    /* The constant reads best last. */
    const int first = expr_is_const(e->args[0]);
    struct code product = emit_code(k, e->args[first]);
    product.text = as_operand(k, product, BINDS_TIGHTLY);
    if (is_long_index(k, e))
        product.text = kernel_format(k, "(long)%s", product.text);
    for (int i = 1; i < e->count; i++) {
        const struct code factor = emit_code(k, e->args[(first + i) % e->count]);
        product.text =
            kernel_format(k, "%s * %s", product.text, as_operand(k, factor, BINDS_TIGHTLY));
        product.depth = factor.depth > product.depth ? factor.depth : product.depth;
    }
    product.precedence = BINDS_AS_PRODUCT;
    return product;
}

struct addend {
    expr term;
    struct code code; /* of its absolute value, if it is negative */
};

static struct code add_term(struct kernel *k, struct code sum, const struct addend *addend,
                            bool is_long)
{
    const bool subtracts = is_negative_term(addend->term);
    const char *term = as_operand(k, addend->code, BINDS_AS_PRODUCT);
    const char *widening = is_long ? "(long)" : "";
    if (!sum.text) {
        const bool is_bare = !subtracts && !is_long;
        return (struct code){kernel_format(k, "%s%s%s", subtracts ? "-" : "", widening, term),
                             is_bare && addend->code.precedence == BINDS_TIGHTLY ? BINDS_TIGHTLY
                                                                                 : BINDS_AS_SUM,
                             addend->code.depth};
    }
    if (sum.precedence == BINDS_TIGHTLY)
        sum.text = kernel_format(k, "%s%s", widening, sum.text);
    return (struct code){kernel_format(k, "%s %c %s", sum.text, subtracts ? '-' : '+', term),
                         BINDS_AS_SUM,
                         addend->code.depth > sum.depth ? addend->code.depth : sum.depth};
}

/* Adds the terms that belong to one scope to `sum`, which is the code of `*partial`. */
static struct code add_scope_terms(struct kernel *k, struct code sum, expr *partial,
                                   const struct addend *addends, int count, int depth)
{
    expr before = *partial;
    for (int i = 0; i < count; i++) {
        if (addends[i].code.depth == depth)
            *partial = expr_add(k->g, *partial, addends[i].term);
    }
    const struct code *known = recall(k, *partial);
    if (*partial == before || (known && known->precedence == BINDS_TIGHTLY))
        return *partial == before ? sum : *known;
    const bool is_long = is_long_index(k, *partial);
    for (int i = 0; i < count; i++) {
        if (addends[i].code.depth == depth)
            sum = add_term(k, sum, &addends[i], is_long);
    }
    if (sum.precedence != BINDS_TIGHTLY)
        sum = define(k, depth, is_long ? "long" : "int", sum.text);
    return remember(k, *partial, sum);
}

/* The terms of each scope are added in that scope. The constant stays apart, so that neighbouring
 * elements share one base address. */
static struct code emit_sum(struct kernel *k, expr e)
{
    struct addend *addends = arena_array(&k->arena, (size_t)e->count, sizeof *addends);
    for (int i = 0; i < e->count; i++) {
        expr term = e->args[i];
        addends[i] = (struct addend){
            term, emit_code(k, is_negative_term(term) ? expr_scale(k->g, term, -1) : term)};
    }
    const int count = e->count - expr_is_const(e->args[e->count - 1]);
    struct code sum = {0};
    expr partial = expr_index(k->g, 0);
    for (int depth = 0; depth <= kernel_depth(k); depth++)
        sum = add_scope_terms(k, sum, &partial, addends, count, depth);
    return count < e->count ? add_term(k, sum, &addends[count], is_long_index(k, e)) : sum;
}

static const char *widened(struct kernel *k, struct code code, bool is_long)
{
    return is_long ? kernel_format(k, "(long)%s", as_operand(k, code, BINDS_TIGHTLY)) : code.text;
}

static bool is_power_of_two(expr e)
{
    return expr_is_const(e) && e->min > 0 && e->min <= INT32_MAX / 2 + 1 &&
           (e->min & (e->min - 1)) == 0;
}

static const char *division_text(struct kernel *k, expr e, const struct code *operands)
{
    const bool divides = e->op == OP_FLOOR_DIV;
    const char *a = as_operand(k, operands[0], BINDS_TIGHTLY);
    const char *b = as_operand(k, operands[1], BINDS_TIGHTLY);
    expr divisor = e->args[1];
    if (is_power_of_two(divisor) && divides)
        return kernel_format(k, "%s >> %d", a, __builtin_ctzll((uint64_t)divisor->min));
    if (is_power_of_two(divisor))
        return kernel_format(k, "%s & %" PRId64, a, divisor->min - 1);
    const bool is_long = is_long_index(k, e->args[0]) || is_long_index(k, divisor);
    if (e->args[0]->min < 0 || divisor->min < 0)
        return operator_text(k, e->op, is_long ? TYPE_I64 : TYPE_I32, a, b);
    /* This may have been hoisted out of a loop that does not run when the divisor is 0. */
    if (divisor->min == 0)
        b = kernel_format(k, "(%s ? %s : 1)", b, b);
    return kernel_format(k, "(%s)%s %c %s", is_long ? "ulong" : "uint", a, divides ? '/' : '%', b);
}

/* Equal layers have faults of their own, in the same order. With the first as an argument, and the
 * others counted from it, they still share a kernel. */
static const char *check_fault_text(struct kernel *k, int fault)
{
    k->first_check = k->first_check ? k->first_check : fault;
    const char *first = fault_argument(k, k->first_check);
    return fault == k->first_check ? first
                                   : kernel_format(k, "%s%+d", first, fault - k->first_check);
}

static const char *binary_text(struct kernel *k, expr e, const struct code *operands)
{
    if (e->op == OP_FLOOR_DIV || e->op == OP_FLOOR_MOD)
        return division_text(k, e, operands);
    if (e->op == OP_CHECKED) {
        const char *function = use_helper(k, HELPER_CHECKED);
        const char *buffer = fault_parameter(k);
        return kernel_format(k, "%s(%s, %s, %s, %s)", function, operands[0].text, operands[1].text,
                             buffer, check_fault_text(k, e->number + 1));
    }
    const bool is_long = is_long_index(k, e->args[0]) || is_long_index(k, e->args[1]);
    return kernel_format(k, "%s(%s, %s)", op_name(e->op), widened(k, operands[0], is_long),
                         widened(k, operands[1], is_long));
}

bool emit_index_operator(struct kernel *k, expr e, struct code *code)
{
    /* A size that involves floats must be the very one that the host found. A number from data may
     * fit in 32 bits only once it is clamped. */
    const bool clamps_data = e->moment > 0 && (e->op == OP_MIN || e->op == OP_MAX);
    if (e->op == OP_SYMBOL || (expr_suits_host(e) && ((e->has & HAS_FLOAT) || clamps_data))) {
        *code = (struct code){kernel_argument(k, e), BINDS_TIGHTLY, 0};
        return true;
    }
    if (e->op == OP_ADD || e->op == OP_MUL) {
        *code = e->op == OP_ADD ? emit_sum(k, e) : emit_product(k, e);
        return true;
    }
    if (e->op != OP_FLOOR_DIV && e->op != OP_FLOOR_MOD && e->op != OP_MIN && e->op != OP_MAX &&
        e->op != OP_CHECKED)
        return false;
    struct code operands[2];
    for (int i = 0; i < 2; i++)
        operands[i] = emit_code(k, e->args[i]);
    const char *text = binary_text(k, e, operands);
    *code = define(k, scope_for(k, e, operands, 2), type_of(k, e), text);
    return true;
}
