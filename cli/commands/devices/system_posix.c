/* Names the system, and finds out why it has no OpenCL device. */
#include "cli/commands/devices/devices.h"

#include "base/writer.h"
#include "cli/files.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static const char usual_folder[] = "/etc/OpenCL/vendors";

/* "" if there is none. */
static const char *first_line(struct cli *cli, const char *path)
{
    char line[1024] = "";
    FILE *file = fopen(path, "r");
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        (void)fclose(file);
    return arena_printf(cli->arena, "%.*s", (int)strcspn(line, "\r\n"), line);
}

static void explain_library(struct writer *w, const char *library)
{
    /* Drivers do not expect to be unloaded, so it stays open. */
    if (!dlopen(library, RTLD_LAZY))
        writer_printf(w, "cannot be loaded (%s); install it again", dlerror());
    else if (strstr(library, "Rusticl") && !getenv("RUSTICL_ENABLE"))
        writer_printf(w, "offers nothing until RUSTICL_ENABLE is set: radeonsi for AMD, iris for "
                         "Intel");
    else
        writer_printf(w, "loads, but offers no device");
}

static void explain_registration(struct cli *cli, struct writer *w, const char *path)
{
    const char *library = first_line(cli, path);
    writer_printf(w, "\n  %s: ", path);
    if (!*library) {
        writer_printf(w, "it is empty or cannot be read, so it names no driver");
        return;
    }
    writer_printf(w, "%s ", library);
    explain_library(w, library);
}

static void explain_folder(struct cli *cli, struct writer *w, const char *folder)
{
    glob_t found;
    if (glob(path_join(cli->arena, folder, "*.icd"), 0, NULL, &found) != 0) {
        writer_printf(w, "\n  %s has no .icd file, which each driver installs", folder);
        return;
    }
    for (size_t i = 0; i < found.gl_pathc; i++)
        explain_registration(cli, w, found.gl_pathv[i]);
    globfree(&found);
}

/* The variable names a folder, an .icd file or a library. */
static void explain_drivers(struct cli *cli, struct writer *w)
{
    const char *choice = getenv("OCL_ICD_VENDORS");
    if (!choice || !*choice) {
        explain_folder(cli, w, usual_folder);
        return;
    }
    writer_printf(w, "\n  OCL_ICD_VENDORS is set, which hides the other drivers in %s",
                  usual_folder);
    if (is_folder(choice)) {
        explain_folder(cli, w, choice);
    } else if (has_extension(choice, ".icd")) {
        explain_registration(
            cli, w, strchr(choice, '/') ? choice : path_join(cli->arena, usual_folder, choice));
    } else {
        writer_printf(w, "\n  %s ", choice);
        explain_library(w, choice);
    }
}

static const char *driver_for(const char *pci_vendor)
{
    static const char *const drivers[][2] = {
        {"0x1002", "an AMD GPU, for mesa-opencl-icd or rocm-opencl-icd"},
        {"0x8086", "an Intel GPU, for intel-opencl-icd"},
        {"0x10de", "an NVIDIA GPU, for nvidia-opencl-icd"},
    };
    for (int i = 0; i < COUNT_OF(drivers); i++) {
        if (strcmp(pci_vendor, drivers[i][0]) == 0)
            return drivers[i][1];
    }
    return "a GPU";
}

static void explain_gpus(struct cli *cli, struct writer *w)
{
    glob_t found;
    if (glob("/sys/class/drm/renderD*", 0, NULL, &found) != 0) {
        writer_printf(w, "\n  /sys/class/drm lists no GPU");
        return;
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *node = path_join(cli->arena, "/dev/dri", strrchr(found.gl_pathv[i], '/') + 1);
        const char *vendor =
            first_line(cli, path_join(cli->arena, found.gl_pathv[i], "device/vendor"));
        writer_printf(w, "\n  %s is %s", node, driver_for(vendor));
        if (access(node, R_OK | W_OK) != 0)
            writer_printf(w, errno == ENOENT ? "; it is missing here, so pass it to the container"
                                             : "; you may not use it, so join the group 'render'");
    }
    globfree(&found);
}

const char *explain_absent_devices(struct cli *cli)
{
    struct writer w = {.arena = cli->arena};
    explain_drivers(cli, &w);
    explain_gpus(cli, &w);
    return writer_text(&w);
}

const char *describe_system(struct cli *cli, bool with_whole_release)
{
    struct utsname system = {0};
    (void)uname(&system);
    if (!with_whole_release)
        system.release[strspn(system.release, "0123456789.")] = '\0';
    return arena_printf(cli->arena, "%s %s, %s", system.sysname, system.release, system.machine);
}
