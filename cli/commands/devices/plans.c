#include "cli/commands/devices/plans.h"

#include "cli/commands/devices/child.h"
#include "cli/terminal.h"
#include "tune/process.h"

#include <string.h>

enum {
    TEST_SECONDS = 120,
    LIST_SECONDS = 10,
    MOMENT_MS = 250
};

static const char *const verdict_names[] = {"ok", "skipped", "failed"};

static bool start_task(struct cli *cli, struct child *child, struct task task, const char *selector)
{
    if (!child_start(child, DEVICES_CHILD_COMMAND, cli->err))
        return false;
    child_send(child, &task, sizeof task);
    child_send(child, selector, strlen(selector));
    return true;
}

static struct message await_answer(struct cli *cli, struct child *child)
{
    const int usual = cli->args.test ? TEST_SECONDS : LIST_SECONDS;
    struct message answer;
    child_expect(child, cli->args.timeout > 0 ? cli->args.timeout : usual);
    while (children_await(child, 1, MOMENT_MS, cli->arena, &answer) < 0)
        continue;
    return answer;
}

/* For a task with one answer. NULL for a failure. */
static const void *ask(struct cli *cli, enum task_kind kind)
{
    struct child child;
    if (!start_task(cli, &child, (struct task){.kind = kind},
                    cli->args.device ? cli->args.device : ""))
        return NULL;
    const struct message answer = await_answer(cli, &child);
    children_stop(&child, 1);
    if (answer.tag >= 0)
        return answer.data;
    error_format(cli->err, "%s", (const char *)answer.data);
    if (answer.tag != MESSAGE_FAILED)
        error_prefix(cli->err,
                     "cannot %s (to find the driver at fault, set OCL_ICD_VENDORS to one .icd "
                     "file at a time)",
                     kind == TASK_LIST ? "list the devices" : "open the device");
    return NULL;
}

static void mark_default(struct cli *cli, cJSON *devices, const struct choice *choice)
{
    for (cJSON *device = devices->child; device; device = device->next)
        json_set(device, "default",
                 cJSON_CreateBool(json_number(device, "index") == choice->index));
    if (*choice->passed_over)
        print_notice(cli, "passing over a device: %s", choice->passed_over);
}

void correct_default(struct cli *cli, cJSON *devices)
{
    /* If no device works, the best one keeps the mark, and --test tells what is wrong with it. */
    const struct choice *choice = cJSON_GetArraySize(devices) > 1 ? ask(cli, TASK_CHOOSE) : NULL;
    if (choice)
        mark_default(cli, devices, choice);
}

bool list_devices_safely(struct cli *cli, cJSON **devices)
{
    const char *text = ask(cli, TASK_LIST);
    const struct choice *choice = text && cli->args.device ? ask(cli, TASK_CHOOSE) : NULL;
    if (!text || (cli->args.device && !choice))
        return false;
    *devices = cJSON_Parse(text);
    if (!*devices)
        arena_exhausted(cli->arena);
    if (!choice) {
        correct_default(cli, *devices);
        return true;
    }
    mark_default(cli, *devices, choice);
    for (int i = cJSON_GetArraySize(*devices) - 1; i >= 0; i--)
        if (i != choice->index)
            cJSON_DeleteItemFromArray(*devices, i);
    return true;
}

struct plan_test {
    const char *device; /* its index */
    struct task task;
    cJSON *checks;
    int verdicts[COUNT_OF(verdict_names)]; /* how many of each */
    bool suits;
};

static void add_check(struct plan_test *test, enum verdict verdict, const char *reason)
{
    cJSON *check = json_append_object(test->checks);
    cJSON_AddStringToObject(check, "name", sample_graphs[test->task.first_sample++].name);
    cJSON_AddStringToObject(check, "result", verdict_names[verdict]);
    if (verdict != VERDICT_OK)
        cJSON_AddStringToObject(check, "reason", reason);
    test->verdicts[verdict]++;
}

/* Stops at a failure, after which a context may be of no more use. After a hang it skips the rest,
 * which could each take as long. */
static void hear_checks(struct cli *cli, struct child *child, struct plan_test *test)
{
    while (test->task.first_sample < sample_graph_count) {
        show_progress(cli, "device %s, plan %s: %s", test->device, targets[test->task.target].name,
                      sample_graphs[test->task.first_sample].name);
        const struct message answer = await_answer(cli, child);
        const struct check *check = answer.tag == TASK_CHECK ? answer.data : NULL;
        add_check(test, check ? check->verdict : VERDICT_FAILED,
                  check ? check->reason : answer.data);
        test->suits |= check && check->suits;
        while (answer.tag == MESSAGE_HUNG && test->task.first_sample < sample_graph_count)
            add_check(test, VERDICT_SKIPPED, "an earlier check hung");
        if (!check || check->verdict == VERDICT_FAILED)
            return;
    }
}

bool test_plan(struct cli *cli, const cJSON *device, const struct target *target, cJSON *plans)
{
    cJSON *plan = json_append_object(plans);
    cJSON_AddStringToObject(plan, "plan", target->name);
    struct plan_test test = {arena_printf(cli->arena, "%.0f", json_number(device, "index")),
                             {TASK_CHECK, (int)(target - targets), 0},
                             .checks = cJSON_AddArrayToObject(plan, "checks")};
    while (test.task.first_sample < sample_graph_count) {
        struct child child;
        if (!start_task(cli, &child, test.task, test.device))
            return false;
        hear_checks(cli, &child, &test);
        children_stop(&child, 1);
    }
    const enum verdict verdict = test.verdicts[VERDICT_FAILED] > 0 ? VERDICT_FAILED
                                 : test.verdicts[VERDICT_OK] > 0   ? VERDICT_OK
                                                                   : VERDICT_SKIPPED;
    cJSON_AddBoolToObject(plan, "suits", test.suits);
    cJSON_AddStringToObject(plan, "result", verdict_names[verdict]);
    return true;
}
