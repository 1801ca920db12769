/* The bundle reader and formulas, which need no device. */
#include "runtime/support/checksum.h"
#include "tests/unit/sample_bundle.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OP(name) BUNDLE__FORMULA_OP__FORMULA_##name

/* Reads from a block of exactly that size, so that ASan sees any overrun. */
static clonx_error *read_bytes(const void *data, size_t bytes, uint64_t flags)
{
    void *copy = malloc(bytes ? bytes : 1);
    if (!copy)
        return clx_out_of_memory();
    memcpy(copy, data, bytes);
    struct clx_bundle bundle;
    clonx_error *error = clx_bundle_read(copy, bytes, flags, &bundle);
    if (!error)
        clx_bundle_close(&bundle);
    free(copy);
    return error;
}

static struct sample_file good_file(void)
{
    struct sample s;
    struct sample_file file;
    sample_init(&s);
    sample_pack(&s, &file);
    return file;
}

static void reads_files(void **state)
{
    (void)state;
    char path[] = "build/bundle-test-XXXXXX";
    assert_int_equal(close(mkstemp(path)), 0);
    struct clx_bundle bundle;
    assert_error(clx_bundle_open(path, 0, &bundle), CLONX_DAMAGED, "it is empty");

    const struct sample_file file = good_file();
    write_test_file(path, &file, sizeof file);
    assert_ok(clx_bundle_open(path, 0, &bundle));
    assert_memory_equal(bundle.data + bundle.weights_offset, file.weights, sizeof file.weights);
    assert_int_equal(bundle.typical[F_X_BYTES].integer, 24);
    assert_true(bundle.varies[F_X_BYTES] && !bundle.varies[F_EIGHT]);
    clx_bundle_close(&bundle);

    assert_int_equal(unlink(path), 0);
    assert_error(clx_bundle_open(path, 0, &bundle), CLONX_IO, path);
    assert_error(clx_bundle_open("build", 0, &bundle), CLONX_IO, "it is a directory");
}

static void names_other_kinds_of_file(void **state)
{
    (void)state;
    assert_error(read_bytes("\x08\x09\x12\x07pytorch", 11, 0), CLONX_DAMAGED, "an ONNX model");
    assert_error(read_bytes("<html></html>", 13, 0), CLONX_DAMAGED, "not a bundle");
    assert_error(read_bytes("\211CLONX\n\1\0\0", 10, 0), CLONX_DAMAGED, "text mode");
}

static void refuses_every_wrong_length(void **state)
{
    (void)state;
    const struct sample_file files[2] = {good_file()};
    for (size_t bytes = 1; bytes < sizeof *files; bytes++)
        assert_error(read_bytes(files, bytes, 0), CLONX_DAMAGED, "truncated");
    assert_error(read_bytes(files, sizeof *files + 1, 0), CLONX_DAMAGED, "longer");
}

static void refuses_every_changed_byte(void **state)
{
    (void)state;
    struct sample_file file = good_file();
    const size_t padding = file.sections[0].offset + file.sections[0].bytes;
    for (size_t i = 0; i < sizeof file; i++) {
        ((uint8_t *)&file)[i] ^= 1U << i % 8;
        clonx_error *error = read_bytes(&file, sizeof file, 0);
        assert_int_equal(!error, i >= padding && i < BUNDLE_PAGE_BYTES);
        clonx_error_free(error);
        ((uint8_t *)&file)[i] ^= 1U << i % 8;
    }
    file.weights[1][0]++;
    assert_error(read_bytes(&file, sizeof file, 0), CLONX_DAMAGED, "checksum of its weights");
    assert_ok(read_bytes(&file, sizeof file, CLONX_NO_WEIGHT_CHECKSUM));
}

static void refuses_bad_sections(void **state)
{
    (void)state;
    const struct {
        size_t index;
        struct bundle_section section;
        const char *message;
    } cases[] = {
        {0, {.kind = 7}, "missing or repeated"},
        {2, {.kind = SECTION_WEIGHTS}, "missing or repeated"},
        {1, {SECTION_WEIGHTS, 64, UINT64_MAX, 0}, "outside the file"},
        {1, {SECTION_WEIGHTS, UINT64_MAX, 2, 0}, "outside the file"},
        {0, {SECTION_MANIFEST, 0, 1, clx_checksum(BUNDLE_MAGIC, 1, 0)}, "cannot be decoded"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct sample_file file = good_file();
        file.sections[cases[i].index] = cases[i].section;
        sample_seal(&file);
        assert_error(read_bytes(&file, sizeof file, 0), CLONX_DAMAGED, cases[i].message);
    }
}

static void refuses_what_is_too_new(void **state)
{
    (void)state;
    struct sample_file file = good_file();
    file.header.version = 41;
    assert_error(read_bytes(&file, sizeof file, 0), CLONX_TOO_NEW, "format version 41");

    struct sample s;
    sample_init(&s);
    s.manifest.n_features = 1;
    s.manifest.features = (char *[]){"time-travel"};
    s.parts[0].steps.at[S_ADD].kind = 9;
    sample_pack(&s, &file);
    assert_error(read_bytes(&file, sizeof file, 0), CLONX_TOO_NEW, "'time-travel'");
}

/* Checks the edited sample, then restores it. */
static void assert_invalid(struct sample *s, const char *message)
{
    struct sample_file file;
    sample_pack(s, &file);
    assert_error(read_bytes(&file, sizeof file, 0), CLONX_DAMAGED, message);
    sample_init(s);
}

static void refuses_bad_formulas(void **state)
{
    (void)state;
    struct sample s;
    sample_init(&s);
    s.formulas.at[F_TWO].op = 99;
    assert_invalid(&s, "unknown operation");
    s.formulas.at[F_TWO].op = -1;
    assert_invalid(&s, "unknown operation");
    s.formulas.at[F_ADD_ITEMS].n_operands = 2;
    assert_invalid(&s, "number of operands");
    s.operands[F_ELEMENTS][1] = F_ELEMENTS;
    assert_invalid(&s, "does not come before");
    s.operands[F_ELEMENTS][1] = F_HALF;
    assert_invalid(&s, "mixes");
    s.operands[F_ADD_ITEMS][2] = F_HALF;
    assert_invalid(&s, "mixes");
    s.formulas.at[F_N].integer = -1;
    assert_invalid(&s, "symbol that does not exist");
    s.dims[0][0] = s.dims[1][0] = F_ELEMENTS;
    assert_invalid(&s, "no input gives a size");
    s.dims[2][1] = F_HALF;
    assert_invalid(&s, "real formula as a size");
    s.symbols.at[0].typical = MAX_ROWS + 1;
    assert_invalid(&s, "out of order");
}

static void refuses_every_bad_index(void **state)
{
    (void)state;
    struct sample s;
    sample_init(&s);
    struct sample_plan *plan = &s.parts[1];
    uint32_t *const indices[] = {
        &s.dims[0][1],
        &s.dims[2][0],
        &s.requirements.at[0].holds,
        &plan->buffers.at[B_PICK].index,
        &plan->buffers.at[B_Y].index,
        &plan->buffers.at[B_BIAS].index,
        &plan->buffers.at[B_ARENA].bytes,
        &plan->steps.at[S_TWICE].kernel,
        &plan->steps.at[S_ADD].kernel,
        &plan->steps.at[S_ADD].items,
        &plan->steps.at[S_ADD].flops,
        &plan->steps.at[S_ADD].bytes_moved,
        &plan->arguments[S_ADD].at[0].index,
        &plan->arguments[S_ADD].at[1].index,
    };
    for (size_t i = 0; i < sizeof indices / sizeof *indices; i++) {
        *indices[i] = FORMULA_COUNT;
        assert_invalid(&s, "does not exist");
    }
}

static void refuses_bad_plans(void **state)
{
    (void)state;
    struct sample s;
    sample_init(&s);
    struct sample_plan *plan = &s.parts[1];
    s.ports.at[2].type = BUNDLE__ELEMENT_TYPE__ELEMENT_NONE;
    assert_invalid(&s, "element type");
    s.weights.at[1].bytes = BUNDLE_WEIGHT_ALIGNMENT + 1;
    assert_invalid(&s, "weight lies outside");
    s.weights.at[1].offset = UINT64_MAX;
    assert_invalid(&s, "weight lies outside");
    s.kernels.at[K_ADD].group_size = 0;
    assert_invalid(&s, "no group size");
    s.manifest.n_plans = 0;
    assert_invalid(&s, "no plan");
    s.plans.at[1].suits = 3;
    assert_invalid(&s, "kind of device");
    plan->buffers.at[B_ARENA].kind = 99;
    assert_invalid(&s, "buffer has an unknown kind");
    plan->steps.at[S_ADD].kind = 9;
    assert_invalid(&s, "step has an unknown kind");
    plan->arguments[S_ADD].at[1].kind = 9;
    assert_invalid(&s, "argument has an unknown kind");
    plan->buffers.at[B_Y].kind = BUNDLE__BUFFER_KIND__BUFFER_ARENA;
    assert_invalid(&s, "one buffer for each output");
    plan->buffers.at[B_PACKED].bytes = F_X_BYTES;
    assert_invalid(&s, "symbol at load");
    plan->steps.at[S_TWICE].items = F_N;
    assert_invalid(&s, "symbol at load");
    plan->arguments[S_TWICE].at[0].index = B_X;
    assert_invalid(&s, "session's buffer");
}

/* Applies an operation to the constants in formulas 0 and 1. */
static union clx_value apply(Bundle__FormulaOp op, Bundle__FormulaOp constant, union clx_value a,
                             union clx_value b)
{
    Bundle__Formula x = {.op = constant, .integer = a.integer, .real = a.real};
    Bundle__Formula y = {.op = constant, .integer = b.integer, .real = b.real};
    Bundle__Formula result = {.op = op, .n_operands = 2, .operands = (uint32_t[]){0, 1}};
    const Bundle__Manifest manifest = {.n_formulas = 3,
                                       .formulas = (Bundle__Formula *[]){&x, &y, &result}};
    union clx_value values[3];
    clx_evaluate(&manifest, NULL, values);
    return values[2];
}

static union clx_value on_integers(Bundle__FormulaOp op, int64_t a, int64_t b)
{
    return apply(op, OP(CONSTANT), (union clx_value){.integer = a},
                 (union clx_value){.integer = b});
}

static union clx_value on_reals(Bundle__FormulaOp op, double a, double b)
{
    return apply(op, OP(REAL_CONSTANT), (union clx_value){.real = a}, (union clx_value){.real = b});
}

static void integers_floor_and_saturate(void **state)
{
    (void)state;
    static const int64_t cases[][4] = {
        {OP(ADD), 2, -5, -3},
        {OP(ADD), INT64_MAX, 1, INT64_MAX},
        {OP(ADD), INT64_MIN, -1, INT64_MIN},
        {OP(MULTIPLY), -3, 4, -12},
        {OP(MULTIPLY), 0, INT64_MIN, 0},
        {OP(MULTIPLY), INT64_MIN, 1, INT64_MIN},
        {OP(MULTIPLY), INT64_MIN, -1, INT64_MAX},
        {OP(MULTIPLY), INT64_C(1) << 40, -(INT64_C(1) << 40), INT64_MIN},
        {OP(FLOOR_DIVIDE), 7, 2, 3},
        {OP(FLOOR_DIVIDE), -7, 2, -4},
        {OP(FLOOR_DIVIDE), 7, -2, -4},
        {OP(FLOOR_DIVIDE), -7, -2, 3},
        {OP(FLOOR_DIVIDE), -8, 2, -4},
        {OP(FLOOR_DIVIDE), 7, 0, 0},
        {OP(FLOOR_DIVIDE), INT64_MIN, -1, INT64_MAX},
        {OP(FLOOR_MODULO), -7, 3, 2},
        {OP(FLOOR_MODULO), 7, -3, -2},
        {OP(FLOOR_MODULO), -6, 3, 0},
        {OP(FLOOR_MODULO), 7, 0, 0},
        {OP(FLOOR_MODULO), INT64_MIN, -1, 0},
        {OP(MIN), -1, 2, -1},
        {OP(MAX), -1, 2, 2},
        {OP(LESS_EQUAL), 2, 2, 1},
        {OP(LESS_EQUAL), 3, 2, 0},
        {OP(EQUAL), 2, 2, 1},
        {OP(EQUAL), 1, 2, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(on_integers(cases[i][0], cases[i][1], cases[i][2]).integer, cases[i][3]);
}

static void reals_follow_ieee(void **state)
{
    (void)state;
    assert_true(on_integers(OP(TO_REAL), -3, 0).real == -3.0);
    assert_true(on_reals(OP(REAL_ADD), 0.1, 0.2).real == 0.30000000000000004);
    assert_true(on_reals(OP(REAL_MULTIPLY), 1.5, -4).real == -6.0);
    assert_true(on_reals(OP(REAL_DIVIDE), 1, 8).real == 0.125);
    assert_true(on_reals(OP(REAL_FLOOR), -0.5, 0).real == -1.0);
    assert_true(on_reals(OP(REAL_SQRT), 6.25, 0).real == 2.5);
    assert_true(on_reals(OP(TO_SINGLE), 16777217, 0).real == 16777216.0);
    assert_int_equal(on_reals(OP(REAL_LESS_EQUAL), 1, 1).integer, 1);
    assert_int_equal(on_reals(OP(REAL_LESS_EQUAL), NAN, 1).integer, 0);
    assert_int_equal(on_reals(OP(TO_INTEGER), -2.9, 0).integer, -2);
    assert_int_equal(on_reals(OP(TO_INTEGER), NAN, 0).integer, 0);
    assert_int_equal(on_reals(OP(TO_INTEGER), 0x1p63, 0).integer, INT64_MAX);
    assert_int_equal(on_reals(OP(TO_INTEGER), -INFINITY, 0).integer, INT64_MIN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_files),
        cmocka_unit_test(names_other_kinds_of_file),
        cmocka_unit_test(refuses_every_wrong_length),
        cmocka_unit_test(refuses_every_changed_byte),
        cmocka_unit_test(refuses_bad_sections),
        cmocka_unit_test(refuses_what_is_too_new),
        cmocka_unit_test(refuses_bad_formulas),
        cmocka_unit_test(refuses_every_bad_index),
        cmocka_unit_test(refuses_bad_plans),
        cmocka_unit_test(integers_floor_and_saturate),
        cmocka_unit_test(reals_follow_ieee),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
