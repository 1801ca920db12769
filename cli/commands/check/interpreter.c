/* Checks the device against the interpreter, which runs the graph before it is optimised. */
#include "cli/commands/check/check.h"

#include "cli/commands/common/compare.h"
#include "cli/commands/common/host.h"
#include "cli/commands/common/inputs.h"
#include "cli/terminal.h"
#include "compiler/compilation.h"
#include "passes/passes.h"

#include <string.h>

struct comparison {
    struct cli *cli;
    const char *path;
    clonx_compile_options options;
    struct tensor_list inputs;
    struct interpreter reference;
    enum precision precision; /* which sets the tolerances */
};

/* A value that the device gets wrong. */
struct culprit {
    const struct value *value;
    const char *difference;
};

/* The value as it would be if it were an output. */
static struct host_tensor expected_tensor(const struct comparison *c, const struct value *value)
{
    struct host_tensor tensor = host_result(&c->reference, value, value->type, &value->shape);
    if (dtype_bits(tensor.type) >= 8 && !value->may_be_half)
        return tensor;
    const void *elements = tensor.data;
    tensor.type = value->may_be_half ? TYPE_F16 : value->type;
    void *packed = tensor_allocate(c->cli->arena, &tensor);
    for (int64_t i = 0; i < tensor_count(&tensor); i++)
        scalar_store_packed(tensor.type, packed, i,
                            scalar_narrow(tensor.type, scalar_load(value->type, elements, i)));
    return tensor;
}

/* The runtime has accepted the inputs' shapes by now. */
static bool interpret(struct comparison *c)
{
    struct cli *cli = c->cli;
    const clonx_source source = source_at(c->path);
    struct compilation plain = {.arena = cli->arena, .err = cli->err};
    if (!compilation_start(&plain, &source, &c->options) || !compilation_load(&plain))
        return false;
    const struct form_list forms = plain.forms;
    for (int i = 0; i < forms.count; i++) {
        struct graph *g = forms.items[i].graph;
        if (g && !(widen_halves(g, cli->err) && keep_integers(g, cli->err)))
            return false;
    }
    show_progress(cli, "interpreting %d nodes on the host", first_graph(&forms)->nodes.count);
    if (!run_forms_on_host(cli, &forms, &c->inputs, &c->reference))
        return error_wrap(cli->err, "%s", c->path);
    c->precision = may_round(c->reference.graph) ? PRECISION_FP16 : plain.options.passes.precision;
    return true;
}

/* Compiles the model with this value as its only output, which keeps the fusion before it. A
 * pattern of --keep-fp32 may match no node of that part, and is then left out. */
static bool compile_part(struct comparison *c, const struct value *value, struct model *model)
{
    struct cli *cli = c->cli;
    clonx_compile_options options = c->options;
    options.outputs = &value->name;
    options.outputs_count = 1;
    options.dump_ir = NULL;
    while (!model_compile(cli, c->path, &options, model)) {
        const struct concern fault = cli->err->about;
        const clonx_compile_options tried = options;
        if (!fault.option || strcmp(fault.option, "keep_fp32") != 0)
            return false;
        options.keep_fp32_count = 0;
        for (uint64_t i = 0; i < tried.keep_fp32_count; i++)
            if (strcmp(tried.keep_fp32[i], fault.subject) != 0)
                add_option(cli->arena, &options, keep_fp32, tried.keep_fp32[i]);
    }
    return true;
}

static bool probe(struct comparison *c, const struct value *value, const char **difference)
{
    struct cli *cli = c->cli;
    struct model model;
    struct tensor_list inputs = {0};
    struct tensor_list outputs;
    bool ok = compile_part(c, value, &model);
    for (int i = 0; ok && i < c->inputs.count; i++)
        if (clonx_model_find(model.handle, CLONX_INPUT, c->inputs.items[i].name) >= 0)
            list_push(cli->arena, &inputs, c->inputs.items[i]);
    ok = ok && model_infer(cli, &model, &inputs, &outputs);
    model_close(&model);
    if (!ok)
        return error_wrap(cli->err, "while looking for the first node that differs");
    const struct host_tensor expected = expected_tensor(c, value);
    *difference = find_difference(cli, c->precision, &outputs.items[0], &expected);
    return true;
}

/* Marks, by id, every value that a marked one is computed from. */
static void mark_sources(struct graph *g, bool *marked)
{
    for (int n = g->nodes.count - 1; n >= 0; n--) {
        const struct node *node = g->nodes.items[n];
        bool is_marked = false;
        for (int i = 0; i < node->stores.count; i++)
            is_marked = is_marked || marked[node->stores.items[i].target->id];
        if (!is_marked)
            continue;
        const struct expr_list parts = node_parts(g, node);
        for (int i = 0; i < parts.count; i++)
            if (parts.items[i]->op == OP_LOAD)
                marked[parts.items[i]->source->id] = true;
    }
}

/* The middle one of the culprit's named sources that are not yet cleared, or NULL. */
static const struct value *next_suspect(struct graph *g, const struct value *culprit, bool *cleared)
{
    bool *is_source = arena_array(g->arena, (size_t)g->values.count, sizeof *is_source);
    is_source[culprit->id] = true;
    mark_sources(g, is_source);
    mark_sources(g, cleared);
    is_source[culprit->id] = false;

    LIST(const struct value *) suspects = {0};
    for (int id = 0; id < g->values.count; id++) {
        const struct value *value = g->values.items[id];
        if (is_source[id] && !cleared[id] && value->name && value->producer)
            list_push(g->arena, &suspects, value);
    }
    return suspects.count > 0 ? suspects.items[suspects.count / 2] : NULL;
}

/* Halves the suspects until the culprit is a wrong value whose sources are all right. */
static bool trace_back(struct comparison *c, struct culprit *culprit)
{
    struct graph *g = c->reference.graph;
    bool *cleared = arena_array(g->arena, (size_t)g->values.count, sizeof *cleared);
    for (;;) {
        const struct value *suspect = next_suspect(g, culprit->value, cleared);
        const char *difference = NULL;
        if (!suspect)
            return true;
        if (!probe(c, suspect, &difference))
            return false;
        if (difference)
            *culprit = (struct culprit){suspect, difference};
        else
            cleared[suspect->id] = true;
    }
}

static bool name_culprit(struct comparison *c, struct culprit culprit)
{
    (void)fflush(stdout);
    if (!trace_back(c, &culprit))
        return false;
    const struct node *node = culprit.value->producer;
    return error_set(c->cli->err,
                     "%s: the device and the interpreter first differ at %s, in '%s': %s\n"
                     "If that is only rounding, raise --rtol or --atol. Otherwise try another "
                     "--plan, and report the fault.",
                     c->path, node && node->origins.count > 0 ? node->origins.items[0] : "no node",
                     culprit.value->name ? culprit.value->name : "", culprit.difference);
}

static bool compare_outputs(struct comparison *c, const struct tensor_list *outputs)
{
    struct cli *cli = c->cli;
    struct culprit first = {0};
    for (int i = 0; i < outputs->count; i++) {
        const struct port *port = &c->reference.graph->outputs.items[i];
        const struct value *value = port->value;
        const struct host_tensor expected =
            host_result(&c->reference, value, port->type, &port->shape);
        const char *difference = find_difference(cli, c->precision, &outputs->items[i], &expected);
        if (difference)
            print_line(cli, "FAIL  %s: %s", outputs->items[i].name, difference);
        else
            print_line(cli, "ok    %s", outputs->items[i].name);
        if (difference && (!first.value || value->id < first.value->id))
            first = (struct culprit){value, difference};
    }
    return !first.value || name_culprit(c, first);
}

bool check_against_interpreter(struct cli *cli, const char *path)
{
    struct comparison c = {.cli = cli, .path = path};
    struct model model = {0};
    struct tensor_list outputs;
    const bool ran = options_for_model(cli, path, &c.options) &&
                     model_compile(cli, path, &c.options, &model) &&
                     read_inputs(cli, &model, &c.inputs) && invent_inputs(cli, &model, &c.inputs) &&
                     model_infer(cli, &model, &c.inputs, &outputs);
    if (ran)
        print_line(cli, "plan %s on %s, against the interpreter",
                   json_text(model.description, "plan"), json_text(model.description, "device"));
    model_close(&model);
    c.options.on_notice = NULL; /* they have been shown */
    return ran && interpret(&c) && compare_outputs(&c, &outputs);
}
