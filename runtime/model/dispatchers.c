#include "runtime/model/dispatchers.h"

#include "runtime/device/loader.h"

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A launch compiles all the members of its dispatcher, so the unlikely ones come in few. */
    MOST_LIKELY_MEMBERS = 128,
    MOST_UNLIKELY_MEMBERS = 6,
    /* A launch pays for every parameter, so a dispatcher has room for only so many launches of each
     * member that share no buffer. */
    LAUNCHES_OF_A_MEMBER = 4,
    /* Unoptimised code packs this much in under a millisecond. Optimising it would take fifty. */
    LITTLE_WORK_BYTES = 1 << 19
};

#define KEYWORDS "kernel void "
#define NAME "dispatch_%" PRIu32

static bool is_buffer(const Bundle__Step *step, size_t argument)
{
    return step->arguments[argument]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER;
}

uint32_t clx_count_buffers(const Bundle__Step *step)
{
    uint32_t buffers = 0;
    for (size_t i = 0; i < step->n_arguments; i++)
        buffers += is_buffer(step, i);
    return buffers;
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

bool clx_can_be_dispatched(const Bundle__Kernel *kernel, const Bundle__Step *step)
{
    return kernel->any_group_size && step->n_arguments <= CLX_MOST_DISPATCHED_ARGUMENTS &&
           find_outline(kernel).end;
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
              "%.*s__attribute__((noinline, min_vector_width(512)%s)) "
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

/* A lane's groups are drawn in shares. A wait ends after some hundreds of microseconds. */
static const char script_start[] =
    "};\n"
    "const uint threads = get_num_groups(0), lanes = min(threads, (uint)MOST_LANES);\n"
    "global const long *w = script->words;\n"
    "for (uint step = 0; step < script->steps; step++, w += 3 + w[2]) {\n"
    "  const ulong groups = w[1];\n"
    "  const uint shares = min((groups + lanes - 1) / lanes, (ulong)(24 * threads / lanes));\n"
    "  global ulong *finished = &script->finished[step];\n"
    "  ulong own = 0;\n"
    "  for (uint i = 0; i < lanes && READ(finished) + own < groups; i++) {\n"
    "    const uint lane = (get_group_id(0) + i) % lanes;\n"
    "    for (uint ticket; (ticket = ADD(&script->tickets[lane][step], 1)) < shares;) {\n"
    "      const ulong share = lane * shares + ticket;\n"
    "      const ulong end = groups * (share + 1) / (lanes * shares);\n"
    "      for (ulong group = groups * share / (lanes * shares); group < end; group++, own++)\n"
    "        switch (w[0]) {\n";
static const char script_end[] = "}}}\n"
                                 "  if (own)\n"
                                 "    ADD(finished, own);\n"
                                 "  for (int spin = 0; READ(finished) < groups; spin++) {\n"
                                 "    if (spin == MOST_SPINS || step + 1 == script->steps)\n"
                                 "      return;\n"
                                 "    PAUSE();\n"
                                 "}}}\n";

static void print_script_type(struct clx_text *source)
{
    clx_print(source,
              "#define MOST_LANES %d\n"
              "#define READ(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)\n"
              "#define ADD(p, n) __atomic_fetch_add(p, n, __ATOMIC_ACQ_REL)\n"
              "#ifdef __x86_64__\n"
              "#define PAUSE __builtin_ia32_pause\n"
              "#define MOST_SPINS 16384\n"
              "#else\n"
              "#define PAUSE()\n"
              "#define MOST_SPINS 524288\n"
              "#endif\n"
              "struct script { ulong finished[%d]; uint tickets[MOST_LANES][%d]; ulong steps; "
              "long words[%d]; };\n",
              CLX_MOST_LANES, CLX_MOST_SCRIPT_STEPS, CLX_MOST_SCRIPT_STEPS, CLX_MOST_SCRIPT_WORDS);
}

static void print_dispatcher(struct clx_text *source, const Bundle__Manifest *manifest,
                             const struct clx_member *members, size_t count,
                             struct clx_dispatcher dispatcher)
{
    clx_print(source, KEYWORDS NAME "(global struct script *script", dispatcher.name);
    for (uint32_t i = 0; i < dispatcher.buffers; i++)
        clx_print(source, ", global void *b%" PRIu32, i);
    clx_print(source, ")\n{\nglobal void *buffers[] = {");
    for (uint32_t i = 0; i < dispatcher.buffers; i++)
        clx_print(source, "b%" PRIu32 ", ", i);
    clx_print(source, "0%s", script_start);
    for (size_t i = 0; i < count; i++) {
        if (members[i].dispatcher->name != dispatcher.name)
            continue;
        const Bundle__Step *step = members[i].step;
        *members[i].dispatcher = dispatcher;
        clx_print(source, "case %" PRIu32 ": %s(group", step->kernel,
                  manifest->kernels[step->kernel]->name);
        for (size_t j = 0; j < step->n_arguments; j++)
            clx_print(source, is_buffer(step, j) ? ", buffers[w[%zu]]" : ", w[%zu]",
                      CLX_STEP_HEAD_WORDS + j);
        clx_print(source, "); break;\n");
    }
    clx_print(source, "%s", script_end);
}

/* Gives the first member, and later ones that are as likely, to a new dispatcher. */
static struct clx_dispatcher gather_members(const struct clx_member *members, size_t count,
                                            uint32_t name)
{
    struct clx_dispatcher dispatcher = {.name = name};
    int room = members->is_likely ? MOST_LIKELY_MEMBERS : MOST_UNLIKELY_MEMBERS;
    for (size_t i = 0; i < count && room > 0; i++) {
        if (members[i].is_likely != members->is_likely)
            continue;
        dispatcher.buffers += LAUNCHES_OF_A_MEMBER * clx_count_buffers(members[i].step);
        members[i].dispatcher->name = name;
        room--;
    }
    if (dispatcher.buffers > CLX_MOST_DISPATCHED_ARGUMENTS)
        dispatcher.buffers = CLX_MOST_DISPATCHED_ARGUMENTS;
    return dispatcher;
}

void clx_print_dispatchers(struct clx_text *source, const Bundle__Manifest *manifest,
                           const struct clx_member *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        print_member(source, manifest, &members[i]);
        *members[i].dispatcher = (struct clx_dispatcher){0};
    }
    if (count > 0)
        print_script_type(source);
    uint32_t names = 0;
    for (size_t i = 0; i < count; i++)
        if (members[i].dispatcher->name == 0)
            print_dispatcher(source, manifest, &members[i], count - i,
                             gather_members(&members[i], count - i, ++names));
}

static cl_int enqueue(const struct clx_dispatch *d, cl_kernel kernel, cl_mem script,
                      cl_command_queue queue, cl_event *event)
{
    cl_int status = clSetKernelArg(kernel, 0, sizeof(cl_mem), &script);
    for (cl_uint i = 0; status == CL_SUCCESS && i < d->dispatcher->buffers; i++)
        status = clSetKernelArg(kernel, 1 + i, sizeof(cl_mem),
                                i < d->buffer_count ? &d->buffers[i] : NULL);
    const size_t one = 1;
    if (status == CL_SUCCESS)
        status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &d->threads, &one, 0, NULL, event);
    return status;
}

cl_int clx_dispatch(const struct clx_dispatch *d, cl_command_queue queue, cl_event *event)
{
    char name[32];
    (void)snprintf(name, sizeof name, NAME, d->dispatcher->name);
    cl_int status = CL_SUCCESS;
    cl_kernel kernel = clCreateKernel(d->program, name, &status);
    if (status != CL_SUCCESS)
        return status;
    const size_t bytes = offsetof(struct clx_script, words) + d->word_count * sizeof(cl_long);
    cl_mem script = clCreateBuffer(d->context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes,
                                   d->script, &status);
    if (status == CL_SUCCESS) {
        status = enqueue(d, kernel, script, queue, event);
        (void)clReleaseMemObject(script);
    }
    (void)clReleaseKernel(kernel);
    return status;
}
