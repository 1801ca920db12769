#include "tune/file.h"

#include "cli/files.h"
#include "cli/terminal.h"
#include "codegen/tuning/candidates.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    TUNING_VERSION = 1,
    MOST_BYTES = 64 << 20,
    MOST_DEVICES = 64
};

static const char format_name[] = "clonx-tuning";

static bool damaged(struct cli *cli, const struct tuning_file *file, const char *cause)
{
    return error_set(cli->err,
                     "%s: this tuning file is damaged: %s; mend it, or delete it and "
                     "run 'clonx compile --tune'",
                     file->path, cause);
}

static bool foreign(struct cli *cli, const struct tuning_file *file)
{
    return error_set(cli->err,
                     "%s: this is not a tuning file; give one that 'clonx compile "
                     "--tune' wrote, or with --tune a new name",
                     file->path);
}

static bool parse(struct cli *cli, struct tuning_file *file, struct bytes contents)
{
    if (contents.size > MOST_BYTES)
        return foreign(cli, file);
    if (bytes_start_with(contents, "\xff\xfe") || bytes_start_with(contents, "\xfe\xff"))
        return error_set(cli->err, "%s: this is UTF-16 text; save it as UTF-8", file->path);
    const char *text = arena_printf(cli->arena, "%.*s", (int)contents.size, contents.data);
    const char *end = text;
    file->root = cJSON_ParseWithOpts(text, &end, true);
    if (file->root)
        return true;
    if (!strstr(text, format_name))
        return foreign(cli, file);
    int line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    return damaged(cli, file, arena_printf(cli->arena, "it is not valid JSON at line %d", line));
}

static bool is_for(const cJSON *section, const char *device, const char *target)
{
    return strcmp(json_text(section, "name"), device) == 0 &&
           strcmp(json_text(section, "target"), target) == 0;
}

static cJSON *find_section(const struct tuning_file *file, const char *device, const char *target)
{
    cJSON *section = json_field(file->root, "devices")->child;
    while (section && !is_for(section, device, target))
        section = section->next;
    return section;
}

static bool check_structure(struct cli *cli, const struct tuning_file *file)
{
    if (strcmp(json_text(file->root, "format"), format_name) != 0)
        return foreign(cli, file);
    const double version = json_number(file->root, "version");
    if (version < 1 || version != floor(version))
        return damaged(cli, file, "its \"version\" is not a whole number from 1 up");
    if (version > TUNING_VERSION)
        return error_set(cli->err,
                         "%s: this tuning file has version %g, and this clonx reads up "
                         "to version %d; upgrade clonx, or tune into another file",
                         file->path, version, TUNING_VERSION);
    const cJSON *devices = json_field(file->root, "devices");
    if (!cJSON_IsArray(devices) || cJSON_GetArraySize(devices) > MOST_DEVICES)
        return damaged(
            cli, file,
            arena_printf(cli->arena, "\"devices\" is not a list of at most %d", MOST_DEVICES));
    for (const cJSON *section = devices->child; section; section = section->next) {
        const char *name = json_text(section, "name");
        const char *target = json_text(section, "target");
        if (!*name || !*target || !cJSON_IsObject(json_field(section, "kernels")))
            return damaged(cli, file, "a device lacks its \"name\", \"target\" or \"kernels\"");
        if (find_section(file, name, target) != section)
            return damaged(cli, file, arena_printf(cli->arena, "it lists %s twice", name));
    }
    return true;
}

bool tuning_file_read(struct cli *cli, const char *path, bool may_be_new, struct tuning_file *file)
{
    *file = (struct tuning_file){.path = path};
    struct bytes contents = {0};
    if ((!may_be_new || path_exists(path)) && !read_file(cli, path, MOST_BYTES + 1, &contents))
        return false;
    if (contents.size > 0 || !may_be_new)
        return parse(cli, file, contents) && check_structure(cli, file);
    file->root = cJSON_CreateObject();
    cJSON_AddStringToObject(file->root, "format", format_name);
    cJSON_AddNumberToObject(file->root, "version", TUNING_VERSION);
    if (!cJSON_AddArrayToObject(file->root, "devices"))
        longjmp(*cli->arena->on_exhausted, 1);
    return true;
}

bool tuning_file_entries(struct cli *cli, struct tuning_file *file, const char *device,
                         const char *driver, const struct target *target, cJSON **entries)
{
    cJSON *section = find_section(file, device, target->name);
    if (!section) {
        cJSON *devices = json_field(file->root, "devices");
        if (cJSON_GetArraySize(devices) == MOST_DEVICES)
            return error_set(cli->err, "%s: it has %d devices already; tune into another file",
                             file->path, MOST_DEVICES);
        section = json_append_object(devices);
        cJSON_AddStringToObject(section, "name", device);
        cJSON_AddStringToObject(section, "driver", driver);
        cJSON_AddStringToObject(section, "target", target->name);
        cJSON_AddObjectToObject(section, "kernels");
    }
    json_set(section, "driver", cJSON_CreateString(driver));
    *entries = json_field(section, "kernels");
    return true;
}

const char *entry_name(struct cli *cli, const struct site *site)
{
    return arena_printf(cli->arena, "%016" PRIx64, site->key);
}

struct reader {
    struct cli *cli;
    const char *path;
    struct graph *g;
    struct tuning tuning;
};

/* Only a schedule that tuning could have found is taken, so no file can make a wrong kernel. */
static bool take_schedule(struct reader *r, const struct site *site, const cJSON *entry)
{
    if (cJSON_IsNull(json_field(entry, "schedule")))
        return false;
    struct arena scratch = {.on_exhausted = r->g->arena->on_exhausted};
    const struct candidates candidates =
        list_candidates(r->g, &site->workload, r->tuning.target, &scratch);
    const char *text = json_text(entry, "schedule");
    const int found = find_candidate(&candidates, text);
    if (found >= 0) {
        const struct schedule *s =
            arena_copy(r->g->arena, &candidates.list.items[found].schedule, sizeof *s);
        for (int i = 0; i < site->positions.count; i++)
            r->tuning.schedules[site->positions.items[i]] = s;
    } else if (r->tuning.form == 0) {
        print_notice(r->cli,
                     "%s: ignoring entry %s for %s: the schedule '%.200s' does not fit its "
                     "kernel; --tune finds another",
                     r->path, entry->string, r->tuning.device, text);
    }
    arena_free(&scratch);
    return found >= 0;
}

static bool take_entries(struct reader *r, const cJSON *entries)
{
    const struct site_list sites = find_sites(r->g, r->tuning.target);
    int unmatched = cJSON_GetArraySize(entries);
    int taken = 0;
    for (int i = 0; i < sites.count; i++) {
        const cJSON *entry = json_field(entries, entry_name(r->cli, &sites.items[i]));
        unmatched -= entry != NULL;
        taken += entry && take_schedule(r, &sites.items[i], entry);
    }
    if (unmatched > 0 && r->tuning.form == 0)
        print_notice(r->cli,
                     "%s: ignoring %d of the %d entries for %s: this model, with these "
                     "options, has no such kernel; --tune adds those that it has",
                     r->path, unmatched, cJSON_GetArraySize(entries), r->tuning.device);
    return taken > 0;
}

void tuning_file_apply(struct cli *cli, const struct tuning_file *file, struct graph *g, int form,
                       struct codegen_options *options)
{
    const cJSON *section = NULL;
    cJSON_ArrayForEach (section, json_field(file->root, "devices")) {
        const char *target = json_text(section, "target");
        struct reader r = {cli,
                           file->path,
                           g,
                           {arena_printf(g->arena, "%s", json_text(section, "name")),
                            find_target(target),
                            arena_array(g->arena, (size_t)g->nodes.count, sizeof(void *)), form}};
        const bool is_wanted = r.tuning.target && codegen_wants_target(g, options, r.tuning.target);
        if (!is_wanted && form == 0)
            print_notice(cli, "%s: ignoring the entries for %s: the bundle has no target '%s'",
                         file->path, r.tuning.device, target);
        else if (is_wanted && take_entries(&r, json_field(section, "kernels")))
            list_push(g->arena, &options->tunings, r.tuning);
    }
}
