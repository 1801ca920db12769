/* format_text(), against the C library. */
#include "base/format.h"
#include "tests/unit/support.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static void PRINTF_LIKE(1, 2) assert_as_libc(const char *format, ...)
{
    char ours[48];
    char theirs[sizeof ours];
    for (size_t size = 1; size <= sizeof ours; size++) {
        memset(ours, '?', sizeof ours);
        memset(theirs, '?', sizeof theirs);
        va_list args;
        va_list again;
        va_start(args, format);
        va_copy(again, args);
        const int length = format_text(ours, size, format, args);
        const int expected = vsnprintf(theirs, size, format, again);
        va_end(again);
        va_end(args);
        assert_int_equal(length, expected);
        assert_memory_equal(ours, theirs, sizeof ours);
    }
}

static void text_is_the_same_wherever_it_is_cut(void **state)
{
    (void)state;
    assert_as_libc("plain");
    assert_as_libc("%s%c[%s] %s;", "a", '+', "", "100%d");
    assert_as_libc("%d %d %d %d", 0, -7, INT_MIN, INT_MAX);
    assert_as_libc("%d%%s %.2s %03d", 1, "abc", 5);
    assert_as_libc("%" PRId64 " %" PRId64, INT64_MIN, INT64_MAX);
    assert_as_libc("%.*s %.*s %.*s %.*s.", 2, "abc", 9, "abc", -1, "abc", 0, "abc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(text_is_the_same_wherever_it_is_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
