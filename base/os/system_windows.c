#define _CRT_RAND_S // NOLINT(bugprone-reserved-identifier): for rand_s()

#include "base/os/system.h"

#include "base/os/windows.h"

#include <stdlib.h>

size_t os_core_count(void)
{
    DWORD_PTR allowed = 0;
    DWORD_PTR all = 0;
    (void)GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    return allowed ? (size_t)__builtin_popcountll(allowed) : 1;
}

uint64_t os_physical_memory(void)
{
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    (void)GlobalMemoryStatusEx(&status);
    return status.ullTotalPhys;
}

uint64_t os_random_seed(void)
{
    unsigned low = 0;
    unsigned high = 0;
    (void)rand_s(&low);
    (void)rand_s(&high);
    return (uint64_t)high << 32 | low;
}
