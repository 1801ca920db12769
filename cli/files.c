#include "cli/files.h"

#include <signal.h>
#include <string.h>

/* A signal handler can reach nothing else. */
static volatile sig_atomic_t are_signals_held;
static volatile sig_atomic_t waiting_signal;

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

void hold_signals(void)
{
    are_signals_held = true;
}

void release_signals(void)
{
    are_signals_held = false;
    if (waiting_signal)
        (void)raise(waiting_signal);
}

bool is_signal_waiting(void)
{
    return waiting_signal != 0;
}

static void on_signal(int number)
{
    waiting_signal = number;
    if (!are_signals_held)
        (void)raise(number);
}

void catch_signals(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction old;
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
    }
    (void)signal(SIGXFSZ, SIG_IGN);
}
