/* NVIDIA's driver generates machine code under a lock, so threads cannot share out a large build.
 * Processes can. A worker is a run of the clonx command that builds one program into the cache, and
 * ends. It reports nothing: if the program is not there afterwards, the caller builds it. */
#ifndef RUNTIME_DEVICE_WORKERS_H
#define RUNTIME_DEVICE_WORKERS_H

#include "runtime/bundle.pb-c.h"
#include "runtime/device/device.h"

/* How many may run at once, among all the processes that share a cache. */
size_t clx_worker_limit(void);
/* Returns when the worker has ended. `entry` is the path that the program will have. `binary`
 * is empty, or the text that the driver has made of the source before. */
void clx_run_worker(const clonx_device *device, const char *source, ProtobufCBinaryData binary,
                    const Bundle__Plan *plan, const clonx_model_options *options,
                    const char *entry);

#endif
