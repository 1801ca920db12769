/* A cache entry's file is named after its key. It holds a checksum that is seeded with that key,
 * followed by the driver's binary. The checksum matters because drivers crash on damaged binaries,
 * and run stale ones wrongly. */
#include "runtime/device/program.h"

#include "runtime/bundle/format.h"
#include "runtime/device/cache.h"
#include "runtime/device/driver_notes.h"
#include "runtime/device/loader.h"
#include "runtime/device/pocl_cache.h"
#include "runtime/device/spares.h"
#include "runtime/device/workers.h"
#include "runtime/support/checksum.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHECKSUM_BYTES = sizeof(uint64_t),
    LONGEST_LOG = 2000
};

struct entry {
    struct clx_text path;
    uint64_t seed;
};

static uint64_t add_text(uint64_t key, const char *text)
{
    return clx_checksum(text, strlen(text), key);
}

uint64_t clx_device_key(const struct clx_description *about)
{
    const char *const parts[] = {about->build_options,   about->name,   about->vendor,
                                 about->version,         about->driver, about->platform,
                                 about->platform_version};
    uint64_t key = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        key = add_text(key, parts[i]);
    return key;
}

static uint64_t source_key(uint64_t device_key, const char *source, const Bundle__Plan *plan)
{
    uint64_t key = add_text(device_key, source);
    for (size_t i = 0; i < plan->n_binary_edits; i++)
        key = add_text(add_text(key, plan->binary_edits[i]->find), plan->binary_edits[i]->replace);
    return key;
}

/* False if the cache is not to be used. An entry is cheap to make again, so unlike a bundle's
 * program it does not outlast an update of the system. */
static bool locate_entry(const struct clx_description *about, const char *source,
                         const Bundle__Plan *plan, const clonx_model_options *options,
                         struct entry *entry)
{
    if (!about->saves_binaries || !clx_locate_cache(&entry->path, options))
        return false;
    struct clx_text system = {0};
    clx_print_system_version(&system);
    const uint64_t device_key = add_text(clx_device_key(about), clx_text_string(&system));
    free(system.data);
    entry->seed = source_key(device_key, source, plan);
    clx_print(&entry->path, "/%016" PRIx64 "%016" PRIx64 CACHE_PROGRAM_SUFFIX, device_key,
              entry->seed);
    return !system.failed && !entry->path.failed;
}

static cl_int build(const clonx_device *device, cl_program program)
{
    return clBuildProgram(program, 1, &device->about.id, device->about.build_options, NULL, NULL);
}

static cl_program build_binary(const clonx_device *device, const uint8_t *binary, size_t bytes)
{
    cl_int status = CL_SUCCESS;
    cl_program program = clCreateProgramWithBinary(device->context, 1, &device->about.id, &bytes,
                                                   &binary, NULL, &status);
    if (status != CL_SUCCESS)
        return NULL;
    if (build(device, program) == CL_SUCCESS)
        return program;
    (void)clReleaseProgram(program);
    return NULL;
}

static cl_program load_entry(const clonx_device *device, const struct entry *entry)
{
    void *data = NULL;
    uint64_t bytes = 0;
    clx_map_own_file(entry->path.data, &data, &bytes);
    cl_program program = NULL;
    if (bytes > CHECKSUM_BYTES) {
        const uint8_t *binary = (const uint8_t *)data + CHECKSUM_BYTES;
        const size_t binary_bytes = (size_t)bytes - CHECKSUM_BYTES;
        const uint64_t checksum = clx_checksum(binary, binary_bytes, entry->seed);
        if (memcmp(data, &checksum, CHECKSUM_BYTES) == 0)
            program = build_binary(device, binary, binary_bytes);
    }
    clx_unmap_file(data, bytes);
    return program;
}

/* Leaves room for a checksum before it, and a zero after it. NULL if the driver gives none. A
 * program has a place for the binary of each device in its context. */
static uint8_t *export_binary(const clonx_device *device, cl_program program, size_t *bytes)
{
    cl_device_id ids[CLX_MOST_DEVICES] = {0};
    size_t sizes[CLX_MOST_DEVICES] = {0};
    uint8_t *binaries[CLX_MOST_DEVICES] = {0};
    size_t list_bytes = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof ids, ids, &list_bytes) != CL_SUCCESS)
        return NULL;
    const size_t count = list_bytes / sizeof(cl_device_id);
    size_t own = 0;
    while (own < count && ids[own] != device->about.id)
        own++;
    const cl_int status =
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL);
    *bytes = status == CL_SUCCESS && own < count ? sizes[own] : 0;
    uint8_t *data = *bytes > 0 ? calloc(CHECKSUM_BYTES + *bytes + 1, 1) : NULL;
    if (!data)
        return NULL;
    binaries[own] = data + CHECKSUM_BYTES;
    if (clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries, binaries, NULL) ==
        CL_SUCCESS)
        return data;
    free(data);
    return NULL;
}

bool clx_pack_program(const clonx_device *device, const char *source, const Bundle__Plan *plan,
                      cl_program program, Bundle__Program *packed)
{
    packed->device_key = clx_device_key(&device->about);
    packed->source_key = source_key(packed->device_key, source, plan);
    uint8_t *data = packed->binary.data = export_binary(device, program, &packed->binary.len);
    if (data)
        memmove(data, data + CHECKSUM_BYTES, packed->binary.len);
    return data != NULL;
}

bool clx_is_program_of(const clonx_device *device, const char *source, const Bundle__Plan *plan,
                       const Bundle__Program *packed)
{
    return packed->source_key == source_key(clx_device_key(&device->about), source, plan);
}

static void save_entry(const clonx_device *device, cl_program program, const struct entry *entry)
{
    size_t bytes = 0;
    uint8_t *data = export_binary(device, program, &bytes);
    if (!data)
        return;
    const uint64_t checksum = clx_checksum(data + CHECKSUM_BYTES, bytes, entry->seed);
    memcpy(data, &checksum, CHECKSUM_BYTES);
    clx_store_entry(entry->path.data, data, CHECKSUM_BYTES + bytes);
    free(data);
}

static clonx_error *build_error(const struct clx_description *about, cl_program program,
                                cl_int status)
{
    clonx_error *error = about->compiles_at_launch ? clx_check_pocl_cache(CLONX_DRIVER) : NULL;
    if (error)
        return error;
    cl_device_id id = about->id;
    size_t bytes = 0;
    if (clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes) != CL_SUCCESS)
        bytes = 0;
    char *log = calloc(bytes + 1, 1);
    if (!log)
        return clx_out_of_memory();
    if (clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL) != CL_SUCCESS)
        log[0] = '\0';
    error = clx_error(CLONX_DRIVER, "the driver cannot build it (OpenCL error %d): %.*s", status,
                      LONGEST_LOG, log);
    free(log);
    return clx_add_note(about, error);
}

/* Appends the program's binary, as edited, unless there is nothing in it for the first edit. */
static void edit_binary(const clonx_device *device, const Bundle__Plan *plan, cl_program program,
                        struct clx_text *edited)
{
    size_t bytes = 0;
    uint8_t *data = export_binary(device, program, &bytes);
    const char *text = data ? (const char *)data + CHECKSUM_BYTES : "";
    if (strstr(text, plan->binary_edits[0]->find)) {
        clx_print(edited, "%s", text);
        for (size_t i = 0; i < plan->n_binary_edits; i++)
            clx_replace_all(edited, plan->binary_edits[i]->find, plan->binary_edits[i]->replace);
    }
    free(data);
}

static clonx_error *build_edited(const clonx_device *device, const struct clx_text *edited,
                                 cl_program *result)
{
    if (edited->failed)
        return clx_out_of_memory();
    *result = build_binary(device, (const uint8_t *)edited->data, edited->length + 1);
    return *result ? NULL : clx_error(CLONX_DRIVER, "the driver does not accept its edited binary");
}

clonx_error *clx_build_source(const clonx_device *device, const char *source,
                              const Bundle__Plan *plan, cl_program *result)
{
    cl_int status = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (status != CL_SUCCESS)
        return clx_driver_error(status, "clCreateProgramWithSource");
    status = build(device, program);
    struct clx_text edited = {0};
    if (plan && plan->n_binary_edits > 0)
        edit_binary(device, plan, program, &edited);
    clonx_error *error = NULL;
    if (edited.data || edited.failed) {
        error = build_edited(device, &edited, result);
    } else if (status == CL_SUCCESS) {
        *result = program;
        return NULL;
    } else {
        error = build_error(&device->about, program, status);
    }
    free(edited.data);
    (void)clReleaseProgram(program);
    return error;
}

static clonx_error *build_here(const clonx_device *device, const char *source,
                               const Bundle__Plan *plan, struct clx_program *program)
{
    if (program->binary.len > 0)
        program->handle = build_binary(device, program->binary.data, program->binary.len);
    if (program->handle)
        return NULL;
    program->binary.len = 0;
    return clx_build_source(device, source, plan, &program->handle);
}

clonx_error *clx_build_program(const clonx_device *device, const char *source,
                               const Bundle__Plan *plan, const clonx_model_options *options,
                               struct clx_program *program)
{
    struct entry entry = {0};
    const bool use_cache = locate_entry(&device->about, source, plan, options, &entry);
    program->handle = use_cache ? load_entry(device, &entry) : NULL;
    program->from_cache = program->handle != NULL;
    if (!program->handle && use_cache && options->command) {
        clx_run_worker(device, source, program->binary, plan, options, entry.path.data);
        program->handle = load_entry(device, &entry);
    }
    clonx_error *error = NULL;
    if (!program->handle) {
        error = build_here(device, source, plan, program);
        if (!error && use_cache)
            save_entry(device, program->handle, &entry);
    }
    if (!error)
        clx_keep_device(device);
    free(entry.path.data);
    return error;
}
