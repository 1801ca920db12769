/* A worker's job is a file of strings, each ended by a zero: the device's name, the cache's folder,
 * the source, any binary of it, and then what each binary edit finds and replaces. It is named as
 * an unfinished entry, so the cache evicts it if its writer is killed. */
#include "runtime/device/workers.h"

#include "runtime/bundle/format.h"
#include "runtime/device/cache.h"
#include "runtime/device/loader.h"
#include "runtime/device/program.h"
#include "runtime/support/os.h"

#include <stdlib.h>
#include <string.h>

#define JOB_SUFFIX CACHE_UNFINISHED_SUFFIX "j"

enum {
    LONGEST_JOB_MICROSECONDS = 60000000 /* an older one was left by a killed process */
};

enum {
    JOB_DEVICE,
    JOB_FOLDER,
    JOB_SOURCE,
    JOB_BINARY,
    JOB_EDITS,
    MOST_EDITS = 8,
    MOST_STRINGS = JOB_EDITS + 2 * MOST_EDITS
};

size_t clx_worker_limit(void)
{
    return (size_t)clx_environment_number("CLONX_WORKERS", clx_core_count());
}

struct queue {
    const char *own_name;
    int64_t own_time;
    size_t ahead;
};

static void find_own_job(void *context, const char *name, uint64_t bytes, int64_t modified_at)
{
    (void)bytes;
    struct queue *queue = context;
    if (strcmp(name, queue->own_name) == 0)
        queue->own_time = modified_at;
}

static void count_job(void *context, const char *name, uint64_t bytes, int64_t modified_at)
{
    (void)bytes;
    struct queue *queue = context;
    const int64_t age = queue->own_time - modified_at;
    queue->ahead += strstr(name, JOB_SUFFIX) && age < LONGEST_JOB_MICROSECONDS &&
                    (age > 0 || (age == 0 && strcmp(name, queue->own_name) < 0));
}

/* The driver opens a device for one process at a time, so many programs that start together must
 * not each start their own set of workers. The earliest jobs in the folder get them. */
static bool gets_worker(char *path)
{
    char *slash = strrchr(path, '/');
    struct queue queue = {.own_name = slash + 1};
    *slash = '\0';
    clx_list_own_files(path, find_own_job, &queue);
    clx_list_own_files(path, count_job, &queue);
    *slash = '/';
    return queue.ahead < clx_worker_limit();
}

void clx_run_worker(const clonx_device *device, const char *source, ProtobufCBinaryData binary,
                    const Bundle__Plan *plan, const clonx_model_options *options, const char *entry)
{
    struct clx_text job = {0};
    clx_print(&job, "%s%c%s%c%s%c%.*s%c", device->about.name, 0,
              options->cache_dir ? options->cache_dir : "", 0, source, 0, (int)binary.len,
              binary.len > 0 ? (const char *)binary.data : "", 0);
    for (size_t i = 0; i < plan->n_binary_edits; i++)
        clx_print(&job, "%s%c%s%c", plan->binary_edits[i]->find, 0, plan->binary_edits[i]->replace,
                  0);
    struct clx_text path = {0};
    clx_print(&path, "%s" JOB_SUFFIX "%04x", entry, (unsigned)(uint16_t)clx_nanoseconds());
    if (!job.failed && !path.failed && clx_replace_file(path.data, "", job.data, job.length)) {
        if (gets_worker(path.data))
            clx_run_program(options->command, CLONX_WORKER_ARGUMENT, path.data);
        (void)clx_remove_file(path.data);
    }
    free(job.data);
    free(path.data);
}

/* Returns how many strings there are; 0 if that is no job. */
static size_t split_job(char *data, uint64_t bytes, char **strings)
{
    if (bytes == 0 || data[bytes - 1])
        return 0;
    size_t count = 0;
    for (char *at = data; at < data + bytes; at += strlen(at) + 1) {
        if (count == MOST_STRINGS || (count >= JOB_EDITS && (count - JOB_EDITS) % 2 == 0 && !*at))
            return 0;
        strings[count++] = at;
    }
    return count >= JOB_EDITS && (count - JOB_EDITS) % 2 == 0 ? count : 0;
}

static clonx_error *build_job(char **strings, size_t count)
{
    Bundle__Edit edits[MOST_EDITS];
    Bundle__Edit *listed[MOST_EDITS];
    const Bundle__Plan plan = {.n_binary_edits = (count - JOB_EDITS) / 2, .binary_edits = listed};
    for (size_t i = 0; i < plan.n_binary_edits; i++) {
        char **pair = strings + JOB_EDITS + 2 * i;
        edits[i] = (Bundle__Edit){.find = pair[0], .replace = pair[1]};
        listed[i] = &edits[i];
    }
    const clonx_model_options options = {.cache_dir = strings[JOB_FOLDER]};
    struct clx_program program = {0};
    if (*strings[JOB_BINARY])
        program.binary =
            (ProtobufCBinaryData){strlen(strings[JOB_BINARY]) + 1, (uint8_t *)strings[JOB_BINARY]};
    clonx_device *device = NULL;
    clonx_error *error = clonx_device_open(strings[JOB_DEVICE], &device);
    if (!error)
        error = clx_build_program(device, strings[JOB_SOURCE], &plan, &options, &program);
    if (program.handle)
        (void)clReleaseProgram(program.handle);
    clonx_device_close(device);
    return error;
}

clonx_error *clonx_work(const char *job)
{
    if (!job)
        return clx_null_argument(__func__);
    void *data = NULL;
    uint64_t bytes = 0;
    clx_map_own_file(job, &data, &bytes);
    char *strings[MOST_STRINGS];
    const size_t count = split_job(data, bytes, strings);
    clonx_error *error =
        count ? build_job(strings, count)
              : clx_error(CLONX_INVALID, "%s is not a job that libclonx has written", job);
    clx_unmap_file(data, bytes);
    return error;
}
