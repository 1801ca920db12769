/* Builds OpenCL programs, through a cache on disk. Trouble with the cache costs only time. */
#ifndef RUNTIME_DEVICE_PROGRAM_H
#define RUNTIME_DEVICE_PROGRAM_H

#include "runtime/bundle.pb-c.h"
#include "runtime/device/device.h"

struct clx_program {
    cl_program handle; /* NULL after a failure */
    bool from_cache;
};

/* The plan says how the binary is to be edited. */
clonx_error *clx_build_program(const clonx_device *device, const char *source,
                               const Bundle__Plan *plan, const clonx_model_options *options,
                               struct clx_program *program);
/* With no cache. */
clonx_error *clx_build_source(const clonx_device *device, const char *source, cl_program *result);

#endif
