/* clonx devices */
#include "cli/model.h"
#include "cli/terminal.h"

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
}

bool command_devices(struct cli *cli)
{
    char *text = NULL;
    cJSON *devices = NULL;
    if (!succeeded(cli, clonx_devices(&text)) || !json_take(cli, text, &devices))
        return false;
    const bool ok = !cli->args.json || print_json(cli, devices);
    for (const cJSON *device = devices->child; device && !cli->args.json; device = device->next)
        print_device(cli, device);
    cJSON_Delete(devices);
    return ok;
}
