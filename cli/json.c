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

cJSON *json_field(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *json_text(const cJSON *object, const char *key)
{
    const cJSON *field = json_field(object, key);
    return cJSON_IsString(field) ? field->valuestring : "";
}

double json_number(const cJSON *object, const char *key)
{
    const cJSON *field = json_field(object, key);
    return cJSON_IsNumber(field) ? field->valuedouble : 0;
}

void json_set(cJSON *object, const char *key, cJSON *item)
{
    if (json_field(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, item);
    else
        cJSON_AddItemToObject(object, key, item);
}

void json_copy_field(cJSON *to, const cJSON *from, const char *key)
{
    cJSON_AddItemToObject(to, key, cJSON_Duplicate(json_field(from, key), true));
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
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
        longjmp(*cli->arena->on_exhausted, 1);
    const size_t length = strlen(text);
    text[length] = '\n';
    const bool ok = write_file(cli, path, text, length + 1);
    cJSON_free(text);
    return ok;
}
