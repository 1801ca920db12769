/* One call of the library. It gets a heap of its own, and runs with the "C" locale and the default
 * floating-point environment, whatever the application has chosen. Both settings belong to the
 * thread, and the application gets its own back for each callback. */
#ifndef COMPILER_CALL_H
#define COMPILER_CALL_H

#include "compiler/compilation.h"

typedef bool call_step(struct compilation *c, void *context);

/* `start` gives the compilation its model and its options, and `work` does the rest. Returns NULL
 * if both succeed. */
clonx_diagnostic *perform_call(call_step *start, call_step *work, void *context);

#endif
