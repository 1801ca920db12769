/* Writes graphs. */
#include "ir/text.h"

#include "ir/text_syntax.h"
#include "ir/text_write_expr.h"

#include <inttypes.h>

enum {
    MAX_WRITTEN_ELEMENTS = 64
};

struct graph_printer {
    struct printer p;
    int *numbers; /* by value id; -1 until the value appears */
    int value_count;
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
    struct arena scratch = {.on_exhausted = g->arena->on_exhausted};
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

static void write_spaced_string(struct printer *p, const char *text)
{
    writer_append(&p->out, " ");
    write_string(p, text);
}

/* %3 "name": f32[N, 8] */
static void write_declaration(struct graph_printer *gp, const struct value *value, const char *name,
                              const struct shape *shape)
{
    struct printer *p = &gp->p;
    gp->numbers[value->id] = gp->value_count++;
    write_value_name(p, value);
    if (name)
        write_spaced_string(p, name);
    writer_printf(&p->out, ": %s", dtype_name(value->type));
    write_expr_list(p, shape->dims, shape->rank);
}

static void write_if_new_constant(struct graph_printer *gp, const struct value *value)
{
    struct printer *p = &gp->p;
    if (!value->data || gp->numbers[value->id] >= 0)
        return;
    writer_append(&p->out, "const ");
    write_declaration(gp, value, value->name, &value->shape);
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

static void write_header(struct printer *p, const struct node *node)
{
    writer_append(&p->out, text_kind_name(node->kind));
    write_axes(p, node, ~node->inner);
    if (node->inner) {
        writer_append(&p->out, " over");
        write_axes(p, node, node->inner);
    }
    for (int i = 0; i < node->origins.count; i++)
        write_spaced_string(p, node->origins.items[i]);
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

static void write_store(struct graph_printer *gp, const struct store *store)
{
    struct printer *p = &gp->p;
    const struct value *target = store->target;
    write_definitions_for(p, store->position.at, target->shape.rank);
    write_definitions_for(p, &store->element, 1);
    writer_append(&p->out, "    ");
    write_declaration(gp, target, target->name, &target->shape);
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
    return roots;
}

static void write_node(struct graph_printer *gp, const struct node *node)
{
    struct printer *p = &gp->p;
    const struct expr_list roots = written_expressions(p->scratch, node);
    open_statement(p, roots.items, roots.count);
    for (int i = 0; i < p->parts.count; i++)
        if (p->parts.items[i]->op == OP_LOAD)
            write_if_new_constant(gp, p->parts.items[i]->source);
    write_header(p, node);
    for (int i = 0; i < node->accumulators.count; i++)
        write_accumulator(p, &node->accumulators.items[i], i);
    for (int i = 0; i < node->stores.count; i++)
        write_store(gp, &node->stores.items[i]);
    writer_append(&p->out, "}\n");
}

static void write_symbol(struct printer *p, const struct symbol *symbol)
{
    writer_append(&p->out, "symbol ");
    write_symbol_name(p, symbol->name);
    writer_printf(&p->out, " %" PRId64 ":%" PRId64 ":%" PRId64 "\n", symbol->min, symbol->typical,
                  symbol->max);
}

static void write_input(struct graph_printer *gp, const struct port *input)
{
    open_statement(&gp->p, input->shape.dims, input->shape.rank);
    writer_append(&gp->p.out, "input ");
    write_declaration(gp, input->value, input->name, &input->shape);
    writer_append(&gp->p.out, "\n");
}

static void write_requirement(struct printer *p, const struct requirement *requirement)
{
    open_statement(p, &requirement->holds, 1);
    writer_append(&p->out, "require ");
    write_expr(p, requirement->holds);
    write_spaced_string(p, requirement->message);
    writer_append(&p->out, "\n");
}

static void write_output(struct graph_printer *gp, const struct port *output)
{
    struct printer *p = &gp->p;
    const bool declared_apart = !shape_equal(&output->shape, &output->value->shape);
    write_if_new_constant(gp, output->value);
    if (declared_apart)
        open_statement(p, output->shape.dims, output->shape.rank);
    writer_append(&p->out, "output ");
    write_string(p, output->name);
    writer_append(&p->out, " ");
    write_value_name(p, output->value);
    if (declared_apart) {
        writer_append(&p->out, " as ");
        write_expr_list(p, output->shape.dims, output->shape.rank);
    }
    writer_append(&p->out, "\n");
}

const char *graph_to_text(struct graph *g)
{
    struct arena scratch = {.on_exhausted = g->arena->on_exhausted};
    struct graph_printer gp = {.p = {.g = g, .scratch = &scratch, .out.arena = &scratch}};
    struct printer *p = &gp.p;
    gp.numbers = arena_array(&scratch, (size_t)g->values.count, sizeof *gp.numbers);
    for (int id = 0; id < g->values.count; id++)
        gp.numbers[id] = -1;
    p->value_numbers = gp.numbers;

    for (int i = 0; i < g->symbols.count; i++)
        write_symbol(p, &g->symbols.items[i]);
    for (int i = 0; i < g->inputs.count; i++)
        write_input(&gp, &g->inputs.items[i]);
    for (int i = 0; i < g->requirements.count; i++)
        write_requirement(p, &g->requirements.items[i]);
    for (int i = 0; i < g->faults.count; i++) {
        writer_printf(&p->out, "fault %d", i);
        write_spaced_string(p, g->faults.items[i]);
        writer_append(&p->out, "\n");
    }
    for (int i = 0; i < g->nodes.count; i++)
        write_node(&gp, g->nodes.items[i]);
    for (int i = 0; i < g->outputs.count; i++)
        write_output(&gp, &g->outputs.items[i]);
    return keep_text(p);
}
