/* Reads expressions. They are checked before they are built, and simplify as usual. */
#include "ir/text/read.h"

#include "ir/text/syntax.h"
#include "ir/verify.h"

#include <string.h>

enum {
    MAX_NESTING = 200,
    MAX_ARGUMENTS = 3
};

expr find_symbol(const struct reader *r, const char *name)
{
    for (int i = 0; i < r->g->symbols.count; i++)
        if (r->g->symbols.items[i].size->moment == 0 &&
            strcmp(r->g->symbols.items[i].name, name) == 0)
            return r->g->symbols.items[i].size;
    return NULL;
}

struct value *find_value(const struct reader *r, const char *name)
{
    for (int i = r->values.count - 1; i >= 0; i--)
        if (strcmp(r->values.items[i].name, name) == 0)
            return r->values.items[i].value;
    return NULL;
}

bool read_value(struct reader *r, struct value **value)
{
    const char *name = NULL;
    if (!expect_value_name(&r->in, &name))
        return false;
    *value = find_value(r, name);
    return *value || error_set(r->in.err, "%%%s is not defined", name);
}

static bool is_plain_integer(expr e)
{
    return e->type == TYPE_INDEX && expr_is_const(e);
}

bool give_type(struct reader *r, expr *e, enum dtype type)
{
    if (is_plain_integer(*e) && type != TYPE_BOOL)
        *e = expr_cast(r->g, type, *e);
    if ((*e)->type != type)
        return error_set(r->in.err, "expected %s, found %s", dtype_name(type),
                         dtype_name((*e)->type));
    return true;
}

static bool unify(struct reader *r, expr *a, expr *b)
{
    return is_plain_integer(*a) ? give_type(r, a, (*b)->type) : give_type(r, b, (*a)->type);
}

static bool apply_operator(struct reader *r, enum expr_op op, expr *args, expr *e)
{
    const bool is_unary = op >= OP_NOT;
    if (!is_unary && !unify(r, &args[0], &args[1]))
        return error_wrap(r->in.err, "%s", op_name(op));
    if (!op_accepts(op, args[0]->type))
        return error_set(r->in.err, "%s is not defined for %s", op_name(op),
                         dtype_name(args[0]->type));
    *e = is_unary ? expr_unary(r->g, op, args[0]) : expr_binary(r->g, op, args[0], args[1]);
    return true;
}

static bool apply_select(struct reader *r, expr *args, expr *e)
{
    if (!give_type(r, &args[0], TYPE_BOOL) || !unify(r, &args[1], &args[2]))
        return error_wrap(r->in.err, "select");
    *e = expr_select(r->g, args[0], args[1], args[2]);
    return true;
}

static bool apply_checked(struct reader *r, expr *args, expr *e)
{
    if (!give_type(r, &args[0], TYPE_INDEX) || !give_type(r, &args[1], TYPE_INDEX))
        return error_wrap(r->in.err, "checked");
    const int64_t fault = args[2]->constant.i;
    if (!is_plain_integer(args[2]) || fault < 0 || fault >= r->g->faults.count)
        return error_set(r->in.err, "checked needs the number of a declared fault");
    *e = expr_checked(r->g, args[0], args[1], (int)fault);
    return true;
}

/* Up to and including `closer`. */
static bool read_list(struct reader *r, const char *closer, expr *items, int most, int *count)
{
    for (*count = 0; !accept_token(&r->in, closer); (*count)++) {
        if (*count > 0 && !accept_token(&r->in, ","))
            return expect_token(&r->in, closer);
        if (*count == most)
            return error_set(r->in.err, "a list has more than %d items", most);
        if (!read_expr(r, &items[*count]))
            return false;
    }
    return true;
}

bool read_indices(struct reader *r, expr *indices, int *count)
{
    if (!expect_token(&r->in, "[") || !read_list(r, "]", indices, MAX_RANK, count))
        return false;
    for (int i = 0; i < *count; i++)
        if (!give_type(r, &indices[i], TYPE_INDEX))
            return false;
    return true;
}

static bool read_load(struct reader *r, expr *e)
{
    struct value *source = NULL;
    struct position position;
    int rank = 0;
    if (!read_value(r, &source) || !read_indices(r, position.at, &rank))
        return false;
    if (rank != source->shape.rank)
        return error_set(r->in.err, "a load has %d indices, but its value has rank %d", rank,
                         source->shape.rank);
    *e = expr_load(r->g, source, position.at);
    return true;
}

/* A literal alone in a cast is read in that type, so that f64(0.1) loses no digits. */
static bool read_cast(struct reader *r, enum dtype type, expr *e)
{
    const struct scanner start = r->in;
    union scalar x;
    if (expect_scalar(&r->in, type, &x) && accept_token(&r->in, ")")) {
        *e = expr_const(r->g, type, x);
        return true;
    }
    r->in = start;
    if (!read_expr(r, e) || !expect_token(&r->in, ")"))
        return false;
    *e = expr_cast(r->g, type, *e);
    return true;
}

static bool read_bitcast(struct reader *r, expr *e)
{
    enum dtype type = TYPE_COUNT;
    if (!accept_type(&r->in, &type))
        return scan_fail(&r->in, "a type");
    if (!expect_token(&r->in, ",") || !read_expr(r, e) || !expect_token(&r->in, ")"))
        return false;
    if (type <= TYPE_BOOL || (*e)->type <= TYPE_BOOL || dtype_size(type) != dtype_size((*e)->type))
        return error_set(r->in.err, "bitcast needs two types of one size");
    *e = expr_bitcast(r->g, type, *e);
    return true;
}

static bool read_call(struct reader *r, const char *name, expr *e)
{
    if (strcmp(name, op_name(OP_BITCAST)) == 0)
        return read_bitcast(r, e);
    for (enum dtype type = 0; type < TYPE_COUNT; type++)
        if (strcmp(name, dtype_name(type)) == 0)
            return read_cast(r, type, e);
    enum expr_op op = OP_SELECT;
    while (op < OP_COUNT && strcmp(name, op_name(op)) != 0)
        op++;
    if (op == OP_COUNT)
        return error_set(r->in.err, "there is no function '%s'", name);

    expr args[MAX_ARGUMENTS];
    int count = 0;
    if (!read_list(r, ")", args, MAX_ARGUMENTS, &count))
        return false;
    const int wanted = 3 - (op >= OP_ADD) - (op >= OP_NOT);
    if (count != wanted)
        return error_set(r->in.err, "%s takes %d arguments, not %d", name, wanted, count);
    if (op == OP_SELECT)
        return apply_select(r, args, e);
    return op == OP_CHECKED ? apply_checked(r, args, e) : apply_operator(r, op, args, e);
}

static bool resolve_symbol(struct reader *r, const char *name, expr *e)
{
    *e = find_symbol(r, name);
    return *e || error_set(r->in.err, "'%s' is not defined", name);
}

bool resolve_name(struct reader *r, const char *name, expr *e)
{
    for (int i = r->names.count - 1; i >= 0; i--) {
        if (strcmp(r->names.items[i].name, name) == 0) {
            *e = r->names.items[i].meaning;
            return true;
        }
    }
    return resolve_symbol(r, name, e);
}

static bool read_literal(struct reader *r, enum dtype type, expr *e)
{
    union scalar x;
    if (!expect_scalar(&r->in, type, &x))
        return false;
    *e = expr_const(r->g, type, x);
    return true;
}

static bool read_at_least(struct reader *r, enum precedence precedence, expr *e);

static bool read_operand(struct reader *r, expr *e)
{
    struct scanner *in = &r->in;
    const char *name = NULL;
    const enum dtype literal = scan_literal_type(in);
    if (literal != TYPE_COUNT)
        return read_literal(r, literal, e);
    if (accept_token(in, "-"))
        return read_at_least(r, BINDS_UNARY, e) && apply_operator(r, OP_NEG, e, e);
    if (accept_token(in, "("))
        return read_expr(r, e) && expect_token(in, ")");
    if (scan_peek(in) == '%')
        return read_load(r, e);
    if (scan_peek(in) == '"')
        return expect_quoted(in, &name) && resolve_symbol(r, name, e);
    name = accept_identifier(in);
    if (!name)
        return scan_fail(in, "an expression");
    return accept_token(in, "(") ? read_call(r, name, e) : resolve_name(r, name, e);
}

static const struct infix *accept_infix(struct reader *r, enum precedence at_least)
{
    for (const struct infix *infix = text_infixes; infix->sign; infix++)
        if (infix->precedence >= at_least && accept_token(&r->in, infix->sign))
            return infix;
    return NULL;
}

static bool read_right_side(struct reader *r, const struct infix *infix, expr *e)
{
    expr args[] = {*e, *e};
    scan_skip_line_ends(&r->in);
    if (!read_at_least(r, infix->precedence + 1, &args[infix->swaps ? 0 : 1]) ||
        !apply_operator(r, infix->op, args, e))
        return false;
    if (infix->negates)
        *e = expr_not(r->g, *e);
    return true;
}

static bool read_at_least(struct reader *r, enum precedence precedence, expr *e)
{
    if (r->depth == MAX_NESTING)
        return error_set(r->in.err, "an expression is nested too deeply; name its parts");
    r->depth++;
    bool ok = read_operand(r, e);
    while (ok) {
        const struct infix *infix = accept_infix(r, precedence);
        if (!infix)
            break;
        ok = read_right_side(r, infix, e);
    }
    r->depth--;
    return ok;
}

bool read_expr(struct reader *r, expr *e)
{
    return read_at_least(r, BINDS_OR, e);
}
