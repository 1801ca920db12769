/* Creates and closes sessions. */
#include "runtime/session/session.h"

#include "runtime/support/abi.h"
#include "runtime/support/os.h"

#include <stdlib.h>

static size_t highest_rank(const clonx_model *model, int32_t kind, size_t port)
{
    size_t rank = 0;
    for (size_t i = 0; i < model->form_count; i++)
        if (clx_port(&model->forms[i]->bundle, kind, port)->n_dims > rank)
            rank = clx_port(&model->forms[i]->bundle, kind, port)->n_dims;
    return rank;
}

static bool allocate_ports(clonx_session *session, int32_t kind)
{
    const size_t count = clx_port_count(session->opened, kind);
    session->ports[kind] = calloc(count + 1, sizeof(struct clx_port));
    if (!session->ports[kind])
        return false;
    for (size_t i = 0; i < count; i++) {
        struct clx_port *port = &session->ports[kind][i];
        port->tensor = session->opened->ports[kind][i];
        const size_t rank = highest_rank(session->opened, kind, i);
        port->dims = calloc(rank + 1, sizeof *port->dims);
        port->settled_dims = calloc(rank + 1, sizeof *port->dims);
        port->tensor.dims = port->dims;
        port->memory.may_be_mapped = session->opened->device->about.shares_memory &&
                                     i < (size_t)clonx_model_count(session->opened, kind);
        if (!port->dims || !port->settled_dims)
            return false;
    }
    return true;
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
        return &session->form->arenas[index];
    case BUNDLE__BUFFER_KIND__BUFFER_FAULT:
        return &session->fault;
    default:
        return &session->model->memories[index];
    }
}

static void free_plan_tables(struct clx_form_tables *form, const Bundle__Plan *plan)
{
    if (form->profile)
        clx_profile_clear(form->profile, plan->n_run);
    /* Newest first: PoCL looks for each kernel in a list that starts with the newest. */
    for (size_t i = plan->n_run; form->launches && i-- > 0;)
        clx_launch_release(&form->launches[i]);
    for (size_t i = 0; form->arenas && i < plan->n_buffers; i++)
        clx_memory_release(&form->arenas[i]);
    free(form->arenas);
    free(form->memories);
    free(form->launches);
    free(form->profile);
    free(form->sizes);
    clx_calculator_free(&form->calculator);
}

/* Leaves the model, with the tables that were made for its plan. */
static void leave_plan(clonx_model *model, struct clx_form_tables *forms)
{
    for (size_t i = model->form_count; forms && i-- > 0;)
        free_plan_tables(&forms[i], model->forms[i]->plan);
    clx_leave_model(model);
}

static bool allocate_plan_tables(struct clx_form_tables *form, const clonx_model *model,
                                 bool profiles)
{
    const struct clx_bundle *bundle = &model->bundle;
    const Bundle__Plan *plan = model->plan;
    form->sizes = calloc(bundle->manifest->n_symbols + 1, sizeof *form->sizes);
    form->arenas = calloc(plan->n_buffers + 1, sizeof *form->arenas);
    form->memories = calloc(plan->n_buffers + 1, sizeof(struct clx_memory *));
    form->launches = calloc(plan->n_run + 1, sizeof *form->launches);
    if (profiles)
        form->profile =
            calloc(1, sizeof *form->profile + plan->n_run * sizeof *form->profile->steps);
    return clx_calculator_init(&form->calculator, bundle->manifest, bundle->follows_variables) &&
           clx_calculator_focus(&form->calculator, plan,
                                profiles || model->device->about.has_watchdog) &&
           form->sizes && form->arenas && form->memories && form->launches &&
           (form->profile || !profiles);
}

static void read_plan(clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    for (size_t i = 0; i < plan->n_buffers; i++)
        session->form->memories[i] = locate_buffer(session, i);
    session->form->memories[plan->n_buffers] = &session->fault;
    session->form->only_launches = true;
    for (size_t i = 0; i < plan->n_run; i++)
        if (plan->run[i]->kind != BUNDLE__STEP_KIND__STEP_LAUNCH)
            session->form->only_launches = false;
    session->is_bound = false;
}

/* A failure changes nothing. */
static clonx_error *follow_latest_plan(clonx_session *session, bool profiles)
{
    clonx_model *model = clx_enter_model(session->opened);
    struct clx_form_tables *forms = calloc(model->form_count, sizeof *forms);
    bool ok = forms != NULL;
    for (size_t i = 0; ok && i < model->form_count; i++)
        ok = allocate_plan_tables(&forms[i], model->forms[i], profiles);
    if (!ok) {
        leave_plan(model, forms);
        free(forms);
        return clx_out_of_memory();
    }
    if (session->model)
        leave_plan(session->model->first, session->forms);
    free(session->forms);
    session->forms = forms;
    session->running = session->model = model;
    for (size_t i = model->form_count; i-- > 0;) {
        clx_select_form(session, i);
        read_plan(session);
    }
    clx_review_outputs(session);
    return NULL;
}

clonx_error *clx_follow_latest_plan(clonx_session *session)
{
    return follow_latest_plan(session, session->form->profile != NULL);
}

static clonx_error *choose_seed(clonx_session *session, const clonx_session_options *options)
{
    session->draws = clx_draws(session->opened);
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
        allocate_ports(session, CLONX_INPUT) && allocate_ports(session, CLONX_OUTPUT)
            ? follow_latest_plan(session, profiles)
            : clx_out_of_memory();
    if (!error)
        error = choose_seed(session, options);
    return error
               ? error
               : clx_queue_open(&session->queue, session->opened->device, options->queue, profiles);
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
        clx_mapping_close(&ports[i].staging, session->queue.handle);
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
    clx_watch_clear(&session->watch);
    if (session->model)
        leave_plan(session->model->first, session->forms);
    clx_memory_release(&session->fault);
    free_ports(session, CLONX_INPUT);
    free_ports(session, CLONX_OUTPUT);
    clx_queue_close(&session->queue);
    free(session->forms);
    clonx_model_close(session->opened);
    free(session);
}
