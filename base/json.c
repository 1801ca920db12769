#include "base/json.h"

#include <errno.h>

static void delete_tree(void *root)
{
    cJSON_Delete(root);
}

/* cJSON fails in the same way for bad text as for a lack of memory; only errno tells them apart. */
cJSON *json_parse(struct arena *arena, const char *text, const char **end)
{
    errno = 0;
    cJSON *root = cJSON_ParseWithOpts(text, end, true);
    if (!root && errno == ENOMEM)
        arena_exhausted(arena);
    arena_defer(arena, delete_tree, root);
    return root;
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

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}
