/* clonx devices */
#include "cli/commands/devices/absence.h"
#include "cli/commands/devices/plans.h"
#include "cli/model.h"
#include "cli/terminal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static void print_device(struct cli *cli, const cJSON *device)
{
    print_line(cli, "%.0f  %s (%s%s)", json_number(device, "index"), json_text(device, "name"),
               json_text(device, "kind"),
               cJSON_IsTrue(json_field(device, "default")) ? ", default" : "");
    print_line(cli, "   %s, driver %s", json_text(device, "platform"), json_text(device, "driver"));
    print_line(cli, "   %s", json_text(device, "version"));
    print_line(cli, "   %.0f compute units, %s of memory (%s a buffer)",
               json_number(device, "compute_units"),
               bytes_text(cli, json_number(device, "memory_bytes")),
               bytes_text(cli, json_number(device, "max_allocation_bytes")));
    print_line(cli, "   groups of up to %.0f work-items and %.0f KiB of local memory",
               json_number(device, "max_group_size"), json_number(device, "local_bytes") / 1024);
}

static bool has_result(const cJSON *item, const char *result)
{
    return strcmp(json_text(item, "result"), result) == 0;
}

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

/* Gives the device its "plans", and counts those that fail. */
static bool test_device(struct cli *cli, cJSON *device, int *failures)
{
    cJSON *plans = cJSON_AddArrayToObject(device, "plans");
    if (!cli->args.json) {
        print_blank_line(cli);
        print_device(cli, device);
    }
    for (int i = 0; i < target_count; i++) {
        if (cli->args.plan && strcmp(cli->args.plan, targets[i].name) != 0)
            continue;
        if (!test_plan(cli, device, &targets[i], plans))
            return false;
        const cJSON *plan = cJSON_GetArrayItem(plans, cJSON_GetArraySize(plans) - 1);
        *failures += has_result(plan, "failed");
        if (!cli->args.json)
            print_plan(cli, plan);
    }
    return true;
}

static void print_setting(struct cli *cli)
{
    static const char *const variables[] = {"CLONX_DEVICE", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",
                                            "RUSTICL_ENABLE"};
    struct utsname system = {0};
    (void)uname(&system);
    print_line(cli, "clonx %d.%d.%d on %s %s, %s", CLONX_VERSION_MAJOR, CLONX_VERSION_MINOR,
               CLONX_VERSION_PATCH, system.sysname, system.release, system.machine);
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value)
            print_line(cli, "%s=%s", variables[i], value);
    }
}

static bool test_devices(struct cli *cli)
{
    struct codegen_options wanted = {0};
    if (cli->args.plan)
        list_push(cli->arena, &wanted.targets, cli->args.plan);
    if (!codegen_check_options(&wanted, cli->arena, cli->err))
        return false;
    if (!cli->args.json)
        print_setting(cli);
    cJSON *devices = NULL;
    if (!list_devices_safely(cli, &devices))
        return false;
    int failures = 0;
    bool ok = true;
    for (cJSON *device = devices->child; ok && device; device = device->next)
        ok = test_device(cli, device, &failures);
    ok = ok && (!cli->args.json || print_json(cli, devices));
    cJSON_Delete(devices);
    (void)fflush(stdout);
    return ok && (failures == 0 ||
                  error_set(cli->err,
                            "%d plan%s failed; choose another with --plan, and send us this report",
                            failures, plural(failures)));
}

static bool list_devices(struct cli *cli)
{
    char *text = NULL;
    cJSON *devices = NULL;
    if (cli->args.device || cli->args.plan || cli->args.timeout > 0)
        return usage_error(cli, "--device, --plan and --timeout are for --test; add that");
    if (!succeeded(cli, clonx_devices(&text)) || !json_take(cli, text, &devices))
        return false;
    correct_default(cli, devices);
    const bool ok = !cli->args.json || print_json(cli, devices);
    for (const cJSON *device = devices->child; device && !cli->args.json; device = device->next)
        print_device(cli, device);
    cJSON_Delete(devices);
    return ok;
}

bool command_devices(struct cli *cli)
{
    const bool ok = cli->args.test ? test_devices(cli) : list_devices(cli);
    if (!ok)
        explain_absent_devices(cli);
    return ok;
}
