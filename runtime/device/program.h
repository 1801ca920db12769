/* Builds OpenCL programs, and caches their binaries on disk. If the cache is damaged or cannot be
 * written, the program is simply built again. */
#ifndef RUNTIME_DEVICE_PROGRAM_H
#define RUNTIME_DEVICE_PROGRAM_H

#include "runtime/bundle.pb-c.h"
#include "runtime/device/device.h"

struct clx_program {
    /* The caller may give the binary of the source. It is emptied if the driver refuses it. */
    ProtobufCBinaryData binary;
    cl_program handle; /* NULL after a failure */
    bool from_cache;
};

/* The plan may list edits to make to the binary that the driver produces. If the options name
 * the command, a worker does the build. */
clonx_error *clx_build_program(const clonx_device *device, const char *source,
                               const Bundle__Plan *plan, const clonx_model_options *options,
                               struct clx_program *program);
/* Builds the source without the cache. `plan` may be NULL. */
clonx_error *clx_build_source(const clonx_device *device, const char *source,
                              const Bundle__Plan *plan, cl_program *result);

/* A binary is known by two keys, in the cache and in a bundle alike. The first is of the device,
 * its driver and the build options. The second adds the source and the plan's edits. */
uint64_t clx_device_key(const struct clx_description *about);
/* Sets the keys, and the binary, which the caller frees. False if the driver gives none. */
bool clx_pack_program(const clonx_device *device, const char *source, const Bundle__Plan *plan,
                      cl_program program, Bundle__Program *packed);
bool clx_is_program_of(const clonx_device *device, const char *source, const Bundle__Plan *plan,
                       const Bundle__Program *packed);

#endif
