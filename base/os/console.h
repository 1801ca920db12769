/* The terminal. Text is UTF-8. */
#ifndef BASE_OS_CONSOLE_H
#define BASE_OS_CONSOLE_H

#include <stdio.h>

/* The text ends with a whole character. */
void os_write_text(FILE *stream, const char *text, size_t size);

/* The width of the terminal on standard error, or 0 if there is none that can redraw a line. */
int os_terminal_columns(void);
/* On that terminal, erases from the cursor to the line's end, and prints ASCII text there. */
void os_overwrite_line(const char *text);

#endif
