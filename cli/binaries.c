#include "cli/binaries.h"

#include "cli/model.h"
#include "cli/terminal.h"
#include "codegen/bundle/manifest.h"
#include "runtime/device/loader.h"
#include "runtime/device/program.h"
#include "runtime/model/model.h"
#include "tune/process.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* A start loads only the programs that hold its kernels, so they should be many and small, even
     * if this machine has few cores. */
    LEAST_BUILD_THREADS = 16
};

struct program_list LIST_OF(Bundle__Program *);

static bool load_bundle(struct cli *cli, struct bytes bundle, struct model *model)
{
    const clonx_model_options options = {.size = sizeof options,
                                         .command = own_executable(cli->arena)};
    if (!open_device(cli))
        return false;
    clonx_device *device = cli->device;
    if (!device->about.compiles_at_launch && !device->about.builds_serially &&
        device->build_threads < LEAST_BUILD_THREADS)
        device->build_threads = LEAST_BUILD_THREADS;
    show_progress(cli, "building the kernels of %s", model->path);
    return succeeded_on(cli, model->path,
                        clonx_model_open_memory(device, bundle.data, bundle.size, &options,
                                                &model->handle)) &&
           model_adopt(cli, model);
}

/* The kernels for typical sizes are in programs of their own by now. */
static clonx_error *build_the_rest(struct clx_kernels *k)
{
    clonx_error *error = NULL;
    k->options.flags |= CLONX_BUILD_ALL;
    for (size_t i = 0; !error && i < k->plan->n_run; i++)
        if (k->plan->run[i]->kind == BUNDLE__STEP_KIND__STEP_LAUNCH)
            error = clx_kernels_provide(k, i, k->bundle->typical);
    return error;
}

static cl_int launch_idly(cl_context context, cl_command_queue queue, const struct clx_kernel *item)
{
    struct clx_script empty = {0};
    const struct clx_dispatch dispatch = {context, item->program, &item->dispatcher, &empty,
                                          .threads = 1};
    const cl_int status = clx_dispatch(&dispatch, queue, NULL);
    return status == CL_SUCCESS ? clFinish(queue) : status;
}

/* PoCL makes a dispatcher's machine code at its first launch, and exports only what it has made. */
static clonx_error *launch_dispatchers(const struct clx_kernels *k)
{
    cl_int status = CL_SUCCESS;
    cl_command_queue queue =
        clCreateCommandQueue(k->device->context, k->device->about.id, 0, &status);
    for (size_t i = 0; status == CL_SUCCESS && i < k->bundle->manifest->n_kernels; i++)
        if (k->items[i].program && k->items[i].dispatcher.name)
            status = launch_idly(k->device->context, queue, &k->items[i]);
    if (queue)
        (void)clReleaseCommandQueue(queue);
    return status == CL_SUCCESS ? NULL : clx_driver_error(status, "launching a dispatcher");
}

/* Lists the kernels of the program that kernel `first` is the first of, and marks them as listed.
 */
static Bundle__Program *describe_program(struct arena *arena, const struct clx_kernels *k,
                                         size_t first, bool *are_listed)
{
    LIST(uint32_t) kernels = {0};
    LIST(protobuf_c_boolean) are_likely = {0};
    for (size_t i = first; i < k->bundle->manifest->n_kernels; i++) {
        if (k->items[i].program != k->items[first].program)
            continue;
        list_push(arena, &kernels, (uint32_t)i);
        list_push(arena, &are_likely, k->items[i].is_likely);
        are_listed[i] = true;
    }
    Bundle__Program program = BUNDLE__PROGRAM__INIT;
    program.device = k->device->about.title;
    program.driver = k->device->about.driver;
    program.n_kernels = program.n_are_likely = (size_t)kernels.count;
    program.kernels = kernels.items;
    program.are_likely = are_likely.items;
    return arena_copy(arena, &program, sizeof program);
}

/* As a reader will write it, which must find each kernel in the dispatcher that was built for it.
 */
static const char *source_of(struct arena *arena, struct clx_kernels *k,
                             const Bundle__Program *program)
{
    struct clx_dispatcher *built = arena_array(arena, program->n_kernels, sizeof *built);
    for (size_t i = 0; i < program->n_kernels; i++)
        built[i] = k->items[program->kernels[i]].dispatcher;
    struct clx_text source = {0};
    clx_print_program(&source, k, program);
    arena_defer(arena, free, source.data);
    if (source.failed)
        arena_exhausted(arena);
    for (size_t i = 0; i < program->n_kernels; i++)
        ensure(arena,
               memcmp(&built[i], &k->items[program->kernels[i]].dispatcher, sizeof *built) == 0);
    return source.data;
}

static bool pack(struct cli *cli, struct clx_kernels *k, Bundle__Program *program)
{
    if (!clx_pack_program(k->device, source_of(cli->arena, k, program), k->plan,
                          k->items[program->kernels[0]].program, program))
        return error_set(cli->err, "the driver of %s gives no binaries; drop --binaries",
                         program->device);
    arena_defer(cli->arena, free, program->binary.data);
    return true;
}

/* Those of other devices, and then this one's. */
static bool list_programs(struct cli *cli, struct clx_kernels *k, struct program_list *programs)
{
    const size_t count = k->bundle->manifest->n_kernels;
    for (size_t i = 0; i < k->plan->n_programs; i++)
        if (k->plan->programs[i]->device_key != clx_device_key(&k->device->about))
            list_push(cli->arena, programs, k->plan->programs[i]);
    bool *are_listed = arena_array(cli->arena, count, sizeof *are_listed);
    for (size_t i = 0; i < count; i++) {
        if (!k->items[i].program || are_listed[i])
            continue;
        Bundle__Program *program = describe_program(cli->arena, k, i, are_listed);
        if (!pack(cli, k, program))
            return false;
        list_push(cli->arena, programs, program);
    }
    return true;
}

/* A shallow copy of the form's manifest as a file holds it, with these programs in its plan. */
static Bundle__Manifest *with_programs(struct arena *arena, const clonx_model *form,
                                       struct program_list programs)
{
    Bundle__Manifest *manifest = arena_copy(arena, form->bundle.manifest, sizeof *manifest);
    Bundle__Plan *plan = arena_copy(arena, form->plan, sizeof *plan);
    plan->programs = programs.items;
    plan->n_programs = (size_t)programs.count;
    manifest->plans =
        arena_copy(arena, manifest->plans, manifest->n_plans * sizeof(Bundle__Plan *));
    for (size_t i = 0; i < manifest->n_plans; i++)
        if (manifest->plans[i] == form->plan)
            manifest->plans[i] = plan;
    if (form->bundle.has_lent_tables)
        manifest->n_kernels = manifest->n_weights = 0;
    return manifest;
}

static bool add_binaries(struct cli *cli, const struct model *model, struct bytes bundle,
                         struct pieces *result)
{
    const clonx_model *first = model->handle;
    LIST(Bundle__Manifest *) forms = {0};
    for (size_t i = 0; i < first->form_count; i++) {
        struct clx_kernels *kernels = &first->forms[i]->kernels;
        struct program_list programs = {0};
        if (!succeeded_on(cli, model->path, build_the_rest(kernels)) ||
            !succeeded_on(cli, model->path, launch_dispatchers(kernels)) ||
            !list_programs(cli, kernels, &programs))
            return false;
        list_push(cli->arena, &forms, with_programs(cli->arena, first->forms[i], programs));
    }
    struct bytes weights = {bundle.data + first->bundle.weights_offset,
                            (size_t)first->bundle.weight_bytes};
    *result = lay_out_sections(cli->arena, forms.items, forms.count,
                               (struct pieces){.items = &weights, .count = 1});
    return true;
}

bool write_with_binaries(struct cli *cli, const char *name, struct bytes bundle, const char *output)
{
    struct model model = {.path = name};
    struct pieces result;
    const bool ok = load_bundle(cli, bundle, &model) &&
                    add_binaries(cli, &model, bundle, &result) && write_pieces(cli, output, result);
    if (ok)
        print_line(cli, "built plan %s for %s, with driver %s",
                   json_text(model.description, "plan"), json_text(model.description, "device"),
                   json_text(model.description, "driver"));
    model_close(&model);
    return ok;
}
