/* Writes graphs. */
#include "ir/text.h"

#include "ir/text/syntax.h"
#include "ir/text/write_expr.h"

#include <inttypes.h>

enum {
    MAX_WRITTEN_ELEMENTS = 64
};

static const char *keep_text(struct printer *p)
{
    const char *text = arena_copy(p->g->arena, writer_text(&p->out), p->out.length + 1);
    arena_free(p->scratch);
    return text;
}

/* "t0 = ...; t1 = ...", which goes after the text that uses the names. */
static const char *take_definitions(struct printer *p)
{
    for (int i = 0; i < p->to_name.count; i++) {
        writer_append(&p->out, i == 0 ? " where " : "; ");
        write_definition(p, p->to_name.items[i]);
    }
    const char *definitions = writer_text(&p->out);
    p->out = (struct writer){.arena = p->scratch};
    return definitions;
}

static const char *phrase_to_text(struct graph *g, const expr *items, int count, bool is_list)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct printer p = {.g = g, .scratch = &scratch, .out.arena = &scratch};
    printer_open_scope(&p, items, count);
    const char *definitions = take_definitions(&p);
    if (is_list)
        write_expr_list(&p, items, count);
    else
        write_expr(&p, items[0]);
    writer_append(&p.out, definitions);
    return keep_text(&p);
}

const char *expr_to_text(struct graph *g, expr e)
{
    return phrase_to_text(g, &e, 1, false);
}

const char *shape_to_text(struct graph *g, const struct shape *shape)
{
    return phrase_to_text(g, shape->dims, shape->rank, true);
}

/* Uniform parts are named before their statement, where a node's axes can use them too. */
static void open_statement(struct printer *p, const expr *roots, int count)
{
    printer_open_scope(p, roots, count);
    for (int i = 0; i < p->to_name.count; i++) {
        if (!expr_is_uniform(p->to_name.items[i]))
            continue;
        write_definition(p, p->to_name.items[i]);
        writer_append(&p->out, "\n");
    }
}

/* Writes nothing for NULL. */
static void write_spaced_string(struct printer *p, const char *text)
{
    if (text) {
        writer_append(&p->out, " ");
        write_string(p, text);
    }
}

/* %3 "name": f32[N, 8] */
static void write_declaration(struct printer *p, const struct value *value, const char *name,
                              const struct shape *shape)
{
    if (!value->is_assembled || p->value_numbers[value->id] < 0)
        p->value_numbers[value->id] = p->value_count++;
    write_value_name(p, value);
    write_spaced_string(p, name);
    writer_printf(&p->out, ": %s", dtype_name(value->type));
    write_expr_list(p, shape->dims, shape->rank);
}

static void write_if_new_constant(struct printer *p, const struct value *value)
{
    if (!value->data || p->value_numbers[value->id] >= 0)
        return;
    writer_append(&p->out, "const ");
    write_declaration(p, value, value->name, &value->shape);
    const expr size = shape_size(p->g, &value->shape);
    if (!expr_is_const(size) || size->constant.i > MAX_WRITTEN_ELEMENTS) {
        writer_append(&p->out, " = ...\n");
        return;
    }
    writer_append(&p->out, " = [");
    for (int64_t i = 0; i < size->constant.i; i++) {
        writer_append(&p->out, i > 0 ? ", " : "");
        write_scalar(p, value->type, scalar_load(value->type, value->data, i));
    }
    writer_append(&p->out, "]\n");
}

static void write_axes(struct printer *p, const struct node *node, uint64_t axes)
{
    const char *separator = "";
    writer_append(&p->out, " [");
    for (int n = 0; n < node->axis_count; n++) {
        if (!(axes & var_bit(n)))
            continue;
        writer_printf(&p->out, "%si%d:", separator, n);
        write_expr(p, node->axes[n]->extent);
        separator = ", ";
    }
    writer_append(&p->out, "]");
}

static void write_origins(struct printer *p, const struct node *node)
{
    for (int i = 0; i < node->origins.count; i++)
        write_spaced_string(p, node->origins.items[i]);
}

static void write_header(struct printer *p, const struct node *node)
{
    writer_append(&p->out, text_kind_name(node->kind));
    write_axes(p, node, ~node->inner);
    if (node->inner) {
        writer_append(&p->out, " over");
        write_axes(p, node, node->inner);
    }
    if (node->precision != PRECISION_FP32)
        writer_printf(&p->out, " %s", precision_name(node->precision));
    write_origins(p, node);
    writer_append(&p->out, " {\n");
}

/* The named parts that a line needs and no earlier line did. */
static void write_definitions_for(struct printer *p, const expr *roots, int count)
{
    if (p->name_count == p->to_name.count)
        return;
    struct expr_map needed = {.arena = p->scratch};
    const struct expr_list parts = expr_parts(p->g, p->scratch, roots, count);
    for (int i = 0; i < parts.count; i++)
        expr_map_put(&needed, parts.items[i], 1);
    for (int i = 0; i < p->to_name.count; i++) {
        const expr part = p->to_name.items[i];
        if (!expr_map_get(&needed, part) || expr_map_get(&p->names, part))
            continue;
        writer_append(&p->out, "    ");
        write_definition(p, part);
        writer_append(&p->out, "\n");
    }
}

/* A line of a node, unless `e` is NULL. The message may be NULL too. */
static void write_clause(struct printer *p, const char *word, expr e, const char *message)
{
    if (!e)
        return;
    write_definitions_for(p, &e, 1);
    writer_printf(&p->out, "    %s ", word);
    write_expr(p, e);
    write_spaced_string(p, message);
    writer_append(&p->out, "\n");
}

static void write_settings(struct printer *p, const struct node *node)
{
    if (node->moves.count > 0) {
        const char *combine = text_accumulator_name(node->combine);
        writer_append(&p->out, "    onto ");
        write_value_name(p, node->moves.items[0].from);
        writer_printf(&p->out, "%s%s\n", combine ? " " : "", combine ? combine : "");
    }
    if (node->condition && !expr_is(node->condition, 1))
        write_clause(p, "when", node->condition, NULL);
    write_clause(p, "runs", node->runs, NULL);
    write_clause(p, "limit", node->limit, NULL);
}

static void write_accumulator(struct printer *p, const struct accumulator *accumulator, int number)
{
    const expr roots[] = {accumulator->term, accumulator->factor};
    write_definitions_for(p, roots, accumulator->factor ? 2 : 1);
    const char *name = accumulator->factor ? "dot" : text_accumulator_name(accumulator->op);
    writer_printf(&p->out, "    a%d = %s ", number, name ? name : op_name(accumulator->op));
    write_expr(p, accumulator->term);
    if (accumulator->factor) {
        writer_append(&p->out, ", ");
        write_expr(p, accumulator->factor);
    }
    writer_append(&p->out, "\n");
}

static void write_store(struct printer *p, const struct store *store)
{
    const struct value *target = store->target;
    write_definitions_for(p, store->position.at, target->shape.rank);
    write_definitions_for(p, &store->element, 1);
    writer_append(&p->out, "    ");
    write_declaration(p, target, target->name, &target->shape);
    writer_append(&p->out, " at ");
    write_expr_list(p, store->position.at, target->shape.rank);
    writer_append(&p->out, " = ");
    write_expr(p, store->element);
    writer_append(&p->out, "\n");
}

static struct expr_list written_expressions(struct arena *arena, const struct node *node)
{
    struct expr_list roots = {0};
    for (int n = 0; n < node->axis_count; n++)
        list_push(arena, &roots, node->axes[n]->extent);
    for (int i = 0; i < node->accumulators.count; i++) {
        list_push(arena, &roots, node->accumulators.items[i].term);
        if (node->accumulators.items[i].factor)
            list_push(arena, &roots, node->accumulators.items[i].factor);
    }
    for (int i = 0; i < node->stores.count; i++) {
        const struct store *store = &node->stores.items[i];
        for (int d = 0; d < store->target->shape.rank; d++) {
            list_push(arena, &roots, store->target->shape.dims[d]);
            list_push(arena, &roots, store->position.at[d]);
        }
        list_push(arena, &roots, store->element);
    }
    if (node->condition)
        list_push(arena, &roots, node->condition);
    if (node->runs)
        list_push(arena, &roots, node->runs);
    if (node->limit)
        list_push(arena, &roots, node->limit);
    return roots;
}

static void write_node(struct printer *p, const struct node *node)
{
    const struct expr_list roots = written_expressions(p->scratch, node);
    open_statement(p, roots.items, roots.count);
    for (int i = 0; i < p->parts.count; i++)
        if (p->parts.items[i]->op == OP_LOAD)
            write_if_new_constant(p, p->parts.items[i]->source);
    for (int i = 0; i < node->moves.count; i++)
        write_if_new_constant(p, node->moves.items[i].from);
    write_header(p, node);
    write_settings(p, node);
    for (int i = 0; i < node->accumulators.count; i++)
        write_accumulator(p, &node->accumulators.items[i], i);
    for (int i = 0; i < node->stores.count; i++)
        write_store(p, &node->stores.items[i]);
    writer_append(&p->out, "}\n");
}

static void write_range(struct printer *p, const struct symbol *symbol)
{
    writer_printf(&p->out, " %" PRId64 ":%" PRId64 ":%" PRId64, symbol->min, symbol->typical,
                  symbol->max);
}

static void write_size(struct printer *p, const struct definition *definition)
{
    const int number = definition->symbol->number;
    const bool is_new = p->late_numbers[number] < 0;
    if (is_new)
        p->late_numbers[number] = p->late_count++;
    if (definition->size) {
        printer_open_scope(p, &definition->size, 1);
        write_definitions_for(p, &definition->size, 1);
    }
    writer_printf(&p->out, "    size n%d", p->late_numbers[number]);
    if (is_new) {
        write_spaced_string(p, p->g->symbols.items[number].name);
        write_range(p, &p->g->symbols.items[number]);
    }
    if (definition->size) {
        writer_append(&p->out, " = ");
        write_expr(p, definition->size);
    }
    writer_append(&p->out, "\n");
}

static void write_moves(struct printer *p, const char *prefix, const struct move_list *moves)
{
    for (int i = 0; i < moves->count; i++) {
        const struct value *to = moves->items[i].to;
        printer_open_scope(p, to->shape.dims, to->shape.rank);
        write_definitions_for(p, to->shape.dims, to->shape.rank);
        writer_printf(&p->out, "    %s", prefix);
        if (p->value_numbers[to->id] < 0)
            write_declaration(p, to, to->name, &to->shape);
        else
            write_value_name(p, to);
        writer_append(&p->out, " = ");
        write_value_name(p, moves->items[i].from);
        writer_append(&p->out, "\n");
    }
}

static void write_control_body(struct printer *p, const struct node *node)
{
    writer_append(&p->out, " {\n");
    for (int i = 0; i < node->definitions.count; i++)
        write_size(p, &node->definitions.items[i]);
    write_moves(p, "", &node->moves);
    write_moves(p, "stack ", &node->stacks);
    if (node->kind == NODE_LOOP) {
        printer_open_scope(p, &node->condition, 1);
        write_clause(p, "while", node->condition, NULL);
    }
    for (int i = 0; i < node->requirements.count; i++) {
        const struct requirement *requirement = &node->requirements.items[i];
        printer_open_scope(p, &requirement->holds, 1);
        write_clause(p, "require", requirement->holds, requirement->message);
    }
    writer_append(&p->out, "}");
}

static void write_control(struct printer *p, const struct node *node)
{
    const struct value_list sources = node_sources(p->g, node);
    for (int i = 0; i < sources.count; i++)
        write_if_new_constant(p, sources.items[i]);
    if (node->kind == NODE_IF)
        open_statement(p, &node->condition, 1);
    writer_append(&p->out, text_kind_name(node->kind));
    writer_append(&p->out, node->kind == NODE_IF || node->fetched ? " " : "");
    if (node->kind == NODE_IF)
        write_expr(p, node->condition);
    if (node->fetched)
        write_value_name(p, node->fetched);
    write_origins(p, node);
    if (sources.count + node->definitions.count + node->requirements.count > 0)
        write_control_body(p, node);
    writer_append(&p->out, "\n");
}

static void write_symbol(struct printer *p, const struct symbol *symbol)
{
    if (symbol->size->moment > 0)
        return;
    writer_append(&p->out, "symbol ");
    write_symbol_name(p, symbol->name);
    write_range(p, symbol);
    writer_append(&p->out, "\n");
}

static void write_as_declared(struct printer *p, const struct port *port)
{
    writer_printf(&p->out, " as %s", port->type != port->value->type ? dtype_name(port->type) : "");
    write_expr_list(p, port->shape.dims, port->shape.rank);
}

static void write_input(struct printer *p, const struct port *input)
{
    const bool is_packed = input->type != input->value->type;
    open_statement(p, input->shape.dims, input->shape.rank);
    writer_append(&p->out, "input ");
    write_declaration(p, input->value, input->name,
                      is_packed ? &input->value->shape : &input->shape);
    if (is_packed)
        write_as_declared(p, input);
    writer_append(&p->out, "\n");
}

static void write_requirement(struct printer *p, const struct requirement *requirement)
{
    open_statement(p, &requirement->holds, 1);
    writer_append(&p->out, "require ");
    write_expr(p, requirement->holds);
    write_spaced_string(p, requirement->message);
    writer_append(&p->out, "\n");
}

static void write_output(struct printer *p, const struct port *output)
{
    const bool declared_apart =
        output->type != output->value->type || !shape_equal(&output->shape, &output->value->shape);
    write_if_new_constant(p, output->value);
    if (declared_apart)
        open_statement(p, output->shape.dims, output->shape.rank);
    writer_append(&p->out, "output");
    write_spaced_string(p, output->name);
    writer_append(&p->out, " ");
    write_value_name(p, output->value);
    if (declared_apart)
        write_as_declared(p, output);
    writer_append(&p->out, "\n");
}

static int *no_numbers_yet(struct arena *arena, int count)
{
    int *numbers = arena_array(arena, (size_t)count, sizeof *numbers);
    for (int i = 0; i < count; i++)
        numbers[i] = -1;
    return numbers;
}

const char *graph_to_text(struct graph *g)
{
    struct arena scratch = {.heap = g->arena->heap};
    struct printer *p = &(struct printer){.g = g, .scratch = &scratch, .out.arena = &scratch};
    p->value_numbers = no_numbers_yet(&scratch, g->values.count);
    p->late_numbers = no_numbers_yet(&scratch, g->symbols.count);

    for (int i = 0; i < g->symbols.count; i++)
        write_symbol(p, &g->symbols.items[i]);
    for (int i = 0; i < g->inputs.count; i++)
        write_input(p, &g->inputs.items[i]);
    for (int i = 0; i < g->requirements.count; i++)
        write_requirement(p, &g->requirements.items[i]);
    for (int i = 0; i < g->faults.count; i++) {
        writer_printf(&p->out, "fault %d", i);
        write_spaced_string(p, g->faults.items[i].message);
        write_spaced_string(p, g->faults.items[i].option);
        writer_append(&p->out, "\n");
    }
    for (int i = 0; i < g->nodes.count; i++)
        (node_is_control(g->nodes.items[i]) ? write_control : write_node)(p, g->nodes.items[i]);
    for (int i = 0; i < g->outputs.count; i++)
        write_output(p, &g->outputs.items[i]);
    return keep_text(p);
}
