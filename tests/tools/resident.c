/* The command, run many times in one process, for tests/resident.py. PoCL takes longer to load its
 * built-in functions than to build most tests' kernels, and keeps them while any context is open.
 *
 * Standard input is a socket. Each packet has the words of a command line, each ended by a zero,
 * and is answered by a byte, the exit status. */
int command_main(int argc, char **argv);
#define main command_main
#include "cli/main.c" // NOLINT(bugprone-suspicious-include): it must be the command's own
#undef main

#include <sys/socket.h>
#include <unistd.h>

enum {
    MOST_BYTES = 1 << 16 /* as in resident.py */
};

static bool serve_one(void)
{
    static char packet[MOST_BYTES];
    static char *words[MOST_BYTES + 1];
    const ssize_t bytes = recv(STDIN_FILENO, packet, sizeof packet, 0);
    if (bytes <= 0)
        return false;
    int count = 0;
    for (char *word = packet; word < packet + bytes; word += strlen(word) + 1)
        words[count++] = word;
    words[count] = NULL;
    const char status = (char)command_main(count, words);
    return fflush(NULL) == 0 && send(STDIN_FILENO, &status, 1, 0) == 1;
}

int main(int argc, char **argv)
{
    /* The command starts its workers as copies of itself. */
    if (argc > 1)
        return command_main(argc, argv);
    clonx_device *device = NULL;
    clonx_error_free(clonx_device_open(NULL, &device));
    while (serve_one())
        continue;
    clonx_device_close(device);
    return 0;
}
