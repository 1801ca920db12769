#include "runtime/device/verdict.h"

#include "runtime/bundle/format.h"
#include "runtime/device/cache.h"
#include "runtime/device/program.h"
#include "runtime/support/checksum.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_VERDICTS = sizeof(struct clx_verdicts) / sizeof(struct clx_verdict)
};

struct entry {
    uint64_t checksum; /* of the list */
    struct clx_verdicts list;
};

/* The last position, if the list has none for this trial. */
static size_t position_of(const struct clx_verdicts *list, uint64_t trial)
{
    size_t i = 0;
    while (i < MOST_VERDICTS - 1 && list->items[i].trial != trial)
        i++;
    return i;
}

void clx_recall_verdict(const struct clx_verdicts *list, struct clx_verdict *verdict)
{
    const struct clx_verdict *found = &list->items[position_of(list, verdict->trial)];
    if (found->trial == verdict->trial)
        *verdict = *found;
}

void clx_keep_verdict(struct clx_verdicts *list, const struct clx_verdict *verdict)
{
    memmove(&list->items[1], list->items, position_of(list, verdict->trial) * sizeof *verdict);
    list->items[0] = *verdict;
}

static bool is_sound(const struct entry *entry)
{
    for (size_t i = 0; i < MOST_VERDICTS; i++)
        if (entry->list.items[i].outcome > CLX_FASTER)
            return false;
    return entry->checksum == clx_checksum(&entry->list, sizeof entry->list, 0);
}

/* Gives zeros if there is no sound entry. Returns its path for the caller to free, or NULL. */
static char *read_entry(const char *folder, const struct clx_description *about,
                        struct entry *entry)
{
    struct clx_text path = {0};
    void *data = NULL;
    uint64_t bytes = 0;
    clx_print(&path, "%s/%0*" PRIx64 CACHE_VERDICT_SUFFIX, folder, CACHE_KEY_DIGITS,
              clx_device_key(about));
    if (!path.failed)
        clx_map_own_file(path.data, &data, &bytes);
    if (bytes == sizeof *entry && is_sound(data))
        memcpy(entry, data, sizeof *entry);
    else
        memset(entry, 0, sizeof *entry);
    clx_unmap_file(data, bytes);
    if (path.failed)
        free(path.data);
    return path.failed ? NULL : path.data;
}

void clx_load_verdict(const char *folder, const struct clx_description *about,
                      struct clx_verdict *verdict)
{
    struct entry entry;
    free(read_entry(folder, about, &entry));
    clx_recall_verdict(&entry.list, verdict);
}

void clx_store_verdict(const char *folder, const struct clx_description *about,
                       const struct clx_verdict *verdict)
{
    struct entry entry;
    char *path = read_entry(folder, about, &entry);
    clx_keep_verdict(&entry.list, verdict);
    entry.checksum = clx_checksum(&entry.list, sizeof entry.list, 0);
    if (path)
        clx_store_entry(path, &entry, sizeof entry);
    free(path);
}

void clx_write_verdict(struct clx_text *json, const struct clx_verdict *verdict)
{
    static const char outcomes[][sizeof "unfinished"] = {"untried", "unfinished", "failed", "wrong",
                                                         "right",   "slower",     "faster"};
    clx_json_raw(json, NULL, "{");
    clx_json_string(json, "plan", verdict->plans[0]);
    clx_json_string(json, "against", verdict->plans[1]);
    clx_json_string(json, "operands", verdict->operands);
    clx_json_string(json, "verdict", outcomes[verdict->outcome]);
    clx_json_string(json, "reason", verdict->reason);
    clx_json_integer(json, "gigaops", verdict->gigaops[0]);
    clx_json_integer(json, "plain_gigaops", verdict->gigaops[1]);
    clx_print(json, "}");
}

void clx_write_cached_verdicts(struct clx_text *json, const struct clx_description *about)
{
    struct clx_text folder = {0};
    struct entry entry = {0};
    if (about->matrix_units[0] && clx_locate_cache(&folder, &(clonx_model_options){0}))
        free(read_entry(folder.data, about, &entry));
    free(folder.data);
    clx_json_raw(json, "trials", "[");
    for (size_t i = MOST_VERDICTS; i-- > 0;)
        if (entry.list.items[i].outcome != CLX_UNTRIED)
            clx_write_verdict(json, &entry.list.items[i]);
    clx_print(json, "]");
}
