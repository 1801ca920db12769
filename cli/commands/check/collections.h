/* Stored sequences and optionals, as the tensors that a compiled model takes and gives for them. */
#ifndef CLI_COMMANDS_CHECK_COLLECTIONS_H
#define CLI_COMMANDS_CHECK_COLLECTIONS_H

#include "base/writer.h"
#include "cli/cli.h"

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
