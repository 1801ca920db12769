/* What the process is given: its environment, the machine's size, and randomness. */
#ifndef BASE_OS_SYSTEM_H
#define BASE_OS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies a variable's value, cut to fit; false if it is empty or not set. */
bool os_environment(const char *name, char *value, size_t size);

/* The cores that this process may run on; at least 1. */
size_t os_core_count(void);

uint64_t os_physical_memory(void);
uint64_t os_random_seed(void);

#endif
