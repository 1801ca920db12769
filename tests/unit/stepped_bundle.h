/* A second bundle that the tests assemble, with every kind of step.
 *
 *     y[i] = 0 + 1 + ... + i for i < count, negated if the count is odd
 *
 * The input is int64 [2]: the count, which must not be 7, and a flag that makes a kernel report a
 * fault. The output is int64. The running sum changes buffers in each iteration. */
#ifndef TESTS_UNIT_STEPPED_BUNDLE_H
#define TESTS_UNIT_STEPPED_BUNDLE_H

#include "tests/unit/sample_bundle.h"

/* Positions in the manifest's lists. */
enum {
    V_COUNT,
    V_I,
    VARIABLE_COUNT
};
enum {
    G_ZERO,
    G_ONE,
    G_TWO,
    G_SEVEN,
    G_EIGHT,
    G_COUNT,
    G_I,
    G_NEXT_I,
    G_GOES_ON,
    G_BYTES,
    G_IS_SEVEN,
    G_NOT_SEVEN,
    G_IS_ODD,
    STEPPED_FORMULA_COUNT
};
enum {
    M_INPUT,
    M_OUTPUT,
    M_FAULT,
    M_FETCHED,
    M_SUM,
    M_NEXT_SUM,
    STEPPED_BUFFER_COUNT
};
enum {
    T_RESERVE,
    T_FETCH,
    T_READ,
    T_CHECK,
    T_START,
    T_WHILE,
    T_EXTEND,
    T_ADD,
    T_MOVE,
    T_ADVANCE,
    T_IF,
    T_NEGATE,
    STEPPED_STEP_COUNT
};
enum {
    MOST_ITERATIONS = 100000
};

struct stepped {
    struct sample sample; /* only its manifest is used */
    MESSAGES(Bundle__Symbol, VARIABLE_COUNT) variables;
    MESSAGES(Bundle__Formula, STEPPED_FORMULA_COUNT) formulas;
    MESSAGES(Bundle__Port, 2) ports;
    MESSAGES(Bundle__Kernel, 3) kernels;
    MESSAGES(Bundle__Buffer, STEPPED_BUFFER_COUNT) buffers;
    MESSAGES(Bundle__Step, STEPPED_STEP_COUNT) steps;
    MESSAGES(Bundle__Argument, 4) arguments[3];
    MESSAGES(Bundle__Plan, 1) plans;
    uint32_t operands[STEPPED_FORMULA_COUNT][2];
    uint32_t dims[2];
    uint32_t set[STEPPED_STEP_COUNT]; /* each step's variable, and its value */
    uint32_t values[STEPPED_STEP_COUNT];
};

void stepped_init(struct stepped *s);
clonx_model *stepped_open(clonx_device *device);
clonx_error *stepped_set_input(clonx_session *session, int64_t count, bool faults);
/* Runs it, and asserts that the output is right if there is one. */
clonx_error *stepped_run(clonx_session *session, int64_t count);

#endif
