#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for O_TMPFILE

#include "cli/files.h"

#include "cli/overwriting.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_READ_BYTES = 4096
};

/* A signal handler can reach nothing else. */
static _Atomic(const char *) unfinished_path;

bool path_exists(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0;
}

bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

const char *join_path(struct cli *cli, const char *folder, const char *name)
{
    const bool needs_slash = *folder && folder[strlen(folder) - 1] != '/';
    return arena_printf(cli->arena, "%s%s%s", folder, needs_slash ? "/" : "", name);
}

static bool cannot_read(struct cli *cli, const char *path, int cause)
{
    const char *remedy = cause == EACCES   ? "check its permissions"
                         : cause == EISDIR ? "name a file in it"
                                           : "check the path";
    return error_set(cli->err, "%s: cannot read it: %s; %s", path, strerror(cause), remedy);
}

static bool cannot_write(struct cli *cli, const char *path, int cause)
{
    const bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    return error_set(cli->err, "%s: cannot write it: %s; %s", path, strerror(cause),
                     is_full ? "free some space or write elsewhere"
                             : "choose a path in a folder that exists and that you may write to");
}

/* A pipe does not tell its size, so the buffer may have to grow. */
static struct bytes read_stream(struct arena *arena, FILE *stream, size_t limit)
{
    struct stat status;
    size_t capacity = FIRST_READ_BYTES;
    if (fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode))
        capacity += (size_t)status.st_size;
    struct bytes contents = {0};
    for (;; capacity *= 2) {
        capacity = capacity < limit ? capacity : limit;
        uint8_t *buffer = arena_alloc(arena, capacity);
        if (contents.size > 0)
            memcpy(buffer, contents.data, contents.size);
        contents.data = buffer;
        contents.size += fread(buffer + contents.size, 1, capacity - contents.size, stream);
        if (contents.size < capacity || contents.size == limit)
            return contents;
    }
}

bool read_file(struct cli *cli, const char *path, size_t limit, struct bytes *contents)
{
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return cannot_read(cli, path, errno);
    *contents = read_stream(cli->arena, stream, limit);
    const bool ok = !ferror(stream) || cannot_read(cli, path, errno);
    (void)fclose(stream);
    return ok;
}

bool bytes_start_with(struct bytes contents, const char *prefix)
{
    return contents.size >= strlen(prefix) && memcmp(contents.data, prefix, strlen(prefix)) == 0;
}

bool make_folder(struct cli *cli, const char *path)
{
    char *partial = arena_printf(cli->arena, "%s/", path);
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        const int cause = mkdir(partial, 0777) == 0 ? 0 : errno;
        if (cause && !is_folder(partial))
            return error_set(cli->err, "%s: cannot make this folder: %s; choose another path",
                             partial, cause == EEXIST ? "a file has its name" : strerror(cause));
        *slash = '/';
    }
    return true;
}

static mode_t new_file_mode(void)
{
    const mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* A file that has no name yet vanishes however the process ends. Not every system has them. */
static int open_nameless(struct cli *cli, const char *folder, struct output *output)
{
    const int descriptor = open(*folder ? folder : ".", O_TMPFILE | O_WRONLY, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return -1;
    const char *alias = arena_printf(cli->arena, "/proc/self/fd/%d", descriptor);
    struct stat status;
    if (stat(alias, &status) != 0) {
        close(descriptor);
        return -1;
    }
    output->nameless = alias;
    output->temporary = arena_printf(cli->arena, "%s.clonx-%ju", folder, (uintmax_t)status.st_ino);
    return descriptor;
}

static int open_named(struct cli *cli, const char *folder, struct output *output)
{
    output->temporary = arena_printf(cli->arena, "%s.clonx-XXXXXX", folder);
    const int descriptor = mkstemp(output->temporary);
    if (descriptor >= 0)
        unfinished_path = output->temporary;
    return descriptor;
}

static bool open_temporary(struct cli *cli, struct output *output, mode_t mode)
{
    const char *slash = strrchr(output->destination, '/');
    const int folder_length = slash ? (int)(slash + 1 - output->destination) : 0;
    const char *folder = arena_printf(cli->arena, "%.*s", folder_length, output->destination);
    int descriptor = open_nameless(cli, folder, output);
    if (descriptor < 0)
        descriptor = open_named(cli, folder, output);
    if (descriptor < 0)
        return cannot_write(cli, output->path, errno);
    /* Some file systems have no modes. */
    (void)fchmod(descriptor, mode);
    output->stream = fdopen(descriptor, "wb");
    if (output->stream)
        return true;
    const int cause = errno;
    close(descriptor);
    output_remove_unfinished();
    return cannot_write(cli, output->path, cause);
}

bool output_open(struct cli *cli, const char *path, struct output *output)
{
    *output = (struct output){.path = path, .destination = path};
    if (!check_may_write(cli, path))
        return false;
    struct stat status;
    if (stat(path, &status) != 0)
        return open_temporary(cli, output, new_file_mode());
    if (S_ISDIR(status.st_mode))
        return error_set(cli->err, "%s: is a folder; name a file in it", path);
    if (!S_ISREG(status.st_mode)) {
        output->stream = fopen(path, "wb");
        return output->stream || cannot_write(cli, path, errno);
    }
    char *resolved = arena_alloc(cli->arena, PATH_MAX);
    if (realpath(path, resolved))
        output->destination = resolved;
    return open_temporary(cli, output, status.st_mode & 0777);
}

/* Puts a whole temporary file on the disk, under a name that can be renamed. */
static bool secure(const struct output *output)
{
    if (fsync(fileno(output->stream)) != 0 && errno != EINVAL)
        return false;
    unfinished_path = output->temporary;
    return !output->nameless ||
           linkat(AT_FDCWD, output->nameless, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) == 0;
}

/* Returns the first failure's errno, or 0. */
static int finish_stream(struct output *output, bool complete)
{
    int cause = 0;
    if (fflush(output->stream) != 0 || ferror(output->stream))
        cause = errno ? errno : EIO;
    else if (complete && output->temporary && !secure(output))
        cause = errno;
    if (fclose(output->stream) != 0 && !cause)
        cause = errno;
    return cause;
}

bool output_close(struct cli *cli, struct output *output, bool complete)
{
    int cause = finish_stream(output, complete);
    if (complete && !cause && output->temporary) {
        if (rename(output->temporary, output->destination) == 0)
            unfinished_path = NULL;
        else
            cause = errno;
    }
    output_remove_unfinished();
    return cause ? cannot_write(cli, output->path, cause) : complete;
}

bool write_file(struct cli *cli, const char *path, const void *data, size_t size)
{
    struct output output;
    if (!output_open(cli, path, &output))
        return false;
    (void)fwrite(data, 1, size, output.stream);
    return output_close(cli, &output, true);
}

void output_remove_unfinished(void)
{
    const char *path = atomic_exchange(&unfinished_path, NULL);
    if (path)
        unlink(path);
}

static void end_by_signal(int number)
{
    output_remove_unfinished();
    (void)raise(number);
}

void output_guard_against_signals(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction old;
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    }
    (void)signal(SIGXFSZ, SIG_IGN);
}
