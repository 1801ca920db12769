/* Runs a graph in the interpreter, on tensors in host memory. */
#ifndef CLI_COMMANDS_COMMON_HOST_H
#define CLI_COMMANDS_COMMON_HOST_H

#include "cli/cli.h"
#include "ir/form.h"
#include "ir/interpret.h"

/* `inputs` has the graph's order, types and ranks. The results are in `cli->arena`. */
bool run_on_host(struct cli *cli, struct graph *g, const struct tensor_list *inputs,
                 struct interpreter *run);
/* The same, in the first form that takes the inputs. */
bool run_forms_on_host(struct cli *cli, const struct form_list *forms,
                       const struct tensor_list *inputs, struct interpreter *run);
/* Returns a value that `run` computed, as a tensor of this type and shape. */
struct host_tensor host_result(const struct interpreter *run, const struct value *value,
                               enum dtype type, const struct shape *shape);

#endif
