/* ONNX's element types and stored tensors. */
#ifndef FRONTEND_FILES_TENSOR_H
#define FRONTEND_FILES_TENSOR_H

#include "frontend/files/protobuf.h"
#include "frontend/frontend.h"

/* No tensor is larger, which keeps arithmetic on sizes far from overflow. */
#define MAX_ELEMENTS (INT64_C(1) << 46)

bool dtype_from_onnx(int64_t code, enum dtype *type, struct error *err);
/* Names the types that clonx lacks, too. */
const char *onnx_type_name(int64_t code);

/* Fails if a dimension is negative or the tensor too large. */
bool count_elements(const int64_t *dims, size_t rank, int64_t *count, struct error *err);
/* The bytes that the elements take, wherever they are stored; 0 if the tensor is malformed. */
int64_t tensor_bytes(const Onnx__TensorProto *proto);
/* `proto` came from `source`, and the result may share memory with either. */
bool tensor_decode(struct arena *arena, const struct onnx_source *source,
                   const Onnx__TensorProto *proto, struct host_tensor *tensor, struct error *err);
struct value *tensor_to_constant(struct graph *g, const struct host_tensor *tensor);

/* Gives `proto` the strings of a tensor that has them, in place of its numbers. */
void store_strings(struct arena *arena, const struct host_tensor *tensor, Onnx__TensorProto *proto);

/* The locations of all external data in a model or a tensor, each once. */
struct locations {
    LIST(const char *) list;
    struct names seen;
};
struct locations find_data_locations(struct arena *arena, const struct onnx_source *source);
enum {
    LEAST_STORED_BYTES = 1024
};
/* Adds the places in a model's contents and data files that hold the elements of a tensor, if they
 * take that many bytes. */
void find_stored_tensors(struct arena *arena, const struct onnx_source *source,
                         struct pieces *found);
/* NULL if the source has none at this location. */
const struct data_file *find_data_file(const struct onnx_source *source, const char *location);
/* A tensor's part of one of the source's data files. It has no data if there is no such part. */
struct bytes find_external_part(const struct onnx_source *source, const Onnx__TensorProto *proto);
/* Maps external data of the model at `path`. False if reading it would fail, or mapping does. */
bool hold_data_file(struct arena *arena, const char *path, const char *location,
                    struct bytes *contents, struct os_status *status);
/* Reads a tensor's `size` bytes from one of the source's data files, or a file beside it. */
bool read_external_data(struct arena *arena, const struct onnx_source *source,
                        const Onnx__TensorProto *proto, size_t size, void **data,
                        struct error *err);

#endif
