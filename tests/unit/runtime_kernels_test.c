/* Which kernels get built, and when. */
#include "runtime/device/program.h"
#include "runtime/model/loop_guard.h"
#include "tests/unit/stepped_bundle.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int set_up(void **state)
{
    open_test_device(state);
    clonx_device *device = *state;
    device->about.compiles_at_launch = false;
    device->build_threads = 2;
    return 0;
}

static clonx_session *open_session(const struct sample *s, clonx_device *device, uint64_t flags,
                                   clonx_model **model)
{
    const clonx_model_options options = {.size = sizeof options, .flags = flags};
    clonx_session *session = NULL;
    assert_ok(sample_open(s, device, &options, model));
    assert_ok(clonx_session_create(*model, NULL, &session));
    clonx_model_close(*model);
    return session;
}

static void builds_a_variant_when_a_shape_selects_it(void **state)
{
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s, *state, 0, &model);
    assert_ok(sample_run(session, 4));
    assert_described(model, "\"kernels\":4,\"kernels_built\":3,");
    assert_ok(sample_run(session, 5));
    assert_described(model, "\"kernels\":4,\"kernels_built\":4,");
    clonx_session_close(session);

    session = open_session(&s, *state, CLONX_BUILD_ALL, &model);
    assert_described(model, "\"kernels\":4,\"kernels_built\":4,");
    clonx_session_close(session);
}

static void builds_a_branch_when_it_is_taken(void **state)
{
    struct stepped s;
    stepped_init(&s);
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s.sample, *state, 0, &model);
    assert_ok(stepped_run(session, 4));
    assert_described(model, "\"kernels\":3,\"kernels_built\":2,\"enqueue_blocks\":true");
    assert_ok(stepped_run(session, 5));
    assert_described(model, "\"kernels\":3,\"kernels_built\":3,");
    clonx_session_close(session);
}

/* The sample has no room for a driver's binary, but this one's keys are right. */
static void a_binary_that_the_driver_refuses_gives_way_to_the_source(void **state)
{
    clonx_device *device = *state;
    struct sample s;
    sample_init(&s);
    Bundle__Program program = BUNDLE__PROGRAM__INIT;
    program.n_kernels = program.n_are_likely = 1;
    program.kernels = (uint32_t[]){K_ADD};
    program.are_likely = (protobuf_c_boolean[]){true};
    struct clx_text source = {0};
    clx_print_kernel(&source, device, &s.manifest, K_ADD);
    cl_program built = NULL;
    assert_ok(clx_build_source(device, source.data, NULL, &built));
    assert_true(clx_pack_program(device, source.data, s.plans.list[0], built, &program));
    clReleaseProgram(built);
    assert_true(clx_is_program_of(device, source.data, s.plans.list[0], &program));
    assert_false(clx_is_program_of(device, "kernel void other() {}", s.plans.list[0], &program));
    free(source.data);
    free(program.binary.data);

    program.binary = (ProtobufCBinaryData){64, (uint8_t[64]){"no program"}};
    s.plans.at[0].programs = (Bundle__Program *[]){&program};
    s.plans.at[0].n_programs = 1;
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s, device, 0, &model);
    assert_ok(sample_run(session, 5));
    assert_described(model, "\"kernels_from_binaries\":0");
    clonx_session_close(session);

    program.kernels[0] = KERNEL_COUNT;
    assert_error(sample_open(&s, device, NULL, &model), CLONX_DAMAGED, "a program holds");
}

static void a_late_failure_gives_the_remedy(void **state)
{
    struct sample s;
    sample_init(&s);
    s.kernels.at[K_ADD].name = "absent";
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s, *state, 0, &model);
    assert_error(sample_run(session, 5), CLONX_DRIVER, "cannot serve these inputs");
    assert_ok(sample_run(session, 4));
    clonx_session_close(session);
}

/* The first plan serves up to four rows, and cannot build the kernel for more. */
static void pack_with_late_failure(struct sample_file *file)
{
    struct sample s;
    sample_init(&s);
    s.parts[0].steps.at[S_ADD].kernel = K_SPARE;
    sample_pack(&s, file);
}

static void assert_sessions_change_plans(clonx_model *model)
{
    const clonx_session_options profiling = {.size = sizeof profiling, .flags = CLONX_PROFILE};
    clonx_session *sessions[3] = {0};
    assert_ok(clonx_session_create(model, &profiling, &sessions[0]));
    assert_ok(clonx_session_create(model, NULL, &sessions[1]));
    assert_ok(sample_run(sessions[0], 4));
    assert_described(model, "\"plan\":\"first\",\"rejected_plans\":[]");
    assert_ok(sample_run(sessions[0], 5));
    assert_stats(sessions[0], "\"steps\":[{");
    assert_described(model, "\"plan\":\"second\",\"rejected_plans\":[{\"plan\":\"first\"");
    assert_described(model, "\"failed\":true");
    assert_ok(sample_run(sessions[1], 4));
    assert_ok(sample_run(sessions[1], 6));
    assert_null(model->memories);
    assert_ok(clonx_session_create(model, NULL, &sessions[2]));
    clonx_model_close(model);
    for (int i = 0; i < COUNT_OF(sessions); i++) {
        assert_ok(sample_run(sessions[i], 9));
        clonx_session_close(sessions[i]);
    }
}

static void a_late_failure_falls_back_on_borrowed_bytes(void **state)
{
    const clonx_model_options options = {.size = sizeof options, .flags = CLONX_BORROW_BUNDLE};
    struct sample_file file;
    pack_with_late_failure(&file);
    clonx_model *model = NULL;
    assert_ok(clonx_model_open_memory(*state, &file, sizeof file, &options, &model));
    assert_sessions_change_plans(model);
}

static void a_late_failure_falls_back_only_on_the_same_file(void **state)
{
    struct sample_file file;
    char path[] = "build/kernels-test-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    pack_with_late_failure(&file);
    write_test_file(path, &file, sizeof file);
    clonx_model *model = NULL;
    assert_ok(clonx_model_open(*state, path, NULL, &model));
    assert_sessions_change_plans(model);

    clonx_session *session = NULL;
    assert_ok(clonx_model_open(*state, path, NULL, &model));
    assert_ok(clonx_session_create(model, NULL, &session));
    struct sample other;
    sample_init(&other);
    sample_pack(&other, &file);
    write_test_file(path, &file, sizeof file);
    assert_error(sample_run(session, 5), CLONX_DRIVER, "cannot serve these inputs");
    clonx_session_close(session);
    clonx_model_close(model);
    assert_int_equal(unlink(path), 0);
}

/* A manifest as large as a real one does not fit the sample's file, so this is the open model's. */
static void builds_much_source_in_pieces(void **state)
{
    enum {
        PADDING = 20000
    };
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s, *state, 0, &model);
    Bundle__Kernel *gather = model->bundle.manifest->kernels[K_GATHER];
    struct clx_text longer = {0};
    clx_print(&longer, "%s%*s", gather->source, PADDING, "");
    free(gather->source);
    gather->source = longer.data;
    const clonx_model_options options = {.size = sizeof options, .flags = CLONX_BUILD_ALL};
    clx_kernels_close(&model->kernels);
    assert_ok(clx_kernels_open(&model->kernels, *state, &model->bundle, model->plan, &options,
                               CLX_READY_FOR_TYPICAL));
    assert_ptr_not_equal(model->kernels.items[K_GATHER].program,
                         model->kernels.items[K_AFFINE].program);
    assert_ok(sample_run(session, 9));
    clonx_session_close(session);
}

static void kernels_share_a_dispatcher(void **state)
{
    clonx_device *device = *state;
    if (!strstr(device->about.platform, "Portable Computing Language"))
        skip();
    device->about.compiles_at_launch = true;
    device->build_threads = 1;
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    clonx_session *session = open_session(&s, device, 0, &model);
    const struct clx_kernel *items = model->kernels.items;
    assert_int_not_equal(items[K_AFFINE].dispatcher.name, 0);
    assert_int_equal(items[K_TWICE].dispatcher.name, items[K_AFFINE].dispatcher.name);
    assert_int_equal(items[K_ADD].dispatcher.name, 0);
    assert_ok(sample_run(session, 4));
    assert_ok(sample_run(session, 9));
    clonx_session_close(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(builds_a_variant_when_a_shape_selects_it),
        cmocka_unit_test(builds_a_branch_when_it_is_taken),
        cmocka_unit_test(a_binary_that_the_driver_refuses_gives_way_to_the_source),
        cmocka_unit_test(a_late_failure_gives_the_remedy),
        cmocka_unit_test(a_late_failure_falls_back_on_borrowed_bytes),
        cmocka_unit_test(a_late_failure_falls_back_only_on_the_same_file),
        cmocka_unit_test(builds_much_source_in_pieces),
        cmocka_unit_test(kernels_share_a_dispatcher),
    };
    return cmocka_run_group_tests(tests, set_up, close_test_device);
}
