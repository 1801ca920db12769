#include "tests/unit/support.h"

#include "ir/interpret.h"
#include "ir/random.h"
#include "ir/text.h"
#include "ir/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With nowhere to jump to, running out of memory crashes, which cmocka counts as a failure. */
int arena_set_up(void **state)
{
    *state = calloc(1, sizeof(struct arena));
    return *state ? 0 : -1;
}

int arena_tear_down(void **state)
{
    arena_free(*state);
    free(*state);
    return 0;
}

void shorten_scales(struct graph *g)
{
    for (int i = 0; i < g->values.count; i++) {
        const struct value *v = g->values.items[i];
        for (int64_t j = 0; v->data && dtype_is_float(v->type) && j < shape_size(g, &v->shape)->min;
             j++) {
            const double scale = ceil(scalar_load(v->type, v->data, j).f * 64) / 512;
            scalar_store(v->type, (void *)v->data, j, (union scalar){.f = scale});
        }
    }
}

void assert_verifies(struct graph *g)
{
    struct error err;
    if (!graph_verify(g, &err))
        fail_msg("%s\n%s", err.message, graph_to_text(g));
}

struct graph *parse_graph(struct arena *arena, const char *text)
{
    struct graph *g = graph_create(arena);
    struct error err;
    if (!graph_from_text(g, text, &err))
        fail_msg("%s\n%s", err.message, text);
    assert_verifies(g);
    return g;
}

void assert_graph_is(struct graph *g, const char *expected)
{
    assert_string_equal(graph_to_text(g), graph_to_text(parse_graph(g->arena, expected)));
}

void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("'%s' is not in '%s'", part, text ? text : "");
}

static int64_t count_elements(struct graph *g, const struct shape *shape, const int64_t *sizes)
{
    return expr_evaluate(g, shape_size(g, shape), sizes ? sizes : graph_typical_sizes(g)).i;
}

struct tensor *seeded_inputs(struct graph *g, const int64_t *sizes)
{
    struct tensor *inputs = arena_array(g->arena, (size_t)g->inputs.count, sizeof *inputs);
    for (int i = 0; i < g->inputs.count; i++) {
        const struct port *port = &g->inputs.items[i];
        const enum dtype type = port->value->type;
        const int64_t count = count_elements(g, &port->value->shape, sizes);
        void *data = arena_array(g->arena, (size_t)count, dtype_size(type));
        random_fill(random_seed(port->name), random_default_range(type), type, data, count);
        inputs[i] = (struct tensor){type, count, data};
    }
    return inputs;
}

static struct interpreter prepare_run(struct graph *g, const int64_t *sizes,
                                      const struct tensor *inputs)
{
    const struct interpreter run = {
        .graph = g,
        .arena = g->arena,
        .sizes = sizes ? sizes : graph_typical_sizes(g),
        .data = arena_array(g->arena, (size_t)g->values.count, sizeof(void *)),
    };
    if (!inputs)
        inputs = seeded_inputs(g, sizes);
    for (int i = 0; i < g->inputs.count; i++) {
        const struct port *port = &g->inputs.items[i];
        assert_int_equal(inputs[i].type, port->value->type);
        assert_int_equal(inputs[i].count, count_elements(g, &port->value->shape, sizes));
        run.data[port->value->id] = inputs[i].data;
    }
    return run;
}

struct tensor *interpret_outputs(struct graph *g, const int64_t *sizes, const struct tensor *inputs)
{
    struct interpreter run = prepare_run(g, sizes, inputs);
    struct error err;
    if (!interpret_graph(&run, &err))
        fail_msg("%s\n%s", err.message, graph_to_text(g));
    struct tensor *outputs = arena_array(g->arena, (size_t)g->outputs.count, sizeof *outputs);
    for (int i = 0; i < g->outputs.count; i++) {
        const struct value *value = g->outputs.items[i].value;
        outputs[i] = (struct tensor){value->type, count_elements(g, &value->shape, run.sizes),
                                     run.data[value->id]};
    }
    return outputs;
}

const char *interpret_failure(struct graph *g, const int64_t *sizes, const struct tensor *inputs)
{
    struct interpreter run = prepare_run(g, sizes, inputs);
    struct error *err = arena_alloc(g->arena, sizeof *err);
    if (interpret_graph(&run, err))
        fail_msg("the run should have failed\n%s", graph_to_text(g));
    return err->message;
}

double tensor_element(const struct tensor *tensor, int64_t position)
{
    assert_true(position >= 0 && position < tensor->count);
    return scalar_cast(TYPE_F64, tensor->type, scalar_load(tensor->type, tensor->data, position)).f;
}

static bool is_close(enum dtype type, union scalar actual, union scalar expected, double tolerance)
{
    if (!dtype_is_float(type))
        return actual.i == expected.i;
    if (!isfinite(expected.f))
        return isnan(expected.f) ? isnan(actual.f) : actual.f == expected.f;
    return fabs(actual.f - expected.f) <= tolerance * (1 + fabs(expected.f));
}

int64_t first_difference(const struct tensor *actual, const struct tensor *expected,
                         double tolerance)
{
    const enum dtype type = expected->type;
    assert_int_equal(actual->type, type);
    assert_int_equal(actual->count, expected->count);
    for (int64_t i = 0; i < expected->count; i++)
        if (!is_close(type, scalar_load(type, actual->data, i),
                      scalar_load(type, expected->data, i), tolerance))
            return i;
    return -1;
}

void assert_tensor_close(const struct tensor *actual, const struct tensor *expected,
                         double tolerance)
{
    const int64_t i = first_difference(actual, expected, tolerance);
    if (i >= 0)
        fail_msg("element %" PRId64 " is %.17g, not %.17g", i, tensor_element(actual, i),
                 tensor_element(expected, i));
}

void check_elements(const struct tensor *tensor, const double *expected, int count)
{
    double actual[16];
    assert_int_equal(tensor->count, count);
    assert_in_range(count, 1, COUNT_OF(actual));
    for (int i = 0; i < count; i++)
        actual[i] = tensor_element(tensor, i);
    assert_tensor_close(&(struct tensor){TYPE_F64, count, actual},
                        &(struct tensor){TYPE_F64, count, expected}, 0);
}

void assert_same_results(struct graph *actual, struct graph *expected, const int64_t *sizes,
                         double tolerance)
{
    assert_int_equal(actual->outputs.count, expected->outputs.count);
    const struct tensor *got = interpret_outputs(actual, sizes, NULL);
    const struct tensor *wanted = interpret_outputs(expected, sizes, NULL);
    for (int i = 0; i < expected->outputs.count; i++)
        assert_tensor_close(&got[i], &wanted[i], tolerance);
}
