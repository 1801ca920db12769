/* Runs graphs on the default OpenCL device, to compare them with the interpreter. */
#ifndef TESTS_UNIT_DEVICE_SUPPORT_H
#define TESTS_UNIT_DEVICE_SUPPORT_H

#include "clonx.h"
#include "codegen/bundle/manifest.h"
#include "codegen/templates/template.h"
#include "tests/unit/support.h"

/* For cmocka_run_group_tests: PoCL starts afresh whenever its last context closes. A group that
 * uses these lists its tests with arena_test() as usual. */
int device_set_up(void **state);
int device_tear_down(void **state);

/* `forced` may be NULL. */
struct plan *plan_for_target(struct graph *g, const struct target *target,
                             const struct schedule *forced);
/* The kernels that the planner would choose for the graph's last node, without lowering it. */
struct variants variants_of(struct graph *g, const char *target, const struct schedule *forced);
/* `plan` may be NULL. The caller closes the model. */
clonx_model *open_manifest(struct arena *arena, const struct manifest *manifest, const char *plan);
/* Generates the graph's kernels as it stands, with no passes, so each output must be a node's own
 * result. `schedule` may be NULL. A matrix unit runs in software, unless CLONX_REAL_MATRIX_UNIT is
 * set. The caller closes the session. */
clonx_session *open_on_device(struct graph *g, const char *target, const struct schedule *schedule);
clonx_session *open_for_target(struct graph *g, const struct target *target,
                               const struct schedule *schedule);
/* Both take what interpret_outputs() does. */
void set_device_inputs(clonx_session *session, struct graph *g, const int64_t *sizes,
                       const struct tensor *inputs);
struct tensor *device_outputs(clonx_session *session, struct graph *g, const int64_t *sizes,
                              const struct tensor *inputs);
void assert_device_agrees(clonx_session *session, struct graph *g, const int64_t *sizes,
                          double tolerance);
/* How many launches of the last run had a kernel whose name starts so. */
int count_launches(clonx_session *session, const char *kind);

#endif
