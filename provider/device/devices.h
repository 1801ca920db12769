/* The OpenCL devices that sessions use. Each is opened once, when it is first asked for, so that
 * its sessions share a context and can pass buffers to one another. */
#ifndef PROVIDER_DEVICE_DEVICES_H
#define PROVIDER_DEVICE_DEVICES_H

#include "provider/support/scope.h"

#define CL_TARGET_OPENCL_VERSION 110
#include <CL/cl.h>
#include <pthread.h>
#include <unistd.h>

/* The plug-in links no OpenCL, so that it loads where there is none. */
#define OPENCL(function) ((__typeof__(function) *)clonx_opencl_function(#function))

struct device {
    struct device *next;
    clonx_device *handle;
    cl_context context;
    cl_command_queue queue; /* for copies; runs have their own */
    const char *name;
    bool has_float64;
    struct pool pool; /* holds all of the above */
};

struct devices {
    const struct ort *ort;
    pid_t process; /* that started OpenCL */
    pthread_mutex_t mutex;
    struct device *first;
    struct device *usual; /* the one that no selector means, once it is open */
};

/* The selector is as for clonx_device_open. The device lasts until devices_close. */
OrtStatus *devices_get(struct devices *devices, const char *selector, struct device **device);
void devices_close(struct devices *devices);

/* Fails in a forked child, which has none of the driver's threads and would wait for ever. */
OrtStatus *devices_check_process(const struct devices *devices);

#endif
