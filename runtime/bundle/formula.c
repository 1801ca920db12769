#include "runtime/bundle/formula.h"

#include "runtime/bundle/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t clx_add(int64_t a, int64_t b)
{
    if (b > 0 && a > INT64_MAX - b)
        return INT64_MAX;
    if (b < 0 && a < INT64_MIN - b)
        return INT64_MIN;
    return a + b;
}

static uint64_t magnitude(int64_t a)
{
    return a < 0 ? 0 - (uint64_t)a : (uint64_t)a;
}

int64_t clx_multiply(int64_t a, int64_t b)
{
    if (a != 0 && magnitude(b) > (uint64_t)INT64_MAX / magnitude(a))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return a * b;
}

static int64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return clx_multiply(a, b);
    const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    return a / b - rounded_up;
}

static int64_t floor_modulo(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return 0;
    const int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t to_integer(double a)
{
    if (isnan(a))
        return 0;
    if (a >= 0x1p63)
        return INT64_MAX;
    return a <= -0x1p63 ? INT64_MIN : (int64_t)a;
}

static float from_single_bits(uint32_t bits)
{
    float single = 0;
    memcpy(&single, &bits, sizeof single);
    return single;
}

static union clx_value integer(int64_t value)
{
    return (union clx_value){.integer = value};
}

static union clx_value real(double value)
{
    return (union clx_value){.real = value};
}

static inline union clx_value apply(Bundle__FormulaOp op, const union clx_value *x)
{
    const int64_t a = x[0].integer;
    const int64_t b = x[1].integer;
    switch (op) {
    case BUNDLE__FORMULA_OP__FORMULA_ADD:
        return integer(clx_add(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_MULTIPLY:
        return integer(clx_multiply(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_FLOOR_DIVIDE:
        return integer(floor_divide(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_FLOOR_MODULO:
        return integer(floor_modulo(a, b));
    case BUNDLE__FORMULA_OP__FORMULA_MIN:
        return integer(a < b ? a : b);
    case BUNDLE__FORMULA_OP__FORMULA_MAX:
        return integer(a > b ? a : b);
    case BUNDLE__FORMULA_OP__FORMULA_LESS_EQUAL:
        return integer(a <= b);
    case BUNDLE__FORMULA_OP__FORMULA_EQUAL:
        return integer(a == b);
    case BUNDLE__FORMULA_OP__FORMULA_SELECT:
        return a ? x[1] : x[2];
    case BUNDLE__FORMULA_OP__FORMULA_TO_REAL:
        return real((double)a);
    case BUNDLE__FORMULA_OP__FORMULA_TO_INTEGER:
        return integer(to_integer(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_TO_SINGLE:
        return real((float)x[0].real);
    case BUNDLE__FORMULA_OP__FORMULA_FROM_SINGLE_BITS:
        return real(from_single_bits((uint32_t)a));
    case BUNDLE__FORMULA_OP__FORMULA_REAL_ADD:
        return real(x[0].real + x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_MULTIPLY:
        return real(x[0].real * x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_DIVIDE:
        return real(x[0].real / x[1].real);
    case BUNDLE__FORMULA_OP__FORMULA_REAL_FLOOR:
        return real(floor(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_REAL_SQRT:
        return real(sqrt(x[0].real));
    case BUNDLE__FORMULA_OP__FORMULA_REAL_LESS_EQUAL:
        return integer(x[0].real <= x[1].real);
    default:
        return integer(0);
    }
}

static union clx_value evaluate(const Bundle__Formula *formula, const union clx_value *values)
{
    if (formula->op == BUNDLE__FORMULA_OP__FORMULA_REAL_CONSTANT)
        return real(formula->real);
    if (formula->n_operands == 0)
        return integer(formula->integer);
    union clx_value operands[3] = {{0}};
    for (size_t k = 0; k < formula->n_operands; k++)
        operands[k] = values[formula->operands[k]];
    return apply(formula->op, operands);
}

void clx_evaluate(const Bundle__Manifest *manifest, const int64_t *sizes, union clx_value *values)
{
    for (size_t i = 0; i < manifest->n_formulas; i++) {
        const Bundle__Formula *formula = manifest->formulas[i];
        const size_t position = (size_t)formula->integer;
        if (formula->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL)
            values[i].integer = sizes ? sizes[position] : manifest->symbols[position]->typical;
        else if (formula->op == BUNDLE__FORMULA_OP__FORMULA_VARIABLE)
            values[i].integer = manifest->variables[position]->typical;
        else
            values[i] = evaluate(formula, values);
    }
}

bool clx_calculator_init(struct clx_calculator *c, const Bundle__Manifest *manifest,
                         const bool *follows_variables)
{
    *c = (struct clx_calculator){.manifest = manifest, .follows_variables = follows_variables};
    c->values = calloc(manifest->n_formulas + 1, sizeof *c->values);
    c->evaluated_at = calloc(manifest->n_formulas + 1, sizeof *c->evaluated_at);
    c->stack = calloc(manifest->n_formulas + 1, sizeof *c->stack);
    c->variables = calloc(manifest->n_variables + 1, sizeof *c->variables);
    return c->values && c->evaluated_at && c->stack && c->variables;
}

void clx_calculator_free(struct clx_calculator *c)
{
    free(c->values);
    free(c->evaluated_at);
    free(c->stack);
    free(c->variables);
    free(c->updates);
}

enum {
    IS_NEEDED = 1,
    FOLLOWS_SYMBOLS = 2
};

/* A step's unused fields are 0, which need not be a formula. */
static void need(const struct clx_calculator *c, uint8_t *marks, const uint32_t *each, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (each[i] < c->manifest->n_formulas)
            marks[each[i]] |= IS_NEEDED;
}

static void mark_manifest(const struct clx_calculator *c, uint8_t *marks)
{
    const Bundle__Manifest *m = c->manifest;
    for (size_t i = 0; i < m->n_inputs; i++)
        need(c, marks, m->inputs[i]->dims, m->inputs[i]->n_dims);
    for (size_t i = 0; i < m->n_outputs; i++)
        need(c, marks, m->outputs[i]->dims, m->outputs[i]->n_dims);
    for (size_t i = 0; i < m->n_states; i++)
        need(c, marks, m->states[i]->start_dims, m->states[i]->n_start_dims);
    for (size_t i = 0; i < m->n_requirements; i++)
        need(c, marks, &m->requirements[i]->holds, 1);
}

static void mark_plan(const struct clx_calculator *c, uint8_t *marks, const Bundle__Plan *plan,
                      bool counts_work)
{
    for (size_t i = 0; i < plan->n_requirements; i++)
        need(c, marks, &plan->requirements[i]->holds, 1);
    for (size_t i = 0; i < plan->n_buffers; i++)
        need(c, marks, &plan->buffers[i]->bytes, 1);
    for (size_t i = 0; i < plan->n_run; i++) {
        const Bundle__Step *step = plan->run[i];
        const uint32_t own[] = {step->items, step->formula, step->flops, step->bytes_moved};
        need(c, marks, own, counts_work ? 4 : 2);
        need(c, marks, step->values, step->n_values);
        for (size_t k = 0; k < step->n_arguments; k++)
            if (step->arguments[k]->kind != BUNDLE__ARGUMENT_KIND__ARGUMENT_BUFFER)
                need(c, marks, &step->arguments[k]->index, 1);
    }
}

static void list_updates(struct clx_calculator *c, uint8_t *marks)
{
    for (uint32_t i = 0; i < c->manifest->n_formulas; i++) {
        const Bundle__Formula *f = c->manifest->formulas[i];
        struct clx_update update = {i, f->op, {0}};
        if (f->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL) {
            update.operands[0] = (uint32_t)f->integer;
            marks[i] |= FOLLOWS_SYMBOLS;
        }
        for (size_t k = 0; k < f->n_operands; k++) {
            update.operands[k] = f->operands[k];
            marks[i] |= marks[f->operands[k]] & FOLLOWS_SYMBOLS;
        }
        if (marks[i] == (IS_NEEDED | FOLLOWS_SYMBOLS))
            c->updates[c->update_count++] = update;
    }
}

bool clx_calculator_focus(struct clx_calculator *c, const Bundle__Plan *plan, bool counts_work)
{
    const Bundle__Manifest *m = c->manifest;
    uint8_t *marks = calloc(m->n_formulas + 1, sizeof *marks);
    c->updates = marks ? calloc(m->n_formulas + 1, sizeof *c->updates) : NULL;
    if (c->updates) {
        mark_manifest(c, marks);
        mark_plan(c, marks, plan, counts_work);
        for (size_t i = m->n_formulas; i-- > 0;)
            if (marks[i])
                need(c, marks, m->formulas[i]->operands, m->formulas[i]->n_operands);
        list_updates(c, marks);
        clx_evaluate(m, NULL, c->values);
    }
    free(marks);
    return c->updates;
}

void clx_set_symbols(struct clx_calculator *c, const int64_t *sizes)
{
    union clx_value *values = c->values;
    if (!c->updates)
        clx_evaluate(c->manifest, sizes, values);
    for (size_t i = 0; c->updates && i < c->update_count; i++) {
        const struct clx_update *u = &c->updates[i];
        const uint32_t *from = u->operands;
        values[u->formula] =
            u->op == BUNDLE__FORMULA_OP__FORMULA_SYMBOL
                ? integer(sizes[from[0]])
                : apply(u->op,
                        (union clx_value[]){values[from[0]], values[from[1]], values[from[2]]});
    }
    c->clock++;
}

void clx_set_variable(struct clx_calculator *c, uint32_t variable, int64_t value)
{
    c->clock += c->variables[variable] != value;
    c->variables[variable] = value;
}

void clx_set_run(struct clx_calculator *c, uint64_t seed, uint64_t run)
{
    c->seed = seed;
    c->run = run;
    c->clock++;
}

static union clx_value evaluate_in_run(const struct clx_calculator *c, const Bundle__Formula *f)
{
    if (f->op == BUNDLE__FORMULA_OP__FORMULA_VARIABLE)
        return integer(c->variables[f->integer]);
    if (f->op == BUNDLE__FORMULA_OP__FORMULA_RUN_KEY)
        return integer(clx_run_key(c->seed, c->run, f->integer));
    return evaluate(f, c->values);
}

static bool is_stale(const struct clx_calculator *c, uint32_t formula)
{
    return c->follows_variables[formula] && c->evaluated_at[formula] != c->clock;
}

/* With a stack of its own, as a chain of formulas may be of any length. */
int64_t clx_calculate(struct clx_calculator *c, uint32_t formula)
{
    size_t depth = 0;
    if (is_stale(c, formula))
        c->stack[depth++] = formula;
    while (depth > 0) {
        const uint32_t top = c->stack[depth - 1];
        const Bundle__Formula *f = c->manifest->formulas[top];
        size_t k = 0;
        while (k < f->n_operands && !is_stale(c, f->operands[k]))
            k++;
        if (k < f->n_operands) {
            c->stack[depth++] = f->operands[k];
            continue;
        }
        c->values[top] = evaluate_in_run(c, f);
        c->evaluated_at[top] = c->clock;
        depth--;
    }
    return c->values[formula].integer;
}
