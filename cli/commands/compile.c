/* clonx compile */
#include "cli/binaries.h"
#include "cli/model.h"
#include "cli/terminal.h"
#include "runtime/bundle/format.h"

#include <string.h>

static const char *change_extension(struct cli *cli, const char *path, const char *from,
                                    const char *to)
{
    const size_t length = strlen(path) - (has_extension(path, from) ? strlen(from) : 0);
    return arena_printf(cli->arena, "%.*s%s", (int)length, path, to);
}

static bool check_paths(struct cli *cli, const char *model, bool is_bundle, const char *output)
{
    const bool is_updated = is_bundle && is_same_file(model, output);
    if (is_bundle && !cli->args.binaries)
        return error_set(cli->err, "%s: this is a bundle already; give the .onnx file", model);
    if (!is_updated && !check_may_write(cli, output))
        return false;
    if (has_extension(output, ".onnx"))
        return usage_error(cli, "-o %s: a bundle is not an ONNX file; end its name in .clonx",
                           output);
    return true;
}

static bool settle_tuning(struct cli *cli, const char *output)
{
    struct arguments *args = &cli->args;
    if (args->device && args->tune_seconds < 0 && !args->binaries)
        return usage_error(cli, "compile uses a device only to tune or for binaries; add --tune or "
                                "--binaries, or drop --device");
    if (!args->compile.tuning && args->tune_seconds > 0)
        args->compile.tuning = change_extension(cli, output, ".clonx", ".tuning.json");
    if (args->compile.tuning &&
        (strcmp(args->compile.tuning, output) == 0 || is_same_file(args->compile.tuning, output)))
        return usage_error(cli, "-o %s would overwrite the tuning file; choose another path",
                           output);
    return args->tune_seconds < 0 || check_may_write(cli, args->compile.tuning);
}

static bool compile_model(struct cli *cli, const char *model, const char *output)
{
    const clonx_source source = source_at(model);
    clonx_compile_options options;
    if (!settle_tuning(cli, output) || !options_for_model(cli, model, &options))
        return false;
    if (cli->args.tune_seconds > 0) {
        struct pieces tuned;
        return tune_and_compile(cli, &source, options, &tuned) &&
               (cli->args.binaries
                    ? write_with_binaries(cli, model, pieces_join(cli->arena, tuned), output)
                    : write_pieces(cli, output, tuned));
    }
    if (!cli->args.binaries)
        return compiler_succeeded(cli, clonx_compile_to_file(&source, &options, output));
    struct bytes bundle;
    if (!open_device(cli) || !compile_to_memory(cli, model, &options, &bundle))
        return false;
    arena_defer(cli->arena, clonx_compiler_free, (void *)bundle.data);
    return write_with_binaries(cli, model, bundle, output);
}

static bool extend_bundle(struct cli *cli, const char *path, const char *output)
{
    struct bytes bundle;
    if (cli->args.tune_seconds > 0)
        cli->args.compile_option = "--tune";
    return refuse_compile_options(cli, path, false) &&
           file_read(cli->arena, path, SIZE_MAX, &bundle, cli->err) &&
           write_with_binaries(cli, path, bundle, output);
}

bool command_compile(struct cli *cli)
{
    const char *model = cli->args.operands.items[0];
    struct bytes start;
    if (!file_read(cli->arena, model, BUNDLE_MAGIC_BYTES, &start, cli->err))
        return false;
    const bool is_bundle = bytes_start_with(start, BUNDLE_MAGIC);
    const char *output = cli->args.output;
    if (!output)
        output = is_bundle ? model : change_extension(cli, model, ".onnx", ".clonx");
    if (!check_paths(cli, model, is_bundle, output) ||
        !(is_bundle ? extend_bundle : compile_model)(cli, model, output))
        return false;
    struct os_status status;
    if (os_path_status(output, &status) && status.kind == OS_REGULAR)
        print_line(cli, "wrote %s (%s)", output, bytes_text(cli, (double)status.size));
    return true;
}
