/* Plans as the bundle's manifest. */
#ifndef CODEGEN_MANIFEST_H
#define CODEGEN_MANIFEST_H

#include "codegen/plan.h"
#include "runtime/bundle.pb-c.h"

#include <stdio.h>

struct manifest {
    Bundle__Manifest message;
    LIST(const struct value *) weights; /* in the order of the message's */
    uint64_t weight_bytes;              /* with the padding between them */
};

bool build_manifest(struct graph *g, struct plan *const *plans, int count,
                    struct manifest *manifest, struct error *err);
/* In codegen/bundle_writer.c. */
bool write_bundle(struct arena *arena, const struct manifest *manifest, FILE *out,
                  struct error *err);

#endif
