/* Opening models: the choice of plan, the description and the cache of programs. */
#include "tests/unit/sample_bundle.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static Bundle__DeviceKind other_kind(const clonx_device *device)
{
    return device->about.is_gpu ? BUNDLE__DEVICE_KIND__DEVICE_CPU : BUNDLE__DEVICE_KIND__DEVICE_GPU;
}

static void describes_a_model(void **state)
{
    struct sample s;
    sample_init(&s);
    s.dims[2][0] = F_ELEMENTS;
    clonx_model *model = NULL;
    assert_ok(sample_open(&s, *state, NULL, &model));
    assert_described(model, "\"plan\":\"first\",\"rejected_plans\":[],");
    assert_described(
        model, "\"precision\":\"fp32\",\"producer\":\"a test\","
               "\"symbols\":[{\"name\":\"n\",\"min\":0,\"typical\":3,\"max\":1000}],"
               "\"inputs\":[{\"name\":\"x\",\"type\":\"float32\",\"dims\":[\"n\",2],"
               "\"typical_shape\":[3,2]},{\"name\":\"pick\",\"type\":\"int32\","
               "\"dims\":[\"n\"],\"typical_shape\":[3]}],\"outputs\":[{\"name\":\"y\","
               "\"type\":\"float32\",\"dims\":[null,2],\"typical_shape\":[6,2]}],\"states\":[]}");
    assert_int_equal(clonx_model_count(model, CLONX_INPUT), 2);
    assert_int_equal(clonx_model_find(model, CLONX_INPUT, "pick"), 1);
    assert_int_equal(clonx_model_find(model, CLONX_OUTPUT, "pick"), -1);
    clonx_tensor port = {.size = sizeof port};
    assert_ok(clonx_model_port(model, CLONX_OUTPUT, 0, &port));
    assert_string_equal(port.name, "y");
    assert_memory_equal(port.dims, ((int64_t[]){-1, 2}), 2 * sizeof(int64_t));
    assert_int_equal(port.bytes, 0);
    assert_error(clonx_model_port(model, CLONX_OUTPUT, 1, &port), CLONX_INVALID, "no output 1");
    assert_error(clonx_model_port(model, 3, 0, &port), CLONX_INVALID, "kind of port");
    clonx_model_close(model);
}

static void opens_a_file_and_lets_go_of_it(void **state)
{
    struct sample s;
    struct sample_file file;
    sample_init(&s);
    sample_pack(&s, &file);
    char path[] = "build/model-test-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    write_test_file(path, &file, sizeof file);
    clonx_model *model = NULL;
    assert_ok(clonx_model_open(*state, path, NULL, &model));
    assert_int_equal(truncate(path, 0), 0);
    assert_sample_runs(model);
    clonx_model_close(model);
    assert_int_equal(unlink(path), 0);
}

/* Opens the edited sample, then restores it. */
static void assert_falls_back(struct sample *s, clonx_device *device, const char *reason)
{
    clonx_model *model = NULL;
    assert_ok(sample_open(s, device, NULL, &model));
    assert_described(model, "\"plan\":\"second\",\"rejected_plans\":[{\"plan\":\"first\"");
    assert_described(model, reason);
    assert_sample_runs(model);
    clonx_model_close(model);
    sample_init(s);
}

static void falls_back_to_the_next_plan(void **state)
{
    struct sample s;
    sample_init(&s);
    Bundle__Plan *first = &s.plans.at[0];
    first->suits = other_kind(*state);
    assert_falls_back(&s, *state, "it is meant for a");
    first->suits_vector_width = 999;
    assert_falls_back(&s, *state, "vectors of 999 floats");
    first->suits_family = "yet-to-come";
    assert_falls_back(&s, *state, "family 'yet-to-come'\",\"failed\":false");
    first->needs_group_size = 1000000;
    assert_falls_back(&s, *state, "1000000 work-items");
    first->needs_local_bytes = 2000000000;
    assert_falls_back(&s, *state, "2000000000 bytes of local memory");
    first->n_needs_extensions = 2;
    first->needs_extensions = (char *[]){"cl_khr_byte_addressable_store", "cl_khr_byte"};
    assert_falls_back(&s, *state, "the extension cl_khr_byte\"");
    s.parts[0].steps.at[S_ADD].kernel = K_SPARE;
    assert_falls_back(&s, *state, "cannot build it");
    s.parts[0].steps.at[S_ADD].kernel = K_SPARE;
    s.kernels.at[K_SPARE].source = "kernel void spare(global float *y) { y[0] = 1; }";
    s.kernels.at[K_SPARE].group_size = 1000000;
    s.kernels.at[K_SPARE].any_group_size = false;
    assert_falls_back(&s, *state, "kernel spare: it needs 1000000 work-items");
}

static void shrinks_a_group_that_is_only_a_wish(void **state)
{
    struct sample s;
    sample_init(&s);
    s.kernels.at[K_AFFINE].group_size = 1000000;
    clonx_model *model = NULL;
    assert_ok(sample_open(&s, *state, NULL, &model));
    assert_described(model, "\"plan\":\"first\"");
    assert_sample_runs(model);
    clonx_model_close(model);
}

static void a_forced_plan_need_not_suit(void **state)
{
    struct sample s;
    sample_init(&s);
    s.plans.at[0].suits = s.plans.at[1].suits = other_kind(*state);
    clonx_model *model = NULL;
    assert_error(sample_open(&s, *state, NULL, &model), CLONX_NO_PLAN, "second: it is meant for");
    assert_null(model);

    clonx_model_options options = {.size = sizeof options, .plan = "second"};
    assert_ok(sample_open(&s, *state, &options, &model));
    assert_described(model, "\"plan\":\"second\",\"rejected_plans\":[]");
    clonx_model_close(model);

    s.plans.at[1].needs_group_size = 1000000;
    assert_error(sample_open(&s, *state, &options, &model), CLONX_NO_PLAN, "second: it needs");
    options.plan = "third";
    assert_error(sample_open(&s, *state, &options, &model), CLONX_NO_PLAN, "of: first, second");
}

static void a_forced_name_takes_the_plan_that_suits(void **state)
{
    struct sample s;
    sample_init(&s);
    s.plans.at[0].suits_vector_width = 999;
    s.plans.at[1].target = "first";
    const clonx_model_options options = {.size = sizeof options, .plan = "first"};
    clonx_model *model = NULL;
    assert_ok(sample_open(&s, *state, &options, &model));
    assert_described(model, "vectors of 999 floats");
    clonx_model_close(model);
}

static void refuses_weights_that_do_not_fit(void **state)
{
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    s.weights.at[1].bytes = 4;
    assert_error(sample_open(&s, *state, NULL, &model), CLONX_DAMAGED, "differ in size");
    s.formulas.at[F_EIGHT].integer = INT64_MAX;
    assert_error(sample_open(&s, *state, NULL, &model), CLONX_NO_PLAN, "the device allows");
}

static void takes_options_of_other_versions(void **state)
{
    struct sample s;
    sample_init(&s);
    clonx_model *model = NULL;
    struct {
        clonx_model_options known;
        uint64_t added;
    } newer = {.added = 1};
    assert_error(sample_open(&s, *state, &newer.known, &model), CLONX_INVALID, "`size` is 0");
    newer.known.size = sizeof newer;
    assert_error(sample_open(&s, *state, &newer.known, &model), CLONX_TOO_NEW, "a field");
    newer.added = 0;
    assert_ok(sample_open(&s, *state, &newer.known, &model));
    clonx_model_close(model);
    const clonx_model_options older = {.size = 16, .flags = 0x100, .plan = "beyond its size"};
    assert_error(sample_open(&s, *state, &older, &model), CLONX_TOO_NEW, "flags 0x100");
}

static void assert_cached(const struct sample *s, clonx_device *device,
                          const clonx_model_options *options, bool expected)
{
    clonx_model *model = NULL;
    assert_ok(sample_open(s, device, options, &model));
    assert_described(model, expected ? "\"from_cache\":true" : "\"from_cache\":false");
    assert_sample_runs(model);
    clonx_model_close(model);
}

static void cache_trouble_costs_only_time(void **state)
{
    (void)state;
    clonx_device *device = NULL;
    assert_ok(clonx_device_open(NULL, &device));
    device->about.saves_binaries = true;
    char root[] = "build/cache-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    char directory[64];
    char pattern[64];
    (void)snprintf(directory, sizeof directory, "%s/new", root);
    (void)snprintf(pattern, sizeof pattern, "%s/new/*", root);
    clonx_model_options options = {sizeof options, CLONX_NO_CACHE, .cache_dir = directory};
    struct sample s;
    sample_init(&s);

    assert_cached(&s, device, &options, false);
    assert_int_not_equal(access(directory, F_OK), 0);
    options.flags = 0;
    assert_cached(&s, device, &options, false);
    assert_cached(&s, device, &options, true);

    glob_t entries;
    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);
    for (off_t bytes = 0; bytes <= 500; bytes += 500) {
        assert_int_equal(truncate(entries.gl_pathv[0], bytes), 0);
        assert_cached(&s, device, &options, false);
        assert_cached(&s, device, &options, true);
    }
    options.cache_dir = entries.gl_pathv[0]; /* a file, so nothing can be written under it */
    assert_cached(&s, device, &options, false);
    options.cache_dir = directory;
    globfree(&entries);

    /* The key covers the source and the driver's version. */
    s.manifest.n_plans = 1;
    s.kernels.at[K_TWICE].source = "kernel void twice(global const float *w, global float *p) {\n"
                                   "  int i = get_global_id(0); if (i < 2) p[i] = w[i] + w[i]; }";
    assert_cached(&s, device, &options, false);
    device->about.driver[0]++;
    assert_cached(&s, device, &options, false);

    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 3);
    for (size_t i = 0; i < entries.gl_pathc; i++)
        assert_int_equal(unlink(entries.gl_pathv[i]), 0);
    globfree(&entries);
    assert_true(rmdir(directory) == 0 && rmdir(root) == 0);
    clonx_device_close(device);
}

/* The file is sparse, and its hole is never read. */
static void finds_weights_beyond_4_gb(void **state)
{
    const uint64_t hole = UINT64_C(5) << 30;
    struct sample s;
    struct sample_file file;
    sample_init(&s);
    s.weights.at[1].offset += hole;
    sample_pack(&s, &file);
    file.header.file_bytes += hole;
    file.sections[1].bytes += hole;
    sample_seal(&file);
    char path[] = "build/large-test-XXXXXX";
    const int out = mkstemp(path);
    const size_t before = offsetof(struct sample_file, weights[1]);
    assert_int_equal(write(out, &file, before), before);
    assert_int_equal(pwrite(out, file.weights[1], sizeof file - before, (off_t)(before + hole)),
                     sizeof file - before);
    assert_int_equal(close(out), 0);
    const clonx_model_options options = {.size = sizeof options, .flags = CLONX_NO_WEIGHT_CHECKSUM};
    clonx_model *model = NULL;
    clonx_error *error = clonx_model_open(*state, path, &options, &model);
    assert_int_equal(unlink(path), 0);
    assert_ok(error);
    assert_sample_runs(model);
    clonx_model_close(model);
}

static void says_when_a_device_lacks_doubles(void **state)
{
    (void)state;
    clonx_device *device = NULL;
    assert_ok(clonx_device_open(NULL, &device));
    device->about.extensions[0] = '\0';
    struct sample s;
    sample_init(&s);
    s.manifest.n_plans = 1;
    s.plans.at[0].n_needs_extensions = 1;
    s.plans.at[0].needs_extensions = (char *[]){"cl_khr_fp64"};
    clonx_model *model = NULL;
    assert_error(sample_open(&s, device, NULL, &model), CLONX_NO_PLAN,
                 "convert the model from float64 to float32");
    clonx_device_close(device);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_a_model),
        cmocka_unit_test(opens_a_file_and_lets_go_of_it),
        cmocka_unit_test(falls_back_to_the_next_plan),
        cmocka_unit_test(shrinks_a_group_that_is_only_a_wish),
        cmocka_unit_test(a_forced_plan_need_not_suit),
        cmocka_unit_test(a_forced_name_takes_the_plan_that_suits),
        cmocka_unit_test(refuses_weights_that_do_not_fit),
        cmocka_unit_test(takes_options_of_other_versions),
        cmocka_unit_test(cache_trouble_costs_only_time),
        cmocka_unit_test(finds_weights_beyond_4_gb),
        cmocka_unit_test(says_when_a_device_lacks_doubles),
    };
    return cmocka_run_group_tests(tests, open_test_device, close_test_device);
}
