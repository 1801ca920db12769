/* Lists, selects and opens devices. */
#include "runtime/device.h"

#include "runtime/abi.h"
#include "runtime/os.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PLATFORMS = 32
};

struct device_list {
    struct clx_description items[CLX_MOST_DEVICES];
    size_t count;
};

static void free_list(struct device_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clx_description_free(&list->items[i]);
}

/* A broken driver must not hide the others' devices, so only a lack of memory is an error. */
static clonx_error *list_platform(cl_platform_id platform, struct device_list *list)
{
    cl_device_id ids[CLX_MOST_DEVICES];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, CLX_MOST_DEVICES, ids, &count) != CL_SUCCESS)
        return NULL;
    for (cl_uint i = 0; i < count && i < CLX_MOST_DEVICES && list->count < CLX_MOST_DEVICES; i++) {
        clonx_error *error = clx_description_read(platform, ids[i], &list->items[list->count]);
        if (clonx_error_code(error) == CLONX_NO_MEMORY)
            return error;
        list->count += !error;
        clonx_error_free(error);
    }
    return NULL;
}

/* The list needs freeing either way. */
static clonx_error *list_devices(struct device_list *list)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
        count = 0;
    clonx_error *error = NULL;
    for (cl_uint i = 0; !error && i < count && i < MAX_PLATFORMS; i++)
        error = list_platform(platforms[i], list);
    if (error || list->count > 0)
        return error;
    return clx_error(
        CLONX_NO_DEVICE,
        "no OpenCL device: %s. Install your GPU's OpenCL driver (on Debian and Ubuntu: "
        "intel-opencl-icd, mesa-opencl-icd or nvidia-opencl-icd), or pocl-opencl-icd "
        "to run on the CPU. Mesa's driver also needs RUSTICL_ENABLE set, for example "
        "to radeonsi",
        count ? "the installed drivers report none" : "no driver is installed");
}

static const char *kind_name(const struct clx_description *about)
{
    return about->is_gpu ? "gpu" : "cpu";
}

static bool contains(const char *text, const char *part)
{
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && tolower((unsigned char)text[i]) == tolower((unsigned char)part[i]))
            i++;
        if (!part[i])
            return true;
    }
    return false;
}

static bool matches(const struct clx_description *about, size_t index, const char *selector)
{
    const size_t digits = strspn(selector, "0123456789");
    if (!selector[0])
        return true;
    if (!selector[digits] && digits <= 2)
        return strtoul(selector, NULL, 10) == index;
    if (strcmp(selector, "gpu") == 0 || strcmp(selector, "cpu") == 0)
        return strcmp(selector, kind_name(about)) == 0;
    return contains(about->name, selector) || contains(about->vendor, selector) ||
           contains(about->platform, selector) || contains(about->platform_version, selector);
}

static bool is_better(const struct clx_description *a, const struct clx_description *b)
{
    if (a->preference != b->preference)
        return a->preference > b->preference;
    return (uint64_t)a->compute_units * a->megahertz > (uint64_t)b->compute_units * b->megahertz;
}

static struct clx_description *select_device(struct device_list *list, const char *selector)
{
    struct clx_description *best = NULL;
    for (size_t i = 0; i < list->count; i++)
        if (matches(&list->items[i], i, selector) && (!best || is_better(&list->items[i], best)))
            best = &list->items[i];
    return best;
}

static const char *default_selector(void)
{
    const char *selector = getenv("CLONX_DEVICE");
    return selector ? selector : "";
}

static void write_device(struct clx_text *json, const struct clx_description *about, size_t index,
                         bool is_default)
{
    clx_json_raw(json, NULL, "{");
    clx_json_integer(json, "index", (int64_t)index);
    clx_json_string(json, "name", about->name);
    clx_json_string(json, "kind", kind_name(about));
    clx_json_raw(json, "default", is_default ? "true" : "false");
    clx_json_string(json, "vendor", about->vendor);
    clx_json_string(json, "platform", about->platform);
    clx_json_string(json, "driver", about->driver);
    clx_json_string(json, "version", about->version);
    clx_json_integer(json, "compute_units", about->compute_units);
    clx_json_integer(json, "memory_bytes", (int64_t)about->memory_bytes);
    clx_json_integer(json, "max_allocation_bytes", (int64_t)about->max_allocation);
    clx_json_integer(json, "local_bytes", (int64_t)about->local_bytes);
    clx_json_integer(json, "max_group_size", (int64_t)about->max_group_size);
    clx_json_integer(json, "vector_width", about->vector_width);
    clx_print(json, "}");
}

clonx_error *clonx_devices(char **json)
{
    if (!json)
        return clx_null_argument(__func__);
    *json = NULL;
    struct device_list list = {0};
    clonx_error *error = list_devices(&list);
    if (!error) {
        const struct clx_description *chosen = select_device(&list, default_selector());
        struct clx_text text = {0};
        clx_print(&text, "[");
        for (size_t i = 0; i < list.count; i++)
            write_device(&text, &list.items[i], i, &list.items[i] == chosen);
        clx_print(&text, "]");
        error = clx_export_json(&text, json);
    }
    free_list(&list);
    return error;
}

static clonx_error *no_match(const struct device_list *list, const char *selector, bool was_given)
{
    struct clx_text message = {0};
    clx_print(
        &message,
        "no OpenCL device matches '%s'%s; give the number or part of the name of one of these:",
        selector, was_given ? "" : " (from CLONX_DEVICE)");
    for (size_t i = 0; i < list->count; i++)
        clx_print(&message, "\n  %zu: %s (%s)", i, list->items[i].name, list->items[i].platform);
    return clx_error_from_text(CLONX_NO_DEVICE, &message);
}

/* Takes over the context, and on success the description. */
static clonx_error *adopt_context(cl_context context, struct clx_description *about,
                                  clonx_device **result)
{
    clonx_device *device = malloc(sizeof *device);
    if (!device) {
        (void)clReleaseContext(context);
        return clx_out_of_memory();
    }
    atomic_init(&device->references, 1);
    device->context = context;
    device->build_threads =
        about->compiles_at_launch || about->builds_serially ? 1 : clx_core_count();
    device->about = *about;
    *about = (struct clx_description){0};
    *result = device;
    return NULL;
}

static clonx_error *create_device(struct clx_description *about, clonx_device **result)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)about->platform_id, 0};
    cl_int status = CL_SUCCESS;
    cl_context context = clCreateContext(properties, 1, &about->id, NULL, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_error_wrap(clx_driver_error(status, "clCreateContext"), "%s", about->name);
    return adopt_context(context, about, result);
}

clonx_error *clonx_device_open(const char *selector, clonx_device **device)
{
    if (!device)
        return clx_null_argument(__func__);
    *device = NULL;
    const bool was_given = selector && selector[0];
    if (!was_given)
        selector = default_selector();
    struct device_list list = {0};
    clonx_error *error = list_devices(&list);
    if (!error) {
        struct clx_description *chosen = select_device(&list, selector);
        error = chosen ? create_device(chosen, device) : no_match(&list, selector, was_given);
    }
    free_list(&list);
    return error;
}

static bool has_device(cl_context context, cl_device_id id)
{
    cl_device_id ids[CLX_MOST_DEVICES];
    size_t bytes = 0;
    if (clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes) != CL_SUCCESS)
        return false;
    for (size_t i = 0; i < bytes / sizeof(cl_device_id); i++)
        if (ids[i] == id)
            return true;
    return false;
}

clonx_error *clonx_device_wrap(void *context, void *device_id, clonx_device **device)
{
    if (device)
        *device = NULL;
    if (!context || !device_id || !device)
        return clx_null_argument(__func__);
    if (!has_device(context, device_id))
        return clx_error(CLONX_INVALID, "the device is not one of the context's; give a cl_context "
                                        "and a cl_device_id that it was made with");
    cl_platform_id platform = NULL;
    const cl_int status =
        clGetDeviceInfo(device_id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clGetDeviceInfo");
    struct clx_description about;
    clonx_error *error = clx_description_read(platform, device_id, &about);
    if (error)
        return error;
    (void)clRetainContext(context);
    error = adopt_context(context, &about, device);
    clx_description_free(&about);
    return error;
}

void *clonx_device_context(const clonx_device *device)
{
    return device ? device->context : NULL;
}

void *clonx_device_id(const clonx_device *device)
{
    return device ? device->about.id : NULL;
}

void clonx_device_close(clonx_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    (void)clReleaseContext(device->context);
    clx_description_free(&device->about);
    free(device);
}
