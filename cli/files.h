/* The command's own dealings with files; base/files.h has the rest. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "base/files.h"
#include "cli/cli.h"

/* Writes a file atomically, unless it is one that the command reads. */
bool write_file(struct cli *cli, const char *path, const void *data, size_t size);
/* The same for a path that the caller has checked. */
bool write_pieces(struct cli *cli, const char *path, struct pieces pieces);
/* Fails if the path leads, by any spelling or link, to a file that the command line gives to be
 * read, or to external data of one. write_file() checks this; call it sooner to save work. */
bool check_may_write(struct cli *cli, const char *path);
/* The same for what --dump-ir may replace in its folder, which may be NULL. The library writes
 * those files, and it knows only what it reads itself. */
bool check_may_dump(struct cli *cli, const char *folder);

/* A table of the list's tensors by name. */
struct names index_ports(struct cli *cli, const struct tensor_list *ports);
/* Splits a NAME=FILE word, and returns the port of that name or NULL. Both halves may contain '=',
 * so the longest name wins. */
const struct host_tensor *find_named_port(struct cli *cli, const struct names *ports,
                                          const char *word, const char **path);

#endif
