/* The clonx command: picks the subcommand and turns its result into an exit status. */
#include "cli/files.h"
#include "cli/options.h"
#include "cli/os/signals.h"
#include "cli/terminal.h"
#include "tune/tuner.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

struct command {
    const char *name;
    unsigned bit;
    bool (*run)(struct cli *cli);
    int min_operands;
    int max_operands;
    const char *forms[2];
    const char *summary; /* NULL for what only clonx itself runs, in a child process */
};

/* clang-format off */
static const struct command commands[] = {
    {"compile", FOR_COMPILE, command_compile, 1, 1, {"MODEL.onnx", "BUNDLE --binaries"},
     "Compile a model into one bundle of OpenCL kernels and weights."},
    {"run", FOR_RUN, command_run, 1, INT_MAX, {"BUNDLE|MODEL.onnx [NAME=]FILE..."},
     "Run a model on .npy, .npz or .pb files, or pictures."},
    {"bench", FOR_BENCH, command_bench, 1, INT_MAX, {"BUNDLE|MODEL.onnx [[NAME=]FILE...]"},
     "Time a model, on made-up inputs where no file is given."},
    {"check", FOR_CHECK, command_check, 1, INT_MAX,
     {"[BUNDLE] FOLDER...", "MODEL.onnx [[NAME=]FILE...]"},
     "Compare the device's outputs with stored ones, or with the interpreter's."},
    {"inspect", FOR_INSPECT, command_inspect, 1, 1, {"BUNDLE|MODEL.onnx"},
     "Show inputs, outputs, and a bundle's plans or a model's operators."},
    {"devices", FOR_DEVICES, command_devices, 0, 0, {""},
     "List the OpenCL devices, test every plan on them, or measure one."},
    {"cache", FOR_CACHE, command_cache, 0, 0, {""},
     "Show or clear the cache of compiled models and kernels."},
    {CLONX_WORKER_ARGUMENT, 0, command_build_worker, 1, 1, {"JOB"}, NULL},
    {TUNE_WORKER_COMMAND, 0, command_tune_worker, 0, 0, {""}, NULL},
    {DEVICES_CHILD_COMMAND, 0, command_devices_child, 0, 0, {""}, NULL},
};
/* clang-format on */

static const struct command *find_command(const char *name)
{
    for (int i = 0; name && i < COUNT_OF(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

static void print_overview(struct cli *cli)
{
    print_line(cli, "usage: clonx COMMAND [ARGUMENT]...");
    print_blank_line(cli);
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (commands[i].summary)
            print_line(cli, "  %-8s %s", commands[i].name, commands[i].summary);
    print_blank_line(cli);
    print_line(cli,
               "'clonx COMMAND --help' lists its options; 'clonx --version' gives the version.");
}

static void print_help(struct cli *cli, const struct command *command)
{
    for (int i = 0; i < COUNT_OF(command->forms) && command->forms[i]; i++)
        print_line(cli, "%s clonx %s [OPTION]... %s", i == 0 ? "usage:" : "      ", command->name,
                   command->forms[i]);
    print_blank_line(cli);
    print_line(cli, "%s", command->summary ? command->summary : "Only clonx itself runs this.");
    print_blank_line(cli);
    print_options(cli, command->bit);
}

static bool run_command(struct cli *cli, const struct command *command, char **words)
{
    if (!parse_arguments(cli, command->bit, words))
        return false;
    if (cli->args.help) {
        print_help(cli, command);
        return true;
    }
    if (cli->args.operands.count < command->min_operands)
        return usage_error(cli, "%s needs %s", command->name, command->forms[0]);
    if (cli->args.operands.count > command->max_operands)
        return usage_error(cli, "unexpected argument '%s'",
                           cli->args.operands.items[command->max_operands]);
    return command->run(cli);
}

static bool dispatch(struct cli *cli, char **words)
{
    const char *first = words[0];
    if (!first)
        return usage_error(cli,
                           "give a command: compile, run, bench, check, inspect, devices or cache");
    if (find_command(first))
        return run_command(cli, find_command(first), words + 1);

    if (strcmp(first, "--version") == 0)
        print_line(cli, "clonx %d.%d.%d", CLONX_VERSION_MAJOR, CLONX_VERSION_MINOR,
                   CLONX_VERSION_PATCH);
    else if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return usage_error(cli, "unknown command '%s'", first);
    else if (find_command(words[1]))
        print_help(cli, find_command(words[1]));
    else
        print_overview(cli);
    return true;
}

static bool flush_results(struct cli *cli)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    return error_set(cli->err, "cannot write to standard output: %s", strerror(errno));
}

struct invocation {
    struct cli *cli;
    char **words;
    bool ok;
};

static void invoke(void *context)
{
    struct invocation *call = context;
    call->ok = dispatch(call->cli, call->words) && flush_results(call->cli);
    if (!call->ok)
        spell_error(call->cli);
}

int main(int argc, char **argv)
{
    struct heap heap = {0};
    struct arena arena = {.heap = &heap};
    struct error err = {0};
    struct cli cli = {.arena = &arena, .err = &err};
    char **words = argc > 0 ? argv + 1 : argv;
    struct invocation call = {&cli, words, false};

    catch_signals();
    clonx_prepare_environment();
    if (heap_run(&heap, invoke, &call) != HEAP_RETURNED)
        error_format(&err, "%s",
                     heap.broken ? heap.broken
                                 : "out of memory; close other programs or use smaller sizes");
    clear_progress(&cli);
    if (!call.ok && err.message[0])
        show_error(&cli);
    const bool wrong_usage = !call.ok && err.kind == ERROR_INVALID;
    if (wrong_usage) {
        const struct command *command = find_command(words[0]);
        (void)fprintf(stderr, "See 'clonx %s%s--help'.\n", command ? command->name : "",
                      command ? " " : "");
    }
    clonx_device_close(cli.device);
    if (call.ok)
        return 0;
    return wrong_usage ? 2 : 1;
}
