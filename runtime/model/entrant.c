#include "runtime/model/entrant.h"

#include "runtime/bundle/validate.h"
#include "runtime/support/checksum.h"

#include <stdlib.h>
#include <string.h>

clonx_error *clx_entrant_open(struct clx_entrant *entrant, clonx_device *device,
                              const Bundle__Trial *trial)
{
    const struct clx_origin origin = {.data = trial->bundle.data, .bytes = trial->bundle.len};
    clonx_error *error =
        clx_create_model(device, &origin, &(clonx_model_options){0}, &entrant->model);
    if (error)
        return error;
    const Bundle__Manifest *manifest = entrant->model->bundle.manifest;
    if (manifest->n_plans != 2 || manifest->plans[0]->n_trials + manifest->plans[1]->n_trials > 0)
        return clx_invalid_bundle("a trial does not have two plans without trials");
    entrant->best_time = entrant->second_time = INT64_MAX;
    return NULL;
}

/* Symmetric in the row and the column. */
static uint16_t scramble(uint32_t seed, uint32_t row, uint32_t column)
{
    const uint32_t mixed = (seed + row * column + ((row + column) << 20)) * 0x9e3779b1U;
    return (uint16_t)((mixed ^ mixed >> 15) * 0x85ebca6bU >> 16);
}

/* Halves are 4 to 7, with either sign, so that their sums are exact in any order. Each trial has
 * its own data, so that what another left in memory cannot pass for its result. */
static clonx_error *fill_input(const struct clx_entrant *entrant, int32_t index)
{
    clonx_tensor shape = entrant->model->ports[CLONX_INPUT][index];
    void *host = NULL;
    shape.size = sizeof shape;
    clonx_error *error = clonx_map_input(entrant->session, index, &shape, &host);
    const uint32_t seed = (uint32_t)entrant->model->bundle.checksum + (uint32_t)index;
    const uint32_t size = shape.dtype == CLONX_F16 ? 2 : 1;
    const uint64_t columns = shape.rank == 2 ? (uint64_t)shape.dims[1] : 1;
    for (uint64_t i = 0, row = 0; !error && i < shape.bytes / size; row++) {
        for (uint64_t column = 0; column < columns && i < shape.bytes / size; column++, i++) {
            const uint16_t bits = scramble(seed, (uint32_t)row, (uint32_t)column);
            if (shape.dtype == CLONX_F16)
                ((uint16_t *)host)[i] = (bits & 0x8300) | 0x4400;
            else
                ((uint8_t *)host)[i] = (uint8_t)bits;
        }
    }
    return error;
}

/* The plan's own reason says more than that no plan works. */
static clonx_error *load_plan(clonx_model *model, size_t position,
                              const clonx_model_options *options)
{
    const clonx_model_options forced = {.flags = options->flags & CLONX_NO_CACHE,
                                        .plan = model->bundle.manifest->plans[position]->target,
                                        .cache_dir = options->cache_dir};
    clonx_error *error = clx_load_model(model, &forced);
    clonx_error *reason = model->rejections[position].reason;
    if (!error || !reason)
        return error;
    clonx_error_free(error);
    model->rejections[position].reason = NULL;
    return reason;
}

clonx_error *clx_entrant_start(struct clx_entrant *entrant, size_t position,
                               const clonx_model_options *options)
{
    clonx_model *model = entrant->model;
    const clonx_session_options timed = {.size = sizeof timed, .flags = CLONX_PROFILE};
    const void *output = NULL;
    clonx_error *error = load_plan(model, position, options);
    if (!error)
        error = clonx_session_create(model, &timed, &entrant->session);
    for (int32_t i = 0; !error && i < clonx_model_count(model, CLONX_INPUT); i++)
        error = fill_input(entrant, i);
    if (!error)
        error = clonx_run(entrant->session);
    if (!error)
        error = clonx_map_output(entrant->session, 0, &output);
    if (!error)
        entrant->checksum = clx_checksum(output, (size_t)model->ports[CLONX_OUTPUT]->bytes, 0);
    return error;
}

clonx_error *clx_entrant_time(struct clx_entrant *entrant, int64_t *total)
{
    static const char key[] = "\"duration_ns\":";
    char *stats = NULL;
    clonx_error *error = clonx_run(entrant->session);
    if (!error)
        error = clonx_session_stats(entrant->session, &stats);
    if (error)
        return error;
    int64_t time = 0;
    for (const char *at = strstr(stats, key); at; at = strstr(at + 1, key))
        time = clx_add(time, strtoll(at + strlen(key), NULL, 10));
    clonx_free(stats);
    if (time > 0 && time < entrant->second_time) { /* 0 is an error of the driver's timer */
        entrant->second_time = time < entrant->best_time ? entrant->best_time : time;
        entrant->best_time = time < entrant->best_time ? time : entrant->best_time;
    }
    *total = clx_add(*total, time);
    return NULL;
}

void clx_entrant_close(struct clx_entrant *entrant)
{
    clonx_session_close(entrant->session);
    clonx_model_close(entrant->model);
}
