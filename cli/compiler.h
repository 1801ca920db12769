/* The command's side of libclonx-compiler: it gives the library the command line's options, and
 * shows its progress, notices and errors. */
#ifndef CLI_COMPILER_H
#define CLI_COMPILER_H

#include "cli/files.h"
#include "cli/json.h"

static inline clonx_source source_at(const char *path)
{
    return (clonx_source){.size = sizeof(clonx_source), .path = path};
}

/* It points to the tensor's `dims` and `data`. */
static inline clonx_tensor public_tensor(const struct host_tensor *tensor)
{
    return (clonx_tensor){.size = sizeof(clonx_tensor),
                          .dtype = (int32_t)tensor->type,
                          .rank = tensor->rank,
                          .dims = tensor->dims,
                          .bytes = host_tensor_bytes(tensor),
                          .host = tensor->data};
}

/* True for NULL; otherwise moves the library's error to `cli->err`. */
bool compiler_succeeded(struct cli *cli, clonx_diagnostic *failure);

/* Tells a model from a bundle, by the file's contents where they say. */
bool identify_file(struct cli *cli, const char *path, bool *is_onnx);
/* What clonx_source_describe() says. The text and the tree live as long as the command's arena. */
bool describe_onnx(struct cli *cli, const char *path, const char **text, cJSON **tree);
/* The inputs that the model declares, as tensors that have only their names. */
bool list_model_inputs(struct cli *cli, const char *path, struct tensor_list *ports);

/* What the command line asks for, with the files of --bind read and the callbacks set. */
bool options_for_model(struct cli *cli, const char *path, clonx_compile_options *options);
/* Adds --feed for each input that has an initialiser, and that an operand gives as NAME=FILE. */
bool feed_named_defaults(struct cli *cli, const char *path, clonx_compile_options *options);
/* Makes the input of the tensor's name a constant. */
void bind_tensor(struct cli *cli, const struct host_tensor *tensor, clonx_compile_options *options);
/* If opening a model with it fails to compile, `cli->refusal` says why. */
bool open_supplier(struct cli *cli, const char *path, const clonx_compile_options *options,
                   clonx_supplier **supplier);
/* Free the bundle with clonx_compiler_free(). */
bool compile_to_memory(struct cli *cli, const char *path, const clonx_compile_options *options,
                       struct bytes *bundle);
/* Compiles the model, with a search for faster kernels first. */
bool tune_and_compile(struct cli *cli, const clonx_source *source, clonx_compile_options options,
                      struct pieces *bundle);

#endif
