#include "runtime/device/spares.h"

#include "runtime/device/loader.h"
#include "runtime/device/program.h"
#include "runtime/support/os.h"

#include <stdlib.h>

struct clx_spares {
    atomic_bool is_settled;
    clonx_device *_Atomic successor;
    struct clx_mutex *mutex; /* held while it settles */
    size_t count;
    struct clx_description items[]; /* the best first */
};

static const char simplest_kernel[] = "kernel void probe(global float *x) { *x += 1; }";

void clx_spares_free(struct clx_spares *spares)
{
    if (!spares)
        return;
    clonx_device_close(atomic_load(&spares->successor));
    clx_mutex_free(spares->mutex);
    for (size_t i = 0; i < spares->count; i++)
        clx_description_free(&spares->items[i]);
    free(spares);
}

static clonx_error *take_spares(clonx_device *device, struct clx_device_list *list,
                                const size_t *positions, size_t count)
{
    struct clx_spares *spares = calloc(1, sizeof *spares + count * sizeof *spares->items);
    if (!spares)
        return clx_out_of_memory();
    device->spares = spares;
    for (; spares->count < count; spares->count++) {
        struct clx_description *about = &list->items[positions[spares->count]];
        spares->items[spares->count] = *about;
        *about = (struct clx_description){0};
    }
    spares->mutex = clx_mutex_create();
    return spares->mutex ? NULL : clx_out_of_memory();
}

clonx_error *clx_open_best(struct clx_device_list *list, const struct clx_ranking *ranking,
                           clonx_device **device)
{
    clonx_error *refusal = clx_create_device(&list->items[ranking->items[0]], device);
    size_t next = 1;
    while (!*device && next < ranking->count && clonx_error_code(refusal) != CLONX_NO_MEMORY)
        clonx_error_free(clx_create_device(&list->items[ranking->items[next++]], device));
    if (!*device)
        return refusal;
    (*device)->passed_over = refusal;
    if (next == ranking->count)
        return NULL;
    clonx_error *error = take_spares(*device, list, ranking->items + next, ranking->count - next);
    if (error) {
        clonx_device_close(*device);
        *device = NULL;
    }
    return error;
}

static clonx_error *probe(const clonx_device *device)
{
    cl_program program = NULL;
    clonx_error *error = clx_build_source(device, simplest_kernel, NULL, &program);
    if (error)
        return clx_error_wrap(error, "%s, under %s, builds no kernel", device->about.title,
                              device->about.platform);
    (void)clReleaseProgram(program);
    return NULL;
}

static clonx_device *open_working_spare(struct clx_spares *spares)
{
    for (size_t i = 0; i < spares->count; i++) {
        clonx_device *spare = NULL;
        clonx_error *error = clx_create_device(&spares->items[i], &spare);
        if (!error)
            error = probe(spare);
        if (!error)
            return spare;
        clonx_error_free(error);
        clonx_device_close(spare);
    }
    return NULL;
}

static void give_way_if_broken(const clonx_device *device)
{
    clonx_error *cause = probe(device);
    clonx_device *spare =
        clonx_error_code(cause) == CLONX_DRIVER ? open_working_spare(device->spares) : NULL;
    if (!spare) {
        clonx_error_free(cause);
        return;
    }
    spare->passed_over = cause;
    atomic_store(&device->spares->successor, spare);
}

clonx_device *clx_current_device(const clonx_device *device)
{
    clonx_device *successor = device->spares ? atomic_load(&device->spares->successor) : NULL;
    return successor ? successor : (clonx_device *)device;
}

clonx_device *clx_settle_device(const clonx_device *device)
{
    struct clx_spares *spares = device->spares;
    if (spares) {
        clx_mutex_lock(spares->mutex);
        if (!atomic_exchange(&spares->is_settled, true))
            give_way_if_broken(device);
        clx_mutex_unlock(spares->mutex);
    }
    return clx_current_device(device);
}

void clx_keep_device(const clonx_device *device)
{
    if (device->spares)
        atomic_store(&device->spares->is_settled, true);
}

bool clx_gives_way(const clonx_device *device, const clonx_device *tried, clonx_error *error)
{
    if (clonx_error_code(error) != CLONX_NO_PLAN || clx_settle_device(device) == tried)
        return false;
    clonx_error_free(error);
    return true;
}
