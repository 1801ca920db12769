/* Mesa's llvmpipe allows a work-item 65,535 loop iterations in all. After those, it silently ends
 * every loop after one iteration. So on such a device each kernel gets a final loop that detects
 * this, and one more argument: the fault buffer, in which it reports it. */
#ifndef RUNTIME_MODEL_LOOP_GUARD_H
#define RUNTIME_MODEL_LOOP_GUARD_H

#include "runtime/model/model.h"

/* Appends the source of the manifest's kernel at `index`, guarded if the device needs that, or
 * ready to run in pieces if it has a watchdog. */
void clx_print_kernel(struct clx_text *source, const clonx_device *device,
                      const Bundle__Manifest *manifest, size_t index);
/* Sets the argument that follows the kernel's own `count`, if it has one. */
cl_int clx_bind_loop_guard(const clonx_device *device, cl_kernel kernel, size_t count,
                           cl_mem fault);
/* The error that a fault buffer's contents stand for, or NULL if no guard wrote them. */
clonx_error *clx_loop_guard_error(const clonx_model *model, cl_int fault);

#endif
