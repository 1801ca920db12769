#include "tests/unit/sample_bundle.h"

#include "runtime/support/checksum.h"

#include <stdio.h>
#include <string.h>

static const float scale[2] = {1.5F, -2.0F};
static const float bias[2] = {10.0F, 20.0F};

static char *const sources[KERNEL_COUNT][2] = {
    [K_TWICE] = {"twice", "kernel void twice(global const float *w, global float *packed) {\n"
                          "  int i = get_global_id(0);\n"
                          "  if (i < 2) packed[i] = 2 * w[i];\n}"},
    [K_AFFINE] = {"affine", "kernel void affine(global const float *x, global const float *scale,\n"
                            "    global const float *bias, global float *t, int count) {\n"
                            "  int i = get_global_id(0);\n"
                            "  if (i < count) t[i] = x[i] * scale[i % 2] + bias[i % 2];\n}"},
    [K_GATHER] = {"gather", "kernel void gather(global const float *t, global const int *pick,\n"
                            "    global float *y, global int *fault, int n) {\n"
                            "  int i = get_global_id(0);\n"
                            "  if (i >= 2 * n) return;\n"
                            "  int row = pick[i / 2];\n"
                            "  if (row < 0 || row >= n) *fault = 2;\n"
                            "  else y[i] = t[2 * row + i % 2];\n}"},
    [K_ADD] = {"add", "kernel __attribute__((reqd_work_group_size(8, 1, 1)))\n"
                      "void add(global float *y, long high) {\n"
                      "  int i = get_global_id(0), n = high >> 32;\n"
                      "  if (i < 2 * n) y[i] += n;\n}"},
    [K_SPARE] = {"spare", "this is not OpenCL C, and no step uses it"},
};

static void init_formulas(struct sample *s)
{
    static const struct {
        Bundle__FormulaOp op;
        uint32_t operand_count;
        uint32_t operands[3];
        int64_t integer;
    } rows[FORMULA_COUNT] = {
        [F_TWO] = {.integer = 2},
        [F_FOUR] = {.integer = 4},
        [F_SEVEN] = {.integer = 7},
        [F_EIGHT] = {.integer = 8},
        [F_2_POW_32] = {.integer = INT64_C(1) << 32},
        [F_HALF] = {.op = BUNDLE__FORMULA_OP__FORMULA_REAL_CONSTANT},
        [F_N] = {.op = BUNDLE__FORMULA_OP__FORMULA_SYMBOL},
        [F_ELEMENTS] = {BUNDLE__FORMULA_OP__FORMULA_MULTIPLY, 2, {F_N, F_TWO}, 0},
        [F_PICK_BYTES] = {BUNDLE__FORMULA_OP__FORMULA_MULTIPLY, 2, {F_N, F_FOUR}, 0},
        [F_X_BYTES] = {BUNDLE__FORMULA_OP__FORMULA_MULTIPLY, 2, {F_N, F_EIGHT}, 0},
        [F_IS_SEVEN] = {BUNDLE__FORMULA_OP__FORMULA_EQUAL, 2, {F_N, F_SEVEN}, 0},
        [F_NOT_SEVEN] = {BUNDLE__FORMULA_OP__FORMULA_EQUAL, 2, {F_IS_SEVEN, F_ZERO}, 0},
        [F_IS_SMALL] = {BUNDLE__FORMULA_OP__FORMULA_LESS_EQUAL, 2, {F_N, F_FOUR}, 0},
        [F_ADD_ITEMS] = {BUNDLE__FORMULA_OP__FORMULA_SELECT,
                         3,
                         {F_IS_SMALL, F_ZERO, F_ELEMENTS},
                         0},
        [F_N_HIGH] = {BUNDLE__FORMULA_OP__FORMULA_MULTIPLY, 2, {F_N, F_2_POW_32}, 0},
    };
    INIT_ALL(s->formulas, bundle__formula__init);
    for (size_t i = 0; i < FORMULA_COUNT; i++) {
        memcpy(s->operands[i], rows[i].operands, sizeof rows[i].operands);
        s->formulas.at[i].op = rows[i].op;
        s->formulas.at[i].n_operands = rows[i].operand_count;
        s->formulas.at[i].operands = s->operands[i];
        s->formulas.at[i].integer = rows[i].integer;
    }
    s->formulas.at[F_HALF].real = 0.5;
}

static void init_buffers(struct sample_plan *part)
{
    static const uint32_t rows[BUFFER_COUNT][3] = {
        [B_X] = {BUNDLE__BUFFER_KIND__BUFFER_INPUT, 0, F_X_BYTES},
        [B_PICK] = {BUNDLE__BUFFER_KIND__BUFFER_INPUT, 1, F_PICK_BYTES},
        [B_Y] = {BUNDLE__BUFFER_KIND__BUFFER_OUTPUT, 0, F_X_BYTES},
        [B_SCALE] = {BUNDLE__BUFFER_KIND__BUFFER_WEIGHT, 0, F_EIGHT},
        [B_BIAS] = {BUNDLE__BUFFER_KIND__BUFFER_WEIGHT, 1, F_EIGHT},
        [B_PACKED] = {BUNDLE__BUFFER_KIND__BUFFER_PACKED, 0, F_EIGHT},
        [B_ARENA] = {BUNDLE__BUFFER_KIND__BUFFER_ARENA, 0, F_X_BYTES},
        [B_FAULT] = {BUNDLE__BUFFER_KIND__BUFFER_FAULT, 0, F_FOUR},
    };
    INIT_ALL(part->buffers, bundle__buffer__init);
    for (size_t i = 0; i < BUFFER_COUNT; i++) {
        part->buffers.at[i].kind = (Bundle__BufferKind)rows[i][0];
        part->buffers.at[i].index = rows[i][1];
        part->buffers.at[i].bytes = rows[i][2];
    }
}

static void init_steps(struct sample_plan *part)
{
    static char *origins[] = {"node \"a\"\n", "caf\xc3\xa9 \xff"};
    static const struct {
        uint32_t items;
        uint32_t argument_count;
        uint32_t arguments[MAX_ARGUMENTS];
        Bundle__ArgumentKind last_kind; /* the others are buffers */
    } rows[STEP_COUNT] = {
        [S_TWICE] = {F_TWO, 2, {B_SCALE, B_PACKED}, BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER},
        [S_AFFINE] = {F_ELEMENTS,
                      5,
                      {B_X, B_PACKED, B_BIAS, B_ARENA, F_ELEMENTS},
                      BUNDLE__ARGUMENT_KIND__ARGUMENT_INT},
        [S_GATHER] = {F_ELEMENTS,
                      5,
                      {B_ARENA, B_PICK, B_Y, B_FAULT, F_N},
                      BUNDLE__ARGUMENT_KIND__ARGUMENT_INT},
        [S_ADD] = {F_ADD_ITEMS, 2, {B_Y, F_N_HIGH}, BUNDLE__ARGUMENT_KIND__ARGUMENT_LONG},
    };
    INIT_ALL(part->steps, bundle__step__init);
    for (uint32_t i = 0; i < STEP_COUNT; i++) {
        INIT_ALL(part->arguments[i], bundle__argument__init);
        for (size_t k = 0; k < MAX_ARGUMENTS; k++)
            part->arguments[i].at[k].index = rows[i].arguments[k];
        part->arguments[i].at[rows[i].argument_count - 1].kind = rows[i].last_kind;
        Bundle__Step *step = &part->steps.at[i];
        step->kernel = i;
        step->items = rows[i].items;
        step->n_arguments = rows[i].argument_count;
        step->arguments = part->arguments[i].list;
    }
    part->steps.at[S_AFFINE].flops = F_PICK_BYTES;
    part->steps.at[S_AFFINE].bytes_moved = F_X_BYTES;
    part->steps.at[S_AFFINE].n_origins = 2;
    part->steps.at[S_AFFINE].origins = origins;
}

static void init_plans(struct sample *s)
{
    INIT_ALL(s->kernels, bundle__kernel__init);
    for (size_t i = 0; i < KERNEL_COUNT; i++) {
        s->kernels.at[i].name = sources[i][0];
        s->kernels.at[i].source = sources[i][1];
        s->kernels.at[i].group_size = 8;
        s->kernels.at[i].any_group_size = i != K_ADD;
    }
    INIT_ALL(s->plans, bundle__plan__init);
    for (size_t i = 0; i < 2; i++) {
        init_buffers(&s->parts[i]);
        init_steps(&s->parts[i]);
        Bundle__Plan *plan = &s->plans.at[i];
        plan->target = i ? "second" : "first";
        plan->n_buffers = BUFFER_COUNT;
        plan->buffers = s->parts[i].buffers.list;
        plan->n_prepare = 1;
        plan->prepare = s->parts[i].steps.list;
        plan->n_run = STEP_COUNT - 1;
        plan->run = s->parts[i].steps.list + 1;
    }
}

static void init_interface(struct sample *s)
{
    static char *const names[] = {"x", "pick", "y"};
    INIT_ALL(s->symbols, bundle__symbol__init);
    s->symbols.at[0].name = "n";
    s->symbols.at[0].typical = 3;
    s->symbols.at[0].max = MAX_ROWS;
    INIT_ALL(s->ports, bundle__port__init);
    for (size_t i = 0; i < 3; i++) {
        s->dims[i][0] = F_N;
        s->dims[i][1] = F_TWO;
        s->ports.at[i].name = names[i];
        s->ports.at[i].type =
            i == 1 ? BUNDLE__ELEMENT_TYPE__ELEMENT_I32 : BUNDLE__ELEMENT_TYPE__ELEMENT_F32;
        s->ports.at[i].n_dims = i == 1 ? 1 : 2;
        s->ports.at[i].dims = s->dims[i];
    }
    INIT_ALL(s->requirements, bundle__requirement__init);
    s->requirements.at[0].holds = F_NOT_SEVEN;
    s->requirements.at[0].message = "node 'lucky' needs n != 7";
}

void sample_init(struct sample *s)
{
    static char *faults[] = {"another fault", "node 'gather': an index is out of range"};
    init_formulas(s);
    init_interface(s);
    init_plans(s);
    INIT_ALL(s->weights, bundle__weight__init);
    s->weights.at[0].bytes = sizeof scale;
    s->weights.at[1].offset = BUNDLE_WEIGHT_ALIGNMENT;
    s->weights.at[1].bytes = sizeof bias;

    Bundle__Manifest *manifest = &s->manifest;
    bundle__manifest__init(manifest);
    manifest->producer = "a test";
    manifest->precision = "fp32";
    manifest->n_symbols = 1;
    manifest->symbols = s->symbols.list;
    manifest->n_formulas = FORMULA_COUNT;
    manifest->formulas = s->formulas.list;
    manifest->n_inputs = 2;
    manifest->inputs = s->ports.list;
    manifest->n_outputs = 1;
    manifest->outputs = s->ports.list + 2;
    manifest->n_requirements = 1;
    manifest->requirements = s->requirements.list;
    manifest->n_faults = 2;
    manifest->faults = faults;
    manifest->n_weights = 2;
    manifest->weights = s->weights.list;
    manifest->n_kernels = KERNEL_COUNT;
    manifest->kernels = s->kernels.list;
    manifest->n_plans = 2;
    manifest->plans = s->plans.list;
}

void sample_seal(struct sample_file *file)
{
    file->header.table_checksum = clx_checksum(file->sections, sizeof file->sections, 0);
}

void sample_pack(const struct sample *s, struct sample_file *file)
{
    *file = (struct sample_file){
        .header = {.version = BUNDLE_VERSION, .section_count = 3, .file_bytes = sizeof *file}};
    memcpy(file->header.magic, BUNDLE_MAGIC, sizeof file->header.magic);
    assert_true(bundle__manifest__get_packed_size(&s->manifest) <= sizeof file->manifest);
    const size_t bytes = bundle__manifest__pack(&s->manifest, file->manifest);
    memcpy(file->weights[0], scale, sizeof scale);
    memcpy(file->weights[1], bias, sizeof bias);
    file->sections[0] =
        (struct bundle_section){SECTION_MANIFEST, offsetof(struct sample_file, manifest), bytes,
                                clx_checksum(file->manifest, bytes, 0)};
    file->sections[1] = (struct bundle_section){
        SECTION_WEIGHTS, offsetof(struct sample_file, weights), sizeof file->weights,
        clx_checksum(file->weights, sizeof file->weights, 0)};
    file->sections[2].kind = 1000;
    sample_seal(file);
}

clonx_error *sample_open(const struct sample *s, clonx_device *device,
                         const clonx_model_options *options, clonx_model **model)
{
    struct sample_file file;
    uint8_t misaligned[sizeof file + 1];
    sample_pack(s, &file);
    memcpy(misaligned + 1, &file, sizeof file);
    return clonx_model_open_memory(device, misaligned + 1, sizeof file, options, model);
}

clonx_error *sample_set_inputs(clonx_session *session, int64_t rows)
{
    float x[2 * MAX_ROWS];
    int32_t pick[MAX_ROWS];
    for (int64_t i = 0; i < 2 * rows; i++)
        x[i] = (float)i;
    for (int64_t row = 0; row < rows; row++)
        pick[row] = (int32_t)(rows - 1 - row);
    const int64_t dims[] = {rows, 2};
    const clonx_tensor first = {sizeof first, CLONX_F32, 2, 2 * rows * sizeof *x,
                                dims,         NULL,      x, NULL};
    const clonx_tensor second = {sizeof second, CLONX_I32, 1,    rows * sizeof *pick,
                                 dims,          NULL,      pick, NULL};
    clonx_error *error = clonx_set_input(session, 0, &first);
    return error ? error : clonx_set_input(session, 1, &second);
}

clonx_error *sample_check_output(clonx_session *session, int64_t rows)
{
    float y[2 * MAX_ROWS] = {0};
    clonx_error *error = clonx_read_output(session, 0, y, sizeof y);
    if (error)
        return error;
    clonx_tensor shape = {.size = sizeof shape};
    assert_ok(clonx_output_shape(session, 0, &shape));
    assert_int_equal(shape.rank, 2);
    assert_int_equal(shape.dims[0], rows);
    assert_int_equal(shape.bytes, 2 * rows * sizeof *y);
    for (int64_t i = 0; i < 2 * rows; i++) {
        const int64_t source = 2 * (rows - 1 - i / 2) + i % 2;
        const float added = rows > 4 ? (float)rows : 0;
        assert_true(y[i] == (float)source * 2 * scale[i % 2] + bias[i % 2] + added);
    }
    return NULL;
}

clonx_error *sample_run(clonx_session *session, int64_t rows)
{
    clonx_error *error = sample_set_inputs(session, rows);
    if (!error)
        error = clonx_run(session);
    return error ? error : sample_check_output(session, rows);
}

void assert_sample_runs(clonx_model *model)
{
    clonx_session *session = NULL;
    assert_ok(clonx_session_create(model, NULL, &session));
    assert_ok(sample_run(session, 5));
    clonx_session_close(session);
}

int open_test_device(void **state)
{
    clonx_device *device = NULL;
    assert_ok(clonx_device_open(NULL, &device));
    *state = device;
    return 0;
}

int close_test_device(void **state)
{
    clonx_device_close(*state);
    return 0;
}

void assert_ok(clonx_error *error)
{
    if (error)
        fail_msg("%s", clonx_error_message(error));
}

void assert_error(clonx_error *error, int32_t code, const char *part)
{
    assert_contains(clonx_error_message(error), part);
    assert_int_equal(clonx_error_code(error), code);
    clonx_error_free(error);
}

void assert_described(const clonx_model *model, const char *part)
{
    char *json = NULL;
    assert_ok(clonx_model_describe(model, &json));
    assert_contains(json, part);
    clonx_free(json);
}

void assert_stats(clonx_session *session, const char *part)
{
    char *json = NULL;
    assert_ok(clonx_session_stats(session, &json));
    assert_contains(json, part);
    clonx_free(json);
}

void write_test_file(const char *path, const void *data, size_t bytes)
{
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}
