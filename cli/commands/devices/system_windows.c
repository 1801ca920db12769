/* Names the system, and finds out why it has no OpenCL device. */
#include "cli/commands/devices/devices.h"

#include "base/writer.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* A display driver names its OpenCL library under its adapter's key, or else it has none. */
static const char adapters[] =
    "SYSTEM\\CurrentControlSet\\Control\\Class\\{4d36e968-e325-11ce-bfc1-08002be10318}";

enum {
    MOST_ADAPTERS = 32
};

const char *explain_absent_devices(struct cli *cli)
{
    struct writer w = {.arena = cli->arena};
    for (int i = 0; i < MOST_ADAPTERS; i++) {
        const char *key = arena_printf(cli->arena, "%s\\%04d", adapters, i);
        char name[256];
        DWORD bytes = sizeof name;
        if (RegGetValueA(HKEY_LOCAL_MACHINE, key, "DriverDesc", RRF_RT_REG_SZ, NULL, name, &bytes))
            continue;
        const bool names_opencl = !RegGetValueA(HKEY_LOCAL_MACHINE, key, "OpenCLDriverName",
                                                RRF_RT_ANY, NULL, NULL, NULL);
        writer_printf(&w, "\n  the display driver of %s %s", name,
                      names_opencl ? "has OpenCL, but offers no device; install it again"
                                   : "names no OpenCL library");
    }
    return *writer_text(&w) ? writer_text(&w) : "\n  Windows lists no display driver";
}

/* Windows tells a program its true version only if the program's manifest knows that version. */
const char *describe_system(struct cli *cli, bool with_whole_release)
{
    (void)with_whole_release;
    char build[32] = "";
    DWORD bytes = sizeof build;
    (void)RegGetValueA(HKEY_LOCAL_MACHINE, "SOFTWARE\\Microsoft\\Windows NT\\CurrentVersion",
                       "CurrentBuildNumber", RRF_RT_REG_SZ, NULL, build, &bytes);
    return arena_printf(cli->arena, "Windows, build %s", build);
}
