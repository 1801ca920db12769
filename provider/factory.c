/* The plug-in's entry points, and its factory: what ONNX Runtime holds while the library is
 * registered. The factory owns the devices and the memory, which all sessions share. */
#include "provider/device/transfer.h"
#include "provider/listing.h"
#include "provider/session/ep.h"

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

struct factory {
    OrtEpFactory base;
    struct ort ort;
    struct devices devices;
    struct memory memory;
    struct allocators allocators;
    struct transfer transfer;
};

static const char *get_name(const OrtEpFactory *base)
{
    (void)base;
    return PROVIDER_NAME;
}

static const char *get_vendor(const OrtEpFactory *base)
{
    (void)base;
    return "clonx";
}

static uint32_t get_vendor_id(const OrtEpFactory *base)
{
    (void)base;
    return MEMORY_VENDOR_ID;
}

static const char *get_version(const OrtEpFactory *base)
{
    (void)base;
    return VERSION_TEXT(CLONX_VERSION_MAJOR, CLONX_VERSION_MINOR, CLONX_VERSION_PATCH);
}

static bool is_stream_aware(const OrtEpFactory *base)
{
    (void)base;
    return false;
}

static OrtStatus *get_devices(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
                              size_t hardware_count, OrtEpDevice **devices, size_t capacity,
                              size_t *count)
{
    struct factory *factory = (struct factory *)base;
    struct listing listing = {
        base, &factory->allocators, hardware, hardware_count, devices, capacity, 0};
    OrtStatus *status = list_devices(&factory->ort, &listing);
    *count = listing.count;
    return status;
}

static OrtStatus *create_ep(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep)
{
    (void)hardware;
    struct factory *factory = (struct factory *)base;
    return ep_create(&factory->allocators, options, logger,
                     choose_device(&factory->ort, metadata, count), ep);
}

static void release_ep(OrtEpFactory *base, OrtEp *ep)
{
    (void)base;
    ep_destroy(ep);
}

static OrtStatus *create_allocator(OrtEpFactory *base, const OrtMemoryInfo *info,
                                   const OrtKeyValuePairs *options, OrtAllocator **allocator)
{
    (void)options;
    return allocator_create(&((struct factory *)base)->allocators, info, NULL, allocator);
}

static void release_allocator(OrtEpFactory *base, OrtAllocator *allocator)
{
    (void)base;
    free(allocator);
}

static OrtStatus *get_transfer(OrtEpFactory *base, OrtDataTransferImpl **transfer)
{
    *transfer = &((struct factory *)base)->transfer.base;
    return NULL;
}

static const OrtEpFactory functions = {
    .ort_version_supported = OLDEST_RELEASE,
    .GetName = get_name,
    .GetVendor = get_vendor,
    .GetVendorId = get_vendor_id,
    .GetVersion = get_version,
    .GetSupportedDevices = get_devices,
    .CreateEp = create_ep,
    .ReleaseEp = release_ep,
    .CreateAllocator = create_allocator,
    .ReleaseAllocator = release_allocator,
    .CreateDataTransfer = get_transfer,
    .IsStreamAware = is_stream_aware,
};

/* The N of "1.N.0". */
static int release_of(const char *version)
{
    char *end = NULL;
    const long major = strtol(version, &end, 10);
    return major == 1 && *end == '.' ? (int)strtol(end + 1, NULL, 10) : INT32_MAX;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *base)
{
    struct factory *factory = (struct factory *)base;
    allocators_close(&factory->allocators);
    memory_close(&factory->memory);
    devices_close(&factory->devices);
    free(factory);
    return NULL;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *host, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count)
{
    (void)name;
    const int release = release_of(host->GetVersionString());
    const int version = release < RELEASE_THAT_TELLS_RANKS ? release : RELEASE_THAT_TELLS_RANKS;
    struct ort ort = {host->GetApi((uint32_t)version), NULL, logger, release};
    if (release < OLDEST_RELEASE || capacity == 0)
        return ort_error(&ort, ORT_NOT_IMPLEMENTED,
                         PROVIDER_NAME " needs ONNX Runtime 1.%d or later", OLDEST_RELEASE);
    ort.ep = ort.api->GetEpApi();
    struct factory *factory = malloc(sizeof *factory);
    if (!factory)
        return ort_out_of_memory(&ort);
    *factory = (struct factory){
        .base = functions,
        .ort = ort,
        .devices = {&factory->ort, getpid(), .mutex = PTHREAD_MUTEX_INITIALIZER},
        .memory = {&factory->ort, .mutex = PTHREAD_MUTEX_INITIALIZER},
        .allocators = {&factory->devices, .memory = &factory->memory},
        .transfer = transfer_over(&factory->devices, &factory->memory),
    };
    OrtStatus *status = allocators_open(&factory->allocators);
    if (status) {
        ReleaseEpFactory(&factory->base);
        return status;
    }
    factories[0] = &factory->base;
    *count = 1;
    return NULL;
}
