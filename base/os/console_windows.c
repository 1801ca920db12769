/* This changes neither the console's code page nor its mode, which would outlast the program. */
#include "base/os/console.h"

#include "base/os/windows.h"

#include <io.h>

enum {
    PIECE_LENGTH = 2048
};

static void write_to_console(HANDLE console, const char *text, size_t size)
{
    while (size > 0) {
        size_t bytes = size < PIECE_LENGTH ? size : PIECE_LENGTH;
        while (bytes > 1 && bytes < size && (text[bytes] & 0xc0) == 0x80)
            bytes--;
        wchar_t wide[PIECE_LENGTH];
        const int length = MultiByteToWideChar(CP_UTF8, 0, text, (int)bytes, wide, PIECE_LENGTH);
        (void)WriteConsoleW(console, wide, (DWORD)length, &(DWORD){0}, NULL);
        text += bytes;
        size -= bytes;
    }
}

void os_write_text(FILE *stream, const char *text, size_t size)
{
    HANDLE console = handle_of(_get_osfhandle(_fileno(stream)));
    if (_isatty(_fileno(stream)) && GetConsoleMode(console, &(DWORD){0})) {
        (void)fflush(stream);
        write_to_console(console, text, size);
    } else {
        (void)fwrite(text, 1, size, stream);
    }
}

int os_terminal_columns(void)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen) ? screen.dwSize.X
                                                                               : 0;
}

void os_overwrite_line(const char *text)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    CONSOLE_SCREEN_BUFFER_INFO screen;
    (void)fflush(stderr);
    if (GetConsoleScreenBufferInfo(console, &screen))
        (void)FillConsoleOutputCharacterW(console, L' ',
                                          (DWORD)(screen.dwSize.X - screen.dwCursorPosition.X),
                                          screen.dwCursorPosition, &(DWORD){0});
    write_to_console(console, text, strlen(text));
}
