/* The two forms of `clonx check`. */
#ifndef CLI_COMMANDS_CHECK_CHECK_H
#define CLI_COMMANDS_CHECK_CHECK_H

#include "base/writer.h"
#include "cli/files.h"

/* The operands are folders, after the model if `model_path` is not NULL. */
bool check_folders(struct cli *cli, const char *model_path);
bool check_against_interpreter(struct cli *cli, const char *path);

/* Appends a data set's tensors of one kind, "input" or "output". */
bool read_stored(struct cli *cli, const char *folder, const char *kind, struct tensor_list *list);

/* Stored sequences and optionals, as the tensors that a compiled model takes and gives for them. */
struct collections {
    bool found; /* among the model's inputs or outputs; if not, nothing is read */
    /* Every stored tensor, named after its port. */
    struct tensor_list inputs;
    struct tensor_list outputs;
    struct writer names; /* of the inputs that are sequences or absent, with commas between them */
};

/* `folder` holds input_0.pb, output_0.pb and so on. The options gain the lengths, shapes and
 * absences that compile the model for these inputs. */
bool read_collections(struct cli *cli, const char *model_path, const char *folder,
                      struct collections *stored, clonx_compile_options *options);

#endif
