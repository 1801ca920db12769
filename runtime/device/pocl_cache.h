/* PoCL compiles into a folder and loads its kernels from there. It offers no device if it cannot
 * make that folder, and builds nothing if it cannot write to it. */
#ifndef RUNTIME_DEVICE_POCL_CACHE_H
#define RUNTIME_DEVICE_POCL_CACHE_H

#include "runtime/support/error.h"

/* Returns an error with this code that names the folder, or NULL if the folder can be written. */
clonx_error *clx_check_pocl_cache(int32_t code);

#endif
