/* Runs: shapes, faults, statistics and misuse. */
#include "tests/unit/sample_bundle.h"

/* The model is closed at once, as the session must keep it alive. */
static clonx_session *open_session(const struct sample *s, clonx_device *device, uint64_t flags)
{
    const clonx_session_options options = {.size = sizeof options, .flags = flags};
    clonx_model *model = NULL;
    clonx_session *session = NULL;
    assert_ok(sample_open(s, device, NULL, &model));
    assert_ok(clonx_session_create(model, &options, &session));
    clonx_model_close(model);
    return session;
}

static clonx_session *open_sample(clonx_device *device, uint64_t flags)
{
    struct sample s;
    sample_init(&s);
    return open_session(&s, device, flags);
}

static void follows_changing_shapes(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    const int64_t rows[] = {0, 3, 3, 5, 1, 0, 9, 4, MAX_ROWS, 2, 999, 6};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        assert_ok(sample_run(session, rows[i]));
    clonx_session_close(session);
}

static void sessions_are_independent(void **state)
{
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    clonx_session *sessions[2] = {NULL};
    assert_ok(sample_open(&s, *state, NULL, &model));
    for (int i = 0; i < 2; i++) {
        assert_ok(clonx_session_create(model, NULL, &sessions[i]));
        assert_ok(sample_set_inputs(sessions[i], 5 + i));
        assert_ok(clonx_enqueue(sessions[i], NULL, NULL));
    }
    clonx_model_close(model);
    for (int i = 0; i < 2; i++) {
        assert_ok(sample_check_output(sessions[i], 5 + i));
        clonx_session_close(sessions[i]);
    }
}

static void outputs_are_the_last_runs(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_ok(sample_set_inputs(session, 2));
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_ok(sample_set_inputs(session, 50));
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_ok(sample_set_inputs(session, 100));
    assert_ok(clonx_wait(session, -1));
    assert_ok(sample_check_output(session, 50));
    assert_ok(clonx_enqueue(session, NULL, NULL));
    clonx_session_close(session);
}

/* From their second copy on, these small tensors are staged. */
static void a_staged_copy_is_never_stale(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_ok(sample_run(session, 3));
    assert_ok(sample_set_inputs(session, 9));
    assert_ok(sample_run(session, 6));
    assert_ok(sample_check_output(session, 6));
    assert_ok(sample_set_inputs(session, 4));
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_ok(sample_check_output(session, 4));
    assert_ok(sample_run(session, 5));
    assert_ok(sample_set_inputs(session, 8));
    assert_ok(clonx_run(session));
    assert_ok(sample_set_inputs(session, 2));
    assert_ok(clonx_run(session));
    assert_ok(sample_check_output(session, 2));
    assert_ok(sample_set_inputs(session, 3));
    clonx_session_close(session);
}

static void a_refused_input_loses_nothing(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_ok(sample_set_inputs(session, 3));
    const float data[6] = {0};
    const struct {
        int32_t dtype, rank;
        int64_t dims[2];
        uint64_t bytes;
        int32_t code;
        const char *message;
    } cases[] = {
        {CLONX_I32, 2, {3, 2}, 24, CLONX_INVALID, "'x' is int32 and the model takes float32"},
        {99, 2, {3, 2}, 24, CLONX_INVALID, "'x' is an unknown type"},
        {CLONX_F32, -1, {0}, 24, CLONX_INVALID, "'x' has no shape"},
        {CLONX_F32, 1, {6}, 24, CLONX_SHAPE, "'x' has shape [6] and the model takes [n, 2]"},
        {CLONX_F32, 2, {2, 3}, 24, CLONX_SHAPE, "[2, 3] and the model takes [n, 2]; resize axis 1"},
        {CLONX_F32, 2, {1001, 2}, 8008, CLONX_SHAPE, "with n from 0 to 1000"},
        {CLONX_F32, 2, {-1, 2}, 24, CLONX_SHAPE, "its actual size"},
        {CLONX_F32, 2, {2, 2}, 24, CLONX_INVALID, "`bytes` 24 and its type and shape need 16"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const clonx_tensor x = {sizeof x,      cases[i].dtype, cases[i].rank, cases[i].bytes,
                                cases[i].dims, NULL,           data,          NULL};
        assert_error(clonx_set_input(session, 0, &x), cases[i].code, cases[i].message);
    }
    const clonx_tensor hollow = {sizeof hollow, CLONX_F32, 2, 24, cases[0].dims, NULL, NULL, NULL};
    assert_error(clonx_set_input(session, 0, &hollow), CLONX_INVALID, "'x' has no data");
    assert_error(clonx_set_input(session, 2, &hollow), CLONX_INVALID, "no input 2");
    assert_ok(clonx_run(session));
    assert_ok(sample_check_output(session, 3));
    clonx_session_close(session);
}

static void set_pick(clonx_session *session, int32_t first, int32_t second)
{
    const int32_t data[] = {first, second};
    const clonx_tensor pick = {sizeof pick,    CLONX_I32, 1,    sizeof data,
                               (int64_t[]){2}, NULL,      data, NULL};
    assert_ok(clonx_set_input(session, 1, &pick));
}

static void checks_shapes_together(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_error(clonx_run(session), CLONX_INVALID, "input 'x' is not set");
    assert_ok(sample_run(session, 3));
    set_pick(session, 1, 0);
    assert_error(clonx_run(session), CLONX_SHAPE,
                 "'pick' has shape [2] and the model takes [n], where axis 0 must be 3");
    assert_error(sample_check_output(session, 3), CLONX_INVALID, "no results");
    assert_error(sample_run(session, 7), CLONX_SHAPE,
                 "node 'lucky' needs n != 7; change the inputs' shapes, now 'x' [7, 2], 'pick' [7] "
                 "(n = 7)");
    assert_error(clonx_run(session), CLONX_SHAPE, "lucky");
    assert_ok(sample_run(session, 8));
    clonx_session_close(session);
}

/* Runs the edited sample, then restores it. With no rows, nothing is out of range. */
static void assert_run_fails(struct sample *s, clonx_device *device, int64_t rows, int32_t code,
                             const char *message)
{
    clonx_session *session = open_session(s, device, 0);
    assert_error(sample_run(session, rows), code, message);
    assert_ok(sample_run(session, 0));
    clonx_session_close(session);
    sample_init(s);
}

static void refuses_sizes_that_cannot_work(void **state)
{
    struct sample s;
    sample_init(&s);
    s.manifest.n_requirements = 0;
    s.plans.at[0].n_requirements = 1;
    s.plans.at[0].requirements = s.requirements.list;
    assert_run_fails(&s, *state, 7, CLONX_SHAPE, "lucky");
    s.parts[0].buffers.at[B_ARENA].bytes = F_N_HIGH;
    assert_run_fails(&s, *state, MAX_ROWS, CLONX_NO_MEMORY, "4294967296000 bytes");
    s.parts[0].arguments[S_GATHER].at[4].index = F_N_HIGH;
    assert_run_fails(&s, *state, 1, CLONX_SHAPE, "kernel gather: a size comes to 4294967296");
    s.formulas.at[F_2_POW_32].integer = -1;
    s.dims[2][0] = F_N_HIGH;
    assert_run_fails(&s, *state, 2, CLONX_SHAPE, "output 'y' would have size -2");
    s.parts[0].buffers.at[B_Y].bytes = F_N;
    assert_run_fails(&s, *state, 2, CLONX_DAMAGED, "larger than its buffer");
    s.manifest.n_faults = 1;
    clonx_session *session = open_session(&s, *state, 0);
    assert_ok(sample_set_inputs(session, 2));
    set_pick(session, 5, 0);
    assert_error(clonx_run(session), CLONX_DAMAGED, "fault that has no message");
    clonx_session_close(session);
}

static void reports_a_fault_once(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_ok(sample_run(session, 2));
    set_pick(session, 0, 2);
    assert_error(clonx_run(session), CLONX_BAD_DATA, "node 'gather': an index is out of range");
    assert_error(sample_check_output(session, 2), CLONX_INVALID, "no results");
    assert_ok(sample_run(session, 2));

    /* Neither a later run nor a missing wait hides it. */
    set_pick(session, -1, 0);
    assert_ok(clonx_enqueue(session, NULL, NULL));
    set_pick(session, 1, 0);
    assert_ok(clonx_enqueue(session, NULL, NULL));
    assert_error(sample_check_output(session, 2), CLONX_BAD_DATA, "gather");
    assert_ok(sample_run(session, 2));
    clonx_session_close(session);
}

static void a_fault_may_name_the_option_that_cures_it(void **state)
{
    struct sample s;
    sample_init(&s);
    s.manifest.fault_options = (char *[]){"", "keep-fp32=it's/*"};
    s.manifest.n_fault_options = 2;
    clonx_session *session = open_session(&s, *state, 0);
    assert_ok(sample_set_inputs(session, 2));
    set_pick(session, 0, 2);
    clonx_error *error = clx_error_wrap(clonx_run(session), "in a loop");
    assert_string_equal(clonx_error_option(error), "keep-fp32=it's/*");
    assert_error(error, CLONX_RECOMPILE, "adding `keep_fp32` 'it'\\''s/*'");
    assert_ok(sample_run(session, 2));

    error = sample_run(session, 7);
    assert_null(clonx_error_option(error));
    assert_null(clonx_error_option(NULL));
    assert_error(error, CLONX_SHAPE, "");
    clonx_session_close(session);
}

static void counts_launches_and_bytes(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    assert_ok(sample_run(session, 10));
    /* Of the three shared buffers, the unpacked scale is gone. */
    assert_stats(session, "{\"launches\":3,\"device_bytes\":300,\"weight_bytes\":16,"
                          "\"intermediate_bytes\":84,\"io_bytes\":200,\"state_bytes\":0}");
    assert_ok(sample_run(session, 4));
    assert_stats(session, "{\"launches\":2,\"device_bytes\":300,");
    clonx_session_close(session);
}

static void profiles_the_steps_that_ran(void **state)
{
    clonx_session *session = open_sample(*state, CLONX_PROFILE);
    assert_ok(sample_run(session, 5));
    assert_stats(session, "{\"kernel\":\"add\"");
    assert_ok(sample_run(session, 3));
    assert_stats(session, "\"steps\":[{\"kernel\":\"affine\",\"start_ns\":0,\"duration_ns\":");
    assert_stats(session, "\"flops\":12,\"bytes\":24,\"origins\":[\"node \\\"a\\\"\\u000a\","
                          "\"caf\xc3\xa9 \\ufffd\"]},{\"kernel\":\"gather\"");
    assert_stats(session, "\"origins\":[]}]}");
    clonx_session_close(session);
}

static void survives_misuse(void **state)
{
    clonx_session *session = open_sample(*state, 0);
    clonx_tensor tensor = {.size = sizeof tensor};
    clonx_model *model = NULL;
    clonx_session *other = NULL;
    char *json = NULL;
    float y[4];
    clonx_error *const errors[] = {
        clonx_devices(NULL),
        clonx_device_open(NULL, NULL),
        clonx_model_open(*state, NULL, NULL, &model),
        clonx_model_open_memory(NULL, y, sizeof y, NULL, &model),
        clonx_model_describe(NULL, &json),
        clonx_model_port(NULL, CLONX_INPUT, 0, &tensor),
        clonx_session_create(NULL, NULL, &other),
        clonx_set_input(session, 0, NULL),
        clonx_run(NULL),
        clonx_enqueue(NULL, NULL, NULL),
        clonx_wait(NULL, -1),
        clonx_output_shape(session, 0, NULL),
        clonx_read_output(session, 0, NULL, sizeof y),
        clonx_session_stats(session, NULL),
    };
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        assert_error(errors[i], CLONX_INVALID, "was given NULL");
    assert_error(clonx_output_shape(session, 0, &tensor), CLONX_INVALID, "no results");
    assert_error(clonx_session_stats(session, &json), CLONX_INVALID, "no results");
    assert_ok(sample_run(session, 3));
    assert_error(clonx_read_output(session, 0, y, sizeof y), CLONX_INVALID, "'y' has 24 bytes");
    assert_ok(sample_check_output(session, 3));
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_changing_shapes),
        cmocka_unit_test(sessions_are_independent),
        cmocka_unit_test(outputs_are_the_last_runs),
        cmocka_unit_test(a_staged_copy_is_never_stale),
        cmocka_unit_test(a_refused_input_loses_nothing),
        cmocka_unit_test(checks_shapes_together),
        cmocka_unit_test(refuses_sizes_that_cannot_work),
        cmocka_unit_test(reports_a_fault_once),
        cmocka_unit_test(a_fault_may_name_the_option_that_cures_it),
        cmocka_unit_test(counts_launches_and_bytes),
        cmocka_unit_test(profiles_the_steps_that_ran),
        cmocka_unit_test(survives_misuse),
    };
    return cmocka_run_group_tests(tests, open_test_device, close_test_device);
}
