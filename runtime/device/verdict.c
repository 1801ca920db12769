#include "runtime/device/verdict.h"

#include "runtime/bundle/format.h"
#include "runtime/device/cache.h"
#include "runtime/device/program.h"
#include "runtime/support/checksum.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct listing {
    struct clx_text *json;
    const struct clx_description *about;
    struct clx_text folder;
};

void clx_print_verdict_path(struct clx_text *path, const char *folder,
                            const struct clx_description *about, uint64_t trial)
{
    clx_print(path, "%s/%016" PRIx64 "%016" PRIx64 CACHE_VERDICT_SUFFIX, folder,
              clx_device_key(about), trial);
}

static uint64_t checksum_of(const struct clx_verdict *verdict)
{
    return clx_checksum((const char *)verdict + sizeof verdict->checksum,
                        sizeof *verdict - sizeof verdict->checksum, 0);
}

void clx_load_verdict(const char *path, struct clx_verdict *verdict)
{
    void *data = NULL;
    uint64_t bytes = 0;
    clx_map_own_file(path, &data, &bytes);
    const struct clx_verdict *found = data;
    const bool is_sound = bytes == sizeof *found && found->checksum == checksum_of(found) &&
                          found->outcome <= CLX_FASTER;
    *verdict = is_sound ? *found : (struct clx_verdict){0};
    clx_unmap_file(data, bytes);
}

void clx_store_verdict(const char *path, struct clx_verdict *verdict)
{
    verdict->checksum = checksum_of(verdict);
    clx_store_entry(path, verdict, sizeof *verdict);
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

static void write_if_own(void *context, const char *name, uint64_t bytes, int64_t modified_at)
{
    (void)modified_at;
    const struct listing *l = context;
    if (bytes != sizeof(struct clx_verdict) || strlen(name) < CACHE_KEY_DIGITS)
        return;
    struct clx_text path = {0};
    struct clx_verdict verdict = {0};
    clx_print_verdict_path(&path, l->folder.data, l->about,
                           strtoull(name + CACHE_KEY_DIGITS / 2, NULL, 16));
    if (!path.failed && strcmp(path.data + l->folder.length + 1, name) == 0)
        clx_load_verdict(path.data, &verdict);
    if (verdict.outcome != CLX_UNTRIED)
        clx_write_verdict(l->json, &verdict);
    free(path.data);
}

void clx_write_cached_verdicts(struct clx_text *json, const struct clx_description *about)
{
    struct listing l = {json, about, {0}};
    clx_json_raw(json, "trials", "[");
    if (about->matrix_units[0] && clx_locate_cache(&l.folder, &(clonx_model_options){0}))
        clx_list_own_files(l.folder.data, write_if_own, &l);
    clx_print(json, "]");
    free(l.folder.data);
}
