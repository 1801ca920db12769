#include "tests/unit/stepped_bundle.h"

#include <string.h>

#define OP(name) BUNDLE__FORMULA_OP__FORMULA_##name
#define STEP(name) BUNDLE__STEP_KIND__STEP_##name
#define BUFFER(name) BUNDLE__BUFFER_KIND__BUFFER_##name

static void init_formulas(struct stepped *s)
{
    /* A leaf has its integer in place of the first operand. */
    static const uint32_t rows[STEPPED_FORMULA_COUNT][3] = {
        [G_ONE] = {OP(CONSTANT), 1},
        [G_TWO] = {OP(CONSTANT), 2},
        [G_SEVEN] = {OP(CONSTANT), 7},
        [G_EIGHT] = {OP(CONSTANT), 8},
        [G_COUNT] = {OP(VARIABLE), V_COUNT},
        [G_I] = {OP(VARIABLE), V_I},
        [G_NEXT_I] = {OP(ADD), G_I, G_ONE},
        [G_GOES_ON] = {OP(LESS_EQUAL), G_NEXT_I, G_COUNT},
        [G_BYTES] = {OP(MULTIPLY), G_NEXT_I, G_EIGHT},
        [G_IS_SEVEN] = {OP(EQUAL), G_COUNT, G_SEVEN},
        [G_NOT_SEVEN] = {OP(EQUAL), G_IS_SEVEN, G_ZERO},
        [G_IS_ODD] = {OP(FLOOR_MODULO), G_COUNT, G_TWO},
    };
    INIT_ALL(s->formulas, bundle__formula__init);
    for (size_t i = 0; i < STEPPED_FORMULA_COUNT; i++) {
        Bundle__Formula *formula = &s->formulas.at[i];
        formula->op = (Bundle__FormulaOp)rows[i][0];
        formula->integer = rows[i][1];
        formula->n_operands = i > G_I ? 2 : 0;
        formula->operands = memcpy(s->operands[i], &rows[i][1], sizeof s->operands[i]);
    }
}

static void init_launches(struct stepped *s)
{
    static const struct {
        char *name;
        char *source;
        uint32_t step;
        uint32_t items;
        uint32_t buffer_count; /* any further argument is a number */
        uint32_t argument_count;
        uint32_t arguments[4];
    } rows[] = {
        {"fetch",
         "kernel void fetch(global const long *x, global long *count, global int *fault) {\n"
         "  *count = x[0];\n  if (x[1]) *fault = 1;\n}",
         T_FETCH,
         G_ONE,
         3,
         3,
         {M_INPUT, M_FETCHED, M_FAULT}},
        {"add",
         "kernel void add(global const long *sum, global long *next, global long *y, int i) {\n"
         "  y[i] = *next = i ? *sum + i : 0;\n}",
         T_ADD,
         G_ONE,
         3,
         4,
         {M_SUM, M_NEXT_SUM, M_OUTPUT, G_I}},
        {"negate",
         "kernel void negate(global long *y) { y[get_global_id(0)] *= -1; }",
         T_NEGATE,
         G_COUNT,
         1,
         1,
         {M_OUTPUT}},
    };
    INIT_ALL(s->kernels, bundle__kernel__init);
    for (uint32_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        s->kernels.at[i].name = rows[i].name;
        s->kernels.at[i].source = rows[i].source;
        s->kernels.at[i].group_size = 1;
        INIT_ALL(s->arguments[i], bundle__argument__init);
        for (size_t k = 0; k < rows[i].argument_count; k++) {
            s->arguments[i].at[k].index = rows[i].arguments[k];
            if (k >= rows[i].buffer_count)
                s->arguments[i].at[k].kind = BUNDLE__ARGUMENT_KIND__ARGUMENT_INT;
        }
        Bundle__Step *step = &s->steps.at[rows[i].step];
        step->kernel = i;
        step->items = rows[i].items;
        step->n_arguments = rows[i].argument_count;
        step->arguments = s->arguments[i].list;
    }
    s->steps.at[T_ADD].flops = G_I;
    s->steps.at[T_ADD].bytes_moved = G_EIGHT;
}

static void init_steps(struct stepped *s)
{
    static char *origins[] = {"node 'sums'"};
    static const struct {
        Bundle__StepKind kind;
        uint32_t formula;
        uint32_t variable;
        uint32_t length;
        uint32_t source;
        uint32_t target;
    } rows[STEPPED_STEP_COUNT] = {
        [T_RESERVE] = {.kind = STEP(RESERVE), .formula = G_EIGHT, .target = M_FETCHED},
        [T_READ] = {.kind = STEP(READ), .variable = V_COUNT, .source = M_FETCHED},
        [T_CHECK] = {.kind = STEP(CHECK), .formula = G_NOT_SEVEN},
        [T_START] = {.kind = STEP(SET), .formula = G_ZERO, .variable = V_I},
        [T_WHILE] = {.kind = STEP(WHILE), .formula = G_GOES_ON, .length = T_ADVANCE - T_WHILE},
        [T_EXTEND] = {.kind = STEP(EXTEND), .formula = G_BYTES, .target = M_OUTPUT},
        [T_MOVE] = {.kind = STEP(MOVE), .source = M_NEXT_SUM, .target = M_SUM},
        [T_ADVANCE] = {.kind = STEP(SET), .formula = G_NEXT_I, .variable = V_I},
        [T_IF] = {.kind = STEP(IF), .formula = G_IS_ODD, .length = 1},
    };
    INIT_ALL(s->steps, bundle__step__init);
    for (size_t i = 0; i < STEPPED_STEP_COUNT; i++) {
        Bundle__Step *step = &s->steps.at[i];
        step->kind = rows[i].kind;
        step->formula = s->values[i] = rows[i].formula;
        s->set[i] = rows[i].variable;
        step->n_values = step->kind == STEP(SET);
        step->values = &s->values[i];
        step->n_variables = step->kind == STEP(SET) || step->kind == STEP(READ);
        step->variables = &s->set[i];
        step->length = rows[i].length;
        step->source = rows[i].source;
        step->target = rows[i].target;
    }
    s->steps.at[T_READ].n_origins = 1;
    s->steps.at[T_READ].origins = origins;
    s->steps.at[T_CHECK].message = "node 'lucky' needs a count other than 7";
    init_launches(s);
}

static void init_plan(struct stepped *s)
{
    /* The sum has no room at first, so the first move must give it some. */
    static const uint32_t rows[STEPPED_BUFFER_COUNT][2] = {
        [M_INPUT] = {BUFFER(INPUT), G_EIGHT}, [M_OUTPUT] = {BUFFER(OUTPUT), G_ZERO},
        [M_FAULT] = {BUFFER(FAULT), G_EIGHT}, [M_FETCHED] = {BUFFER(ARENA), G_ZERO},
        [M_SUM] = {BUFFER(ARENA), G_ZERO},    [M_NEXT_SUM] = {BUFFER(ARENA), G_EIGHT},
    };
    INIT_ALL(s->buffers, bundle__buffer__init);
    for (size_t i = 0; i < STEPPED_BUFFER_COUNT; i++) {
        s->buffers.at[i].kind = (Bundle__BufferKind)rows[i][0];
        s->buffers.at[i].bytes = rows[i][1];
    }
    init_steps(s);
    INIT_ALL(s->plans, bundle__plan__init);
    s->plans.at[0].n_buffers = STEPPED_BUFFER_COUNT;
    s->plans.at[0].buffers = s->buffers.list;
    s->plans.at[0].n_run = STEPPED_STEP_COUNT;
    s->plans.at[0].run = s->steps.list;
}

void stepped_init(struct stepped *s)
{
    static char *faults[] = {"the flag is set"};
    init_formulas(s);
    init_plan(s);
    INIT_ALL(s->variables, bundle__symbol__init);
    s->variables.at[V_COUNT].name = "the count";
    s->variables.at[V_COUNT].max = s->variables.at[V_I].max = MOST_ITERATIONS;
    INIT_ALL(s->ports, bundle__port__init);
    for (size_t i = 0; i < 2; i++) {
        s->dims[i] = i ? G_I : G_TWO;
        s->ports.at[i].type = BUNDLE__ELEMENT_TYPE__ELEMENT_I64;
        s->ports.at[i].n_dims = 1;
        s->ports.at[i].dims = &s->dims[i];
    }
    Bundle__Manifest *manifest = &s->sample.manifest;
    bundle__manifest__init(manifest);
    manifest->n_variables = VARIABLE_COUNT;
    manifest->variables = s->variables.list;
    manifest->n_formulas = STEPPED_FORMULA_COUNT;
    manifest->formulas = s->formulas.list;
    manifest->n_inputs = manifest->n_outputs = manifest->n_faults = manifest->n_plans = 1;
    manifest->inputs = s->ports.list;
    manifest->outputs = s->ports.list + 1;
    manifest->faults = faults;
    manifest->n_kernels = 3;
    manifest->kernels = s->kernels.list;
    manifest->plans = s->plans.list;
}

clonx_model *stepped_open(clonx_device *device)
{
    struct stepped s;
    stepped_init(&s);
    clonx_model *model = NULL;
    assert_ok(sample_open(&s.sample, device, NULL, &model));
    return model;
}

clonx_error *stepped_set_input(clonx_session *session, int64_t count, bool faults)
{
    const int64_t x[] = {count, faults};
    const clonx_tensor input = {sizeof input,   CLONX_I64, 1, sizeof x,
                                (int64_t[]){2}, NULL,      x, NULL};
    return clonx_set_input(session, 0, &input);
}

clonx_error *stepped_run(clonx_session *session, int64_t count)
{
    static int64_t y[MOST_ITERATIONS];
    clonx_error *error = stepped_set_input(session, count, false);
    if (!error)
        error = clonx_run(session);
    if (!error)
        error = clonx_read_output(session, 0, y, sizeof y);
    if (error)
        return error;
    clonx_tensor shape = {.size = sizeof shape};
    assert_ok(clonx_output_shape(session, 0, &shape));
    assert_int_equal(shape.dims[0], count);
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(y[i], (count % 2 ? -1 : 1) * i * (i + 1) / 2);
    return NULL;
}
