#include "provider/device/devices.h"

struct opening {
    const char *selector;
    struct pool pool;
    struct device *device;
};

static void close_handle(const OrtApi *api, void *handle)
{
    (void)api;
    clonx_device_close(handle);
}

static void release_queue(const OrtApi *api, void *queue)
{
    (void)api;
    (void)OPENCL(clReleaseCommandQueue)(queue);
}

static void describe(const struct scope *s, struct device *device)
{
    char *text = NULL;
    must(s, ort_runtime_error(s->ort, clonx_device_describe(device->handle, &text)));
    const cJSON *about = scope_json(s, text, clonx_free);
    device->name = json_string_at(about, "name");
    device->has_float64 = json_is_true(about, "float64");
}

static void open_device(const struct scope *s, void *context)
{
    struct opening *opening = context;
    const struct scope lasting = scope_into(s, &opening->pool);
    struct device *device = NEW(&lasting, struct device, 1);
    must(s, ort_runtime_error(s->ort, clonx_device_open(opening->selector, &device->handle)));
    scope_defer(&lasting, close_handle, device->handle);
    describe(&lasting, device);

    cl_int status = CL_SUCCESS;
    device->context = clonx_device_context(device->handle);
    device->queue =
        OPENCL(clCreateCommandQueue)(device->context, clonx_device_id(device->handle), 0, &status);
    must(s, ort_opencl_error(s->ort, status, "making a queue"));
    scope_defer(&lasting, release_queue, device->queue);
    device->pool = opening->pool;
    opening->device = device;
}

/* Only libclonx knows what a selector means, so the device is opened to see if it is a new one. */
static OrtStatus *find_or_add(struct devices *devices, const char *selector, struct device **found)
{
    struct opening opening = {.selector = selector};
    OrtStatus *status = scope_run(devices->ort, open_device, &opening);
    *found = status ? NULL : devices->first;
    while (*found && clonx_device_id((*found)->handle) != clonx_device_id(opening.device->handle))
        *found = (*found)->next;
    if (status || *found) {
        pool_release(&opening.pool, devices->ort->api);
        return status;
    }
    opening.device->next = devices->first;
    *found = devices->first = opening.device;
    return NULL;
}

OrtStatus *devices_check_process(const struct devices *devices)
{
    if (getpid() == devices->process)
        return NULL;
    return ort_error(devices->ort, ORT_FAIL,
                     "OpenCL cannot be used after a fork from a process that had used it; start "
                     "workers by spawning, or fork before the first session is made");
}

OrtStatus *devices_get(struct devices *devices, const char *selector, struct device **device)
{
    TRY(devices_check_process(devices));
    OrtStatus *status = NULL;
    pthread_mutex_lock(&devices->mutex);
    if (selector || !devices->usual)
        status = find_or_add(devices, selector, selector ? device : &devices->usual);
    if (!selector)
        *device = devices->usual;
    pthread_mutex_unlock(&devices->mutex);
    return status;
}

void devices_close(struct devices *devices)
{
    while (devices->first) {
        struct device *device = devices->first;
        devices->first = device->next;
        pool_release(&device->pool, devices->ort->api);
    }
}
