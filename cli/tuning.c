#include "cli/tuning.h"

#include "cli/files.h"
#include "tune/tuner.h"

#include <string.h>

bool read_tuning_file(struct cli *cli, const char *path, struct tuning_file *file)
{
    const bool may_be_new = cli->args.tune_seconds > 0;
    struct bytes contents = {0};
    *file = (struct tuning_file){0};
    if ((!may_be_new || path_exists(path)) &&
        !read_file(cli, path, TUNING_FILE_MOST_BYTES + 1, &contents))
        return false;
    if (may_be_new && contents.size == 0)
        contents = (struct bytes){(const uint8_t *)new_tuning_file, strlen(new_tuning_file)};
    return tuning_file_parse(cli->arena, path, contents.data, contents.size, file, cli->err);
}

bool tune_graph(struct cli *cli, struct graph *g, const struct codegen_options *options,
                struct tuning_file *file)
{
    return tune(cli, g, options, file);
}
