/* libclonx runs bundles made by `clonx compile` on an OpenCL device. See docs/c-api.md.
 *
 * Errors     A call that can fail returns an error, or NULL on success. Free it with
 *            clonx_error_free. The objects involved stay usable. Nothing prints, exits or aborts.
 * Structs    Zero them and set `size` to their sizeof. Fields are only ever appended, and zero is
 *            each one's default. Fields and flags that this library does not know are refused.
 * Lifetimes  A session keeps its model alive and a model its device, so close in any order.
 *            Closing or freeing NULL does nothing.
 * Threads    Devices and models may be shared. A session takes one thread at a time, except for
 *            clonx_cancel.
 * OpenCL     Its objects travel as `void *`, so this header needs none of OpenCL's. The library
 *            retains those that it keeps, so the caller may release them at any time.
 * Text       UTF-8. Free JSON with clonx_free; later versions may add keys. */
#ifndef CLONX_H
#define CLONX_H

#include <stdint.h>

#define CLONX_VERSION_MAJOR 0
#define CLONX_VERSION_MINOR 1
#define CLONX_VERSION_PATCH 0
#define CLONX_VERSION                                                                              \
    (CLONX_VERSION_MAJOR * 1000000 + CLONX_VERSION_MINOR * 1000 + CLONX_VERSION_PATCH)

#if defined _WIN32 && defined CLONX_BUILDING_DLL
#define CLONX_API __declspec(dllexport)
#elif defined __GNUC__ && !defined _WIN32
#define CLONX_API __attribute__((visibility("default")))
#else
#define CLONX_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clonx_error clonx_error;
typedef struct clonx_device clonx_device;
typedef struct clonx_model clonx_model;       /* a bundle on a device: programs and weights */
typedef struct clonx_session clonx_session;   /* the inputs, outputs, state and memory of runs */
typedef struct clonx_supplier clonx_supplier; /* makes bundles of one model on demand */

/* Error codes. Later versions may add more. */
enum {
    CLONX_INVALID = 1,   /* a wrong argument, or a call out of order */
    CLONX_IO = 2,        /* a file cannot be read */
    CLONX_DAMAGED = 3,   /* not a bundle, or not a whole one */
    CLONX_TOO_NEW = 4,   /* the bundle or the caller needs a newer library */
    CLONX_NO_DEVICE = 5, /* there is none, or none matches the selector */
    CLONX_NO_PLAN = 6,   /* the device can run none of the bundle's plans */
    CLONX_SHAPE = 7,     /* the inputs' shapes are not ones that the model takes */
    CLONX_NO_MEMORY = 8, /* on the host or the device */
    CLONX_DRIVER = 9,    /* an OpenCL call failed */
    CLONX_BAD_DATA = 10, /* the inputs' values give an index out of range, or an impossible size */
    CLONX_TIMEOUT = 11,  /* the run goes on; wait again */
    CLONX_CANCELLED = 12,
    CLONX_RECOMPILE = 13 /* another bundle of the model can do this run; see clonx_error_option */
};

/* Element types. A bool is one byte, 0 or 1. Elements of 4 and 2 bits are packed, low bits first,
 * with no padding but at the end of the tensor. */
enum {
    CLONX_BOOL = 1,
    CLONX_I8 = 2,
    CLONX_I16 = 3,
    CLONX_I32 = 4,
    CLONX_I64 = 5,
    CLONX_U8 = 6,
    CLONX_U16 = 7,
    CLONX_U32 = 8,
    CLONX_U64 = 9,
    CLONX_F16 = 10,
    CLONX_BF16 = 11,
    CLONX_F32 = 12,
    CLONX_F64 = 13,
    CLONX_F8E4M3FN = 14,
    CLONX_F8E4M3FNUZ = 15,
    CLONX_F8E5M2 = 16,
    CLONX_F8E5M2FNUZ = 17,
    CLONX_F8E8M0 = 18,
    CLONX_F4E2M1 = 19,
    CLONX_I4 = 20,
    CLONX_U4 = 21,
    CLONX_I2 = 22,
    CLONX_U2 = 23,
    CLONX_F6E2M3 = 24,
    CLONX_F6E3M2 = 25
};

/* Kinds of port. */
enum {
    CLONX_INPUT = 0,
    CLONX_OUTPUT = 1,
    CLONX_STATE = 2 /* an input that `state` feeds from an output; neither is listed as such */
};

/* Model flags. */
enum {
    CLONX_NO_CACHE = 1,           /* neither read nor write the cache */
    CLONX_NO_WEIGHT_CHECKSUM = 2, /* for a bundle that the caller has verified by other means */
    CLONX_BUILD_ALL = 4, /* build the kernels for every shape and branch now, and none in a run */
    /* The bytes or the supplier that the model is opened from last until it and its sessions are
     * closed. It can then change plans if a launch fails, as one from a file does, and a supplier
     * compiles its later forms only if a run needs them. */
    CLONX_BORROW_BUNDLE = 8
};

/* Session flags. */
enum {
    CLONX_PROFILE = 1, /* time every launch, for clonx_session_stats; this slows runs */
    CLONX_SEEDED = 2   /* use `seed` even if it is 0 */
};

typedef struct clonx_model_options {
    uint64_t size;
    uint64_t flags;
    const char *plan;      /* a target such as "portable"; NULL takes the best that works */
    const char *cache_dir; /* NULL: $CLONX_CACHE_DIR, else $XDG_CACHE_HOME/clonx, ~/.cache/clonx */
    /* The path of the clonx command, or NULL. Where a driver's builds take turns within a process,
     * as NVIDIA's do, a large build is shared among several runs of it. That needs the cache. */
    const char *command;
} clonx_model_options;

typedef struct clonx_session_options {
    uint64_t size;
    uint64_t flags;
    void *queue; /* an in-order cl_command_queue to run on; NULL makes one */
    /* Submits this many launches at a time, so that a long run does not freeze a display on the
     * same GPU. clonx_run also keeps at most two such batches queued. 0 leaves it to the driver,
     * which is fastest. */
    uint64_t flush_every;
    /* Random operators draw new numbers on each run. Two sessions with the same seed draw the same
     * numbers, run for run. 0 takes a seed from the system, unless CLONX_SEEDED is set. */
    uint64_t seed;
} clonx_session_options;

/* A dense, row-major tensor. */
typedef struct clonx_tensor {
    uint64_t size;
    int32_t dtype;
    int32_t rank;
    uint64_t bytes; /* of all the elements */
    const int64_t *dims;
    const char *name; /* set by the library; ignored in an input */
    const void *host; /* an input's elements, on the host */
    void *mem;        /* or at the start of this cl_mem buffer */
} clonx_tensor;

/* The sizes that one axis of a port may have. */
typedef struct clonx_dim {
    uint64_t size;
    const char *name; /* NULL if it is fixed, or computed from other sizes */
    int64_t min;      /* a computed one has 0 to INT64_MAX */
    int64_t typical;  /* what the kernels favour */
    int64_t max;
} clonx_dim;

/* The next four structs pass between this library and libclonx-compiler, neither of which links the
 * other. An application only hands over what clonx_supplier_open() gives it. */

/* What a bundle is wanted for. With no `device`, it is to serve all devices. */
typedef struct clonx_request {
    uint64_t size;
    const char *device;       /* its name */
    const char *kind;         /* "gpu", "cpu" or "other" */
    const char *family;       /* of GPUs, such as "amd"; or "" */
    const char *matrix_units; /* their names, with spaces between */
    uint64_t vector_width;
    const char *plan; /* the target that the application forces, or NULL */
    /* 0 asks for the device's best plan alone. Otherwise all that suit it follow that one. */
    uint64_t all_plans;
    const char *cache_dir; /* NULL if there is to be no cache */
    uint64_t cache_limit;  /* in bytes */
    uint64_t is_early;     /* the same request will come again, so the result is worth keeping */
    /* A model with fewer bytes of weights may come in its first form alone, if the others have
     * ports of the same ranks. Should a run need them, they are asked for with 0 here. */
    uint64_t reloadable_bytes;
    uint64_t is_sequel; /* to a request for the same model, which has had the notices */
} clonx_request;

/* The part of a bundle that starts at `offset`. */
typedef struct clonx_piece {
    uint64_t offset;
    uint64_t bytes;
    const void *data;
} clonx_piece;

/* A bundle, in pieces so that weights can stay in the model's own files; or else an error. */
typedef struct clonx_supply {
    uint64_t size;
    int64_t code; /* 0, or that of the error which `message` describes */
    const char *message;
    /* In order, with no gaps, and none empty. The first holds all that comes before the weights,
     * whose checksum is not checked. */
    const clonx_piece *pieces;
    uint64_t piece_count;
    uint64_t from_cache;
    /* NULL, or a message if the pieces are no longer what they were. */
    const char *(*check)(const struct clonx_supply *supply);
    void (*release)(struct clonx_supply *supply);
} clonx_supply;

struct clonx_supplier {
    uint64_t size;
    /* Any number of threads may call it at once. NULL means that there is no memory. */
    clonx_supply *(*supply)(clonx_supplier *supplier, const clonx_request *request);
};

/* The CLONX_VERSION of the library itself. */
CLONX_API int32_t clonx_version(void);

CLONX_API int32_t clonx_error_code(const clonx_error *error); /* 0 for NULL */
CLONX_API const char *clonx_error_message(const clonx_error *error);
/* With CLONX_RECOMPILE, the option to add to `clonx compile`, as NAME=VALUE; else NULL. The error
 * owns it. */
CLONX_API const char *clonx_error_option(const clonx_error *error);
CLONX_API void clonx_error_free(clonx_error *error);
CLONX_API void clonx_free(void *json);

/* PoCL needs a cache that it can write. If the user has none, this sets POCL_CACHE_DIR to a private
 * temporary folder. It is optional. Call it before any use of OpenCL, and before threads start. */
CLONX_API void clonx_prepare_environment(void);

/* [{"index", "name", "short_name", "kind": "gpu"|"cpu", "default": bool, "vendor", "platform",
 * "driver", "version", "compute_units", "memory_bytes", "max_allocation_bytes", "local_bytes",
 *   "max_group_size", "vector_width", "vendor_id", "float64": bool, "matrix_units", "trials"}].
 * "matrix_units" has names with spaces between. "trials" lists those that the cache remembers for
 * the device, as clonx_model_describe does.
 * With no device at all, this fails with CLONX_NO_DEVICE. */
CLONX_API clonx_error *clonx_devices(char **json);
/* The selector is an index from that list, or part of a device's, vendor's or platform's name in
 * either case. NULL means $CLONX_DEVICE if that is set, else the best GPU, else a CPU. If the
 * best match builds no kernel at all, the device stands for the next that does. */
CLONX_API clonx_error *clonx_device_open(const char *selector, clonx_device **device);
/* Uses the application's cl_context, and one cl_device_id of it. */
CLONX_API clonx_error *clonx_device_wrap(void *context, void *device_id, clonx_device **device);
/* Its cl_context and cl_device_id, for making buffers and queues. The device owns them. */
CLONX_API void *clonx_device_context(const clonx_device *device);
CLONX_API void *clonx_device_id(const clonx_device *device);
/* An OpenCL function, such as "clCreateBuffer", from the library that libclonx has found. Cast it
 * to its type. NULL if there is no such function, or no OpenCL. */
typedef void clonx_function(void);
CLONX_API clonx_function *clonx_opencl_function(const char *name);
/* Its entry in the list of clonx_devices, without "default". */
CLONX_API clonx_error *clonx_device_describe(const clonx_device *device, char **json);
CLONX_API void clonx_device_close(clonx_device *device);

/* Checks the bundle, chooses and builds a plan, and loads the weights. `options` may be NULL. */
CLONX_API clonx_error *clonx_model_open(clonx_device *device, const char *path,
                                        const clonx_model_options *options, clonx_model **model);
/* The bytes may have any alignment, and are not needed after it returns unless borrowed. */
CLONX_API clonx_error *clonx_model_open_memory(clonx_device *device, const void *bundle,
                                               uint64_t bytes, const clonx_model_options *options,
                                               clonx_model **model);
/* Opens an ONNX model, given as clonx_supplier_open() in clonx_compiler.h makes it. Only the
 * device's best plan is compiled, or taken from the cache, and the others only if that one fails.
 * If compiling fails, the error has the code and the message of the compiler's diagnostic. */
CLONX_API clonx_error *clonx_model_open_supplied(clonx_device *device, clonx_supplier *supplier,
                                                 const clonx_model_options *options,
                                                 clonx_model **model);
/* Does only the compiling of that call, which tells whether the model is refused, with no kernel
 * built. The supplier keeps the result for the next such call, even if there is no cache. */
CLONX_API clonx_error *clonx_prefetch(clonx_device *device, clonx_supplier *supplier,
                                      const clonx_model_options *options);
/* What `command` does when it is run with CLONX_WORKER_ARGUMENT and the path of a job. A program
 * that makes this call itself can give its own path as `command`. */
#define CLONX_WORKER_ARGUMENT "build-worker"
CLONX_API clonx_error *clonx_work(const char *job);
/* {"device", "driver", "plan", "tuned": bool, "rejected_plans": [{"plan", "reason", "failed"}],
 *  "from_cache": bool, "kernels", "kernels_built", "enqueue_blocks": bool, "precision", "producer",
 *  "symbols": [{"name", "min", "typical", "max"}],
 *  "inputs", "outputs" and "states": [{"name", "type": "float32"|..., "dims", "typical_shape"}],
 *  "metadata": {"producer_name", "producer_version", "domain", "description", "graph_name",
 *               "graph_description", "version": number or null, "properties": {KEY: VALUE}}}
 * "passed_over", if it is there, says why a better device is not in use.
 * "replaced_kernels": [{"kernel", "reason"}], if it is there, has those that were too large for the
 * device, and run in a smaller form.
 * "from_cache" is of the kernels. A supplied model also has "bundle_from_cache": bool.
 * "kernels_from_binaries" counts those of "kernels_built" whose binaries the bundle carried.
 * "draws" is true if the model has random operators.
 * "failed" is true of a plan that was tried, and did not build or run.
 * "trials": [{"plan", "against", "operands", "verdict", "reason", "gigaops", "plain_gigaops"}] says
 * how matrix units fared on the device (docs/devices.md). A rate that was not measured is 0.
 * Each of `dims` is a number, a symbol's name, or null for a size computed from symbols. A state
 * also has "output", the name of what feeds it, and "append_axis" if it grows in place.
 * An output that stands for strings has "strings", a list in which its elements are positions. One
 * whose rows stand for maps has "keys", a text or an integer for each column.
 * "metadata" is the ONNX model's. A bundle from clonx 0.1 has none. */
CLONX_API clonx_error *clonx_model_describe(const clonx_model *model, char **json);
CLONX_API int32_t clonx_model_count(const clonx_model *model, int32_t kind);
/* The port's index, or -1. */
CLONX_API int32_t clonx_model_find(const clonx_model *model, int32_t kind, const char *name);
/* A dimension that varies is -1, and `bytes` is then 0. The model owns `dims` and `name`. */
CLONX_API clonx_error *clonx_model_port(const clonx_model *model, int32_t kind, int32_t index,
                                        clonx_tensor *port);
CLONX_API clonx_error *clonx_model_dim(const clonx_model *model, int32_t kind, int32_t index,
                                       int32_t axis, clonx_dim *dim);
CLONX_API void clonx_model_close(clonx_model *model);

/* `options` may be NULL. */
CLONX_API clonx_error *clonx_session_create(clonx_model *model,
                                            const clonx_session_options *options,
                                            clonx_session **session);

/* An input serves every run until it is set again. `host` is copied before the call returns. `mem`
 * is not copied: each run reads it in place. */
CLONX_API clonx_error *clonx_set_input(clonx_session *session, int32_t index,
                                       const clonx_tensor *tensor);
/* Sets an input's shape, and lends memory for the caller to write all its elements to, which spares
 * a copy. The loan ends with the next run, or when the input is set again. */
CLONX_API clonx_error *clonx_map_input(clonx_session *session, int32_t index,
                                       const clonx_tensor *shape, void **host);
/* Has later runs write an output to the start of a cl_mem buffer, which must be readable too, and
 * overlap no other input or output. NULL goes back to the session's own memory. */
CLONX_API clonx_error *clonx_set_output(clonx_session *session, int32_t index, void *mem);
/* The same with host memory that is aligned to 128 bytes, which only a CPU device takes. The
 * results are there once clonx_read_output has been given that address, which then need copy
 * nothing. */
CLONX_API clonx_error *clonx_set_host_output(clonx_session *session, int32_t index, void *host,
                                             uint64_t capacity);

/* Works out the outputs' shapes before a run, so that buffers can be made for them. If that sets
 * `*are_known`, clonx_output_shape gives them. It does not if the run has state, a branch, a loop
 * or a size that depends on data. Either way, the last run's outputs can no longer be read. */
CLONX_API clonx_error *clonx_predict_shapes(clonx_session *session, int32_t *are_known);

/* Makes the next run draw the same numbers as run number `run`, counting from 0, of a session with
 * this seed. Later runs continue from there. Runs that fail count too, and clonx_reset does not
 * affect the sequence. */
CLONX_API void clonx_set_seed(clonx_session *session, uint64_t seed, uint64_t run);

/* Enqueues a run and waits for it. */
CLONX_API clonx_error *clonx_run(clonx_session *session);
/* Starts a run. Several may be enqueued before a wait; the outputs are then the last one's. If a
 * size or a condition depends on data, this call waits for the device to compute it.
 * `after` is a cl_event that the run waits for. `*done` gets one that completes with the run, and
 * that the caller releases; only clonx_wait tells whether the run failed. Either may be NULL. */
CLONX_API clonx_error *clonx_enqueue(clonx_session *session, void *after, void **done);
/* Waits for all enqueued runs, and fails if any of them did. A timeout of 0 polls, and a negative
 * one waits for ever. */
CLONX_API clonx_error *clonx_wait(clonx_session *session, int64_t timeout_ns);
/* From any thread: makes a clonx_run or clonx_enqueue in progress launch nothing more, and fail
 * with CLONX_CANCELLED once the device has done what it was given. Later calls are not affected. */
CLONX_API void clonx_cancel(clonx_session *session);

/* The type, shape and size of an output of the last run. `dims` is valid until the next run. */
CLONX_API clonx_error *clonx_output_shape(const clonx_session *session, int32_t index,
                                          clonx_tensor *tensor);
/* Copies an output of the last run to the host, first waiting for that run if need be. */
CLONX_API clonx_error *clonx_read_output(clonx_session *session, int32_t index, void *host,
                                         uint64_t capacity);
/* The same, but lends the output until the next run or clonx_set_output, which spares a copy. */
CLONX_API clonx_error *clonx_map_output(clonx_session *session, int32_t index, const void **host);
/* Lends the cl_mem buffer that starts with the output instead, for as long. It may be NULL if the
 * output is empty. */
CLONX_API clonx_error *clonx_output_buffer(clonx_session *session, int32_t index, void **mem);

/* State starts as zeros, or empty if it grows. A run that succeeds advances it. These calls first
 * wait for enqueued runs. Tensors are on the host, in the model's own order of axes. */
CLONX_API clonx_error *clonx_reset(clonx_session *session);
/* Keeps the first `length` positions of every state; all must grow in place. */
CLONX_API clonx_error *clonx_rewind(clonx_session *session, int64_t length);
CLONX_API clonx_error *clonx_set_state(clonx_session *session, int32_t index,
                                       const clonx_tensor *tensor);
/* These two fail until a run or clonx_set_state has given the state its shape. `dims` is valid
 * until the state changes. */
CLONX_API clonx_error *clonx_state_shape(clonx_session *session, int32_t index,
                                         clonx_tensor *tensor);
CLONX_API clonx_error *clonx_read_state(clonx_session *session, int32_t index, void *host,
                                        uint64_t capacity);

/* Of the last run, for which it waits:
 * {"launches", "device_bytes", "weight_bytes", "intermediate_bytes", "io_bytes", "state_bytes"},
 * and with CLONX_PROFILE "steps": [{"kernel", "start_ns", "duration_ns", "launches", "flops",
 * "bytes", "origins"}]. A step in a loop is listed once, with its sums. `start_ns` is of its first
 * launch, and counts from the start of the run's first kernel. */
CLONX_API clonx_error *clonx_session_stats(clonx_session *session, char **json);
CLONX_API void clonx_session_close(clonx_session *session);

#ifdef __cplusplus
}
#endif

#endif
