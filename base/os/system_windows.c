#define _CRT_RAND_S // NOLINT(bugprone-reserved-identifier): for rand_s()

#include "base/os/system.h"

#include "base/os/windows.h"

#include <stdlib.h>

/* getenv() would miss what an application with another C library has set. */
bool os_environment(const char *name, char *value, size_t size)
{
    wchar_t wide_name[MAX_PATH];
    wchar_t wide[WIDE_PATH_LENGTH] = L"";
    if (MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, MAX_PATH))
        (void)GetEnvironmentVariableW(wide_name, wide, WIDE_PATH_LENGTH);
    memset(value, 0, size);
    (void)WideCharToMultiByte(CP_UTF8, 0, wide, -1, value, (int)size - 1, NULL, NULL);
    return value[0] != '\0';
}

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
