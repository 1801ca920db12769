/* Questions for drivers. A child process asks them, so that a crash or a hang is reported too. */
#ifndef CLI_COMMANDS_DEVICES_PLANS_H
#define CLI_COMMANDS_DEVICES_PLANS_H

#include "cli/json.h"
#include "codegen/codegen.h"

/* As clonx_devices(), but the default is the device that models would run on, even if a better one
 * is broken. With --device, the list has only that one. It lives in the command's arena. */
bool list_devices_safely(struct cli *cli, cJSON **devices);
/* Fills in an empty object: {"plan", "result": "ok"|"skipped"|"failed",
 * "suits": bool, "checks": [{"name", "result", "reason"}]}. Fails only if it cannot test. */
bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plan);
/* Of a plan or a check. */
bool has_result(const cJSON *item, const char *result);

#endif
