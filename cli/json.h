/* Reads the runtime's JSON, and writes the command's. Trees and texts live as long as their arena.
 */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include "base/json.h"
#include "cli/cli.h"

/* Parses the runtime's text and frees it. */
cJSON *json_take(struct arena *arena, char *text);
const char *json_print(struct arena *arena, const cJSON *json);
void json_copy_field(cJSON *to, const cJSON *from, const char *key);
/* Joins an array of strings, numbers and nulls with commas. A null becomes "?". */
const char *json_join(struct cli *cli, const cJSON *array);
bool json_write_file(struct cli *cli, const char *path, const cJSON *json);

#endif
