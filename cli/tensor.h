/* Tensors in host memory, and the files that hold them. */
#ifndef CLI_TENSOR_H
#define CLI_TENSOR_H

#include "base/names.h"
#include "cli/files.h"

/* Converts a tensor from the file `path` to the port's type, with a notice. */
bool match_type(struct cli *cli, const char *path, const struct host_tensor *port,
                struct host_tensor *tensor);

/* The list's tensors by name. */
struct names index_ports(struct cli *cli, const struct tensor_list *ports);
/* The port that a NAME=FILE word names, or NULL. Both halves may hold '=': the longest name wins.
 */
const struct host_tensor *find_named_port(struct cli *cli, const struct names *ports,
                                          const char *word, const char **path);
/* Decodes a .npy, .npz or .pb file, or a picture, and gives it the port's type. Only a picture is
 * fitted to the port's shape. Messages name the file. */
bool decode_tensor_for(struct cli *cli, const char *path, struct bytes contents,
                       const struct host_tensor *port, struct host_tensor *tensor);
/* Reads a tensor as the file has it; no pictures. */
bool read_tensor(struct cli *cli, const char *path, struct host_tensor *tensor);
/* The same for a test's "input" or "output"; the second may hold strings. */
bool read_stored_tensor(struct cli *cli, const char *path, const char *kind,
                        struct host_tensor *tensor);

#endif
