#include "cli/files.h"

#include "cli/os/signals.h"

#include <string.h>

bool write_pieces(struct cli *cli, const char *path, struct pieces pieces)
{
    hold_signals();
    const bool ok = file_write_pieces(cli->arena, path, pieces, cli->err);
    release_signals();
    return ok;
}

bool write_file(struct cli *cli, const char *path, const void *data, size_t size)
{
    struct bytes contents = {data, size};
    return check_may_write(cli, path) &&
           write_pieces(cli, path, (struct pieces){.items = &contents, .count = 1});
}

struct names index_ports(struct cli *cli, const struct tensor_list *ports)
{
    struct names by_name = {0};
    for (int i = 0; i < ports->count; i++)
        names_set(cli->arena, &by_name, ports->items[i].name, &ports->items[i]);
    return by_name;
}

const struct host_tensor *find_named_port(struct cli *cli, const struct names *ports,
                                          const char *word, const char **path)
{
    char *name = arena_printf(cli->arena, "%s", word);
    for (char *equals = strrchr(name, '='); equals; equals = strrchr(name, '=')) {
        *equals = '\0';
        if (names_find(ports, name)) {
            *path = word + strlen(name) + 1;
            return names_find(ports, name);
        }
    }
    return NULL;
}
