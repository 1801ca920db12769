// NOLINTBEGIN(bugprone-reserved-identifier): for sched_getaffinity() and _SC_NPROCESSORS_ONLN
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
// NOLINTEND(bugprone-reserved-identifier)

#include "base/os/system.h"

#include <sched.h>
#include <sys/random.h>
#include <unistd.h>

size_t os_core_count(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
#else
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 1;
#endif
}

uint64_t os_physical_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t os_random_seed(void)
{
    uint64_t seed = 0;
    (void)!getentropy(&seed, sizeof seed);
    return seed;
}
