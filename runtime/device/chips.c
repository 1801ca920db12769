/* An instruction that the chip lacks can be a fatal error in a driver's compiler. So a unit is
 * reported only for chips that are known to have it, and only under their maker's own driver. */
#include "runtime/device/chips.h"

#include "runtime/device/loader.h"

#include <stdio.h>
#include <string.h>

/* From cl_amd_device_attribute_query, cl_intel_device_attribute_query and
 * cl_intel_required_subgroup_size. */
enum {
    WAVEFRONT_WIDTH = 0x4043,
    IP_VERSION = 0x4250,
    SUBGROUP_SIZES = 0x4108
};

/* Intel's IP version has the architecture in its top 10 bits, and the release in the next 8. */
enum {
    XE3 = 30,
    METEOR_LAKE_U = 12 << 8 | 70,
    METEOR_LAKE_H = 12 << 8 | 71
};

/* What the plan `gpu` is made for. */
enum {
    USUAL_GROUP_SIZE = 256,
    USUAL_LOCAL_BYTES = 32768,
    KEPLER = 30 /* NVIDIA's earlier chips give a work-item 63 registers */
};

static bool is_made_by(const struct clx_description *about, const char *vendor)
{
    return strncmp(about->vendor, vendor, strlen(vendor)) == 0;
}

/* 0 if the driver does not answer. */
static cl_uint query_number(const struct clx_description *about, cl_device_info what)
{
    cl_uint number = 0;
    return clGetDeviceInfo(about->id, what, sizeof number, &number, NULL) == CL_SUCCESS ? number
                                                                                        : 0;
}

/* ROCm and Adrenalin name a device as in "gfx90a:sramecc+:xnack-". Their version ends in ",LC)" if
 * the compiler is clang. Some later chips define __GFX11__ or __GFX12__ too, but have other
 * instructions. */
static const char *find_amd_units(const struct clx_description *about)
{
    static const struct {
        const char *chips;
        cl_uint lanes; /* that a wavefront must have; 0 for any number */
        const char *units;
    } rows[] = {
        {"1100 1101 1102 1103 1150 1151 1152 1153", 32, "amd-gfx11 amd-dot"},
        {"1200 1201", 32, "amd-gfx12 amd-dot"},
        {"908 90a 940 941 942 950", 0, "amd-cdna amd-dot"},
        {"906 1011 1012 1030 1031 1032 1033 1034 1035 1036", 0, "amd-dot"},
    };
    char chip[8] = "";
    if (!strstr(about->driver, ",LC)") || sscanf(about->name, "gfx%7[^:+]", chip) != 1)
        return "";
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (clx_has_word(rows[i].chips, chip) &&
            (rows[i].lanes == 0 || rows[i].lanes == query_number(about, WAVEFRONT_WIDTH)))
            return rows[i].units;
    return "";
}

static cl_uint query_least_subgroup(const struct clx_description *about)
{
    size_t sizes[8] = {0};
    if (!clx_has_word(about->extensions, "cl_intel_required_subgroup_size") ||
        clGetDeviceInfo(about->id, SUBGROUP_SIZES, sizeof sizes, sizes, NULL) != CL_SUCCESS)
        return 0;
    size_t least = sizes[0];
    for (size_t i = 1; i < sizeof sizes / sizeof *sizes && sizes[i] > 0; i++)
        least = sizes[i] < least ? sizes[i] : least;
    return (cl_uint)least;
}

/* The instruction needs the device's smallest subgroup. Meteor Lake has none, whatever its driver
 * lists. Drivers before 2023 give the IP version in a form whose top bits are 0. */
static const char *find_intel_units(const struct clx_description *about)
{
    if (!clx_has_word(about->extensions, "cl_intel_subgroup_matrix_multiply_accumulate"))
        return "";
    const cl_uint release = query_number(about, IP_VERSION) >> 14;
    if (release >> 8 > XE3 || release == METEOR_LAKE_U || release == METEOR_LAKE_H)
        return "";
    const cl_uint least = about->least_subgroup;
    return least == 8 ? "intel-dpas8" : least == 16 ? "intel-dpas16" : "";
}

/* Later generations keep the instructions of 7.5 and 8, but not those of 9. */
static const char *find_nvidia_units(cl_uint capability)
{
    if (capability < 80)
        return capability < 75 ? "" : "nvidia-sm75";
    return capability / 10 == 9 ? "nvidia-sm90 nvidia-sm80 nvidia-sm75" : "nvidia-sm80 nvidia-sm75";
}

/* Phones' GPUs report the limits of large ones, but have far fewer registers. Under a layer such as
 * OpenCLOn12, only the name tells. */
static bool is_small(const struct clx_description *about)
{
    static const char *const makers[] = {"ARM",    "Arm",         "Mali",    "QUALCOMM", "Qualcomm",
                                         "Adreno", "Imagination", "PowerVR", "Broadcom", "Vivante"};
    for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
        if (is_made_by(about, makers[i]) || strstr(about->name, makers[i]))
            return true;
    return about->max_group_size < USUAL_GROUP_SIZE || about->local_bytes < USUAL_LOCAL_BYTES ||
           (about->compute_capability > 0 && about->compute_capability < KEPLER);
}

/* Each maker counts something else as a compute unit. Intel's driver counts execution units, and
 * Mesa their groups of 16. AMD's counts pairs of units from gfx1000 on, which is RDNA. */
static void recognise_maker(struct clx_description *about)
{
    if (is_made_by(about, "Intel")) {
        about->family = "intel";
        about->unit_lanes = about->is_mesa ? 128 : 8;
        about->matrix_units = about->is_mesa ? "" : find_intel_units(about);
    } else if (is_made_by(about, "AMD") || is_made_by(about, "Advanced Micro Devices")) {
        about->family = "amd";
        about->unit_lanes = strncmp(about->name, "gfx1", strlen("gfx1")) == 0 ? 128 : 64;
        about->matrix_units = find_amd_units(about);
    } else {
        about->unit_lanes = strstr(about->vendor, "NVIDIA") ? 128
                            : strstr(about->name, "Mali")   ? 16
                                                            : 64;
    }
}

void clx_recognise_chip(struct clx_description *about)
{
    about->family = "";
    about->unit_lanes = 1;
    about->least_subgroup = query_least_subgroup(about);
    about->matrix_units = find_nvidia_units(about->compute_capability);
    if (!about->is_gpu)
        return;
    recognise_maker(about);
    if (is_small(about))
        about->family = "small";
}
