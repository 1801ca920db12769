#include "runtime/model/dispatchers.h"

#include "runtime/device/loader.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A launch compiles all the members of its dispatcher, so the unlikely ones come in few. */
    MOST_LIKELY_MEMBERS = 128,
    MOST_UNLIKELY_MEMBERS = 6,
    /* A launch pays for every parameter, so kernels with more than this keep to themselves. */
    FEW_ARGUMENTS = 12,
    /* Unoptimised code packs this much in under a millisecond. Optimising it would take fifty. */
    LITTLE_WORK_BYTES = 1 << 19,
    /* PoCL compiles a kernel once more for a grid of 65,535 work-items or over. */
    LARGEST_GRID = 65534
};

#define KEYWORDS "kernel void "
#define NAME "dispatch_%" PRIu32

static bool is_buffer(const Bundle__Step *step, size_t argument)
{
    return step->arguments[argument]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER;
}

/* How many of the step's first `count` arguments are buffers. */
static uint32_t count_buffers(const Bundle__Step *step, size_t count)
{
    uint32_t buffers = 0;
    for (size_t i = 0; i < count; i++)
        buffers += is_buffer(step, i);
    return buffers;
}

static uint32_t position_in_kind(const Bundle__Step *step, size_t argument)
{
    const uint32_t buffers = count_buffers(step, argument);
    return is_buffer(step, argument) ? buffers : (uint32_t)argument - buffers;
}

/* Where the parts of a kernel's source begin. `end` is NULL if it has not the expected form. */
struct outline {
    const char *head;
    const char *parameters;
    const char *body;
    const char *end;
};

static struct outline find_outline(const Bundle__Kernel *kernel)
{
    struct outline o = {.head = strstr(kernel->source, KEYWORDS)};
    o.parameters = o.head ? strchr(o.head, '(') : NULL;
    o.body = o.parameters ? strchr(o.parameters, '{') : NULL;
    o.end = o.body ? strrchr(o.body, '}') : NULL;
    return o;
}

bool clx_can_be_dispatched(const Bundle__Kernel *kernel)
{
    return kernel->any_group_size && find_outline(kernel).end;
}

/* The kernel's body becomes that of a loop over a group. The function is kept out of line, so that
 * it is optimised by itself, and only once. Unless it asks for 512 bits, LLVM splits its vectors in
 * two on a CPU that has them, and runs out of registers. */
static void print_member(struct clx_text *source, const Bundle__Manifest *manifest,
                         const struct clx_member *member)
{
    const Bundle__Step *step = member->step;
    const Bundle__Kernel *kernel = manifest->kernels[step->kernel];
    const struct outline o = find_outline(kernel);
    clx_print(source,
              "%.*s__attribute__((noinline, min_vector_width(512)%s))\n"
              "void %s(size_t own_group%s%.*s\n",
              (int)(o.head - kernel->source), kernel->source,
              member->bytes_touched <= LITTLE_WORK_BYTES ? ", optnone" : "", kernel->name,
              step->n_arguments > 0 ? "," : "", (int)(o.body - o.parameters), o.parameters + 1);
    clx_print(source,
              "#define get_global_id(axis) (own_group * %" PRIu32 " + own_item)\n"
              "#define return goto next_item\n"
              "for (int own_item = 0; own_item < %" PRIu32 "; own_item++) {\n"
              "%.*s}\n"
              "next_item:;\n"
              "}}\n"
              "#undef get_global_id\n"
              "#undef return\n",
              kernel->group_size, kernel->group_size, (int)(o.end - o.body), o.body);
}

/* The order's parts are the member, how many groups to run, and how many in each work-item. */
static void print_dispatcher(struct clx_text *source, const Bundle__Manifest *manifest,
                             const struct clx_member *members, size_t count,
                             struct clx_dispatcher dispatcher)
{
    clx_print(source, KEYWORDS NAME "(ulong4 order", dispatcher.name);
    for (uint32_t i = 0; i < dispatcher.buffers; i++)
        clx_print(source, ", global void *buffer%" PRIu32, i);
    for (uint32_t i = 0; i < dispatcher.numbers; i++)
        clx_print(source, ", long number%" PRIu32, i);
    clx_print(source, ")\n{\n"
                      "    size_t group = get_group_id(0) * order.z;\n"
                      "    const size_t end = min((ulong)group + order.z, order.y);\n"
                      "    do switch (order.x) {\n");
    for (size_t i = 0; i < count; i++) {
        if (members[i].dispatcher->name != dispatcher.name)
            continue;
        const Bundle__Step *step = members[i].step;
        *members[i].dispatcher = dispatcher;
        clx_print(source, "    case %" PRIu32 ": %s(group", step->kernel,
                  manifest->kernels[step->kernel]->name);
        for (size_t j = 0; j < step->n_arguments; j++)
            clx_print(source, ", %s%" PRIu32, is_buffer(step, j) ? "buffer" : "number",
                      position_in_kind(step, j));
        clx_print(source, "); break;\n");
    }
    clx_print(source, "    } while (++group < end);\n}\n");
}

static int class_of(const struct clx_member *member)
{
    return 2 * member->is_likely + (member->step->n_arguments > FEW_ARGUMENTS);
}

/* Gives the first member, and later ones of its class, to a new dispatcher. */
static struct clx_dispatcher gather_members(const struct clx_member *members, size_t count,
                                            uint32_t name)
{
    struct clx_dispatcher dispatcher = {.name = name};
    int room = members->is_likely ? MOST_LIKELY_MEMBERS : MOST_UNLIKELY_MEMBERS;
    for (size_t i = 0; i < count && room > 0; i++) {
        if (class_of(&members[i]) != class_of(members))
            continue;
        const Bundle__Step *step = members[i].step;
        const uint32_t buffers = count_buffers(step, step->n_arguments);
        const uint32_t numbers = (uint32_t)step->n_arguments - buffers;
        dispatcher.buffers = buffers > dispatcher.buffers ? buffers : dispatcher.buffers;
        dispatcher.numbers = numbers > dispatcher.numbers ? numbers : dispatcher.numbers;
        members[i].dispatcher->name = name;
        room--;
    }
    return dispatcher;
}

void clx_print_dispatchers(struct clx_text *source, const Bundle__Manifest *manifest,
                           const struct clx_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        print_member(source, manifest, &members[i]);
        *members[i].dispatcher = (struct clx_dispatcher){0};
    }
    uint32_t names = 0;
    for (size_t i = 0; i < count; i++)
        if (members[i].dispatcher->name == 0)
            print_dispatcher(source, manifest, &members[i], count - i,
                             gather_members(&members[i], count - i, ++names));
}

cl_kernel clx_create_dispatcher(cl_program program, const struct clx_dispatcher *dispatcher,
                                cl_int *status)
{
    char name[32];
    (void)snprintf(name, sizeof name, NAME, dispatcher->name);
    cl_kernel kernel = clCreateKernel(program, name, status);
    const cl_long zero = 0;
    for (cl_uint i = 0; *status == CL_SUCCESS && i < dispatcher->buffers + dispatcher->numbers; i++)
        *status = i < dispatcher->buffers ? clSetKernelArg(kernel, 1 + i, sizeof(cl_mem), NULL)
                                          : clSetKernelArg(kernel, 1 + i, sizeof zero, &zero);
    if (*status == CL_SUCCESS || !kernel)
        return kernel;
    (void)clReleaseKernel(kernel);
    return NULL;
}

cl_uint clx_dispatched_position(const struct clx_dispatcher *dispatcher, const Bundle__Step *step,
                                size_t argument)
{
    const cl_uint first = is_buffer(step, argument) ? 1 : 1 + dispatcher->buffers;
    return first + position_in_kind(step, argument);
}

static size_t groups_per_item(size_t groups)
{
    return (groups + LARGEST_GRID - 1) / LARGEST_GRID;
}

cl_int clx_order_dispatch(cl_kernel kernel, const Bundle__Step *step, size_t groups)
{
    const cl_ulong order[4] = {step->kernel, groups, groups_per_item(groups)};
    return clSetKernelArg(kernel, 0, sizeof order, order);
}

size_t clx_dispatcher_grid(size_t groups)
{
    return (groups + groups_per_item(groups) - 1) / groups_per_item(groups);
}
