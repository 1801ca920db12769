/* The system's files. base/os is the compiler's and the command's only way to the operating system:
 * each header there has a NAME_posix.c and a NAME_windows.c. They allocate nothing, paths are
 * UTF-8, and a failure sets errno. */
#ifndef BASE_OS_FILES_H
#define BASE_OS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A descriptor, or a HANDLE. */
typedef intptr_t os_file;

enum {
    OS_NO_FILE = -1,
    OS_PATH_BYTES = 4096
};

struct os_status {
    enum {
        OS_REGULAR,
        OS_FOLDER,
        OS_DEVICE /* or a pipe */
    } kind;
    uint64_t size;
    uint64_t volume; /* these two are the same for all the names of a file */
    uint64_t number;
    uint64_t written_at; /* good only for telling whether they are equal */
    uint64_t changed_at; /* unlike the other, it is not a time that a copy sets back */
    bool is_own;         /* no other user could have written it */
};

bool os_path_status(const char *path, struct os_status *status);
bool os_file_status(os_file file, struct os_status *status);

enum os_use {
    OS_READ,
    OS_READ_NOW,      /* does not wait for a named pipe's writer */
    OS_READ_RESOLVED, /* nor follow a link, which a path from os_real_path() had none of */
    OS_WRITE          /* to what exists already */
};

/* Others may still write, rename and remove the file. */
os_file os_open(const char *path, enum os_use use);
/* Takes OS_NO_FILE too, and keeps errno. */
void os_close(os_file file);

/* These return how many bytes they moved, which may be fewer than `size`; or -1. */
int64_t os_read(os_file file, void *data, size_t size);
int64_t os_read_at(os_file file, void *data, size_t size, uint64_t offset);
int64_t os_write(os_file file, const void *data, size_t size);
int64_t os_write_at(os_file file, const void *data, size_t size, uint64_t offset);

/* Whether this errno says that there is no room. */
bool os_is_full(int cause);

/* Sets a file's time to now. */
void os_touch(const char *path);
/* A private one is for the user alone. On Windows that is left to its parent's permissions. */
bool os_make_folder(const char *path, bool is_private);

struct os_listing {
    void *handle;
    char name[OS_PATH_BYTES / 4];
};

/* Starts on the names in a folder. If it fails, the listing is merely empty. */
void os_list(const char *folder, struct os_listing *listing);
/* Puts the next one in `name`, in no particular order and with "." and "..". */
bool os_next_name(struct os_listing *listing);
void os_close_listing(struct os_listing *listing);

#endif
