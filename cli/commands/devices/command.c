/* clonx devices */
#include "cli/commands/common/trials.h"
#include "cli/commands/devices/devices.h"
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
    if (json_text(device, "matrix_units")[0])
        print_line(cli, "   matrix units: %s", json_text(device, "matrix_units"));
    print_trials(cli, "   trial of ", device);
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
    for (int i = 0; i < target_count; i++) {
        if (cli->args.plan && strcmp(cli->args.plan, targets[i].name) != 0)
            continue;
        cJSON *plan = json_append_object(plans);
        if (!test_plan(cli, device, &targets[i], plan))
            return false;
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

static bool check_options(struct cli *cli)
{
    if (!cli->args.test && (cli->args.device || cli->args.plan || cli->args.timeout > 0))
        return usage_error(cli, "--device, --plan and --timeout are for --test; add that");
    struct codegen_options wanted = {0};
    if (cli->args.plan)
        list_push(cli->arena, &wanted.targets, cli->args.plan);
    return codegen_check_options(&wanted, cli->arena, cli->err);
}

bool command_devices(struct cli *cli)
{
    const bool prints_report = cli->args.test && !cli->args.json;
    cJSON *devices = NULL;
    if (!check_options(cli))
        return false;
    if (prints_report)
        print_setting(cli);
    if (!list_devices_safely(cli, &devices)) {
        explain_absent_devices(cli);
        return false;
    }
    int failures = 0;
    for (cJSON *device = devices->child; device; device = device->next) {
        if (prints_report)
            print_blank_line(cli);
        if (!cli->args.json)
            print_device(cli, device);
        if (cli->args.test && !test_device(cli, device, &failures))
            return false;
    }
    if (cli->args.json)
        print_json_text(cli, json_print(cli->arena, devices));
    return failures == 0 ||
           error_set(cli->err,
                     "%d plan%s failed; choose another with --plan, and send us this report",
                     failures, plural(failures));
}
