/* Writes the JSON of clonx_session_stats(). */
#include "runtime/session/session.h"
#include "runtime/support/abi.h"

#include <stdlib.h>

static void write_totals(struct clx_text *json, const clonx_session *session)
{
    const clonx_model *model = session->model;
    uint64_t weights = 0;
    uint64_t intermediates = session->fault.bytes;
    uint64_t io = 0;
    uint64_t state = 0;
    for (size_t f = 0; f < model->first->form_count; f++) {
        const clonx_model *form = model->first->forms[f];
        for (size_t i = 0; i < form->plan->n_buffers; i++) {
            if (form->plan->buffers[i]->kind != BUNDLE__BUFFER_KIND__BUFFER_BORROWED)
                weights += form->memories[i].bytes;
            intermediates += session->forms[f].arenas[i].bytes;
        }
    }
    for (int32_t kind = CLONX_INPUT; kind <= CLONX_OUTPUT; kind++) {
        for (size_t i = 0; i < clx_port_count(model, kind); i++) {
            const struct clx_port *port = &session->ports[kind][i];
            if (i >= (size_t)clonx_model_count(model, kind))
                state += port->memory.bytes;
            else if (!clx_uses_lent_buffer(port))
                io += port->memory.bytes;
        }
    }
    clx_json_integer(json, "launches", session->launch_count);
    clx_json_integer(json, "device_bytes", (int64_t)(weights + intermediates + io + state));
    clx_json_integer(json, "weight_bytes", (int64_t)weights);
    clx_json_integer(json, "intermediate_bytes", (int64_t)intermediates);
    clx_json_integer(json, "io_bytes", (int64_t)io);
    clx_json_integer(json, "state_bytes", (int64_t)state);
}

static void write_step(struct clx_text *json, const clonx_session *session,
                       const Bundle__Step *step, const struct clx_step_totals *totals,
                       cl_ulong run_start)
{
    clx_json_raw(json, NULL, "{");
    clx_json_string(json, "kernel", session->model->bundle.manifest->kernels[step->kernel]->name);
    clx_json_integer(json, "start_ns", (int64_t)(totals->first_start - run_start));
    clx_json_integer(json, "duration_ns", (int64_t)totals->duration);
    clx_json_integer(json, "launches", totals->launches);
    clx_json_integer(json, "flops", totals->flops);
    clx_json_integer(json, "bytes", totals->bytes);
    clx_json_raw(json, "origins", "[");
    for (size_t i = 0; i < step->n_origins; i++)
        clx_json_string(json, NULL, step->origins[i]);
    clx_print(json, "]}");
}

static clonx_error *write_steps(struct clx_text *json, const clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    const struct clx_step_totals *totals = session->form->profile->steps;
    clonx_error *error = clx_profile_collect(session->form->profile);
    if (error)
        return error;
    cl_ulong run_start = CL_ULONG_MAX;
    for (size_t i = 0; i < plan->n_run; i++)
        if (totals[i].launches > 0 && totals[i].first_start < run_start)
            run_start = totals[i].first_start;
    clx_json_raw(json, "steps", "[");
    for (size_t i = 0; i < plan->n_run; i++)
        if (totals[i].launches > 0)
            write_step(json, session, plan->run[i], &totals[i], run_start);
    clx_print(json, "]");
    return NULL;
}

clonx_error *clonx_session_stats(clonx_session *session, char **json)
{
    if (json)
        *json = NULL;
    if (!session || !json)
        return clx_null_argument(__func__);
    clonx_error *error = clx_await_outputs(session);
    if (error)
        return error;
    struct clx_text text = {0};
    clx_print(&text, "{");
    write_totals(&text, session);
    error = session->form->profile ? write_steps(&text, session) : NULL;
    if (error) {
        free(text.data);
        return error;
    }
    clx_print(&text, "}");
    return clx_export_json(&text, json);
}
