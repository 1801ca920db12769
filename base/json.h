/* Shorthand for cJSON's trees. A key that is missing or has another type gives NULL, "" or 0. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include "base/arena.h"

#include <cjson/cJSON.h>

/* The tree is deleted with the arena. NULL if the text is not JSON; `end`, if given, says where. */
cJSON *json_parse(struct arena *arena, const char *text, const char **end);

cJSON *json_field(const cJSON *object, const char *key);
const char *json_text(const cJSON *object, const char *key);
double json_number(const cJSON *object, const char *key);

/* Adds the item, or puts it in the place of the one that has this key. */
void json_set(cJSON *object, const char *key, cJSON *item);
cJSON *json_append_object(cJSON *array);

#endif
