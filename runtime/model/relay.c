#include "runtime/model/relay.h"

/* About two milliseconds for each thread. A longer relay would gain nothing more, and would lose
 * more when a thread leaves it. */
static const double most_work = 2e8;

static const struct clx_kernel *kernel_of(const clonx_model *model, const Bundle__Step *step)
{
    return &model->kernels.items[step->kernel];
}

static size_t find_buffer(const struct clx_relay *relay, cl_mem buffer)
{
    size_t position = 0;
    while (position < relay->buffer_count && relay->buffers[position] != buffer)
        position++;
    return position;
}

static bool can_join(const struct clx_relay *relay, const struct clx_launch *launch)
{
    const struct clx_kernel *first = kernel_of(relay->model, relay->first);
    const struct clx_kernel *next = kernel_of(launch->model, launch->step);
    const size_t arguments = launch->step->n_arguments;
    return next->program == first->program && next->dispatcher.name == first->dispatcher.name &&
           relay->script.steps < CLX_MOST_SCRIPT_STEPS &&
           relay->word_count + CLX_STEP_HEAD_WORDS + arguments <= CLX_MOST_SCRIPT_WORDS &&
           relay->buffer_count + clx_count_buffers(launch->step) <= first->dispatcher.buffers &&
           relay->work < most_work * (double)relay->threads;
}

static cl_long name_buffer(struct clx_relay *relay, cl_mem buffer)
{
    const size_t position = find_buffer(relay, buffer);
    if (position == relay->buffer_count)
        relay->buffers[relay->buffer_count++] = buffer;
    return (cl_long)position;
}

static void write_step(struct clx_relay *relay, const struct clx_launch *launch, size_t groups,
                       struct clx_memory *const *memories)
{
    const Bundle__Step *step = launch->step;
    cl_long *word = relay->script.words + relay->word_count;
    *word++ = step->kernel;
    *word++ = (cl_long)groups;
    *word++ = (cl_long)step->n_arguments;
    for (size_t i = 0; i < step->n_arguments; i++)
        *word++ = step->arguments[i]->kind == BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER
                      ? name_buffer(relay, memories[step->arguments[i]->index]->handle)
                      : launch->arguments[i];
    relay->word_count = (size_t)(word - relay->script.words);
    relay->script.steps++;
}

clonx_error *clx_relay_add(struct clx_relay *relay, cl_command_queue queue,
                           struct clx_launch *launch, struct clx_memory *const *memories,
                           struct clx_watch *watch, double work)
{
    clonx_error *error =
        relay->first && !can_join(relay, launch) ? clx_relay_flush(relay, queue, NULL) : NULL;
    if (error)
        return error;
    if (clx_needs_watching(watch, &launch->proof, launch->global_size)) {
        if (!clx_watch_reserve(watch)) {
            launch->proof = (struct clx_proof){0};
            return clx_out_of_memory();
        }
        relay->watch = watch;
    }
    if (!relay->first) {
        relay->model = launch->model;
        relay->first = launch->step;
        relay->threads = 1;
    }
    const size_t groups = launch->global_size / launch->group_size;
    const size_t units = launch->model->device->about.compute_units;
    const size_t threads = groups < units ? groups : units;
    relay->threads = threads > relay->threads ? threads : relay->threads;
    relay->work += work;
    write_step(relay, launch, groups, memories);
    return NULL;
}

clonx_error *clx_relay_flush(struct clx_relay *relay, cl_command_queue queue, cl_event *event)
{
    const Bundle__Step *first = relay->first;
    if (!first)
        return NULL;
    const struct clx_kernel *kernel = kernel_of(relay->model, first);
    const struct clx_dispatch dispatch = {.context = relay->model->device->context,
                                          .program = kernel->program,
                                          .dispatcher = &kernel->dispatcher,
                                          .script = &relay->script,
                                          .word_count = relay->word_count,
                                          .buffers = relay->buffers,
                                          .buffer_count = relay->buffer_count,
                                          .threads = relay->threads};
    struct clx_watched watched = {.model = relay->model, .step = first};
    const cl_int status = clx_dispatch(&dispatch, queue, relay->watch ? &watched.event : event);
    if (status == CL_SUCCESS && relay->watch)
        clx_watch_add(relay->watch, watched, event);
    relay->watch = NULL;
    relay->first = NULL;
    relay->work = 0;
    relay->word_count = relay->buffer_count = relay->script.steps = 0;
    if (status == CL_SUCCESS)
        return NULL;
    return clx_step_error(clx_driver_error(status, "launching its dispatcher"), relay->model,
                          first);
}
