/* Reads an ONNX model, and lowers its operators to the IR. */
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "base/files.h"
#include "frontend/host_tensor.h"
#include "ir/form.h"

/* External data that is in memory, under the location that the model gives it. */
struct data_file {
    const char *location;
    struct bytes contents;
};

/* Where a model or a tensor comes from. External data lies beside `path`, if there is one. */
struct onnx_source {
    const char *path;
    struct bytes contents; /* if they have no data, the file is read */
    LIST(struct data_file) data_files;
    bool *has_read_files; /* unless it is NULL, this is set if anything is read from the disk */
};

enum {
    OPEN_SIZE = -1
};

/* Gives an input its rank, and fixes the sizes that are not OPEN_SIZE. */
struct shape_option {
    const char *input;
    int rank;
    int64_t dims[MAX_RANK];
};

/* Gives a named dimension its range; min == max makes it static. */
struct dim_option {
    const char *name;
    int64_t min;
    int64_t typical;
    int64_t max;
};

/* Gives an input that is a sequence its length. Its elements are the ports NAME.0, NAME.1... */
struct length_option {
    const char *input;
    int length;
};

/* The name of the port that carries one element of a sequence. */
const char *element_name(struct arena *arena, const char *sequence, int position);

struct frontend_options {
    LIST(struct shape_option) shapes;
    LIST(struct dim_option) dims;
    LIST(struct host_tensor) bindings; /* inputs that become constants */
    LIST(const char *) fed_defaults;   /* inputs that are given in spite of their initialisers */
    LIST(struct length_option) lengths;
    LIST(const char *) absent;         /* optional inputs that hold nothing */
    LIST(const char *) outputs;        /* if any, the tensors to compute instead of the model's */
    LIST(const char *) forms;          /* to make besides the likely ones */
    const struct onnx_source *prelude; /* a model whose outputs feed inputs, or NULL */
};

/* Lowers the model's likely forms, of which at least one has a graph. Messages do not name the
 * file: the caller does. */
bool frontend_load(struct arena *arena, const struct onnx_source *source,
                   const struct frontend_options *options, struct form_list *forms,
                   struct notices *notices, struct error *err);
/* The JSON of clonx_source_describe(). */
bool frontend_describe(struct arena *arena, const struct onnx_source *source, const char **json,
                       struct error *err);

/* Single tensors in ONNX's .pb form. */
bool frontend_read_tensor(struct arena *arena, const char *path, struct host_tensor *tensor,
                          struct error *err);
const void *frontend_encode_tensor(struct arena *arena, const struct host_tensor *tensor,
                                   size_t *size);

/* False unless the file is a whole tensor of strings, which frontend_read_tensor() refuses. */
bool frontend_read_strings(struct arena *arena, const char *path, struct host_tensor *tensor);

/* Whether `path` leads, by any spelling or link, to external data of a model or a tensor. */
bool frontend_has_data_at(struct arena *arena, const struct onnx_source *source, const char *path);

/* What a stored SequenceProto or OptionalProto holds. */
struct host_collection {
    bool is_absent;
    bool is_sequence;
    LIST(struct host_tensor) tensors;
};

/* The bytes do not say which of the two they are. `path` is for external data. */
bool frontend_decode_collection(struct arena *arena, const char *path, const uint8_t *bytes,
                                size_t size, bool is_optional, struct host_collection *collection,
                                struct error *err);

#endif
