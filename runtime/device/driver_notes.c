#include "runtime/device/driver_notes.h"

#include <stdio.h>

struct note {
    const void *device_id;
    char text[400];
};

/* Not in the device: an application may keep the context after closing that, and OpenCL has no way
 * to take a callback back. */
static struct note latest;
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

static void lock(void)
{
    while (atomic_flag_test_and_set(&is_locked))
        continue;
}

void CL_CALLBACK clx_take_note(const char *text, const void *details, size_t bytes, void *device_id)
{
    (void)details, (void)bytes;
    struct note note = {.device_id = device_id};
    (void)snprintf(note.text, sizeof note.text, "%s", text ? text : "");
    lock();
    latest = note;
    atomic_flag_clear(&is_locked);
}

clonx_error *clx_add_note(const struct clx_description *about, clonx_error *error)
{
    const int32_t code = clonx_error_code(error);
    if (code != CLONX_DRIVER && code != CLONX_NO_MEMORY)
        return error;
    struct note note = {0};
    lock();
    if (latest.device_id == about->id) {
        note = latest;
        latest.device_id = NULL;
    }
    atomic_flag_clear(&is_locked);
    if (!note.text[0])
        return error;
    clonx_error *longer =
        clx_error(code, "%s. The driver said: %s", clonx_error_message(error), note.text);
    clonx_error_free(error);
    return longer;
}
