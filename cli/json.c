#include "cli/json.h"

#include "base/writer.h"
#include "cli/files.h"

#include <string.h>

cJSON *json_take(struct arena *arena, char *text)
{
    arena_defer(arena, clonx_free, text);
    cJSON *json = json_parse(arena, text, NULL);
    ensure(arena, json != NULL);
    return json;
}

const char *json_print(struct arena *arena, const cJSON *json)
{
    char *text = cJSON_Print(json);
    if (!text)
        arena_exhausted(arena);
    arena_defer(arena, cJSON_free, text);
    return text;
}

void json_copy_field(cJSON *to, const cJSON *from, const char *key)
{
    cJSON_AddItemToObject(to, key, cJSON_Duplicate(json_field(from, key), true));
}

const char *json_join(struct cli *cli, const cJSON *array)
{
    struct writer w = {.arena = cli->arena};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array) {
        if (item != array->child)
            writer_append(&w, ", ");
        if (cJSON_IsNumber(item))
            writer_printf(&w, "%.0f", item->valuedouble);
        else
            writer_append(&w, cJSON_IsString(item) ? item->valuestring : "?");
    }
    return writer_text(&w);
}

bool json_write_file(struct cli *cli, const char *path, const cJSON *json)
{
    struct arena scratch = {.heap = cli->arena->heap};
    const char *text = arena_printf(&scratch, "%s\n", json_print(&scratch, json));
    const bool ok = write_file(cli, path, text, strlen(text));
    arena_free(&scratch);
    return ok;
}
