#include "base/os/paths.h"

#include <string.h>

bool os_stays_in_folder(const char *path)
{
    if (os_root_length(path) > 0)
        return false;
    for (const char *part = path; *part; part += strspn(part, os_separators)) {
        const size_t length = strcspn(part, os_separators);
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}
