/* A file that takes the place of another only once it is whole. Readers see one or the other. */
#ifndef BASE_OS_DRAFT_H
#define BASE_OS_DRAFT_H

#include "base/os/files.h"

struct os_draft {
    os_file file; /* to be written to */
    const char *path;
    bool is_durable;
    char temporary[OS_PATH_BYTES]; /* its name meanwhile, or "" if it has none */
};

/* It gets the permissions of any file at `path`, and is on the disk before it replaces that. Where
 * the system allows, nothing is left of it if the process is killed. `path` must outlast it. */
bool os_draft_open(struct os_draft *draft, const char *path);
/* One for the user alone, which a power cut may leave damaged. Meanwhile its name is `path`, then
 * `suffix` and a few more characters. */
bool os_draft_open_private(struct os_draft *draft, const char *path, const char *suffix);
/* Lets the disk start on what has been written, which leaves less to wait for at the end. */
void os_draft_hurry(const struct os_draft *draft);
bool os_draft_keep(struct os_draft *draft);
/* Discards it unless it was kept. It follows each opening, even one that failed, and keeps errno.
 */
void os_draft_close(struct os_draft *draft);

#endif
