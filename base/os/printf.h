#ifndef BASE_OS_PRINTF_H
#define BASE_OS_PRINTF_H

/* Has the compiler check a format. With mingw-w64, plain `printf` would mean Microsoft's dialect.
 */
#if defined __MINGW32__ && !defined __clang__
#define PRINTF_LIKE(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#endif

#endif
