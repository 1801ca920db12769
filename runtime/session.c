/* Creates and closes sessions. */
#include "runtime/session.h"

#include "runtime/abi.h"
#include "runtime/os.h"

#include <stdlib.h>

static bool allocate_ports(clonx_session *session, int32_t kind)
{
    const size_t count = clx_port_count(session->opened, kind);
    session->ports[kind] = calloc(count + 1, sizeof(struct clx_port));
    if (!session->ports[kind])
        return false;
    for (size_t i = 0; i < count; i++) {
        struct clx_port *port = &session->ports[kind][i];
        port->tensor = session->opened->ports[kind][i];
        port->dims = calloc((size_t)port->tensor.rank + 1, sizeof *port->dims);
        port->settled_dims = calloc((size_t)port->tensor.rank + 1, sizeof *port->dims);
        port->tensor.dims = port->dims;
        port->memory.may_be_mapped = session->opened->device->about.shares_memory &&
                                     i < (size_t)clonx_model_count(session->opened, kind);
        if (!port->dims || !port->settled_dims)
            return false;
    }
    return true;
}

static bool allocate_tables(clonx_session *session)
{
    const struct clx_bundle *bundle = &session->opened->bundle;
    session->sizes = calloc(bundle->manifest->n_symbols + 1, sizeof *session->sizes);
    return clx_calculator_init(&session->calculator, bundle->manifest, bundle->follows_variables) &&
           session->sizes && allocate_ports(session, CLONX_INPUT) &&
           allocate_ports(session, CLONX_OUTPUT);
}

static struct clx_memory *locate_buffer(clonx_session *session, size_t index)
{
    const Bundle__Buffer *buffer = session->model->plan->buffers[index];
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    if (clx_is_appended(session->model, index))
        return &clx_state_input(session, buffer->index - clx_state_port(manifest, CLONX_OUTPUT, 0))
                    ->memory;
    switch (buffer->kind) {
    case BUNDLE__BUFFER_KIND__BUFFER_INPUT:
        return &session->ports[CLONX_INPUT][buffer->index].memory;
    case BUNDLE__BUFFER_KIND__BUFFER_OUTPUT:
        return &session->ports[CLONX_OUTPUT][buffer->index].memory;
    case BUNDLE__BUFFER_KIND__BUFFER_ARENA:
    case BUNDLE__BUFFER_KIND__BUFFER_COUNTER:
        return &session->arenas[index];
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
        return &session->fault;
    default:
        return &session->model->memories[index];
    }
}

static void leave_plan(clonx_session *session)
{
    if (!session->model)
        return;
    const Bundle__Plan *plan = session->model->plan;
    if (session->profile)
        clx_profile_clear(session->profile, plan->n_run);
    /* Newest first: PoCL looks for each kernel in a list that starts with the newest. */
    for (size_t i = plan->n_run; i-- > 0;)
        clx_launch_release(&session->launches[i]);
    for (size_t i = 0; i < plan->n_buffers; i++)
        clx_memory_release(&session->arenas[i]);
    free(session->arenas);
    free(session->memories);
    free(session->launches);
    free(session->profile);
    clx_leave_model(session->model);
}

static void read_plan(clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    for (size_t i = 0; i < plan->n_buffers; i++)
        session->memories[i] = locate_buffer(session, i);
    session->memories[plan->n_buffers] = &session->fault;
    session->only_launches = true;
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH)
            session->only_launches = false;
    session->is_bound = false;
}

/* A failure changes nothing. */
static clonx_error *follow_latest_plan(clonx_session *session, bool profiles)
{
    clonx_model *model = clx_enter_model(session->opened);
    const Bundle__Plan *plan = model->plan;
    struct clx_memory *arenas = calloc(plan->n_buffers + 1, sizeof *arenas);
    struct clx_memory **memories = calloc(plan->n_buffers + 1, sizeof(struct clx_memory *));
    struct clx_launch *launches = calloc(plan->n_run + 1, sizeof *launches);
    struct clx_profile *profile =
        profiles ? calloc(1, sizeof *profile + plan->n_run * sizeof *profile->steps) : NULL;
    if (!arenas || !memories || !launches || (profiles && !profile)) {
        free(arenas);
        free(memories);
        free(launches);
        free(profile);
        clx_leave_model(model);
        return clx_out_of_memory();
    }
    leave_plan(session);
    session->model = model;
    session->arenas = arenas;
    session->memories = memories;
    session->launches = launches;
    session->profile = profile;
    read_plan(session);
    return NULL;
}

clonx_error *clx_follow_latest_plan(clonx_session *session)
{
    return follow_latest_plan(session, session->profile != NULL);
}

static clonx_error *choose_seed(clonx_session *session, const clonx_session_options *options)
{
    const Bundle__Manifest *manifest = session->opened->bundle.manifest;
    for (size_t i = 0; i < manifest->n_formulas; i++)
        session->draws |= manifest->formulas[i]->op == BUNDLE__FORMULA_OP__FORMULA_RUN_KEY;
    session->seed = options->seed;
    const bool is_given = options->seed != 0 || options->flags & CLONX_SEEDED;
    if (is_given || !session->draws || clx_random_seed(&session->seed))
        return NULL;
    return clx_error(CLONX_IO, "the system gives no random numbers; give the session a seed");
}

void clonx_set_seed(clonx_session *session, uint64_t seed, uint64_t run)
{
    if (!session)
        return;
    session->seed = seed;
    session->next_run = run;
}

static clonx_error *set_up(clonx_session *session, const clonx_session_options *options)
{
    const bool profiles = options->flags & CLONX_PROFILE;
    session->flush_every = options->flush_every;
    clonx_error *error =
        allocate_tables(session) ? follow_latest_plan(session, profiles) : clx_out_of_memory();
    if (!error)
        error = choose_seed(session, options);
    return error
               ? error
               : clx_queue_open(&session->queue, session->model->device, options->queue, profiles);
}

clonx_error *clonx_session_create(clonx_model *model, const clonx_session_options *options,
                                  clonx_session **session)
{
    if (session)
        *session = NULL;
    if (!model || !session)
        return clx_null_argument(__func__);
    clonx_session_options settings;
    clonx_error *error = clx_import_struct(&settings, sizeof settings, options);
    if (!error)
        error = clx_check_flags(settings.flags, CLONX_PROFILE | CLONX_SEEDED);
    if (error)
        return error;
    clonx_session *created = calloc(1, sizeof *created);
    if (!created)
        return clx_out_of_memory();
    atomic_fetch_add(&model->references, 1);
    created->opened = model;
    error = set_up(created, &settings);
    if (error)
        clonx_session_close(created);
    else
        *session = created;
    return error;
}

static void free_ports(clonx_session *session, int32_t kind)
{
    struct clx_port *ports = session->ports[kind];
    for (size_t i = 0; ports && i < clx_port_count(session->opened, kind); i++) {
        clx_mapping_close(&ports[i].mapping, session->queue.handle);
        clx_lent_release(&ports[i].lent);
        clx_memory_release(&ports[i].memory);
        free(ports[i].dims);
        free(ports[i].settled_dims);
    }
    free(ports);
}

void clonx_session_close(clonx_session *session)
{
    if (!session)
        return;
    clonx_error_free(clonx_wait(session, -1));
    leave_plan(session);
    clx_memory_release(&session->fault);
    free_ports(session, CLONX_INPUT);
    free_ports(session, CLONX_OUTPUT);
    clx_queue_close(&session->queue);
    free(session->sizes);
    clx_calculator_free(&session->calculator);
    clonx_model_close(session->opened);
    free(session);
}
