/* What the compiler's tests share: graphs from text, seeded inputs and the interpreter as oracle.
 * Every function fails the running test rather than return an error. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H

#include "ir/graph.h"

/* cmocka.h needs setjmp.h, stdarg.h, stddef.h and stdint.h, which came with the above. */
#include <cmocka.h>

/* Lists a test whose `*state` is a fresh `struct arena *`. */
#define arena_test(function)                                                                       \
    cmocka_unit_test_setup_teardown(function, arena_set_up, arena_tear_down)
int arena_set_up(void **state);
int arena_tear_down(void **state);

struct tensor {
    enum dtype type;
    int64_t count;
    const void *data;
};

/* The graph is verified too. docs/ir.md describes the text. */
struct graph *parse_graph(struct arena *arena, const char *text);
void assert_verifies(struct graph *g);
/* `expected` is read and written afresh, so its names, spacing and order of terms are free. */
void assert_graph_is(struct graph *g, const char *expected);
void assert_contains(const char *text, const char *part);

/* With scales of three bits, no quantised weight is rounded on its way to a half. */
void shorten_scales(struct graph *g);

/* In all that follows, `sizes` has one size for each symbol; NULL stands for the typical ones. */

/* One tensor for each input, within random_default_range() and seeded by the input's name. */
struct tensor *seeded_inputs(struct graph *g, const int64_t *sizes);
/* One tensor for each output. NULL inputs stand for the seeded ones. */
struct tensor *interpret_outputs(struct graph *g, const int64_t *sizes,
                                 const struct tensor *inputs);
/* The message of a run that must fail. */
const char *interpret_failure(struct graph *g, const int64_t *sizes, const struct tensor *inputs);

double tensor_element(const struct tensor *tensor, int64_t position);
/* Finite floats may differ by tolerance * (1 + |expected|); all else must be equal, or both NaN. */
void assert_tensor_close(const struct tensor *actual, const struct tensor *expected,
                         double tolerance);
/* The first element that is not close in that way, or -1. */
int64_t first_difference(const struct tensor *actual, const struct tensor *expected,
                         double tolerance);
#define assert_elements(tensor, ...)                                                               \
    check_elements(tensor, (const double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))
void check_elements(const struct tensor *tensor, const double *expected, int count);
/* Both graphs give the same outputs for the seeded inputs. */
void assert_same_results(struct graph *actual, struct graph *expected, const int64_t *sizes,
                         double tolerance);

#endif
