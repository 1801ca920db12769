/* A small bundle for the runtime's tests, assembled with no help from the compiler.
 *
 *     y[r][c] = x[pick[r]][c] * 2 * scale[c] + bias[c], plus n if n > 4
 *
 * x is float32 [n, 2] and pick int32 [n], for n from 0 to 1000 but not 7. The two plans, "first"
 * and "second", start out alike. A test edits the parts and then packs them. */
#ifndef TESTS_UNIT_SAMPLE_BUNDLE_H
#define TESTS_UNIT_SAMPLE_BUNDLE_H

#include "runtime/bundle/format.h"
#include "runtime/model/model.h"
#include "tests/unit/support.h"

/* Positions in the manifest's lists. */
enum {
    F_ZERO,
    F_TWO,
    F_FOUR,
    F_SEVEN,
    F_EIGHT,
    F_2_POW_32,
    F_HALF,
    F_N,
    F_ELEMENTS,
    F_PICK_BYTES,
    F_X_BYTES,
    F_IS_SEVEN,
    F_NOT_SEVEN,
    F_IS_SMALL,
    F_ADD_ITEMS,
    F_N_HIGH,
    FORMULA_COUNT
};
enum {
    K_TWICE,
    K_AFFINE,
    K_GATHER,
    K_ADD,
    K_SPARE,
    KERNEL_COUNT
};
enum {
    B_X,
    B_PICK,
    B_Y,
    B_SCALE,
    B_BIAS,
    B_PACKED,
    B_ARENA,
    B_FAULT,
    BUFFER_COUNT
};
enum {
    S_TWICE,
    S_AFFINE,
    S_GATHER,
    S_ADD,
    STEP_COUNT
};
enum {
    MAX_ARGUMENTS = 5,
    MAX_ROWS = 1000
};

/* Messages, and the pointers to them that protobuf-c wants. */
#define MESSAGES(type, count)                                                                      \
    struct {                                                                                       \
        type at[count];                                                                            \
        type *list[count];                                                                         \
    }

#define INIT_ALL(messages, init)                                                                   \
    for (size_t i_ = 0; i_ < sizeof(messages).at / sizeof *(messages).at; i_++)                    \
    init((messages).list[i_] = &(messages).at[i_])

struct sample_plan {
    MESSAGES(Bundle__Buffer, BUFFER_COUNT) buffers;
    MESSAGES(Bundle__Step, STEP_COUNT) steps;
    MESSAGES(Bundle__Argument, MAX_ARGUMENTS) arguments[STEP_COUNT];
};

struct sample {
    Bundle__Manifest manifest;
    MESSAGES(Bundle__Symbol, 1) symbols;
    MESSAGES(Bundle__Formula, FORMULA_COUNT) formulas;
    MESSAGES(Bundle__Port, 3) ports; /* x, pick, y */
    MESSAGES(Bundle__Requirement, 1) requirements;
    MESSAGES(Bundle__Weight, 2) weights;
    MESSAGES(Bundle__Kernel, KERNEL_COUNT) kernels;
    MESSAGES(Bundle__Plan, 2) plans;
    struct sample_plan parts[2];
    uint32_t operands[FORMULA_COUNT][3];
    uint32_t dims[3][2];
};

struct sample_file {
    struct bundle_header header;
    struct bundle_section sections[3]; /* the manifest, the weights, and one of an unknown kind */
    uint8_t manifest[BUNDLE_PAGE_BYTES - sizeof(struct bundle_header) -
                     3 * sizeof(struct bundle_section)];
    float weights[2][BUNDLE_WEIGHT_ALIGNMENT / sizeof(float)];
};

void sample_init(struct sample *s);
void sample_pack(const struct sample *s, struct sample_file *file);
/* Makes the section table's checksum right again. */
void sample_seal(struct sample_file *file);
clonx_error *sample_open(const struct sample *s, clonx_device *device,
                         const clonx_model_options *options, clonx_model **model);

/* Sets both inputs, with `pick` reversing the rows. */
clonx_error *sample_set_inputs(clonx_session *session, int64_t rows);
/* Reads the output and asserts that it is right for those inputs. */
clonx_error *sample_check_output(clonx_session *session, int64_t rows);
clonx_error *sample_run(clonx_session *session, int64_t rows);
void assert_sample_runs(clonx_model *model);

/* A cmocka group's set-up and teardown, which keep a device in the state. */
int open_test_device(void **state);
int close_test_device(void **state);

void assert_ok(clonx_error *error);
/* Frees the error. */
void assert_error(clonx_error *error, int32_t code, const char *part);
void assert_described(const clonx_model *model, const char *part);
void assert_stats(clonx_session *session, const char *part);
void write_test_file(const char *path, const void *data, size_t bytes);

#endif
