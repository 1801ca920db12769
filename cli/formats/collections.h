/* Stored sequences and optionals, as the tensors that a compiled model takes and gives for them. */
#ifndef CLI_FORMATS_COLLECTIONS_H
#define CLI_FORMATS_COLLECTIONS_H

#include "frontend/frontend.h"

struct collections {
    bool found; /* among the model's inputs or outputs; if not, nothing is read */
    /* Every stored tensor, named after its port. */
    struct tensor_list inputs;
    struct tensor_list outputs;
    struct frontend_options options; /* the inputs' lengths, shapes and absences */
};

/* `folder` holds input_0.pb, output_0.pb and so on. */
bool read_collections(struct arena *arena, const char *model_path, const char *folder,
                      struct collections *stored, struct error *err);
/* Adds the options that compile the model for these inputs. Returns the inputs' names, or "". */
const char *apply_collections(struct arena *arena, const struct collections *stored,
                              struct frontend_options *options);

#endif
