#include "base/os/draft.h"

#include "base/os/paths.h"
#include "base/os/windows.h"

#include <aclapi.h>
#include <errno.h>
#include <stdio.h>

enum {
    MOVE_ATTEMPTS = 8 /* after waits that double from 4 ms */
};

/* While this is set, the file vanishes however the process ends. */
static bool set_doomed(const struct os_draft *draft, bool is_doomed)
{
    FILE_DISPOSITION_INFO fate = {is_doomed};
    return SetFileInformationByHandle(handle_of(draft->file), FileDispositionInfo, &fate,
                                      sizeof fate);
}

/* Its name is that many bytes of the path, then `middle` and numbers. */
static bool create(struct os_draft *draft, size_t bytes, const char *middle,
                   PSECURITY_DESCRIPTOR permissions)
{
    SECURITY_ATTRIBUTES security = {sizeof security, permissions, FALSE};
    struct wide_path wide;
    int attempt = 0;
    do {
        SetLastError(ERROR_FILENAME_EXCED_RANGE);
        if (snprintf(draft->temporary, OS_PATH_BYTES, "%.*s%s%lu-%d", (int)bytes, draft->path,
                     middle, GetCurrentThreadId(), attempt++) < OS_PATH_BYTES &&
            widen_path(draft->temporary, &wide))
            draft->file = (os_file)CreateFileW(wide.text, GENERIC_WRITE | DELETE, 0, &security,
                                               CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    } while (draft->file == OS_NO_FILE && GetLastError() == ERROR_FILE_EXISTS);
    if (draft->file == OS_NO_FILE) {
        draft->temporary[0] = '\0';
        return os_fail();
    }
    (void)set_doomed(draft, true);
    return true;
}

bool os_draft_open(struct os_draft *draft, const char *path)
{
    *draft = (struct os_draft){OS_NO_FILE, path, .is_durable = true};
    struct wide_path wide;
    PSECURITY_DESCRIPTOR permissions = NULL;
    if (widen_path(path, &wide))
        (void)GetNamedSecurityInfoW(wide.text, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL,
                                    NULL, NULL, NULL, &permissions);
    const bool ok = create(draft, (size_t)(os_base_name(path) - path), ".clonx-", permissions);
    (void)LocalFree(permissions);
    return ok;
}

bool os_draft_open_private(struct os_draft *draft, const char *path, const char *suffix)
{
    *draft = (struct os_draft){OS_NO_FILE, .path = path};
    return create(draft, strlen(path), suffix, NULL);
}

void os_draft_hurry(const struct os_draft *draft)
{
    (void)draft;
}

/* Unlike DeleteFileW(), this takes a file that is mapped: it goes when its last user does. */
static void remove_file(const wchar_t *path)
{
    (void)SetFileAttributesW(path, FILE_ATTRIBUTE_NORMAL);
    os_close((os_file)CreateFileW(path, DELETE, SHARE_ALL, NULL, OPEN_EXISTING,
                                  FILE_FLAG_DELETE_ON_CLOSE, NULL));
}

/* A file that is open, as a bundle is while a program runs it, can be renamed but not replaced. */
static bool move_over_open_file(const wchar_t *from, const wchar_t *to, const wchar_t *aside)
{
    if ((GetFileAttributesW(to) & FILE_ATTRIBUTE_DIRECTORY) || !MoveFileExW(to, aside, 0))
        return false;
    if (MoveFileExW(from, to, MOVEFILE_WRITE_THROUGH)) {
        remove_file(aside);
        return true;
    }
    (void)MoveFileExW(aside, to, 0);
    return false;
}

/* A virus scanner may hold either file for a moment. */
static bool move_into_place(const struct os_draft *draft)
{
    char name[OS_PATH_BYTES + 32];
    struct wide_path from;
    struct wide_path to;
    struct wide_path aside;
    (void)snprintf(name, sizeof name, "%s-old-%llu", draft->temporary, GetTickCount64());
    if (!widen_path(draft->temporary, &from) || !widen_path(draft->path, &to) ||
        !widen_path(name, &aside))
        return os_fail();
    for (int attempt = 0; attempt < MOVE_ATTEMPTS; attempt++) {
        if (MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
            return true;
        os_fail();
        if (!draft->is_durable || (errno != EACCES && errno != EBUSY))
            return false;
        if (move_over_open_file(from.text, to.text, aside.text))
            return true;
        os_fail();
        Sleep(4U << attempt);
    }
    return false;
}

bool os_draft_keep(struct os_draft *draft)
{
    if (draft->is_durable && !FlushFileBuffers(handle_of(draft->file)))
        return os_fail();
    (void)set_doomed(draft, false);
    os_close(draft->file);
    draft->file = OS_NO_FILE;
    if (!move_into_place(draft))
        return false;
    draft->temporary[0] = '\0';
    return true;
}

void os_draft_close(struct os_draft *draft)
{
    struct wide_path wide;
    os_close(draft->file);
    if (draft->temporary[0] && widen_path(draft->temporary, &wide))
        remove_file(wide.text);
}
