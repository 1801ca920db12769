#include "runtime/device/watchdog.h"

#include "runtime/device/loader.h"

#include <string.h>

enum {
    KERNEL_EXEC_TIMEOUT = 0x4005, /* of cl_nv_device_attribute_query */
    LEAST_TRUE_MEGAHERTZ = 100,   /* Adreno's driver reports 1, and some of Mali's 5 */
    USUAL_MEGAHERTZ = 500,
    FLOPS_PER_BYTE = 16,
    UNTILED_SLOWDOWN = 4
};

/* A submission holds this much work at the device's peak rate: a hundredth of what the watchdog
 * allows. Less would cost speed, as each piece ends with lanes idle. */
static double submission_seconds(const struct clx_description *about)
{
    return strcmp(about->family, "small") == 0 ? 0.005 : 0.02;
}

bool clx_has_watchdog(const struct clx_description *about)
{
    /* AMD's Instinct cards, and Intel's. */
    static const char *const without_display[] = {"gfx908", "gfx90a",   "gfx94",
                                                  "gfx95",  "Instinct", "Data Center"};
    cl_bool has_timeout = about->is_gpu;
    for (size_t i = 0; i < sizeof without_display / sizeof *without_display; i++)
        has_timeout = has_timeout && !strstr(about->name, without_display[i]);
    if (has_timeout && clx_has_extension(about, "cl_nv_device_attribute_query"))
        (void)clGetDeviceInfo(about->id, KERNEL_EXEC_TIMEOUT, sizeof has_timeout, &has_timeout,
                              NULL);
    return has_timeout;
}

double clx_submission_share(const struct clx_description *about, double flops, double bytes,
                            bool is_tiled)
{
    const double megahertz =
        about->megahertz < LEAST_TRUE_MEGAHERTZ ? USUAL_MEGAHERTZ : about->megahertz;
    const double units = about->compute_units > 0 ? about->compute_units : 1;
    const double peak_flops = 2e6 * megahertz * units * about->unit_lanes;
    const double work = flops * (is_tiled ? 1 : UNTILED_SLOWDOWN) + bytes * FLOPS_PER_BYTE;
    return work / (peak_flops * submission_seconds(about));
}
