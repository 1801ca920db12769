/* Behaves as libOpenCL-pixel.so does: it exports no OpenCL function, and hands out those of the
 * library that REAL_OPENCL names, once it is enabled. */
#include <dlfcn.h>
#include <stdlib.h>

static void *real;

void enableOpenCL(void)
{
    real = dlopen(getenv("REAL_OPENCL"), RTLD_NOW);
}

void *loadOpenCLPointer(const char *name)
{
    return real ? dlsym(real, name) : NULL;
}
