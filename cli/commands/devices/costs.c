/* Turns the rates of --bench into the fields of codegen/target/costs.h that they bear on. */
#include "cli/commands/devices/devices.h"

#include "codegen/units/unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_TRUE_MEGAHERTZ = 100, /* phones' drivers claim 1 or 5 */
    BYTES_IN_A_DOT = 4
};

struct figure {
    double rate; /* NAN if it was not measured, and then so is all that follows from it */
    const struct target *target;
};

double four_digits(double x)
{
    char text[32];
    (void)snprintf(text, sizeof text, "%.4g", x);
    return strtod(text, NULL);
}

/* What a plan multiplies halves with. */
enum engine {
    LANES,
    SUBGROUPS,
    WARPGROUPS
};

static enum engine engine_of(const struct target *target)
{
    enum engine engine = LANES;
    for (int i = 0; target->matrix_unit && i < MOST_INSTRUCTIONS; i++)
        if (target->matrix_unit->instructions[i])
            engine = target->matrix_unit->instructions[i]->main_loop ? WARPGROUPS : SUBGROUPS;
    return engine;
}

static struct figure best(const cJSON *report, const char *name, enum engine engine)
{
    struct figure found = {NAN, NULL};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_field(report, "measurements")) {
        const struct target *target = find_target(json_text(item, "plan"));
        if (has_result(item, "ok") && strcmp(json_text(item, "name"), name) == 0 &&
            engine_of(target) == engine && !(json_number(item, "rate") <= found.rate))
            found = (struct figure){json_number(item, "rate"), target};
    }
    return found;
}

static void add(cJSON *costs, const char *field, double value)
{
    if (isfinite(value))
        cJSON_AddNumberToObject(costs, field, four_digits(value));
}

void add_costs(cJSON *device)
{
    cJSON *report = json_field(device, "bench");
    cJSON *costs = cJSON_AddObjectToObject(report, "costs");
    const double count = json_number(device, "compute_units");
    const double megahertz = json_number(report, "megahertz");
    const double hertz = megahertz >= LEAST_TRUE_MEGAHERTZ ? megahertz * 1e6 : NAN;
    const double per_cycle = 0.5 / (count * hertz); /* from a rate to one unit's multiply-adds */
    const struct figure fp32 = best(report, "fp32", LANES);
    if (fp32.target ? fp32.target->suits == CPU_DEVICE
                    : strcmp(json_text(device, "kind"), "cpu") == 0) {
        add(costs, "core.count", count);
        if (fp32.target)
            add(costs, "core.products_per_cycle",
                fp32.rate * per_cycle / fp32.target->vector_width);
        return;
    }
    const double launches = best(report, "launch", LANES).rate;
    add(costs, "compute_units.count", count);
    add(costs, "gpu.lanes", fp32.rate * per_cycle);
    add(costs, "gpu.dot_lanes", best(report, "int8", LANES).rate * per_cycle / BYTES_IN_A_DOT);
    add(costs, "gpu.flops_per_launch", fp32.rate / launches);
    add(costs, "gpu.flops_per_byte", fp32.rate / best(report, "bandwidth", LANES).rate);
    add(costs, "tiled_costs.launch_cycles", hertz / launches);
    const struct figure fp16 = best(report, "fp16", SUBGROUPS);
    add(costs, "matrix_costs.launch_cycles", fp16.target ? hertz / launches : NAN);
    add(costs, "matrix_costs.subgroup_products", fp16.rate * per_cycle);
    add(costs, "matrix_costs.warpgroup_products",
        best(report, "fp16", WARPGROUPS).rate * per_cycle);
}
