/* Preloaded by tests/test_device_choice.py, this shows each of PoCL's devices as another driver's.
 * MACHINE has a line for each:
 *
 *     platform|name|vendor|board|CL_DEVICE_TYPE|compute units|MHz|shares memory|flaw
 *
 * The flaw is "none", "builds" (it builds nothing) or "context" (it gives none). BUILD_LOG names a
 * file that gets a line for each build. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include "runtime/support/opencl.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

enum {
    MOST_CARDS = 8,
    BOARD_NAME_AMD = 0x4038
};

enum field {
    PLATFORM,
    NAME,
    VENDOR,
    BOARD,
    TYPE,
    UNITS,
    MEGAHERTZ,
    SHARES_MEMORY,
    FLAW,
    FIELD_COUNT
};

/* Its address is its platform. */
static struct card {
    cl_device_id device;
    const char *fields[FIELD_COUNT];
} cards[MOST_CARDS];
static cl_uint card_count;

static void read_machine(void)
{
    static char text[4096];
    cl_platform_id pocl = NULL;
    cl_device_id devices[MOST_CARDS] = {0};
    (void)REAL(clGetPlatformIDs)(1, &pocl, NULL);
    (void)REAL(clGetDeviceIDs)(pocl, CL_DEVICE_TYPE_ALL, MOST_CARDS, devices, NULL);
    (void)snprintf(text, sizeof text, "%s", getenv("MACHINE"));
    for (char *rest = text; rest && card_count < MOST_CARDS; card_count++) {
        cards[card_count].device = devices[card_count];
        for (int i = 0; i < FIELD_COUNT; i++)
            cards[card_count].fields[i] = strsep(&rest, "|\n");
    }
}

static const char *field_of(cl_device_id device, enum field field)
{
    for (cl_uint i = 0; i < card_count; i++) {
        if (cards[i].device == device)
            return cards[i].fields[field];
    }
    return "";
}

static cl_int answer(const void *data, size_t bytes, void *value, size_t *size)
{
    if (size)
        *size = bytes;
    if (value)
        memcpy(value, data, bytes);
    return CL_SUCCESS;
}

static cl_int answer_text(const char *text, size_t room, void *value, size_t *size)
{
    if (!*text || (value && room <= strlen(text)))
        return CL_INVALID_VALUE;
    return answer(text, strlen(text) + 1, value, size);
}

static cl_uint number_of(cl_device_id device, enum field field)
{
    return (cl_uint)strtoul(field_of(device, field), NULL, 10);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' names vary
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    if (card_count == 0)
        read_machine();
    for (cl_uint i = 0; i < card_count && i < room; i++)
        platforms[i] = (cl_platform_id)&cards[i];
    *count = card_count;
    return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value,
                         size_t *size)
{
    (void)what;
    return answer_text(((struct card *)platform)->fields[PLATFORM], room, value, size);
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                      cl_uint *count)
{
    (void)type, (void)room;
    *ids = ((struct card *)platform)->device;
    *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                       size_t *size)
{
    switch (what) {
    case CL_DEVICE_NAME:
        return answer_text(field_of(device, NAME), room, value, size);
    case CL_DEVICE_VENDOR:
        return answer_text(field_of(device, VENDOR), room, value, size);
    case BOARD_NAME_AMD:
        return answer_text(field_of(device, BOARD), room, value, size);
    case CL_DEVICE_TYPE:
        return answer(&(cl_device_type){number_of(device, TYPE)}, sizeof(cl_device_type), value,
                      size);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
        return answer(&(cl_uint){number_of(device, UNITS)}, sizeof(cl_uint), value, size);
    case CL_DEVICE_MAX_CLOCK_FREQUENCY:
        return answer(&(cl_uint){number_of(device, MEGAHERTZ)}, sizeof(cl_uint), value, size);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return answer(&(cl_bool){number_of(device, SHARES_MEMORY)}, sizeof(cl_bool), value, size);
    default:
        return REAL(clGetDeviceInfo)(device, what, room, value, size);
    }
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count,
                           const cl_device_id *ids,
                           void (*notify)(const char *, const void *, size_t, void *), void *data,
                           cl_int *status)
{
    (void)properties;
    if (strcmp(field_of(*ids, FLAW), "context") != 0)
        return REAL(clCreateContext)(NULL, count, ids, notify, data, status);
    notify("the card is asleep", NULL, 0, data);
    *status = CL_DEVICE_NOT_AVAILABLE;
    return NULL;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids,
                      const char *options, void (*notify)(cl_program, void *), void *data)
{
    const char *path = getenv("BUILD_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (log) {
        (void)fprintf(log, "%s\n", field_of(*ids, NAME));
        (void)fclose(log);
    }
    if (strcmp(field_of(*ids, FLAW), "builds") == 0)
        return CL_BUILD_PROGRAM_FAILURE;
    return REAL(clBuildProgram)(program, count, ids, options, notify, data);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
