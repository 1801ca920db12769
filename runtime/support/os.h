/* Everything that depends on the operating system: os_posix.c or os_windows.c. */
#ifndef RUNTIME_SUPPORT_OS_H
#define RUNTIME_SUPPORT_OS_H

#include "runtime/support/error.h"

/* Maps a file for reading. An empty file gives NULL and 0. */
clonx_error *clx_map_file(const char *path, void **data, uint64_t *bytes);
/* The same for a file in the cache, whose time it sets to now. It gives NULL and 0 if it fails, or
 * if another user could have written the file. */
void clx_map_own_file(const char *path, void **data, uint64_t *bytes);
void clx_unmap_file(void *data, uint64_t bytes);
/* Drops part of a mapped file from this process's resident memory. It can still be read. */
void clx_evict_pages(const void *data, uint64_t bytes);

/* Writes a file atomically: readers see the old file or the whole new one. It makes any missing
 * directories. Until it is whole, `suffix` and a few more characters follow its name. */
bool clx_replace_file(const char *path, const char *suffix, const void *data, size_t bytes);
/* Also true if there is no such file. */
bool clx_remove_file(const char *path);
/* Shows `visit` each regular file in a folder that is the user's own. Times are microseconds. */
typedef void clx_file_visitor(void *context, const char *name, uint64_t bytes, int64_t modified_at);
void clx_list_own_files(const char *folder, clx_file_visitor *visit, void *context);

/* Waits so long for the other processes and threads that have locked the folder, which it makes if
 * need be. A lock ends with its process. Returns -1 if there is none to be had. */
intptr_t clx_lock_folder(const char *folder, int milliseconds);
void clx_unlock_folder(intptr_t lock);

/* Appends a variable of the environment; false if it is empty or not set. */
bool clx_print_environment(struct clx_text *text, const char *name);
/* Appends the user's cache directory and a separator; false if there is none. */
bool clx_print_cache_home(struct clx_text *path);
void clx_print_system_version(struct clx_text *text);

/* Runs an executable with two arguments and no input or output, and waits for it to end. */
void clx_run_program(const char *path, const char *first, const char *second);

/* Loads a shared library for good, or appends to `why` and gives NULL. With `is_global`, libraries
 * that are loaded already can find its names. Windows looks only in its system folder. */
void *clx_open_library(const char *name, bool is_global, struct clx_text *why);
/* Without a library, it looks where the dynamic linker would. NULL if there is no such function. */
clonx_function *clx_find_function(void *library, const char *name);

/* Draws from the system's source of randomness. Returns false if that fails. */
bool clx_random_seed(uint64_t *seed);

/* Reads a monotonic clock. */
int64_t clx_nanoseconds(void);
void clx_sleep(int64_t nanoseconds);

struct clx_mutex;
/* NULL if there is no memory. */
struct clx_mutex *clx_mutex_create(void);
void clx_mutex_lock(struct clx_mutex *mutex);
void clx_mutex_unlock(struct clx_mutex *mutex);
void clx_mutex_free(struct clx_mutex *mutex);

enum {
    CLX_THREAD_STACK_BYTES = 16 << 20 /* a driver's compiler recurses deeply */
};

struct clx_thread;
size_t clx_core_count(void);
/* NULL if it cannot be started. */
struct clx_thread *clx_thread_start(void (*work)(void *), void *argument);
void clx_thread_join(struct clx_thread *thread);

#endif
