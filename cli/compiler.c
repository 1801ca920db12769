#include "cli/compiler.h"

#include "cli/formats/tensor_file.h"
#include "cli/terminal.h"
#include "cli/tuning.h"
#include "frontend/files/file_kind.h"
#include "ir/text.h"
#include "passes/pipeline.h"
#include "runtime/bundle/format.h"

#include <stdlib.h>
#include <string.h>

enum {
    TELLING_BYTES = 512
};

struct stages {
    struct cli *cli;
    const char *folder; /* for the IR, or NULL */
    int count;
    bool cannot_write;
};

bool identify_file(struct cli *cli, const char *path, bool *is_onnx)
{
    struct bytes start;
    *is_onnx = false;
    if (!read_file(cli, path, TELLING_BYTES, &start))
        return false;
    if (bytes_start_with(start, BUNDLE_MAGIC))
        return true;
    /* Writers put field 1, the IR version, first. */
    const bool starts_like_onnx = bytes_start_with(start, "\x08");
    *is_onnx = has_extension(path, ".onnx") || (starts_like_onnx && !has_extension(path, ".clonx"));
    if (*is_onnx)
        return true;
    /* The runtime has more to say of what is called a bundle. */
    const char *foreign = has_extension(path, ".clonx")
                              ? describe_stand_in(start.data, start.size)
                              : describe_foreign_file(start.data, start.size);
    return !foreign ||
           error_set(cli->err, "%s: not a bundle or an ONNX model: it is %s", path, foreign);
}

bool list_model_inputs(struct cli *cli, const char *path, struct tensor_list *ports)
{
    struct arena scratch = {.heap = cli->arena->heap};
    struct model_summary summary = {0};
    const bool ok = frontend_summarise(&scratch, path, &summary, cli->err);
    *ports = (struct tensor_list){0};
    for (int i = 0; ok && i < summary.inputs.count; i++) {
        const struct host_tensor port = {
            .name = arena_printf(cli->arena, "%s", summary.inputs.items[i].name),
            .type = type_from_ir_name(summary.inputs.items[i].type),
        };
        list_push(cli->arena, ports, port);
    }
    arena_free(&scratch);
    return ok || error_wrap(cli->err, "%s", path);
}

static bool read_binding(struct cli *cli, const struct names *ports, const char *word,
                         struct host_tensor *tensor)
{
    /* The frontend knows what to make of a name that is no input's. */
    const char *path = strchr(word, '=') + 1;
    const struct host_tensor *port = find_named_port(cli, ports, word, &path);
    if (!read_tensor(cli->arena, path, tensor, cli->err))
        return false;
    tensor->name = arena_printf(cli->arena, "%.*s", (int)(path - word - 1), word);
    struct notices notices = {0};
    const bool ok = !port || port->type == TYPE_INDEX ||
                    match_type(cli->arena, path, port, tensor, &notices, cli->err);
    print_notices(cli, &notices);
    return ok;
}

bool compilation_from_arguments(struct cli *cli, const char *path, struct compilation *job)
{
    const struct arguments *args = &cli->args;
    *job = (struct compilation){
        .path = path,
        .frontend = args->frontend,
        .codegen = args->codegen,
        .dump_ir = args->dump_ir,
        .tuning = args->tuning,
    };
    if (args->plan && job->codegen.targets.count == 0)
        list_push(cli->arena, &job->codegen.targets, args->plan);

    struct tensor_list ports = {0};
    if (args->bindings.count > 0 && !list_model_inputs(cli, path, &ports))
        return false;
    const struct names by_name = index_ports(cli, &ports);
    for (int i = 0; i < args->bindings.count; i++) {
        struct host_tensor tensor;
        if (!read_binding(cli, &by_name, args->bindings.items[i], &tensor))
            return false;
        list_push(cli->arena, &job->frontend.bindings, tensor);
    }
    return true;
}

bool load_forms(struct cli *cli, struct arena *arena, struct compilation *job,
                struct form_list *forms)
{
    struct frontend_report report = {0};
    show_progress(cli, "reading %s", job->path);
    if (frontend_load(arena, job->path, &job->frontend, forms, &report, cli->err)) {
        for (int i = 0; i < report.warnings.count; i++)
            print_notice(cli, "%s: %s", job->path, report.warnings.items[i]);
        return true;
    }
    if (report.input_to_bind)
        job->input_to_bind = arena_printf(cli->arena, "%s", report.input_to_bind);
    return error_wrap(cli->err, "%s", job->path);
}

static bool after_stage(void *context, struct graph *g, const char *stage, struct error *err)
{
    struct stages *stages = context;
    struct cli *cli = stages->cli;
    (void)err; /* it is cli->err */
    show_progress(cli, "optimising: %d nodes after %s", g->nodes.count, stage);
    if (!stages->folder)
        return true;
    const char *name = arena_printf(cli->arena, "%02d-%s.ir", stages->count++, stage);
    const char *text = graph_to_text(g);
    stages->cannot_write =
        !folder_make(cli->arena, stages->folder, cli->err) ||
        !write_file(cli, join_path(cli, stages->folder, name), text, strlen(text));
    return !stages->cannot_write;
}

static void warn_of_copied_states(struct cli *cli, const struct compilation *job,
                                  const struct graph *g)
{
    for (int i = 0; i < g->states.count; i++) {
        if (g->states.items[i].grows && !g->states.items[i].appends) {
            print_notice(cli,
                         "%s: output '%s' is not input '%s' with more at its end, so each run "
                         "writes that state anew, and it cannot be rewound",
                         job->path, state_output(g, i)->name, state_input(g, i)->name);
            return;
        }
    }
}

/* A pattern may name a node that only some forms have. */
static bool check_kept(struct cli *cli, const struct form_list *forms, const char *pattern)
{
    bool is_matched = false;
    for (int i = 0; !is_matched && i < forms->count; i++) {
        struct graph *g = forms->items[i].graph;
        if (!g)
            continue;
        list_push(g->arena, &g->kept_in_fp32, pattern);
        is_matched = check_kept_nodes(g, cli->err);
        g->kept_in_fp32.count--;
    }
    return is_matched;
}

static bool optimise(struct cli *cli, struct graph *g, struct stages *stages)
{
    const struct pass_observer observer = {.after_pass = after_stage, .context = stages};
    if (!after_stage(stages, g, "frontend", cli->err))
        return false;
    g->precision = cli->args.precision;
    for (int i = 0; i < cli->args.kept_in_fp32.count; i++)
        list_push(g->arena, &g->kept_in_fp32, cli->args.kept_in_fp32.items[i]);
    for (int i = 0; i < cli->args.states.count; i++)
        list_push(g->arena, &g->state_rules, cli->args.states.items[i]);
    return run_pipeline(g, &observer, cli->err);
}

bool optimise_forms(struct cli *cli, const struct compilation *job, struct form_list *forms)
{
    for (int i = 0; !job->is_part && i < cli->args.kept_in_fp32.count; i++)
        if (!check_kept(cli, forms, cli->args.kept_in_fp32.items[i]))
            return error_wrap(cli->err, "%s", job->path);
    const char *refusal = NULL;
    for (int i = 0; i < forms->count; i++) {
        struct form *form = &forms->items[i];
        struct stages stages = {.cli = cli, .folder = job->dump_ir};
        if (job->dump_ir && form->graph != first_graph(forms))
            stages.folder = join_path(cli, job->dump_ir, form->name);
        if (!form->graph || (optimise(cli, form->graph, &stages) &&
                             check_same_states(first_graph(forms), form->graph, cli->err)))
            continue;
        if (stages.cannot_write)
            return false;
        form->refusal = arena_printf(cli->arena, "%s", cli->err->message);
        form->graph = NULL;
        refusal = refusal ? refusal : form->refusal;
    }
    return first_graph(forms) || error_set(cli->err, "%s: %s", job->path, refusal);
}

static bool prepare_forms(struct cli *cli, struct arena *arena, struct compilation *job,
                          struct form_list *forms)
{
    if (!load_forms(cli, arena, job, forms) || !optimise_forms(cli, job, forms))
        return false;
    warn_of_copied_states(cli, job, first_graph(forms));
    return true;
}

static bool use_tuning(struct cli *cli, const struct form_list *forms, struct tuning_file *file,
                       struct codegen_options *options)
{
    struct graph *first = first_graph(forms);
    if (!codegen_check_options(options, first->arena, cli->err) ||
        (cli->args.tune_seconds > 0 && !tune_graph(cli, first, options, file)))
        return false;
    struct notices notices = {0};
    tuning_file_apply(file, forms, options, &notices);
    for (int i = 0; i < notices.list.count; i++)
        print_notice(cli, "%s", notices.list.items[i].message);
    return true;
}

/* All that comes before code is generated. */
static bool prepare(struct cli *cli, struct arena *arena, struct compilation *job,
                    struct form_list *forms, struct codegen_options *options)
{
    *options = job->codegen;
    if (!job->tuning)
        return prepare_forms(cli, arena, job, forms);
    struct tuning_file file;
    return read_tuning_file(cli, job->tuning, &file) && prepare_forms(cli, arena, job, forms) &&
           use_tuning(cli, forms, &file, options);
}

static bool write_bundle(struct cli *cli, const struct compilation *job,
                         const struct form_list *forms, const struct codegen_options *options,
                         struct pieces *out)
{
    const int count = first_graph(forms)->nodes.count;
    show_progress(cli, "generating %d kernel%s", count, plural(count));
    return codegen_write_bundle(forms, options, out, cli->err) ||
           error_wrap(cli->err, "%s", job->path);
}

bool compile_to_file(struct cli *cli, struct compilation *job, const char *path)
{
    struct arena scratch = {.heap = cli->arena->heap};
    struct form_list forms;
    struct pieces pieces;
    struct codegen_options options;
    bool ok = prepare(cli, &scratch, job, &forms, &options) &&
              write_bundle(cli, job, &forms, &options, &pieces);
    hold_signals();
    ok = ok && file_write_pieces(&scratch, path, pieces, cli->err);
    release_signals();
    arena_free(&scratch);
    return ok;
}

bool compile_to_memory(struct cli *cli, struct compilation *job, char **bundle, size_t *size)
{
    struct arena scratch = {.heap = cli->arena->heap};
    struct form_list forms;
    struct pieces pieces;
    struct codegen_options options;
    *bundle = NULL;
    const bool ok = prepare(cli, &scratch, job, &forms, &options) &&
                    write_bundle(cli, job, &forms, &options, &pieces);
    if (ok) {
        *size = pieces_size(pieces);
        *bundle = malloc(*size);
        if (!*bundle)
            arena_exhausted(&scratch);
        pieces_copy(&scratch, pieces, *bundle);
    }
    arena_free(&scratch);
    return ok;
}
