/* Reads and writes JSON. A missing key gives "", 0 or NULL. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "cli/cli.h"

#include <cjson/cJSON.h>

/* Parses the runtime's text and frees it. */
bool json_take(struct cli *cli, char *text, cJSON **json);
cJSON *json_field(const cJSON *object, const char *key);
const char *json_text(const cJSON *object, const char *key);
double json_number(const cJSON *object, const char *key);

/* Adds the item, or puts it in the place of the one that has this key. */
void json_set(cJSON *object, const char *key, cJSON *item);
void json_copy_field(cJSON *to, const cJSON *from, const char *key);
cJSON *json_append_object(cJSON *array);
/* Strings, numbers and nulls (as "?"), with commas between them. */
const char *json_join(struct cli *cli, const cJSON *array);
bool json_write_file(struct cli *cli, const char *path, const cJSON *json);

#endif
