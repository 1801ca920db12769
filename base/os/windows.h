/* What the NAME_windows.c files share. */
#ifndef BASE_OS_WINDOWS_H
#define BASE_OS_WINDOWS_H

#include "base/os/files.h"
#include "runtime/support/wide_path.h"

enum {
    SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE
};

/* Sets errno from Windows' last error, and returns false. */
bool os_fail(void);
/* CreateFileW() on a file or a folder that exists. */
HANDLE os_open_handle(const char *path, DWORD access);

static inline HANDLE handle_of(os_file file)
{
    return (HANDLE)file; // NOLINT(performance-no-int-to-ptr)
}

#endif
