/* libclonx runs bundles made by `clonx compile` on an OpenCL device. See docs/c-api.md.
 *
 * Errors     A call that can fail returns an error, or NULL on success. Free it with
 *            clonx_error_free. The objects involved stay usable. Nothing prints, exits or aborts.
 * Structs    Zero them and set `size` to their sizeof. Fields are only ever appended, and zero is
 *            each one's default. Fields and flags that this library does not know are refused.
 * Lifetimes  A session keeps its model alive and a model its device, so close in any order.
 *            Closing or freeing NULL does nothing.
 * Threads    Devices and models may be shared. A session takes one thread at a time.
 * Text       UTF-8. Free JSON with clonx_free; later versions may add keys. */
#ifndef CLONX_H
#define CLONX_H

#include <stdint.h>

#define CLONX_VERSION_MAJOR 0
#define CLONX_VERSION_MINOR 1
#define CLONX_VERSION_PATCH 0

#ifdef __GNUC__
#define CLONX_API __attribute__((visibility("default")))
#else
#define CLONX_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clonx_error clonx_error;
typedef struct clonx_device clonx_device;
typedef struct clonx_model clonx_model;     /* a bundle on a device: programs and weights */
typedef struct clonx_session clonx_session; /* the inputs, outputs and scratch memory of runs */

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
    CLONX_BAD_DATA = 10  /* the inputs' values give an index out of range, or an impossible size */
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
    CLONX_U2 = 23
};

/* Kinds of port. */
enum {
    CLONX_INPUT = 0,
    CLONX_OUTPUT = 1
};

/* Model flags. */
enum {
    CLONX_NO_CACHE = 1,          /* neither read nor write the cache of compiled programs */
    CLONX_NO_WEIGHT_CHECKSUM = 2 /* for a bundle that the caller has verified by other means */
};

/* Session flags. */
enum {
    CLONX_PROFILE = 1 /* time every launch, for clonx_session_stats; this slows runs */
};

typedef struct clonx_model_options {
    uint64_t size;
    uint64_t flags;
    const char *plan;      /* a target such as "portable"; NULL takes the best that works */
    const char *cache_dir; /* NULL: $CLONX_CACHE_DIR, else $XDG_CACHE_HOME/clonx, ~/.cache/clonx */
} clonx_model_options;

typedef struct clonx_session_options {
    uint64_t size;
    uint64_t flags;
} clonx_session_options;

/* A dense, row-major tensor. */
typedef struct clonx_tensor {
    uint64_t size;
    int32_t dtype;
    int32_t rank;
    uint64_t bytes; /* of all the elements */
    const int64_t *dims;
    const char *name; /* set by the library; ignored in an input */
    const void *host; /* an input's elements */
} clonx_tensor;

CLONX_API int32_t clonx_error_code(const clonx_error *error); /* 0 for NULL */
CLONX_API const char *clonx_error_message(const clonx_error *error);
CLONX_API void clonx_error_free(clonx_error *error);
CLONX_API void clonx_free(void *json);

/* [{"index", "name", "kind": "gpu"|"cpu", "default": bool, "vendor", "platform", "driver",
 *   "version", "compute_units", "memory_bytes", "max_allocation_bytes", "local_bytes",
 *   "max_group_size", "vector_width"}]. With no device at all, fails with CLONX_NO_DEVICE. */
CLONX_API clonx_error *clonx_devices(char **json);
/* The selector is an index from that list, or part of a device's, vendor's or platform's name in
 * either case. NULL means $CLONX_DEVICE if that is set, else the best GPU, else a CPU. */
CLONX_API clonx_error *clonx_device_open(const char *selector, clonx_device **device);
CLONX_API void clonx_device_close(clonx_device *device);

/* Checks the bundle, chooses and builds a plan, and loads the weights. `options` may be NULL. */
CLONX_API clonx_error *clonx_model_open(clonx_device *device, const char *path,
                                        const clonx_model_options *options, clonx_model **model);
/* The bytes may have any alignment, and are not needed after it returns. */
CLONX_API clonx_error *clonx_model_open_memory(clonx_device *device, const void *bundle,
                                               uint64_t bytes, const clonx_model_options *options,
                                               clonx_model **model);
/* {"device", "driver", "plan", "tuned": bool, "rejected_plans": [{"plan", "reason"}],
 *  "from_cache": bool, "precision", "producer", "symbols": [{"name", "min", "typical", "max"}],
 *  "inputs" and "outputs": [{"name", "type": "float32"|..., "dims", "typical_shape"}]}
 * Each of `dims` is a number, a symbol's name, or null for a size computed from symbols. */
CLONX_API clonx_error *clonx_model_describe(const clonx_model *model, char **json);
CLONX_API int32_t clonx_model_count(const clonx_model *model, int32_t kind);
/* The port's index, or -1. */
CLONX_API int32_t clonx_model_find(const clonx_model *model, int32_t kind, const char *name);
/* A dimension that varies is -1, and `bytes` is then 0. The model owns `dims` and `name`. */
CLONX_API clonx_error *clonx_model_port(const clonx_model *model, int32_t kind, int32_t index,
                                        clonx_tensor *port);
CLONX_API void clonx_model_close(clonx_model *model);

/* `options` may be NULL. */
CLONX_API clonx_error *clonx_session_create(clonx_model *model,
                                            const clonx_session_options *options,
                                            clonx_session **session);
/* Copies the tensor to the device, where it serves every run until it is set again. */
CLONX_API clonx_error *clonx_set_input(clonx_session *session, int32_t index,
                                       const clonx_tensor *tensor);
/* Enqueues a run and waits for it. */
CLONX_API clonx_error *clonx_run(clonx_session *session);
/* Starts a run. Several may be enqueued before a wait; the outputs are then the last one's. If a
 * size or a condition depends on data, this call waits for the device to compute it. */
CLONX_API clonx_error *clonx_enqueue(clonx_session *session);
/* Waits for all enqueued runs, and fails if any of them did. */
CLONX_API clonx_error *clonx_wait(clonx_session *session);
/* The type, shape and size of an output of the last run. `dims` is valid until the next run. */
CLONX_API clonx_error *clonx_output_shape(const clonx_session *session, int32_t index,
                                          clonx_tensor *tensor);
/* Copies an output of the last run to the host, first waiting for that run if need be. */
CLONX_API clonx_error *clonx_read_output(clonx_session *session, int32_t index, void *host,
                                         uint64_t capacity);
/* Of the last run, for which it waits:
 * {"launches", "device_bytes", "weight_bytes", "intermediate_bytes", "io_bytes"}, and with
 * CLONX_PROFILE "steps": [{"kernel", "start_ns", "duration_ns", "launches", "flops", "bytes",
 * "origins"}]. A step in a loop is listed once, with its sums. `start_ns` is of its first launch,
 * and counts from the start of the run's first kernel. */
CLONX_API clonx_error *clonx_session_stats(clonx_session *session, char **json);
CLONX_API void clonx_session_close(clonx_session *session);

#ifdef __cplusplus
}
#endif

#endif
