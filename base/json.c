#include "base/json.h"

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
