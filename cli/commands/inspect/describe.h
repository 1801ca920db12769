/* What `clonx inspect` knows about a bundle, as JSON. */
#ifndef CLI_COMMANDS_INSPECT_DESCRIBE_H
#define CLI_COMMANDS_INSPECT_DESCRIBE_H

#include "cli/json.h"
#include "runtime/bundle/bundle.h"

cJSON *describe_bundle(struct cli *cli, const struct clx_bundle *bundle);
/* For each of the manifest's kernels, whether the plan has a step that launches it. */
const bool *kernels_of_plan(struct cli *cli, const Bundle__Manifest *manifest,
                            const Bundle__Plan *plan);

#endif
