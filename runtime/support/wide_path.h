/* Paths for Windows' wide calls. The runtime and the compiler share this header. */
#ifndef RUNTIME_SUPPORT_WIDE_PATH_H
#define RUNTIME_SUPPORT_WIDE_PATH_H

#define WIN32_LEAN_AND_MEAN
#include <stdbool.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum {
    WIDE_PATH_LENGTH = 4096
};

struct wide_path {
    wchar_t text[WIDE_PATH_LENGTH + sizeof "\\\\?\\UNC"];
};

/* Makes a UTF-8 path absolute, with the prefix \\?\ that lifts the limit of 260 characters. A
 * device, such as NUL, gets \\.\ instead. A failure sets Windows' last error. */
static inline bool widen_path(const char *path, struct wide_path *wide)
{
    wchar_t given[WIDE_PATH_LENGTH];
    wchar_t *full = wide->text;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, WIDE_PATH_LENGTH))
        return false;
    const DWORD length = GetFullPathNameW(given, WIDE_PATH_LENGTH, full, NULL);
    if (length == 0 || length >= WIDE_PATH_LENGTH) {
        SetLastError(length ? ERROR_FILENAME_EXCED_RANGE : ERROR_FILE_NOT_FOUND);
        return false;
    }
    const bool is_share = full[0] == L'\\';
    if (is_share && (full[2] == L'?' || full[2] == L'.') && full[3] == L'\\')
        return true;
    const wchar_t *prefix = is_share ? L"\\\\?\\UNC" : L"\\\\?\\";
    memmove(full + wcslen(prefix), full + is_share, (length + 1 - is_share) * sizeof *full);
    memcpy(full, prefix, wcslen(prefix) * sizeof *full);
    return true;
}

#endif
