/* Files and folders. Messages name the path. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "cli/cli.h"

struct bytes {
    const uint8_t *data;
    size_t size;
};

bool path_exists(const char *path);
bool is_folder(const char *path);
bool is_same_file(const char *a, const char *b);
/* In either case; `extension` starts with the dot. */
bool has_extension(const char *path, const char *extension);
const char *join_path(struct cli *cli, const char *folder, const char *name);

/* Reads at most `limit` bytes. */
bool read_file(struct cli *cli, const char *path, size_t limit, struct bytes *contents);
bool bytes_start_with(struct bytes contents, const char *prefix);
/* With its parents; it may exist already. */
bool make_folder(struct cli *cli, const char *path);

/* A file that replaces the old one only once it is whole. One is open at a time. */
struct output {
    FILE *stream;
    const char *path;
    const char *destination; /* past symbolic links */
    char *temporary;         /* NULL for a device or a pipe */
    const char *nameless; /* if not NULL, the only path to the temporary file until it is whole */
};

/* Refuses a file that the command reads. */
bool output_open(struct cli *cli, const char *path, struct output *output);
/* Keeps the file if `complete`, and returns whether it did. A failed write overrides the message
 * in `cli->err`. */
bool output_close(struct cli *cli, struct output *output, bool complete);
bool write_file(struct cli *cli, const char *path, const void *data, size_t size);
void output_remove_unfinished(void);
/* Makes an interrupt remove the unfinished file, and a file size limit an error like any other. */
void output_guard_against_signals(void);

#endif
