/* Tensors in host memory, and the files that hold them. */
#ifndef CLI_TENSOR_H
#define CLI_TENSOR_H

#include "base/names.h"
#include "cli/files.h"

enum {
    ANY_SIZE = -1 /* in a port's dims */
};

struct tensor_list {
    struct host_tensor *items;
    int count;
    int capacity;
};

/* Such as "float32". */
const char *type_text(enum dtype type);
/* The same, or "string". */
const char *tensor_type_text(const struct host_tensor *tensor);
/* From a name such as "f32"; TYPE_INDEX if no tensor can have that type. */
enum dtype type_from_ir_name(const char *name);
/* Such as "[1, 3, ?, ?]". */
const char *dims_text(struct cli *cli, const struct host_tensor *tensor);
const char *element_text(struct cli *cli, const struct host_tensor *tensor, int64_t position);
/* The indices of a row-major position, such as "[0, 2]". */
const char *position_text(struct cli *cli, const struct host_tensor *tensor, int64_t position);

/* INT64_MAX if there are more than that. */
int64_t tensor_count(const struct host_tensor *tensor);
size_t host_tensor_bytes(const struct host_tensor *tensor);
double tensor_number(const struct host_tensor *tensor, int64_t position);
/* Gives the tensor zeroed elements, and returns them for writing. */
void *tensor_allocate(struct arena *arena, struct host_tensor *tensor);
/* Floats may be rounded. Any other change to a value is a failure. */
bool tensor_convert(struct cli *cli, struct host_tensor *tensor, enum dtype type);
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
