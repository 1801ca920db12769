#define _DARWIN_C_SOURCE // NOLINT(bugprone-reserved-identifier): for struct winsize

#include "base/os/console.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DEFAULT_COLUMNS = 80
};

void os_write_text(FILE *stream, const char *text, size_t size)
{
    (void)fwrite(text, 1, size, stream);
}

int os_terminal_columns(void)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return 0;
    struct winsize window = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    return window.ws_col > 0 ? window.ws_col : DEFAULT_COLUMNS;
}

void os_overwrite_line(const char *text)
{
    (void)fprintf(stderr, "\033[K%s", text);
}
