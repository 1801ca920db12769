/* Runs a sample on the open device, and compares the result with the interpreter's. */
#ifndef CLI_COMMANDS_DEVICES_TRIAL_H
#define CLI_COMMANDS_DEVICES_TRIAL_H

#include "cli/cli.h"
#include "cli/commands/devices/samples.h"
#include "codegen/codegen.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED, /* the device lacks what the plan needs */
    VERDICT_FAILED
};

/* Unless it is VERDICT_OK, `cli->err` has the reason. `suits` is set to whether the plan is meant
 * for such a device. */
enum verdict try_sample(struct cli *cli, const struct sample_graph *sample,
                        const struct target *target, bool *suits);

#endif
