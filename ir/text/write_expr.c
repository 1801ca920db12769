#include "ir/text/write_expr.h"

#include "ir/random.h"
#include "ir/text/syntax.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_LATE_PRINT = 1 << 20, /* orders late symbols after the others */
    MAX_REPEATED_SIZE = 8,      /* a part with more leaves and operators is not written twice */
    MAX_INLINE_DEPTH = 24       /* keeps lines short and the reader's recursion shallow */
};

static int number_of(const struct printer *p, const struct value *value)
{
    return p->value_numbers ? p->value_numbers[value->id] : value->id;
}

/* The simplifier orders these operands by age, which would make the text depend on history. */
static bool has_unordered_args(expr e)
{
    return (e->op == OP_ADD || e->op == OP_MUL || e->op == OP_MIN || e->op == OP_MAX ||
            e->op == OP_EQUAL) &&
           e->args[0]->type == TYPE_INDEX;
}

static int fingerprint(const struct printer *p, expr e)
{
    if (e->op == OP_SYMBOL && e->moment > 0 && p->late_numbers)
        return FIRST_LATE_PRINT + p->late_numbers[e->number];
    if (e->op == OP_SYMBOL || e->op == OP_VAR)
        return e->number;
    uint64_t state = (uint64_t)e->constant.i * OP_COUNT + e->op;
    state = random_next(&state) + e->type;
    state = random_next(&state) + (uint64_t)(e->source ? number_of(p, e->source) : e->number);
    for (int i = 0; i < e->count; i++) {
        const expr arg = e->args[i];
        uint64_t of_arg = (uint64_t)expr_map_get(&p->prints, arg) * OP_COUNT + arg->op;
        state = (has_unordered_args(e) ? state : random_next(&state)) + random_next(&of_arg);
    }
    return (int)(random_next(&state) >> 33);
}

/* Gives "2*N*i0" in products, and elsewhere "i0 + i1 + N + 2". */
static int64_t sort_key(const struct printer *p, expr parent, expr arg)
{
    const bool in_product = parent->op == OP_MUL;
    if (expr_is_const(arg))
        return in_product ? -1 : INT64_MAX;
    int64_t group = in_product ? 0 : 65;
    if (arg->vars)
        group = 1 + __builtin_ctzll(arg->vars);
    const expr core =
        arg->op == OP_MUL && arg->count == 2 && expr_is_const(arg->args[0]) ? arg->args[1] : arg;
    return group << 32 | expr_map_get(&p->prints, core);
}

static const expr *ordered_args(const struct printer *p, expr e)
{
    if (!has_unordered_args(e))
        return e->args;
    expr *args = arena_array(p->scratch, (size_t)e->count, sizeof(expr));
    for (int i = 0; i < e->count; i++) {
        const int64_t key = sort_key(p, e, e->args[i]);
        int slot = i;
        for (; slot > 0 && sort_key(p, e, args[slot - 1]) > key; slot--)
            args[slot] = args[slot - 1];
        args[slot] = e->args[i];
    }
    return args;
}

static void count_use(struct printer *p, struct expr_map *uses, expr e)
{
    const int earlier = expr_map_get(uses, e);
    expr_map_put(uses, e, earlier + 1);
    if (earlier > 0)
        return;
    const expr *args = ordered_args(p, e);
    for (int i = 0; i < e->count; i++)
        count_use(p, uses, args[i]);
    list_push(p->scratch, &p->parts, e);
}

void printer_open_scope(struct printer *p, const expr *roots, int count)
{
    struct expr_map uses = {.arena = p->scratch};
    struct expr_map sizes = uses;
    struct expr_map depths = uses;
    p->names = uses;
    p->name_count = 0;
    p->to_name.count = 0;
    p->prints = uses;
    p->parts.count = 0;
    const struct expr_list unordered = expr_parts(p->g, p->scratch, roots, count);
    for (int i = 0; i < unordered.count; i++)
        expr_map_put(&p->prints, unordered.items[i], fingerprint(p, unordered.items[i]));
    for (int i = 0; i < count; i++)
        count_use(p, &uses, roots[i]);
    for (int i = 0; i < p->parts.count; i++) {
        const expr e = p->parts.items[i];
        int size = 1;
        int depth = 0;
        for (int a = 0; a < e->count; a++) {
            const int below = expr_map_get(&depths, e->args[a]) + 1;
            depth = below > depth ? below : depth;
            size += expr_map_get(&sizes, e->args[a]);
        }
        const bool named =
            depth > MAX_INLINE_DEPTH || (size > MAX_REPEATED_SIZE && expr_map_get(&uses, e) > 1);
        if (named)
            list_push(p->scratch, &p->to_name, e);
        expr_map_put(&sizes, e, named ? 1 : size);
        expr_map_put(&depths, e, named ? 0 : depth);
    }
}

void write_string(struct printer *p, const char *text)
{
    writer_append(&p->out, "\"");
    for (; *text; text++) {
        const unsigned char c = (unsigned char)*text;
        if (c == '"' || c == '\\')
            writer_printf(&p->out, "\\%c", c);
        else if (c < ' ' || c == 0x7f)
            writer_printf(&p->out, "\\x%02x", c);
        else
            writer_printf(&p->out, "%c", c);
    }
    writer_append(&p->out, "\"");
}

void write_symbol_name(struct printer *p, const char *name)
{
    if (text_is_plain_name(name))
        writer_append(&p->out, name);
    else
        write_string(p, name);
}

void write_value_name(struct printer *p, const struct value *value)
{
    writer_printf(&p->out, "%%%d", number_of(p, value));
}

/* The fewest digits that read back as `x`. */
static void write_float(struct printer *p, enum dtype type, double x)
{
    if (!isfinite(x)) {
        writer_printf(&p->out, "%s%s", signbit(x) ? "-" : "", isnan(x) ? "nan" : "inf");
        return;
    }
    char text[40];
    const bool is_short_integer = x == floor(x) && fabs(x) < 1e7;
    for (int digits = is_short_integer ? 7 : 1; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, x);
        if (scalar_narrow(type, (union scalar){.f = strtod(text, NULL)}).f == x)
            break;
    }
    writer_printf(&p->out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

void write_scalar(struct printer *p, enum dtype type, union scalar x)
{
    if (dtype_is_float(type))
        write_float(p, type, x.f);
    else if (type == TYPE_BOOL)
        writer_append(&p->out, x.i ? "true" : "false");
    else if (type == TYPE_U64)
        writer_printf(&p->out, "%" PRIu64, (uint64_t)x.i);
    else
        writer_printf(&p->out, "%" PRId64, x.i);
}

static void write_constant(struct printer *p, expr e)
{
    const bool evident = e->type == TYPE_INDEX || e->type == TYPE_BOOL || e->type == TYPE_F32;
    if (!evident)
        writer_printf(&p->out, "%s(", dtype_name(e->type));
    write_scalar(p, e->type, e->constant);
    if (!evident)
        writer_append(&p->out, ")");
}

static const struct infix *infix_of(expr e)
{
    if ((e->op == OP_AND || e->op == OP_OR) && e->type != TYPE_BOOL)
        return NULL;
    for (const struct infix *infix = text_infixes; infix->sign; infix++)
        if (infix->op == e->op)
            return infix;
    return NULL;
}

static bool is_named(const struct printer *p, expr e)
{
    return expr_map_get(&p->names, e) != 0;
}

static void write_operand(struct printer *p, expr e, enum precedence at_least)
{
    const struct infix *infix = is_named(p, e) ? NULL : infix_of(e);
    const bool bracketed = infix && infix->precedence < at_least;
    writer_append(&p->out, bracketed ? "(" : "");
    write_expr(p, e);
    writer_append(&p->out, bracketed ? ")" : "");
}

static void write_joined(struct printer *p, const expr *items, int count, const char *separator,
                         enum precedence at_least)
{
    for (int i = 0; i < count; i++) {
        writer_append(&p->out, i > 0 ? separator : "");
        write_operand(p, items[i], at_least);
    }
}

void write_expr_list(struct printer *p, const expr *items, int count)
{
    writer_append(&p->out, "[");
    write_joined(p, items, count, ", ", BINDS_OR);
    writer_append(&p->out, "]");
}

/* Whether a term of an index sum reads better subtracted. */
static bool is_negative(const struct printer *p, expr term)
{
    const expr coefficient = term->op == OP_MUL && !is_named(p, term) ? term->args[0] : term;
    return expr_is_const(coefficient) && coefficient->constant.i < 0 &&
           coefficient->constant.i != INT64_MIN;
}

/* A negative term, without its sign. */
static void write_magnitude(struct printer *p, expr term, enum precedence at_least)
{
    if (expr_is_const(term)) {
        writer_printf(&p->out, "%" PRId64, -term->constant.i);
        return;
    }
    const int64_t coefficient = -term->args[0]->constant.i;
    if (coefficient != 1)
        writer_printf(&p->out, "%" PRId64 "*", coefficient);
    const bool alone = coefficient == 1 && term->count == 2;
    write_joined(p, ordered_args(p, term) + 1, term->count - 1, "*",
                 alone ? at_least : BINDS_UNARY);
}

static void write_index_product(struct printer *p, expr e)
{
    if (is_negative(p, e)) {
        writer_append(&p->out, "-");
        write_magnitude(p, e, BINDS_UNARY);
    } else {
        write_joined(p, ordered_args(p, e), e->count, "*", BINDS_UNARY);
    }
}

static void write_index_sum(struct printer *p, expr e)
{
    const expr *args = ordered_args(p, e);
    /* Lead with a positive term, if there is one: "N - i0", "7 - i0". */
    int lead = 0;
    while (lead < e->count && is_negative(p, args[lead]))
        lead++;
    lead %= e->count;
    write_operand(p, args[lead], BINDS_SUM);
    for (int i = 0; i < e->count; i++) {
        if (i == lead)
            continue;
        if (is_negative(p, args[i])) {
            writer_append(&p->out, " - ");
            write_magnitude(p, args[i], BINDS_PRODUCT);
        } else {
            writer_append(&p->out, " + ");
            write_operand(p, args[i], BINDS_PRODUCT);
        }
    }
}

static void write_infix(struct printer *p, expr e, const struct infix *infix)
{
    const expr *args = ordered_args(p, e);
    const enum precedence tighter = infix->precedence + 1;
    write_operand(p, args[0], infix->precedence == BINDS_COMPARISON ? tighter : infix->precedence);
    writer_printf(&p->out, " %s ", infix->sign);
    write_operand(p, args[1], tighter);
}

static void write_operator(struct printer *p, expr e)
{
    const struct infix *infix = infix_of(e);
    if (e->type == TYPE_INDEX && e->op == OP_ADD) {
        write_index_sum(p, e);
    } else if (e->type == TYPE_INDEX && e->op == OP_MUL) {
        write_index_product(p, e);
    } else if (infix) {
        write_infix(p, e, infix);
    } else if (e->op == OP_NEG) {
        writer_append(&p->out, "-");
        write_operand(p, e->args[0], BINDS_UNARY);
    } else {
        writer_printf(&p->out, "%s(", e->op == OP_CAST ? dtype_name(e->type) : op_name(e->op));
        if (e->op == OP_BITCAST)
            writer_printf(&p->out, "%s, ", dtype_name(e->type));
        write_joined(p, ordered_args(p, e), e->count, ", ", BINDS_OR);
        if (e->op == OP_CHECKED)
            writer_printf(&p->out, ", %d", e->number);
        writer_append(&p->out, ")");
    }
}

void write_expr(struct printer *p, expr e)
{
    if (is_named(p, e)) {
        writer_printf(&p->out, "t%d", expr_map_get(&p->names, e) - 1);
        return;
    }
    switch (e->op) {
    case OP_CONST:
        write_constant(p, e);
        break;
    case OP_VAR:
        writer_printf(&p->out, "i%d", e->number);
        break;
    case OP_ACC:
        writer_printf(&p->out, "a%d", e->number);
        break;
    case OP_SYMBOL:
        if (e->moment > 0 && p->late_numbers)
            writer_printf(&p->out, "n%d", p->late_numbers[e->number]);
        else
            write_symbol_name(p, p->g->symbols.items[e->number].name);
        break;
    case OP_LOAD:
        write_value_name(p, e->source);
        write_expr_list(p, e->args, e->count);
        break;
    default:
        write_operator(p, e);
    }
}

void write_definition(struct printer *p, expr part)
{
    writer_printf(&p->out, "t%d = ", p->name_count);
    write_expr(p, part);
    expr_map_put(&p->names, part, ++p->name_count);
}
