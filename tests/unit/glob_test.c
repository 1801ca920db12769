/* glob_matches(), against the C library's fnmatch(). */
#include "base/glob.h"
#include "tests/unit/support.h"

#include <fnmatch.h>

static void globs_match_as_in_a_shell(void **state)
{
    (void)state;
    static const char *const globs[] = {"",        "*",           "**",
                                        "?",       "a",           "a*",
                                        "*b",      "a*b*",        "*a?",
                                        "[ab]",    "[!a]*",       "[^a]",
                                        "[a-c]*",  "[a-]",        "[]]",
                                        "[!]]",    "[a",          "\\*",
                                        "\\[a*",   "[\\]a]",      "/layer.[0-9]/*",
                                        "*[0-9]*", "*Norm*",      "[c-a]",
                                        "*/?",     "[[:digit:]]", "[![:alpha:]-]*"};
    static const char *const names[] = {"",  "a", "b",  "ab", "aab", "abab", "cab",
                                        "-", "]", "[a", "*",  "7",   "x/y",  "/layer.3/LayerNorm"};
    for (int g = 0; g < COUNT_OF(globs); g++)
        for (int n = 0; n < COUNT_OF(names); n++)
            if (glob_matches(globs[g], names[n]) != (fnmatch(globs[g], names[n], 0) == 0))
                fail_msg("'%s' and '%s'", globs[g], names[n]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(globs_match_as_in_a_shell)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
