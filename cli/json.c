#include "cli/json.h"

#include "base/writer.h"
#include "cli/files.h"

#include <string.h>

bool json_take(struct cli *cli, char *text, cJSON **json)
{
    *json = cJSON_Parse(text);
    clonx_free(text);
    return *json || error_set(cli->err, "cannot parse the runtime's report");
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
    char *text = cJSON_Print(json);
    if (!text)
        arena_exhausted(cli->arena);
    const size_t length = strlen(text);
    text[length] = '\n';
    const bool ok = write_file(cli, path, text, length + 1);
    cJSON_free(text);
    return ok;
}
