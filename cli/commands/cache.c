/* clonx cache: shows what the cache holds, or empties it. */
#include "runtime/device/cache.h"
#include "cli/json.h"
#include "cli/terminal.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const kinds[] = {[CLX_MODEL_ENTRY] = "models",
                                    [CLX_PROGRAM_ENTRY] = "programs",
                                    [CLX_VERDICT_ENTRY] = "verdicts"};

static void print_as_json(struct cli *cli, const char *folder, const struct clx_cache_usage *usage)
{
    cJSON *report = json_parse(cli->arena, "{}", NULL);
    cJSON_AddStringToObject(report, "folder", folder);
    cJSON_AddNumberToObject(report, "limit_bytes", (double)clx_cache_limit());
    for (int kind = 0; kind < CLX_ENTRY_KINDS; kind++) {
        cJSON *entries = cJSON_AddObjectToObject(report, kinds[kind]);
        cJSON_AddNumberToObject(entries, "count", (double)usage->entries[kind]);
        cJSON_AddNumberToObject(entries, "bytes", (double)usage->bytes[kind]);
    }
    print_json_text(cli, json_print(cli->arena, report));
}

static void print_as_text(struct cli *cli, const char *folder, const struct clx_cache_usage *usage)
{
    print_line(cli, "folder    %s", folder);
    print_line(cli, "limit     %s", bytes_text(cli, (double)clx_cache_limit()));
    for (int kind = 0; kind < CLX_ENTRY_KINDS; kind++)
        print_line(cli, "%-9s %" PRIu64 ", %s", kinds[kind], usage->entries[kind],
                   bytes_text(cli, (double)usage->bytes[kind]));
}

bool command_cache(struct cli *cli)
{
    struct clx_text folder = {0};
    const bool has_folder = clx_print_cache_folder(&folder, NULL);
    arena_defer(cli->arena, free, folder.data);
    if (!has_folder)
        return error_set(cli->err, "there is no cache, as HOME is not set; set CLONX_CACHE_DIR");
    const struct clx_cache_usage usage =
        clx_trim_cache(folder.data, cli->args.clear ? 0 : UINT64_MAX);
    for (int kind = 0; cli->args.clear && kind < CLX_ENTRY_KINDS; kind++)
        if (usage.entries[kind] > 0)
            return error_set(cli->err, "%s: cannot remove its entries; check its permissions",
                             folder.data);
    if (cli->args.json)
        print_as_json(cli, folder.data, &usage);
    else
        print_as_text(cli, folder.data, &usage);
    return true;
}
