#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for dladdr
#include "provider/support/command.h"

#include "base/os/paths.h"
#include "provider/support/files.h"

#include <dlfcn.h>
#include <limits.h>
#include <sys/stat.h>

const char *find_command(const struct scope *s)
{
    /* From a wheel's or a build's folder, from PREFIX/lib, and from Debian's PREFIX/lib/ARCH. */
    static const char *const places[] = {"clonx", "../bin/clonx", "../../bin/clonx"};
    Dl_info own;
    char library[PATH_MAX];
    struct stat ours;
    if (!dladdr(places, &own) || !realpath(own.dli_fname, library) || stat(library, &ours) != 0)
        return NULL;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *path =
            scope_printf(s, "%.*s%s", (int)(os_base_name(library) - library), library, places[i]);
        /* Another user's file did not come with it, and is not to be run. */
        struct stat found;
        if (stat(path, &found) == 0 && S_ISREG(found.st_mode) && found.st_uid == ours.st_uid)
            return path;
    }
    return NULL;
}
