/* What the environment's variables decide. The compiler's library reads none, and lacks this. */
#ifndef BASE_OS_ENVIRONMENT_H
#define BASE_OS_ENVIRONMENT_H

#include "base/os/files.h"

/* Copies a variable's value, cut to fit; false if it is empty or not set. */
bool os_environment(const char *name, char *value, size_t size);

/* For reading and writing, on a disk if possible. It vanishes when it is closed. */
os_file os_open_temporary(void);

#endif
