#include "tests/unit/device_support.h"

#include "tests/unit/software_matrix_unit.h"

#include <stdlib.h>
#include <string.h>

#define assert_succeeds(call) check_call(call, #call)

static void check_call(clonx_error *error, const char *call)
{
    if (error)
        fail_msg("%s: %s", call, clonx_error_message(error));
}

int device_set_up(void **state)
{
    check_call(clonx_device_open(NULL, (clonx_device **)state), "opening the device");
    return 0;
}

int device_tear_down(void **state)
{
    clonx_device_close(*state);
    return 0;
}

clonx_model *open_manifest(struct arena *arena, const struct manifest *manifest, const char *plan)
{
    const struct bytes bundle = pieces_join(arena, lay_out_bundle(arena, manifest));
    const clonx_model_options forcing = {.size = sizeof forcing, .plan = plan};
    clonx_device *device = NULL;
    clonx_model *model = NULL;
    assert_succeeds(clonx_device_open(NULL, &device));
    assert_succeeds(clonx_model_open_memory(device, bundle.data, bundle.size, &forcing, &model));
    clonx_device_close(device);
    return model;
}

struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced)
{
    struct error err;
    struct plan *plan = make_plan(g, &(struct plan_request){target, .forced = forced}, &err);
    if (!plan)
        fail_msg("%s", err.message);
    return plan;
}

struct variants variants_of(struct graph *g, const char *target, const struct schedule *forced)
{
    struct problem p = {.gen = {.g = graph_copy(g->arena, g), .target = find_target(target)},
                        .forced = forced};
    p.node = p.gen.g->nodes.items[g->nodes.count - 1];
    const struct attention_list fused = find_fused_attentions(&p.gen);
    p.attention = fused.count > 0 ? &fused.items[fused.count - 1] : NULL;
    struct variants variants = {0};
    choose_kernels(&p, expr_bool(p.gen.g, true), &variants);
    return variants;
}

clonx_session *open_for_target(struct graph *g, const struct target *target,
                               const struct schedule *schedule)
{
    struct plan *plan = plan_for_target(g, target, schedule);
    struct manifest manifest;
    struct error err;
    if (!build_manifest(g, &plan, 1, &manifest, &err))
        fail_msg("%s", err.message);
    /* Self-checks have tests of their own. */
    manifest.forms.items[0]->plans[0]->n_self_checks = 0;
    if (plan->target->matrix_unit && !getenv("CLONX_REAL_MATRIX_UNIT"))
        use_software_matrix_unit(g->arena, manifest.forms.items[0]);

    const clonx_session_options profiling = {.size = sizeof profiling, .flags = CLONX_PROFILE};
    clonx_model *model = open_manifest(g->arena, &manifest, target->name);
    clonx_session *session = NULL;
    assert_succeeds(clonx_session_create(model, &profiling, &session));
    clonx_model_close(model);
    return session;
}

clonx_session *open_on_device(struct graph *g, const char *target, const struct schedule *schedule)
{
    return open_for_target(g, find_target(target), schedule);
}

static void set_input(clonx_session *session, struct graph *g, const int64_t *sizes, int index,
                      const struct tensor *input)
{
    const struct shape *shape = &g->inputs.items[index].shape;
    int64_t dims[MAX_RANK];
    for (int i = 0; i < shape->rank; i++)
        dims[i] = expr_evaluate(g, shape->dims[i], sizes).i;
    const clonx_tensor tensor = {
        .size = sizeof tensor,
        .dtype = (int32_t)input->type, /* the IR and the API number them alike */
        .rank = shape->rank,
        .bytes = (uint64_t)input->count * dtype_size(input->type),
        .dims = dims,
        .host = input->data,
    };
    assert_succeeds(clonx_set_input(session, index, &tensor));
}

void set_device_inputs(clonx_session *session, struct graph *g, const int64_t *sizes,
                       const struct tensor *inputs)
{
    sizes = sizes ? sizes : graph_typical_sizes(g);
    inputs = inputs ? inputs : seeded_inputs(g, sizes);
    for (int i = 0; i < g->inputs.count; i++)
        set_input(session, g, sizes, i, &inputs[i]);
}

struct tensor *device_outputs(clonx_session *session, struct graph *g, const int64_t *sizes,
                              const struct tensor *inputs)
{
    set_device_inputs(session, g, sizes, inputs);
    assert_succeeds(clonx_run(session));
    struct tensor *outputs = arena_array(g->arena, (size_t)g->outputs.count, sizeof *outputs);
    for (int i = 0; i < g->outputs.count; i++) {
        const enum dtype type = g->outputs.items[i].value->type;
        clonx_tensor port = {.size = sizeof port};
        assert_succeeds(clonx_output_shape(session, i, &port));
        void *data = arena_alloc(g->arena, port.bytes);
        assert_succeeds(clonx_read_output(session, i, data, port.bytes));
        outputs[i] = (struct tensor){type, (int64_t)(port.bytes / dtype_size(type)), data};
    }
    return outputs;
}

void assert_device_agrees(clonx_session *session, struct graph *g, const int64_t *sizes,
                          double tolerance)
{
    const struct tensor *expected = interpret_outputs(g, sizes, NULL);
    const struct tensor *actual = device_outputs(session, g, sizes, NULL);
    for (int i = 0; i < g->outputs.count; i++)
        assert_tensor_close(&actual[i], &expected[i], tolerance);
}

int count_launches(clonx_session *session, const char *kind)
{
    char *json = NULL;
    assert_succeeds(clonx_session_stats(session, &json));
    int count = 0;
    for (const char *at = strstr(json, kind); at; at = strstr(at + 1, kind))
        count += at[-1] == '"' && at[strlen(kind)] == '_';
    clonx_free(json);
    return count;
}
