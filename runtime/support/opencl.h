/* Includes OpenCL's headers at version 1.1, so that a call from a later version does not
 * compile. */
#ifndef RUNTIME_SUPPORT_OPENCL_H
#define RUNTIME_SUPPORT_OPENCL_H

#undef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 110

#if defined(__APPLE__) && !__has_include(<CL/cl.h>)
#define CL_SILENCE_DEPRECATION
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#endif
