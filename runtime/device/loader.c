#include "runtime/device/loader.h"

#include "runtime/support/os.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(_WIN32)
#define LIBRARIES "OpenCL.dll\0"
#define LOADER_REMEDY ""
const char clx_driver_remedy[] = "Install your GPU's driver from AMD, Intel or NVIDIA, which "
                                 "includes OpenCL";
#elif defined(__APPLE__)
#define LIBRARIES "/System/Library/Frameworks/OpenCL.framework/OpenCL\0"
#define LOADER_REMEDY ""
const char clx_driver_remedy[] = "clonx needs the OpenCL framework of macOS, and a GPU that it "
                                 "supports";
#else
/* Linux's loader, and then what the makers of phones and boards call their drivers. */
#define LIBRARIES                                                                                  \
    "libOpenCL.so.1\0libOpenCL-pixel.so\0libOpenCL-car.so\0libOpenCL.so\0libGLES_mali.so\0"        \
    "libmali.so\0libPVROCL.so\0"
#ifdef __ANDROID__
#define LOADER_REMEDY ""
const char clx_driver_remedy[] =
    "An app's manifest must name libOpenCL.so and libOpenCL-pixel.so in <uses-native-library>, "
    "and the phone's maker must offer one of them to apps";
#else
#define LOADER_REMEDY "; install ocl-icd-libopencl1 on Debian and Ubuntu, or ocl-icd elsewhere"
const char clx_driver_remedy[] =
    "Install your GPU's OpenCL driver (on Debian and Ubuntu: intel-opencl-icd, mesa-opencl-icd or "
    "nvidia-opencl-icd), or pocl-opencl-icd to run on the CPU. Mesa's driver also needs "
    "RUSTICL_ENABLE set, for example to radeonsi";
#endif
#endif

/* Lists of strings are packed, as an array of pointers would need a relocation for each. */
#define NAME_OF(function) #function "\0"
#define each_string(string, list)                                                                  \
    for (const char *string = list; *string; string += strlen(string) + 1)

enum state {
    UNTRIED,
    LOADING,
    TRIED
};

enum {
    PAUSE_NANOSECONDS = 1000000
};

struct clx_opencl clx_opencl;

static atomic_int state;
static struct {
    /* The application's own OpenCL comes first, and so does a tool that is preloaded to stand in
     * front of it, such as Oclgrind. */
    bool is_in_process;
    void *library;
    void *(*ask_library)(const char *name); /* Google's libraries export only this */
    bool is_whole;
    char failure[256];
} found;

static clonx_function *find(const char *name)
{
    clonx_function *function = found.is_in_process ? clx_find_function(NULL, name) : NULL;
    if (function || !found.library)
        return function;
    return found.ask_library ? (clonx_function *)found.ask_library(name)
                             : clx_find_function(found.library, name);
}

/* Returns the name of a function that is missing, or NULL. */
static const char *fill_table(void)
{
    char *slot = (char *)&clx_opencl;
    each_string (name, CLX_OPENCL_FUNCTIONS(NAME_OF)) {
        clonx_function *function = find(name);
        if (!function)
            return name;
        memcpy(slot, (const void *)&function, sizeof function);
        slot += sizeof function;
    }
    return NULL;
}

static void try_library(const char *name)
{
    struct clx_text why = {0};
    /* A preloaded tool passes calls on to whichever library is visible after it. */
    found.library = clx_open_library(name, found.is_in_process, &why);
    if (found.library) {
        clonx_function *enable = clx_find_function(found.library, "enableOpenCL");
        if (enable)
            enable();
        found.ask_library =
            (void *(*)(const char *))clx_find_function(found.library, "loadOpenCLPointer");
    }
    const char *missing = fill_table();
    found.is_whole = !missing;
    if (missing && found.library)
        (void)snprintf(found.failure, sizeof found.failure, "%s lacks %s", name, missing);
    else if (!found.failure[0] && why.data)
        (void)snprintf(found.failure, sizeof found.failure, "%s", why.data);
    free(why.data);
}

static bool has_opencl(void)
{
    int seen = UNTRIED;
    if (atomic_compare_exchange_strong(&state, &seen, LOADING)) {
        each_string (name, CLX_OPENCL_FUNCTIONS(NAME_OF))
            found.is_in_process |= clx_find_function(NULL, name) != NULL;
        each_string (name, LIBRARIES)
            if (!found.is_whole)
                try_library(name);
        atomic_store(&state, TRIED);
    }
    while (atomic_load(&state) != TRIED)
        clx_sleep(PAUSE_NANOSECONDS);
    return found.is_whole;
}

clonx_error *clx_load_opencl(void)
{
    if (has_opencl())
        return NULL;
    return clx_error(CLONX_NO_DEVICE,
                     "OpenCL is not installed, or is broken (%s)" LOADER_REMEDY ". %s",
                     found.failure, clx_driver_remedy);
}

clonx_function *clonx_opencl_function(const char *name)
{
    return name && has_opencl() ? find(name) : NULL;
}
