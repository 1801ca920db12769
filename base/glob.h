/* Patterns for names, as fnmatch() with no flags reads them in the "C" locale. Windows has none. */
#ifndef BASE_GLOB_H
#define BASE_GLOB_H

#include <stdbool.h>

bool glob_matches(const char *glob, const char *name);

#endif
