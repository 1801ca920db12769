/* What every subcommand works with. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "codegen/codegen.h"
#include "frontend/frontend.h"
#include "runtime/include/clonx.h"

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

    struct frontend_options frontend; /* without bindings */
    LIST(const char *) bindings;      /* NAME=FILE */
    struct codegen_options codegen;
    enum precision precision;
    LIST(const char *) kept_in_fp32;
    LIST(struct state_rule) states;
    const char *dump_ir;
    int tune_seconds;
    const char *tuning;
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
    int timeout;
};

struct cli {
    struct arena *arena;
    struct error *err;
    struct arguments args;
    clonx_device *device; /* opened on first use */
    bool wrong_usage;     /* the failure is in the command line */
    bool progress_shown;
};

/* Like error_set(), for exit status 2. */
#define usage_error(cli, ...) ((cli)->wrong_usage = true, error_set((cli)->err, __VA_ARGS__))

/* Each has at least as many operands as main.c's table says. A failure that has already been
 * shown leaves an empty message. */
bool command_compile(struct cli *cli);
bool command_run(struct cli *cli);
bool command_bench(struct cli *cli);
bool command_check(struct cli *cli);
bool command_inspect(struct cli *cli);
bool command_devices(struct cli *cli);

/* What --tune and `clonx devices` run in child processes (tune/process.h). */
#define DEVICES_CHILD_COMMAND "internal-devices"
bool command_devices_child(struct cli *cli);
bool command_tune_worker(struct cli *cli);

#endif
