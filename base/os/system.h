/* What the process is given: the machine's size and randomness. */
#ifndef BASE_OS_SYSTEM_H
#define BASE_OS_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

/* The cores that this process may run on; at least 1. */
size_t os_core_count(void);

uint64_t os_physical_memory(void);
uint64_t os_random_seed(void);

#endif
