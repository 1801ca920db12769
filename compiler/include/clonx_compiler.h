/* libclonx-compiler compiles an ONNX model to a bundle, which libclonx runs. It needs neither
 * libclonx nor OpenCL; it takes only types and constants from clonx.h. See docs/compiler-api.md.
 *
 * Errors     A call returns a diagnostic if it fails, and NULL if it succeeds. Nothing prints,
 *            exits or aborts, and a call that fails leaves nothing allocated or open.
 * Structs    Zero those that have a `size`, and set it to their sizeof. Fields are only ever
 *            appended, and zero is each one's default. Fields that this library does not know are
 *            refused. Structs without a `size` are elements of arrays, and will not change.
 * Lifetimes  What a call is given is not needed after it returns. Free what it gives back (a
 *            diagnostic, a bundle or JSON) with clonx_compiler_free.
 * Threads    The library has no state, so any number of threads may compile at once. Callbacks run
 *            on the thread of their call, which needs 2 MiB of stack.
 * Text       UTF-8, whatever the locale. Later versions may add keys to JSON. */
#ifndef CLONX_COMPILER_H
#define CLONX_COMPILER_H

#include <clonx.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The codes of diagnostics, besides these from clonx.h:
 *   CLONX_INVALID    an argument or an option is malformed, whatever the model
 *   CLONX_IO         a file cannot be read or written
 *   CLONX_DAMAGED    a file is not an ONNX model or a tuning file, or not a whole one
 *   CLONX_TOO_NEW, CLONX_NO_MEMORY and CLONX_CANCELLED
 * Later versions may add more. */
enum {
    CLONX_REFUSED = 64,      /* mostly, the model is not valid or the options do not fit it */
    CLONX_UNSUPPORTED = 65,  /* clonx lacks an operator or attribute, or the model is too large */
    CLONX_NEEDS_OPTION = 66, /* the model can be compiled once `option` says more of its inputs */
    CLONX_NOTICE = 67        /* no failure: something was ignored, converted or will be slow */
};

/* An error or a notice. Only the library makes these. A text that does not apply is NULL. */
typedef struct clonx_diagnostic {
    uint64_t size;
    int64_t code;
    /* For people: the file, the cause and the remedy. It names an option as its field in
     * clonx_compile_options is named, between backquotes: `keep_fp32`. */
    const char *message;
    const char *node; /* the ONNX node concerned, by name */
    /* The option concerned, such as "bind": the one to add with CLONX_NEEDS_OPTION, else the one
     * at fault. */
    const char *option;
    const char *subject; /* what that option applies to: an input, a dimension or a pattern */
} clonx_diagnostic;

/* The contents of a file of external data, under the location that the model gives it. */
typedef struct clonx_data_file {
    const char *location;
    const void *data;
    uint64_t bytes;
} clonx_data_file;

/* An ONNX model, in a file or in memory. */
typedef struct clonx_source {
    uint64_t size;
    /* The file. With `data` it is not read and need not exist, but messages name it and external
     * data is looked for in its folder. With no path, no file of external data is opened. */
    const char *path;
    const void *data; /* a serialised ModelProto, at any alignment */
    uint64_t bytes;
    const clonx_data_file *data_files; /* these take the place of files in the folder */
    uint64_t data_file_count;
} clonx_source;

/* Gives an input its rank, and fixes its sizes. A size of -1 stays open, or as the model has it. */
typedef struct clonx_shape_option {
    const char *input;
    const int64_t *dims;
    int64_t rank;
} clonx_shape_option;

/* Gives a named dimension its range. Three equal numbers fix it. */
typedef struct clonx_dim_option {
    const char *name;
    int64_t min;
    int64_t typical; /* what the kernels favour */
    int64_t max;
} clonx_dim_option;

/* Makes an input a constant. A value of another type is converted, with a notice, unless that
 * would do more than round a float. */
typedef struct clonx_bind_option {
    const char *input;
    const clonx_tensor *tensor; /* with its elements at `host` */
    const char *path;           /* or else a TensorProto in this file */
} clonx_bind_option;

/* Gives an input that is a sequence its length. Its elements are the ports NAME.0, NAME.1... */
typedef struct clonx_length_option {
    const char *input;
    int64_t length;
} clonx_length_option;

/* Feeds outputs back to inputs on the device. Each star stands for the same text in both names, as
 * in "present.*" and "past.*". */
typedef struct clonx_state_option {
    const char *output;
    const char *input;
} clonx_state_option;

/* The stages of a compilation, in order. */
enum {
    CLONX_READING = 0,
    CLONX_OPTIMISING = 1,
    CLONX_GENERATING = 2,
    CLONX_WRITING = 3
};

typedef struct clonx_progress {
    uint64_t size;
    int64_t stage;
    int64_t nodes;    /* in the graph; 0 while reading */
    const char *pass; /* the last pass that ended in this stage, or NULL */
} clonx_progress;

/* Each option has the name of its keyword in Python, and of its flag in `clonx compile`. */
typedef struct clonx_compile_options {
    uint64_t size;

    const clonx_shape_option *shape;
    uint64_t shape_count;
    const clonx_dim_option *dim;
    uint64_t dim_count;
    const clonx_bind_option *bind;
    uint64_t bind_count;
    const clonx_length_option *length;
    uint64_t length_count;
    const char *const *absent; /* optional inputs that hold nothing */
    uint64_t absent_count;
    const char *const *outputs; /* the tensors to compute instead of the model's outputs */
    uint64_t outputs_count;
    const clonx_state_option *state;
    uint64_t state_count;
    const clonx_source *pre; /* a model to fuse in front, whose outputs feed the inputs */

    const char *precision;        /* the least that will do: "fp32" (or NULL), "tf32" or "fp16" */
    const char *const *keep_fp32; /* patterns for the names of nodes to keep in float32 */
    uint64_t keep_fp32_count;
    const char *const *form; /* forms of the model to add to the likely ones */
    uint64_t form_count;
    /* What clonx_error_option said when runs failed with CLONX_RECOMPILE. Each adds to one of the
     * options above. */
    const char *const *remedy;
    uint64_t remedy_count;

    const char *const *target; /* such as "gpu"; none means all */
    uint64_t target_count;
    const char *tuning;  /* the path of a file that `clonx compile --tune` wrote */
    const char *dump_ir; /* a folder, to which the graph is written after each pass */

    /* Both may be NULL. What they are shown is valid until they return. */
    void (*on_notice)(void *context, const clonx_diagnostic *notice);
    /* Called at each new stage and pass, and many times a second in between. Any result but 0 ends
     * the compilation with CLONX_CANCELLED. */
    int32_t (*on_progress)(void *context, const clonx_progress *progress);
    void *context;

    /* Inputs that have an initialiser, and are to be set for runs instead of taking its value. */
    const char *const *feed;
    uint64_t feed_count;
} clonx_compile_options;

/* The CLONX_VERSION of the library itself. */
CLONX_API int32_t clonx_compiler_version(void);

/* Makes a bundle for clonx_model_open_memory. `options` may be NULL. */
CLONX_API clonx_diagnostic *clonx_compile(const clonx_source *model,
                                          const clonx_compile_options *options, void **bundle,
                                          uint64_t *bytes);
/* Writes the bundle to a file instead, without holding it in memory. An old file is replaced only
 * once the new one is whole, and never if it is one of those that the compilation reads. */
CLONX_API clonx_diagnostic *clonx_compile_to_file(const clonx_source *model,
                                                  const clonx_compile_options *options,
                                                  const char *path);

/* Makes what clonx_model_open_supplied opens. That compiles the model for the one device, or takes
 * the result from the cache; this call only maps and hashes the files, which may then be removed.
 * Until it is closed, the supplier borrows the callbacks and their context, and any `data` and
 * `data_files`' contents. Notices come with each opening, also from the cache. If an opening fails
 * to compile the model, `on_notice` gets that diagnostic too. Threads may share a supplier. If a
 * plan fails in a run, the callbacks come from another thread, for which the run waits. */
CLONX_API clonx_diagnostic *clonx_supplier_open(const clonx_source *model,
                                                const clonx_compile_options *options,
                                                clonx_supplier **supplier);
/* One of the files that it holds: the model, then its external data, and then those of `pre`. Gives
 * a checksum of the contents, and returns the path; "" if it has none, and NULL after the last. */
CLONX_API const char *clonx_supplier_file(const clonx_supplier *supplier, uint64_t index,
                                          uint64_t checksum[2]);
/* A model that was opened with CLONX_BORROW_BUNDLE must be closed first. NULL does nothing. */
CLONX_API void clonx_supplier_close(clonx_supplier *supplier);

/* What a model declares. This works for models that cannot be compiled, too.
 * {"kind": "onnx", "opset", "producer", "weight_bytes", "metadata": as in clonx_model_describe,
 *  "inputs", "defaults" and "outputs": [{"name", "type": "float32"|..., "dims"}],
 *  "operators": [{"name", "count", "supported": bool}], "data_files": [LOCATION]}
 * "defaults" are the inputs that have an initialiser. "dims" is null if the rank is not stated, and
 * each of them is a number, a name or null. A port of the type "sequence", "optional" or "map" has
 * an "element", which is a port without a name; a map has a "key_type" too. */
CLONX_API clonx_diagnostic *clonx_source_describe(const clonx_source *model, char **json);

/* Freeing NULL does nothing. */
CLONX_API void clonx_compiler_free(void *memory);

#ifdef __cplusplus
}
#endif

#endif
