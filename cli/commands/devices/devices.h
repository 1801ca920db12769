/* The parts of `clonx devices`. A child process makes the calls that a driver may crash or hang in,
 * so that those are reported too. */
#ifndef CLI_COMMANDS_DEVICES_DEVICES_H
#define CLI_COMMANDS_DEVICES_DEVICES_H

#include "cli/json.h"
#include "codegen/codegen.h"

/* Small graphs that between them use the templates that real models spend their time in. */
struct sample_graph {
    const char *name;
    enum precision precision;
    const char *text; /* see docs/ir.md */
};

extern const struct sample_graph sample_graphs[];
extern const int sample_graph_count;

/* The child gets a struct task and the selector of a device, and answers in JSON. */
enum {
    /* The child answers with the list of clonx_devices(). It then opens the selected device, and
     * answers with that list again, in which the default is the device that models would run on. */
    LIST_DEVICES = -1
};

/* For a target, the child runs each sample graph, compares its results with the interpreter's, and
 * answers with {"result": "ok"|"skipped"|"failed", "reason", "suits": bool}. A check is skipped if
 * the device lacks what the plan needs. "suits" tells whether the plan is meant for such a device.
 */
struct task {
    int target; /* a position in `targets`, or LIST_DEVICES */
    int first_sample;
};

/* As clonx_devices(), but the default is the device that models would run on, even if a better one
 * is broken. With --device, the list has only that one. It lives in the command's arena. */
bool list_devices_safely(struct cli *cli, cJSON **devices);
/* Fills in an empty object: {"plan", "result": "ok"|"skipped"|"failed",
 * "suits": bool, "checks": [{"name", "result", "reason"}]}. Fails only if it cannot test. */
bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plan);
/* Of a plan or a check. */
bool has_result(const cJSON *item, const char *result);

/* If `cli->err` says that there is no device, adds a line for each driver and each GPU. */
void explain_absent_devices(struct cli *cli);

#endif
