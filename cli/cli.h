/* What every subcommand works with. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "compiler/include/clonx_compiler.h"
#include "frontend/host_tensor.h"

#include <stdio.h>

enum tensor_format {
    FORMAT_UNSET,
    FORMAT_NPY,
    FORMAT_PB,
    FORMAT_PNG
};

/* The command line. A number that was not given is negative. */
struct arguments {
    LIST(const char *) operands;
    bool help;
    bool json;
    const char *output;

    clonx_compile_options compile;
    LIST(const char *) bindings; /* NAME=FILE; see options_for_model() */
    int tune_seconds;
    bool binaries;
    const char *compile_option; /* one that was given and means nothing to a bundle */

    const char *device;
    const char *plan;
    bool has_seed;
    uint64_t seed;
    enum tensor_format format;
    int top;
    int runs;
    int warmup;
    bool profile;
    const char *trace;
    double rtol;
    double atol;
    const char *kernels;
    bool test;
    bool bench;
    int timeout;
    bool clear;
};

struct cli {
    struct arena *arena;
    struct error *err;
    struct arguments args;
    clonx_device *device;           /* opened on first use */
    const struct error *refusal;    /* why a supplier last failed to compile its model */
    struct progress_line *progress; /* NULL unless one is shown */
};

/* Like error_set(), for exit status 2. */
#define usage_error(cli, ...) error_set_as((cli)->err, ERROR_INVALID, __VA_ARGS__)

/* Appends to one of the arrays of a clonx_compile_options, without changing copies of it. */
#define add_option(arena, options, field, item)                                                    \
    ((options)->field = append_copy(arena, (options)->field, (options)->field##_count++, &(item),  \
                                    sizeof *(options)->field))
void *append_copy(struct arena *arena, const void *items, size_t count, const void *item,
                  size_t size);

/* The subcommands. main.c has checked that each has enough operands. One that has already shown its
 * failure returns false with an empty message. */
bool command_compile(struct cli *cli);
bool command_run(struct cli *cli);
bool command_bench(struct cli *cli);
bool command_check(struct cli *cli);
bool command_inspect(struct cli *cli);
bool command_devices(struct cli *cli);
bool command_cache(struct cli *cli);

/* What --tune and `clonx devices` run in child processes (tune/process.h). */
#define DEVICES_CHILD_COMMAND "internal-devices"
bool command_devices_child(struct cli *cli);
bool command_build_worker(struct cli *cli);
bool command_tune_worker(struct cli *cli);

#endif
