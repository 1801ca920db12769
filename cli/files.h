/* The command's own dealings with files; base/files.h has the rest. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "base/files.h"
#include "cli/cli.h"

/* Writes a file atomically, unless it is one that the command reads. */
bool write_file(struct cli *cli, const char *path, const void *data, size_t size);

/* A table of the list's tensors by name. */
struct names index_ports(struct cli *cli, const struct tensor_list *ports);
/* Splits a NAME=FILE word, and returns the port of that name or NULL. Both halves may contain '=',
 * so the longest name wins. */
const struct host_tensor *find_named_port(struct cli *cli, const struct names *ports,
                                          const char *word, const char **path);

/* Between these two calls, a signal to end the process waits, so that no temporary file is left
 * behind. A second signal does not wait. */
void hold_signals(void);
void release_signals(void);
bool is_signal_waiting(void);
/* Prepares for those, and makes a limit on the size of files an error like any other. */
void catch_signals(void);

#endif
