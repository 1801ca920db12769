/* Reads an ONNX file into the IR. */
#ifndef FRONTEND_FRONTEND_H
#define FRONTEND_FRONTEND_H

#include "frontend/host_tensor.h"
#include "ir/form.h"

/* Fixes an input's whole shape. */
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
    LIST(struct length_option) lengths;
    LIST(const char *) absent;  /* optional inputs that hold nothing */
    LIST(const char *) outputs; /* if any, the tensors to compute instead of the model's */
    LIST(const char *) forms;   /* to make besides the likely ones */
    const char *prelude;        /* the path of a model whose outputs feed inputs, or NULL */
};

struct frontend_report {
    /* After a failure: an input that decides the graph's structure and so must be bound. */
    const char *input_to_bind;
    bool is_unsupported; /* the model is not at fault: it needs what clonx lacks, or passes a limit
                          */
    LIST(const char *) warnings;
};

/* Lowers the model's likely forms, of which at least one has a graph. Messages do not name the
 * file: the caller does. `report` may be NULL. */
bool frontend_load(struct arena *arena, const char *path, const struct frontend_options *options,
                   struct form_list *forms, struct frontend_report *report, struct error *err);

/* A model's interface and operators, readable even when it cannot be compiled. */
struct port_summary {
    const char *name;
    const char *type;  /* such as "f32" */
    int rank;          /* -1 if the model does not say */
    const char **dims; /* a number, a name, or "?" */
    const struct port_summary
        *element;         /* what a sequence, an optional or a map holds, with no name */
    const char *key_type; /* of a map */
};

struct operator_summary {
    const char *name; /* with its domain in front, unless that is the default */
    int count;
    bool supported;
};

struct model_summary {
    const char *producer;
    int64_t opset;
    int64_t weight_bytes;
    LIST(struct port_summary) inputs;   /* without initialisers */
    LIST(struct port_summary) defaults; /* the inputs that have an initialiser */
    LIST(struct port_summary) outputs;
    LIST(struct operator_summary) operators;
    struct model_metadata metadata;
};

bool frontend_summarise(struct arena *arena, const char *path, struct model_summary *summary,
                        struct error *err);

/* Single tensors in ONNX's .pb form. */
bool frontend_read_tensor(struct arena *arena, const char *path, struct host_tensor *tensor,
                          struct error *err);
const void *frontend_encode_tensor(struct arena *arena, const struct host_tensor *tensor,
                                   size_t *size);

/* False unless the file is a whole tensor of strings, which frontend_read_tensor() refuses. */
bool frontend_read_strings(struct arena *arena, const char *path, struct host_tensor *tensor);

/* Visits the path of each tensor's external data. The bytes are those of the file at `path`: a
 * model, a tensor or anything else. */
typedef void (*data_file_visitor)(void *context, const char *path);
void frontend_visit_data_files(struct arena *arena, const char *path, const uint8_t *bytes,
                               size_t size, data_file_visitor visit, void *context);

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
