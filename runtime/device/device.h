/* OpenCL devices, and all that the runtime knows about particular drivers. */
#ifndef RUNTIME_DEVICE_DEVICE_H
#define RUNTIME_DEVICE_DEVICE_H

#include "runtime/device/verdict.h"
#include "runtime/support/error.h"
#include "runtime/support/opencl.h"

#include <stdatomic.h>

enum {
    CLX_MOST_DEVICES = 100 /* so an index has two digits at most, and "3060" is part of a name */
};

/* Kinds of device. The default device is one of the highest kind that is present. */
enum clx_class {
    CLX_EMULATOR,
    CLX_ACCELERATOR,
    CLX_CPU,
    CLX_GPU_BY_OLD_DRIVER,
    CLX_INTEGRATED_GPU,
    CLX_DISCRETE_GPU
};

struct clx_description {
    cl_platform_id platform_id;
    cl_device_id id;
    size_t index; /* in the list of clonx_devices(); 0 if the device was wrapped */
    char *name;   /* as the driver gives it; tunings and the cache use this one */
    char *title;  /* for messages: it also has the board's name, if that differs */
    char *vendor;
    char *platform;
    char *platform_version;
    char *driver;
    char *version;
    char *extensions;
    char build_options[128];
    const char *matrix_units; /* their names; a plan may need one, like an extension */
    const char *family;       /* the family of GPUs that a plan may suit, or "" */
    bool is_gpu;
    bool is_mesa;
    bool is_clover;
    bool shares_memory; /* with the host, so mapping a buffer copies nothing */
    /* The driver compiles a kernel at its first launch, as PoCL does. Each kernel and each
     * further program then costs much: see runtime/model/dispatchers.h. */
    bool compiles_at_launch;
    bool cuts_loops_short; /* see runtime/model/loop_guard.h */
    bool has_timer;        /* else its events give no times, or made-up ones */
    bool has_watchdog;     /* see watchdog.h */
    bool builds_serially;  /* it crashes if two threads build at once */
    bool needs_workers;    /* its builds take turns within a process: see workers.h */
    bool keeps_buffers;    /* no buffer is freed, as the driver misjudges reused memory */
    bool saves_binaries;   /* whether our cache of programs is worth its cost */
    enum clx_class device_class;
    cl_uint vendor_id;
    cl_uint compute_capability; /* NVIDIA's number for a chip, such as 86; 0 for others */
    cl_uint compute_units;
    cl_uint least_subgroup; /* the smallest size that the driver may pick; 0 if it does not say */
    cl_uint unit_lanes;     /* about how many floats one of those multiplies in a cycle */
    cl_uint megahertz;
    cl_uint vector_width;
    cl_uint address_bits;
    cl_ulong memory_bytes;
    cl_ulong max_allocation;
    cl_ulong local_bytes;
    size_t max_group_size; /* in one dimension */
};

struct clonx_device {
    atomic_int references;
    struct clx_description about;
    cl_context context;
    size_t build_threads;
    struct clx_spares *spares; /* NULL if the selector matched no other device */
    clonx_error *passed_over;  /* why a better device is not in use, or NULL */
    struct clx_mutex *trial_mutex;
    struct clx_verdicts
        verdicts; /* so that trials are not repeated where the cache cannot be written */
};

/* On success the device takes ownership of the description's strings. */
clonx_error *clx_create_device(struct clx_description *about, clonx_device **result);

/* Asks the driver about a device. On failure there is nothing to free. */
clonx_error *clx_description_read(cl_platform_id platform, cl_device_id id,
                                  struct clx_description *about);
void clx_description_free(struct clx_description *about);
bool clx_has_extension(const struct clx_description *about, const char *extension);
bool clx_is_pocl(cl_platform_id platform);

#endif
