/* For RTLD_DEFAULT, and for madvise: glibc's posix_madvise ignores the advice that we need. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE // NOLINT(bugprone-reserved-identifier)
#endif

#include "runtime/support/os.h"

#ifndef _WIN32

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ; // NOLINT(readability-redundant-declaration): only glibc declares it

enum {
    SECOND = 1000000000
};

struct clx_mutex {
    pthread_mutex_t handle;
};

struct clx_thread {
    pthread_t handle;
    void (*work)(void *);
    void *argument;
};

static clonx_error *read_error(const char *cause)
{
    return clx_error(CLONX_IO, "cannot read the file: %s; check its path and permissions", cause);
}

static clonx_error *map_descriptor(int file, void **data, uint64_t *bytes)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return read_error(strerror(errno));
    if (!S_ISREG(status.st_mode))
        return read_error(S_ISDIR(status.st_mode) ? "it is a directory" : "not a regular file");
    if ((uint64_t)status.st_size > SIZE_MAX / 2)
        return read_error(strerror(EFBIG));
    if (status.st_size == 0)
        return NULL;
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (mapping == MAP_FAILED)
        return errno == ENOMEM ? clx_out_of_memory() : read_error(strerror(errno));
    *data = mapping;
    *bytes = (uint64_t)status.st_size;
    return NULL;
}

clonx_error *clx_map_file(const char *path, void **data, uint64_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    /* Without O_NONBLOCK, a named pipe would hang here instead of being refused. */
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return read_error(strerror(errno));
    clonx_error *error = map_descriptor(file, data, bytes);
    (void)close(file);
    return error;
}

static bool is_own_file(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid();
}

void clx_map_own_file(const char *path, void **data, uint64_t *bytes)
{
    *data = NULL;
    *bytes = 0;
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0)
        return;
    struct stat status;
    if (fstat(file, &status) == 0 && is_own_file(&status) &&
        !(status.st_mode & (S_IWGRP | S_IWOTH))) {
        (void)futimens(file, NULL);
        clonx_error_free(map_descriptor(file, data, bytes));
    }
    (void)close(file);
}

void clx_unmap_file(void *data, uint64_t bytes)
{
    if (data)
        (void)munmap(data, (size_t)bytes);
}

void clx_evict_pages(const void *data, uint64_t bytes)
{
    const long page = sysconf(_SC_PAGESIZE);
    if (page <= 0 || bytes == 0)
        return;
    const size_t before = (uintptr_t)data % (size_t)page;
    (void)madvise((char *)data - before, (size_t)bytes + before, MADV_DONTNEED);
}

/* A failure shows when the file is made. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

static bool write_all(int file, const char *data, size_t bytes)
{
    while (bytes > 0) {
        const ssize_t written = write(file, data, bytes);
        if (written < 0 && errno == EINTR)
            continue;
        if (written <= 0)
            return false;
        data += written;
        bytes -= (size_t)written;
    }
    return true;
}

static bool write_and_rename(char *temporary, const char *path, const void *data, size_t bytes)
{
    make_parents(temporary);
    const int file = mkstemp(temporary);
    if (file < 0)
        return false;
    const bool written = write_all(file, data, bytes);
    if (close(file) == 0 && written && rename(temporary, path) == 0)
        return true;
    (void)unlink(temporary);
    return false;
}

bool clx_replace_file(const char *path, const char *suffix, const void *data, size_t bytes)
{
    struct clx_text temporary = {0};
    clx_print(&temporary, "%s%sXXXXXX", path, suffix);
    const bool replaced = !temporary.failed && write_and_rename(temporary.data, path, data, bytes);
    free(temporary.data);
    return replaced;
}

/* In microseconds. */
static int64_t modified_at(const struct stat *status)
{
#ifdef __APPLE__
    const struct timespec time = status->st_mtimespec;
#else
    const struct timespec time = status->st_mtim;
#endif
    return (int64_t)((uint64_t)time.tv_sec * (SECOND / 1000) + (uint64_t)time.tv_nsec / 1000);
}

bool clx_remove_file(const char *path)
{
    return unlink(path) == 0 || errno == ENOENT;
}

void clx_list_own_files(const char *folder, clx_file_visitor *visit, void *context)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *item = readdir(listing); item; item = readdir(listing)) {
        struct stat status;
        if (fstatat(dirfd(listing), item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            is_own_file(&status))
            visit(context, item->d_name, (uint64_t)status.st_size, modified_at(&status));
    }
    (void)closedir(listing);
}

intptr_t clx_lock_folder(const char *folder, int milliseconds)
{
    struct clx_text path = {0};
    clx_print(&path, "%s/", folder);
    if (!path.failed)
        make_parents(path.data);
    free(path.data);
    const int file = open(folder, O_RDONLY | O_CLOEXEC | O_DIRECTORY);
    while (file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || (milliseconds -= 10) < 0) {
            (void)close(file);
            return -1;
        }
        clx_sleep(SECOND / 100);
    }
    return file;
}

/* Closing alone would leave the lock to any child that was forked meanwhile. */
void clx_unlock_folder(intptr_t lock)
{
    if (lock >= 0) {
        (void)flock((int)lock, LOCK_UN);
        (void)close((int)lock);
    }
}

bool clx_print_environment(struct clx_text *text, const char *name)
{
    const char *value = getenv(name);
    if (!value || !value[0])
        return false;
    clx_print(text, "%s", value);
    return true;
}

bool clx_print_cache_home(struct clx_text *path)
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (cache && cache[0] == '/')
        clx_print(path, "%s/", cache);
    else if (home && home[0])
        clx_print(path, "%s/.cache/", home);
    else
        return false;
    return true;
}

void clx_print_system_version(struct clx_text *text)
{
    struct utsname system;
    if (uname(&system) >= 0)
        clx_print(text, "%s %s %s", system.sysname, system.release, system.machine);
}

void clx_run_program(const char *path, const char *first, const char *second)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return;
    int cause = 0;
    for (int stream = STDIN_FILENO; !cause && stream <= STDERR_FILENO; stream++)
        cause = posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    char *const words[] = {(char *)path, (char *)first, (char *)second, NULL};
    pid_t child = 0;
    if (!cause)
        cause = posix_spawn(&child, path, &actions, NULL, words, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    while (!cause && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

void *clx_open_library(const char *name, bool is_global, struct clx_text *why)
{
    void *library = dlopen(name, RTLD_LAZY | (is_global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (!library)
        clx_print(why, "%s", dlerror());
    return library;
}

clonx_function *clx_find_function(void *library, const char *name)
{
    return (clonx_function *)dlsym(library ? library : RTLD_DEFAULT, name);
}

int64_t clx_nanoseconds(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND + now.tv_nsec;
}

bool clx_random_seed(uint64_t *seed)
{
    return getentropy(seed, sizeof *seed) == 0;
}

void clx_sleep(int64_t nanoseconds)
{
    const struct timespec time = {.tv_sec = (time_t)(nanoseconds / SECOND),
                                  .tv_nsec = (long)(nanoseconds % SECOND)};
    (void)nanosleep(&time, NULL);
}

struct clx_mutex *clx_mutex_create(void)
{
    struct clx_mutex *mutex = malloc(sizeof *mutex);
    if (mutex && pthread_mutex_init(&mutex->handle, NULL) == 0)
        return mutex;
    free(mutex);
    return NULL;
}

void clx_mutex_lock(struct clx_mutex *mutex)
{
    (void)pthread_mutex_lock(&mutex->handle);
}

void clx_mutex_unlock(struct clx_mutex *mutex)
{
    (void)pthread_mutex_unlock(&mutex->handle);
}

void clx_mutex_free(struct clx_mutex *mutex)
{
    if (mutex)
        (void)pthread_mutex_destroy(&mutex->handle);
    free(mutex);
}

size_t clx_core_count(void)
{
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
}

static void *run_thread(void *argument)
{
    const struct clx_thread *thread = argument;
    thread->work(thread->argument);
    return NULL;
}

struct clx_thread *clx_thread_start(void (*work)(void *), void *argument)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return NULL;
    struct clx_thread *thread = malloc(sizeof *thread);
    if (thread)
        *thread = (struct clx_thread){.work = work, .argument = argument};
    if (thread && (pthread_attr_setstacksize(&attributes, CLX_THREAD_STACK_BYTES) != 0 ||
                   pthread_create(&thread->handle, &attributes, run_thread, thread) != 0)) {
        free(thread);
        thread = NULL;
    }
    (void)pthread_attr_destroy(&attributes);
    return thread;
}

void clx_thread_join(struct clx_thread *thread)
{
    (void)pthread_join(thread->handle, NULL);
    free(thread);
}

#endif
