/* Plans as the bundle's manifest. */
#ifndef CODEGEN_BUNDLE_MANIFEST_H
#define CODEGEN_BUNDLE_MANIFEST_H

#include "codegen/plan/plan.h"
#include "runtime/bundle.pb-c.h"

#include <stdio.h>

struct manifest {
    Bundle__Manifest message;
    LIST(const struct value *) weights; /* in the order of the message's */
    uint64_t weight_bytes;              /* with the padding between them */
};

bool build_manifest(struct graph *g, struct plan *const *plans, int count,
                    struct manifest *manifest, struct error *err);
/* In codegen/bundle/file.c. */
bool write_bundle(struct arena *arena, const struct manifest *manifest, FILE *out,
                  struct error *err);

#endif
