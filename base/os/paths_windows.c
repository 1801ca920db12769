#include "base/os/paths.h"

#include "base/os/windows.h"

const char os_separators[] = "/\\";

static bool is_separator(char c)
{
    return c == '/' || c == '\\';
}

static size_t drive_length(const char *path)
{
    return path[0] && path[1] == ':' ? 2 : 0;
}

const char *os_base_name(const char *path)
{
    const char *name = path + drive_length(path);
    for (const char *at = name; *at; at++)
        name = is_separator(*at) ? at + 1 : name;
    return name;
}

/* \\?\C:\ has the same two parts as \\server\share\, and \\?\UNC\server\share\ has four. */
size_t os_root_length(const char *path)
{
    size_t length = drive_length(path);
    if (is_separator(path[0]) && is_separator(path[1])) {
        const int parts = _strnicmp(path + 2, "?\\UNC\\", strlen("?\\UNC\\")) == 0 ? 4 : 2;
        length = 1;
        for (int i = 0; i < parts && path[length]; i++)
            length += 1 + strcspn(path + length + 1, os_separators);
    }
    return length + is_separator(path[length]);
}

bool os_path_from_native(const void *native, char *path)
{
    return WideCharToMultiByte(CP_UTF8, 0, native, -1, path, OS_PATH_BYTES, NULL, NULL) ||
           os_fail();
}

void os_path_to_native(const char *path, void *native)
{
    (void)MultiByteToWideChar(CP_UTF8, 0, path, -1, native, (int)strlen(path) + 1);
}

/* Takes off what widen_path() puts on. */
static bool narrow_path(wchar_t *wide, char *path)
{
    if (wcsncmp(wide, L"\\\\?\\UNC\\", wcslen(L"\\\\?\\UNC\\")) == 0) {
        wide += wcslen(L"\\\\?\\UN");
        wide[0] = L'\\';
    } else if (wcsncmp(wide, L"\\\\?\\", 4) == 0 && wide[4] && wide[5] == L':') {
        wide += 4;
    }
    return os_path_from_native(wide, path);
}

bool os_absolute_path(const char *path, char *absolute)
{
    struct wide_path wide;
    return widen_path(path, &wide) ? narrow_path(wide.text, absolute) : os_fail();
}

bool os_real_path(const char *path, char *real)
{
    HANDLE file = os_open_handle(path, FILE_READ_ATTRIBUTES);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    wchar_t wide[WIDE_PATH_LENGTH];
    const DWORD length = GetFinalPathNameByHandleW(file, wide, WIDE_PATH_LENGTH, 0);
    (void)CloseHandle(file);
    if (length >= WIDE_PATH_LENGTH) {
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
        return os_fail();
    }
    /* Some RAM disks and virtual drives cannot say. */
    if (!(length > 0 ? narrow_path(wide, real) : os_absolute_path(path, real)))
        return false;
    for (char *at = strchr(real, '\\'); at; at = strchr(at, '\\'))
        *at = '/';
    return true;
}

void os_own_executable(char *path)
{
    wchar_t wide[WIDE_PATH_LENGTH];
    if (!GetModuleFileNameW(NULL, wide, WIDE_PATH_LENGTH) || !narrow_path(wide, path))
        path[0] = '\0';
}
