/* Works out every size from the inputs' shapes, or says which shape does not fit. */
#include "runtime/session/session.h"

#include <inttypes.h>
#include <string.h>

static void print_shape(struct clx_text *text, const clonx_tensor *tensor)
{
    clx_print(text, "[");
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        clx_print(text, "%s%" PRId64, axis ? ", " : "", tensor->dims[axis]);
    clx_print(text, "]");
}

static bool is_state(const struct clx_bundle *bundle, size_t input)
{
    return input >= clx_state_port(bundle->manifest, CLONX_INPUT, 0);
}

static const char *noun(const struct clx_bundle *bundle, size_t input)
{
    return is_state(bundle, input) ? "state" : "input";
}

/* Starts a message with the shape that was given and the one that the model takes. */
static struct clx_text mismatch(const struct clx_bundle *bundle, size_t input,
                                const clonx_tensor *given)
{
    const Bundle__Port *port = bundle->manifest->inputs[input];
    struct clx_text text = {0};
    clx_print(&text, "%s '%s' has shape ", noun(bundle, input), port->name);
    print_shape(&text, given);
    clx_print(&text, " and the model takes [");
    for (size_t axis = 0; axis < port->n_dims; axis++) {
        const uint32_t dim = port->dims[axis];
        const Bundle__Symbol *symbol = clx_as_symbol(bundle->manifest, dim);
        clx_print(&text, "%s", axis ? ", " : "");
        if (bundle->varies[dim])
            clx_print(&text, "%s", symbol ? symbol->name : "?");
        else
            clx_print(&text, "%" PRId64, bundle->typical[dim].integer);
    }
    clx_print(&text, "]");
    return text;
}

static clonx_error *check_dim(const struct clx_bundle *bundle, size_t input,
                              const clonx_tensor *given, int32_t axis)
{
    const uint32_t dim = bundle->manifest->inputs[input]->dims[axis];
    const int64_t size = given->dims[axis];
    const Bundle__Symbol *symbol = clx_as_symbol(bundle->manifest, dim);
    const bool fits = symbol ? size >= symbol->min && size <= symbol->max
                             : bundle->varies[dim] || size == bundle->typical[dim].integer;
    if (fits && size >= 0)
        return NULL;
    struct clx_text message = mismatch(bundle, input, given);
    if (size < 0)
        clx_print(&message, "; give every dimension its actual size");
    else if (symbol)
        clx_print(&message,
                  " with %s from %" PRId64 " to %" PRId64
                  "; %s, or compile the model with a wider `dim`",
                  symbol->name, symbol->min, symbol->max,
                  is_state(bundle, input) ? "rewind, reset or set the state" : "resize the input");
    else
        clx_print(&message, "; resize axis %d of the %s, or compile the model for this shape", axis,
                  noun(bundle, input));
    return clx_error_from_text(CLONX_SHAPE, &message);
}

static clonx_error *check_shape_in_form(const clonx_model *model, size_t input,
                                        const clonx_tensor *tensor)
{
    const Bundle__Port *port = model->bundle.manifest->inputs[input];
    const char *kind = noun(&model->bundle, input);
    if (tensor->dtype != (int32_t)port->type)
        return clx_error(CLONX_INVALID, "%s '%s' is %s and the model takes %s; convert it", kind,
                         port->name, clx_type_name(tensor->dtype),
                         clx_type_name((int32_t)port->type));
    if (tensor->rank < 0 || (tensor->rank > 0 && !tensor->dims))
        return clx_error(CLONX_INVALID, "%s '%s' has no shape; set `rank` and `dims`", kind,
                         port->name);
    if ((size_t)tensor->rank != port->n_dims) {
        struct clx_text message = mismatch(&model->bundle, input, tensor);
        clx_print(&message, "; reshape it to rank %zu", port->n_dims);
        return clx_error_from_text(CLONX_SHAPE, &message);
    }
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        clonx_error *error = check_dim(&model->bundle, input, tensor, axis);
        if (error)
            return error;
    }
    if (tensor->bytes != clx_tensor_bytes(tensor))
        return clx_error(CLONX_INVALID,
                         "%s '%s' has `bytes` %" PRIu64 " and its type and shape need %" PRIu64,
                         kind, port->name, tensor->bytes, clx_tensor_bytes(tensor));
    return NULL;
}

clonx_error *clx_check_shape(const clonx_model *model, size_t input, const clonx_tensor *tensor)
{
    const clonx_model *first = model->first;
    clonx_error *error = check_shape_in_form(first, input, tensor);
    for (size_t i = 1; error && i < first->form_count; i++) {
        clonx_error *other = check_shape_in_form(first->forms[i], input, tensor);
        clonx_error_free(other ? other : error);
        error = other ? error : NULL;
    }
    return error;
}

/* By the first `count` inputs. Backwards, so that the first to use a symbol decides it. */
static void bind_symbols(clonx_session *session, size_t count)
{
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    for (size_t i = 0; i < manifest->n_symbols; i++)
        session->form->sizes[i] = manifest->symbols[i]->typical;
    for (size_t i = count; i-- > 0;) {
        for (size_t axis = manifest->inputs[i]->n_dims; axis-- > 0;) {
            const Bundle__Formula *dim = manifest->formulas[manifest->inputs[i]->dims[axis]];
            if (dim->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL)
                session->form->sizes[dim->integer] = session->ports[CLONX_INPUT][i].dims[axis];
        }
    }
    clx_set_symbols(&session->form->calculator, session->form->sizes);
}

/* Ends a message with every input's shape. */
static clonx_error *shapes_error(const clonx_session *session, struct clx_text *message)
{
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    clx_print(message, "; %schange the inputs' shapes",
              manifest->n_states ? "reset the state, or " : "");
    for (size_t i = 0; i < clx_state_port(manifest, CLONX_INPUT, 0); i++) {
        clx_print(message, "%s '%s' ", i ? "," : ", now", manifest->inputs[i]->name);
        print_shape(message, &session->ports[CLONX_INPUT][i].tensor);
    }
    for (size_t i = 0; i < manifest->n_symbols; i++) {
        const Bundle__Symbol *symbol = manifest->symbols[i];
        if (!symbol->alias[0] || (message->data && strstr(message->data, symbol->alias)))
            clx_print(message, "%s%s = %" PRId64, i ? ", " : " (",
                      symbol->alias[0] ? symbol->alias : symbol->name, session->form->sizes[i]);
    }
    clx_print(message, "%s", manifest->n_symbols > 0 ? ")" : "");
    return clx_error_from_text(CLONX_SHAPE, message);
}

static clonx_error *check_agreement(const clonx_session *session, size_t input)
{
    const struct clx_bundle *bundle = &session->model->bundle;
    const Bundle__Port *port = bundle->manifest->inputs[input];
    const clonx_tensor *given = &session->ports[CLONX_INPUT][input].tensor;
    for (size_t axis = 0; axis < port->n_dims; axis++) {
        const int64_t expected = session->form->calculator.values[port->dims[axis]].integer;
        if (given->dims[axis] != expected) {
            struct clx_text message = mismatch(bundle, input, given);
            clx_print(&message, ", where axis %zu must be %" PRId64, axis, expected);
            return shapes_error(session, &message);
        }
    }
    return NULL;
}

clonx_error *clx_failed_requirement(const clonx_session *session, const char *message)
{
    struct clx_text text = {0};
    clx_print(&text, "%s", message);
    return shapes_error(session, &text);
}

static clonx_error *check_requirements(clonx_session *session, Bundle__Requirement *const *list,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!session->form->calculator.values[list[i]->holds].integer)
            return clx_misfit(session, list[i]->guard, list[i]->message,
                              clx_failed_requirement(session, list[i]->message));
    return NULL;
}

static clonx_error *shape_output(clonx_session *session, size_t index)
{
    const Bundle__Port *port = session->model->bundle.manifest->outputs[index];
    struct clx_port *output = &session->ports[CLONX_OUTPUT][index];
    output->tensor.rank = (int32_t)port->n_dims;
    for (size_t axis = 0; axis < port->n_dims; axis++) {
        output->dims[axis] = clx_calculate(&session->form->calculator, port->dims[axis]);
        if (output->dims[axis] < 0) {
            struct clx_text message = {0};
            clx_print(&message, "axis %zu of output '%s' would have size %" PRId64, axis,
                      port->name, output->dims[axis]);
            return shapes_error(session, &message);
        }
    }
    output->tensor.bytes = clx_tensor_bytes(&output->tensor);
    return NULL;
}

clonx_error *clx_shape_outputs(clonx_session *session)
{
    clonx_error *error = NULL;
    for (size_t i = 0; !error && i < session->model->bundle.manifest->n_outputs; i++)
        error = shape_output(session, i);
    return error;
}

/* A state that is not set takes its shape from the `given` inputs that are no states. */
static clonx_error *shape_states(clonx_session *session, size_t given)
{
    bool knows_given = false;
    clonx_error *error = NULL;
    for (size_t i = given; !error && i < session->model->bundle.manifest->n_inputs; i++) {
        const struct clx_port *port = &session->ports[CLONX_INPUT][i];
        if (!port->is_set && !knows_given)
            bind_symbols(session, given);
        if (!port->is_set) {
            knows_given = true;
            error = clx_start_state(session, i - given);
        }
        if (!error)
            error = check_shape_in_form(session->model, i, &port->tensor);
    }
    return error;
}

/* Some form takes each input, but this one may not. */
static clonx_error *check_ranks(clonx_session *session, size_t given)
{
    for (size_t i = 0; i < given; i++) {
        const clonx_tensor *tensor = &session->ports[CLONX_INPUT][i].tensor;
        if ((size_t)tensor->rank != session->model->bundle.manifest->inputs[i]->n_dims) {
            session->misfit = CLX_FAILS_GUARD;
            return check_shape_in_form(session->model, i, tensor);
        }
    }
    return NULL;
}

clonx_error *clx_resolve_shapes(clonx_session *session)
{
    const Bundle__Manifest *manifest = session->model->bundle.manifest;
    const Bundle__Plan *plan = session->model->plan;
    const size_t given = clx_state_port(manifest, CLONX_INPUT, 0);
    for (size_t i = 0; i < given; i++)
        if (!session->ports[CLONX_INPUT][i].is_set)
            return clx_error(CLONX_INVALID, "input '%s' is not set; set every input before a run",
                             manifest->inputs[i]->name);
    clonx_error *error = check_ranks(session, given);
    if (!error)
        error = shape_states(session, given);
    if (error)
        return error;
    bind_symbols(session, manifest->n_inputs);
    for (size_t i = 0; !error && i < manifest->n_inputs; i++)
        error = check_agreement(session, i);
    if (!error)
        error = check_requirements(session, manifest->requirements, manifest->n_requirements);
    if (!error)
        error = check_requirements(session, plan->requirements, plan->n_requirements);
    return error;
}

static clonx_error *predict_in_form(clonx_session *session, void *unused)
{
    (void)unused;
    if (session->is_bound)
        return NULL;
    clonx_error *error = clx_resolve_shapes(session);
    return error || !session->form->only_launches ? error : clx_shape_outputs(session);
}

clonx_error *clonx_predict_shapes(clonx_session *session, int32_t *are_known)
{
    if (!session || !are_known)
        return clx_null_argument(__func__);
    /* Resolving starts the states that are not set, and only a run can then fill them. */
    const bool has_state = clonx_model_count(session->model, CLONX_STATE) > 0;
    clonx_error *error = has_state ? NULL : clx_try_forms(session, predict_in_form, NULL);
    session->has_outputs = false;
    session->is_predicted = !error && !has_state && session->form->only_launches;
    *are_known = session->is_predicted;
    return error;
}
