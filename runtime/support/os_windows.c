/* Paths and the environment are UTF-8 here too, so only the wide calls are used. */
#define _CRT_RAND_S // NOLINT(bugprone-reserved-identifier): for rand_s

#include "runtime/support/os.h"

#ifdef _WIN32

#include "runtime/support/wide_path.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    SECOND = 1000000000,
    MILLISECOND = 1000000,
    LONGEST_WRITE = 1 << 30,
    LONGEST_VARIABLE = WIDE_PATH_LENGTH,
    MOST_BYTES_PER_UNIT = 3 /* of UTF-8, for one of UTF-16 */
};

struct clx_mutex {
    SRWLOCK handle;
};

struct clx_thread {
    HANDLE handle;
    void (*work)(void *);
    void *argument;
};

/* The caller frees it. NULL if it is not UTF-8, or there is no memory. */
static wchar_t *widen(const char *text)
{
    const int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = count > 0 ? calloc((size_t)count, sizeof *wide) : NULL;
    if (wide)
        (void)MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

static clonx_error *read_error(DWORD cause)
{
    if (cause == ERROR_NOT_ENOUGH_MEMORY)
        return clx_out_of_memory();
    char number[32];
    (void)snprintf(number, sizeof number, "Windows error %lu", cause);
    return clx_error(CLONX_IO, "cannot read the file: %s; check its path and permissions",
                     cause == ERROR_FILE_NOT_FOUND || cause == ERROR_PATH_NOT_FOUND
                         ? "No such file or directory"
                     : cause == ERROR_ACCESS_DENIED     ? "it is a directory, or access is denied"
                     : cause == ERROR_SHARING_VIOLATION ? "another program is writing it"
                                                        : number);
}

static clonx_error *map_handle(HANDLE file, void **data, uint64_t *bytes)
{
    LARGE_INTEGER size;
    if (!GetFileSizeEx(file, &size))
        return read_error(GetLastError());
    if (size.QuadPart == 0)
        return NULL;
    HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    clonx_error *error = *data ? NULL : read_error(GetLastError());
    if (mapping)
        (void)CloseHandle(mapping);
    *bytes = error ? 0 : (uint64_t)size.QuadPart;
    return error;
}

static HANDLE open_file(const char *path, DWORD access)
{
    struct wide_path wide;
    if (!widen_path(path, &wide))
        return INVALID_HANDLE_VALUE;
    return CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_DELETE, NULL, OPEN_EXISTING,
                       FILE_ATTRIBUTE_NORMAL, NULL);
}

clonx_error *clx_map_file(const char *path, void **data, uint64_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    HANDLE file = open_file(path, GENERIC_READ);
    if (file == INVALID_HANDLE_VALUE)
        return read_error(GetLastError());
    clonx_error *error = map_handle(file, data, bytes);
    (void)CloseHandle(file);
    return error;
}

/* Files take their permissions from their folder, and LOCALAPPDATA is the user's alone. */
void clx_map_own_file(const char *path, void **data, uint64_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    HANDLE file = open_file(path, GENERIC_READ | FILE_WRITE_ATTRIBUTES);
    if (file == INVALID_HANDLE_VALUE)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    (void)SetFileTime(file, NULL, NULL, &now);
    clonx_error_free(map_handle(file, data, bytes));
    (void)CloseHandle(file);
}

void clx_unmap_file(void *data, uint64_t bytes)
{
    (void)bytes;
    if (data)
        (void)UnmapViewOfFile(data);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void clx_evict_pages(const void *data, uint64_t bytes)
{
    (void)VirtualUnlock((void *)data, (size_t)bytes);
}

/* A failure shows when the file is made. */
static void make_parents(wchar_t *path)
{
    for (wchar_t *end = wcspbrk(path + 1, L"/\\"); end; end = wcspbrk(end + 1, L"/\\")) {
        const wchar_t separator = *end;
        *end = L'\0';
        (void)CreateDirectoryW(path, NULL);
        *end = separator;
    }
}

static bool write_and_rename(wchar_t *temporary, const wchar_t *path, const void *data,
                             size_t bytes)
{
    make_parents(temporary);
    HANDLE file =
        CreateFileW(temporary, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    DWORD written = 0;
    const bool is_whole = bytes <= LONGEST_WRITE &&
                          WriteFile(file, data, (DWORD)bytes, &written, NULL) && written == bytes;
    if (CloseHandle(file) && is_whole && MoveFileExW(temporary, path, MOVEFILE_REPLACE_EXISTING))
        return true;
    (void)DeleteFileW(temporary);
    return false;
}

bool clx_replace_file(const char *path, const char *suffix, const void *data, size_t bytes)
{
    struct clx_text name = {0};
    clx_print(&name, "%s%s%lu", path, suffix, GetCurrentThreadId());
    struct wide_path temporary;
    struct wide_path final;
    const bool replaced = !name.failed && widen_path(name.data, &temporary) &&
                          widen_path(path, &final) &&
                          write_and_rename(temporary.text, final.text, data, bytes);
    free(name.data);
    return replaced;
}

bool clx_remove_file(const char *path)
{
    struct wide_path wide;
    return widen_path(path, &wide) &&
           (DeleteFileW(wide.text) || GetLastError() == ERROR_FILE_NOT_FOUND);
}

static uint64_t join_halves(DWORD high, DWORD low)
{
    return (uint64_t)high << 32 | low;
}

void clx_list_own_files(const char *folder, clx_file_visitor *visit, void *context)
{
    struct clx_text pattern = {0};
    clx_print(&pattern, "%s/*", folder);
    struct wide_path wide;
    WIN32_FIND_DATAW item;
    HANDLE search = !pattern.failed && widen_path(pattern.data, &wide)
                        ? FindFirstFileW(wide.text, &item)
                        : INVALID_HANDLE_VALUE;
    free(pattern.data);
    if (search == INVALID_HANDLE_VALUE)
        return;
    do {
        char name[MOST_BYTES_PER_UNIT * MAX_PATH];
        const FILETIME time = item.ftLastWriteTime;
        if (!(item.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) &&
            WideCharToMultiByte(CP_UTF8, 0, item.cFileName, -1, name, sizeof name, NULL, NULL) > 0)
            visit(context, name, join_halves(item.nFileSizeHigh, item.nFileSizeLow),
                  (int64_t)join_halves(time.dwHighDateTime, time.dwLowDateTime) / 10);
    } while (FindNextFileW(search, &item));
    (void)FindClose(search);
}

/* A folder cannot be locked here, so one mutex stands for all of this login's. */
intptr_t clx_lock_folder(const char *folder, int milliseconds)
{
    (void)folder;
    HANDLE mutex = CreateMutexW(NULL, FALSE, L"Local\\clonx-cache");
    if (!mutex)
        return -1;
    const DWORD outcome = WaitForSingleObject(mutex, (DWORD)milliseconds);
    if (outcome == WAIT_OBJECT_0 || outcome == WAIT_ABANDONED)
        return (intptr_t)mutex;
    (void)CloseHandle(mutex);
    return -1;
}

void clx_unlock_folder(intptr_t lock)
{
    if (lock != -1) {
        (void)ReleaseMutex((HANDLE)lock);
        (void)CloseHandle((HANDLE)lock);
    }
}

/* _wgetenv() would miss what an application with another C library has set. */
bool clx_print_environment(struct clx_text *text, const char *name)
{
    wchar_t wide_name[MAX_PATH];
    wchar_t wide[LONGEST_VARIABLE] = L"";
    char value[MOST_BYTES_PER_UNIT * LONGEST_VARIABLE];
    if (MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH))
        (void)GetEnvironmentVariableW(wide_name, wide, LONGEST_VARIABLE);
    if (WideCharToMultiByte(CP_UTF8, 0, wide, -1, value, sizeof value, NULL, NULL) <= 1)
        return false;
    clx_print(text, "%s", value);
    return true;
}

bool clx_print_cache_home(struct clx_text *path)
{
    if (!clx_print_environment(path, "LOCALAPPDATA"))
        return false;
    clx_print(path, "\\");
    return true;
}

/* A Windows driver brings its own compiler, so the driver's version says all that matters. */
void clx_print_system_version(struct clx_text *text)
{
    clx_print(text, "Windows, %zu-byte pointers", sizeof(void *));
}

/* No file's name has a quotation mark, so none needs escaping. */
void clx_run_program(const char *path, const char *first, const char *second)
{
    struct clx_text line = {0};
    clx_print(&line, "\"%s\" \"%s\" \"%s\"", path, first, second);
    wchar_t *wide_path = widen(path);
    wchar_t *wide_line = line.failed ? NULL : widen(line.data);
    STARTUPINFOW start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION child;
    if (wide_path && wide_line &&
        CreateProcessW(wide_path, wide_line, NULL, NULL, FALSE, CREATE_NO_WINDOW, NULL, NULL,
                       &start, &child)) {
        (void)WaitForSingleObject(child.hProcess, INFINITE);
        (void)CloseHandle(child.hThread);
        (void)CloseHandle(child.hProcess);
    }
    free(wide_line);
    free(wide_path);
    free(line.data);
}

/* The usual search would also run a file of that name from the working folder or the PATH. If the
 * application has loaded one from elsewhere, this gives that one. */
void *clx_open_library(const char *name, bool is_global, struct clx_text *why)
{
    (void)is_global;
    HMODULE library = LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!library)
        clx_print(why, "%s: Windows error %lu", name, GetLastError());
    return library;
}

/* Windows binds each name to one library, so there is nowhere else to look. */
clonx_function *clx_find_function(void *library, const char *name)
{
    return library ? (clonx_function *)GetProcAddress(library, name) : NULL;
}

int64_t clx_nanoseconds(void)
{
    LARGE_INTEGER ticks;
    LARGE_INTEGER rate;
    (void)QueryPerformanceCounter(&ticks);
    (void)QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * SECOND +
           ticks.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

bool clx_random_seed(uint64_t *seed)
{
    unsigned low = 0;
    unsigned high = 0;
    const bool ok = rand_s(&low) == 0 && rand_s(&high) == 0;
    *seed = (uint64_t)high << 32 | low;
    return ok;
}

void clx_sleep(int64_t nanoseconds)
{
    Sleep((DWORD)(nanoseconds / MILLISECOND));
}

/* All zeros is an unlocked one. */
struct clx_mutex *clx_mutex_create(void)
{
    return calloc(1, sizeof(struct clx_mutex));
}

void clx_mutex_lock(struct clx_mutex *mutex)
{
    AcquireSRWLockExclusive(&mutex->handle);
}

void clx_mutex_unlock(struct clx_mutex *mutex)
{
    ReleaseSRWLockExclusive(&mutex->handle);
}

void clx_mutex_free(struct clx_mutex *mutex)
{
    free(mutex);
}

size_t clx_core_count(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

static DWORD WINAPI run_thread(void *argument)
{
    const struct clx_thread *thread = argument;
    thread->work(thread->argument);
    return 0;
}

struct clx_thread *clx_thread_start(void (*work)(void *), void *argument)
{
    struct clx_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct clx_thread){.work = work, .argument = argument};
    thread->handle = CreateThread(NULL, CLX_THREAD_STACK_BYTES, run_thread, thread,
                                  STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread->handle)
        return thread;
    free(thread);
    return NULL;
}

void clx_thread_join(struct clx_thread *thread)
{
    (void)WaitForSingleObject(thread->handle, INFINITE);
    (void)CloseHandle(thread->handle);
    free(thread);
}

#endif
