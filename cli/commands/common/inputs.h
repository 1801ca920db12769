/* Finds a tensor for each of a model's inputs. */
#ifndef CLI_COMMANDS_COMMON_INPUTS_H
#define CLI_COMMANDS_COMMON_INPUTS_H

#include "cli/model.h"

/* Reads the files in the operands after the first. An input with no file is left with no data. */
bool read_inputs(struct cli *cli, const struct model *model, struct tensor_list *inputs);
bool require_all_inputs(struct cli *cli, const struct model *model,
                        const struct tensor_list *inputs);
/* Makes up the inputs that have no data. Their sizes follow the other inputs and --dim. */
bool invent_inputs(struct cli *cli, const struct model *model, struct tensor_list *inputs);

#endif
