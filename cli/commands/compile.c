/* clonx compile */
#include "cli/compiler.h"
#include "cli/terminal.h"
#include "runtime/bundle/format.h"

#include <string.h>
#include <sys/stat.h>

static const char *change_extension(struct cli *cli, const char *path, const char *from,
                                    const char *to)
{
    const size_t length = strlen(path) - (has_extension(path, from) ? strlen(from) : 0);
    return arena_printf(cli->arena, "%.*s%s", (int)length, path, to);
}

static bool check_paths(struct cli *cli, const char *model, const char *output)
{
    struct bytes start;
    if (!file_read(cli->arena, model, BUNDLE_MAGIC_BYTES, &start, cli->err))
        return false;
    if (bytes_start_with(start, BUNDLE_MAGIC))
        return error_set(cli->err, "%s: this is a bundle already; give the .onnx file", model);
    if (!check_may_write(cli, output))
        return false;
    if (has_extension(output, ".onnx"))
        return usage_error(cli, "-o %s: a bundle is not an ONNX file; end its name in .clonx",
                           output);
    return true;
}

static bool settle_tuning(struct cli *cli, const char *output)
{
    struct arguments *args = &cli->args;
    if (args->device && args->tune_seconds < 0)
        return usage_error(cli, "compile uses a device only to tune; add --tune, or drop --device");
    if (!args->compile.tuning && args->tune_seconds > 0)
        args->compile.tuning = change_extension(cli, output, ".clonx", ".tuning.json");
    if (args->compile.tuning &&
        (strcmp(args->compile.tuning, output) == 0 || is_same_file(args->compile.tuning, output)))
        return usage_error(cli, "-o %s would overwrite the tuning file; choose another path",
                           output);
    return args->tune_seconds < 0 || check_may_write(cli, args->compile.tuning);
}

bool command_compile(struct cli *cli)
{
    const char *model = cli->args.operands.items[0];
    const char *output =
        cli->args.output ? cli->args.output : change_extension(cli, model, ".onnx", ".clonx");
    const clonx_source source = source_at(model);
    clonx_compile_options options;
    if (!check_paths(cli, model, output) || !settle_tuning(cli, output) ||
        !options_for_model(cli, model, &options))
        return false;
    const bool ok = cli->args.tune_seconds > 0
                        ? tune_and_compile(cli, &source, options, output)
                        : compiler_succeeded(cli, clonx_compile_to_file(&source, &options, output));
    if (!ok)
        return false;
    struct stat status;
    if (stat(output, &status) == 0 && S_ISREG(status.st_mode))
        print_line(cli, "wrote %s (%s)", output, bytes_text(cli, (double)status.st_size));
    return true;
}
