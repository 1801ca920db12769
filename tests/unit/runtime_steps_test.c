/* Steps other than launches: what they do, and what the reader refuses. */
#include "tests/unit/stepped_bundle.h"

static clonx_session *open_session(clonx_device *device, uint64_t flags)
{
    clonx_model *model = stepped_open(device);
    clonx_session *session = NULL;
    const clonx_session_options options = {.size = sizeof options, .flags = flags};
    assert_ok(clonx_session_create(model, &options, &session));
    clonx_model_close(model);
    return session;
}

static void data_decides_sizes_and_branches(void **state)
{
    clonx_session *session = open_session(*state, 0);
    static const int64_t counts[] = {0, 1, 6, 6, 301, 2, 0, 5};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        assert_ok(stepped_run(session, counts[i]));
    assert_stats(session, "{\"launches\":7,");
    clonx_session_close(session);
}

static void variables_are_not_the_inputs_symbols(void **state)
{
    clonx_model *model = stepped_open(*state);
    assert_described(model, "\"symbols\":[]");
    assert_described(model, "\"dims\":[null]");
    clonx_model_close(model);
}

static void a_failed_run_leaves_the_session_usable(void **state)
{
    clonx_session *session = open_session(*state, 0);
    assert_error(stepped_run(session, 7), CLONX_BAD_DATA, "node 'lucky' needs");
    assert_ok(stepped_run(session, 8));
    assert_error(stepped_run(session, -1), CLONX_BAD_DATA,
                 "node 'sums': the count comes to -1 and must be from 0 to 100000");
    assert_error(stepped_run(session, INT64_MAX), CLONX_BAD_DATA, "must be from 0");
    clonx_tensor shape = {.size = sizeof shape};
    assert_error(clonx_output_shape(session, 0, &shape), CLONX_INVALID, "no results");
    /* The fault is the cause, and the count only its consequence. */
    assert_ok(stepped_set_input(session, -1, true));
    assert_error(clonx_enqueue(session, NULL, NULL), CLONX_BAD_DATA, "the flag is set");
    assert_ok(stepped_run(session, 3));
    clonx_session_close(session);
}

static void a_profile_sums_each_step(void **state)
{
    clonx_session *session = open_session(*state, CLONX_PROFILE);
    assert_ok(stepped_run(session, 10000)); /* more events than are held at once */
    assert_stats(session, "\"launches\":10000,\"flops\":49995000,\"bytes\":80000,\"origins\":[]}]");
    assert_ok(stepped_run(session, 3));
    assert_stats(session,
                 "\"launches\":3,\"flops\":3,\"bytes\":24,\"origins\":[]},{\"kernel\":\"neg");
    clonx_session_close(session);
}

static void assert_refused(struct stepped *s, const char *part)
{
    struct sample_file file;
    struct clx_bundle bundle;
    sample_pack(&s->sample, &file);
    assert_error(clx_bundle_read(&file, sizeof file, 0, &bundle), CLONX_DAMAGED, part);
    stepped_init(s);
}

static void refuses_steps_that_do_not_fit(void **state)
{
    (void)state;
    struct stepped s;
    stepped_init(&s);
    Bundle__Step *steps = s.steps.at;
    uint32_t *const indices[] = {
        &s.set[T_READ],          &s.values[T_START],       &steps[T_READ].source,
        &steps[T_CHECK].formula, &steps[T_WHILE].formula,  &steps[T_IF].formula,
        &steps[T_EXTEND].target, &steps[T_EXTEND].formula, &steps[T_RESERVE].target,
        &steps[T_MOVE].source,   &steps[T_MOVE].target,
    };
    for (size_t i = 0; i < sizeof indices / sizeof *indices; i++) {
        *indices[i] = STEPPED_FORMULA_COUNT;
        assert_refused(&s, "does not exist");
    }
    steps[T_IF].length = 2;
    assert_refused(&s, "body does not fit");
    steps[T_WHILE].length = UINT32_MAX;
    assert_refused(&s, "body does not fit");
    steps[T_WHILE].length++; /* it would hold the if and not its body */
    assert_refused(&s, "body does not fit");
    steps[T_ADD].length = 1;
    assert_refused(&s, "body does not fit");
    steps[T_MOVE].target = M_INPUT;
    assert_refused(&s, "no arena or output");
    steps[T_START].n_values = 0;
    assert_refused(&s, "one value for each variable");
    steps[T_ADD].kind = BUNDLE__STEP_KIND__STEP_CHECK;
    assert_refused(&s, "has arguments");
    s.plans.at[0].n_prepare = 1;
    s.plans.at[0].prepare = s.steps.list;
    assert_refused(&s, "not a launch");
    s.variables.at[V_I].min = 1;
    assert_refused(&s, "out of order");
}

static void refuses_deep_nesting(void **state)
{
    (void)state;
    struct stepped s;
    stepped_init(&s);
    static MESSAGES(Bundle__Step, BUNDLE_MAX_NESTING + 1) nest;
    INIT_ALL(nest, bundle__step__init);
    for (uint32_t i = 0; i <= BUNDLE_MAX_NESTING; i++) {
        nest.at[i].kind = BUNDLE__STEP_KIND__STEP_IF;
        nest.at[i].length = BUNDLE_MAX_NESTING - i;
    }
    s.plans.at[0].n_run = BUNDLE_MAX_NESTING + 1;
    s.plans.at[0].run = nest.list;
    assert_refused(&s, "nest too deeply");
}

static void refuses_variables_with_no_value(void **state)
{
    (void)state;
    struct stepped s;
    stepped_init(&s);
    Bundle__Step *steps = s.steps.at;
    const char *unset = "no step is sure to have set it";
    steps[T_FETCH].items = G_IS_ODD;
    assert_refused(&s, unset);
    s.values[T_START] = G_NEXT_I;
    assert_refused(&s, unset);
    s.set[T_START] = V_COUNT; /* which leaves the counter to be set first in the loop */
    assert_refused(&s, unset);
    steps[T_CHECK].kind = BUNDLE__STEP_KIND__STEP_IF; /* only the output then uses it too late */
    steps[T_CHECK].length = T_NEGATE - T_CHECK;
    assert_refused(&s, unset);
    s.dims[0] = G_COUNT;
    assert_refused(&s, "variable before the run");
    s.buffers.at[M_OUTPUT].bytes = G_BYTES;
    assert_refused(&s, "variable before the run");
    s.formulas.at[G_I].integer = VARIABLE_COUNT;
    assert_refused(&s, "variable that does not exist");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_decides_sizes_and_branches),
        cmocka_unit_test(variables_are_not_the_inputs_symbols),
        cmocka_unit_test(a_failed_run_leaves_the_session_usable),
        cmocka_unit_test(a_profile_sums_each_step),
        cmocka_unit_test(refuses_steps_that_do_not_fit),
        cmocka_unit_test(refuses_deep_nesting),
        cmocka_unit_test(refuses_variables_with_no_value),
    };
    return cmocka_run_group_tests(tests, open_test_device, close_test_device);
}
