#include "runtime/model/model.h"

#include "runtime/device/spares.h"
#include "runtime/support/abi.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

size_t clx_port_count(const clonx_model *model, int32_t kind)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    return kind == CLONX_INPUT ? manifest->n_inputs : manifest->n_outputs;
}

Bundle__Port *const *clx_ports(const clonx_model *model, int32_t kind)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    if (kind == CLONX_STATE && manifest->n_states > 0)
        return manifest->inputs + clx_state_port(manifest, CLONX_INPUT, 0);
    return kind == CLONX_INPUT ? manifest->inputs : manifest->outputs;
}

bool clx_draws(const clonx_model *model)
{
    for (size_t f = 0; f < model->form_count; f++) {
        const Bundle__Manifest *manifest = model->forms[f]->bundle.manifest;
        for (size_t i = 0; i < manifest->n_formulas; i++)
            if (manifest->formulas[i]->op == BUNDLE__FORMULA_OP__FORMULA_RUN_KEY)
                return true;
    }
    return false;
}

uint64_t clx_tensor_bytes(const clonx_tensor *tensor)
{
    int64_t bits = clx_type_bits(tensor->dtype);
    for (int32_t axis = 0; axis < tensor->rank; axis++)
        bits = clx_multiply(bits, tensor->dims[axis]);
    return bits == INT64_MAX ? INT64_MAX : ((uint64_t)bits + CHAR_BIT - 1) / CHAR_BIT;
}

static clonx_tensor describe_port(const struct clx_bundle *bundle, const Bundle__Port *port,
                                  int64_t *dims)
{
    clonx_tensor tensor = {.dtype = (int32_t)port->type,
                           .rank = (int32_t)port->n_dims,
                           .dims = dims,
                           .name = port->name};
    bool is_fixed = true;
    for (size_t axis = 0; axis < port->n_dims; axis++) {
        const uint32_t dim = port->dims[axis];
        dims[axis] = bundle->varies[dim] ? -1 : bundle->typical[dim].integer;
        is_fixed = is_fixed && dims[axis] >= 0;
    }
    tensor.bytes = is_fixed ? clx_tensor_bytes(&tensor) : 0;
    return tensor;
}

static clonx_error *describe_ports(clonx_model *model)
{
    const Bundle__Manifest *manifest = model->bundle.manifest;
    size_t dim_count = 0;
    for (int32_t kind = CLONX_INPUT; kind <= CLONX_OUTPUT; kind++)
        for (size_t i = 0; i < clx_port_count(model, kind); i++)
            dim_count += clx_port(clx_describing_form(&model->bundle, kind, i), kind, i)->n_dims;
    model->port_dims = calloc(dim_count + 1, sizeof *model->port_dims);
    model->ports[CLONX_INPUT] = calloc(manifest->n_inputs + 1, sizeof(clonx_tensor));
    model->ports[CLONX_OUTPUT] = calloc(manifest->n_outputs + 1, sizeof(clonx_tensor));
    if (!model->port_dims || !model->ports[CLONX_INPUT] || !model->ports[CLONX_OUTPUT])
        return clx_out_of_memory();
    int64_t *dims = model->port_dims;
    for (int32_t kind = CLONX_INPUT; kind <= CLONX_OUTPUT; kind++) {
        for (size_t i = 0; i < clx_port_count(model, kind); i++) {
            const struct clx_bundle *form = clx_describing_form(&model->bundle, kind, i);
            model->ports[kind][i] = describe_port(form, clx_port(form, kind, i), dims);
            dims += model->ports[kind][i].rank;
        }
    }
    return NULL;
}

static clonx_error *create_forms(clonx_model *model)
{
    model->forms = calloc(model->bundle.later_count + 1, sizeof(clonx_model *));
    if (!model->forms)
        return clx_out_of_memory();
    model->forms[model->form_count++] = model;
    for (size_t i = 0; i < model->bundle.later_count; i++) {
        clonx_model *form = calloc(1, sizeof *form);
        if (!form)
            return clx_out_of_memory();
        form->first = model;
        form->device = model->device;
        form->bundle = model->bundle.later_forms[i];
        model->forms[model->form_count++] = form;
    }
    return NULL;
}

clonx_error *clx_create_model(clonx_device *device, const struct clx_origin *origin,
                              const clonx_model_options *options, clonx_model **result)
{
    struct clx_bundle bundle;
    clonx_error *error = clx_read_origin(origin, device, options, &bundle);
    if (error)
        return error;
    clonx_model *model = calloc(1, sizeof *model);
    struct clx_rejection *rejections = calloc(bundle.manifest->n_plans, sizeof *rejections);
    if (!model || !rejections) {
        free(model);
        free(rejections);
        clx_bundle_close(&bundle);
        return clx_out_of_memory();
    }
    atomic_init(&model->references, 1);
    atomic_fetch_add(&device->references, 1);
    model->device = device;
    model->bundle = bundle;
    model->bundle_from_cache = bundle.supply && bundle.supply->from_cache;
    model->rejections = rejections;
    model->first = model;
    error = clx_fallback_open(&model->fallback, origin, options);
    if (error)
        clonx_model_close(model);
    else
        *result = model;
    return error;
}

clonx_error *clx_load_model(clonx_model *model, const clonx_model_options *options)
{
    clonx_error *error = create_forms(model);
    if (!error)
        error = describe_ports(model);
    if (!error)
        error = clx_choose_plan(model, options);
    clx_bundle_drop_weights(&model->bundle);
    return error;
}

/* If a supplier's best plan will not do, the model is opened again with all of them. */
static clonx_error *open_on(clonx_device *device, const struct clx_origin *origin,
                            const clonx_model_options *options, clonx_model **result)
{
    clonx_model *model = NULL;
    clonx_error *error = clx_create_model(device, origin, options, &model);
    if (!model)
        return error;
    error = clx_load_model(model, options);
    if (!error) {
        *result = model;
        return NULL;
    }
    if (origin->supplier && clonx_error_code(error) == CLONX_NO_PLAN) {
        clonx_error_free(error);
        error = clx_open_successor(model, options, NULL, result);
    }
    clonx_model_close(model);
    return error && origin->path ? clx_error_wrap(error, "%s", origin->path) : error;
}

static clonx_error *import_options(clonx_model_options *ours, const clonx_model_options *theirs)
{
    clonx_error *error = clx_import_struct(ours, sizeof *ours, theirs);
    return error ? error
                 : clx_check_flags(ours->flags, CLONX_NO_CACHE | CLONX_NO_WEIGHT_CHECKSUM |
                                                    CLONX_BUILD_ALL | CLONX_BORROW_BUNDLE);
}

static clonx_error *open_model(clonx_device *device, struct clx_origin origin,
                               const clonx_model_options *options, clonx_model **model,
                               const char *function)
{
    if (model)
        *model = NULL;
    if (!device || !model || !(origin.path || origin.data || origin.supplier))
        return clx_null_argument(function);
    clonx_model_options settings;
    clonx_error *error = import_options(&settings, options);
    if (error)
        return error;
    for (;;) {
        clonx_device *tried = clx_current_device(device);
        error = open_on(tried, &origin, &settings, model);
        if (!clx_gives_way(device, tried, error))
            return error;
    }
}

clonx_error *clonx_model_open(clonx_device *device, const char *path,
                              const clonx_model_options *options, clonx_model **model)
{
    return open_model(device, (struct clx_origin){.path = path}, options, model, __func__);
}

clonx_error *clonx_model_open_memory(clonx_device *device, const void *bundle, uint64_t bytes,
                                     const clonx_model_options *options, clonx_model **model)
{
    const struct clx_origin origin = {.data = bundle, .bytes = bytes};
    return open_model(device, origin, options, model, __func__);
}

clonx_error *clonx_model_open_supplied(clonx_device *device, clonx_supplier *supplier,
                                       const clonx_model_options *options, clonx_model **model)
{
    return open_model(device, (struct clx_origin){.supplier = supplier}, options, model, __func__);
}

clonx_error *clonx_prefetch(clonx_device *device, clonx_supplier *supplier,
                            const clonx_model_options *options)
{
    if (!device || !supplier)
        return clx_null_argument(__func__);
    clonx_model_options settings;
    struct clx_bundle bundle;
    clonx_error *error = import_options(&settings, options);
    if (!error)
        error = clx_read_origin(&(struct clx_origin){.supplier = supplier, .is_early = true},
                                clx_current_device(device), &settings, &bundle);
    if (!error)
        clx_bundle_close(&bundle);
    return error;
}

int32_t clonx_model_count(const clonx_model *model, int32_t kind)
{
    if (model && (kind == CLONX_INPUT || kind == CLONX_OUTPUT))
        return (int32_t)clx_state_port(model->bundle.manifest, kind, 0);
    if (model && kind == CLONX_STATE)
        return (int32_t)model->bundle.manifest->n_states;
    return 0;
}

int32_t clonx_model_find(const clonx_model *model, int32_t kind, const char *name)
{
    for (int32_t i = 0; name && i < clonx_model_count(model, kind); i++)
        if (strcmp(clx_ports(model, kind)[i]->name, name) == 0)
            return i;
    return -1;
}

clonx_error *clx_check_port(const clonx_model *model, int32_t kind, int32_t index)
{
    static const char *const nouns[] = {"input", "output", "state"};
    if (kind < CLONX_INPUT || kind > CLONX_STATE)
        return clx_error(CLONX_INVALID,
                         "a kind of port is CLONX_INPUT, CLONX_OUTPUT or CLONX_STATE, not %d",
                         kind);
    if (index < 0 || index >= clonx_model_count(model, kind))
        return clx_error(CLONX_INVALID, "there is no %s %d: the model has %d, counted from 0",
                         nouns[kind], index, clonx_model_count(model, kind));
    return NULL;
}

clonx_error *clonx_model_port(const clonx_model *model, int32_t kind, int32_t index,
                              clonx_tensor *port)
{
    if (!model || !port)
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(model, kind, index);
    if (error)
        return error;
    if (kind == CLONX_STATE) {
        kind = CLONX_INPUT;
        index += clonx_model_count(model, CLONX_INPUT);
    }
    return clx_export_struct(port, &model->ports[kind][index], sizeof *port);
}

static clonx_dim describe_dim(const struct clx_bundle *bundle, uint32_t formula)
{
    const Bundle__Symbol *symbol = clx_as_symbol(bundle->manifest, formula);
    const int64_t typical = bundle->typical[formula].integer;
    if (symbol)
        return (clonx_dim){
            .name = symbol->name, .min = symbol->min, .typical = typical, .max = symbol->max};
    if (bundle->varies[formula])
        return (clonx_dim){.typical = typical, .max = INT64_MAX};
    return (clonx_dim){.min = typical, .typical = typical, .max = typical};
}

clonx_error *clonx_model_dim(const clonx_model *model, int32_t kind, int32_t index, int32_t axis,
                             clonx_dim *dim)
{
    if (!model || !dim)
        return clx_null_argument(__func__);
    clonx_error *error = clx_check_port(model, kind, index);
    if (error)
        return error;
    const struct clx_bundle *form = clx_describing_form(&model->bundle, kind, (size_t)index);
    const Bundle__Port *port =
        kind == CLONX_OUTPUT ? form->manifest->outputs[index] : clx_ports(model, kind)[index];
    if (axis < 0 || (size_t)axis >= port->n_dims)
        return clx_error(CLONX_INVALID, "'%s' has no axis %d: it has %zu, counted from 0",
                         port->name, axis, port->n_dims);
    const clonx_dim ours = describe_dim(form, port->dims[axis]);
    return clx_export_struct(dim, &ours, sizeof ours);
}

void clonx_model_close(clonx_model *model)
{
    if (!model || atomic_fetch_sub(&model->references, 1) != 1)
        return;
    clx_fallback_close(&model->fallback);
    clx_unload_weights(model);
    for (size_t i = 0; i < model->bundle.manifest->n_plans; i++) {
        clonx_error_free(model->rejections[i].reason);
        free(model->rejections[i].verdicts.data);
    }
    clx_close_kernels(model);
    for (size_t i = 1; i < model->form_count; i++)
        free(model->forms[i]);
    free(model->forms);
    free(model->rejections);
    free(model->ports[CLONX_INPUT]);
    free(model->ports[CLONX_OUTPUT]);
    free(model->port_dims);
    clx_bundle_close(&model->bundle);
    clonx_device_close(model->device);
    free(model);
}
