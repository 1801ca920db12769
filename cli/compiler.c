#include "cli/compiler.h"

#include "cli/formats/tensor_file.h"
#include "cli/options.h"
#include "cli/os/signals.h"
#include "cli/terminal.h"
#include "frontend/files/file_kind.h"
#include "runtime/bundle/format.h"

#include <string.h>

enum {
    TELLING_BYTES = 512
};

static const char *keep_text(struct cli *cli, const char *text)
{
    return text ? arena_printf(cli->arena, "%s", text) : NULL;
}

static void import_failure(struct cli *cli, const clonx_diagnostic *failure, struct error *err)
{
    const enum error_kind kind = failure->code == CLONX_INVALID        ? ERROR_INVALID
                                 : failure->code == CLONX_NEEDS_OPTION ? ERROR_NEEDS_OPTION
                                                                       : ERROR_REFUSED;
    error_format_as(err, kind, "%s", failure->message);
    err->about.option = keep_text(cli, failure->option);
    err->about.subject = keep_text(cli, failure->subject);
}

bool compiler_succeeded(struct cli *cli, clonx_diagnostic *failure)
{
    release_signals();
    if (!failure)
        return true;
    import_failure(cli, failure, cli->err);
    clonx_compiler_free(failure);
    return false;
}

bool identify_file(struct cli *cli, const char *path, bool *is_onnx)
{
    struct bytes start;
    *is_onnx = false;
    if (!file_read(cli->arena, path, TELLING_BYTES, &start, cli->err))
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

bool describe_onnx(struct cli *cli, const char *path, const char **text, cJSON **tree)
{
    const clonx_source source = source_at(path);
    char *json = NULL;
    if (!compiler_succeeded(cli, clonx_source_describe(&source, &json)))
        return false;
    arena_defer(cli->arena, clonx_compiler_free, json);
    *text = json;
    *tree = json_parse(cli->arena, json, NULL);
    return *tree || error_set(cli->err, "%s: its description is nested too deeply", path);
}

bool list_model_inputs(struct cli *cli, const char *path, struct tensor_list *ports)
{
    const char *text = NULL;
    cJSON *model = NULL;
    if (!describe_onnx(cli, path, &text, &model))
        return false;
    *ports = (struct tensor_list){0};
    const cJSON *input = NULL;
    cJSON_ArrayForEach (input, json_field(model, "inputs"))
        list_push(cli->arena, ports, (struct host_tensor){.name = json_text(input, "name")});
    return true;
}

void bind_tensor(struct cli *cli, const struct host_tensor *tensor, clonx_compile_options *options)
{
    clonx_tensor *value = arena_alloc(cli->arena, sizeof *value);
    *value = public_tensor(arena_copy(cli->arena, tensor, sizeof *tensor));
    const clonx_bind_option bind = {.input = tensor->name, .tensor = value};
    add_option(cli->arena, options, bind, bind);
}

static bool read_bindings(struct cli *cli, const char *model, clonx_compile_options *options)
{
    struct tensor_list ports;
    if (!list_model_inputs(cli, model, &ports))
        return false;
    const struct names by_name = index_ports(cli, &ports);
    for (int i = 0; i < cli->args.bindings.count; i++) {
        /* The library knows what to make of a name that is no input's. */
        const char *word = cli->args.bindings.items[i];
        const char *path = strchr(word, '=') + 1;
        struct host_tensor tensor;
        find_named_port(cli, &by_name, word, &path);
        if (!read_tensor(cli->arena, path, &tensor, cli->err))
            return false;
        tensor.name = arena_printf(cli->arena, "%.*s", (int)(path - word - 1), word);
        bind_tensor(cli, &tensor, options);
    }
    return true;
}

bool feed_named_defaults(struct cli *cli, const char *path, clonx_compile_options *options)
{
    const char *text = NULL;
    cJSON *model = NULL;
    for (int i = 1; i < cli->args.operands.count; i++) {
        const char *word = cli->args.operands.items[i];
        if (!strchr(word, '='))
            continue;
        if (!model && !describe_onnx(cli, path, &text, &model))
            return false;
        const cJSON *input = NULL;
        cJSON_ArrayForEach (input, json_field(model, "defaults")) {
            const char *name = json_text(input, "name");
            if (strncmp(word, name, strlen(name)) == 0 && word[strlen(name)] == '=')
                add_option(cli->arena, options, feed, name);
        }
    }
    return true;
}

static void on_notice(void *context, const clonx_diagnostic *notice)
{
    struct cli *cli = context;
    if (notice->code == CLONX_NOTICE) {
        print_notice(cli, "%s", spell_flags(cli, notice->message));
        return;
    }
    struct error *refusal = arena_alloc(cli->arena, sizeof *refusal);
    import_failure(cli, notice, refusal);
    cli->refusal = refusal;
}

/* While a file is being written, a signal cancels instead, so that the library can remove it. */
static int32_t on_progress(void *context, const clonx_progress *progress)
{
    const int nodes = (int)progress->nodes;
    if (progress->stage == CLONX_READING)
        show_progress(context, "reading the model");
    else if (progress->stage == CLONX_OPTIMISING)
        show_progress(context, "optimising: %d nodes after %s", nodes, progress->pass);
    else if (progress->stage == CLONX_GENERATING)
        show_progress(context, "generating %d kernel%s", nodes, plural(nodes));
    else
        hold_signals();
    return is_signal_waiting();
}

/* Once a supplier has its bundle, the runtime goes on to build the kernels. */
static int32_t on_supplier_progress(void *context, const clonx_progress *progress)
{
    if (progress->stage != CLONX_WRITING)
        return on_progress(context, progress);
    show_progress(context, "building the kernels");
    return 0;
}

bool options_for_model(struct cli *cli, const char *path, clonx_compile_options *options)
{
    *options = cli->args.compile;
    options->on_notice = on_notice;
    options->on_progress = on_progress;
    options->context = cli;
    if (cli->args.plan && options->target_count == 0)
        add_option(cli->arena, options, target, cli->args.plan);
    return check_may_dump(cli, options->dump_ir) &&
           (cli->args.bindings.count == 0 || read_bindings(cli, path, options));
}

bool open_supplier(struct cli *cli, const char *path, const clonx_compile_options *options,
                   clonx_supplier **supplier)
{
    const clonx_source source = source_at(path);
    clonx_compile_options ours = *options;
    ours.on_progress = on_supplier_progress;
    return compiler_succeeded(cli, clonx_supplier_open(&source, &ours, supplier));
}

bool compile_to_memory(struct cli *cli, const char *path, const clonx_compile_options *options,
                       struct bytes *bundle)
{
    const clonx_source source = source_at(path);
    void *data = NULL;
    uint64_t size = 0;
    clonx_diagnostic *failure = clonx_compile(&source, options, &data, &size);
    *bundle = (struct bytes){data, (size_t)size};
    return compiler_succeeded(cli, failure);
}
