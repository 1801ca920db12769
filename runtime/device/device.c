/* Lists, selects and opens devices. */
#include "runtime/device/device.h"

#include "runtime/device/driver_notes.h"
#include "runtime/device/loader.h"
#include "runtime/device/pocl_cache.h"
#include "runtime/device/ranking.h"
#include "runtime/device/spares.h"
#include "runtime/device/verdict.h"
#include "runtime/support/abi.h"
#include "runtime/support/os.h"

#include <stdlib.h>

enum {
    MAX_PLATFORMS = 32
};

static void free_list(struct clx_device_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        clx_description_free(&list->items[i]);
}

/* A broken driver must not hide the others' devices, so only a lack of memory is an error. */
static clonx_error *list_platform(cl_platform_id platform, struct clx_device_list *list)
{
    cl_device_id ids[CLX_MOST_DEVICES];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, CLX_MOST_DEVICES, ids, &count) != CL_SUCCESS)
        count = 0;
    list->lacks_pocl |= count == 0 && clx_is_pocl(platform);
    for (cl_uint i = 0; i < count && i < CLX_MOST_DEVICES && list->count < CLX_MOST_DEVICES; i++) {
        clonx_error *error = clx_description_read(platform, ids[i], &list->items[list->count]);
        if (clonx_error_code(error) == CLONX_NO_MEMORY)
            return error;
        list->items[list->count].index = list->count;
        list->count += !error;
        clonx_error_free(error);
    }
    return NULL;
}

/* The list needs freeing either way. */
static clonx_error *list_devices(struct clx_device_list *list)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0;
    clonx_error *error = clx_load_opencl();
    if (!error && clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
        count = 0;
    for (cl_uint i = 0; !error && i < count && i < MAX_PLATFORMS; i++)
        error = list_platform(platforms[i], list);
    if (error || list->count > 0)
        return error;
    error = list->lacks_pocl ? clx_check_pocl_cache(CLONX_NO_DEVICE) : NULL;
    if (error)
        return error;
    return clx_error(CLONX_NO_DEVICE, "no OpenCL device: %s. %s",
                     count ? "the installed drivers report none" : "no driver is installed",
                     clx_driver_remedy);
}

/* Reads it into `text`, which the caller frees. */
static const char *default_selector(struct clx_text *text)
{
    clx_print_environment(text, "CLONX_DEVICE");
    return clx_text_string(text);
}

/* Leaves the object open. */
static void write_device(struct clx_text *json, const struct clx_description *about)
{
    clx_json_raw(json, NULL, "{");
    clx_json_integer(json, "index", (int64_t)about->index);
    clx_json_string(json, "name", about->title);
    clx_json_string(json, "short_name", about->name);
    clx_json_string(json, "kind", clx_device_kind(about));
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
    clx_json_integer(json, "vendor_id", about->vendor_id);
    clx_json_raw(json, "float64", clx_has_extension(about, "cl_khr_fp64") ? "true" : "false");
    clx_json_string(json, "matrix_units", about->matrix_units);
    clx_write_cached_verdicts(json, about);
}

clonx_error *clonx_devices(char **json)
{
    if (!json)
        return clx_null_argument(__func__);
    *json = NULL;
    struct clx_device_list list = {0};
    clonx_error *error = list_devices(&list);
    if (!error) {
        struct clx_text usual = {0};
        const struct clx_ranking ranking = clx_rank_devices(&list, default_selector(&usual));
        struct clx_text text = {.failed = usual.failed};
        free(usual.data);
        clx_print(&text, "[");
        for (size_t i = 0; i < list.count; i++) {
            const bool is_default = ranking.count > 0 && i == ranking.items[0];
            write_device(&text, &list.items[i]);
            clx_json_raw(&text, "default", is_default ? "true" : "false");
            clx_print(&text, "}");
        }
        clx_print(&text, "]");
        error = clx_export_json(&text, json);
    }
    free_list(&list);
    return error;
}

static clonx_error *no_match(const struct clx_device_list *list, const char *selector,
                             bool was_given)
{
    struct clx_text message = {0};
    clx_print(
        &message,
        "no OpenCL device matches '%s'%s; give the number or part of the name of one of these:",
        selector, was_given ? "" : " (from CLONX_DEVICE)");
    for (size_t i = 0; i < list->count; i++)
        clx_print(&message, "\n  %zu: %s (%s)", i, list->items[i].title, list->items[i].platform);
    clonx_error *cache = list->lacks_pocl ? clx_check_pocl_cache(CLONX_NO_DEVICE) : NULL;
    if (cache)
        clx_print(&message, "\n%s", clonx_error_message(cache));
    clonx_error_free(cache);
    return clx_error_from_text(CLONX_NO_DEVICE, &message);
}

/* Takes over the context, and on success the description. */
static clonx_error *adopt_context(cl_context context, struct clx_description *about,
                                  clonx_device **result)
{
    clonx_device *device = calloc(1, sizeof *device);
    if (device)
        device->trial_mutex = clx_mutex_create();
    if (!device || !device->trial_mutex) {
        free(device);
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

clonx_error *clx_create_device(struct clx_description *about, clonx_device **result)
{
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)about->platform_id, 0};
    cl_int status = CL_SUCCESS;
    cl_context context =
        clCreateContext(properties, 1, &about->id, clx_take_note, about->id, &status);
    if (status != CL_SUCCESS)
        return clx_error_wrap(clx_add_note(about, clx_driver_error(status, "clCreateContext")),
                              "%s", about->title);
    return adopt_context(context, about, result);
}

clonx_error *clonx_device_open(const char *selector, clonx_device **device)
{
    if (!device)
        return clx_null_argument(__func__);
    *device = NULL;
    const bool was_given = selector && selector[0];
    struct clx_text usual = {0};
    if (!was_given)
        selector = default_selector(&usual);
    struct clx_device_list list = {0};
    clonx_error *error = usual.failed ? clx_out_of_memory() : list_devices(&list);
    if (!error) {
        const struct clx_ranking ranking = clx_rank_devices(&list, selector);
        error = ranking.count > 0 ? clx_open_best(&list, &ranking, device)
                                  : no_match(&list, selector, was_given);
    }
    free(usual.data);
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
    clonx_error *error = clx_load_opencl();
    if (error)
        return error;
    if (!has_device(context, device_id))
        return clx_error(CLONX_INVALID, "the device is not one of the context's; give a cl_context "
                                        "and a cl_device_id that it was made with");
    cl_platform_id platform = NULL;
    const cl_int status =
        clGetDeviceInfo(device_id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clGetDeviceInfo");
    struct clx_description about;
    error = clx_description_read(platform, device_id, &about);
    if (error)
        return error;
    (void)clRetainContext(context);
    error = adopt_context(context, &about, device);
    clx_description_free(&about);
    return error;
}

void *clonx_device_context(const clonx_device *device)
{
    return device ? clx_settle_device(device)->context : NULL;
}

void *clonx_device_id(const clonx_device *device)
{
    return device ? clx_settle_device(device)->about.id : NULL;
}

clonx_error *clonx_device_describe(const clonx_device *device, char **json)
{
    if (!device || !json)
        return clx_null_argument(__func__);
    struct clx_text text = {0};
    write_device(&text, &clx_settle_device(device)->about);
    clx_print(&text, "}");
    return clx_export_json(&text, json);
}

void clonx_device_close(clonx_device *device)
{
    if (!device || atomic_fetch_sub(&device->references, 1) != 1)
        return;
    clx_spares_free(device->spares);
    clx_mutex_free(device->trial_mutex);
    clonx_error_free(device->passed_over);
    (void)clReleaseContext(device->context);
    clx_description_free(&device->about);
    free(device);
}
