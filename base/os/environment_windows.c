#include "base/os/environment.h"

#include "base/os/windows.h"

#include <string.h>

/* getenv() would miss what an application with another C library has set. */
bool os_environment(const char *name, char *value, size_t size)
{
    wchar_t wide_name[MAX_PATH];
    wchar_t wide[WIDE_PATH_LENGTH] = L"";
    if (MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH))
        (void)GetEnvironmentVariableW(wide_name, wide, WIDE_PATH_LENGTH);
    memset(value, 0, size);
    (void)WideCharToMultiByte(CP_UTF8, 0, wide, -1, value, (int)size - 1, NULL, NULL);
    return value[0] != '\0';
}

os_file os_open_temporary(void)
{
    wchar_t folder[MAX_PATH + 1];
    wchar_t path[MAX_PATH + 1];
    HANDLE file = INVALID_HANDLE_VALUE;
    if (GetTempPathW(MAX_PATH + 1, folder) && GetTempFileNameW(folder, L"clx", 0, path))
        file = CreateFileW(path, GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_ALWAYS,
                           FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (file == INVALID_HANDLE_VALUE)
        os_fail();
    return (os_file)file;
}
