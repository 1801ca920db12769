/* Runs passes on IR text. Each check also compares the outputs before and after, through the
 * interpreter, with the symbols at their least, typical and greatest sizes. */
#ifndef TESTS_UNIT_PASS_SUPPORT_H
#define TESTS_UNIT_PASS_SUPPORT_H

#include "passes/passes.h"
#include "tests/unit/support.h"

typedef bool (*pass_function)(struct graph *g, struct error *err);

bool whole_pipeline(struct graph *g, struct error *err);
/* Runs the pass and then remove_dead(), as the pipeline does, and verifies the result. */
void apply_pass(struct graph *g, pass_function pass);
/* Returns the graph after the pass. */
struct graph *checked_pass(void **state, pass_function pass, const char *text);
/* The texts are `head` + `before` and `head` + `after`. */
void assert_pass(void **state, pass_function pass, const char *head, const char *before,
                 const char *after);
void assert_no_change(void **state, pass_function pass, const char *text);

#endif
