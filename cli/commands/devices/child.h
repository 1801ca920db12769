/* The child process of `clonx devices`, which makes the calls that a driver may crash or hang in.
 * Its parent sends it a struct task and the selector of a device, and it answers in JSON. */
#ifndef CLI_COMMANDS_DEVICES_CHILD_H
#define CLI_COMMANDS_DEVICES_CHILD_H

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

#endif
