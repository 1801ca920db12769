/* The two forms of `clonx check`. */
#ifndef CLI_COMMANDS_CHECK_CHECK_H
#define CLI_COMMANDS_CHECK_CHECK_H

#include "cli/files.h"

/* The operands are folders, after the model if `model_path` is not NULL. */
bool check_folders(struct cli *cli, const char *model_path);
bool check_against_interpreter(struct cli *cli, const char *path);

/* Appends a data set's tensors of one kind, "input" or "output". */
bool read_stored(struct cli *cli, const char *folder, const char *kind, struct tensor_list *list);

#endif
