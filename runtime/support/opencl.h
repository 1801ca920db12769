/* Includes OpenCL's headers at version 1.1, so that a call from a later version does not
 * compile. */
#ifndef RUNTIME_SUPPORT_OPENCL_H
#define RUNTIME_SUPPORT_OPENCL_H

#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 110

#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#endif
