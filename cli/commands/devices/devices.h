/* The parts of `clonx devices`. A child process makes the calls that a driver may crash or hang in,
 * so that those are reported too. */
#ifndef CLI_COMMANDS_DEVICES_DEVICES_H
#define CLI_COMMANDS_DEVICES_DEVICES_H

#include "cli/json.h"
#include "codegen/target/target.h"
#include "tune/process.h"

/* A child gets the selector of a device, and then tasks, which it answers in JSON. */
enum task_kind {
    /* It answers with the list of clonx_devices(). It then opens the selected device, and answers
     * with that list again, in which the default is the device that models would run on. */
    LIST_DEVICES,
    DESCRIBE_DEVICE, /* with {"megahertz", "family", "extensions"} */
    /* These two run a graph under one plan, and answer with {"result": "ok"|"skipped"|"failed",
     * "reason", "suits": bool}. It is skipped if the device lacks what the plan needs. "suits"
     * tells whether the plan is meant for such a device. */
    CHECK_SAMPLE,
    MEASURE_PROBE /* see measure_probe() for the rest of its answer */
};

struct task {
    enum task_kind kind;
    int target;     /* a position in `targets` */
    int graph;      /* a position in list_checks() or `probes` */
    bool must_suit; /* else it is skipped */
};

/* The parent's hold on a child, which starts when it is needed. All zeros but `selector` is new. */
struct errand {
    const char *selector;
    struct child child;
    int last_tag;
};

/* In errands.c. As clonx_devices(), but the default is the device that models would run on, even
 * if a better one is broken. With a selector, the list has only that one. It lives in the command's
 * arena, as does an answer. */
bool list_devices_safely(struct cli *cli, const char *selector, cJSON **devices);
struct errand errand_on(struct cli *cli, const cJSON *device);
/* A crash or a hang gives an answer too. NULL only if no child can be started. */
cJSON *ask_child(struct cli *cli, struct errand *errand, struct task task);
void end_errand(struct errand *errand);
bool has_result(const cJSON *item, const char *result);
/* Whether --plan leaves that target in. */
bool wants_plan(const struct cli *cli, const struct target *target);

/* --test and --bench. Each adds to the device's object, prints that unless --json is given, and
 * counts what has failed. They return false only if they cannot try. */
bool test_device(struct cli *cli, cJSON *device, int *failures);
bool bench_device(struct cli *cli, cJSON *device, int *failures);
/* Of a device's entry in the list, for --bench. */
void hide_private_parts(struct cli *cli, cJSON *device);
/* In costs.c. Gives the device's "bench" its "costs". */
void add_costs(cJSON *device);
double four_digits(double x);

/* In system_posix.c or system_windows.c. Such as "Linux 6.1, x86_64". The rest of a kernel's
 * release is left out unless it is asked for, as it may name whoever built it. */
const char *describe_system(struct cli *cli, bool with_whole_release);
/* Lines that tell the state of each driver and each GPU, for when there is no device. */
const char *explain_absent_devices(struct cli *cli);

#endif
