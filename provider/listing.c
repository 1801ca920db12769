#include "provider/listing.h"

#include <inttypes.h>

/* ONNX Runtime wants each device to stand for hardware that it knows. It does not find every GPU,
 * and the CPU then stands in. */
static const OrtHardwareDevice *find_hardware(const OrtApi *api, const struct listing *listing,
                                              const cJSON *device)
{
    const bool is_gpu = strcmp(json_string_at(device, "kind"), "gpu") == 0;
    const OrtHardwareDevice *cpu = NULL;
    for (size_t i = 0; i < listing->hardware_count; i++) {
        const OrtHardwareDevice *hardware = listing->hardware[i];
        const OrtHardwareDeviceType type = api->HardwareDevice_Type(hardware);
        if (is_gpu && type == OrtHardwareDeviceType_GPU &&
            api->HardwareDevice_VendorId(hardware) == json_integer(device, "vendor_id"))
            return hardware;
        if (!cpu && type == OrtHardwareDeviceType_CPU)
            cpu = hardware;
    }
    return cpu;
}

DEFINE_RELEASE(release_pairs, KeyValuePairs)

static const OrtKeyValuePairs *describe(const struct scope *s, const cJSON *device, bool is_default)
{
    static const char *const keys[] = {"name", "kind", "vendor", "platform", "driver"};
    OrtKeyValuePairs *metadata = NULL;
    s->api->CreateKeyValuePairs(&metadata);
    scope_defer(s, release_pairs, metadata);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++)
        s->api->AddKeyValuePair(metadata, keys[i], json_string_at(device, keys[i]));
    s->api->AddKeyValuePair(metadata, "index",
                            scope_printf(s, "%" PRId64, json_integer(device, "index")));
    s->api->AddKeyValuePair(metadata, "default", is_default ? "1" : "0");
    return metadata;
}

/* The first counts as the default even if CLONX_DEVICE matches none, so that using it says so. */
static void add_device(const struct scope *s, struct listing *listing, const cJSON *device)
{
    const OrtHardwareDevice *hardware = find_hardware(s->api, listing, device);
    if (!hardware || listing->count == listing->capacity)
        return;
    OrtEpDevice **added = &listing->devices[listing->count];
    must(s, s->ort->ep->CreateEpDevice(listing->factory, hardware,
                                       describe(s, device, listing->count == 0), NULL, added));
    listing->count++;
    must(s, s->ort->ep->EpDevice_AddAllocatorInfo(*added, listing->allocators->on_device));
    must(s, s->ort->ep->EpDevice_AddAllocatorInfo(*added, listing->allocators->pinned));
}

static void add_devices(const struct scope *s, void *context)
{
    char *text = NULL;
    clonx_error *error = clonx_devices(&text);
    if (clonx_error_code(error) == CLONX_NO_DEVICE) {
        ort_log(s->ort, ORT_LOGGING_LEVEL_WARNING, "%s", clonx_error_message(error));
        clonx_error_free(error);
        return;
    }
    must(s, ort_runtime_error(s->ort, error));
    const cJSON *devices = scope_json(s, text, clonx_free);
    const cJSON *device = NULL;
    for (int wants_default = 1; wants_default >= 0; wants_default--)
        cJSON_ArrayForEach (device, devices)
            if (json_is_true(device, "default") == wants_default)
                add_device(s, context, device);
}

OrtStatus *list_devices(const struct ort *ort, struct listing *listing)
{
    return scope_run(ort, add_devices, listing);
}

const char *choose_device(const struct ort *ort, const OrtKeyValuePairs *const *metadata,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->api->GetKeyValue(metadata[i], "default"), "1") == 0)
            return NULL;
    return count > 0 ? ort->api->GetKeyValue(metadata[0], "index") : NULL;
}
