/* libclonx-compiler, through its public header alone. */
#include "clonx_compiler.h"
#include "frontend/onnx.pb-c.h"
#include "tests/unit/support.h"

#include "base/files.h"

#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DIGITS "models/demo/digits.onnx"
#define OPTIONS(...)                                                                               \
    (&(clonx_compile_options){sizeof(clonx_compile_options), .target = portable,                   \
                              .target_count = 1, __VA_ARGS__})

static const char *const portable[] = {"portable"};
static const clonx_source digits = {sizeof digits, .path = DIGITS};
static const float weights[] = {0.1f, 2, 3};

static Onnx__ValueInfoProto *port(struct arena *arena, const char *name, int type, int64_t size)
{
    Onnx__TensorShapeProto__Dimension dim = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__INIT;
    Onnx__TensorShapeProto shape = ONNX__TENSOR_SHAPE_PROTO__INIT;
    Onnx__TypeProto__Tensor tensor = ONNX__TYPE_PROTO__TENSOR__INIT;
    Onnx__TypeProto proto = ONNX__TYPE_PROTO__INIT;
    Onnx__ValueInfoProto info = ONNX__VALUE_INFO_PROTO__INIT;
    dim.value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    dim.dim_value = size;
    shape.n_dim = 1;
    shape.dim = arena_alloc(arena, sizeof(void *));
    shape.dim[0] = arena_copy(arena, &dim, sizeof dim);
    tensor.has_elem_type = true;
    tensor.elem_type = type;
    tensor.shape = size > 0 ? arena_copy(arena, &shape, sizeof shape) : NULL;
    proto.value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    proto.tensor_type = arena_copy(arena, &tensor, sizeof tensor);
    info.name = (char *)name;
    info.type = arena_copy(arena, &proto, sizeof proto);
    return arena_copy(arena, &info, sizeof info);
}

/* y = OPERATOR(x, w), in a node called "only". x has `size` floats, or no stated rank if that is 0.
 * With a location, w is three floats of external data; otherwise it is an input of one int64. */
static clonx_source one_node(struct arena *arena, const char *operator, int64_t size,
                             const char *location)
{
    Onnx__StringStringEntryProto entry = ONNX__STRING_STRING_ENTRY_PROTO__INIT;
    Onnx__TensorProto w = ONNX__TENSOR_PROTO__INIT;
    Onnx__NodeProto node = ONNX__NODE_PROTO__INIT;
    Onnx__GraphProto graph = ONNX__GRAPH_PROTO__INIT;
    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    entry.key = "location";
    entry.value = (char *)location;
    w.name = "w";
    w.n_dims = w.n_external_data = 1;
    w.dims = (int64_t[]){3};
    w.has_data_type = w.has_data_location = true;
    w.data_type = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT;
    w.data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
    w.external_data = (Onnx__StringStringEntryProto *[]){&entry};
    node.name = "only";
    node.op_type = (char *)operator;
    node.n_input = 2;
    node.input = (char *[]){"x", "w"};
    node.n_output = graph.n_node = graph.n_output = model.n_opset_import = 1;
    node.output = (char *[]){"y"};
    graph.node = (Onnx__NodeProto *[]){&node};
    graph.n_initializer = location ? 1 : 0;
    graph.initializer = (Onnx__TensorProto *[]){&w};
    graph.n_input = location ? 1 : 2;
    graph.input =
        (Onnx__ValueInfoProto *[]){port(arena, "x", w.data_type, size),
                                   port(arena, "w", ONNX__TENSOR_PROTO__DATA_TYPE__INT64, 1)};
    graph.output = (Onnx__ValueInfoProto *[]){port(arena, "y", w.data_type, 0)};
    opset.has_version = true;
    opset.version = 18;
    model.opset_import = (Onnx__OperatorSetIdProto *[]){&opset};
    model.graph = &graph;
    uint8_t *bytes = arena_alloc(arena, onnx__model_proto__get_packed_size(&model));
    return (clonx_source){sizeof(clonx_source), .data = bytes,
                          .bytes = onnx__model_proto__pack(&model, bytes)};
}

static struct bytes compile(struct arena *arena, const clonx_source *model,
                            const clonx_compile_options *options)
{
    void *bundle = NULL;
    uint64_t size = 0;
    const clonx_diagnostic *failure = clonx_compile(model, options, &bundle, &size);
    if (failure)
        fail_msg("%s", failure->message);
    arena_defer(arena, clonx_compiler_free, bundle);
    return (struct bytes){bundle, size};
}

static const clonx_diagnostic *expect(struct arena *arena, clonx_diagnostic *failure, int code,
                                      const char *part)
{
    assert_non_null(failure);
    arena_defer(arena, clonx_compiler_free, failure);
    assert_contains(failure->message, part);
    assert_int_equal(failure->code, code);
    assert_null(strstr(failure->message, " --"));
    return failure;
}

static const clonx_diagnostic *refusal(struct arena *arena, const clonx_source *model,
                                       const clonx_compile_options *options, int code,
                                       const char *part)
{
    void *bundle = &code;
    uint64_t size = 1;
    const clonx_diagnostic *failure =
        expect(arena, clonx_compile(model, options, &bundle, &size), code, part);
    assert_true(!bundle && size == 0);
    return failure;
}

static void assert_same(struct bytes a, struct bytes b)
{
    assert_int_equal(a.size, b.size);
    assert_memory_equal(a.data, b.data, a.size);
}

static struct bytes contents_of(struct arena *arena, const char *path)
{
    struct bytes contents;
    struct error err;
    assert_true(file_read(arena, path, SIZE_MAX, &contents, &err));
    return contents;
}

static void remove_file(void *path)
{
    (void)unlink(path);
}

/* It is removed after the test. */
static const char *temporary_file(struct arena *arena, const void *data, size_t size)
{
    char *path = arena_printf(arena, "/tmp/clonx-test-XXXXXX");
    const int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, data, size), size);
    assert_int_equal(close(descriptor), 0);
    arena_defer(arena, remove_file, path);
    return path;
}

static void files_and_memory_give_one_bundle(void **state)
{
    const struct bytes bundle = compile(*state, &digits, OPTIONS());
    const struct bytes file = contents_of(*state, DIGITS);
    uint8_t *unaligned = (uint8_t *)arena_alloc(*state, file.size + 1) + 1;
    const clonx_source in_memory = {
        sizeof in_memory, .data = memcpy(unaligned, file.data, file.size), .bytes = file.size};
    const char *path = temporary_file(*state, "old", 3);
    assert_null(clonx_compile_to_file(&in_memory, OPTIONS(), path));
    assert_same(contents_of(*state, path), bundle);
}

static void external_data_comes_from_memory_or_from_beside_the_path(void **state)
{
    const char *data = temporary_file(*state, weights, sizeof weights);
    const char *location = strrchr(data, '/') + 1;
    clonx_source model = one_node(*state, "Add", 3, location);
    refusal(*state, &model, OPTIONS(), CLONX_IO, "the model is in memory");

    clonx_source beside = model;
    beside.path = "/tmp/not written.onnx";
    const struct bytes bundle = compile(*state, &beside, OPTIONS());
    expect(*state, clonx_compile_to_file(&beside, OPTIONS(), data), CLONX_INVALID,
           "would overwrite external data");
    expect(*state, clonx_compile_to_file(&digits, OPTIONS(.pre = &beside), data), CLONX_INVALID,
           "would overwrite external data");
    assert_same(contents_of(*state, data),
                (struct bytes){(const uint8_t *)weights, sizeof weights});

    clonx_data_file file = {location, NULL, sizeof weights};
    model.data_files = &file;
    model.data_file_count = 1;
    for (int offset = 0; offset < 2; offset++) {
        file.data = memcpy((char *)arena_alloc(*state, sizeof weights + 1) + offset, weights,
                           sizeof weights);
        assert_same(compile(*state, &model, OPTIONS()), bundle);
    }
    file.bytes--;
    refusal(*state, &model, OPTIONS(), CLONX_DAMAGED, "truncated");

    char *json = NULL;
    assert_null(clonx_source_describe(&model, &json));
    arena_defer(*state, clonx_compiler_free, json);
    assert_contains(json, arena_printf(*state, "\"data_files\": [\"%s\"]", location));
    assert_contains(json, "{\"name\": \"x\", \"type\": \"float32\", \"dims\": [3]}");
}

static void a_model_in_front_may_be_in_memory(void **state)
{
    clonx_source model = one_node(*state, "Add", 3, "w.bin");
    model.data_files = &(clonx_data_file){"w.bin", weights, sizeof weights};
    model.data_file_count = 1;
    compile(*state, &model, OPTIONS(.pre = &model));
    const clonx_source junk = {sizeof junk, .data = "junk", .bytes = 4};
    assert_string_equal(
        refusal(*state, &model, OPTIONS(.pre = &junk), CLONX_DAMAGED, "`pre`: not an ONNX")->option,
        "pre");
}

static void count_conversions(void *context, const clonx_diagnostic *notice)
{
    assert_int_equal(notice->code, CLONX_NOTICE);
    assert_string_equal(notice->option, "bind");
    assert_string_equal(notice->subject, "w");
    assert_contains(notice->message, "from float64 to int64");
    ++*(int *)context;
}

static void an_error_names_the_input_to_bind(void **state)
{
    const clonx_source model = one_node(*state, "Unsqueeze", 0, NULL);
    const clonx_diagnostic *failure =
        refusal(*state, &model, OPTIONS(), CLONX_NEEDS_OPTION, "`shape`");
    assert_string_equal(failure->option, "shape");
    assert_string_equal(failure->subject, "x");

    const clonx_source sum = one_node(*state, "ReduceSum", 3, NULL);
    failure = refusal(*state, &sum, OPTIONS(), CLONX_NEEDS_OPTION, "`bind`");
    assert_string_equal(failure->option, "bind");
    assert_string_equal(failure->subject, "w");

    double axis = 0;
    int notices = 0;
    const clonx_tensor value = {sizeof value, CLONX_F64,      1,
                                sizeof axis,  (int64_t[]){1}, .host = &axis};
    const clonx_compile_options *options =
        OPTIONS(.bind = &(clonx_bind_option){"w", .tensor = &value}, .bind_count = 1,
                .on_notice = count_conversions, .context = &notices);
    compile(*state, &sum, options);
    assert_int_equal(notices, 1);
    axis = 0.5;
    assert_string_equal(
        refusal(*state, &sum, options, CLONX_REFUSED, "cannot hold the value 0.5")->subject, "w");
}

static void an_error_has_a_code_and_names_the_node(void **state)
{
    const clonx_source mistyped = one_node(*state, "Add", 3, NULL);
    const clonx_source unknown = one_node(*state, "Guess", 3, NULL);
    const clonx_source missing = {sizeof missing, .path = "no such.onnx"};
    assert_string_equal(refusal(*state, &mistyped, NULL, CLONX_REFUSED, "node 'only'")->node,
                        "only");
    refusal(*state, &unknown, NULL, CLONX_UNSUPPORTED, "Guess");
    refusal(*state, &missing, NULL, CLONX_IO, "no such.onnx: cannot open");
    refusal(*state, &digits, OPTIONS(.tuning = DIGITS), CLONX_DAMAGED, "not a tuning file");
    const clonx_diagnostic *failure = refusal(
        *state, &digits, OPTIONS(.remedy = (const char *[]){"keep-fp32=typo"}, .remedy_count = 1),
        CLONX_REFUSED, "`keep_fp32` 'typo'");
    assert_string_equal(failure->subject, "typo");
}

static void malformed_arguments_are_refused(void **state)
{
    const clonx_tensor short_value = {sizeof short_value, CLONX_F32, .bytes = 3, .host = weights};
    const struct {
        const char *option;
        const clonx_compile_options *options;
    } cases[] = {
        {"shape", OPTIONS(.shape_count = 1)},
        {"shape",
         OPTIONS(.shape = &(clonx_shape_option){"x", (int64_t[]){-2}, 1}, .shape_count = 1)},
        {"shape", OPTIONS(.shape = &(clonx_shape_option){"x", NULL, 99}, .shape_count = 1)},
        {"dim", OPTIONS(.dim = &(clonx_dim_option){"n", 2, 1, 3}, .dim_count = 1)},
        {"bind", OPTIONS(.bind = &(clonx_bind_option){.input = "x"}, .bind_count = 1)},
        {"bind",
         OPTIONS(.bind = &(clonx_bind_option){"x", .tensor = &short_value}, .bind_count = 1)},
        {"length", OPTIONS(.length = &(clonx_length_option){"x", -1}, .length_count = 1)},
        {"outputs", OPTIONS(.outputs = (const char *[]){NULL}, .outputs_count = 1)},
        {"state", OPTIONS(.state = &(clonx_state_option){"a*", "b"}, .state_count = 1)},
        {"pre", OPTIONS(.pre = &(clonx_source){.size = sizeof(clonx_source)})},
        {"precision", OPTIONS(.precision = "fp8")},
        {"remedy", OPTIONS(.remedy = (const char *[]){"form"}, .remedy_count = 1)},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(
            refusal(*state, &digits, cases[i].options, CLONX_INVALID, cases[i].option)->option,
            cases[i].option);
    refusal(*state, NULL, NULL, CLONX_INVALID, "a path or data");
    refusal(*state, &digits, &(clonx_compile_options){0}, CLONX_INVALID, "`size` is 0");
    expect(*state, clonx_compile(&digits, NULL, NULL, NULL), CLONX_INVALID, "NULL");
    expect(*state, clonx_compile_to_file(&digits, NULL, NULL), CLONX_INVALID, "NULL");
    expect(*state, clonx_source_describe(&digits, NULL), CLONX_INVALID, "NULL");
}

static void structs_may_be_older_or_newer(void **state)
{
    const clonx_source older = {offsetof(clonx_source, data), DIGITS, .data = "not read",
                                .bytes = 8};
    struct {
        clonx_compile_options known;
        uint64_t later;
    } newer = {*OPTIONS(), 0};
    newer.known.size = sizeof newer;
    compile(*state, &older, &newer.known);
    newer.later = 1;
    refusal(*state, &older, &newer.known, CLONX_TOO_NEW, "upgrade");
}

static int32_t follow_stages(void *context, const clonx_progress *progress)
{
    int64_t *stage = context;
    assert_in_range(progress->stage, *stage, *stage + 1);
    assert_true(progress->pass || progress->stage != CLONX_OPTIMISING);
    assert_int_equal(fegetround(), FE_UPWARD);
    *stage = progress->stage;
    return 0;
}

static void the_callers_rounding_stays_with_the_caller(void **state)
{
    const struct bytes expected = compile(*state, &digits, OPTIONS());
    int64_t stage = CLONX_READING;
    assert_int_equal(fesetround(FE_UPWARD), 0);
    const struct bytes bundle =
        compile(*state, &digits, OPTIONS(.on_progress = follow_stages, .context = &stage));
    assert_int_equal(fegetround(), FE_UPWARD);
    assert_int_equal(fesetround(FE_TONEAREST), 0);
    assert_int_equal(stage, CLONX_WRITING);
    assert_same(bundle, expected);
}

/* Returns its argument if the bundle is that one. */
static void *compile_on_thread(void *expected)
{
    const struct bytes *other = expected;
    void *bundle = NULL;
    uint64_t size = 0;
    clonx_compiler_free(clonx_compile(&digits, NULL, &bundle, &size));
    const bool is_same = size == other->size && memcmp(bundle, other->data, size) == 0;
    clonx_compiler_free(bundle);
    return is_same ? expected : NULL;
}

static void threads_with_small_stacks_compile_at_once(void **state)
{
    struct bytes expected = compile(*state, &digits, NULL);
    pthread_t threads[4];
    pthread_attr_t attributes;
    assert_int_equal(pthread_attr_init(&attributes), 0);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 512 << 10), 0);
    for (int i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], &attributes, compile_on_thread, &expected), 0);
    for (int i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        assert_int_equal(pthread_join(threads[i], &result), 0);
        assert_ptr_equal(result, &expected);
    }
    assert_int_equal(pthread_attr_destroy(&attributes), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(files_and_memory_give_one_bundle),
        arena_test(external_data_comes_from_memory_or_from_beside_the_path),
        arena_test(a_model_in_front_may_be_in_memory),
        arena_test(an_error_names_the_input_to_bind),
        arena_test(an_error_has_a_code_and_names_the_node),
        arena_test(malformed_arguments_are_refused),
        arena_test(structs_may_be_older_or_newer),
        arena_test(the_callers_rounding_stays_with_the_caller),
        arena_test(threads_with_small_stacks_compile_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
