/* clonx devices */
#include "base/os/environment.h"
#include "cli/commands/common/trials.h"
#include "cli/commands/devices/devices.h"
#include "cli/terminal.h"
#include "codegen/codegen.h"

#include <stdlib.h>
#include <string.h>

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

/* The settings hold paths, which a report of --bench must not. */
static void print_setting(struct cli *cli)
{
    static const char *const variables[] = {"CLONX_DEVICE", "OCL_ICD_VENDORS", "OCL_ICD_FILENAMES",
                                            "RUSTICL_ENABLE"};
    print_line(cli, "clonx %d.%d.%d on %s", CLONX_VERSION_MAJOR, CLONX_VERSION_MINOR,
               CLONX_VERSION_PATCH, describe_system(cli, cli->args.test));
    for (int i = 0; cli->args.test && i < COUNT_OF(variables); i++) {
        char value[OS_PATH_BYTES];
        if (os_environment(variables[i], value, sizeof value))
            print_line(cli, "%s=%s", variables[i], value);
    }
}

static bool check_options(struct cli *cli)
{
    const struct arguments *args = &cli->args;
    if (args->test && args->bench)
        return usage_error(cli, "--test and --bench make separate reports; give one of them");
    if (!args->test && !args->bench && (args->device || args->plan || args->timeout > 0))
        return usage_error(cli,
                           "--device, --plan and --timeout are for --test or --bench; add one");
    struct codegen_options wanted = {0};
    if (args->plan)
        list_push(cli->arena, &wanted.targets, args->plan);
    return codegen_check_options(&wanted, cli->arena, cli->err);
}

/* --bench takes one device, so that it takes one minute. */
static bool list_devices(struct cli *cli, cJSON **devices)
{
    static const char absent[] = "no OpenCL device:";
    const char *usual = cli->args.bench ? "" : NULL;
    if (list_devices_safely(cli, cli->args.device ? cli->args.device : usual, devices))
        return true;
    if (strncmp(cli->err->message, absent, strlen(absent)) != 0)
        return false;
    const char *message = arena_printf(cli->arena, "%s", cli->err->message);
    return error_set(cli->err, "%s. On this machine:%s", message, explain_absent_devices(cli));
}

bool command_devices(struct cli *cli)
{
    const bool prints_report = (cli->args.test || cli->args.bench) && !cli->args.json;
    cJSON *devices = NULL;
    if (!check_options(cli))
        return false;
    if (prints_report)
        print_setting(cli);
    if (!list_devices(cli, &devices))
        return false;
    int failures = 0;
    for (cJSON *device = devices->child; device; device = device->next) {
        if (cli->args.bench)
            hide_private_parts(cli, device);
        if (prints_report)
            print_blank_line(cli);
        if (!cli->args.json)
            print_device(cli, device);
        if ((cli->args.test && !test_device(cli, device, &failures)) ||
            (cli->args.bench && !bench_device(cli, device, &failures)))
            return false;
    }
    if (cli->args.json)
        print_json_text(cli, json_print(cli->arena, devices));
    if (failures > 0 && cli->args.bench)
        return error_set(cli->err, "%d measurement%s failed; send us this report all the same",
                         failures, plural(failures));
    return failures == 0 ||
           error_set(cli->err,
                     "%d plan%s failed; choose another with --plan, and send us this report",
                     failures, plural(failures));
}
