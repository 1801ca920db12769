#include "compiler/tuning_file.h"

#include "codegen/tuning/candidates.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    TUNING_VERSION = 1,
    MOST_BYTES = 64 << 20
};

static const char format_name[] = "clonx-tuning";
static const char new_file[] = "{\"format\": \"clonx-tuning\", \"version\": 1, \"devices\": []}";

static bool PRINTF_LIKE(2, 3) damaged(struct error *err, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return error_set_as(err, ERROR_DAMAGED,
                        "this tuning file is damaged: %s; mend it, or delete it and tune again",
                        cause);
}

static bool foreign(struct error *err)
{
    return error_set_as(err, ERROR_DAMAGED,
                        "this is not a tuning file; give one that tuning wrote, or tune into a "
                        "new file");
}

static bool parse(struct arena *arena, const char *text, cJSON **root, struct error *err)
{
    if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        return error_set_as(err, ERROR_DAMAGED, "this is UTF-16 text; save it as UTF-8");
    const char *end = text;
    *root = json_parse(arena, text, &end);
    if (*root)
        return true;
    if (!strstr(text, format_name))
        return foreign(err);
    int line = 1;
    for (const char *at = text; at < end; at++)
        line += *at == '\n';
    return damaged(err, "it is not valid JSON at line %d", line);
}

cJSON *tuning_file_section(const struct tuning_file *file, const char *device, const char *target)
{
    cJSON *section = json_field(file->root, "devices")->child;
    while (section && (strcmp(json_text(section, "name"), device) != 0 ||
                       strcmp(json_text(section, "target"), target) != 0))
        section = section->next;
    return section;
}

static bool check_structure(const struct tuning_file *file, struct error *err)
{
    if (strcmp(json_text(file->root, "format"), format_name) != 0)
        return foreign(err);
    const double version = json_number(file->root, "version");
    if (version < 1 || version != floor(version))
        return damaged(err, "its \"version\" is not a whole number from 1 up");
    if (version > TUNING_VERSION)
        return error_set_as(err, ERROR_TOO_NEW,
                            "this tuning file has version %.0f, and this clonx reads up to version "
                            "%d; upgrade clonx, or tune into another file",
                            version, TUNING_VERSION);
    const cJSON *devices = json_field(file->root, "devices");
    if (!cJSON_IsArray(devices) || cJSON_GetArraySize(devices) > TUNING_FILE_MOST_DEVICES)
        return damaged(err, "\"devices\" is not a list of at most %d", TUNING_FILE_MOST_DEVICES);
    for (const cJSON *section = devices->child; section; section = section->next) {
        const char *name = json_text(section, "name");
        const char *target = json_text(section, "target");
        if (!*name || !*target || !cJSON_IsObject(json_field(section, "kernels")))
            return damaged(err, "a device lacks its \"name\", \"target\" or \"kernels\"");
        if (tuning_file_section(file, name, target) != section)
            return damaged(err, "it lists %s twice", name);
    }
    return true;
}

bool tuning_file_read(struct arena *arena, const char *path, bool may_be_new,
                      struct tuning_file *file, struct error *err)
{
    struct bytes bytes = {0};
    *file = (struct tuning_file){.name = path};
    if ((!may_be_new || path_exists(path)) && !file_read(arena, path, MOST_BYTES + 1, &bytes, err))
        return false;
    const char *text = may_be_new && bytes.size == 0
                           ? new_file
                           : arena_printf(arena, "%.*s", (int)bytes.size, bytes.data);
    const bool ok = (bytes.size <= MOST_BYTES || foreign(err)) &&
                    parse(arena, text, &file->root, err) && check_structure(file, err);
    return ok || error_wrap(err, "%s", path);
}

const char *tuning_key(struct arena *arena, const struct site *site)
{
    return arena_printf(arena, "%016" PRIx64, site->key);
}

/* Applies the file to one form. */
struct reader {
    const struct tuning_file *file;
    struct graph *g;
    int form;
    struct notices *notices;
};

static void PRINTF_LIKE(2, 3) note_ignored(const struct reader *r, const char *format, ...)
{
    if (r->form > 0)
        return;
    struct arena *arena = r->g->arena;
    va_list args;
    va_start(args, format);
    const char *what = arena_vprintf(arena, format, args);
    va_end(args);
    notice_add(arena, r->notices, (struct concern){.option = "tuning"}, "%s: ignoring %s",
               r->file->name, what);
}

/* Only a schedule that tuning could have found is taken, so no file can make a wrong kernel. */
static bool take_schedule(const struct reader *r, const struct site *site, const cJSON *entry,
                          struct tuning *tuning)
{
    if (cJSON_IsNull(json_field(entry, "schedule")))
        return false;
    struct arena scratch = {.heap = r->g->arena->heap};
    const struct candidates candidates =
        list_candidates(r->g, &site->workload, tuning->target, &scratch);
    const char *text = json_text(entry, "schedule");
    const int found = find_candidate(&candidates, text);
    if (found >= 0) {
        const struct schedule *s =
            arena_copy(r->g->arena, &candidates.list.items[found].schedule, sizeof *s);
        for (int i = 0; i < site->positions.count; i++)
            tuning->schedules[site->positions.items[i]] = s;
    } else {
        note_ignored(r,
                     "entry %s for %s: the schedule '%.200s' does not fit its kernel; tuning "
                     "again finds another",
                     entry->string, tuning->device, text);
    }
    arena_free(&scratch);
    return found >= 0;
}

static bool take_entries(const struct reader *r, const cJSON *entries, struct tuning *tuning)
{
    const struct site_list sites = find_sites(r->g, tuning->target);
    int unmatched = cJSON_GetArraySize(entries);
    int taken = 0;
    for (int i = 0; i < sites.count; i++) {
        const cJSON *entry = json_field(entries, tuning_key(r->g->arena, &sites.items[i]));
        unmatched -= entry != NULL;
        taken += entry && take_schedule(r, &sites.items[i], entry, tuning);
    }
    if (unmatched > 0)
        note_ignored(r,
                     "%d of the %d entries for %s: this model, with these options, has no such "
                     "kernel; tuning again adds those that it has",
                     unmatched, cJSON_GetArraySize(entries), tuning->device);
    return taken > 0;
}

static void take_section(const struct reader *r, const cJSON *section,
                         struct codegen_options *options)
{
    struct graph *g = r->g;
    const char *target = json_text(section, "target");
    struct tuning tuning = {arena_printf(g->arena, "%s", json_text(section, "name")),
                            find_target(target),
                            arena_array(g->arena, (size_t)g->nodes.count, sizeof(void *)), r->form};
    if (!tuning.target || !codegen_wants_target(g, options, tuning.target))
        note_ignored(r, "the entries for %s: the bundle has no target '%s'", tuning.device, target);
    else if (take_entries(r, json_field(section, "kernels"), &tuning))
        list_push(g->arena, &options->tunings, tuning);
}

void tuning_file_apply(const struct tuning_file *file, const struct form_list *forms,
                       struct codegen_options *options, struct notices *notices)
{
    struct reader r = {file, .notices = notices};
    for (int i = 0; i < forms->count; i++) {
        r.g = forms->items[i].graph;
        if (!r.g)
            continue;
        const cJSON *section = NULL;
        cJSON_ArrayForEach (section, json_field(file->root, "devices"))
            take_section(&r, section, options);
        r.form++;
    }
}
