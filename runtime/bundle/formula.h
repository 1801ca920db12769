/* Evaluates the formulas of a validated manifest: the arithmetic that turns the inputs' sizes into
 * every other size, such as those of buffers and grids. */
#ifndef RUNTIME_BUNDLE_FORMULA_H
#define RUNTIME_BUNDLE_FORMULA_H

#include "runtime/bundle.pb-c.h"

#include <stdbool.h>

/* Every formula that a port, buffer, step or requirement refers to is an integer. */
union clx_value {
    int64_t integer;
    double real;
};

/* `sizes` has one entry for each symbol, or is NULL for their typical sizes. `values` gets one for
 * each formula, so a port's dimension is `values[port->dims[axis]].integer`. Variables are taken
 * to be typical. */
void clx_evaluate(const Bundle__Manifest *manifest, const int64_t *sizes, union clx_value *values);

/* A formula that follows the symbols, laid out for quick evaluation. */
struct clx_update {
    uint32_t formula;
    Bundle__FormulaOp op;
    uint32_t operands[3]; /* of a FORMULA_SYMBOL, the first is that symbol */
};

/* Evaluates formulas during a run. A formula that depends on variables is evaluated on demand, and
 * cached until a variable changes. The others keep the values that clx_evaluate() gave them. */
struct clx_calculator {
    const Bundle__Manifest *manifest;
    const bool *follows_variables; /* for each formula, as are the next three */
    union clx_value *values;
    uint64_t *evaluated_at; /* the `clock` when it was last evaluated */
    uint32_t *stack;
    int64_t *variables;
    struct clx_update *updates; /* NULL until it is focused */
    size_t update_count;
    uint64_t seed; /* this and `run` give the key of the run's random numbers */
    uint64_t run;
    uint64_t clock; /* goes up whenever an operand changes */
};

/* Needs clx_calculator_free() even if it runs out of memory. */
bool clx_calculator_init(struct clx_calculator *c, const Bundle__Manifest *manifest,
                         const bool *follows_variables);
void clx_calculator_free(struct clx_calculator *c);
/* From now on, new symbols reach only the formulas of the ports and of that plan. A decoder has new
 * ones for every token, and most of a bundle's formulas are other plans'. False without memory. */
bool clx_calculator_focus(struct clx_calculator *c, const Bundle__Plan *plan, bool counts_work);
void clx_set_symbols(struct clx_calculator *c, const int64_t *sizes);
void clx_set_variable(struct clx_calculator *c, uint32_t variable, int64_t value);
void clx_set_run(struct clx_calculator *c, uint64_t seed, uint64_t run);
/* Brings an integer formula's entry in `values` up to date, and returns it. */
int64_t clx_calculate(struct clx_calculator *c, uint32_t formula);

/* Both saturate instead of overflowing. */
int64_t clx_add(int64_t a, int64_t b);
int64_t clx_multiply(int64_t a, int64_t b);

#endif
