#include "cli/model.h"

#include "cli/terminal.h"
#include "tune/process.h"

#include <stdlib.h>
#include <string.h>

bool succeeded(struct cli *cli, clonx_error *error)
{
    if (!error)
        return true;
    error_format(cli->err, "%s", clonx_error_message(error));
    clonx_error_free(error);
    return false;
}

bool succeeded_on(struct cli *cli, const char *path, clonx_error *error)
{
    if (succeeded(cli, error))
        return true;
    return strstr(cli->err->message, path) ? false : error_wrap(cli->err, "%s", path);
}

bool open_device(struct cli *cli)
{
    return cli->device || succeeded(cli, clonx_device_open(cli->args.device, &cli->device));
}

bool command_build_worker(struct cli *cli)
{
    return succeeded(cli, clonx_work(cli->args.operands.items[0]));
}

bool refuse_compile_options(struct cli *cli, const char *bundle, bool takes_dims)
{
    const char *option = cli->args.compile_option;
    if (!option && !takes_dims && cli->args.compile.dim_count > 0)
        option = "--dim";
    return !option || usage_error(cli,
                                  "%s is for compiling, and %s is a bundle already; give the "
                                  ".onnx file, or drop the option",
                                  option, bundle);
}

static bool add_tensor(struct cli *cli, const clonx_tensor *from, struct tensor_list *list)
{
    if (from->rank > MAX_RANK)
        return error_set(cli->err, "'%s' has over %d dimensions; this needs a newer clonx",
                         from->name, MAX_RANK);
    struct host_tensor tensor = {
        .name = arena_printf(cli->arena, "%s", from->name),
        .type = (enum dtype)from->dtype,
        .rank = from->rank,
    };
    for (int axis = 0; axis < from->rank; axis++)
        tensor.dims[axis] = from->dims[axis];
    list_push(cli->arena, list, tensor);
    return true;
}

/* NULL unless the output stands for strings. */
static const struct labels *strings_of(struct cli *cli, const cJSON *output)
{
    if (!json_field(output, "strings"))
        return NULL;
    LIST(const char *) texts = {0};
    const cJSON *text = NULL;
    cJSON_ArrayForEach (text, json_field(output, "strings"))
        list_push(cli->arena, &texts, text->valuestring);
    const struct labels labels = {
        .kind = LABELS_OF_ELEMENTS, .count = texts.count, .texts = texts.items};
    return arena_copy(cli->arena, &labels, sizeof labels);
}

static bool list_ports(struct cli *cli, struct model *model, int32_t kind, struct tensor_list *list)
{
    const char *key = kind == CLONX_INPUT ? "inputs" : "outputs";
    const cJSON *described = cJSON_GetArrayItem(json_field(model->description, key), 0);
    for (int32_t i = 0; i < clonx_model_count(model->handle, kind); i++) {
        clonx_tensor port = {.size = sizeof port};
        if (!succeeded(cli, clonx_model_port(model->handle, kind, i, &port)) ||
            !add_tensor(cli, &port, list))
            return false;
        list->items[i].strings = strings_of(cli, described);
        described = described ? described->next : NULL;
    }
    return true;
}

/* There may be dozens, so one line gives their number and the reason for the first. */
static void tell_of_replacements(struct cli *cli, const struct model *model, const cJSON *earlier)
{
    const cJSON *kernels = json_field(model->description, "replaced_kernels");
    const int count = cJSON_GetArraySize(kernels);
    if (count > cJSON_GetArraySize(json_field(earlier, "replaced_kernels")))
        print_notice(cli, "%s: using a smaller form of %d of the kernels: %s", model->path, count,
                     json_text(kernels->child, "reason"));
}

/* Takes a new description, and tells of the plans and kernels that have failed since the last. */
static bool describe(struct cli *cli, struct model *model)
{
    char *text = NULL;
    if (!succeeded(cli, clonx_model_describe(model->handle, &text)))
        return false;
    const cJSON *earlier = model->description;
    model->description = json_take(model->arena, text);
    int failures = 0;
    const cJSON *plan = NULL;
    cJSON_ArrayForEach (plan, json_field(model->description, "rejected_plans")) {
        if (cJSON_IsTrue(json_field(plan, "failed")) && ++failures > model->failures_shown)
            print_notice(cli, "%s: using plan %s, as %s failed: %s", model->path,
                         json_text(model->description, "plan"), json_text(plan, "plan"),
                         json_text(plan, "reason"));
    }
    model->failures_shown = failures;
    tell_of_replacements(cli, model, earlier);
    return true;
}

static bool start_session(struct cli *cli, struct model *model, uint64_t flags)
{
    const clonx_session_options options = {.size = sizeof options,
                                           .flags = flags | (cli->args.has_seed ? CLONX_SEEDED : 0),
                                           .seed = cli->args.seed};
    clonx_session_close(model->session);
    model->session = NULL;
    return succeeded_on(cli, model->path,
                        clonx_session_create(model->handle, &options, &model->session));
}

bool model_adopt(struct cli *cli, struct model *model)
{
    model->arena = cli->arena;
    if (!describe(cli, model))
        return false;
    if (json_field(model->description, "passed_over"))
        print_notice(cli, "using %s; %s", json_text(model->description, "device"),
                     json_text(model->description, "passed_over"));
    return list_ports(cli, model, CLONX_INPUT, &model->inputs) &&
           list_ports(cli, model, CLONX_OUTPUT, &model->outputs) && start_session(cli, model, 0);
}

/* From the model's supplier, or else from its path. */
static bool load(struct cli *cli, struct model *model)
{
    const clonx_model_options options = {.size = sizeof options,
                                         .flags = CLONX_BORROW_BUNDLE,
                                         .plan = cli->args.plan,
                                         .command = own_executable(cli->arena)};
    if (!open_device(cli))
        return false;
    show_progress(cli, "building the kernels of %s", model->path);
    const double start = milliseconds_now();
    cli->refusal = NULL;
    clonx_error *error =
        model->supplier
            ? clonx_model_open_supplied(cli->device, model->supplier, &options, &model->handle)
            : clonx_model_open(cli->device, model->path, &options, &model->handle);
    model->load_ms = milliseconds_now() - start;
    if (error && cli->refusal) {
        clonx_error_free(error);
        *cli->err = *cli->refusal;
        return false;
    }
    return succeeded_on(cli, model->path, error) && model_adopt(cli, model);
}

bool model_compile(struct cli *cli, const char *path, const clonx_compile_options *options,
                   struct model *model)
{
    *model = (struct model){.path = path, .is_onnx = true};
    return open_supplier(cli, path, options, &model->supplier) && load(cli, model);
}

bool model_open(struct cli *cli, const char *path, bool takes_dims, struct model *model)
{
    *model = (struct model){.path = path};
    if (!identify_file(cli, path, &model->is_onnx))
        return false;
    if (!model->is_onnx)
        return refuse_compile_options(cli, path, takes_dims) && load(cli, model);
    clonx_compile_options options;
    return options_for_model(cli, path, &options) && feed_named_defaults(cli, path, &options) &&
           model_compile(cli, path, &options, model);
}

void model_close(struct model *model)
{
    clonx_session_close(model->session);
    clonx_model_close(model->handle);
    clonx_supplier_close(model->supplier);
    *model = (struct model){0};
}

bool model_set_inputs(struct cli *cli, struct model *model, const struct tensor_list *inputs)
{
    for (int i = 0; i < inputs->count; i++) {
        const clonx_tensor tensor = public_tensor(&inputs->items[i]);
        if (!succeeded_on(cli, model->path, clonx_set_input(model->session, i, &tensor)))
            return false;
    }
    return true;
}

bool model_run(struct cli *cli, struct model *model)
{
    const bool is_first = !model->has_run;
    model->has_run = true;
    /* Every run starts from the first state, so that it can be repeated. */
    return succeeded_on(cli, model->path, clonx_reset(model->session)) &&
           succeeded_on(cli, model->path, clonx_run(model->session)) &&
           (!is_first || describe(cli, model));
}

bool model_read_outputs(struct cli *cli, struct model *model, struct tensor_list *outputs)
{
    *outputs = (struct tensor_list){0};
    for (int i = 0; i < model->outputs.count; i++) {
        clonx_tensor shape = {.size = sizeof shape};
        if (!succeeded_on(cli, model->path, clonx_output_shape(model->session, i, &shape)) ||
            !add_tensor(cli, &shape, outputs))
            return false;
        outputs->items[i].strings = model->outputs.items[i].strings;
        void *data = tensor_allocate(cli->arena, &outputs->items[i]);
        if (!succeeded_on(cli, model->path,
                          clonx_read_output(model->session, i, data, shape.bytes)))
            return false;
    }
    return true;
}

bool model_infer(struct cli *cli, struct model *model, const struct tensor_list *inputs,
                 struct tensor_list *outputs)
{
    show_progress(cli, "running %s on %s", model->path, json_text(model->description, "device"));
    return model_set_inputs(cli, model, inputs) && model_run(cli, model) &&
           model_read_outputs(cli, model, outputs);
}

bool model_start_profiling(struct cli *cli, struct model *model, const struct tensor_list *inputs)
{
    return start_session(cli, model, CLONX_PROFILE) && model_set_inputs(cli, model, inputs) &&
           model_run(cli, model);
}

bool model_stats(struct cli *cli, struct model *model, cJSON **stats)
{
    char *text = NULL;
    if (!succeeded_on(cli, model->path, clonx_session_stats(model->session, &text)))
        return false;
    *stats = json_take(cli->arena, text);
    return true;
}

enum precision model_precision(const struct model *model)
{
    enum precision precision = PRECISION_FP16;
    const char *name = json_text(model->description, "precision");
    while (precision > PRECISION_FP32 && strcmp(name, precision_name(precision)) != 0)
        precision--;
    return precision;
}
