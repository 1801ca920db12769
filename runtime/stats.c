/* A session's last run as JSON. */
#include "runtime/abi.h"
#include "runtime/session.h"

#include <stdlib.h>

static void write_totals(struct clx_text *json, const clonx_session *session)
{
    const clonx_model *model = session->model;
    int64_t launches = 0;
    uint64_t weights = 0;
    uint64_t intermediates = session->fault.bytes;
    uint64_t io = 0;
    for (size_t i = 0; i < model->plan->n_run; i++)
        launches += session->launches[i].global_size > 0;
    for (size_t i = 0; i < model->plan->n_buffers; i++) {
        weights += model->memories[i].bytes;
        intermediates += session->arenas[i].bytes;
    }
    for (int32_t kind = CLONX_INPUT; kind <= CLONX_OUTPUT; kind++)
        for (int32_t i = 0; i < clonx_model_count(model, kind); i++)
            io += session->ports[kind][i].memory.bytes;
    clx_json_integer(json, "launches", launches);
    clx_json_integer(json, "device_bytes", (int64_t)(weights + intermediates + io));
    clx_json_integer(json, "weight_bytes", (int64_t)weights);
    clx_json_integer(json, "intermediate_bytes", (int64_t)intermediates);
    clx_json_integer(json, "io_bytes", (int64_t)io);
}

struct interval {
    cl_ulong start;
    cl_ulong end;
};

static cl_int read_times(cl_event event, struct interval *time)
{
    /* A read of the fault buffer shows that a kernel has ended, not that its event is updated. */
    cl_int status = clWaitForEvents(1, &event);
    if (status == CL_SUCCESS)
        status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof time->start,
                                         &time->start, NULL);
    if (status == CL_SUCCESS)
        status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time->end,
                                         &time->end, NULL);
    return status;
}

static void write_step(struct clx_text *json, const clonx_session *session,
                       const Bundle__Step *step, struct interval time, cl_ulong run_start)
{
    clx_json_raw(json, NULL, "{");
    clx_json_string(json, "kernel", session->model->bundle.manifest->kernels[step->kernel]->name);
    clx_json_integer(json, "start_ns", (int64_t)(time.start - run_start));
    clx_json_integer(json, "duration_ns", (int64_t)(time.end - time.start));
    clx_json_integer(json, "flops", session->values[step->flops].integer);
    clx_json_integer(json, "bytes", session->values[step->bytes_moved].integer);
    clx_json_raw(json, "origins", "[");
    for (size_t i = 0; i < step->n_origins; i++)
        clx_json_string(json, NULL, step->origins[i]);
    clx_print(json, "]}");
}

static clonx_error *write_steps(struct clx_text *json, const clonx_session *session)
{
    const Bundle__Plan *plan = session->model->plan;
    cl_ulong run_start = CL_ULONG_MAX;
    clx_json_raw(json, "steps", "[");
    for (size_t i = 0; i < plan->n_run; i++) {
        if (session->launches[i].global_size == 0)
            continue;
        struct interval time = {0};
        const cl_int status = read_times(session->launches[i].event, &time);
        if (status != CL_SUCCESS)
            return clx_driver_error(status, "clGetEventProfilingInfo");
        if (run_start == CL_ULONG_MAX)
            run_start = time.start;
        write_step(json, session, plan->run[i], time, run_start);
    }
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
    error = session->profile ? write_steps(&text, session) : NULL;
    if (error) {
        free(text.data);
        return error;
    }
    clx_print(&text, "}");
    return clx_export_json(&text, json);
}
