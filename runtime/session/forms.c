/* Chooses the form of a model that a run takes: the first whose checks it passes. */
#include "runtime/session/session.h"

void clx_select_form(clonx_session *session, size_t form)
{
    session->is_bound = session->is_bound && session->form == &session->forms[form];
    session->form = &session->forms[form];
    session->model = session->model->first->forms[form];
}

clonx_error *clx_misfit(clonx_session *session, const Bundle__Guard *guard, const char *message,
                        clonx_error *error)
{
    session->misfit = guard ? CLX_FAILS_GUARD : CLX_FAILS_REQUIREMENT;
    if (!guard || !guard->option[0])
        return error;
    session->misfit = CLX_NEEDS_MISSING_FORM;
    clonx_error *remedy =
        clx_recompile_error(guard->option, "%s; the bundle has no form for this run", message);
    clonx_error_free(error);
    return remedy;
}

static clonx_error *try_each_form(clonx_session *session, clx_form_runner run, void *context)
{
    const size_t count = session->model->first->form_count;
    /* With unchanged shapes, the last run's form is the best bet. */
    const size_t first = session->is_bound ? (size_t)(session->form - session->forms) : 0;
    clonx_error *reported = NULL;
    enum clx_misfit reported_misfit = CLX_FITS;
    for (size_t turn = 0; turn < count; turn++) {
        clx_select_form(session, turn == 0 ? first : turn - (turn <= first));
        session->misfit = CLX_FITS;
        clonx_error *error = run(session, context);
        if (!error || session->misfit == CLX_FITS) {
            clonx_error_free(reported);
            return error;
        }
        const bool tells_more = session->misfit > reported_misfit;
        clonx_error_free(tells_more ? reported : error);
        reported = tells_more ? error : reported;
        reported_misfit = tells_more ? session->misfit : reported_misfit;
    }
    session->misfit = reported_misfit;
    return reported;
}

clonx_error *clx_try_forms(clonx_session *session, clx_form_runner run, void *context)
{
    clonx_error *error = try_each_form(session, run, context);
    if (session->misfit == CLX_FITS || !clx_add_forms(session->model->first))
        return error;
    clonx_error_free(error);
    error = clonx_wait(session, -1);
    if (!error)
        error = clx_follow_latest_plan(session);
    return error ? error : clx_try_forms(session, run, context);
}
