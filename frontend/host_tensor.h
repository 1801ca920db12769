/* Tensors in host memory: the values of bound inputs, and what the command reads and writes. */
#ifndef FRONTEND_HOST_TENSOR_H
#define FRONTEND_HOST_TENSOR_H

#include "ir/graph.h"

/* With no data, a tensor describes a model's input or output (a "port"), and a dimension that can
 * vary has this size. */
enum {
    ANY_SIZE = -1
};

/* A dense tensor in host memory. Types of less than a byte are packed. */
struct host_tensor {
    const char *name;
    enum dtype type;
    int rank;
    int64_t dims[MAX_RANK];
    const void *data;
    const struct labels *strings; /* if the elements are i64 positions among these; else NULL */
};

struct tensor_list LIST_OF(struct host_tensor);

/* NumPy's name for the element type, or "string". */
const char *tensor_type_text(const struct host_tensor *tensor);
/* The shape, such as "[1, 3, ?, ?]". */
const char *dims_text(struct arena *arena, const struct host_tensor *tensor);
const char *element_text(struct arena *arena, const struct host_tensor *tensor, int64_t position);
/* The indices of a row-major position, such as "[0, 2]". */
const char *position_text(struct arena *arena, const struct host_tensor *tensor, int64_t position);

/* These two saturate instead of overflowing. */
int64_t tensor_count(const struct host_tensor *tensor);
size_t host_tensor_bytes(const struct host_tensor *tensor);
double tensor_number(const struct host_tensor *tensor, int64_t position);
/* An element of a tensor that has `strings`. */
const char *tensor_string(const struct host_tensor *tensor, int64_t position);
/* Gives the tensor zeroed elements, and returns them for writing. */
void *tensor_allocate(struct arena *arena, struct host_tensor *tensor);
/* Floats may be rounded. Any other change to a value is a failure. */
bool tensor_convert(struct arena *arena, struct host_tensor *tensor, enum dtype type,
                    struct error *err);
/* Converts the tensor to the type of the input `port`. A failure's message starts with "it is". */
bool tensor_match_type(struct arena *arena, const struct host_tensor *port,
                       struct host_tensor *tensor, struct error *err);

#endif
