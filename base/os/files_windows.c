#include "base/os/windows.h"

#include <errno.h>
#include <stdio.h>

enum {
    LONGEST_TRANSFER = 16 << 20 /* network drives fail on much more */
};

bool os_fail(void)
{
    static const struct {
        DWORD windows;
        int posix;
    } causes[] = {
        {ERROR_FILE_NOT_FOUND, ENOENT},
        {ERROR_PATH_NOT_FOUND, ENOENT},
        {ERROR_INVALID_DRIVE, ENOENT},
        {ERROR_BAD_NETPATH, ENOENT},
        {ERROR_BAD_NET_NAME, ENOENT},
        {ERROR_INVALID_NAME, EINVAL},
        {ERROR_NO_UNICODE_TRANSLATION, EILSEQ},
        {ERROR_FILENAME_EXCED_RANGE, ENAMETOOLONG},
        {ERROR_INSUFFICIENT_BUFFER, ENAMETOOLONG},
        {ERROR_DIRECTORY, ENOTDIR},
        {ERROR_ACCESS_DENIED, EACCES},
        {ERROR_WRITE_PROTECT, EROFS},
        {ERROR_SHARING_VIOLATION, EBUSY},
        {ERROR_LOCK_VIOLATION, EBUSY},
        {ERROR_USER_MAPPED_FILE, EBUSY},
        {ERROR_FILE_EXISTS, EEXIST},
        {ERROR_ALREADY_EXISTS, EEXIST},
        {ERROR_DISK_FULL, ENOSPC},
        {ERROR_HANDLE_DISK_FULL, ENOSPC},
        {ERROR_FILE_TOO_LARGE, EFBIG},
        {ERROR_NOT_ENOUGH_MEMORY, ENOMEM},
        {ERROR_OUTOFMEMORY, ENOMEM},
        {ERROR_COMMITMENT_LIMIT, ENOMEM},
        {ERROR_BROKEN_PIPE, EPIPE},
        {ERROR_NO_DATA, EPIPE},
    };
    const DWORD cause = GetLastError();
    errno = EIO;
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++)
        if (causes[i].windows == cause)
            errno = causes[i].posix;
    return false;
}

HANDLE os_open_handle(const char *path, DWORD access)
{
    struct wide_path wide;
    HANDLE file = INVALID_HANDLE_VALUE;
    if (widen_path(path, &wide))
        file = CreateFileW(wide.text, access, SHARE_ALL, NULL, OPEN_EXISTING,
                           FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        os_fail();
    return file;
}

static bool names_device(const char *path)
{
    struct wide_path wide;
    return widen_path(path, &wide) && wide.text[2] == L'.' && wcschr(wide.text, L':') == NULL;
}

bool os_path_status(const char *path, struct os_status *status)
{
    /* Opening a pipe would connect to it. */
    *status = (struct os_status){.kind = OS_DEVICE};
    if (names_device(path))
        return true;
    const os_file file = (os_file)os_open_handle(path, FILE_READ_ATTRIBUTES);
    const bool ok = file != OS_NO_FILE && os_file_status(file, status);
    os_close(file);
    return ok;
}

/* Files take their permissions from their folder, and LOCALAPPDATA is the user's alone. */
bool os_file_status(os_file file, struct os_status *status)
{
    *status = (struct os_status){.kind = OS_DEVICE};
    if (GetFileType(handle_of(file)) != FILE_TYPE_DISK)
        return true;
    BY_HANDLE_FILE_INFORMATION found;
    FILE_BASIC_INFO times;
    if (!GetFileInformationByHandle(handle_of(file), &found) ||
        !GetFileInformationByHandleEx(handle_of(file), FileBasicInfo, &times, sizeof times))
        return os_fail();
    *status = (struct os_status){
        .kind = found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? OS_FOLDER : OS_REGULAR,
        .size = (uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
        .volume = found.dwVolumeSerialNumber,
        .number = (uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow,
        .written_at = (uint64_t)times.LastWriteTime.QuadPart,
        /* FAT has only the first of these. */
        .changed_at = (uint64_t)times.LastWriteTime.QuadPart + (uint64_t)times.ChangeTime.QuadPart,
        .is_own = true,
    };
    return true;
}

os_file os_open(const char *path, enum os_use use)
{
    return (os_file)os_open_handle(path, use == OS_WRITE ? GENERIC_WRITE : GENERIC_READ);
}

void os_close(os_file file)
{
    if (file != OS_NO_FILE)
        (void)CloseHandle(handle_of(file));
}

static DWORD limited(size_t size)
{
    return size < LONGEST_TRANSFER ? (DWORD)size : LONGEST_TRANSFER;
}

static int64_t read_from(os_file file, void *data, size_t size, OVERLAPPED *position)
{
    DWORD got = 0;
    if (ReadFile(handle_of(file), data, limited(size), &got, position) ||
        GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE)
        return got;
    os_fail();
    struct os_status status;
    if (os_file_status(file, &status) && status.kind == OS_FOLDER)
        errno = EISDIR;
    return -1;
}

static int64_t write_to(os_file file, const void *data, size_t size, OVERLAPPED *position)
{
    DWORD put = 0;
    return WriteFile(handle_of(file), data, limited(size), &put, position) || os_fail()
               ? (int64_t)put
               : -1;
}

int64_t os_read(os_file file, void *data, size_t size)
{
    return read_from(file, data, size, NULL);
}

int64_t os_read_at(os_file file, void *data, size_t size, uint64_t offset)
{
    return read_from(file, data, size,
                     &(OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)});
}

int64_t os_write(os_file file, const void *data, size_t size)
{
    return write_to(file, data, size, NULL);
}

int64_t os_write_at(os_file file, const void *data, size_t size, uint64_t offset)
{
    return write_to(file, data, size,
                    &(OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)});
}

bool os_is_full(int cause)
{
    return cause == ENOSPC || cause == EFBIG;
}

void os_touch(const char *path)
{
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    const os_file file = (os_file)os_open_handle(path, FILE_WRITE_ATTRIBUTES);
    if (file != OS_NO_FILE)
        (void)SetFileTime(handle_of(file), NULL, NULL, &now);
    os_close(file);
}

bool os_make_folder(const char *path, bool is_private)
{
    (void)is_private;
    struct wide_path wide;
    return (widen_path(path, &wide) && CreateDirectoryW(wide.text, NULL)) || os_fail();
}

/* The search's first name is "." except at a drive's root, so it waits in `name`, after a zero. */
void os_list(const char *folder, struct os_listing *listing)
{
    char pattern[OS_PATH_BYTES];
    struct wide_path wide;
    WIN32_FIND_DATAW first;
    *listing = (struct os_listing){.handle = INVALID_HANDLE_VALUE};
    if (*folder && snprintf(pattern, sizeof pattern, "%s/*", folder) < OS_PATH_BYTES &&
        widen_path(pattern, &wide))
        listing->handle = FindFirstFileW(wide.text, &first);
    if (listing->handle != INVALID_HANDLE_VALUE)
        (void)WideCharToMultiByte(CP_UTF8, 0, first.cFileName, -1, listing->name + 1,
                                  sizeof listing->name - 1, NULL, NULL);
}

bool os_next_name(struct os_listing *listing)
{
    WIN32_FIND_DATAW next;
    if (listing->handle == INVALID_HANDLE_VALUE)
        return false;
    if (!listing->name[0])
        return memmove(listing->name, listing->name + 1, sizeof listing->name - 1) != NULL;
    return FindNextFileW(listing->handle, &next) &&
           WideCharToMultiByte(CP_UTF8, 0, next.cFileName, -1, listing->name, sizeof listing->name,
                               NULL, NULL) > 0;
}

void os_close_listing(struct os_listing *listing)
{
    if (listing->handle != INVALID_HANDLE_VALUE)
        (void)FindClose(listing->handle);
}
