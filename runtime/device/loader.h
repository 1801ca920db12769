/* OpenCL is found at run time, so that libclonx loads on a system that has none. A file that calls
 * OpenCL includes this header, which turns each call into one through a table. */
#ifndef RUNTIME_DEVICE_LOADER_H
#define RUNTIME_DEVICE_LOADER_H

#include "runtime/support/error.h"
#include "runtime/support/opencl.h"

/* Fills the table, once in a process. Whoever holds a device may count on that. */
clonx_error *clx_load_opencl(void);

/* How to get a driver on this system, as a sentence. */
extern const char clx_driver_remedy[];

/* A further function needs a line here, and one below. */
// clang-format off
#define CLX_OPENCL_FUNCTIONS(X) \
    X(clBuildProgram) \
    X(clCreateBuffer) \
    X(clCreateCommandQueue) \
    X(clCreateContext) \
    X(clCreateKernel) \
    X(clCreateProgramWithBinary) \
    X(clCreateProgramWithSource) \
    X(clEnqueueCopyBuffer) \
    X(clEnqueueMapBuffer) \
    X(clEnqueueMarker) \
    X(clEnqueueNDRangeKernel) \
    X(clEnqueueReadBuffer) \
    X(clEnqueueUnmapMemObject) \
    X(clEnqueueWriteBuffer) \
    X(clFinish) \
    X(clFlush) \
    X(clGetCommandQueueInfo) \
    X(clGetContextInfo) \
    X(clGetDeviceIDs) \
    X(clGetDeviceInfo) \
    X(clGetEventInfo) \
    X(clGetEventProfilingInfo) \
    X(clGetExtensionFunctionAddress) \
    X(clGetKernelWorkGroupInfo) \
    X(clGetMemObjectInfo) \
    X(clGetPlatformIDs) \
    X(clGetPlatformInfo) \
    X(clGetProgramBuildInfo) \
    X(clGetProgramInfo) \
    X(clReleaseCommandQueue) \
    X(clReleaseContext) \
    X(clReleaseEvent) \
    X(clReleaseKernel) \
    X(clReleaseMemObject) \
    X(clReleaseProgram) \
    X(clRetainCommandQueue) \
    X(clRetainContext) \
    X(clRetainEvent) \
    X(clRetainMemObject) \
    X(clRetainProgram) \
    X(clSetKernelArg) \
    X(clWaitForEvents)
// clang-format on

#define CLX_POINTER_TO(function) __typeof__(function) *function;
extern struct clx_opencl {
    CLX_OPENCL_FUNCTIONS(CLX_POINTER_TO)
} clx_opencl;

#define clBuildProgram(...) clx_opencl.clBuildProgram(__VA_ARGS__)
#define clCreateBuffer(...) clx_opencl.clCreateBuffer(__VA_ARGS__)
#define clCreateCommandQueue(...) clx_opencl.clCreateCommandQueue(__VA_ARGS__)
#define clCreateContext(...) clx_opencl.clCreateContext(__VA_ARGS__)
#define clCreateKernel(...) clx_opencl.clCreateKernel(__VA_ARGS__)
#define clCreateProgramWithBinary(...) clx_opencl.clCreateProgramWithBinary(__VA_ARGS__)
#define clCreateProgramWithSource(...) clx_opencl.clCreateProgramWithSource(__VA_ARGS__)
#define clEnqueueCopyBuffer(...) clx_opencl.clEnqueueCopyBuffer(__VA_ARGS__)
#define clEnqueueMapBuffer(...) clx_opencl.clEnqueueMapBuffer(__VA_ARGS__)
#define clEnqueueMarker(...) clx_opencl.clEnqueueMarker(__VA_ARGS__)
#define clEnqueueNDRangeKernel(...) clx_opencl.clEnqueueNDRangeKernel(__VA_ARGS__)
#define clEnqueueReadBuffer(...) clx_opencl.clEnqueueReadBuffer(__VA_ARGS__)
#define clEnqueueUnmapMemObject(...) clx_opencl.clEnqueueUnmapMemObject(__VA_ARGS__)
#define clEnqueueWriteBuffer(...) clx_opencl.clEnqueueWriteBuffer(__VA_ARGS__)
#define clFinish(...) clx_opencl.clFinish(__VA_ARGS__)
#define clFlush(...) clx_opencl.clFlush(__VA_ARGS__)
#define clGetCommandQueueInfo(...) clx_opencl.clGetCommandQueueInfo(__VA_ARGS__)
#define clGetContextInfo(...) clx_opencl.clGetContextInfo(__VA_ARGS__)
#define clGetDeviceIDs(...) clx_opencl.clGetDeviceIDs(__VA_ARGS__)
#define clGetDeviceInfo(...) clx_opencl.clGetDeviceInfo(__VA_ARGS__)
#define clGetEventInfo(...) clx_opencl.clGetEventInfo(__VA_ARGS__)
#define clGetEventProfilingInfo(...) clx_opencl.clGetEventProfilingInfo(__VA_ARGS__)
#define clGetExtensionFunctionAddress(...) clx_opencl.clGetExtensionFunctionAddress(__VA_ARGS__)
#define clGetKernelWorkGroupInfo(...) clx_opencl.clGetKernelWorkGroupInfo(__VA_ARGS__)
#define clGetMemObjectInfo(...) clx_opencl.clGetMemObjectInfo(__VA_ARGS__)
#define clGetPlatformIDs(...) clx_opencl.clGetPlatformIDs(__VA_ARGS__)
#define clGetPlatformInfo(...) clx_opencl.clGetPlatformInfo(__VA_ARGS__)
#define clGetProgramBuildInfo(...) clx_opencl.clGetProgramBuildInfo(__VA_ARGS__)
#define clGetProgramInfo(...) clx_opencl.clGetProgramInfo(__VA_ARGS__)
#define clReleaseCommandQueue(...) clx_opencl.clReleaseCommandQueue(__VA_ARGS__)
#define clReleaseContext(...) clx_opencl.clReleaseContext(__VA_ARGS__)
#define clReleaseEvent(...) clx_opencl.clReleaseEvent(__VA_ARGS__)
#define clReleaseKernel(...) clx_opencl.clReleaseKernel(__VA_ARGS__)
#define clReleaseMemObject(...) clx_opencl.clReleaseMemObject(__VA_ARGS__)
#define clReleaseProgram(...) clx_opencl.clReleaseProgram(__VA_ARGS__)
#define clRetainCommandQueue(...) clx_opencl.clRetainCommandQueue(__VA_ARGS__)
#define clRetainContext(...) clx_opencl.clRetainContext(__VA_ARGS__)
#define clRetainEvent(...) clx_opencl.clRetainEvent(__VA_ARGS__)
#define clRetainMemObject(...) clx_opencl.clRetainMemObject(__VA_ARGS__)
#define clRetainProgram(...) clx_opencl.clRetainProgram(__VA_ARGS__)
#define clSetKernelArg(...) clx_opencl.clSetKernelArg(__VA_ARGS__)
#define clWaitForEvents(...) clx_opencl.clWaitForEvents(__VA_ARGS__)

#endif
