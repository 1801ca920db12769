#include "provider/support/command.h"

#include "base/os/paths.h"
#include "base/os/windows.h"
#include "provider/support/files.h"

/* Only from the plug-in's own folder, as any user may make one such as C:\bin. This also
 * keeps the plug-in loaded for good, as a driver's threads may outlive its use. */
const char *find_command(const struct scope *s)
{
    static const char name[] = "clonx.exe";
    HMODULE own = NULL;
    wchar_t library[WIDE_PATH_LENGTH];
    if (!GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            name, &own) ||
        !GetModuleFileNameW(own, library, WIDE_PATH_LENGTH))
        return NULL;
    const char *path = path_beside(s, path_from_ort(s, library), name);
    struct os_status status;
    return os_path_status(path, &status) && status.kind == OS_REGULAR ? path : NULL;
}
