/* Questions for drivers. A child process asks them, so that a crash or a hang is reported too. */
#ifndef CLI_COMMANDS_DEVICES_PLANS_H
#define CLI_COMMANDS_DEVICES_PLANS_H

#include "cli/json.h"
#include "codegen/codegen.h"

/* As clonx_devices(), but only the one that --device selects, if that is given. */
bool list_devices_safely(struct cli *cli, cJSON **devices);
/* The runtime passes over a device that gives no context or builds no kernel. If it would pass over
 * the list's default, this moves the mark, and says why. */
void correct_default(struct cli *cli, cJSON *devices);
/* Adds to `plans` an object for the target: {"plan", "result": "ok"|"skipped"|"failed",
 * "suits": bool, "checks": [{"name", "result", "reason"}]}. Fails only if it cannot test. */
bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plans);

#endif
