/* Gives main() what it has elsewhere: UTF-8 arguments, and streams that leave bytes as they are. */
#include "base/os/windows.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv);

static char *narrow(const wchar_t *wide)
{
    const int bytes = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc((size_t)bytes);
    if (text)
        (void)WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, bytes, NULL, NULL);
    return text;
}

int wmain(int argc, wchar_t **wide)
{
    char **argv = calloc((size_t)argc + 1, sizeof *argv);
    int count = 0;
    while (argv && count < argc && (argv[count] = narrow(wide[count])) != NULL)
        count++;
    if (count < argc) {
        (void)fputs("clonx: out of memory; close other programs\n", stderr);
        exit(1);
    }
    (void)_setmode(_fileno(stdout), _O_BINARY);
    (void)_setmode(_fileno(stderr), _O_BINARY);
    return main(argc, argv);
}
