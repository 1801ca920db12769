/* Asks the driver about a device, and notes which workarounds that driver needs. */
#include "runtime/device/chips.h"
#include "runtime/device/loader.h"
#include "runtime/device/watchdog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static const char pocl[] = "Portable Computing Language";

/* CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, which the 1.1 headers lack. */
enum {
    EXACT_DIVISION = 1 << 7
};

/* From cl_nv_device_attribute_query and cl_amd_device_attribute_query. */
enum {
    COMPUTE_CAPABILITY_MAJOR = 0x4000,
    COMPUTE_CAPABILITY_MINOR = 0x4001,
    BOARD_NAME = 0x4038
};

/* The first failure sticks, so a run of queries needs one check. */
struct query {
    struct clx_description *about;
    cl_int status;
};

static void query_value(struct query *q, cl_device_info what, void *value, size_t bytes)
{
    if (q->status == CL_SUCCESS)
        q->status = clGetDeviceInfo(q->about->id, what, bytes, value, NULL);
}

static cl_int get_info(const struct query *q, cl_uint what, size_t bytes, char *text,
                       size_t *needed)
{
    if (what == CL_PLATFORM_NAME || what == CL_PLATFORM_VERSION)
        return clGetPlatformInfo(q->about->platform_id, what, bytes, text, needed);
    return clGetDeviceInfo(q->about->id, what, bytes, text, needed);
}

static char *query_text(struct query *q, cl_uint what)
{
    size_t bytes = 0;
    if (q->status == CL_SUCCESS)
        q->status = get_info(q, what, 0, NULL, &bytes);
    if (q->status != CL_SUCCESS)
        return NULL;
    char *text = calloc(bytes + 1, 1);
    q->status = text ? get_info(q, what, bytes + 1, text, NULL) : CL_OUT_OF_HOST_MEMORY;
    return text;
}

static void query_limits(struct query *q)
{
    struct clx_description *about = q->about;
    size_t item_sizes[16] = {0};
    query_value(q, CL_DEVICE_VENDOR_ID, &about->vendor_id, sizeof(cl_uint));
    query_value(q, CL_DEVICE_MAX_COMPUTE_UNITS, &about->compute_units, sizeof(cl_uint));
    query_value(q, CL_DEVICE_MAX_CLOCK_FREQUENCY, &about->megahertz, sizeof(cl_uint));
    query_value(q, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, &about->vector_width, sizeof(cl_uint));
    query_value(q, CL_DEVICE_ADDRESS_BITS, &about->address_bits, sizeof(cl_uint));
    query_value(q, CL_DEVICE_GLOBAL_MEM_SIZE, &about->memory_bytes, sizeof(cl_ulong));
    query_value(q, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &about->max_allocation, sizeof(cl_ulong));
    query_value(q, CL_DEVICE_LOCAL_MEM_SIZE, &about->local_bytes, sizeof(cl_ulong));
    query_value(q, CL_DEVICE_MAX_WORK_GROUP_SIZE, &about->max_group_size, sizeof(size_t));
    query_value(q, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes, sizeof item_sizes);
    if (item_sizes[0] < about->max_group_size)
        about->max_group_size = item_sizes[0];
}

static enum clx_class class_of(const struct clx_description *about, cl_device_type type)
{
    if (about->cuts_loops_short || strstr(about->name, "Oclgrind") ||
        strstr(about->name, "FPGA Emulation"))
        return CLX_EMULATOR;
    if (type & CL_DEVICE_TYPE_CPU)
        return CLX_CPU;
    if (type & CL_DEVICE_TYPE_GPU)
        return about->shares_memory ? CLX_INTEGRATED_GPU : CLX_DISCRETE_GPU;
    return CLX_ACCELERATOR;
}

static void classify(struct query *q)
{
    struct clx_description *about = q->about;
    cl_device_type type = 0;
    cl_bool shares_memory = CL_FALSE;
    size_t timer_resolution = 0;
    query_value(q, CL_DEVICE_TYPE, &type, sizeof type);
    query_value(q, CL_DEVICE_HOST_UNIFIED_MEMORY, &shares_memory, sizeof shares_memory);
    query_value(q, CL_DEVICE_PROFILING_TIMER_RESOLUTION, &timer_resolution, sizeof(size_t));
    if (q->status != CL_SUCCESS)
        return;

    about->cuts_loops_short = strstr(about->name, "llvmpipe");
    const bool is_oclgrind = strstr(about->name, "Oclgrind");
    about->is_clover = strstr(about->platform, "Clover");
    about->is_mesa = about->is_clover || strstr(about->platform, "rusticl");
    about->builds_serially = is_oclgrind || about->is_mesa;
    about->needs_workers = strncmp(about->vendor, "NVIDIA", strlen("NVIDIA")) == 0;
    about->has_timer = timer_resolution > 0;
    about->shares_memory = shares_memory;
    about->device_class = class_of(about, type);
    about->is_gpu = about->device_class > CLX_CPU;

    /* PoCL has a cache of its own, and compiles every kernel once more to export a binary. */
    about->compiles_at_launch = strstr(about->platform, pocl);
    about->saves_binaries = about->device_class != CLX_EMULATOR && !about->compiles_at_launch;

    /* Oclgrind's search for uninitialised values also fails on optimised code. */
    about->keeps_buffers = is_oclgrind && getenv("OCLGRIND_UNINITIALIZED");
}

/* AMD's driver names a device after its instruction set, such as gfx1032. Mesa has no such query.
 */
static void find_title(struct query *q)
{
    struct clx_description *about = q->about;
    if (q->status != CL_SUCCESS)
        return;
    char board[256] = "";
    if (strcmp(about->family, "amd") == 0 &&
        clGetDeviceInfo(about->id, BOARD_NAME, sizeof board - 1, board, NULL) != CL_SUCCESS)
        board[0] = '\0';
    struct clx_text title = {0};
    if (strstr(about->name, board))
        clx_print(&title, "%s", about->name);
    else
        clx_print(&title, "%s (%s)", board, about->name);
    about->title = title.data;
    if (title.failed)
        q->status = CL_OUT_OF_HOST_MEMORY;
}

static cl_uint query_compute_capability(struct query *q)
{
    cl_uint major = 0;
    cl_uint minor = 0;
    if (q->status == CL_SUCCESS &&
        clx_has_word(q->about->extensions, "cl_nv_device_attribute_query")) {
        query_value(q, COMPUTE_CAPABILITY_MAJOR, &major, sizeof major);
        query_value(q, COMPUTE_CAPABILITY_MINOR, &minor, sizeof minor);
    }
    return major * 10 + minor;
}

/* The option that lets kernels use this CPU's dot product of bytes. PoCL as distributions build it
 * compiles for an older kind of core, so its own macros do not tell. */
static const char *find_vnni_option(const struct clx_description *about)
{
    if (about->device_class != CLX_CPU || !about->shares_memory || !strstr(about->platform, pocl))
        return "";
#ifdef __x86_64__
    unsigned r[4];
    if (__get_cpuid_count(7, 0, &r[0], &r[1], &r[2], &r[3]) && (r[2] & 1 << 11))
        return " -DCLONX_AVX512_VNNI";
    if (__get_cpuid_count(7, 1, &r[0], &r[1], &r[2], &r[3]) && (r[0] & 1 << 4))
        return " -DCLONX_AVX_VNNI";
#endif
    return "";
}

/* Some drivers print warnings on stderr. Without CLONX_DIVIDES_EXACTLY, kernels mend the quotients
 * whose last bit matters. CLONX_NVIDIA and CLONX_SUBGROUP tell them which instructions they may
 * use. */
static void choose_build_options(struct query *q)
{
    cl_device_fp_config floats = 0;
    query_value(q, CL_DEVICE_SINGLE_FP_CONFIG, &floats, sizeof floats);
    const char *options = "";
    if (q->about->keeps_buffers)
        options = " -cl-opt-disable -DCLONX_CHECKS_INITIALISATION";
    else if (floats & EXACT_DIVISION)
        options = " -cl-fp32-correctly-rounded-divide-sqrt -DCLONX_DIVIDES_EXACTLY";
    char chip[32] = "";
    if (q->about->compute_capability > 0)
        snprintf(chip, sizeof chip, " -DCLONX_NVIDIA=%u", q->about->compute_capability);
    else if (q->about->least_subgroup > 0)
        snprintf(chip, sizeof chip, " -DCLONX_SUBGROUP=%u", q->about->least_subgroup);
    snprintf(q->about->build_options, sizeof q->about->build_options, "-w%s%s%s", options, chip,
             find_vnni_option(q->about));
}

clonx_error *clx_description_read(cl_platform_id platform, cl_device_id id,
                                  struct clx_description *about)
{
    *about = (struct clx_description){.platform_id = platform, .id = id};
    struct query q = {about, CL_SUCCESS};
    about->name = query_text(&q, CL_DEVICE_NAME);
    about->vendor = query_text(&q, CL_DEVICE_VENDOR);
    about->platform = query_text(&q, CL_PLATFORM_NAME);
    about->platform_version = query_text(&q, CL_PLATFORM_VERSION);
    about->driver = query_text(&q, CL_DRIVER_VERSION);
    about->version = query_text(&q, CL_DEVICE_VERSION);
    about->extensions = query_text(&q, CL_DEVICE_EXTENSIONS);
    query_limits(&q);
    classify(&q);
    about->compute_capability = query_compute_capability(&q);
    if (q.status == CL_SUCCESS)
        clx_recognise_chip(about);
    choose_build_options(&q);
    find_title(&q);
    about->has_watchdog = q.status == CL_SUCCESS && clx_has_watchdog(about);
    if (q.status == CL_SUCCESS)
        return NULL;
    clx_description_free(about);
    return clx_driver_error(q.status, "clGetDeviceInfo");
}

void clx_description_free(struct clx_description *about)
{
    free(about->name);
    free(about->title);
    free(about->vendor);
    free(about->platform);
    free(about->platform_version);
    free(about->driver);
    free(about->version);
    free(about->extensions);
    *about = (struct clx_description){0};
}

bool clx_has_extension(const struct clx_description *about, const char *extension)
{
    return clx_has_word(about->extensions, extension) ||
           clx_has_word(about->matrix_units, extension);
}

bool clx_is_pocl(cl_platform_id platform)
{
    char name[sizeof pocl + 1] = "";
    return clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof pocl, name, NULL) == CL_SUCCESS &&
           strcmp(name, pocl) == 0;
}
