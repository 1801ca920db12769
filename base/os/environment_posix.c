#include "base/os/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool os_environment(const char *name, char *value, size_t size)
{
    return getenv(name) && snprintf(value, size, "%s", getenv(name)) > 0;
}

os_file os_open_temporary(void)
{
    /* /tmp is often held in memory, and /var/tmp is not. */
    const char *folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        if (!folders[i] || !*folders[i])
            continue;
        char path[OS_PATH_BYTES];
        (void)snprintf(path, sizeof path, "%s/clonx-XXXXXX", folders[i]);
        const int file = mkstemp(path);
        if (file >= 0) {
            (void)unlink(path);
            return file;
        }
    }
    return OS_NO_FILE;
}
