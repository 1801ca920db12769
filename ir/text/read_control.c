/* Reads control nodes. They are read with no region's facts but those of the regions around. */
#include "ir/text/read.h"

#include "ir/region.h"

/* size n "name" 0:4:100 = expression; the name and range come only the first time. */
static bool read_size(struct reader *r, struct node *node, const struct node *definer)
{
    const char *label = accept_identifier(&r->in);
    if (!label)
        return scan_fail(&r->in, "a name");
    struct definition definition = {0};
    if (scan_peek(&r->in) == '=') {
        if (!resolve_name(r, label, &definition.symbol))
            return false;
    } else {
        const char *name = label;
        struct size_range range;
        if (!read_optional_string(r, &name) || !read_size_range(r, name, &range))
            return false;
        definition.symbol = graph_add_late_symbol(r->g, definer, name, range);
        bind_name(r, label, definition.symbol);
    }
    if (node->kind != NODE_READ &&
        (!expect_token(&r->in, "=") || !read_typed_expr(r, &definition.size, TYPE_INDEX)))
        return false;
    list_push(r->g->arena, &node->definitions, definition);
    return true;
}

/* %to: f32[n] = %from; the type and shape come only the first time. */
static bool read_move(struct reader *r, struct move_list *moves, struct node *producer)
{
    const struct scanner start = r->in;
    const char *label = NULL;
    if (!expect_value_name(&r->in, &label))
        return false;
    struct move move = {.to = find_value(r, label)};
    if (!move.to) {
        struct declaration d;
        r->in = start;
        if (!read_declaration(r, &d))
            return false;
        move.to = graph_add_value(r->g, d.type, &d.shape);
        move.to->name = d.name;
        move.to->producer = producer;
        bind_value(r, label, move.to);
    }
    if (!expect_token(&r->in, "=") || !read_value(r, &move.from))
        return false;
    list_push(r->g->arena, moves, move);
    return true;
}

static bool read_local_requirement(struct reader *r, struct node *node)
{
    struct requirement requirement = {0};
    if (!read_typed_expr(r, &requirement.holds, TYPE_BOOL) ||
        !expect_quoted(&r->in, &requirement.message))
        return false;
    list_push(r->g->arena, &node->requirements, requirement);
    return true;
}

/* `owner` is the node that new values and symbols belong to. */
static bool read_line(struct reader *r, struct node *node, struct node *owner)
{
    if (scan_peek(&r->in) == '%')
        return read_move(r, &node->moves, owner);
    if (accept_token(&r->in, "stack"))
        return read_move(r, &node->stacks, owner);
    if (accept_token(&r->in, "size"))
        return read_size(r, node, owner);
    if (accept_token(&r->in, "require"))
        return read_local_requirement(r, node);
    if (accept_token(&r->in, "while"))
        return read_typed_expr(r, &node->condition, TYPE_BOOL);
    return read_definition(r, NULL);
}

static bool read_body(struct reader *r, struct node *node, struct node *owner)
{
    if (!read_origins(r, node))
        return false;
    if (!accept_token(&r->in, "{"))
        return true;
    scan_skip_line_ends(&r->in);
    while (!accept_token(&r->in, "}"))
        if (!read_line(r, node, owner) || !end_statement(&r->in))
            return false;
    return true;
}

/* An END_IF or END_LOOP is made along with the node before it, which first names its results. */
static struct node *take_node(struct reader *r, enum node_kind kind, struct node **owner)
{
    struct graph *g = r->g;
    const struct node *open = r->open.count > 0 ? r->open.items[r->open.count - 1] : NULL;
    if (kind == NODE_END_IF || kind == NODE_END_LOOP) {
        *owner = open && open->kind == kind ? r->open.items[--r->open.count] : NULL;
        return *owner;
    }
    struct node *node = *owner = control_create(g, kind);
    if (kind == NODE_ELSE || kind == NODE_REPEAT) {
        if (!open || open->kind != (kind == NODE_ELSE ? NODE_IF : NODE_LOOP))
            return NULL;
        node->condition = kind == NODE_ELSE ? open->condition : NULL;
        *owner = control_create(g, kind == NODE_ELSE ? NODE_END_IF : NODE_END_LOOP);
        r->open.count--;
    }
    if (kind != NODE_READ)
        list_push(g->arena, &r->open, *owner);
    return node;
}

bool read_control(struct reader *r, enum node_kind kind)
{
    struct graph *g = r->g;
    struct node *owner = NULL;
    struct node *node = take_node(r, kind, &owner);
    if (!node)
        return error_set(r->in.err, "it closes a region that is not open");
    if (closes_region(node))
        region_leave(g);
    if (kind == NODE_ELSE)
        node->condition = expr_not(g, node->condition);
    if ((kind == NODE_IF && !read_typed_expr(r, &node->condition, TYPE_BOOL)) ||
        (kind == NODE_READ && !read_value(r, &node->fetched)) || !read_body(r, node, owner))
        return false;
    if (opens_region(node) && !node->condition)
        return error_set(r->in.err, "a loop needs a 'while'");
    list_push(g->arena, &g->nodes, node);
    assume_after(g, node);
    return true;
}
