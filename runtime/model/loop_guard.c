#include "runtime/model/loop_guard.h"

#include "runtime/device/loader.h"
#include "runtime/model/launch.h"

#include <inttypes.h>
#include <string.h>

/* A guard writes minus one minus its kernel's position. The kernels that follow then do nothing,
 * because what they would read may hold any index. The volatile bound keeps the loop a loop. */
#define PARAMETER "global volatile int *loop_guard"
#define OPENING "\n    if (*loop_guard < 0)\n        return;"
#define ENDING                                                                                     \
    "    int guard_turns = 0;\n"                                                                   \
    "    while (guard_turns < (*loop_guard ^ 4))\n"                                                \
    "        guard_turns++;\n"                                                                     \
    "    if (guard_turns < 4 && *loop_guard == 0)\n"                                               \
    "        *loop_guard = -1 - %zu;\n"

/* A global offset moves get_global_id(), but not get_group_id(). The quotient is signed, or else
 * AMD's compiler would fetch it by an unaligned vector load, which the whole kernel waits for. */
static void print_for_pieces(struct clx_text *source, const Bundle__Kernel *kernel)
{
    static const char query[] = "get_group_id(0)";
    const char *rest = kernel->source;
    for (const char *at = strstr(rest, query); at; at = strstr(rest, query)) {
        clx_print(source, "%.*s(%s + (long)get_global_offset(0) / %" PRIu32 ")", (int)(at - rest),
                  rest, query, kernel->group_size);
        rest = at + strlen(query);
    }
    clx_print(source, "%s\n", rest);
}

void clx_print_kernel(struct clx_text *source, const clonx_device *device,
                      const Bundle__Manifest *manifest, size_t index)
{
    const char *text = manifest->kernels[index]->source;
    const char *head = device->about.cuts_loops_short ? strstr(text, "kernel void ") : NULL;
    const char *bracket = head ? strchr(head, ')') : NULL;
    const char *body = bracket ? strchr(bracket, '{') : NULL;
    const char *end = body ? strrchr(body, '}') : NULL;
    if (device->about.has_watchdog) {
        print_for_pieces(source, manifest->kernels[index]);
        return;
    }
    /* Unguarded where it should not be, the kernel refuses the guard's argument. */
    if (!end) {
        clx_print(source, "%s\n", text);
        return;
    }
    clx_print(source, "%.*s%s" PARAMETER ")\n{" OPENING "%.*s" ENDING "%s\n", (int)(bracket - text),
              text, bracket[-1] == '(' ? "" : ", ", (int)(end - body - 1), body + 1, index, end);
}

cl_int clx_bind_loop_guard(const clonx_device *device, cl_kernel kernel, size_t count, cl_mem fault)
{
    if (!device->about.cuts_loops_short)
        return CL_SUCCESS;
    return clSetKernelArg(kernel, (cl_uint)count, sizeof(cl_mem), &fault);
}

static const Bundle__Step *find_launch(Bundle__Step *const *steps, size_t count, uint32_t kernel)
{
    for (size_t i = 0; i < count; i++)
        if (steps[i]->kind == BUNDLE__STEP_KIND__STEP_LAUNCH && steps[i]->kernel == kernel)
            return steps[i];
    return NULL;
}

clonx_error *clx_loop_guard_error(const clonx_model *model, cl_int fault)
{
    if (fault >= 0)
        return NULL;
    const Bundle__Plan *plan = model->plan;
    const uint32_t kernel = (uint32_t)(-1 - fault);
    const Bundle__Step *step = find_launch(plan->run, plan->n_run, kernel);
    if (!step)
        step = find_launch(plan->prepare, plan->n_prepare, kernel);
    clonx_error *error = clx_error(
        CLONX_NO_PLAN,
        "it needs more than the 65,535 loop iterations that %s allows a work-item; use smaller "
        "inputs, or another driver, such as pocl-opencl-icd",
        model->device->about.name);
    return step ? clx_step_error(error, model, step) : error;
}
