#include "runtime/model/batches.h"

#include "runtime/bundle/format.h"
#include "runtime/device/cache.h"
#include "runtime/support/checksum.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static uint64_t add_text(uint64_t key, const char *text)
{
    return clx_checksum(text, strlen(text), key);
}

/* A record serves one device, and the kernels that opening the plan left unbuilt. */
static void locate_record(struct clx_kernels *k)
{
    const Bundle__Manifest *manifest = k->bundle->manifest;
    uint64_t key = 0;
    for (size_t i = 0; i < manifest->n_kernels; i++) {
        const bool is_left = k->items[i].is_planned && !atomic_load(&k->items[i].is_built);
        key = add_text(key, is_left ? manifest->kernels[i]->source : "-");
    }
    if (clx_locate_cache(&k->record, &k->options))
        clx_print(&k->record, "/%016" PRIx64 "%016" PRIx64 CACHE_PROGRAM_SUFFIX,
                  add_text(0, k->device->about.name), key);
    else
        k->record.failed = true;
}

void clx_recall_batches(struct clx_kernels *k)
{
    if (!k->record.data && !k->record.failed)
        locate_record(k);
    const size_t count = k->bundle->manifest->n_kernels;
    memset(k->batches, 0, count * sizeof *k->batches);
    void *data = NULL;
    uint64_t bytes = 0;
    if (!k->record.failed)
        clx_map_own_file(k->record.data, &data, &bytes);
    if (data && bytes == count * sizeof *k->batches)
        memcpy(k->batches, data, (size_t)bytes);
    clx_unmap_file(data, bytes);
}

static void want_batch(struct clx_kernels *k, uint32_t number)
{
    for (size_t i = 0; i < k->bundle->manifest->n_kernels; i++) {
        struct clx_kernel *item = &k->items[i];
        item->is_wanted =
            k->batches[i] / 2 == number && item->step && !atomic_load(&item->is_built);
        if (item->is_wanted)
            item->is_likely = k->batches[i] % 2;
    }
}

enum clx_batch clx_choose_batch(struct clx_kernels *k)
{
    const size_t count = k->bundle->manifest->n_kernels;
    uint32_t last = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t number = k->batches[i] / 2;
        if (k->items[i].is_wanted && number > 0) {
            want_batch(k, number);
            return CLX_RECORDED_BATCH;
        }
        last = number > last ? number : last;
    }
    enum clx_batch batch = CLX_NO_BATCH;
    for (size_t i = 0; i < count; i++) {
        if (k->items[i].is_wanted) {
            k->batches[i] = 2 * (last + 1) + k->items[i].is_likely;
            batch = CLX_NEW_BATCH;
        }
    }
    return batch;
}

void clx_record_batches(const struct clx_kernels *k)
{
    if (!k->record.failed)
        clx_store_entry(k->record.data, k->batches,
                        k->bundle->manifest->n_kernels * sizeof *k->batches);
}
