/* clonx devices --test */
#include "cli/commands/devices/checks.h"
#include "cli/commands/devices/devices.h"
#include "cli/terminal.h"

#include <string.h>

static void print_check(struct cli *cli, const cJSON *check)
{
    const char *start =
        arena_printf(cli->arena, "%s, %s: ", json_text(check, "name"), json_text(check, "result"));
    for (const char *rest = json_text(check, "reason"); *rest; start = "  ") {
        const size_t length = strcspn(rest, "\n");
        print_line(cli, "      %s%.*s", start, (int)length, rest);
        rest += length + strspn(rest + length, "\n");
    }
}

static void print_plan(struct cli *cli, const cJSON *plan)
{
    const cJSON *checks = json_field(plan, "checks");
    const cJSON *check = NULL;
    if (has_result(plan, "skipped")) {
        print_line(cli, "   skip  %s: %s", json_text(plan, "plan"),
                   json_text(checks->child, "reason"));
        return;
    }
    int passed = 0;
    cJSON_ArrayForEach (check, checks)
        passed += has_result(check, "ok");
    print_line(cli, "   %-4s  %s: %d of %d checks pass%s", has_result(plan, "ok") ? "ok" : "FAIL",
               json_text(plan, "plan"), passed, cJSON_GetArraySize(checks),
               cJSON_IsTrue(json_field(plan, "suits")) ? "" : "; used here only with --plan");
    cJSON_ArrayForEach (check, checks)
        print_check(cli, check);
}

/* A plan has failed if any check has, and else is ok if any is. */
static void add_check(cJSON *plan, const char *name, const char *result, const char *reason)
{
    cJSON *check = json_append_object(json_field(plan, "checks"));
    cJSON_AddStringToObject(check, "name", name);
    cJSON_AddStringToObject(check, "result", result);
    if (*reason)
        cJSON_AddStringToObject(check, "reason", reason);
    if (!has_result(plan, "failed") && !has_result(check, "skipped"))
        json_set(plan, "result", cJSON_CreateString(result));
}

/* After a hang the other checks are skipped, since each could take as long. */
static bool test_plan(struct cli *cli, const cJSON *device, int target, cJSON *plan)
{
    cJSON_AddStringToObject(plan, "plan", targets[target].name);
    cJSON_AddStringToObject(plan, "result", "skipped");
    cJSON_AddFalseToObject(plan, "suits");
    cJSON_AddArrayToObject(plan, "checks");
    struct errand errand = errand_on(cli, device);
    const struct check_list checks = list_checks(cli->arena, &targets[target]);
    for (int i = 0; i < checks.count; i++) {
        const char *name = checks.items[i].name;
        if (errand.last_tag == MESSAGE_HUNG) {
            add_check(plan, name, "skipped", "an earlier check hung");
            continue;
        }
        show_progress(cli, "device %s, plan %s: %s", errand.selector, targets[target].name, name);
        const cJSON *answer =
            ask_child(cli, &errand, (struct task){CHECK_SAMPLE, target, i, false});
        if (!answer)
            return false;
        add_check(plan, name, json_text(answer, "result"), json_text(answer, "reason"));
        if (cJSON_IsTrue(json_field(answer, "suits")))
            json_set(plan, "suits", cJSON_CreateTrue());
    }
    end_errand(&errand);
    return true;
}

bool test_device(struct cli *cli, cJSON *device, int *failures)
{
    cJSON *plans = cJSON_AddArrayToObject(device, "plans");
    for (int i = 0; i < target_count; i++) {
        if (!wants_plan(cli, &targets[i]))
            continue;
        cJSON *plan = json_append_object(plans);
        if (!test_plan(cli, device, i, plan))
            return false;
        *failures += has_result(plan, "failed");
        if (!cli->args.json)
            print_plan(cli, plan);
    }
    return true;
}
