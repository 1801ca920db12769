/* Wraps the runtime for the command: a model on the device, with one session. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "base/timing.h"
#include "cli/compiler.h"
#include "cli/json.h"

struct model {
    const char *path;
    bool is_onnx;
    clonx_model *handle;
    clonx_session *session;
    struct arena *arena;       /* the command's when it was opened; it holds the next three */
    cJSON *description;        /* clonx_model_describe()'s */
    struct tensor_list inputs; /* the ports, with no data */
    struct tensor_list outputs;
    double load_ms;
    clonx_supplier *supplier; /* of an .onnx file; the runtime borrows it */
    bool has_run;
    int failures_shown; /* how many failed plans the user has been told of */
};

/* True for NULL; otherwise moves the runtime's message to `cli->err`. */
bool succeeded(struct cli *cli, clonx_error *error);
/* The same, and names the file unless the runtime has. */
bool succeeded_on(struct cli *cli, const char *path, clonx_error *error);
bool open_device(struct cli *cli);
/* Fails if the command line has an option that only compiling can honour. */
bool refuse_compile_options(struct cli *cli, const char *bundle, bool takes_dims);

/* Close the model whether or not these succeed. The first takes a bundle or an .onnx file.
 * `takes_dims` says that the caller has a use for --dim with a bundle. */
bool model_open(struct cli *cli, const char *path, bool takes_dims, struct model *model);
bool model_compile(struct cli *cli, const char *path, const clonx_compile_options *options,
                   struct model *model);
/* Finishes opening a model whose `path` and `handle` the caller has set. */
bool model_adopt(struct cli *cli, struct model *model);
void model_close(struct model *model);
enum precision model_precision(const struct model *model);

/* One tensor for each input. */
bool model_set_inputs(struct cli *cli, struct model *model, const struct tensor_list *inputs);
bool model_run(struct cli *cli, struct model *model);
bool model_read_outputs(struct cli *cli, struct model *model, struct tensor_list *outputs);
/* Sets the inputs, runs, and reads the outputs. */
bool model_infer(struct cli *cli, struct model *model, const struct tensor_list *inputs,
                 struct tensor_list *outputs);
/* Starts a session that times its kernels, and makes its first run, which also allocates. */
bool model_start_profiling(struct cli *cli, struct model *model, const struct tensor_list *inputs);
/* clonx_session_stats()'s. */
bool model_stats(struct cli *cli, struct model *model, cJSON **stats);

#endif
