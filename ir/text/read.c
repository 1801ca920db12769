/* Reads graphs. It checks what building them needs; the rest is for graph_verify(). */
#include "ir/text.h"

#include "ir/random.h"
#include "ir/text/read.h"
#include "ir/text/syntax.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

struct axis {
    const char *name;
    expr extent;
    bool inner;
};

struct axes {
    struct axis items[MAX_AXES];
    int count;
};

void bind_name(struct reader *r, const char *name, expr meaning)
{
    list_push(r->g->arena, &r->names, ((struct named_expr){name, meaning}));
}

void bind_value(struct reader *r, const char *label, struct value *value)
{
    list_push(r->g->arena, &r->values, ((struct named_value){label, value}));
}

static bool check_size(struct reader *r, expr size)
{
    if (size->type != TYPE_INDEX || !expr_is_uniform(size) || size->max < 0)
        return error_set(r->in.err, "%s is not a size", expr_to_text(r->g, size));
    return true;
}

static bool read_shape(struct reader *r, struct shape *shape)
{
    if (!read_indices(r, shape->dims, &shape->rank))
        return false;
    for (int d = 0; d < shape->rank; d++)
        if (!check_size(r, shape->dims[d]))
            return false;
    return true;
}

bool read_optional_string(struct reader *r, const char **text)
{
    return scan_peek(&r->in) != '"' || expect_quoted(&r->in, text);
}

bool read_declaration(struct reader *r, struct declaration *d)
{
    *d = (struct declaration){0};
    if (!expect_value_name(&r->in, &d->label))
        return false;
    if (find_value(r, d->label))
        return error_set(r->in.err, "%%%s is defined twice", d->label);
    if (!read_optional_string(r, &d->name) || !expect_token(&r->in, ":"))
        return false;
    if (!accept_type(&r->in, &d->type))
        return scan_fail(&r->in, "a type");
    if (d->type == TYPE_INDEX)
        return error_set(r->in.err, "no tensor holds indices; use i64");
    return read_shape(r, &d->shape);
}

bool read_typed_expr(struct reader *r, expr *e, enum dtype type)
{
    return read_expr(r, e) && give_type(r, e, type);
}

bool read_size_range(struct reader *r, const char *name, struct size_range *range)
{
    union scalar ends[3];
    for (int i = 0; i < COUNT_OF(ends); i++)
        if ((i > 0 && !expect_token(&r->in, ":")) || !expect_scalar(&r->in, TYPE_I64, &ends[i]))
            return false;
    *range = (struct size_range){ends[0].i, ends[1].i, ends[2].i};
    if (range->min > range->typical || range->typical > range->max)
        return error_set(r->in.err, "symbol '%s' needs 0 <= min <= typical <= max", name);
    return true;
}

static bool read_symbol(struct reader *r)
{
    const char *name = accept_identifier(&r->in);
    if (!name && !expect_quoted(&r->in, &name))
        return false;
    if (find_symbol(r, name))
        return error_set(r->in.err, "symbol '%s' is defined twice", name);
    struct size_range range;
    if (!read_size_range(r, name, &range))
        return false;
    if (range.min < 0)
        return error_set(r->in.err, "symbol '%s' needs 0 <= min <= typical <= max", name);
    graph_add_symbol(r->g, name, range.min, range.typical, range.max);
    return true;
}

/* as i4[N, 8], where the type is that of a packed port. */
static bool read_as_declared(struct reader *r, struct port *port)
{
    if (!accept_token(&r->in, "as"))
        return true;
    enum dtype packed = TYPE_COUNT;
    if (accept_type(&r->in, &packed))
        port->type = packed;
    return read_shape(r, &port->shape);
}

static bool read_input(struct reader *r)
{
    struct declaration d;
    if (!read_declaration(r, &d))
        return false;
    bind_value(r, d.label, graph_add_input(r->g, d.name ? d.name : d.label, d.type, &d.shape));
    return read_as_declared(r, &r->g->inputs.items[r->g->inputs.count - 1]);
}

static bool read_requirement(struct reader *r)
{
    expr holds = NULL;
    const char *message = NULL;
    if (!read_typed_expr(r, &holds, TYPE_BOOL) || !expect_quoted(&r->in, &message))
        return false;
    if (!expr_is_uniform(holds))
        return error_set(r->in.err, "a requirement may use only symbols");
    return graph_require(r->g, holds, message) ||
           error_set(r->in.err, "the requirement can never hold");
}

static bool read_fault(struct reader *r)
{
    union scalar number;
    const char *message = NULL;
    const char *option = NULL;
    if (!expect_scalar(&r->in, TYPE_I32, &number) || !expect_quoted(&r->in, &message) ||
        !read_optional_string(r, &option))
        return false;
    if (graph_add_fault_with_option(r->g, message, option) != number.i)
        return error_set(r->in.err, "faults are numbered from 0, in order");
    return true;
}

static bool read_random(struct reader *r, const struct declaration *d, void *data, int64_t count)
{
    struct random_range range = random_default_range(d->type);
    if (accept_token(&r->in, "(")) {
        union scalar low;
        union scalar high;
        if (!expect_scalar(&r->in, TYPE_F64, &low) || !expect_token(&r->in, ",") ||
            !expect_scalar(&r->in, TYPE_F64, &high) || !expect_token(&r->in, ")"))
            return false;
        range = (struct random_range){low.f, high.f};
    }
    random_fill(random_seed(d->label), range, d->type, data, count);
    return true;
}

static bool read_elements(struct reader *r, enum dtype type, void *data, int64_t count)
{
    int64_t found = 0;
    for (; !accept_token(&r->in, "]"); found++) {
        union scalar x;
        if ((found > 0 && !expect_token(&r->in, ",")) || !expect_scalar(&r->in, type, &x))
            return false;
        if (found < count)
            scalar_store(type, data, found, x);
    }
    if (found != count)
        return error_set(r->in.err, "expected %" PRId64 " elements, found %" PRId64, count, found);
    return true;
}

static bool read_data(struct reader *r, const struct declaration *d, void *data, int64_t count)
{
    if (accept_token(&r->in, "..."))
        return error_set(r->in.err, "the data of %%%s was left out; write it, or 'random'",
                         d->label);
    if (accept_token(&r->in, "random"))
        return read_random(r, d, data, count);
    if (accept_token(&r->in, "["))
        return read_elements(r, d->type, data, count);
    union scalar x;
    if (!expect_scalar(&r->in, d->type, &x))
        return false;
    for (int64_t i = 0; i < count; i++)
        scalar_store(d->type, data, i, x);
    return true;
}

static bool read_constant(struct reader *r)
{
    struct declaration d;
    if (!read_declaration(r, &d) || !expect_token(&r->in, "="))
        return false;
    if (!shape_is_static(&d.shape))
        return error_set(r->in.err, "a constant's shape must be static");
    int64_t count = 1;
    for (int i = 0; i < d.shape.rank; i++)
        if (__builtin_mul_overflow(count, d.shape.dims[i]->constant.i, &count) || count > INT_MAX)
            return error_set(r->in.err, "%%%s is too large", d.label);
    void *data = arena_array(r->g->arena, (size_t)count, dtype_size(d.type));
    if (!read_data(r, &d, data, count))
        return false;
    struct value *value = graph_add_constant(r->g, d.type, &d.shape, data);
    value->name = d.name;
    bind_value(r, d.label, value);
    return true;
}

static bool read_output(struct reader *r)
{
    const char *name = NULL;
    struct value *value = NULL;
    if (!expect_quoted(&r->in, &name) || !read_value(r, &value))
        return false;
    graph_add_output(r->g, name, value);
    return read_as_declared(r, &r->g->outputs.items[r->g->outputs.count - 1]);
}

static bool read_axes(struct reader *r, struct axes *axes, bool inner)
{
    if (!expect_token(&r->in, "["))
        return false;
    for (bool first = true; !accept_token(&r->in, "]"); first = false) {
        if (!first && !expect_token(&r->in, ","))
            return false;
        struct axis axis = {.name = accept_identifier(&r->in), .inner = inner};
        if (!axis.name)
            return scan_fail(&r->in, "an axis, such as i0:8");
        if (!expect_token(&r->in, ":") || !read_expr(r, &axis.extent) ||
            !check_size(r, axis.extent))
            return false;
        for (int i = 0; i < axes->count; i++)
            if (strcmp(axes->items[i].name, axis.name) == 0)
                return error_set(r->in.err, "axis '%s' is defined twice", axis.name);
        if (axes->count == MAX_AXES)
            return error_set(r->in.err, "a node has more than %d axes", MAX_AXES);
        axes->items[axes->count++] = axis;
    }
    return true;
}

/* Axes named exactly i0, i1, ... take those numbers; any others are numbered as they come. */
static struct axes in_numbered_order(struct reader *r, const struct axes *axes)
{
    struct axes ordered = {.count = axes->count};
    for (int n = 0; n < axes->count; n++) {
        const char *name = arena_printf(r->g->arena, "i%d", n);
        for (int i = 0; i < axes->count; i++)
            if (strcmp(axes->items[i].name, name) == 0)
                ordered.items[n] = axes->items[i];
        if (!ordered.items[n].name)
            return *axes;
    }
    return ordered;
}

bool read_origins(struct reader *r, struct node *node)
{
    while (scan_peek(&r->in) == '"') {
        const char *origin = NULL;
        if (!expect_quoted(&r->in, &origin))
            return false;
        list_push(r->g->arena, &node->origins, origin);
    }
    return true;
}

static bool read_header(struct reader *r, struct node *node)
{
    struct axes axes = {0};
    if (!read_axes(r, &axes, false) || (accept_token(&r->in, "over") && !read_axes(r, &axes, true)))
        return false;
    axes = in_numbered_order(r, &axes);
    for (int n = 0; n < axes.count; n++) {
        const struct axis *axis = &axes.items[n];
        bind_name(r, axis->name, node_add_axis(r->g, node, axis->extent, axis->inner));
    }
    for (enum precision precision = PRECISION_TF32; precision <= PRECISION_FP16; precision++) {
        if (accept_token(&r->in, precision_name(precision)))
            node->precision = precision;
    }
    return read_origins(r, node) && expect_token(&r->in, "{");
}

static bool read_store(struct reader *r, struct node *node)
{
    struct declaration d;
    struct position position;
    int rank = 0;
    expr element = NULL;
    if (!read_declaration(r, &d) || !expect_token(&r->in, "at") ||
        !read_indices(r, position.at, &rank) || !expect_token(&r->in, "="))
        return false;
    if (rank != d.shape.rank)
        return error_set(r->in.err, "%%%s has rank %d, but its position has %d indices", d.label,
                         d.shape.rank, rank);
    scan_skip_line_ends(&r->in);
    if (!read_typed_expr(r, &element, d.type))
        return false;
    struct value *value = node_store(r->g, node, &d.shape, position.at, element);
    value->name = d.name;
    bind_value(r, d.label, value);
    if (node->moves.count > 0)
        node->moves.items[0].to = value;
    return true;
}

/* The blank after the word tells "max (a + b) * c" from the call "max(a, b)". */
static bool accept_keyword(struct scanner *in, const char *word)
{
    const struct scanner start = *in;
    if (word && accept_token(in, word) && *in->next == ' ')
        return true;
    *in = start;
    return false;
}

static bool read_dot(struct reader *r, struct node *node, expr *result)
{
    expr term = NULL;
    expr factor = NULL;
    if (!read_expr(r, &term) || !expect_token(&r->in, ","))
        return false;
    scan_skip_line_ends(&r->in);
    if (!read_expr(r, &factor) || !give_type(r, &factor, term->type))
        return false;
    *result = node_contract(r->g, node, term, factor);
    return true;
}

static bool read_meaning(struct reader *r, struct node *node, expr *meaning)
{
    if (!node)
        return read_expr(r, meaning);
    if (accept_keyword(&r->in, "dot"))
        return read_dot(r, node, meaning);
    for (enum expr_op op = OP_ADD; op <= OP_MAX; op++) {
        if (!accept_keyword(&r->in, text_accumulator_name(op)))
            continue;
        if (!read_expr(r, meaning))
            return false;
        *meaning = node_accumulate(r->g, node, op, *meaning);
        if (node->kind == NODE_SORT)
            *meaning = expr_acc(r->g, (*meaning)->number, TYPE_I32);
        return true;
    }
    return read_expr(r, meaning);
}

bool read_definition(struct reader *r, struct node *node)
{
    const struct scanner start = r->in;
    const char *name = accept_identifier(&r->in);
    if (!name || !accept_token(&r->in, "=")) {
        r->in = start;
        return scan_fail(&r->in, node ? "a store, a definition or '}'" : "a statement");
    }
    expr meaning = NULL;
    if (!read_meaning(r, node, &meaning))
        return false;
    bind_name(r, name, meaning);
    return true;
}

bool end_statement(struct scanner *in)
{
    const char next = scan_peek(in);
    if (next != '\0' && next != '\n' && next != '}' && !accept_token(in, ";"))
        return scan_fail(in, "the end of the line");
    scan_skip_line_ends(in);
    return true;
}

/* onto %base, and then how to combine, unless by replacing. */
static bool read_base(struct reader *r, struct node *node)
{
    struct move base = {0};
    if (!read_value(r, &base.from))
        return false;
    list_push(r->g->arena, &node->moves, base);
    for (enum expr_op op = OP_ADD; op <= OP_MAX; op++)
        if (text_accumulator_name(op) && accept_token(&r->in, text_accumulator_name(op)))
            node->combine = op;
    return true;
}

static bool read_in_node(struct reader *r, struct node *node)
{
    if (scan_peek(&r->in) == '%')
        return read_store(r, node);
    if (node->kind == NODE_SCATTER && accept_token(&r->in, "onto"))
        return read_base(r, node);
    if ((node->kind == NODE_FILTER || node->kind == NODE_SORT) && accept_token(&r->in, "limit"))
        return read_typed_expr(r, &node->limit, TYPE_INDEX);
    if (node->condition && accept_token(&r->in, "when"))
        return read_typed_expr(r, &node->condition, TYPE_BOOL);
    return read_definition(r, node);
}

static bool read_node(struct reader *r, enum node_kind kind)
{
    const int outside_names = r->names.count;
    struct node *node = node_create(r->g, kind);
    if (kind == NODE_SCATTER || kind == NODE_FILTER)
        node->condition = expr_bool(r->g, true);
    if (!read_header(r, node))
        return false;
    scan_skip_line_ends(&r->in);
    while (!accept_token(&r->in, "}"))
        if (!read_in_node(r, node) || !end_statement(&r->in))
            return false;
    r->names.count = outside_names;
    return node->stores.count > 0 || error_set(r->in.err, "a node stores nothing");
}

static bool read_statement(struct reader *r)
{
    static const struct {
        const char *word;
        bool (*read)(struct reader *);
    } statements[] = {
        {"symbol", read_symbol}, {"input", read_input},    {"require", read_requirement},
        {"fault", read_fault},   {"const", read_constant}, {"output", read_output},
    };
    for (int i = 0; i < COUNT_OF(statements); i++)
        if (accept_token(&r->in, statements[i].word))
            return statements[i].read(r);
    for (enum node_kind kind = 0; text_kind_name(kind); kind++)
        if (accept_token(&r->in, text_kind_name(kind)))
            return kind < NODE_READ ? read_node(r, kind) : read_control(r, kind);
    return read_definition(r, NULL);
}

bool graph_from_text(struct graph *g, const char *text, struct error *err)
{
    struct reader r = {.g = g, .in = {.arena = g->arena, .err = err, .next = text}};
    scan_skip_line_ends(&r.in);
    while (*r.in.next) {
        if (read_statement(&r) && end_statement(&r.in))
            continue;
        int line = 1;
        for (const char *at = text; at < r.in.next; at++)
            line += *at == '\n';
        return error_wrap(err, "line %d", line);
    }
    return r.open.count == 0 || error_set(err, "a region is never closed");
}
