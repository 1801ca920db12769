/* Evaluates a checked manifest's formulas. */
#ifndef RUNTIME_FORMULA_H
#define RUNTIME_FORMULA_H

#include "runtime/bundle.pb-c.h"

/* Every formula that a port, buffer, step or requirement refers to is an integer. */
union clx_value {
    int64_t integer;
    double real;
};

/* `sizes` has one entry for each symbol, or is NULL for their typical sizes. `values` gets one for
 * each formula, so a port's dimension is `values[port->dims[axis]].integer`. */
void clx_evaluate(const Bundle__Manifest *manifest, const int64_t *sizes, union clx_value *values);

/* Saturates. */
int64_t clx_multiply(int64_t a, int64_t b);

#endif
